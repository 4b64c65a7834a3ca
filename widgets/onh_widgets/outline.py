"""The part of the Fit panel that adjusts the disc's outline."""

from dataclasses import replace
from html import escape

import ipywidgets as w
import pandas as pd

from onh_toolkit.cohort.measuring import measure_disc
from onh_toolkit.disc.editing import extent, placed, pulled
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.io.outlines import ellipse
from onh_toolkit.plots import eye
from onh_widgets.controls import Result, Slider, box, button, html_table
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point

SHOWN = ["disc_area", "cup_area", "rim_area", "cup_disc_ratio", "rim_volume"]
VIEWS = {"reflectance": "Reflectance", "slab_360": "Under the surface", "depth": "Depth"}


class OutlineEditor(w.VBox):
    """`points` is the outline as drawn, (n, 2) in mm in the right-eye frame.

    `unkept` holds each eye's outline after each edit that is not kept yet.
    """

    def __init__(self, panel: Panel) -> None:
        self.state, self._reason = panel.state, panel.reason
        self.unkept: dict[str, list[Array]] = {}
        self._dragged: Slider | None = None
        self.pictures = Plot("outline", panel.does(self._pull), edits=True)
        self.origin, self.table = Result(_dom_classes=["onh-grow"]), Result()
        self.sliders = {
            "x": Slider("Disc centre, nasal (mm)", -2, 2),
            "y": Slider("Disc centre, superior (mm)", -2, 2),
            "width": Slider("Disc width (mm)", 0.5, 3.5),
            "height": Slider("Disc height (mm)", 0.5, 3.5),
        }
        for slider in self.sliders.values():
            slider.observe(panel.does(self._place), "value")
        self.keep = button("Keep this outline", panel.does(self._keep), button_style="primary")
        self.back = button("Undo last edit", panel.does(self._back))
        self.revert = button("Discard changes", panel.does(self._discard))
        self.undo = button(
            "Undo the kept outline", panel.does(lambda: self.state.mend(outline=None))
        )
        hint = w.HTML("Click the disc's edge to pull the outline there, or drag the sliders.")
        buttons = box("row", self.origin, self.keep, self.back, self.revert, self.undo)
        columns = box("columns", box("sliders", *self.sliders.values()), self.table)
        super().__init__([hint, self.pictures, box("card", buttons, columns)])

    @property
    def points(self) -> Array:
        return self.unkept.get(self._id, [self._found])[-1]

    def show(self, scan: Scan) -> None:
        case = self.state.case
        self._scan, self._id, self._dragged = scan, case.id, None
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
        self._draw()

    def _keep(self) -> None:
        if not self.keep.disabled:
            self.state.mend(outline=self.points)
            self._discard()

    def _discard(self) -> None:
        self.unkept.pop(self._id, None)
        self.show(self._scan)

    def _back(self) -> None:
        if len(self.unkept.get(self._id, [])) <= 1:
            return self._discard()
        self.unkept[self._id].pop()
        self.show(self._scan)

    def _place(self, change: dict[str, Slider]) -> None:
        moved = zip(self.sliders.values(), extent(self.points), strict=True)
        wanted = (slider.value if slider is change["owner"] else now for slider, now in moved)
        self._edit(placed(self.points, *wanted), change["owner"])

    def _pull(self, point: Point) -> None:
        self._edit(pulled(self.points, point["x"], point["y"]))

    def _edit(self, points: Array, slider: Slider | None = None) -> None:
        edits = self.unkept.setdefault(self._id, [])
        if slider is not None and slider is self._dragged:  # a whole drag is one edit
            edits.pop()
        edits.append(points)
        self._dragged = slider
        self._draw()

    def _draw(self) -> None:
        scan, line = self._scan, eye.curve(self.points, "outline")
        for control, value in zip(self.sliders.values(), extent(self.points), strict=True):
            if control is not self._dragged:
                control.value = value
        across, down = min(scan.x[-1], self._reach), min(scan.y[0], self._reach)
        field = eye.field(-across, across, -down, down)
        views = [
            eye.View(title, scan.eye, [field, eye.channel(scan, name, key=False), line])
            for name, title in VIEWS.items()
            if name in scan.channels
        ]
        self.pictures.show(eye.eye_figure(views, side=250))
        changed = self._id in self.unkept
        self.keep.disabled = self.back.disabled = self.revert.disabled = not changed
        self.origin.value = "Your outline, not kept yet." if changed else escape(self._whose)
        try:
            self.table.value = html_table(self._measures().to_frame("This outline"))
        except OnhError as error:
            self.keep.disabled, self.table.value = True, escape(self._reason(error))

    def _measures(self) -> pd.Series:
        """By the very route that the cohort's measures take once the outline is kept."""
        row = measure_disc(replace(self._scan, outline=self.points), progress=False).iloc[0]
        if pd.isna(row["rim_area"]):
            raise ScanError(row["reason"])
        return row[SHOWN].astype(float).rename(lambda name: describe(name).title())
