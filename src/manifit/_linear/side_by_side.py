"""Several fits in one table, as journals print them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from manifit._core.charts import Chart
from manifit._linear.publishing import Cells, Publishable
from manifit._linear.summary import Summary, cell_text, estimates_chart
from manifit._runtime.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_STARS = (0.05, 0.01, 0.001)


class SummaryTable(Publishable):
    """Several summaries side by side, with a column for each. Print it, ``plot`` it, or write it.

    Parameters
    ----------
    summaries : sequence of Summary, or dict
        The fits. A dict gives their headings, which are otherwise (1), (2) and so on.

    Attributes
    ----------
    notes : list of str
        How to read the table, and each fit's own notes.

    Examples
    --------
    >>> from manifit import LinearRegression, SummaryTable
    >>> X, y = [[1], [2], [3], [4], [5]], [2, 1, 4, 3, 7]
    >>> model = LinearRegression().fit(X, y)
    >>> table = SummaryTable({"plain": model.summary(), "robust": model.summary(X, y, robust=True)})
    >>> table.to_frame()["robust std_err"].round(2).to_list()
    [2.5, 0.83]
    """

    def __init__(self, summaries: Sequence[Summary] | Mapping[str, Summary]) -> None:
        if not isinstance(summaries, Mapping):
            summaries = {f"({number})": own for number, own in enumerate(summaries, 1)}
        if not summaries or not all(isinstance(own, Summary) for own in summaries.values()):
            raise InputError("SummaryTable takes a list of what regress or summary() returns")
        self._summaries = {str(name): own for name, own in summaries.items()}
        self._terms = [*dict.fromkeys(t for own in summaries.values() for t in own._labels())]
        owners: dict[str, list[str]] = {}
        for name, own in self._summaries.items():
            for note in own.notes:
                owners.setdefault(note, []).append(name)
        stars = ", ".join(f"{'*' * count} p < {p:g}" for count, p in enumerate(_STARS, 1))
        self.notes = [f"Standard errors are in parentheses; {stars}."] + [
            note if len(names) == len(summaries) else f"{', '.join(names)}: {note}"
            for note, names in owners.items()
        ]

    def to_frame(self) -> "pl.DataFrame":
        """Return the numbers as a Polars frame, with a row for each ``term``.

        Each fit's ``coef``, ``std_err`` and ``p_value`` come after its heading. They are null for a
        term that the fit lacks.
        """
        import polars as pl  # It is slow to import, and a fit does not need it.

        columns = [pl.Series("term", self._terms)]
        for name, own in self._summaries.items():
            for field in ("coef", "std_err", "p_value"):
                found = dict(zip(own._labels(), getattr(own, field).ravel(), strict=True))
                columns.append(
                    pl.Series(f"{name} {field}", [*map(found.get, self._terms)], pl.Float64)
                )
        return pl.DataFrame(columns)

    def _tables(self) -> Iterator[Cells]:
        table = [["", *self._summaries]]
        for term, *values in self.to_frame().rows():
            fits = zip(values[::3], values[1::3], values[2::3], strict=True)
            estimates, errors = zip(*(_cells(*fit) for fit in fits), strict=True)
            table += [[term, *estimates], ["", *errors]]
        yield table

    def _footer(self) -> Cells:
        facts = [own._facts() for own in self._summaries.values()]
        # The fit with the most facts gives their order.
        names = dict.fromkeys(n for own in sorted(facts, key=len, reverse=True) for n in own)
        return [[name, *(own.get(name, "") for own in facts)] for name in names]

    def _figure(self) -> Chart:
        return estimates_chart(self._summaries)


def _cells(coef: float | None, error: float, p_value: float) -> tuple[str, str]:
    """Return an estimate with its stars, and its standard error."""
    if coef is None:
        return "", ""
    stars = "*" * sum(p_value < limit for limit in _STARS)
    in_parentheses = "" if np.isnan(error) else f"({cell_text(error, '#.4g')})"
    return cell_text(coef, "#.4g") + stars, in_parentheses
