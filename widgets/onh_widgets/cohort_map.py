"""The Cohort panel's map: every eye on two axes, and the subgroup that a lasso makes."""

from functools import partial

import ipywidgets as w
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.eye.measures import describe, without_sectors
from onh_toolkit.plots.case import ring
from onh_toolkit.plots.cohort_map import plot_cohort_map, plot_mean_eyes, plot_mean_maps
from onh_toolkit.plots.damage import plot_patterns
from onh_toolkit.plots.eye import View, channel, eye_figure
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.accuracy import calls
from onh_toolkit.stats.patterns import COMPONENT_NAMES, PATTERN_NAMES
from onh_widgets.controls import box, set_options, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.words import Result, html_table

OUTCOME = "Right or wrong"
MAX_TRAITS = 5


class CohortMap(w.VBox):
    """`x`, `y` and `colour` are its menus. A lasso sets the state's `subgroup`."""

    def __init__(self, panel: Panel) -> None:
        state = self.state = panel.state
        self._panel, self.results = panel, panel.results
        self.x, self.y, self.colour = (
            w.Dropdown(description=n) for n in ("Across", "Up", "Colour")
        )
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
        self.mean_eyes.attempt(partial(plot_mean_eyes, eyes, groups, results.surface_model))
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
