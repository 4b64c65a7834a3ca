"""A classifier's scores: their spread, their calibration, and the eyes that it got wrong."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.roc import RATE_AXIS
from onh_toolkit.published import GROUPS


def plot_scores(
    scores: pd.DataFrame, title: str = "Scores by diagnosis", probability: bool = True
) -> go.Figure:
    """The histogram of a score in each group.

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
    edges = np.arange(11) / 10
    bars = [
        {
            "type": "bar",
            "x": edges[:-1] + 0.05,
            "y": np.histogram(scores["score"][scores["label"] == code].dropna(), edges)[0],
            "name": group,
            "marker": {"color": style.GROUP_COLOURS[group]},
        }
        for code, group in GROUPS.items()
        if scores["label"].eq(code).any()
    ]
    name = (
        "Probability of glaucoma" if probability else "Score (it ranks eyes, and is no probability)"
    )
    x_axis = {"title": name, "range": [0, 1], "dtick": 0.1}
    fig = style.figure(title, bars, height=340, xaxis=x_axis, yaxis={"title": "Scans"})
    return fig.add_vline(0.5, line=style.GUIDE)


def plot_bands(bands: pd.DataFrame) -> go.Figure:
    """Right and wrong calls by confidence.

    Parameters
    ----------
    bands : DataFrame
        From `stats.accuracy.confidence_bands`.

    Returns
    -------
    plotly Figure
    """
    names = [f"{edge:.1f} to {edge + 0.1:.1f}" for edge in bands.index]
    parts = [
        ("wrong", bands["mistakes"], style.ACCENT),
        ("right", bands["cases"] - bands["mistakes"], style.PALETTE[0]),
    ]
    return style.figure(
        "Calls by confidence",
        [
            {"type": "bar", "x": names, "y": y, "name": n, "marker": {"color": c}}
            for n, y, c in parts
        ],
        barmode="stack",
        height=340,
        xaxis={"title": "Confidence, max(P, 1 − P)"},
        yaxis={"title": "Scans"},
    )


def plot_calibration(
    tables: Mapping[str, pd.DataFrame], colours: Mapping[str, str] | None = None
) -> go.Figure:
    """Observed against predicted. Well calibrated scores lie on the diagonal.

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
    traces = [
        {
            "x": table["predicted"],
            "y": table["observed"],
            "error_y": {
                "array": table["high"] - table["observed"],
                "arrayminus": table["observed"] - table["low"],
                "color": style.translucent(colours[name], 0.4),
                "width": 0,
            },
            "text": table["eyes"],
            "hovertemplate": "%{text} scans: predicted %{x:.0%}, observed %{y:.0%}",
            "name": style.text(name),
            "mode": "lines+markers",
            "line": {"color": colours[name], "width": 1.5},
        }
        for name, table in tables.items()
    ]
    return style.figure(
        "Calibration",
        [style.guide([0, 1], [0, 1]), *traces],
        height=460,
        xaxis=RATE_AXIS | {"title": "Predicted probability of glaucoma"},
        yaxis=RATE_AXIS | {"title": "Observed share, weighted to the prior", "scaleanchor": "x"},
    )


def plot_flow(flow: pd.DataFrame) -> go.Figure:
    """Each group's scans at each step from the cohort's list to the measures.

    Parameters
    ----------
    flow : DataFrame
        From `stats.counts.flow`.

    Returns
    -------
    plotly Figure
    """
    bar = {"type": "bar", "orientation": "h", "y": list(flow.index)}
    return style.figure(
        "From the cohort's list to the eyes analysed",
        [
            bar | {"x": flow[group], "name": group, "marker": {"color": colour}}
            for group, colour in style.GROUP_COLOURS.items()
        ],
        barmode="stack",
        height=150 + 30 * len(flow),
        xaxis={"title": "Scans"},
        yaxis={"autorange": "reversed"},
    )


def plot_gallery(cohort: Cohort, mistakes: pd.DataFrame, most: int = 8) -> go.Figure:
    """Depth images of the worst mistakes, false positives and negatives alike.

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
