"""The encoder that a ``TableModel`` puts before boosted trees."""

from typing import Any, Self

from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manifit._core.candidate import TEXT_COMPONENTS
from manifit._core.estimator import Estimator
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix
from manifit._runtime.arrays import Matrix, MatrixLike
from manifit._table.encode.base import ColumnEncoder, EncoderSettings
from manifit._table.encode.by_column import fit_encoders, refuse_types_for_matrix, scaled_encoders
from manifit._table.encode.encoder import compact
from manifit._table.encode.filling import filled_numbers, sources_of, unfilled
from manifit._table.encode.new_columns import NewColumns
from manifit._table.encode.notes import column_notes, missing_notes
from manifit._table.encode.scaling import Group, Scaling, extremes, groups_of
from manifit._table.frames import as_frame, is_frame
from manifit._trees.features import Inputs
from manifit._trees.inputs import table_inputs


class TreeEncoder(TransformerMixin, Estimator):
    """Give the trees numbers that keep their missing values, and a code for each level.

    The parameters, ``kinds_`` and ``notes_`` are those of :class:`TableEncoder`. Like that, it
    warns of new values that lie far outside the fitted range.
    """

    _stored = stored(
        "kinds_", "notes_", column_encoders="_encoders", gap_values="_means", scaling="_ranges"
    )
    _takes_sparse = False

    def __init__(
        self,
        *,
        types: dict[str, str] | None = None,
        dates: str | None = None,
        text_model: str | None = None,
        min_frequency: int = 1,
    ) -> None:
        self.types = types
        self.dates = dates
        self.text_model = text_model
        self.min_frequency = min_frequency

    @all_or_nothing
    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn each category's levels, and the range of the numbers."""
        self.kinds_: dict[str, str] = {}
        self.notes_: list[str] = []
        self._encoders: list[ColumnEncoder] = []
        if not is_frame(X):
            refuse_types_for_matrix(self.types)
            matrix, whole = check_matrix(compact(X), self), Group(slice(None), may_share_unit=True)
            self._ranges, self.notes_ = Scaling.of(matrix, extremes(matrix), [whole], "none")
            return self
        columns = as_frame(X).to_dict()
        settings = EncoderSettings.unpooled(self.dates)._replace(
            min_frequency=self.min_frequency,
            text_model=self.text_model,
            text_components=TEXT_COMPONENTS,
        )
        self.kinds_, self._encoders = fit_encoders(columns, self.types, settings)
        numeric = scaled_encoders(self._encoders)
        numbers, groups = filled_numbers(columns, numeric, None), groups_of(numeric, self.kinds_)
        self._means = numbers.fill_values
        self._ranges, self.notes_ = Scaling.of(numbers.matrix, numbers.ends, groups, "none")
        self.notes_ += missing_notes(numbers.missing_cells, sources_of(numeric), were_filled=False)
        self.notes_ += column_notes(self._encoders, columns, encoded=False)
        return self

    def fit_transform(self, X: MatrixLike, y: Any = None) -> Inputs | Matrix:
        """Fit, and encode the same rows, whose range needs no check."""
        if not self.fit(X).kinds_:
            return check_matrix(compact(X))
        return table_inputs(as_frame(X).to_dict(), self._encoders)

    def transform(self, X: MatrixLike) -> Inputs | Matrix:
        """Return what the trees take: a matrix as it is, or else a table's numbers and codes."""
        check_is_fitted(self)
        if not self.kinds_:
            matrix = check_matrix(compact(X), self, reset=False)
            self._ranges.warn_if_far(matrix, extremes(matrix), range(matrix.shape[1]))
            return matrix
        columns = NewColumns.of(X, self.kinds_)
        numbers = columns.numbers(numeric := scaled_encoders(self._encoders), self._means)
        self._ranges.warn_if_far(numbers.matrix, numbers.ends, sources_of(numeric))
        if numeric == self._encoders and not numbers.missing_cells:  # Nothing has been filled in.
            return Inputs(numbers.matrix, [], self._encoders)
        return table_inputs(columns, self._encoders, unfilled(numbers, numeric))
