"""Pairs of classes that run side by side."""

import threading
from itertools import combinations

import pytest

from manifit._runtime.threads import use_threads
from manifit._svm.pairs import _map_disjoint_pairs

PAIRS = [*combinations(range(6), 2)]


def test_each_class_meets_its_pairs_in_order():
    events = []

    def run(pair, thread_share):
        events.append(pair)
        assert 1 <= thread_share() <= 3
        events.append(pair)
        return sum(pair)

    with use_threads(3):
        assert _map_disjoint_pairs(run, PAIRS, 6) == {pair: sum(pair) for pair in PAIRS}
    for own in range(6):
        expected = [pair for pair in PAIRS if own in pair for _ in ("start", "end")]
        assert [pair for pair in events if own in pair] == expected


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_no_pair_starts_after_one_has_failed(error, monkeypatch):
    started, is_waiting = [], threading.Event()

    class Watched(threading.Condition):
        def wait(self, timeout=None):
            is_waiting.set()
            return super().wait(timeout)

    def run(pair, _):
        started.append(pair)
        assert is_waiting.wait(30)  # Every other pair has to wait for the first.
        raise error

    watched = type("Threading", (), {"Condition": Watched, "Event": threading.Event})
    monkeypatch.setattr("manifit._svm.pairs.threading", watched)
    with use_threads(3), pytest.raises(error):
        _map_disjoint_pairs(run, PAIRS, 6)
    assert started == PAIRS[:1]
