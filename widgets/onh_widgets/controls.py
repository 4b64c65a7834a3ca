"""The controls and scraps of HTML that the panels share."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from onh_toolkit.errors import OnhError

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


class Slider(w.FloatSlider):
    """ipywidgets' slider, whose value changes only when Python or the user changes it.

    The page snaps each value that Python sets to the nearest step and sends it back as a move,
    which would refit an eye from the starting values of the one before. Those echoes are dropped.
    """

    def __init__(
        self, description: str, low: float = 0, high: float = 1, step: float = 0.01, **traits: Any
    ) -> None:
        self._may_echo: deque[float] = deque(maxlen=8)
        traits.setdefault("readout_format", f".{_decimals(step)}f")
        super().__init__(description=description, min=low, max=high, step=step, **traits)
        self.add_class("onh-slider")

    def span(self, low: float, high: float, value: float, steps: int = 100) -> None:
        """Cover another range, and the value, in round steps of which the value is one."""
        low, high = min(low, value), max(high, value)
        step = round_step(low, high, steps)
        for _ in range(4):
            if not math.isclose(round(value / step) * step, value, abs_tol=1e-6 * step):
                step /= 10
        low, high = math.floor(low / step + 1e-6) * step, math.ceil(high / step - 1e-6) * step
        with self.hold_sync(), self.hold_trait_notifications():
            self.min, self.max = min(low, value), max(high, value, low + step)
            self.step, self.value = step, value
            self.readout_format = f".{_decimals(step)}f"

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Take a move from the page."""
        if "value" in sync_data:
            moved, near = sync_data["value"], 0.501 * self.step
            # The page echoes in order, and never a value that it could keep exactly.
            echoed = [sent != moved and abs(sent - moved) < near for sent in self._may_echo]
            if any(echoed):
                for _ in range(echoed.index(True) + 1):
                    self._may_echo.popleft()
                return
            if abs(moved - self.value) < near:
                return
            self._may_echo.clear()
            sync_data = sync_data | {"value": round(moved, _decimals(self.step) + 3)}
        super().set_state(sync_data)

    @traitlets.observe("value")
    def _expect_echo(self, change: Any) -> None:
        if "value" not in self._property_lock:
            self._may_echo.append(change.new)


class Player(w.HBox):
    """Play, step or drag through numbered frames. Watch `slider`, and read `frame`."""

    def __init__(self, description: str, interval_ms: int) -> None:
        self.play = w.Play(interval=interval_ms, show_repeat=False)
        self.slider = w.IntSlider(description=description, _dom_classes=["onh-slider", "onh-grow"])
        self.play.observe(self._played, "value")
        self.slider.observe(lambda change: self.play.set_trait("value", change.new), "value")
        self._resetting = False
        back, on = button("Back", lambda: self.move(-1)), button("Forward", lambda: self.move(1))
        super().__init__([self.play, back, on, self.slider], _dom_classes=["onh-row", "onh-player"])

    @property
    def frame(self) -> int:
        return int(self.slider.value)

    def move(self, by: int) -> None:
        self.slider.value = self.frame + by

    def reset(self, last: int, at: int) -> None:
        """Open at a frame. Play then starts from the first, unless the user has moved on."""
        self._resetting, self.play.playing = True, False
        self.play.max = last
        with self.slider.hold_sync():
            self.slider.max, self.slider.value = last, at
        self.play.value, self._resetting = last, False  # at its end, it rewinds

    def _played(self, change: Any) -> None:
        if not self._resetting:
            self.slider.value = change.new


class Pages(w.VBox):
    """One of several widgets at a time. Place `menu`, and watch its `value`, which is a title."""

    def __init__(self, pages: Mapping[str, w.DOMWidget]) -> None:
        self.menu = w.ToggleButtons(options=list(pages), _dom_classes=["onh-menu"])
        self._pages = dict(pages)
        super().__init__(list(dict.fromkeys(pages.values())))
        self.menu.observe(self._turn, "value")
        self._turn()

    def _turn(self, _: Any = None) -> None:
        for page in self.children:
            set_visible(page, page is self._pages[self.menu.value])


class Stepper(w.HBox):
    """Previous and next through a list of eyes, and a box that finds any eye by its id."""

    def __init__(self, open_eye: Callable[[str], None], find: Callable[[str], None]) -> None:
        self.ids: Sequence[str] = []
        self._last, self._targets = -1, (-1, -1)
        self._open = open_eye
        self.previous = button("Previous", lambda: self.move(-1)).add_class("onh-previous")
        self.next = button("Next", lambda: self.move(1)).add_class("onh-next")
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
            self._targets, place = (at, at + 1), f"not among these {len(ids)}" if id else ""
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
        self.boxes: dict[Any, w.Checkbox] = {}
        self.set_options(options, value)

    def set_options(self, options: Mapping[Any, str], value: Iterable[Any] = ()) -> None:
        if options != {key: tick.description for key, tick in self.boxes.items()}:
            old, self.boxes = self.boxes.values(), {}
            look: dict[str, w.Widget] = {}
            for key, text in options.items():
                tick = self.boxes[key] = w.Checkbox(description=text, indent=False, **look)
                tick.observe(partial(self._ticked, key), "value")
                look = {"layout": tick.layout, "style": tick.style}  # fewer models for the page
            self.children = list(self.boxes.values())
            for tick in old:
                close_all(tick)
        self.value = tuple(value)
        self._mirror()

    def tick(self, key: str) -> None:
        self.value = tuple(dict.fromkeys([*self.value, key]))

    @traitlets.observe("value")
    def _mirror(self, _: Any = None) -> None:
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


def close_all(widget: w.Widget) -> None:
    """Close a widget with its children, layout and style, which ipywidgets would keep for ever."""
    for part in getattr(widget, "children", ()):
        close_all(part)
    for name in ("layout", "style"):
        if widget.has_trait(name):
            getattr(widget, name).close()
    w.Widget.close(widget)


def round_step(low: float, high: float, steps: int = 100) -> float:
    """The power of ten that divides a range into at least so many steps."""
    return 10.0 ** math.floor(math.log10((high - low) / steps) + 1e-9) if high > low else 1.0


def set_options(menu: w.Dropdown, options: Mapping[str, str], value: str) -> None:
    """Give a menu its values and their texts. An unchanged menu is left open under the mouse."""
    pairs = tuple((text, key) for key, text in options.items())
    if pairs != menu.options:
        menu.options = pairs
    menu.value = value


def set_visible(widget: w.DOMWidget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("onh-hidden")


def html_table(table: pd.DataFrame, formats: Mapping[str, str] | None = None) -> str:
    """Numbers have three decimals, except in the columns that `formats` names."""
    formatters = {column: text.format for column, text in (formats or {}).items()}
    return table.rename_axis(index=None, columns=None).to_html(
        border=0, na_rep="", float_format="{:.3f}".format, formatters=formatters
    )


def sentence(error: Exception) -> str:
    if not isinstance(error, OnhError | OSError):
        return f"This could not be shown ({type(error).__name__}: {error})."
    text = str(error).rstrip(".")
    first = text.partition(" ")[0]
    # A message that opens with a symbol, an id or a path keeps its case.
    return f"{text[0].upper()}{text[1:]}." if first.isalpha() and len(first) > 1 else f"{text}."


def _decimals(step: float) -> int:
    return max(math.ceil(-math.log10(step) - 1e-9), 0)
