"""The Healthy reference panel: scrub an eye along its path to health."""

from html import escape

import ipywidgets as w

from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.errors import OnhError
from onh_toolkit.measures import SECTOR_NAMES
from onh_toolkit.plots.case import levelled, plot_descent, plot_path
from onh_toolkit.plots.fit import plot_steps, plot_surface
from onh_toolkit.plots.sas import channel_name
from onh_toolkit.published import GROUPS
from onh_toolkit.sas.reference import HealthyPath
from onh_widgets.controls import Player, Result, Stepper, box, html_table, set_options
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, compact

SAS = SASClassifier.title
PATHS = {"Undo the damage": "damage", "Steepest descent (the paper's)": "gradient"}


class ReferencePanel(Panel):
    """Read back `eye`, `path` and `step`."""

    title = "Healthy reference"
    intro = (
        "What would this eye look like if it were healthy? The shape abnormality score (SAS) and "
        "the path come from a model that never trained on this person."
    )
    follows = ("eye", "revision", "masked")

    def build(self) -> list[w.Widget]:
        self.stepper = Stepper(self.does(self.select), self.does(self.state.find))
        self.method, self.channel = w.Dropdown(options=PATHS), w.Dropdown()
        self.player = Player("Step", 120)
        self.headline, self.sectors = Result(), Result()
        self.pictures, self.scores = Plot("descent"), Plot("scores")
        self.scatter = Plot("scatter", self.does(self.select_point))
        self.solid = Plot("solid", settle=True)
        self.on(self.refresh, self.method)
        self.on(self._draw, self.player.slider, self.channel)
        self.path: HealthyPath | None = None
        return [
            box("row", self.stepper, box("row", self.method, self.channel)),
            self.headline,
            self.player,
            box("columns", box("wide", self.pictures), self.scores),
            box("columns", self.scatter, self.solid, self.sectors),
        ]

    @property
    def step(self) -> int:
        return self.player.frame

    def refresh(self) -> None:
        state, self.path = self.state, None
        if state.concealed:
            self.stepper.show([], self.eye, "Masked eye")
            raise OnhError("this eye is masked until its verdict is in")
        validation = self.results.validation(SAS)
        ranked = validation.scores["score"].sort_values(ascending=False, kind="stable").index
        if not state.chosen:
            self.eye = ranked[0]
        self.stepper.show(ranked, self.eye, self.eye)
        self.scan = state.scan()
        self.path = path = validation.model_for(self.eye).healthy_reference(
            self.scan, self.method.value
        )
        names = {name: channel_name(name) for name in path.channels}
        set_options(self.channel, names, self.channel.value or path.channels[0])
        last = len(path.scores) - 1
        self.player.reset(last, at=last)
        features = self.results.features(SAS, self.eye)
        self._scatter = compact(plot_path(features, state.cohort.table["label"], path), height=330)
        self._draw()

    def _draw(self) -> None:
        path, step, channel = self.path, self.step, self.channel.value
        if path is None:
            return self.refresh()
        self.pictures.show(plot_descent(path, self.scan.eye, channel, step))
        diagnosis = GROUPS[self.state.cohort.table.at[self.eye, "label"]]
        self.headline.value = (
            f'<span class="onh-big">SAS {path.scores[step]:.2f}</span> at step {step}, from '
            f"{path.scores[0]:.2f}. Diagnosis <b>{diagnosis}</b>. "
            f"<small>Why the path ends: {escape(path.stop_reason)}.</small>"
        )
        self.scores.show(plot_steps(path.scores, step, "The score at each step", "SAS", 0, top=1))
        self._scatter.data[-1].update(x=path.features[[step], 0], y=path.features[[step], 1])
        self.scatter.show(self._scatter)
        means = path.sectors(step)[channel].rename(lambda name: SECTOR_NAMES[name].capitalize())
        unit = "Deeper (mm)" if channel == "depth" else "Brighter (share)"
        self.sectors.value = f"Mean of the map by sector{html_table(means.to_frame(unit))}"
        depth, limits = levelled(path, step)
        self.solid.show(plot_surface(depth, path.eye.x, path.eye.y, self.scan.eye, limits))
