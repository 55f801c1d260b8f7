"""The encoder that a ``TableModel`` puts before a blend, whose members want different features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from manifit._core.estimator import Estimator
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._runtime.arrays import MatrixLike
from manifit._runtime.warning import recording
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.new_columns import NewColumns
from manifit._trees.encoder import TreeEncoder

# Each encoder comes after the names of the members that share it.
SharedEncoders = Sequence[tuple[Sequence[str], Any]]


@dataclass(frozen=True)
class MemberFeatures:
    """The same ``rows``, encoded for each member of a blend."""

    by_member: Mapping[str, Any]
    rows: int


class BlendEncoder(TransformerMixin, Estimator):
    """Encode the columns once for each of ``encoders``. The fitted ones are in ``encoders_``."""

    _stored = stored("encoders_")
    _takes_sparse = False

    def __init__(self, encoders: SharedEncoders = ()) -> None:
        self.encoders = encoders

    @classmethod
    def of_fitted(cls, by_member: Mapping[str, Any]) -> Self:
        """Join the members' encoders, which were fitted to the same rows. Equal ones merge."""
        shared: list[tuple[Any, Any]] = []
        for name, encoder in by_member.items():
            equal = [names for names, own in shared if own.get_params() == encoder.get_params()]
            if equal:
                equal[0].append(name)
            else:
                shared.append(([name], encoder))
        joined = cls([(names, clone(encoder)) for names, encoder in shared])
        joined.encoders_ = shared
        return joined

    @all_or_nothing
    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Fit each encoder."""
        self.encoders_ = [(names, clone(encoder).fit(X)) for names, encoder in self.encoders]
        return self

    def transform(self, X: MatrixLike) -> MemberFeatures:
        """Return each member's features."""
        check_is_fitted(self)
        with recording(passed_on=True):  # The encoders would each repeat a warning about the table.
            X = self.shared(X)
            encoded = [(names, encoder.transform(X)) for names, encoder in self.encoders_]
        by_member = {name: features for names, features in encoded for name in names}
        return MemberFeatures(by_member, encoded[0][1].shape[0])

    def shared(self, X: MatrixLike) -> MatrixLike:
        """Prepare a table's columns once, if all the encoders take them for the same kinds."""
        encoders = [encoder for _, encoder in self.encoders_]
        if not isinstance(X, pl.DataFrame) or not all(
            isinstance(own, TableEncoder | TreeEncoder) for own in encoders
        ):
            return X
        kinds = encoders[0].kinds_
        are_alike = kinds and all([*own.kinds_.items()] == [*kinds.items()] for own in encoders)
        return NewColumns(X, kinds) if are_alike else X

    def encoder_of(self, member: str) -> Any:
        """Return the fitted encoder of a member."""
        return next(encoder for names, encoder in self.encoders_ if member in names)

    @property
    def notes_(self) -> list[str]:
        """The notes of the encoder that changes the columns least, which has the fewest."""
        return min((encoder.notes_ for _, encoder in self.encoders_), key=len)


def features_of(X: Any, member: str) -> Any:
    """Return what a member takes of the rows that its blend was given."""
    return X.by_member[member] if isinstance(X, MemberFeatures) else X
