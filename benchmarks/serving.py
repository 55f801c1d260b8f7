"""One record.

The default winner of each table of the suite `panel` answers 300 test records, one dict at a time.
CatBoost gets the same rows as a list, a flat array and a one-row array, on one thread and on all,
and its quickest form counts. The two take turns for five rounds after a warm-up, and the medians
are compared.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import gmean

from benchmarks.measure import Row
from benchmarks.panel import TABLES
from benchmarks.winners import Winner, winner

PEERS = ["catboost", "rdatasets"]
RECORDS, ROUNDS = 300, 5

Calls = tuple[Callable[[Any], Any], Sequence[Any]]


def latencies(predict: Callable[[Any], Any], rows: Sequence[Any]) -> list[float]:
    seconds = []
    for row in rows:
        began = time.perf_counter()
        predict(row)
        seconds.append(time.perf_counter() - began)
    return seconds


def catboost_forms(found: Winner, peer: Any) -> list[Calls]:
    """Return the ordinary ways to ask CatBoost about one row."""
    X = found.for_catboost(found.test[:RECORDS])
    arrays = X.to_numpy(object if peer.get_cat_feature_indices() else np.float32)
    forms = X.to_numpy(object).tolist(), [*arrays], [*arrays[:, None]]
    return [(partial(peer.predict, thread_count=n), rows) for rows in forms for n in (1, -1)]


def compared(name: str, found: Winner, peer: Any) -> tuple[Row, float]:
    """Return a table's line, and CatBoost's median time over ours."""
    records = found.test[:RECORDS].drop(columns=found.target).to_dict("records")
    calls = [(found.model.predict, records), *catboost_forms(found, peer)]
    # The sides take turns, and the first round only warms them up.
    rounds = np.array([[latencies(*own) for own in calls] for _ in range(ROUNDS + 1)])[1:] * 1e6
    ours, *theirs = np.median(rounds, axis=(0, 2))
    ratio, slow = min(theirs) / ours, np.quantile(rounds[:, 0], 0.99)
    times = f"{ours:.0f} µs; 99% within {slow:.0f} µs", f"CatBoost {min(theirs):.0f} µs"
    return Row(f"one record of {name}", *times, f"{ratio:.1f}×"), ratio


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    ratios = []
    for name in TABLES:
        found = winner(name)
        row, ratio = compared(name.split("/")[1], found, found.catboost())
        ratios.append(ratio)
        yield row
    mean = gmean(ratios)
    yield Row("… in the geometric mean", "", "CatBoost", f"{mean:.1f}×")
