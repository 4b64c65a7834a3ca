"""An eye over time: its visits, its map of change, and any series with its line."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.change.detection import LEVEL, Change
from onh_toolkit.change.frame import nan_mean
from onh_toolkit.cohort.dates import BASELINE, EXCEL_DAY_ZERO, YEAR, day_name
from onh_toolkit.eye.measures import SECTOR_NAMES
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import eye, style
from onh_toolkit.stats.trends import eye_trends

LEAST_RATE_SCALE = 20.0  # µm a year: on a finer scale a stable eye's noise would look like loss
SHOWN_MM = 2.0  # from the disc's centre
FLAGGED, POINT = style.GROUP_COLOURS["glaucoma"], "#FF00C8"
VIEWS = {"depth": "Depth", "reflectance": "Reflectance", "difference": "Deepening since the first"}


def plot_change(change: Change, side: int = 260) -> go.Figure:
    """Draw an eye's first and last visit, registered, and its rate of change.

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
    return eye.eye_figure(views, 3, side)


def visit_view(change: Change, visit: int, shown: str = "depth") -> eye.View:
    """Give a visit as one of `VIEWS`, on a scale that all the eye's visits share."""
    series = change.series
    window, x, y = _window(change)
    if shown == "reflectance":
        light = series.images[:, 1]
        limits = eye.value_range(light)
        trace = eye.image(light[visit][window], x, y, style.LIGHT_SCALE, limits, "Reflectance")
    elif shown == "difference":
        deeper = style.MICRONS * (series.depth - series.depth[0])
        limit = _round_limit(deeper[1:, series.near_disc], 5 * LEAST_RATE_SCALE)
        trace = eye.micron_map(deeper[visit][window], x, y, limit, "Deeper than at first (µm)")
    else:
        limits = eye.value_range(nan_mean(series.depth)[window])
        trace = eye.image(series.depth[visit][window], x, y, limits=limits, key=style.DEPTH)
    date = series.dates[visit]
    title = f"Visit {visit + 1}" if pd.isna(date) else f"Visit {visit + 1}, {day_name(date)}"
    return eye.View(title, series.eye, [trace, _outline(change)])


def rate_view(change: Change) -> eye.View:
    """Give the map of the rate, with the significant change ringed."""
    window, x, y = _window(change)
    rate = style.MICRONS * change.rate
    limit = _round_limit(rate[change.series.near_disc], LEAST_RATE_SCALE)
    trace = eye.micron_map(rate[window], x, y, limit, "Deepening (µm a year)")
    title = "Rate, not tested" if np.isnan(change.p_value) else f"Rate, p = {change.p_value:.3f}"
    ring = eye.boundary(change.significant, change.x[0], change.y[:, 0], "significant", width=1.5)
    return eye.View(title, change.series.eye, [trace, _outline(change), ring])


def marked(view: eye.View, x: float, y: float) -> eye.View:
    """Add a ring about one point to a view."""
    ring = eye.points([x], [y], "point", POINT, size=11, symbol="circle-open", line={"width": 2.5})
    return eye.View(view.title, view.eye, [*view.traces, ring])


def plot_trend(values: pd.Series, unit: str, title: str = "", height: int = 300) -> go.Figure:
    """Draw one eye's values against their dates, with the line through its visits.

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
    trend = eye_trends(pd.Series(values.to_numpy(float), name="value"), visits)
    x, axis = values.index, "Date"
    if x.isna().any():
        x, axis = pd.RangeIndex(len(x)) + 1, "Scan"
    elif x.min() < EXCEL_DAY_ZERO:
        x, axis = (x - BASELINE) / YEAR, "Years from baseline"
    traces = [style.dots(x, values.to_numpy(), "scans", style.PALETTE[0], size=8)]
    lines = [style.text(title)] if title else []
    for line in trend.dropna(subset="rate").itertuples():
        fitted = [line.baseline, line.baseline + line.rate * line.years]
        traces.append(style.guide([x.min(), x.max()], fitted, color=style.INK, dash="solid"))
        rate = f"{line.rate:+.3g} {style.text(unit)} a year"
        if not np.isnan(line.low):
            rate += f" ({line.low:+.3g} to {line.high:+.3g})"
        lines.append(rate.replace("-", "−"))
    heading = {"text": "<br>".join(lines), "font": {"size": 13}}
    axes = {"xaxis": {"title": axis}, "yaxis": {"title": style.text(unit)}}
    return style.figure("", traces, title=heading, height=height, showlegend=False, **axes)


def plot_sector_trend(change: Change, height: int = 300) -> go.Figure:
    """Draw the mean deepening of the sector that deepens fastest, scan by scan."""
    series, sector = change.series, change.row["fastest_sector"] or "disc"
    values = style.MICRONS * series.deepening[sector].set_axis(series.dates[series.visit_of_scan])
    title = f"Deepening, {SECTOR_NAMES[sector]} sector" if sector != "disc" else "Deepening"
    return plot_trend(values, "µm", title, height)


def plot_rates(table: pd.DataFrame) -> go.Figure:
    """Draw each tested eye's fastest rate against its p-value, from `FollowUp.table`."""
    traces = []
    for name, flagged, colour in [("Not flagged", False, style.MUTED), ("Flagged", True, FLAGGED)]:
        eyes = table[table["flagged"].eq(flagged).fillna(False)]
        rate, p = eyes[["fastest_rate", "p_value"]].to_numpy(float).T
        dots = style.dots(style.MICRONS * rate, p, name, colour, size=8, opacity=0.75)
        hover = "%{text}: %{x:.0f} µm a year, p = %{y:.3f}<extra></extra>"
        traces.append(dots | style.ids(eyes.index) | {"hovertemplate": hover})
    xaxis = {"title": "Deepening of the fastest sector (µm a year)"}
    yaxis = {"title": "p-value", "type": "log", "tickvals": [0.001, 0.01, LEVEL, 1]}
    figure = style.figure("Every eye that was tested", traces, height=340, xaxis=xaxis, yaxis=yaxis)
    return figure.add_hline(LEVEL, line=style.GUIDE)


def _window(change: Change) -> tuple[tuple[Array, ...], Array, Array]:
    """Give the index of the part of a map that is shown, and its x and y."""
    frame, centre = change.series.frame, change.series.centre
    rows, columns = abs(frame.y - centre.imag) < SHOWN_MM, abs(frame.x - centre.real) < SHOWN_MM
    return np.ix_(rows, columns), change.x[0, columns], change.y[rows, 0]


def _round_limit(values: Array, least: float) -> float:
    return float(max(least, np.ceil(eye.value_range(np.abs(values))[1] / 10) * 10))


def _outline(change: Change) -> style.Trace:
    return eye.curve(change.series.outline, "outline", dash="dot", width=1.5)
