"""An eye beside its healthy reference: maps, a cross-section, a profile and the way down."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from scipy import ndimage

from onh_toolkit.eye import channels
from onh_toolkit.eye.channels import Kind
from onh_toolkit.eye.finder import OCT_SLABS
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import eye, style
from onh_toolkit.sas.reference import HealthyPath

# Clear at zero, so that the opacity follows the size of the difference.
MAP_SCALE = [
    (0, "rgba(86,180,233,0.9)"),
    (0.5, "rgba(86,180,233,0)"),
    (0.5, "rgba(240,228,66,0)"),
    (0.7, "rgba(240,200,40,0.65)"),
    (1, "rgba(213,50,0,0.95)"),
]
LEAST_MAP_LIMIT = {"mm": 0.25, "": 0.5}  # by unit: a healthy eye's faint map must look faint
MORE = {Kind.DEPTH: "Deeper", Kind.THICKNESS: "Thicker", Kind.BRIGHTNESS: "Brighter"}
MARKS: dict[str, Any] = {"5%": {"width": 1.2, "dash": "dot"}, "1%": {"width": 2, "dash": "solid"}}
EYE_COLOUR, REFERENCE_COLOUR = style.GROUP_COLOURS["glaucoma"], style.GROUP_COLOURS["normal"]
LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 11}}


def plot_reference(
    path: HealthyPath,
    channel: str = "depth",
    step: int = 0,
    angle: float | None = None,
    side: int = 240,
) -> go.Figure:
    """Draw an eye, its reference, and the first less the second.

    Parameters
    ----------
    path : HealthyPath
    channel : str, default "depth"
    step : int, default 0
        Show the eye as it is this far along the path. Every step has the same colour scales.
    angle : float, optional
        Draw the line of `plot_section` at this angle.
    side : int, default 240
        Each picture's height in pixels.

    Returns
    -------
    plotly.graph_objects.Figure
        Outlines mark the map beyond the 5% (dotted) and 1% (solid) limits of healthy eyes.
    """
    return eye.eye_figure(reference_views(path, channel, step, angle), side=side)


def reference_views(
    path: HealthyPath, channel: str, step: int, angle: float | None
) -> list[eye.View]:
    x, y, about = path.eye.x, path.eye.y, channels.channel(channel)
    own, now, reference = (image_at(path, channel, at) for at in (0, step, -1))
    scale = style.LIGHT_SCALE if about.kind is Kind.BRIGHTNESS else style.DEPTH_SCALE
    limits = eye.value_range(np.array([own, reference]))
    line = []
    if angle is not None:
        ends = _section_points(path, angle, np.array([-1, 1]) * path.grid.axis[-1])
        line = [eye.curve(np.transpose(ends), "section", "#ffffff", width=1, dash="dash")]
    now_image, reference_image = (  # on one scale, so one colour bar serves both
        eye.image(np.where(path.eye.measured, image, np.nan), x, y, scale, limits, title, 128)
        for image, title in ((now, _key(about)), (reference, ""))
    )
    return [
        eye.View(f"Step {step}" if step else "This eye", path.side, [now_image, *line]),
        eye.View(path.reference_name.capitalize(), path.side, [reference_image, *line]),
        eye.View("Difference", path.side, map_traces(path, channel, now - reference, 64)),
    ]


def map_traces(path: HealthyPath, channel: str, values: Array, pixels: int) -> list[eye.Trace]:
    """Lay part of a channel's map over the reflectance or depth, on the whole map's scale."""
    x, y, images = path.eye.x, path.eye.y, path.eye.images
    least = LEAST_MAP_LIMIT[channels.channel(channel).unit]
    limit = max(least, float(np.abs(path.map(channel)).max()))
    values = np.where(path.eye.measured, values, np.nan)
    is_oct = OCT_SLABS[0] in images  # whose reflectance is speckle, in which no disc shows
    under = -images["depth"] if is_oct else images.get("reflectance", -images["depth"])
    traces = [
        eye.image(under, x, y, style.LIGHT_SCALE, pixels=pixels) | {"opacity": 0.6},
        eye.image(values, x, y, MAP_SCALE, (-limit, limit), _map_key(path, channel), pixels),
    ]
    marks = path.marks(channel)
    for level, (chance, line) in enumerate(MARKS.items()):
        traces.append(eye.boundary(marks > level, x, y, f"beyond the {chance} limit", **line))
    return traces


def plot_section(
    path: HealthyPath, angle: float = 90, channel: str = "depth", step: int = 0
) -> go.Figure:
    """Draw a cut through the centre of the disc, in the eye and in its reference.

    Parameters
    ----------
    path : HealthyPath
    angle : float, default 90
        Where the cut points, in degrees from temporal (0) through superior (90).
    channel : str, default "depth"
    step : int, default 0
        A step between the ends of the path is drawn as a third line.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    along, about = path.grid.axis, channels.channel(channel)
    x, y = _section_points(path, angle, along)
    pixels = np.array([path.eye.y[0] - y, x - path.eye.x[0]]) / (along[1] - along[0])
    images = np.array([image_at(path, channel, at) for at in (0, -1, step)])
    measured = ndimage.map_coordinates(path.eye.measured, pixels, order=0, mode="nearest")
    own, reference, now = (
        np.where(measured, ndimage.map_coordinates(image, pixels, mode="nearest"), np.nan)
        for image in images
    )
    between = {"fill": "tonexty", "fillcolor": style.translucent(EYE_COLOUR)}
    traces = [
        style.line(along, own, "this eye", EYE_COLOUR),
        style.line(along, reference, path.reference_name, REFERENCE_COLOUR) | between,
        style.guide(along, now, color=style.INK) | {"name": "step", "visible": step != 0},
    ]
    low, high = images[:2].min(), images[:2].max()  # of the whole images: turning keeps the scale
    span = [low - (high - low) / 20, high + (high - low) / 20]
    xaxis = {"title": eye.cut_title(angle)}
    yaxis = {"title": _key(about), "range": span[::-1] if about.kind is Kind.DEPTH else span}
    return style.figure("Cross-section", traces, xaxis=xaxis, yaxis=yaxis, legend=LEGEND)


