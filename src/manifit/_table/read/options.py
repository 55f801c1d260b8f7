"""What a user can tell the readers, and the limits that they hold to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from manifit._core.validation import check_choice
from manifit._runtime.errors import InputError
from manifit._runtime.files import PathLike
from manifit._table.dates import ORDERS
from manifit._table.names import as_names
from manifit._table.reading import Reading

MAX_COLUMNS = 200_000  # of a table with names
MAX_MATRIX_COLUMNS = 100_000_000
MAX_NESTING = 32


@dataclass(frozen=True)
class Options:
    """The arguments of :func:`read_table` of the same names, and five that only jobs give."""

    labels: PathLike | None = None
    features: tuple[str, ...] = ()
    sheet: str | int | None = None
    use: str | None = None
    normalize: bool = False
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    # What an earlier file or batch settled. It decides what this one leaves in doubt.
    earlier: Reading = field(default_factory=Reading)
    are_new_rows: bool = False  # so that ``earlier`` alone says whether NA is a word
    genes: Sequence[str] = ()  # the columns of a matrix that a model was fitted to
    lines_before: int = 0  # in the file, when a reader is given only a piece of it
    normalizes_cells: bool = False  # whether an AnnData's counts are normalised unasked

    @classmethod
    def of(cls, separator: str | None = None, **given: Any) -> "Options":
        """Build the options from the forms in which a user may give them."""
        if unknown := sorted(given.keys() - {*_ARGUMENTS}):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
        for name in given.keys() & {"features", "missing", "not_missing", "drop"}:
            given[name] = tuple(as_names(given[name]))
        return cls(separator=separator, **given)

    @classmethod
    def for_distances(cls, normalize: bool | None = None, **given: Any) -> "Options":
        """Build the options of a job that measures distances between the rows."""
        options = cls.of(normalize=bool(normalize), **given)
        return replace(options, normalizes_cells=normalize is None)

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of ``read_table`` that differ from its defaults."""
        given = {name: getattr(self, name) for name in _ARGUMENTS}
        return {name: value for name, value in given.items() if value != _ARGUMENTS[name]}

    def following(self, earlier: Reading) -> "Options":
        """Return these options for new rows, with how the training rows were read."""
        missing = self.missing or earlier.missing
        return replace(self, missing=missing, earlier=earlier, are_new_rows=True)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'the decimal mark must be "." or ",", not {self.decimal!r}')
        if self.dates is not None:
            check_choice("order of dates", self.dates, ORDERS)
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise InputError(
                f'the separator must be one character, or "tab", not {self.separator!r}'
            )


_ARGUMENTS = {own.name: own.default for own in fields(Options)[:-5]}


def require_width(columns: int, limit: int = MAX_COLUMNS) -> None:
    """Refuse more columns than can be worked on."""
    if columns > limit:
        remedy = "save it as a matrix, such as .npy" if limit == MAX_COLUMNS else "keep fewer"
        raise InputError(f"it has {columns:,} columns, and the limit is {limit:,}; {remedy}")
