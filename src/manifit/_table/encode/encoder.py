"""From a table to a matrix of features: each column's encoder, and then what they all share."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import lazy_beside_lazy_y, row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_number, in_memory
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError, counted
from manifit._runtime.memory import require_memory
from manifit._table import kinds
from manifit._table.dates import ORDERS
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.blocks import dense_features, with_texts
from manifit._table.encode.by_column import (
    Columns,
    fit_indexed,
    indexed_columns,
    no_text_error,
    refuse_types_for_matrix,
    scaled_encoders,
)
from manifit._table.encode.categories import MAX_LEVELS, CategoryEncoder
from manifit._table.encode.extras import MAX_PIECES, Extras, missing_to_flag
from manifit._table.encode.filling import Numbers, filled_numbers, sources_of
from manifit._table.encode.limits import fit_limits
from manifit._table.encode.new_columns import NewColumns
from manifit._table.encode.notes import column_notes, extra_notes, missing_notes
from manifit._table.encode.powers import MAX_DEGREE, product_names, product_terms
from manifit._table.encode.prose import SentenceEncoder
from manifit._table.encode.scaling import Group, Scaling, extremes, groups_of
from manifit._table.encode.words import WordEncoder
from manifit._table.frames import as_frame, is_frame, workable
from manifit._table.leaks import warn_of_leaks
from manifit._table.names import unused_name

_MAX_TEXT_COMPONENTS = 1000


@shared_docs()
class TableEncoder(TransformerMixin, Estimator):
    """Turn a table into numbers: scale, fill missing values, and give each level a column.

    Constants, identifiers and free text are set aside, but free text is used if it is all that
    there is. ``notes_`` says what was decided.
    A matrix is taken as all numbers. It must be finite, and if it is sparse it stays so.

    Parameters
    ----------
    scale : {"auto", "columns", "common", "none"}, default="auto"
        ``"columns"`` standardises each numeric column. ``"common"`` divides all by one number,
        which suits pixels and principal components. ``"auto"`` takes that for a matrix, a column
        of vectors, or ten or more columns whose names differ only by a number, unless their spreads
        are far apart.
    types : dict, default=None
        The kinds of some columns by name, in place of the guess: ``"number"``, ``"category"``,
        ``"code"``, ``"boolean"``, ``"date"``, ``"vector"``, ``"text"`` or ``"ignore"``. A code is
        a category whose levels are all kept apart, exactly as they are written. A text becomes
        TF-IDF of its words and pairs of words, which makes all the features sparse.
    dates : {"day-first", "month-first"}, default=None
        How to read dates in text such as 01/02/2024, where no cell of the column settles it.
    drop_first : bool, default=False
        Whether to leave out each category's commonest level, as an unpenalised model needs.
    max_categories : int, default=50
        The most features for one category, up to 10,000. Rarer levels share the last.
    degree : int, default=1
        Add the products of the numeric columns up to this degree. They are formed after scaling
        and then standardised, unless ``scale`` is ``"none"``.
    keep_names : bool, default=False
        Whether to turn a table into a Polars frame, so that the next step can name the features.
        Sparse features stay a sparse matrix.
    drop_empty : bool, default=False
        Whether to leave out the columns of a sparse matrix in which no training row has a value.
    flag_gaps : bool, default=False
        Whether a number with five missing values or more also gets a feature that marks them.
    pieces : int, default=0
        Also cut each numeric column at its quantiles into this many pieces, up to 64, each with a
        feature that rises across it. That helps networks and kernels, above all on skewed columns.
    clip : bool, default=False
        Whether to clip a number that lies well beyond its column's tail, as a typing error does.
        That keeps networks and kernels from wild answers. It needs 100 rows, and spares dates.
    float32 : bool, default=False
        Whether the features are always float32, in which networks and kernels are faster.
    text_model : str, default=None
        A pretrained sentence model that embeds the texts, in place of TF-IDF. It is a folder, or a
        name on the Hugging Face hub, which only ``fit`` downloads. It needs ``manifit[text]``.
    text_components : int, default=0
        Reduce each text's TF-IDF to at most this many dense components, up to 1,000. That suits
        maps, networks and kernels.
    min_frequency : int, default=None
        No level, word or end of a piece that fewer rows share is kept. By default a level is
        pooled if it has under three rows and under 2% of the rows, and every word is kept.

    Attributes
    ----------
    kinds_ : dict
        What each column was taken for.
    notes_ : list of str
        Those decisions, and all that was assumed or merged, in a few lines.

    Examples
    --------
    >>> import polars as pl
    >>> from manifit import TableEncoder
    >>> frame = pl.DataFrame({"age": [20, None, 40], "town": ["Ely", "Rye", "ely"]})
    >>> TableEncoder(scale="none").fit_transform(frame)
    array([[20.,  1.,  0.],
           [30.,  0.,  1.],
           [40.,  1.,  0.]])
    """

    _stored = stored(
        "kinds_",
        "notes_",
        column_encoders="_encoders",
        gap_values="_fill_values",
        scaling="_scaling",
        kept_columns="_kept_columns",
        extra_features="_extras",
        limits="_limits",
    )
    _kept_columns: Array | None = None  # of a matrix, if it has lost its empty ones
    _extras: Extras | None = None
    _limits: Array | None = None

    def __init__(
        self,
        *,
        scale: str = "auto",
        types: dict[str, str] | None = None,
        dates: str | None = None,
        drop_first: bool = False,
        max_categories: int = 50,
        degree: int = 1,
        keep_names: bool = False,
        drop_empty: bool = False,
        flag_gaps: bool = False,
        pieces: int = 0,
        clip: bool = False,
        float32: bool = False,
        text_model: str | None = None,
        text_components: int = 0,
        min_frequency: int | None = None,
    ) -> None:
        self.scale = scale
        self.types = types
        self.dates = dates
        self.drop_first = drop_first
        self.max_categories = max_categories
        self.degree = degree
        self.keep_names = keep_names
        self.drop_empty = drop_empty
        self.flag_gaps = flag_gaps
        self.pieces = pieces
        self.clip = clip
        self.float32 = float32
        self.text_model = text_model
        self.text_components = text_components
        self.min_frequency = min_frequency

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Decide each column's kind, and learn its scale or its levels.

        Parameters
        ----------
        X : data frame, dict of columns, array or sparse matrix
            The training rows. A frame may hold text, dates and missing values.
        y : array of shape (n_rows,), default=None
            The target. It serves only to warn of a column that gives it away.
        """
        self._fit(X, y)
        return self

    @lazy_beside_lazy_y
    @all_or_nothing
    def fit_transform(self, X: MatrixLike, y: ArrayLike | None = None) -> Matrix:
        """Fit the encoder, and return what :meth:`transform` would, in one pass over the cells.

        Parameters
        ----------
        X, y
            As for :meth:`fit`.
        """
        return self._features(*self._fit(X, y, transforms=True))

    @row_by_row
    def transform(self, X: MatrixLike) -> Matrix:
        """Encode rows, and warn of unseen levels and of values far outside the fitted range.

        Parameters
        ----------
        X : data frame, dict of columns, array or sparse matrix
            A frame's columns are found by name, in any order. It may have others too.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_rows, n_features)
            The single numbers, the vectors, their products, each category's levels, the pieces,
            the flags of missing values, and then the texts.
        """
        check_is_fitted(self)
        if not self.kinds_:
            matrix = self._without_empty(check_matrix(compact(X), self, reset=False))
            numbers = Numbers(matrix, extremes(matrix), {})
            self._scaling.warn_if_far(matrix, numbers.ends, self._matrix_columns())
            return self._features(numbers, None)
        columns = NewColumns.of(X, self.kinds_)
        for encoder in self._texts():
            if isinstance(encoder, SentenceEncoder) and self.text_model != encoder.model:
                # The model has moved since the fit.
                encoder.load(str(self.text_model or encoder.model))
        numbers = self._numbers(columns, self._fill_values)
        self._scaling.warn_if_far(numbers.matrix, numbers.ends, self._numeric_sources())
        return self._features(numbers, columns)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return an array of distinct names, such as ``age``, ``sold:weekend`` or ``town=ely``.

        Parameters
        ----------
        input_features : array of str, default=None
            Names for the columns of a matrix. A table has its own.
        """
        check_is_fitted(self)
        if self.kinds_:
            wanted = [name for encoder in self._scaled() for name in encoder.feature_names()]
        elif input_features is None:
            wanted = [f"x{j}" for j in self._matrix_columns()]
        else:
            wanted = np.asarray(input_features)[self._matrix_columns()].tolist()
        extras = self._extras.names(wanted) if self._extras else []
        wanted += product_names(wanted, self._scaling.products)
        wanted += [name for encoder in self._unscaled() for name in encoder.feature_names()]
        texts = [name for encoder in self._texts() for name in encoder.feature_names()]
        names: dict[str, None] = {}
        for name in wanted + extras + texts:
            names[unused_name(name, names)] = None
        return np.array([*names], dtype=object)

    def _feature_sources(self) -> list[tuple[str, ...]]:
        """Return the column that each feature comes from, or for a product its columns."""
        numeric = (
            self._numeric_sources() or self.get_feature_names_out()[: len(self._scaling.scale)]
        )
        terms = product_terms([*numeric], self._scaling.products)
        levels = [(e.name,) for e in self._unscaled() for _ in e.feature_names()]
        extras = [(numeric[j],) for j in self._extras.sources()] if self._extras else []
        texts = [(name,) for name in sources_of(self._texts())]
        return [tuple(dict.fromkeys(term)) for term in terms] + levels + extras + texts

    def _fit(
        self, X: MatrixLike, y: ArrayLike | None, transforms: bool = False
    ) -> tuple[Numbers, Columns | None]:
        """Fit, and return the numeric features before scaling, with the columns of a table.

        If the caller ``transforms`` them next, the numbers may get room to be encoded in place.
        """
        self._check_parameters()
        self.kinds_: dict[str, str] = {}
        self.notes_: list[str] = []
        self._encoders: list[ColumnEncoder] = []
        if is_frame(X):
            return self._fit_table(as_frame(X), y, transforms)
        return self._fit_matrix(X), None

    def _check_parameters(self) -> None:
        check_choice("scale", self.scale, ("auto", "columns", "common", "none"))
        check_number("max_categories", self.max_categories, 2, MAX_LEVELS, integer=True)
        check_number("degree", self.degree, 1, MAX_DEGREE, integer=True)
        check_number("pieces", self.pieces, 0, MAX_PIECES, integer=True)
        check_number("text_components", self.text_components, 0, _MAX_TEXT_COMPONENTS, integer=True)
        if self.min_frequency is not None:
            check_number("min_frequency", self.min_frequency, 1, integer=True)
        if self.dates is not None:
            check_choice("order of dates", self.dates, ORDERS)

    def _fit_matrix(self, X: MatrixLike) -> Numbers:
        if self.text_model is not None:
            raise no_text_error()
        refuse_types_for_matrix(self.types)
        matrix = check_matrix(compact(X), self)
        if self.drop_empty and sparse.issparse(matrix) and matrix.nnz:
            self._kept_columns = np.unique(matrix.indices)
            empty = counted(matrix.shape[1] - len(self._kept_columns), "empty column")
            self.notes_.append(f"{empty} left out")
            matrix = self._without_empty(matrix)
        numbers = self._fit_limits(Numbers(matrix, extremes(matrix), {}))
        self._fit_scale(numbers, [Group(slice(None), may_share_unit=True)])
        self._fit_extras(numbers, None)
        return numbers

    def _fit_table(
        self, frame: pl.DataFrame, y: ArrayLike | None, transforms: bool
    ) -> tuple[Numbers, Columns]:
        given = frame.to_dict()
        columns = self._fit_columns(given)
        numbers = self._numbers(columns, None, self._room_for_levels() if transforms else None)
        numbers = self._fit_limits(numbers)
        self._fill_values = numbers.fill_values
        self._fit_scale(numbers, groups_of(self._scaled(), self.kinds_))
        self.notes_ += missing_notes(
            numbers.missing_cells, self._numeric_sources(), were_filled=True
        )
        self._fit_extras(numbers, columns)
        self.notes_ += column_notes(self._encoders, columns, encoded=True)
        self.notes_ += kinds.set_aside(self.kinds_, given)
        if y is not None and (target := np.asarray(in_memory(y, "y"))).shape == (frame.height,):
            warn_of_leaks(frame, self.kinds_, target, kinds.looks_like_classes(target))
        return numbers, columns

    def _matrix_columns(self) -> Any:
        """Return the place in the given matrix of each column that is used."""
        kept = self._kept_columns
        return range(self.n_features_in_) if kept is None else kept.tolist()

    def _without_empty(self, matrix: Matrix) -> Matrix:
        return matrix if self._kept_columns is None else matrix[:, self._kept_columns]

    def _fit_columns(self, columns: Columns) -> Columns:
        """Fit the columns' encoders, and return the columns with their categories indexed."""
        settings = EncoderSettings(
            self.dates,
            bool(self.drop_first),
            self.max_categories,
            self.min_frequency,
            self.text_model,
            self.text_components,
            every_term=True,
        )
        self.kinds_, self._encoders, columns = fit_indexed(columns, self.types, settings)
        self.n_features_in_ = len(columns)
        self.feature_names_in_ = np.array([*columns], dtype=object)
        return {**columns, **indexed_columns(columns, self.kinds_)}

    def _room_for_levels(self) -> int | None:
        """Count the levels' features, if only they will be added to the numbers once scaled."""
        if self.degree > 1 or self.pieces or self.flag_gaps or self.clip or self.float32:
            return None
        return len(sources_of(self._unscaled()))

    def _scaled(self) -> list[ColumnEncoder]:
        return scaled_encoders(self._encoders)

    def _unscaled(self) -> list[CategoryEncoder]:
        return [encoder for encoder in self._encoders if isinstance(encoder, CategoryEncoder)]

    def _texts(self) -> list[ColumnEncoder]:
        return [encoder for encoder in self._encoders if encoder.scaled is Scaled.BY_ROW]

    def _numeric_sources(self) -> list[str]:
        return sources_of(self._scaled())

    def _fit_limits(self, numbers: Numbers) -> Numbers:
        """Choose any limits, and return the numbers within them, with their ``ends`` unchanged."""
        if self.clip:
            are_dates = [self.kinds_[name] == kinds.DATE for name in self._numeric_sources()]
            self._limits = fit_limits(numbers.matrix, are_dates)
        if self._limits is None:
            return numbers
        matrix = numbers.matrix
        return numbers._replace(matrix=matrix.clip(*self._limits.astype(matrix.dtype)))

    def _fit_scale(self, numbers: Numbers, groups: list[Group]) -> None:
        matrix = numbers.matrix
        self._scaling, notes = Scaling.of(matrix, numbers.ends, groups, self.scale)
        if self.degree > 1 and groups:
            self._scaling = self._scaling.with_degree(matrix, self.degree, self.scale != "none")
            count = counted(len(self._scaling.products), "product")
            notes.append(f"{count} of them, up to degree {self.degree}")
        self.notes_ = notes + self.notes_

    def _numbers(
        self, columns: Columns, fill_values: Array | None, room: int | None = None
    ) -> Numbers:
        rows = len(next(iter(columns.values())))
        filled = [e for e in self._encoders if not isinstance(e, WordEncoder)]
        width = len(sources_of(filled)) + self.pieces * len(self._numeric_sources())
        require_memory(16 * rows * width, f"{rows:,} rows of {width:,} features")
        if isinstance(columns, NewColumns):
            return columns.numbers(self._scaled(), fill_values)
        return filled_numbers(columns, self._scaled(), fill_values, room)

    def _fit_extras(self, numbers: Numbers, columns: Columns | None) -> None:
        if not (self.pieces or (self.flag_gaps and numbers.missing_cells)):
            return
        if sparse.issparse(numbers.matrix):
            raise InputError("pieces would fill in sparse data; use pieces=0, or pass an array")
        flagged = []
        if self.flag_gaps and columns:
            shown = (workable(columns[e.name]).is_null().to_numpy() for e in self._unscaled())
            flagged = missing_to_flag(numbers.missing_cells, shown)
        self._extras = Extras.fit(numbers.matrix, self.pieces, flagged, self.min_frequency or 1)
        self.notes_ += extra_notes(self._extras, self._numeric_sources())

    def _features(self, numbers: Numbers, columns: Columns | None) -> Matrix:
        dtype = np.float32 if self.float32 else numbers.matrix.dtype
        if sparse.issparse(numbers.matrix) and self._limits is None and not self._extras:
            return self._scaling.apply(numbers.matrix).astype(dtype, copy=False)
        categories = [(own, columns[own.name]) for own in self._unscaled() if columns]
        features = dense_features(
            numbers, self._limits, self._scaling, categories, self._extras, dtype
        )
        if columns and self._texts():
            texts = (own.encode(columns[own.name]) for own in self._texts())
            features = with_texts(features, texts, is_scaled=self.scale != "none")
        if self.keep_names and columns is not None and not sparse.issparse(features):
            return pl.DataFrame(features, self.get_feature_names_out().tolist(), orient="row")
        return features

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def compact(X: MatrixLike) -> MatrixLike:
    """Return pixels and other small integers as float32, which holds them in half the memory."""
    small = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.dtype.itemsize <= 2
    return X.astype(np.float32) if small else X
