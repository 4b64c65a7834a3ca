"""The Cohort panel: which measures tell the groups apart, and how they go together."""

from collections.abc import Iterable
from functools import partial
from html import escape

import ipywidgets as w
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import SECTOR_NAMES, describe
from onh_toolkit.plots.case import plot_standing, ring
from onh_toolkit.plots.groups import plot_age, plot_correlations, plot_effects
from onh_toolkit.plots.style import text
from onh_toolkit.stats.groups import age_effects, correlations, group_table
from onh_widgets.controls import Pages, box, set_options
from onh_widgets.filters import Filters
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.words import Result

MAX_RANKED = 16
HEIGHT = 370


class CohortPanel(Panel):
    """The measures by group, against age and against one another.

    Parameters
    ----------
    cohort : Cohort, Analysis or State
    **options
        Those of `State`.

    Attributes
    ----------
    rows, ranking : DataFrame
        The eyes that pass `filters.value`, and the measures in order of d′.
    measure
        Its `value` is the column on show.
    """

    title = "Cohort"
    intro = "Click a bar to see that measure, and a dot to select that eye."

    def build(self) -> list[w.Widget]:
        self.filters, self.measure = Filters(self), w.Dropdown(description="Measure")
        self.effects = Plot("effects", self._pick)
        self.groups = Plot("groups", self.does(self.select_point))
        self.ages = Plot("ages", self.does(self.select_point))
        self.matrix, self.facts = Plot("matrix", self._pick), Result(_dom_classes=["onh-caption"])
        self.views = Pages(
            {"By group": self.groups, "Against age": self.ages, "Correlations": self.matrix}
        )
        self.watch(self.measure, self.views.menu)
        one_measure = box("plain", self.measure, self.facts, self.views.menu, self.views)
        return [self.filters, box("columns", self.effects, one_measure)]

    @property
    def subject(self) -> object:
        return self.state.revision, self.state.judged

    def draw(self) -> None:
        state, view = self.state, self.views.menu.value
        column, facts = self.measure.value, self._describe()
        selected = self.eye if state.chosen and self.eye in self.rows.index else None
        if selected is not None:
            state.reveal(selected)
            facts += f" Ringed: {selected}."
        self.facts.value = escape(facts)
        if view == "By group":
            standing = partial(plot_standing, self.rows, column, selected)
            self.groups.attempt(lambda: compact(standing(), height=HEIGHT))
        elif view == "Against age":
            self.ages.attempt(lambda: self._plot_age(column, selected))
        else:
            self.matrix.attempt(self._plot_matrix)

    def load(self) -> None:
        eyes = self.rows = self.results.eyes.loc[self.state.visible(self.results.eyes.index)]
        if eyes.empty:
            raise OnhError("while Review is masked, only eyes with a verdict are shown here")
        self.rows = self.filters.apply(eyes)
        if self.rows.empty:
            raise OnhError(f"no eye passes the filters on {', '.join(self.filters.value)}")
        self.ranking: pd.DataFrame | None = None
        self.effects.attempt(self._plot_effects)
        ranked = _best(self.results.measures if self.ranking is None else self.ranking.index)
        names = {name: describe(name, eyes).title() for name in self.results.columns}
        if not names:
            raise OnhError("the cohort has no images, and its table no columns of numbers")
        set_options(self.measure, names, self.measure.value or [*ranked, *names][0])
        others = [name for name in self.results.columns if name not in self.results.measures]
        self._correlated = ranked + others[:4]

    def _plot_effects(self) -> go.Figure:
        ranking = self.ranking = group_table(self.rows, self.results.measures, published=True)
        best = ranking.loc[_best(ranking.index)]
        figure = plot_effects(best).update_traces(customdata=list(best.index))
        return compact(figure, height=460, legend={"orientation": "h", "y": -0.12})

    def _plot_matrix(self) -> go.Figure:
        figure = plot_correlations(correlations(self.rows, self._correlated))
        return compact(figure.update_traces(texttemplate=""), height=HEIGHT)

    def _plot_age(self, column: str, selected: str | None) -> go.Figure:
        figure = plot_age(self.rows, [column])
        effect = age_effects(self.rows, [column]).iloc[0]
        if selected in self.rows.index and self.rows.at[selected, "label"] == 0:
            figure.add_trace(ring(*self.rows.loc[selected, ["age", column]]))
        line = f"r = {effect['r']:.2f}, slope {effect['slope']:.2g}/year, p = {effect['p']:.2g}"
        figure.layout.annotations[0].update(text=effect["note"] or line)
        title = text(describe(column, self.rows).title())
        return compact(figure, height=HEIGHT, margin_t=55, yaxis_title=title)

    def _describe(self) -> str:
        if self.ranking is None:
            return ""
        row = group_table(self.rows, [self.measure.value]).iloc[0]
        means = (
            f"{group} {row[f'{group}_mean']:.3g} (SD {row[f'{group}_sd']:.2g})"
            for group in ("normal", "glaucoma")
        )
        test = row["note"] or f"d′ = {row['d_prime']:.2f}, uncorrected p = {row['p']:.2g}"
        return f"Mean: {', '.join(means)}; {test}."

    def _pick(self, point: Point) -> None:
        if (name := point["data"] or point["y"]) in self.results.columns:
            self.measure.value = name


def _best(ranked: Iterable[str]) -> list[str]:
    """Take the first measures, leaving out the sectors of one that is there for the whole disc."""
    names = list(ranked)
    sectors = {f"{name}_{sector}" for name in names for sector in SECTOR_NAMES}
    return [name for name in names if name not in sectors][:MAX_RANKED]
