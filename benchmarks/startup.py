"""First runs.

The wheel of `make wheel` is installed in a new environment, and each process there starts with
empty caches. Most of a short command is imports, so its unit is the *floor*: a process that only
imports scikit-learn, Numba, Polars and Typer. A time is the median of seven processes, taken in
turn with its peer's. The build's time includes installing what it needs. The last three rows time
only the fit, and take the best of seven.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from llvmlite.binding import get_host_cpu_name

from benchmarks.data import f70, fashion, r_table
from benchmarks.measure import Row, speed

PEERS = ["scikit-learn"]
ROOT = Path(__file__).parents[1]
DIGITS = "from sklearn.datasets import load_digits; X, y = load_digits(return_X_y=True)"
# For each script: scikit-learn's module, and the call.
SCRIPTS = {
    "TSNE": ("manifold", "().fit_transform(X)"),
    "SVC": ("svm", "().fit(X, y).score(X, y)"),
    "LassoCV": ("linear_model", "().fit(X, y)"),
}
COMMANDS = [
    "predict model one.csv",
    "map penguins.csv --color species",
    "fit penguins.csv --target species",
    "fit penguins.csv --target body_mass_g",
]
LONG_FITS = {
    "t-SNE of F70": "TSNE(random_state=0).fit(f70[:rows])",
    "the RBF machine on 20,000 rows of F60": "SVC(C=10).fit(X[:rows][:20_000], y[:rows][:20_000])",
    "ten epochs of a network on F60": "MLPClassifier(256, max_iter=10).fit(X[:rows], y[:rows])",
}
TIMED_FIT = """
import time, warnings, numpy as np, manifit
warnings.simplefilter("ignore")
f70, X, y = map(np.load, ["f70.npy", "X.npy", "y.npy"])
for rows in (5000, None):  # The first fit loads or compiles the kernels.
    began = time.perf_counter()
    manifit.{fit}
print(time.perf_counter() - began)
"""


class Install:
    """A new environment, and a folder to work in."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.programs = folder, folder / "venv" / "bin"
        venv.create(folder / "venv", with_pip=True)

    def run(self, program: str, *arguments: object, **settings: str) -> tuple[float, str]:
        """Return the seconds and the output of a process that finds no cache of any library."""
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], empty)
            # A search path that led to the checkout would hide the wheel, and its compiled kernels.
            variables = os.environ | {"PYTHONPATH": ""} | caches | settings
            line, began = [self.programs / program, *map(str, arguments)], time.perf_counter()
            done = subprocess.run(line, cwd=self.folder, env=variables, capture_output=True)
            if done.returncode:
                sys.exit(done.stderr.decode())
            return time.perf_counter() - began, done.stdout.decode()

    def medians(self, *lines: list[str]) -> list[float]:
        """Time the commands in turn, seven times over, so that a slow spell hits them alike."""
        rounds = [[self.run(*line)[0] for line in lines] for _ in range(7)]
        return [median(seconds) for seconds in zip(*rounds, strict=True)]


def installing(install: Install) -> Iterator[Row]:
    build = ["pip", "wheel", "--no-deps", ROOT, "--wheel-dir"]
    seconds = install.run(*build, "own")[0]
    yield Row("the build within `pip install .`", f"{seconds:.3g} s")
    install.run(*build, "common", MANIFIT_WHEEL_FOR_OTHERS="1")
    (wheel,) = install.folder.glob("common/*.whl")
    yield Row("the wheel of `make wheel`", f"{wheel.stat().st_size / 1e6:.3g} MB")
    install.run("pip", "install", wheel)


def commands(install: Install) -> Iterator[Row]:
    r_table("palmerpenguins", "penguins").write_csv(install.folder / "penguins.csv")
    install.run("manifit", "fit", "penguins.csv", "--target", "body_mass_g", "--save", "model")
    r_table("palmerpenguins", "penguins")[:1].write_csv(install.folder / "one.csv")
    imports = ["python", "-c", "import sklearn, numba, polars, typer"]
    lines = (["manifit", *line.split()] for line in ["--help", *COMMANDS])
    floor, help_, *times = install.medians(imports, *lines)
    yield Row("`manifit --help`", f"{help_:.3g} s")
    for line, seconds in zip(COMMANDS, times, strict=True):
        figures = f"{seconds:.3g} s", f"the floor {floor:.3g} s", f"{seconds / floor:.2f} floors"
        yield Row(f"`manifit {line}`", *figures)
    yield Row("`manifit demo`", f"{install.run('manifit', 'demo')[0]:.3g} s")


def scripts(install: Install) -> Iterator[Row]:
    for name, (module, call) in SCRIPTS.items():
        sources = "manifit", f"sklearn.{module}"
        codes = (f"{DIGITS}; from {source} import {name}; {name}{call}" for source in sources)
        ours, theirs = install.medians(*(["python", "-c", code] for code in codes))
        yield speed(f"a script: `{name}` on digits", ours, "scikit-learn", theirs)


def shipped_code(install: Install) -> Iterator[Row]:
    for name, array in zip(("f70", "X", "y"), (f70()[0], *fashion()), strict=True):
        np.save(install.folder / name, array)
    cpu = os.environ.get("NUMBA_CPU_NAME") or get_host_cpu_name()  # `--avx2` names one.
    own = {"NUMBA_CPU_NAME": cpu, "NUMBA_CACHE_DIR": str(install.folder / "cache")}
    for work, fit in LONG_FITS.items():
        line = ["python", "-c", TIMED_FIT.format(fit=fit)]
        rounds = [[float(install.run(*line, **s)[1]) for s in ({}, own)] for _ in range(7)]
        shipped, tuned = np.min(rounds, axis=0)
        figures = f"{shipped:.3g} s", f"code for this CPU {tuned:.3g} s"
        result = f"{shipped / tuned:.2f} of its time"
        yield Row(f"{work}, on shipped code", *figures, result)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        install = Install(Path(folder))
        for part in (installing, commands, scripts, shipped_code):
            yield from part(install)
