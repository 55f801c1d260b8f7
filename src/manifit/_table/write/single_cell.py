"""Results in a copy of an ``.h5ad``, under the keys where scanpy looks for them.

The input is copied byte for byte and then added to, so its matrices are never loaded or converted.
Nothing in it is replaced: a result whose key is taken gets another, such as ``X_umap_2``.
"""

import io
import shutil
import warnings
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.files import STANDARD_INPUT, atomic_write, file_size, open_file, read_bytes
from manifit._table.names import unused_name
from manifit._table.read.readers import HDF5, source_name


class CellGraph(NamedTuple):
    """The neighbour graph as scanpy keeps it: two sparse matrices, and how they were made."""

    distances: Matrix
    connectivities: Matrix
    parameters: dict[str, Any]


class CellResults(NamedTuple):
    """What to add: ``columns`` go to ``obs``, and ``maps``, by their methods' names, to ``obsm``.

    Text becomes a categorical, and an ``Enum`` sets the order of its categories.
    """

    columns: Sequence[pl.Series]
    maps: Mapping[str, Array]
    graph: CellGraph | None = None


def is_h5ad(path: Path) -> bool:
    """Return whether an output's name asks for this format."""
    return path.suffix.lower() == ".h5ad"


def check_h5ad_output(path: Path, source: Path) -> None:
    """Refuse, before any long work, an input of which no copy can be made."""
    is_pipe = str(source) == STANDARD_INPUT or (source.exists() and file_size(source) is None)
    if is_pipe or read_bytes(source, len(HDF5)) != HDF5:
        raise InputError(
            f"cannot write {path}: it would be a copy of the input with the results added, and "
            f"{source_name(source)} is not a plain .h5ad file; write .csv, .tsv, .parquet or .xlsx"
        )
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: an .h5ad must be a file, and not a pipe or device")


def write_h5ad(source: Path, results: CellResults, path: Path) -> list[str]:
    """Write ``source`` and the results, whole or not at all. Return notes on where each went."""
    import h5py

    with atomic_write(path) as stream:
        if _is_current(source):
            with open_file(source) as original:
                shutil.copyfileobj(original, stream)
        else:
            _convert(source, stream)
        # HDF5 can crash if a write fails, so its room is taken first. It gives back what is left.
        stream.write(bytes(_room_for(results)))
        stream.flush()
        with h5py.File(stream.name, "r+") as file:
            notes = [_add_map(file, method, points) for method, points in results.maps.items()]
            notes += _add_columns(file["obs"], results.columns)
            if results.graph:
                notes.append(_add_graph(file, results.graph))
    return notes


def _room_for(results: CellResults) -> int:
    """Return more bytes than the results will take in the file."""
    graphs = results.graph[:2] if results.graph else ()
    size = sum(16 * graph.size + 8 * graph.shape[0] for graph in graphs)
    size += sum(points.nbytes for points in results.maps.values())
    for column in results.columns:
        levels = 0 if column.dtype.is_numeric() else column.n_unique()
        size += int(column.estimated_size()) + 8 * len(column) + 256 * levels + (1 << 14)
    return size + (1 << 20)


def _is_current(source: Path) -> bool:
    """Return whether the file has the layout of anndata 0.8 and later."""
    import h5py

    with h5py.File(source, "r") as file:
        return bool(file["obs"].attrs.get("encoding-version") == "0.2.0")


def _convert(source: Path, stream: BinaryIO) -> None:
    """Write an older file in the present layout, since the two cannot be mixed."""
    import anndata
    import h5py

    converted = io.BytesIO()
    try:
        # The warnings say that the layout is old.
        with warnings.catch_warnings(action="ignore"), h5py.File(converted, "w") as file:
            _write(file, "/", anndata.read_h5ad(source))
    except (MemoryError, OSError):
        raise
    except Exception as error:  # anndata's errors share no narrower class.
        raise InputError(
            f"{source.name} has an old layout that anndata cannot convert ({error}); "
            "write .csv or .parquet"
        ) from error
    stream.write(converted.getbuffer())


def _write(group: Any, key: str, value: Any) -> None:
    import anndata

    anndata.io.write_elem(group, key, value)


def _group(file: Any, name: str) -> Any:
    if name not in file:
        _write(file, name, {})
    return file[name]


def _add_map(file: Any, method: str, points: Array) -> str:
    maps, usual = _group(file, "obsm"), f"X_{method}"
    _write(maps, key := unused_name(usual, maps), points)
    note = f'the map is in obsm["{key}"]'
    if key != usual:
        return f'{note}, as the input\'s "{usual}" is kept; use sc.pl.embedding(adata, "{key}")'
    if method == "pca":  # scanpy would take these few components for its own 50, without a word.
        return f"{note}; it has few components, so run sc.pp.pca before sc.pp.neighbors"
    return note


def _add_columns(cells: Any, columns: Sequence[pl.Series]) -> list[str]:
    added, notes = [], []
    earlier = [*cells.attrs["column-order"]]  # From 0.14, anndata adds to this as it writes.
    for column in columns:
        usual = column.name.replace("/", "_")  # HDF5 takes a slash for a folder.
        _write(cells, key := unused_name(usual, cells), _for_pandas(column))
        added.append(key)
        if key != usual:
            notes.append(f'the new "{usual}" is in obs["{key}"], as the input\'s is kept')
    if not added:
        return []
    cells.attrs["column-order"] = [*earlier, *added]
    return [f"obs gains {listing(added)}", *notes]


def _for_pandas(column: pl.Series) -> Any:
    import pandas  # which anndata needs

    if column.dtype.is_numeric() or (column.dtype == pl.Boolean and not column.has_nulls()):
        return column.to_numpy()
    texts = column.cast(pl.String)
    is_ordered = isinstance(column.dtype, pl.Enum)
    levels = column.dtype.categories if is_ordered else texts.drop_nulls().unique().sort()  # type: ignore[attr-defined]
    codes = texts.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
    # As objects, since anndata writes pandas' own type of string only if it is told that it may.
    categories = pandas.Index(np.array(levels.to_list(), object), dtype=object)
    return pandas.Categorical.from_codes(codes.to_numpy(), categories)


def _add_graph(file: Any, graph: CellGraph) -> str:
    """Add the graph under the usual three keys, or as scanpy's ``key_added`` would name them."""
    pairs, rest = _group(file, "obsp"), _group(file, "uns")
    for number in count(1):
        key = "neighbors" if number == 1 else f"neighbors_{number}"
        prefix = "" if number == 1 else f"{key}_"
        distances, weights = f"{prefix}distances", f"{prefix}connectivities"
        if key not in rest and distances not in pairs and weights not in pairs:
            break
    _write(pairs, distances, sparse.csr_matrix(graph.distances))
    _write(pairs, weights, sparse.csr_matrix(graph.connectivities))
    keys = {"distances_key": distances, "connectivities_key": weights}
    _write(rest, key, keys | {"params": graph.parameters})
    note = f'the graph is in obsp["{distances}"], obsp["{weights}"] and uns["{key}"]'
    if prefix:
        return f'{note}, as the input\'s is kept; give scanpy neighbors_key="{key}"'
    return note
