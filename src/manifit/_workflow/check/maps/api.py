"""The steps of a map's check."""

import numpy as np
import polars as pl
from scipy.special import bdtrc

from manifit._report.check_page import Finding
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._table.names import as_names
from manifit._table.table import Table, has_column
from manifit._table.traits import names_of
from manifit._workflow.check.drift import DRIFT_TYPES
from manifit._workflow.check.evidence import TEST_LEVEL
from manifit._workflow.check.maps.result import MapCheck
from manifit._workflow.check.maps.sizes import SIZE_TYPES, size_changes
from manifit._workflow.check.maps.unfamiliar import sample_of, unfamiliar_groups
from manifit._workflow.map import placing
from manifit._workflow.map.batches import batch_codes
from manifit._workflow.map.clustering import full_names, main_of
from manifit._workflow.map.naming import traits_by_level
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.points import encoder_and_reducer

# The share of rows like the fitted ones whose novelty is above 1, and a share that matters.
_USUALLY_NOVEL, _MANY_NOVEL = 0.01, 0.05
_GROUP_TYPES = {
    "group": pl.Int64,
    "rows": pl.Int64,
    "share": pl.Float64,
    "name": pl.String,
    "placed_in": pl.String,
}


def require_rows(mapped: TableMap) -> None:
    """Refuse a map that has no fitted rows to compare new ones with."""
    if not placing.keeps_rows(mapped):
        name = type(mapped.estimator_).__name__
        raise InputError(
            f"this {name} keeps none of its rows, so it cannot tell which new ones "
            f"resemble them; map the table with {option('method', 'umap')}, and check that"
        )


def check_map(mapped: TableMap, table: Table) -> MapCheck:
    """Compare a table's rows with those of the map."""
    points = placing.points_of_new(mapped, table, allow_missing=True)
    found = placing.judged(mapped, points)
    sample = sample_of(mapped, found)
    encoded = None if points.squares is None else _encoded(mapped, table, sample)
    groups = unfamiliar_groups(mapped, points, found, sample, encoded)
    unfamiliar, notes = (groups >= 0) | (found.novelty > 1), []
    findings = [_unfamiliar_finding(unfamiliar, groups, mapped)]
    sizes = pl.DataFrame(schema=SIZE_TYPES)
    if found.levels:
        sizes = size_changes(mapped._levels(), found.levels, ~unfamiliar)
        findings.append(_sizes_finding(sizes))
    else:
        notes.append(f"a map with {option('clusters', True)} would also say which grew or shrank")
    if absent := sorted(mapped.schema_.absent(table)):
        text = f"the rows lack {counted(len(absent), 'column')} of the map ({listing(absent, 3)})"
        findings.append(Finding("columns", 0, len(absent), None, text, True))
    if mapped._novelty is None:
        notes.append("this map judges rows by their points alone; map the table again to see more")
    return MapCheck(
        drift=pl.DataFrame(schema=DRIFT_TYPES),
        findings={own.name: own for own in findings},
        metric=None,
        rows=len(table),
        notes=notes,
        unfamiliar=unfamiliar,
        group=groups,
        groups=_named_groups(mapped, table, points, found, groups),
        clusters=sizes,
        _source=table.source,
    )


def _encoded(mapped: TableMap, table: Table, rows: Array) -> Matrix | None:
    """Return some of the rows as the components take them."""
    encoder, blocks, start = encoder_and_reducer(mapped.encoder_)[0], [], 0
    for block in mapped.schema_.blocks(table):
        own = rows[(rows >= start) & (rows < start + len(block))] - start
        if len(own):
            blocks.append(encoder.transform(mapped.schema_.align(block, True)[own]))
        start += len(block)
    return placing.stacked(blocks) if blocks else None


def _unfamiliar_finding(unfamiliar: Array, groups: Array, mapped: TableMap) -> Finding:
    expected = _USUALLY_NOVEL if mapped.novelty is None else float(np.mean(mapped.novelty > 1))
    count, share = int(unfamiliar.sum()), float(unfamiliar.mean())
    text = f"{counted(count, 'row')} ({share:.1%}) {'is' if count == 1 else 'are'} unfamiliar"
    if grouped := int((groups >= 0).sum()):
        text += f", {grouped:,} of them in {counted(groups.max() + 1, 'group')}"
    else:
        text += f", against {expected:.1%} of the fitted rows"
    # The novelty's unit is itself a quantile of the fitted rows, so few of them leave it loose.
    fitted = len(mapped.points)
    worth, usual = min(len(groups), fitted), 2 * max(expected, _USUALLY_NOVEL) + 3 / fitted
    is_sure = bdtrc(round(share * worth) - 1, worth, min(usual, 1)) < TEST_LEVEL
    is_flagged = bool(grouped or (is_sure and share >= _MANY_NOVEL))
    return Finding("unfamiliar", expected, share, None, text, is_flagged)


def _sizes_finding(sizes: pl.DataFrame) -> Finding:
    flagged, parts = sizes.filter("flagged"), []
    for change in ("grew", "shrank"):
        if numbers := flagged.filter(change=change)["cluster"].to_list():
            parts.append(
                f"{'cluster' if len(numbers) == 1 else 'clusters'} {listing(numbers)} {change}"
            )
    moved = float((sizes["now"] - sizes["before"]).abs().sum() / 2)
    text = ", and ".join(parts) or "no cluster's share of the familiar rows has changed much"
    return Finding("clusters", 0.0, moved, None, text, bool(parts))


def _named_groups(
    mapped: TableMap, table: Table, points: placing.NewPoints, found: placing.Judged, groups: Array
) -> pl.DataFrame:
    """Return a row for each group. Its name says what sets it apart from the other new rows."""
    if not (count := int(groups.max()) + 1):
        return pl.DataFrame(schema=_GROUP_TYPES)
    kinds = {
        table.column(name).name: kind
        for name, kind in mapped.schema_.columns.items()
        if has_column(table, name)
    }
    aside = [
        name
        for name in (*as_names(mapped.ignore), *as_names(mapped.batch))
        if has_column(table, name)
    ]
    batches = None if points.batches is None else batch_codes(points.batches)
    labels = np.where(groups < 0, count, groups)
    names = names_of(traits_by_level(table, [labels], aside, kinds, batches)[0][:count])
    rows = []
    for group, name in enumerate(names):
        members, placed_in = groups == group, None
        if found.levels:
            main = main_of(found.levels)
            placed_in = full_names(main)[np.bincount(main.labels[members]).argmax()]
        rows.append((group, int(members.sum()), float(members.mean()), name, placed_in))
    return pl.DataFrame(rows, _GROUP_TYPES, orient="row")
