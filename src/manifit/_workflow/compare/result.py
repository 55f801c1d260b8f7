"""The outcome of comparing models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from manifit._core.charts import Chart
from manifit._core.registry import BLEND, MODEL_NAMES
from manifit._report.contents import FitReport, Leaderboard
from manifit._report.fit_page import fit_page, leaderboard_chart, leaderboard_html
from manifit._report.pages import Page
from manifit._runtime.files import PathLike
from manifit._runtime.progress import Progress, silent
from manifit._selection.blend.base import Blend, weights_in_words
from manifit._selection.decisions import Threshold
from manifit._selection.ranking import is_level, simplest_of
from manifit._selection.trials import Trial
from manifit._workflow.compare.diagnosis import Workings, diagnose
from manifit._workflow.compare.held_out import answer_of, coverage_of, threshold_in_words
from manifit._workflow.steps import record_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """What :func:`compare` returns. Print it, ``plot`` it, or write its :meth:`report`.

    Attributes
    ----------
    metric : str
        The name of the score. Higher is better.
    trials : list
        The models that finished, with the best first. Each has a ``name``, its ``scores`` by fold,
        their mean ``score`` and ``std``, and the ``seconds`` that it took.
    baseline : object
        The trial of a guess that ignores the features.
    skipped : dict
        The reason for each model that was not tried, or did not finish.
    model : Pipeline
        The best model, refitted on all the rows. It takes the raw table. It is never a rival.
    test_score : float or None
        That model's score on the test rows, if there were any.
    threshold : tuple or None
        For two unbalanced classes, or if one was given: the ``label``, the ``value`` of its
        ``measure`` at which to call it, and the ``precision`` and ``recall`` of doing so.
        :func:`predict` follows it, while ``model.predict`` gives the likelier class.
    notes : list of str
        How the table was read and encoded, and how the folds were cut.
    warnings : list of str
        The warnings that the comparison gave.
    code : str
        Python that rebuilds the model.
    """

    metric: str
    trials: list[Trial]
    baseline: Trial
    skipped: dict[str, str]
    model: Pipeline
    test_score: float | None
    threshold: Threshold | None
    notes: list[str]
    warnings: list[str]
    code: str
    _workings: Workings

    @property
    def best(self) -> str:
        """The name of the model with the highest score, apart from any rivals."""
        return self._workings.best.name

    @property
    def simplest(self) -> str:
        """The name of the simplest model whose score is within a standard error of the best."""
        return simplest_of([trial for trial in self.trials if trial.name in MODEL_NAMES]).name

    @property
    def predictions(self) -> pl.Series:
        """The best model's prediction for each row, from the fold that tested it, or null."""
        best, places = self._workings.best, np.full(len(self._workings.table), np.nan)
        places[self._workings.target.rows[best._rows]] = np.arange(len(best._rows))
        predicted = pl.Series("prediction", best._predictions.predicted.tolist())
        return predicted[pl.Series(places, nan_to_null=True).cast(pl.UInt32)]

    @property
    def answer(self) -> str:
        """How good the best model is on held-out rows, as a sentence in the target's own units."""
        workings, guessed = self._workings, self.baseline._predictions.predicted
        return answer_of(workings.answers, guessed, workings.plan.classes, workings.target.name)

    @property
    def findings(self) -> list[str]:
        """What the table of scores does not say, in sentences."""
        lines, best = [], self.best
        if is_level(self.trials[0], self.baseline):
            lines.append("No model is clearly better than ignoring the features.")
        elif self.simplest != best:
            lines.append(
                f"{self.simplest} is simpler than {best}, and as good within the folds' noise."
            )
        if isinstance(blend := self.model[-1], Blend):
            lines.append(f"The blend is {weights_in_words(blend.weights_)}.")
        if (rival := self.trials[0]).name != best:
            margin = ", within the folds' noise" if is_level(rival, self._workings.best) else ""
            lines.append(
                f"{rival.name} scores higher than {best}{margin}. A rival is not refitted."
            )
        if self.test_score is not None:
            lines.append(f"On the test rows, {best} scores {self.test_score:.4f}.")
        if self.threshold:
            lines.append(
                threshold_in_words(self._workings.answers, self._workings.threshold_was_given)
            )
        return lines + [f"{name}: {reason}" for name, reason in self.skipped.items()]

    def to_frame(self) -> pl.DataFrame:
        """Tabulate the scores.

        Returns
        -------
        polars.DataFrame
            The columns ``name``, ``score``, ``std`` and ``seconds``, with the baseline last.
        """
        rows = [
            (t.name, t.score, t.std, round(t.seconds, 3)) for t in (*self.trials, self.baseline)
        ]
        return pl.DataFrame(rows, ["name", "score", "std", "seconds"], orient="row")

    def report(self, path: PathLike | None = None) -> Page:
        """Make the offline page of ``manifit fit``, which takes a few more fits and a map.

        Parameters
        ----------
        path : str or path, default=None
            Where to write the page. By default it is only returned.

        Returns
        -------
        Page
            It has the text in ``html`` and a method ``save(path)``. A notebook displays it.
        """
        return report_of(self, path, self.warnings, silent)

    def __repr__(self) -> str:
        width = max(len(self.metric), 10)
        names = max(12, *(len(trial.name) + 1 for trial in self.trials))
        lines = [f"{'model':<{names}}{self.metric:>{width}} {'std':>9}{'seconds':>9}"]
        lines += [
            f"{n:<{names}}{s:>{width}.4f} {d:>9.4f}{t:>9.2f}"
            for n, s, d, t in self.to_frame().rows()
        ]
        return "\n".join([*lines, *([""] if self.findings else []), *self.findings])

    def _leaderboard(self) -> Leaderboard:
        return Leaderboard(
            self.metric, self.trials, self._workings.best, self.baseline, self.findings
        )

    def _repr_html_(self) -> str:
        return leaderboard_html(self._leaderboard())

    def _figure(self) -> Chart:
        return leaderboard_chart(self._leaderboard())


def report_of(
    found: Comparison, path: PathLike | None, warnings: list[str], progress: Progress
) -> Page:
    """Run the report's experiments, and return its page with these ``warnings`` on it."""
    workings, record = found._workings, record_of(found.model, "a report")
    report = FitReport(
        title=f"Predicting {workings.target.name} in {workings.table.source}",
        answer=found.answer,
        leaderboard=found._leaderboard(),
        members=[*getattr(found.model[-1], "estimators_", ())],
        classes=workings.plan.classes,
        actual=workings.answers.actual,
        decided=workings.answers.decided,
        probabilities=workings.answers.probabilities,
        threshold=found.threshold,
        coverage=coverage_of(workings.answers, record, workings.plan.classes),
        coverage_caveat=record.caveat(),
        descriptions=workings.descriptions,
        diagnosis=diagnose(workings, found.model, progress),
        warnings=warnings,
        notes=found.notes,
        code=found.code,
    )
    return fit_page(report, path)


def json_of(found: Comparison) -> dict[str, Any]:
    """Return what ``manifit fit --json`` prints."""
    threshold = found.threshold and found.threshold._asdict()
    extras = {
        "skipped": found.skipped or None,
        "test_score": found.test_score,
        "threshold": threshold,
        "weights": found.model[-1].weights_ if found.best == BLEND else None,
    }
    return {
        "task": found._workings.target.task,
        "rows": len(found._workings.target.values),
        "metric": found.metric,
        "best": found.best,
        "models": found.to_frame().head(-1).to_dicts(),
        **{name: value for name, value in extras.items() if value is not None},
    }
