"""The ROC panel: scores side by side, and what a threshold does with one of them."""

from functools import partial
from html import escape

import ipywidgets as w
import pandas as pd
from sklearn.base import clone

from onh_toolkit import published
from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import style
from onh_toolkit.plots.case import ring
from onh_toolkit.plots.roc import plot_roc
from onh_toolkit.stats.accuracy import OUTCOMES, calls, predictive_values, rates
from onh_toolkit.stats.roc import ROC
from onh_widgets.controls import (
    Result,
    Slider,
    Ticks,
    box,
    button,
    html_table,
    sentence,
    set_options,
    set_visible,
)
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, compact

STATISTICS = {"auc": "Area", "partial_auc": "Partial area", "sensitivity": "Sensitivity"}
BAYES = BayesClassifier.title
PER = 10_000


class ROCPanel(Panel):
    """Read back `rocs`, `counts`, and the `value` of `methods`, `measures`, `features`, `score`,
    `threshold` and `prevalence`. `picked` lists the eyes of the last clicked cell.
    """

    title = "ROC"
    intro = (
        "Each eye is scored by a model that never trained on that person. Click a cell of the "
        "matrix to review its eyes."
    )
    follows = ("revision", "score", "threshold")

    def build(self) -> list[w.Widget]:
        state = self.state
        names = [*self.results.models, *self.results.device_scores]
        first = [state.score] if state.score in names else []
        self.methods = Ticks(
            {name: self.results.title(name) for name in names}, first + self.results.device_scores
        )
        self.measures, self.features = Ticks({}), Ticks({})
        self.score = w.Dropdown(description="Threshold on")
        self.lower = w.Checkbox(description="Low values mean glaucoma", indent=False)
        self.threshold = Slider("Threshold")
        self.prevalence = w.FloatLogSlider(
            0.05, min=-3, max=-0.05, step=None, description="Prevalence"
        )
        self.curves = Plot("curves")
        self.cells = {
            outcome: button(
                "", self.does(partial(self.review, outcome)), tooltip=f"Review: {outcome}"
            )
            for outcome in OUTCOMES.values()
        }
        self.faults, self.rates, self.summary, self.ids = (Result() for _ in range(4))
        self.picked: list[str] = []
        self._drawn: object = None
        self.on(self.refresh, self.methods, self.measures)
        self.on(self._set_features, self.features)
        self.on(self._set_direction, self.lower)
        self.on(lambda: state.use_score(self.score.value), self.score)
        self.on(lambda: state.set_trait("threshold", self.threshold.value), self.threshold)
        self.on(self._draw_matrix, self.prevalence)
        a, b, c, d = self.cells.values()
        heads = map(w.HTML, ["", "Called normal", "Called glaucoma", "Normal", "Glaucoma"])
        matrix = box("matrix", *(next(heads) for _ in range(4)), a, b, next(heads), c, d)
        controls = self.score, self.lower, self.threshold, matrix, self.prevalence, self.rates
        return [
            box("row", w.HTML("<b>Methods</b>"), self.methods),
            self.faults,
            box("columns", self.curves, box("card", *controls, self.ids)),
            self.summary,
            box(
                "columns",
                box("card list", w.HTML("<b>Features of the Bayes classifier</b>"), self.features),
                box("card list", w.HTML("<b>Single measures to overlay</b>"), self.measures),
            ),
        ]

    def review(self, outcome: str) -> None:
        """Put the eyes of one cell, such as "false positive", up for review."""
        self.picked = self.state.review(outcome)
        if not self.state.in_workbench:
            more = ", …" * (len(self.picked) > 12)
            self.ids.value = escape(f"{outcome.capitalize()}: {', '.join(self.picked[:12])}{more}")

    def refresh(self) -> None:
        state = self.state
        if not self.features.boxes:
            self._list_columns()
        for ticks in (self.methods, self.measures):  # another panel may have chosen the score
            if state.score in ticks.boxes and state.score != self.score.value:
                ticks.value = tuple(dict.fromkeys([*ticks.value, state.score]))
        wanted = state.revision, self.methods.value, self.measures.value
        if wanted != self._drawn or self.incomplete:
            self._draw_curves()
            self._drawn = wanted
        if state.score not in self._usable:
            state.use_score(self._usable[0])
        set_options(self.score, {n: self.results.title(n) for n in self._usable}, state.score)
        self.lower.value = state.score in self.results.lower
        set_visible(self.lower, state.score not in self.results.models)
        values = self.results.scores(state.score)["score"]
        probability = state.score in self.results.models and values.dropna().between(0, 1).all()
        low, high = (0, 1) if probability else (values.min(), values.max())
        self.threshold.span(low, high, state.threshold)
        self._draw_matrix()

    def _list_columns(self) -> None:
        names = {name: published.label(name, unit=False) for name in self.results.columns}
        bayes = self.results.models[BAYES]
        usual = bayes.default_features if bayes.features is None else bayes.features
        self.features.set_options(names, [name for name in usual if name in names])
        self.measures.set_options(
            {n: names[n] for n in names if n not in self.results.device_scores}
        )

    def _set_features(self) -> None:
        models = self.results.models
        models[BAYES] = clone(models[BAYES]).set_params(features=self.features.value)
        self.methods.value = tuple(dict.fromkeys([*self.methods.value, BAYES]))
        self.state.revision += 1

    def _set_direction(self) -> None:
        state = self.state
        self.results.lower ^= {state.score}
        with state.hold_trait_notifications():
            state.threshold *= -1
            state.revision += 1

    def _draw_curves(self) -> None:
        faults = []
        colours = style.method_colours([*self.methods.boxes, *self.measures.value])
        self.rocs: dict[str, ROC] = {}
        drawn_in: dict[str, str] = {}
        self._usable = []
        for name in (*self.methods.value, *self.measures.value):
            try:
                rocs = self.results.rocs(name)
            except OnhError as error:
                faults.append(f"{self.results.title(name)}: {sentence(error)}")
                continue
            self.rocs |= rocs
            self._usable.append(name)
            drawn_in |= dict.fromkeys(rocs, colours[name])
        self.faults.value = "".join(f'<div class="onh-fault">{escape(f)}</div>' for f in faults)
        if not self.rocs:
            raise OnhError(" ".join(faults) or "tick a method or a measure")
        legend = {"x": 0.98, "xanchor": "right", "title": None, "bgcolor": "rgba(0,0,0,0)"}
        self._figure = plot_roc(self.rocs, colours=drawn_in).add_trace(ring(0, 0))
        compact(self._figure, height=400, legend=legend, showlegend=True)
        rows = {
            name: {
                title: "{:.2f} ({:.2f} to {:.2f})".format(*roc.summary.loc[statistic])
                for statistic, title in STATISTICS.items()
            }
            | {"No score": roc.counts["unscored"]}
            for name, roc in self.rocs.items()
        }
        scale = next(iter(self.rocs.values())).scale
        table = html_table(pd.DataFrame(rows).T)
        self.summary.value = f"{table}<small>95% intervals, resampling people. {scale}</small>"

    def _draw_matrix(self) -> None:
        state, prevalence = self.state, self.prevalence.value
        scores = self.results.scores(state.score)
        called = calls(scores, state.threshold)
        sensitivity, specificity = rates(called)["estimate"]
        self._figure.data[-1].update(x=[1 - specificity], y=[sensitivity])
        self.curves.show(self._figure)
        self.counts, self.ids.value = {}, ""
        for (label, call), outcome in OUTCOMES.items():
            group = called["call"][called["label"] == label]
            count = self.counts[outcome] = int(group.eq(call).sum())
            expected = PER * (prevalence if label else 1 - prevalence) * count / len(group)
            self.cells[outcome].description = f"{count} {outcome}s\n{expected:,.0f} in {PER:,}"
            self.cells[outcome].disabled = not count
        ppv, npv = predictive_values(scores, prevalence, state.threshold)["estimate"]
        self.rates.value = (
            f"Sensitivity <b>{sensitivity:.0%}</b>, specificity <b>{specificity:.0%}</b>. At this "
            f"prevalence, which gives the counts in {PER:,}, a call of glaucoma is right in "
            f"<b>{ppv:.1%}</b> of eyes and a call of normal in <b>{npv:.1%}</b>."
        ).replace("nan%", "–")
