"""Finding a trunk's pretrained weights: in a given folder, the local cache or the model hub."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from pvmap.errors import InputError
from pvmap.networks.architecture import TrunkSpec

FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class TrunkWeights:
    spec: TrunkSpec  # with its sha256
    folder: Path

    @property
    def key(self) -> str:
        """Equal for trunks that compute the same features."""
        return "-".join([self.spec.family, self.spec.sha256[:16], *map(str, self.spec.taps)])


def find_trunk(spec: TrunkSpec, given_folder: str = "") -> TrunkWeights:
    folder = Path(given_folder) if given_folder else _from_hub(spec)
    if not all((folder / name).is_file() for name in FILES):
        raise InputError(f"{folder} must hold {' and '.join(FILES)} of {spec.repository}.")
    with (folder / "model.safetensors").open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if spec.sha256 not in ("", sha256):
        raise InputError(
            f"{folder / 'model.safetensors'} is damaged, or is not the {spec.repository} "
            "that this model was trained on. Download it again."
        )
    return TrunkWeights(spec.model_copy(update={"sha256": sha256}), folder)


def _from_hub(spec: TrunkSpec) -> Path:
    path: Any
    for name in FILES:
        # Asking the cache first spares a robot without a network the wait for a time-out.
        path = try_to_load_from_cache(spec.repository, name, revision=spec.revision)
        if not isinstance(path, str):
            try:
                path = hf_hub_download(spec.repository, name, revision=spec.revision)
            except Exception as error:  # the hub lets its HTTP library's own errors through
                raise InputError(
                    f"Cannot download {spec.repository} from the model hub "
                    f"({type(error).__name__}). Connect once, or copy its {' and '.join(FILES)} "
                    "into a folder and name that with --trunk."
                ) from error
    return Path(path).parent
