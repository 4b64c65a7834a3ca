"""Figures as files, at a journal's sizes."""

import asyncio
import io
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

import plotly.graph_objects as go
from PIL import Image

from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import write_atomically
from onh_toolkit.plots.layout import laid_out
from onh_toolkit.plots.lettering import Spec

FORMATS = ("pdf", "svg", "png")
SCREEN_DPI, PNG_DPI, MM_PER_INCH = 96, 600, 25.4
TEXT_PIXELS = 9.5  # 7.1 pt
WIDTHS_MM = (60, 300)
NO_CHROME = (
    "saving a figure needs Chrome or Chromium, and none was found: install one, or run "
    "`plotly_get_chrome`; BROWSER_PATH can name one that is installed elsewhere"
)


def save_figure(figure: go.Figure, path: str | PathLike[str], width_mm: float = 85) -> None:
    """Write a figure for a journal, with 7 pt text and nothing overprinted.

    The figure is laid out afresh for the width, and is as high as it then needs to be. It is
    drawn by Chrome or Chromium on this computer.

    Parameters
    ----------
    figure : plotly Figure
        It is left as it is.
    path : path
        Ends in .pdf, .svg or .png. A PNG has 600 dots an inch.
    width_mm : float, default 85
        From 60 to 300. One column of a journal is about 85, and two are about 175.

    Examples
    --------
    >>> from onh_toolkit.plots.roc import plot_roc
    >>> from onh_toolkit.stats.roc import roc_analysis
    >>> roc = roc_analysis([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
    >>> save_figure(plot_roc(roc), "roc.pdf", width_mm=85)  # doctest: +SKIP
    """
    [content] = figure_files([(figure, width_mm)], Path(path).suffix[1:].lower())
    write_atomically(path, content)


def at_journal_size(figure: go.Figure | Spec, width_mm: float) -> Spec:
    """Lay a figure out as `save_figure` draws it."""
    if not WIDTHS_MM[0] <= width_mm <= WIDTHS_MM[1]:
        raise OnhError(f"width_mm must lie between {WIDTHS_MM[0]} and {WIDTHS_MM[1]}: {width_mm}")
    return laid_out(figure, round(width_mm / MM_PER_INCH * SCREEN_DPI), TEXT_PIXELS)


def figure_files(figures: Sequence[tuple[go.Figure | Spec, float]], format: str) -> list[bytes]:
    """Draw each figure at its width in mm as a file's bytes, all with one start of Chrome."""
    require_format(format)
    specs = [at_journal_size(figure, width) for figure, width in figures]
    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        drawn = thread.submit(asyncio.run, _draw(specs, format)).result()
    return [_with_size(content, spec, format) for content, spec in zip(drawn, specs, strict=True)]


def require_format(format: str) -> None:
    if format not in FORMATS:
        raise OnhError(f"a figure's format must be one of {', '.join(FORMATS)}, not {format!r}")


async def _draw(specs: list[Spec], format: str) -> list[bytes]:
    from kaleido import Kaleido
    from kaleido.errors import ChromeNotFoundError

    options = {"format": format, "scale": PNG_DPI / SCREEN_DPI if format == "png" else 1}
    drawn = []
    try:
        async with Kaleido(mathjax=False) as chrome:  # MathJax would come from the network
            for spec in specs:
                size = {side: spec["layout"][side] for side in ("width", "height")}
                drawn.append(await chrome.calc_fig(spec, options | size))
    except ChromeNotFoundError:
        raise OnhError(NO_CHROME) from None
    return drawn


def _with_size(content: bytes, spec: Spec, format: str) -> bytes:
    """State a file's size on paper, which only a PDF does by itself."""
    if format == "svg":
        for side in ("width", "height"):
            stated = f' {side}="{spec["layout"][side] / SCREEN_DPI * MM_PER_INCH:.1f}mm"'
            content = re.sub(f' {side}="[^"]*"'.encode(), stated.encode(), content, count=1)
    elif format == "png":
        file = io.BytesIO()
        Image.open(io.BytesIO(content)).save(file, "png", dpi=(PNG_DPI, PNG_DPI))
        content = file.getvalue()
    return content
