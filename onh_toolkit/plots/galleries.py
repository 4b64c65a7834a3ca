"""The two papers' galleries: five normal eyes on the left, and five with glaucoma on the right."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Analysis, Case
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import eye, fit, sas, style
from onh_toolkit.published import DIAGNOSES, GROUPS
from onh_toolkit.stats.eyes import numbers

EACH_GROUP, PIXELS = 5, 64


def plot_fit_gallery(analysis: Analysis, ids: Sequence[str] | None = None) -> go.Figure:
    """Draw ten eyes' images, models and residuals, after Fig. 2 of Swindale et al. (2000).

    Parameters
    ----------
    analysis : Analysis
    ids : sequence of str, optional
        By default five eyes of each group, evenly spread by their misfit f, the best first.

    Returns
    -------
    plotly Figure
        The residuals share a scale. Each eye has its own scale of depth, in which dark is deep.
    """
    ids = _spread(analysis, numbers(analysis.eyes, ["f"])["f"]) if ids is None else ids
    title = "Images and their models"
    return _gallery(title, analysis, ids, lambda case: fit.fit_views(case.scan, case.fit))


def plot_map_gallery(analysis: Analysis, ids: Sequence[str] | None = None) -> go.Figure:
    """Draw ten eyes' images, abnormality maps and scores, after Fig. 8 of Zhu et al. (2014).

    Parameters
    ----------
    analysis : Analysis
        With SAS among its methods. Each eye is mapped by the model that scored it.
    ids : sequence of str, optional
        By default five eyes of each group, evenly spread by their score, the lowest first. They
        come from the first folds that hold so many, since each fold's model takes time to set up.

    Returns
    -------
    plotly Figure
        The maps share a scale.
    """

    def views(case: Case) -> list[eye.View]:
        path = case.healthy_reference()
        *images, mapped = sas.abnormality_views(path, case.scan.eye, path.channels[0])
        return [*images, replace(mapped, title=f"SAS {path.scores[0]:.2f}")]

    if ids is None:
        scored = analysis.scores(analysis.mapper).query("label >= 0 and score.notna()")
        last = scored.sort_values("fold").groupby("label").head(EACH_GROUP)["fold"].max()
        ids = _spread(analysis, scored["score"][scored["fold"] <= last])
    return _gallery("Abnormality maps", analysis, ids, views)


def _spread(analysis: Analysis, values: pd.Series) -> list[str]:
    """Pick eyes at even steps through each group's values, from the two groups in turn."""
    ranked = values.dropna().sort_values(kind="stable").index
    groups = [ranked[analysis.eyes["label"][ranked] == label] for label in DIAGNOSES]
    count = min(EACH_GROUP, *map(len, groups))
    return [ids[int((n + 0.5) / count * len(ids))] for n in range(count) for ids in groups]


def _gallery(
    title: str, analysis: Analysis, ids: Sequence[str], views_of: Callable[[Case], list[eye.View]]
) -> go.Figure:
    """Draw two eyes to a row, with no axes. The eyes' last images share a scale and one key."""
    if not len(ids):
        raise OnhError("there are no eyes to show: a gallery takes some of both groups, or `ids`")
    views, shared = [], []
    for case in map(analysis.case, ids):
        first, *others = own = [_thumbnail(view, case.id) for view in views_of(case)]
        views += [replace(first, title=GROUPS[case.row["label"]].capitalize()), *others]
        shared.append([trace for trace in own[-1].traces if "z" in trace][-1])
    limit = np.median([trace["zmax"] for trace in shared])
    for trace in shared:
        trace |= {"zmin": -limit, "zmax": limit, "showscale": trace is shared[-1]}
        trace["colorbar"]["tickvals"] = [-limit, 0, limit]
    return eye.eye_figure(views, 2 * len(own), 120, title, axes=False)


def _thumbnail(view: eye.View, id: str) -> eye.View:
    """Thin a view's images and drop their keys. A hover names the eye."""
    traces = [dict(trace) for trace in view.traces]
    for image in (trace for trace in traces if "z" in trace):
        image |= eye.thinned(image["z"], image["x"], image["y"], PIXELS) | {"showscale": False}
        image["hovertemplate"] = f"{style.text(id)}<extra></extra>"
    return replace(view, traces=traces)
