"""Class probabilities that the spherical network infers from a whole map, as extra evidence.

They reach the process that writes the map as a file beside it. They are only added to evidence that
has just been rebuilt from the keyframes, so they can never count twice.

They may change a voxel's label, but never raise its confidence. Both networks learnt from the same
rooms and err alike, so their agreement proves little.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from pvmap.common.compiling import jit
from pvmap.common.files import replacing
from pvmap.common.packing import pack, unpack
from pvmap.mapping.store.folder_layout import REFINEMENT
from pvmap.mapping.voxels import bayes
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.mapping.voxels.chunk import CERTAIN, SIDE, Chunk, Key
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.top_k import TopK

DOUBTED = "doubted"  # metadata: the id of the first keyframe after the last refinement, or 0


@dataclass(frozen=True, eq=False)
class Refinement:
    """The network's class probabilities for each voxel of one edition of a map."""

    edition: tuple[int, int]  # of the volume that the network labelled
    weight: float  # the probabilities' exponent
    voxel_size_m: float
    centres: np.ndarray  # in the order in which a map lists its voxels
    top_k: TopK

    def write_beside(self, map_path: Path) -> None:
        """Writes the refinement beside the map, where the map's writer will find it."""
        packed = pack(
            edition=np.array(self.edition, np.uint64),
            numbers=np.array([self.weight, self.voxel_size_m], float),
            centres=self.centres,
            **self.top_k._asdict(),
        )
        with replacing(waiting_file(map_path)) as partial:
            partial.write_bytes(packed)

    @classmethod
    def taken_from(cls, file: Path) -> Self:
        """Reads a refinement, and deletes its file."""
        packed = file.read_bytes()
        file.unlink()
        parts = unpack(packed)
        edition, (weight, size_m) = tuple(parts["edition"].tolist()), parts["numbers"].tolist()
        top_k = TopK(parts["labels"], parts["shares"])
        return cls(edition, weight, size_m, parts["centres"], top_k)

    def refined(self, old: Chunk, rebuilt: Chunk, key: Key, classes: ClassTable) -> Chunk:
        """Returns the old chunk, with the rebuilt class evidence plus the network's.

        No voxel gets surer, unless the weight is 0. One that no kept keyframe shows stays as it is.
        """
        chunk = old.copy()
        if not (chunk.size and rebuilt.size):
            return chunk
        wanted = cube_keys(np.array(key), 1)
        ours = slice(*np.searchsorted(self._chunks, [wanted, wanted + 1]))
        within = np.floor(self.centres[ours] / self.voxel_size_m).astype(int) % SIDE
        cells = within @ (SIDE**2, SIDE, 1)
        shared = (chunk.rows[cells] > 0) & (rebuilt.rows[cells] > 0)
        rows = chunk.rows[cells[shared]] - 1
        chunk.costs[rows] = rebuilt.costs[rebuilt.rows[cells[shared]] - 1]
        seen = self.top_k.at(ours).at(shared).probabilities(classes)
        _add(chunk.voxels, chunk.costs, rows, bayes.view_costs(seen), self.weight)
        if self.weight:
            _keep_doubt(chunk, old)
        return chunk

    @cached_property
    def _chunks(self) -> np.ndarray:
        return cube_keys(self.centres, SIDE * self.voxel_size_m)


def waiting_file(map_path: Path) -> Path:
    """Returns the path at which a refinement waits for the map's writer."""
    return map_path.with_name(REFINEMENT)


def limit_verdicts(judged: np.ndarray, stored: np.ndarray, doubted: bytes | None) -> None:
    """Keeps a search for objects from making refined voxels surer, until a keyframe sees them."""
    own, ceiling = stored["confidence"], stored["judged_confidence"]
    ceiling, is_judged = np.where(ceiling, ceiling, own), judged["judged_confidence"] > 0
    surer = np.where(is_judged, judged["judged_confidence"], own) > ceiling
    surer &= stored["keyframe"] < int(doubted or 0)
    judged["judged_channel"][surer & ~is_judged] = stored["channel"][surer & ~is_judged]
    judged["judged_confidence"][surer] = ceiling[surer]


def _keep_doubt(chunk: Chunk, old: Chunk) -> None:
    """Gives the voxels that have got surer their old probabilities, with the new label on top."""
    rows = np.flatnonzero(chunk.voxels["confidence"] > old.voxels["confidence"][: old.size])
    was, now = old.voxels["channel"][rows], chunk.voxels["channel"][rows]
    chunk.costs[rows] = old.costs[rows]
    chunk.costs[rows, was], chunk.costs[rows, now] = old.costs[rows, now], old.costs[rows, was]
    chunk.voxels["confidence"][rows] = old.voxels["confidence"][rows]


@jit(fastmath=True, error_model="numpy")
def _add(
    voxels: np.ndarray, costs: np.ndarray, rows: np.ndarray, seen: np.ndarray, weight: float
) -> None:
    for index, row in enumerate(rows):
        voxels[row].channel, confidence = bayes.update(costs, row, seen, index, 1.0, weight)
        voxels[row].confidence = confidence * CERTAIN + 0.5
