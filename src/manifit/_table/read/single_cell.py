"""AnnData's ``.h5ad`` files, and the usual normalisation of counts."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.warning import warn
from manifit._table.in_memory import cell_columns
from manifit._table.read.matrices import matrix_of
from manifit._table.read.options import Options
from manifit._table.table import Table, reading_of, with_notes, with_reading

_TOTAL = 10_000  # A fixed total puts new cells on the same scale as the fitted ones.
_NORMALIZED = "each row scaled to a total of 10,000, and then log1p"
_LARGEST_LOGARITHM = 20  # that of a million, to the base 2
# Each one's name, its place, and that of its genes. The last is as anndata had it before 0.7.
_MAIN_MATRICES = (("X", "X", "var"), ("raw", "raw/X", "raw/var"), ("raw", "raw.X", "raw.var"))


def read_h5ad(data: bytes | Path, source: str, options: Options) -> Table:
    """Read the matrix that ``use`` names, with the cells' names and annotations as columns.

    Nothing else is read, so the rest of the file costs no memory and cannot stand in the way.
    """
    try:
        import anndata  # noqa: F401
        import h5py
    except ImportError as error:
        raise InputError("reading .h5ad needs an extra: pip install 'manifit[h5ad]'") from error
    with h5py.File(io.BytesIO(data) if isinstance(data, bytes) else data, "r") as file:
        if "obs" not in file or "var" not in file:
            raise InputError(
                "it is HDF5, but not AnnData's .h5ad; if it comes from 10x Genomics, convert it "
                "with scanpy.read_10x_h5(...).write_h5ad(...)"
            )
        matrices = _matrices(file)
        if (use := options.use or options.earlier.use or "X") not in matrices:
            raise InputError(f"{unknown_name('matrix', use, matrices)} ({option('use')})")
        place, genes_place = matrices[use]
        try:
            values, cells = _element(file[place]), _annotations(file, "obs")
            genes = _annotations(file, genes_place).index if genes_place else None
        except MemoryError:
            raise
        except Exception as error:  # anndata's errors share no narrower class.
            raise ValueError(error) from error
    matrix = matrix_of(values if sparse.issparse(values) else np.asarray(values))
    if matrix.shape != (len(cells), matrix.shape[1] if genes is None else len(genes)):
        raise ValueError(f"its matrix of shape {matrix.shape} does not fit its cells and genes")
    notes = (f'features from "{use}"; {option("use")} picks another',) if len(matrices) > 1 else ()
    names = None if genes is None else [str(gene) for gene in genes]
    columns = cell_columns(cells)
    return Table(columns, matrix, source, notes, _matrix_columns=names, _has_genes=bool(names))


def _matrices(file: Any) -> dict[str, tuple[str, str | None]]:
    """Return where each matrix lies in the file, and where the names of its columns do."""
    found: dict[str, tuple[str, str | None]] = {}
    for name, place, genes in _MAIN_MATRICES:
        if place in file and file[place].attrs.get("encoding-type") != "null":
            found[name] = place, genes
    for group, genes_place in (("layers", "var"), ("obsm", None)):
        for name in file[group] if hasattr(file.get(group), "keys") else ():
            found.setdefault(name, (f"{group}/{name}", genes_place))
    return found


def _element(stored: Any) -> Any:
    """Return an array or a frame, without anndata's warning that its layout is an old one."""
    import anndata

    if "encoding-type" in stored.attrs:
        return anndata.io.read_elem(stored)
    if "h5sparse_format" in stored.attrs:
        return anndata.io.sparse_dataset(stored).to_memory()
    return stored[()] if hasattr(stored, "dtype") else anndata.io.read_elem(stored)


