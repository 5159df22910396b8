"""The few kinds of marker that pvmap draws with."""

from itertools import combinations

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pvmap.export.object_style import legible
from pvmap.mapping.layers.objects.records import UNIT_CUBE, OrientedBox
from pvmap.ros import messages

WHITE = (255, 255, 255)
SPACE_SHARE = 0.6  # of the text's height; RViz halves it
BOLD_SHIFTS = 0.035 * np.eye(3, k=-1)  # in the text's height
HEAD_SHARE = 2.75  # of an arrow's shaft
# The ends of a box's twelve edges. An edge joins two corners whose indices differ in one bit.
EDGES = UNIT_CUBE[np.ravel([(a, b) for a, b in combinations(range(8), 2) if a ^ b in (1, 2, 4)])]

Colour = tuple[int, int, int] | np.ndarray


class Drawing:
    """Markers that replace all earlier ones of their topic."""

    def __init__(self, header: Header) -> None:
        self._header, self._markers = header, [Marker(header=header, action=Marker.DELETEALL)]

    def message(self) -> MarkerArray:
        return MarkerArray(markers=self._markers)

    def lines(self, ns: str, id: int, rgb: Colour, ends: np.ndarray, width_m: float) -> Marker:
        """Adds a line between each two of the ends (2n, 3)."""
        return self._add(Marker.LINE_LIST, ns, id, rgb, Vector3(x=width_m), ends)

    def box(self, ns: str, id: int, rgb: Colour, box: OrientedBox, width_m: float) -> None:
        self.lines(ns, id, rgb, EDGES * box.size, width_m).pose = messages.box_pose(box)

    def arrow(self, ns: str, id: int, rgb: Colour, ends: np.ndarray, shaft_m: float) -> None:
        head_m = HEAD_SHARE * shaft_m
        self._add(Marker.ARROW, ns, id, rgb, Vector3(x=shaft_m, y=head_m, z=head_m), ends)

    def triangles(self, ns: str, id: int, rgb: Colour, corners: np.ndarray) -> None:
        """Adds a triangle for each three of the corners (3n, 3)."""
        marker = self._add(Marker.TRIANGLE_LIST, ns, id, rgb, Vector3(x=1.0, y=1.0, z=1.0), corners)
        marker.colors = [marker.color] * len(corners)  # or RViz's light would dim them

    def text(
        self, ns: str, id: int, rgb: Colour, words: str, at: np.ndarray, height_m: float
    ) -> None:
        # Without x, RViz makes each space as wide as in text that is a metre high.
        scale = Vector3(x=SPACE_SHARE * height_m, z=height_m)
        marker = self._add(Marker.TEXT_VIEW_FACING, ns, id, rgb, scale, np.zeros((0, 3)))
        marker.text, (marker.pose.position,) = legible(words), _points(at[None])

    def bold(
        self, ns: str, id: int, rgb: Colour, words: str, at: np.ndarray, height_m: float
    ) -> None:
        """Adds a text three times, a little apart, as RViz has no bold font."""
        for copy, shift in enumerate(BOLD_SHIFTS):
            self.text(ns, len(BOLD_SHIFTS) * id + copy, rgb, words, at + shift * height_m, height_m)

    def _add(
        self, kind: int, ns: str, id: int, rgb: Colour, scale: Vector3, points: np.ndarray
    ) -> Marker:
        red, green, blue = np.divide(rgb, 255).tolist()
        marker = Marker(header=self._header, ns=ns, id=id, type=kind, scale=scale)
        marker.color, marker.points = ColorRGBA(r=red, g=green, b=blue, a=1.0), _points(points)
        self._markers.append(marker)
        return marker


def _points(points: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in points.astype(float).tolist()]
