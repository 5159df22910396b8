import pytest

from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import Pipeline
from pvmap.settings import Settings


def test_keyframes_that_were_under_way_are_saved_when_reading_fails(
    room_views, segmenter, tmp_path
):
    with (
        pytest.raises(OSError, match="unplugged"),
        SemanticMap(segmenter.classes, path=tmp_path / "map.db") as semantic_map,
        Pipeline(Settings(), segmenter, semantic_map) as pipeline,
    ):
        for view in room_views[:5]:
            pipeline.process(view.frame)
        raise OSError("unplugged")
    with StoredMap(tmp_path) as stored:
        assert len(stored.camera_poses()) == pipeline.meter.counts["keyframes"] > 1
