"""The Model panel: shape the surface by hand, and see the indices and P(G) follow."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.plots import eye
from onh_toolkit.plots.fit import plot_profile, plot_surface
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.typical_eyes import Groups, Preset
from onh_toolkit.surface.fit import as_model, fit_surface
from onh_toolkit.surface.models import SurfaceModel
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import WINDOW_MM
from onh_widgets.controls import (
    PARAMETER_RANGES,
    Pages,
    Result,
    Slider,
    box,
    button,
    html_table,
    round_step,
    set_visible,
)
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot
from onh_widgets.state import State

NAMES = {"normal": "Mean normal eye", "glaucoma": "Mean glaucoma eye", "selected": "Selected eye"}
PAPER, COHORT = "the paper's groups", "this cohort's groups"
TWO_COLUMNS_HOLD = 13  # parameters; more need a third column, and so shorter labels


class ModelPanel(Panel):
    """A surface model's parameters on sliders.

    Parameters
    ----------
    cohort : Cohort or State, optional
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
    follows = ("eye", "revision", "masked")

    def __init__(
        self,
        cohort: Cohort | State | None = None,
        surface_model: str | SurfaceModel = "swindale",
        **options: Any,
    ) -> None:
        self.model = cohort.surface_model if isinstance(cohort, State) else as_model(surface_model)
        super().__init__(cohort, surface_model=self.model, **options)

    def build(self) -> list[w.Widget]:
        self._has_eyes = hasattr(self, "state") and self.state.cohort.has_images
        self._papers, self._preset_name = Groups.of_paper(self.model), "normal"
        self._loaded: tuple[Any, ...] | None = None
        self.sliders = {name: self._slider(name) for name in self.model.names}
        self.roughness = Slider("Roughness", 0, 2, 0.05)
        self.presets = {name: button(NAMES[name], partial(self.preset, name)) for name in NAMES}
        self.groups = w.Dropdown(description="Against", options=[PAPER, COHORT])
        self.linked = w.Checkbox(True, description="Move correlated parameters", indent=False)
        set_visible(self.presets["selected"], self._has_eyes)
        set_visible(self.groups, self._has_eyes and {0, 1} <= set(self._labels()))
        self.picture, self.profile = Plot("picture"), Plot("profile")
        self.solid = Plot("solid", settle=True)
        self.score, self.table = Result(), Result()
        self.views = Pages({"Map": box("columns", self.picture, self.profile), "3-D": self.solid})
        for name, slider in self.sliders.items():
            self.on(partial(self._move, name), slider)
        self.on(self._draw, self.roughness, self.views.menu)
        self.on(self.refresh, self.groups)
        self.on(self._settle, self.linked)
        self.views.layout.flex = "1 1 515px"
        verdict = box("card", box("row spread", self.score, self.views.menu), self.table)
        verdict.layout.flex = "1 1 360px"
        sliders = box("card sliders", *self.sliders.values(), self.roughness)
        if len(self.sliders) > TWO_COLUMNS_HOLD:
            sliders.add_class("onh-three")
        choices = box("row", *self.presets.values(), self.groups, self.linked)
        return [choices, box("columns", self.views, verdict), sliders]

    @property
    def params(self) -> dict[str, float]:
        return {name: control.value for name, control in self.sliders.items()}

    def preset(self, name: str) -> None:
        """Go to the mean eye of the group "normal" or "glaucoma", or to the "selected" eye."""

        def choose() -> None:
            if name not in NAMES or (name == "selected" and not self._has_eyes):
                raise OnhError(f"there is no preset {name!r}")
            self._preset_name, self._loaded = name, None
            if name == "selected" and {0, 1} <= set(self._labels()):
                self.groups.value = COHORT  # the paper's hold for the HRT alone
            self.refresh()

        self.run(choose)

    def refresh(self) -> None:
        concealed = self._has_eyes and self.state.concealed
        self.presets["selected"].disabled = concealed
        if concealed and self._preset_name == "selected":
            self._preset_name = "normal"
        # Another selection, or a correction, must not undo the user's shaping of a mean eye.
        wanted: tuple[Any, ...] = (self._preset_name, self.groups.value)
        if self._preset_name == "selected":
            wanted += (self.eye, self.state.revision)
        if wanted != self._loaded:
            self._loaded = None
            self._load()
            self._loaded = wanted
        self._draw()

    def _labels(self) -> pd.Series:
        return self.state.cohort.table["label"]

    def _slider(self, name: str) -> Slider:
        low, high = self._range(name)
        measure = self.model.measures[name]
        text = measure.title()
        if len(self.model.names) > TWO_COLUMNS_HOLD:
            text = f"{name} ({measure.unit})" if measure.unit else name
        return Slider(text, low, high, round_step(low, high), tooltip=measure.title())

    def _range(self, name: str) -> tuple[float, float]:
        return PARAMETER_RANGES[name] if self.model.is_papers else self.model.slider_range(name)

    def _load(self) -> None:
        self._groups = self._papers
        if self.groups.value == COHORT:
            call = Groups.of_cohort, self.state.cohort, self.model
            self._groups = self.results.once("Measuring the groups", *call)
        if self._preset_name == "selected":
            self._preset = self._selected_eye()
        else:
            self._preset = self._groups.presets[self._preset_name]
        self.roughness.value = 1
        for name, value in self._preset.params.items():
            low, high = self._range(name)
            self.sliders[name].min, self.sliders[name].max = min(low, value), max(high, value)
            self.sliders[name].value = value
        self._settle()
        self.linked.disabled = self._groups.covariance.empty
        low, high = eye.value_range(self._preset.fit.window.z)  # type: ignore[union-attr]
        # Fixed while the user drags, so that a change of colour is a change of depth.
        self._depths = (round(low - 0.2, 1), round(high + 0.3, 1))

    def _selected_eye(self) -> Preset:
        scan = self.state.scan()
        fit = fit_surface(scan, model=self.model)
        if fit.status == Status.FAILED:
            raise ScanError(f"the selected eye has no fit: {fit.reason}")
        self.state.reveal(self.eye)
        return Preset(fit.params, scan, fit)

    def _settle(self) -> None:
        """Count later moves from here."""
        self._start, self._chosen = self.params, dict[str, float]()

    def _move(self, name: str) -> None:
        self._chosen[name] = self.sliders[name].value
        with ExitStack() as later:  # the pictures go to the page before the other sliders
            if self.linked.value:
                for other, value in self._groups.together(self._start, self._chosen).items():
                    later.enter_context(self.sliders[other].hold_sync())
                    self.sliders[other].value = value
            self._draw()

    def _draw(self) -> None:
        if self._loaded is None:
            return self.refresh()
        scan, fit = self._preset.shaped(self.params, self.roughness.value)
        self._draw_surface(scan, fit)
        self.indices, scored = self._groups.judge(scan, fit)
        self.probability, self.novelty = float(scored["score"]), float(scored["novelty"])
        unchanged = self.params == self._preset.params and self.roughness.value == 1
        remark = f"Novelty {self.novelty:.2f}"
        if self.novelty > 1:
            remark += ": unlike both groups"
        call = DIAGNOSES[int(self.probability >= 0.5)]
        self.score.value = (
            f'<span class="onh-big">P(G) = {self.probability:.2f}</span> '
            f"<br>scores as <b>{call}</b>. <small>{remark}</small>"
        )
        table = pd.DataFrame({NAMES[self._preset_name] if unchanged else "Your eye": self.indices})
        table = table.join(self._groups.means.rename(columns=str.capitalize))
        self.table.value = html_table(table.rename(index=lambda name: describe(name).title(False)))

    def _draw_surface(self, scan: Scan, fit: SurfaceFit) -> None:
        x0, y0 = self._preset.fit.centre
        columns, rows = (np.abs(a) < 0.55 * WINDOW_MM for a in (scan.x - x0, scan.y - y0))
        z, x, y = scan.depth[np.ix_(rows, columns)], scan.x[columns], scan.y[rows]
        if self.views.menu.value == "3-D":
            return self.solid.show(plot_surface(z, x, y, scan.eye, self._depths))
        image = eye.image(z, x, y, limits=self._depths, key="Depth (mm)")
        self.picture.show_views([eye.View("Surface", scan.eye, [image])], 140, scene=self._preset)
        self.profile.show(plot_profile(scan, fit.params, limits=self._depths, model=self.model))
