"""Where the damage lies in a cohort: the groups' mean abnormality, mapped and round the disc."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.plots import eye, style
from onh_toolkit.plots.style import MICRONS, Axes, Trace
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.maps import Maps
from onh_toolkit.stats.patterns import Patterns

LEVEL = 0.05
KEY = "Deeper than healthy (µm)"


def plot_group_maps(maps: Maps) -> go.Figure:
    """Draw each group's mean abnormality map, and their difference, as right eyes.

    Parameters
    ----------
    maps : Maps
        From `Analysis.damage`.

    Returns
    -------
    plotly Figure
        A black line encloses the pixels where the groups differ, at a corrected p below 0.05.
    """
    images = {name: MICRONS * maps.image(name) for name in [*DIAGNOSES.values(), "difference"]}
    limit = max(10, np.ceil(np.abs(list(images.values())).max() / 10) * 10)
    views = []
    for group in DIAGNOSES.values():
        title = f"{group.capitalize()}, {maps.pixels[f'{group}_people'].iloc[0]:,} people"
        image = eye.micron_map(images[group], maps.x, maps.y, limit, KEY)
        views.append(eye.View(title, "OD", [image]))
    image = eye.micron_map(images["difference"], maps.x, maps.y, limit, "Deeper in glaucoma (µm)")
    ring = eye.boundary(maps.image("p_corrected") < LEVEL, maps.x, maps.y, width=1.2)
    views.append(eye.View("Difference", "OD", [image, ring]))
    return eye.eye_figure(views, title="Mean abnormality maps")


def plot_round_the_disc(maps: Maps) -> go.Figure:
    """Draw each group's mean abnormality by sector and by clock hour, with 95% intervals.

    Parameters
    ----------
    maps : Maps
        From `Analysis.damage`.

    Returns
    -------
    plotly Figure
        A star marks each place where the groups differ, at a corrected p below 0.05.
    """
    sectors = style.ticks(maps.sectors.index) | {"title": "Sector", "domain": [0, 0.3]}
    hours = style.ticks(style.CLOCK_POLES.get(hour, str(hour)) for hour in maps.hours.index)
    hours |= {"title": "Clock hour, as in a right eye", "domain": [0.4, 1]}
    down = {"title": KEY, "zeroline": True, "zerolinecolor": style.MUTED, "rangemode": "tozero"}
    plots = [
        Axes(_profile(maps.sectors, in_legend=False), sectors | {"tickangle": 0}, down),
        Axes(_profile(maps.hours), hours | {"tickangle": 0}, down | {"matches": "y"}),
    ]
    return style.subplots("Mean abnormality round the disc", plots, height=360)


def plot_patterns(patterns: Patterns) -> go.Figure:
    """Draw the patterns of damage as right eyes, each with its replication between halves."""
    images = [eye.image(image, patterns.x, patterns.y, "Reds") for image in patterns.maps]
    titles = [f"{n}: r {r:.2f}" for n, r in enumerate(patterns.replication, 1)]
    views = [eye.View(title, "OD", [image]) for title, image in zip(titles, images, strict=True)]
    heading = "Patterns of damage, and their r between halves of the people"
    return eye.eye_figure(views, side=90, title=heading, axes=False)


def _profile(table: pd.DataFrame, in_legend: bool = True) -> list[Trace]:
    places, traces = np.arange(len(table)), []
    for group in DIAGNOSES.values():
        mean, high = (MICRONS * table[group + end].to_numpy() for end in ("", "_high"))
        line = style.line(places, mean, group, style.GROUP_COLOURS[group], width=1.5)
        error = {"array": high - mean, "width": 0, "thickness": 1.5}
        look = {"mode": "lines+markers", "error_y": error, "yhoverformat": ".0f"}
        traces.append(line | look | {"legendgroup": group, "showlegend": in_legend})
    x = places[table["p_corrected"] < LEVEL]
    y = np.full(len(x), 1.12 * MICRONS * table[["normal_high", "glaucoma_high"]].max(axis=None))
    stars = style.dots(x, y, f"corrected p < {LEVEL}", symbol="asterisk-open", size=6)
    return [*traces, stars | {"hoverinfo": "skip", "showlegend": in_legend}]
