"""Harmony's removal of batches.

Both libraries correct the same 50 components with their defaults. The real cells are those of Kang
et al. (2017) and Zheng et al. (2017), and their figures are means of five seeds. Simulated batches
thin each gene by their own share. LISI, the effective number of labels around a row, is harmonypy's
own. manifit's defaults were chosen with these cells in view.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import anndata
import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import manifit
from benchmarks.measure import Row, speed, timed

PEERS = ["harmonypy"]
CELLS = Path(__file__).parents[2] / "shared" / "cells"
SEEDS = range(5)


def thinned_into_batches(
    counts: sparse.csr_matrix, batches: int = 3, strength: float = 0.6, seed: int = 0
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Deal cells into batches that each catch their own share of each gene; and the batches."""
    rng = np.random.default_rng(seed)
    thinned = sparse.csr_matrix(counts, dtype=np.float32, copy=True)
    batch = rng.integers(batches, size=counts.shape[0])
    caught = np.exp(-np.abs(rng.normal(0, strength, (batches, counts.shape[1]))))
    chances = caught[np.repeat(batch, np.diff(thinned.indptr)), thinned.indices]
    thinned.data[:] = rng.binomial(thinned.data.astype(int), chances)
    thinned.eliminate_zeros()
    return thinned, batch


def components_of(counts: sparse.csr_matrix) -> np.ndarray:
    logs = (1e4 * normalize(sparse.csr_matrix(counts, dtype=np.float32), "l1")).log1p()
    return manifit.PCA(50, random_state=0).fit_transform(logs)


def with_manifit(X: np.ndarray, batch: np.ndarray, seed: int = 0) -> np.ndarray:
    return manifit.Harmony(random_state=seed).fit_transform(X, batch=batch)


def with_harmonypy(X: np.ndarray, batch: np.ndarray, seed: int = 0) -> np.ndarray:
    import harmonypy

    found = harmonypy.run_harmony(X, {"batch": batch}, "batch", verbose=False, random_state=seed)
    return np.asarray(found.Z_corr)


def lisi(X: np.ndarray, labels: np.ndarray) -> float:
    """The mean effective number of labels around a row, by harmonypy's own measure."""
    import harmonypy
    import pandas as pd

    frame = pd.DataFrame({"label": labels})
    return float(np.mean(harmonypy.compute_lisi(X.astype(float), frame, ["label"])))


def rand_index(X: np.ndarray, kinds: np.ndarray) -> float:
    return adjusted_rand_score(kinds, manifit.Leiden(random_state=0).fit(X).labels_)


def _neighbors(X: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=15).fit(X).kneighbors(return_distance=False)


def purity(X: np.ndarray, is_member: np.ndarray) -> float:
    """The share of the members' neighbours that are members."""
    return float(is_member[_neighbors(X)[is_member]].mean())


def neighbors_kept(X: np.ndarray, corrected: np.ndarray, batch: np.ndarray) -> float:
    """The share of each row's neighbours within its own batch that the correction keeps."""
    pairs = [(_neighbors(X[batch == b]), _neighbors(corrected[batch == b])) for b in set(batch)]
    kept = [(old[:, :, None] == new[:, None]).any(axis=2) for old, new in pairs]
    return float(np.vstack(kept).mean())


def compared(
    X: np.ndarray, batch: np.ndarray, seeds: range, measures: dict[str, Callable[..., float]]
) -> Iterator[Row]:
    """Each measure's mean over the seeds. More is better, unless its name says otherwise."""
    results = [[way(X, batch, seed) for seed in seeds] for way in (with_manifit, with_harmonypy)]
    for name, measure in measures.items():
        ours, theirs = (np.mean([*map(measure, found)]).round(3) for found in results)
        yield Row(name, f"{ours:.3f}", f"harmonypy {theirs:.3f}", f"{ours - theirs:+.3f}")


def stimulated_cells() -> Iterator[Row]:
    cells = anndata.read_h5ad(CELLS / "stimulated.h5ad")
    X, batch = components_of(cells.X), cells.obs["batch"].cat.codes.to_numpy()
    measures = {
        "2,000 control and stimulated cells: LISI of the 2 batches": lambda Z: lisi(Z, batch),
        "… neighbours kept within a batch": lambda Z: neighbors_kept(X, Z, batch),
    }
    yield from compared(X, batch, SEEDS, measures)


def sorted_cells() -> Iterator[Row]:
    cells = anndata.read_h5ad(CELLS / "sorted.h5ad")
    counts, batch = thinned_into_batches(cells.X)
    X, kinds = components_of(counts), cells.obs["celltype"].to_numpy(str)
    measures = {
        "3,774 sorted cells, thinned: LISI of the 3 batches": lambda Z: lisi(Z, batch),
        "… LISI of the 10 types (less is better)": lambda Z: lisi(Z, kinds),
        "… adjusted Rand index of Leiden's clusters": lambda Z: rand_index(Z, kinds),
    }
    yield from compared(X, batch, SEEDS, measures)
    for kind in ("CD14+ Monocyte", "CD19+ B", "CD56+ NK", "CD8+ Cytotoxic T"):
        kept = (kinds != kind) | (batch == 0)
        name = f"… with {kind} cells in one batch only: their neighbours of that type"
        measures = {name: lambda Z, members=kinds[kept] == kind: purity(Z, members)}
        yield from compared(components_of(counts[kept]), batch[kept], SEEDS, measures)


def many_rows(batches: int) -> Iterator[Row]:
    """Unequally common kinds, which each batch shifts together and also each in its own way."""
    rng, rows, count = np.random.default_rng(0), 100_000, 15
    shares, scales = np.geomspace(1, 10, count), np.geomspace(5, 0.3, 50)
    kinds, batch = rng.choice(count, rows, p=shares / shares.sum()), rng.integers(0, batches, rows)
    effects = rng.normal(0, 0.4, (batches, 1, 50)) + rng.normal(0, 0.15, (batches, count, 50))
    places = (rng.normal(size=(count, 50)) + effects) * scales
    X = (places[batch, kinds] + rng.normal(0, 1.5, (rows, 50))).astype(np.float32)
    with_manifit(X[:5000], batch[:5000])  # compiles
    seconds, ours = timed(lambda: with_manifit(X, batch))
    peer_seconds, theirs = timed(lambda: with_harmonypy(X, batch))
    work = f"100,000 rows × 50 in {batches} batches"
    yield speed(work, seconds, "harmonypy", peer_seconds)
    for name, labels in (("batches", batch), ("kinds (less is better)", kinds)):
        a, b = (lisi(found[:4000], labels[:4000]) for found in (ours, theirs))
        yield Row(f"… LISI of the {name}", f"{a:.3f}", f"harmonypy {b:.3f}", f"{a - b:+.3f}")


def run() -> Iterator[Row]:
    if CELLS.is_dir():
        yield from stimulated_cells()
        yield from sorted_cells()
    for batches in (3, 30):
        yield from many_rows(batches)
