"""The rooms of a live map, and the names that a user gives them meanwhile."""

from flats import IN_TWO_ROOMS, TWO_ROOMS
from mapping.maps import seen_from
from ros.mapper_bench import MapperBench

from pvmap.mapping.layers.objects.records import Objects
from pvmap.mapping.layers.rooms.records import Rooms
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import mapper
from pvmap.ros import topics
from pvmap.ros.publishers import map_topics


def test_rooms_are_published_and_follow_a_renaming(tmp_path, monkeypatch):
    for name in "REST_S", "SEARCH_PERIOD_S", "SAVE_PERIOD_S":
        monkeypatch.setattr(mapper, name, 0.1)
    monkeypatch.setattr(map_topics, "CLOUD_PERIOD_S", 0.1)
    with MapperBench(tmp_path) as bench:
        bench.announce()
        rooms, objects, markers = map(bench.listen, (topics.ROOMS, topics.OBJECTS, topics.MARKERS))
        for count, keyframe in enumerate(seen_from(TWO_ROOMS, IN_TWO_ROOMS), 1):
            bench.send_labelled(*keyframe)
            bench.wait_for_count("keyframes", count)
        bench.wait_until_settled()
        with bench.node._keeper.map.stored() as stored:
            ids = [room.id for room in stored.rooms()]
        with StoredMap(bench.node._keeper.map.path) as stored:
            stored.rename_room(ids[1], "lounge")

        def shown(namespace):
            return [each for each in markers[-1].markers if each.ns == namespace]

        names = [f"bedroom {ids[0]}", f"lounge {ids[1]}"]
        bench.until(lambda: markers and [each.text for each in shown("room_names")] == names)
        bench.until(lambda: "lounge" in rooms[-1].data and f'"room":{ids[1]}' in objects[-1].data)
    assert [room.id for room in Rooms.model_validate_json(rooms[-1].data).rooms] == ids
    assert [each.id for each in shown("rooms") if len(each.points) >= 8] == ids
    things = Objects.model_validate_json(objects[-1].data).objects
    assert {thing.name: thing.room for thing in things} == {"bed": ids[0], "sofa": ids[1]}
