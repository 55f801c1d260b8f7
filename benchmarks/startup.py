"""Whole processes, from the shell's point of view."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, timed

PEERS: list[str] = []
COMMAND = Path(sys.executable).with_name("manifit")


def in_empty_folder(*args: str) -> None:
    """Run with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run([COMMAND, *args], cwd=folder, env=env, check=True, capture_output=True)


def run() -> Iterator[Row]:
    for work, argument, limit in (
        ("`manifit --help`", "--help", 0.3),
        ("the first `manifit demo`, compiling included", "demo", 45),
    ):
        seconds = timed(lambda argument=argument: in_empty_folder(argument))[0]
        yield Row(work, f"{seconds:.3g} s", target=f"{limit} s", met=seconds <= limit)
