"""The pictures of the Review panel. Each one that cannot be drawn says why, and leaves the rest."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import ipywidgets as w
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.classifiers.mra import MRAClassifier
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.plots import case
from onh_toolkit.plots.disc import grades_view
from onh_toolkit.plots.eye import eye_figure
from onh_toolkit.plots.fit import fit_views, scan_views
from onh_toolkit.plots.sas import map_view
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.similar import similar_eyes
from onh_toolkit.surface.fit import fit_surface
from onh_widgets.controls import Result, box, html_table, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact

SIDE = 220
MOST_TO_TRAIN_UNASKED = 2000  # eyes


class Evidence(w.VBox):
    """`others` lists the fellow eye and the similar eyes on show. The panel places `shares`."""

    def __init__(self, panel: Panel) -> None:
        self.state, self.results, self._reason = panel.state, panel.results, panel.reason
        self.images, self.fit = Plot("images"), Plot("fit")
        self.shares, self.map, self.grades = Plot("shares"), Plot("map"), Plot("grades")
        self.neighbours, self.table = Plot("neighbours", panel.does(self._open)), Result()
        self.others = pd.DataFrame()
        self.more = w.Checkbox(
            len(self.state.cohort) <= MOST_TO_TRAIN_UNASKED,
            description="Train the models for the MRA-style grades and the abnormality map",
            indent=False,
        )
        set_visible(self.more, not self.more.value and self.state.cohort.has_images)
        panel.on(self.show, self.more)
        rows = [
            box("columns", box("wide", self.images), self.map),
            box("columns", box("wide", self.fit), self.grades),
            self.more,
            self.neighbours,
            self.table,
        ]
        super().__init__(rows)

    def show(self) -> None:
        images, told = self.state.cohort.has_images, not self.state.concealed
        views = [
            (self.images, self._images, images),
            (self.fit, self._fit, images),
            (self.shares, self._shares, told),
            (self.neighbours, self._neighbours, told),
            (self.grades, self._grades, told and images and self.more.value),
            (self.map, self._map, told and images and self.more.value),
        ]
        self.table.clear()
        for plot, draw, wanted in views:
            plot.attempt(draw if wanted else lambda: None, self._reason)

    def _images(self) -> go.Figure:
        scan = self.state.scan()
        return eye_figure(scan_views(scan, fit_surface(scan)), side=SIDE)

    def _fit(self) -> go.Figure:
        scan = self.state.scan()
        fit = fit_surface(scan)
        if fit.status == "failed":
            raise ScanError(f"the surface fit failed: {fit.reason}")
        return eye_figure(fit_views(scan, fit), side=170)

    def _model(self) -> Any:
        """The model that scored this eye; None if the score is a column."""
        score = self.state.score
        if score in self.results.models:
            return self.results.validation(score).model_for(self.state.eye)
        return None

    def _shares(self) -> go.Figure:
        model, id = self._model(), self.state.eye
        if not hasattr(model, "explain"):
            raise OnhError("this score cannot be split into parts")
        X, row = self.results.inputs(self.state.score), self.state.cohort.table.index.get_loc(id)
        table = isinstance(X, pd.DataFrame)
        shares = model.explain(X.iloc[[row]] if table else X[[row]]).iloc[0]
        if shares.isna().all():
            raise OnhError("there is no score to explain")
        values = None
        if table:
            known = X[X.columns.intersection(shares.index)].astype(float)
            normal = known[self.state.cohort.table["label"] == 0].median()
            values = pd.DataFrame({"own": known.iloc[row], "normal": normal})
        return compact(case.plot_shares(shares, values), height=270)

    def _grades(self) -> go.Figure:
        scores = self.results.scores(MRAClassifier.title).loc[self.state.eye]
        return eye_figure([grades_view(self.state.scan(), scores)], side=SIDE)

    def _map(self) -> go.Figure:
        scan, validation = self.state.scan(), self.results.validation(SASClassifier.title)
        path = validation.model_for(self.state.eye).healthy_reference(scan)
        view = map_view(path, scan.eye, path.channels[0], pixels=128)
        title = view.title if len(path.scores) > 1 else "Nothing to map"
        title += f": SAS {path.scores[0]:.2f}"
        return eye_figure([replace(view, title=title)], side=SIDE)

    def _neighbours(self) -> go.Figure | None:
        cohort, id = self.state.cohort, self.state.eye
        table, own = cohort.table, cohort.table.loc[id]
        fellows = table[table["patient"] == own["patient"]].drop(id)
        if "eye" in table:
            fellows = fellows[fellows["eye"] != own["eye"]]
        if "date" in table:  # the same visit first
            fellows = fellows.sort_values("date", key=lambda dates: dates != own["date"])
        roles = dict.fromkeys(fellows.index[:1], "Fellow")
        with suppress(OnhError):
            similar = similar_eyes(self.results.features(self.state.score, id), table, id)
            roles |= dict.fromkeys(similar.index, "Similar")
        others = table.loc[list(roles), ["label"]].assign(role=roles.values())
        others["diagnosis"] = others.pop("label").map(GROUPS)
        with suppress(OnhError):
            others["score"] = self.results.scores(self.state.score)["score"]
        if self.state.masked:
            others = others.iloc[:0]  # they may be yet to come
        self.others = others
        if others.empty or not cohort.has_images:
            self.table.value = "" if others.empty else html_table(others)
            return None
        return case.plot_others(cohort, others)

    def _open(self, point: Point) -> None:
        self.state.eye = self.others.index[int(point["name"])]
