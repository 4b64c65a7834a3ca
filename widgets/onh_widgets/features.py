"""The part of the ROC panel that tries other features in the Bayes classifier."""

import ipywidgets as w
import pandas as pd
from sklearn.base import clone

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_widgets.controls import Ticks, box, button, html_table
from onh_widgets.panel import Panel

BAYES = BayesClassifier.title
MAX_TRIES_SHOWN = 5


class FeatureTrials(w.VBox):
    """`areas` holds the ROC area of each set of features tried, the first being the usual one."""

    def __init__(self, panel: Panel) -> None:
        self.state, self.models = panel.state, panel.results.models
        self._usual = self.models[BAYES]
        self._usual_features = (
            self._usual.get_params().get("features") or self.state.surface_model.features
        )
        self.ticks = Ticks({})
        self.areas: dict[tuple[str, ...], float] = {}
        self.table = w.HTML()
        self.reset = button("Reset the features", panel.does(self._reset))
        panel.on(self._use, self.ticks)
        caution = "<small>The best of many tries reads too high.</small>"
        bottom = box("row spread", w.HTML(caution), self.reset)
        super().__init__([box("list short", self.ticks), self.table, bottom])

    def offer(self, columns: dict[str, str]) -> None:
        self.ticks.set_options(columns, [name for name in self._usual_features if name in columns])

    def note(self, area: float) -> None:
        """Record the area of the features now ticked."""
        self.areas[tuple(sorted(self.ticks.value))] = area
        first, *later = self.areas
        rows = {
            ", ".join(each): self.areas[each] for each in [first, *later[1 - MAX_TRIES_SHOWN :]]
        }
        table = pd.DataFrame({"Area": rows})
        self.table.value = html_table(table.assign(Change=table["Area"] - self.areas[first]))

    def _use(self) -> None:
        self.models[BAYES] = clone(self._usual).set_params(features=self.ticks.value)
        self.state.revision += 1

    def _reset(self) -> None:
        self.areas.clear()
        self.models[BAYES] = self._usual
        self.ticks.value = tuple(name for name in self._usual_features if name in self.ticks.boxes)
        self.state.revision += 1
