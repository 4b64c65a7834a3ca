"""The second paper's figures: how SAS sees a cohort, and one eye's abnormality map."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from PIL import Image

from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.cohort.scans import Scans, as_scans
from onh_toolkit.eye import channels
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.plots import reference, style
from onh_toolkit.plots.eye import SIDE_NAMES, View, eye_figure, image
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.images import Prepared, prepare
from onh_toolkit.sas.packet import Packet, histogram_entropy, square
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.sas.training import entropy

FIRST, SECOND = {"title": "First feature"}, {"title": "Second feature"}
UNMARKED = {"showticklabels": False, "ticks": "", "showgrid": False}


def channel_name(channel: str) -> str:
    """Give a channel's name for people."""
    return channels.channel(channel).label


def map_view(
    path: HealthyPath, eye: str, channel: str = "depth", step: int = -1, pixels: int = 256
) -> View:
    """Give a channel's map at a step, with its marks, as one view of a figure."""
    title = "Abnormality map" if channel == "depth" else channel_name(channel)
    return View(title, eye, reference.map_traces(path, channel, path.map(channel, step), pixels))


def abnormality_views(path: HealthyPath, eye: str, channel: str, step: int = -1) -> list[View]:
    """Give the topography, any reflectance, and a channel's map."""
    x, y, images = path.eye.x, path.eye.y, path.eye.images
    depth = np.where(path.eye.measured, images["depth"], np.nan)
    views = [View("Topography", eye, [image(depth, x, y, key=style.DEPTH)])]
    if "reflectance" in images:
        light = image(images["reflectance"], x, y, style.LIGHT_SCALE)
        views.append(View("Reflectance", eye, [light]))
    return [*views, map_view(path, eye, channel, step)]


def plot_abnormality(
    path: HealthyPath, scan: Scan, channel: str = "depth", step: int = -1, side: int = 260
) -> go.Figure:
    """Draw topography, reflectance and the abnormality map side by side, with the score.

    Parameters
    ----------
    path : HealthyPath
    scan : Scan
        The eye that the path starts from.
    channel : str, default "depth"
    step : int, default -1
        Compare the eye with this step of the path.
    side : int, default 260
        Each picture's height in pixels.

    Returns
    -------
    plotly.graph_objects.Figure
        Outlines mark the map beyond the 5% (dotted) and 1% (solid) limits of healthy eyes.
    """
    title = (
        f"{SIDE_NAMES[scan.eye].capitalize()}: SAS {path.scores[0]:.2f}, "
        f"against a {path.reference_name} with SAS {path.scores[step]:.2f}"
    )
    return eye_figure(abnormality_views(path, scan.eye, channel, step), side=side, title=title)


def plot_maps(path: HealthyPath, scan: Scan, step: int = -1) -> go.Figure:
    """Draw the map of every channel that the score uses. The arguments are `plot_abnormality`'s."""
    views = [map_view(path, scan.eye, channel, step) for channel in path.channels]
    return eye_figure(views, columns=min(len(views), 3), side=220)


def plot_packet_tree(model: SASClassifier, scans: Scans, channel: str = "depth") -> go.Figure:
    """Draw the packet's tree, with each node's mean entropy in up to 50 of the scans.

    Parameters
    ----------
    model : SASClassifier
        Trained.
    scans : Cohort or sequence of Scan
    channel : str, default "depth"

    Returns
    -------
    plotly.graph_objects.Figure
    """
    packet = model.bases_[channel].packet
    eyes = _sample(model, scans, 50).values()
    images = np.array([eye.images[channel] for eye in eyes if channel in eye.images])
    cost_of = histogram_entropy if model.as_published else entropy
    costs, places, lines = {"": cost_of(images).mean()}, {"": 0.0}, []
    for count, parent in enumerate(packet.splits, 1):
        coefficients = Packet(packet.wavelet, packet.size, packet.splits[:count]).transform(images)
        for offset, letter in enumerate("ahvd"):
            node = parent + letter
            costs[node] = cost_of(coefficients[square(node, packet.size)]).mean()
            places[node] = places[parent] + (offset - 1.5) / 4 ** len(parent.lstrip("a"))
            lines += [(places[parent], len(parent)), (places[node], len(node)), (None, None)]
    x, y = list(places.values()), [len(node) for node in places]
    nodes = style.dots(x, y, colour=style.GRID, size=44, line={"color": style.MUTED, "width": 1})
    texts = [f"{node[-1:].upper() or 'image'}<br>{cost:.1f}" for node, cost in costs.items()]
    nodes |= {"mode": "markers+text", "text": texts, "textfont": {"size": 11}, "hoverinfo": "text"}
    key = "A approximation; H, V, D horizontal, vertical and diagonal details"
    return style.figure(
        f"{channel_name(channel)}: the {packet.wavelet} packet, with each node's entropy (nats)",
        [style.guide(*zip(*lines, strict=True), dash="solid"), nodes],
        xaxis=UNMARKED | {"title": key},
        yaxis={"title": "Level", "autorange": "reversed", "dtick": 1},
        showlegend=False,
        height=480,
    )


