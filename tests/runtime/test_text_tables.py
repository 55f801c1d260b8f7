from manifit._runtime.text_tables import text_table


def test_columns_line_up_by_the_width_of_their_letters_and_text_stays_text():
    rows = [["", "n"], ["城市", "1,200"], ["[red]a\x1b", "3"]]
    assert text_table(rows).splitlines() == ["             n", "城市     1,200", "[red]a       3"]


def test_a_long_cell_is_never_cut():
    assert "x" * 500 in text_table([["x" * 500, "1"]])
