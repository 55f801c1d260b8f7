"""What a family tells ``manifit fit`` about one of its models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

CLASSIFICATION, REGRESSION = "classification", "regression"


class Candidate(NamedTuple):
    """For each task that the model suits, how to build it from a seed."""

    builders: Mapping[str, Callable[[int], Any]]
    # A penalised model needs its columns on one scale. Any other keeps the table's units, and
    # leaves out one level of each category so that its coefficients are determined.
    penalised: bool = True
