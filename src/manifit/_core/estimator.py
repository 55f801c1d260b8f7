"""The base of every estimator: what it declares to model files, commands and figures."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from manifit._core.certificate import certify
from manifit._core.charts import Figure
from manifit._core.stored import Fields
from manifit._runtime.arrays import Array, MatrixLike


class Estimator(BaseEstimator):
    """A subclass overrides what applies to it. The methods that describe a fit need one."""

    # Its fitted attributes, which a model file holds beside its parameters and input columns.
    _stored: ClassVar[Fields] = {}
    # Attributes that sum up what the fit chose, such as "alpha_".
    _reported: ClassVar[tuple[str, ...]] = ()
    # Whether ``fit`` takes its data as ``Rows``, and so leaves Dask's blocks where they are.
    _fits_by_block: ClassVar[bool] = False
    # Whether scikit-learn is told that X may be sparse.
    _takes_sparse: ClassVar[bool] = True
    # Parameters whose value "precomputed" makes X a matrix between pairs of rows.
    _pairwise_parameters: ClassVar[tuple[str, ...]] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        values = [getattr(self, name) for name in self._pairwise_parameters]
        tags.input_tags.pairwise = "precomputed" in values
        return tags

    def _set_certificate(
        self, kind: str, value: float, tolerance: float, n_iter: int, remedy: str
    ) -> None:
        """Store the fit's certificate, and warn with the ``remedy`` if it has not converged."""
        self.certificate_ = certify(self, kind, value, tolerance, n_iter, remedy)

    def _is_fitted(self) -> bool:
        return not vars(self).keys().isdisjoint(["n_features_in_", *self._stored.values()])

    def _output_facts(self) -> list[str]:
        """Return lines that say what the estimator gives."""
        return []

    def _findings(self) -> list[str]:
        """Return short phrases on what the fit chose, and how well it converged."""
        values = {name.strip("_"): np.ravel(getattr(self, name))[0] for name in self._reported}
        findings = [
            f"{name} {_short(value)}" for name, value in values.items() if value is not None
        ]
        return [*findings, str(self.certificate_)] if "certificate_" in self._stored else findings

    def _figure(self) -> Figure | None:
        """Return what ``manifit.plot`` draws, or None if there is nothing to draw."""
        return None

    def _extra_columns(self, X: MatrixLike) -> dict[str, Array]:
        """Return what ``manifit predict`` writes after the predictions or the coordinates."""
        return {}


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An estimator that makes new features, named after its class, and keeps float32 in float32."""

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _short(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"
