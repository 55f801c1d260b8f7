"""The cellular neural network of Chua and Yang (1988).

    dx/dt = -x + A ∗ y + B ∗ u + z,   with the output  y = clip(x, -1, 1)

Each pixel is a cell, u is the image, and the templates A and B weigh a cell's neighbours. Euler
steps run until no state moves faster than ``tol``.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import ndimage
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_number
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError, listing
from manifit._runtime.jit import kernel
from manifit._runtime.warning import warn

_ZEROS = [[0, 0, 0]] * 3
_DEFAULTS: dict[str, Any] = {"A": _ZEROS, "B": _ZEROS, "z": 0, "start": 0, "boundary": -1}
_TEMPLATES: dict[str, dict[str, Any]] = {
    "edges": {"A": [[2]], "B": [[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], "z": -1},
    "hole-filling": {"A": [[0, 1, 0], [1, 3, 1], [0, 1, 0]], "B": [[4]], "z": -1, "start": 1},
    "noise-removal": {"A": [[0, 1, 0], [1, 2, 1], [0, 1, 0]], "start": "input", "boundary": 0},
}
_MAX_TIME_STEP = 0.2


@shared_docs(UNSUPERVISED)
class CellularNetwork(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """A grid of cells, each joined only to its neighbours, that processes an image as it settles.

    An image runs from -1 for the background to +1 for an object, or from 0 to 1 if it has no
    negative value. It comes back on the same scale. There is nothing to fit.

    Parameters
    ----------
    template : {"edges", "hole-filling", "noise-removal"} or dict, default="edges"
        A built-in template, or a dict with any of these keys. ``"A"`` and ``"B"`` are the weights
        of the neighbours' outputs and inputs, each square and of odd size. ``"z"`` is the bias.
        ``"start"`` is the first state, as a number or ``"input"``. ``"boundary"`` is the value of
        the cells beyond the image. The boundary is -1 by default, and all the others are 0.
    image_shape : tuple of two ints or None, default=None
        The height and width of an image, if each row of X is one. With None, X is one image.
    binarize : float or None, default=None
        A threshold above which a value counts as an object. The rest is background.
    max_time : float or None, default=None
        The limit on simulated time. None means 100, and 10 more for each row and each column.
    tol : float, default=1e-4
        The cells have settled when no state changes faster than this.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of X, if ``fit`` was called.
    feature_names_in_

    References
    ----------
    Chua and Yang (1988). "Cellular neural networks: theory". IEEE Transactions on Circuits and
    Systems 35.

    Examples
    --------
    >>> from manifit import CellularNetwork
    >>> CellularNetwork("hole-filling").transform([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    array([[0., 1., 0.],
           [1., 1., 1.],
           [0., 1., 0.]])
    """

    _stored = stored()

    def __init__(
        self,
        template: str | Mapping[str, Any] = "edges",
        *,
        image_shape: tuple[int, int] | None = None,
        binarize: float | None = None,
        max_time: float | None = None,
        tol: float = 1e-4,
    ) -> None:
        self.template = template
        self.image_shape = image_shape
        self.binarize = binarize
        self.max_time = max_time
        self.tol = tol

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Check the template and the images. The network learns nothing from them.

        Parameters
        ----------
        X : array-like of shape (height, width) or (n_images, height * width)
            One image or, with ``image_shape``, an image in each row.
        """
        self._checked_template()
        self._images(check_matrix(X, self))
        return self

    @shared_docs(fit)
    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return the cells' outputs once they have settled.

        Returns
        -------
        ndarray
            The processed images, in the shape and on the scale of ``X``.
        """
        template = self._checked_template()
        X = check_matrix(X, None if self.image_shape is None else self, reset=False)
        images, signed = self._images(X)
        outputs = np.array([self._settle(image, template) for image in images]).reshape(X.shape)
        return outputs if signed else (outputs + 1) / 2

    def _checked_template(self) -> dict[str, Any]:
        """Check the parameters, and return the template with its defaults filled in."""
        if not isinstance(given := self.template, Mapping):
            check_choice("template", given, _TEMPLATES)
            given = _TEMPLATES[given]
        if unknown := [key for key in given if key not in _DEFAULTS]:
            raise InputError(f"a template has no {listing(unknown)}, only {listing([*_DEFAULTS])}")
        template = _DEFAULTS | dict(given)
        for name in "AB":
            shape = np.array(template[name], object).shape
            if len(shape) != 2 or shape[0] != shape[1] or shape[0] % 2 == 0:
                raise InputError(
                    f"the template's {name} must be square and of odd size, such as 3 × 3, "
                    f"not of shape {shape}"
                )
            template[name] = np.array(check_matrix(template[name], name=name), float)
        check_number("the template's z", template["z"], -np.inf)
        check_number("the template's boundary", template["boundary"], -np.inf)
        if str(template["start"]) != "input":
            check_number("the template's start", template["start"], -np.inf)
        check_number("tol", self.tol, above=True)
        check_number("max_time", self.max_time or 0)
        return template

    def _images(self, X: Any) -> tuple[Array, bool]:
        """Return the images on the scale from -1 to +1, and whether ``X`` was on that scale."""
        X = dense(X).astype(float)
        if self.binarize is not None:
            check_number("binarize", self.binarize, -np.inf)
            X = (self.binarize < X).astype(float)
        if np.abs(X).max() > 1:
            raise InputError(
                f"an image must run from -1 or 0 to 1, not from {X.min():g} to {X.max():g}; "
                "scale it, or pass a threshold as binarize"
            )
        signed = bool(X.min() < 0)
        try:
            height, width = X.shape if self.image_shape is None else self.image_shape
            X = X.reshape(1 if self.image_shape is None else len(X), height, width)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"image_shape={self.image_shape} does not fit rows of {X.shape[1]:,} values"
            ) from error
        return (X if signed else 2 * X - 1), signed

    def _settle(self, image: Array, template: dict[str, Any]) -> Array:
        """Integrate one image's cells until they settle, and return their outputs."""
        A, B, boundary = template["A"], template["B"], float(template["boundary"])
        drive = ndimage.correlate(image, B, mode="constant", cval=boundary) + template["z"]
        from_input = str(template["start"]) == "input"
        state = image.copy() if from_input else np.full_like(image, template["start"])
        outputs = np.pad(state.clip(-1, 1), len(A) // 2, constant_values=boundary)
        # Longer steps could oscillate where the differential equation does not.
        step = min(_MAX_TIME_STEP, 1 / (1 + np.abs(A).sum()))
        time = 100 + 10 * sum(image.shape) if self.max_time is None else self.max_time
        n_steps = int(np.ceil(time / step))
        steps_per_call = (1 << 24) // image.size + 1  # Between calls, the work can be interrupted.
        for done in range(0, n_steps, steps_per_call):
            count = min(steps_per_call, n_steps - done)
            if _euler_steps(A, drive, step, count, float(self.tol), state, outputs):
                break
        else:
            warn(f"the cells had not settled by time {time:g}; raise max_time", ConvergenceWarning)
        return state.clip(-1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


@kernel(allocates=True)
def _euler_steps(
    A: Array, drive: Array, step: float, count: int, tol: float, state: Array, outputs: Array
) -> bool:
    """Take up to ``count`` steps in place, and return whether the cells settled.

    ``drive`` is the constant term, ``B ∗ u + z``. ``outputs`` has a border of boundary cells.
    """
    height, width = state.shape
    radius = len(A) // 2
    derivative = np.empty(width)
    for _ in range(count):
        moving = False
        for i in range(height):
            for j in range(width):
                derivative[j] = drive[i, j] - state[i, j]
            for a in range(len(A)):
                for b in range(len(A)):
                    neighbours, weight = outputs[i + a, b:], A[a, b]
                    if weight:
                        for j in range(width):
                            derivative[j] += weight * neighbours[j]
            for j in range(width):
                state[i, j] += step * derivative[j]
                moving |= abs(derivative[j]) > tol
        for i in range(height):
            inside = outputs[i + radius, radius:]
            for j in range(width):
                inside[j] = min(max(state[i, j], -1.0), 1.0)
        if not moving:
            return True
    return False
