"""Coverage of confidence intervals.

Each row gives how often the default 95% interval of `regress` holds the true slope, in 2,000
simulated tables, so its standard error is 0.5 points. The usual errors, of `robust=False`, are
tried on 500.

An equal cluster has 20 rows, and an unequal one's size is log-normal, from 2 to about 100. Half the
variance of the error is shared within a cluster, as is half that of a regressor other than a
treatment. The units with fixed effects follow random walks. The counts are negative binomial, and
are fitted as Poisson.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

import manifit
from benchmarks.measure import Row

PEERS = ["formulaic"]
Case = tuple[str, dict[str, np.ndarray], dict[str, Any]]  # a formula, its data and its options
SLOPE = 0.3


def clustered(rng: np.random.Generator, count: int, equal: bool, treated: int = 0) -> Case:
    """Half the variance of x and of the error is shared, unless x marks ``treated`` clusters."""
    sizes = np.full(count, 20) if equal else 2 + rng.lognormal(2.3, 0.8, count).astype(int)
    cluster = np.repeat(np.arange(count), sizes)
    x, noise = rng.normal(size=(2, count))[:, cluster] + rng.normal(size=(2, len(cluster)))
    x = 1.0 * (cluster < treated) if treated else x
    return "y ~ x", {"y": SLOPE * x + noise, "x": x, "g": cluster}, {"cluster": "g"}


def panel(rng: np.random.Generator, treated: int) -> Case:
    """Ten units follow random walks for 12 periods. Some are treated from the seventh."""
    unit, period = np.divmod(np.arange(120), 12)
    x, noise = 1.0 * (unit < treated) * (period >= 6), rng.normal(size=(10, 12)).cumsum(axis=1)
    data = {"y": SLOPE * x + noise.ravel(), "x": x, "unit": unit, "period": period}
    return "y ~ x | unit + period", data, {"cluster": "unit"}


def two_ways(rng: np.random.Generator) -> Case:
    unit, period = np.divmod(np.arange(500), 10)
    x, noise = rng.normal(size=(2, 50))[:, unit] + rng.normal(size=(2, 10))[:, period]
    x, noise = x + rng.normal(size=500), noise + rng.normal(size=500)
    data = {"y": SLOPE * x + noise, "x": x, "unit": unit, "period": period}
    return "y ~ x", data, {"cluster": ["unit", "period"]}


def logistic(rng: np.random.Generator) -> Case:
    """Each row's latent noise is logistic, so the slope is the true one, and is partly shared."""
    formula, data, options = clustered(rng, 10, equal=True)
    noise = (data["y"] - SLOPE * data["x"]) / np.sqrt(2)
    outcome = 1 * (ndtr(noise) < expit(SLOPE * data["x"]))
    return formula, data | {"y": outcome}, options | {"family": "binomial"}


def counts(rng: np.random.Generator, rows: int, alpha: float) -> Case:
    """The variance is mean + alpha * mean²."""
    x = rng.normal(size=rows)
    y = rng.poisson(rng.gamma(1 / alpha, alpha * np.exp(1 + SLOPE * x)))
    return "y ~ x", {"y": y, "x": x}, {"family": "poisson"}


CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    "200 unequal clusters": partial(clustered, count=200, equal=False),
    "10 equal clusters": partial(clustered, count=10, equal=True),
    "10 unequal clusters": partial(clustered, count=10, equal=False),
    "10 unequal clusters, 5 of them treated": partial(clustered, count=10, equal=False, treated=5),
    "60 equal clusters, 3 of them treated": partial(clustered, count=60, equal=True, treated=3),
    "10 units, 3 of them treated, with unit and period effects": partial(panel, treated=3),
    "50 units by 10 periods, clustered both ways": two_ways,
    "10 equal clusters, logistic": logistic,
    "200 counts, alpha 1": partial(counts, rows=200, alpha=1),
    "100 counts, alpha 0.1": partial(counts, rows=100, alpha=0.1),
}


def coverage(case: Callable[[np.random.Generator], Case], draws: int, **errors: Any) -> float:
    rng, hits = np.random.default_rng(0), 0
    for _ in range(draws):
        formula, data, options = case(rng)
        slope = manifit.regress(formula, data, **options, **errors)["x"]
        hits += slope["ci_low"] <= SLOPE <= slope["ci_high"]
    return hits / draws


def run(draws: int = 2000) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for name, case in CASES.items():
        share, usual = coverage(case, draws), coverage(case, draws // 4, robust=False)
        peer = f"the usual errors {usual:.0%}"
        yield Row(name, "", peer, f"cover {share:.1%}")
    formula, data, options = panel(np.random.default_rng(0), treated=1)
    has_none = bool(np.isnan(manifit.regress(formula, data, **options)["x"]["std_err"]))
    result = "passes" if has_none else "fails"
    yield Row("one treated unit gets no standard error", "", "", result)
