"""``manifit.label_table``: fill in the empty cells of a label column, and check the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import CLASSIFICATION
from manifit._manifold.label_spreading import LabelSpreading
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import counted
from manifit._runtime.files import PathLike, file_of
from manifit._runtime.progress import listener
from manifit._runtime.threads import use_threads
from manifit._selection.target import Target, read_target, target_column
from manifit._table.in_memory import like_input
from manifit._table.names import as_names, unused_name
from manifit._table.read.options import Options
from manifit._table.read.sources import with_column
from manifit._table.table import Table, place_of
from manifit._table.write.writers import with_results
from manifit._workflow import files
from manifit._workflow.cell_results import labelled_cells
from manifit._workflow.points import points_of

_SUSPECT = 0.8  # The notes count the labels whose suspicion is higher.
_LISTED = 5  # how many of those labels the notes point to


class _Labelling(NamedTuple):
    """The row that each cell of the label column copies, the columns to add, and notes."""

    copies: Array
    results: dict[str, pl.Series]
    notes: list[str]


def label_table(
    data: Any,
    target: Any = None,
    *,
    ignore: str | Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    distance: str = "euclidean",
    neighbors: int | None = None,
    scale: str = "auto",
    text_model: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    output: PathLike | None = None,
    **reading: Any,
) -> Any:
    """Fill the empty cells of a column of classes from similar rows, as ``manifit label`` does.

    A given label is never changed, and a row that no label reaches stays empty.

    Parameters
    ----------
    data : path, Table, data frame, AnnData, array, sparse matrix or list of dicts
        The rows.
    target : str or array of shape (n_rows,), default=None
        The labels, or the name of their column. The default is the column from ``labels``.
    ignore, types, distance, neighbors, scale, text_model, random_state, n_jobs
        As for :func:`map_table`.
    output : str or path, default=None
        Where to write the rows too, as by :func:`write_table`, or as a copy of an ``.h5ad``.
    **reading
        Any arguments of :func:`read_table`.

    Returns
    -------
    data frame
        The table's columns with the labels filled in, the ``confidence`` of each filled one, and
        the ``suspicion`` of each given one. It is of the same library as ``data``, or else Polars.

    Examples
    --------
    >>> from manifit import label_table
    >>> cells = {"size": [1.0, 1.1, 1.2, 9.0, 9.1, 9.2], "kind": ["a", None, None, None, None, "b"]}
    >>> label_table(cells, "kind", neighbors=2)["kind"].to_list()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """
    options = Options.for_distances(**reading)
    data, target = collected_together(data, target)
    files.check_files([output], inputs=[data, options.labels])
    table, name = with_column(files.read_data(data, options, output), target, "label")
    column = target_column(table, name)
    labels, unused = read_target(column, CLASSIFICATION), [column.name, *as_names(ignore)]
    with use_threads(n_jobs):
        points = points_of(
            table, unused, types, distance, random_state, scale=scale, text_model=text_model
        )
        model = LabelSpreading(n_neighbors=neighbors, metric=distance, random_state=random_state)
        copies, results, notes = _spread(model, points.X, labels, table)
    listener().notes([*points.notes, *notes])
    if output is not None and files.wants_h5ad(output):
        files.write_cells(data, labelled_cells(table, column[copies], results), output)
    elif output is not None:
        rows = with_results(table, results, file_of(output), {column.name: copies})
        files.write_rows([rows], output)
    columns = table.frame.to_dict()
    copied: dict[str, Any] = dict.fromkeys(columns, slice(None)) | {column.name: copies}
    columns[column.name] = column[copies]
    columns |= {unused_name(name, columns): values for name, values in results.items()}
    return like_input(pl.DataFrame(columns), data, copied)


def _spread(model: LabelSpreading, X: Matrix, target: Target, table: Table) -> _Labelling:
    classes, first, given = np.unique(target.values, return_index=True, return_inverse=True)
    codes = np.full(len(table), -1)
    codes[target.rows] = given
    listener().progress("spreading the labels")
    model.fit(X, codes)
    listener().progress("checking the labels")
    suspicion, fill = model.suspicion(), (codes < 0) & ~model.unknown_
    # A filled cell copies a given one of its class, so it is spelt as the file spells it.
    copies = np.where(fill, target.rows[first][model.transduction_], np.arange(len(table)))
    confidence = np.where(fill, model.label_distributions_.max(axis=1), np.nan)
    results = {
        name: pl.Series(values.round(4), nan_to_null=True)
        for name, values in (("confidence", confidence), ("suspicion", suspicion))
    }
    notes = [f"{counted(len(given), 'label')} in {counted(len(classes), 'class')}"]
    notes.append(f"filled {counted(int(fill.sum()), 'empty cell')}, by the {model.method_} method")
    if "-1" in classes.astype(str):
        notes.append("-1 is taken for a class; only an empty cell has no label")
    if len(suspects := np.flatnonzero(suspicion > _SUSPECT)):
        worst = suspects[np.argsort(-suspicion[suspects], kind="stable")[:_LISTED]]
        places = ", ".join(place_of(table, int(row)) for row in worst)
        notes.append(
            f"{counted(len(suspects), 'label')} with a suspicion over {_SUSPECT}; first: {places}"
        )
    return _Labelling(copies, results, notes)
