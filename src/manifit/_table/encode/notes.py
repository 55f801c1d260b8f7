"""The lines in which an encoder says what it made of a table."""

from collections.abc import Sequence

from manifit._runtime.errors import counted, listing
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.by_column import Columns
from manifit._table.encode.categories import OTHER, CategoryEncoder
from manifit._table.encode.extras import Extras, MissingMasks

FILLED = "given the mean"
_MOST_ASSUMPTIONS = 10  # that the notes list


def missing_notes(
    missing_cells: MissingMasks, sources: Sequence[str], were_filled: bool
) -> list[str]:
    """Count the empty cells. ``sources`` names the column behind each numeric feature."""
    counts = {sources[j]: int(mask.sum()) for j, mask in missing_cells.items()}
    cells, fate = counted(sum(counts.values()), "empty cell"), "left for the model"
    fate = FILLED if were_filled else fate
    return [f"{cells} {fate}, in {listing([*counts])}"] if counts else []


def extra_notes(extras: Extras, sources: Sequence[str]) -> list[str]:
    """Count the columns that were cut into pieces, and name those with a flag for empty cells."""
    notes = []
    if count := len({*extras.columns.tolist()}):
        notes.append(f"{counted(count, 'numeric column')} also cut into linear pieces")
    if flagged := [sources[j] for j in extras.flagged]:
        notes.append(f"a feature marks the empty cells of {listing(flagged)}")
    return notes


def column_notes(encoders: Sequence[ColumnEncoder], columns: Columns, encoded: bool) -> list[str]:
    """List the columns of each kind, with how they are ``encoded``, and then what was assumed."""
    headed: dict[str, list[str]] = {}
    for encoder in sorted(encoders, key=lambda encoder: encoder.scaled.value):
        heading = encoder.heading if encoded else encoder.heading.partition(",")[0]
        headed.setdefault(heading, []).append(encoder.name)
    assumed = [note for e in encoders for note in e.assumptions(columns[e.name])]
    if len(assumed) > _MOST_ASSUMPTIONS + 1:
        assumed[_MOST_ASSUMPTIONS:] = [f"and {len(assumed) - _MOST_ASSUMPTIONS:,} more like these"]
    listed = [f"{heading}: {listing(names)}" for heading, names in headed.items() if heading]
    if pooled := [e.name for e in encoders if isinstance(e, CategoryEncoder) and e.has_pool]:
        listed.append(f"rare levels pooled as {OTHER}, in {listing(pooled)}")
    return listed + assumed
