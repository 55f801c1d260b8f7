"""The arguments of ``compare`` that decide its winner, and the call that fits that again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._runtime.progress import listener
from manifit._selection.aims import Aims
from manifit._selection.entrants import Model, task_of
from manifit._selection.problem import Problem, problem_of
from manifit._table.reading import ReadCall
from manifit._table.table import Table

BUDGET = 300.0
_WIDTH = 92
_MAY_BE_VARIABLES = ("y", "groups", "time", "sample_weight", "exposure", "metric")


class CompareSettings(NamedTuple):
    """The arguments of :func:`compare` of the same names."""

    y: Any
    groups: Any = None
    time: Any = None
    shuffle: bool = False
    ignore: Sequence[str] = ()
    types: Mapping[str, str] | None = None
    task: str | None = None
    metric: Any = None
    sample_weight: Any = None
    exposure: Any = None
    quantile: float | None = None
    costs: Mapping[Any, float] | None = None
    monotonic: Mapping[Any, int] | None = None
    models: Sequence[Model] = ()
    budget: float = BUDGET
    degree: int = 1
    penalty: str | None = None
    threshold: Any = None
    text_model: str | None = None
    random_state: int = 0
    reading: Mapping[str, Any] | None = None

    def aims(self) -> Aims:
        """Return those that say what a good model is."""
        return Aims(*(getattr(self, name, None) for name in Aims._fields))

    def problem(self, table: Table) -> Problem:
        """Return what is to be predicted in a table, and from what."""
        if self.text_model is not None:
            listener().progress("embedding the texts")
        return problem_of(
            table,
            self.y,
            groups=self.groups,
            time=self.time,
            ignore=self.ignore,
            types=self.types,
            task=self.task or task_of(self.models),
            aims=self.aims(),
            shuffle=self.shuffle,
            seed=self.random_state,
            degree=self.degree,
            text_model=self.text_model,
        )

    def code(self, origin: ReadCall | None) -> str:
        """Return this call as Python. What the caller had in memory appears as a variable."""
        given = self._asdict()
        given |= given.pop("reading") or (origin.arguments if origin else {})
        parts = [repr(str(origin.path)) if origin else "X"]
        for name, value in given.items():
            is_array = name in _MAY_BE_VARIABLES and not isinstance(value, str | None)
            text = name if is_array else _literal(value)
            if text != _literal(self._field_defaults.get(name)):
                parts.append(text if name == "y" else f"{name}={text}")
        call = f"model = manifit.compare({', '.join(parts)}).model"
        if len(call) > _WIDTH:
            call = "\n".join(["model = manifit.compare(", *(f"    {p}," for p in parts), ").model"])
        return f"import manifit\n\n{call}"


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple) and value and hasattr(value[-1], "predict"):
        return f"({value[0]!r}, estimator)"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value := value.item() if isinstance(value, np.generic) else value, float):
        return repr(value) if np.isfinite(value) else f'float("{value}")'
    return repr(value if isinstance(value, int | None) else str(value))
