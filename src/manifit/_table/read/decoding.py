"""From a text file's bytes to UTF-8."""

import chardet

from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option

# What spreadsheets save. With more candidates, a few accents are often taken for another script.
_CANDIDATES = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "mac_roman",
)
_START_BYTES = 200_000


def as_utf8(data: bytes, encoding: str | None, earlier: str | None) -> tuple[bytes, str | None]:
    """Return the text in UTF-8 with no bare CR for line ends, and its encoding if not UTF-8.

    Unless the bytes prove to be Unicode, they are taken to be in an ``earlier`` file's code page.
    """
    # A file's only accent may be in its last row, but with no accent its start tells all.
    evidence = _START_BYTES if (is_ascii := data.isascii()) else len(data) + 1
    if encoding is None:
        found = chardet.detect(data, max_bytes=evidence, include_encodings=_CANDIDATES)
        encoding = found["encoding"]
        if earlier and not _is_unicode(earlier) and not (encoding and _is_unicode(encoding)):
            encoding = earlier
    if encoding is None:
        raise InputError(f"it is not text; if it is, name its encoding with {option('encoding')}")
    try:
        unchanged = is_ascii and encoding == "ascii"  # Two copies of a large file take long.
        text = data if unchanged else data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError as error:
        raise InputError(f'there is no encoding "{encoding}"; try one such as cp1250') from error
    except UnicodeError as error:
        remedy = f"name its encoding with {option('encoding')}"
        raise InputError(f"it is not text in {encoding} ({error}); {remedy}") from error
    is_utf8 = encoding.lower().replace("_", "-") in ("utf-8", "utf-8-sig", "utf8", "ascii")
    return text if b"\n" in text else text.replace(b"\r", b"\n"), None if is_utf8 else encoding


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("utf", "ascii"))


def encoding_notes(encoding: str | None) -> list[str]:
    """Return the note that announces any encoding but UTF-8."""
    remedy = f"if letters look wrong, {option('encoding')} names another encoding"
    return [f"read as {encoding} text; {remedy}"] if encoding else []
