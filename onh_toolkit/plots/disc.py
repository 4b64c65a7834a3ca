"""The disc's outline, its cup and rim, and the MRA-style grades, drawn on the eye."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from onh_toolkit.disc.stereometry import RAYS, SECTOR_RAYS, DiscSurface
from onh_toolkit.eye.finder import disc_images, find_outline
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.measures import SECTOR_NAMES
from onh_toolkit.eye.scan import SYNTHETIC, Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import eye, style
from onh_toolkit.published import GRADES

RIM_AND_CUP = [[0, style.PALETTE[4]], [1, style.ACCENT]]
MARKS = {0: "✓", 1: "!", 2: "✗"}  # so that no grade rests on colour alone
MARK_FONT = {"color": "white", "size": 18, "shadow": "0 0 3px black"}


def plot_disc(scan: Scan, grades: Mapping[str, Any] | None = None) -> go.Figure:
    """Draw the cup and the rim on the eye, and an MRA-style model's grades beside them.

    Parameters
    ----------
    scan : Scan
        With an outline or a disc that shows, or a `ScanError` is raised.
    grades : mapping, optional
        The eye's row of `MRAClassifier.score_table`.

    Returns
    -------
    plotly Figure

    Examples
    --------
    >>> from onh_toolkit.datasets.synthetic import synthetic_eye
    >>> figure = plot_disc(synthetic_eye()[0])
    """
    outline = find_outline(scan)
    views = [outline_view(scan, outline)]
    if grades is not None:
        views.append(grades_view(scan, grades, outline))
    figure = eye.eye_figure(views, side=340, title=scan.id)
    return style.mark_synthetic(figure, scan.modality == SYNTHETIC)


def outline_view(scan: Scan, outline: Array | None = None) -> eye.View:
    """Give an outline, by default `find_outline`'s, with its cup in orange and rim in blue."""
    disc, edge, background = _disc(scan, outline)
    x, y = (np.linspace(axis.min(), axis.max(), 120) for axis in edge.T)
    cupped = np.heaviside(disc.at(x, y), 0)
    tint = eye.image(cupped, x, y, RIM_AND_CUP, (0, 1)) | {"opacity": 0.3, "zsmooth": False}
    tint |= {"hoverinfo": "skip", "hovertemplate": None}
    areas = disc.parameters()
    title = f"Cup {areas['cup_area']:.2f} mm² (orange), rim {areas['rim_area']:.2f} mm² (blue)"
    return eye.View(title, scan.eye, [background, tint, eye.curve(edge, "outline", "white")])


def grades_view(scan: Scan, grades: Mapping[str, Any], outline: Array | None = None) -> eye.View:
    """Give each sector's grade, and the whole disc's in the middle, from a score table's row."""
    disc, edge, background = _disc(scan, outline)
    centre = np.array([disc.centre.real, disc.centre.imag])
    regions = [("disc", "whole disc", centre + 0.3 * (edge - centre), centre)]
    for sector, inside in SECTOR_RAYS.items():
        rays = np.flatnonzero(inside & ~np.roll(inside, 1)) + np.arange(inside.sum() + 1)
        arc = edge[rays % len(edge)] - centre
        ring = centre + np.concatenate([arc, 0.4 * arc[::-1]])
        regions.append((sector, SECTOR_NAMES[sector], ring, centre + 0.7 * arc[len(arc) // 2]))
    traces = [background]
    for region, name, ring, (x, y) in regions:
        grade = grades[f"grade_{region}"]
        colour = style.GRADE_COLOURS.get(grade, style.MUTED)
        fill = {"fill": "toself", "fillcolor": style.translucent(colour, 0.35)}
        mark: style.Trace = {"mode": "text", "x": [x], "y": [y], "text": [MARKS.get(grade, "?")]}
        hover = f"{name.capitalize()}: {GRADES.get(grade, 'no grade')}<extra></extra>"
        mark |= {"type": "scatter", "textfont": MARK_FONT, "hovertemplate": hover}
        traces += [eye.curve(ring, name, colour) | fill, mark]
    return eye.View(f"MRA-style: {GRADES.get(grades['grade'], 'no grade')}", scan.eye, traces)


def disc_picture(scan: Scan, half_mm: float = np.inf) -> style.Trace:
    """Make the image in which the disc shows best, out to `half_mm` from mid-image."""
    images = disc_images(scan)
    values = images.mean(axis=0) if len(images) else -scan.depth
    x, y = (np.linspace(-1, 1, 128) * min(half_mm, np.abs(axis[0])) for axis in (scan.x, scan.y))
    values, measured = resample(scan, values, x, y, scan.pixel_mm / 2)
    return eye.image(np.where(measured, values, np.nan), x, y, style.LIGHT_SCALE)


def _disc(scan: Scan, outline: Array | None) -> tuple[DiscSurface, Array, style.Trace]:
    """Give the disc's surface, the (n, 2) points of its edge, and an image to draw them on."""
    disc = DiscSurface(scan, find_outline(scan) if outline is None else outline)
    points = disc.centre + RAYS * disc.radii
    edge = np.column_stack([points.real, points.imag])
    # The image's size is in whole mm, so that edits seldom move it.
    return disc, edge, disc_picture(scan, max(2, np.ceil(np.abs(edge).max() + 0.3)))
