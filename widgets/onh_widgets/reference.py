"""The Healthy reference panel: an eye beside what it would be if healthy, and the way there."""

from html import escape

import ipywidgets as w
import numpy as np

from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.errors import OnhError
from onh_toolkit.plots.fit import plot_steps
from onh_toolkit.plots.landscape import on_plane, plot_landscape
from onh_toolkit.plots.reference import plot_profile, plot_reference, plot_section
from onh_toolkit.plots.sas import channel_name
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.reference import HealthyPath
from onh_widgets.controls import Player, Result, Slider, Stepper, box, set_options
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact

SAS = SASClassifier.title
PATHS = {"Own departure": "damage", "Paper's descent": "gradient"}
DIFFERENCES = {
    "damage": "This path takes away what sets this eye apart from healthy eyes; the paper's "
    "descent instead changes whatever lowers the score fastest.",
    "gradient": "The paper's descent changes whatever lowers the score fastest, so its map shows "
    "what the score heeds; the other path shows this eye's own departure.",
}
MARKS = [
    "Nothing is marked.",
    "Dotted: beyond the 5% limit of healthy eyes.",
    "Outlines: beyond the 5% (dotted) and 1% (solid) limits of healthy eyes.",
]
LOWER_ROW = {"height": 215, "title_text": "", "margin_t": 24}


class ReferencePanel(Panel):
    """An eye, its healthy reference and their difference, at each step from one to the other.

    Parameters
    ----------
    cohort : Cohort or State

    Attributes
    ----------
    eye : str
        The selected id. Set it to open another.
    path : HealthyPath
        From a model that never trained on this person.
    step : int
        Where the slider is; 0 is the eye itself.
    """

    title = "Healthy reference"
    intro = (
        "What would this eye look like if it were healthy? The model never trained on this person."
    )
    follows = ("eye", "revision", "masked")

    def build(self) -> list[w.Widget]:
        self.stepper = Stepper(self.does(self.select), self.does(self.state.find))
        self.method = w.ToggleButtons(options=PATHS, _dom_classes=["onh-menu"])
        self.channel = w.Dropdown(layout={"width": "150px"})
        self.by = w.Dropdown(options={"By clock hour": "hour", "By sector": "sector"})
        self.by.layout.width = "130px"
        self.player, self.angle = Player("Step", 120), Slider("Turn the cut (°)", 0, 180, 5)
        self.angle.value = 90
        self.headline, self.note = Result(), Result(_dom_classes=["onh-muted"])
        self.pictures = Plot("descent", self.does(self._turn_to))
        self.section, self.profile, self.scores = Plot("section"), Plot("around"), Plot("scores")
        self.scatter = Plot("scatter", self.does(self.select_point), settle=True)
        self.on(self.refresh, self.method)
        self.on(self._draw, self.channel, self.by)
        self.on(self._draw_step, self.player.slider)
        self.on(self._draw_cut, self.angle)
        self.path: HealthyPath | None = None
        return [
            box("row", self.stepper, box("row", self.method, self.channel)),
            self.headline,
            box("row", self.player, self.angle, self.by),
            box("columns", box("wide", self.pictures), self.section),
            box("columns", self.profile, self.scatter, self.scores),
            self.note,
        ]

    @property
    def step(self) -> int:
        return self.player.frame

    def refresh(self) -> None:
        state, self.path = self.state, None
        if state.concealed:
            self.stepper.show(state.shuffled, self.eye, "Masked eye")
            raise OnhError("this eye is masked until its verdict is in")
        validation = self.results.validation(SAS)
        ranked = validation.scores["score"].sort_values(ascending=False, kind="stable").index
        if not state.chosen:
            self.eye = ranked[0]
        self.stepper.show(state.shuffled if state.masked else ranked, self.eye, self.eye)
        self.scan, model = state.scan(), state.case.model(SAS)
        features = self.results.features(SAS, self.eye)
        path = state.case.healthy_reference(self.method.value)
        state.reveal(self.eye)
        others = features.loc[state.visible(features.index)]
        landscape = plot_landscape(model, path, others, state.cohort.table["label"])
        self._landscape, self._way = compact(landscape, **LOWER_ROW), on_plane(model, path)
        names = {name: channel_name(name) for name in path.channels}
        kept = self.channel.value
        set_options(self.channel, names, kept if kept in names else path.channels[0])
        self.player.reset(len(path.scores) - 1, at=0)
        self.path = path
        self._draw()

    def _draw(self) -> None:
        if self.path is None:
            return self.refresh()
        profile = plot_profile(self.path, self.by.value, self.channel.value)
        self.profile.show(compact(profile, **LOWER_ROW))
        marks = MARKS[self.path.marks(self.channel.value).max()] if self.path.limits else ""
        self.note.value = (
            f"{DIFFERENCES[self.method.value]} {marks} "
            f"Why the path ends: {escape(self.path.stop_reason)}."
        )
        self._draw_step()

    def _draw_step(self) -> None:
        path, step = self.path, self.step
        if path is None:
            return self.refresh()
        self._draw_cut()
        diagnosis = GROUPS[self.state.cohort.table.at[self.eye, "label"]]
        moved = f" At step {step} it would be SAS {path.scores[step]:.2f}." if step else ""
        self.headline.value = (
            f'<span class="onh-big">SAS {path.scores[0]:.2f}</span> Diagnosis <b>{diagnosis}</b>. '
            f"Its reference scores {path.scores[-1]:.2f}.{moved}"
        )
        steps = plot_steps(path.scores, step, "", "SAS", 0, top=1)
        self.scores.show(steps.update_layout(LOWER_ROW))
        self._landscape.data[-1].update(x=self._way[[step], 0], y=self._way[[step], 1])
        self.scatter.show(self._landscape)

    def _draw_cut(self) -> None:
        if self.path is None:
            return self.refresh()
        channel, angle = self.channel.value, self.angle.value
        self.pictures.show(plot_reference(self.path, channel, self.step, angle, side=170))
        section = plot_section(self.path, angle, channel, self.step)
        self.section.show(compact(section, **LOWER_ROW | {"height": 280}))

    def _turn_to(self, point: Point) -> None:
        """Turn the cut through a clicked point of a picture."""
        if self.path is not None:
            x, y = point["x"] - self.path.x.mean(), point["y"] - self.path.y.mean()
            self.angle.value = round(np.degrees(np.arctan2(y, -x)) % 180)
            self._draw_cut()
