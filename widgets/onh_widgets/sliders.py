"""Sliders whose value changes only when the user or Python sets it, never by the page's echo."""

import math
import re
from collections.abc import Hashable
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets
from numpy.typing import ArrayLike

from onh_widgets.controls import button

NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")
ENDLESS = 10**9


class Slider(w.HBox):
    """A `handle` to drag and a `number` to type over. Both show `value`, which is exact.

    A slider of floats snaps to its steps and clamps to its range in the page, and sends the result
    back as if the user had moved it. So this handle only counts `stops`, which the page can hold
    exactly, and its range never changes: other stops get another handle.

    The number is `scale` times the value, to so many `digits`, followed by the `unit`.
    """

    value = traitlets.Float()

    def __init__(
        self, label: str, low: float = 0, high: float = 1, step: float = 0, digits: int = 12
    ) -> None:
        super().__init__(_dom_classes=["onh-slider"])
        self.digits, self.scale, self.unit = digits, 1.0, ""
        self.handle = w.IntSlider(description=label, layout=self.layout)
        self.number = w.Text(continuous_update=False, layout=self.layout, tooltip=label)
        self.number.observe(self._typed, "value")
        self._offered: object = None
        self.span(low, high, step)

    def span(self, low: float, high: float, step: float = 0, about: Hashable = None) -> None:
        """Offer a range in even steps, by default round ones that reach both its ends."""
        if not step:
            step = round_step(low, high)
            low, high = step * np.floor(low / step + 1e-9), step * np.ceil(high / step - 1e-9)
        self.offer(np.arange(low, high + step / 2, step).round(12), about)

    def offer(self, stops: ArrayLike, about: Hashable = None) -> None:
        """Let the handle choose among these values.

        When they or what they are `about` change, the old handle's last moves are lost with it.
        So a drag that a slow kernel has not yet seen cannot land on the next eye or column.
        """
        self.stops = np.asarray(stops, float)
        self.min, self.max = float(self.stops.min()), float(self.stops.max())
        if (offered := (self.stops.tolist(), about)) != self._offered:
            old, self._offered = self.handle, offered
            look = {name: getattr(old, name) for name in ("description", "layout", "style")}
            last = max(len(self.stops) - 1, 1)
            self.handle = w.IntSlider(self._stop(), 0, last, readout=False, **look)
            self.handle.observe(self._dragged, "value")
            self.children = [self.handle, self.number]
            old.close()
        self._show()

    def clamped(self, value: float) -> float:
        return min(max(value, self.min), self.max)

    def _stop(self) -> int:
        return int(np.abs(self.stops - self.value).argmin())

    def _text(self) -> str:
        return f"{self.value * self.scale:z.{self.digits}g} {self.unit}".strip()

    @traitlets.observe("value")
    def _show(self, _: Any = None) -> None:
        self.handle.value, self.number.value = self._stop(), self._text()

    def _dragged(self, change: Any) -> None:
        if change.new != self._stop():
            self.value = self.stops.take(change.new, mode="clip")

    def _typed(self, change: Any) -> None:
        typed = NUMBER.match(change.new.strip().replace("−", "-").replace(",", "."))
        if typed and change.new != self._text():
            self.value = self.clamped(float(f"{float(typed[0]) / self.scale:.{self.digits}g}"))
        self._show()


class Player(w.HBox):
    """Play, step or drag through numbered frames. Watch `slider`, and read `frame`."""

    def __init__(self, label: str, interval_ms: int) -> None:
        # It only keeps time: a late tick from the page is no frame, and is ignored after `reset`.
        self.play = w.Play(max=ENDLESS, interval=interval_ms, show_repeat=False)
        self.play.observe(self._tick, "value")
        self.slider = Slider(label, step=1)
        back, on = button("Back", lambda: self.move(-1)), button("Forward", lambda: self.move(1))
        super().__init__([self.play, back, on, self.slider], _dom_classes=["onh-row", "onh-player"])

    @property
    def frame(self) -> int:
        return int(self.slider.clamped(self.slider.value))

    def move(self, by: int) -> None:
        self.slider.value = self.slider.clamped(self.frame + by)

    def reset(self, last: int, at: int, about: Hashable) -> None:
        """Open at a frame. Play then starts from the first, unless the user has moved on."""
        self.play.playing, self._ends = False, {last, at or last}
        self.slider.span(0, last, 1, about)
        self.slider.value = at

    def _tick(self, _: Any) -> None:
        if self.play.playing:
            self.move(-self.frame if self.frame in self._ends else 1)
            self._ends = {int(self.slider.max)}
            self.play.playing = self.frame not in self._ends


def round_step(low: float, high: float, steps: int = 100) -> float:
    """Find the power of ten that divides a range into at least so many steps."""
    return 10.0 ** math.floor(math.log10((high - low) / steps) + 1e-9) if high > low else 1.0
