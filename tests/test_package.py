"""The package as a user gets it."""

import builtins
import doctest
import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import manifit
from manifit._core import registry

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def python(*args, **options):
    return subprocess.run(
        [sys.executable, *args], capture_output=True, text=True, check=True, **options
    )


def import_as_a_plain_install(name, *args, usual=builtins.__import__, **options):
    if name == "pandas":
        raise ModuleNotFoundError("manifit does not install pandas")
    return usual(name, *args, **options)


def test_help_and_import_load_nothing_heavy():
    imported = python("-X", "importtime", "-m", "manifit", "--help").stderr
    assert "typer" in imported
    assert not re.search(r"\| +(numba|sklearn|numpy|polars)\b", imported)


def test_a_command_collects_garbage_once_its_imports_are_over(tmp_path):
    manifit.save(manifit.Ridge(), tmp_path / "m")
    script = "import atexit, gc; atexit.register(lambda: print(gc.isenabled()))"
    script += "; from manifit._cli.app import main; main()"
    assert python("-c", script, "show", tmp_path / "m").stdout.endswith("True\n")


def test_the_manual_lists_every_public_name_and_example():
    api, examples = ((ROOT / "docs" / page).read_text() for page in ("api.md", "examples.md"))
    assert sorted(re.findall(r"::: manifit\.(\w+)", api)) == manifit.__all__
    assert set(re.findall(r'8<-- "examples/(.*)"', examples)) == {s.name for s in EXAMPLES}


def test_nothing_else_is_public():
    assert [name for name in vars(manifit) if not name.startswith("_")] == []
    with pytest.raises(AttributeError):
        _ = manifit.Factor


def test_a_name_from_scikit_learn_leads_to_ours():
    with pytest.raises(AttributeError, match="use LaplacianEigenmaps"):
        _ = manifit.SpectralEmbedding


@pytest.mark.parametrize("module", sorted(set(registry.PUBLIC.values())))
def test_docstring_examples(module):
    assert doctest.testmod(importlib.import_module(f"manifit.{module}")).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_in_the_docs_runs_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if not re.search(r"import (dask|pandas)|regress\(", code):  # Those extras bring pandas.
        monkeypatch.setattr(builtins, "__import__", import_as_a_plain_install)
    exec(code, {})
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda s: s.stem)
def test_examples_draw_their_pictures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000
