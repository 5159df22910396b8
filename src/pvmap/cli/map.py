from pvmap.cli import options


def run(
    input: options.Input,
    out: options.Out,
    poses: options.Poses = None,
    model: options.Model = None,
    voxel_size: options.VoxelSize = None,
    mount: options.Mount = None,
    wheel_odometry: options.WheelOdometry = None,
    mask: options.Mask = None,
    camera: options.Camera = None,
    depth_scale: options.DepthScale = None,
    trunk: options.Trunk = None,
    device: options.Device = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    resume: options.Resume = False,
    view: options.View = False,
) -> None:
    """Turn a recording into a labelled 3D map."""
    from pvmap.cli.runs import map_recording
    from pvmap.outputs import check_map_folder
    from pvmap.recordings.tum import TumFolder

    settings = options.settings_from(
        config, poses=poses, model=model, voxel_size_m=voxel_size, camera=camera,
        depth_scale=depth_scale, trunk=trunk, device=device,
        mount=mount, wheel_odometry=wheel_odometry, mask=mask,
    )  # fmt: skip
    recording = TumFolder(input, settings.input)
    check_map_folder(out, overwrite, resume)
    map_recording(recording, str(input), settings, out, overwrite, resume, view)
