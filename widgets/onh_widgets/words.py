"""What the panels print: results, tables and notices, as HTML."""

from collections.abc import Mapping
from html import escape

import ipywidgets as w
import pandas as pd

from onh_toolkit.errors import OnhError

SYNTHETIC = '<span class="onh-badge">synthetic eyes</span>'


class Result(w.HTML):
    """HTML about the selection, which is cleared when the selection changes."""

    def clear(self) -> None:
        self.value = ""


def html_table(table: pd.DataFrame, formats: Mapping[str, str] | None = None) -> str:
    """Write a table whose numbers have three decimals, except in the columns of `formats`."""
    formatters = {column: text.format for column, text in (formats or {}).items()}
    return table.rename_axis(index=None, columns=None).to_html(
        border=0, na_rep="", float_format="{:.3f}".format, formatters=formatters
    )


def notice(text: str, fault: bool = True) -> str:
    """Mark up a message as a fault, or else as news of work in progress."""
    return f'<div class="onh-{"fault" if fault else "wait"}">{escape(text)}</div>'


def sentence(error: BaseException) -> str:
    """Word a fault, or pass on the news of work that is unfinished."""
    if not isinstance(error, Exception):
        return str(error)
    if not isinstance(error, OnhError | OSError):
        return f"This could not be shown ({type(error).__name__}: {error})."
    text = str(error).rstrip(".")
    first = text.partition(" ")[0]
    # A message that opens with a symbol, an id or a path keeps its case.
    return f"{text[0].upper()}{text[1:]}." if first.isalpha() and len(first) > 1 else f"{text}."
