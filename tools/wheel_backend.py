"""The build backend: Hatchling, with a hook that puts compiled kernels in a wheel.

By default they are for this machine's level of CPU, which is all that ``pip install .`` needs.
With ``MANIFIT_WHEEL_FOR_OTHERS=1``, as in ``make wheel``, they are for every common level.
"""

import os
import platform
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import (  # noqa: F401  (the hooks that need no change)
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Return what pip must install before it builds a wheel.

    A module with kernels may import any of the dependencies, so the build gets them all.
    """
    needed = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return [*hatchling.build.get_requires_for_build_wheel(config_settings), *needed]


class CompiledKernels(BuildHookInterface[Any]):
    """Put the listed kernels in the wheel. Only those that the cache lacks are compiled."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        for_others = bool(os.environ.get("MANIFIT_WHEEL_FOR_OTHERS"))
        self._kernels = tempfile.TemporaryDirectory()
        # The old path is kept, because pip puts the isolated build's packages on it.
        path = [str(Path(self.root, "src")), *filter(None, [os.environ.get("PYTHONPATH")])]
        settings = {"PYTHONPATH": os.pathsep.join(path)}
        command = [sys.executable, "-m", "manifit._runtime.precompile", self._kernels.name]
        command += ["--for-others"] if for_others else []
        # An install can do without the kernels. A wheel that is to be published must not lack them.
        subprocess.run(command, env=os.environ | settings, check=for_others)
        kernels = sorted(Path(self._kernels.name).glob("*.kernel"))
        if not kernels:
            self.app.display_warning("no kernel was compiled; each will be when it is first used")
            return
        for kernel in kernels:
            build_data["force_include"][str(kernel)] = f"manifit/_runtime/compiled/{kernel.name}"
        build_data.update(pure_python=False, infer_tag=True)
        if for_others and platform.libc_ver()[0] == "glibc":
            # PyPI takes only such tags. The kernels link to no library, so they keep its promise.
            python = f"cp{sys.version_info.major}{sys.version_info.minor}"
            build_data["tag"] = (
                f"{python}-{python}{sys.abiflags}-manylinux_2_17_{platform.machine()}"
            )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._kernels.cleanup()
