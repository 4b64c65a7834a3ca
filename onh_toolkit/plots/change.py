"""An eye over time: its visits, its map of change, and any series with its line."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.change.detection import LEVEL, Change
from onh_toolkit.change.frame import nan_mean
from onh_toolkit.cohort.dates import YEAR
from onh_toolkit.eye.measures import SECTOR_NAMES
from onh_toolkit.eye.scan import Array
from onh_toolkit.plots import style
from onh_toolkit.plots.eye import (
    Trace,
    View,
    boundary,
    curve,
    eye_figure,
    image,
    points,
    value_range,
)
from onh_toolkit.plots.style import MICRONS
from onh_toolkit.stats.trends import eye_trends

LEAST_RATE_SCALE = 20.0  # µm a year: on a finer scale a stable eye's noise would look like loss
SHOWN_MM = 2.0  # from the disc's centre
FLAGGED = style.GROUP_COLOURS["glaucoma"]
VIEWS = {"depth": "Depth", "reflectance": "Reflectance", "difference": "Deepening since the first"}


def plot_change(change: Change, side: int = 260) -> go.Figure:
    """An eye's first and last visit, registered, and its rate of change.

    Parameters
    ----------
    change : Change
    side : int
        The height of each image in pixels.

    Returns
    -------
    plotly.graph_objects.Figure
        The disc's outline is dotted, and significant change is ringed in black.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> figure = plot_change(onh.detect_change(*onh.datasets.synthetic_series(visits=4)))
    """
    views = [visit_view(change, visit) for visit in sorted({0, len(change.series) - 1})]
    if np.isfinite(change.rate).any():
        views.append(rate_view(change))
    return eye_figure(views, 3, side)


def visit_view(change: Change, visit: int, shown: str = "depth") -> View:
    """One of `VIEWS` of a visit, on a scale that all the eye's visits share."""
    series = change.series
    if shown == "reflectance":
        stack = series.images[:, 1]
        trace = _image(change, stack[visit], style.LIGHT_SCALE, value_range(stack), "Reflectance")
    elif shown == "difference":
        stack = MICRONS * (series.depth - series.depth[0])
        limit = _round_limit(stack[1:, series.near_disc], 5 * LEAST_RATE_SCALE)
        key = "Deeper than at first (µm)"
        trace = _image(change, stack[visit], style.DIVERGING_SCALE, (-limit, limit), key)
        trace["colorbar"]["tickformat"] = ".0f"
    else:
        limits = value_range(nan_mean(series.depth)[_window(change)])
        trace = _image(change, series.depth[visit], style.DEPTH_SCALE, limits, "Depth (mm)")
    date = series.dates[visit]
    title = f"Visit {visit + 1}" if pd.isna(date) else f"Visit {visit + 1}, {date:%Y-%m-%d}"
    return View(title, series.eye, [trace, _outline(change)])


def rate_view(change: Change) -> View:
    """The map of the rate, with the significant change ringed."""
    rate = MICRONS * change.rate
    limit = _round_limit(rate[change.series.near_disc], LEAST_RATE_SCALE)
    trace = _image(change, rate, style.DIVERGING_SCALE, (-limit, limit), "Deepening (µm a year)")
    trace["colorbar"]["tickformat"] = ".0f"
    title = "Rate, not tested" if np.isnan(change.p_value) else f"Rate, p = {change.p_value:.3f}"
    ring = boundary(change.significant, change.x[0], change.y[:, 0], "significant", width=1.5)
    return View(title, change.series.eye, [trace, _outline(change), ring])


def marked(view: View, x: float, y: float) -> View:
    """The view with a ring about one point."""
    look = {"size": 11, "symbol": "circle-open", "line": {"width": 2.5}}
    return View(view.title, view.eye, [*view.traces, points([x], [y], "point", "#FF00C8", **look)])


