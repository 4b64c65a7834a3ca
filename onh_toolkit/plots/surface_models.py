"""Surface models side by side: how well each fits and classifies, and what each one misses."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from onh_toolkit.plots import eye, style
from onh_toolkit.stats.surface_models import ModelComparison


def plot_mean_residuals(comparison: ModelComparison) -> go.Figure:
    """What each model misses: the groups' mean residual maps about the cup, on one scale.

    Parameters
    ----------
    comparison : ModelComparison
        From `compare_models`.

    Returns
    -------
    Figure
        A row a model, and a column a group. Red is where eyes lie deeper than the model.
    """
    maps = {
        f"{name}: {group}": 1000 * residual
        for name, groups in comparison.residuals.items()
        for group, residual in groups.items()
    }
    reach = max((np.nanpercentile(np.abs(each), 99.5) for each in maps.values()), default=1)
    limits = (-np.ceil(reach), np.ceil(reach))
    views = []
    for number, (title, residual) in enumerate(maps.items()):
        key = "Image − model (µm); red is deeper" if number == len(maps) - 1 else ""
        image = eye.image(residual, comparison.x, comparison.y, style.DIVERGING_SCALE, limits, key)
        image["colorbar"]["tickformat"] = ".0f"
        views.append(eye.View(title, "OD", [image]))
    columns = len(maps) // len(comparison.residuals)
    return eye.eye_figure(views, columns, title="Mean residual about the cup, as a right eye")


def plot_model_comparison(comparison: ModelComparison) -> go.Figure:
    """Each model's misfit on left-out patches, its ROC area, and each parameter's d′.

    Parameters
    ----------
    comparison : ModelComparison
        From `compare_models`.

    Returns
    -------
    Figure
    """
    colours = style.method_colours(comparison.summary.index)
    traces: list[dict[str, Any]] = []
    for name, row in comparison.summary.iterrows():
        label = style.text(name)
        look = {"name": label, "marker": {"color": colours[name]}}
        misfits = 1000 * comparison.misfits[name, "left_out"].dropna()
        traces.append(look | {"type": "box", "x": misfits, "boxpoints": "outliers"})
        interval = {
            "array": [row["auc_high"] - row["auc"]],
            "arrayminus": [row["auc"] - row["auc_low"]],
            "color": colours[name],
        }
        area = {"x": [row["auc"]], "y": [label], "error_x": interval, "mode": "markers"}
        traces.append(look | area | {"xaxis": "x2", "yaxis": "y2"})
        if name in comparison.parameters.index:
            d_prime = comparison.parameters.loc[name, "d_prime"]
            names = [style.text(f"{name}: {each}") for each in d_prime.index]
            bars = {"type": "bar", "orientation": "h", "x": d_prime, "y": names}
            traces.append(look | bars | {"xaxis": "x3", "yaxis": "y3"})
    left = [0, 0.4]
    return style.figure(
        "Surface models compared",
        traces,
        height=max(440, 130 + 18 * len(comparison.parameters)),
        showlegend=False,
        xaxis={"title": "Misfit on left-out patches (µm)", "domain": left, "rangemode": "tozero"},
        yaxis={"domain": [0.6, 1], "autorange": "reversed"},
        xaxis2={"title": "Left-out ROC area, with 95% interval", "domain": left, "anchor": "y2"},
        yaxis2={"domain": [0, 0.4], "anchor": "x2", "range": [len(colours) - 0.5, -0.5]},
        xaxis3={"title": "d′, glaucoma less normal", "domain": [0.66, 1], "anchor": "y3"},
        yaxis3={"anchor": "x3", "autorange": "reversed", "tickfont": {"size": 11}, "dtick": 1},
    )
