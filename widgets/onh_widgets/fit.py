"""The Fit panel: one eye's fit, stage by stage, and the means to mend it."""

from html import escape

import ipywidgets as w
import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.plots import fit as plots
from onh_toolkit.plots.eye import SIDE_NAMES
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.indices import surface_indices
from onh_toolkit.surface.model import mean_params, model_surface
from onh_widgets.controls import (
    Player,
    Result,
    Stepper,
    box,
    button,
    parameter_sliders,
    sentence,
    set_visible,
)
from onh_widgets.outline import OutlineEditor
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point

STAGES = {
    "raw": (
        "The image",
        "The fit takes the boxed part, about the cup, and averages it in blocks.",
    ),
    "parabola": (
        "The parabola",
        "A surface with slant and curvature but no cup is fitted first.",
    ),
    "deepest": (
        "The deepest pixels",
        "The 50 deepest pixels of the residual, or their area on a coarser grid, give the "
        "cup's first centre and depth.",
    ),
    "refit": (
        "The refit",
        "The parabola is fitted again without the pixels near the cup, and the cup is added at "
        "its starting values.",
    ),
    "iteration": (
        "Iteration",
        "Levenberg-Marquardt moves all ten parameters at once to lessen the residual. The "
        "white ring is the cup's radius r0.",
    ),
    "cupless": (
        "No cup",
        "No cup stands out from this flat surface, so it is fitted with zm = 0.",
    ),
    "region": (
        "Region R and the gradient",
        "In R the model's cup has at least a tenth of its depth. Wall slopes over 1 there add "
        "up to the steepness gr.",
    ),
}
OUTCOMES = {"ok": "Converged", "no_cup": "Fitted with no cup", "failed": "Failed"}