def plot_profile(path: HealthyPath, by: str = "hour", channel: str = "depth") -> go.Figure:
    """Draw the map's mean round the disc, against the limits of healthy eyes.

    Parameters
    ----------
    path : HealthyPath
    by : {"hour", "sector"}, default "hour"
    channel : str, default "depth"

    Returns
    -------
    plotly.graph_objects.Figure
    """
    table = path.profile(by, channel)
    names = [style.CLOCK_POLES.get(name, str(name)) for name in table.index]
    colours = np.array([style.MUTED, style.ACCENT, EYE_COLOUR])[table["mark"]]
    bars = {"type": "bar", "x": names, "y": table["departure"].to_numpy(), "showlegend": False}
    traces = [bars | {"marker": {"color": colours}, "hovertemplate": "%{y:.3f}<extra></extra>"}]
    signs = {Kind.DEPTH: [1], Kind.THICKNESS: [-1]}.get(channels.channel(channel).kind, [1, -1])
    for (chance, line), column in zip(MARKS.items(), ("limit_5", "limit_1"), strict=True):
        for sign in signs if table[column].notna().all() else []:
            limit = style.line(names, sign * table[column].to_numpy(), f"{chance} limit", **line)
            traces.append(limit | {"showlegend": sign == signs[0]})
    across = "Clock hour, as in a right eye" if by == "hour" else "Sector"
    return style.figure(
        "Round the disc",
        traces,
        xaxis={"title": across, "type": "category", "showgrid": False, "tickangle": 0},
        yaxis={"title": _map_key(path, channel), "zeroline": True},
        legend=LEGEND,
    )


def image_at(path: HealthyPath, channel: str, step: int) -> Array:
    """Give a channel at a step. Depth is without its tilt, which would hide the change."""
    return path.eye.image(channel, path.channels) - np.nan_to_num(path.map(channel, step))


def _key(about: channels.Channel) -> str:
    return f"{about.label} ({about.unit or 'share of the mean'})"


def _map_key(path: HealthyPath, channel: str) -> str:
    about = channels.channel(channel)
    return f"{MORE[about.kind]} than {path.reference_name.split()[0]} ({about.unit or 'share'})"


def _section_points(path: HealthyPath, angle: float, along: Array) -> tuple[Array, Array]:
    turn = np.radians(angle)
    return path.eye.x.mean() - along * np.cos(turn), path.eye.y.mean() + along * np.sin(turn)
