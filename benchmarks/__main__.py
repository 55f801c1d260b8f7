"""Run suites, and put each one's table between its markers in docs/benchmarks.md."""

import importlib
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads BLAS, so that it can be named)
from threadpoolctl import threadpool_info

from benchmarks import page

_IS_CHILD = "MANIFIT_BENCHMARK_PROCESS"
_HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def machine(packages: list[str]) -> str:
    """The hardware and versions behind a table."""
    cpuinfo = Path("/proc/cpuinfo")
    described = cpuinfo.read_text() if cpuinfo.exists() else ""
    named = re.search(r"model name\s*: (.*)", described)
    processor = named[1] if named else platform.machine()
    if "avx2" in described:  # Cloud machines give several generations the same name.
        processor += " with AVX-512" if "avx512f" in described else " without AVX-512"
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    kernels = sorted({pool.get("architecture") or pool["internal_api"] for pool in pools})
    versions = ", ".join(f"{name} {version(name)}" for name in ["numpy", "numba", *packages])
    return (
        f"{os.cpu_count()} cores of {processor}; "
        f"BLAS with {' and '.join(kernels)} kernels; {versions}."
    )


def measure(name: str) -> None:
    cores = os.sched_getaffinity(0)
    suite = importlib.import_module(f"benchmarks.{name}")
    os.sched_setaffinity(0, cores)  # Importing adelie pins the process to one core.
    lines = ["| work | manifit | peer | result | target |", "|---|---|---|---|---|"]
    for row in suite.run():
        lines.append(str(row))
        print(row, flush=True)
    page.replace(name, "\n".join([*lines, "", machine(suite.PEERS)]))
    page.summarise()


def main(names: list[str]) -> None:
    if unknown := set(names) - set(page.suites()):
        sys.exit(f"there is no suite {unknown.pop()}; choose from {', '.join(page.suites())}")
    if os.environ.get(_IS_CHILD):
        return measure(names[0])
    if forced := [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]:
        sys.exit(f"unset {forced[0]}: BLAS must choose its own kernels, except in the avx2 suite")
    for name in names or page.suites():  # Each has its own process, free of other peers' threads.
        variables = os.environ | {_IS_CHILD: "1"} | (_HELD_TO_AVX2 if name == "avx2" else {})
        subprocess.run([sys.executable, "-m", "benchmarks", name], env=variables, check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
