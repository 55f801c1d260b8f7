"""densMAP.

A row's local radius is the logarithm of its mean squared distance to its 15 nearest rows, which
scikit-learn finds in the data and on each map. Times include the search. umap-learn has no seed, so
that it uses all cores. It is compiled beforehand, and runs once.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import umap
from sklearn.neighbors import NearestNeighbors

import manifit
from benchmarks.data import f70, photo_patches
from benchmarks.measure import Row, difference, speed, timed
from benchmarks.quality import recall

PEERS = ["umap-learn", "pynndescent"]


def surroundings(X: np.ndarray, new: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The log mean squared distance to the 15 nearest rows of X, and the ten nearest of them."""
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(new)
    return np.log(np.mean(distances**2, axis=1)), indices[:, :10]


def beside_umap_learn(name: str, X: np.ndarray) -> Iterator[Row]:
    seconds, ours = timed(lambda: manifit.UMAP(densmap=True, random_state=0).fit_transform(X))
    peer_seconds, theirs = timed(lambda: umap.UMAP(densmap=True, n_jobs=-1).fit_transform(X), 1)
    yield speed(f"densMAP of {name}", seconds, "umap-learn", peer_seconds)
    (radii, true), maps = surroundings(X), [surroundings(Y) for Y in (ours, theirs)]
    a, b = (np.corrcoef(radii, own)[0, 1] for own, _ in maps)
    yield difference("… correlation of the local radii with the data's", a, b)
    yield difference("… 10-neighbour recall", *(recall(true, found) for _, found in maps))


def new_rows(X: np.ndarray, new: np.ndarray) -> Iterator[Row]:
    model = manifit.UMAP(densmap=True, random_state=0).fit(X)
    seconds, placed = timed(lambda: model.transform(new))
    work = f"placing {len(new):,} new rows of F70 among {len(X):,}"
    yield Row(work, f"{seconds:.3g} s", "umap-learn cannot")
    radii = surroundings(X, new)[0], surroundings(model.embedding_, placed)[0]
    yield Row("… correlation of their local radii", f"{np.corrcoef(*radii)[0, 1]:.4f}")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    X = f70()[0]
    manifit.UMAP(densmap=True).fit(X[:5000])  # compiles
    umap.UMAP(densmap=True, n_jobs=-1, n_epochs=20).fit(X[:5000])
    yield from beside_umap_learn("F70", X)
    yield from beside_umap_learn("20,000 photo patches", photo_patches(20_000))
    yield from new_rows(X[:60_000], X[60_000:])
