"""The measures of a cohort: by group, against age, and against one another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.special import ndtri

from onh_toolkit.eye.measures import describe
from onh_toolkit.plots import style
from onh_toolkit.plots.style import HORIZONTAL, Axes, Trace
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.eyes import Columns, numbers
from onh_toolkit.stats.groups import age_effects
from onh_toolkit.stats.severity import mean_deviation

MAX_POINTS = 1500  # more would slow the page and show no more


def plot_groups(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Draw each column's distribution in each group: measures, or demographics such as age.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.

    Returns
    -------
    plotly Figure
    """

    def violins(values: pd.Series) -> list[Trace]:
        violin = {"type": "violin", "scalegroup": style.text(values.name), "spanmode": "hard"}
        look = {"box": {"visible": True}, "points": False, "hoveron": "points", "showlegend": False}
        traces = []
        for code, group in DIAGNOSES.items():
            y = values[eyes["label"] == code].dropna().to_numpy(np.float32)
            line = {"color": style.GROUP_COLOURS[group], "width": 1.2}
            traces.append(violin | look | {"y": y, "name": group, "line": line})
        return traces

    return _grid("Distribution by group", numbers(eyes, columns), violins)


def plot_normality(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Draw each group's quantiles against a normal distribution's: a straight line is normal.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.

    Returns
    -------
    plotly Figure
    """

    def quantiles(values: pd.Series) -> list[Trace]:
        traces = []
        for code, group in DIAGNOSES.items():
            part, colour = values[eyes["label"] == code].dropna(), style.GROUP_COLOURS[group]
            count = min(len(part), 100)
            shares = (np.arange(count) + 0.5) / count
            ends = np.array([-2.6, 2.6])
            traces.append(style.guide(ends, part.mean() + ends * part.std(), color=colour))
            traces.append(_dots(ndtri(shares), part.quantile(shares), group))
        return traces

    return _grid("Quantile plots", numbers(eyes, columns), quantiles, "Normal quantile")


def plot_age(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Draw each measure against age in normal eyes, with its regression line.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.

    Returns
    -------
    plotly Figure
    """
    effects = age_effects(eyes, columns)
    normal = eyes[eyes["label"] == 0]
    ends = normal["age"].astype(float).agg(["min", "max"]).to_numpy()
    normal = normal.iloc[:: len(normal) // MAX_POINTS + 1]

    def scatter(values: pd.Series) -> list[Trace]:
        line = effects.loc[values.name]
        return [
            _dots(normal["age"], values, "normal") | style.ids(normal.index),
            style.guide(ends, line.intercept + line.slope * ends, color=style.INK, dash="solid"),
        ]

    values = numbers(normal, list(effects.index))
    return _grid("Change with age in normal eyes", values, scatter, describe("age").title())


def plot_field(scores: Mapping[str, pd.Series], eyes: pd.DataFrame) -> go.Figure:
    """Draw each score against the visual field's mean deviation.

    Parameters
    ----------
    scores : mapping of str to Series
        By id, under their methods' names.
    eyes : DataFrame
        With label, patient and a column of MD.

    Returns
    -------
    plotly Figure
    """
    md = mean_deviation(eyes).dropna()
    md = md.iloc[:: len(md) // MAX_POINTS + 1]
    values, labels = pd.DataFrame(scores).reindex(md.index), eyes["label"][md.index]

    def scatter(score: pd.Series) -> list[Trace]:
        return [
            _dots(md[labels == code], score[labels == code], group)
            | {"legendgroup": group, "showlegend": score.name == values.columns[0]}
            for code, group in DIAGNOSES.items()
        ]

    return _grid("Scores against the visual field", values, scatter, "Mean deviation (dB)")


def plot_effects(table: pd.DataFrame) -> go.Figure:
    """Draw the d′ of each row of `group_table`, and the published one if the table has it.

    Parameters
    ----------
    table : DataFrame
        Any rows of `stats.groups.group_table`.

    Returns
    -------
    plotly Figure
    """
    names = [style.text(describe(name, table).title(unit=False)) for name in table.index]
    traces = [style.bars(table["d_prime"], names, "This cohort", style.PALETTE[4]) | HORIZONTAL]
    if "published_d_prime" in table:
        traces.append(style.published(table["published_d_prime"], names))
    xaxis = {"title": "d′ (positive: higher in glaucoma)", "zeroline": True, "hoverformat": ".2f"}
    title, height = "How far each measure separates the groups", 150 + 24 * len(table)
    return style.figure(title, traces, height=height, xaxis=xaxis, yaxis=style.ROWS)


def plot_correlations(matrix: pd.DataFrame) -> go.Figure:
    """Draw a matrix of correlations in colour.

    Parameters
    ----------
    matrix : DataFrame
        From `stats.groups.correlations`.

    Returns
    -------
    plotly Figure
    """
    names = [style.text(name) for name in matrix.index]
    heatmap = {
        "type": "heatmap",
        "z": matrix[matrix.index].to_numpy().round(3),
        "x": names,
        "y": names,
        "zmin": -1,
        "zmax": 1,
        "colorscale": style.DIVERGING_SCALE,
        "colorbar": {"title": {"text": "r"}, "thickness": 12},
        "texttemplate": "%{z:.2f}" if len(names) <= 30 else "",
        "textfont": {"size": 10 if len(names) <= 20 else 8},
        "hovertemplate": "%{x} and %{y}: r = %{z:.2f}<extra></extra>",
    }
    axis = {"type": "category", "showgrid": False, "ticks": "", "dtick": 1}
    axis |= {"tickfont": {"size": min(13, 600 // len(names) + 1)}}
    title, height = "Correlations, both groups together", min(180 + 28 * len(names), 900)
    return style.figure(title, [heatmap], height=height, xaxis=axis, yaxis=axis | style.ROWS)


def _dots(x: Any, y: Any, group: str) -> Trace:
    x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
    dots = style.dots(x, y, group, style.GROUP_COLOURS[group], size=4, opacity=0.7)
    return dots | {"showlegend": False}


def _grid(
    title: str, values: pd.DataFrame, draw: Callable[[pd.Series], list[Trace]], x_title: str = ""
) -> go.Figure:
    """Draw a small plot for each column, four to a row."""
    across = min(values.shape[1], 4)
    down = -(-values.shape[1] // across)
    plots, axis = [], {"hoverformat": ".3g"}
    for number, name in enumerate(values):
        row, column = divmod(number, across)
        xaxis = {"title": x_title, "domain": [column / across + 0.04, (column + 1) / across - 0.02]}
        yaxis = {"domain": [1 - (row + 0.8) / down, 1 - (row + 0.1) / down]}
        heading = describe(name, values).title()
        plots.append(Axes(draw(values[name]), axis | xaxis, axis | yaxis, heading, heading_size=11))
    margin = {"l": 10, "t": 50, "b": 10}
    return style.subplots(title, plots, height=60 + 230 * down, font={"size": 11}, margin=margin)
