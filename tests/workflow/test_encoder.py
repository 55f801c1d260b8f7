import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import PolynomialFeatures

from manifit import InputError, TableEncoder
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
    assert [*encoder.get_feature_names_out()][:3] == ["size", "town=rye", "town=(empty)"]
    size = np.array([-2, -1, 0, 1, 2, 0]) / np.sqrt(10 / 6)
    expected = [size, [0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 0], [0, 1, 0, 0, 0, 1]]
    np.testing.assert_allclose(found.T, expected)
    assert 'set aside as identifier or free text: "id", "name"' in encoder.notes_


def test_new_rows_are_matched_by_name():
    encoder = TableEncoder(scale="none").fit(pl.DataFrame(COLUMNS))
    with pytest.warns(UserWarning, match='"town" has levels that the fit did not see: "wye"'):
        found = encoder.transform(pl.DataFrame({"paid": ["TRUE"], "town": ["Wye"], "size": ["7"]}))
    assert found.tolist() == [[7, 0, 0, 0, 1, 0]]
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
