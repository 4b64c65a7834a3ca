"""The Healthy reference panel: an eye beside what it would be if healthy, and the way there."""

from html import escape

import ipywidgets as w
import numpy as np
import plotly.graph_objects as go

from onh_toolkit.plots import landscape, sas
from onh_toolkit.plots.fit import plot_steps
from onh_toolkit.plots.reference import plot_profile, plot_section, reference_views
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.reference import HealthyPath
from onh_widgets.controls import Pages, Stepper, box, set_options, toggles
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.sliders import Player, Slider
from onh_widgets.words import Result

PATHS = {"Own departure": "damage", "Paper's descent": "gradient"}
PROFILES = {"Hours": "hour", "Sectors": "sector"}
DIFFERENCES = {
    "damage": "This path takes away what sets this eye apart from healthy eyes; the paper's "
    "descent instead changes whatever lowers the score fastest.",
    "gradient": "The paper's descent changes whatever lowers the score fastest, so its map shows "
    "what the score heeds; the other path shows this eye's own departure.",
}
PROJECTION = (
    "The dots are other eyes, projected on this slice of the features: the colour under a dot is "
    "not its score. Click one to open it."
)
MARKS = [
    "Nothing is marked.",
    "Dotted: beyond the 5% limit of healthy eyes.",
    "Outlines: beyond the 5% (dotted) and 1% (solid) limits of healthy eyes.",
]
PAGE = {"height": 280, "title_text": "", "margin_t": 24}


class ReferencePanel(Panel):
    """An eye, its healthy reference and their difference, at each step from one to the other.

    Parameters
    ----------
    cohort : Cohort, Analysis or State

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
    intro = "What would this eye look like if it were healthy? A training eye is marked as one."

    def build(self) -> list[w.Widget]:
        self.stepper = Stepper(self.does(self.state.find))
        self.method = toggles(PATHS)
        self.channel = w.Dropdown(layout={"width": "150px"})
        self.player, self.angle = Player("Step", 120), Slider("Turn the cut (°)", 0, 180, 5)
        self.angle.value = 90
        self.headline, self.note = Result(), Result(_dom_classes=["onh-muted"])
        self.pictures = Plot("descent", self.does(self._turn_to))
        self.section, self.profile, self.scores = Plot("section"), Plot("around"), Plot("scores")
        self.scatter = Plot("scatter", self.does(self.select_point))
        profiles = dict.fromkeys(PROFILES, self.profile)
        self.pages = Pages(
            {"Section": self.section, **profiles, "Landscape": self.scatter, "Scores": self.scores}
        )
        self.watch(self.method, self.channel, self.player.slider, self.pages.menu)
        self.on(lambda: self._turn(self.angle.value), self.angle)
        beside = w.VBox([self.pages.menu, self.pages], layout={"flex": "1 1 330px"})
        return [
            box("row", self.stepper, box("row", self.method, self.channel)),
            self.headline,
            box("row", self.player, self.angle),
            box("columns", box("wide", self.pictures), beside),
            self.note,
        ]

    @property
    def step(self) -> int:
        return self.player.frame

    @property
    def subject(self) -> object:
        return super().subject, self.method.value

    def clear(self) -> None:
        self.path: HealthyPath | None = None
        self._landscape: go.Figure | None = None

    def load(self) -> None:
        state = self.state
        if state.concealed:
            self.stepper.show(state.shuffled, self.eye, "Masked eye")
        state.require_verdict()
        scores = self.results.scores(self.results.mapper)["score"]
        ranked = scores.sort_values(ascending=False, kind="stable").index
        if not state.chosen:
            self.eye = ranked[0]
        self.stepper.show(state.shuffled if state.masked else ranked, self.eye, self.eye)
        path = state.case.healthy_reference(self.method.value)
        state.reveal(self.eye)
        set_options(self.channel, {name: sas.channel_name(name) for name in path.channels})
        self.player.reset(len(path.scores) - 1, at=0, about=self.eye)
        self.path = path
        state.prepare_maps()

    def draw(self) -> None:
        path, step, channel = self.path, self.step, self.channel.value
        assert path is not None
        page = self.pages.menu.value
        angle = self.angle.value if page == "Section" else None
        views = reference_views(path, channel, step, angle)
        self.pictures.show_views(views, 190, scene=(path, channel, angle))
        diagnosis = GROUPS[self.state.cohort.table.at[self.eye, "label"]]
        if self.state.case.score(self.results.mapper).filter(["trained_on"]).count():
            diagnosis += ", a training eye"
        moved = f" At step {step} it would be SAS {path.scores[step]:.2f}." if step else ""
        self.headline.value = (
            f'<span class="onh-big">SAS {path.scores[0]:.2f}</span> Diagnosis <b>{diagnosis}</b>. '
            f"Its reference scores {path.scores[-1]:.2f}.{moved}"
        )
        marks = MARKS[path.marks(channel).max()] if path.limits else ""
        about = PROJECTION if page == "Landscape" else DIFFERENCES[self.method.value]
        self.note.value = f"{about} {marks} Why the path ends: {escape(path.stop_reason)}."
        if angle is not None:
            self.section.show(compact(plot_section(path, angle, channel, step), **PAGE))
        elif page in PROFILES:
            self.profile.show(compact(plot_profile(path, PROFILES[page], channel), **PAGE))
        elif page == "Landscape":
            self.scatter.attempt(lambda: self._plot_landscape(path))
        else:
            self.scores.show(compact(plot_steps(path.scores, step, "", "SAS", 0, top=1), **PAGE))

    def _plot_landscape(self, path: HealthyPath) -> go.Figure:
        if self._landscape is None:
            features = self.results.features(self.results.mapper, self.eye)
            others = features.loc[self.state.visible(features.index)]
            model = self.state.case.model(self.results.mapper)
            figure = landscape.plot_landscape(model, path, others, self.state.cohort.table["label"])
            self._landscape = compact(figure, **PAGE)
        *_, line, ring = self._landscape.data
        ring.update(x=line.x[[self.step]], y=line.y[[self.step]])
        return self._landscape

    def _turn(self, degrees: float) -> None:
        self.angle.value, self.pages.menu.value = degrees, "Section"

    def _turn_to(self, point: Point) -> None:
        """Turn the cut through a clicked point of a picture."""
        if self.path is not None:
            x, y = point["x"] - self.path.x.mean(), point["y"] - self.path.y.mean()
            self._turn(round(np.degrees(np.arctan2(y, -x)) % 180))
