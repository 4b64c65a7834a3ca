"""One look for every figure, in colours (Okabe and Ito; Tol) that suit colour-blind readers."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

Trace = dict[str, Any]

INK, MUTED, GRID = "#1f2933", "#6b7580", "#e6e9ed"
ACCENT = "#E69F00"  # a selection, or a line drawn over an image
GROUP_COLOURS = {"normal": "#0072B2", "glaucoma": "#D55E00", "undiagnosed": "#999999"}
GRADE_COLOURS = {0: "#009E73", 1: "#F0E442", 2: "#D7191C"}  # within, borderline, outside limits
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
DECORATION = {"showlegend": False, "hoverinfo": "skip"}
HORIZONTAL = {"orientation": "h"}
LEGEND_BELOW = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
ROWS = {"type": "category", "autorange": "reversed"}  # an axis of names, from the top down
ACROSS, UP, DEPTH = "Temporal ↔ nasal (mm)", "Inferior ↔ superior (mm)", "Depth (mm)"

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
        # Patients' data must not be a click from leaving.
        "modebar": {"remove": ["sendChartToCloud"]},
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


@dataclass(frozen=True)
class Axes:
    """One of a figure's `subplots`. Each axis's `domain` says where in the figure it lies."""

    traces: Iterable[Trace]
    xaxis: dict[str, Any]
    yaxis: dict[str, Any]
    heading: str = ""
    heading_size: int = 13
    equal_scales: bool = False


def figure(words: str = "", traces: Iterable[Any] = (), **layout: Any) -> go.Figure:
    """Make a figure in the toolkit's style, titled with `words` as plain text."""
    layout["title"] = {"text": text(words)} | layout.get("title", {})
    return go.Figure(list(traces), {"template": TEMPLATE, **layout})


def subplots(words: str, plots: Iterable[Axes], **layout: Any) -> go.Figure:
    """Make a figure of several plots. Plotly's `make_subplots` is too slow to follow a drag."""
    traces, headings = [], []
    for number, plot in enumerate(plots, 1):
        n = number if number > 1 else ""
        x, y = f"x{n}", f"y{n}"
        traces += [trace | {"xaxis": x, "yaxis": y} for trace in plot.traces]
        scale = {"scaleanchor": x} if plot.equal_scales else {}
        layout[f"xaxis{n}"] = plot.xaxis | {"anchor": y}
        layout[f"yaxis{n}"] = plot.yaxis | {"anchor": x} | scale
        if plot.heading:
            place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1}
            look = {"yanchor": "bottom", "showarrow": False, "font": {"size": plot.heading_size}}
            headings.append(place | look | {"text": text(plot.heading)})
    return figure(words, traces, annotations=headings, **layout)


def line(x: Any, y: Any, name: str = "", colour: str = INK, **look: Any) -> Trace:
    """Make a trace of a line, with plotly's `line` options. Its name is shown as plain text."""
    return _trace("scatter", x, y, name, mode="lines", line={"color": colour, **look})


def dots(x: Any, y: Any, name: str = "", colour: Any = INK, **look: Any) -> Trace:
    """Make a trace of points, with plotly's `marker` options."""
    return _trace("scatter", x, y, name, mode="markers", marker={"color": colour, **look})


def bars(x: Any, y: Any, name: str = "", colour: Any = INK) -> Trace:
    """Make a trace of upright bars. `HORIZONTAL` lays them down."""
    return _trace("bar", x, y, name, marker={"color": colour})


def guide(x: Any, y: Any, **look: Any) -> Trace:
    """Make a faint line to compare with, such as a diagonal."""
    return line(x, y) | {"line": GUIDE | look} | DECORATION


def published(x: Any, y: Any) -> Trace:
    """Make the rings that mark a paper's values."""
    return dots(x, y, "Published", symbol="circle-open", size=10)


def error_bars(estimate: Any, low: Any, high: Any, **look: Any) -> dict[str, Any]:
    """Give plotly's `error_x` or `error_y` for intervals about estimates."""
    return {"array": high - estimate, "arrayminus": estimate - low, "width": 0, **look}


def ids(names: Iterable[str]) -> Trace:
    """Give each point of a trace an eye's id, for a click to send and a hover to show."""
    each = list(names)
    return {"customdata": each, "text": list(map(text, each))}


def ticks(names: Iterable[str]) -> dict[str, Any]:
    """Give an axis that has these names at 0, 1, 2 and so on."""
    labels = list(names)
    return {"tickvals": list(range(len(labels))), "ticktext": labels, "showgrid": False}


def text(value: object) -> str:
    """Escape a user's text, so that plotly reads no tag, formula or hover field in it.

    >>> text("<b>$1")
    '&lt;b&gt;&#36;1'
    """
    return html.escape(str(value), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def method_colours(names: Iterable[str]) -> dict[str, str]:
    """Give each name the palette's next colour."""
    return dict(zip(names, cycle(PALETTE)))


def translucent(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def mark_synthetic(fig: go.Figure, is_synthetic: bool = True) -> go.Figure:
    """Stamp a figure of synthetic eyes, so that a copy of it cannot pass for real ones."""
    if not is_synthetic or any(note.name == SYNTHETIC for note in fig.layout.annotations):
        return fig
    margin = fig.layout.margin.t or TEMPLATE.layout.margin.t
    fig.update_layout(margin_t=margin + STAMP, height=(fig.layout.height or 450) + STAMP)
    corner = {"xref": "paper", "x": 1, "xanchor": "right", "yref": "paper", "y": 1}
    look = {"yanchor": "bottom", "showarrow": False, "font": {"size": 11, "color": MUTED}}
    return fig.add_annotation(corner | look, text=SYNTHETIC, name=SYNTHETIC, yshift=margin)


def _trace(kind: str, x: Any, y: Any, name: str, **look: Any) -> Trace:
    return {"type": kind, "x": x, "y": y, "name": text(name), **look}
