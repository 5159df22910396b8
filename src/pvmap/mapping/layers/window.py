"""Rectangles of a grid's cells."""

from typing import NamedTuple, Self

import cv2
import numpy as np


def cells_in(metres: float, resolution_m: float) -> int:
    return max(round(metres / resolution_m), 1)


class Window(NamedTuple):
    """The cells from (left, bottom) up to but not including (right, top), counted from zero."""

    left: int
    bottom: int
    right: int
    top: int

    @classmethod
    def around(cls, cells: np.ndarray) -> Self:
        """Returns the smallest window that holds these (x, y) cells."""
        low, high = cells.min(axis=0).astype(int), cells.max(axis=0).astype(int) + 1
        return cls(*low.tolist(), *high.tolist())

    def around_mask(self, mask: np.ndarray) -> "Window | None":
        """Returns the smallest window that holds the set cells of a mask over this one, if any."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        x, y = x + self.left, y + self.bottom
        return Window(x, y, x + width, y + height) if width else None

    @property
    def shape(self) -> tuple[int, int]:
        return self.top - self.bottom, self.right - self.left

    def grown(self, cells: int) -> "Window":
        return Window(self.left - cells, self.bottom - cells, self.right + cells, self.top + cells)

    def snapped(self, step: int) -> "Window":
        """Returns it grown to multiples of the step."""
        low, high = (n // step * step for n in self[:2]), (-(-n // step) * step for n in self[2:])
        return Window(*low, *high)

    def joined(self, other: "Window | None") -> "Window":
        return (
            Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))
            if other
            else self
        )

    def within(self, other: "Window") -> "Window":
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Returns where it lies in an array that covers the outer window, with rows along y."""
        rows, (height, width) = self.bottom - outer.bottom, self.shape
        return np.s_[rows : rows + height, self.left - outer.left : self.left - outer.left + width]

    def tiles(self, side: int) -> list["Window"]:
        corners = (
            (x, y)
            for x in range(self.left, self.right, side)
            for y in range(self.bottom, self.top, side)
        )
        return [Window(x, y, x + side, y + side).within(self) for x, y in corners]
