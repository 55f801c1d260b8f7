"""Compile the listed kernels ahead of use, for ``manifit compile`` and for a wheel.

Numba compiles on one thread, and for the CPU that it was told of when it was imported. So each
core gets a process of its own, and this module does not import Numba until that process is ready.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import groupby
from pathlib import Path

import joblib

_MOST_PROCESSES = 16  # Each takes 400 MB, and more would only wait for the slowest kernel.


def missing_lines() -> list[str]:
    """Return the lines of the signature list for which this process finds no code."""
    from manifit._runtime.signatures import listed, parse

    parsed = {line: parse(line) for line in listed()}
    return [line for line, (kernel, types) in parsed.items() if kernel.hooks.load(types) is None]


def compile_lines(
    lines: Sequence[str],
    target: tuple[str, str],
    progress: Callable[[int], None],
    copies: Path | None = None,
) -> None:
    """Fill the cache with code for a CPU, and put a copy of each file in the folder ``copies``.

    ``progress`` gets the number of lines done.
    """
    # One kernel's signatures stay together, as they share some of their subkernels.
    batches = [[*same] for _, same in groupby(lines, lambda line: line.partition("(")[0])]
    batches.sort(key=lambda batch: -len(batch[0]))  # Those with most arguments take the longest.
    processes = min(joblib.cpu_count(), _MOST_PROCESSES, len(batches))
    name, features = target  # To unpickle a whole `Target`, a worker would import Numba too soon.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(processes, context, _aim_at, (name, features))
    try:
        done = 0
        for finished in as_completed([pool.submit(_compile, batch, copies) for batch in batches]):
            done += finished.result()
            progress(done)
    finally:
        pool.shutdown(cancel_futures=True)


def _aim_at(name: str, features: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C, and stops the pool.
    os.environ.update(NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)


def _compile(lines: Sequence[str], copies: Path | None) -> int:
    from manifit._runtime.kernel_cache import KernelFiles
    from manifit._runtime.signatures import parse

    for kernel, types in map(parse, lines):
        kernel.compile(types)
        if copies:
            KernelFiles(kernel.py_func).copy(types, copies)
    return len(lines)


def _compile_for_wheel(folder: Path, for_others: bool) -> None:
    from manifit._runtime.cpu import PORTABLE_TARGET, common_targets
    from manifit._runtime.signatures import listed

    for target in common_targets() if for_others else [PORTABLE_TARGET]:
        print(f"compiling manifit's kernels for {target.name}", flush=True)
        compile_lines(listed(), target, lambda done: None, folder)


if __name__ == "__main__":
    _compile_for_wheel(Path(sys.argv[1]), for_others="--for-others" in sys.argv)
