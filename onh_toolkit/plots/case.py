"""One eye in its cohort: where it stands, what drove its score, and the eyes most like it."""

from contextlib import suppress

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import rough_centre
from onh_toolkit.plots import eye, sas, style
from onh_toolkit.plots.groups import MAX_POINTS
from onh_toolkit.published import GROUPS, label
from onh_toolkit.stats.eyes import MAX_CATEGORIES, numbers
from onh_toolkit.surface.window import cut_window

MAX_SHARES = 8
MAX_SVG_POINTS = 2000  # more are drawn by WebGL


def plot_standing(eyes: pd.DataFrame, column: str, id: str | None = None) -> go.Figure:
    """Draw a column's distribution in each group, with a dot for each eye and a ring on one."""
    values = numbers(eyes, [column])[column].dropna()
    codes = eyes["label"][values.index]
    groups = {code: group for code, group in GROUPS.items() if codes.eq(code).any()}
    # The golden ratio spreads the dots evenly, and the same way each time.
    across = codes.map({code: n for n, code in enumerate(groups)})
    across = across + 0.4 * (np.arange(len(values)) * 0.618034 % 1 - 0.5)
    traces = []
    for place, (code, group) in enumerate(groups.items()):
        part, colour = values[codes == code].sort_values(), style.GROUP_COLOURS[group]
        ranks = np.linspace(0, len(part) - 1, min(len(part), MAX_POINTS // 3))
        shown = part.iloc[ranks.round().astype(int)]  # evenly by rank, so both extremes stay
        x, y = across[shown.index].to_numpy(), shown.to_numpy()
        violin = {"type": "violin", "x0": place, "y": y, "width": 0.9, "points": False}
        look = {"line": {"color": colour, "width": 1}, "fillcolor": style.translucent(colour, 0.12)}
        traces.append(violin | look | {"meanline": {"visible": True}, "hoverinfo": "skip"})
        dots = style.dots(x, y, group, colour, size=5, opacity=0.75) | style.ids(shown.index)
        traces.append(dots | {"hovertemplate": "%{text}: %{y:.3g}<extra></extra>"})
    if id in values.index:
        traces.append(ring(across[id], values[id]))
    xaxis = style.ticks(f"{group} ({codes.eq(code).sum()})" for code, group in groups.items())
    yaxis = {"title": style.text(label(column))}
    return style.figure("Each eye, by group", traces, showlegend=False, xaxis=xaxis, yaxis=yaxis)


def plot_cohort_map(x: pd.Series, y: pd.Series, colour: pd.Series, chosen: pd.Series) -> go.Figure:
    """Draw a dot for each eye, from Series that share their ids and are named for people.

    If any eyes are `chosen`, the others are faint.
    """
    is_scale = colour.nunique() > MAX_CATEGORIES
    levels = colour.astype(str).mask(is_scale | colour.isna(), "not known")
    levels = levels.mask(is_scale & colour.notna(), "")
    colours, traces = style.method_colours(sorted(levels.unique())) | style.GROUP_COLOURS, []
    for level, own in colour.groupby(levels):
        ids = own.index
        dots = style.dots(x[ids], y[ids], level, colours[level], size=6, opacity=0.8)
        if is_scale and not level:  # many different words get colours too, but no key
            is_number = pd.api.types.is_numeric_dtype(own)
            shades = {"color": own if is_number else pd.factorize(own)[0], "showscale": is_number}
            dots["marker"] |= shades | {"colorscale": "Viridis", "colorbar": {"thickness": 8}}
        dots |= {"customdata": ids.to_numpy(), "hovertext": ids.map(style.text).to_numpy()}
        dots |= {"type": "scattergl" if len(x) > MAX_SVG_POINTS else "scatter"}
        dots |= {"selectedpoints": np.flatnonzero(chosen[ids]) if chosen.any() else None}
        traces.append(dots | {"hoverinfo": "text", "showlegend": bool(level)})
    axes = {"xaxis_title": style.text(x.name), "yaxis_title": style.text(y.name)}
    return style.figure("", traces, dragmode="lasso", legend=style.HORIZONTAL | {"y": 1.1}, **axes)


def ring(x: float, y: float) -> style.Trace:
    """Make the mark of the selected eye in a scatter."""
    look = {"symbol": "circle-open", "size": 14, "line": {"width": 2.5}}
    return eye.points([x], [y], "selected", style.INK, **look)


def plot_others(cohort: Cohort, others: pd.DataFrame) -> go.Figure:
    """Draw the cups of a few eyes, from a table by id with role, diagnosis and perhaps score.

    They share one scale, from each eye's highest point. Each is named by its row's position.
    """
    scans = {}
    for position, id in enumerate(others.index):
        with suppress(ScanError):
            scans[position] = cohort.scan(id)
    parts = {position: cut_window(scan, rough_centre(scan)) for position, scan in scans.items()}
    ranges = {position: eye.value_range(part.z) for position, part in parts.items()}
    limits = 0, max((high - low for low, high in ranges.values()), default=1)
    views: list[eye.View] = []
    for position, scan in scans.items():
        row, part = others.iloc[position], parts[position]
        key = "" if views else "Depth (mm), all"
        picture = eye.image(part.z - ranges[position][0], part.x, part.y, limits=limits, key=key)
        picture |= {"name": str(position), "hovertemplate": f"{style.text(scan.id)}<extra></extra>"}
        score = f" {row['score']:.2f}" if pd.notna(row.get("score")) else ""
        views.append(eye.View(f"{row['role']}: {row['diagnosis']}{score}", scan.eye, [picture]))
    return eye.eye_figure(views, columns=3, side=105, title="Click an eye to open it")


def plot_shares(shares: pd.Series, values: pd.DataFrame | None = None) -> go.Figure:
    """Draw one eye's row of a classifier's `explain`, largest first.

    values: by feature, the eye's `own` and the median of `normal` eyes, to print beside them.
    """
    shares = shares[shares != 0].dropna().sort_values(key=abs, ascending=False)[:MAX_SHARES]
    known = {} if values is None else values.to_dict("index")
    names = [
        label(name) + " = {own:.3g}; normal {normal:.3g}".format(**known[name])
        if name in known
        else sas.channel_name(name)
        for name in shares.index
    ]
    colours = [style.GROUP_COLOURS["glaucoma" if share > 0 else "normal"] for share in shares]
    bars = style.bars(shares.to_numpy(), None, colour=colours) | style.HORIZONTAL
    above = {"xref": "paper", "x": 0, "yanchor": "bottom", "showarrow": False}
    above |= {"bgcolor": "white", "borderpad": 0}
    return style.figure(
        "What drove the score",
        [bars | {"width": 0.35, "offset": 0, "hovertemplate": "%{x:.2f}<extra></extra>"}],
        annotations=[above | {"y": row, "text": style.text(n)} for row, n in enumerate(names)],
        margin={"l": 8},
        xaxis={"title": "Log-odds: normal ↔ glaucoma", "zeroline": True, "showgrid": False},
        yaxis={"range": [len(names) - 0.4, -0.6], "visible": False},
    )
