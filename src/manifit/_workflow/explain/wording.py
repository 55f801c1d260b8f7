"""Each row's main SHAP values, as the text that ``manifit predict`` writes."""

from typing import Any

import numpy as np
import polars as pl

from manifit._model.table_model import TableModel
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import in_words
from manifit._runtime.threads import spans
from manifit._runtime.warning import silenced
from manifit._table.encode.categories import EMPTY
from manifit._table.frames import is_vector
from manifit._table.text import value_text
from manifit._workflow.explain.api import Progress, explanation_of
from manifit._workflow.explain.result import Explanation

_BLOCK_VALUES = 1 << 23  # rows times columns that are explained at once


def reason_columns(
    model: TableModel, X: Any, count: int, decided: Array | None = None
) -> dict[str, Array]:
    """Return a column for each of the ``count`` main reasons, of aligned rows.

    For a number they are the largest in size. For classes they are those that push a row furthest
    toward the class that was ``decided`` for it, which by default is the model's own decision.
    """
    background, blocks = model._part("background_", "reasons").rows, []
    for start, stop in spans(X.shape[0], max(_BLOCK_VALUES // X.shape[1], 1)):
        rows, classes = X[start:stop], None if decided is None else decided[start:stop]
        with silenced():  # The predictions have given the same warnings.
            if classes is None and model.decision_ is not None:
                classes = model._predictions(model._features(rows)).predicted
            # Of two classes the same one is always named, and a push toward the other is negative.
            label = classes if model.decision_ and len(model.classes_) > 2 else None
            progress = Progress(X.shape[0], start)
            found = explanation_of(model, rows, background, label, progress=progress)
        pushes = np.abs(found.values)
        if model.decision_ is not None:
            pushes = found.values * np.where(classes == found.label, 1, -1)[:, None]
        blocks.append(_reasons(found, rows, pushes, count))
    return {f"reason_{k}": own for k, own in enumerate(np.concatenate(blocks).T, 1)}


def _reasons(found: Explanation, X: Any, pushes: Array, count: int) -> Array:
    """Return texts such as "income = 1200: +0.83 to the log odds of bad", for the largest pushes.

    A row with too few that are positive gets None for the rest.
    """
    main = np.argsort(-pushes, axis=1, kind="stable")[:, :count]
    labels, is_sampled = np.broadcast_to(found.label, X.shape[0]), found.errors.sum(axis=1) > 0
    texts = np.full(main.shape, None, object)
    for column in np.unique(main).tolist():
        rows, ranks = np.nonzero((main == column) & (pushes[:, [column]] > 0))
        if isinstance(X, pl.DataFrame):
            own = X.to_series(column)
            cells = ["(a vector)"] * len(rows) if is_vector(own) else own[rows].to_list()
        else:
            cells = dense(X[:, [column]])[rows, 0].tolist()
        for row, rank, cell in zip(rows, ranks, cells, strict=True):
            value, error = found.values[row, column], found.errors[row, column]
            change = f"{'+' if value > 0 else ''}{in_words(value)}"
            change += f" (± {in_words(error, 1)})" if is_sampled[row] else ""
            texts[row, rank] = (
                f"{found.columns[column]} = {value_text(cell) or EMPTY}: "
                f"{change} to {found._quantity(labels[row])}"
            )
    return texts
