"""Finding a backbone's pretrained weights in a given folder, the local cache or the model hub."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from pvmap.errors import InputError
from pvmap.networks.hub import from_hub
from pvmap.networks.model_file import Model, digest_of
from pvmap.networks.pixel_voxel.architecture import BackboneSpec

FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class BackboneWeights:
    """A folder of pretrained backbone weights whose checksum is known, and any tuning of them."""

    spec: BackboneSpec  # with its sha256
    folder: Path
    updates: dict[str, np.ndarray] = field(default_factory=dict)  # a model's `trunk_updates`
    tuned_from: int | None = None  # in training: also give the tokens that enter this block

    def tuned_for(self, model: Model) -> Self:
        """Returns the backbone as a model was trained on it."""
        return replace(self, updates=model.trunk_updates)

    @property
    def key(self) -> str:
        """A cache key that is equal for backbones that compute the same features."""
        parts = [self.spec.family, self.spec.sha256[:16], *map(str, self.spec.taps)]
        if self.updates:
            parts.append(digest_of(None, self.updates)[:16])
        if self.tuned_from is not None:
            parts.append(f"tokens{self.tuned_from}")
        return "-".join(parts)


def find_backbone(spec: BackboneSpec, given_folder: str = "") -> BackboneWeights:
    """Returns verified weights from `given_folder`, or else from the hub or its local cache."""
    if given_folder:
        return _checked(spec, Path(given_folder))
    folder = _from_hub(spec, again=False)
    try:
        return _checked(spec, folder)
    except InputError:  # the hub's cache is damaged
        return _checked(spec, _from_hub(spec, again=True))


def _checked(spec: BackboneSpec, folder: Path) -> BackboneWeights:
    if not all((folder / name).is_file() for name in FILES):
        raise InputError(f"{folder} must hold {' and '.join(FILES)} of {spec.repository}.")
    try:
        json.loads((folder / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / 'config.json'} is damaged. Download it again.") from error
    with (folder / "model.safetensors").open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if spec.sha256 not in ("", sha256):
        raise InputError(
            f"{folder / 'model.safetensors'} is damaged, or is not the {spec.repository} "
            "that this model was trained on. Download it again."
        )
    return BackboneWeights(spec.model_copy(update={"sha256": sha256}), folder)


def _from_hub(spec: BackboneSpec, again: bool) -> Path:
    return from_hub(spec.repository, spec.revision, FILES, "--trunk", again)
