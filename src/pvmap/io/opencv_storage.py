"""Parses OpenCV's FileStorage dialects of YAML and XML, which other parsers refuse."""

from pathlib import Path
from typing import Any

import cv2

from pvmap.errors import InputError


def is_storage(text: str) -> bool:
    """Returns whether the text looks as if OpenCV's FileStorage wrote it."""
    return any(mark in text for mark in ("%YAML:1.", "opencv-matrix", "<opencv_storage>"))


def storage_values(text: str, path: Path) -> dict[str, Any]:
    """Parses the text into plain values. A matrix has its numbers under 'data'."""
    # OpenCV tells the format by the first characters, which people's notes may have displaced.
    start = max(text.find("<?xml"), text.find("%YAML"))
    text = text[start:] if start >= 0 else f"%YAML:1.0\n{text}"
    try:
        file = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        values = _plain(file.root(), path)
    except (cv2.error, SystemError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid as OpenCV's YAML or XML. Save it again.") from error
    return values if isinstance(values, dict) else {}


def _plain(node: cv2.FileNode, path: Path) -> Any:
    if node.isMap():
        if len(set(names := node.keys())) < len(names):
            raise InputError(f"{path}: '{max(names, key=names.count)}' is given twice.")
        return {name: _plain(node.getNode(name), path) for name in names}
    if node.isSeq():
        # Longer lists are a chessboard's corners, which are not needed, and at() is slow on them.
        return [_plain(node.at(index), path) for index in range(min(node.size(), 32))]
    return node.real() if node.isReal() or node.isInt() else node.string()
