"""The time that a whole comparison may take, from its start to its report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from manifit._runtime.clock import working_time

_TOLERANCE = 1.2
_NOTICEABLE_SECONDS = 0.25


class Budget:
    """So many ``seconds``, from when the wait ``began``, or else from now."""

    def __init__(self, seconds: float, began: float | None = None) -> None:
        now = working_time()
        self.seconds, self._began = seconds, now if began is None else began
        self._uncut = {"loading the libraries": now - self._began}

    def left(self) -> float:
        """Return the seconds that are left, or 0."""
        return max(self._began + self.seconds - working_time(), 0)

    def part(self, share: float) -> "Budget":
        """Return a budget of the same name that ends once this share of what is left is spent."""
        part = copy(self)
        part._began -= (1 - share) * self.left() if math.isfinite(self.seconds) else 0
        return part

    @contextmanager
    def uncut(self, step: str) -> Iterator[None]:
        """Time a step that has to finish, however long it takes."""
        began = working_time()
        try:
            yield
        finally:
            self._uncut[step] = self._uncut.get(step, 0) + working_time() - began

    def overrun(self) -> str | None:
        """Return a sentence that names the longest such step, if the budget is overspent."""
        spent = working_time() - self._began
        if spent <= max(_TOLERANCE * self.seconds, self.seconds + _NOTICEABLE_SECONDS):
            return None
        step, seconds = max(self._uncut.items(), key=lambda item: item[1])
        return (
            f"this took {spent:.1f} s, for a budget of {self.seconds:g} s; "
            f"the longest step that cannot be cut short was {step}, at {seconds:.1f} s"
        )
