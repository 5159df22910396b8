"""Reads text tables of numbers, separated by spaces, commas or semicolons."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pvmap.common.text_files import read_lines
from pvmap.errors import InputError

SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
BRACKETS = str.maketrans("[]", "  ")  # as NumPy and MATLAB print a matrix


def field_rows(path: Path, columns: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's location, for error messages, and its fields."""
    for number, line in read_lines(path):
        if not line.startswith('"#'):  # a comment that a spreadsheet has quoted
            yield f"{path}, line {number}", fields_of(line, columns)


def fields_of(line: str, columns: int = 0) -> list[str]:
    """Splits a line into fields. If `columns` is given, the last one takes the rest."""
    content = re.split(r"\s#", line, maxsplit=1)[0].replace('"', "").rstrip(",; \t").lstrip()
    return SEPARATOR.split(content, maxsplit=max(columns - 1, 0))


def number_rows(path: Path) -> list[list[float]]:
    """Returns the rows of numbers, skipping any titles and headers above them."""
    rows: list[list[float]] = []
    for place, fields in field_rows(path):
        try:
            rows.append([float(word) for word in " ".join(fields).translate(BRACKETS).split()])
        except ValueError as error:
            if rows or not fields[0][:1].isalpha():
                raise InputError(f"{place}: expected numbers, with decimal points.") from error
    return [row for row in rows if row]


def read_matrix(path: Path) -> np.ndarray:
    """Returns all the file's numbers as one flat array, row after row."""
    return np.array([number for row in number_rows(path) for number in row])
