"""The report's account of a model: its SHAP values, which it calls reasons, and its responses."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.predictions import Predictions
from manifit._model.table_model import TableModel
from manifit._report.contents import Reasons, Response
from manifit._report.map_page import RowReasons, SumWording
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, in_words
from manifit._selection.plan import FoldPlan
from manifit._table.frames import frame_of, workable
from manifit._table.kinds import BOOLEAN, CATEGORY, CODE, NUMBER
from manifit._table.text import value_text
from manifit._workflow.explain.api import explanation_of
from manifit._workflow.explain.result import Explanation

_STEPS = 25_000  # in all the walks together, so that the report stays quick
_FEWEST_CHECKED, _MOST_CHECKED, _CHECK_WALKS = 8, 100, 16  # The last is for each checked row.
_ROW_REASONS, _RESPONSES = 5, 4
_GRID, _MOST_LEVELS, _MOST_CLASSES = 15, 12, 5
_MOST_VALUES = 20_000_000  # rows times columns
# These are the names of the days and of the months, which may be cut to three letters or more.
_CALENDARS = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "january february march april may june july august september october november december",
)


def reasons_for(
    model: TableModel,
    fold_models: Sequence[TableModel],
    folds: Array,
    X: Any,
    held_out: Predictions,
    weight: Array | None,
) -> Reasons:
    """Explain each row by the model of its fold, which gave the prediction that the page shows.

    ``held_out`` has those predictions. With many classes, each row's decided one is explained.
    """
    if X.shape[0] * X.shape[1] > _MOST_VALUES:
        raise InputError("the table has too many columns")
    has_many_classes = len(getattr(model, "classes_", ())) > 2

    def explained(fold: int, rows: Array, steps: float) -> Explanation:
        labels = held_out.predicted[rows] if has_many_classes else None
        background = model._part("background_", "reasons").rows
        return explanation_of(fold_models[fold], X[rows], background, labels, steps)

    rows = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
    found = {k: explained(k, own, _STEPS * len(own) / len(folds)) for k, own in rows.items()}
    last = found[fold := max(found)]
    # A fold whose correction has a shift cannot be explained in logarithms, as the others may be.
    alike = [fold for fold, own in found.items() if own.scale == last.scale]
    weight = None if weight is None else np.concatenate([weight[rows[k]] for k in alike])
    sizes = np.average(np.abs(np.vstack([found[k].values for k in alike])), 0, weight)
    error = np.take_along_axis(last.errors, last._main(3), 1).mean()
    if not last.exact and not error:
        # There were too many rows to sample, so a few are, as a check.
        steps = _CHECK_WALKS * len(sizes)
        count = np.clip(_STEPS // steps, _FEWEST_CHECKED, _MOST_CHECKED)
        some = np.sort(np.random.default_rng(0).permutation(len(rows[fold]))[:count])
        checked = explained(fold, rows[fold][some], min(len(some) * steps, 4 * _STEPS))
        error = np.take_along_axis(np.abs(last.values[some] - checked.values), checked._main(3), 1)
        sizes = (sizes + (np.abs(checked.values) - np.abs(last.values[some])).mean(axis=0)).clip(0)
    accuracy = "exact" if last.exact else "estimated"
    if np.any(error):
        accuracy += f": a row's main ones are typically off by {in_words(np.mean(error), 1)}"
    by_row = _by_row(model, [*found.values()], np.argsort(folds, kind="stable"), held_out, accuracy)
    return Reasons(last.columns, sizes, last._quantity(), accuracy, by_row)


def _by_row(
    model: TableModel, folds: list[Explanation], order: Array, held_out: Predictions, accuracy: str
) -> RowReasons:
    """Join the folds' explanations, whose rows one after another are those of ``order``."""
    wordings: dict[SumWording, int] = {}
    parts = []
    for found in folds:
        main, count = found._main(_ROW_REASONS), len(found.values)
        labels, which = np.unique(np.broadcast_to(found.label, count).astype(str), False, True)
        # Only the last fold's accuracy was measured.
        is_alike = (found.scale, found.exact) == (folds[-1].scale, folds[-1].exact)
        how = accuracy if is_alike else "exact" if found.exact else "estimated"
        texts = [
            _wording(model, found, None if found.label is None else own, how) for own in labels
        ]
        keys = [wordings.setdefault(own, len(wordings)) for own in texts]
        bases = np.broadcast_to(found.base, count)
        values, totals = np.take_along_axis(found.values, main, 1), bases + found.values.sum(axis=1)
        parts.append((main, values, bases, totals, np.array(keys)[which]))
    places, values, bases, totals, wording_places = (
        np.concatenate(own)[np.argsort(order)] for own in zip(*parts, strict=True)
    )
    return RowReasons(
        names=folds[0].columns,
        places=places,
        values=values,
        bases=bases,
        totals=totals,
        answers=_answers(model, held_out),
        wordings=[*wordings],
        wording_places=wording_places,
        threshold=model.decision_.threshold if model.decision_ else None,
    )


def _wording(model: TableModel, found: Explanation, label: Any, accuracy: str) -> SumWording:
    """Return the words around a sum. A total on another scale is followed by the row's answer."""
    conversions = {
        "log odds": "as a probability",
        "log of the prediction": "as a prediction",
        "log of the rate": "as a rate",
        "score": "as a calibrated probability"
        if model.calibration_
        else "as a probability, beside the other classes' scores",
    }
    caption = f"How the columns add up to {found._quantity(label)}:"
    return SumWording(
        caption, conversions.get(found.scale, ""), f"The columns' shares are {accuracy}."
    )


