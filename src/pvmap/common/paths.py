"""The locations of the files that pvmap ships, and of its cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from pvmap.errors import InputError

# Links in a checkout and copies in an install, so that one path serves pip and colcon alike.
CONFIG = Path(__file__).parents[1] / "config"
MODELS = Path(__file__).parents[1] / "models"

CACHE = Path(os.environ.get("PVMAP_CACHE") or user_cache_path("pvmap"))


def shipped_or_given(name_or_path: str, folder: Path, suffix: str) -> Path:
    """Returns the shipped file of that name in `folder`, or else the given path."""
    shipped = {path.stem: path for path in sorted(folder.glob(f"*{suffix}"))}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise InputError(
            f"'{name_or_path}' is not a {suffix} file, nor one of: {', '.join(shipped)}."
        )
    return path
