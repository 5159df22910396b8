"""Localising single frames

    python benchmarks/localising.py DATA/apartment MAP

MAP is the recording mapped with its reference poses. Each frame is then localised alone, as
`pvmap track --map` does it, in a map that lacks the keyframes of that frame and of the two before
and after it. A pose is right if it is within 10 cm and 5 degrees of the reference, and otherwise
wrong.
"""

import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from pvmap.geometry.pose_graph import KnownMap, PoseGraph
from pvmap.geometry.poses import is_within
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.map_up import up_of
from pvmap.mapping.sessions.graph import keyframe_graph
from pvmap.mapping.store.map_file import MapFile
from pvmap.pipeline.known_map import still_frame
from pvmap.recordings.opening import open_recording
from pvmap.slam.frontend.place import Place
from pvmap.slam.system import Slam

NEIGHBOURS = 2


def outcomes(recording, map_folder):
    """Yields for each frame whether its pose is right, wrong or missing, and the time taken."""
    frames, truth = list(open_recording(recording)), read_trajectory(recording / "groundtruth.txt")
    with closing(MapFile(map_folder / "map.db")) as file:
        keyframes, up = file.keyframes(), up_of(file).direction
        views = {each.id: still_frame(file.observation(each.id)) for each in keyframes}
    places = {id: Place.of_frame(view).packed() for id, view in views.items()}
    for index, frame in enumerate(frames):
        hidden = {f.stamp_ns for f in frames[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1]}
        kept = [each for each in keyframes if each.stamp_ns not in hidden]
        graph, ids = keyframe_graph(PoseGraph.empty(), kept)
        read = [views[id] for id in ids].__getitem__
        slam = Slam()
        kept_places = [places[id] for id in ids]
        slam.remember(KnownMap(graph, ids >= 0, up, kept_places, read, lambda _: None, True))
        start_s = time.process_time()
        estimate = slam.track(frame)
        slam.finish()
        seconds = time.process_time() - start_s
        T_map_odom, piece = slam.corrections.at(frame.stamp_ns)
        if estimate is None or piece:
            yield "no pose", seconds
        else:
            pose = T_map_odom @ estimate.T_odom_camera
            yield "right" if is_within(pose, truth.at(frame.stamp_ns), 0.1, 5) else "wrong", seconds


if __name__ == "__main__":
    results, seconds = zip(*outcomes(*map(Path, sys.argv[1:])), strict=True)
    for name, count in Counter(results).most_common():
        print(f"- {name}: {count} of {len(results)} frames, {count / len(results):.1%}")
    print(f"- A frame takes {1e3 * sum(seconds) / len(seconds):.0f} ms of CPU time.")
