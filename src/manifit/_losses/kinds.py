"""The form in which a kernel takes a loss. It is apart from them, so that it needs no Numba."""

SQUARED, HUBER, QUANTILE, TWEEDIE, LOGISTIC, SOFTMAX = range(6)
# One of those kinds, then a quantile's level or a Tweedie power, and then any width.
KernelLoss = tuple[int, float, float]
