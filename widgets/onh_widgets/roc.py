"""The ROC panel: scores side by side, and what a threshold does with one of them."""

import colorsys
from collections.abc import Iterator
from functools import partial
from html import escape
from itertools import count

import ipywidgets as w
import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.plots import style
from onh_toolkit.plots.case import ring
from onh_toolkit.plots.roc import plot_roc
from onh_toolkit.stats.accuracy import OUTCOMES, calls
from onh_toolkit.stats.roc import ROC
from onh_widgets.controls import (
    Pages,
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
from onh_widgets.features import BAYES, FeatureTrials
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, compact
from onh_widgets.state import THRESHOLD_STEPS
from onh_widgets.work import Unfinished

STATISTICS = {"auc": "Area", "partial_auc": "Partial area", "sensitivity": "Sensitivity"}
PER = 10_000


class ROCPanel(Panel):
    """ROC curves side by side, and the calls at one threshold.

    Parameters
    ----------
    cohort : Cohort or State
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
    follows = ("revision", "score", "threshold")

    def build(self) -> list[w.Widget]:
        state, names = self.state, self.results.menu()
        first = [name for name in names if name in (state.score, *self.results.device_scores)]
        self.methods, self.measures = Ticks(names, first), Ticks({})
        self.trials = FeatureTrials(self)
        self.features = self.trials.ticks
        self.score = w.Dropdown(description="Threshold on")
        self.lower = w.Checkbox(description="Low values mean glaucoma", indent=False)
        self.threshold = Slider("Threshold")
        self.prevalence = w.FloatLogSlider(0.05, min=-3, max=-0.05, step=None)
        self.prevalence.description = "Prevalence"
        self.curves = Plot("curves")
        self.cells = {
            outcome: button("", self.does(partial(self.review, outcome)), tooltip="Review them")
            for outcome in OUTCOMES.values()
        }
        self.faults, self.rates, self.summary, self.ids = (Result() for _ in range(4))
        self.rocs: dict[str, ROC] = {}
        self.counts: dict[str, int] = {}
        self.picked: list[str] = []
        self._colours: dict[str, str] = {}
        self._drawn: object = None
        self._tried = self.results.models[BAYES]
        self.on(self.refresh, self.methods, self.measures, self.prevalence)
        self.on(self._set_direction, self.lower)
        self.on(lambda: state.use_score(self.score.value), self.score)
        self.on(lambda: state.set_trait("threshold", self.threshold.value), self.threshold)
        a, b, c, d = self.cells.values()
        heads = map(w.HTML, ["", "Called normal", "Called glaucoma", "Normal", "Glaucoma"])
        matrix = box("matrix", *(next(heads) for _ in range(4)), a, b, next(heads), c, d)
        controls = self.score, self.lower, self.threshold, matrix, self.prevalence, self.rates
        self.pages = Pages(
            {
                "Threshold": box("spaced", *controls, self.ids),
                "Intervals": self.summary,
                "Bayes features": self.trials,
                "Single measures": box("list", self.measures),
            }
        )
        beside = box("card spaced", self.pages.menu, self.pages)
        return [self.methods, box("columns", self.curves, box("spaced", beside, self.faults))]

    def review(self, outcome: str) -> None:
        """Put the eyes of one cell, such as "false positive", up for review."""
        self.picked = self.state.review(outcome)
        if not self.state.in_workbench:
            listed = self.picked if len(self.picked) <= 12 else [*self.picked[:12], "…"]
            self.ids.value = escape(f"{outcome.capitalize()}: {', '.join(listed)}")

    def refresh(self) -> None:
        try:
            self._follow_choices()
            wanted = self.state.revision, self.methods.value, self.measures.value
            if wanted != self._drawn or self.incomplete:
                self._draw_curves()
                self._drawn = wanted
            self._show_score()
            self._draw_matrix()
        except BaseException:
            self.counts = {}
            for cell in self.cells.values():
                cell.description, cell.disabled = "", True
            raise

    def _follow_choices(self) -> None:
        """List the columns, and tick what was chosen elsewhere."""
        results, score = self.results, self.state.score
        if not self.features.boxes:
            names = {name: describe(name, results.eyes).title(False) for name in results.columns}
            self.trials.offer(names)
            self.methods.set_options(results.menu(*results.comparators), self.methods.value)
            self.measures.set_options({n: names[n] for n in names if n not in self.methods.boxes})
        for ticks in (self.methods, self.measures):
            if score in ticks.boxes and score != self.score.value:
                ticks.tick(score)
        if results.models[BAYES] is not self._tried:
            self._tried = results.models[BAYES]
            self.methods.tick(BAYES)

    def _set_direction(self) -> None:
        state = self.state
        self.results.reversed ^= {state.score}
        with state.hold_trait_notifications():
            state.threshold = 0 - state.threshold
            state.revision += 1

    def _draw_curves(self) -> None:
        ticked = [*self.methods.value, *self.measures.value]
        self._colours = {name: self._colours[name] for name in ticked if name in self._colours}
        self.rocs, self._usable = {}, []
        drawn_in: dict[str, str] = {}
        faults, waits = [], []
        for name in ticked:
            unused = (colour for colour in _colours() if colour not in self._colours.values())
            colour = self._colours.setdefault(name, next(unused))
            try:
                rocs = self.results.rocs(name)
            except OnhError as error:
                faults.append(f"{self.results.title(name)}: {sentence(error)}")
                continue
            except Unfinished as news:
                waits.append(str(news))
                rocs = {}
            self.rocs |= rocs
            self._usable.append(name)
            drawn_in |= dict.fromkeys(rocs, colour)
        if waits and not self.rocs:
            raise Unfinished(waits[0])
        if not self.rocs:
            raise OnhError(" ".join(faults) or "tick a method or a measure")
        notices = [("fault", fault) for fault in faults] + [("wait", wait) for wait in waits]
        self.faults.value = "".join(f'<div class="onh-{k}">{escape(n)}</div>' for k, n in notices)
        legend = {"x": 0.98, "xanchor": "right", "title": None, "bgcolor": "rgba(0,0,0,0)"}
        self._figure = plot_roc(self.rocs, colours=drawn_in).add_trace(ring(0, 0))
        compact(self._figure, height=460, legend=legend, showlegend=True)
        self.summary.value = _summary(self.rocs)
        if BAYES in self.rocs:
            self.trials.note(self.rocs[BAYES].summary.at["auc", "estimate"])

    def _show_score(self) -> None:
        state, results = self.state, self.results
        if state.score not in self._usable:
            state.use_score(self._usable[0])
        names = results.menu(*self._usable)
        set_options(self.score, {name: names[name] for name in self._usable}, state.score)
        is_model = state.score in results.models
        self.lower.value = not is_model and results.is_lower(state.score)
        set_visible(self.lower, not is_model)
        values = results.scores(state.score)["score"].dropna()
        low, high = values.min(), values.max()
        if is_model and 0 <= low <= high <= 1:
            low, high = 0, 1
        self.threshold.span(low, high, state.threshold, THRESHOLD_STEPS)

    def _draw_matrix(self) -> None:
        state, prevalence = self.state, float(f"{self.prevalence.value:.3g}")  # as it is shown
        called = calls(self.results.scores(state.score), state.threshold)
        labels, made = called["label"].to_numpy(), called["call"].to_numpy()
        rate, expected = {}, {}
        self.counts, self.ids.value = {}, ""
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
            f"A score of {state.threshold:.12g} or more is called glaucoma. Sensitivity "
            f"<b>{rate[1, 1]:.0%}</b>, specificity <b>{rate[0, 0]:.0%}</b>. At this prevalence, "
            f"which gives the counts in {PER:,}, a call of glaucoma is right in <b>{ppv}</b> of "
            f"eyes and a call of normal in <b>{npv}</b>."
        )


def _share(right: float, wrong: float) -> str:
    return f"{right / (right + wrong):.1%}" if right + wrong else "–"


def _colours() -> Iterator[str]:
    """The toolkit's palette, and then hues that the golden angle keeps apart."""
    yield from style.PALETTE
    for turn in count():
        shade = colorsys.hls_to_rgb(turn * 0.381966 % 1, (0.42, 0.58)[turn % 2], 0.7)
        yield "#" + bytes(round(255 * part) for part in shade).hex()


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
