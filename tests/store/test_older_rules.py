"""A model of format 2 keeps the rules that later fits have left behind.

Release 0.2.0 wrote the models in ``format2/rules``, and gave the answers that lie beside them.
"""

from pathlib import Path

import numpy as np
import pytest

import manifit

RULES = Path(__file__).with_name("format2") / "rules"
with np.load(RULES / "answers.npz") as kept:
    ANSWERS = dict(kept)


@pytest.fixture(params=["as it is", "saved again"])
def load(request, tmp_path):
    def loaded(name):
        path = RULES / f"{name}.manifit"
        if request.param == "saved again":
            manifit.save(manifit.load(path), path := tmp_path / "again")
        return manifit.load(path)

    return loaded


@pytest.mark.parametrize(
    "name",
    [
        "times.xlsx",
        "time_levels.xlsx",
        "semicolons.csv",
        "tabs.csv",
        "totals.csv",
        "gbk.csv",
        "cp1250.csv",
    ],
)
@pytest.mark.filterwarnings("ignore:.*the fit did not see")  # the label of the totals
def test_a_file_is_read_as_it_was(name, load):
    path = RULES / name
    model = load(path.stem)
    for found in (model.predict(path), manifit.predict(model, path)["prediction"]):
        np.testing.assert_allclose(found, ANSWERS[path.stem], atol=1e-5)


def test_copies_have_no_vote_on_the_cluster_of_a_new_row(load):
    np.testing.assert_array_equal(load("copies").predict(ANSWERS["new_rows"]), ANSWERS["copies"])


def test_overdispersion_only_draws_a_warning(load):
    with pytest.warns(UserWarning, match="overdispersed"):
        found = load("overdispersed").summary()
    np.testing.assert_allclose(found.std_err, ANSWERS["overdispersed"])


def test_text_is_cut_into_words_as_it_was():
    model = manifit.load(Path(__file__).with_name("format2") / "commands/words.manifit")
    notes = ["parcel <came late, again>", "parcel", "late+", "late"]
    found = model.encoder_.transform({"note": notes}).toarray()
    assert found.any(axis=1).all()
    np.testing.assert_array_equal(found[::2], found[1::2])
