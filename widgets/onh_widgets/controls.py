"""The controls and scraps of HTML that the panels share."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import pandas as pd
import traitlets

from onh_toolkit import published
from onh_toolkit.errors import OnhError

STATIC = Path(__file__).with_name("static")
SYNTHETIC = '<span class="onh-badge">synthetic eyes</span>'
PARAMETER_RANGES = {
    "x0": (-1.0, 1.0),
    "y0": (-1.0, 1.0),
    "zm": (0.0, 1.5),
    "r0": (0.05, 1.2),
    "s": (0.01, 0.35),
    "a": (-0.4, 0.4),
    "b": (-0.4, 0.4),
    "c": (-0.2, 0.45),
    "d": (-0.2, 0.45),
    "z0": (0.5, 1.5),
}


class Result(w.HTML):
    """Words about what is selected. Like a plot, they go when the panel fails."""

    def clear(self) -> None:
        self.value = ""


class Slider(anywidget.AnyWidget):
    """A slider that reports only what the user does. With `log_scale`, it shows a share in percent.

    ipywidgets' own rounds each value that Python sets and sends it back as a move, which here
    would refit an eye from the starting values of the one before.
    """

    _esm = (STATIC / "slider.js").read_text("utf-8")
    description = traitlets.Unicode().tag(sync=True)
    value = traitlets.CFloat().tag(sync=True)
    min = traitlets.CFloat().tag(sync=True)
    max = traitlets.CFloat().tag(sync=True)
    step = traitlets.CFloat().tag(sync=True)
    log_scale = traitlets.Bool().tag(sync=True)

    def __init__(
        self, description: str, low: float = 0, high: float = 1, step: float = 0.01, **traits: Any
    ) -> None:
        traits |= {"description": description, "min": low, "max": high, "step": step}
        super().__init__(_dom_classes=["onh-slider"], **traits)

    def span(self, low: float, high: float, value: float) -> None:
        """Cover another range, in round steps."""
        step = 10 ** math.floor(math.log10((high - low) / 50)) if high > low else 1
        with self.hold_sync():
            self.min, self.max = math.floor(low / step) * step, math.ceil(high / step) * step
            self.step, self.value = step, value


class Player(w.HBox):
    """Play, step or drag through numbered frames. Watch `slider`, and read `frame`."""

    def __init__(self, description: str, interval_ms: int) -> None:
        self.play = w.Play(interval=interval_ms, show_repeat=False)
        self.slider = Slider(description, step=1).add_class("onh-grow")
        w.link((self.play, "value"), (self.slider, "value"), (float, int))
        back, on = button("Back", lambda: self.move(-1)), button("Forward", lambda: self.move(1))
        super().__init__([self.play, back, on, self.slider], _dom_classes=["onh-row"])

    @property
    def frame(self) -> int:
        return int(min(max(self.slider.value, 0), self.slider.max))

    def move(self, by: int) -> None:
        self.slider.value = min(max(self.frame + by, 0), self.slider.max)

    def reset(self, last: int, at: int) -> None:
        self.play.playing = False
        self.slider.max = self.play.max = last
        self.slider.value = at


class Stepper(w.HBox):
    """Previous and next through a list of eyes, and a box that finds any eye by its id."""

    def __init__(self, open_eye: Callable[[str], None], find: Callable[[str], None]) -> None:
        self.ids: Sequence[str] = []
        self._last, self._targets = -1, (-1, -1)
        self._open = open_eye
        self.previous = button("Previous", lambda: self.move(-1))
        self.next = button("Next", lambda: self.move(1))
        self.caption = w.HTML(_dom_classes=["onh-which"])
        self.search = w.Text(placeholder="Find an id", continuous_update=False)
        self.search.observe(lambda change: self._find(find, change.new), "value")
        parts = [self.previous, self.next, self.caption, self.search]
        super().__init__(parts, _dom_classes=["onh-row", "onh-stepper"])

    def show(self, ids: Sequence[str], id: str, name: str) -> None:
        self.ids = list(ids)
        if id in self.ids:
            at = self.ids.index(id)
            self._last, self._targets, place = at, (at - 1, at + 1), f"{at + 1} of {len(ids)}"
        else:  # after a look at some other eye, the list goes on from where it was left
            at = min(self._last, len(ids) - 1)
            self._targets, place = (at, at + 1), f"not among these {len(ids)}"
        self.previous.disabled, self.next.disabled = (
            not 0 <= target < len(ids) for target in self._targets
        )
        self.caption.value = f"<b>{escape(name)}</b> <small>{place}</small>"

    def move(self, by: int) -> None:
        at = self._targets[by > 0]
        if 0 <= at < len(self.ids):
            self._open(self.ids[at])

    def _find(self, find: Callable[[str], None], text: str) -> None:
        if text:
            self.search.value = ""
            find(text)


class Ticks(w.Box):
    """A check box for each option. `value` holds the ticked ones."""

    value = traitlets.Tuple()

    def __init__(self, options: Mapping[str, str], value: Iterable[str] = ()) -> None:
        super().__init__(_dom_classes=["onh-ticks"])
        self.set_options(options, value)

    def set_options(self, options: Mapping[str, str], value: Iterable[str] = ()) -> None:
        self.boxes = {
            key: w.Checkbox(description=text, indent=False) for key, text in options.items()
        }
        self.children = list(self.boxes.values())
        for key, tick in self.boxes.items():
            tick.observe(partial(self._ticked, key), "value")
        self.value = tuple(value)

    @traitlets.observe("value")
    def _mirror(self, _: Any) -> None:
        for key, tick in self.boxes.items():
            tick.value = key in self.value

    def _ticked(self, key: str, change: Any) -> None:
        if change.new != (key in self.value):
            self.value = tuple(key for key, tick in self.boxes.items() if tick.value)


def box(kind: str, *children: w.Widget) -> w.Box:
    """Children laid out as in panels.css: "row", "columns", "card", "sliders", "wide"..."""
    classes = [f"onh-{name}" for name in kind.split()]
    return (w.HBox if {"row", "columns"} & set(kind.split()) else w.VBox)(
        children, _dom_classes=classes
    )


def button(text: str, action: Callable[[], Any], **options: Any) -> w.Button:
    control = w.Button(description=text, **options)
    control.on_click(lambda _: action())
    return control


def parameter_sliders(names: Iterable[str]) -> dict[str, Slider]:
    return {name: Slider(published.label(name), *PARAMETER_RANGES[name]) for name in names}


def set_options(menu: w.Dropdown, options: Mapping[str, str], value: str) -> None:
    """Give a menu its values and their texts. An unchanged menu is left open under the mouse."""
    pairs = tuple((text, key) for key, text in options.items())
    if pairs != menu.options:
        menu.options = pairs
    menu.value = value


def set_visible(widget: w.DOMWidget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("onh-hidden")


def html_table(table: pd.DataFrame) -> str:
    return table.rename_axis(index=None, columns=None).to_html(
        border=0, na_rep="", float_format="{:.3f}".format
    )


def sentence(error: Exception) -> str:
    if not isinstance(error, OnhError | OSError):
        return f"This could not be shown ({type(error).__name__}: {error})."
    text = str(error).rstrip(".")
    first = text.partition(" ")[0]
    # A message that opens with a symbol, an id or a path keeps its case.
    return f"{text[0].upper()}{text[1:]}." if first.isalpha() and len(first) > 1 else f"{text}."
