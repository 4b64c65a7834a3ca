"""The base of our two custom widgets, and what the page needs once for all of them."""

from importlib.resources import files
from typing import ClassVar

import anywidget
import ipywidgets as w
import traitlets

from onh_toolkit.plots import style

DARK_COLOURS = {
    style.INK: "#e8eaed",
    style.MUTED: "#a3acb6",
    style.GRID: "#33383e",
    style.PALETTE[0]: "#a99cf5",
    style.PALETTE[5]: "#e0709f",
    style.GROUP_COLOURS["normal"]: "#2f9be0",
    "#f3f4f6": "#1f2226",
    "white": "#111111",
}


def read_static(*names: str) -> str:
    return "".join((files(__package__) / "static" / name).read_text("utf-8") for name in names)


class Assets(anywidget.AnyWidget):
    """plotly.js and the style sheet, sent to the page once. A FigureWidget sends 5 MB each."""

    _esm = read_static("library.js", "page.js")
    _css = read_static("panels.css")
    script = traitlets.Bytes().tag(sync=True)
    dark_colours = traitlets.Dict(DARK_COLOURS).tag(sync=True)


ASSETS = Assets(script=(files("plotly") / "package_data" / "plotly.min.js").read_bytes())


class _View(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    box_id = traitlets.Unicode().tag(sync=True)
    assets_id = traitlets.Unicode().tag(sync=True)


class Scripted(w.VBox):
    """A plain box whose traits are drawn by `script`, which defines `draw(model, el, assets)`.

    An anywidget that takes over 2 s to start, as on a busy machine, drops every later update. So
    the state and the messages stay with the box, and the anywidget in it never changes.
    """

    script: ClassVar[str]

    def __init__(self, *classes: str) -> None:
        super().__init__()
        view = _View(
            _esm=self.script + read_static("scripted.js"),
            box_id=self.model_id,
            assets_id=ASSETS.model_id,
            _dom_classes=classes,
        )
        self.children = [view]
