"""What a ``TableModel`` and a ``TableMap`` share: their way in, and their fitted steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from manifit._core.estimator import Estimator
from manifit._core.stored import stored
from manifit._selection.blend.base import Blend
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.log_target import LogTargetRegressor
from manifit._table.encode.base import ColumnEncoder
from manifit._table.in_memory import listed_if_record
from manifit._table.kinds import CODE, IGNORED, NUMBER
from manifit._table.read.options import Options
from manifit._table.read.sources import as_table
from manifit._table.reading import Reading
from manifit._table.schema import Schema
from manifit._table.table import Table, naming_places, with_features

ROWS = """
Parameters
----------
X : path, Table, data frame, AnnData, array, sparse matrix, dict or list of dicts
    The rows. New ones are read as the training rows were, and their columns are found by name.
"""


class TableEstimator(Estimator):
    """Takes a table through ``reading_``, ``schema_``, ``encoder_`` and ``estimator_``."""

    _stored = stored("reading_", "schema_", "encoder_", "estimator_", "notes_")
    _last_step: str  # its name in ``steps``

    reading_: Reading
    schema_: Schema
    encoder_: Any
    estimator_: Any
    notes_: list[str]
    features: Sequence[str] | None
    reading: Reading | None

    def _training_table(self, data: Any) -> Table:
        """Return the rows to fit to, read as the parameters say."""
        table = as_table(data, Options().following(self.reading or Reading()))
        has_names = bool(table.frame.width or table._matrix_columns)
        return with_features(table, self.features) if has_names and self.features else table

    @classmethod
    def _around(cls, model: Any) -> Any:
        """Return a fitted estimator or pipeline in this form, with only the parts that it has."""
        *transformers, last = steps = steps_of(model)
        if isinstance(last, cls) and not transformers:
            return last
        around = cls()
        around._keep(Reading(), schema_of(steps[0]), as_encoder(transformers), last)
        return around

    def _keep(self, reading: Reading, schema: Schema, encoder: Any, estimator: Any) -> None:
        """Store the fitted parts, and scikit-learn's record of the input."""
        self.reading_ = reading.filled_from(self.reading or Reading())
        self.encoder_, self.estimator_ = encoder, estimator
        self.schema_ = schema.with_levels([*column_encoders(encoder), *column_encoders(estimator)])
        self.notes_ = [*getattr(steps_of(encoder, estimator)[0], "notes_", ())]
        if width := len(schema.kinds) or schema.width:
            self.n_features_in_ = width
        if schema.kinds:
            self.feature_names_in_ = np.array([*schema.kinds], object)

    def _read(self, data: Any) -> Table:
        """Return new rows as a table, read as the training rows were."""
        check_is_fitted(self)
        self.schema_.warn_of_absent_keys(data)
        return as_table(listed_if_record(data), self._following(Options()))

    def _following(self, options: Options) -> Options:
        """Return these options for new rows, with how the training rows were read."""
        # Genes that were picked out of more had been normalised among all of those.
        genes = () if self.features else self.schema_.names or ()
        return replace(options.following(self.reading_), genes=genes)

    def _features(self, data: Any) -> Any:
        """Return what the estimator takes of some new rows."""
        table = self._read(data)
        with naming_places(table):
            return self._encoded(self.schema_.align(table))

    def _encoded(self, X: Any) -> Any:
        """Return what the estimator takes of rows that the schema has aligned."""
        return self.encoder_.transform(X)

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """The fitted encoder and estimator with their names, as in a ``Pipeline``."""
        encoder = self.encoder_
        first = encoder.steps if isinstance(encoder, Pipeline) else [("encode", encoder)]
        return [*first, (self._last_step, self.estimator_)]

    @property
    def named_steps(self) -> dict[str, Any]:
        """Those steps by their names."""
        return Bunch(**dict(self.steps))

    def __getitem__(self, key: int | str | slice) -> Any:
        check_is_fitted(self)
        return Pipeline(self.steps)[key]

    def __len__(self) -> int:
        return len(self.steps) if self._is_fitted() else 2

    def __iter__(self) -> Iterator[Any]:
        return (step for _, step in self.steps)

    def _rows_held(self) -> list[str]:
        """Return phrases for what it holds of the training rows, beyond what its steps do."""
        return []

    def _figure(self) -> Any:
        return self.estimator_._figure()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, sparse=True, allow_nan=True, string=True)
        return tags


def steps_of(*models: Any) -> list[Any]:
    """Return the models as one flat list of steps, without any that do nothing."""
    steps = []
    for model in models:
        if isinstance(model, Pipeline):
            steps += steps_of(*(step for _, step in model.steps))
        elif model is not None and not isinstance(model, str):
            steps.append(model)
    return steps


def as_encoder(steps: list[Any]) -> Any:
    """Return the steps before an estimator as one. With none, the columns are its features."""
    if len(steps) == 1:
        return steps[0]
    return Pipeline([(f"step_{at}", own) for at, own in enumerate(steps or ["passthrough"], 1)])


def nested_steps(model: Any) -> Iterator[Any]:
    """Yield every fitted step within a model, a blend's members and their encoders included."""
    for step in steps_of(model):
        yield step
        if isinstance(step, BlendEncoder):
            inner = [encoder for _, encoder in step.encoders_]
        elif isinstance(step, TableEstimator):
            inner = [step.encoder_, step.estimator_]
        elif isinstance(step, LogTargetRegressor):
            inner = [step.estimator_]
        else:
            inner = [*step.estimators_.values()] if isinstance(step, Blend) else []
        for own in inner:
            yield from nested_steps(own)


def column_encoders(model: Any) -> list[ColumnEncoder]:
    """Return the encoders of single columns, wherever a fitted model holds them."""
    return [own for step in nested_steps(model) for own in getattr(step, "_encoders", ())]


def schema_of(first: Any) -> Schema:
    """Return the schema of a pipeline or an estimator that the caller fitted, by its first step."""
    if isinstance(first, TableEstimator):
        return first.schema_
    if kinds := getattr(first, "kinds_", None):
        return Schema(kinds)
    if (names := getattr(first, "feature_names_in_", None)) is None:
        width, variables = (getattr(first, own, None) for own in ("n_features_in_", "_variables"))
        return Schema(width=width, names=variables)
    encoded = {own.name: own.kind for own in column_encoders(first)}
    # Another library's step gets its columns just as they are written, as a code does.
    others = IGNORED if encoded else NUMBER if isinstance(first, Estimator) else CODE
    return Schema(dict.fromkeys(names, others) | encoded)
