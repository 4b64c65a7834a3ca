"""ROC curves, and any table of estimates with intervals."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.plots import style
from onh_toolkit.stats.roc import ROC

RATE_AXIS = {"range": [-0.01, 1.01], "tickformat": ".0%", "constrain": "domain"}


def plot_roc(
    rocs: ROC | Mapping[str, ROC],
    bands: bool | Collection[str] = True,
    colours: Mapping[str, str] | None = None,
    title: str = "ROC curves on eyes left out of training",
) -> go.Figure:
    """A curve for each score, with its pointwise 95% band. A score of few grades shows as points.

    Parameters
    ----------
    rocs : ROC, or mapping of str to ROC
    bands : bool, or the names of the curves that get one
    colours : mapping of str to str, optional
    title : str

    Returns
    -------
    plotly Figure
        The shaded strip is the range of the partial area.
    """
    rocs = {"Score": rocs} if isinstance(rocs, ROC) else rocs
    colours = colours or style.method_colours(rocs)
    banded = rocs if bands is True else bands or ()
    shades: list[dict[str, Any]] = []
    traces = [style.guide([0, 1], [0, 1])]
    for name, roc in rocs.items():
        curve, colour = _thinned(roc.curve), colours[name]
        look: dict[str, Any] = {"mode": "lines", "line": {"color": colour, "width": 2.2}}
        if roc.is_graded:
            curve = curve.iloc[1:-1]
            marker = {"color": colour, "size": 12, "symbol": "diamond"}
            look = {"mode": "markers", "marker": marker | {"line": {"color": "white", "width": 1}}}
        elif name in banded:
            shades.append(
                _band(roc.band, colour, 0.24 / np.sqrt(len(banded))) | {"legendgroup": name}
            )
        area = "" if roc.is_graded else f" ({roc.summary.at['auc', 'estimate']:.2f})"
        traces.append(
            {
                "x": curve["fpr"].to_numpy(),
                "y": curve["sensitivity"].to_numpy(),
                "text": curve.index.map("{:.3g}".format),
                "name": style.text(name) + area,
                "legendgroup": name,
                "hovertemplate": "At %{text} or more:<br>sensitivity %{y:.1%}<br>"
                "false positives %{x:.1%}",
                **look,
            }
        )
    strip = {"x0": 0, "x1": 1 - roc.specificity, "y0": 0, "y1": 1, "layer": "below"}
    return style.figure(
        title,
        [*shades, *traces],
        height=520,
        xaxis=RATE_AXIS | {"title": "False-positive rate (1 − specificity)"},
        yaxis=RATE_AXIS | {"title": "Sensitivity", "scaleanchor": "x"},
        legend={
            "title": {"text": "Method (area)"},
            "y": 0.02,
            "yanchor": "bottom",
            "tracegroupgap": 0,
        },
        shapes=[strip | {"type": "rect", "fillcolor": "#f3f4f6", "line": {"width": 0}}],
    )


def plot_intervals(
    table: pd.DataFrame,
    column: str = "estimate",
    title: str = "",
    axis: str = "",
    reference: float | None = None,
    colours: Mapping[str, str] | None = None,
) -> go.Figure:
    """A dot and its interval for each row: of areas, differences, accuracies, subgroups...

    Parameters
    ----------
    table : DataFrame
    column : str
        Its interval is in `column`_low and _high; that of "estimate" is in low and high. A
        published_`column` shows as a ring.
    title, axis : str
    reference : float, optional
        Where to draw a line.
    colours : mapping of str to str, optional
        With these, the first level of the index names a series of rows.

    Returns
    -------
    plotly Figure
    """
    prefix = "" if column == "estimate" else f"{column}_"
    table = table[table[column].notna()]
    if table.empty:
        raise OnhError(f"no row has a value for {column}")
    series = table.groupby(level=0, sort=False) if colours else [("This cohort", table)]
    traces = []
    for name, part in series:
        rows = part.index.droplevel(0) if colours else part.index
        names = [style.text(" · ".join(map(str, r)) if isinstance(r, tuple) else r) for r in rows]
        estimate, low, high = (
            part[c].to_numpy() for c in (column, f"{prefix}low", f"{prefix}high")
        )
        dots = {"y": names, "mode": "markers", "orientation": "h", "offsetgroup": name}
        traces.append(
            dots
            | {
                "x": estimate,
                "error_x": {"array": high - estimate, "arrayminus": estimate - low, "width": 0},
                "marker": {"size": 8, "color": colours[name] if colours else style.PALETTE[0]},
                "name": style.text(name),
                "xhoverformat": ".3f",
            }
        )
        if f"published_{column}" in part:
            printed = part[f"published_{column}"].to_numpy()
            traces.append(dots | {"x": printed, "name": "Published", "marker": style.PUBLISHED})
    shown = table.filter([f"{prefix}low", f"{prefix}high", f"published_{column}"]).stack().dropna()
    ends = pd.Series([*shown, reference], dtype=float)
    least, most = ends.min(), ends.max()
    room = (most - least) / 20
    fig = style.figure(
        title,
        traces,
        height=150 + len(table) * (13 if colours else 24),
        scattermode="group",
        scattergap=0.35,
        xaxis={"title": style.text(axis or column), "range": [least - room, most + room]},
        yaxis={"type": "category", "autorange": "reversed"},
    )
    if reference is not None:
        fig.add_vline(reference, line=style.GUIDE)
    return fig


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """A point for about every pixel of the curve's length."""
    travelled = (curve["fpr"] + curve["sensitivity"]) * 400 // 1
    return curve[~travelled.duplicated()]


def _band(band: pd.DataFrame, colour: str, opacity: float) -> dict[str, Any]:
    return {
        "x": np.r_[band.index, band.index[::-1]],
        "y": np.r_[band["high"], band["low"].to_numpy()[::-1]],
        "mode": "none",
        "fill": "toself",
        "fillcolor": style.translucent(colour, opacity),
        "hoverinfo": "skip",
        "showlegend": False,
    }
