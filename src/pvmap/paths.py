"""Where shipped and cached files are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

# Links in a checkout and copies in an install, so that one path serves pip and colcon alike.
CONFIG = Path(__file__).parent / "config"
MODELS = Path(__file__).parent / "models"

CACHE = Path(os.environ.get("PVMAP_CACHE") or user_cache_path("pvmap"))
