"""A cut through the B-scans with the surfaces drawn on it, and the profiles round the disc."""

from threading import Lock
from typing import Any

import cachetools
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cache import digest
from onh_toolkit.eye.finder import centroid
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.scan import SYNTHETIC, Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.eye.topography import SECTORS, Array
from onh_toolkit.oct.bscans import BScans, Cut
from onh_toolkit.oct.measures import layer_profiles
from onh_toolkit.oct.opening import DEGREES
from onh_toolkit.oct.rim import nearest_ilm, rim_ends, sample_known
from onh_toolkit.plots import disc, style
from onh_toolkit.plots.eye import IMAGE_AXIS, SIDE_NAMES, View, curve, cut_title, view_axes
from onh_toolkit.surface.result import SurfaceFit

COLUMNS = 400
NEAR_CENTRE_MM = 0.1
MARGIN_MM = (0.3, 0.45)  # shown over and under the surfaces
ILM, FIBRES, MEMBRANE, OPENING, MODEL = "#E69F00", "#009E73", "#56B4E9", "#D55E00", "#CC79A7"
EN_FACE_WIDTH, SECTION_WIDTH, HEIGHTS = [0, 0.3], [0.38, 1], [0.139, 0.922]  # shares of the figure
ALONE = {"height": 340, "margin": {"l": 50, "r": 8, "t": 28, "b": 76}}
WITH_EN_FACE = {"height": 364, "margin": {"l": 46, "r": 8, "t": 2, "b": 30, "autoexpand": False}}
RIM_AXIS_MICRONS = 550
POLES = {"tickvals": [0, 90, 180, 270, 360], "ticktext": list("TSNIT"), "range": [0, 360]}
LEGEND = style.LEGEND_BELOW | {"x": 1, "xanchor": "right"}


def plot_bscan(
    scan: Scan, cut: Cut | None = None, fit: SurfaceFit | None = None, en_face: bool = True
) -> go.Figure:
    """Draw a cut through the B-scans, with the surfaces, the opening and the fitted model.

    Parameters
    ----------
    scan : Scan
        Its file is read again for the B-scans. Without any, only the surfaces are drawn.
    cut : Cut, optional
        `Cut.row`, `Cut.column` or `Cut.radial`. By default, level through the disc's centre.
    fit : SurfaceFit, optional
        Its model is drawn over the window that it was fitted to.
    en_face : bool
        Whether to show, to the left, where the cut lies.

    Returns
    -------
    plotly Figure

    Examples
    --------
    >>> scan = Scan.from_arrays(np.zeros((64, 64)), (0.05, 0.05), "OD")
    >>> plot_bscan(scan, Cut.column(scan, 0.5), en_face=False).layout.xaxis.title.text
    'Inferior ↔ superior (mm)'
    """
    cut = cut or Cut.radial(scan, 0)
    distances = np.linspace(*cut.span, COLUMNS)
    points = cut.points(distances)
    surfaces = {"ilm": scan.depth, **scan.layers}
    depths = {name: sample_known(scan, image, points) for name, image in surfaces.items()}
    limits = _depth_limits(np.array(list(depths.values())))
    crossings, rim = _rim(scan, cut)
    if len(crossings) == 2:  # the membrane only spans the opening for the sake of the maps
        depths["bm"][(distances > crossings[0].real) & (distances < crossings[1].real)] = np.nan
    traces = [
        _section(scan, distances, points, limits),
        _line(distances, depths["ilm"], "ILM", ILM),
        _line(distances, depths.get("rnfl"), "Nerve fibre layer", FIBRES),
        _line(distances, depths.get("bm"), "Bruch's membrane", MEMBRANE),
        _line(distances, _model(fit, points), "Fitted model", MODEL, dash="dash", width=2),
        _line(rim.real, rim.imag, "Rim width", OPENING, width=2),
        _line(crossings.real, crossings.imag, "Opening", OPENING)
        | {"mode": "markers", "marker": {"color": OPENING, "size": 8, "line": {"width": 1}}},
    ]
    across = IMAGE_AXIS | _distance_axis(scan, cut)
    down = IMAGE_AXIS | {"range": limits[::-1], "title": style.DEPTH}
    plots, size = [], ALONE
    if en_face:
        plots, size = [view_axes(_en_face(scan, cut), EN_FACE_WIDTH, HEIGHTS)], WITH_EN_FACE
        across["domain"], down["domain"] = SECTION_WIDTH, HEIGHTS
    heading = f"{cut.title}, {SIDE_NAMES[scan.eye]}"
    plots.append(style.Axes(traces, across, down, heading, equal_scales=True))
    figure = style.subplots("", plots, showlegend=True, legend=LEGEND, font={"size": 11}, **size)
    return style.mark_synthetic(figure, scan.modality == SYNTHETIC)


