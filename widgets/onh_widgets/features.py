"""The part of the ROC panel that tries other features in the Bayes classifier."""

from typing import Any

import ipywidgets as w
import pandas as pd
from sklearn.base import clone

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_widgets.controls import Ticks, box
from onh_widgets.panel import Panel
from onh_widgets.words import Result, html_table

BAYES = BayesClassifier.title
MAX_TRIES_SHOWN = 5


class FeatureTrials(w.VBox):
    """`areas` holds the ROC area of each set of features tried, the first being the usual one."""

    def __init__(self, panel: Panel, methods: Ticks) -> None:
        self.state, self.models, self._methods = panel.state, panel.results.models, methods
        self.usual: Any = None if BAYES in panel.results.trained else self.models.get(BAYES)
        self.ticks, self.table = Ticks({}), Result()
        self.areas: dict[tuple[str, ...], float] = {}
        self.reset = panel.button("Reset the features", self._reset)
        panel.on(self._try, self.ticks)
        caution = "<small>The best of many tries reads too high.</small>"
        bottom = box("row spread", w.HTML(caution), self.reset)
        super().__init__([box("list short", self.ticks), self.table, bottom])

    def offer(self, columns: dict[str, str]) -> None:
        """List the columns, with the classifier's features ticked."""
        features = self.usual and self.models[BAYES].get_params().get("features")
        used = self.state.surface_model.features if features is None else features
        self.ticks.set_options(columns, [name for name in used if name in columns])

    def note(self, area: float) -> None:
        """Record the area of the features now ticked, and show it with the latest tries."""
        now = tuple(sorted(self.ticks.value))
        self.areas[now] = area
        first, *later = self.areas
        shown = dict.fromkeys([first, *later[1 - MAX_TRIES_SHOWN :], now])
        names = [f"{'▶ Now: ' if each == now else ''}{', '.join(each)}" for each in shown]
        table = pd.DataFrame({"Area": [self.areas[each] for each in shown]}, names)
        self.table.value = html_table(table.assign(Change=table["Area"] - self.areas[first]))

    def _try(self) -> None:
        self._use(clone(self.usual).set_params(features=self.ticks.value))

    def _reset(self) -> None:
        self.areas.clear()
        self._use(self.usual)

    def _use(self, model: BayesClassifier) -> None:
        self.models[BAYES] = model
        self._methods.tick(BAYES)
        self.state.revision += 1
