"""Text as people type it, in any case and encoding, and its mention in messages."""

import contextlib
import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.io import limits

BLANKS = {"", "na", "n/a", "#n/a", "nan", "null"}


def read_text(path: Path, limit: int = limits.MAX_TEXT_BYTES) -> str:
    """Read a file as UTF-8, UTF-16 or Western European Windows text."""
    from bs4.dammit import UnicodeDammit

    limits.check_file(path, limit)
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def folded(text: str) -> str:
    """Make the case, the spacing and the composition of accents uniform."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def keyword(text: str) -> str:
    """Spell a heading or key in lower case, with underscores between its words.

    >>> keyword(" Disc area (mm²)")
    'disc_area_mm2'
    """
    return "_".join(re.findall(r"[^\W_]+", folded(text)))


def nearest(word: str, choices: Iterable[str]) -> str:
    """Suggest the choice nearest to a mistyped word, as the end of a message."""
    spellings = {folded(choice): choice for choice in choices}
    if close := difflib.get_close_matches(folded(word), spellings, 1):
        return f"did you mean {spellings[close[0]]!r}?"
    return f"choose from {some(list(spellings.values()), 30)}"


def some(items: Sequence[object], most: int = 10) -> str:
    """List the first few items, for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


@contextlib.contextmanager
def naming(file: str) -> Iterator[None]:
    """Turn any fault in reading a file into a `ScanError` that starts with its name."""
    try:
        yield
    except ScanError as error:
        raise type(error)(f"{file}: {error}", error.cause) from None
    except (OnhError, PermissionError, MemoryError) as error:
        raise ScanError(f"{file}: {error}") from None
    except Exception as error:  # each library has its own errors for a broken file
        raise ScanError(f"{file}: the file is damaged or truncated ({error})") from error
