"""A new user's first runs: whole processes, in a new environment that holds only the wheel."""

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
# For each script: scikit-learn's module, the call, and the most that our time may be of theirs.
SCRIPTS = {
    "TSNE": ("manifold", "().fit_transform(X)", 1 / 2.5),
    "SVC": ("svm", "().fit(X, y).score(X, y)", 1.4),
    "LassoCV": ("linear_model", "().fit(X, y)", 1.4),
}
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


def limited(work: str, value: float, unit: str, limit: float) -> Row:
    return Row(work, f"{value:.3g} {unit}", target=f"{limit:g} {unit}", met=value <= limit)


def installing(install: Install) -> Iterator[Row]:
    build = ["pip", "wheel", "--no-deps", ROOT, "--wheel-dir"]
    yield limited("the build within `pip install .`", install.run(*build, "own")[0], "s", 90)
    install.run(*build, "common", MANIFIT_WHEEL_FOR_OTHERS="1")
    (wheel,) = install.folder.glob("common/*.whl")
    yield limited("the wheel of `make wheel`", wheel.stat().st_size / 1e6, "MB", 20)
    install.run("pip", "install", wheel)


def commands(install: Install) -> Iterator[Row]:
    r_table("palmerpenguins", "penguins").write_csv(install.folder / "penguins.csv")
    install.run("manifit", "fit", "penguins.csv", "--target", "body_mass_g", "--save", "model")
    r_table("palmerpenguins", "penguins")[:1].write_csv(install.folder / "one.csv")
    limits = {
        "predict model one.csv": 1.2,
        "map penguins.csv --color species": 2,
        "fit penguins.csv --target species": 4,
        "fit penguins.csv --target body_mass_g": 4,
    }
    imports = ["python", "-c", "import sklearn, numba, polars, typer"]
    lines = (["manifit", *line.split()] for line in ["--help", *limits])
    floor, help_, *times = install.medians(imports, *lines)
    yield limited("`manifit --help`", help_, "s", 0.3)
    for (line, limit), seconds in zip(limits.items(), times, strict=True):
        figures = f"{seconds:.3g} s", f"the floor {floor:.3g} s", f"{seconds / floor:.2f} floors"
        yield Row(f"`manifit {line}`", *figures, f"{limit} floors", seconds <= limit * floor)
    yield Row("`manifit demo`", f"{install.run('manifit', 'demo')[0]:.3g} s")


def scripts(install: Install) -> Iterator[Row]:
    for name, (module, call, limit) in SCRIPTS.items():
        sources = "manifit", f"sklearn.{module}"
        codes = (f"{DIGITS}; from {source} import {name}; {name}{call}" for source in sources)
        ours, theirs = install.medians(*(["python", "-c", code] for code in codes))
        row = speed(f"a script: `{name}` on digits", ours, "scikit-learn", theirs, 1 / limit)
        if limit > 1:
            row = row._replace(result=f"{ours / theirs:.2f} of its time", target=f"{limit}")
        yield row


def shipped_code(install: Install) -> Iterator[Row]:
    for name, array in zip(("f70", "X", "y"), (f70()[0], *fashion()), strict=True):
        np.save(install.folder / name, array)
    own = {"NUMBA_CPU_NAME": get_host_cpu_name(), "NUMBA_CACHE_DIR": str(install.folder / "cache")}
    for work, fit in LONG_FITS.items():
        line = ["python", "-c", TIMED_FIT.format(fit=fit)]
        rounds = [[float(install.run(*line, **s)[1]) for s in ({}, own)] for _ in range(7)]
        shipped, tuned = np.min(rounds, axis=0)
        figures = f"{shipped:.3g} s", f"code for this CPU {tuned:.3g} s"
        result = f"{shipped / tuned:.2f} of its time"
        yield Row(f"{work}, on shipped code", *figures, result, "1.05", shipped <= 1.05 * tuned)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        install = Install(Path(folder))
        for part in (installing, commands, scripts, shipped_code):
            yield from part(install)
