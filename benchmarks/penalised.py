"""Lasso paths, ridge and L1 logistic regression.

Every solver must reach a relative duality gap of 1e-6, recomputed in NumPy, at every alpha. A
peer's own tolerance is tightened tenfold at a time until it does, and it is stopped at 60 s, so a
ratio to that time is a lower bound. Past 3 s it runs once.

Paths have 100 alphas down to 1% of the largest, in float64 with no intercept; the wide one fits an
image from 5,000 others, and is the mean of three images. Most of the tall path's time goes to the
float64 Gram matrix. L1 logistic regression has no intercept, because LIBLINEAR would penalise it.
The documents' memory is one column-ordered copy of X, and vectors.
"""

import multiprocessing
import signal
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import adelie
import celer
import numpy as np
import skglm
from sklearn import linear_model

import manifit
from benchmarks.data import documents, fashion
from benchmarks.measure import Row, speed, timed
from tests.linear.gaps import lasso_gap, logistic_gap

PEERS = ["scikit-learn", "celer", "adelie", "skglm"]
GAP = 1e-6
PATIENCE = 60  # seconds, at which a solver is stopped


def to_the_gap(solve: Callable, gap_of: Callable, loosest: float) -> float:
    """The time of ``solve(tol)`` at the loosest tolerance whose answer closes the gap."""
    for tol in loosest / 10.0 ** np.arange(12):
        seconds, answer = timed(partial(solve, tol), runs=1)
        if gap_of(answer) <= GAP:
            return seconds if seconds > 3 else timed(partial(solve, tol))[0]
    raise RuntimeError("no tolerance closed the gap")


def within_patience(solve: Callable, gap_of: Callable, loosest: float) -> float:
    """``to_the_gap`` in a forked process, because nothing else stops a compiled loop."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def watched(tol: float):
        signal.alarm(PATIENCE)
        answer = solve(tol)
        signal.alarm(0)
        return answer

    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(to_the_gap(watched, gap_of, loosest))
    )
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError("the peer failed")
    return receiver.recv() if receiver.poll() else PATIENCE


def paths(name: str, X: np.ndarray, ys: list[np.ndarray], peers: list[str]) -> Iterator[Row]:
    seconds, *others = np.mean([path_times(X, y, peers) for y in ys], axis=0)
    for peer, theirs in zip(peers, others, strict=True):
        yield speed(f"lasso path, {name}", seconds, peer, theirs)


def path_times(X: np.ndarray, y: np.ndarray, names: list[str]) -> list[float]:
    """Ours, and then each named peer's."""
    alphas = np.geomspace(1, 0.01, 100) * abs(y @ X).max() / len(y)
    by_column = np.asfortranarray(X)  # Each solver gets the layout that it works in.

    def worst(coefs: np.ndarray) -> float:
        return max(
            lasso_gap(X, y, w, a, centre=False) for w, a in zip(coefs.T, alphas, strict=True)
        )

    def lars(_: float) -> np.ndarray:
        options = {"method": "lasso", "alpha_min": alphas[-1], "max_iter": 10_000}
        gram = "auto" if len(X) > X.shape[1] else None
        knots, _, coefs = linear_model.lars_path(by_column, y, Gram=gram, **options)
        return np.array(
            [np.interp(alphas, knots[::-1], w[::-1]) if w.any() else 0 * alphas for w in coefs]
        )

    def by_adelie(tol: float) -> np.ndarray:
        options = {"intercept": False, "early_exit": False, "progress_bar": False}
        glm = adelie.glm.gaussian(y)
        return (
            adelie.grpnet(by_column, glm, lmda_path=alphas, tol=tol, max_iters=10**8, **options)
            .betas.toarray()
            .T
        )

    peers = {
        "`lasso_path`": (
            lambda tol: linear_model.lasso_path(
                by_column, y, alphas=alphas, tol=tol, max_iter=10**6
            )[1],
            GAP / 2,
        ),
        "celer": (
            lambda tol: celer.celer_path(
                by_column, y, "lasso", alphas=alphas, tol=tol, max_iter=1000
            )[1],
            GAP / 2,
        ),
        "adelie": (by_adelie, 1e-7),
        "`lars_path`": (lars, 0),
    }
    seconds = to_the_gap(
        lambda tol: manifit.lasso_path(X, y, alphas=alphas, tol=tol)[1], worst, GAP
    )
    return [seconds, *(within_patience(peers[name][0], worst, peers[name][1]) for name in names)]


