"""A Parquet file, or a folder of them, as parts that are small enough to read one at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from manifit._runtime.errors import InputError, listing
from manifit._runtime.files import read_bytes
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import spans
from manifit._table.forking import using_polars
from manifit._table.frames import as_frame
from manifit._table.read.readers import explaining
from manifit._table.stacking import joined_frames

_PART_VALUES, _LEAST_ROWS = 1 << 21, 1024
_SUFFIXES = (".parquet", ".parq", ".pq")
# pandas and Dask store an index with no name under these. It would tell the rows' order.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MISSING_IN_FOLDERS = "__HIVE_DEFAULT_PARTITION__"


class ParquetPart(NamedTuple):
    """Some consecutive rows of one file."""

    path: Path
    first: int
    rows: int
    constants: dict[str, pl.Series]  # The one cell of each column that a folder's name gives.

    def read(self) -> pl.DataFrame:
        """Return the rows."""
        using_polars()
        with explaining(self.path.name):
            frame = _scan(self.path).slice(self.first, self.rows).collect()
        columns = {own.name: own for own in frame if not _INDEX.fullmatch(own.name)}
        repeated = {name: own.new_from_index(0, self.rows) for name, own in self.constants.items()}
        return as_frame(pl.DataFrame(repeated | columns))


def parquet_parts(source: Any) -> list[ParquetPart]:
    """Return the parts of a file, or of all the files in a folder and its subfolders, in order.

    A subfolder with a name such as ``year=2024`` gives its files that column.
    """
    using_polars()
    top = Path(source).expanduser().absolute()
    files = _files_in(top) if top.is_dir() else [top]
    constants, parts, wanted = _folder_columns(top, files), [], None
    for at, path in enumerate(files):
        if read_bytes(path, 4) != b"PAR1":
            raise InputError(
                f"{path.name} is not a Parquet file, which is the kind that trees read in batches; "
                "convert it, or pass a frame, such as read_table(path).frame"
            )
        with explaining(path.name):
            scan = _scan(path)
            names, rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
        if not rows:
            continue
        found = {name for name in names if not _INDEX.fullmatch(name)}
        wanted = wanted or (found, path)
        if odd := sorted(found ^ wanted[0]):
            raise InputError(
                f"only one of {wanted[1].name} and {path.name} has {listing(odd)}; every file in "
                "the folder needs the same columns"
            )
        own = {name: cells[at : at + 1] for name, cells in constants.items()}
        size = max(_PART_VALUES // max(len(names), 1), _LEAST_ROWS)
        parts += [ParquetPart(path, a, b - a, own) for a, b in spans(rows, size)]
    if not parts:
        raise InputError(f"{top.name} has no rows")
    return parts


def whole_folder(folder: Path) -> pl.DataFrame:
    """Return all the rows of a folder's files."""
    parts = parquet_parts(folder)
    rows, columns = sum(part.rows for part in parts), len(_scan(parts[0].path).collect_schema())
    require_memory(16 * rows * columns, f"the {rows:,} rows of {folder.name}")
    return joined_frames([part.read() for part in parts])


def parquet_frames(source: Any) -> Iterator[pl.DataFrame]:
    """Yield the rows of a file or a folder, a part at a time."""
    return map(ParquetPart.read, parquet_parts(source))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _files_in(folder: Path) -> list[Path]:
    """Return the Parquet files, in the order of the numbers in their names.

    Writers keep their unfinished work and their notes under names that start with "_" or ".".
    """
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
        and (path.suffix.lower() in _SUFFIXES or read_bytes(path, 4) == b"PAR1")
    ]
    if not files:
        raise InputError(f"there is no Parquet file in the folder {folder.name}")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.as_posix()))


def _folder_columns(top: Path, files: list[Path]) -> dict[str, pl.Series]:
    """Return the columns that the folders' names give, with a cell for each file."""
    by_file = []
    for path in files:
        named = (name.partition("=") for name in path.relative_to(top).parts[:-1])
        by_file.append({unquote(name): unquote(value) for name, sign, value in named if sign})
    columns = {}
    for name in dict.fromkeys(name for own in by_file for name in own):
        text = pl.Series([own.get(name) for own in by_file]).replace(_MISSING_IN_FOLDERS, None)
        numbers = (text.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64))
        exact = (own for own in numbers if own.cast(pl.String).equals(text))
        columns[name] = next(exact, text)
    return columns
