"""The labelled classes that a model has no name for, and so can never get right."""

from typing import Any

import numpy as np

from pvmap.errors import InputError
from pvmap.semantics.classes import UNKNOWN, ClassTable

MAX_PERCENT = 50
NAMED = 5  # the most classes that an error message names


class MissingClasses:
    """Counts the labels whose class the model lacks.

    An instance is true if the truth's table has such a class, whether or not a label uses it.
    """

    def __init__(self, predicted_classes: ClassTable, true_classes: ClassTable) -> None:
        matched = set(predicted_classes.translation_to(true_classes).tolist())
        self._names = {id: name for id, name in true_classes.names.items() if id not in matched}
        self._predicted_classes, self._counts = predicted_classes, np.zeros(256, np.int64)

    def __bool__(self) -> bool:
        return bool(self._names)

    def add(self, truth: np.ndarray) -> None:
        self._counts += np.bincount(truth[truth != UNKNOWN], minlength=256)

    def report(self) -> dict[str, Any]:
        """Returns each missing class's share of the labels and the model's nearest name.

        Only classes that occur are listed, the commonest first.
        """
        return {
            name: {
                "percent": float(100 * self._counts[id] / self._counts.sum()),
                "nearest": self._predicted_classes.nearest_name(name),
            }
            for id, name in sorted(self._names.items(), key=lambda item: -self._counts[item[0]])
            if self._counts[id]
        }

    def refuse_if_most(self) -> None:
        """Raises InputError if the model lacks the classes of most of the labels."""
        missing = self.report()
        if (total := sum(entry["percent"] for entry in missing.values())) > MAX_PERCENT:
            named = [
                f"'{name}' ({entry['percent']:.3g} %; its nearest name is '{entry['nearest']}')"
                for name, entry in list(missing.items())[:NAMED]
            ]
            rest = f" and {len(missing) - NAMED} more" if len(missing) > NAMED else ""
            raise InputError(
                f"The model lacks the classes of {total:.3g} % of the labels: {', '.join(named)}"
                f"{rest}. If a classes.csv names them, give it the model's names. Otherwise choose "
                "another --model, or make one with 'pvmap train'."
            )
