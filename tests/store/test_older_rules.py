"""A model of format 2 keeps the rules that later fits have left behind."""

from pathlib import Path

import numpy as np

import manifit


def test_text_is_cut_into_words_as_it_was():
    model = manifit.load(Path(__file__).with_name("format2") / "commands/words.manifit")
    notes = ["parcel <came late, again>", "parcel", "late+", "late"]
    found = model.encoder_.transform({"note": notes}).toarray()
    assert found.any(axis=1).all()
    np.testing.assert_array_equal(found[::2], found[1::2])
