"""What other packages read: the masks for Nav2's segmentation layer, and vision_msgs."""

import numpy as np
import pytest
from mapping.maps import CLASSES, labelled
from mapping.wordy import SCENE, SOFA, make_map
from ros.bench import Bench
from ros.edge import needs
from scenes import camera_pose

from pvmap.geometry.poses import transform
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.messages import decode_points
from pvmap.ros import messages, topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.nodes.mapper import MapperNode
from pvmap.ros.publishers.mask_topics import MaskTopics


def test_the_mask_is_aligned_with_its_confidence_and_its_cloud():
    keyframe = labelled(SCENE, pose := camera_pose(left=35, down=25), 1)
    with Bench(lambda: StageNode("segmenter")) as bench:
        masks = MaskTopics(bench.node)
        masks.send(header := messages.header(7, "optical"), None, CLASSES)  # nobody listens yet
        heard = [bench.listen(t) for t in (topics.MASK, topics.MASK_CONFIDENCE, topics.MASK_POINTS)]
        masks.send(header, keyframe, CLASSES)
        bench.until(lambda: all(heard))
    (mask,), (confidence,), (cloud,) = heard
    for image in mask, confidence:  # the layer takes a byte for each point, and ignores the step
        assert (image.encoding, image.step, image.header) == ("mono8", cloud.width, cloud.header)
        assert len(image.data) == cloud.width * cloud.height
    records, is_sofa = decode_points(cloud).ravel(), np.array(mask.data) == SOFA
    points = transform(pose, np.column_stack([records[axis][is_sofa] for axis in "xyz"]))
    is_inside = ((points > (1.15, 0.85, -0.05)) & (points < (1.95, 1.95, 0.65))).all(axis=1)
    assert is_inside.mean() > 0.9 and np.median(np.array(confidence.data)[is_sofa]) > 127


def test_the_mapper_publishes_its_objects_and_classes_as_vision_msgs(tmp_path):
    needs("vision_msgs")
    from pvmap.ros.publishers.vision_topics import DETECTIONS, LABEL_INFO

    with StoredMap(make_map(tmp_path)) as stored:
        (sofa,), count = stored.objects("sofa"), len(stored.objects())
    with Bench(MapperNode, out=tmp_path, localise_only=True) as bench:
        labels, arrays = bench.listen(LABEL_INFO), bench.listen(DETECTIONS)
        bench.until(lambda: labels and arrays)
    assert {each.class_id: each.class_name for each in labels[0].class_map} == CLASSES.names
    found = {each.id: each for each in arrays[0].detections}
    ours = found[str(sofa.id)]
    assert len(found) == count and ours.header == arrays[0].header
    assert (ours.header.frame_id, ours.results[0].hypothesis.class_id) == ("map", "sofa")
    assert (ours.bbox.center.position.y, ours.bbox.size.x) == pytest.approx((1.4, 1), abs=0.1)
