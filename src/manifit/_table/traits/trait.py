"""One thing that sets a group of rows apart, and how it is written."""

from typing import NamedTuple

NUMBER, DATE, SHARE, WORD, MARKER = "number", "date", "share", "word", "marker"
SIGNED = (NUMBER, DATE)  # Only these kinds can have a negative effect.
_ADJECTIVES = {NUMBER: ("high ", "low "), DATE: ("late ", "early ")}
_COMPARATIVES = {NUMBER: ("higher ", "lower "), DATE: ("later ", "earlier ")}


class Trait(NamedTuple):
    """A model file holds these fields as a tuple. Older files have only the first five."""

    kind: str
    feature: str
    effect: float
    inside: float  # the mean in the group
    outside: float  # the mean of the rows that it was compared with
    share: float = 1.0  # of the group's rows, that have the feature at all
    among_siblings: bool = False  # whether those rows were only the others of a broader group
    is_relative: bool = False  # whether it holds only among them, and not against all rows

    @property
    def phrase(self) -> str:
        """Such as "high age", "town=ely" or "CD79A"."""
        words = _COMPARATIVES if self.is_relative else _ADJECTIVES
        return words.get(self.kind, ("", ""))[self.effect < 0] + self.feature

    @property
    def is_of_minority(self) -> bool:
        """Whether most of the group's rows lack it. A cell's genes often go undetected."""
        return self.share < 0.5 and self.kind != MARKER
