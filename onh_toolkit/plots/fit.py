"""One eye's surface fit: image beside model, the profile, the gradient map, the error and 3-D."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.eye import Trace, View
from onh_toolkit.surface.indices import cup_region
from onh_toolkit.surface.model import SWINDALE, Params, SurfaceModel, region_radius
from onh_toolkit.surface.result import Step, SurfaceFit
from onh_toolkit.surface.window import WINDOW_MM, Window

OVER_DEPTH = "#ffffff"
STEEPEST = 3  # mm/mm, the end of the gradient's colour scale
SHORT_X_TITLES = {"OD": "T ↔ N (mm)", "OS": "N ↔ T (mm)"}
SMALL = {
    "template": style.TEMPLATE,
    "font": {"size": 11},
    "height": 260,
    "margin": {"l": 46, "r": 8, "t": 28, "b": 42},
    "showlegend": False,
}


def plot_fit(scan: Scan, fit: SurfaceFit, step: int = -1) -> go.Figure:
    """The image, the model and the residual, on scales that suit every step of the fit.

    Parameters
    ----------
    scan : Scan
    fit : SurfaceFit
        From `fit_surface`, of any model.
    step : int, default -1
        Which of `fit.steps` to show.

    Returns
    -------
    Figure
    """
    return eye.eye_figure(fit_views(scan, fit, step))


def plot_gradient(scan: Scan, fit: SurfaceFit) -> go.Figure:
    """The image, the model and the radial gradient, with region R drawn.

    Parameters
    ----------
    scan : Scan
    fit : SurfaceFit

    Returns
    -------
    Figure
    """
    return eye.eye_figure([*fit_views(scan, fit, region=True)[:2], gradient_view(scan, fit)])


def plot_window(scan: Scan, fit: SurfaceFit) -> go.Figure:
    """The whole scan, and the part of it that is fitted. The arguments are `plot_fit`'s."""
    views = scan_views(scan, fit)
    if fit.window:
        views.append(View("The part that is fitted", scan.eye, [_depth(fit.window.z, fit)]))
    return eye.eye_figure(views)


def scan_views(scan: Scan, fit: SurfaceFit) -> list[View]:
    """The whole scan's depth and any reflectance, with a box round the part that is fitted."""
    box = []
    if fit.window:
        (left, right), (low, high) = fit.window.x_bounds, fit.window.y_bounds
        corners = [(left, low), (right, low), (right, high), (left, high)]
        box = [eye.curve(corners, "window", width=1.5)]
    return [
        View(name.capitalize(), scan.eye, [eye.channel(scan, name), *box])
        for name in ("depth", "reflectance")
        if name in scan.channels
    ]


def fit_views(scan: Scan, fit: SurfaceFit, step: int = -1, region: bool = False) -> list[View]:
    window, now = _window(fit), fit.steps[step]
    model = now.model.surface(now.params, window.x, window.y)
    unexplained = np.abs(window.z - SWINDALE.surface(fit.steps[0].params, window.x, window.y))
    reach = max(float(np.nanpercentile(unexplained, 98)), 0.05)
    residual = eye.image(
        window.z - model,
        window.x,
        window.y,
        style.DIVERGING_SCALE,
        (-reach, reach),
        "Image − model (mm)",
    )
    cup = _region(fit) if region else _cup(now)
    deepest = []
    if now.stage == "deepest" and fit.deepest is not None:
        deepest = [eye.points(fit.deepest[:, 0], fit.deepest[:, 1], "deepest", size=4)]
    return [
        View("Image", scan.eye, [_depth(window.z, fit), *cup]),
        View("Model", scan.eye, [_depth(model, fit), *cup]),
        View("Residual", scan.eye, [residual, *deepest]),
    ]


