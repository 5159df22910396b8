"""The model file: safetensors weights, with a card that says how to rebuild the network."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pvmap.common.files import replacing
from pvmap.common.paths import MODELS, shipped_or_given
from pvmap.common.text_files import Strict, validated
from pvmap.errors import InputError
from pvmap.networks.pixel_voxel.architecture import Architecture
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.semantics.classes import ClassTable

FORMAT = 2
READABLE_FORMATS = (1, 2)  # format 1 has no updates of the trunk
TRUNK = "trunk."  # in a file, the names of those updates start with this


class ModelCard(Strict):
    """The description of a trained Pixel-Voxel network, which labels RGB-D frames."""

    architecture: Architecture
    trunk_channels: tuple[int, int, int, int]
    classes: ClassTable
    temperature: float = Field(gt=0)  # divides the scores, to calibrate the confidence


class CloudCard(Strict):
    """The description of a trained spherical network, which labels point clouds."""

    network: Literal["spherical"] = "spherical"
    architecture: CloudArchitecture
    classes: ClassTable


Card = TypeVar("Card", ModelCard, CloudCard)


@dataclass(frozen=True, eq=False)
class Model(Generic[Card]):
    """A trained model: its card and its weights."""

    card: Card
    weights: dict[str, np.ndarray]  # the state dict, without the backbone
    # Low-rank updates of the backbone's linear layers: NAME.up @ NAME.down is added to a weight.
    trunk_updates: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        """All that was trained, under the names that it has in a file."""
        return self.weights | {TRUNK + name: part for name, part in self.trunk_updates.items()}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the card and the weights, which identifies the model and shows damage."""
        return digest_of(self.card.model_dump(mode="json"), self.tensors)


def write_model(path: Path, model: Model) -> None:
    card = model.card.model_dump(mode="json")
    record = {"format": FORMAT, "card": card, "digest": model.digest}
    with replacing(path) as partial:
        partial.write_bytes(save(model.tensors, {"pvmap": json.dumps(record)}))


def read_model(name_or_path: str) -> Model[ModelCard]:
    """Reads a model for RGB-D frames, given a shipped model's name or a path."""
    model = read_any_model(name_or_path)
    if not isinstance(model.card, ModelCard):
        raise InputError(f"{name_or_path} labels point clouds, not RGB-D frames.")
    return model


def read_cloud_model(name_or_path: str) -> Model[CloudCard]:
    """Reads a model for point clouds, given a shipped model's name or a path."""
    model = read_any_model(name_or_path)
    if not isinstance(model.card, CloudCard):
        raise InputError(f"{name_or_path} labels RGB-D frames, not point clouds.")
    return model


def read_any_model(name_or_path: str) -> Model:
    """Reads a model of either kind, and checks its format and its checksum."""
    path = shipped_or_given(name_or_path, MODELS, ".safetensors")
    path.open("rb").close()  # safetensors would call a forbidden file missing
    try:
        with safe_open(path, "np") as file:
            record = json.loads((file.metadata() or {})["pvmap"])
            if record["format"] not in READABLE_FORMATS:
                raise InputError(f"{path} has model format {record['format']}. Upgrade pvmap.")
            tensors = file.get_tensors()
        intact = record["digest"] == digest_of(record["card"], tensors)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was not written by 'pvmap train'.") from error
    if not intact:
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again.")
    kind: Any = CloudCard if "network" in record["card"] else ModelCard
    weights = {name: part for name, part in tensors.items() if not name.startswith(TRUNK)}
    updates = {name.removeprefix(TRUNK): tensors[name] for name in tensors if name not in weights}
    return Model(validated(kind, record["card"], source=str(path)), weights, updates)


def digest_of(card: object, weights: dict[str, np.ndarray]) -> str:
    """Returns the SHA-256 of a JSON value and of named arrays."""
    digest = hashlib.sha256(json.dumps(card, sort_keys=True).encode())
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].tobytes())
    return digest.hexdigest()
