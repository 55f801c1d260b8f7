"""The outcome of comparing models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from manifit._core.charts import Chart
from manifit._core.registry import BLEND
from manifit._model.fitting.thresholds import Threshold, threshold_of
from manifit._model.table_model import TableModel
from manifit._report.contents import Description, FitReport, Leaderboard
from manifit._report.fit_page import fit_page, leaderboard_chart, leaderboard_html
from manifit._report.pages import Page
from manifit._runtime.caching import cached_property
from manifit._runtime.files import PathLike
from manifit._runtime.text_tables import text_table
from manifit._runtime.warning import silenced
from manifit._selection.blend.base import Blend, weights_in_words
from manifit._selection.entrants import NOT_MONOTONE
from manifit._selection.metrics import OF_DECISIONS
from manifit._selection.race import DROPPED
from manifit._selection.ranking import is_level, simplest_of
from manifit._selection.trials import Trial
from manifit._workflow.compare import held_out
from manifit._workflow.compare.answer import answer_of, tenths_of
from manifit._workflow.compare.diagnosis import ReportInputs, class_ranks, diagnose
from manifit._workflow.compare.large.scaling import Scaled

_LEAST_REPORT_SECONDS = 30  # for a report that is asked for after the comparison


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
    model : TableModel
        The best of manifit's own models, refitted on all the rows. It takes the raw table.
    test_score : float or None
        The score of that model's answers for the test rows, if there were any.
    threshold : tuple or None
        For two unbalanced classes, or if one was given: the ``label``, the ``value`` of its
        ``measure`` at which to call it, and the ``precision`` and ``recall`` of doing so.
    notes : list of str
        How the table was read and encoded, and how the folds were cut.
    warnings : list of str
        The warnings that the comparison gave.
    code : str
        The call that fits the same model again.
    """

    metric: str
    trials: list[Trial]
    baseline: Trial
    skipped: dict[str, str]
    model: TableModel
    test_score: float | None
    notes: list[str]
    warnings: list[str]
    code: str
    _inputs: ReportInputs
    _scaled: Scaled | None = None  # if the table was too large to hold

    @property
    def best(self) -> str:
        """The name of the model with the highest score, apart from other libraries' estimators."""
        return self._inputs.best.name

    @property
    def simplest(self) -> str:
        """The name of the simplest model whose score is within a standard error of the best."""
        return simplest_of([trial for trial in self.trials if trial._models[0]]).name

    @property
    def threshold(self) -> Threshold | None:
        """The threshold of the model's decision, with its success on the held-out rows."""
        (truth, found, _), decision = self._inputs.held_out, self.model.decision_
        return threshold_of(decision, truth, found.predicted) if decision else None

    @property
    def predictions(self) -> pl.Series:
        """The best model's decision for each row, from the fold that tested it, or null.

        If a large table did not need all of its folds, the others are run when this is first read.
        Of a table that was too large to hold, only the held-out rows have one.
        """
        return self._predictions.clone()

    @cached_property
    def _predictions(self) -> pl.Series:
        problem = self._inputs.problem
        tested, decided = held_out.of_every_fold(self.model, self._inputs.held_out, problem.plan)
        places = np.full(self._scaled.rows if self._scaled else len(problem.table), np.nan)
        places[self._inputs.row_numbers[problem.target.rows[tested]]] = np.arange(len(tested))
        predicted = pl.Series("prediction", decided.tolist())
        return predicted[pl.Series(places, nan_to_null=True).cast(pl.UInt32)]

    @property
    def answer(self) -> str:
        """How good the best model is on held-out rows, as a sentence in the target's own units."""
        inputs = self._inputs
        return answer_of(
            inputs.problem, inputs.held_out, self.baseline._predictions, self.threshold
        )

    @property
    def findings(self) -> list[str]:
        """What the table of scores does not say, in sentences."""
        lines = self._doubts() + self._model_findings()
        if self.test_score is not None:
            lines.append(f"On the test rows, {self.best} scores {self.test_score:.4f}.")
        lines += self._rule_findings() + self._ranking_findings()
        behind = [name for name, reason in self.skipped.items() if reason.startswith(DROPPED)]
        unable = [name for name, reason in self.skipped.items() if reason == NOT_MONOTONE]
        if behind:
            lines.append(f"Dropped early, for being behind: {', '.join(behind)}.")
        if unable:
            lines.append(f"Not tried, since they cannot keep the constraint: {', '.join(unable)}.")
        others = (name for name in self.skipped if name not in behind + unable)
        return lines + [f"{name}: {self.skipped[name]}" for name in others]

    def _doubts(self) -> list[str]:
        """Say what saw a sample, if shuffling would have flattered, or if no model is of use."""
        flattery, scaled = self._inputs.problem.flattery, self._scaled
        lines = scaled.in_words(self.trials) if scaled else []
        lines += [flattery.in_words()] if flattery else []
        if is_level(self.trials[0], self.baseline):
            lines.append("No model is clearly better than ignoring the features.")
        return lines

    def _model_findings(self) -> list[str]:
        """Say what the best model is made of, and which others are as good."""
        best, lines = self.best, []
        noise = "the folds' noise" if self._leaderboard([]).unit == "fold" else "the scores' noise"
        if self.simplest != best and not is_level(self.trials[0], self.baseline):
            lines.append(f"{self.simplest} is simpler than {best}, and as good within {noise}.")
        if isinstance(blend := self.model.estimator_, Blend):
            lines.append(f"The blend is {weights_in_words(blend.weights_)}.")
        if (first := self.trials[0]).name != best:
            margin = f", within {noise}" if is_level(first, self._inputs.best) else ""
            lead = f"{first.name} scores higher than {best}{margin}"
            lines.append(f"{lead}. Another library's estimator is not refitted.")
        return lines

    def _rule_findings(self) -> list[str]:
        """State any monotone constraint, and any threshold."""
        inputs, cut = self._inputs, self.threshold
        lines = [inputs.problem.monotone.in_words] if inputs.problem.monotone else []
        if cut:
            given = inputs.settings.threshold is not None
            lines.append(
                held_out.threshold_in_words(inputs.held_out, cut, inputs.problem.plan, given)
            )
        return lines

    def _ranking_findings(self) -> list[str]:
        """Say if the leaderboard ranks by another rule than the model decides by."""
        inputs, decided = self._inputs, self._inputs.held_out.predictions
        differ = decided.predicted != inputs.best._predictions.predicted
        if self.metric not in OF_DECISIONS or not differ.any():
            return []
        rule = "With its threshold" if self.threshold else "Once its scores are calibrated"
        rule = rule if inputs.settings.costs is None else "Deciding by the costs"
        return [
            f"The leaderboard ranks by each model's likeliest class. {rule}, the {self.metric} "
            f"of {self.best} is {inputs.problem.plan.scores(decided).mean():.4f}."
        ]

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
        """Make the offline page of ``manifit fit``.

        Parameters
        ----------
        path : str or path, default=None
            Where to write the page. By default it is only returned.

        Returns
        -------
        Page
            It has the text in ``html`` and a method ``save(path)``. A notebook displays it.
        """
        return self._report(path, max(self._inputs.settings.budget, _LEAST_REPORT_SECONDS))

    def _report(self, path: PathLike | None, seconds: float) -> Page:
        """Make the page, without any of its parts that these seconds are too few for."""
        inputs, intervals = self._inputs, self.model._part("intervals_", "a report")
        problem, (truth, found, _) = inputs.problem, inputs.held_out
        skipped = [f"{name}: {reason}" for name, reason in self.skipped.items()]
        report = FitReport(
            title=f"Predicting {problem.target.name} in {problem.table.source}",
            answer=self.answer,
            caveats=self._doubts() + self._rule_findings(),
            test_score=self.test_score,
            leaderboard=self._leaderboard(
                self._model_findings() + self._ranking_findings() + skipped
            ),
            members=[*getattr(self.model.estimator_, "estimators_", ())],
            classes=problem.plan.classes,
            class_ranks=class_ranks(problem),
            actual=truth.y,
            weight=truth.weight,
            quantile=problem.plan.metric.quantile,
            has_exposure=truth.exposure is not None,
            tenths=tenths_of(problem.plan.metric, inputs.held_out),
            decided=found.predicted,
            probabilities=found.probabilities,
            threshold=self.threshold,
            coverage=held_out.coverage_of(inputs.held_out, intervals, problem.plan),
            coverage_caveat=intervals.caveat(),
            descriptions=self._descriptions(),
            diagnosis=diagnose(inputs, self.model, 0 if inputs.interrupted else seconds),
            warnings=self.warnings,
            notes=self.notes,
            code=self.code,
        )
        return fit_page(report, path)

    def _descriptions(self) -> dict[str, Description]:
        """Return the descriptions. A loser has no threshold, so it takes the winner's class."""
        descriptions, cut = {**self._inputs.descriptions}, self.threshold
        for name, own in self._inputs.descriptions.items():
            if cut and own.for_class and name != self.best:
                with silenced():  # The comparison has given its warnings.
                    descriptions[name] = own.for_class(cut.label)
        return descriptions

    def __repr__(self) -> str:
        return "\n".join([self._scores_in_words(), "", *self.notes])

    def _scores_in_words(self) -> str:
        rows = [[n, f"{s:.4f}", f"{d:.4f}", f"{t:.2f}"] for n, s, d, t in self.to_frame().rows()]
        table, findings = (
            text_table([["model", self.metric, "std", "seconds"], *rows]),
            self.findings,
        )
        return "\n".join([table, "", *findings]) if findings else table

    def _text(self) -> str:
        """Return what ``manifit fit`` prints after its notes."""
        return f"{self._scores_in_words()}\n\n{self.answer}"

    def _json(self) -> dict[str, Any]:
        """Return what ``manifit fit --json`` prints."""
        target, cut = self._inputs.problem.target, self.threshold
        flattery, monotone = self._inputs.problem.flattery, self._inputs.problem.monotone
        extras = {
            "skipped": self.skipped or None,
            "folds": flattery and flattery.in_words(),
            "monotonic": monotone and monotone.in_words,
            "sample": self._scaled and self._scaled.as_json(),
            "test_score": self.test_score,
            "threshold": cut and cut._asdict(),
            "weights": self.model.estimator_.weights_ if self.best == BLEND else None,
        }
        return {
            "task": target.task,
            "rows": self._scaled.rows if self._scaled else len(target.values),
            "metric": self.metric,
            "best": self.best,
            "models": self.to_frame().head(-1).to_dicts(),
            **{name: value for name, value in extras.items() if value is not None},
        }

    def _leaderboard(self, findings: list[str]) -> Leaderboard:
        best, folds = self._inputs.best, len(self._inputs.problem.plan.splits)
        return Leaderboard(self.metric, self.trials, best, self.baseline, findings, folds)

    def _repr_html_(self) -> str:
        return leaderboard_html(self._leaderboard(self.findings), self.notes)

    def _figure(self) -> Chart:
        return leaderboard_chart(self._leaderboard([]))