def gradient_view(scan: Scan, fit: SurfaceFit) -> View:
    """The slope towards the cup's centre inside R. Slopes over 1 count towards gr."""
    region, window, p = cup_region(scan, fit), _window(fit), fit.paper.params
    slope = np.where(region.inside & region.measured, -region.gradient, np.nan)[::2, ::2]
    x, y = region.x[::2], region.y[::2]
    picture = eye.image(slope, x, y, style.HEAT_SCALE, (0, STEEPEST), "Wall slope (mm/mm)")
    under = eye.image(-window.z, window.x, window.y, style.LIGHT_SCALE) | {"opacity": 0.5}
    ring = eye.curve(eye.circle(p["x0"], p["y0"], region_radius(p)), "R", style.ACCENT)
    return View("Radial gradient in region R", scan.eye, [under, picture, ring])


def plot_profile(
    scan: Scan,
    params: Params,
    labelled: bool = True,
    limits: tuple[float, float] | None = None,
    model: SurfaceModel = SWINDALE,
) -> go.Figure:
    """The image (dots) and the model (line) along the row through the cup's centre.

    Parameters
    ----------
    scan : Scan
    params : mapping of str to float
        Such as `fit.params`.
    labelled : bool, default True
        Mark zm, r0, s and z0 of the paper's model.
    limits : (float, float), optional
        The depths in mm that the axis spans.
    model : SurfaceModel, optional
        `fit.model`, if it is not the paper's.

    Returns
    -------
    Figure
    """
    row = np.argmin(np.abs(scan.y - params["y0"]))
    near = np.abs(scan.x - params["x0"]) <= WINDOW_MM / 2
    near |= np.ptp(scan.x) < 4
    x, measured = scan.x[near], scan.depth[row, near]
    fine = np.linspace(x[0], x[-1], 160)
    line = model.surface(params, fine, np.array([params["y0"]]))[0]
    low, high = limits or eye.value_range(np.r_[measured, line])
    margin = (high - low) / 8
    dots = {"mode": "markers", "marker": {"size": 3, "color": style.MUTED}}
    data = [
        {"type": "scatter", "name": "image", "x": x, "y": measured, **dots},
        {"type": "scatter", "name": "model", "x": fine, "y": line, "line": {"color": style.INK}},
        *(_dimensions(params) if labelled and model.is_papers and params["zm"] else []),
    ]
    depth = {"range": [high + margin, low - margin], "title": {"text": "Depth (mm)"}}
    axes = {"xaxis": eye.x_axis(x, scan.eye), "yaxis": depth}
    return _small(data, "Profile: image (dots) and model", axes)


def plot_error(fit: SurfaceFit, step: int = -1) -> go.Figure:
    """The RMS residual after each of `fit.steps`, with one of them marked."""
    errors = [each.rms for each in fit.steps]
    return plot_steps(errors, step, "Misfit at each step", "RMS residual f (mm)")


def plot_steps(
    values: ArrayLike, step: int, title: str, axis: str, first: int = 1, top: float = 0
) -> go.Figure:
    """A value at each step, numbered from `first`, with `values[step]` marked.

    The axis reaches at least to `top`.
    """
    y = np.asarray(values)
    x = np.arange(len(y)) + first
    line = {"mode": "lines+markers", "line": {"color": style.INK}, "marker": {"size": 5}}
    data: list[Trace] = [
        {"type": "scatter", "name": "values", "x": x, "y": y, **line},
        eye.points(x[[step]], y[[step]], "now", size=12) | {"cliponaxis": False},
    ]
    pad = 0.5 + len(x) / 30
    axes = {
        "xaxis": {"title": {"text": "Step"}, "range": [x[0] - pad, x[-1] + pad], "tickformat": "d"},
        "yaxis": {"title": {"text": axis}, "range": [0, 1.08 * max(np.nanmax(y), top)]},
    }
    return _small(data, title, axes)


