"""The rows on which only the winner is scored, which are checked before the long work."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from manifit._core.predictions import Truth
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted
from manifit._runtime.files import PathLike
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.warning import silenced, warn
from manifit._selection.amounts import truth_of
from manifit._selection.metrics import RANKING, require_in_range
from manifit._selection.overlap import fingerprints, warn_of_copies, warn_of_overlap
from manifit._selection.problem import Problem
from manifit._selection.target import missing_codes, truth_like
from manifit._table.read.options import Options
from manifit._table.read.sources import with_column
from manifit._table.table import Table, has_column, naming_places, reading_of
from manifit._table.text import value_text
from manifit._workflow.files import read_data


class TestTable(NamedTuple):
    """``target`` names a column only if its values were given apart from the rows."""

    table: Table
    target: str | None


def read_test(test: Any, labels: PathLike | None, training: Table) -> TestTable:
    """Read some data, or a pair of X and y, as the training rows were read."""
    is_pair = isinstance(test, tuple | list) and len(test) == 2 and not isinstance(test[1], Mapping)
    data, y = collected_together(*test) if is_pair else (test, None)
    table = read_data(data, Options(labels=labels).following(reading_of(training)))
    listener().notes(table.notes)
    if y is None and not table.frame.width:
        raise InputError(f"{table.source} is a bare matrix; give its {option('test_labels')}")
    return TestTable(*with_column(table, y, "y"))


def rows_to_test(test: TestTable, problem: Problem) -> tuple[Any, Truth]:
    """Return the columns and the truth of the test rows, and warn of what would flatter them."""
    table, encoder = test.table, problem.survey.encoder
    with naming_places(table):
        X = problem.survey.schema.align(table)
        rows, y = _truth(table, test.target or problem.target.name, problem)
        unlabelled = len(table) - len(rows)
        rows, truth = _with_amounts(table, rows, y, problem)
        y = truth.y
        with silenced():  # The winner will give the same warnings.
            prints = fingerprints(encoder.transform(X)[rows], y)
        for name, is_time in ((problem.groups, False), (problem.time, True)):
            if name is not None:
                warn_of_overlap(table, problem.table.column(name), is_time, encoder.dates)
    if unlabelled:
        warn(f"{table.source}: {counted(unlabelled, 'row')} with no target, left out")
    if len(np.unique(y)) < 2:
        fault = f'every row of {table.source} has the same "{problem.target.name}"'
        if (metric := problem.plan.metric.name) in (*RANKING, "r2"):
            remedy = f"pick another with {option('metric')}"
            raise InputError(f"{fault}, so {metric} has no meaning; {remedy}")
        warn(f"{fault}, so the test score says little")
    training = fingerprints(problem.survey.features[problem.target.rows], problem.plan.y)
    warn_of_copies(training, prints, table.source)
    return X[rows], truth


def _with_amounts(table: Table, rows: Array, y: Array, problem: Problem) -> tuple[Array, Truth]:
    """Return the test rows that count, and their truth with any weights and exposures."""
    weights = None
    if problem.weight and has_column(table, problem.weight):
        weights = table.column(problem.weight)
    elif problem.weight:
        warn(f'{table.source} has no weights in "{problem.weight}", so its rows all count alike')
    if problem.exposure and not has_column(table, problem.exposure):
        remedy = "give the test rows as a table with that column"
        raise InputError(f'the test rows lack the exposure "{problem.exposure}"; {remedy}')
    exposures = table.column(problem.exposure) if problem.exposure else None
    target, truth = truth_of(problem.target._replace(values=y, rows=rows), weights, exposures)
    require_in_range(problem.plan.metric, target, truth)
    return target.rows, truth


def _truth(table: Table, name: str, problem: Problem) -> tuple[Array, Array]:
    column, classes = table.column(name), problem.plan.classes
    codes = missing_codes(column, reading_of(problem.table).not_missing) if classes is None else []
    rows, truth = truth_like(column, classes, [*problem.target.codes, *codes])
    if len(rows) < 2:
        raise InputError(f'the test rows need 2 or more cells in "{column.name}"')
    if classes is None:
        return rows, truth
    if len(unseen := rows[truth < 0]):
        fault = f'no training row has the class "{value_text(column[int(unseen[0])])}"'
        raise CellError(column.name, int(unseen[0]), fault)
    return rows, classes[truth]
