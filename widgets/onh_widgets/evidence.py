"""The pictures of the Review panel. Each one that cannot be drawn says why, and leaves the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Case
from onh_toolkit.classifiers.mra import MRAClassifier
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import Status
from onh_toolkit.oct.faults import volume_doubt
from onh_toolkit.plots.bscan import plot_profiles
from onh_toolkit.plots.case import plot_others, plot_shares
from onh_toolkit.plots.disc import MARKS, grades_view
from onh_toolkit.plots.eye import View, channel, eye_figure
from onh_toolkit.plots.fit import fit_views
from onh_toolkit.plots.sas import map_view
from onh_toolkit.published import GRADES
from onh_widgets.bscan import BScanViewer
from onh_widgets.controls import Pages, Result, box, html_table, sentence
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact

SIDE = 340
MASKED = "This shows once your verdict is in."


class Evidence(Pages):
    """One view at a time, so that a method trains only when its view is asked for.

    The panel places `menu`, and `shares`, which stands beside the verdict.
    """

    def __init__(self, panel: Panel) -> None:
        self.state, self._reason = panel.state, panel.reason
        self.picture, self.shares = Plot("evidence"), Plot("shares")
        self.neighbours = Plot("neighbours", panel.does(self._open)).add_class("onh-moves")
        self.caption = Result()
        self._views: dict[str, Callable[[Case], go.Figure]] = {
            "Depth": partial(self._image, "depth"),
            "Reflectance": partial(self._image, "reflectance"),
            "Rim": self._rim,
            "Fit": self._fit,
            "Abnormality": self._map,
            "Sectors": self._grades,
        }
        self.bscan = BScanViewer(panel, side=130, height=245)
        page = box("plain", self.caption, self.picture, self.neighbours)
        pages = dict.fromkeys(["Depth", "Reflectance"], page) | {"B-scan": self.bscan}
        if self.state.cohort.has_images:
            pages |= dict.fromkeys(self._views, page)
        else:
            pages.clear()
        super().__init__(pages | dict.fromkeys(["Similar eyes", "Agreement"], page))

    @property
    def others(self) -> pd.DataFrame:
        """The role, diagnosis and score of the fellow eye and the most similar eyes."""
        others = self.state.case.others(self.state.score)
        return others.loc[[] if self.state.concealed else self.state.visible(others.index)]

    def show(self) -> None:
        view, case = self.menu.value, self.state.case
        self.caption.clear()
        if view in self._views:
            self.picture.attempt(partial(self._views[view], case), self._reason)
        else:
            self.picture.clear()
        if view == "Similar eyes":
            self.neighbours.attempt(self._neighbours, self._reason)
        else:
            self.neighbours.clear()
        if view == "B-scan":
            self._show_bscan(case)
        if view == "Agreement":
            self._show_agreement()
        if self.state.concealed:
            self.shares.clear()
        else:
            self.shares.attempt(partial(self._shares, case), self._reason)

    def _require_verdict(self) -> None:
        if self.state.concealed:
            raise OnhError(MASKED)

    def _image(self, name: str, case: Case) -> go.Figure:
        scan = case.scan
        if name not in scan.channels:
            raise ScanError(f"this scan has no {name} image")
        if doubt := volume_doubt(scan).reason:
            self.caption.value = (
                f'<div class="onh-fault">{escape(sentence(ScanError(doubt)))}</div>'
            )
        return eye_figure([View(name.capitalize(), scan.eye, [channel(scan, name)])], side=SIDE)

    def _rim(self, case: Case) -> go.Figure:
        figure, results = plot_profiles(case.scan), self.state.results
        if not self.state.concealed:
            names = results.percentiles.columns.intersection(results.comparators)
            own = {"Value": results.eyes, "Percentile among healthy eyes": results.percentiles}
            table = pd.DataFrame({title: rows.loc[case.id, names] for title, rows in own.items()})
            table = table.astype(float).rename(lambda name: describe(name, results.eyes).title())
            self.caption.value = html_table(table, {"Percentile among healthy eyes": "{:.1f}"})
        return compact(figure, height=370)

    def _fit(self, case: Case) -> go.Figure:
        if case.fit.status == Status.FAILED:
            raise ScanError(f"the surface fit failed: {case.fit.reason}")
        return eye_figure(fit_views(case.scan, case.fit)[1:], side=250)

    def _map(self, case: Case) -> go.Figure:
        self._require_verdict()
        path = case.healthy_reference()
        view = map_view(path, case.scan.eye, path.channels[0], pixels=128)
        title = view.title if len(path.scores) > 1 else "Nothing to map"
        return eye_figure([replace(view, title=f"{title}: SAS {path.scores[0]:.2f}")], side=SIDE)

    def _grades(self, case: Case) -> go.Figure:
        self._require_verdict()
        view = grades_view(case.scan, case.score(MRAClassifier.title), case.outline)
        key = " &emsp; ".join(f"<b>{mark}</b> {GRADES[grade]}" for grade, mark in MARKS.items())
        self.caption.value = f"{key} &emsp; <small>The middle mark is for the whole disc.</small>"
        return eye_figure([view], side=SIDE)

    def _shares(self, case: Case) -> go.Figure:
        shares = case.shares(self.state.score)
        values = shares[["own", "normal"]] if "own" in shares else None
        return compact(plot_shares(shares["share"], values), height=240, font_size=10)

    def _neighbours(self) -> go.Figure | None:
        self._require_verdict()
        others = self._on_show = self.others
        if others.empty:
            raise OnhError("there is no fellow or similar eye that may be shown")
        self.state.reveal(*others.index)
        if self.state.cohort.has_images:
            return plot_others(self.state.cohort, others, 3, 105, "Click an eye to open it")
        self.caption.value = html_table(others)
        return None

    def _show_bscan(self, case: Case) -> None:
        try:
            self.bscan.show(case.scan, case.fit)
        except OnhError as error:
            self.bscan.clear(self._reason(error))

    def _show_agreement(self) -> None:
        pairs = self.state.notes.agreement()
        if pairs.empty:
            self.caption.value = "This shows once two reviewers have judged the same eyes."
            return
        pairs.index = [" and ".join(name or "unnamed" for name in pair) for pair in pairs.index]
        self.caption.value = html_table(pairs.rename(columns=str.capitalize)) + (
            "<small>Cohen's kappa over all five verdicts, with a 95% interval from resampling "
            "people. A masked verdict counts in place of any later one.</small>"
        )

    def _open(self, point: Point) -> None:
        self.state.eye = self._on_show.index[int(point["name"])]
