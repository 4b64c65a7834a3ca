"""The part of the Fit panel that adjusts the disc's outline."""

from dataclasses import replace
from functools import partial
from html import escape

import ipywidgets as w
import pandas as pd

from onh_toolkit.analysis.analysis import Case
from onh_toolkit.cohort.measuring import measure_disc
from onh_toolkit.disc.editing import extent, placed, pulled
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.topography import Array
from onh_toolkit.io.outlines import ellipse
from onh_toolkit.plots import eye
from onh_widgets.controls import box
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point
from onh_widgets.sliders import Slider
from onh_widgets.words import Result, html_table

SHOWN = ["disc_area", "cup_area", "rim_area", "cup_disc_ratio", "rim_volume"]
VIEWS = {"reflectance": "Reflectance", "slab_360": "Under the surface", "depth": "Depth"}
EXTENT = {
    "x": ("Disc centre, nasal (mm)", -2, 2),
    "y": ("Disc centre, superior (mm)", -2, 2),
    "width": ("Disc width (mm)", 0.5, 3.5),
    "height": ("Disc height (mm)", 0.5, 3.5),
}


class OutlineEditor(w.VBox):
    """Pictures and sliders with which to adjust the disc's outline.

    `points` is the outline as drawn, (n, 2) in mm in the right-eye frame.
    `unkept` holds each eye's outline after each edit that is not kept yet.
    """

    def __init__(self, panel: Panel) -> None:
        self.state, self._reason = panel.state, panel.reason
        self.unkept: dict[str, list[Array]] = {}
        self._dragged: str | None = None
        self.pictures = Plot("outline", panel.does(self._pull), edits=True)
        self.origin, self.table = Result(_dom_classes=["onh-grow"]), Result()
        self.sliders = {name: Slider(*about, digits=3) for name, about in EXTENT.items()}
        for name, slider in self.sliders.items():
            panel.on(partial(self._place, name), slider)
        self.keep = panel.button("Keep this outline", self._keep, button_style="primary")
        self.back = panel.button("Undo last edit", self._back)
        self.revert = panel.button("Discard changes", lambda: self.unkept.pop(self._case.id, None))
        self.undo = panel.button("Undo the kept outline", lambda: self.state.mend(outline=None))
        hint = w.HTML("Click the disc's edge to pull the outline there, or drag the sliders.")
        buttons = box("row", self.origin, self.keep, self.back, self.revert, self.undo)
        columns = box("columns", box("sliders", *self.sliders.values()), self.table)
        super().__init__([hint, self.pictures, box("card", buttons, columns)])

    @property
    def points(self) -> Array:
        return self.unkept.get(self._case.id, [self._found])[-1]

    def load(self, case: Case) -> None:
        self._case, self._dragged, scan = case, None, case.scan
        for slider in self.sliders.values():
            slider.offer(slider.stops, about=case.id)
        self.undo.disabled = "outline" not in case.corrections
        self._whose = "Found in the image." if scan.outline is None else "Given with the cohort."
        if not self.undo.disabled:
            self._whose = "Your kept outline."
        try:
            self._found = case.outline
        except ScanError as error:
            self._found = ellipse(0, 0, 1.7, 1.8)
            self._whose = f"{self._reason(error)} Here is one to move."
        self._reach = max(abs(self.points).max() + 0.5, 2)  # mm: near enough to see the edge

    def _keep(self) -> None:
        if not self.keep.disabled:
            self.state.mend(outline=self.points)
            del self.unkept[self._case.id]

    def _back(self) -> None:
        self._dragged = None
        if earlier := self.unkept.pop(self._case.id, [])[:-1]:
            self.unkept[self._case.id] = earlier

    def _place(self, name: str) -> None:
        points = placed(self.points, *(slider.value for slider in self.sliders.values()))
        if name == self._dragged:  # a whole drag is one edit
            self._back()
        self._edit(points, name)

    def _pull(self, point: Point) -> None:
        self._edit(pulled(self.points, point["x"], point["y"]))

    def _edit(self, points: Array, dragged: str | None = None) -> None:
        self.unkept.setdefault(self._case.id, []).append(points)
        self._dragged = dragged

    def draw(self) -> None:
        scan, line = self._case.scan, eye.curve(self.points, "outline")
        for slider, value in zip(self.sliders.values(), extent(self.points), strict=True):
            slider.value = value
        across, down = min(scan.x[-1], self._reach), min(scan.y[0], self._reach)
        field = eye.field(-across, across, -down, down)
        views = [
            eye.View(title, scan.eye, [field, eye.channel(scan, name, key=False), line])
            for name, title in VIEWS.items()
            if name in scan.channels
        ]
        self.pictures.show(eye.eye_figure(views, side=250))
        changed = self._case.id in self.unkept
        self.keep.disabled = self.back.disabled = self.revert.disabled = not changed
        self.origin.value = "Your outline, not kept yet." if changed else escape(self._whose)
        try:
            self.table.value = html_table(self._measures().to_frame("This outline"))
        except OnhError as error:
            self.keep.disabled, self.table.value = True, escape(self._reason(error))

    def _measures(self) -> pd.Series:
        """Measure the disc within the drawn outline, just as it will be measured once kept."""
        row = measure_disc(replace(self._case.scan, outline=self.points), progress=False).iloc[0]
        if pd.isna(row["rim_area"]):
            raise ScanError(row["reason"])
        return row[SHOWN].astype(float).rename(lambda name: describe(name).title())
