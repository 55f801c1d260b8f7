"""From variables to the matrix of a formula's terms, for the fitted rows and for new ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from manifit._linear.regression.formula import FUNCTIONS, columns_of, declared_factor
from manifit._linear.regression.variables import AS_FACTOR, Variable
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.memory import require_memory
from manifit._table.factors import Factor

Variables = Mapping[str, Variable]
_MOST_COLUMNS = 5000


@dataclass(frozen=True)
class Terms:
    """Formulaic's ``spec`` holds each factor's levels, and what ``scale`` or ``poly`` learnt."""

    spec: Any
    kept: Array  # the columns of its matrix that are in the model
    has_intercept: bool  # or columns that add up to one, as all of a factor's levels do

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        names = [self.spec.column_names[at] for at in self.kept]
        is_constant = self.kept[:1].tolist() == [0] and not self.spec.formula[0].degree
        return ["intercept", *names[1:]] if is_constant else names

    def groups(self) -> dict[str, Array]:
        """Return the places of each term's columns. The intercept is no term."""
        places = self.spec.term_indices.items()
        return {str(t): np.searchsorted(self.kept, own) for t, own in places if t.degree and own}

    def matrix(self, variables: Variables, n_rows: int) -> Array:
        """Return the columns for other rows."""
        return _materialised(self.spec, variables, n_rows, {})[:, self.kept]

    def empty(self) -> list[str]:
        """Return the terms that have no column, as a factor of one level has none."""
        return [str(term) for term, own in self.spec.term_indices.items() if not own]

    def references(self) -> dict[str, Any]:
        """Return the level that each factor's coefficients are measured from."""
        found = {}
        for factor, state in self.spec.factor_contrasts.items():
            base = getattr(state.contrasts, "base", None)
            if base is not None and any(f"{factor.expr}[T." in name for name in self.names):
                name = declared_factor(factor) or factor.expr
                found[name] = base if base in state.levels else state.levels[0]
        return found


def fit_terms(
    terms: Any, variables: Variables, n_rows: int, references: Mapping[str, Any], absorbing: bool
) -> tuple[Terms, Array]:
    """Learn the terms' encoding, and return it with their matrix.

    ``references`` are levels of some factors. The intercept goes if effects are ``absorbing`` it.
    """
    _require_room(terms, variables, n_rows)
    matrix = _materialised(terms, variables, n_rows, references)
    kept = np.arange(matrix.shape[1])
    if absorbing and any(not term.degree for term in terms):
        kept = kept[1:]
    spec, matrix = matrix.model_spec, np.asarray(matrix, float)
    has_intercept = any(
        not term.degree or (matrix[:, own].sum(axis=1) == 1).all()
        for term, own in spec.term_indices.items()
    )
    return Terms(spec, kept, has_intercept), matrix[:, kept[0] if len(kept) else 1 :]


def evaluated(terms: Any, variables: Variables, n_rows: int, role: str) -> Array:
    """Return the value of an expression that must give one number for each row."""
    matrix = np.asarray(_materialised(terms, variables, n_rows, {}), float)
    if matrix.shape[1] != 1:
        raise InputError(f"the {role} must be one column of numbers, and {terms} is not")
    return matrix[:, 0]


def _require_room(terms: Any, variables: Variables, n_rows: int) -> None:
    """Refuse a factor with so many levels that it should be absorbed instead."""
    widths = {}
    for term in terms:
        own = (variables[column] for column in columns_of([term]))
        widths[str(term)] = math.prod(len(v.levels) for v in own if isinstance(v, Factor))
    widest, width = max(widths, key=widths.__getitem__, default=""), sum(widths.values())
    remedy = f"the term {widest} has {widths.get(widest, 0):,}, so absorb it after a |, or drop it"
    if width > _MOST_COLUMNS:
        raise InputError(f"the formula makes about {width:,} columns, too many to report; {remedy}")
    require_memory(32 * n_rows * width, f"{n_rows:,} rows of {width:,} columns", remedy)


def _materialised(
    terms: Any, variables: Variables, n_rows: int, references: Mapping[str, Any]
) -> Any:
    import pandas  # Formulaic has brought it.
    from formulaic.errors import FormulaicError
    from formulaic.transforms import C

    def series(name: str, variable: Variable) -> Any:
        if not isinstance(variable, Factor):
            return variable
        column = pandas.Categorical.from_codes(variable.codes, variable.levels)
        if (name := name.removeprefix(AS_FACTOR)) not in references:
            return column
        others = (level for level in variable.levels if level != references[name])
        return column.reorder_categories([references[name], *others])

    columns = {name: series(name, variable) for name, variable in variables.items()}
    frame = pandas.DataFrame(columns, pandas.RangeIndex(n_rows), copy=False)

    def as_factor(values: Any, *args: Any, **options: Any) -> Any:
        name = getattr(values, "name", "")
        has_twin = f"{AS_FACTOR}{name}" in columns and np.array_equal(values, columns[name])
        return C(frame[AS_FACTOR + name] if has_twin else values, *args, **options)

    functions = FUNCTIONS | {"C": as_factor}
    try:
        with np.errstate(all="ignore"):  # A value that is not finite is refused later, by its row.
            return terms.get_model_matrix(frame, functions, output="numpy", na_action="ignore")
    except (FormulaicError, TypeError, ValueError) as error:
        raise InputError(f"the formula cannot be evaluated: {error}") from error