def plot_trend(values: pd.Series, unit: str, title: str = "", height: int = 300) -> go.Figure:
    """One eye's values against their dates, with the line through its visits.

    Parameters
    ----------
    values : Series
        Indexed by date; several may share one.
    unit : str
    title : str
    height : int
        In pixels.

    Returns
    -------
    plotly.graph_objects.Figure
        Its title gives the rate, with the 95% interval if there are three visits.

    Examples
    --------
    >>> rim = pd.Series([1.3, 1.2], pd.to_datetime(["2020-01-01", "2022-01-01"]))
    >>> plot_trend(rim, "mm²").layout.title.text
    '−0.05 mm² a year'
    """
    values = values.dropna()
    visits = pd.DataFrame({"patient": "", "eye": "", "date": values.index})
    trend = eye_trends(pd.Series(values.to_numpy(float), name="value"), visits).dropna(
        subset="rate"
    )
    dated = values.index.notna().all()
    x = values.index if dated else np.arange(len(values)) + 1
    traces: list[Trace] = [
        {"x": x, "y": values.to_numpy(), "mode": "markers", "name": "scans", "marker": {"size": 8}}
    ]
    lines = [style.text(title)] if title else []
    for line in trend.itertuples():
        ends = pd.DatetimeIndex([values.index.min(), values.index.max()]).normalize()
        fitted = line.baseline + line.rate * np.asarray((ends - ends[0]) / YEAR)
        traces.append(style.guide(ends, fitted, color=style.INK, dash="solid"))
        rate = f"{line.rate:+.3g} {style.text(unit)} a year"
        if not np.isnan(line.low):
            rate += f" ({line.low:+.3g} to {line.high:+.3g})"
        lines.append(rate.replace("-", "−"))
    return style.figure(
        "",
        traces,
        height=height,
        showlegend=False,
        xaxis={"title": {"text": "Date" if dated else "Scan"}},
        yaxis={"title": {"text": style.text(unit)}},
    ).update_layout(title={"text": "<br>".join(lines), "font": {"size": 13}})


def plot_sector_trend(change: Change, height: int = 300) -> go.Figure:
    """The mean deepening of the sector that deepens fastest, scan by scan."""
    series, sector = change.series, change.row["fastest_sector"] or "disc"
    values = MICRONS * series.deepening[sector].set_axis(series.dates[series.visit_of_scan])
    title = f"Deepening, {SECTOR_NAMES[sector]} sector" if sector != "disc" else "Deepening"
    return plot_trend(values, "µm", title, height)


def plot_rates(table: pd.DataFrame) -> go.Figure:
    """Each tested eye's fastest rate against its p-value, from `FollowUp.table`."""
    traces = []
    for name, flagged, colour in [("Not flagged", False, style.MUTED), ("Flagged", True, FLAGGED)]:
        eyes = table[table["flagged"].eq(flagged).fillna(False)]
        trace: dict[str, Any] = {
            "x": MICRONS * eyes["fastest_rate"].to_numpy(float),
            "y": eyes["p_value"].to_numpy(float),
            "text": [style.text(id) for id in eyes.index],
            "hovertemplate": "%{text}: %{x:.0f} µm a year, p = %{y:.3f}<extra></extra>",
        }
        look = {"color": colour, "size": 8, "opacity": 0.75}
        traces.append(trace | {"name": name, "mode": "markers", "marker": look})
    figure = style.figure(
        "Every eye that was tested",
        traces,
        height=340,
        xaxis={"title": {"text": "Deepening of the fastest sector (µm a year)"}},
        yaxis={"title": {"text": "p-value"}, "type": "log", "tickvals": [0.001, 0.01, LEVEL, 1]},
    )
    return figure.add_hline(LEVEL, line=style.GUIDE)


def _window(change: Change) -> tuple[Array, ...]:
    frame, centre = change.series.frame, change.series.centre
    return np.ix_(
        np.abs(frame.y - centre.imag) < SHOWN_MM, np.abs(frame.x - centre.real) < SHOWN_MM
    )


def _image(change: Change, values: Array, scale: str, limits: Any, key: str) -> Trace:
    window = _window(change)
    return image(values[window], change.x[window][0], change.y[window][:, 0], scale, limits, key)


def _round_limit(values: Array, least: float) -> float:
    return float(max(least, np.ceil(value_range(np.abs(values))[1] / 10) * 10))


def _outline(change: Change) -> Trace:
    return curve(change.series.outline, "outline", style.ACCENT, dash="dot", width=1.5)
