"""Where the damage lies in a cohort: the groups' mean abnormality, mapped and round the disc."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.plots import eye, style
from onh_toolkit.plots.style import MICRONS
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.maps import GroupMaps

LEVEL = 0.05
KEY = "Deeper than healthy (µm)"


def plot_group_maps(maps: GroupMaps) -> go.Figure:
    """Each group's mean abnormality map, and their difference, as right eyes.

    Parameters
    ----------
    maps : GroupMaps
        From `Analysis.damage`.

    Returns
    -------
    plotly Figure
        A black line encloses the pixels where the groups differ, at a corrected p below 0.05.
    """
    images = {name: MICRONS * maps.image(name) for name in [*DIAGNOSES.values(), "difference"]}
    limit = max(10, np.ceil(np.abs(list(images.values())).max() / 10) * 10)
    views = []
    for name, values in images.items():
        key = "Deeper in glaucoma (µm)" if name == "difference" else KEY
        image = eye.image(values, maps.x, maps.y, style.DIVERGING_SCALE, (-limit, limit), key)
        image["colorbar"]["tickformat"] = ".0f"
        if name == "difference":
            ring = eye.boundary(maps.image("p_corrected") < LEVEL, maps.x, maps.y, width=1.2)
            views.append(eye.View("Difference", "OD", [image, ring]))
        else:
            people = maps.pixels[f"{name}_people"].iloc[0]
            views.append(eye.View(f"{name.capitalize()}, {people:,} people", "OD", [image]))
    return eye.eye_figure(views, title="Mean abnormality maps")


def plot_round_the_disc(maps: GroupMaps) -> go.Figure:
    """Each group's mean abnormality by sector and by clock hour, with 95% intervals.

    Parameters
    ----------
    maps : GroupMaps
        From `Analysis.damage`.

    Returns
    -------
    plotly Figure
        A star marks each place where the groups differ, at a corrected p below 0.05.
    """
    traces = [
        *_profile(maps.sectors, {"showlegend": False}),
        *_profile(maps.hours, {"xaxis": "x2", "yaxis": "y2"}),
    ]
    across = {"showgrid": False, "tickangle": 0}
    down = {"title": KEY, "zeroline": True, "zerolinecolor": style.MUTED, "rangemode": "tozero"}
    hours = [style.CLOCK_POLES.get(hour, str(hour)) for hour in maps.hours.index]
    return style.figure(
        "Mean abnormality round the disc",
        traces,
        height=360,
        xaxis=across | _ticks(list(maps.sectors.index)) | {"title": "Sector", "domain": [0, 0.3]},
        xaxis2=across
        | _ticks(hours)
        | {"title": "Clock hour, as in a right eye", "domain": [0.4, 1], "anchor": "y2"},
        yaxis=down,
        yaxis2=down | {"anchor": "x2", "matches": "y"},
    )


def _profile(table: pd.DataFrame, options: eye.Trace) -> list[eye.Trace]:
    places, traces = np.arange(len(table)), []
    for group in DIAGNOSES.values():
        mean, high = (MICRONS * table[group + end].to_numpy() for end in ("", "_high"))
        line = {"color": style.GROUP_COLOURS[group], "width": 1.5}
        error = {"array": high - mean, "width": 0, "thickness": 1.5}
        look = {"mode": "lines+markers", "line": line, "error_y": error, "yhoverformat": ".0f"}
        traces.append({"x": places, "y": mean, "name": group, "legendgroup": group, **look})
    marked = places[table["p_corrected"] < LEVEL]
    top = 1.12 * MICRONS * table[["normal_high", "glaucoma_high"]].max(axis=None)
    star = {"symbol": "asterisk-open", "color": style.INK, "size": 6}
    stars = {"x": marked, "y": np.full(len(marked), top), "mode": "markers", "marker": star}
    traces.append(stars | {"name": f"corrected p < {LEVEL}", "hoverinfo": "skip"})
    return [trace | options for trace in traces]


def _ticks(names: list[str]) -> eye.Trace:
    return {"tickvals": list(range(len(names))), "ticktext": names}