def _answers(model: TableModel, held_out: Predictions) -> Array:
    """Return each row's predicted number, or the probability of the class that is explained."""
    if model.decision_ is None or held_out.probabilities is None:
        return held_out.predicted
    if held_out.probabilities.shape[1] > 2:
        return held_out.probabilities.max(axis=1)
    return held_out.probabilities[:, model.decision_.positive_place(model.classes_)]


def responses_of(model: TableModel, plan: FoldPlan, reasons: Reasons) -> list[Response]:
    """Set each of the main columns to several values in the background rows, and predict them."""
    if sparse.issparse(plan.X):
        return []
    background = model._part("background_", "reasons").rows
    # Each row is repeated for each value, so a very wide table keeps only some of them.
    step = math.ceil(_GRID * math.prod(background.shape) / _MOST_VALUES)
    kept = np.arange(0, background.shape[0], step)
    responses: list[Response] = []
    for at in np.argsort(-reasons.sizes, kind="stable")[: 5 * _RESPONSES].tolist():
        name, is_table = reasons.columns[at], isinstance(plan.X, pl.DataFrame)
        column = plan.X.get_column(name) if is_table else pl.Series(plan.X[:, at])
        grid = _grid(column, plan.kinds.get(name, NUMBER))
        if grid is None or len(grid) < 2 or not reasons.sizes[at] or len(responses) == _RESPONSES:
            continue
        count = len(kept)
        rows = background[np.tile(kept, len(grid))]
        values = grid[np.arange(len(grid)).repeat(count)]
        if is_table:
            rows = frame_of([values.alias(name) if c.name == name else c for c in rows])
        else:
            rows = rows.astype(float)
            rows[:, at] = values
        curves = {
            n: own.reshape(-1, count).mean(axis=1) for n, own in _outputs(model, rows, plan).items()
        }
        if grid.dtype.is_numeric() and plan.kinds.get(name, NUMBER) == NUMBER:
            responses.append(Response(name, grid.to_numpy().astype(float), curves))
        else:
            responses.append(
                _level_response(name, grid, curves, workable(column).drop_nulls().n_unique())
            )
    return responses


def _level_response(name: str, levels: pl.Series, curves: dict[str, Array], count: int) -> Response:
    """Return a category's response, with the levels in their own order or else by their effect."""
    ranks = ranks_of(levels)
    order = np.argsort(-max(curves.values(), key=np.ptp) if ranks is None else ranks, kind="stable")
    ordered = {label: means[order] for label, means in curves.items()}
    return Response(name, [*map(value_text, levels[order])], ordered, count)


def ranks_of(levels: pl.Series) -> Array | None:
    """Return numbers that put the levels in their own order, or None if they have none."""
    if levels.dtype == pl.Enum or levels.dtype == pl.Boolean or levels.dtype.is_numeric():
        return levels.to_physical().to_numpy().astype(float)
    texts = [str(level).strip().lower() for level in levels]
    for names in map(str.split, _CALENDARS):
        places = {name[:end]: at for at, name in enumerate(names) for end in range(3, 10)}
        if all(text in places for text in texts):
            return np.array([places[text] for text in texts])
    # The levels "week 2" and "week 10" differ only in their numbers.
    if prefix := re.match(r"[^\W\d]\D*", texts[0]):
        texts = [text.removeprefix(prefix[0]) for text in texts]
    # A band such as "10-19" goes by its first number, and "<10" comes just before it.
    numbers = [re.match(r"([<>]?)[=\s$€£(\[]*(-?\d+(?:,\d{3})*(?:\.\d+)?)", text) for text in texts]
    keys = [(float(own[2].replace(",", "")), "<=>".index(own[1] or "=")) for own in numbers if own]
    return np.array([*map(sorted(keys).index, keys)]) if len({*keys}) == len(texts) else None


def _grid(column: pl.Series, kind: str) -> pl.Series | None:
    """Return values across a column of numbers, or the commonest levels of a category."""
    cells = workable(column).drop_nulls()
    if kind == NUMBER and cells.dtype.is_numeric():
        cells = cells.filter(cells.is_finite()).sort()
        places = np.linspace(0.02, 0.98, _GRID) * len(cells)
        return cells[places.astype(int)].unique(maintain_order=True) if len(cells) else None
    if kind not in (CATEGORY, CODE, BOOLEAN):
        return None
    counts = cells.alias("level").value_counts().sort(["count", "level"], descending=[True, False])
    return counts["level"].head(_MOST_LEVELS)


def _outputs(model: TableModel, rows: Any, plan: FoldPlan) -> dict[str, Array]:
    """Return the predictions, or the probabilities of the flagged class or the commonest ones."""
    if plan.classes is None:
        return {"": model._predictions(model._features(rows)).predicted}
    probabilities, decision = model.predict_proba(rows), model._part("decision_", "classes")
    counts = np.unique(plan.y, return_counts=True)[1]
    shown = plan.classes[np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])]
    labels = [decision.positive_class(plan.classes)] if len(counts) == 2 else shown.tolist()
    return {str(own): probabilities[:, np.searchsorted(plan.classes, own)] for own in labels}
