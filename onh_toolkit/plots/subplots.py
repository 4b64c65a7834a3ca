"""The separate plots in a figure, found from its axes, and the room that each needs."""

import datetime
from dataclasses import dataclass, field

import numpy as np

from onh_toolkit.plots.lettering import GAP, TICK, Lettering, Spec

Span = tuple[float, float]
COLOURED = ("heatmap", "contour", "surface")
BAR = 7  # a colour bar's thickness in pixels
MAX_HEIGHT, MIN_HEIGHT, CELL = 31, 10, 2.8  # in letters; a CELL holds a number
LABEL_SHARE = 0.42  # of the width, that the names of rows may take


@dataclass
class Subplot:
    """Axes that belong together, by their keys in the layout, with what is drawn on them.

    `left`, `above` and `below` are the pixels that its text takes round the plotting area.
    """

    axes: dict[str, Spec]
    traces: list[Spec]
    notes: list[Spec] = field(default_factory=list)
    left: float = 0
    above: float = 0
    below: float = 0
    width: float = 0
    height: float = 0
    bars: list[tuple[Spec, float]] = field(default_factory=list)  # and each one's drop

    def span(self, letter: str) -> Span:
        """Give where it starts and ends in x or y, as shares of the figure."""
        spans = [_domain(key, axis, letter) for key, axis in self._along(letter)]
        return min(low for low, _ in spans), max(high for _, high in spans)

    def extent(self, letter: str) -> float:
        """Give its width or height, as a share of the figure's."""
        return np.ptp(self.span(letter)).item()

    @property
    def keeps_shape(self) -> bool:
        """Whether its height follows from its width, as an image's does."""
        return any("scaleanchor" in axis for axis in self.axes.values())

    def overlaps(self, other: "Subplot") -> bool:
        pairs = [(self.span(letter), other.span(letter)) for letter in "xy"]
        return all(a[0] < b[1] - 1e-6 and b[0] < a[1] - 1e-6 for a, b in pairs)

    def label_side(self, text: Lettering, room: float) -> None:
        """Set `left`, allowing one line for the vertical title."""
        for key, axis in self.cartesian("y"):
            labels = text.side_labels(axis, self._names(key, axis), LABEL_SHARE * room)
            self.left = max(self.left, labels + text.title(axis, np.inf))

    def resize(self, text: Lettering, width: float, former_height: float) -> None:
        """Take this width, and set the height and the room for text that suit it."""
        self.width, self.height = width, self._height(text, width, former_height)
        for key, axis in self.cartesian("y"):
            if not self.keeps_shape:  # a little more height beats a second line beside the axis
                length = text.width(axis["title"].get("text", "")) - 2 * text.line
                self.height = max(self.height, length / self._share(key, axis, "y"))
        for key, axis in self.cartesian("x"):
            length = width * self._share(key, axis, "x")
            labels = text.foot_labels(axis, self._names(key, axis), length)
            self.below = max(self.below, labels + text.title(axis, length + text.size))
        for note in self.notes:
            note["text"] = text.wrapped(note.get("text", ""), width + text.size)
            if str(note.get("yref")).endswith("domain") and note.get("y", 0) >= 1:
                self.above = max(self.above, text.height(note["text"]) + GAP)
        for trace in self.traces:
            if trace["type"] == "heatmap" and width < CELL * text.size * len(trace.get("x", ())):
                trace.pop("texttemplate", None)  # the numbers would not fit their cells
            if trace.get("showscale", trace["type"] in COLOURED):
                bar = trace.setdefault("colorbar", {})
                self.bars.append((bar, self.below + GAP))
                self.below += 2 * GAP + BAR + text.line + text.title(bar, width + text.size)

    def move(self, letter: str, span: Span) -> None:
        """Take a new extent, within which the axes keep their proportions."""
        former = self.span(letter)
        for key, axis in self._along(letter):
            domain = np.interp(_domain(key, axis, letter), former, np.clip(span, 0, 1)).tolist()
            axis["domain"] = domain if "axis" in key else axis.get("domain", {}) | {letter: domain}

    def _height(self, text: Lettering, width: float, former: float) -> float:
        for key, axis in self.cartesian("y"):
            if "scaleanchor" in axis:
                across = self.axes.get(_key(axis["scaleanchor"]), {})
                sizes = [abs(np.diff(each.get("range", [0, 1])).item()) for each in (axis, across)]
                ratio = axis.get("scaleratio", 1) * sizes[0] / sizes[1]
                return min(width * ratio, MAX_HEIGHT * text.size)
            if self._names(key, axis) and "ticktext" in axis:
                rows = len(axis["ticktext"]) * (max(map(text.height, axis["ticktext"])) + 1)
                return max(rows, former * text.size / 15) + text.line
        fitting = np.clip(0.7 * width, MIN_HEIGHT * text.size, MAX_HEIGHT * text.size)
        if any(note.get("yref", "y") == "y" for note in self.notes):  # as labels of rows are
            return former
        return min(former, float(fitting))

    def _names(self, key: str, axis: Spec) -> list[str]:
        """List an axis's labels, if they are words."""
        if "ticktext" in axis:
            return [str(each) for each in axis["ticktext"]]
        letter, names = key[0], []
        for trace in self.traces:
            values = trace.get(letter)
            if _axis_of(trace, letter) != key or isinstance(values, dict):
                continue  # a dict holds packed numbers
            if values is None and trace["type"] in ("violin", "box"):
                values = [trace.get(f"{letter}0", trace.get("name"))]
            if values is None or not len(values):
                continue
            if isinstance(values[0], np.datetime64 | datetime.date):
                axis["type"] = "date"
            elif isinstance(values[0], str):
                names += [str(each) for each in values]
        return list(dict.fromkeys(names))

    def _share(self, key: str, axis: Spec, letter: str) -> float:
        return np.ptp(_domain(key, axis, letter)).item() / self.extent(letter)

    def cartesian(self, letter: str) -> list[tuple[str, Spec]]:
        return [(key, axis) for key, axis in self.axes.items() if key.startswith(letter)]

    def _along(self, letter: str) -> list[tuple[str, Spec]]:
        return self.cartesian(letter) or list(self.axes.items())