def _annotations(file: Any, place: str) -> Any:
    """Return a pandas frame.

    Before version 0.7, anndata stored an array of records, and kept the categories in ``uns``.
    """
    import pandas  # which anndata needs

    if not isinstance(stored := _element(file[place]), np.ndarray):
        return stored
    frame = pandas.DataFrame(stored).set_index(stored.dtype.names[0]).rename_axis(None)
    for name in frame.columns if place == "obs" else ():
        if (levels := file.get(f"uns/{name}_categories")) is not None:
            frame[name] = pandas.Categorical.from_codes(frame[name], np.ravel(levels[()]))
    return frame.rename(index=lambda name: name.decode() if isinstance(name, bytes) else name)


def with_normalized_counts(table: Table, options: Options) -> Table:
    """Normalise the matrix if that is asked for, or if the training rows were and these are not."""
    if reading_of(table).normalize:
        return table
    if not (options.normalize or options.earlier.normalize):
        return _as_cells_need(table) if options.normalizes_cells and table._has_genes else table
    if table.matrix is None:
        # A frame that has all of a model's genes may have other numbers too, which are no counts.
        genes = [column.name for column in table.frame if column.dtype.is_numeric()]
        genes = [*options.genes] if options.genes and {*options.genes} <= {*genes} else genes
        if options.normalize or not genes:
            fault = f"is for a matrix of counts, and {table.source} is a table"
            raise InputError(f"{option('normalize', True)} {fault}")
        counts = table.frame[[*dict.fromkeys(genes)]]
        table = replace(table, matrix=counts.to_numpy(), _matrix_columns=counts.columns)
    if _looks_logged(table.matrix):
        table = with_reading(table, normalize=True)  # Any later counts are to be like these.
        return with_notes(table, "the values are logarithms already, so they are not normalised")
    table = with_reading(replace(table, matrix=normalized(table.matrix)), normalize=True)
    return with_notes(table, _NORMALIZED)


def _as_cells_need(table: Table) -> Table:
    """Normalise an AnnData's counts, whose distances would mostly measure each cell's total."""
    values = _values_of(table.matrix)
    if not values.size or not (values.min() >= 0 and np.isfinite(values.max())):
        return table
    if values.max() > 1 and (values == values.round()).all():
        table = with_reading(replace(table, matrix=normalized(table.matrix)), normalize=True)
        override = by_caller("normalize=False", "--no-normalize")
        return with_notes(table, f"the values are counts, so {_NORMALIZED}; {override} keeps them")
    if not _looks_logged(table.matrix):
        return table
    # If these were normalised in just our way, later counts can be made like them.
    totals = np.expm1(table.matrix[:100]).sum(axis=1)
    return with_reading(table, normalize=bool(np.allclose(totals[totals > 0], _TOTAL, rtol=0.01)))


def _values_of(matrix: Any) -> Any:
    return matrix.data if sparse.issparse(matrix) else matrix


def _looks_logged(matrix: Any) -> bool:
    """Return whether a matrix has fractions, and only values that a logarithm of counts can have.

    Counts that were estimated have fractions too, but reach far higher. Above what our own
    normalising can give, nearly all the values must be fractions.
    """
    values = _values_of(matrix)
    if values.min(initial=0) < 0 or not (largest := values.max(initial=0)) < _LARGEST_LOGARITHM:
        return False
    fractions = np.count_nonzero(values != values.round())
    return bool(fractions > (0 if largest < np.log(_TOTAL + 2) else 0.9 * np.count_nonzero(values)))


def normalized(counts: Any) -> Any:
    """Scale each row to a total of 10,000, and then take ``log1p``. Sparse rows stay sparse."""
    matrix, asked = counts.astype(np.float32), option("normalize", True)
    values = _values_of(matrix)
    if values.min(initial=0) < 0:
        raise InputError(f"{asked} is for counts, and this matrix has negative values")
    if (values != values.round()).any():
        warn(f"{asked} is for counts, but this matrix has fractions: is it normalised already?")
    totals = matrix.sum(axis=1, dtype=np.float64)
    factors = _TOTAL / np.where(totals > 0, totals, 1)
    values *= (
        factors.repeat(np.diff(matrix.indptr)) if sparse.issparse(matrix) else factors[:, None]
    )
    np.log1p(values, out=values)
    return matrix