def ridge(X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    alphas = np.logspace(-2, 4, 50)
    manifit.RidgeCV(alphas).fit(X[:5000], y[:5000])  # compiles
    (seconds, ours), (peer_seconds, theirs) = (
        timed(partial(kind(alphas).fit, X, y)) for kind in (manifit.RidgeCV, linear_model.RidgeCV)
    )
    yield speed(f"`RidgeCV`, F60 in {X.dtype}, 50 alphas", seconds, "scikit-learn", peer_seconds)
    a, b = ours.alpha_, theirs.alpha_
    yield Row("… its alpha", f"{a:.4g}", f"{b:.4g}", "equal" if a == b else "different")


def logistic(name: str, X, y: np.ndarray, C: float) -> Iterator[Row]:
    options = {"C": C, "l1_ratio": 1, "fit_intercept": False}
    by_column = X.tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X)
    liblinear = partial(
        linear_model.LogisticRegression,
        solver="liblinear",
        max_iter=10_000,
        random_state=0,
        **options,
    )
    by_skglm = partial(
        skglm.SparseLogisticRegression, 1 / (C * len(y)), fit_intercept=False, max_iter=200
    )

    def gap(model) -> float:
        return logistic_gap(X, y, model.coef_, None, C)

    seconds = to_the_gap(
        lambda tol: manifit.LogisticRegression(tol=tol, **options).fit(X, y), gap, GAP
    )
    by_skglm(tol=1e-2).fit(by_column, y)  # compiles
    for peer, solve, loosest in (
        ("LIBLINEAR", lambda tol: liblinear(tol=tol).fit(X, y), 1e-4),
        ("skglm", lambda tol: by_skglm(tol=tol).fit(by_column, y), 1e-7),
    ):
        yield speed(f"L1 logistic, {name}", seconds, peer, within_patience(solve, gap, loosest))


def memory(name: str, model, X, y: np.ndarray) -> Row:
    size = X.data.nbytes + X.indices.nbytes if hasattr(X, "indices") else X.nbytes
    tracemalloc.start()
    model.fit(X, y)
    extra = tracemalloc.get_traced_memory()[1] / size
    tracemalloc.stop()
    return Row(f"memory beside X, {type(model).__name__} on {name}", f"{extra:.2f} of X")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")  # The gap judges each peer, and not its own warnings.
    pixels, labels = fashion()
    X, y = pixels.astype(np.float64), labels.astype(np.float64)
    wide = ["`lasso_path`", "celer", "adelie", "`lars_path`"]
    yield from paths("784 × 5,000", X[:5000].T.copy(), X[5000:5003], wide)
    yield from paths("F60", X, [y], ["`lasso_path`", "`lars_path`"])
    yield from ridge(X, y)
    shirts = np.isin(labels, (0, 6))
    yield from logistic(
        "F60's 12,000 shirts and T-shirts, C = 0.1", X[shirts], labels[shirts] // 6, 0.1
    )
    yield from logistic("40,000 × 100,000 synthetic documents, C = 3", *documents(), 3)
    for model in (manifit.LassoCV(), manifit.RidgeCV(), manifit.LogisticRegression("l1", C=0.1)):
        yield memory("F60", model, pixels, labels // 5)
    yield memory("the documents", manifit.LogisticRegression("l1", C=3), *documents())
