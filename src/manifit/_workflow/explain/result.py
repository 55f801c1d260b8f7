"""What ``explain`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from manifit._core.charts import Chart, bar_chart
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted, in_words, printable
from manifit._runtime.text_tables import text_table
from manifit._table.names import unused_name

_PRINTED = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation:
    """Each row's prediction, split among the columns. Print it, or ``plot`` it.

    ``base + values.sum(axis=1)`` is each row's prediction, on the stated ``scale``.

    Attributes
    ----------
    columns : list of str
        The table's columns that the model uses.
    values : ndarray of shape (n_rows, n_columns)
        How far each column moves each row's prediction from ``base``.
    base : float or ndarray of shape (n_rows,)
        The mean prediction for the ``background``. It is an array if ``label`` is one.
    errors : ndarray of shape (n_rows, n_columns)
        The standard error of each value, from sampling. They are all zero if it is ``exact``.
    exact : bool
        Whether the values were computed with no sampling.
    scale : str
        ``"prediction"``, ``"log of the prediction"``, ``"probability"``, ``"log odds"`` or
        ``"score"``. With an exposure it is ``"rate"`` or ``"log of the rate"``.
    label : object, ndarray of shape (n_rows,), or None
        The class that is explained, or that of each row. It is None for a number.
    background : polars.DataFrame, ndarray or sparse matrix
        The rows that each prediction is compared with.
    """

    columns: list[str]
    values: Array
    base: Any
    errors: Array
    exact: bool
    scale: str
    label: Any
    background: Any

    def to_frame(self) -> pl.DataFrame:
        """Return the values as a data frame.

        Returns
        -------
        polars.DataFrame
            A row for each explained row, and a column for each of ``columns``.
        """
        names: dict[str, None] = {}
        for name in self.columns:  # Two genes may share a name.
            names[unused_name(name, names)] = None
        return pl.DataFrame(self.values, [*names], orient="row")

    def _quantity(self, label: Any = None) -> str:
        """Return what the values are changes in, for the rows that have this class."""
        label = self.label if label is None else label
        if np.ndim(label):
            return f"the {self.scale} of each row's class"
        return f"the {self.scale}" if label is None else f"the {self.scale} of {label}"

    def _main(self, count: int) -> Array:
        """Return the places of each row's largest values, the largest first."""
        return np.argsort(-np.abs(self.values), axis=1, kind="stable")[:, :count]

    def _overall(self) -> Array:
        """Return one row's values or, for several, each column's mean size."""
        return self.values[0] if len(self.values) == 1 else np.abs(self.values).mean(axis=0)

    def _figure(self) -> Chart:
        change = "change" if len(self.values) == 1 else "mean size of the change"
        return bar_chart(self.columns, self._overall(), f"{change} in {self._quantity()}")

    def __repr__(self) -> str:
        error = in_words(np.sqrt(np.mean(self.errors**2)), 2)
        how = "exact" if self.exact else f"sampled, with a typical standard error of {error}"
        overall, rows = self._overall(), counted(len(self.values), "row")
        shown = np.argsort(-np.abs(overall), kind="stable")[:_PRINTED]
        change = "Changes" if len(self.values) == 1 else "Mean sizes of the changes"
        table = text_table([[self.columns[at], in_words(overall[at])] for at in shown])
        return printable(f"{change} in {self._quantity()}, for {rows} ({how})\n{table}")
