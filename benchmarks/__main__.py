"""Run suites, write their results, and rewrite the pages that are made from them."""

import argparse
import importlib
import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads BLAS, so that it can be named)
from threadpoolctl import threadpool_info

from benchmarks import pages, results

_IS_CHILD = "MANIFIT_BENCHMARK_PROCESS"
_HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def hardware(avx2: bool) -> str:
    """Describe the processor, and the kernels of each BLAS that is loaded."""
    cpuinfo = Path("/proc/cpuinfo")
    described = cpuinfo.read_text() if cpuinfo.exists() else ""
    named = re.search(r"model name\s*: (.*)", described)
    processor = named[1] if named else platform.machine()
    if "avx2" in described:  # Cloud machines give several generations the same name.
        processor += " with AVX-512" if "avx512f" in described else " without AVX-512"
    if avx2:
        processor += ", held to AVX2"
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    kernels = sorted({pool.get("architecture") or pool["internal_api"] for pool in pools})
    return f"{os.cpu_count()} cores of {processor}; BLAS with {' and '.join(kernels)} kernels"


def measure(name: str, avx2: bool) -> None:
    """Run one suite in this process, and write its file of results."""
    cores = os.sched_getaffinity(0)
    suite = importlib.import_module(f"benchmarks.{name}")
    os.sched_setaffinity(0, cores)  # Importing adelie pins the process to one core.
    # The versions come first, so that a missing peer stops the suite before it has spent any time.
    versions = ", ".join(f"{peer} {version(peer)}" for peer in ["numpy", "numba", *suite.PEERS])
    rows = []
    for row in suite.run():
        rows.append(row)
        print(row, flush=True)
    results.write(results.Results(name, rows, f"{hardware(avx2)}; {versions}."))


def measure_apart(name: str, avx2: bool) -> bool:
    """Run a suite in a process that is free of other peers' threads. Return whether it worked."""
    variables = os.environ | {_IS_CHILD: "1"} | (_HELD_TO_AVX2 if avx2 else {})
    line = [sys.executable, "-m", "benchmarks", name, *(["--avx2"] if avx2 else [])]
    began = time.perf_counter()
    worked = subprocess.run(line, env=variables).returncode == 0
    outcome = "took" if worked else "failed after"
    print(f"{name} {outcome} {time.perf_counter() - began:.0f} s", flush=True)
    return worked


def main() -> None:
    suites = results.suites()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"all of these by default: {', '.join(suites)}")
    parser.add_argument("--avx2", action="store_true", help="hold the libraries to AVX2")
    parser.add_argument("--pages", action="store_true", help="only rewrite the pages")
    asked = parser.parse_intermixed_args()
    if unknown := set(asked.names) - set(suites):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(suites)}")
    if os.environ.get(_IS_CHILD):
        return measure(asked.names[0], asked.avx2)
    names = [] if asked.pages else asked.names or suites
    forced = [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]
    if names and forced:
        sys.exit(f"unset {forced[0]}: BLAS must choose its own kernels, unless --avx2 does so")
    failed = [name for name in names if not measure_apart(name, asked.avx2)]
    pages.write()
    if failed:
        sys.exit(f"these suites failed, and keep their earlier results: {', '.join(failed)}")


if __name__ == "__main__":
    main()
