"""Finding a column by its name, and naming a new one."""

from collections import defaultdict
from collections.abc import Container, Iterable


class Names:
    """The names of some columns. A search takes constant time, however many there are."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._alike = defaultdict(list)
        for name in self._exact:
            self._alike[name.strip().casefold()].append(name)

    def find(self, name: str, taken: Container[str] = ()) -> str | None:
        """Return ``name``, or else the only name that differs from it just in case or padding."""
        if name in self._exact:
            return name
        alike = self._alike.get(name.strip().casefold(), ())
        free = [other for other in alike if other not in taken]
        return free[0] if len(free) == 1 else None


def unused_name(name: str, taken: Container[str]) -> str:
    """Return ``name``, or if that is taken ``name_2``, ``name_3`` and so on."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def as_names(given: str | Iterable[object] | None) -> list[str]:
    """Return the value of an argument that takes one name, several or none, as a list."""
    return [given] if isinstance(given, str) else [] if given is None else [*map(str, given)]
