"""Edits reach a running mapper, and all that it publishes."""

from concurrent.futures import ThreadPoolExecutor

from ros.mapper_bench import MapperBench, cells_around
from scenes import CABINET, box, room
from support import in_process

from pvmap.mapping.layers.grid import OCCUPIED
from pvmap.pipeline import mapper
from pvmap.ros import topics
from pvmap.ros.map_client import MapClient
from pvmap.ros.publishers import map_topics

SCENE = [*room(), box((1.1, 1.7), (-0.4, 0.4), (0, 0.8), CABINET)]


def test_an_edit_is_applied_live_and_undone(tmp_path, monkeypatch):
    for name in "REST_S", "SEARCH_PERIOD_S", "SAVE_PERIOD_S":
        monkeypatch.setattr(mapper, name, 0.1)
    monkeypatch.setattr(map_topics, "CLOUD_PERIOD_S", 0.1)
    with MapperBench(tmp_path) as bench, ThreadPoolExecutor(1) as thread:
        bench.announce()
        client = MapClient(bench.peer)
        grids, objects = bench.listen(topics.GRID), bench.listen(topics.OBJECTS)
        for left in -30, 0, 30:
            bench.send_keyframe(SCENE, left)
        bench.wait_until_settled()
        bench.node._keeper.map.save()

        def edit(*arguments):
            said = thread.submit(in_process, "edit", tmp_path, *arguments)
            bench.until(said.done)
            assert "running mapper" in said.result().stdout

        edit("--object", 1, "--name", "larder")
        bench.until(lambda: objects and "larder" in objects[-1].data)
        edit("--object", 1, "--erase")
        bench.until(lambda: "larder" not in objects[-1].data)
        bench.until(lambda: OCCUPIED not in cells_around(grids[-1], 1.3, 0))
        bench.wait_until_copied(client)
        assert CABINET not in client.voxels()["label"]
        edit("--undo")
        bench.until(lambda: "larder" in objects[-1].data)
        bench.until(lambda: OCCUPIED in cells_around(grids[-1], 1.3, 0))
