"""What the winner of a comparison keeps of its training, for reasons and intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._selection.conformal import Conformal
from manifit._selection.plan import FoldPlan
from manifit._selection.trials import Trial
from manifit._table.frames import frame_of

BACKGROUND_ROWS = 100


@dataclass(frozen=True)
class TrainingRecord:
    """The ``background`` is some training rows, with only the columns that the model uses."""

    target: str
    background: Any
    conformal: Conformal
    ties: str | None  # "time" or "groups", if the rows were not independent

    _stored = stored("target", "background", "conformal", "ties")

    def caveat(self) -> str:
        """Return what the rate of an interval does not promise."""
        caveat = (
            "That rate holds on average over rows like the training ones, and not for each row."
        )
        if self.ties == "time":
            return (
                f"{caveat} The rows are in time order, so it weakens as the future drifts from "
                "the past."
            )
        if self.ties == "groups":
            return f"{caveat} The rows come in groups, so it may be far off within any one group."
        return caveat


def background_of(best: Trial, plan: FoldPlan) -> Any:
    """Return rows at even steps through the predictions, so that their mean is near the table's."""
    found = best._predictions
    keys = found.predicted if found.scores is None else found.scores
    count = min(BACKGROUND_ROWS, len(keys))
    steps = (2 * np.arange(count) + 1) * len(keys) // (2 * count)
    rows = plan.X[np.sort(best._rows[np.argsort(keys, kind="stable")[steps]])]
    if not isinstance(rows, pl.DataFrame):
        return rows
    used = (rows.get_column(name) for name in plan.used_kinds() or ())
    # A categorical column would bring along the levels of all the other rows.
    return frame_of([c.cast(pl.String) if c.dtype == pl.Categorical else c for c in used])
