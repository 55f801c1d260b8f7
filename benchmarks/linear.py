"""Least squares and logistic regression on F60."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import manifit
from benchmarks.data import fashion
from benchmarks.measure import Row, speed, timed

PEERS = ["scikit-learn", "scikit-learn-intelex"]


def run() -> Iterator[Row]:
    from sklearnex import linear_model as intelex

    warnings.simplefilter("ignore", ConvergenceWarning)  # Both sides are cut short on purpose.
    X, y = fashion()
    wide = X.astype(np.float64)

    def objective(model) -> float:
        coef = model.coef_.astype(float)
        scores = wide @ coef.T + model.intercept_
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return losses.mean() + (coef**2).sum() / (2 * len(y))

    manifit.LinearRegression().fit(wide, y)  # compiles
    seconds, ours = timed(lambda: manifit.LinearRegression().fit(wide, y))
    peer_seconds, theirs = timed(lambda: linear_model.LinearRegression().fit(wide, y))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    yield speed("least squares, float64", seconds, "scikit-learn", peer_seconds, 5)
    peer_seconds = timed(lambda: intelex.LinearRegression().fit(wide, y))[0]
    yield speed("least squares, float64", seconds, "intelex", peer_seconds, 1)

    def time_to(goal: float) -> float:
        fits = (manifit.LogisticRegression(max_iter=steps).fit(X, y) for steps in count(20, 5))
        enough = next(model for model in fits if objective(model) <= goal)
        return timed(lambda: enough.fit(X, y))[0]

    peers_seconds = {}
    for peer, module, target in (("intelex", intelex, 5), ("scikit-learn", linear_model, 20)):
        peer_seconds, theirs = timed(partial(module.LogisticRegression(max_iter=600).fit, X, y))
        peers_seconds[peer] = peer_seconds
        goal = objective(theirs)
        work = f"logistic, to the objective of the peer's 600 iterations ({goal:.5f})"
        yield speed(work, time_to(goal), peer, peer_seconds, target)

    seconds, ours = timed(lambda: manifit.LogisticRegression().fit(X, y))
    for peer, peer_seconds in peers_seconds.items():
        name, goal = f"{peer}'s 600 iterations", 25 if peer == "scikit-learn" else None
        yield speed("logistic, the default fit", seconds, name, peer_seconds, goal)
    # Strong convexity bounds the optimum from below: f* ≥ f - |∇f|² / 2λ, with λ = 1 / n.
    tight = manifit.LogisticRegression(tol=1e-7).fit(X, y)
    slopes = tight.predict_proba(X) - np.eye(10)[y]
    gradient = (slopes.T @ wide + tight.coef_) / len(y)
    optimum = objective(tight) - (gradient**2).sum() * len(y) / 2
    excess = objective(ours) / optimum - 1
    found = f"{objective(ours):.7f}", f"optimum {optimum:.7f}", f"{excess:+.5%}"
    yield Row("… its objective", *found, "+0.1%", excess <= 1e-3)
