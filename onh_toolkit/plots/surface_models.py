"""Surface models side by side: how well each fits and classifies, and what each one misses."""

import numpy as np
import plotly.graph_objects as go

from onh_toolkit.plots import eye, style
from onh_toolkit.stats.surface_models import ModelComparison


def plot_mean_residuals(comparison: ModelComparison) -> go.Figure:
    """Draw what each model misses: the groups' mean residual maps about the cup, on one scale.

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
        f"{name}: {group}": style.MICRONS * residual
        for name, groups in comparison.residuals.items()
        for group, residual in groups.items()
    }
    reach = max((np.nanpercentile(np.abs(each), 99.5) for each in maps.values()), default=1)
    views = []
    for number, (title, residual) in enumerate(maps.items()):
        key = "Image − model (µm); red is deeper" if number == len(maps) - 1 else ""
        image = eye.micron_map(residual, comparison.x, comparison.y, np.ceil(reach), key)
        views.append(eye.View(title, "OD", [image]))
    columns = len(maps) // len(comparison.residuals)
    return eye.eye_figure(views, columns, title="Mean residual about the cup, as a right eye")


def plot_model_comparison(comparison: ModelComparison) -> go.Figure:
    """Draw each model's misfit on left-out patches, its ROC area, and each parameter's d′.

    Parameters
    ----------
    comparison : ModelComparison
        From `compare_models`.

    Returns
    -------
    Figure
    """
    misfits, areas, effects = [], [], []
    for name, colour in style.method_colours(comparison.summary.index).items():
        box = {"type": "box", "boxpoints": "outliers", "marker": {"color": colour}}
        left_out = style.MICRONS * comparison.misfits[name, "left_out"].dropna()
        misfits.append(box | {"x": left_out, "name": style.text(name)})
        auc, low, high = comparison.summary.loc[[name], ["auc", "auc_low", "auc_high"]].to_numpy().T
        interval = style.error_bars(auc, low, high, color=colour, width=None)
        areas.append(style.dots(auc, [style.text(name)], name, colour) | {"error_x": interval})
        if name in comparison.parameters.index:
            d_prime = comparison.parameters.loc[name, "d_prime"]
            names = [style.text(f"{name}: {each}") for each in d_prime.index]
            effects.append(style.bars(d_prime, names, name, colour) | style.HORIZONTAL)
    misfit = {"title": "Misfit on left-out patches (µm)", "domain": [0, 0.4], "rangemode": "tozero"}
    area = {"title": "Left-out ROC area, with 95% interval", "domain": [0, 0.4]}
    effect = {"title": "d′, glaucoma less normal", "domain": [0.66, 1]}
    plots = [
        style.Axes(misfits, misfit, style.ROWS | {"domain": [0.6, 1]}),
        style.Axes(areas, area, {"domain": [0, 0.4], "range": [len(areas) - 0.5, -0.5]}),
        style.Axes(effects, effect, style.ROWS | {"tickfont": {"size": 11}, "dtick": 1}),
    ]
    height = max(440, 130 + 18 * len(comparison.parameters))
    return style.subplots("Surface models compared", plots, height=height, showlegend=False)
