"""Many rows take quicker paths than a few do, and must get the same answers."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import manifit
from manifit._selection.blend.encoder import BlendEncoder
from manifit._table.frames import as_column
from manifit._trees.encoder import TreeEncoder
from tests.oracles import R

Z = R(300, 3)
TABLE = pd.DataFrame(
    {
        "size": np.where(Z[:, 1] > 1, np.nan, Z[:, 0]),
        "town": np.array([*"ABCDEFGHIJK", None])[(Z[:, 1] * 3 + 6).astype(int).clip(0, 11)],
        "paid": np.array(["yes", " No", "n/a"], object)[np.digitize(Z[:, 2], [0, 1.5])],
        "kind": pd.Categorical(np.array([*"zyx"])[np.arange(300) % 3], [*"zwyx"], ordered=True),
    }
)
NEW = TABLE.replace({"town": {"A": "Q", "B": " b"}})


def test_a_blends_encoders_share_many_rows_as_each_takes_a_few():
    encoders = {
        "trees": TreeEncoder(),
        "plain": manifit.TableEncoder(drop_first=True, degree=2),
        "cut": manifit.TableEncoder(pieces=4, clip=True, flag_gaps=True, float32=True),
    }
    shared = BlendEncoder.of_fitted({name: own.fit(TABLE) for name, own in encoders.items()})
    many = pl.DataFrame([as_column(pd.concat([NEW[name]] * 11), name) for name in NEW])
    with pytest.warns(UserWarning, match='"town" has levels that the fit did not see: "q"'):
        found = shared.transform(many).by_member
    with warnings.catch_warnings(action="ignore"):
        few = {name: own.transform(NEW) for name, own in encoders.items()}
    for name in ("plain", "cut"):
        np.testing.assert_array_equal(found[name], np.tile(few[name], (11, 1)))
    np.testing.assert_array_equal(found["trees"].numbers, np.tile(few["trees"].numbers, (11, 1)))
    np.testing.assert_array_equal(found["trees"].codes, np.tile(few["trees"].codes, 11))


@pytest.mark.filterwarnings("ignore:.*has levels")
def test_trees_give_a_row_the_same_bits_among_any_number_of_rows():
    trees = manifit.BoostedTreesRegressor(max_iter=20, random_state=0).fit(TABLE, Z.sum(axis=1))
    many = trees.predict(pd.concat([NEW] * 11))
    np.testing.assert_array_equal(many[-300:], trees.predict(NEW))
    np.testing.assert_array_equal(many[:3], trees.predict(NEW[:3]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([np.nan, "a", None, pd.NA, "b\0c"], [None, "a", None, None, "b\0c"]),
        (["a", 1, 2.5, True, b"b"], ["a", "1", "2.5", "True", "b"]),
        (["a", date(2020, 1, 2), [1]], ["a", "2020-01-02", "[1]"]),
        (["a", pd.NA, pd.NaT], ["a", None, None]),
        ([None, 1, 2], [None, 1, 2]),
    ],
)
def test_a_series_of_objects_is_text_unless_they_share_another_type(cells, expected):
    assert as_column(pd.Series(cells, dtype=object), "x").to_list() == expected
