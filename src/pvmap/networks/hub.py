"""Fetching pretrained weights from the model hub, or from its local cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from pvmap.errors import Fault, InputError, diagnose


def from_hub(
    repository: str, revision: str, files: Sequence[str], option: str, again: bool = False
) -> Path:
    """Returns the folder that has these files. `option` is how users give a folder instead."""
    path: Any
    for name in files:
        # Asking the cache first spares a robot without a network the wait for a time-out.
        path = try_to_load_from_cache(repository, name, revision=revision)
        if again or not isinstance(path, str):
            try:
                path = hf_hub_download(repository, name, revision=revision, force_download=again)
            except Exception as error:  # the hub lets its HTTP library's own errors through
                if diagnose(error)[0] is Fault.DISK:
                    raise
                raise InputError(
                    f"Cannot download {repository} from the model hub "
                    f"({type(error).__name__}). Connect once, or copy its {' and '.join(files)} "
                    f"into a folder and name that with {option}."
                ) from error
    return Path(path).parent
