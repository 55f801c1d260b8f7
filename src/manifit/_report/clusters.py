"""Clusters as a page or a figure shows them: their names, their traits, and where the names go."""

from typing import Any, NamedTuple

import numpy as np

from manifit._core.charts import short_name
from manifit._runtime.arrays import Array
from manifit._table.traits.names import means_in_words, names_of
from manifit._table.traits.trait import Trait

CAVEAT = (
    "A name in italics marks a cluster that does not stand apart: it may be an arbitrary piece of "
    "something continuous."
)
_NAME_LENGTH = 46


class NamedClusters(NamedTuple):
    """Each row's cluster, and each cluster's traits. A ``Leiden`` also gives the next two."""

    labels: Array
    traits: list[list[Trait]]
    separation: Array | None = None
    distinct: Array | None = None
    titles: list[str] | None = None  # the user's own labels, in place of the numbers
    column: str = "cluster"  # that holds this level of detail in a table

    def names(self) -> list[str]:
        """Return each cluster's number and name, on one short line."""
        titles = [f"{title}: " for title in self.titles or range(len(self.traits))]
        names = names_of(self.traits, _NAME_LENGTH - max(map(len, titles)))
        return [_shortened(title + name) for title, name in zip(titles, names, strict=True)]

    def are_doubtful(self) -> list[bool]:
        """Return, for each cluster, whether it is known not to stand apart."""
        return [False] * len(self.traits) if self.distinct is None else (~self.distinct).tolist()

    def parents(self, broader: "NamedClusters") -> Array:
        """Return, for each cluster, the broader one that holds most of its rows."""
        shape, known = (
            (len(self.traits), len(broader.traits)),
            (self.labels >= 0) & (broader.labels >= 0),
        )
        cells = np.ravel_multi_index((self.labels[known], broader.labels[known]), shape)
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).argmax(axis=1)

    def anchors(self, points: Array) -> list[int | None]:
        """Return the row that each name stands on, or None for a cluster that has no rows here.

        It is the row that has a third of its cluster nearest around it. The median would not do,
        as that of a cluster in several islands lies between them.
        """
        order = np.argsort(self.labels, kind="stable")
        starts = np.searchsorted(self.labels[order], np.arange(len(self.traits) + 1))
        anchors: list[int | None] = []
        for members in np.split(order, starts)[1:-1]:
            rows = members[:: len(members) // 200 + 1]
            distances = np.linalg.norm(points[rows, None, :2] - points[rows, :2], axis=2)
            reaches = np.sort(distances)[:, : len(rows) // 3 + 2].sum(axis=1)
            anchors.append(int(rows[reaches.argmin()]) if len(rows) else None)
        return anchors

    def for_page(self) -> list[dict[str, Any]]:
        """Return each cluster's name, and the lines that a click on it shows."""
        shown = zip(self.names(), self.are_doubtful(), self.traits, strict=True)
        return [
            {"name": name, "doubtful": doubtful, "lines": [*self._verdict(k), *map(_in_words, own)]}
            for k, (name, doubtful, own) in enumerate(shown)
        ]

    def _verdict(self, cluster: int) -> list[str]:
        if self.separation is None or self.distinct is None:
            return []
        verdict = "stands apart" if self.distinct[cluster] else "does not stand apart"
        return [f"It {verdict}: its separation is {self.separation[cluster]:.2f} of 1."]


def _shortened(name: str) -> str:
    """Cut a name that is too long, but keep any closing bracket, which qualifies the rest."""
    start, bracket, note = name.rpartition(" (")
    if not (bracket and note.endswith(")") and len(note) < _NAME_LENGTH / 2):
        return short_name(name, _NAME_LENGTH)
    return f"{short_name(start, _NAME_LENGTH - len(bracket + note))} ({short_name(note)}"


def _in_words(trait: Trait) -> str:
    inside, outside = means_in_words(trait.kind, [trait.inside, trait.outside])
    others = " in the rest of its broader cluster" if trait.among_siblings else ""
    return f"{trait.phrase}: {inside} against {outside}{others}; effect {trait.effect:+.1f}"
