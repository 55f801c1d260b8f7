"""Whole processes, from the shell's point of view."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits

from benchmarks.measure import Row, timed

PEERS: list[str] = []
COMMAND = Path(sys.executable).with_name("manifit")


def in_empty_folder(*args: str) -> None:
    """Run with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run([COMMAND, *args], cwd=folder, env=env, check=True, capture_output=True)


def warm_map() -> float:
    X, y = load_digits(return_X_y=True)
    with tempfile.TemporaryDirectory() as folder:
        table = pl.DataFrame(X, [f"pixel{j}" for j in range(64)]).with_columns(digit=y)
        table.write_csv(Path(folder) / "digits.csv")
        line = [COMMAND, "map", "digits.csv", "--color", "digit"]
        # An installed package has its bytecode, and a checkout only if Python may write it.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        work = partial(subprocess.run, line, cwd=folder, env=env, check=True, capture_output=True)
        work()  # compiles
        return timed(work)[0]


def run() -> Iterator[Row]:
    for work, argument, limit in (
        ("`manifit --help`", "--help", 0.3),
        ("the first `manifit demo`, compiling included", "demo", 45),
    ):
        seconds = timed(lambda argument=argument: in_empty_folder(argument))[0]
        yield Row(work, f"{seconds:.3g} s", target=f"{limit} s", met=seconds <= limit)
    seconds = warm_map()
    yield Row(
        "`manifit map` on digits, compiled", f"{seconds:.3g} s", target="3 s", met=seconds <= 3
    )
    line = [sys.executable, "-c", "import sklearn.base, numba, polars, typer"]
    seconds = timed(partial(subprocess.run, line, check=True))[0]
    yield Row(
        "… a process that only imports scikit-learn, Numba, Polars and Typer", f"{seconds:.3g} s"
    )
