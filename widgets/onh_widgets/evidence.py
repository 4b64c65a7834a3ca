"""The pictures of the Review panel. Each one that cannot be drawn says why, and leaves the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Case
from onh_toolkit.classifiers.mra import MRAClassifier
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import Status
from onh_toolkit.oct.faults import volume_doubt
from onh_toolkit.plots import bscan, fit, sas
from onh_toolkit.plots.case import plot_others, plot_shares
from onh_toolkit.plots.disc import MARKS, grades_view
from onh_toolkit.plots.eye import View, channel, eye_figure
from onh_toolkit.published import GRADES
from onh_widgets.bscan import BScanViewer
from onh_widgets.controls import Pages, box, set_visible
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point, compact
from onh_widgets.words import Result, html_table, notice, sentence

SIDE = 315
AFTER_REVIEW = {"auc": "ROC area", "auc_low": "95% from", "auc_high": "to"}
AFTER_REVIEW |= {n: n.capitalize() for n in ["sensitivity", "specificity", "normal", "glaucoma"]}


class EvidencePages(Pages):
    """The selected eye's pictures, one at a time, so that a method trains only when needed.

    The panel places `menu`, and `shares`, which stands beside the verdict.
    """

    def __init__(self, panel: Panel) -> None:
        self.state, self._reason = panel.state, panel.reason
        self.picture = Plot("evidence", panel.does(self._open)).add_class("onh-moves")
        self.shares, self.caption = Plot("shares"), Result()
        self.bscan = BScanViewer(panel, side=130, height=245)
        of_images: dict[str, Callable[[Case], go.Figure | None]] = {
            "Depth": partial(self._image, "depth"),
            "Reflectance": partial(self._image, "reflectance"),
            "B-scan": lambda case: None,
            "Rim": self._rim,
            "Fit": self._fit,
            "Abnormality": self._map,
            "Sectors": self._grades,
        }
        self._views = of_images if self.state.cohort.has_images else {}
        self._views |= {"Similar eyes": self._neighbours, "Agreement": self._agreement}
        self._views["After review"] = self._after_review
        page = box("plain", self.caption, self.picture)
        super().__init__({view: self.bscan if view == "B-scan" else page for view in self._views})

    @property
    def others(self) -> pd.DataFrame:
        """The role, diagnosis and score of the fellow eye and the most similar eyes."""
        others = self.state.case.others(self.state.score)
        return others.loc[[] if self.state.concealed else self.state.visible(others.index)]

    def load(self) -> None:
        case = self._case = self.state.case
        self.caption.clear()
        self.picture.attempt(partial(self._views[self.menu.value], case), self._reason)
        set_visible(self.picture, bool(self.picture.figure or self.picture.message))
        if not self.state.concealed:
            self.shares.attempt(partial(self._shares, case), self._reason)

    def draw(self) -> None:
        if self.menu.value == "B-scan":
            try:
                self.bscan.show(self._case.scan, self._case.fit)
            except OnhError as error:
                self.bscan.section.show(None, self._reason(error))

    def _image(self, name: str, case: Case) -> go.Figure:
        scan = case.scan
        if name not in scan.channels:
            raise ScanError(f"this scan has no {name} image")
        if doubt := volume_doubt(scan).reason:
            self.caption.value = notice(sentence(ScanError(doubt)))
        return eye_figure([View(name.capitalize(), scan.eye, [channel(scan, name)])], side=SIDE)

    def _rim(self, case: Case) -> go.Figure:
        figure, results = bscan.plot_profiles(case.scan), self.state.results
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
        return eye_figure(fit.fit_views(case.scan, case.fit)[1:], side=250)

    def _map(self, case: Case) -> go.Figure:
        self.state.require_verdict()
        path = case.healthy_reference()
        self.state.prepare_maps()
        view = sas.map_view(path, case.scan.eye, path.channels[0], pixels=128)
        title = view.title if len(path.scores) > 1 else "Nothing to map"
        return eye_figure([replace(view, title=f"{title}: SAS {path.scores[0]:.2f}")], side=SIDE)

    def _grades(self, case: Case) -> go.Figure:
        self.state.require_verdict()
        models = self.state.results.models
        if not (titles := [name for name in models if isinstance(models[name], MRAClassifier)]):
            raise OnhError("no method here grades the sectors: add MRA")
        view = grades_view(case.scan, case.score(titles[0]), case.outline)
        key = " &emsp; ".join(f"<b>{mark}</b> {GRADES[grade]}" for grade, mark in MARKS.items())
        self.caption.value = f"{key} &emsp; <small>The middle mark is for the whole disc.</small>"
        return eye_figure([view], side=SIDE)

    def _shares(self, case: Case) -> go.Figure:
        shares = case.shares(self.state.score)
        if self.state.results.models[self.state.score].maps_abnormality:
            self.state.prepare_maps()
        values = shares[["own", "normal"]] if "own" in shares else None
        return compact(plot_shares(shares["share"], values), height=215, font_size=10)

    def _neighbours(self, case: Case) -> go.Figure | None:
        self.state.require_verdict()
        others = self._on_show = self.others
        if others.empty:
            raise OnhError("there is no fellow or similar eye that may be shown")
        self.state.reveal(*others.index)
        if self.state.cohort.has_images:
            return plot_others(self.state.cohort, others)
        self.caption.value = html_table(others)
        return None

    def _agreement(self, case: Case) -> None:
        pairs = self.state.notes.agreement()
        if pairs.empty:
            raise OnhError("this shows once two reviewers have judged the same eyes")
        pairs.index = [" and ".join(name or "unnamed" for name in pair) for pair in pairs.index]
        self.caption.value = html_table(pairs.rename(columns=str.capitalize)) + (
            "<small>Cohen's kappa over all five verdicts, with a 95% interval from resampling "
            "people. A masked verdict counts in place of any later one.</small>"
        )

    def _after_review(self, case: Case) -> None:
        results, score = self.state.results, self.state.score
        review = results.review(score, results.sign(score) * self.state.threshold)
        table = review.table.reindex(columns=[*AFTER_REVIEW]).rename(columns=AFTER_REVIEW)
        self.caption.value = f"{html_table(table.rename(str.capitalize))}<p>{review.paragraph}</p>"

    def _open(self, point: Point) -> None:
        if self.menu.value == "Similar eyes":
            self.state.eye = self._on_show.index[int(point["name"])]