def plot_selection(model: SASClassifier, channel: str = "depth") -> go.Figure:
    """Draw how many training images mark each coefficient as large, and which are kept.

    Parameters
    ----------
    model : SASClassifier
        Trained.
    channel : str, default "depth"

    Returns
    -------
    plotly.graph_objects.Figure
    """
    basis = model.bases_[channel]
    size = basis.packet.size
    kept = np.isin(np.arange(size * size), basis.kept).reshape(size, size).astype(np.uint8)
    counts = {"z": basis.counts.astype(np.uint16), "colorscale": style.HEAT_SCALE}
    counts["colorbar"] = {"title": "Images", "x": 0.45, "thickness": 10}
    chosen = {"z": kept, "colorscale": [(0, style.GRID), (1, style.INK)], "showscale": False}
    left = {"domain": [0, 0.44], "title": "Images in which each is large"}
    right = {"domain": [0.56, 1], "title": f"The {len(basis.kept):,} that are kept"}
    across = UNMARKED | {"constrain": "domain"}
    down = across | {"autorange": "reversed"}
    plots = [
        style.Axes([{"type": "heatmap", **values}], across | place, down, equal_scales=True)
        for values, place in [(counts, left), (chosen, right)]
    ]
    title = f"{channel_name(channel)}: wavelet coefficients, coarsest at the top left"
    fig = style.subplots(title, plots)
    for name in basis.packet.leaves:
        _, rows, columns = square(name, size)
        box = np.array([columns.start, columns.stop, rows.start, rows.stop]) - 0.5
        edges = dict(zip(("x0", "x1", "y0", "y1"), box, strict=True))
        for n in ("", "2"):
            fig.add_shape(**edges, xref=f"x{n}", yref=f"y{n}", line=style.GUIDE, opacity=1)
    return fig


def plot_thumbnails(model: SASClassifier, scans: Scans, cells: int = 9) -> go.Figure:
    """Draw the first two features, with one eye's topography, as a right eye, in each cell.

    Parameters
    ----------
    model : SASClassifier
        Trained.
    scans : Cohort or sequence of Scan
    cells : int, default 9
        Along each axis.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    lazy = as_scans(scans)[:: len(as_scans(scans)) // 400 + 1]
    features = model.transform(lazy).to_numpy()[:, :2]
    rows = np.flatnonzero(np.isfinite(features[:, 0]))
    cell = np.ptp(features[rows], axis=0) / cells
    offsets = features[rows] / cell - np.round(features[rows] / cell)
    shown: list[int] = []
    for row in rows[np.argsort(np.abs(offsets).max(axis=1))]:
        if not shown or np.abs((features[shown] - features[row]) / cell).max(axis=1).min() > 0.8:
            shown.append(row)
    depths = [eye.images["depth"] for eye in _sample(model, lazy[shown], len(shown)).values()]
    limits = np.percentile(depths, [0.5, 99.5])
    place = {"xref": "x", "yref": "y", "xanchor": "center", "yanchor": "middle"}
    place |= {"sizex": 0.8 * cell[0], "sizey": 0.8 * cell[1]}
    thumbnails = [
        place | {"source": _thumbnail(np.interp(depth, limits, [255, 0])), "x": x, "y": y}
        for depth, (x, y) in zip(depths, features[shown], strict=True)
    ]
    dots = style.dots(features[:, 0], features[:, 1], colour=style.MUTED, size=4)
    title = "Topography across the first two features (dark is deep; nasal is to the right)"
    return style.figure(title, [dots], images=thumbnails, height=620, xaxis=FIRST, yaxis=SECOND)


def feature_traces(
    features: Array, labels: ArrayLike, ids: Sequence[str] | None = None
) -> list[style.Trace]:
    """Make dots of the first two features of each group's eyes, with any ids as `customdata`."""
    traces = []
    for label, group in GROUPS.items():
        if len(rows := np.flatnonzero(np.asarray(labels) == label)):
            x, y = features[rows, :2].T
            dots = style.dots(x, y, group, style.GROUP_COLOURS[group], size=6, opacity=0.7)
            if ids is not None:
                dots |= style.ids(np.asarray(ids)[rows].tolist()) | {"hoverinfo": "text"}
            traces.append(dots | {"legendgroup": group})
    return traces


def plot_features(model: SASClassifier, path: HealthyPath | None = None) -> go.Figure:
    """Draw the training eyes' first two features by diagnosis, with histograms, and any path.

    Parameters
    ----------
    model : SASClassifier
        Trained.
    path : HealthyPath, optional

    Returns
    -------
    plotly.graph_objects.Figure
    """
    traces = feature_traces(model.reduction_.training_features, model.labels_)
    for dots in list(traces):
        bars = {"type": "histogram", "marker": {"color": dots["marker"]["color"]}, "opacity": 0.55}
        bars |= {"histnorm": "percent", "showlegend": False, "legendgroup": dots["name"]}
        traces.append(bars | {"x": dots["x"], "yaxis": "y2", "bingroup": "x", "nbinsx": 30})
        traces.append(bars | {"y": dots["y"], "xaxis": "x2", "bingroup": "y", "nbinsy": 30})
    if path is not None:
        x, y = path.features[:, :2].T
        steps = style.dots(x, y, "one eye's path to health", size=[12] + [4] * (len(x) - 1))
        traces.append(steps | {"mode": "lines+markers"})
    main, margin = {"domain": [0, 0.82]}, {"domain": [0.84, 1], "visible": False}
    axes = {"xaxis": main | FIRST, "yaxis": main | SECOND, "xaxis2": margin, "yaxis2": margin}
    title = "The training eyes' first two features"
    return style.figure(title, traces, barmode="overlay", height=540, **axes)


def _sample(model: SASClassifier, scans: Scans, most: int) -> dict[int, Prepared]:
    scans = as_scans(scans)
    records = scans[:: -(-len(scans) // most)].records(partial(prepare, grid=model.grid_))
    return {row: eye for row, (_, [eye]) in enumerate(records) if isinstance(eye, Prepared)}


def _thumbnail(grey: Array) -> Image.Image:
    return Image.fromarray(grey.astype(np.uint8)).reduce(max(1, len(grey) // 48))
