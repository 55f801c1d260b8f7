"""Records whose cells are spelt as a file spells them, or that lack a key."""

import csv

import numpy as np
import pytest

import manifit
from tests.oracles import R


@pytest.mark.parametrize(
    ("separator", "spell"),
    [
        (";", lambda value: f"{value:,.0f}".replace(",", ".")),
        (";", lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,"))),
        (",", lambda value: f"${value:,.0f}"),
        (",", lambda value: f"{value / 100:.1f}%"),
    ],
)
def test_the_rows_of_a_dict_reader_get_their_files_answers(separator, spell, tmp_path):
    amounts, path = 5000 + 1000 * R(60), tmp_path / "loans.csv"
    with path.open("w", newline="") as stream:
        targets = (
            f"{own / 1000:.2f}".replace(".", "," if separator == ";" else ".") for own in amounts
        )
        rows = [["amount", "y"], *zip(map(spell, amounts), targets, strict=True)]
        csv.writer(stream, delimiter=separator).writerows(rows)
    model = manifit.TableModel(manifit.Ridge()).fit(path, "y")
    with path.open() as stream:
        records = [*csv.DictReader(stream, delimiter=separator)]
    expected = model.predict(path)
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(model.predict(records[0]), expected[:1])
    np.testing.assert_allclose(model.predict(records), expected)
    np.testing.assert_allclose(manifit.predict(model, records * 2)["prediction"][:60], expected)


def test_a_key_that_only_some_records_lack_is_a_missing_value_with_a_warning():
    model = manifit.TableModel(manifit.Ridge()).fit({"a": R(40), "b": R(40, seed=1)}, R(40))
    with pytest.warns(UserWarning, match='some records lack "a"'):
        found = model.predict([{"a": 1, "b": 1}, {"b": 1}])
    assert found[1] == pytest.approx(model.predict({"a": None, "b": 1})[0])
