"""The objectives of quantile and Huber regression, as scikit-learn defines them."""

import numpy as np


def objective(model, X, y, weight=None):
    """Return the objective that a fitted model has reached, whether it is ours or the peer's."""
    residuals = y - (X @ model.coef_.astype(float) + model.intercept_)
    weight = np.ones(len(y)) if weight is None else weight
    if hasattr(model, "quantile"):
        losses = np.maximum(model.quantile * residuals, (model.quantile - 1) * residuals)
        return np.average(losses, weights=weight) + model.alpha * np.abs(model.coef_).sum()
    sizes, epsilon = np.abs(residuals) / model.scale_, model.epsilon
    losses = np.where(sizes <= epsilon, sizes**2, 2 * epsilon * sizes - epsilon**2)
    return model.scale_ * weight @ (1 + losses) + model.alpha * model.coef_ @ model.coef_
