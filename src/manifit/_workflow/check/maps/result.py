"""What ``check`` returns for a map."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from manifit._report.check_page import MapCheckReport, map_check_page
from manifit._report.pages import Page
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted
from manifit._runtime.files import PathLike
from manifit._runtime.text_tables import text_table
from manifit._workflow import files
from manifit._workflow.check.outcomes import FEWEST_JUDGED
from manifit._workflow.check.result import Check, mark


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MapCheck(Check):
    """A :class:`Check` of a map, which describes these attributes too."""

    unfamiliar: Array
    group: Array
    groups: pl.DataFrame
    clusters: pl.DataFrame

    def _outcome(self) -> str:
        rows = counted(self.rows, "row")
        if reasons := [own.text for own in self.findings.values() if own.flagged]:
            return f"The map may not hold on {rows}: {'; and '.join(reasons)}"
        if self.rows < FEWEST_JUDGED:
            found = self.findings["unfamiliar"].text
            return f"Nothing is flagged, but {rows} can show only the grossest of changes: {found}"
        return f"The map still holds on {rows}"

    def page(self, path: PathLike | None = None) -> Page:
        """Return the offline page of the groups and the clusters. It holds no row of data."""
        files.check_page(path)
        report = MapCheckReport(
            title=f"A check of {self._source}",
            verdict=self.verdict,
            flagged=self.flagged,
            findings=[*self.findings.values()],
            groups=self.groups,
            clusters=self.clusters,
            notes=self.notes,
        )
        return map_check_page(report, path)

    def _json(self) -> dict[str, Any]:
        return super()._json() | {
            "groups": self.groups.to_dicts(),
            "clusters": self.clusters.to_dicts(),
        }

    def _tables(self) -> list[str]:
        tables = []
        if len(self.groups):
            lines = [["group", "rows", "name", "placed in"]]
            for group, rows, _, name, placed_in in self.groups.rows():
                lines.append([str(group), f"{rows:,}", name, placed_in or ""])
            width = 4 if len(self.clusters) else 3
            tables.append(text_table([line[:width] for line in lines], left=(2, 3)))
        if len(changed := self.clusters.filter(pl.col("change") != "")):
            lines = [["", "cluster", "before", "now", "name"]]
            for own in changed.iter_rows(named=True):
                shares = (f"{own[key]:.1%}" for key in ("before", "now"))
                lines.append([mark(own["flagged"]), str(own["cluster"]), *shares, own["name"]])
            tables.append(text_table(lines, left=(0, 4)))
        return tables
