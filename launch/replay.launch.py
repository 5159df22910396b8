"""Maps a bag or a folder, in simulated time. The map stays up until Ctrl-C, which saves it."""

from pvmap.ros.launching import MAPPING, description

RECORDING = {
    "input": (None, "The recording to play"),
    "rate": ("", "Speed, as a multiple of the recording's"),
    "camera": ("", "Calibration file, in place of the recording's own"),
    "colour_topic": ("", "The bag's colour images, if it has several cameras"),
    "depth_topic": ("", "The bag's depth images or organised clouds"),
    "depth_scale": ("", "Depth units per metre, if not the format's own"),
}
POSES = {"poses": ("slam", "'slam'; or the bag's 'tf', one of its topics, or a pose file")}


def nodes(launch):
    launch.use_sim_time = True
    launch.own_topics.append("/clock")
    parameters = launch.given(*RECORDING, "poses") | launch.frames(poses_are_played=True)
    if launch.is_on("localise_only"):
        parameters["wait_for"] = " ".join(launch.mapping_nodes())
    player = launch.node("player", parameters | {"publish_clock": True})
    return [player, *launch.mapping(poses_are_played=True)]


def generate_launch_description():
    return description(RECORDING | MAPPING | POSES, nodes)
