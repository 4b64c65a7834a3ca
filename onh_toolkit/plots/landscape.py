"""SAS as a landscape over the features, with an eye's path down it."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.special import logit

from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import style
from onh_toolkit.plots.case import ring
from onh_toolkit.plots.sas import feature_traces
from onh_toolkit.sas.reference import HealthyPath

POINTS = 32  # a side
TICKS = [0.001, 0.05, 0.5, 0.95, 0.999]
SCALE = [(0, style.GROUP_COLOURS["normal"]), (0.5, "white"), (1, style.GROUP_COLOURS["glaucoma"])]


def plot_landscape(
    model: SASClassifier,
    path: HealthyPath,
    features: pd.DataFrame | None = None,
    labels: pd.Series | None = None,
) -> go.Figure:
    """Draw a path on the contours of SAS, in a slice through the features that holds it.

    Parameters
    ----------
    model : SASClassifier
        The one that made the path.
    path : HealthyPath
    features : DataFrame, optional
        By id, the `embedding` of other eyes to project on the slice. By default the training eyes.
    labels : Series, optional
        Their diagnoses by id.

    Returns
    -------
    plotly.graph_objects.Figure
        Its last two traces are the path, and a ring on the eye itself.
    """
    axes, start = _plane(model, path.features), path.features[0]
    training = (model.reduction_.training_features - start) @ axes.T
    way = (path.features - start) @ axes.T
    low = np.minimum(np.percentile(training, 1, axis=0), way.min(axis=0))
    high = np.maximum(np.percentile(training, 99, axis=0), way.max(axis=0))
    x, y = np.linspace(low - (high - low) / 12, high + (high - low) / 12, POINTS).T
    # The slice is bent to follow the path, so that the ground under it has the path's own scores.
    aside = path.features - start - way @ axes
    bend = np.transpose([np.interp(x, np.maximum.accumulate(way[:, 0]), each) for each in aside.T])
    ground = start + np.stack(np.meshgrid(x, y), -1) @ axes + bend
    heights = model.log_odds(ground.reshape(POINTS**2, -1))
    contours = {
        "type": "contour",
        "x": x,
        "y": y,
        "z": heights.reshape(POINTS, POINTS).astype(np.float32),
        "contours": {"start": -8, "end": 8, "size": 1},
        "colorscale": SCALE,
        "opacity": 0.6,
        "line": {"color": style.MUTED, "width": 0.4},
        "colorbar": {"title": "SAS", "tickvals": logit(TICKS), "ticktext": TICKS, "thickness": 8},
        "hoverinfo": "skip",
    }
    if features is None or labels is None:
        dots = feature_traces(training, model.labels_)
    else:
        others = (features.to_numpy() - start) @ axes.T
        dots = feature_traces(others, labels[features.index], list(features.index))
    for trace in dots:
        trace["marker"] |= {"size": 3.5, "opacity": 0.55}
    line = style.guide(*way.T, color=style.INK, dash="solid", width=2.5) | {"name": "path"}
    quiet = {"showgrid": False, "showticklabels": False, "ticks": ""}
    return style.figure(
        "The way down, with other eyes projected on it",
        [contours, *dots, line, ring(0, 0)],
        xaxis=quiet | {"title": "Features: eye → reference", "range": x[[0, -1]]},
        yaxis=quiet | {"title": "Across the path", "range": y[[0, -1]]},
        showlegend=False,
    )


def _plane(model: SASClassifier, steps: Array) -> Array:
    """Find two orthonormal rows: from the path's start to its end, and the way it bends most."""
    # The small terms decide only for a path with no step, or with no bend.
    along = steps[-1] - steps[0] - 1e-9 * model.process_.probit_gradient(steps[0])
    along /= np.linalg.norm(along)
    offsets = np.vstack([steps - steps[0], 1e-4 * model.reduction_.training_features])
    across = np.linalg.svd(offsets - np.outer(offsets @ along, along), full_matrices=False)[2][0]
    return np.array([along, across])
