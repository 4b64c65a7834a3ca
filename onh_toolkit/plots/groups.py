"""The measures of a cohort: by group, against age, and against one another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.special import ndtri

from onh_toolkit.eye.measures import describe
from onh_toolkit.plots import style
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.eyes import Columns, numbers
from onh_toolkit.stats.groups import age_effects
from onh_toolkit.stats.severity import mean_deviation

Traces = list[dict[str, Any]]
MAX_POINTS = 1500  # more would slow the page and show no more


def plot_groups(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Each column's distribution in each group: measures, or demographics such as age.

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

    def violins(values: pd.Series) -> Traces:
        return [
            {
                "type": "violin",
                "y": values[eyes["label"] == code].dropna().to_numpy(np.float32),
                "name": group,
                "line": {"color": style.GROUP_COLOURS[group], "width": 1.2},
                "box": {"visible": True},
                "points": False,
                "scalegroup": style.text(values.name),
                "spanmode": "hard",
                "hoveron": "points",
                "showlegend": False,
            }
            for code, group in DIAGNOSES.items()
        ]

    return _panels("Distribution by group", numbers(eyes, columns), violins)


def plot_normality(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Each group's quantiles against a normal distribution's: a straight line is normal.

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

    def quantiles(values: pd.Series) -> Traces:
        traces = []
        for code, group in DIAGNOSES.items():
            part, colour = values[eyes["label"] == code].dropna(), style.GROUP_COLOURS[group]
            count = min(len(part), 100)
            shares = (np.arange(count) + 0.5) / count
            ends = np.array([-2.6, 2.6])
            traces.append(style.guide(ends, part.mean() + ends * part.std(), color=colour))
            traces.append(_dots(ndtri(shares), part.quantile(shares), colour) | {"name": group})
        return traces

    return _panels("Quantile plots", numbers(eyes, columns), quantiles, "Normal quantile")


def plot_age(eyes: pd.DataFrame, columns: Columns = None) -> go.Figure:
    """Each measure against age in normal eyes, with its regression line.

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

    def scatter(values: pd.Series) -> Traces:
        line = effects.loc[values.name]
        ids = {"customdata": normal.index, "text": normal.index.map(style.text)}
        return [
            _dots(normal["age"], values, style.GROUP_COLOURS["normal"]) | ids,
            style.guide(ends, line.intercept + line.slope * ends, color=style.INK, dash="solid"),
        ]

    values = numbers(normal, list(effects.index))
    return _panels("Change with age in normal eyes", values, scatter, describe("age").title())


def plot_field(scores: Mapping[str, pd.Series], eyes: pd.DataFrame) -> go.Figure:
    """Structure against function: each score against the visual field's mean deviation.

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

    def scatter(score: pd.Series) -> Traces:
        return [
            _dots(md[labels == code], score[labels == code], style.GROUP_COLOURS[group])
            | {"name": group, "legendgroup": group, "showlegend": score.name == values.columns[0]}
            for code, group in DIAGNOSES.items()
        ]

    return _panels("Scores against the visual field", values, scatter, "Mean deviation (dB)")


def plot_effects(table: pd.DataFrame) -> go.Figure:
    """d′ of each row of `group_table`, and the published one if the table has it.

    Parameters
    ----------
    table : DataFrame
        Any rows of `stats.groups.group_table`.

    Returns
    -------
    plotly Figure
    """
    names = [style.text(describe(name, table).title(unit=False)) for name in table.index]
    bars = {"type": "bar", "orientation": "h", "marker": {"color": style.PALETTE[4]}}
    traces = [bars | {"x": table["d_prime"], "y": names, "name": "This cohort"}]
    if "published_d_prime" in table:
        rings = {"mode": "markers", "marker": style.PUBLISHED, "name": "Published"}
        traces.append(rings | {"x": table["published_d_prime"], "y": names})
    return style.figure(
        "How far each measure separates the groups",
        traces,
        height=150 + 24 * len(table),
        xaxis={
            "title": "d′ (positive: higher in glaucoma)",
            "zeroline": True,
            "hoverformat": ".2f",
        },
        yaxis={"type": "category", "autorange": "reversed"},
    )


def plot_correlations(matrix: pd.DataFrame) -> go.Figure:
    """A matrix of correlations in colour.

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
    return style.figure(
        "Correlations, both groups together",
        [heatmap],
        height=min(180 + 28 * len(names), 900),
        xaxis=axis,
        yaxis=axis | {"autorange": "reversed"},
    )


def _dots(x: Any, y: Any, colour: str) -> dict[str, Any]:
    marker = {"color": colour, "size": 4, "opacity": 0.7}
    x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
    return {"x": x, "y": y, "mode": "markers", "marker": marker, "showlegend": False}


def _panels(
    title: str, values: pd.DataFrame, draw: Callable[[pd.Series], Traces], x_title: str = ""
) -> go.Figure:
    """A small plot for each column, four to a row."""
    across = min(values.shape[1], 4)
    down = -(-values.shape[1] // across)
    traces: Traces = []
    layout: dict[str, Any] = {"annotations": []}
    for number, name in enumerate(values):
        n = str(number + 1) if number else ""
        traces += [trace | {"xaxis": f"x{n}", "yaxis": f"y{n}"} for trace in draw(values[name])]
        row, column = divmod(number, across)
        x_domain = [column / across + 0.04, (column + 1) / across - 0.02]
        y_domain = [1 - (row + 1) / down + 0.2 / down, 1 - row / down - 0.1 / down]
        axis = {"hoverformat": ".3g"}
        layout[f"xaxis{n}"] = axis | {"title": x_title, "domain": x_domain, "anchor": f"y{n}"}
        layout[f"yaxis{n}"] = axis | {"domain": y_domain, "anchor": f"x{n}"}
        layout["annotations"].append(style.heading(describe(name, values).title(), n))
    margin = {"l": 10, "t": 50, "b": 10}
    return style.figure(
        title, traces, height=60 + 230 * down, font={"size": 11}, margin=margin, **layout
    )
