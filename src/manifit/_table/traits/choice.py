"""Choose each group's traits, at one level of detail or at several nested ones.

A group is compared with its siblings, which are the other groups in the same broader one. So that
its name makes sense alone, one trait that sets it apart from all rows goes before those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manifit._core.validation import require_length
from manifit._runtime.arrays import Array
from manifit._table.traits.blocks import FIRST, LAST_RESORT, SECOND, Block
from manifit._table.traits.contrasts import Comparison, Contrast, contrasts
from manifit._table.traits.trait import MARKER, SIGNED, WORD, Trait

MOST_TRAITS = 10
_LEAST_EFFECT = 0.3
_LEAST_ERRORS = 3  # standard errors, in the effect of something that most of a group's rows lack
_SECOND_TRAITS = 3  # places that are kept for the blocks of the second rank


class _Candidate(NamedTuple):
    rank: int
    strength: float
    trait: Trait


def nested_traits(
    blocks: Sequence[Block],
    levels: Sequence[Array],
    batches: Array | None = None,
    top: int = MOST_TRAITS,
) -> list[list[list[Trait]]]:
    """Return the traits of each group of each level. Levels hold codes from 0, broadest first."""
    finest = np.array(levels[-1], dtype=np.int64)
    for block in blocks:
        require_length(finest, block.values.shape[0], "labels")
    parents = [np.zeros(levels[0].max() + 1, int), *map(_holders, levels[1:], levels)]
    comparisons = []
    for codes, families in zip(levels, parents, strict=True):
        groups = _holders(finest, codes)
        comparisons.append(Comparison(groups, np.zeros_like(families)))
        comparisons += [Comparison(groups, families)] if families.any() else []
    found = iter(_traits(blocks, finest, comparisons, _rows_by_batch(batches, finest), top))
    traits: list[list[list[Trait]]] = []
    for families in parents:
        level = next(found)
        among_siblings = next(found) if families.any() else [[] for _ in level]
        children = np.bincount(families)
        for group, parent in enumerate(families if traits else ()):
            inherited = traits[-1][parent]
            joined = _joined(level[group], among_siblings[group], inherited)[:top]
            level[group] = [*inherited] if children[parent] == 1 else joined
        traits.append(level)
    return traits


def _holders(narrow: Array, broad: Array) -> Array:
    """Return the broad group that holds each narrow one."""
    holders = np.zeros(narrow.max() + 1, int)
    holders[narrow] = broad
    assert (holders[narrow] == broad).all(), "the levels are not nested"
    return holders


def _rows_by_batch(batches: Array | None, codes: Array) -> list[Array]:
    if batches is None:
        return []
    require_length(batches, len(codes), "batch")
    parts = np.split(np.argsort(batches, kind="stable"), np.cumsum(np.bincount(batches))[:-1])
    return [rows for rows in parts if len(rows)]


def _traits(
    blocks: Sequence[Block],
    finest: Array,
    comparisons: Sequence[Comparison],
    batches: Sequence[Array],
    top: int,
) -> list[list[list[Trait]]]:
    """Return each group's traits in each comparison. One of siblings follows that of all rows."""
    found: list[list[list[_Candidate]]] = [[[] for _ in own.families] for own in comparisons]
    for block in blocks:
        overall = None
        for at, contrast in enumerate(contrasts(block, finest, comparisons, batches)):
            overall = overall if comparisons[at].families.any() else contrast
            assert overall is not None
            strengths = _strengths(block.kind, contrast, overall)
            for group, own in enumerate(found[at]):
                eligible = np.flatnonzero(strengths[group])
                for j in eligible[np.argsort(-strengths[group, eligible], kind="stable")[:top]]:
                    trait = _trait(block, contrast, overall, group, j)
                    own.append(_Candidate(block.rank, strengths[group, j], trait))
    return [[_strongest(own, top) for own in groups] for groups in found]


def _strengths(kind: str, contrast: Contrast, overall: Contrast) -> Array:
    """Return how well each feature would name each group, with 0 where it is no trait."""
    sizes = np.abs(contrast.effects) if kind in SIGNED else contrast.effects
    by_chance = (contrast.shares < 0.5) & (sizes * np.sqrt(contrast.weights) < _LEAST_ERRORS)
    is_trait = (sizes >= _LEAST_EFFECT) & ~by_chance
    if kind == MARKER:
        # A gene that every cell has, such as a ribosome's, varies so little that a slight rise has
        # a large effect. A marker is found in much of the group, and is scarce outside it.
        with np.errstate(all="ignore"):
            sizes = contrast.shares * (1 - contrast.outside / contrast.inside) ** 2
        # What most other cells have too comes last, unless the group has over twice as much.
        is_general = (overall.outside_shares > 0.5) & (contrast.inside < 2 * contrast.outside)
        sizes[is_general] /= 1000
    return np.where(is_trait, sizes, 0)


def _trait(block: Block, contrast: Contrast, overall: Contrast, group: int, j: int) -> Trait:
    parts = (contrast.effects, contrast.inside, contrast.outside, contrast.shares)
    effect, inside, outside, share = (float(part[group, j]) for part in parts)
    holds_overall = overall.effects[group, j] * np.sign(effect) >= _LEAST_EFFECT
    name, among_siblings = str(block.names[contrast.features[j]]), contrast is not overall
    return Trait(
        block.kind, name, effect, inside, outside, share, among_siblings, not holds_overall
    )


def _strongest(candidates: list[_Candidate], top: int) -> list[Trait]:
    ordered = sorted(candidates, key=lambda candidate: -candidate.strength)
    first, second, last = (
        _without_repeats([own.trait for own in ordered if own.rank == rank])
        for rank in (FIRST, SECOND, LAST_RESORT)
    )
    return (first[: top - len(second[:_SECOND_TRAITS])] + second or last)[:top]


def _without_repeats(traits: list[Trait]) -> list[Trait]:
    """Of two terms such as "no sign" and "no sign of damage", keep the one that says more.

    That is the longer, if nearly all the rows that have the shorter have it too. A word that
    more of the rows deny than affirm, as "damage" beside "no damage", is left out as well.
    """
    repeats = set()
    words = [trait for trait in traits if trait.kind == WORD]
    for short in words:
        for long in words:
            if long.feature.startswith(f"{short.feature} "):
                is_as_true = long.is_of_minority == short.is_of_minority
                repeats.add(short if is_as_true and long.share >= 0.8 * short.share else long)
            if long.feature.endswith(f" {short.feature}") and long.share > short.share:
                repeats.add(short)
    kept: dict[str, Trait] = {}  # Two columns of text may have the same word.
    for trait in traits:
        if trait not in repeats:
            kept.setdefault(trait.phrase, trait)
    return [*kept.values()]


def _joined(overall: list[Trait], among_siblings: list[Trait], parent: list[Trait]) -> list[Trait]:
    """Return one trait against all rows, if possible the parent's, and then those of siblings."""
    if not (overall and among_siblings):
        return overall or among_siblings
    inherited = [trait.phrase for trait in parent]
    fitting = [
        trait
        for trait in overall
        if trait.phrase != among_siblings[0].phrase and not trait.is_of_minority
    ]
    strong = (trait for trait in fitting if abs(trait.effect) >= abs(overall[0].effect) / 2)
    shared = (trait for phrase in inherited for trait in fitting if trait.phrase == phrase)
    if (lead := next(shared, None) or next(strong, None)) is None:
        return among_siblings
    return _without_repeats([lead, *among_siblings])