def bscan_title(scan: Scan) -> str:
    """Name a cut and its colours, for a figure with no legend. Only what was found is named."""
    title = "B-scan" if scan.read_bscans else "Cross-section"
    if "bm" not in scan.layers:
        return f"{title}; Bruch's membrane was not found" if scan.read_bscans else title
    opening = "; no opening was found" if rim_ends(scan) is None else " and its opening (red)"
    return f"{title}, with Bruch's membrane (blue){opening}"


def cut_trace(cut: Cut) -> style.Trace:
    """Make the cut's line, to be drawn on an en-face `View`."""
    ends = cut.points(np.array(cut.span))
    return curve(np.column_stack([ends.real, ends.imag]), "cut", width=1.5)


def plot_profiles(scan: Scan) -> go.Figure:
    """Draw the rim width and the thicknesses round the disc, in the order that devices use.

    Parameters
    ----------
    scan : Scan
        With layers, or a `ScanError` is raised.

    Returns
    -------
    plotly Figure
    """
    profiles = style.MICRONS * layer_profiles(scan).dropna(axis=1, how="all")
    colours = {"mrw": OPENING, "rnfl": FIBRES, "retina": MEMBRANE}
    traces = [
        _line(profiles.index.to_numpy(), values, describe(name).label, colours[name], width=2)
        | {"hoverinfo": None, "hovertemplate": "%{y:.0f} µm at %{x:.0f}°"}
        for name, values in profiles.items()
    ]
    middles = {(low + (high - low) % 360 / 2) % 360: name for name, (low, high) in SECTORS.items()}
    middles[360] = "T"
    return style.figure(
        "Round the disc",
        traces,
        xaxis={"range": [0, 360], "tickvals": list(middles), "ticktext": list(middles.values())},
        yaxis={"title": "Width or thickness (µm)", "rangemode": "tozero"},
        legend={"orientation": "h", "y": -0.15},
        height=340,
    )


def plot_rim(widths: pd.Series, limits: pd.DataFrame | None) -> go.Figure:
    """Draw the rim width round the disc, over any `NormativeData.limits`, as devices do."""
    degrees = np.r_[DEGREES[-1] - 360, DEGREES, DEGREES[0] + 360]

    def round_disc(values: pd.Series) -> np.ndarray:
        return style.MICRONS * np.pad(values.to_numpy(float), 1, "wrap")

    traces = []
    if limits is not None:
        typical, borderline, outside = (round_disc(row) for _, row in limits.iterrows())
        tops = {2: outside, 1: borderline, 0: 2 * typical - borderline}
        for grade, top in tops.items():
            colour = style.translucent(style.GRADE_COLOURS[grade], 0.45)
            fill = {"fill": "tonexty", "fillcolor": colour}
            traces.append(style.line(degrees, top.clip(0), width=0) | fill | style.DECORATION)
    own = style.line(degrees, round_disc(widths), width=2)
    traces.append(own | {"hovertemplate": "%{y:.0f} µm<extra></extra>"})
    yaxis = {"title": "µm", "range": [0, max(RIM_AXIS_MICRONS, 1.05 * np.nanmax(own["y"]))]}
    return style.figure("", traces, xaxis=POLES, yaxis=yaxis, showlegend=False)


@cachetools.cached(cachetools.LRUCache(2), key=digest, lock=Lock())
def _bscans(scan: Scan) -> BScans | None:
    return scan.read_bscans and scan.read_bscans()


