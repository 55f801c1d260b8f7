"""What ``check`` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from manifit._model.summaries import Summaries
from manifit._report.check_page import CheckReport, Finding, Reliability, Shares, check_page
from manifit._report.pages import Page
from manifit._runtime.arrays import Array
from manifit._runtime.errors import as_sentence, counted, listing, printable
from manifit._runtime.files import PathLike
from manifit._runtime.text_tables import text_table
from manifit._workflow import files
from manifit._workflow.check.outcomes import FEWEST_JUDGED, least_fall

_PRINTED = 10  # columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check:
    """Whether a model or a map still holds on new rows. Print it, or write its ``page``.

    Attributes
    ----------
    drift : polars.DataFrame
        A row for each ``column``: the ``flagged`` ones first, and then by their ``effect`` on the
        predictions. ``shift`` is the share of the rows that have moved, and ``change`` says how.
        The others are ``p_value``, ``missing_before``, ``missing``, ``unknown`` and ``new_levels``.
    findings : dict
        Those of ``"predictions"``, ``"decisions"``, ``"classes"``, ``"score"``, ``"calibration"``
        and ``"coverage"`` that could be measured. Each has what was ``expected`` and ``observed``,
        any standard ``error``, its ``text``, and whether it is ``flagged``.
    metric : str or None
        The name of the score, if there is one.
    rows : int
        The number of the new rows, but for those whose weight or exposure is 0.
    notes : list of str
        What was assumed, and what could not be checked.
    unfamiliar : ndarray of bool, of shape (n_rows,), or None
        For a map, whether each row resembles nothing fitted, alone or with its nearest new rows.
        A map's ``drift`` is empty, and its findings are ``"unfamiliar"``, ``"clusters"`` and
        ``"columns"``.
    group : ndarray of shape (n_rows,) or None
        For a map, each row's group of unfamiliar rows, or -1.
    groups : polars.DataFrame or None
        Each such ``group``, with its ``rows``, their ``share``, its ``name``, and the cluster that
        it is ``placed_in``.
    clusters : polars.DataFrame or None
        Each ``cluster`` of a map, with its ``name``, its share of the rows ``before`` and ``now``,
        the ``p_value`` of that ``change``, and whether it is ``flagged``.
    """

    drift: pl.DataFrame
    findings: dict[str, Finding]
    metric: str | None
    rows: int
    notes: list[str]
    _source: str
    unfamiliar: Array | None = None
    group: Array | None = None
    groups: pl.DataFrame | None = None
    clusters: pl.DataFrame | None = None
    _unscored: str | None = None  # why there is no score, although the rows have the target
    _summaries: Summaries | None = None
    _answers: list[Shares] = field(default_factory=list)
    _columns: list[Shares] = field(default_factory=list)
    _reliability: Reliability | None = None

    @property
    def score(self) -> float | None:
        """The score on the new rows, if they have the target. Higher is better."""
        return self.findings["score"].observed if "score" in self.findings else None

    @property
    def flagged(self) -> bool:
        """Whether any column or any finding is flagged."""
        return self.drift["flagged"].any() or any(own.flagged for own in self.findings.values())

    @property
    def verdict(self) -> str:
        """The result in one sentence."""
        return f"{self._outcome()}{f'; {self._unscored}' if self._unscored else ''}."

    def _outcome(self) -> str:
        rows = counted(self.rows, "row")
        if self.flagged:
            return f"The model may not hold on {rows}: {'; and '.join(self._reasons())}"
        if (summaries := self._summaries) is None:
            found = f": {self.findings['score'].text}" if "score" in self.findings else ""
            return f"This model has no summaries to compare {rows} with{found}"
        if self.rows < FEWEST_JUDGED:
            return f"Nothing is flagged, but {rows} can show only the grossest of changes"
        if (score := self.findings.get("score")) is None:
            return f"Nothing that matters to the model has changed in {rows}"
        fall = summaries.score - score.observed
        if fall <= max(least_fall(summaries), 2 * summaries.score_error):
            # With a few unlike groups, the stated R² is so low that any rows would match it.
            if self.metric == "r2" and score.observed <= 2 * (score.error or 0):
                doubt = "which is not clearly better than guessing the mean"
                return f"Nothing is flagged in {rows}: {score.text}, {doubt}"
            return f"The model still holds on {rows}: {score.text}"
        if fall <= 2 * math.hypot(summaries.score_error, score.error or 0):
            return f"Nothing is flagged in {rows}: {score.text}, which is within their errors"
        return f"Nothing is flagged in {rows}: {score.text}, a fall that may be chance"

    def _reasons(self) -> list[str]:
        """Return the flagged columns, and the weightiest of the flagged findings."""
        names = self.drift.filter("flagged")["column"].to_list()
        verb = "has" if len(names) == 1 else "have"
        reasons = [f"{listing(names, 4)} {verb} changed"] if names else []
        weightiest = ("classes", "score", "decisions", "predictions", "calibration", "coverage")
        found = (self.findings[name] for name in weightiest if name in self.findings)
        return reasons + [own.text for own in found if own.flagged][:1]

    def page(self, path: PathLike | None = None) -> Page:
        """Return the offline page, with charts of before and now. It holds no row of data.

        Parameters
        ----------
        path : str or path, default=None
            Where to write it.
        """
        files.check_page(path)
        report = CheckReport(
            title=f"A check of {self._source}",
            verdict=self.verdict,
            flagged=self.flagged,
            findings=[*self.findings.values()],
            drift=self.drift,
            answers=self._answers,
            columns=self._columns,
            reliability=self._reliability,
            notes=self.notes,
        )
        return check_page(report, path)

    def _json(self) -> dict[str, Any]:
        findings = {name: own._asdict() for name, own in self.findings.items()}
        return {
            "flagged": self.flagged,
            "verdict": self.verdict,
            "rows": self.rows,
            "metric": self.metric,
            "score": self.score,
            "findings": findings,
            "drift": self.drift.to_dicts(),
            "notes": self.notes,
        }

    def _text(self) -> str:
        parts = [self.verdict]
        if lines := [[mark(own.flagged), own.name, own.text] for own in self.findings.values()]:
            parts.append(text_table(lines, left=(0, 1, 2)))
        parts += self._tables()
        if self.notes:
            parts.append("\n".join(map(as_sentence, self.notes)))
        return "\n\n".join(parts)

    def _tables(self) -> list[str]:
        if not len(changed := self.drift.filter(pl.col("change") != "")):
            return []
        lines = [["", "column", "shift", "effect", "change"]]
        for own in changed[:_PRINTED].iter_rows(named=True):
            sizes = ("" if own[key] is None else f"{own[key]:.2f}" for key in ("shift", "effect"))
            lines.append([mark(own["flagged"]), own["column"], *sizes, own["change"]])
        more = f"\nand {len(changed) - _PRINTED:,} more" if len(changed) > _PRINTED else ""
        return [text_table(lines, left=(0, 1, 4)) + more]

    def __repr__(self) -> str:
        return printable(self._text())


def mark(flagged: bool) -> str:
    """Return what a printed line starts with."""
    return "!" if flagged else " "
