"""A table larger than memory.

Rows like those of the suite `large_trees` fill 40 Parquet files, 4 GB in all. `manifit fit` gets no
flag but the target, and its process may have 2.5 GB, as `ulimit -d` sets it. Beside it, the same
command gets the first tenth of the rows as one file, which it reads whole, with no cap. The test
rows are new. The network's batch size for a large table was chosen with such rows in view.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from sklearn.metrics import log_loss

import manifit
from benchmarks.large_trees import block
from benchmarks.measure import Row

PEERS = ["polars"]
_FILES, _FILE_ROWS, _CAP = 40, 500_000, 2_500_000_000


def frame(seed: int) -> pl.DataFrame:
    X, y = block(seed, _FILE_ROWS)
    return pl.DataFrame(X, [f"x{j}" for j in range(X.shape[1])]).with_columns(y=y)


def fitted(data: Path, cap: int) -> tuple[float, float, float, dict]:
    """The command's seconds, its peak resident gigabytes, its model's test loss, and its JSON."""
    command = [
        sys.executable,
        "-m",
        "manifit",
        "fit",
        data,
        "--target",
        "y",
        "--json",
        "--save",
        "model",
    ]
    began = time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=data.parent,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    ) as process:
        found = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9
    seconds, test = time.perf_counter() - began, frame(_FILES)
    loss = log_loss(test["y"], manifit.load(data.parent / "model").predict_proba(test))
    return seconds, peak, loss, found


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "rows")).mkdir()
        for seed in range(_FILES):
            frame(seed).write_parquet(folder / f"{seed}.parquet", compression="uncompressed")
        seconds, peak, loss, found = fitted(folder, _CAP)
        pl.concat(map(frame, range(_FILES // 10))).write_parquet(tenth := Path(scratch, "tenth"))
        tenth_seconds, tenth_peak, tenth_loss, tenth_found = fitted(tenth, resource.RLIM_INFINITY)
    yield Row(
        f"{_FILES * _FILE_ROWS:,} × 50", f"{seconds:.0f} s", f"{tenth_seconds:.0f} s on a tenth"
    )
    yield Row("… peak resident memory", f"{peak:.2f} GB", f"{tenth_peak:.2f} GB")
    yield Row("… the winner", found["best"], tenth_found["best"])
    yield Row("… test loss", f"{loss:.4f}", f"{tenth_loss:.4f}")
