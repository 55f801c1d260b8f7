"""The arrays of a model file that is being opened."""

import io
import zipfile
from itertools import count
from typing import Any

import numpy as np

from manifit._runtime.files import load_array


class StoredArrays:
    """Gives each array only once, so that the file's size bounds the memory that it takes.

    A migration may also look at arrays, and add more. It names them by their JSON values.
    """

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._unread = {member.filename: member for member in archive.infolist()}
        self._waiting: dict[Any, np.ndarray] = {}
        self._new_numbers = count(-1, -1)

    def take(self, number: Any) -> np.ndarray:
        """Return the array with this number, which nothing may name again."""
        if number in self._waiting:
            return self._waiting.pop(number)
        data = self._archive.read(self._unread.pop(f"{number}.npy"))  # whole, to check its CRC
        return load_array(io.BytesIO(data), len(data))

    def look_at(self, node: dict[str, Any]) -> np.ndarray:
        """Return an array, and leave it to be taken later."""
        array = self._waiting[node["array"]] = self.take(node["array"])
        return array

    def add(self, array: np.ndarray) -> dict[str, Any]:
        """Return the JSON value that stands for one more array."""
        self._waiting[number := next(self._new_numbers)] = array
        return {"array": number}

    def again(self, node: dict[str, Any]) -> dict[str, Any]:
        """Return a second JSON value for the same array."""
        return self.add(self.look_at(node))
