"""Reading and encoding a CSV, beside Polars reading it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.jobs import read_and_encode
from benchmarks.measure import Row, peak_gigabytes, speed, timed

PEERS = ["polars"]


def table(rows: int, mixed: bool) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(rows, 50)).round(4))
    if not mixed:
        return frame
    whole = [(pl.nth(j) * 100).cast(pl.Int64) for j in range(10)]
    gappy = [pl.when(pl.nth(j) < 2).then(pl.nth(j)) for j in range(10, 15)]
    words = [
        pl.when(pl.nth(j) < 0).then(pl.lit("north")).otherwise(pl.lit("south")).alias(f"column_{j}")
        for j in range(15, 20)
    ]
    return frame.with_columns(*whole, *gappy, *words)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path, found = Path(folder) / "table.csv", []
        for name, rows, mixed in (
            ("", 100_000, False),
            ("numbers", 1_000_000, False),
            ("mixed", 1_000_000, True),
        ):
            table(rows, mixed).write_csv(path)
            ours, theirs = (timed(partial(f, path))[0] for f in (read_and_encode, pl.read_csv))
            found.append((ours, peak_gigabytes(read_and_encode, path)[0]))
            if name:
                row = speed(f"1,000,000 × 50, {name}", ours, "Polars, only reading,", theirs)
                share = ours / theirs
                result = f"{share:.1f} of its time"
                yield row._replace(result=result, target="1.7", met=share <= 1.7)
    for what, unit, small, large in zip(
        ("time", "peak memory"), ("s", "GB"), *found[:2], strict=True
    ):
        work, ratio = f"{what}, from 100,000 rows of numbers to 1,000,000", large / small
        yield Row(
            work, f"{small:.2f} to {large:.2f} {unit}", "", f"{ratio:.1f}×", "about 10×", ratio < 12
        )
