"""The Cohort panel: which measures tell the groups apart, and how they go together."""

from functools import partial
from html import escape

import ipywidgets as w
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe, without_sectors
from onh_toolkit.plots.case import plot_standing
from onh_toolkit.plots.groups import plot_correlations, plot_effects
from onh_toolkit.stats.groups import correlations, group_table
from onh_widgets.cohort_map import CohortMap
from onh_widgets.controls import Pages, box, set_options, set_visible
from onh_widgets.filters import Filters
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.words import Result

MAX_RANKED = 16
HEIGHT = 370
EXPLORATORY = "This subgroup was picked out from the data, so its results are exploratory."


class CohortPanel(Panel):
    """The measures by group and against one another, and a map of all the eyes.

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
    map
        Its menus are `x`, `y` and `colour`.
    """

    title = "Cohort"
    intro = "Click a bar to see that measure, and a dot to select that eye."

    def build(self) -> list[w.Widget]:
        self.filters, self.measure = Filters(self), w.Dropdown(description="Measure")
        self.effects = Plot("effects", self._pick)
        self.groups = Plot("groups", self.does(self.select_point))
        self.map = CohortMap(self)
        self.matrix, self.facts = Plot("matrix", self._pick), Result(_dom_classes=["onh-caption"])
        self.views = Pages({"By group": self.groups, "Map": self.map, "Correlations": self.matrix})
        self.watch(self.measure, self.views.menu)
        one_measure = box("plain", self.views.menu, self.measure, self.facts, self.views)
        return [self.filters, box("columns", self.effects, one_measure)]

    @property
    def subject(self) -> object:
        return self.state.revision, self.state.judged

    @property
    def subgroup(self) -> Cohort:
        """The eyes that were lassoed in the map, with a caution that they are exploratory."""
        return self.state.cohort.select(self.state.visible(self.state.subgroup), EXPLORATORY)

    def draw(self) -> None:
        state, view = self.state, self.views.menu.value
        selected = self.eye if state.chosen and self.eye in self.rows.index else None
        if selected is not None:
            state.reveal(selected)
        for part in (self.effects, self.measure, self.facts):
            set_visible(part, view != "Map")
        if view == "Map":
            return self.map.show(self.rows, selected)
        self.facts.value = escape(self._describe() + f" Ringed: {selected}." * bool(selected))
        if view == "By group":
            standing = partial(plot_standing, self.rows, self.measure.value, selected)
            self.groups.attempt(lambda: compact(standing(), height=HEIGHT))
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
        order = self.results.measures if self.ranking is None else self.ranking.index
        ranked = without_sectors(order)[:MAX_RANKED]
        names = {name: describe(name, eyes).title() for name in self.results.columns}
        if not names:
            raise OnhError("the cohort has no images, and its table no columns of numbers")
        set_options(self.measure, names, self.measure.value or [*ranked, *names][0])
        others = [name for name in self.results.columns if name not in self.results.measures]
        self._correlated = ranked + others[:4]

    def _plot_effects(self) -> go.Figure:
        ranking = self.ranking = group_table(self.rows, self.results.measures, published=True)
        best = ranking.loc[without_sectors(ranking.index)[:MAX_RANKED]]
        figure = plot_effects(best).update_traces(customdata=list(best.index))
        return compact(figure, height=460, legend={"orientation": "h", "y": -0.12})

    def _plot_matrix(self) -> go.Figure:
        figure = plot_correlations(correlations(self.rows, self._correlated))
        return compact(figure.update_traces(texttemplate=""), height=HEIGHT)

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
