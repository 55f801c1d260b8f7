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
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        target = self.target if self.met else f"{self.target}: **missed**"
        return "| " + " | ".join([*self[:4], target]) + " |"


def timed(work: Callable[[], Any], runs: int = 3) -> tuple[float, Any]:
    """The median of a few runs, or one run if it takes over 20 seconds; and the result."""
    seconds = []
    time.sleep(0.3)  # BLAS's threads spin for a while after their last job.
    while len(seconds) < runs and sum(seconds[:1]) < 20:
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return median(seconds), result


def speed(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    """A ratio of times."""
    goal = "" if target is None else f"{target:g}×"
    ratio = theirs / ours
    return Row(
        work,
        f"{ours:.3g} s",
        f"{peer} {theirs:.3g} s",
        f"{ratio:.1f}×",
        goal,
        ratio >= (target or 0),
    )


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
