"""Kernel machines.

Every estimator has its defaults, apart from C. In the agreement check, regressions count as equal
within 0.01. On F60, most of the time goes to the kernel values that the solver needs, so the ratio
depends on the processor's speed at matrix products.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels

import manifit
from benchmarks import jobs
from benchmarks.data import fashion
from benchmarks.measure import Row, peak_gigabytes, speed, timed, timed_peer
from tests.svm.objectives import dual_objective

PEERS = ["scikit-learn", "scikit-learn-intelex"]


def images(rows: int, peer: str, kind: type) -> Iterator[Row]:
    (X, y), (new, truth) = fashion(), fashion("t10k")
    name = "F60" if rows == len(X) else f"{rows:,} rows of F60"
    manifit.SVC().fit(X[:5000], y[:5000]).predict(new[:9])  # compiles
    seconds, model = timed(partial(manifit.SVC(C=10).fit, X[:rows], y[:rows]))
    slower, peer_model = timed_peer(partial(kind(C=10).fit, X[:rows], y[:rows]))
    yield speed(f"RBF, C = 10, {name}", seconds, peer, slower)
    seconds, ours = timed(partial(model.predict, new))
    slower, theirs = timed_peer(partial(peer_model.predict, new))
    yield speed("… predicting 10,000 images", seconds, peer, slower)
    a, b = np.mean(ours == truth), np.mean(theirs == truth)
    yield Row("… accuracy", f"{a:.4f}", f"{b:.4f}")


def noisy(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(features)
    X = rng.normal(size=(rows, features))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -2] + 0.7 * rng.normal(size=rows)


def few_features() -> Iterator[Row]:
    for features in (2, 5, 20):
        X, y = noisy(20_000, features)
        for name, target in (("SVC", y > 0), ("SVR", y)):
            ours = timed(partial(getattr(manifit, name)().fit, X, target))[0]
            theirs = timed_peer(partial(getattr(svm, name)().fit, X, target))[0]
            yield speed(f"`{name}`, 20,000 noisy rows × {features}", ours, "scikit-learn", theirs)


def agreement() -> Iterator[Row]:
    X, y = noisy(13_000, 8)
    gaps, shares = {1e-3: [], 1e-5: []}, {1e-3: [], 1e-5: []}
    X, new, y = X[:3000] + 1, X[3000:] + 1, (y + X[:, 2])[:3000]
    for kernel in ("linear", "poly", "rbf", "laplacian"):
        K, K_new = (
            pairwise_kernels(Z, X, kernel, filter_params=True, gamma=0.1, coef0=1) for Z in (X, new)
        )
        for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
            target = y > np.median(y) if "SVC" in name else y
            options = {"nu": 0.8} if name == "NuSVC" else {}
            ours = getattr(manifit, name)(kernel=kernel, gamma=0.1, coef0=1, **options).fit(
                X, target
            )
            for tol in gaps:
                peer = getattr(svm, name)(kernel="precomputed", tol=tol, **options).fit(K, target)
                a, b = (dual_objective(m, K, target, np.ones(len(X))) for m in (ours, peer))
                gaps[tol].append(abs(a / b - 1))
                shares[tol].append(
                    np.mean(np.abs(ours.predict(new) * 1.0 - peer.predict(K_new)) < 0.01)
                )
    for tol in gaps:
        gap, share = max(gaps[tol]), min(shares[tol])
        name = f"5 formulations × 4 kernels beside LIBSVM at `tol={tol:g}`: worst dual objective"
        yield Row(name, "", "", f"{gap:.0e}")
        yield Row("… fewest equal predictions", "", "", f"{share:.2%}")


def run() -> Iterator[Row]:
    from sklearnex.svm import SVC

    warnings.simplefilter("ignore")
    yield from images(60_000, "intelex", SVC)
    memory = peak_gigabytes(jobs.fit_svc, *fashion())[0]
    yield Row("… peak memory of the process", f"{memory:.2f} GB")
    yield from images(10_000, "scikit-learn", svm.SVC)
    yield from few_features()
    yield from agreement()
