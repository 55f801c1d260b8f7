"""Which of a target's classes a user means, and what it costs to miss each."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import by_caller
from manifit._table.columns import TRUTHS
from manifit._table.names import Names
from manifit._table.text import levels

_UNBALANCED = 0.7  # the larger class's share


def class_called(name: Any, classes: Array) -> Any:
    """Return a class, given itself or its text in any letter case."""
    known = {str(label): label for label in classes.tolist()}
    if (found := Names(known).find(str(name))) is not None:
        return known[found]
    with suppress(ValueError, TypeError):  # The class True may be called 1, and the class 1 "1.0".
        if equal := [label for label in known.values() if label == float(name)]:
            return equal[0]
    raise unknown_name("class", str(name), known)


def affirmative_class(classes: Array) -> Any:
    """Return the one of two classes that is 1, true or yes, or else None."""
    texts = levels(pl.Series(classes.tolist())).to_list()
    for yes, no in (*TRUTHS, ("1", "-1"), ("positive", "negative"), ("pos", "neg")):
        if {*texts} == {yes, no}:
            return classes.tolist()[texts.index(yes)]
    return None


def rare_class(y: Array, classes: Array | None, weight: Array | None) -> Any:
    """Return the rarer of two unbalanced classes, or else None."""
    if classes is None or len(classes) != 2:
        return None
    is_rare = (np.average(y != own, weights=weight) >= _UNBALANCED for own in classes)
    return next((own for own, rare in zip(classes.tolist(), is_rare, strict=True) if rare), None)


def costlier_class(costs: Array | None, classes: Array) -> Any:
    """Return the class that costs most to miss, or None if they all cost the same."""
    return None if costs is None or not np.ptp(costs) else classes.tolist()[costs.argmax()]


def costs_of(given: Any, classes: Array) -> Array:
    """Return the cost of missing a row of each class. A class that is not named costs 1."""
    name = by_caller("costs", "--cost")
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f'{name} must give a cost for each class, like {{"bad": 5}}, not {given!r}'
        )
    costs = np.ones(len(classes))
    for label, cost in given.items():
        if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
            raise InputError(f'the cost of "{label}" must be a number of 0 or more, not {cost!r}')
        try:
            costs[classes.tolist().index(class_called(label, classes))] = cost
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if not costs.any():
        raise InputError(f"{name} is 0 for every class, so no decision is better than another")
    return costs
