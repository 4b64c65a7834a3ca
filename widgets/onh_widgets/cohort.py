"""The Cohort panel: which measures tell the groups apart, and how they go together."""

from functools import partial
from html import escape

import ipywidgets as w
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe, without_sectors
from onh_toolkit.plots.case import plot_cohort_map, plot_standing, ring
from onh_toolkit.plots.damage import plot_patterns
from onh_toolkit.plots.eye import View, channel, eye_figure
from onh_toolkit.plots.groups import plot_correlations, plot_effects
from onh_toolkit.plots.mean_eyes import plot_mean_maps, plot_mean_surfaces
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.accuracy import calls
from onh_toolkit.stats.groups import correlations, group_table
from onh_toolkit.stats.patterns import COMPONENT_NAMES, PATTERN_NAMES
from onh_widgets.controls import Pages, box, set_options, set_visible
from onh_widgets.filters import Filters
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.words import Result, html_table

MAX_RANKED = 16
HEIGHT = 370
EXPLORATORY = "This subgroup was picked out from the data, so its results are exploratory."
OUTCOME = "Right or wrong"
MAX_TRAITS = 5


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


class CohortMap(w.VBox):
    """Every eye on two axes, with menus `x`, `y` and `colour`. A lasso sets the `subgroup`."""

    def __init__(self, panel: Panel) -> None:
        state = self.state = panel.state
        self._panel, self.results = panel, panel.results
        self.x, self.y = w.Dropdown(description="Across"), w.Dropdown(description="Up")
        self.colour = w.Dropdown(description="Colour")
        self.dots, self.picture = Plot("map", self._receive), Plot("hovered")
        self.mean_eyes, self.mean_maps = Plot("mean-eyes"), Plot("mean-maps")
        self.summary, self.differences = Result(), Result()
        self.to_review = panel.button("To Review", lambda: state.review(ids=state.subgroup))
        self.to_roc = panel.button("To ROC", self._send_to_roc)
        self._buttons = box("row", self.to_review, self.to_roc)
        panel.watch(self.x, self.y, self.colour)
        beside = [
            box("row spread", self.summary, self._buttons),
            box("row even", self.picture, self.differences),
            box("row even", self.mean_eyes, self.mean_maps),
        ]
        menus = box("row even", self.x, self.y, self.colour)
        super().__init__([menus, box("columns", self.dots, box("plain", *beside))])

    def show(self, rows: pd.DataFrame, ringed: str | None) -> None:
        """Draw these eyes, and set any subgroup against the rest of them."""
        state, results = self.state, self.results
        axes = {name: describe(name, rows).title() for name in results.columns} | results.menu()
        axes = (COMPONENT_NAMES if len(results.shape) >= len(COMPONENT_NAMES) else {}) | axes
        has_maps = any(model.maps_abnormality for model in results.models.values())
        axes |= PATTERN_NAMES if has_maps and state.cohort.has_images else {}
        set_options(self.x, axes)
        set_options(self.y, axes, self.y.value or [*axes][:2][-1])
        others = {name: name for name in state.cohort.table.columns.drop("label")}
        set_options(self.colour, {"label": "Diagnosis", OUTCOME: OUTCOME} | others | axes)
        self.dots.attempt(partial(self._plot_dots, rows, ringed))
        subgroup = state.visible(state.subgroup)
        set_visible(self._buttons, bool(subgroup))
        set_visible(self.mean_maps, bool(subgroup) and has_maps)
        if subgroup:
            return self._show_subgroup(results.eyes.loc[rows.index.union(subgroup)])
        self.summary.value = "Hover to see an eye, click to open it, and drag to lasso a subgroup."
        self.differences.clear()
        is_pattern = PATTERN_NAMES.keys() & {self.x.value, self.y.value, self.colour.value}
        self.mean_eyes.attempt(lambda: plot_patterns(results.patterns()) if is_pattern else None)

    def _plot_dots(self, rows: pd.DataFrame, ringed: str | None) -> go.Figure:
        x, y, colour = (
            self._values(menu.value, rows).reindex(rows.index).rename(menu.label)
            for menu in (self.x, self.y, self.colour)
        )
        figure = plot_cohort_map(x, y, colour, rows.index.to_series().isin(self.state.subgroup))
        if ringed:
            figure.add_trace(ring(x[ringed], y[ringed]))
        return compact(figure, height=390)

    def _values(self, name: str, rows: pd.DataFrame) -> pd.Series:
        state, results = self.state, self.results
        if name == OUTCOME:
            correct = calls(results.scores(state.score), state.threshold)["correct"]
            return correct.map({True: "right", False: f"wrong by {results.title(state.score)}"})
        if name in results.models or name in results.device_scores:
            return results.scores(name)["score"]
        return rows[name].map(GROUPS) if name == "label" else results.table_of(name)[name]

    def _show_subgroup(self, eyes: pd.DataFrame) -> None:
        results, inside = self.results, eyes.index.to_series().isin(self.state.subgroup)
        groups = inside.map({True: "Subgroup", False: "The rest"})
        counts = eyes["label"][inside].map(GROUPS).value_counts().items()
        self.summary.value = (
            f"<b>{inside.sum():,} eyes</b>: {', '.join(f'{n:,} {group}' for group, n in counts)}. "
            '<span class="onh-badge">exploratory</span>'
        )
        values = eyes[results.columns].astype(float)
        table = pd.DataFrame({"Subgroup": values[inside].mean(), "Rest": values[~inside].mean()})
        table["SDs"] = (table["Subgroup"] - table["Rest"]) / values.std()
        table = table.loc[without_sectors(table.sort_values("SDs", key=abs, ascending=False).index)]
        table = table[:MAX_TRAITS].rename(lambda name: describe(name, eyes).title())
        self.differences.value = html_table(table, {"SDs": "{:+.1f}"})
        self.mean_eyes.attempt(partial(plot_mean_surfaces, eyes, groups, results.surface_model))
        self.mean_maps.attempt(lambda: plot_mean_maps(results.eye_maps(results.mapper), groups))

    def _receive(self, point: Point) -> None:
        if "lasso" in point:
            self._panel.run(lambda: self.state.set_trait("subgroup", tuple(point["lasso"])))
        elif "hover" not in point:
            self._panel.run(partial(self._panel.select_point, point))
            self._panel.run(partial(self.state.open_tab, "Review"))
        elif self.state.cohort.has_images and self.state.visible([point["hover"]]):
            self.picture.attempt(partial(self._plot_eye, point["hover"]))

    def _send_to_roc(self) -> None:
        self.state.subgroup_only = True
        self.state.open_tab("ROC")

    def _plot_eye(self, id: str) -> go.Figure:
        scan = self.state.cohort.scan(id)
        self.state.reveal(id)
        view = View("", scan.eye, [channel(scan, key=False)])
        return eye_figure([view], side=110, axes=False).update_layout(margin_l=8)
