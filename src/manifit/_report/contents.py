"""What the report of a comparison shows. The workflow fills these in, and the page draws them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from manifit._linear.summary import Summary
from manifit._model.fitting.thresholds import Threshold
from manifit._report.map_page import RowReasons
from manifit._report.pages import Page
from manifit._runtime.arrays import Array
from manifit._runtime.text_tables import text_table
from manifit._selection.trials import Trial


class Leaderboard(NamedTuple):
    """The trials with the best first, and sentences on what their scores do not say."""

    metric: str
    trials: Sequence[Trial]
    best: Trial  # of manifit's own models
    baseline: Trial
    findings: Sequence[str]
    folds: int  # that were run. If they are few, each was scored in several parts.

    @property
    def unit(self) -> str:
        """What each of a trial's scores is for."""
        return "fold" if len(self.best.scores) == self.folds else "part"


class Description(NamedTuple):
    """A model in words. A linear one has a ``summary``, or else its largest ``coefficients``."""

    facts: list[str]  # its name, what it takes and what it gives
    find_interface: Callable[[], dict[str, Any]]  # A matrix may have millions of columns to list.
    findings: Sequence[str] = ()  # what the fit chose, and how well it converged
    summary: Summary | None = None
    coefficients: Sequence[list[str]] = ()  # a heading, and then rows
    notes: Sequence[str] = ()
    # This describes a linear model again, with the coefficients for a given one of two classes.
    for_class: "Callable[[Any], Description] | None" = None

    @property
    def interface(self) -> dict[str, Any]:
        """What the model takes and what it decides, for a program."""
        return self.find_interface()

    def __repr__(self) -> str:
        parts = ["\n  ".join([*self.facts, *self.findings])]
        if self.summary:
            parts.append(str(self.summary))
        if self.coefficients:
            parts += [text_table(self.coefficients), "\n".join(self.notes)]
        return "\n\n".join(parts)

    def _text(self) -> str:
        return repr(self)

    def _json(self) -> dict[str, Any]:
        return self.interface


class Reasons(NamedTuple):
    """The mean ``sizes`` of the changes that the columns make in a ``quantity``, and each row's."""

    columns: list[str]
    sizes: Array
    quantity: str
    accuracy: str
    by_row: RowReasons


class Response(NamedTuple):
    """The mean prediction, or that for each named class, when a column is set to some values."""

    column: str
    values: Array | list[str]
    curves: dict[str, Array]
    levels: int = 0  # that a category has, of which ``values`` may be only the commonest


class Coverage(NamedTuple):
    """The share of held-out rows whose interval or set held the truth, and their mean size."""

    level: float
    share: float
    size: float
    share_if_narrow: float  # in the half of the rows whose intervals are the narrower
    share_if_wide: float


class Diagnosis(NamedTuple):
    """The best model's errors, and what it leans on. A part that could not be had is None."""

    reasons: Reasons | None
    responses: list[Response]
    worst_rows: list[list[str]]  # a heading, and then rows
    unlisted_columns: int  # that the model uses, and that those rows have no room for
    map: Page | None
    notes: list[str]


class FitReport(NamedTuple):
    """``actual``, ``decided`` and ``probabilities`` are for the best model's held-out rows."""

    title: str
    answer: str
    caveats: Sequence[str]  # on how far to trust the answer
    test_score: float | None
    leaderboard: Leaderboard
    members: Sequence[str]  # of the best model, if it is a blend
    classes: Array | None
    class_ranks: Array | None  # that put the classes in their own order, if they have one
    actual: Array
    weight: Array | None
    quantile: float | None
    has_exposure: bool
    # For each tenth of the predictions: their mean, and the true rate or the share below them.
    tenths: tuple[Array, Array] | None
    decided: Array
    probabilities: Array | None
    threshold: Threshold | None
    coverage: Sequence[Coverage]
    coverage_caveat: str
    descriptions: dict[str, Description]  # of the best model, and of any other with p-values
    diagnosis: Diagnosis
    warnings: Sequence[str]
    notes: Sequence[str]
    code: str
