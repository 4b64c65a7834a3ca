"""The ROC panel: scores side by side, and what a threshold does with one of them."""

import colorsys
from html import escape
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from sklearn.base import clone

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.plots import style
from onh_toolkit.plots.case import ring
from onh_toolkit.plots.roc import plot_intervals, plot_roc
from onh_toolkit.stats.accuracy import OUTCOMES, calls
from onh_toolkit.stats.misses import joint_model
from onh_toolkit.stats.roc import ROC
from onh_widgets.controls import Pages, Ticks, box, set_options, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.sliders import Slider, round_step
from onh_widgets.state import SENT, THRESHOLD_STEPS
from onh_widgets.words import Result, html_table, notice, sentence
from onh_widgets.work import Unfinished

STATISTICS = {"auc": "Area", "partial_auc": "Partial area", "sensitivity": "Sensitivity"}
PER = 10_000
PREVALENCES = np.r_[1:10, 10:100:5, 100:901:25] / 1000
BAYES = BayesClassifier.title
MAX_TRIES_SHOWN = 5


class Cell(w.Button):
    """A button in the confusion matrix, which shows its count of eyes."""

    def clear(self) -> None:
        self.description, self.disabled = "–", True  # given no text, the page keeps the old one


class FeatureTrials(w.VBox):
    """Other features for the Bayes classifier. `areas` has each set's ROC area, the usual first."""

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


