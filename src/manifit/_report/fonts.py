"""Installed fonts, for the characters that Matplotlib's own font lacks."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def add_fallback_fonts(artist: Any) -> None:
    """Let each text in a figure or an axes fall back on fonts that have its characters."""
    texts = [text for text in artist.findobj(Text) if not text.get_text().isascii()]
    if not texts:
        return
    usual = font_manager.get_font(font_manager.findfont(texts[0].get_fontproperties()))
    characters = {ord(c) for text in texts for c in text.get_text() if c.isprintable()}
    if missing := frozenset(code for code in characters if not usual.get_char_index(code)):
        families = _families_with(missing)
        for text in texts:
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *families])])


@lru_cache(maxsize=8)
def _families_with(characters: frozenset[int]) -> list[str]:
    """Return a few families that between them have as many of the characters as any fonts do.

    The system is asked, since Matplotlib's own list lacks any font installed after its first run.
    """
    paths = sorted(font_manager.findSystemFonts(), key=_plainest_first)
    held, missing, families = {path: _held(path, characters) for path in paths}, {*characters}, []
    while held := {path: own & missing for path, own in held.items() if own & missing}:
        path = max(held, key=lambda path: len(held[path]))
        families.append(_registered(path))
        missing -= held[path]
    return families


def _registered(path: str) -> str:
    """Register the file as a family by itself, and return the name.

    It is given the usual weight, since Matplotlib logs a complaint about a family that lacks it.
    """
    entry = font_manager.ttfFontProperty(FT2Font(path))
    entry = replace(entry, name=f"{entry.name} as a fallback", weight=400)
    font_manager.fontManager.ttflist.append(entry)
    return entry.name


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = path.lower()
    is_styled = any(style in name for style in ("bold", "black", "light", "thin", "italic"))
    return is_styled, "serif" in name, name


def _held(path: str, characters: frozenset[int]) -> set[int]:
    """Return those of the characters that a font's file can draw."""
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # It is damaged, or has only bitmaps, as for emoji.
        return set()
    # A font of last resort claims every character, and draws a box for it.
    if not font.scalable or "lastresort" in font.family_name.lower().replace(" ", ""):
        return set()
    return {code for code in characters if font.get_char_index(code)}
