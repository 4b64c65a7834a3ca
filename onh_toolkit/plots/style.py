"""One look for every figure, in colours (Okabe and Ito; Tol) that suit colour-blind readers."""

import html
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

INK, MUTED, GRID = "#1f2933", "#6b7580", "#e6e9ed"
ACCENT = "#E69F00"  # a selection, or a line drawn over an image
GROUP_COLOURS = {"normal": "#0072B2", "glaucoma": "#D55E00", "undiagnosed": "#999999"}
GRADE_COLOURS = {0: "#009E73", 1: "#F0E442", 2: "#D55E00"}  # within, borderline, outside limits
# Methods take these in turn; none is a group's colour.
PALETTE = ["#332288", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933", "#44AA99"]

DEPTH_SCALE = "Viridis_r"  # deep is dark
LIGHT_SCALE = "gray"
DIVERGING_SCALE = "RdBu_r"  # with zmid=0; positive is red
HEAT_SCALE = "Inferno"

MICRONS = 1000  # in a mm
CLOCK_POLES = {9: "9<br>T", 12: "12<br>S", 3: "3<br>N", 6: "6<br>I"}
STAMP = 18  # pixels
SYNTHETIC = "Synthetic eyes"
GUIDE = {"color": MUTED, "width": 1, "dash": "dot"}
PUBLISHED = {"symbol": "circle-open", "color": INK, "size": 10}  # the marker of a paper's value

_AXIS = {
    "gridcolor": GRID,
    "linecolor": MUTED,
    "zeroline": False,
    "ticks": "outside",
    "tickcolor": MUTED,
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 13}},
}
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "title": {"x": 0.01, "font": {"size": 15}},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": PALETTE,
        "margin": {"l": 60, "r": 20, "t": 60, "b": 50},
        "hovermode": "closest",
        "modebar": {
            "remove": ["sendChartToCloud"]
        },  # patients' data must not be a click from leaving
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def figure(title: str = "", traces: Iterable[Any] = (), **layout: Any) -> go.Figure:
    """A figure in the toolkit's style. The title is shown as plain text."""
    return go.Figure(list(traces), {"template": TEMPLATE, "title": {"text": text(title)}, **layout})


def guide(x: Any, y: Any, **line: Any) -> dict[str, Any]:
    """A faint line to compare with, such as a diagonal."""
    quiet = {"showlegend": False, "hoverinfo": "skip"}
    return {"x": x, "y": y, "mode": "lines", "line": GUIDE | line, **quiet}


def heading(title: object, n: str = "", **look: Any) -> dict[str, Any]:
    """An annotation over the plot whose axes are numbered `n`."""
    place = {"xref": f"x{n} domain", "yref": f"y{n} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
    return place | {"text": text(title), "showarrow": False, **look}


def text(value: object) -> str:
    """A user's text, so that plotly reads no tag, formula or hover field in it.

    >>> text("<b>$1")
    '&lt;b&gt;&#36;1'
    """
    return html.escape(str(value), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def method_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in turn."""
    return dict(zip(names, cycle(PALETTE)))


def translucent(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def mark_synthetic(fig: go.Figure) -> go.Figure:
    """Stamp a figure of synthetic eyes, so that a copy of it cannot pass for real ones."""
    if any(note.name == SYNTHETIC for note in fig.layout.annotations):
        return fig
    margin = (fig.layout.margin.t or TEMPLATE.layout.margin.t) + STAMP
    fig.update_layout(margin_t=margin, height=(fig.layout.height or 450) + STAMP)
    return fig.add_annotation(
        text=SYNTHETIC,
        name=SYNTHETIC,
        font={"size": 11, "color": MUTED},
        showarrow=False,
        xref="paper",
        yref="paper",
        x=1,
        y=1,
        xanchor="right",
        yanchor="bottom",
        yshift=margin - STAMP,
    )
