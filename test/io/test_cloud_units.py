"""The units that LAS files declare."""

import struct

import laspy
import pytest
from pyproj import CRS

from pvmap.errors import InputError
from pvmap.io.clouds.units import declared_units_m

FOOT, US_FOOT = 0.3048, 1200 / 3937


def las_with(path, declaration):
    """GeoTIFF keys, or a text of WKT."""
    las = laspy.create(point_format=2)
    if isinstance(declaration, str):
        las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", declaration.encode() + b"\0"))
    else:
        rows = [(1, 1, 0, len(declaration)), *((k, 0, 1, v) for k, v in declaration.items())]
        data = b"".join(struct.pack("<4H", *row) for row in rows)
        las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", data))
    las.write(path)
    return path


@pytest.mark.parametrize(
    ("declaration", "units_m"),
    [
        ({1024: 1, 3076: 9002}, (FOOT, FOOT)),
        ({1024: 1, 3076: 9001, 4099: 9003}, (1, US_FOOT)),
        ({3072: 2263}, (US_FOOT, US_FOOT)),
        ({3072: 32633, 4096: 6360}, (1, US_FOOT)),
        ({3072: 32633, 3076: 9002}, (FOOT, FOOT)),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}, (FOOT, FOOT)),
        ({3072: 1111, 3076: 1033, 4096: 32767}, (0.01, 0.01)),
        (CRS("EPSG:2992").to_wkt("WKT1_GDAL"), (FOOT, FOOT)),
        (CRS("EPSG:2992+5703").to_wkt(), (FOOT, 1)),
        ('LOCAL_CS["site",UNIT["millimetre",0.001]]', (0.001, 0.001)),
        ({1024: 1}, None),
        ("no WKT", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_declared_units(tmp_path, declaration, units_m):
    assert declared_units_m(las_with(tmp_path / "a.laz", declaration)) == pytest.approx(units_m)


@pytest.mark.parametrize(
    "declaration", [{1024: 2}, {2048: 4326}, CRS("EPSG:4326+5703").to_wkt()], ids=range(3)
)
def test_degrees_are_refused(tmp_path, declaration):
    with pytest.raises(InputError, match="longitude and latitude"):
        declared_units_m(las_with(tmp_path / "a.las", declaration))
