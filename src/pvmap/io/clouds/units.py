"""Finds the units of length that a cloud file declares. Only LAS and LAZ files declare any."""

from contextlib import suppress
from pathlib import Path

import laspy
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from pvmap.errors import InputError
from pvmap.io.clouds.files import LAS_SUFFIXES, reading

# GeoTIFF's keys, and two of their values.
MODEL_TYPE, UNIT, UNIT_SIZE, VERTICAL_CRS, VERTICAL_UNIT = 1024, 3076, 3077, 4096, 4099
PROJECTED, GEOGRAPHIC = 1, 2


def declared_units_m(path: Path) -> tuple[float, float] | None:
    """Returns the horizontal and the vertical unit in metres, or None if undeclared.

    If the file declares only one of the two, it stands for both.
    """
    if path.suffix.lower() not in LAS_SUFFIXES:
        return None
    with reading(path), laspy.open(path) as file:
        keys, crs = _geo_keys(file.header), None
        with suppress(CRSError):  # the keys may still tell
            crs = file.header.parse_crs()
    if crs and crs.is_geographic and keys.get(MODEL_TYPE) == PROJECTED:
        crs = None  # only the datum of a projection that has no EPSG code
    if crs.is_geographic if crs else keys.get(MODEL_TYPE) == GEOGRAPHIC:
        raise InputError(
            f"{path} declares longitude and latitude, which are not lengths. Project it first, as "
            "with PDAL's reprojection filter. If its header is wrong, give --unit."
        )
    axes = list(crs.axis_info) if crs else []
    with suppress(CRSError):
        axes += CRS.from_epsg(int(keys[VERTICAL_CRS])).axis_info if VERTICAL_CRS in keys else []
    level = [axis.unit_conversion_factor for axis in axes if axis.direction not in ("up", "down")]
    upright = [axis.unit_conversion_factor for axis in axes if axis.direction == "up"]
    # A key for the unit goes first: writers add it to an EPSG code that is in another unit.
    sizes_m = {int(u.code): u.conv_factor for u in get_units_map("EPSG", "linear").values()}
    across_m = sizes_m.get(int(keys.get(UNIT, 0))) or keys.get(UNIT_SIZE) or next(iter(level), 0)
    up_m = sizes_m.get(int(keys.get(VERTICAL_UNIT, 0))) or next(iter(upright), 0)
    return (across_m or up_m, up_m or across_m) if across_m or up_m else None


def _geo_keys(header: laspy.LasHeader) -> dict[int, float]:
    """Returns the header's numeric GeoTIFF keys, by id."""
    doubles = [d.value for vlr in header.vlrs.get("GeoDoubleParamsVlr") for d in vlr.doubles]
    keys = [key for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for key in vlr.geo_keys]
    numbers = {key.id: key.value_offset for key in keys if not key.tiff_tag_location}
    for key in keys:
        if key.id == UNIT_SIZE and key.tiff_tag_location and key.value_offset < len(doubles):
            numbers[key.id] = doubles[key.value_offset]
    return numbers
