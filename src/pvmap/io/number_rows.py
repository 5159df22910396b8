"""Text files of numbers in rows, as people and programs save them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pvmap.common.text_files import read_lines
from pvmap.errors import InputError

SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
BRACKETS = str.maketrans("[]", "  ")  # as NumPy and MATLAB print a matrix


def field_rows(path: Path, columns: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Each row's place in the file, and its fields; the last of `columns` takes the rest."""
    for number, line in read_lines(path):
        if not line.startswith('"#'):  # a comment that a spreadsheet has quoted
            yield f"{path}, line {number}", fields_of(line, columns)


def fields_of(line: str, columns: int = 0) -> list[str]:
    content = re.split(r"\s#", line, maxsplit=1)[0].replace('"', "").rstrip(",; \t").lstrip()
    return SEPARATOR.split(content, maxsplit=max(columns - 1, 0))


def number_rows(path: Path) -> list[list[float]]:
    """Without the titles and headers above them."""
    rows: list[list[float]] = []
    for place, fields in field_rows(path):
        try:
            rows.append([float(word) for word in " ".join(fields).translate(BRACKETS).split()])
        except ValueError as error:
            if rows or not fields[0][:1].isalpha():
                raise InputError(f"{place}: expected numbers, with decimal points.") from error
    return [row for row in rows if row]


def read_matrix(path: Path) -> np.ndarray:
    """All of the file's numbers, row after row."""
    return np.array([number for row in number_rows(path) for number in row])
