"""Work whose memory is measured in a process of its own, which must import no peer."""

import time
from pathlib import Path

import numpy as np

import manifit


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
