"""Makes RViz's configuration for a launch file, from the common one and a file of changes."""

from pathlib import Path
from typing import Any

import yaml


def rviz_config(folder: Path, view: str = "", fixed_frame: str | None = None) -> dict[str, Any]:
    """Returns the folder's pvmap.rviz, with the changes of VIEW.yaml and another fixed frame."""
    config = yaml.safe_load((folder / "pvmap.rviz").read_text())
    if view:
        config = _merged(config, yaml.safe_load((folder / f"{view}.yaml").read_text()))
    if fixed_frame:
        config["Visualization Manager"]["Global Options"]["Fixed Frame"] = fixed_frame
    return config


def _merged(base: Any, changes: Any) -> Any:
    """Merges mappings by key, and lists by their entries' names."""
    if isinstance(base, dict):
        return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    if isinstance(base, list):
        by_name = ({entry["Name"]: entry for entry in each} for each in (base, changes))
        return list(_merged(*by_name).values())
    return changes
