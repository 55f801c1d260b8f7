"""Wide tables and limits.

Each row is one whole process. The tables have 100 rows of normal numbers. The inputs that are past
one of the manual's stated limits go to `manifit fit`, in a process that may hold 4 GB. It passes if
it refuses them with a message that names the limit.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import Row

PEERS: list[str] = []
COMMANDS = {
    "`fit --model logistic`": "fit table.csv --target y --model logistic",
    "`map --coords`": "map table.csv --color y --coords coords.csv",
}
CAP = 4 * 10**9  # bytes of data


def manifit(line: str, folder: Path, capped: bool = False) -> tuple[float, float, int, str]:
    """Run a command. Return its seconds, its peak gigabytes, its status and its last message."""

    def cap() -> None:
        if capped:
            resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    command, began = [sys.executable, "-m", "manifit", *line.split()], time.perf_counter()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, preexec_fn=cap, **streams) as process:
        message = process.stderr.read().splitlines()[-1]
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    return seconds, usage.ru_maxrss * 1024 / 1e9, os.waitstatus_to_exitcode(status), message


def growth(folder: Path) -> Iterator[Row]:
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in COMMANDS}
    for columns in (2000, 20_000):
        X = np.random.default_rng(0).normal(size=(100, columns)).round(3)
        table = pl.DataFrame(X).with_columns(y=np.where(X[:, :9].sum(axis=1) > 0, "a", "b"))
        table.write_csv(folder / "table.csv")
        for name, line in COMMANDS.items():
            seconds, gigabytes, status, message = manifit(line, folder)
            assert status == 0, message
            found[name].append((seconds, gigabytes))
    for name, (narrow, wide) in found.items():
        works = f"{name}: time, from 2,000 to 20,000 columns", "… peak memory"
        for work, unit, small, large in zip(works, ("s", "GB"), narrow, wide, strict=True):
            figures, ratio = f"{small:.3g} to {large:.3g} {unit}", large / small
            yield Row(work, figures, "", f"{ratio:.1f}-fold")


def libsvm(columns: int) -> str:
    return "".join(f"{row % 2} 1:{row} {row + 2}:1 {columns}:1\n" for row in range(20))


def at_the_limit(folder: Path) -> Iterator[Row]:
    (folder / "input").write_text(libsvm(99_999_999))
    for command in ("fit", "map"):
        seconds, gigabytes, status, _ = manifit(f"{command} input", folder, capped=True)
        work, figures = (
            f"`{command}`, 20 rows of 99,999,999 columns",
            f"{seconds:.2g} s, {gigabytes:.2g} GB",
        )
        yield Row(f"{work}, in 4 GB", figures, "", "failed" if status else "works")


def past_limits() -> Iterator[tuple[str, str, str]]:
    """Yield what is past a limit, the file's text, and the flags for it."""
    yield "LIBSVM with 100,000,001 columns", libsvm(100_000_001), ""
    header = ",".join(f"c{j}" for j in range(200_000))
    yield "a table of 200,001 columns", f"y,{header}\n" + f"1{',0' * 200_000}\n" * 5, "--target y"
    classes = "".join(f"{row},c{row // 2}\n" for row in range(100_000))
    yield "50,000 classes", f"x,y\n{classes}", "--target y"
    yield "JSON nested 33 deep", '{"a": ' * 33 + "1" + "}" * 33, "--target a"
    codes = "".join(f"{row % 2},c{row % 9000}\n" for row in range(100_000))
    yield "7 GB of features", f"y,x\n{codes}", "--target y --type x=code"


def refusals(folder: Path) -> Iterator[Row]:
    for work, text, flags in past_limits():
        (folder / "input").write_text(text)
        seconds, _, status, message = manifit(f"fit input {flags}", folder, capped=True)
        named = status == 2 and "out of memory" not in message
        result = "refused by name" if named else "failed"
        yield Row(f"{work}, in 4 GB", f"{seconds:.2g} s", "", result)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from growth(Path(folder))
        yield from at_the_limit(Path(folder))
        yield from refusals(Path(folder))
