"""Pages that need no network, and print as they show. Each template extends base.html."""

import functools
from typing import Any

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

import onh_toolkit
from onh_toolkit.plots.layout import laid_out
from onh_toolkit.report.text import cells, fill

# Pixels. A figure is drawn once, at a width that suits a screen, a notebook and A4 alike.
FIGURE_WIDTH, TEXT_SIZE = 650, 11


def render(template: str, **context: Any) -> str:
    """Fill in a template of this folder. Text is escaped; `plot(figure)` draws a figure."""
    return _environment().get_template(template).render(**context)


def plot(
    figure: go.Figure | dict[str, Any], width: int = FIGURE_WIDTH, text_size: float = TEXT_SIZE
) -> Markup:
    """The markup from which base.html's script draws a figure."""
    spec = laid_out(figure, width, text_size)
    size = f"width:{width}px;height:{spec['layout']['height']}px"
    return Markup(  # plotly's JSON escapes every < and >
        f'<div class="plot" style="{size}"></div>'
        f'<script type="application/json">{to_json_plotly(spec)}</script>'
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.globals |= {"cells": cells, "fill": fill, "plot": plot, "plotly": get_plotlyjs}
    environment.globals["version"] = onh_toolkit.__version__
    return environment
