"""Each group's mean eye: the model surface at its mean parameters, and its mean map."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.style import ACROSS, DEPTH, UP, Axes
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.eyes import numbers
from onh_toolkit.stats.maps import Maps
from onh_toolkit.surface.fit import as_model
from onh_toolkit.surface.model import mean_params, region_radius
from onh_toolkit.surface.models import SWINDALE, SurfaceModel

AXIS = np.linspace(-1.4, 1.4, 141)
# Where the cup lies in the image is no part of its shape.
ORIGIN = {"x0": 0.0, "y0": 0.0, "z0": 0.0}
SHEAR, RISE = 0.35, 0.3  # of the oblique view: how far right and up a mm towards superior goes
SIDE = 90


def plot_mean_meshes(eyes: pd.DataFrame, model: str | SurfaceModel = "swindale") -> go.Figure:
    """Draw a mesh of each group's mean model, as a right eye seen from its inferior edge.

    Parameters
    ----------
    eyes : DataFrame
        A row an eye, with `label`, `patient` and the columns of `measure`.
    model : "swindale", "oval" or SurfaceModel
        The model that was measured.

    Returns
    -------
    Figure
    """
    model, knots = as_model(model), AXIS[::5]
    x, y = np.meshgrid(knots, knots)
    heights = {
        group: model.surface(mean, knots, knots) - RISE * y
        for group, mean in _means(eyes, model).items()
    }
    span = [np.max([*heights.values()]) + 0.05, np.min([*heights.values()]) - 0.05]
    plots, plain = [], {"showgrid": False, "nticks": 5}
    for (group, z), domain in zip(heights.items(), ([0, 0.47], [0.53, 1]), strict=True):
        colour = style.GROUP_COLOURS[group]
        mesh = style.line(_wires(x + SHEAR * y), _wires(z), group, colour, width=0.7)
        xaxis, yaxis = {"title": ACROSS, "domain": domain}, {"title": DEPTH, "range": span}
        plots.append(Axes([mesh | style.DECORATION], plain | xaxis, plain | yaxis, group.title()))
    return style.subplots("The mean model of each group", plots, height=380, showlegend=False)


def plot_mean_profiles(
    eyes: pd.DataFrame, published: bool = False, model: str | SurfaceModel = "swindale"
) -> go.Figure:
    """Draw each group's mean model, cut both ways through the cup's centre.

    The bars are the group's mean RMS misfit: f, or for the paper's model fR inside region R.

    Parameters
    ----------
    eyes, model
        As for `plot_mean_meshes`.
    published : bool, default False
        Add the paper's mean eyes.

    Returns
    -------
    Figure
    """
    model = as_model(model)
    traces = []
    for number, (group, mean) in enumerate(_means(eyes, model).items()):
        colour, bars = style.GROUP_COLOURS[group], slice(5 + 3 * number, None, 13)
        radius = region_radius(mean) if model.is_papers else 0
        misfit = np.where(abs(AXIS) < radius, mean["fR"], mean["f"])
        for axis in ("x", "x2"):
            depth = _profile(model, mean, axis)
            shared = {"xaxis": axis, "legendgroup": group, "showlegend": axis == "x"}
            traces.append(style.line(AXIS, depth, group, colour, width=2.5) | shared)
            error = {"array": misfit[bars], "color": colour, "thickness": 1, "width": 2}
            spread = {"x": AXIS[bars], "y": depth[bars], "error_y": error, "mode": "none"}
            traces.append(shared | spread | {"showlegend": False})
            if published:
                printed = _profile(SWINDALE, mean_params(group) | ORIGIN, axis)
                line = style.guide(AXIS, printed, color=colour)
                traces.append(line | shared | {"name": f"{group}, published"})
    return style.figure(
        "Profiles of the mean models, with their RMS misfit",
        traces,
        height=380,
        xaxis={"title": ACROSS, "domain": [0, 0.48], "hoverformat": ".2f"},
        xaxis2={"title": UP, "domain": [0.52, 1], "hoverformat": ".2f"},
        yaxis={"title": DEPTH, "autorange": "reversed", "hoverformat": ".3f"},
    )


def plot_mean_surfaces(eyes: pd.DataFrame, groups: pd.Series, model: SurfaceModel) -> go.Figure:
    """Draw the surface model at each group's mean parameters, as right eyes on one scale."""
    means = numbers(eyes, model.names).dropna().groupby(groups).mean().to_dict("index")
    depths = {name: model.surface(mean | ORIGIN, AXIS, AXIS) for name, mean in means.items()}
    limits = eye.value_range(np.array([*depths.values()]))
    images = {
        name: eye.image(depth, AXIS, AXIS, limits=limits, key="Mean eye (mm)", pixels=SIDE)
        for name, depth in depths.items()
    }
    return _side_by_side(images)


def plot_mean_maps(maps: Maps, groups: pd.Series) -> go.Figure:
    """Draw the mean of each group's abnormality maps, as right eyes on one scale."""
    means = style.MICRONS * maps.pixels.T.groupby(groups).mean()
    limit, shape = max(10, means.abs().max(axis=None)), (len(maps.y), len(maps.x))
    images = {
        name: eye.micron_map(mean.to_numpy().reshape(shape), maps.x, maps.y, limit, "Mean map (µm)")
        for name, mean in means.iterrows()
    }
    return _side_by_side(images)


def _side_by_side(images: dict[str, style.Trace]) -> go.Figure:
    if not images:
        raise OnhError("none of these eyes could be measured")
    key = {"x": 0.5, "len": 0.7, "y": 0.42}  # one for all, in the room of the axes that they lack
    views = [
        eye.View(name, "OD", [image | {"showscale": not n, "colorbar": image["colorbar"] | key}])
        for n, (name, image) in enumerate(images.items())
    ]
    return eye.eye_figure(views, side=SIDE, axes=False).update_layout(margin_l=8, height=190)


def _means(eyes: pd.DataFrame, model: SurfaceModel) -> dict[str, dict[str, float]]:
    values = numbers(eyes, [*model.names, "f", "fR"]).dropna()
    means = {}
    for code, group in DIAGNOSES.items():
        if (part := values[eyes["label"][values.index] == code]).empty:
            raise OnhError(f"only one class: no {group} eye was measured")
        means[group] = part.mean().to_dict() | ORIGIN
    return means


def _profile(model: SurfaceModel, params: dict[str, float], axis: str) -> Array:
    centre = np.zeros(1)
    return model.surface(params, *((AXIS, centre) if axis == "x" else (centre, AXIS))).ravel()


def _wires(grid: Array) -> Array:
    """Join every row and column of a grid into one line, broken by NaN."""
    lines = np.vstack([grid, grid.T], dtype=np.float32)
    return np.pad(lines, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
