"""The names of a table's clusters: of embeddings, of nested levels, and of real rows."""

import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import manifit
from manifit._report.clusters import NamedClusters
from manifit._table.table import Table
from manifit._table.traits import names_of
from manifit._workflow.map.naming import traits_by_level
from tests.oracles import R

CELLS = Path(__file__).parents[3] / "shared" / "cells" / "sorted.h5ad"
TOPICS, TOPIC = ["refund", "parcel", "password"], np.arange(150) % 3
VECTORS = R(150, 120) + 3 * R(3, 120, seed=1)[TOPIC]
NOTES = {
    "text": [f"about my {TOPICS[own]}, case{row}" for row, own in enumerate(TOPIC)],
    "stars": np.arange(150) % 5,
}


@pytest.mark.parametrize("form", ["vectors", "columns", "few columns", "matrix"])
def test_embeddings_are_named_by_their_text(form):
    numbered = {f"e{j}": own for j, own in enumerate(VECTORS.T[: 16 if "few" in form else None])}
    data = pl.DataFrame(NOTES | ({"vector": VECTORS} if form == "vectors" else numbered))
    data = Table(pl.DataFrame(NOTES), VECTORS) if form == "matrix" else data
    mapped = manifit.map_table(data, "pca", resolution=0.3)
    assert {*mapped.traits["name"]} == {*TOPICS}
    if form != "matrix":
        assert {*manifit.cluster_traits(data, TOPIC)["name"]} == {*TOPICS}


@pytest.mark.parametrize("form", ["vectors", "columns", "matrix", "typed", "estimator"])
def test_an_ignored_column_names_nothing_and_stays_out_of_the_saved_map(form, tmp_path):
    notes = pl.DataFrame(NOTES | {"illness": np.array(["gout", "mumps", "croup"])[TOPIC]})
    numbered = {f"e{j}": own for j, own in enumerate(VECTORS.T)}
    data = notes.with_columns(**({"vector": VECTORS} if form == "vectors" else numbered))
    data = Table(notes, VECTORS) if form == "matrix" else data
    private = ["text", "Illness"]
    hiding = {"types": dict.fromkeys(private, "ignore")} if form == "typed" else {"ignore": private}
    if form == "estimator":
        mapped = manifit.TableMap("pca", resolution=0.3, **hiding).fit(data)
    else:
        mapped = manifit.map_table(data, "pca", resolution=0.3, **hiding)
    manifit.save(mapped, tmp_path / "map.mfit")
    with zipfile.ZipFile(tmp_path / "map.mfit") as saved:
        text = b"".join(map(saved.read, saved.namelist())).decode("latin-1")
    assert not re.search("gout|mumps|croup|refund|parcel|password", text + str(mapped.levels))
    assert all(re.match("(high|low) ", name) for name in mapped.traits["name"])


@pytest.mark.parametrize("ignore", [(), "illness"])
def test_an_ignored_column_names_no_group_of_new_rows(ignore):
    mapped = manifit.map_table(
        Table(pl.DataFrame({"illness": ["gout", "croup"] * 75}), VECTORS), "umap", ignore=ignore
    )
    rows = np.vstack([VECTORS + R(150, 120, seed=2) / 9, 30 + R(30, 120, seed=3)])
    new = Table(pl.DataFrame({"illness": ["gout", "croup"] * 75 + ["mumps"] * 30}), rows)
    names = manifit.check(mapped, new).groups["name"].to_list()
    assert names
    assert ("mumps" in str(names)) == (not ignore)


def test_with_no_text_other_columns_come_before_an_embeddings_elements():
    def names(**columns):
        return names_of(traits_by_level(Table(pl.DataFrame(columns), VECTORS), [TOPIC], [], {})[0])

    assert names(kind=np.array(TOPICS)[TOPIC]) == [f"kind={topic}" for topic in TOPICS]
    assert all(re.match(r"(high|low) x\d", name) for name in names(stars=NOTES["stars"]))


def test_a_name_has_its_parents_trait_and_then_its_own():
    fine = np.arange(1000) % 5
    broad, noise = fine // 2, R(1000, 4) / 4
    columns = {
        "a": 9 * (broad == 0) + noise[:, 0],
        "b": np.array([1, -1, 1, -1, 0])[fine] + noise[:, 1],
        "c": 9 * (broad == 1) + noise[:, 2],
        "d": 9 * (broad == 2) + noise[:, 3],
    }
    table, kinds = Table(pl.DataFrame(columns)), dict.fromkeys(columns, "number")
    levels = traits_by_level(table, [np.zeros(1000, int), broad, fine], [], kinds)
    assert names_of(levels[1]) == ["high a", "high c", "high d"]
    expected = ["high a, high b", "high a, low b", "high c, high b", "high c, low b", "high d"]
    assert names_of(levels[2]) == expected
    assert levels[2][4] == levels[1][2]
    own, sibling = columns["b"][fine == 0], columns["b"][fine == 1]
    trait = levels[2][0][1]
    assert (trait.inside, trait.outside) == pytest.approx((own.mean(), sibling.mean()))
    assert "broader cluster" in NamedClusters(fine, levels[2]).for_page()[0]["lines"][1]


def test_a_number_that_is_low_only_among_siblings_is_called_lower():
    fine = np.arange(900) % 3
    table = Table(pl.DataFrame({"x": np.array([0, 20, 22])[fine] + R(900) / 4}))
    levels = traits_by_level(table, [np.minimum(fine, 1), fine], [], {"x": "number"})
    assert names_of(levels[1]) == ["low x", "high x, lower x", "high x"]


def test_siblings_that_are_two_batches_are_not_named_by_their_shift():
    fine = np.arange(800) % 4
    batches, broad = fine % 2, fine // 2
    table = Table(pl.DataFrame(), R(800, 2) + np.column_stack([5 * broad, 9 * batches]))
    levels = traits_by_level(table, [broad, fine], [], {}, batches)
    assert {trait.feature for level in levels for own in level for trait in own} == {"x0"}
    assert len({*names_of(levels[1])}) == 4


def test_real_cells_are_named_by_genes_that_mark_their_type():
    if not CELLS.exists():
        pytest.skip("the sorted cells are not in ../shared/cells")
    table = manifit.read_table(CELLS, normalize=True)
    types, fine = np.unique(table.column("celltype").to_numpy(), return_inverse=True)
    lineages = ["T" if name.startswith(("CD4", "CD8")) else name for name in types]
    broad = np.unique(lineages, return_inverse=True)[1][fine]
    flat = traits_by_level(table, [fine], [], {})[0]
    nested = traits_by_level(table, [broad, fine], [], {})[1]
    for traits in (flat, nested):
        names = dict(zip(types, names_of(traits), strict=True))
        assert "CD79A" in names["CD19+ B"]
        assert "GNLY" in names["CD56+ NK"]
        assert "S100A8" in names["CD14+ Monocyte"]
        assert "CD8B" in names["CD8+/CD45RA+ Naive Cytotoxic"]
        assert not re.search(r"\b(RP[LS]\d|MT-)", " ".join(names.values()))
