from glob import glob

from setuptools import find_packages, setup

NODES = ["player", "slam", "keyframe_selector", "segmenter", "mapper"]

setup(
    name="pvmap",
    version="0.1.0",
    description="Dense semantic mapping from an RGB-D camera, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.11",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={"pvmap": ["py.typed", "config/*/*", "models/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pvmap"]),
        ("share/pvmap", ["package.xml"]),
        ("share/pvmap/launch", glob("launch/*.launch.py")),
    ],
    install_requires=[
        "accelerate>=1",
        "backports.zstd",
        "gtsam>=4.3",
        "h5py",
        "huggingface_hub",
        "matplotlib",
        "numba>=0.59",
        "numpy>=1.26",
        "onnx",
        "onnxruntime>=1.20",
        "onnxscript",
        "open3d>=0.19",
        "opencv-python-headless>=4.6",
        "pillow>=10.1",
        "platformdirs",
        "plyfile",
        "pydantic>=2.5",
        "pyyaml",
        "rich",
        "safetensors",
        "scipy>=1.11",
        "torch>=2.9",
        "transformers>=5",
        "typer>=0.15",
    ],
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
        "dev": ["evo", "import-linter", "mypy", "pytest", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            "pvmap = pvmap.cli:main",
            *(f"pvmap_{node} = pvmap.ros.{node}:main" for node in NODES),
        ]
    },
)
