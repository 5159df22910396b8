"""The loop that fits a network to cached examples, one stage of a recipe after another."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from pvmap.common.files import replacing
from pvmap.common.progress import Progress
from pvmap.errors import InputError
from pvmap.semantics.classes import UNKNOWN, ClassTable
from pvmap.training.batches import drop_channels, load_batch, shuffled_batches
from pvmap.training.examples import Example
from pvmap.training.loss import class_weights, overlap_loss, weighted_loss
from pvmap.training.recipe import Recipe, Stage
from pvmap.training.schedule import make_optimiser, rate_factor
from pvmap.training.validation import predictions, score


@dataclass
class State:
    """The checkpoint from which an interrupted run resumes. It is saved after each epoch."""

    history: list[dict[str, Any]] = field(default_factory=list)  # one entry an epoch
    inherited: list[str] = field(default_factory=list)  # weights that finished stages trained
    net: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)  # empty between stages


@dataclass
class Trainer:
    """Trains a Pixel-Voxel network through a recipe's stages, in one process or several."""

    net: torch.nn.Module  # a PixelVoxelNet or a TunedNet
    recipe: Recipe
    classes: ClassTable
    training: Sequence[Sequence[Example]]  # the views of each frame
    validation: Sequence[Example]
    accelerator: Accelerator
    frozen: bool = False  # the old classes are, so batch normalisation keeps its statistics

    def __post_init__(self) -> None:
        self._parallel_net = self.accelerator.prepare(self.net)
        unchanged = [views[0] for views in self.training]
        for examples in filter(None, (unchanged, self.validation)):
            _check_labels(examples, self.classes)
        ids = np.stack([example.filled(example.labels()) for example in unchanged])
        counts = np.bincount(ids.ravel(), minlength=256)[self.classes.ids]
        weights = class_weights(counts, self.recipe.rare_class_share)
        self._class_weights = torch.tensor(weights, device=self.accelerator.device).float()

    def epochs(self, state_file: Path, progress: Progress) -> Iterator[list[dict[str, Any]]]:
        """Trains, resuming from any state file, and yields the history after each epoch."""
        state = State()
        if state_file.exists():
            state = State(**torch.load(state_file, map_location="cpu", weights_only=True))
            self.net.load_state_dict(state.net)
        size, seed = self.recipe.batch_size, self.recipe.seed
        plan = [(stage, step) for stage in self.recipe.stages for step in range(stage.epochs)]
        for epoch, (stage, step) in list(enumerate(plan))[len(state.history) :]:
            optimiser = make_optimiser(self.net, self.recipe, stage, state.inherited)
            if state.optimiser:
                optimiser.load_state_dict(state.optimiser)
            batches = list(shuffled_batches(self.training, epoch, size, seed))
            torch.manual_seed(hash((seed, epoch, self.accelerator.process_index)))
            losses = []
            for i, examples in enumerate(progress(batches, f"Epoch {epoch + 1}/{len(plan)}")):
                done = (step + (i + 0.5) / len(batches)) / stage.epochs
                losses.append(self._step(examples, optimiser, stage, done))
            if not np.isfinite(losses).all():
                raise InputError("Training diverged. Lower the recipe's learning_rate.")
            predicted = predictions(self.net, self.validation, self.classes, stage)
            mean_iou = {name: s.mean_iou for name, s in score(predicted, self.classes).items()}
            state.history.append({"loss": float(np.mean(losses)), "mean_iou": mean_iou})
            state.net, state.optimiser = self.net.state_dict(), optimiser.state_dict()
            if step + 1 == stage.epochs:
                trained = (name for name, w in self.net.named_parameters() if w in optimiser.state)
                state.inherited, state.optimiser = sorted({*state.inherited, *trained}), {}
            if self.accelerator.is_main_process:
                with replacing(state_file) as partial:
                    torch.save(asdict(state), partial)
            yield state.history

    def _step(
        self, examples: list[Example], optimiser: torch.optim.Optimizer, stage: Stage, done: float
    ) -> float:
        """Takes one optimiser step, and returns the loss at the finest scale."""
        accelerator = self.accelerator
        ours = examples[accelerator.process_index :: accelerator.num_processes]
        batch = load_batch(ours, self.classes, accelerator.device)
        maps = [drop_channels(each, self.recipe.feature_dropout) for each in batch.backbone_maps]
        batch = replace(batch, backbone_maps=maps)
        trust = torch.where(batch.guessed, self.recipe.guess_weight, 1.0)
        weights = self._class_weights[batch.targets] * trust
        # Logit adjustment. A class weight inflates the class's odds by its factor; adding that here
        # keeps the bias out of the network, whose probabilities the map multiplies over many views.
        logit_offsets = self._class_weights.log() * self.recipe.keep_priors
        scales = batch.scores_from(self._parallel_net.train(not self.frozen), stage)
        losses = [weighted_loss(each + logit_offsets, batch.targets, weights) for each in scales]
        # Deep supervision: coarse scales count too, each a quarter as much as the next finer.
        loss = sum(part / 4**depth for depth, part in enumerate(reversed(losses)))
        if weight := self.recipe.lovasz_weight:
            loss = loss + weight * overlap_loss(scales[-1], batch.targets, self.classes)
        accelerator.backward(loss)
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * rate_factor(stage.policy, done)
        optimiser.step()
        optimiser.zero_grad()
        return losses[-1].item()


def _check_labels(examples: Sequence[Example], classes: ClassTable) -> None:
    present = set(np.unique([example.labels() for example in examples]).tolist()) - {UNKNOWN}
    if not present:
        raise InputError("The training or the held-out frames have no labelled pixel.")
    if unknown_ids := present - set(classes.names):  # the table has changed since they were cached
        raise InputError(f"The masks hold id {min(unknown_ids)}, which is not in the class table.")
