"""The one way that panels show a plotly figure."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import plotly.graph_objects as go
import plotly.io
import traitlets

from onh_toolkit.errors import OnhError
from onh_toolkit.plots import style
from onh_widgets.controls import STATIC, sentence

Point = dict[str, Any]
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


class Assets(anywidget.AnyWidget):
    """plotly.js and the style sheet, sent to the page once. A FigureWidget sends 5 MB each."""

    _esm = "export default {}"
    _css = (STATIC / "panels.css").read_text("utf-8")
    script = traitlets.Bytes().tag(sync=True)
    dark_colours = traitlets.Dict(DARK_COLOURS).tag(sync=True)


@cache
def assets() -> Assets:
    return Assets(script=(files("plotly") / "package_data" / "plotly.min.js").read_bytes())


class Plot(anywidget.AnyWidget):
    """A place for one figure after another. The page draws the newest and drops the rest.

    on_click: gets a clicked point's `x`, `y`, `data` (its customdata) and `name` (its trace's).
    settle: draw only once the changes pause, for a figure too slow to follow a drag.
    """

    _esm = "".join((STATIC / name).read_text("utf-8") for name in ("sketch.js", "plot.js"))
    assets = traitlets.Instance(Assets).tag(sync=True, **ipywidgets.widget_serialization)
    spec = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)
    settle = traitlets.Bool().tag(sync=True)

    def __init__(
        self, name: str, on_click: Callable[[Point], None] | None = None, settle: bool = False
    ) -> None:
        super().__init__(assets=assets(), settle=settle, _dom_classes=["onh-plot", f"onh-{name}"])
        self.figure: go.Figure | None = None
        self.on_click = on_click
        if on_click:
            self.on_msg(lambda _, point, __: on_click(point))

    def show(self, figure: go.Figure | None, message: str = "") -> None:
        """Draw a figure, or put a sentence in its place."""
        self.figure = figure
        with self.hold_sync():
            self.message = message
            self.spec = "" if figure is None else plotly.io.to_json(figure, validate=False)

    def attempt(
        self, draw: Callable[[], go.Figure | None], reason: Callable[[Exception], str] = sentence
    ) -> None:
        """Show what `draw` returns. If the data do not allow it, only this view is lost."""
        try:
            self.show(draw())
        except OnhError as error:
            self.show(None, reason(error))

    def clear(self) -> None:
        self.show(None)


def compact(figure: go.Figure, **layout: Any) -> go.Figure:
    """A figure made for a page of its own, with smaller type and margins."""
    small = {"font_size": 11, "title_font_size": 13, "margin": {"t": 32, "r": 8, "b": 40}}
    return figure.update_layout(small, **layout)
