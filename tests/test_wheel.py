"""The wheel, built and then used from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from manifit._runtime.signatures import listed

ROOT = Path(__file__).parents[1]
NOTICE = "`manifit compile`"


def build(folder, hook="build_wheel", **settings):
    code = f"import sys, wheel_backend; wheel_backend.{hook}(sys.argv[1])"
    env = os.environ | {"PYTHONPATH": str(ROOT / "tools")} | settings
    subprocess.run([sys.executable, "-c", code, folder], cwd=ROOT, env=env, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def kernels_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if name.endswith(".kernel")]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dist"))


@pytest.fixture
def manifit(wheel, tmp_path):
    """Run the command from an install where no folder for kernels can be written, even by root."""
    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    blocked = site / "manifit/_runtime/__pycache__"
    blocked.touch()
    rows = [f"{i % 7},{i * i % 11},{'ab'[i % 7 > 2 or i % 5 == 0]},{i / 3}" for i in range(80)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y,kind,z", *rows]))

    def run(line, status=0, **settings):
        env = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": ""}
        env |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked)) | settings
        command = [sys.executable, "-m", "manifit", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_it_holds_every_listed_kernel_and_says_which_python_they_need(wheel):
    assert len(kernels_in(wheel)) == len(listed())
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert re.fullmatch(rf"manifit-[\d.]+-{python}-{python}-(?!any)\w+\.whl", wheel.name)
    assert wheel.stat().st_size < 20e6 / 3  # A wheel for others holds three levels of CPU.


def test_a_first_run_compiles_nothing(manifit, tmp_path):
    assert (tmp_path / "site/manifit/py.typed").exists()
    assert manifit("compile") == "every kernel is compiled already\n"
    for line in ("map t.csv", "fit t.csv --target kind", "fit t.csv --target z"):
        assert NOTICE not in manifit(line)
    assert "webgl" in (tmp_path / "map.html").read_text()


def test_what_the_wheel_lacks_is_compiled_and_announced_once(manifit, tmp_path):
    lacking = [
        *(tmp_path / "site").rglob("_join_mutual-*"),
        *(tmp_path / "site").rglob("_count_one_way-*"),
    ]
    for file in lacking:
        file.write_bytes(b"")
    assert manifit("map t.csv").count(NOTICE) == 1
    assert "set NUMBA_CACHE_DIR" in manifit("compile", status=2)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert "compiled 2 kernels into" in manifit("compile", **cache)
    assert NOTICE not in manifit("map t.csv", **cache)


def test_a_build_that_cannot_compile_gives_a_pure_wheel(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('no Numba for this platform')")
    wheel = build(tmp_path, PYTHONPATH=os.pathsep.join([str(ROOT / "tools"), str(tmp_path)]))
    assert wheel.name.endswith("-py3-none-any.whl")
    assert kernels_in(wheel) == []


def test_an_editable_install_compiles_nothing(tmp_path):
    assert kernels_in(build(tmp_path, "build_editable")) == []


def test_an_isolated_build_gets_every_package_that_the_kernels_modules_import():
    script = "import wheel_backend; print(*wheel_backend.get_requires_for_build_wheel())"
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tools")}
    asked = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=variables)
    assert {b"numba", b"polars", b"rich", b"scikit-learn"} <= {*re.findall(rb"[\w-]+", asked)}
