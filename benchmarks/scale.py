"""Large data.

The million rows are drawn from F70, with Gaussian noise of standard deviation 0.5 in each column.
The new rows for `transform` are drawn in the same way, with the same amount of noise. Each job on
them runs under `ulimit -v` of 6 GB.

The file holds 10,000,000 × 100 Gaussian float32 values, and its cap is `ulimit -d`, which counts
all memory but the mapped file. The system's cache holds the file, so the times leave out the disk.
Each job runs once, in a process of its own.
"""

import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.format import open_memmap

import manifit
from benchmarks import jobs
from benchmarks.data import noisy_f70
from benchmarks.measure import Row, peak_gigabytes

PEERS: list[str] = []
_ADDRESSES = resource.RLIMIT_AS, 6 * 10**9  # as `ulimit -v` sets it
_DATA = resource.RLIMIT_DATA, 10**9  # as `ulimit -d` does; it leaves out a mapped file


def maps(folder: Path) -> Iterator[Row]:
    found = []
    for rows in (30_000, 100_000, 1_000_000):
        np.savez(folder / "rows.npz", *noisy_f70(rows))
        found.append(peak_gigabytes(jobs.map_at_scale, folder, limit=_ADDRESSES))
        if rows == 30_000:  # These runs compile.
            for job in (jobs.map_at_scale, jobs.quality_at_scale, jobs.spreading_at_scale):
                peak_gigabytes(job, folder)
    (little, quick), (peak, seconds) = found[1:]
    yield Row("t-SNE, 1,000,000 × 50", f"{seconds:.3g} s")
    yield Row("… peak memory of the process", f"{peak:.2f} GB")
    for what, unit, small, large in (("time", "s", quick, seconds), ("memory", "GB", little, peak)):
        work, growth = f"… {what}, from 100,000 rows", large / small
        span = f"{small:.3g} to {large:.3g} {unit}"
        yield Row(work, span, "", f"{growth:.1f}-fold")
    np.savez(folder / "new.npz", *noisy_f70(100_000, seed=1))
    for work, job in (
        ("`map_quality` of that map", jobs.quality_at_scale),
        ("label spreading on those rows, from 1,000 labels", jobs.spreading_at_scale),
        ("t-SNE's `transform` of 100,000 new rows", jobs.transform_at_scale),
        ("eigenmaps of the million rows", jobs.eigenmaps_at_scale),
    ):
        peak, (seconds, result) = peak_gigabytes(job, folder, limit=_ADDRESSES)
        yield Row(work, f"{seconds:.3g} s, {peak:.2f} GB", "", result)


def files(folder: Path) -> Iterator[Row]:
    rng, rows = np.random.default_rng(0), 10_000_000
    X = open_memmap(folder / "X.npy", "w+", np.float32, (rows, 100))
    y = open_memmap(folder / "y.npy", "w+", np.float32, (rows,))
    truth = rng.normal(size=100) * (rng.random(100) < 0.3)
    for part in np.split(np.arange(rows), 100):
        X[part] = block = rng.standard_normal((len(part), 100), np.float32)
        y[part] = block @ truth + rng.logistic(size=len(part))
    np.save(folder / "classes.npy", y > 0)
    X.flush(), y.flush()
    for model in (
        manifit.LinearRegression(),
        manifit.Ridge(),
        manifit.Lasso(0.001),
        manifit.LogisticRegression(),
        manifit.PCA(5),
    ):
        seconds, model = peak_gigabytes(jobs.fit_file, model, folder, limit=_DATA)[1]
        work = f"`{type(model).__name__}`, a 4 GB file under a cap of 1 GB"
        result = "converged" if model.certificate_.converged else "not converged"
        if hasattr(model, "coef_"):
            result += f", within {abs(model.coef_ - truth).max():.4f} of the truth"
        yield Row(work, f"{seconds:.3g} s", "", result)


def streaming(folder: Path) -> Iterator[Row]:
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(500_000, 20)).round(4))
    frame[:2000].with_columns(y=pl.nth(0) + pl.nth(1)).write_csv(folder / "fit.csv")
    jobs.command(folder, "fit fit.csv --target y --model ridge --save model")
    peaks = []
    for copies in (1, 10):
        pl.concat([frame] * copies).write_csv(folder / "new.csv")
        peaks.append(peak_gigabytes(jobs.command, folder, "predict model new.csv -o out.csv")[0])
    work = "`manifit predict`: peak memory, from 500,000 rows to 5,000,000"
    span, growth = f"{peaks[0]:.2f} to {peaks[1]:.2f} GB", peaks[1] / peaks[0]
    yield Row(work, span, "", f"{growth:.1f}-fold")


def run() -> Iterator[Row]:
    for part in (maps, files, streaming):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
