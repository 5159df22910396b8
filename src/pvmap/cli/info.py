import json

from pvmap.cli import options
from pvmap.cli.terminal import print_classes, stdout


def run(map: options.Map, as_json: options.Json = False) -> None:
    """Describe a map."""
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(map) as stored:
        stored.check()
        info = stored.info()
    if as_json:
        stdout.print(json.dumps(info, indent=2))
        return
    stdout.print(
        f"{info['voxels']:,} voxels of {info['voxel_size_m']:g} m, {info['objects']:,} objects, "
        f"{info['keyframes']:,} keyframes; {info['fusion']} fusion, format {info['format']}"
    )
    for axis, low, high in zip("xyz", *info["extent_m"] or ((), ()), strict=False):
        stdout.print(f"{axis} from {low:.2f} to {high:.2f} m")
    if info["unjoined_pieces"]:
        stdout.print(f"Pieces that have not joined it: {info['unjoined_pieces']}")
    print_classes(info["classes"])