class FitPanel(Panel):
    """Read back `eye`, `fit`, `stage` and `start` (the user's starting values, or None)."""

    title = "Fit"
    intro = (
        "Step through the fit of the surface model. The diagnosis is never shown here, nor the "
        "id, which may give it away."
    )

    def build(self) -> list[w.Widget]:
        self.start: dict[str, float] | None = None
        self.stepper = Stepper(self.does(self.select), self.does(self.state.find))
        self.order = w.Dropdown(options=["All eyes", "Worst fits first", "Mended eyes"])
        self.task = w.ToggleButtons(options=["Surface", "Disc outline"])
        self.player = Player("Stage", 600)
        self.caption, self.outcome = Result(_dom_classes=["onh-caption"]), Result()
        self.pictures = Plot("pictures", self.does(self._place_centre))
        self.profile, self.errors = Plot("profile"), Plot("errors")
        self.solid = Plot("solid", settle=True)
        self.sliders = parameter_sliders(["x0", "y0", "zm", "r0", "s"])
        self.keep = button("Keep this fit", self.does(self._keep), button_style="primary")
        self.revert = button("Discard changes", lambda: self.run(self.refresh))
        self.undo = button("Undo the kept fit", self.does(lambda: self.state.mend(start=None)))
        self.outline = OutlineEditor(self)
        self.on(self._reorder, self.order)
        self.on(self.refresh, self.task)
        self.on(self._draw, self.player.slider)
        self.on(self._refit, *self.sliders.values())
        hint = w.HTML("<b>Starting values.</b> Drag, or click an image for the centre.")
        self._surface = box(
            "plain",
            self.player,
            self.caption,
            self.pictures,
            box(
                "card",
                box("row", hint.add_class("onh-grow"), self.keep, self.revert, self.undo),
                box("sliders", *self.sliders.values()),
                self.outcome,
            ),
            box("columns", self.profile, self.errors, self.solid),
        )
        return [box("row", self.stepper, self.order, self.task), self._surface, self.outline]

    @property
    def stage(self) -> str:
        return self._stages[self.player.frame]

    def reason(self, error: Exception) -> str:
        return self.state.discreet(super().reason(error))

    def refresh(self) -> None:
        surface = self.task.value == "Surface"
        self.start, self.keep.disabled = None, True
        side = SIDE_NAMES.get(self.state.cohort.table.get("eye", {}).get(self.eye), "eye")
        self.stepper.show(self._ids(), self.eye, side.capitalize())
        loaded = False
        try:
            self.scan, loaded = self.state.scan(), True
        finally:  # or the controls would go on working on the eye before
            set_visible(self._surface, loaded and surface)
            set_visible(self.outline, loaded and not surface)
        if not surface:
            return self.outline.show(self.scan)
        self.fit = fit_surface(self.scan)
        starts = (step.params for step in self.fit.steps if step.stage == "refit")
        start = next(starts, mean_params("normal"))
        for name, reach in (("x0", self.scan.x[-1]), ("y0", self.scan.y[0])):
            self.sliders[name].min, self.sliders[name].max = -round(reach, 1), round(reach, 1)
        for name, control in self.sliders.items():
            control.value = start[name]
        self._show_fit()

    def _ids(self) -> list[str]:
        if self.order.value == "Worst fits first":
            return list(self.results.eyes["f"].fillna(np.inf).sort_values(ascending=False).index)
        return list(self.state.cohort.mends) if self.order.index else self.state.shuffled

    def _reorder(self) -> None:
        self.eye = next(iter(self._ids()), self.eye)
        self.refresh()

    def _place_centre(self, point: Point) -> None:
        self.sliders["x0"].value, self.sliders["y0"].value = point["x"], point["y"]
        self._refit()

    def _refit(self) -> None:
        self.start = {name: control.value for name, control in self.sliders.items()}
        self.fit = fit_surface(self.scan, self.start)
        self._show_fit()

    def _keep(self) -> None:
        if not self.keep.disabled:  # a click may arrive after the next eye has opened
            self.state.mend(start=self.start)

    def _show_fit(self) -> None:
        fit, failed = self.fit, self.fit.status == "failed"
        self._stages = ["raw", *(step.stage for step in fit.steps), *["region"] * (not failed)]
        self.player.reset(len(self._stages) - 1, at=len(fit.steps))
        self.keep.disabled = failed or self.start is None
        self.revert.disabled, self.undo.disabled = self.start is None, not self.scan.start
        whose = "the kept values, so it counts as manual" if self.scan.start else "automatic values"
        values = ", ".join(f"{name} {fit.params[name]:.3f}" for name in self.sliders)
        self.outcome.value = (
            f"<b>{OUTCOMES[fit.status]}</b> from "
            f"{'your values (not kept yet)' if self.start else whose}. "
            + escape(sentence(ScanError(fit.reason)) if fit.reason else "")
            + f" Result in mm: {values}; misfit f {fit.f:.3f}." * (not failed)
        )
        self._draw()

    def _draw(self) -> None:
        scan, fit, stage = self.scan, self.fit, self.stage
        step = min(max(self.player.frame - 1, 0), len(fit.steps) - 1)
        name, words = STAGES[stage]
        if stage == "raw":
            self.pictures.show(plots.plot_window(scan, fit))
        elif stage == "region":
            self.pictures.show(plots.plot_gradient(scan, fit))
            indices = surface_indices(scan, fit)
            words += (
                " Indices: "
                + ", ".join(f"{key} {value:.3g}" for key, value in indices.items())
                + "."
            )
        else:
            self.pictures.show(plots.plot_fit(scan, fit, step))
        if stage == "iteration":
            name += f" {step - self._stages.index(stage) + 2} of {self._stages.count(stage)}"
        self.caption.value = f"<b>{name}.</b> {words}"
        if fit.window is None:
            self.profile.clear()
            self.errors.clear()
            return self.solid.show(plots.plot_surface(scan.depth, scan.x, scan.y, scan.eye))
        window, params, limits = fit.window, fit.steps[step].params, plots.depth_limits(fit)
        self.profile.show(plots.plot_profile(scan, params, limits=limits))
        self.errors.show(plots.plot_error(fit, step))
        z = window.z if stage == "raw" else model_surface(params, window.x, window.y)
        self.solid.show(plots.plot_surface(z, window.x, window.y, scan.eye, limits))
