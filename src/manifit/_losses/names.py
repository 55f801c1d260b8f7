"""The names that the parameter ``loss`` of trees, networks and kernel machines takes."""

import math
from numbers import Real
from typing import Any

from manifit._losses.base import Loss
from manifit._losses.regression import Huber, Quantile, Squared
from manifit._losses.tweedie import Tweedie
from manifit._runtime.errors import InputError, unknown_name

# Each takes the estimator's parameters ``quantile``, ``power`` and ``delta``.
LOSSES: dict[str, Any] = {
    "squared_error": lambda quantile, power, delta: Squared(),
    "absolute_error": lambda quantile, power, delta: Quantile(delta),
    "huber": lambda quantile, power, delta: Huber(delta),
    "quantile": lambda quantile, power, delta: Quantile(delta, check_quantile(quantile)),
    "poisson": lambda quantile, power, delta: Tweedie(1.0),
    "gamma": lambda quantile, power, delta: Tweedie(2.0),
    "tweedie": lambda quantile, power, delta: Tweedie(_checked_power(power)),
}
LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")

LOSS_DOCS = """
Parameters
----------
loss : str, default="squared_error"
    ``"squared_error"`` predicts the mean, ``"absolute_error"`` the median, and ``"quantile"`` a
    quantile. ``"huber"`` is squared for small errors and absolute for large ones. ``"poisson"``,
    ``"tweedie"`` and ``"gamma"`` are deviances with a log link, and predict a positive mean. They
    suit counts, amounts that may be zero, and positive amounts.
quantile : float, default=None
    For ``loss="quantile"``, the share of the targets that are to lie below their predictions.
power : float, default=1.5
    For ``loss="tweedie"``, the power of the mean in the variance, from 1 to 2.
delta : float, default=None
    The size of error, in the target's units, at which the Huber loss turns from squared to
    absolute. The absolute and the quantile loss are rounded off within it. By default it follows
    the spread of the errors.

Parameters of fit
-----------------
offset : array-like of shape (n_samples,), default=None
    A known part of each row's score, such as the logarithm of its time at risk under a log link.

Parameters of predict
---------------------
offset : array-like of shape (n_samples,), default=None
    As in :meth:`fit`. The default is zero, which gives the rate for one unit of exposure.
"""


def loss_of(model: Any) -> Loss:
    """Return the loss that an estimator's parameters name."""
    if not isinstance(model.loss, str) or model.loss not in LOSSES:
        raise unknown_name("loss", str(model.loss), LOSSES)
    if model.delta is not None and not (_is_number(model.delta) and 0 < model.delta < math.inf):
        raise InputError(f"delta must be a number above 0, or None, not {model.delta!r}")
    return LOSSES[model.loss](model.quantile, model.power, model.delta)


def parameters_for(loss: Loss) -> dict[str, Any]:
    """Return the parameters that name a loss, with any width left to the estimator."""
    if isinstance(loss, Quantile):
        is_median = loss.level == 0.5
        return (
            {"loss": "absolute_error"}
            if is_median
            else {"loss": "quantile", "quantile": loss.level}
        )
    if isinstance(loss, Tweedie):
        name = {1.0: "poisson", 2.0: "gamma"}.get(loss.power)
        return {"loss": name} if name else {"loss": "tweedie", "power": loss.power}
    return {"loss": "huber" if isinstance(loss, Huber) else "squared_error"}


def check_quantile(level: Any) -> float:
    """Return the level of a quantile, which must lie strictly between 0 and 1."""
    if not (_is_number(level) and 0 < level < 1):
        raise InputError(f"quantile must be between 0 and 1, such as 0.9, not {level!r}")
    return float(level)


def _checked_power(power: Any) -> float:
    if not (_is_number(power) and 1 <= power <= 2):
        raise InputError(f"power must be a number from 1 to 2, not {power!r}")
    return float(power)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
