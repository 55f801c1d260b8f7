"""What it takes to read new rows as a model's training rows were read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from manifit._core.stored import stored


@dataclass(frozen=True)
class Reading:
    """Arguments of :func:`read_table`, as they were given or as the training file proved them.

    New rows always follow the first four, and the last four, which no argument sets. The others
    decide only what a new file leaves in doubt.
    """

    use: str | None = None
    normalize: bool = False
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dates: str | None = None
    # For each column of dates with two-digit years, the end of the hundred years that they lie in.
    last_years: dict[str, int] = field(default_factory=dict)
    # The index that a LIBSVM file gives to its first column. Other formats have None.
    first_index: int | None = None
    # The encodings to guess among, if they are not the usual ones.
    likely_encodings: tuple[str, ...] = ()
    doubts_points: bool = True  # whether 1.200 may be a thousand and more, with nothing to prove it
    drops_totals: bool = True  # whether last rows that sum up the others are left out
    shortens_dates: bool = True  # whether a workbook's times lose their day, and days their time

    _stored = stored(
        "use",
        "normalize",
        "missing",
        "not_missing",
        "encoding",
        "separator",
        "header",
        "sheet",
        "decimal",
        "dates",
        "last_years",
        "first_index",
        "likely_encodings",
        "doubts_points",
        "drops_totals",
        "shortens_dates",
    )

    def filled_from(self, earlier: "Reading") -> "Reading":
        """Return these settings, with an earlier table's for those that this one left unset."""
        unset = Reading()
        own = {name: value for name, value in vars(self).items() if value != getattr(unset, name)}
        return replace(earlier, **own)


class ReadCall(NamedTuple):
    """The file of a table, and those arguments of ``read_table`` that differ from the defaults."""

    path: Path
    arguments: Mapping[str, Any]
