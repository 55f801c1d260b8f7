"""Run suites, and put each one's table between its markers in docs/benchmarks.md."""

import importlib
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads BLAS, so that it can be named)
from threadpoolctl import threadpool_info

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SUITES = re.findall(r"<!-- (\w+) -->", PAGE.read_text())


def machine(packages: list[str]) -> str:
    """The hardware and versions behind a table."""
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    versions = ", ".join(f"{name} {version(name)}" for name in ["numpy", "numba", *packages])
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}; "
        f"{blas['internal_api']} with {blas.get('architecture')} kernels; {versions}."
    )


def main(names: list[str]) -> None:
    for name in names or SUITES:
        if name not in SUITES:
            sys.exit(f"there is no suite {name}; choose from {', '.join(SUITES)}")
        suite = importlib.import_module(f"benchmarks.{name}")
        lines = ["| work | manifit | peer | result | target |", "|---|---|---|---|---|"]
        for row in suite.run():
            lines.append(str(row))
            print(row, flush=True)
        before, rest = PAGE.read_text().split(f"<!-- {name} -->")
        after = rest[rest.index(f"<!-- /{name} -->") :]
        table = "\n".join([*lines, "", machine(suite.PEERS)])
        PAGE.write_text(f"{before}<!-- {name} -->\n{table}\n{after}")


if __name__ == "__main__":
    main(sys.argv[1:])
