"""Builds the messages that the responses of services hold."""

import math
from collections.abc import Sequence

from geometry_msgs.msg import Point, Point32, Polygon, Pose, PoseStamped, Quaternion, Vector3
from pvmap_interfaces import msg
from std_msgs.msg import Header

from pvmap.mapping.layers.grid import storey_of
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.layers.rooms.records import Room, Rooms
from pvmap.pipeline.asking import Answer
from pvmap.ros.messages import box_pose


def objects(answer: Answer, among: Rooms, frame: str) -> list[msg.MapObject]:
    names = {room.id: room.name for room in among.rooms}
    return [
        msg.MapObject(
            **thing.model_dump(include={"id", "name", "label", "own_name", "taught", "confidence"}),
            score=answer.scores.get(thing.id, 0.0),
            distance_m=answer.distances_m.get(thing.id, 0.0),
            pose=box_pose(thing.box),
            size=Vector3(**_xyz(thing.box.size)),
            has_goal=thing.goal is not None,
            goal=_goal(thing.goal, _floor_under(thing, among), frame),
            room_id=thing.room or 0,
            room=names.get(thing.room or 0, ""),
            on_id=thing.on or 0,
            near_ids=thing.near,
        )
        for thing in answer.things
    ]


def rooms(found: Sequence[Room], frame: str) -> list[msg.Room]:
    return [
        msg.Room(
            **room.model_dump(include={"id", "name", "kind", "storey", "area_m2"}),
            centre=Point(**_xyz(room.centre)),
            outline=_polygon(room.outline, room.centre[2]),
            holes=[_polygon(hole, room.centre[2]) for hole in room.holes],
            neighbour_ids=room.neighbours,
            open_to_ids=room.open_to,
            has_goal=room.goal is not None,
            goal=_goal(room.goal, room.centre[2], frame),
        )
        for room in found
    ]


def summary(answer: Answer) -> str:
    """Returns an answer in a sentence."""
    if found := answer.things or answer.rooms:
        kind, best = "object" if answer.things else "room", found[0]
        first = f"{best.name} (id {best.id}){'' if best.goal else ', which has no goal'}"
        many = f"{len(found)} {kind}s. The first is" if len(found) > 1 else f"1 {kind}:"
        return f"Found {many} {first}."
    if answer.unreachable:
        return f"No path leads to such an object. The map has {answer.unreachable}."
    return "Nothing in the map fits."


def _goal(goal: Sequence[float] | None, floor_m: float, frame: str) -> PoseStamped:
    """The stamp is zero, which TF reads as "the latest", so that a goal does not expire."""
    if goal is None:
        return PoseStamped()  # with no frame, so that Nav2 refuses it and does not drive to 0, 0
    x, y, yaw = goal
    turn = Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    pose = Pose(position=Point(x=x, y=y, z=floor_m), orientation=turn)
    return PoseStamped(header=Header(frame_id=frame), pose=pose)


def _floor_under(thing: MapObject, among: Rooms) -> float:
    floors_m = among.floors_m or [0.0]
    return floors_m[storey_of(floors_m, thing.box.centre[2])]


def _polygon(ring: Sequence[tuple[float, float]], z: float) -> Polygon:
    return Polygon(points=[Point32(x=x, y=y, z=z) for x, y in ring])


def _xyz(values: Sequence[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))
