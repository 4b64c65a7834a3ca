"""Images of an eye as the camera saw it. This is the one place that unmirrors a left eye.

Everything given here stays in the right-eye frame, in mm: a left eye is drawn on a reversed axis.
So the position of a click or hover is in that frame too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import style
from onh_toolkit.plots.style import DECORATION, Axes, Trace

SIDE_NAMES = {"OD": "right eye", "OS": "left eye"}
DIRECTIONS = ["temporal", "superotemporal", "superior", "superonasal"]
DIRECTIONS += ["nasal", "inferonasal", "inferior", "inferotemporal"]
MAX_PIXELS = 256  # a side: a view is no larger, and each pixel costs the browser time
ABOVE, BELOW, KEY = 26, 46, 50  # pixels for a view's title, x axis and colour key
IMAGE_AXIS = {"constrain": "domain", "showgrid": False, "ticklen": 3}


@dataclass(frozen=True)
class View:
    """One picture. The first trace sets the field, and the others are drawn over it.

    A trace is `image`, `curve`, `points` or any 2-D plotly trace as a dict.
    """

    title: str
    eye: str
    traces: Sequence[Trace]


def image(
    values: Array,
    x: Array,
    y: Array,
    scale: Any = style.DEPTH_SCALE,
    limits: tuple[float, float] | None = None,
    key: str = "",
    pixels: int = MAX_PIXELS,
) -> Trace:
    """Make an image of values (rows, columns) at x and y, thinned to at most `pixels` a side.

    `key` names a colour bar, with its unit.
    """
    data = thinned(values, x, y, pixels)
    low, high = limits or value_range(data["z"])
    title = {"text": key, "side": "bottom", "font": {"size": 11}}
    colours = {"colorscale": scale, "zmin": low, "zmax": high, "zsmooth": "fast"}
    bar = {"title": title, "tickvals": [low, (low + high) / 2, high]}
    hover = f"%{{z:.3g}} at %{{x:.2f}}, %{{y:.2f}} mm<extra>{key}</extra>"
    return data | colours | {"showscale": bool(key), "colorbar": bar, "hovertemplate": hover}


def thinned(values: Array, x: Array, y: Array, pixels: int) -> Trace:
    """Give an image's x, y and z, with at most `pixels` a side."""
    down, across = (-(-count // pixels) for count in np.shape(values))
    z = np.asarray(values[::down, ::across], np.float32)
    return {"type": "heatmap", "x": x[::across], "y": y[::down], "z": z}


def micron_map(microns: Array, x: Array, y: Array, limit: float, key: str) -> Trace:
    """Make an image of differences in µm, from blue at -`limit` to red at `limit`."""
    trace = image(microns, x, y, style.DIVERGING_SCALE, (-limit, limit), key)
    trace["colorbar"]["tickformat"] = ".0f"
    return trace


def channel(scan: Scan, name: str = "depth", key: bool = True, pixels: int = MAX_PIXELS) -> Trace:
    """Make an image of one of a scan's channels: depth in colour, brightness in grey."""
    if name == "depth":
        return image(scan.depth, scan.x, scan.y, key=style.DEPTH if key else "", pixels=pixels)
    return image(scan.images[name], scan.x, scan.y, style.LIGHT_SCALE, pixels=pixels)


def field(left: float, right: float, low: float, high: float) -> Trace:
    """Make a first trace that only sets the field, to show more or less than an image."""
    return points([left, left, right], [low, low, high], "field", opacity=0)


def curve(points: ArrayLike, name: str = "", colour: str = style.ACCENT, **line: Any) -> Trace:
    """Make a closed line through (n, 2) points."""
    corners = np.asarray(points, float).reshape(-1, 2)
    x, y = np.concatenate([corners, corners[:1]]).T
    return style.line(x, y, name, colour, **{"width": 2} | line) | DECORATION


def boundary(mask: Array, x: Array, y: Array, name: str = "", **line: Any) -> Trace:
    """Outline in black the marked pixels of a (rows, columns) mask at the positions x and y."""
    from skimage.measure import find_contours

    # The padding closes every line, and a row of NaN lifts the pen between two.
    lines = [np.vstack([each, [np.nan] * 2]) for each in find_contours(np.pad(mask, 1), 0.5)]
    rows, columns = np.vstack([np.empty((0, 2)), *lines]).T - 1
    corners = np.column_stack([x[0] + columns * (x[1] - x[0]), y[0] + rows * (y[1] - y[0])])
    return curve(corners, name, "#000000", **line)


def points(x: Any, y: Any, name: str = "", colour: str = style.ACCENT, **marker: Any) -> Trace:
    """Make points to draw over an image, through which hovers and clicks pass."""
    return style.dots(x, y, name, colour, **marker) | DECORATION


def labels(x: ArrayLike, y: ArrayLike, texts: Sequence[str], name: str = "") -> Trace:
    """Write in white with a black edge, which shows on any image. A PDF would lose a shadow."""
    edge = "stroke:black;stroke-width:1.4px;stroke-linejoin:round;paint-order:stroke"
    edged = f'<span style="{edge}">%{{text}}</span>'
    font = {"color": "#ffffff", "size": 12}
    look = {"mode": "text", "text": texts, "texttemplate": edged, "textfont": font}
    return {"type": "scatter", "x": x, "y": y, "name": name} | look | DECORATION


def value_range(values: Array) -> tuple[float, float]:
    """Give colour limits that a few stray pixels do not stretch."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [0.2, 99.8]) if known.size else (0, 1)
    return float(low), float(max(high, low + 1e-6))


def x_axis(x: Array, eye: str) -> dict[str, Any]:
    """Give the horizontal axis of an image, profile or 3-D view, over the positions x."""
    if eye == "OS":
        return {"range": _span(x)[::-1], "title": "Nasal ↔ temporal (mm)"}
    return {"range": _span(x), "title": style.ACROSS}


def cut_title(degrees: float) -> str:
    """Title the axis of a cut that points so many degrees from temporal through superior."""
    start, end = (DIRECTIONS[round(angle / 45) % 8] for angle in (degrees + 180, degrees))
    return f"{start.capitalize()} ↔ {end} (mm)"


def eye_figure(
    views: Sequence[View],
    columns: int | None = None,
    side: int = 240,
    title: str = "",
    axes: bool = True,
) -> go.Figure:
    """Draw views in rows of `columns`, `side` pixels high, on mm axes marked N, T, S and I."""
    columns = columns or len(views)
    keyed = any(trace.get("showscale") for view in views for trace in view.traces)
    pitch = ABOVE + side + BELOW + (KEY if keyed else 0)
    height = pitch * -(-len(views) // columns)
    gap = 0.14 / columns
    width = (1 - gap * (columns - 1)) / columns
    plots = []
    for number, view in enumerate(views):
        row, column = divmod(number, columns)
        left, top = column * (width + gap), 1 - (row * pitch + ABOVE) / height
        across, down = [left, min(left + width, 1)], [top - side / height, top]
        plots.append(plot := view_axes(view, across, down, key_at=down[0] - BELOW / height))
        plot.xaxis["visible"] = plot.yaxis["visible"] = axes
    head = 40 if title else 2
    margin = {"l": 46, "r": 8, "t": head, "b": 2, "autoexpand": False}
    size = {"height": height + head + 2, "margin": margin, "font": {"size": 11}}
    return style.subplots(title, plots, title={"font": {"size": 14}}, showlegend=False, **size)


def view_axes(view: View, across: list[float], down: list[float], key_at: float = 0) -> Axes:
    """Place a view in a part of a figure, with the top of any colour bar at the height `key_at`."""
    x, y = view.traces[0]["x"], view.traces[0]["y"]
    bar = _colour_bar(across, key_at)
    traces = [
        trace | {"colorbar": bar | trace.get("colorbar", {})} if trace.get("showscale") else trace
        for trace in [*view.traces, _compass(x, y)]
    ]
    axis = IMAGE_AXIS | {"automargin": False}
    xaxis = axis | x_axis(x, view.eye) | {"domain": across}
    yaxis = axis | {"range": _span(y), "title": "" if across[0] else style.UP, "domain": down}
    return Axes(traces, xaxis, yaxis, view.title, equal_scales=True)


def repainted(figure: go.Figure, views: Sequence[View]) -> go.Figure:
    """Put the images and titles of like views into an `eye_figure`, far faster than a new one."""
    images = [trace for view in views for trace in view.traces if trace["type"] == "heatmap"]
    for drawn, trace in zip(figure.select_traces({"type": "heatmap"}), images, strict=True):
        drawn.z = trace["z"]
    for heading, view in zip(figure.layout.annotations, views, strict=True):
        heading.text = style.text(view.title)
    return figure


def plot_scan(
    scan: Scan, channels: Sequence[str] = ("depth", "reflectance"), side: int = 300
) -> go.Figure:
    """Draw those of the named channels that the scan has, side by side.

    Parameters
    ----------
    scan : Scan
    channels : sequence of str
    side : int
        The height of each image in pixels.

    Returns
    -------
    plotly Figure

    Examples
    --------
    >>> scan = Scan.from_arrays(np.zeros((256, 256)), (0.0113, 0.0113), "OS")
    >>> plot_scan(scan).layout.xaxis.title.text
    'Nasal ↔ temporal (mm)'
    """
    views = [
        View(f"{name.capitalize()}, {SIDE_NAMES[scan.eye]}", scan.eye, [channel(scan, name)])
        for name in channels
        if name in scan.channels
    ]
    return eye_figure(views, side=side)


def _span(positions: Array) -> list[float]:
    half = abs(positions[1] - positions[0]) / 2
    return [float(np.min(positions) - half), float(np.max(positions) + half)]


def _compass(x: Array, y: Array) -> Trace:
    inset = np.array([0.055, 0.5, 0.945])
    temporal, middle, nasal = np.interp(inset, [0, 1], _span(x))
    inferior, level, superior = np.interp(inset, [0, 1], _span(y))
    x, y = np.array([[nasal, temporal, middle, middle], [level, level, superior, inferior]])
    return labels(x, y, list("NTSI"), "compass")


def _colour_bar(across: list[float], top: float) -> dict[str, Any]:
    place = {"x": np.mean(across), "y": top, "xanchor": "center", "yanchor": "top"}
    size = {"len": min(0.75 * np.ptp(across), 0.6), "thickness": 8, "xpad": 0, "ypad": 0}
    ticks = {"tickformat": ".2f", "tickangle": 0, "outlinewidth": 0}
    return place | size | ticks | style.HORIZONTAL
