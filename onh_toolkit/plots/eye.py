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

from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.plots import style
from onh_toolkit.surface.model import CIRCLE

Trace = dict[str, Any]
SIDE_NAMES = {"OD": "right eye", "OS": "left eye"}
MAX_PIXELS = 256  # a side: a view is no larger, and each pixel costs the browser time
ABOVE, BELOW, KEY = 26, 46, 50  # pixels for a view's title, x axis and colour key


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
    """Values (rows, columns) at the positions x and y, thinned to at most `pixels` a side.

    `key` names a colour bar, with its unit.
    """
    down, across = (-(-count // pixels) for count in np.shape(values))
    values, x, y = values[::down, ::across], x[::across], y[::down]
    low, high = limits or value_range(values)
    return {
        "type": "heatmap",
        "z": np.asarray(values, np.float32),
        "x": x,
        "y": y,
        "zmin": low,
        "zmax": high,
        "zsmooth": "fast",
        "colorscale": scale,
        "showscale": bool(key),
        "colorbar": {
            "title": {"text": key, "side": "bottom", "font": {"size": 11}},
            "tickvals": [low, (low + high) / 2, high],
        },
        "hovertemplate": f"%{{z:.3g}} at %{{x:.2f}}, %{{y:.2f}} mm<extra>{key}</extra>",
    }


def channel(scan: Scan, name: str = "depth", key: bool = True, pixels: int = MAX_PIXELS) -> Trace:
    """The image of one of a scan's channels: depth in colour, brightness in grey."""
    if name == "depth":
        return image(scan.depth, scan.x, scan.y, key="Depth (mm)" if key else "", pixels=pixels)
    return image(scan.images[name], scan.x, scan.y, style.LIGHT_SCALE, pixels=pixels)


def field(left: float, right: float, low: float, high: float) -> Trace:
    """A first trace that only sets the field, to show more or less than an image."""
    return points([left, left, right], [low, low, high], "field", opacity=0)


def curve(points: ArrayLike, name: str = "", colour: str = style.ACCENT, **line: Any) -> Trace:
    """A closed line through (n, 2) points."""
    corners = np.asarray(points, float).reshape(-1, 2)
    x, y = np.concatenate([corners, corners[:1]]).T
    return _overlay(x, y, name, mode="lines", line={"color": colour, "width": 2, **line})


def boundary(mask: Array, x: Array, y: Array, name: str = "", **line: Any) -> Trace:
    """Black lines round the marked pixels of a (rows, columns) mask at the positions x and y."""
    from skimage.measure import find_contours

    # The padding closes every line, and a row of NaN lifts the pen between two.
    lines = [np.vstack([each, [np.nan] * 2]) for each in find_contours(np.pad(mask, 1), 0.5)]
    rows, columns = np.vstack([np.empty((0, 2)), *lines]).T - 1
    corners = np.column_stack([x[0] + columns * (x[1] - x[0]), y[0] + rows * (y[1] - y[0])])
    return curve(corners, name, "#000000", **line)


def circle(x0: float, y0: float, radius: float) -> Array:
    """(n, 2) points on a circle, for `curve`."""
    return radius * CIRCLE + (x0, y0)


def points(
    x: ArrayLike, y: ArrayLike, name: str = "", colour: str = style.ACCENT, **marker: Any
) -> Trace:
    return _overlay(x, y, name, mode="markers", marker={"color": colour, **marker})


def labels(x: ArrayLike, y: ArrayLike, texts: Sequence[str], name: str = "") -> Trace:
    """White text with a black edge, which shows on any image. A shadow would be lost in a PDF."""
    edge = "stroke:black;stroke-width:1.4px;stroke-linejoin:round;paint-order:stroke"
    edged = f'<span style="{edge}">%{{text}}</span>'
    font = {"color": "#ffffff", "size": 12}
    return _overlay(x, y, name, mode="text", text=texts, texttemplate=edged, textfont=font)


def value_range(values: Array) -> tuple[float, float]:
    """Colour limits that a few stray pixels do not stretch."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [0.2, 99.8]) if known.size else (0, 1)
    return float(low), float(max(high, low + 1e-6))


def x_axis(x: Array, eye: str) -> dict[str, Any]:
    """The horizontal axis of an image, profile or 3-D view, over the positions x."""
    span, title = _span(x), "Temporal ↔ nasal (mm)"
    if eye == "OS":
        span, title = span[::-1], "Nasal ↔ temporal (mm)"
    return {"range": span, "title": {"text": title}}


def eye_figure(
    views: Sequence[View], columns: int | None = None, side: int = 240, title: str = ""
) -> go.Figure:
    """Views in rows of `columns`, at most `side` pixels high, on mm axes, marked N, T, S and I."""
    columns = columns or len(views)
    keyed = any(trace.get("showscale") for view in views for trace in view.traces)
    pitch = ABOVE + side + BELOW + (KEY if keyed else 0)
    height = pitch * -(-len(views) // columns)
    gap = 0.14 / columns
    width = (1 - gap * (columns - 1)) / columns
    data: list[Trace] = []
    layout: dict[str, Any] = {"annotations": []}
    for number, view in enumerate(views):
        row, column = divmod(number, columns)
        left, top = column * (width + gap), 1 - (row * pitch + ABOVE) / height
        across, down = [left, min(left + width, 1)], [top - side / height, top]
        n = str(number + 1) if number else ""
        x, y = view.traces[0]["x"], view.traces[0]["y"]
        axis = {"constrain": "domain", "showgrid": False, "automargin": False, "ticklen": 3}
        layout[f"xaxis{n}"] = axis | x_axis(x, view.eye) | {"domain": across, "anchor": f"y{n}"}
        layout[f"yaxis{n}"] = axis | {
            "range": _span(y),
            "title": {"text": "" if column else "Inferior ↔ superior (mm)"},
            "domain": down,
            "anchor": f"x{n}",
            "scaleanchor": f"x{n}",
        }
        layout["annotations"].append(style.heading(view.title, n, font={"size": 13}))
        bar = _bar(left + width / 2, down[0] - BELOW / height, width)
        for trace in [*view.traces, _compass(x, y)]:
            place = {"colorbar": bar | trace.get("colorbar", {})} if trace.get("showscale") else {}
            data.append(trace | place | {"xaxis": f"x{n}", "yaxis": f"y{n}"})
    head = 40 if title else 2
    layout |= {
        "template": style.TEMPLATE,
        "title": {"text": style.text(title), "font": {"size": 14}},
        "font": {"size": 11},
        "height": height + head + 2,
        "margin": {"l": 46, "r": 8, "t": head, "b": 2, "autoexpand": False},
        "showlegend": False,
    }
    return go.Figure(data, layout)


def repainted(figure: go.Figure, views: Sequence[View]) -> go.Figure:
    """An `eye_figure`, given the images and titles of like views. A new one takes far longer."""
    images = [trace for view in views for trace in view.traces if trace["type"] == "heatmap"]
    for drawn, trace in zip(figure.select_traces({"type": "heatmap"}), images, strict=True):
        drawn.z = trace["z"]
    for heading, view in zip(figure.layout.annotations, views, strict=True):
        heading.text = style.text(view.title)
    return figure


def plot_scan(
    scan: Scan, channels: Sequence[str] = ("depth", "reflectance"), side: int = 300
) -> go.Figure:
    """Those of the named channels that the scan has, side by side.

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


def _overlay(x: ArrayLike, y: ArrayLike, name: str, **look: Any) -> Trace:
    # Hovers and clicks pass through to the image.
    return {"type": "scatter", "x": x, "y": y, "name": name, "hoverinfo": "skip", **look}


def _span(positions: Array) -> list[float]:
    half = abs(positions[1] - positions[0]) / 2
    return [float(np.min(positions) - half), float(np.max(positions) + half)]


def _compass(x: Array, y: Array) -> Trace:
    inset = np.array([0.055, 0.5, 0.945])
    temporal, middle, nasal = np.interp(inset, [0, 1], _span(x))
    inferior, level, superior = np.interp(inset, [0, 1], _span(y))
    x, y = np.array([[nasal, temporal, middle, middle], [level, level, superior, inferior]])
    return labels(x, y, list("NTSI"), "compass")


def _bar(x: float, y: float, width: float) -> dict[str, Any]:
    place = {"x": x, "y": y, "xanchor": "center", "yanchor": "top", "xpad": 0, "ypad": 0}
    size = {"len": min(0.75 * width, 0.6), "thickness": 8, "outlinewidth": 0}
    return place | size | {"orientation": "h", "tickformat": ".2f", "tickangle": 0}
