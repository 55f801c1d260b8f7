"""A command whose disk fills, or that is told to stop, leaves nothing behind."""

import signal
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from tests.commands import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")
MAP = ["map", "--method", "pca", "-o", "/dev/null", "--coords"]


def command(setup, *words, **options):
    script = f"import os, resource; {setup}; from manifit._cli.app import main; main()"
    line = [sys.executable, "-c", script, *words]
    return subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(3000, 3))
    pd.DataFrame(X, columns=[*"abc"]).to_csv("t.csv", index=False)
    anndata.AnnData(X).write_h5ad("t.h5ad")


def files():
    return {path.name for path in Path().iterdir()}


@pytest.mark.parametrize("suffix", ["h5ad", "parquet", "xlsx"])
def test_a_full_disk(suffix):
    source = "t.h5ad" if suffix == "h5ad" else "t.csv"
    room = Path(source).stat().st_size + 5000 if suffix == "h5ad" else 20_000
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    done = command(limit, *MAP, f"out.{suffix}", source)
    assert done.stderr.splitlines()[-1].startswith(f"error: cannot write out.{suffix}: File too")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert files() == {"t.csv", "t.h5ad"}


def test_a_full_disk_behind_standard_output():
    with Path("/dev/full").open("wb") as full:
        done = command("pass", *MAP, "-", "t.csv", stdout=full)
    assert done.stderr.endswith("error: cannot write the output: No space left on device\n")
    assert done.returncode == 2


def test_an_h5ad_is_not_padded():
    run(*MAP, "out.h5ad", "t.h5ad")
    assert not Path("out.h5ad").read_bytes().endswith(bytes(100_000))


def test_sigterm():
    stop = f"os.fsync = lambda file: os.kill(os.getpid(), {signal.SIGTERM})"
    done = command(stop, *MAP, "out.parquet", "t.csv")
    assert (done.returncode, "Traceback" in done.stderr) == (128 + signal.SIGTERM, False)
    assert files() == {"t.csv", "t.h5ad"}
