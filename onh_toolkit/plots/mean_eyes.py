"""The model surface at each group's mean parameters."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.plots import style
from onh_toolkit.stats.eyes import numbers
from onh_toolkit.stats.groups import GROUPS
from onh_toolkit.surface.model import PARAMETERS, mean_params, model_surface, region_radius

ACROSS, UP, DEPTH = "Temporal ↔ nasal (mm)", "Inferior ↔ superior (mm)", "Depth (mm)"
AXIS = np.linspace(-1.4, 1.4, 141)
ORIGIN = {
    "x0": 0.0,
    "y0": 0.0,
    "z0": 0.0,
}  # where the cup lies in the image is no part of its shape


def plot_mean_meshes(eyes: pd.DataFrame) -> go.Figure:
    """A wire mesh of each group's mean model, as a right eye, both on the same axes."""
    knots = AXIS[::5]
    x, y = np.meshgrid(knots, knots)
    depths = {group: model_surface(mean, knots, knots) for group, mean in _means(eyes).items()}
    span = [np.max([*depths.values()]) + 0.05, np.min([*depths.values()]) - 0.05]
    scene = {
        "xaxis": {"title": "Temporal ↔ nasal", "dtick": 1},
        "yaxis": {"title": "Inferior ↔ superior", "dtick": 1},
        "zaxis": {"title": "Depth", "range": span, "nticks": 4},
        "aspectratio": {"x": 1, "y": 1, "z": 0.55},
        "camera": {"eye": {"x": 0.7, "y": -1.75, "z": 0.6}, "center": {"z": -0.15}},
    }
    traces = [
        {
            "type": "scatter3d",
            "x": _wires(x),
            "y": _wires(y),
            "z": _wires(z),
            "mode": "lines",
            "line": {"color": style.GROUP_COLOURS[group], "width": 1.5},
            "name": group,
            "scene": name,
            "hoverinfo": "skip",
        }
        for name, (group, z) in zip(["scene", "scene2"], depths.items(), strict=True)
    ]
    return style.figure(
        "The mean model of each group (mm)",
        traces,
        height=430,
        margin={"l": 0, "r": 0, "b": 0},
        legend={"orientation": "h", "x": 0.5, "xanchor": "center", "y": 1},
        scene=scene | {"domain": {"x": [0, 0.5]}},
        scene2=scene | {"domain": {"x": [0.5, 1]}},
    )


def plot_mean_profiles(eyes: pd.DataFrame, published: bool = False) -> go.Figure:
    """Each group's mean model, cut both ways through the cup's centre.

    The bars are the group's mean RMS misfit: fR inside region R, and f outside it.
    """
    traces: list[dict[str, Any]] = []
    for number, (group, mean) in enumerate(_means(eyes).items()):
        colour, bars = style.GROUP_COLOURS[group], slice(5 + 3 * number, None, 13)
        misfit = np.where(abs(AXIS) < region_radius(mean), mean["fR"], mean["f"])
        for axis in ("x", "x2"):
            depth = _profile(mean, axis)
            shared = {
                "xaxis": axis,
                "legendgroup": group,
                "showlegend": axis == "x",
                "mode": "lines",
            }
            error = {"array": misfit[bars], "color": colour, "thickness": 1, "width": 2}
            traces += [
                shared
                | {"x": AXIS, "y": depth, "name": group, "line": {"color": colour, "width": 2.5}},
                shared
                | {
                    "x": AXIS[bars],
                    "y": depth[bars],
                    "error_y": error,
                    "mode": "none",
                    "showlegend": False,
                },
            ]
            if published:
                printed = _profile(mean_params(group) | ORIGIN, axis)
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


def _means(eyes: pd.DataFrame) -> dict[str, dict[str, float]]:
    values = numbers(eyes, [*PARAMETERS, "f", "fR"]).dropna()
    means = {}
    for code, group in GROUPS.items():
        if (part := values[eyes["label"][values.index] == code]).empty:
            raise OnhError(f"only one class: no {group} eye was measured")
        means[group] = part.mean().to_dict() | ORIGIN
    return means


def _profile(params: dict[str, float], axis: str) -> Any:
    centre = np.zeros(1)
    return model_surface(params, *((AXIS, centre) if axis == "x" else (centre, AXIS))).ravel()


def _wires(grid: Any) -> Any:
    """Every row and column of a grid as one line, broken by NaN."""
    return (
        np.pad(np.vstack([grid, grid.T]), ((0, 0), (0, 1)), constant_values=np.nan)
        .ravel()
        .astype(np.float32)
    )
