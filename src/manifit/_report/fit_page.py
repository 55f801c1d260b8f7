"""The page that reports a comparison of models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manifit._core.arrays import Array
from manifit._core.candidate import CLASSIFICATION
from manifit._core.files import PathLike
from manifit._report.pages import write_page

_MAX_CLASSES = 25  # in the confusion matrix
_MAX_DOTS = 2000


def fit_page(comparison: Any, path: PathLike, warnings: Sequence[str] = ()) -> None:
    """Write the scores, and the best model's errors on the rows that it had not seen."""
    actual, predicted = comparison.target.values, comparison.trials[0].predictions
    classifies = comparison.target.task == CLASSIFICATION
    write_page(
        "report.html",
        path,
        title=f"Predicting {comparison.target.name} in {comparison.source}",
        comparison=comparison,
        warnings=warnings,
        confusion=_confusion(actual, predicted) if classifies else None,
        scatter=None if classifies else _scatter(actual, predicted),
    )


def _confusion(actual: Array, predicted: Array) -> dict[str, Any]:
    classes, codes, totals = np.unique(actual, return_inverse=True, return_counts=True)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    guesses = np.searchsorted(classes, predicted)
    counts = [np.bincount(guesses[codes == k], minlength=len(classes))[shown] for k in shown]
    return {
        "classes": classes[shown].tolist(),
        "rows": [*zip(classes[shown].tolist(), totals[shown], counts, strict=True)],
        "hidden": len(classes) - len(shown),
    }


def _scatter(actual: Array, predicted: Array) -> dict[str, Any]:
    """Dots and ticks in a square of side 1."""
    low, high = min(actual.min(), predicted.min()), max(actual.max(), predicted.max())
    picked = np.linspace(0, len(actual) - 1, min(len(actual), _MAX_DOTS)).astype(int)
    power = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(power * m for m in (1, 2, 5, 10) if power * m * 6 >= high - low)
    ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    return {
        "dots": (np.column_stack([predicted, actual])[picked] - low) / (high - low),
        "ticks": [((tick - low) / (high - low), f"{tick + 0:,.10g}") for tick in ticks],
    }
