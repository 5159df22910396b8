"""The package for colcon, which would not find pvmap_interfaces under a package in the root."""

import tomllib
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).resolve().parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]

# src, launch, config and examples are links, because --symlink-install needs paths in this folder.
setup(
    **{key: PROJECT[key] for key in ("name", "version", "description", "license")},
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data=PYPROJECT["tool"]["setuptools"]["package-data"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pvmap"]),
        ("share/pvmap", ["package.xml"]),
        ("share/pvmap/launch", glob("launch/*.launch.py")),
        ("share/pvmap/examples", glob("examples/*.py")),
        *((f"share/pvmap/{folder}", glob(f"{folder}/*")) for folder in glob("config/*")),
    ],
    entry_points={"console_scripts": [" = ".join(item) for item in PROJECT["scripts"].items()]},
)
