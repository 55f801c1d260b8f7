"""A few lines of Python that rebuild a fitted pipeline."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from manifit._core.folds import ShuffledFolds
from manifit._io.table import Table
from manifit._workflow.columns import USED, kind_of
from manifit._workflow.target import Target

_WIDTH = 92


def reading_lines(
    table: Table, X: Any, target: Target, path: str, options: Mapping[str, Any]
) -> list[str]:
    """Lines that set X and y, as ``read_table`` gave them with these ``options``."""
    given = {name: str(value) if name == "labels" else value for name, value in options.items()}
    lines = _call("table = manifit.read_table", {"": path} | given)
    features, column = table.features(), table.column(target.name)
    without = (
        [n for n in features.columns if n not in X.schema] if isinstance(X, pl.DataFrame) else []
    )
    lines.append(f"X, y = table.features({without or ''}), table.column({target.name!r})")
    if len(target.rows) < len(table):
        lines += ["known = y.is_not_null().arg_true().to_numpy()", "X, y = X[known], y[known]"]
    if target.values.dtype == object:
        pairs = zip(column[target.rows].cast(pl.String), target.values, strict=True)
        spellings = {text: label for text, label in pairs if text != label}
        lines += ["y = y.cast(str)"] * (column.dtype != pl.String)
        lines += [f"y = y.replace({spellings!r})"] * bool(spellings)
    elif not column.dtype.is_numeric() and column.dtype != pl.Boolean:
        lines.append("y = y.cast(float)")
    return [*lines, "y = y.to_numpy()"]


def rebuilding(model: Pipeline, X: Any, reading: list[str]) -> str:
    """After the ``reading`` lines, or else from the caller's own X and y."""
    encoder, estimator = model[0], model[-1]
    guesses = {name: kind_of(X[name]) for name in encoder.types or ()}
    # Only a kind that a fresh guess would get wrong needs saying.
    types = {
        n: kind
        for n, guess in guesses.items()
        if (kind := encoder.types[n]) != guess and {kind, guess} & {*USED}
    }
    steps = _call("manifit.TableEncoder", _changed(encoder) | {"types": types or None}, "    ", ",")
    steps += _call(f"manifit.{type(estimator).__name__}", _changed(estimator), "    ", ",")
    folds = ["from sklearn.model_selection import KFold"] * isinstance(
        getattr(estimator, "cv", None), ShuffledFolds
    )
    imports = [*folds, "from sklearn.pipeline import make_pipeline", "", "import manifit", ""]
    return "\n".join([*imports, *reading, "model = make_pipeline(", *steps, ").fit(X, y)"])


def _changed(estimator: Any) -> dict[str, Any]:
    defaults = inspect.signature(type(estimator)).parameters
    given = estimator.get_params(deep=False).items()
    return {name: value for name, value in given if repr(value) != repr(defaults[name].default)}


def _literal(value: Any) -> str:
    if isinstance(value, ShuffledFolds):
        return f"KFold({value.n_splits}, shuffle=True, random_state={value.seed})"
    return repr(value.item() if isinstance(value, np.generic) else value)


def _call(name: str, arguments: Mapping[str, Any], indent: str = "", end: str = "") -> list[str]:
    """An argument with no name is positional, and one of None is left out but for a penalty."""
    given = (
        (key, value) for key, value in arguments.items() if value is not None or key == "penalty"
    )
    parts = [f"{key}{'=' * bool(key)}{_literal(value)}" for key, value in given]
    if len(line := f"{indent}{name}({', '.join(parts)}){end}") <= _WIDTH:
        return [line]
    inner = textwrap.indent("\n".join(f"{part}," for part in parts), f"{indent}    ")
    return [f"{indent}{name}(", inner, f"{indent}){end}"]
