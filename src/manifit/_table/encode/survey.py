"""A job's first pass over a table, which decides the kinds of its columns once and for all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.validation import check_matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller, option
from manifit._table.encode.by_column import named_types, refuse_types_for_matrix
from manifit._table.encode.encoder import TableEncoder
from manifit._table.frames import frame_of
from manifit._table.kinds import set_aside
from manifit._table.schema import Schema
from manifit._table.table import Table, naming_places, reading_of

# With more columns than this and than values, as from hashed words, most of them are empty.
_MANY_COLUMNS = 50_000


class Survey(NamedTuple):
    """The used ``columns`` or else the matrix, and an ``encoder`` with its ``features``."""

    schema: Schema
    columns: Any
    encoder: TableEncoder
    features: Any
    set_aside: list[str]  # notes on the columns that are not used


def survey_of(
    table: Table, without: Sequence[str], types: Mapping[str, str] | None, **parameters: Any
) -> Survey:
    """Fit an encoder with these ``parameters``, and name any bad cell by its place."""
    X = table.features(without)
    if not isinstance(X, pl.DataFrame):
        refuse_types_for_matrix(types)
    kinds = {table.column(name).name: kind for name, kind in named_types(types).items()}
    if unused := [name for name in kinds if name not in X.columns]:
        fault = f"{by_caller('types=', '--type')} is for features, and not {listing(unused)}"
        raise InputError(f"{fault}; a target has {option('task')}")
    if sparse.issparse(X) and X.shape[1] > max(_MANY_COLUMNS, X.nnz):
        parameters["drop_empty"] = True
    encoder = TableEncoder(types=kinds or None, dates=reading_of(table).dates, **parameters)
    with naming_places(table):
        features = encoder.fit_transform(X)
    if not encoder.kinds_:
        X, names = X if X.dtype.kind in "biuf" else check_matrix(X), table._matrix_columns
        means = None if names is None else np.ravel(X.mean(axis=0, dtype=float))
        return Survey(Schema(width=X.shape[1], names=names, means=means), X, encoder, features, [])
    schema, given = Schema(encoder.kinds_).with_levels(encoder._encoders), X.to_dict()
    used = frame_of([given[name] for name in schema.columns])
    return Survey(schema, used, encoder, features, set_aside(schema.kinds, given))