def _section(scan: Scan, distances: Array, points: Array, limits: list[float]) -> style.Trace:
    """Make the cut's image in bytes, which reach the browser four times as fast as floats."""
    trace = {"type": "heatmap", "colorscale": style.LIGHT_SCALE, "showscale": False, "x": distances}
    trace |= {"zmin": 0, "zmax": 255, "zsmooth": "fast"}
    trace |= {"hovertemplate": "%{y:.3f} mm deep at %{x:.2f} mm<extra></extra>"}
    if scan.read_bscans is None or (bscans := _bscans(scan)) is None:
        return trace | {"visible": False}
    depths, image = bscans.section(points)
    rows = (depths >= limits[0]) & (depths <= limits[1])
    seen = image[np.isfinite(image)]
    low, high = np.quantile(seen, [0.05, 0.998]) if seen.size else (0, 1)
    grey = np.nan_to_num(np.clip((image[rows] - low) / (high - low or 1), 0, 1))
    return trace | {"y": depths[rows], "z": (255 * grey).astype(np.uint8), "visible": True}


def _depth_limits(depths: Array) -> list[float]:
    known = depths[np.isfinite(depths)]
    if not known.size:
        return [0.0, 2.0]
    return [float(known.min() - MARGIN_MM[0]), float(known.max() + MARGIN_MM[1])]


def _rim(scan: Scan, cut: Cut) -> tuple[Array, Array]:
    """Find where the cut crosses the opening, and the rim widths, as distance + 1j * depth."""
    nothing = np.empty(0, complex)
    if (ends := rim_ends(scan)) is None:
        return nothing, nothing
    points, depths = ends
    turned = (points - cut.origin) / cut.direction
    aside, corners = turned.imag, turned.real + 1j * depths
    before = np.flatnonzero((aside < 0) != (np.roll(aside, -1) < 0))
    after = (before + 1) % len(aside)
    share = aside[before] / (aside[before] - aside[after])
    crossings = np.sort(corners[before] + share * (corners[after] - corners[before]))
    # The width is measured in planes through the centre, so no other cut shows it.
    off_centre = ((centroid(points)[0] - cut.origin) / cut.direction).imag
    if len(crossings) != 2 or abs(off_centre) > NEAR_CENTRE_MM:
        return crossings, nothing
    outward = np.array([-1, 1])
    reach = nearest_ilm(scan, cut.points(crossings.real), crossings.imag, outward * cut.direction)
    tips = crossings + outward * reach.real + 1j * reach.imag
    return crossings, np.array([crossings[0], tips[0], np.nan, crossings[1], tips[1]])


def _model(fit: SurfaceFit | None, points: Array) -> Array | None:
    if fit is None or fit.status == Status.FAILED or fit.window is None:
        return None
    x, y, window = points.real, points.imag, fit.surround or fit.window
    inside = (window.x.min() <= x) & (x <= window.x.max())
    inside &= (window.y.min() <= y) & (y <= window.y.max())
    return np.where(inside, fit.model.at(fit.params, x, y), np.nan)


def _line(x: Array, y: Array | None, name: str, colour: str, **line: Any) -> style.Trace:
    """Make a line, or an empty trace if it is absent, so that a panel redraws the same figure."""
    if y is None or not np.isfinite(y).any():
        x = y = np.empty(0)
    trace = style.line(x.astype(np.float32), np.asarray(y, np.float32), name, colour, width=1.2)
    trace["line"] |= line
    return trace | {"legendgroup": name, "showlegend": len(x) > 0, "hoverinfo": "skip"}


def _distance_axis(scan: Scan, cut: Cut) -> dict[str, Any]:
    """Give the axis along a cut: as the camera sees the eye, or upwards for an upright cut."""
    along, span = np.round(cut.direction, 9), list(cut.span)
    # Any slant at all is named as a diagonal.
    degrees = np.degrees(np.arctan2(np.sign(along.imag), -np.sign(along.real)))
    if scan.eye == "OS" and along.real:
        degrees, span = degrees + 180, span[::-1]
    return {"range": span, "title": cut_title(degrees)}


def _en_face(scan: Scan, cut: Cut) -> View:
    ends = rim_ends(scan)
    corners = np.empty((0, 2)) if ends is None else np.column_stack([ends[0].real, ends[0].imag])
    opening = curve(corners, "opening", OPENING, width=1.5)
    return View("Where the cut lies", scan.eye, [disc.disc_picture(scan), opening, cut_trace(cut)])
