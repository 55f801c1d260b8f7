"""The novelty of a table's rows, fitted and new, and ``check`` on a map."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances

import manifit
from manifit._workflow.map.residuals import if_left_out, shared_shares, squared_residuals
from tests.commands import run
from tests.oracles import R

CELLS = Path(__file__).parents[3] / "shared" / "cells" / "sorted.h5ad"
X, KINDS = make_blobs(1200, centers=9 * np.eye(6)[:4], random_state=0)
ROWS, IS_NEW = pl.DataFrame(X, [*"abcdef"]), np.arange(1200) % 2 == 1


@pytest.fixture(scope="module")
def atlas():
    return manifit.map_table(ROWS.filter(~IS_NEW & (KINDS < 3)), "umap", clusters=True)


def test_a_fitted_row_scores_as_it_would_if_it_were_left_out():
    rows, expected = np.vstack([R(40, 3), [[9, 9, 9]]]), []
    for row in range(len(rows)):
        rest = np.delete(rows, row, axis=0)
        radii = np.sort(pairwise_distances(rest), axis=1)[:, 1:6].mean(axis=1)
        distances = np.linalg.norm(rest - rows[row], axis=1)
        nearest = distances.argsort()[:5]
        expected.append(distances[nearest].mean() / radii[nearest].mean())
    expected = expected / np.quantile(expected, 0.99, method="lower")
    assert_allclose(manifit.LaplacianEigenmaps().fit(rows).novelty_, expected, rtol=1e-5)
    assert_allclose(manifit.map_table(rows, "pca", scale="none").novelty, expected, rtol=1e-5)


def test_a_far_row_with_many_copies_is_no_outlier():
    rows = np.vstack([R(200, 3), np.full((30, 3), 20), np.full((2, 3), -20)])
    novelty = manifit.map_table(rows, "pca").novelty
    assert not novelty[200:230].any()
    assert (novelty[230:] >= 1).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_residuals_and_their_shared_parts_are_those_of_the_definition(form):
    rows, groups = R(60, 30) + 2, np.arange(60).reshape(12, 5)[:, ::-1]
    pca = manifit.PCA(4).fit(rows)
    residuals = rows - pca.inverse_transform(pca.transform(rows))
    found = squared_residuals(form(rows), pca.transform(rows), pca.mean_)
    assert_allclose(found, (residuals**2).sum(axis=1))
    products = np.einsum("gik,gjk->gij", residuals[groups], residuals[groups])
    typical = np.einsum("gii->g", products) / 5
    among_all, with_first = shared_shares(form(rows), groups, pca.components_, pca.mean_, 0)
    assert_allclose(among_all, products[:, ~np.eye(5, dtype=bool)].mean(axis=1) / typical)
    assert_allclose(with_first, products[:, 0, 1:].mean(axis=1) / typical)


@pytest.mark.parametrize("shape", [(110, 104), (300, 120), (150, 1000)])
def test_left_out_residuals_are_about_those_of_new_rows(shape):
    fitted, new = (R(*shape, seed=seed) * (1 + 3 * (np.arange(shape[1]) < 20)) for seed in (0, 1))
    pca = manifit.PCA(50).fit(fitted)
    seen, unseen = (squared_residuals(own, pca.transform(own), pca.mean_) for own in (fitted, new))
    assert seen.mean() < 0.7 * unseen.mean()
    assert 0.95 < if_left_out(seen, pca.transform(fitted), pca).mean() / unseen.mean() < 1.3


def test_rows_that_differ_only_in_what_the_components_drop_are_novel():
    spreads = np.where(np.arange(120) < 60, 3, 0.3)
    fitted, usual = (R(600, 120, seed=seed) * spreads for seed in (0, 1))
    odd = usual[:20] + 2.0 * (np.arange(120) >= 60)  # 6.7 deviations
    mapped = manifit.map_table(np.vstack([fitted, odd[:1]]), "eigenmaps")
    assert mapped.novelty.argmax() == 600
    mapped = manifit.map_table(fitted, "eigenmaps")
    assert (manifit.predict(mapped, odd)["novelty"] > 1).all()
    assert (manifit.predict(mapped, usual)["novelty"] > 1).mean() < 0.03


def test_a_text_with_no_known_word_is_the_most_novel():
    rng, words = np.random.default_rng(0), [f"word{letter}" for letter in "abcdefghijkl"]
    notes = [*(" ".join(rng.choice(words, 4)) for _ in range(150)), "", "zebra"]
    mapped = manifit.map_table({"note": notes}, "umap", types={"note": "text"})
    assert mapped.novelty.argmax() == 151
    new = {"note": ["quokka wombat", "", "worda wordb", "wordc quokka"]}
    novelty = manifit.predict(mapped, new)["novelty"]
    assert novelty[0] > max(100, *novelty[1:])


def test_rows_like_the_fitted_ones_pass(atlas):
    found = manifit.check(atlas, ROWS.filter(IS_NEW & (KINDS < 3)))
    assert (found.flagged, found.score, len(found.drift), len(found.groups)) == (False, None, 0, 0)
    assert found.unfamiliar.mean() < 0.04
    assert not manifit.check(atlas, ROWS.filter(~IS_NEW & (KINDS < 3))).unfamiliar.any()


def test_a_new_kind_is_found_and_named_by_the_command(atlas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifit.save(atlas, "atlas")
    ROWS.filter(IS_NEW).write_csv("new.csv")
    found = manifit.check("atlas", "new.csv")
    assert ((found.group == 0) == (KINDS[IS_NEW] == 3)).all()
    assert not found.clusters["flagged"].any()  # The new kind swells no cluster.
    (group,) = json.loads(run("check atlas new.csv --json", status=1).stdout)["groups"]
    assert (group["rows"], group["name"][:6]) == ((KINDS[IS_NEW] == 3).sum(), "high d")
    assert "high d" in Path("check.html").read_text()
    assert "high d" in str(found)


def test_clusters_that_grew_or_shrank_are_told(atlas):
    rows = ROWS.filter(IS_NEW & ((KINDS == 0) | ((KINDS < 3) & (np.arange(1200) % 8 == 1))))
    sizes = manifit.check(atlas, rows).clusters.filter("flagged")
    changes = {(name[:6], change) for name, change in sizes["name", "change"].rows()}
    assert changes == {("high a", "grew"), ("high b", "shrank"), ("high c", "shrank")}


@pytest.mark.parametrize("count", [1, 4, 7])
def test_a_few_rows_are_judged_each_alone(atlas, count):
    rows = ROWS.filter(IS_NEW & (KINDS == 3))[:count]
    assert manifit.check(atlas, rows).unfamiliar.all()


def test_an_absent_column_is_flagged_and_a_map_with_no_rows_is_refused(atlas):
    found = manifit.check(atlas, ROWS.filter(IS_NEW & (KINDS < 3)).drop("f"))
    assert found.findings["columns"].flagged
    assert '"f"' in found.verdict
    with pytest.raises(manifit.InputError, match="keeps none of its rows"):
        manifit.check(manifit.map_table(ROWS, "pca"), ROWS)


def test_a_plain_map_can_be_checked():
    found = manifit.check(manifit.LaplacianEigenmaps().fit(R(300, 4)), R(40, 4, seed=1) + 9)
    assert found.flagged
    assert found.unfamiliar.all()


@pytest.mark.skipif(not CELLS.exists(), reason="the sorted cells are not in ../shared/cells")
def test_real_cells_of_a_type_that_the_atlas_lacks_are_found_by_their_shared_residuals():
    cells = pytest.importorskip("anndata").read_h5ad(CELLS)
    is_new, is_nk = np.arange(len(cells)) % 2 == 0, (cells.obs["subpop"] == "NK cell").to_numpy()
    mapped = manifit.map_table(cells[~is_new & ~is_nk].copy(), "umap", clusters=True)
    found = manifit.check(mapped, cells[is_new].copy())
    assert found.unfamiliar[is_nk[is_new]].mean() > 0.8
    assert found.unfamiliar[~is_nk[is_new]].mean() < 0.05
    assert "GNLY" in found.groups["name"][0]
