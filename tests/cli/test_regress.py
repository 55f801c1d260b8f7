"""``manifit regress``, and the files that a table of estimates is written to."""

import re
from xml.etree import ElementTree

import polars as pl
import pytest
from matplotlib.figure import Figure

import manifit
from tests import commands
from tests.linear.test_regress import DATA

ODD = r"=<b>&_%$#{x}|\input"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.rename(columns={"w": ODD}).to_csv("data.csv", index=False)
    return lambda *words: commands.run("regress", "data.csv", *words, status=None)


def test_the_command_prints_and_writes_what_python_gives(run):
    options = ["--family", "poisson", "--cluster", "person", "--reference", "town=Rye"]
    ran = run(
        "count ~ x + town | year",
        *options,
        "--ratios",
        "--tests",
        "-o",
        "t.csv",
        "--predictions",
        "p.csv",
    )
    fit = manifit.regress(
        "count ~ x + town | year",
        DATA,
        family="poisson",
        cluster="person",
        reference={"town": "Rye"},
    )
    assert str(fit.ratios()) in ran.stdout
    assert re.search(rf"town +2 +{fit.joint_tests()['statistic'][1]:.2f}", ran.stdout)
    assert pl.read_csv("t.csv")["coef"].to_numpy() == pytest.approx(fit.ratios().coef)
    assert pl.read_csv("p.csv")["upper"].equals(fit.predict(DATA)["upper"])


@pytest.mark.parametrize("formulas", [["y ~ ."], ["y ~ x | person", "y ~ ."]])
def test_names_stay_text_in_every_format(run, formulas, tmp_path):
    suffixes = ("csv", "html", "md", "tex", "svg")
    assert run(*formulas, *(word for s in suffixes for word in ("-o", f"t.{s}"))).exit_code == 0
    text = {suffix: (tmp_path / f"t.{suffix}").read_text("utf-8") for suffix in suffixes}
    assert f"'{ODD}" in pl.read_csv("t.csv")["term"]
    assert "=&lt;b&gt;&amp;_%" in text["html"]
    assert r"=&lt;b&gt;&amp;\_%\$\#\{x}\|\\input" in text["md"]
    assert (
        r"=\textless{}b\textgreater{}\&\_\%\$\#\{x\}\textbar{}\textbackslash{}input" in text["tex"]
    )
    rows = [line for line in text["tex"].splitlines() if line.endswith(r"\\")]
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1
    assert ElementTree.fromstring(text["svg"]).tag.endswith("svg")


def test_the_command_has_pythons_default_errors_and_can_insist_on_the_usual_ones(run):
    assert (
        str(manifit.regress("y ~ x", DATA, cluster="year"))
        in run("y ~ x", "--cluster", "year").stdout
    )
    assert "CR1" in run("y ~ x", "--cluster", "year", "--no-robust").stdout


def test_fits_side_by_side():
    fits = [manifit.regress(formula, DATA) for formula in ("y ~ x", "y ~ x + hours | person")]
    table = manifit.SummaryTable(fits)
    assert re.search(rf"x +{fits[0].coef[1]:.4f}\*\*\* +{fits[1].coef[0]:.4f}\*\*\*", str(table))
    assert re.search(r"Fixed effects +person\n", str(table))
    assert table.to_frame()["(1) coef"].is_null().to_list() == [False, False, True]
    ax = manifit.plot(table, Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "hours"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["y ~ x", "--family", "poisson"], r'data.csv: column "y", line \d+'),
        (["y ~ x", "-o", "t.docx"], "end its name in"),
        (["y ~ x", "-o", "data.csv"], "also an input"),
        (["y ~ x", "--ratios"], "no ratios"),
        (["y ~ (x"], r"\n  y ~ \(x\n      \^"),
    ],
)
def test_bad_input_exits_with_status_2(run, words, message):
    ran = run(*words)
    assert ran.exit_code == 2
    assert re.search(message, ran.stderr)
