"""Pages that need no network, and print as they show. Each template extends base.html."""

import functools
from base64 import b64encode
from typing import Any

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from onh_toolkit import __version__, published
from onh_toolkit.plots.layout import laid_out
from onh_toolkit.report import text

# Pixels. A figure is laid out for A4 or a wide window, and again for a telephone.
FIGURE_WIDTH, NARROW_WIDTH, TEXT_SIZE = 650, 340, 11
VALUES = ("x", "y", "z", "text", "customdata")  # a trace's bulk, which both layouts share


def render(template: str, **context: Any) -> str:
    """Fill in a template of this folder. Text is escaped; `plot(figure)` draws a figure."""
    return _environment().get_template(template).render(**context)


def paragraphs(template: str, **context: Any) -> dict[str, str]:
    """Give the plain text of those of a template's `paragraphs` that have any, by name."""
    blocks = vars(_environment().get_template(template).make_module(context))
    return {name: words for name in blocks["paragraphs"] if (words := blocks[name].striptags())}


def plot(
    figure: go.Figure | dict[str, Any], width: int = FIGURE_WIDTH, text_size: float = TEXT_SIZE
) -> Markup:
    """Write the markup from which base.html's script draws a figure."""
    wide, narrow = (laid_out(figure, each, text_size) for each in (width, min(width, NARROW_WIDTH)))
    narrow["data"] = [{k: v for k, v in each.items() if k not in VALUES} for each in narrow["data"]]
    size = f"width:{width}px;height:{wide['layout']['height']}px"
    return Markup(  # plotly's JSON escapes every < and >
        f'<div class="plot" style="{size}"></div>'
        f'<script type="application/json">{to_json_plotly([wide, narrow])}</script>'
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.globals |= {"cells": text.cells, "fill": text.fill, "SPELT_OUT": text.SPELT_OUT}
    environment.globals |= {"plot": plot, "plotly": get_plotlyjs, "base64": b64encode}
    environment.globals |= {"paper": published, "version": __version__}
    environment.filters |= {"listed": text.listed, "mid_sentence": text.mid_sentence}
    return environment
