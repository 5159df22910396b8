"""Objects as RViz shows them: boxes, names and a legend."""

import numpy as np
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.semantics.classes import ClassTable

TEXT_M, LEGEND_TEXT_M = 0.12, 0.2
LEGEND_SHARE = 0.002


def markers(
    header: Header, objects: Objects, voxels: Voxels, classes: ClassTable, up: np.ndarray
) -> MarkerArray:
    """Returns a box and a name for each object, and a legend of the map's common classes."""
    palette = classes.palette / 255

    def marker(group: str, id: int, label: int, at: np.ndarray, opacity: float = 1.0) -> Marker:
        colour = ColorRGBA(**dict(zip("rgb", palette[label].tolist(), strict=True)), a=opacity)
        position = Point(**dict(zip("xyz", at.tolist(), strict=True)))
        return Marker(header=header, ns=group, id=id, color=colour, pose=Pose(position=position))

    def text(words: str, height_m: float, base: Marker) -> Marker:
        base.type, base.text, base.scale.z = Marker.TEXT_VIEW_FACING, words, height_m
        return base

    shown = [Marker(header=header, action=Marker.DELETEALL)]
    for thing in objects.objects:
        box = marker("boxes", thing.id, thing.label, np.array(thing.centre), opacity=0.3)
        box.type, box.scale = Marker.CUBE, Vector3(**dict(zip("xyz", thing.size, strict=True)))
        above = thing.centre + up * (np.abs(up) @ thing.size / 2 + TEXT_M)
        name = text(
            f"{thing.name} {thing.id}", TEXT_M, marker("names", thing.id, thing.label, above)
        )
        shown += [box, name]
    counts = np.bincount(voxels.labels)
    labels = [int(id) for id in np.argsort(counts) if counts[id] > LEGEND_SHARE * len(voxels)]
    corner = voxels.centres.min(axis=0, initial=0).astype(float)
    for row, label in enumerate(labels):
        at = corner - 0.5 * (1 - np.abs(up)) + up * 1.3 * LEGEND_TEXT_M * row
        shown.append(text(classes.names[label], LEGEND_TEXT_M, marker("legend", label, label, at)))
    return MarkerArray(markers=shown)
