"""The comparison of models, and the map page.

`GridSearchCV` gets the same families and outer folds, the same grids for the support vector
machines, and all cores. Its network has one hidden layer and three decays to try, and it makes no
blend. Pages are drawn by headless Chromium with no GPU.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright
from sklearn import datasets, ensemble, linear_model, neural_network, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import manifit
from benchmarks.data import f70
from benchmarks.measure import Row, difference, speed, timed
from manifit._svm.candidates import LINEAR_C_GRID
from manifit._svm.search import C_GRID, EPSILON, GAMMA_GRID

PEERS = ["scikit-learn"]
COMMAND = Path(sys.executable).with_name("manifit")
DECAY_GRID = (1e-2, 1e-3, 1e-4)


def peers(X: np.ndarray, classes: bool) -> list:
    search, size = partial(GridSearchCV, cv=3), min(max(len(X) // 20, 16), 64)
    kernel = {"C": C_GRID, "gamma": np.array(GAMMA_GRID) / X.shape[1]}
    pace = {
        "hidden_layer_sizes": (128,),
        "batch_size": size,
        "learning_rate_init": 5e-3,
        "tol": 5e-4,
        "max_iter": 1000,
        "random_state": 0,
    }
    decays = {"alpha": size * np.array(DECAY_GRID)}
    if classes:
        return [
            linear_model.LogisticRegression(max_iter=1000),
            linear_model.Perceptron(max_iter=100),
            search(svm.LinearSVC(), {"C": LINEAR_C_GRID}),
            search(svm.SVC(), kernel),
            ensemble.HistGradientBoostingClassifier(random_state=0),
            search(neural_network.MLPClassifier(**pace), decays),
        ]
    scaled = partial(TransformedTargetRegressor, transformer=StandardScaler())
    return [
        linear_model.LinearRegression(),
        linear_model.RidgeCV(np.logspace(-5, 6.5, 47)),
        linear_model.LassoCV(eps=1e-4),
        linear_model.ElasticNetCV(l1_ratio=[0.3, 0.8, 1.0], alphas=40, eps=1e-4),
        scaled(search(svm.LinearSVR(), {"C": LINEAR_C_GRID})),
        scaled(search(svm.SVR(epsilon=EPSILON), kernel)),
        ensemble.HistGradientBoostingRegressor(random_state=0),
        scaled(search(neural_network.MLPRegressor(**pace), decays)),
    ]


def by_grid_search(X: np.ndarray, y: np.ndarray, classes: bool) -> float:
    folds = (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=0)
    models = [make_pipeline(StandardScaler(), model) for model in peers(X, classes)]
    scores = [cross_val_score(model, X, y, cv=folds, n_jobs=-1).mean() for model in models]
    models[np.argmax(scores)].fit(X, y)
    return max(scores)


def comparisons() -> Iterator[Row]:
    for name in ("breast_cancer", "diabetes", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        manifit.compare(X, y)  # compiles
        ours, found = timed(partial(manifit.compare, X, y), runs=1)
        theirs, best = timed(
            partial(by_grid_search, X.to_numpy(), y.to_numpy(), name != "diabetes"), runs=1
        )
        yield speed(f"`compare`, {name.replace('_', ' ')}", ours, "`GridSearchCV`", theirs)
        yield difference("… best score", found.trials[0].score, best)


def whole_fit(folder: Path) -> Row:
    X, y = datasets.make_classification(5000, 50, n_informative=15, n_classes=3, random_state=0)
    pl.DataFrame(X).with_columns(y=y).write_csv(folder / "t.csv")
    line = [COMMAND, "fit", "t.csv", "--target", "y"]
    seconds = timed(partial(subprocess.run, line, cwd=folder, check=True, capture_output=True))[0]
    return Row("`manifit fit`, 5,000 × 50, with its report", f"{seconds:.1f} s")


def drive(path: Path) -> tuple[float, str]:
    """Seconds until the map is drawn; and what a lasso selects, once hover has answered."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--enable-unsafe-swiftshader", "--disable-background-networking"],
        )
        page, began = browser.new_page(), time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("canvas[data-drawn]")
        page.evaluate(
            "document.querySelector('canvas').getContext('webgl')"
            ".readPixels(0, 0, 1, 1, 6408, 5121, new Uint8Array(4))"
        )
        seconds = time.perf_counter() - began
        page.mouse.move(*page.evaluate("[innerWidth / 2 - 160, innerHeight / 2]"))
        page.wait_for_selector("#tip dd")
        page.click("#lasso"), page.mouse.move(300, 200), page.mouse.down()
        page.mouse.move(600, 200), page.mouse.move(600, 500), page.mouse.up()
        return seconds, page.inner_text("#count")


def pages(path: Path) -> Iterator[Row]:
    X, y = f70()
    points = manifit.TSNE(random_state=0).fit_transform(X)
    manifit.map_page(points, path, color=y, X=X)
    size, seconds = path.stat().st_size / 1e6, drive(path)[0]
    yield Row("the page for F70", f"{size:.1f} MB")
    yield Row("… drawn in", f"{seconds:.1f} s")
    rows = np.arange(1_000_000) % len(X)
    manifit.map_page(
        points[rows] + np.random.default_rng(0).normal(size=(len(rows), 2)), path, color=y[rows]
    )
    seconds, selected = drive(path)
    yield Row(
        "a page of 1,000,000 points: drawn in",
        f"{seconds:.1f} s",
        "",
        f"hover works; lasso takes {selected}",
    )


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    yield from comparisons()
    with tempfile.TemporaryDirectory() as folder:
        yield whole_fit(Path(folder))
        yield from pages(Path(folder) / "map.html")
