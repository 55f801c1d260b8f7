"""A descent's state on disk, from which it goes on to the same map, bit for bit.

The neighbours and affinities are far larger than the state, so they are computed again from the
same seed, and a checksum shows that they came out the same.
"""

import json
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing
from manifit._runtime.files import PathLike, atomic_write, check_outputs

_FORMAT = "manifit t-SNE checkpoint 2"
_OVERHEAD = 0.02  # the share of the time that saving may take
_LEAST_SECONDS = 1.0


class Checkpoint:
    """The checkpoint file of one fit, whose data and settings are described by ``identity``.

    ``state`` holds the saved arrays, or is None if nothing has been saved yet.
    """

    def __init__(self, path: PathLike, identity: dict[str, Any]) -> None:
        self._path, self._due = Path(path), 0.0
        check_outputs([self._path], inputs=[])
        self._header = {"format": _FORMAT, "seed": int(np.random.default_rng().integers(2**32))}
        self.state: dict[str, Array] | None = None
        if self._path.exists() and self._path.stat().st_size:
            self._read()
        self.require(identity)

    @property
    def seed(self) -> int:
        """The seed to use if the estimator has none, so that a resumed fit draws the same."""
        return int(self._header["seed"])  # type: ignore[call-overload]

    def _read(self) -> None:
        try:
            with self._path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
                self.state = dict(arrays)
            self._header = json.loads(self.state.pop("header").item())
            if self._header["format"] != _FORMAT:
                raise ValueError(self._header["format"])
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._path} is not a checkpoint that this version can resume; delete it, or "
                "name another file"
            ) from error

    def require(self, facts: dict[str, Any]) -> None:
        """Record these facts in a new checkpoint, and refuse an old one that has others."""
        changed = [
            name for name, fact in facts.items() if self._header.setdefault(name, fact) != fact
        ]
        if changed:
            cause = "other data" if "data" in changed else f"a map with other {listing(changed)}"
            raise InputError(
                f"the checkpoint {self._path} is from {cause}; delete it to start again, or name "
                "another file"
            )

    @property
    def due(self) -> bool:
        """Whether it is time to save."""
        return time.monotonic() >= self._due

    def save(self, state: dict[str, Any]) -> None:
        """Write the state atomically, and set the time when the next save is due."""
        began = time.monotonic()
        with atomic_write(self._path) as stream:
            np.savez(stream, header=json.dumps(self._header), **state)
        self._due = began + max((time.monotonic() - began) / _OVERHEAD, _LEAST_SECONDS)
