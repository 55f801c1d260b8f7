"""Work whose memory is measured in a process of its own, which must import no peer."""

import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import clone

import manifit
from manifit._cli.app import app


def fit_tsne(X: np.ndarray) -> np.ndarray:
    return manifit.TSNE(random_state=0).fit_transform(X)


def time_lle(X: np.ndarray) -> float:
    began = time.perf_counter()
    assert (
        manifit.LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit(X).certificate_.converged
    )
    return time.perf_counter() - began


def fit_svc(X: np.ndarray, y: np.ndarray) -> None:
    manifit.SVC(C=10).fit(X, y)


def read_and_encode(path: Path) -> None:
    manifit.TableEncoder().fit_transform(manifit.read_table(path).features())


def command(folder: Path, line: str) -> None:
    with chdir(folder), redirect_stdout(None):
        app(line.split(), standalone_mode=False)


def _clocked(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - began, result


def _rows(folder: Path) -> list[np.ndarray]:
    return [*np.load(folder / "rows.npz").values()]


def map_at_scale(folder: Path) -> float:
    seconds, model = _clocked(manifit.TSNE(random_state=0).fit, _rows(folder)[0])
    manifit.save(model, folder / "map")
    return seconds


def umap_at_scale(folder: Path) -> float:
    return _clocked(manifit.UMAP(random_state=0).fit, _rows(folder)[0])[0]


def quality_at_scale(folder: Path) -> tuple[float, str]:
    points = manifit.load(folder / "map").embedding_
    seconds, found = _clocked(manifit.map_quality, _rows(folder)[0], points)
    return seconds, f"recall {found.recall:.3f}, trustworthiness {found.trustworthiness:.3f}"


def transform_at_scale(folder: Path) -> tuple[float, str]:
    model, y = manifit.load(folder / "map"), _rows(folder)[1]
    new, truth = np.load(folder / "new.npz").values()
    seconds, placed = _clocked(model.transform, new)
    nearest = KDTree(model.embedding_).query(placed)[1]
    return seconds, f"{np.mean(y[nearest] == truth):.1%} land by their own class"


def eigenmaps_at_scale(folder: Path) -> tuple[float, str]:
    seconds, model = _clocked(manifit.LaplacianEigenmaps(random_state=0).fit, _rows(folder)[0])
    return seconds, f"residual {model.certificate_.value:.0e}"


def spreading_at_scale(folder: Path) -> tuple[float, str]:
    X, y = _rows(folder)
    seconds, model = _clocked(manifit.LabelSpreading().fit, X, np.r_[y[:1000], -1 + 0 * y[1000:]])
    return seconds, f"accuracy {np.mean(model.transduction_ == y):.3f}"


def fit_file(model: Any, folder: Path) -> tuple[float, Any]:
    target = "classes.npy" if isinstance(model, manifit.LogisticRegression) else "y.npy"
    X, y = (np.load(folder / name, mmap_mode="r") for name in ("X.npy", target))
    clone(model).fit(np.array(X[:50_000]), np.array(y[:50_000]))  # compiles
    return _clocked(model.fit, X, y)
