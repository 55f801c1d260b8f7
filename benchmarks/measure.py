"""Timing, memory, and the rows of a table of results."""

import multiprocessing
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One line of a table."""

    work: str
    ours: str
    peer: str = ""
    result: str = ""

    def __str__(self) -> str:
        return "| " + " | ".join(self) + " |"


def timed(work: Callable[[], Any], runs: int = 3, slow: float = 20) -> tuple[float, Any]:
    """The median of a few runs, or one run if it takes over ``slow`` seconds; and the result."""
    seconds = []
    time.sleep(0.3)  # BLAS's threads spin for a while after their last job.
    while len(seconds) < runs and sum(seconds[:1]) < slow:
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return median(seconds), result


def timed_peer(work: Callable[[], Any]) -> tuple[float, Any]:
    """Time a slow peer as ``timed`` does, but only once if it takes over five seconds."""
    return timed(work, slow=5)


def speed(work: str, ours: float, peer: str, theirs: float) -> Row:
    """A ratio of times."""
    return Row(work, f"{ours:.3g} s", f"{peer} {theirs:.3g} s", f"{theirs / ours:.1f}×")


def difference(work: str, ours: float, theirs: float) -> Row:
    """Two measures of quality, and ours less the peer's."""
    return Row(work, f"{ours:.4f}", f"{theirs:.4f}", f"{ours - theirs:+.4f}")


def peak_gigabytes(
    function: Callable[..., Any], *args: Any, limit: tuple[int, int] | None = None
) -> tuple[float, Any]:
    """The peak resident memory of a new Python process that makes this call; and the result.

    ``limit`` is a resource, and the bytes of it that the process may have.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        if limit:
            pool.submit(resource.setrlimit, limit[0], (limit[1],) * 2).result()
        return pool.submit(_watched, function, *args).result()


def _watched(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    result = function(*args)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(peak) * 1024 / 1e9, result
