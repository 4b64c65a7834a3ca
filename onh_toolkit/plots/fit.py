"""One eye's surface fit: image beside model, the profile, the gradient map, the error and 3-D."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import CIRCLE, Array
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.eye import View
from onh_toolkit.plots.style import ACCENT, Trace
from onh_toolkit.surface.model import Params, region_radius
from onh_toolkit.surface.models import SWINDALE, SurfaceModel
from onh_toolkit.surface.reference_grid import cup_region
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import WINDOW_MM, Window

OVER_DEPTH = "#ffffff"
STEEPEST = 3  # mm/mm, the end of the gradient's colour scale
SHORT_X_TITLES = {"OD": "T ↔ N (mm)", "OS": "N ↔ T (mm)"}


def plot_fit(scan: Scan, fit: SurfaceFit, step: int = -1) -> go.Figure:
    """Draw the image, the model and the residual, on scales that suit every step of the fit.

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
    """Draw the image, the model and the radial gradient, with region R.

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
    """Draw the whole scan, and the part that is fitted. The arguments are `plot_fit`'s."""
    names = [name for name in ("depth", "reflectance") if name in scan.channels]
    box, part = [], []
    if fit.window:
        (left, right), (low, high) = fit.window.x_bounds, fit.window.y_bounds
        corners = [(left, low), (right, low), (right, high), (left, high)]
        box = [eye.curve(corners, "window", width=1.5)]
        part = [View("The part that is fitted", scan.eye, [_depth(fit.window.z, fit)])]
    whole = [View(name.capitalize(), scan.eye, [eye.channel(scan, name), *box]) for name in names]
    return eye.eye_figure(whole + part)


def fit_views(scan: Scan, fit: SurfaceFit, step: int = -1, region: bool = False) -> list[View]:
    """Give the image, the model and the residual at a step, with the cup's edge or region R."""
    window, now = _window(fit), fit.steps[step]
    x, y = window.x, window.y
    model = fit.model_at(step).surface(now.params, x, y)
    unexplained = np.abs(window.z - SWINDALE.surface(fit.steps[0].params, x, y))
    reach = max(float(np.nanpercentile(unexplained, 98)), 0.05)
    key = "Image − model (mm)"
    residual = [eye.image(window.z - model, x, y, style.DIVERGING_SCALE, (-reach, reach), key)]
    if now.stage == "deepest" and fit.deepest is not None:
        residual.append(eye.points(fit.deepest[:, 0], fit.deepest[:, 1], "deepest", size=4))
    cup = [_region_r(fit, width=1.5), _centre(fit.paper.params)] if region else _cup(fit, step)
    return [
        View("Image", scan.eye, [_depth(window.z, fit), *cup]),
        View("Model", scan.eye, [_depth(model, fit), *cup]),
        View("Residual", scan.eye, residual),
    ]


def gradient_view(scan: Scan, fit: SurfaceFit) -> View:
    """Give the slope towards the cup's centre inside R. Slopes over 1 count towards gr."""
    region, window = cup_region(scan, fit), _window(fit)
    slope = np.where(region.inside & region.measured, -region.gradient, np.nan)[::2, ::2]
    x, y = region.x[::2], region.y[::2]
    picture = eye.image(slope, x, y, style.HEAT_SCALE, (0, STEEPEST), "Wall slope (mm/mm)")
    under = eye.image(-window.z, window.x, window.y, style.LIGHT_SCALE) | {"opacity": 0.5}
    return View("Radial gradient in region R", scan.eye, [under, picture, _region_r(fit, width=2)])


