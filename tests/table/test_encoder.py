import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import PolynomialFeatures

from manifit import InputError, TableEncoder, cluster_traits
from tests.oracles import R

COLUMNS = {
    "id": [11, 12, 13, 14, 15, 16],
    "name": ["a", "b", "c", "d", "e", "f"],
    "size": [1.0, 2.0, None, 4.0, 5.0, 3.0],
    "town": ["Ely", " ely", "Rye", None, "Rye", "ELY"],
    "paid": [True, False, True, True, True, False],
    "year": [2020] * 6,
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_mixed_table(frame):
    encoder = TableEncoder(drop_first=True)
    found = encoder.fit_transform(frame(COLUMNS))
    assert [*encoder.get_feature_names_out()] == ["size", "paid", "town=rye", "town=(empty)"]
    size = np.array([-2, -1, 0, 1, 2, 0]) / np.sqrt(10 / 6)
    paid = np.array([1, -2, 1, 1, 1, -2]) / np.sqrt(2)
    expected = [size, paid, [0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 0]]
    np.testing.assert_allclose(found.T, expected)
    assert 'set aside as identifier or free text: "id", "name"' in encoder.notes_


def test_new_rows_are_matched_by_name():
    encoder = TableEncoder(scale="none").fit(pl.DataFrame(COLUMNS))
    with pytest.warns(UserWarning, match='"town" has levels that the fit did not see: "wye"'):
        found = encoder.transform(pl.DataFrame({"paid": ["TRUE"], "town": ["Wye"], "size": ["7"]}))
    assert found.tolist() == [[7, 1, 0, 0, 0]]
    with pytest.raises(InputError, match=r'lacks .* "town", "paid"'):
        encoder.transform(pl.DataFrame({"size": [1]}))


def test_rare_and_unseen_levels_share_a_column():
    encoder = TableEncoder(max_categories=3).fit({"c": [*"aaabbcd"]})
    assert encoder.transform({"c": [*"abdz"]}).argmax(axis=1).tolist() == [0, 1, 2, 2]


def test_numbered_columns_share_a_scale_unless_their_units_differ():
    X = R(200, 12) * np.linspace(1, 4, 12)
    for last, ratio in ((1, 4), (1e6, 1)):
        frame = pl.DataFrame(X * np.r_[np.ones(11), last], schema=[f"pc{j}" for j in range(12)])
        spreads = TableEncoder().fit_transform(frame).std(axis=0)
        assert spreads[-1] / spreads[0] == pytest.approx(ratio, rel=0.15)


@pytest.mark.parametrize("degree", [2, 4])
def test_products_match_scikit_learns(degree):
    X = np.random.default_rng(0).normal(size=(30, 3))
    ours, theirs = (
        TableEncoder(scale="none", degree=degree),
        PolynomialFeatures(degree, include_bias=False),
    )
    np.testing.assert_allclose(ours.fit_transform(X), theirs.fit_transform(X))
    assert [n.replace("*", " ") for n in ours.get_feature_names_out()] == [
        *theirs.get_feature_names_out()
    ]
    np.testing.assert_allclose(ours.set_params(scale="columns").fit_transform(X).std(axis=0), 1)


def test_every_spelling_of_true_and_false_is_one_feature():
    truth = np.array([1, 0, 0, 1, 1.0])
    for column in (truth, truth > 0, [*"YNnyY"], ["TRUE", "false", "False", "true", " True"]):
        assert TableEncoder(scale="none").fit_transform({"c": column}).ravel().tolist() == [*truth]


def test_dates_give_time_and_the_cycles_that_they_cover():
    moments = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) * 77, "h"))
    encoder = TableEncoder(scale="none")
    found = pd.DataFrame(
        encoder.fit_transform({"t": moments}), columns=encoder.get_feature_names_out()
    )
    np.testing.assert_allclose(found["t"], 18_262 + np.arange(300) * 77 / 24)
    np.testing.assert_allclose(found["t:hour_sin"], np.sin(moments.dt.hour * np.pi / 12), atol=1e-9)
    np.testing.assert_allclose(
        found["t:season_cos"], np.cos(moments.dt.day_of_year / 58.1), atol=0.04
    )
    assert (found["t:weekend"] == (moments.dt.day_of_week > 4)).all()
    as_text = moments.dt.strftime("%m/%d/%Y %I:%M %p")
    np.testing.assert_allclose(encoder.fit_transform({"t": as_text}), found, atol=1e-9)
    # The same clock readings in Tokyo are nine hours earlier, but have the same cycles.
    in_tokyo = encoder.fit_transform({"t": moments.dt.tz_localize("Asia/Tokyo")})
    np.testing.assert_allclose(in_tokyo, found.assign(t=found["t"] - 9 / 24), atol=1e-9)
    assert [*encoder.fit({"t": moments[:3].dt.floor("D")}).get_feature_names_out()] == ["t"]


