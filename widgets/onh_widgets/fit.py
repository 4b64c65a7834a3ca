"""The Fit panel: one eye's fit, stage by stage, and the means to correct it."""

from dataclasses import replace
from html import escape

import ipywidgets as w
import numpy as np
import plotly.graph_objects as go

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import Status
from onh_toolkit.plots import fit as plots
from onh_toolkit.plots.eye import SIDE_NAMES
from onh_toolkit.surface.fit import fit_surface
from onh_toolkit.surface.model import mean_params
from onh_toolkit.surface.models import SWINDALE
from onh_toolkit.surface.reference_grid import surface_indices
from onh_toolkit.surface.result import SurfaceFit
from onh_widgets.bscan import BScanViewer
from onh_widgets.controls import Pages, Stepper, box, set_visible, toggles
from onh_widgets.outline import OutlineEditor
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point
from onh_widgets.sliders import Player, Slider
from onh_widgets.words import Result, sentence

STAGES = {
    "raw": "<b>The image.</b> The fit takes the boxed part, about the cup, and averages it in "
    "blocks.",
    "parabola": "<b>The parabola.</b> A surface with slant and curvature but no cup is fitted "
    "first.",
    "deepest": "<b>The deepest pixels.</b> The 50 deepest pixels of the residual, or their area on "
    "a coarser grid, give the cup's first centre and depth.",
    "refit": "<b>The refit.</b> The parabola is fitted again without the pixels near the cup, and "
    "the cup is added at its starting values.",
    "iteration": "<b>Iteration {} of {}.</b> Levenberg-Marquardt moves all the parameters at once "
    "to lessen the residual. The white ring is the cup's radius r0.",
    "start": "<b>The other model.</b> The chosen surface model starts from the paper's result.",
    "cupless": "<b>No cup.</b> No cup stands out from this flat surface, so it is fitted with "
    "zm = 0.",
    "region": "<b>Region R and the gradient.</b> In R the model's cup has at least a tenth of its "
    "depth. Wall slopes over 1 there add up to the steepness gr.",
}
STARTING = ["x0", "y0", "zm", "r0", "s"]
OUTCOMES = {Status.OK: "Converged", Status.NO_CUP: "Fitted with no cup", Status.FAILED: "Failed"}
HEIGHT = 320
LARGE_3D = {"height": HEIGHT, "margin_t": 0, "scene_aspectratio": {"x": 1.25, "y": 1.25, "z": 0.7}}


