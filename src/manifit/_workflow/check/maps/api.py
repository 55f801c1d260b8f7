"""The steps of a map's check."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import bdtrc
from sklearn import config_context

from manifit._report.check_page import Finding
from manifit._rows.rows import stacked
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._table.table import Table
from manifit._workflow.check.drift import DRIFT_TYPES
from manifit._workflow.check.evidence import TEST_LEVEL
from manifit._workflow.check.maps.columns import ColumnChanges, new_levels
from manifit._workflow.check.maps.naming import group_names
from manifit._workflow.check.maps.result import MapCheck
from manifit._workflow.check.maps.sizes import SIZE_TYPES, size_changes
from manifit._workflow.check.maps.unfamiliar import Residuals, sample_of, unfamiliar_groups
from manifit._workflow.check.rows import aligned_blocks
from manifit._workflow.map import placing
from manifit._workflow.map.clustering import full_names, main_of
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


@config_context(transform_output="default")
def check_map(mapped: TableMap, table: Table) -> MapCheck:
    """Compare a table's rows with those of the map."""
    points = placing.points_of_new(mapped, table, allow_missing=True)
    changes = ColumnChanges.of(mapped, table, points)
    # A value that is new in every row is reported once, so that it hides no other difference.
    unseen = {name: own for name, own in points.unseen.items() if name not in changes.replaced}
    found = placing.judged(mapped, points := points._replace(unseen=unseen))
    groups, names = _groups(mapped, table, points, found, [*changes.absent, *changes.emptied])
    unfamiliar, notes = (groups >= 0) | (found.novelty > 1), []
    # A change in the columns comes first, since it may be the cause of the others.
    findings = [*changes.findings(), _unfamiliar_finding(unfamiliar, groups, mapped)]
    sizes = pl.DataFrame(schema=SIZE_TYPES)
    if found.levels:
        sizes = size_changes(mapped._levels(), found.levels, ~unfamiliar)
        findings.append(_sizes_finding(sizes, bool(unfamiliar.all())))
    else:
        notes.append(f"a map with {option('clusters', True)} would also say which grew or shrank")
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
        groups=_groups_table(found, groups, names),
        clusters=sizes,
        _source=table.source,
    )


def _groups(
    mapped: TableMap,
    table: Table,
    points: placing.NewPoints,
    found: placing.Judged,
    lacking: list[str],
) -> tuple[Array, list[str]]:
    """Return each row's group or -1, and the groups' names, with the largest first."""
    levels, encoded = new_levels(mapped, table, points), partial(_encoded, mapped, table)
    of_levels = np.full(len(table), -1)
    for group, rows in enumerate(levels.values()):
        of_levels[rows] = group
    if mapped._novelty is not None and points.unseen:
        # Neighbours that each have another rare level are no group.
        searched = mapped.estimator_._reference, found.located, points.squares, points.unknown
        found = found._replace(novelty=mapped._novelty.novelty(*searched, unseen={}))
    sample, residuals = sample_of(mapped, found, of_levels < 0), None
    if points.squares is not None and len(sample):
        residuals = Residuals.of(mapped, encoded(sample), lacking)
    groups = unfamiliar_groups(mapped, points, found, sample, residuals)
    groups[of_levels >= 0] = -1
    names = group_names(mapped, table, groups, points.batches, encoded) if groups.max() >= 0 else []
    groups, names = np.where(of_levels >= 0, of_levels + len(names), groups), [*names, *levels]
    order = np.argsort(-np.bincount(groups[groups >= 0]), kind="stable")
    return np.append(np.argsort(order), -1)[groups], [names[group] for group in order]


def _encoded(mapped: TableMap, table: Table, rows: Array) -> Matrix:
    """Return some of the rows as the components take them."""
    encoder = encoder_and_reducer(mapped.encoder_)[0]
    return stacked([*map(encoder.transform, aligned_blocks(mapped.schema_, table, rows))])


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


def _sizes_finding(sizes: pl.DataFrame, has_no_rows: bool) -> Finding:
    flagged, parts = sizes.filter("flagged"), []
    for change in ("grew", "shrank"):
        if numbers := flagged.filter(change=change)["cluster"].to_list():
            parts.append(
                f"{'cluster' if len(numbers) == 1 else 'clusters'} {listing(numbers)} {change}"
            )
    moved = float((sizes["now"] - sizes["before"]).abs().sum() / 2)
    text = ", and ".join(parts) or "no cluster's share of the familiar rows has changed much"
    if has_no_rows:
        text, moved = "no row is familiar, so there are no shares to compare", 0.0
    return Finding("clusters", 0.0, moved, None, text, bool(parts))


def _groups_table(found: placing.Judged, groups: Array, names: list[str]) -> pl.DataFrame:
    """Return a row for each group, with the cluster that the map would place it in."""
    rows = []
    for group, name in enumerate(names):
        members, placed_in = groups == group, None
        if found.levels:
            main = main_of(found.levels)
            placed_in = full_names(main)[np.bincount(main.labels[members]).argmax()]
        rows.append((group, int(members.sum()), float(members.mean()), name, placed_in))
    return pl.DataFrame(rows, _GROUP_TYPES, orient="row")