def test_vectors_share_a_scale_and_must_be_of_one_length():
    encoder = TableEncoder().fit({"v": [[1, 0], None, [3, 0], [2, 6]]})
    np.testing.assert_allclose(
        encoder.transform({"v": [[1, 0], None]}) * np.sqrt(3.25), [[1, 0], [2, 2]]
    )
    with pytest.raises(InputError, match=r"row 1 .* 3 values"):
        encoder.transform({"v": [[1, 0], [1, 2, 3]]})


def test_a_declared_category_and_a_stray_word():
    frame = pd.DataFrame(
        {"k": pd.Categorical([1, 2, 3] * 20), "x": [*R(45).astype(str), *["none"] * 15]}
    )
    assert TableEncoder().fit(frame[["k"]]).kinds_ == {"k": "category"}
    with pytest.raises(InputError, match=r'row 45 .*"none" is not a number'):
        TableEncoder().fit(frame)


def test_levels_of_a_row_or_two_are_pooled():
    names = TableEncoder().fit({"c": [*"ab" * 100, *"cdd"]}).get_feature_names_out()
    assert [*names] == ["c=a", "c=b", "c=(other)"]


@pytest.mark.parametrize("classes", [True, False])
def test_only_a_column_that_gives_the_target_away_is_warned_of(classes):
    x = R(400)
    y = x > 1 if classes else x
    frame = {
        "strong": x + 0.3 * R(400, seed=1),
        "kind": np.where(x > 0, "a", "b"),
        "noise": R(400, seed=2),
    }
    TableEncoder().fit(frame, y)
    leaks = [-np.exp(x)] + [
        np.where(y, "gone", "here"),
        np.where(y, R(400, seed=3), np.nan),
    ] * classes
    for leak in leaks:
        with pytest.warns(UserWarning, match='from "leak";'):
            TableEncoder().fit(frame | {"leak": leak}, y)


def test_a_job_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("manifit._runtime.memory.memory_limit", lambda: 1e9)
    with pytest.raises(InputError, match="GB of memory"):
        TableEncoder(types={"c": "category"}, max_categories=10_000).fit(
            {"c": np.arange(30_000) // 3}
        )


def test_numbers_that_name_people_are_set_aside_though_some_recur():
    rng = np.random.default_rng(0)
    serials = rng.integers(10**6, 10**7, 90)[np.arange(100) % 90]
    names = ["Id", "Patient No", "MRN", "home_phone", "AccountNumber", "Reynolds number"]
    columns = dict.fromkeys(names, serials)
    columns |= {"cell no": rng.integers(500, 90_000, 100), "shop_id": serials % 7}
    kinds = TableEncoder().fit(pl.DataFrame(columns)).kinds_
    assert [n for n in columns if kinds[n] == "number"] == ["Reynolds number", "cell no", "shop_id"]


def test_columns_of_years_name_clusters_beside_a_column_of_names():
    group = np.arange(60) % 2
    rates = pl.DataFrame(R(60, 10) + 5 * group[:, None], [*map(str, range(1990, 2000))])
    rates = rates.with_columns(name=pl.Series([f"Republic of {row}" for row in range(60)]))
    assert cluster_traits(rates, group, top=1)["trait"].str.contains("^(high|low) 199").all()