class FitPanel(Panel):
    """One eye's fit, stage by stage, and the means to correct it.

    Parameters
    ----------
    cohort : Cohort, Analysis or State
    **options
        Those of `State`.

    Attributes
    ----------
    eye, stage : str
        The selected id, and the stage on show.
    fit : SurfaceFit
    start : dict or None
        The user's starting values in mm, until they are kept or discarded.
    outline
        Its `points` are the disc's outline, (n, 2) in mm in the right-eye frame.
    """

    title = "Fit"
    intro = (
        "Step through the fit. To correct it, click the cup's centre or drag a starting value. "
        "The diagnosis and id are never shown here."
    )

    def build(self) -> list[w.Widget]:
        self._unkept: dict[str, dict[str, float]] = {}
        self.stepper = Stepper(self.does(self.state.find))
        self.order = w.Dropdown(options=["All eyes", "Worst fits first", "Mended eyes"])
        self._ids, self._ordered_by = self.state.shuffled, self.order.value
        self.reminder = self.button("", self._open_unkept, button_style="warning")
        self.task = toggles(["Surface", "Disc outline"])
        self.player = Player("Stage", 600)
        self.caption, self.values = Result(_dom_classes=["onh-caption"]), Result()
        self.outcome = Result(_dom_classes=["onh-grow"])
        self.pictures = Plot("pictures", self.does(self._place_centre), edits=True)
        self.profile, self.errors = Plot("profile"), Plot("errors")
        self.solid = Plot("solid", settle=True)
        curves = box("columns", self.profile, self.errors)
        self.bscan = BScanViewer(self, side=210, height=HEIGHT - 30)
        self.views = Pages(
            {"Images": self.pictures, "Profile": curves, "B-scan": self.bscan, "3-D": self.solid}
        )
        self.sliders = {name: Slider(describe(name).title(False), digits=3) for name in STARTING}
        self.keep = self.button("Keep this fit", self._keep, button_style="primary")
        self.revert = self.button("Discard changes", self._discard)
        self.undo = self.button("Undo the kept fit", lambda: self.state.mend(start=None))
        self.outline = OutlineEditor(self)
        self.watch(self.order, self.task, self.player.slider, self.views.menu)
        self.on(self._refit, *self.sliders.values())
        buttons = box("row", self.outcome, self.keep, self.revert, self.undo)
        starts = box("sliders three", w.HTML("<b>Starting values</b> (mm)"), *self.sliders.values())
        stage = box("row", self.player, self.views.menu), self.caption, self.views, self.values
        self._surface = box("plain", *stage, box("card", buttons, starts))
        top = box("row", self.stepper, self.reminder, self.order, self.task)
        return [top, self._surface, self.outline]

    @property
    def stage(self) -> str:
        return self._stages[self.player.frame]

    @property
    def start(self) -> dict[str, float] | None:
        return self._unkept.get(self.eye)

    @property
    def subject(self) -> object:
        return self.eye, self.state.revision, self.order.value, self.task.value

    def reason(self, error: BaseException) -> str:
        return self.state.discreet(sentence(error))

    def load(self) -> None:
        surface, loaded = self.task.value == "Surface", False
        try:
            self._list_eyes()
            case = self.state.case
            self.scan, loaded = case.scan, True
        finally:  # or the controls would go on working on the eye before
            set_visible(self._surface, loaded and surface)
            set_visible(self.outline, loaded and not surface)
        self._kept = case.corrections.get("start")
        if not surface:
            return self.outline.load(case)
        self._fit()
        starts = (step.params for step in self.fit.steps if step.stage == "refit")
        start = next(starts, mean_params("normal") | (self.start or self._kept or {}))
        x, y = self.scan.x[-1], self.scan.y[0]
        for name, slider in self.sliders.items():
            low, high = {"x0": (-x, x), "y0": (-y, y)}.get(name) or SWINDALE.slider_range(name)
            slider.span(low, high, about=self.eye)
            slider.value = start[name]

    def _list_eyes(self) -> None:
        """Fix the order when it is chosen: a kept fit must not move the eye in the list."""
        if self.order.value != self._ordered_by:
            if self.order.value == "Worst fits first":
                misfits = self.results.eyes["f"].fillna(np.inf)
                self._ids = list(misfits.sort_values(ascending=False).index)
            elif self.order.value == "Mended eyes":
                self._ids = list(self.state.cohort.mends)
            else:
                self._ids = self.state.shuffled
            self._ordered_by, self.eye = self.order.value, next(iter(self._ids), self.eye)
        side = SIDE_NAMES.get(self.state.cohort.table.get("eye", {}).get(self.eye), "eye")
        self.stepper.show(self._ids, self.eye, side.capitalize())
        left = len(self._left_unkept())
        self.reminder.description = f"Changes not kept ({left}): go back"
        set_visible(self.reminder, left > 0)

    def _left_unkept(self) -> list[tuple[str, str]]:
        """List the eye and the task of each change that is neither kept nor on show."""
        changes = [(id, "Surface") for id in self._unkept]
        changes += [(id, "Disc outline") for id in self.outline.unkept]
        return [change for change in changes if change != (self.eye, self.task.value)]

    def _open_unkept(self) -> None:
        self.eye, self.task.value = self._left_unkept()[-1]

    def _place_centre(self, point: Point) -> None:
        self.sliders["x0"].value, self.sliders["y0"].value = point["x"], point["y"]
        self._refit()

    def _refit(self) -> None:
        self._unkept[self.eye] = {name: control.value for name, control in self.sliders.items()}
        self._fit()

    def _keep(self) -> None:
        if self.start and not self.keep.disabled:  # a click may arrive after the next eye opened
            self.state.mend(start=self.start)
            self._discard()

    def _discard(self) -> None:
        self._unkept.pop(self.eye, None)
        self.reload()

    def _fit(self) -> None:
        start = self.start or self._kept
        fit = self.fit = fit_surface(self.scan, start, model=self.state.surface_model)
        region = [] if fit.status == Status.FAILED else ["region"]
        self._stages = ["raw", *(step.stage for step in fit.steps), *region]
        self.player.reset(len(self._stages) - 1, at=len(fit.steps), about=self.eye)
        self.keep.disabled = fit.status == Status.FAILED or self.start is None
        self.revert.disabled, self.undo.disabled = self.start is None, not self._kept
        whose = "automatic values"
        if self.start:
            whose = "your values (not kept yet)"
        elif self._kept:
            whose = "the kept values, so it counts as manual"
        reason = escape(sentence(ScanError(fit.reason))) if fit.reason else ""
        self.outcome.value = f"<b>{OUTCOMES[fit.status]}</b> from {whose}. {reason}"

    def draw(self) -> None:
        if self.task.value != "Surface":
            return self.outline.draw()
        scan, fit, view, frame = self.scan, self.fit, self.views.menu.value, self.player.frame
        step = min(max(frame - 1, 0), len(fit.steps) - 1)
        so_far, stages = self._stages[: frame + 1], self._stages
        words = STAGES[self.stage].format(so_far.count("iteration"), stages.count("iteration"))
        if self.stage == "region":
            indices = (f"{name} {value:.3g}" for name, value in surface_indices(scan, fit).items())
            words += f" Indices: {', '.join(indices)}."
        self.caption.value = words
        values = {**fit.steps[step].params, "misfit f": fit.steps[step].rms} if fit.steps else {}
        number = "–" if self.stage == "raw" else "{:z.3f}"
        self.values.value = "".join(
            f'<span class="onh-value">{escape(name)} <b>{number.format(value)}</b></span>'
            for name, value in values.items()
        )
        if view == "Images":
            self.pictures.show(self._images(step).update_layout(height=HEIGHT))
        elif view == "B-scan":
            self.bscan.show(scan, self._fit_at(step))
        elif view == "3-D":
            self.solid.show(self._solid(step).update_layout(LARGE_3D))
        elif fit.steps:
            now, limits = fit.steps[step], plots.depth_limits(fit)
            profile = plots.plot_profile(scan, now.params, limits=limits, model=fit.model_at(step))
            self.profile.show(profile.update_layout(height=HEIGHT))
            self.errors.show(plots.plot_error(fit, step).update_layout(height=HEIGHT))
        else:
            self.profile.show(None, "The fit ended before its first step.")
            self.errors.clear()

    def _fit_at(self, step: int) -> SurfaceFit | None:
        if self.stage == "raw":
            return None
        params, model = self.fit.steps[step].params, self.fit.model_at(step)
        return replace(self.fit, params=params, model=model, status=Status.OK)

    def _images(self, step: int) -> go.Figure:
        if self.stage == "raw":
            return plots.plot_window(self.scan, self.fit)
        if self.stage == "region":
            return plots.plot_gradient(self.scan, self.fit)
        return plots.plot_fit(self.scan, self.fit, step)

    def _solid(self, step: int) -> go.Figure:
        scan, window, now = self.scan, self.fit.window, self._fit_at(step)
        if window is None:
            return plots.plot_surface(scan.depth, scan.x, scan.y, scan.eye)
        z = now.model.surface(now.params, window.x, window.y) if now else window.z
        return plots.plot_surface(z, window.x, window.y, scan.eye, plots.depth_limits(self.fit))
