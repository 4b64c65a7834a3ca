"""ROC curves, and any table of estimates with intervals."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.plots import style
from onh_toolkit.stats.roc import ROC

RATE_AXIS = {"range": [-0.01, 1.01], "tickformat": ".0%", "constrain": "domain"}
HOVER = "At %{text} or more:<br>sensitivity %{y:.1%}<br>false positives %{x:.1%}"
DIAMOND = {"size": 12, "symbol": "diamond", "line": {"color": "white", "width": 1}}


def plot_roc(
    rocs: ROC | Mapping[str, ROC],
    bands: bool | Collection[str] = True,
    colours: Mapping[str, str] | None = None,
    title: str = "ROC curves on eyes left out of training",
) -> go.Figure:
    """Draw each score's ROC curve, with its pointwise 95% band. A few grades show as points.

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
    shades, traces = [], [style.guide([0, 1], [0, 1])]
    for name, roc in rocs.items():
        curve = _thinned(roc.curve).iloc[1:-1] if roc.is_graded else _thinned(roc.curve)
        x, y = curve[["fpr", "sensitivity"]].to_numpy().T
        if roc.is_graded:
            trace = style.dots(x, y, name, colours[name], **DIAMOND)
        else:
            area = roc.summary.at["auc", "estimate"]
            trace = style.line(x, y, f"{name} ({area:.3f})", colours[name], width=2.2)
            if name in banded:
                shades.append(_band(roc.band, name, colours[name], 0.24 / np.sqrt(len(banded))))
        thresholds = curve.index.map("{:.3g}".format)
        traces.append(trace | {"legendgroup": name, "text": thresholds, "hovertemplate": HOVER})
    strip = {"x0": 0, "x1": 1 - roc.specificity, "y0": 0, "y1": 1, "layer": "below"}
    return style.figure(
        title,
        [*shades, *traces],
        height=520,
        xaxis=RATE_AXIS | {"title": "False-positive rate (1 − specificity)"},
        yaxis=RATE_AXIS | {"title": "Sensitivity", "scaleanchor": "x"},
        legend={"title": "Method (area)", "y": 0.02, "yanchor": "bottom", "tracegroupgap": 0},
        shapes=[strip | {"type": "rect", "fillcolor": "#f3f4f6", "line": {"width": 0}}],
    )


def plot_intervals(
    table: pd.DataFrame,
    column: str = "estimate",
    title: str = "",
    axis: str = "",
    reference: float | None = None,
) -> go.Figure:
    """Draw a dot and its interval for each row: of areas, differences, accuracies or subgroups.

    Parameters
    ----------
    table : DataFrame
    column : str
        Its interval is in `column`_low and _high; that of "estimate" is in low and high. A
        published_`column` shows as a ring.
    title, axis : str
    reference : float, optional
        Where to draw a line.

    Returns
    -------
    plotly Figure
    """
    limits = ["low", "high"] if column == "estimate" else [f"{column}_low", f"{column}_high"]
    printed = f"published_{column}"
    table = table[table[column].notna()]
    if table.empty:
        raise OnhError(f"no row has a value for {column}")
    rows = (" · ".join(map(str, row)) if isinstance(row, tuple) else row for row in table.index)
    names = [style.text(row) for row in rows]
    estimate, low, high = (table[each].to_numpy() for each in (column, *limits))
    dots = style.dots(estimate, names, "This cohort", style.PALETTE[0], size=8)
    interval = {"error_x": style.error_bars(estimate, low, high), "xhoverformat": ".3f"}
    traces = [dots | interval | style.HORIZONTAL]
    if printed in table:
        traces.append(style.published(table[printed].to_numpy(), names) | style.HORIZONTAL)
    ends = pd.Series([*table.filter([*limits, printed]).stack().dropna(), reference], dtype=float)
    room = (ends.max() - ends.min()) / 20
    xaxis = {"title": style.text(axis or column), "range": [ends.min() - room, ends.max() + room]}
    fig = style.figure(title, traces, height=150 + 24 * len(table), xaxis=xaxis, yaxis=style.ROWS)
    return fig if reference is None else fig.add_vline(reference, line=style.GUIDE)


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Keep a point for about every pixel of the curve's length."""
    travelled = (curve["fpr"] + curve["sensitivity"]) * 400 // 1
    return curve[~travelled.duplicated()]


def _band(band: pd.DataFrame, name: str, colour: str, opacity: float) -> style.Trace:
    x, y = np.r_[band.index, band.index[::-1]], np.r_[band["high"], band["low"].to_numpy()[::-1]]
    fill = {"mode": "none", "fill": "toself", "fillcolor": style.translucent(colour, opacity)}
    return {"x": x, "y": y, "legendgroup": name} | fill | style.DECORATION
