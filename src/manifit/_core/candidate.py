"""What a family tells ``manifit fit`` about one of its models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

CLASSIFICATION, REGRESSION = "classification", "regression"


class Settings(NamedTuple):
    """The choices of the command that a model may follow."""

    seed: int = 0
    penalty: str | None = None


class Recipe(NamedTuple):
    """An estimator, and what it needs of the table's encoding."""

    estimator: Any
    # A penalised model needs its columns on one scale. Any other keeps the table's units, and
    # leaves out one level of each category so that its coefficients are determined.
    penalised: bool = True


# For each task that the model suits, how to build it.
Candidate = Mapping[str, Callable[[Settings], Recipe]]
