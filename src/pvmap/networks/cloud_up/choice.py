"""Choosing a cloud's convention (its up direction and unit), and parsing and naming conventions."""

from math import isclose

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.up import Z
from pvmap.networks.cloud_up.ground import up_from_ground
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.search import CloudConvention, Scores, scored_conventions
from pvmap.networks.spherical.cubes import CloudError

UNITS_M = {"m": 1.0, "ft": 0.3048, "in": 0.0254, "cm": 0.01, "mm": 0.001}
# For each axis that may be up, the rows that make a right-handed frame with z up.
UPRIGHT = {
    sign + axis: np.roll(np.eye(3), 2 - index, axis=0) * [[1], [flip], [flip]]
    for index, axis in enumerate("xyz")
    for sign, flip in (("", 1), ("-", -1))
}
AXES = {name: rows[2] for name, rows in UPRIGHT.items()}
# Thresholds on the log odds that a convention gives an upright scene in metres.
CERTAIN, LIKELY = 1.0, 0.0
MARGIN = 3.0  # the log odds by which a convention must beat its rivals
SIMILAR_DEGREES = 25  # two up directions this close count as the same answer


def usual_convention(up: np.ndarray | None, unit_m: float | None) -> CloudConvention:
    """Returns the given up and unit, with z and metres as the defaults."""
    return CloudConvention(Z if up is None else up, unit_m or 1.0)


def find_convention(
    sample: Sample, up: np.ndarray | None, unit_m: float | None
) -> tuple[CloudConvention, bool]:
    """Returns the cloud's convention, and whether the cloud clearly supports it.

    A given `up` or `unit_m` is never overruled. Raises CloudError if the choice is ambiguous.
    """
    usual = usual_convention(up, unit_m)
    if not (scores := scored_conventions(sample, up, [unit_m] if unit_m else [*UNITS_M.values()])):
        return usual, False
    points = sample.spread
    convention, is_sure = choose(scores, usual, up_from_ground(points * usual.unit_m))
    if up is None and convention.up[1] > 0.5 and _is_optical(points + sample.origin):
        # A camera is seldom upside down, and a ceiling can pass for a floor.
        raise _ambiguity_error(usual, [convention._replace(up=-convention.up), convention])
    return convention, is_sure


def _is_optical(points: np.ndarray) -> bool:
    """Whether the points surround the positive z axis, as in a camera's optical frame."""
    across, depths = points[:, :2], points[:, 2:]
    surround = (across.min(axis=0) < 0) & (across.max(axis=0) > 0)
    return bool(surround.all() and (np.abs(across) < 1.5 * depths).all())


def choose(
    scores: Scores, usual: CloudConvention, ground: np.ndarray | None
) -> tuple[CloudConvention, bool]:
    """Returns the convention to use and whether it is certain, or raises CloudError if ambiguous.

    The usual convention is kept unless another beats it by MARGIN. `ground` is the up direction
    from `up_from_ground`, which outweighs an uncertain score.
    """
    (top, best), *others = scores
    usual_score = max((score for score, each in scores if is_same(each, usual)), default=-np.inf)
    rivals = [(score, each) for score, each in others if not _is_similar(each, best)]
    leads = not rivals or top - rivals[0][0] >= MARGIN
    if ground is not None and top < CERTAIN:
        outdoors = usual._replace(up=ground)
        if _is_similar(outdoors, usual):
            return usual, False
        if similar := [each for _, each in scores if _is_similar(each, outdoors)]:
            if abs(best.up @ similar[0].up) > 0.9:
                return similar[0], False
            raise _ambiguity_error(usual, [similar[0], best])
    if top - usual_score < MARGIN:
        return usual, leads and top >= LIKELY
    if leads and top >= LIKELY:
        return best, True
    raise _ambiguity_error(usual, [best, *(each for _, each in rivals[:1])])


def _ambiguity_error(usual: CloudConvention, candidates: list[CloudConvention]) -> CloudError:
    options = " or ".join(f"'{as_options(each)}'" for each in candidates)
    return CloudError(
        f"It does not look like a scene with {in_words(usual)}, and its shape does not settle "
        f"what is right. Give both --up and --unit; the likeliest is {options}."
    )


def is_same(one: CloudConvention, other: CloudConvention) -> bool:
    return one.unit_m == other.unit_m and np.array_equal(one.up, other.up)


def _is_similar(one: CloudConvention, other: CloudConvention) -> bool:
    return one.unit_m == other.unit_m and one.up @ other.up > np.cos(np.radians(SIMILAR_DEGREES))


def up_named(text: str) -> np.ndarray:
    """Parses an --up value, either an axis such as '-y' or three numbers, into a unit vector."""
    if text in AXES:
        return AXES[text]
    try:
        up = np.array(text.split(","), float)
    except ValueError:
        up = np.zeros(0)
    if len(up) != 3 or not 0 < (length := np.linalg.norm(up)) < np.inf:
        raise InputError(
            f"--up is '{text}'. Give one of {', '.join(AXES)}, or a direction such as 0,-0.9,-0.4."
        )
    return up / length


def name_of_up(up: np.ndarray) -> str:
    """Formats an up direction as --up takes it."""
    names = (name for name, axis in AXES.items() if np.array_equal(axis, up))
    return next(names, ",".join(f"{part:.3f}" for part in up))


def name_of_unit(unit_m: float) -> str:
    """Returns a unit's name, such as 'ft'. The US survey foot counts as a foot."""
    names = (name for name, size_m in UNITS_M.items() if isclose(size_m, unit_m, rel_tol=1e-5))
    return next(names, f"units of {unit_m:g} m")


def in_words(convention: CloudConvention) -> str:
    """Describes a convention for a message, such as 'z up, in m'."""
    return f"{name_of_up(convention.up)} up, in {name_of_unit(convention.unit_m)}"


def as_options(convention: CloudConvention) -> str:
    """Returns the command-line options that select a convention."""
    unit = name_of_unit(convention.unit_m)
    return f"--up {name_of_up(convention.up)}" + (f" --unit {unit}" if unit in UNITS_M else "")
