"""The figures of a person's page, on scales that all their eyes share."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import attempt
from onh_toolkit.eye.finder import find_outline, rough_centre
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Outcome, Status
from onh_toolkit.oct.opening import DEGREES
from onh_toolkit.plots import bscan, eye, sas, style
from onh_toolkit.plots.disc import disc_picture
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import cut_window

FIELD_MM = 3.8
RIM_AXIS_MICRONS = 550
POLES = {"tickvals": [0, 90, 180, 270, 360], "ticktext": list("TSNIT"), "range": [0, 360]}


def disc_views(scan: Scan, fit: SurfaceFit, path: HealthyPath | None) -> list[eye.View]:
    """Give the depth with the fitted cup, beside the abnormality map or else the disc's picture."""
    part = cut_window(scan, rough_centre(scan), FIELD_MM, block=0)
    field = eye.field(*part.x_bounds, *part.y_bounds)
    ring = attempt(find_outline, scan)
    edge = eye.curve([] if isinstance(ring, Outcome) else ring, colour=bscan.OPENING, width=1.2)
    depth = style.MICRONS * (part.z - eye.value_range(part.z)[0])
    heights = eye.image(depth, part.x, part.y, key="Depth (µm)")
    heights["colorbar"]["tickformat"] = ".0f"
    at_half_depth = fit.model.cup_edge(fit.params) if fit.status == Status.OK else np.empty(0)
    cup = eye.curve(at_half_depth, colour="#ffffff", width=1.2)
    fitted = eye.View("Depth, and the fitted cup", scan.eye, [heights, edge, cup])
    if path is None:
        return [eye.View("The disc", scan.eye, [field, disc_picture(scan), edge]), fitted]
    return [fitted, sas.map_view(path, scan.eye)]


def share_scales(views: Sequence[eye.View]) -> None:
    """Give the images of one title the widest of their colour scales."""
    keyed = [(view.title, each) for view in views for each in view.traces if each.get("showscale")]
    for title, own in keyed:
        widest = max((each for name, each in keyed if name == title), key=itemgetter("zmax"))
        own |= {name: widest[name] for name in ("zmin", "zmax", "colorbar")}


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
