"""Each row's largest SHAP values, as the text that ``manifit predict`` writes."""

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
from manifit._workflow.explain.api import explanation_of
from manifit._workflow.explain.result import Explanation

_BLOCK_VALUES = 1 << 23  # rows times columns that are explained at once


def reason_columns(model: TableModel, X: Any, count: int) -> dict[str, Array]:
    """Return a column for each of the ``count`` largest reasons, of aligned rows."""
    background, blocks = model._part("background_", "reasons").rows, []
    for start, stop in spans(X.shape[0], max(_BLOCK_VALUES // X.shape[1], 1)):
        with silenced():  # The predictions have given the same warnings.
            found = explanation_of(model, X[start:stop], background, None)
        blocks.append(_reasons(found, X[start:stop], count))
    return {f"reason_{k}": own for k, own in enumerate(np.concatenate(blocks).T, 1)}


def _reasons(found: Explanation, X: Any, count: int) -> Array:
    """Return texts such as "income = 1200: +0.83 to the log odds of bad", or None for no effect."""
    main, labels = found._main(count), np.broadcast_to(found.label, X.shape[0])
    texts = np.full(main.shape, None, object)
    for column in np.unique(main).tolist():
        rows, ranks = np.nonzero((main == column) & (found.values[:, [column]] != 0))
        if isinstance(X, pl.DataFrame):
            own = X.to_series(column)
            cells = ["(a vector)"] * len(rows) if is_vector(own) else own[rows].to_list()
        else:
            cells = dense(X[:, [column]])[rows, 0].tolist()
        for row, rank, cell in zip(rows, ranks, cells, strict=True):
            value, error = found.values[row, column], found.errors[row, column]
            change = f"{'+' if value > 0 else ''}{in_words(value)}"
            change += "" if found.exact else f" (± {in_words(error, 1)})"
            texts[row, rank] = (
                f"{found.columns[column]} = {value_text(cell) or EMPTY}: "
                f"{change} to {found._quantity(labels[row])}"
            )
    return texts