class ROCPanel(Panel):
    """ROC curves side by side, and the calls at one threshold.

    Parameters
    ----------
    cohort : Cohort, Analysis or State
    **options
        Those of `State`.

    Attributes
    ----------
    rocs : dict of str to ROC
    counts : dict of str to int
        The eyes in each cell of the matrix, such as "false positive".
    picked : list of str
        The ids in the cell that was last clicked.
    methods, measures, features, score, threshold, prevalence
        The controls. Read or set their `value`.
    """

    title = "ROC"
    intro = (
        "Each eye is scored by a model that never trained on that person. Click a cell of the "
        "matrix to review its eyes."
    )

    def build(self) -> list[w.Widget]:
        state, names = self.state, self.results.menu()
        first = [name for name in names if name in (state.score, *self.results.device_scores)]
        self.methods, self.measures = Ticks(names, first), Ticks({})
        self.only, self.misses = w.Checkbox(indent=False), Plot("misses", self.does(self._send_row))
        self.trials = FeatureTrials(self, self.methods)
        self.features = self.trials.ticks
        self.score = w.Dropdown(description="Threshold on")
        self.lower = w.Checkbox(description="Low values mean glaucoma", indent=False)
        self.threshold, self.prevalence = Slider("Threshold"), Slider("Prevalence")
        self.prevalence.scale, self.prevalence.unit, self.prevalence.value = 100, "%", 0.05
        self.prevalence.offer(PREVALENCES)
        self.curves = Plot("curves")
        self.cells = {outcome: Cell(tooltip="Review them") for outcome in OUTCOMES.values()}
        for outcome, cell in self.cells.items():
            cell.on_click(self.does(lambda _, outcome=outcome: self.review(outcome)))
        self.faults, self.rates, self.summary, self.ids = (Result() for _ in range(4))
        self.picked: list[str] = []
        self.watch(self.methods, self.measures, self.prevalence)
        self.on(lambda: state.set_trait("subgroup_only", self.only.value), self.only)
        self.on(self._set_direction, self.lower)
        self.on(lambda: state.use_score(self.score.value), self.score)
        self.on(self._set_threshold, self.threshold)
        a, b, c, d = self.cells.values()
        heads = map(w.HTML, ["", "Called normal", "Called glaucoma", "Normal", "Glaucoma"])
        matrix = box("matrix", *(next(heads) for _ in range(4)), a, b, next(heads), c, d)
        controls = self.score, self.lower, self.threshold, matrix, self.prevalence, self.rates
        self.pages = Pages(
            {
                "Threshold": box("spaced", *controls),
                "Intervals": self.summary,
                "Misses": self.misses,
                **({"Bayes features": self.trials} if self.trials.usual else {}),
                "Single measures": box("list", self.measures),
            }
        )
        self.watch(self.pages.menu)
        card = box("card spaced", self.pages.menu, self.pages)
        beside = box("spaced", self.only, card, self.faults, self.ids)
        return [self.methods, box("columns", self.curves, beside)]

    def review(self, outcome: str) -> None:
        """Put the eyes of one cell, such as "false positive", up for review."""
        ids = pd.Index(self.state.queued(outcome)).intersection(self._within, sort=False)
        self._list(outcome, self.state.review(SENT if self._within else outcome, ids))

    def _list(self, title: str, ids: list[str]) -> None:
        self.picked = ids
        if not self.state.in_workbench:
            listed = ids if len(ids) <= 12 else [*ids[:12], "…"]
            self.ids.value = escape(f"{title.capitalize()}: {', '.join(listed)}")

    @property
    def subject(self) -> object:
        state = self.state
        ticked = self.methods.value, self.measures.value
        return state.revision, state.score, ticked, state.subgroup, state.subgroup_only

    @property
    def _within(self) -> tuple[str, ...]:
        """The subgroup that the panel keeps to, if any."""
        return self.state.subgroup if self.state.subgroup_only else ()

    def clear(self) -> None:
        self.rocs: dict[str, ROC] = {}
        self.counts: dict[str, int] = {}

    def load(self) -> None:
        results, score, subgroup = self.results, self.state.score, self.state.subgroup
        self.only.description = f"Only the subgroup of {len(subgroup):,} eyes (exploratory)"
        self.only.value = self.state.subgroup_only
        set_visible(self.only, bool(subgroup))
        names = {name: describe(name, results.eyes).title(False) for name in results.columns}
        self.trials.offer(names)
        self.methods.set_options(results.menu(*results.comparators), self.methods.value)
        others = {name: names[name] for name in names if name not in self.methods.boxes}
        self.measures.set_options(others, self.measures.value)
        if score != self.score.value:  # it was chosen elsewhere
            (self.measures if score in others else self.methods).tick(score)
        self._load_curves()

    def _set_threshold(self) -> None:
        self.state.threshold, self.ids.value = self.threshold.value, ""

    def _set_direction(self) -> None:
        state = self.state
        self.results.reversed ^= {state.score}
        with state.hold_trait_notifications():
            state.threshold = 0 - state.threshold
            state.revision += 1

    def _load_curves(self) -> None:
        drawn: dict[str, ROC] = {}
        usable, colours, news = [], dict[str, str](), {}
        for name in [*self.methods.value, *self.measures.value]:
            try:
                rocs = self.results.rocs(name, self._within)
            except OnhError as error:
                news[f"{self.results.title(name)}: {sentence(error)}"] = True
                continue
            except Unfinished as wait:
                news[str(wait)], rocs = False, {}
            drawn |= rocs
            usable.append(name)
            place = [*self.methods.boxes, *self.measures.boxes].index(name)
            colours |= dict.fromkeys(rocs, _colour(place))
        if not drawn:
            reason = " ".join(news) or "tick a method or a measure"
            raise Unfinished(reason) if usable else OnhError(reason)
        self._offer_scores(usable)
        self.rocs = drawn
        self.faults.value = "".join(notice(text, is_fault) for text, is_fault in news.items())
        legend = {"x": 0.98, "xanchor": "right", "title": None, "bgcolor": "rgba(0,0,0,0)"}
        self._figure = plot_roc(self.rocs, colours=colours).add_trace(ring(0, 0))
        compact(self._figure, height=460, legend=legend, showlegend=True)
        self.summary.value = _summary(self.rocs)
        if BAYES in self.rocs and not self._within:
            self.trials.note(self.rocs[BAYES].summary.at["auc", "estimate"])

    def _offer_scores(self, usable: list[str]) -> None:
        state, results, slider = self.state, self.results, self.threshold
        if state.score not in usable:
            state.use_score(usable[0])
        names = results.menu(*usable)
        set_options(self.score, {name: names[name] for name in usable}, state.score)
        is_model = state.score in results.models
        self.lower.value = results.sign(state.score) < 0
        set_visible(self.lower, not is_model)
        low, high = results.scores(state.score)["score"].agg(["min", "max"])
        if is_model and 0 <= low <= high <= 1:
            low, high = 0, 1
        step = round_step(low, high, THRESHOLD_STEPS)
        stops = (np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step).round(12)
        slider.scale, slider.unit = state.units()
        slider.offer(stops[::-1] if slider.scale < 0 else stops, about=state.score)

    def draw(self) -> None:
        state, prevalence = self.state, self.prevalence.value
        self.threshold.value = state.threshold
        scores = self.results.scores(state.score).loc[list(self._within) or slice(None)]
        called = calls(scores, state.threshold)
        labels, made = called["label"].to_numpy(), called["call"].to_numpy()
        rate, expected = {}, {}
        for (label, call), outcome in OUTCOMES.items():
            eyes = self.counts[outcome] = int(sum(made[labels == label] == call))
            rate[label, call] = eyes / (labels == label).sum()
            share = prevalence if label else 1 - prevalence
            expected[label, call] = PER * share * rate[label, call]
            cell, name = self.cells[outcome], outcome if eyes == 1 else f"{outcome}s"
            cell.description = f"{eyes} {name}\n{expected[label, call]:,.0f} in {PER:,}"
            cell.disabled = not eyes
        self._figure.data[-1].update(x=[rate[0, 1]], y=[rate[1, 1]])
        self.curves.show(self._figure)
        npv, ppv = (_share(expected[call, call], expected[1 - call, call]) for call in (0, 1))
        self.rates.value = (
            f"A value {escape(state.rule())} is called glaucoma. Sensitivity "
            f"<b>{rate[1, 1]:.0%}</b>, specificity <b>{rate[0, 0]:.0%}</b>. At this prevalence, "
            f"which gives the counts in {PER:,}, a call of glaucoma is right in <b>{ppv}</b> of "
            f"eyes and a call of normal in <b>{npv}</b>."
        )
        if trained_on := scores.filter(["trained_on"]).count().sum():
            self.rates.value += f" {trained_on:,} scans of people it learnt from are left out."
        if self.pages.menu.value == "Misses":
            self.misses.attempt(lambda: self._plot_misses(scores))

    def _plot_misses(self, scores: pd.DataFrame) -> go.Figure:
        table = joint_model(scores, self.results.eyes, self.state.threshold)
        table.index = [
            f"{mistake.capitalize()}: {describe(trait).title(False)}, {odds:.2g} ({len(ids)} eyes)"
            for (mistake, trait), odds, ids in table[["odds_ratio", "ids"]].itertuples()
        ]
        self._missed = table["ids"].rename(style.text)
        axis = "Odds ratio, per SD of a number"
        figure = plot_intervals(table, "odds_ratio", "Click a row to review its eyes", axis, 1)
        figure.update_xaxes(type="log", autorange=True, tickvals=[0.01, 0.1, 0.3, 1, 3, 10, 100])
        figure.update_yaxes(visible=False, autorange=False, range=[len(table) - 0.5, -1])
        above = {"xref": "paper", "x": 0, "yanchor": "bottom", "yshift": 2, "showarrow": False}
        figure.layout.annotations = [above | {"y": row, "text": row} for row in self._missed.index]
        return compact(figure, height=max(400, 30 * len(table)), hovermode="y", margin_l=8)

    def _send_row(self, point: Point) -> None:
        self._list("these mistakes", self.state.review(ids=self._missed[point["y"]]))


def _share(right: float, wrong: float) -> str:
    return f"{right / (right + wrong):.1%}" if right + wrong else "–"


def _colour(place: int) -> str:
    """Take a colour from the toolkit's palette, or else a hue that the golden angle keeps apart."""
    if place < len(style.PALETTE):
        return style.PALETTE[place]
    shade = colorsys.hls_to_rgb(place * 0.381966 % 1, (0.42, 0.58)[place % 2], 0.7)
    return "#" + bytes(round(255 * part) for part in shade).hex()


def _summary(rocs: dict[str, ROC]) -> str:
    rows = {
        name: {
            title: "{:.2f} ({:.2f}–{:.2f})".format(*roc.summary.loc[statistic])
            for statistic, title in STATISTICS.items()
        }
        | {"No score": roc.counts["unscored"]}
        for name, roc in rocs.items()
    }
    scale = next(iter(rocs.values())).scale
    table = html_table(pd.DataFrame(rows).T)
    return f"{table}<small>95% intervals, resampling people. {scale}</small>"
