"""A table's map with levels of clusters, batches, counts of genes, and very many columns."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import manifit
from manifit._manifold import quality
from tests.commands import run
from tests.oracles import R

CELLS = Path(__file__).parents[3] / "shared" / "cells" / "sorted.h5ad"
LEVELS = ("cluster_broad", "cluster", "cluster_fine")
X, KINDS = make_blobs(900, centers=12 * np.eye(6)[:3], random_state=0)
SITES = np.array(["north", "south", "east"])[np.arange(900) % 3]
SHIFTED = pl.DataFrame(X + 7 * np.eye(6)[3 + np.arange(900) % 3], [*"abcdef"])
SHIFTED = SHIFTED.with_columns(site=SITES)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_nested(frame):
    pairs = (LEVELS[:2], LEVELS[1:])
    return all(frame[pair].n_unique() == frame[pair[1]].n_unique() for pair in pairs)


def test_levels_nest_and_new_rows_get_their_numbers_and_names():
    rows, island = (
        R(1600, 2) * [3, 1] + [0, 30] * (np.arange(1600) % 2)[:, None],
        np.arange(800) % 2,
    )
    mapped = manifit.map_table(rows[:800], "umap", resolution=0.5, scale="none", save="map")
    levels, placed = mapped.levels, manifit.predict("map", rows[800:], page="new.html")
    assert_array_equal(
        levels["cluster"], manifit.Leiden(0.5, random_state=0).fit_predict(rows[:800])
    )
    assert adjusted_rand_score(island, levels["cluster_broad"]) == 1
    assert adjusted_rand_score(island, placed["cluster_broad"]) == 1
    assert 2 < levels["cluster"].n_unique() < levels["cluster_fine"].n_unique()
    both = pl.concat([levels, placed[levels.columns]])
    assert is_nested(both)
    for level in LEVELS:
        assert both[level, f"{level}_name"].n_unique() == levels[f"{level}_name"].n_unique()
    assert levels["cluster_broad_name"][0] in Path("new.html").read_text()
    manifit.predict("map", rows[800:810], page="new.svg")
    assert "<svg" in Path("new.svg").read_text()


def test_a_continuum_of_many_clusters_still_gets_an_overview():
    levels = manifit.map_table(
        np.random.default_rng(0).random((1500, 2)), "pca", clusters=True
    ).levels
    assert is_nested(levels)
    assert 1 < levels["cluster_broad"].n_unique() <= levels["cluster"].n_unique() / 3


@pytest.mark.skipif(not CELLS.exists(), reason="the sorted cells are not in ../shared/cells")
def test_raw_counts_of_real_cells_give_their_lineages_and_their_types():
    levels, known = manifit.map_table(CELLS, "pca", clusters=True).levels, manifit.read_table(CELLS)
    assert adjusted_rand_score(known.column("subpop"), levels["cluster_broad"]) > 0.95
    assert adjusted_rand_score(known.column("celltype"), levels["cluster"]) > 0.7


@pytest.mark.filterwarnings("ignore:new data lies far outside")
def test_batches_are_removed_from_fitted_rows_and_from_new_ones():
    SHIFTED.filter(SITES != "east").write_csv("old.csv")
    SHIFTED.write_csv("all.csv")
    said = run("map old.csv --method umap --clusters --scale none").stderr
    assert '6 of the 6 clusters are nearly all one "site"' in said
    said = run("map old.csv --method umap --clusters --scale none --batch SITE --save map").stderr
    assert "mixing went from 0.00 to" in said
    mapped, placed = manifit.load("map"), manifit.predict("map", "all.csv")
    assert adjusted_rand_score(KINDS, placed["cluster_broad"]) == 1
    assert_array_equal(placed.filter(SITES != "east")["map_1", "map_2"], mapped.points)
    assert_allclose(mapped.transform(SHIFTED), placed["map_1", "map_2"])
    assert not any(f"high {c}" in name for c in "def" for name in placed["cluster_broad_name"])
    unnamed = SHIFTED.filter(site="east").drop("site")
    assert (manifit.predict(mapped, unnamed)["novelty"] > 1).mean() < 0.05
    assert not manifit.check(mapped, unnamed).flagged


@pytest.mark.parametrize(
    "batch",
    [["a"] * 300, ["a"] * 299 + ["b"], [None, "a", "b"] * 100],
    ids=["one batch", "a batch of one row", "missing labels"],
)
def test_odd_batches_give_a_sound_map(batch):
    mapped = manifit.map_table(X[:300], "pca", batch=batch, clusters=True)
    assert adjusted_rand_score(KINDS[:300], mapped.levels["cluster_broad"]) == 1


def test_few_wide_rows_can_have_batches():
    rows = R(40, 500) + np.arange(40)[:, None] % 2
    assert manifit.map_table(rows, "pca", batch=np.arange(40) % 2).harmony_.mixing_ > 0.8


def test_a_level_for_every_row_and_a_second_column_are_refused():
    SHIFTED.with_row_index("id").write_csv("rows.csv")
    assert "900 levels for 900 rows" in run("map rows.csv --batch id", status=2).stderr
    assert "takes one column" in run("map rows.csv --batch id --batch site", status=2).stderr


def test_counts_of_genes_are_normalised_once():
    anndata = pytest.importorskip("anndata")
    counts = np.random.default_rng(0).poisson(np.exp(R(80, 1) + R(1, 30) + 2)).astype(np.float32)
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    anndata.AnnData(counts).write_h5ad("counts.h5ad")

    def points(data, **reading):
        return manifit.map_table(data, "pca", **reading).points

    expected = points(logs)
    assert "--no-normalize" in run("map counts.h5ad --method pca").stderr
    assert_allclose(points("counts.h5ad"), expected, atol=1e-3)
    assert_allclose(points(anndata.AnnData(logs), normalize=True), expected, atol=1e-3)
    assert_allclose(points("counts.h5ad", normalize=False), points(counts), atol=1e-3)
    assert_array_equal(manifit.read_table("counts.h5ad").matrix, counts)
    for fitted in (logs, counts):
        mapped = manifit.TableMap("pca").fit(anndata.AnnData(fitted))
        for new in (logs, counts):
            assert_allclose(mapped.transform(anndata.AnnData(new)), expected, atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda rows: rows + 1e6])
def test_a_map_of_wide_rows_is_scored_against_all_their_columns(form, monkeypatch):
    rows = R(400, 150) / np.arange(1, 151) ** 0.3
    mapped = manifit.map_table(form(rows), "eigenmaps", scale="none")
    expected = manifit.map_quality(rows, mapped.points)
    for score in ("row_recall", "row_trustworthiness", "row_continuity"):
        assert_allclose(getattr(mapped.quality, score), getattr(expected, score), atol=1e-9)
    monkeypatch.setattr(quality, "_WIDE_WORK", 0)
    sampled = quality.quality_of_wide_rows(form(rows), mapped.points, 0).row_recall
    assert_array_equal(sampled[sampled >= 0], expected.row_recall[sampled >= 0])
    assert (sampled >= 0).sum() == 256


def test_the_products_of_sparse_rows_are_those_of_dense_ones():
    rows = (R(70, 90) * (R(70, 90, seed=1) > 1)).astype(np.float32)
    assert_allclose(
        quality._products(rows[:9], sparse.csr_array(rows)), rows[:9] @ rows.T, atol=1e-5
    )
