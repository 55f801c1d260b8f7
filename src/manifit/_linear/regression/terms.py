"""From variables to the matrix of a formula's terms, for the fitted rows and for new ones."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from manifit._linear.regression.aliases import alias, label, with_names
from manifit._linear.regression.formula import FUNCTIONS, columns_of, sole_column
from manifit._linear.regression.variables import AS_FACTOR, Variable, picked
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.errors import InputError, counted, listing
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

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        names = [
            with_names(name, part.term.factors) if part.term.degree else "intercept"
            for part in self.spec.structure
            for name in part.columns
        ]
        return [names[at] for at in self.kept]

    def places(self) -> dict[Any, Array]:
        """Return the places of each term's columns. The intercept is no term."""
        places = self.spec.term_indices.items()
        return {t: np.searchsorted(self.kept, own) for t, own in places if t.degree and own}

    def matrix(self, variables: Variables, n_rows: int) -> Array:
        """Return the columns for other rows. A row with a level that was not fitted is all NaN."""
        if (known := self.have_known_levels(variables, n_rows)).all():
            return np.asarray(_materialised(self.spec, variables, n_rows), float)[:, self.kept]
        X = np.full((n_rows, len(self.kept)), np.nan)
        if len(rows := np.flatnonzero(known)):
            X[rows] = self.matrix(picked(variables, rows), len(rows))
        return X

    def have_known_levels(self, variables: Variables, n_rows: int) -> Array:
        """Return which rows have a fitted level of each computed factor, as ``C(age // 10)`` is."""
        import pandas
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        known, spec = np.ones(n_rows, bool), self.spec
        for factor, state in spec.factor_contrasts.items():
            if sole_column(factor) is None:
                context = TRANSFORMS | FUNCTIONS | {"C": lambda values, *_, **__: values}
                context |= dict(_frame(variables, n_rows, {}).items())
                with np.errstate(all="ignore"):
                    values = stateful_eval(factor.expr, context, None, spec.transform_state, spec)
                known &= pandas.Index(np.asarray(values)).isin(state.levels)
        return known

    def require_row_by_row(self, variables: Variables, X: Array) -> None:
        """Refuse a term such as ``I(x > x.median())``, which would take new rows' for its own.

        It shows when a fitted row is given alone: one where the term or a column is at an extreme.
        """
        telling = []
        for term, own in self.places().items():
            if any(sole_column(factor) is None for factor in term.factors):
                read = (variables[name] for name in columns_of([term]))
                telling += [X[:, own[0]], X[:, own].sum(axis=1)]
                telling += [v.codes if isinstance(v, Factor) else v for v in read]
        tolerance = 1e-9 * np.abs(X).max(axis=0)
        for row in sorted({int(at) for v in telling for at in (v.argmin(), v.argmax())}):
            alone = self.matrix(picked(variables, np.array([row])), 1)[0]
            if not (is_same := np.abs(alone - X[row]) <= tolerance).all():
                term = "a factor" if np.isnan(alone).all() else self.names[is_same.argmin()]
                raise InputError(
                    f"{term} in the formula depends on the other rows, so it has no value for new "
                    "ones; use center() or scale(), or make it a column"
                )

    def empty(self) -> list[str]:
        """Return the terms that have no column, as a factor of one level has none."""
        return [label(term) for term, own in self.spec.term_indices.items() if not own]

    def references(self, omitted: Iterable[int] = ()) -> dict[str, Any]:
        """Return the level that each factor's coefficients are measured from.

        A factor with a column for every level has one only if that level's is ``omitted``.
        """
        columns, found = self.spec.column_names, {}
        dropped = [columns[self.kept[at]] for at in omitted]
        for factor, base in self._bases().items():
            is_reduced = any(f"{factor.expr}[T." in name for name in columns)
            if is_reduced or any(f"{factor.expr}[{base}]" in name for name in dropped):
                found[sole_column(factor) or with_names(factor.expr, [factor])] = base
        return found

    def reference_counts(self) -> Array:
        """Return how many reference levels each column is for."""
        marks = [f"{factor.expr}[{base}]" for factor, base in self._bases().items()]
        names = self.spec.column_names
        return np.array([sum(mark in names[at] for mark in marks) for at in self.kept], int)

    def precedence(self) -> Array:
        """Return the columns in the order of their claim to an estimate, if some are collinear.

        That is the formula's, except that a reference level comes last in its term.
        """
        starts = np.zeros(len(self.kept))
        for own in self.places().values():
            starts[own] = own[0]
        return np.lexsort([self.reference_counts(), starts])

    def _bases(self) -> dict[Any, Any]:
        return {
            factor: base if base in state.levels else state.levels[0]
            for factor, state in self.spec.factor_contrasts.items()
            if (base := getattr(state.contrasts, "base", None)) is not None
        }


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
    fitted = Terms(spec, kept, has_intercept)
    if not (known := fitted.have_known_levels(variables, n_rows)).all():
        raise InputError(
            f"a factor that the formula computes has no level in {counted((~known).sum(), 'row')}; "
            "give it a value for every row, or drop those"
        )
    return fitted, matrix[:, kept[0] if len(kept) else 1 :]


