"""The part of the Fit panel that adjusts the disc's outline."""

from html import escape

import ipywidgets as w
import pandas as pd

from onh_toolkit import published
from onh_toolkit.disc.editing import extent, placed, pulled
from onh_toolkit.disc.outline import find_outline
from onh_toolkit.disc.stereometry import disc_surface
from onh_toolkit.errors import ScanError
from onh_toolkit.io.outlines import ellipse
from onh_toolkit.plots import eye
from onh_toolkit.scan import Scan
from onh_widgets.controls import Result, Slider, box, button, html_table, sentence
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point

SHOWN = ["disc_area", "cup_area", "rim_area", "cup_disc_ratio", "rim_volume"]
VIEWS = {"reflectance": "Reflectance", "slab_360": "Under the surface", "depth": "Depth"}


class OutlineEditor(w.VBox):
    """`points` is the outline as drawn, (n, 2) in mm in the right-eye frame."""

    def __init__(self, panel: Panel) -> None:
        self.state = state = panel.state
        self.pictures = Plot("outline", panel.does(self._pull))
        self.origin, self.table = Result(_dom_classes=["onh-grow"]), Result()
        self.sliders = {
            "x": Slider("Disc centre, nasal (mm)", -2, 2),
            "y": Slider("Disc centre, superior (mm)", -2, 2),
            "width": Slider("Disc width (mm)", 0.5, 3.5),
            "height": Slider("Disc height (mm)", 0.5, 3.5),
        }
        panel.on(self._place, *self.sliders.values())
        self.keep = button("Keep this outline", panel.does(self._keep), button_style="primary")
        self.revert = button("Discard changes", lambda: panel.run(panel.refresh))
        self.undo = button("Undo the kept outline", panel.does(lambda: state.mend(outline=None)))
        hint = w.HTML("Click the disc's edge to pull the outline there, or drag the sliders.")
        buttons = box("row", self.origin, self.keep, self.revert, self.undo)
        columns = box("columns", box("sliders", *self.sliders.values()), self.table)
        super().__init__([hint, self.pictures, box("card", buttons, columns)])

    def show(self, scan: Scan) -> None:
        self._scan = scan
        self.undo.disabled = "outline" not in self.state.cohort.mends.get(scan.id, {})
        try:
            self.points = find_outline(scan)
            origin = "Found in the image." if scan.outline is None else "Given with the cohort."
        except ScanError as error:
            self.points, origin = ellipse(0, 0, 1.7, 1.8), f"{sentence(error)} Here is one to move."
        self._reach = max(abs(self.points).max() + 0.5, 2)  # mm: near enough to see the edge
        self._draw(origin if self.undo.disabled else "Your kept outline.", changed=False)

    def _keep(self) -> None:
        if not self.keep.disabled:
            self.state.mend(outline=self.points)

    def _place(self) -> None:
        self.points = placed(self.points, *(each.value for each in self.sliders.values()))
        self._draw()

    def _pull(self, point: Point) -> None:
        self.points = pulled(self.points, point["x"], point["y"])
        self._draw()

    def _draw(self, origin: str = "Your outline, not kept yet.", changed: bool = True) -> None:
        scan, line = self._scan, eye.curve(self.points, "outline")
        for control, value in zip(self.sliders.values(), extent(self.points), strict=True):
            control.value = value
        across, down = min(scan.x[-1], self._reach), min(scan.y[0], self._reach)
        field = eye.field(-across, across, -down, down)
        views = [
            eye.View(title, scan.eye, [field, eye.channel(scan, name), line])
            for name, title in VIEWS.items()
            if name in scan.channels
        ]
        self.pictures.show(eye.eye_figure(views, side=340 if len(views) < 3 else 260))
        self.keep.disabled = self.revert.disabled = not changed
        try:
            measures = pd.Series(disc_surface(scan, self.points).parameters())[SHOWN]
            self.table.value = html_table(measures.rename(published.label).to_frame("This outline"))
        except ScanError as error:
            self.keep.disabled, self.table.value = True, escape(sentence(error))
        self.origin.value = escape(origin)
