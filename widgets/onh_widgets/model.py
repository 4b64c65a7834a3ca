"""The Model panel: shape the surface by hand, and see the indices and P(G) follow."""

from functools import partial
from html import escape
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.plots import eye
from onh_toolkit.plots.fit import plot_profile, plot_surface
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.typical_eyes import Groups, Preset
from onh_toolkit.surface.fit import as_model
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import WINDOW_MM
from onh_widgets.controls import Pages, box, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot
from onh_widgets.sliders import Slider
from onh_widgets.state import State
from onh_widgets.words import Result, html_table

NAMES = {"normal": "Mean normal eye", "glaucoma": "Mean glaucoma eye", "selected": "Selected eye"}
PAPER, COHORT = "the paper's groups", "this cohort's groups"
TWO_COLUMNS_HOLD = 13  # parameters; more need a third column, and so shorter labels


class ModelPanel(Panel):
    """A surface model's parameters on sliders.

    Parameters
    ----------
    cohort : Cohort, Analysis or State, optional
        Adds its selected eye as a preset, and its groups as a choice beside the paper's.
    surface_model : "swindale", "oval" or SurfaceModel
    **options
        Those of `State`.

    Attributes
    ----------
    params, indices : dict
        Of the surface on show.
    probability, novelty : float
        The Bayes classifier's.

    Examples
    --------
    >>> ModelPanel().probability < 0.5
    True
    """

    title = "Model"
    intro = "Shape an eye by hand. Roughness stands for vessels and all that the model leaves out."

    def __init__(self, cohort: Cohort | Analysis | State | None = None, **options: Any) -> None:
        self.model = as_model(options.get("surface_model", "swindale"))
        super().__init__(cohort, **options)

    def build(self) -> list[w.Widget]:
        self.model = self.state.surface_model if self.has_state else self.model
        self._has_eyes = self.has_state and self.state.cohort.has_images
        self._has_groups = self._has_eyes and {0, 1} <= set(self.state.cohort.table["label"])
        self._papers, self._asked_for = Groups.of_paper(self.model), "normal"
        self.sliders = {name: Slider(self._label(name), digits=3) for name in self.model.names}
        self.roughness = Slider("Roughness", 0, 2, 0.05)
        self.presets = {name: self.button(NAMES[name], partial(self._ask, name)) for name in NAMES}
        self.groups = w.Dropdown(description="Against", options=[PAPER, COHORT])
        self.linked = w.Checkbox(True, description="Move correlated parameters", indent=False)
        set_visible(self.presets["selected"], self._has_eyes)
        set_visible(self.groups, self._has_groups)
        self.picture, self.profile = Plot("picture"), Plot("profile")
        self.solid = Plot("solid", settle=True)
        self.score, self.table = Result(), Result()
        self.views = Pages({"Map": box("columns", self.picture, self.profile), "3-D": self.solid})
        for name, slider in self.sliders.items():
            self.on(partial(self._move, name), slider)
        self.watch(self.roughness, self.views.menu, self.groups)
        self.on(self._settle, self.linked)
        self.views.layout.flex = "1 1 515px"
        verdict = box("card", self.score, self.table)
        verdict.layout.flex = "1 1 360px"
        sliders = box("card sliders", *self.sliders.values(), self.roughness, self.linked)
        if len(self.sliders) > TWO_COLUMNS_HOLD:
            sliders.add_class("onh-three")
        choices = box("row", *self.presets.values(), self.groups, self.views.menu)
        return [choices, box("columns", self.views, verdict), sliders]

    @property
    def held(self) -> str:
        """The preset that the surface began as: "normal" in place of a masked eye."""
        is_masked = self._asked_for == "selected" and self.state.concealed
        return "normal" if is_masked else self._asked_for

    @property
    def subject(self) -> object:
        # Another selection, or a correction, must not undo the user's shaping of a mean eye.
        eye = self.held == "selected" and (self.eye, self.state.revision)
        return self.held, self.groups.value, eye

    def preset(self, name: str) -> None:
        """Go to the mean eye of the group "normal" or "glaucoma", or to the "selected" eye."""
        self.run(partial(self._ask, name))

    def _ask(self, name: str) -> None:
        if name not in NAMES or (name == "selected" and not self._has_eyes):
            raise OnhError(f"there is no preset {name!r}")
        self._asked_for = name
        if name == "selected" and self._has_groups:
            self.groups.value = COHORT  # the paper's hold for the HRT alone
        self.reload()

    def _label(self, name: str) -> str:
        measure = self.model.measures[name]
        if len(self.model.names) <= TWO_COLUMNS_HOLD:
            return measure.title()
        return f"{name} ({measure.unit})" if measure.unit else name

    def load(self) -> None:
        for name, button in self.presets.items():
            button.button_style = "primary" if name == self.held else ""
        self._groups = self._papers
        if self.groups.value == COHORT:
            call = Groups.of_cohort, self.state.cohort, self.model, self.results.any_device
            self._groups = self.results.once("Measuring the groups", *call)
        self._preset = self._groups.presets.get(self.held) or self._selected_eye()
        self.params, self.roughness.value = dict(self._preset.params), 1
        for name, value in self.params.items():
            low, high = self.model.slider_range(name)
            self.sliders[name].span(min(low, value), max(high, value), about=self._preset)
        self._settle()
        self.linked.disabled = self._groups.covariance.empty
        low, high = eye.value_range(self._preset.fit.window.z)  # type: ignore[union-attr]
        # Fixed while the user drags, so that a change of colour is a change of depth.
        self._depths = (round(low - 0.2, 1), round(high + 0.3, 1))

    def _selected_eye(self) -> Preset:
        case = self.state.case
        if case.fit.status == Status.FAILED:
            raise ScanError(f"the selected eye has no fit: {case.fit.reason}")
        self.state.reveal(self.eye)
        return Preset(case.fit.params, case.scan, case.fit)

    def _settle(self) -> None:
        """Take the present parameters as the start for moving correlated ones."""
        self._start, self._chosen = self.params, dict[str, float]()

    def _move(self, name: str) -> None:
        self._chosen[name] = self.sliders[name].value
        together = self._groups.together(self._start, self._chosen) if self.linked.value else {}
        clamped = {other: self.sliders[other].clamped(value) for other, value in together.items()}
        self.params = self.params | clamped | self._chosen

    def draw(self) -> None:
        scan, fit = self._preset.shaped(self.params, self.roughness.value)
        self._draw_surface(scan, fit)
        self.indices, scored = self._groups.judge(scan, fit)
        self.probability, self.novelty = float(scored["score"]), float(scored["novelty"])
        unchanged = self.params == self._preset.params and self.roughness.value == 1
        whose = escape(self.eye) if self.held == "selected" else NAMES[self.held]
        remark = ": unlike both groups" if self.novelty > 1 else ""
        self.score.value = (
            f"<b>{whose}</b>{'' if unchanged else ', reshaped'}<br>"
            f'<span class="onh-big">P(G) = {self.probability:.2f}</span> '
            f"scores as <b>{DIAGNOSES[int(self.probability >= 0.5)]}</b>. "
            f"<small>Novelty {self.novelty:.2f}{remark}</small>"
        )
        table = pd.DataFrame({NAMES[self.held] if unchanged else "Your eye": self.indices})
        table = table.join(self._groups.means.rename(columns=str.capitalize))
        self.table.value = html_table(table.rename(index=lambda name: describe(name).title(False)))
        self.presets["selected"].disabled = self._has_eyes and self.state.concealed
        for name, slider in self.sliders.items():  # last, so that the pictures do not wait
            slider.value = self.params[name]

    def _draw_surface(self, scan: Scan, fit: SurfaceFit) -> None:
        x0, y0 = self._preset.fit.centre
        columns, rows = (np.abs(a) < 0.55 * WINDOW_MM for a in (scan.x - x0, scan.y - y0))
        z, x, y = scan.depth[np.ix_(rows, columns)], scan.x[columns], scan.y[rows]
        if self.views.menu.value == "3-D":
            return self.solid.show(plot_surface(z, x, y, scan.eye, self._depths))
        image = eye.image(z, x, y, limits=self._depths, key="Depth (mm)")
        self.picture.show_views([eye.View("Surface", scan.eye, [image])], 140, scene=self._preset)
        self.profile.show(plot_profile(scan, fit.params, limits=self._depths, model=self.model))
