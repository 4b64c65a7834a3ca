"""All the eyes of a cohort on two axes, and a subgroup's mean eye and mean map."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.mean_eyes import AXIS, ORIGIN
from onh_toolkit.stats.eyes import MAX_CATEGORIES, numbers
from onh_toolkit.stats.maps import Maps
from onh_toolkit.surface.models import SurfaceModel

MAX_SVG_POINTS = 2000  # more are drawn by WebGL
SIDE = 90


def plot_cohort_map(x: pd.Series, y: pd.Series, colour: pd.Series, chosen: pd.Series) -> go.Figure:
    """Draw a dot for each eye, from Series that share their ids and are named for people.

    If any eyes are `chosen`, the others are faint.
    """
    is_scale = colour.nunique() > MAX_CATEGORIES
    levels = colour.astype(str).mask(is_scale | colour.isna(), "not known")
    levels = levels.mask(is_scale & colour.notna(), "")
    colours, traces = style.method_colours(sorted(levels.unique())) | style.GROUP_COLOURS, []
    for level, own in colour.groupby(levels):
        ids = own.index
        dots = style.dots(x[ids], y[ids], level, colours[level], size=6, opacity=0.8)
        if is_scale and not level:  # many different words get colours too, but no key
            is_number = pd.api.types.is_numeric_dtype(own)
            shades = {"color": own if is_number else pd.factorize(own)[0], "showscale": is_number}
            dots["marker"] |= shades | {"colorscale": "Viridis", "colorbar": {"thickness": 8}}
        dots |= {"customdata": ids.to_numpy(), "hovertext": ids.map(style.text).to_numpy()}
        dots |= {"type": "scattergl" if len(x) > MAX_SVG_POINTS else "scatter"}
        dots |= {"selectedpoints": np.flatnonzero(chosen[ids]) if chosen.any() else None}
        traces.append(dots | {"hoverinfo": "text", "showlegend": bool(level)})
    axes = {"xaxis_title": style.text(x.name), "yaxis_title": style.text(y.name)}
    return style.figure("", traces, dragmode="lasso", legend=style.HORIZONTAL | {"y": 1.1}, **axes)


def plot_mean_eyes(eyes: pd.DataFrame, groups: pd.Series, model: SurfaceModel) -> go.Figure:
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
