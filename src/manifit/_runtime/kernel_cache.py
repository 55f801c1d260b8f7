"""Compiled kernels on disk: those that the wheel carries, and those compiled on this machine.

A file holds one kernel for one signature, and is named by the settings that it was compiled with.
It starts with a digest of its name, the kernel's source and its own code. So a file that is stale,
damaged or not ours is simply passed over. No failure here is an error: it only costs a compile.
"""

import hashlib
import os
import platform
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import chain
from pathlib import Path
from typing import Any

import llvmlite
import numba

from manifit._runtime.cpu import PORTABLE_TARGET, TARGET, Target
from manifit._runtime.fingerprint import fingerprint
from manifit._runtime.signatures import line_for

SHIPPED = Path(__file__).with_name("compiled")
# The settings of Numba that change the code that it makes, other than the CPU.
CODE_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DEBUGINFO_DEFAULT",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)
_DIGEST_BYTES = 32


def cache_folders() -> Iterator[Path]:
    """Yield the folders for newly compiled code. The first that can be written is used."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "manifit")
        return
    yield Path(__file__).with_name("__pycache__") / "kernels"
    import platformdirs  # A first run from a wheel does not get this far.

    yield platformdirs.user_cache_path("manifit")


def writable_folder() -> Path | None:
    """Return the folder where newly compiled code will go, or None if there is none."""
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


class KernelFiles:
    """The files of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._fingerprint = b""

    def load(self, arguments: tuple[Any, ...]) -> bytes | None:
        """Return code that this process can run for these argument types, or None."""
        names = [self._name(arguments, target) for target in (PORTABLE_TARGET, TARGET)]
        for folder in chain([SHIPPED], cache_folders()):
            for name in dict.fromkeys(names):
                with suppress(OSError):
                    content = (folder / name).read_bytes()
                    code = content[_DIGEST_BYTES:]
                    if content[:_DIGEST_BYTES] == self._digest(name, code):
                        return code
        return None

    def save(self, arguments: tuple[Any, ...], code: bytes) -> None:
        """Keep code that this process compiled, if any folder will take it."""
        name = self._name(arguments, TARGET)
        for folder in cache_folders():
            # Renaming a finished file lets several processes fill the cache at once.
            draft = folder / f"{uuid.uuid4().hex}.part"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._digest(name, code) + code)
                draft.replace(folder / name)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def copy(self, arguments: tuple[Any, ...], folder: Path) -> None:
        """Write the kept code for these argument types into a folder, for a wheel to carry."""
        name, code = self._name(arguments, TARGET), self.load(arguments)
        if code is None:
            raise OSError(f"no cache could keep {name}; set NUMBA_CACHE_DIR to a writable folder")
        (folder / name).write_bytes(self._digest(name, code) + code)

    def _name(self, arguments: tuple[Any, ...], target: Target) -> str:
        python = EXTENSION_SUFFIXES[0], platform.machine()
        compiler = numba.__version__, llvmlite.__version__
        settings = [getattr(numba.config, setting, None) for setting in CODE_SETTINGS]
        key = repr([line_for(self._function, arguments), *target, python, compiler, settings])
        return f"{self._function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.kernel"

    def _digest(self, name: str, code: bytes) -> bytes:
        # The subkernels that follow a kernel in its file do not exist yet when it is decorated.
        self._fingerprint = self._fingerprint or fingerprint(self._function)
        return hashlib.sha256(self._fingerprint + name.encode() + code).digest()