def find_subplots(figure: Spec) -> list[Subplot]:
    """Find a figure's plots, in reading order. Those that share an axis or overlap are one."""
    layout = figure["layout"]
    found: list[Subplot] = []
    for trace in figure["data"]:
        keys = ["scene"] if trace["type"] == "surface" else [_axis_of(trace, each) for each in "xy"]
        new = Subplot({key: layout.setdefault(key, {}) for key in keys}, [trace])
        for old in [each for each in found if each.axes.keys() & keys or each.overlaps(new)]:
            found = [each for each in found if each is not old]
            new = Subplot(old.axes | new.axes, old.traces + new.traces)
        found.append(new)
    for subplot in found:
        for _, axis in subplot.cartesian("x") + subplot.cartesian("y"):
            axis |= {"automargin": False, "ticklen": TICK}
            axis.setdefault("title", {})["standoff"] = GAP
        for note in layout.get("annotations", []):
            if _key(note.get("yref", "y").removesuffix(" domain")) in subplot.axes:
                subplot.notes.append(note)
    return sorted(found, key=lambda each: (-round(each.span("y")[1], 2), each.span("x")[0]))


def _key(name: str) -> str:
    """Give the layout's key for an axis such as "x2"."""
    return f"{name[0]}axis{name[1:]}"


def _axis_of(trace: Spec, letter: str) -> str:
    return _key(trace.get(f"{letter}axis", letter))


def _domain(key: str, axis: Spec, letter: str) -> Span:
    if key == "scene":
        return axis.get("domain", {}).get(letter, (0, 1))
    return axis.get("domain", (0, 1))
