"""Least squares and logistic regression.

The data are F60, except in the rows that name the diamonds, from Rdatasets. There the class is a
stone's clarity, numbers are standardised, and words become indicators. Logistic regression has C =
1, and the peers may take 600 iterations. The objectives are recomputed in NumPy, and the optimum is
a lower bound from strong convexity. The coefficients of least squares must agree with
scikit-learn's within 1e-8.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearnex import linear_model as intelex

import manifit
from benchmarks.data import fashion, r_arrays
from benchmarks.measure import Row, speed, timed, timed_peer

PEERS = ["scikit-learn", "scikit-learn-intelex", "rdatasets"]


def objective(model, X: np.ndarray, y: np.ndarray) -> float:
    """Return the mean log loss with the penalty of C = 1, in float64."""
    coef = model.coef_.astype(float)
    scores = X @ coef.T + model.intercept_
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    return losses.mean() + (coef**2).sum() / (2 * len(y))


def least_squares(X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    manifit.LinearRegression().fit(X, y)  # compiles
    seconds, ours = timed(lambda: manifit.LinearRegression().fit(X, y))
    peer_seconds, theirs = timed(lambda: linear_model.LinearRegression().fit(X, y))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    yield speed("least squares, float64", seconds, "scikit-learn", peer_seconds)
    peer_seconds = timed(lambda: intelex.LinearRegression().fit(X, y))[0]
    yield speed("least squares, float64", seconds, "intelex", peer_seconds)


def logistic_peers(X: np.ndarray, y: np.ndarray) -> dict[str, tuple[float, float]]:
    """Return each peer's seconds, and the objective that it reaches."""
    found = {}
    for peer, module in (("intelex", intelex), ("scikit-learn", linear_model)):
        seconds, model = timed_peer(partial(module.LogisticRegression(max_iter=600).fit, X, y))
        found[peer] = seconds, objective(model, X, y)
    return found


def objectives(ours: float, theirs: float) -> Row:
    return Row("… its objective", f"{ours:.7f}", f"{theirs:.7f}", f"{ours / theirs - 1:+.0e}")


def logistic_on_images(X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    wide, peers = X.astype(np.float64), logistic_peers(X, y)

    def time_to(goal: float) -> float:
        for steps in range(20, 1000, 5):
            model = manifit.LogisticRegression(max_iter=steps).fit(X, y)
            if objective(model, wide, y) <= goal:
                return timed(partial(model.fit, X, y))[0]
            if model.certificate_.converged:
                break
        return np.nan  # The peer went further than our default tolerance does.

    for peer, (peer_seconds, goal) in peers.items():
        work = f"logistic, to the objective of the peer's 600 iterations ({goal:.5f})"
        yield speed(work, time_to(goal), peer, peer_seconds)
    seconds, ours = timed(lambda: manifit.LogisticRegression().fit(X, y))
    reached = objective(ours, wide, y)
    for peer, (peer_seconds, goal) in peers.items():
        yield speed("logistic, the default fit", seconds, f"{peer}'s 600 iterations", peer_seconds)
        yield objectives(reached, goal)
    # Strong convexity bounds the optimum from below: f* ≥ f - |∇f|² / 2λ, with λ = 1 / n.
    tight = manifit.LogisticRegression(tol=1e-7).fit(X, y)
    slopes = tight.predict_proba(X) - np.eye(10)[y]
    gradient = (slopes.T @ wide + tight.coef_) / len(y)
    optimum = objective(tight, wide, y) - (gradient**2).sum() * len(y) / 2
    figures = f"{reached:.7f}", f"optimum {optimum:.7f}", f"{reached / optimum - 1:+.5%}"
    yield Row("… its distance from the optimum", *figures)


def logistic_on_diamonds() -> Iterator[Row]:
    X, clarity = r_arrays("ggplot2", "diamonds", "clarity", 60_000)
    y = np.unique(clarity, return_inverse=True)[1]
    manifit.LogisticRegression().fit(X, y)  # compiles
    seconds, ours = timed(lambda: manifit.LogisticRegression().fit(X, y))
    work = f"logistic, the default fit to diamonds, {len(X):,} × {X.shape[1]}, 8 classes"
    for peer, (peer_seconds, goal) in logistic_peers(X, y).items():
        yield speed(work, seconds, peer, peer_seconds)
        yield objectives(objective(ours, X, y), goal)


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)  # Both sides are cut short on purpose.
    X, y = fashion()
    yield from least_squares(X.astype(np.float64), y)
    yield from logistic_on_images(X, y)
    yield from logistic_on_diamonds()