def plot_surface(
    z: Array, x: Array, y: Array, side: str, limits: tuple[float, float] | None = None
) -> go.Figure:
    """Depths (rows, columns) in 3-D, seen from below the disc's inferior edge."""
    skip = -(-max(z.shape) // 64)
    low, high = limits or eye.value_range(z)
    margin = (high - low) / 4
    surface = {
        "type": "surface",
        "z": z[::skip, ::skip].astype(np.float32),
        "x": x[::skip],
        "y": y[::skip],
        "cmin": low,
        "cmax": high,
        "colorscale": style.DEPTH_SCALE,
        "showscale": False,
        "hoverinfo": "skip",
    }
    look = {"nticks": 4, "gridcolor": style.GRID, "showspikes": False, "tickfont": {"size": 10}}
    scene = {
        "xaxis": look | eye.x_axis(x, side) | {"title": {"text": SHORT_X_TITLES[side]}},
        "yaxis": look | {"title": {"text": "I ↔ S (mm)"}},
        "zaxis": look | {"title": {"text": "mm"}, "range": [high + margin, low - margin]},
        "aspectratio": {"x": 1, "y": 1, "z": 0.55},
        "camera": {"eye": {"x": 0.6, "y": -1.9, "z": 1.35}, "center": {"z": -0.3}},
    }
    margins = {"l": 0, "r": 0, "t": 28, "b": 0}
    # With uirevision, the user's viewpoint outlasts a new surface.
    return _small(
        [surface],
        "Depth in 3-D: drag to turn",
        {"scene": scene, "margin": margins, "uirevision": 1},
    )


def depth_limits(fit: SurfaceFit) -> tuple[float, float]:
    """The range of the depth scale, the same at every step."""
    return eye.value_range(_window(fit).z)


def _small(data: list[Trace], title: str, layout: dict[str, Any]) -> go.Figure:
    heading = {"text": title, "font": {"size": 13}, "x": 0.55}
    return go.Figure(data, SMALL | {"title": heading} | layout)


def _window(fit: SurfaceFit) -> Window:
    if fit.window is None:
        raise ScanError(fit.reason)
    return fit.window


def _depth(z: Array, fit: SurfaceFit) -> Trace:
    window = _window(fit)
    return eye.image(z, window.x, window.y, limits=depth_limits(fit), key="Depth (mm)")


def _cup(step: Step) -> list[Trace]:
    """The cup's edge at half depth, if the model knows it, and its centre."""
    p = step.params
    if step.model.is_papers and not p["zm"]:
        return []
    return [
        eye.curve(step.model.cup_edge(p), "r0", OVER_DEPTH, width=1.5),
        eye.points([p["x0"]], [p["y0"]], "centre", OVER_DEPTH, symbol="cross", size=7),
    ]


def _region(fit: SurfaceFit) -> list[Trace]:
    x0, y0 = fit.paper.centre
    return [
        eye.curve(eye.circle(x0, y0, region_radius(fit.paper.params)), "R", width=1.5),
        eye.points([x0], [y0], "centre", OVER_DEPTH, symbol="cross", size=7),
    ]


def _dimensions(p: Params) -> list[Trace]:
    """Rulers for the cup's depth, its radius and its wall's width."""
    x0, top, edge = p["x0"], p["z0"], p["x0"] + p["r0"]
    half = top + p["zm"] / 2 + (p["a"] + p["c"] * p["r0"]) * p["r0"]
    wall = top + p["zm"] / 2 - (p["a"] - p["c"] * p["r0"]) * p["r0"]
    other = x0 - p["r0"]
    rulers = [
        ("zm", [x0, x0], [top, top + p["zm"]], "bottom center"),
        ("z0", [x0, x0], [top, top], "top center"),
        ("r0", [x0, edge], [half, half], "top center"),
        ("±s", [other - p["s"], other + p["s"]], [wall, wall], "top center"),
    ]
    return [
        {
            "type": "scatter",
            "name": name,
            "x": [x[0], sum(x) / 2, x[1]],
            "y": [y[0], sum(y) / 2, y[1]],
            "mode": "lines+text",
            "text": ["", "", name] if name == "zm" else ["", name, ""],
            "textposition": position,
            "textfont": {"size": 12, "shadow": "auto"},
            "line": {"color": style.ACCENT},
            "hoverinfo": "skip",
        }
        for name, x, y, position in rulers
    ]
