"""Levels of clusters, and new kinds of row.

The cells are the 3,774 sorted blood cells of Zheng et al. (2017), given as raw counts. For `check`,
30% of the rows are new, and the map is of the others without one kind. A false alarm is a flagged
verdict where no kind was left out. The limits of `check` were set with these cells and the digits
in view, on other splits.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import anndata
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import manifit
from benchmarks.batches import CELLS
from benchmarks.measure import Row

PEERS: list[str] = []


def checked(rows: Any, is_left_out: np.ndarray, seed: int) -> tuple[manifit.Check, np.ndarray]:
    """The check of some new rows on a map of the others, and which of them the map lacks."""
    is_new = np.random.default_rng(seed).random(len(is_left_out)) < 0.3
    mapped = manifit.map_table(rows[~is_new & ~is_left_out].copy(), "umap", clusters=True)
    return manifit.check(mapped, rows[is_new].copy()), is_left_out[is_new]


def left_out(name: str, rows: Any, is_left_out: np.ndarray) -> Row:
    found, lacking = checked(rows, is_left_out, seed=100)
    own, others = found.unfamiliar[lacking].mean(), found.unfamiliar[~lacking].mean()
    figures = f"{own:.1%} of them, {others:.1%} of the others"
    return Row(f"`check` flags, without {name}", figures)


def false_alarms(name: str, rows: Any) -> Row:
    none = np.zeros(rows.shape[0], bool)
    count = sum(checked(rows, none, seed)[0].flagged for seed in range(101, 111))
    return Row(f"false alarms on {name}", f"{count} of 10")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    if CELLS.is_dir():
        cells = anndata.read_h5ad(CELLS / "sorted.h5ad")
        levels = manifit.map_table(cells, clusters=True).levels
        for level, truth, name in (
            ("cluster_broad", "subpop", "five lineages"),
            ("cluster", "celltype", "ten types"),
        ):
            index = adjusted_rand_score(cells.obs[truth], levels[level])
            work = f"`{level}` against the {name}, as an adjusted Rand index"
            yield Row(work, f"{index:.3f}")
        for kind in ("B cell", "NK cell", "CD14+", "CD34+"):
            name = f"the {kind.removesuffix(' cell')} cells"
            yield left_out(name, cells, (cells.obs["subpop"] == kind).to_numpy())
        yield false_alarms("the cells", cells)
    images, digits = load_digits(return_X_y=True)
    for digit in (2, 4, 9):
        yield left_out(f"the digit {digit}", images, digits == digit)
    yield false_alarms("the digits", images)
