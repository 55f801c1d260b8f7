"""A forked child never hangs, whatever its parent's other threads were doing."""

import gc
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numba
import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info, threadpool_limits

import manifit
from manifit._rows import cluster
from manifit._runtime import blas, threads
from manifit._runtime.clock import working_time
from manifit._runtime.jit import kernel
from manifit._runtime.kernel_cache import KernelFiles
from tests.oracles import R

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def in_child(work):
    """Return what ``work`` returns in a forked process, or fail if that hangs."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@contextmanager
def held_by_another_thread(context):
    """Another thread enters the context, and leaves it a moment after the enclosed work starts."""
    entered = threading.Event()

    def hold():
        with context:
            entered.set()
            time.sleep(0.2)

    with ThreadPoolExecutor(1) as other:
        holding = other.submit(hold)
        assert entered.wait(60)
        yield
        holding.result()


def double(x):
    return 2 * x


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def signs_of_life():
    """Use a new kernel and the pool from a new thread, and see that nothing is left paused."""
    answer = []

    def work():
        with threads.use_threads(2):
            answer.extend(threads.parallel_map(kernel(double), [1, 2]))

    start = working_time()
    time.sleep(0.001)
    running = working_time() > start and gc.isenabled()
    # A new thread may get the identity of one that the fork lost, and with it that one's locks.
    answer.append(kernel(double)(0))
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    return answer, running, blas_threads()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    "context",
    [
        lambda: global_compiler_lock,
        lambda: ffi.lib._lock,
        lambda: blas._lock,
        threads.serial_blas,
    ],
    ids=["Numba's lock", "LLVM's lock", "BLAS's lock", "BLAS's limit"],
)
def test_while_another_thread_holds(context, cache):
    expected = signs_of_life()
    with held_by_another_thread(context()):
        assert in_child(signs_of_life) == expected
    assert signs_of_life() == expected == ([0, 2, 4], True, blas_threads())


@pytest.mark.parametrize("stage", ["load", "save"])
def test_while_another_thread_loads_or_compiles_a_kernel(stage, cache, monkeypatch):
    reached, usual = threading.Event(), getattr(KernelFiles, stage)

    def slowly(*args):
        if not reached.is_set():
            reached.set()
            time.sleep(0.2)
        return usual(*args)

    monkeypatch.setattr(KernelFiles, stage, slowly)
    with ThreadPoolExecutor(1) as other:
        answer = other.submit(kernel(double), 5)
        assert reached.wait(60)
        assert in_child(signs_of_life) == ([0, 2, 4], True, blas_threads())
        assert answer.result() == 10


def test_while_another_thread_configures_dask():
    import dask.dataframe as dd

    frame = dd.from_dict({"a": [1.0, 2.0]}, npartitions=2)
    with held_by_another_thread(cluster._config_lock):
        assert in_child(lambda: len(cluster.delayed_blocks(frame))) == 2


def test_while_another_thread_fits():
    X, stop = R(200, 4), threading.Event()

    def fit():
        return manifit.SVC().fit(X, X[:, 0] > X[:, 1] ** 2).decision_function(X).tolist()

    def keep_fitting():
        while not stop.is_set():
            fit()

    with threadpool_limits(1), ThreadPoolExecutor(1) as other:
        expected, fitting = fit(), other.submit(keep_fitting)
        try:
            assert all(in_child(fit) == expected for _ in range(8))
        finally:
            stop.set()
        fitting.result()


# It runs in a new process, which has not used Polars yet.
TABLES = """
import json, multiprocessing, pathlib, sys
import numpy as np
from manifit import InputError, LinearRegression, TableEncoder, compare, map_page, read_table

X = np.random.default_rng(0).normal(size=(40, 2))
y = X[:, 0] + X[:, 1] ** 2
pathlib.Path("t.csv").write_text("size,kind\\n" + "1,a\\n2,b\\n" * 20)
summary = LinearRegression().fit(X, y).summary()
CALLS = {
    "read_table": lambda: read_table("t.csv"),
    "TableEncoder": lambda: TableEncoder().fit_transform({"size": y, "kind": ["a", "b"] * 20}),
    "compare": lambda: compare(X, y, models=["linear"]),
    "map_page": lambda: map_page(X, color=["a", "b"] * 20),
    "to_frame": summary.to_frame,
    "fit": lambda: LinearRegression().fit(X, y),
}

def child(call):
    try:
        call()
    except InputError as error:
        sys.exit(3 if '"spawn"' in str(error) else 1)

def outcome(name):
    process = multiprocessing.get_context("fork").Process(target=child, args=[CALLS[name]])
    process.start()
    process.join(30)
    result = {0: "works", 3: "advises spawn", None: "hangs"}.get(process.exitcode, "fails")
    process.kill()
    return result

before = outcome("read_table")
summary.to_frame()
after_to_frame = outcome("read_table")
read_table("t.csv")
print(json.dumps([before, after_to_frame, {name: outcome(name) for name in CALLS}]))
"""


def test_tables_in_a_child_work_or_advise_spawn(tmp_path):
    (script := tmp_path / "script.py").write_text(TABLES)
    site = str(Path(manifit.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": site},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    before, after_to_frame, after_a_table = json.loads(done.stdout)
    assert before == "works"
    assert {after_to_frame, after_a_table.pop("to_frame")} <= {"works", "advises spawn"}
    refused = dict.fromkeys(["read_table", "TableEncoder", "compare", "map_page"], "advises spawn")
    assert after_a_table == refused | {"fit": "works"}
