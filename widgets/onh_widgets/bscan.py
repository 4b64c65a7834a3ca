"""The B-scan viewer of the Fit and Review panels."""

import ipywidgets as w
import numpy as np

from onh_toolkit.eye.scan import Scan
from onh_toolkit.plots.bscan import Cut, cut_trace, plot_bscan
from onh_toolkit.plots.disc import disc_picture
from onh_toolkit.plots.eye import View, eye_figure
from onh_toolkit.surface.result import SurfaceFit
from onh_widgets.controls import box, set_visible, toggles
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot, Point
from onh_widgets.sliders import Slider

CUTS = {"Radial": Cut.radial, "Row": Cut.row, "Column": Cut.column}


class BScanViewer(w.VBox):
    """A B-scan along `cut`, beside an en-face picture in which a click moves the cut.

    side, height: the pixels for the en-face picture and for the B-scan's figure.
    """

    def __init__(self, panel: Panel, side: int, height: int) -> None:
        self._side, self._height, self.kind = side, height, toggles(list(CUTS))
        self.sliders = {
            "Radial": Slider("Degrees from temporal", 0, 180, 1),
            "Row": Slider("Superior (mm)", digits=3),
            "Column": Slider("Nasal (mm)", digits=3),
        }
        self.en_face, self.section = Plot("en-face", panel.does(self._move)), Plot("bscan")
        panel.watch(self.kind, *self.sliders.values())
        pictures = box("columns", self.en_face, box("wide", self.section))
        super().__init__([box("row", self.kind, *self.sliders.values()), pictures])

    def show(self, scan: Scan, fit: SurfaceFit | None) -> None:
        """Draw the cut, which stays where it was from one eye to the next."""
        self._scan, kind = scan, self.kind.value
        for name, reach in (("Row", scan.y[0]), ("Column", scan.x[-1])):
            self.sliders[name].span(-reach, reach)
        for name, slider in self.sliders.items():
            slider.value = slider.clamped(slider.value)
            set_visible(slider, name == kind)
        self.cut = CUTS[kind](scan, self.sliders[kind].value)
        view = View("Click to move the cut", scan.eye, [disc_picture(scan), cut_trace(self.cut)])
        self.en_face.show(eye_figure([view], side=self._side))
        figure = plot_bscan(scan, self.cut, fit, en_face=False)
        self.section.show(figure.update_layout(height=self._height))

    def _move(self, point: Point) -> None:
        offset = complex(point["x"], point["y"]) - Cut.radial(self._scan, 0).origin
        degrees = round(np.degrees(np.arctan2(offset.imag, -offset.real))) % 180
        places = {"Radial": degrees, "Row": point["y"], "Column": point["x"]}
        self.sliders[self.kind.value].value = places[self.kind.value]
