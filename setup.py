from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NODES = [
    "kinect2", "adapter", "player", "slam", "pose_relay", "tf_publisher", "keyframe_selector",
    "segmenter", "cloud_labeller", "mapper",
]  # fmt: skip
LIBRARIES = Path(__file__).resolve().with_name("requirements.txt").read_text().splitlines()

setup(
    name="pvmap",
    version="0.1.0",
    description="Dense semantic mapping from an RGB-D camera, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.11",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={"pvmap": ["py.typed", "config/*/*", "models/*", "models/*/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pvmap"]),
        ("share/pvmap", ["package.xml"]),
        ("share/pvmap/launch", glob("launch/*.launch.py")),
        *((f"share/pvmap/{folder}", glob(f"{folder}/*")) for folder in glob("config/*")),
    ],
    install_requires=["numpy>=1.26", "opencv-python-headless>=4.6", *LIBRARIES],
    extras_require={
        # Only for machines with no ROS 2 distribution: these wheels would shadow its libraries.
        "ros": [
            "ros-rclpy[fastrtps]",
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-sensor-msgs",
            "ros-std-msgs",
            "ros-std-srvs",
            "ros-visualization-msgs",
        ],
        "view": ["rerun-sdk>=0.47"],
        "dev": [
            *(f"colcon-{part}" for part in ("bash", "core", "recursive-crawl", "ros")),
            "evo",
            "import-linter",
            "mypy",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            "pvmap = pvmap.__main__:main",
            *(f"pvmap_{node} = pvmap.ros.entry_points:{node}" for node in NODES),
        ]
    },
)
