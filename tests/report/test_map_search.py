"""A search on the map's page counts what the table itself would."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from manifit import map_page, read_table
from manifit._report.pages import Page
from tests.commands import run
from tests.oracles import R
from tests.report.browsing import listed, search

ROWS = np.arange(120)
TABLE = pl.DataFrame(
    {
        "species": np.array(["Adelie", "Gentoo", "Chinstrap"])[ROWS % 3],
        "mass": [None if row % 17 == 0 else 3000 + 25 * row for row in range(120)],
        "sex": [["female", "male", "male", None][row % 4] for row in ROWS],
        "pct": ROWS / 120,
        "small": (ROWS / 10).astype(np.float32),
        "year": 2015 + ROWS % 3,
        "when": [datetime(2023, 12, 20) + timedelta(hours=7 * row) for row in range(120)],
        "day": [date(2016, 12, 1) + timedelta(row) for row in range(120)],
        "few days": [datetime(2024, 1, 1 + row % 3) for row in range(120)],
        "clock": [time(row % 24, 30) for row in range(120)],
        "home and away": np.where(ROWS < 9, "Trinidad and Tobago", "Peru"),
        "age<5": ROWS % 2 == 0,
        "id": 2**60 + ROWS,
    }
)
column = pl.col
QUERIES = {
    "mass > 5,000": column("mass") > 5000,
    "MASS<=3100": column("mass") <= 3100,
    "mass != 3025": column("mass") != 3025,
    "species != Gentoo": column("species") != "Gentoo",
    "species == 'gentoo'": column("species") == "Gentoo",
    "species contains strap": column("species") == "Chinstrap",
    "species = Gentoo and mass > 5000": (column("species") == "Gentoo") & (column("mass") > 5000),
    "year = 2015 or year > 2016 and sex = male": (column("year") == 2015)
    | ((column("year") > 2016) & (column("sex") == "male")),
    "sex != male": column("sex") != "male",
    "sex is empty": column("sex").is_null(),
    'mass = ""': column("mass").is_null(),
    "mass is not empty": column("mass").is_not_null(),
    "pct > 50%": column("pct") > 0.5,
    "small = 0.3": column("small") == np.float32(0.3),
    "when = 2024-01-02": column("when").dt.date() == date(2024, 1, 2),
    "when > 2024-01-02": column("when").dt.date() > date(2024, 1, 2),
    "when <= 2024-01-02": column("when").dt.date() <= date(2024, 1, 2),
    "when >= 2024-01-02 09:00": column("when") >= datetime(2024, 1, 2, 9),
    "when = 2023": column("when").dt.year() == 2023,
    "day < 2017-02": column("day") < date(2017, 2, 1),
    "few days >= 2024-01-02": column("few days") >= datetime(2024, 1, 2),
    "clock < 06:00": column("clock") < time(6),
    "2016": (column("year") == 2016) | (column("day").dt.year() == 2016),
    "5,000": column("mass") == 5000,
    "trinidad and tob": column("home and away") != "Peru",
    "home and away = Trinidad and Tobago and year = 2015": (column("home and away") != "Peru")
    & (column("year") == 2015),
    "age<5 = true": column("age<5"),
    f"id > {2**60 + 100}": column("id") > 2**60 + 100,
    "year = 2015 or 2016": column("year") <= 2016,
    "species = Adelie or female": (column("species") == "Adelie") | (column("sex") == "female"),
    "mass > 1e9": column("mass") > 1e9,
}


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_count_is_the_tables_own(show_map, zone):
    page = show_map(map_page(R(120, 2), data=TABLE), timezone_id=zone)
    found = {query: search(page, query)[0] for query in QUERIES}
    assert found == {q: f"{len(TABLE.filter(rows))} of 120 rows" for q, rows in QUERIES.items()}


def test_what_is_not_understood_says_so_and_the_examples_work(show_map):
    page = show_map(map_page(R(120, 2), data=TABLE))
    for query, words in {
        "speceis = Gentoo": 'no column "speceis" on this page. Did you mean "species"?',
        "species = Gento": 'Did you mean "Gentoo"?',
        "species > Gentoo": "holds text",
        "year = 2015 and mas > 3": 'no column "mas"',
        "mass > heavy": "with a number",
        "mass > 3,5": "with a number",
        "mass >": "A value is needed",
        "when > 02/01/2024": "year first",
        "when = 2023-02-30": "year first",
        "(mass > 1) and (year > 1)": "Brackets",
        "row 121": "Row 121 is not on this map",
        "zzz": 'No cell contains "zzz"',
    }.items():
        heading, remark = search(page, query)
        assert heading is None
        assert words in remark
    assert search(page, "pct > 50%")[1] == "50% is read as 0.5."
    assert search(page, "sex != male")[1].startswith("30 rows are empty in sex")
    page.click("#finder summary")
    examples = page.locator("#examples button").all()
    assert len(examples) == 7
    for example in examples:
        example.dispatch_event("click")
        expect(page.locator("#search")).to_have_attribute("aria-invalid", "false")


def test_a_day_first_file_is_searched_as_the_page_shows_it(show_map, tmp_path):
    (tmp_path / "days.csv").write_text("when,pct\n13/01/2024,40%\n02/01/2024,60%\n01/02/2024,7%\n")
    page = show_map(map_page(R(3, 2), data=read_table(tmp_path / "days.csv").frame))
    for query, rows in (("when = 2024-01-02", [2]), ("when > 2024-01", [3]), ("pct = 7%", [3])):
        search(page, query)
        assert listed(page) == rows


def test_words_are_found_in_the_table_and_clusters_by_their_numbers(show_map):
    labels = ROWS // 40
    remarks = np.array(["no damage or injury", "some damage", "an injury", "a bird"])[ROWS % 4]
    town = np.where(ROWS < 30, "North_Ames", np.array(["OR", "Ely", "Rye"])[labels])
    data = {"town": town, "remarks": remarks}
    page = show_map(map_page(R(120, 2), data=data, clusters=labels))
    assert "North_Ames" in page.inner_text("#names")
    counts = {
        "North_Ames": 30,
        "damage or injury": 90,
        "injury or damage": 90,
        "remarks contains damage or injury": 90,
        "injury and damage": 30,
        '"damage or injury"': 30,
        "remarks = no damage or injury": 30,
        "damage or zzz": 60,
        "town = OR and bird": 3,
        "cluster = 0": 40,
        "cluster != 1": 80,
        "cluster > 0 and bird": 20,
        "cluster contains north": 40,
    }
    found = {query: search(page, query)[0] for query in counts}
    assert found == {query: f"{count} of 120 rows" for query, count in counts.items()}


@pytest.mark.parametrize("offsets", [["+09:00"], ["+09:00", "-05:30", "Z"]])
def test_a_time_with_an_offset_is_found_as_the_file_wrote_it(show_map, tmp_path, offsets):
    clocks = [datetime(2024, 1, 1) + timedelta(hours=5 * row) for row in range(30)]
    cells = [f"{clock}{offsets[row % len(offsets)]}" for row, clock in enumerate(clocks)]
    pl.DataFrame({"when": cells, "x": R(30)}).write_csv(tmp_path / "times.csv")
    run("map", str(tmp_path / "times.csv"), "--method", "pca", "-o", str(tmp_path / "out.html"))
    page = show_map(Page((tmp_path / "out.html").read_text(encoding="utf-8")))
    for row in (0, 4, 5):
        for query in (cells[row], f"when = {cells[row]}", f"when = {clocks[row]}"):
            search(page, query)
            assert listed(page) == [row + 1]
    search(page, "when = 2024-01-02")
    assert listed(page) == [6, 7, 8, 9, 10]
    assert page.inner_text("#rows tbody td:nth-child(2)").startswith("2024-01-02T01:00:00+")
    limit = "2024-01-03T00:00:00Z"
    later = sum(datetime.fromisoformat(cell) >= datetime.fromisoformat(limit) for cell in cells)
    assert search(page, f"when >= {limit}")[0] == f"{later} of 30 rows"
