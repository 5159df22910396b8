from pvmap.cli import options


def run(
    input: options.Input,
    out: options.Out,
    poses: options.Poses = None,
    pose_frame: options.PoseFrame = None,
    model: options.Model = None,
    voxel_size_m: options.VoxelSize = None,
    mount: options.Mount = None,
    wheel_odometry: options.WheelOdometry = None,
    mask: options.Mask = None,
    colour_topic: options.ColourTopic = None,
    depth_topic: options.DepthTopic = None,
    camera: options.Camera = None,
    depth_camera: options.DepthCamera = None,
    extrinsic: options.Extrinsic = None,
    depth_scale: options.DepthScale = None,
    start_s: options.Start = None,
    end_s: options.End = None,
    stride: options.Stride = None,
    trunk: options.Trunk = None,
    device: options.Device = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    resume: options.Resume = False,
    view: options.View = False,
) -> None:
    """Turn a recording into a labelled 3D map."""
    from pvmap.cli.runs import map_recording
    from pvmap.recordings.opening import open_recording

    settings = options.settings_among(locals())
    recording = open_recording(input, settings.input, settings.slam)
    map_recording(recording, str(input), settings, out, overwrite, resume, view)
