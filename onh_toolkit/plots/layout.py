"""Any figure, laid out afresh for a given width and size of text.

Its plots are stacked if they do not fit side by side, long text is wrapped, and the legend and
colour bars get room of their own. The height is whatever that takes.
"""

from copy import deepcopy
from itertools import groupby

import numpy as np
import plotly.graph_objects as go

from onh_toolkit.plots import style
from onh_toolkit.plots.lettering import GAP, Lettering, Spec
from onh_toolkit.plots.subplots import BAR, COLOURED, Subplot, find_subplots

MIN_PLOT, MIN_BARE_PLOT, MIN_BESIDE_LEGEND = 9, 7, 33  # widths, in letters; bare has no axes
BOLD = 1.1  # how much wider bold letters are


def laid_out(figure: go.Figure | Spec, width: float, text_size: float) -> Spec:
    """Give a figure as a dict, `width` pixels wide, with all its text `text_size` pixels high."""
    spec = deepcopy(figure) if isinstance(figure, dict) else figure.to_dict()
    layout, text = spec["layout"], Lettering(text_size)
    layout.setdefault("font", {})
    text.apply(spec)
    subplots = find_subplots(spec)
    margin = {"t": 60, "b": 50} | layout.get("margin", {})
    former_height = layout.get("height", 450) - margin["t"] - margin["b"]
    headings = _headings(layout, text, width)
    beside, under = _legend(spec, text, width, may_be_beside=len(subplots) == 1)

    room, right = width - beside, 1.5 * text.size  # for the half of a last label that juts out
    corners, top = [], sum(text.height(note["text"]) + GAP for note in headings) + text.size / 2
    rows = _rows(subplots, text, room, right)
    columns = max(map(len, rows), default=1)
    lefts = [max(row[n].left for row in rows if n < len(row)) + 2 for n in range(columns)]
    spare = room - sum(lefts) - columns * right
    for row in rows:
        shares = np.array([each.extent("x") for each in row], float)
        shares /= shares.sum() * columns / len(row)
        for subplot, share in zip(row, shares, strict=True):
            subplot.resize(text, share * spare, former_height * subplot.extent("y"))
        for subplot in row:
            if not subplot.keeps_shape:
                subplot.height = max(each.height for each in row)
        top, x = top + max(each.above for each in row), 0.0
        for subplot, left in zip(row, lefts, strict=False):
            corners.append((x + left, top))
            x += left + subplot.width + right
        top += max(each.height + each.below for each in row) + text.size / 2

    layout |= {"width": width, "height": round(top + under + GAP), "autosize": False}
    if subplots:
        _place(layout, subplots, corners)
        _place_headings(layout, headings, text)
    return spec


def _rows(subplots: list[Subplot], text: Lettering, room: float, gap: float) -> list[list[Subplot]]:
    """Give the figure's own rows if they fit, and otherwise shorter ones."""
    for subplot in subplots:
        subplot.label_side(text, room)

    def fits(row: list[Subplot]) -> bool:
        shares = np.array([each.extent("x") for each in row])
        spare = room - sum(each.left + gap for each in row)
        least = MIN_PLOT if any(each.left for each in row) else MIN_BARE_PLOT
        return spare * shares.min() / shares.sum() >= least * text.size

    own = [list(row) for _, row in groupby(subplots, lambda each: round(each.span("y")[1], 2))]
    if all(map(fits, own)):
        return own
    longest = max(map(len, own))
    # Equal parts of a row come first, since they keep the pictures of one eye together.
    for columns in sorted(range(longest - 1, 1, -1), key=lambda count: longest % count > 0):
        rows = [subplots[first : first + columns] for first in range(0, len(subplots), columns)]
        if all(map(fits, rows)):
            return rows
    return [[each] for each in subplots]


def _headings(layout: Spec, text: Lettering, width: float) -> list[Spec]:
    """Take the title and any stamp out of the layout, as annotations."""
    notes = layout.get("annotations", [])
    stamps = [note for note in notes if note.get("name") == style.SYNTHETIC]
    layout["annotations"] = [note for note in notes if note not in stamps]
    title = text.wrapped(layout.pop("title", {}).get("text", ""), (width - 2 * GAP) / BOLD)
    return [{"text": title, "font": {"weight": "bold"}}, *stamps] if title else stamps


def _place_headings(layout: Spec, headings: list[Spec], text: Lettering) -> None:
    rise = layout["margin"]["t"]
    for note in headings:
        note |= {"xref": "paper", "x": 0, "xanchor": "left", "xshift": -layout["margin"]["l"]}
        note |= {"yref": "paper", "y": 1, "yanchor": "top", "yshift": rise}
        layout["annotations"].append(note | {"align": "left", "showarrow": False})
        rise -= text.height(note["text"]) + GAP


def _legend(spec: Spec, text: Lettering, width: float, may_be_beside: bool) -> tuple[float, float]:
    """Place the legend, and give the pixels that it takes beside the plots and under them."""
    layout = spec["layout"]
    named = [trace for trace in spec["data"] if trace.get("name") and trace.get("visible", True)]
    entries = [trace for trace in named if trace.get("showlegend", trace["type"] not in COLOURED)]
    layout["showlegend"] = bool(entries) and layout.get("showlegend", len(entries) > 1)
    if not layout["showlegend"]:
        return 0, 0
    for trace in spec["data"]:
        trace["showlegend"] = any(trace is entry for entry in entries)
    title = layout.get("legend", {}).get("title", {}).get("text", "")
    legend: Spec = {"title": {"text": title, "side": "top", "font": {"size": text.size}}}
    legend |= {"traceorder": "normal", "xref": "container"}
    legend |= {"bgcolor": "rgba(0,0,0,0)", "maxheight": 10_000, "itemwidth": 30}
    widest, height = text.legend(entries, title, width)
    if may_be_beside and len(entries) > 3 and width - widest >= MIN_BESIDE_LEGEND * text.size:
        layout["legend"] = legend | {"x": 1, "xanchor": "right", "y": 1, "yanchor": "top"}
        return widest, 0
    layout["legend"] = legend | style.LEGEND_BELOW | {"x": 0.5, "xanchor": "center"}
    return 0, height


def _place(layout: Spec, subplots: list[Subplot], corners: list[tuple[float, float]]) -> None:
    """Give each plot the area whose top left corner is at these pixels."""
    starts = np.array(corners)
    ends = starts + [(each.width, each.height) for each in subplots]
    first, last = starts.min(axis=0), ends.max(axis=0)
    size = np.array([layout["width"], layout["height"]])
    margins = dict(zip("ltrb", [*first.tolist(), *(size - last).tolist()], strict=True))
    layout["margin"] = margins | {"autoexpand": False, "pad": 0}
    for subplot, start, end in zip(subplots, starts, ends, strict=True):
        (left, top), (right, bottom) = (np.array([start, end]) - first) / (last - first)
        subplot.move("x", (left, right))
        subplot.move("y", (1 - bottom, 1 - top))
        for bar, drop in subplot.bars:
            bar |= {"orientation": "h", "thickness": BAR, "outlinewidth": 0, "tickangle": 0}
            bar |= {"lenmode": "pixels", "len": min(0.85 * subplot.width, 200), "nticks": 4}
            bar |= {"xref": "paper", "x": (left + right) / 2, "xanchor": "center", "xpad": 0}
            bar |= {"yref": "paper", "y": 1 - bottom - drop / (last - first)[1], "yanchor": "top"}
            bar |= {"ypad": 0, "title": bar.get("title", {}) | {"side": "bottom"}}
