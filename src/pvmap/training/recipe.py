"""Training recipes, which hold everything that decides a trained model apart from the data."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from pvmap.common.paths import CONFIG, shipped_or_given
from pvmap.common.text_files import Strict, read_mapping, validated
from pvmap.errors import InputError
from pvmap.networks.pixel_voxel.architecture import Architecture
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.training.augmentation import Augmentation

RECIPES = CONFIG / "recipes"


class Stage(Strict):
    """One stage of training: its length, its learning rate, and the part that it trains."""

    epochs: int = Field(ge=1)  # each shows every frame once, in its next view
    learning_rate: float = Field(gt=0)
    policy: Literal["cosine", "step", "polynomial"] = "cosine"
    branch: Literal["pixel", "voxel", "both"] = "both"
    scales: int = Field(3, ge=1, le=3)  # the coarse scales alone train several times as fast
    fusions: int = Field(3, ge=0, le=3)  # scales past this many add their scores unweighted
    inherited_rate: float = Field(1.0, ge=0, le=1)  # scales the rate of weights trained earlier
    trunk_rate: float = Field(0, ge=0)  # the learning rate of the backbone's last blocks


class Recipe(Strict):
    """The recipe of a Pixel-Voxel network."""

    architecture: Architecture = Architecture()
    tuned_blocks: int = Field(4, ge=1)  # how many of the backbone's blocks `trunk_rate` tunes
    tuned_rank: int = Field(16, ge=1, le=256)  # of the updates of their linear layers
    augmentation: Augmentation = Augmentation()
    stages: tuple[Stage, ...] = Field(min_length=1)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    batch_size: int = Field(8, ge=1)
    weight_decay: float = Field(0.05, ge=0)
    # Scales the fusion stacks' learning rate. They read raw scores, so full steps destabilise them.
    fusion_rate: float = Field(0.03, gt=0, le=1)
    feature_dropout: float = Field(0.1, ge=0, lt=1)
    rare_class_share: float = Field(0.025, ge=0, le=1)  # delta of equation 9; 0 for no weights
    keep_priors: bool = True  # logit adjustment: class weights do not inflate rare classes' odds
    lovasz_weight: float = Field(0, ge=0)  # of the Lovász loss, beside the cross-entropy's 1
    guess_weight: float = Field(0.3, ge=0)  # the loss weight of pseudo-labels in fine-tuning
    keep_old_classes: bool = True  # fine-tuning that adds classes trains only their outputs
    new_class_rate: float = Field(3, gt=0)  # scales the learning rate then, as few weights learn
    precision: Literal["auto", "bfloat16", "float32"] = "auto"  # auto: bfloat16 on a GPU with it
    held_out: float = Field(0.15, ge=0, le=0.5)  # the share of frames kept for validation
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _refuse_untrained_parts(self) -> Self:
        last = self.stages[-1]
        if (last.branch, last.scales, last.fusions) != ("both", 3, 3):
            raise ValueError("the last stage must train the whole network: all branches and scales")
        return self

    @model_validator(mode="after")
    def _refuse_impossible_tuning(self) -> Self:
        tuning = [stage.trunk_rate > 0 for stage in self.stages]
        if tuning != sorted(tuning):
            raise ValueError("once a stage has a trunk_rate, every later stage needs one")
        if any(tuning) and self.architecture.trunk.family != "dinov2":
            raise ValueError("trunk_rate needs a dinov2 backbone")
        return self


class CloudRecipe(Strict):
    """The recipe of a spherical network."""

    network: Literal["spherical"]
    architecture: CloudArchitecture = CloudArchitecture()
    epochs: int = Field(ge=1)  # each shows about every place once, and at least a batch
    learning_rate: float = Field(gt=0)
    optimiser: Literal["adamw", "muon"] = "adamw"
    batch_size: int = Field(16, ge=2)
    weight_decay: float = Field(0.02, ge=0)
    rarity_power: float = Field(0.3, ge=0, le=1)  # a class's weight is its share ** -power
    scaling: float = Field(0.1, ge=0, le=0.5)  # blocks are enlarged or shrunk by up to this share
    colourless: float = Field(0.1, ge=0, le=1)  # the share of blocks that lose their colour
    joined: float = Field(0.0, ge=0, le=1)  # the share that are two views, set back to back
    held_out: float = Field(0.12, ge=0, le=0.5)
    seed: int = Field(0, ge=0)


def read_recipe(name_or_path: str) -> Recipe | CloudRecipe:
    """Reads a recipe by name or path. One that `extends` a shipped one gives only its changes."""
    path = shipped_or_given(name_or_path, RECIPES, ".yaml")
    values = read_mapping(path)
    if parent := str(values.pop("extends", "")):
        if parent not in (shipped := sorted(file.stem for file in RECIPES.glob("*.yaml"))):
            raise InputError(f"{path}: 'extends' must be one of: {', '.join(shipped)}.")
        values = merged(read_recipe(parent).model_dump(), values)
    if "network" in values:
        return validated(CloudRecipe, values, source=str(path))
    return validated(Recipe, values, source=str(path))


def merged(values: Any, changes: Any) -> Any:
    """Returns `values` updated by `changes`, merging nested dictionaries."""
    if isinstance(values, dict) and isinstance(changes, dict):
        return values | {name: merged(values.get(name), new) for name, new in changes.items()}
    return changes
