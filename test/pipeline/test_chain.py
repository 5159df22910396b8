import pytest

from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline.chain import Pipeline
from pvmap.pipeline.mapper import Mapper
from pvmap.settings import Settings


def test_keyframes_that_were_under_way_are_saved_when_reading_fails(
    room_views, segmenter, tmp_path
):
    with (
        pytest.raises(OSError, match="unplugged"),
        Mapper(MapFolder(tmp_path), segmenter.classes, Settings().map) as mapper,
        Pipeline(Settings(), segmenter, mapper) as pipeline,
    ):
        for view in room_views[:5]:
            pipeline.process(view.frame)
        raise OSError("unplugged")
    with StoredMap(tmp_path) as stored:
        assert len(stored.camera_poses()) == pipeline.meter.counts["keyframes"] > 1
