"""The Model panel: shape the surface by hand, and see the indices and P(G) follow."""

from functools import partial

import ipywidgets as w
import pandas as pd

from onh_toolkit import published
from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.plots.eye import View, eye_figure, image
from onh_toolkit.plots.fit import plot_profile, plot_surface
from onh_toolkit.surface.indices import surface_indices
from onh_toolkit.surface.model import PARAMETERS, mean_params
from onh_toolkit.surface.roughness import rough_eye
from onh_widgets.controls import Result, Slider, box, button, html_table, parameter_sliders
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot

DEPTHS = (0.6, 2.0)  # mm; fixed, so that a change of colour is a change of depth
GROUPS = ("normal", "glaucoma")


class ModelPanel(Panel):
    """The ten parameters on sliders. Read back `params`, `indices` and `probability`."""

    title = "Model"
    intro = (
        "Ten numbers shape a synthetic right eye. The roughness stands in for vessels and an "
        "uneven cup: without it, the indices are those of no real eye."
    )
    follows = ()

    def build(self) -> list[w.Widget]:
        self.classifier = BayesClassifier.published()
        self.sliders = parameter_sliders(PARAMETERS)
        self.roughness = Slider("Roughness (1 is realistic)", 0, 2, 0.05)
        self._set("normal")
        self.on(self.refresh, self.roughness, *self.sliders.values())
        self.presets = {
            group: button(f"Mean {group} eye", partial(self.preset, group)) for group in GROUPS
        }
        self.picture, self.profile = Plot("picture"), Plot("profile")
        self.solid = Plot("solid", settle=True)
        self.score, self.table = Result(), Result()
        sliders = box("sliders", *self.sliders.values(), self.roughness)
        return [
            box("columns", self.picture, self.profile, self.solid),
            box(
                "columns",
                box("card", box("row", *self.presets.values()), sliders),
                box("card", self.score, self.table),
            ),
        ]

    @property
    def params(self) -> dict[str, float]:
        return {name: control.value for name, control in self.sliders.items()}

    def preset(self, group: str) -> None:
        """Go to the paper's mean eye of the group "normal" or "glaucoma"."""
        self.run(lambda: self._set(group))
        self.run(self.refresh)

    def refresh(self) -> None:
        scan, fit = rough_eye(self.params, self.roughness.value)
        depth = image(scan.depth, scan.x, scan.y, limits=DEPTHS, key="Depth (mm)")
        self.picture.show(eye_figure([View("Surface", scan.eye, [depth])], side=180))
        self.profile.show(plot_profile(scan, fit.params, limits=DEPTHS))
        self.indices = surface_indices(scan, fit)
        eye = pd.DataFrame([fit.params | self.indices])
        self.probability = float(self.classifier.predict_proba(eye)[0, 1])
        self.score.value = (
            f'<span class="onh-big">P(G) = {self.probability:.2f}</span> '
            f"scores as <b>{GROUPS[self.probability >= 0.5]}</b><br>"
            "<small>The probability of glaucoma by the classifier and the group means of "
            "Swindale et al. (2000).</small>"
        )
        table = pd.DataFrame({"This eye": self.indices})
        for group in GROUPS:
            table[group.capitalize()] = published.MEASURES[f"{group}_mean"]
        self.table.value = html_table(table.rename(index=published.label))
        self.solid.show(plot_surface(scan.depth, scan.x, scan.y, scan.eye, DEPTHS))

    def _set(self, group: str) -> None:
        self.roughness.value = 1
        for name, value in mean_params(group).items():
            self.sliders[name].value = value