def fit_column(terms: Any, variables: Variables, n_rows: int, role: str) -> tuple[Terms, Array]:
    """Return an expression that must give one number for each row, and its values."""
    fitted, matrix = fit_terms(terms, variables, n_rows, {}, absorbing=False)
    if matrix.shape[1] != 1:
        raise InputError(f"the {role} must be one column of numbers, and {label(*terms)} is not")
    return fitted, matrix[:, 0]


def _require_room(terms: Any, variables: Variables, n_rows: int) -> None:
    """Refuse a factor with so many levels that it should be absorbed instead."""
    widths = {}
    for term in terms:
        own = (variables[column] for column in columns_of([term]))
        widths[label(term)] = math.prod(len(v.levels) for v in own if isinstance(v, Factor))
    widest, width = max(widths, key=widths.__getitem__, default=""), sum(widths.values())
    remedy = f"the term {widest} has {widths.get(widest, 0):,}, so absorb it after a |, or drop it"
    if width > _MOST_COLUMNS:
        raise InputError(f"the formula makes about {width:,} columns, too many to report; {remedy}")
    require_memory(32 * n_rows * width, f"{n_rows:,} rows of {width:,} columns", remedy)


def _frame(variables: Variables, n_rows: int, references: Mapping[str, Any]) -> Any:
    """Return the variables under their aliases, with each reference as its factor's first level."""
    import pandas  # Formulaic has brought it.

    def series(name: str, variable: Variable) -> Any:
        if not isinstance(variable, Factor):
            return variable
        column = pandas.Categorical.from_codes(variable.codes, variable.levels)
        if (name := name.removeprefix(AS_FACTOR)) not in references:
            return column
        others = (level for level in variable.levels if level != references[name])
        return column.reorder_categories([references[name], *others])

    columns = {alias(name): series(name, variable) for name, variable in variables.items()}
    return pandas.DataFrame(columns, pandas.RangeIndex(n_rows), copy=False)


def _materialised(
    terms: Any, variables: Variables, n_rows: int, references: Mapping[str, Any] | None = None
) -> Any:
    import pandas
    from formulaic.errors import FormulaicError
    from formulaic.transforms import C

    frame = _frame(variables, n_rows, references or {})

    def as_factor(values: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
        name = str(getattr(values, "name", ""))
        twin = alias(AS_FACTOR + with_names(name))
        if twin in frame and np.array_equal(values, frame[name]):
            values = frame[twin]
        if levels is not None and (lacking := {*pandas.unique(np.asarray(values))} - {*levels}):
            raise InputError(
                f"the levels= in the formula lack {listing(sorted(map(str, lacking)))}; add them, "
                "or drop their rows"
            )
        return C(values, *args, levels=levels, **options)

    functions = FUNCTIONS | {"C": as_factor}
    try:
        with np.errstate(all="ignore"):  # A value that is not finite is refused later, by its row.
            return terms.get_model_matrix(frame, functions, output="numpy", na_action="ignore")
    except (FormulaicError, TypeError, ValueError) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(f"the formula cannot be evaluated: {with_names(str(error))}") from error
