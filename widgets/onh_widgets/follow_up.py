"""The Follow-up panel: an eye's registered visits, its map of change, and any point's series."""

from html import escape

import ipywidgets as w
import numpy as np

from onh_toolkit.analysis.follow_up import FollowUp
from onh_toolkit.change.detection import Change
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.plots import eye, style
from onh_toolkit.plots.change import VIEWS, marked, plot_trend, rate_view, visit_view
from onh_widgets.controls import Stepper, box, set_options, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, compact
from onh_widgets.sliders import Player
from onh_widgets.words import Result

METHODS = {"Trend over all visits": "permutation", "Topographic change analysis": "tca"}
SIDE = 235  # pixels
FLICKER_MS = 450


class FollowUpPanel(Panel):
    """Go through the eyes fastest first. Read back `eye`, `change`, `visit` and `point`."""

    title = "Follow-up"
    intro = "Did this eye get worse? Flicker through its visits, and click a point for its series."

    def build(self) -> list[w.Widget]:
        self.stepper = Stepper(self.does(self.state.find))
        self.method, self.view = w.Dropdown(options=METHODS), w.Dropdown()
        self.player = Player("Visit", FLICKER_MS)
        set_visible(self.player.slider.number, False)  # it counts from 0; the title has the date
        self.flicker = w.ToggleButton(description="Flicker", tooltip="Against the first visit")
        self.beat = w.Play(max=1, interval=FLICKER_MS, repeat=True, _dom_classes=["onh-hidden"])
        self.headline, self.left_out = Result(), Result()
        clicked = self.does(lambda point: self._show_point(point["x"], point["y"]))
        self.picture, self.map = Plot("visit", clicked), Plot("rate", clicked)
        self.trend = Plot("trend")
        self.watch(self.method, self.player.slider, self.view, self.beat, self.flicker)
        return [
            box("row", self.stepper, self.method),
            self.headline,
            box("row", self.view, self.flicker, self.beat, self.player),
            box("columns", self.picture, self.map, self.trend),
            self.left_out,
        ]

    @property
    def visit(self) -> int:
        """The visit on show, from 0."""
        return 0 if self.flicker.value and self.beat.value else self.player.frame

    @property
    def subject(self) -> object:
        return super().subject, self.method.value

    def clear(self) -> None:
        self.change: Change | None = None

    def load(self) -> None:
        state, method = self.state, self.method.value
        state.require_verdict()
        call = _compared, state.cohort, method, self.results.any_device
        follow_up = self.results.once("Comparing the visits", *call)
        # The selection is a scan, so each eye stands in the list as one of its scans.
        ranked = {name: follow_up.series[name].index[-1] for name in follow_up.table.index}
        if not state.chosen:
            self.eye = next(iter(ranked.values()))
        name = follow_up.eye_of[self.eye]
        self.stepper.show(state.visible((ranked | {name: self.eye}).values()), self.eye, name)
        state.reveal(*follow_up.series[name].index)
        self.change = change = follow_up.change(name)

        self.headline.value = _headline(change)
        notes = [f"{id} was left out: {reason}" for id, reason in change.left_out.items()]
        self.left_out.value = "<br>".join(f"<small>{escape(note)}</small>" for note in notes)
        views = dict(VIEWS)
        if change.series.images.shape[1] == 1:
            del views["reflectance"]
        set_options(self.view, views)
        last = len(change.series) - 1
        self.player.reset(last, at=last, about=name)
        self._show_point(*_first_point(change))

    def _show_point(self, x: float, y: float) -> None:
        if (change := self.change) is None:
            return
        self.point = (x, y)
        if np.isfinite(change.rate).any():
            self.map.show(eye.eye_figure([marked(rate_view(change), x, y)], side=SIDE))
        else:
            self.map.show(None, "There is no map of the rate.")
        depth = change.at(x, y).dropna()
        if depth.empty:
            self.trend.show(None, "No visit has a depth at this point.")
        else:
            title = f"Deepening at {x:.2f}, {y:.2f} mm"
            figure = plot_trend(style.MICRONS * (depth - depth.iloc[0]), "µm", title, SIDE + 90)
            self.trend.show(compact(figure, margin_t=48))

    def draw(self) -> None:
        assert self.change is not None
        self.beat.playing = self.flicker.value
        view = visit_view(self.change, self.visit, self.view.value)
        self.picture.show(eye.eye_figure([marked(view, *self.point)], side=SIDE))


def _compared(cohort: Cohort, method: str, any_device: bool) -> FollowUp:
    follow_up = FollowUp(cohort, method, any_device=any_device)
    follow_up.table  # noqa: B018 (worked out here, in the background)
    return follow_up


def _headline(change: Change) -> str:
    if np.isnan(change.p_value):
        return escape(change.summary)
    verdict = "Flagged." if change.flagged else "Not flagged."
    return f'<span class="onh-big">{verdict}</span> {escape(change.summary)}'


def _first_point(change: Change) -> tuple[float, float]:
    """Find the fastest significant point, or else the centre: fast noise would look like loss."""
    if not change.significant.any():
        return change.series.centre.real, change.series.centre.imag
    at = np.where(change.significant, change.rate, -np.inf).argmax()
    return float(change.x.flat[at]), float(change.y.flat[at])
