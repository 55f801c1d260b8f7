"""The files that jobs read and write. Whoever is listening hears of each."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from manifit._model.contents import rows_held
from manifit._runtime.errors import InputError, counted
from manifit._runtime.files import PathLike, check_outputs, file_of
from manifit._runtime.progress import listener
from manifit._table.read.batches import read_batches
from manifit._table.read.options import Options
from manifit._table.read.sources import as_table, is_path
from manifit._table.table import Table
from manifit._table.write.joining import Batch
from manifit._table.write.single_cell import CellResults, check_h5ad_output, is_h5ad, write_h5ad
from manifit._table.write.writers import check_table_output, write_batches

FIGURES = (".png", ".svg", ".pdf")


def check_files(outputs: Iterable[PathLike | None], inputs: Iterable[Any]) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input."""
    files = (own._origin.path if isinstance(own, Table) and own._origin else own for own in inputs)
    check_outputs(map(file_of, outputs), filter(is_path, files))


def check_page(page: PathLike | None, figures: Sequence[str] = ()) -> None:
    """Refuse another format's suffix, under which HTML would not open."""
    if page and Path(page).suffix.lower() not in ("", ".htm", ".html", *figures):
        raise InputError(f"cannot write {page}: end its name in {' or '.join(['.html', *figures])}")


def read_data(data: Any, options: Options, rows_to: PathLike | None = None) -> Table:
    """Return the data as a table, if its rows can then be written to ``rows_to``."""
    _check_format(data, path := file_of(rows_to))
    table = as_table(data, options)
    if path and not is_h5ad(path):
        check_table_output(path, table)
    listener().say(f"{table.source}: {counted(len(table), 'row')}")
    return table


def read_in_batches(path: PathLike, options: Options, rows_to: PathLike) -> Iterator[Table]:
    """Read a file a part at a time, if its rows can then be written to ``rows_to``."""
    _check_format(path, file_of(rows_to))
    count = 0
    for table in read_batches(Path(path), options):
        listener().batch(f"rows {count + 1:,} to {count + len(table):,}" if count else None)
        count += len(table)
        yield table
    listener().say(f"{table.source}: {counted(count, 'row')}")


def _check_format(data: Any, output: Path | None) -> None:
    if not (output and is_h5ad(output)):
        check_table_output(output)
    elif is_path(data):
        check_h5ad_output(output, Path(data))
    else:
        raise InputError(f"cannot write {output}: it is a copy of the input, so pass that by path")


def wants_h5ad(output: PathLike | None) -> bool:
    """Return whether the results are to go into a copy of an ``.h5ad``."""
    return output is not None and is_h5ad(Path(output))


def write_rows(batches: Iterable[Batch], output: PathLike) -> None:
    """Write a table to a file, or to standard output."""
    write_batches(batches, path := file_of(output))
    if path:
        listener().say(f"wrote {path}")


def write_cells(source: PathLike, results: CellResults, output: PathLike) -> None:
    """Write a copy of an ``.h5ad`` with the results added, and say where each went."""
    notes = write_h5ad(Path(source), results, Path(output))
    listener().say(f"wrote {output}")
    listener().notes(notes)


def save_model(model: Any, path: PathLike | None) -> None:
    """Write a model file if one was asked for, and say what it holds of the training rows."""
    if path is not None:
        from manifit._store.model_file import save  # Most runs save nothing.

        save(model, path)
        listener().say("; ".join([f"wrote {path}", *rows_held(model)]))
