"""Join traits into names, so that no two groups of one level have the same."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from manifit._table.traits.trait import DATE, SHARE, SIGNED, WORD, Trait

_NAMING_TRAITS = 3
_FEW = 0.2  # A trait of a smaller share of the rows names them only if nothing else does.


def names_of(traits: Sequence[Sequence[Trait]], length: float = math.inf) -> list[str]:
    """Return a different name for each group. It has fewer traits, to fit in ``length`` letters."""
    chosen = [_fitted(_naming(own), length) for own in traits]
    for alike in _repeated(frozenset(trait.phrase for trait in own) for own in chosen):
        for group in alike:
            rivals = [trait for other in alike if other != group for trait in traits[other]]
            if telling := _telling([t for t in traits[group] if t not in chosen[group]], rivals):
                chosen[group] = _fitted([*chosen[group][: _NAMING_TRAITS - 1], telling], length, -1)
    names = [_joined(own) for own in chosen]
    for alike in _repeated(frozenset(trait.phrase for trait in own) for own in chosen):
        for group, note in zip(alike, _notes([chosen[group] for group in alike]), strict=True):
            names[group] += f" ({note})"
    while repeated := _repeated(names):  # A column's own name may look like one of the above.
        for part, group in enumerate(repeated[0], 1):
            names[group] += f" (part {part})"
    return names


def means_in_words(kind: str, means: Sequence[float]) -> list[str]:
    """Return the means briefly, but with enough digits to show how they differ."""
    gaps = np.diff(np.unique(means))
    gap = gaps.min() if len(gaps) else math.inf
    if kind == DATE:  # These count days.
        moments = (np.datetime64(round(mean * 86_400_000), "ms") for mean in means)
        unit = "D" if gap >= 1 else "m" if gap >= 1 / 1440 else "ms"
        return [str(moment.astype(f"M8[{unit}]")).replace("T", " ") for moment in moments]
    is_share = kind in (SHARE, WORD)
    # The last decimal is worth at most half of the gap.
    needed = math.ceil(-math.log10(gap * (50 if is_share else 0.5))) if len(gaps) else 0
    if is_share:
        return [f"{mean:.{max(needed, 0)}%}" for mean in means]
    return [_number(mean, needed) for mean in means]


def _number(value: float, decimals: int) -> str:
    """Return at least three digits, and those ``decimals``. Four may be a year, with no comma."""
    if 999 < abs(value) < 1e15:
        return f"{value:{',' if abs(value) >= 10_000 else ''}.{max(decimals, 0)}f}"
    digits = decimals + math.floor(math.log10(abs(value))) + 1 if value else 0
    return f"{value:#.{digits}g}" if digits > 3 else f"{value:.3g}"


def _naming(traits: Sequence[Trait]) -> list[Trait]:
    """Return the strongest few traits, but none with under half the effect of the first.

    Where they are against siblings, the one against all rows goes before them.
    """
    has_lead = len(traits) > 1 and traits[1].among_siblings and not traits[0].among_siblings
    lead, own = (traits[:1], traits[1:]) if has_lead else ([], traits)
    strong = [t for t in own[:_NAMING_TRAITS] if abs(t.effect) >= abs(own[0].effect) / 2]
    if strong and not strong[0].is_of_minority:
        strong = [trait for trait in strong if not trait.is_of_minority]
    chosen = [*lead, *strong]
    common = [trait for trait in chosen if not trait.is_of_minority or trait.share >= _FEW]
    return (common or chosen)[:_NAMING_TRAITS]


def _fitted(traits: list[Trait], length: float, kept: int | None = None) -> list[Trait]:
    """Drop the last traits until the name fits, but not that at ``kept``, or against siblings."""
    if not traits:
        return traits
    needed = next((t for t in traits if t.among_siblings), traits[0])
    needed = needed if kept is None else traits[kept]
    while len(traits) > 1 and len(_joined(traits)) > length:
        last = next(trait for trait in reversed(traits) if trait is not needed)
        traits = [trait for trait in traits if trait is not last]
    return traits


def _joined(traits: Sequence[Trait]) -> str:
    """Return the name. What most of the rows lack is followed by the share that has it."""
    phrases = (f"{t.phrase} ({t.share:.0%})" if t.is_of_minority else t.phrase for t in traits)
    return ", ".join(phrases) or "no clear trait"


def _repeated(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the places of each key that occurs more than once."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return [own for own in places.values() if len(own) > 1]


def _telling(traits: Sequence[Trait], rivals: Sequence[Trait]) -> Trait | None:
    """Return the first trait that no rival has with even half of its effect."""
    for trait in traits:
        effects = (abs(rival.effect) for rival in rivals if rival.phrase == trait.phrase)
        if max(effects, default=0) < abs(trait.effect) / 2:
            return trait
    return None


def _notes(alike: Sequence[Sequence[Trait]]) -> list[str]:
    """Return what tells groups with the same traits apart: a number's means, or else a count."""
    for trait in (trait for trait in alike[0][::-1] if trait.kind in SIGNED):
        means = [next(t.inside for t in own if t.phrase == trait.phrase) for own in alike]
        if len({*means}) == len(means):
            subject = "" if len(alike[0]) == 1 else f"{trait.feature} "
            return [f"{subject}about {mean}" for mean in means_in_words(trait.kind, means)]
    return [f"part {part + 1}" for part in range(len(alike))]