def plot_profile(
    scan: Scan,
    params: Params,
    labelled: bool = True,
    limits: tuple[float, float] | None = None,
    model: SurfaceModel = SWINDALE,
) -> go.Figure:
    """Draw the image (dots) and the model (line) along the row through the cup's centre.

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
    dots = style.dots(x, measured, "image", style.MUTED, size=3)
    traces = [dots, style.line(fine, line, "model")]
    if labelled and model.is_papers and params["zm"]:
        traces += _rulers(params)
    depth = _depth_axis(style.DEPTH, limits or eye.value_range(np.r_[measured, line]), 1 / 8)
    title = "Profile: image (dots) and model"
    return _small(title, traces, xaxis=eye.x_axis(x, scan.eye), yaxis=depth)


def plot_error(fit: SurfaceFit, step: int = -1) -> go.Figure:
    """Draw the RMS residual after each of `fit.steps`, with one of them marked."""
    errors = [each.rms for each in fit.steps]
    return plot_steps(errors, step, "Misfit at each step", "RMS residual f (mm)")


def plot_steps(
    values: ArrayLike, step: int, title: str, axis: str, first: int = 1, top: float = 0
) -> go.Figure:
    """Draw a value at each step, numbered from `first`, with `values[step]` marked.

    The axis reaches at least to `top`.
    """
    y = np.asarray(values)
    x = np.arange(len(y)) + first
    line = style.line(x, y, "values") | {"mode": "lines+markers", "marker": {"size": 5}}
    now = eye.points(x[[step]], y[[step]], "now", size=12) | {"cliponaxis": False}
    pad = 0.5 + len(x) / 30
    xaxis = {"title": "Step", "range": [x[0] - pad, x[-1] + pad], "tickformat": "d"}
    yaxis = {"title": axis, "range": [0, 1.08 * max(np.nanmax(y), top)]}
    return _small(title, [line, now], xaxis=xaxis, yaxis=yaxis)


def plot_surface(
    z: Array, x: Array, y: Array, side: str, limits: tuple[float, float] | None = None
) -> go.Figure:
    """Draw depths (rows, columns) in 3-D, seen from below the disc's inferior edge."""
    skip = -(-max(z.shape) // 64)
    low, high = limits or eye.value_range(z)
    data = {"x": x[::skip], "y": y[::skip], "z": z[::skip, ::skip].astype(np.float32)}
    colours = {"colorscale": style.DEPTH_SCALE, "cmin": low, "cmax": high, "showscale": False}
    surface = {"type": "surface", "hoverinfo": "skip", **data, **colours}
    look = {"nticks": 4, "gridcolor": style.GRID, "showspikes": False, "tickfont": {"size": 10}}
    scene = {
        "xaxis": look | eye.x_axis(x, side) | {"title": SHORT_X_TITLES[side]},
        "yaxis": look | {"title": "I ↔ S (mm)"},
        "zaxis": look | _depth_axis("mm", (low, high), 1 / 4),
        "aspectratio": {"x": 1, "y": 1, "z": 0.55},
        "camera": {"eye": {"x": 0.6, "y": -1.9, "z": 1.35}, "center": {"z": -0.3}},
    }
    margin = {"l": 0, "r": 0, "t": 28, "b": 0}
    # With uirevision, the user's viewpoint outlasts a new surface.
    return _small("Depth in 3-D: drag to turn", [surface], scene=scene, margin=margin, uirevision=1)


def depth_limits(fit: SurfaceFit) -> tuple[float, float]:
    """Give the range of the depth scale, which is the same at every step."""
    return eye.value_range(_window(fit).z)


def _small(title: str, traces: list[Trace], **layout: Any) -> go.Figure:
    size = {"height": 260, "margin": {"l": 46, "r": 8, "t": 28, "b": 42}, "font": {"size": 11}}
    heading = {"title": {"font": {"size": 13}, "x": 0.55}}
    return style.figure(title, traces, showlegend=False, **size | heading | layout)


def _depth_axis(title: str, limits: tuple[float, float], spare: float) -> dict[str, Any]:
    low, high = limits
    return {"title": title, "range": [high + spare * (high - low), low - spare * (high - low)]}


def _window(fit: SurfaceFit) -> Window:
    if fit.window is None:
        raise ScanError(fit.reason)
    return fit.window


def _depth(z: Array, fit: SurfaceFit) -> Trace:
    window = _window(fit)
    return eye.image(z, window.x, window.y, limits=depth_limits(fit), key=style.DEPTH)


def _cup(fit: SurfaceFit, step: int) -> list[Trace]:
    """Mark the cup's edge at half depth, if the model knows it, and its centre."""
    p, model = fit.steps[step].params, fit.model_at(step)
    if model.is_papers and not p["zm"]:
        return []
    return [eye.curve(model.cup_edge(p), "r0", OVER_DEPTH, width=1.5), _centre(p)]


def _centre(p: Params) -> Trace:
    return eye.points([p["x0"]], [p["y0"]], "centre", OVER_DEPTH, symbol="cross", size=7)


def _region_r(fit: SurfaceFit, width: float) -> Trace:
    p = fit.paper.params
    return eye.curve(region_radius(p) * CIRCLE + (p["x0"], p["y0"]), "R", width=width)


def _rulers(p: Params) -> list[Trace]:
    """Mark the cup's depth, its radius and its wall's width."""
    x0, r0, top = p["x0"], p["r0"], p["z0"]
    nasal, temporal = (top + p["zm"] / 2 + (p["a"] + p["c"] * r) * r for r in (r0, -r0))
    return [
        _ruler([x0, x0], [top, top + p["zm"]], ["", "", "zm"], "bottom center"),
        _ruler([x0, x0], [top, top], ["", "z0", ""]),
        _ruler([x0, x0 + r0], [nasal, nasal], ["", "r0", ""]),
        _ruler([x0 - r0 - p["s"], x0 - r0 + p["s"]], [temporal, temporal], ["", "±s", ""]),
    ]


def _ruler(x: list[float], y: list[float], texts: list[str], place: str = "top center") -> Trace:
    """Make a line with `texts` at its start, middle and end."""
    line = style.line([x[0], sum(x) / 2, x[1]], [y[0], sum(y) / 2, y[1]], "".join(texts), ACCENT)
    look = {"mode": "lines+text", "textfont": {"size": 12, "shadow": "auto"}, "hoverinfo": "skip"}
    return line | look | {"text": texts, "textposition": place}
