"""A classifier's scores: their spread, their calibration, and the eyes that it got wrong."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import eye, roc, style
from onh_toolkit.published import GROUPS

SCANS = {"title": "Scans"}
RANK = "Score (it ranks eyes, and is no probability)"


def plot_scores(
    scores: pd.DataFrame, title: str = "Scores by diagnosis", probability: bool = True
) -> go.Figure:
    """Draw the histogram of a score in each group.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    title : str
    probability : bool, default True
        False for a score that only ranks the eyes, as MRA-style's does.

    Returns
    -------
    plotly Figure
    """
    edges, bars = np.arange(11) / 10, []
    for code, group in GROUPS.items():
        if len(own := scores["score"][scores["label"] == code]):
            counts, _ = np.histogram(own.dropna(), edges)
            bars.append(style.bars(edges[:-1] + 0.05, counts, group, style.GROUP_COLOURS[group]))
    name = "Probability of glaucoma" if probability else RANK
    xaxis = {"title": name, "range": [0, 1], "dtick": 0.1}
    fig = style.figure(title, bars, height=340, xaxis=xaxis, yaxis=SCANS)
    return fig.add_vline(0.5, line=style.GUIDE)


def plot_bands(bands: pd.DataFrame) -> go.Figure:
    """Draw the right and wrong calls by confidence.

    Parameters
    ----------
    bands : DataFrame
        From `stats.accuracy.confidence_bands`.

    Returns
    -------
    plotly Figure
    """
    names = [f"{edge:.1f} to {edge + 0.1:.1f}" for edge in bands.index]
    wrong = style.bars(names, bands["mistakes"], "wrong", style.ACCENT)
    right = style.bars(names, bands["cases"] - bands["mistakes"], "right", style.PALETTE[0])
    axes = {"xaxis": {"title": "Confidence, max(P, 1 − P)"}, "yaxis": SCANS}
    return style.figure("Calls by confidence", [wrong, right], barmode="stack", height=340, **axes)


def plot_calibration(
    tables: Mapping[str, pd.DataFrame], colours: Mapping[str, str] | None = None
) -> go.Figure:
    """Draw observed against predicted shares. Well calibrated scores lie on the diagonal.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        Each method's `stats.accuracy.calibration`.
    colours : mapping of str to str, optional

    Returns
    -------
    plotly Figure
    """
    colours = colours or style.method_colours(tables)
    traces = [style.guide([0, 1], [0, 1])]
    hover = {"hovertemplate": "%{text} scans: predicted %{x:.0%}, observed %{y:.0%}"}
    for name, table in tables.items():
        line = style.line(table["predicted"], table["observed"], name, colours[name], width=1.5)
        faint = style.translucent(colours[name], 0.4)
        line["error_y"] = style.error_bars(line["y"], table["low"], table["high"], color=faint)
        traces.append(line | hover | {"mode": "lines+markers", "text": table["eyes"]})
    xaxis = roc.RATE_AXIS | {"title": "Predicted probability of glaucoma"}
    yaxis = roc.RATE_AXIS | {"title": "Observed share, weighted to the prior", "scaleanchor": "x"}
    return style.figure("Calibration", traces, height=460, xaxis=xaxis, yaxis=yaxis)


def plot_flow(flow: pd.DataFrame) -> go.Figure:
    """Draw each group's scans at each step from the cohort's list to the measures.

    Parameters
    ----------
    flow : DataFrame
        From `stats.counts.flow`.

    Returns
    -------
    plotly Figure
    """
    bars = [
        style.bars(flow[group], list(flow.index), group, colour) | style.HORIZONTAL
        for group, colour in style.GROUP_COLOURS.items()
    ]
    title, height = "From the cohort's list to the eyes analysed", 150 + 30 * len(flow)
    return style.figure(title, bars, barmode="stack", height=height, xaxis=SCANS, yaxis=style.ROWS)


def plot_gallery(cohort: Cohort, mistakes: pd.DataFrame, most: int = 8) -> go.Figure:
    """Draw the depth images of the worst mistakes, false positives and negatives alike.

    Parameters
    ----------
    cohort : Cohort
    mistakes : DataFrame
        From `stats.accuracy.confident_mistakes`.
    most : int, default 8

    Returns
    -------
    plotly Figure
    """
    if mistakes.empty:
        raise OnhError("there are no confident mistakes to show")
    turn = mistakes.groupby("label").cumcount().sort_values(kind="stable")
    views = []
    for id, row in mistakes.loc[turn.index[:most]].sort_values("label", kind="stable").iterrows():
        scan = cohort.scan(id)
        caption = eye.labels([0], [0.65 * scan.y.min()], [f"{row['outcome']}, {row['score']:.3f}"])
        views.append(eye.View(id, scan.eye, [eye.channel(scan, pixels=128), caption]))
    return eye.eye_figure(views, min(len(views), 4), 190, "The most confident mistakes")
