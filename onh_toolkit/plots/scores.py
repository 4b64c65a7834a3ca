"""A classifier's scores: their spread, their calibration, and the eyes that it got wrong."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.roc import RATE_AXIS
from onh_toolkit.published import GROUPS


def plot_scores(scores: pd.DataFrame, title: str = "Scores by diagnosis") -> go.Figure:
    """The histogram of P(glaucoma) in each group, from a table with score and label."""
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
    x_axis = {"title": "Probability of glaucoma", "range": [0, 1], "dtick": 0.1}
    fig = style.figure(title, bars, height=340, xaxis=x_axis, yaxis={"title": "Eyes"})
    return fig.add_vline(0.5, line=style.GUIDE)


def plot_bands(bands: pd.DataFrame) -> go.Figure:
    """Right and wrong calls in each row of `confidence_bands`."""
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
        yaxis={"title": "Eyes"},
    )


def plot_calibration(
    tables: Mapping[str, pd.DataFrame], colours: Mapping[str, str] | None = None
) -> go.Figure:
    """The `calibration` table of each method. Well calibrated scores lie on the diagonal."""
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
            "hovertemplate": "%{text} eyes: predicted %{x:.0%}, observed %{y:.0%}",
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
    """The eyes of each group in each row of `flow`."""
    bar = {"type": "bar", "orientation": "h", "y": list(flow.index)}
    return style.figure(
        "From the cohort's list to the eyes analysed",
        [
            bar | {"x": flow[group], "name": group, "marker": {"color": colour}}
            for group, colour in style.GROUP_COLOURS.items()
        ],
        barmode="stack",
        height=150 + 30 * len(flow),
        xaxis={"title": "Eyes"},
        yaxis={"autorange": "reversed"},
    )


def plot_gallery(cohort: Cohort, mistakes: pd.DataFrame, most: int = 8) -> go.Figure:
    """Depth images of the worst `confident_mistakes`, false positives and negatives alike."""
    if mistakes.empty:
        raise OnhError("there are no confident mistakes to show")
    turn = mistakes.groupby("label").cumcount().sort_values(kind="stable")
    views = []
    for id, row in mistakes.loc[turn.index[:most]].sort_values("label", kind="stable").iterrows():
        scan = cohort.scan(id)
        verdict = {
            "mode": "text",
            "text": [f"{row['outcome']}, P = {row['score']:.3f}"],
            "textfont": {"color": "white", "size": 12, "shadow": "0 0 3px black, 0 0 3px black"},
        }
        caption = eye.points([0], [0.7 * scan.y.min()]) | verdict
        views.append(eye.View(id, scan.eye, [eye.channel(scan, pixels=128), caption]))
    return eye.eye_figure(views, min(len(views), 4), 190, "The most confident mistakes")
