"""The one way that panels show a plotly figure."""

from collections.abc import Callable, Sequence
from typing import Any

import plotly.graph_objects as go
import plotly.io
import traitlets

from onh_toolkit.errors import OnhError
from onh_toolkit.plots.eye import View, eye_figure, repainted
from onh_widgets.scripted import Scripted, read_static
from onh_widgets.words import sentence
from onh_widgets.work import Unfinished

Point = dict[str, Any]


class Plot(Scripted):
    """A widget that shows a plotly figure. If several come quickly, only the newest is drawn.

    on_click: gets a clicked point's `x`, `y`, `data` (its customdata) and `name` (its trace's).
        From a figure with a lasso, it also gets the `lasso`'s data, and that under a `hover`.
    settle: draw only once the changes pause, for a figure too slow to follow a drag.
    edits: a click changes something, so a double click must not count as one.
    """

    script = read_static("library.js", "sketch.js", "plot.js")
    spec = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)
    settle = traitlets.Bool().tag(sync=True)
    edits = traitlets.Bool().tag(sync=True)

    def __init__(
        self,
        name: str,
        on_click: Callable[[Point], None] | None = None,
        settle: bool = False,
        edits: bool = False,
    ) -> None:
        super().__init__("onh-plot", f"onh-{name}")
        self.settle, self.edits, self.on_click = settle, edits, on_click
        self.figure: go.Figure | None = None
        self._scene: object = None
        if on_click:
            self.on_msg(lambda _, point, __: on_click(point))

    def show(self, figure: go.Figure | None, message: str = "") -> None:
        """Draw a figure, or put a sentence in its place."""
        self.figure, self._scene = figure, None
        with self.hold_sync():
            self.message = message
            self.spec = "" if figure is None else plotly.io.to_json(figure, validate=False)

    def show_views(self, views: Sequence[View], side: int, scene: object) -> None:
        """Draw an `eye_figure`. Within one `scene`, only its images and titles may change."""
        if self.figure is None or scene != self._scene:
            self.show(eye_figure(views, side=side))
        else:
            self.show(repainted(self.figure, views))
        self._scene = scene

    def attempt(
        self,
        draw: Callable[[], go.Figure | None],
        reason: Callable[[BaseException], str] = sentence,
    ) -> None:
        """Show what `draw` returns. If it fails or must wait, only this view is affected."""
        try:
            self.show(draw())
        except (OnhError, Unfinished) as error:
            self.show(None, reason(error))

    def clear(self) -> None:
        self.show(None)


def compact(figure: go.Figure, **layout: Any) -> go.Figure:
    """Shrink the type and margins of a figure that was made for a page of its own."""
    small = {"font_size": 11, "title_font_size": 13, "margin": {"t": 32, "r": 8, "b": 40}}
    return figure.update_layout(small, **layout)
