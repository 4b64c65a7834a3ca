"""A small figure with sliders, to set beside an equation in a lesson."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as w
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from onh_toolkit.plots import style
from onh_widgets.controls import box
from onh_widgets.panel import Panel
from onh_widgets.plot import Plot
from onh_widgets.sliders import Slider

Series = Mapping[str, tuple[ArrayLike, ArrayLike]]


class Toy(Panel):
    """Draw a function's figure again whenever a slider moves.

    Parameters
    ----------
    draw : callable
        Takes the sliders' values by name, and returns a plotly figure, such as a `Toy.chart`.
    **sliders : (low, high, start) or (low, high, start, step)

    Examples
    --------
    >>> def line(slope):
    ...     return Toy.chart("A line", ("x", "y"), {"y": ([0, 1], [0, slope])})
    >>> Toy(line, slope=(0, 2, 1)).values
    {'slope': 1.0}
    """

    title = "Toy"
    intro = ""

    def __init__(self, draw: Callable[..., go.Figure], **sliders: Sequence[float]) -> None:
        self._figure, self._ranges = draw, sliders
        super().__init__()

    @property
    def values(self) -> dict[str, float]:
        return {name: slider.value for name, slider in self.sliders.items()}

    def build(self) -> list[w.Widget]:
        self.sliders = {}
        for name, (low, high, start, *step) in self._ranges.items():
            self.sliders[name] = Slider(name.replace("_", " "), low, high, *step)  # type: ignore[arg-type]
            self.sliders[name].value = start
        self.plot = Plot("toy")
        self.watch(*self.sliders.values())
        return [box("row", *self.sliders.values()), self.plot]

    def draw(self) -> None:
        self.plot.show(self._figure(**self.values))

    @staticmethod
    def chart(
        title: str,
        axes: tuple[str, str],
        lines: Series | None = None,
        dots: Series | None = None,
        *,
        x_range: Sequence[float] | None = None,
        y_range: Sequence[float] | None = None,
    ) -> go.Figure:
        """Draw lines and dots on one pair of axes.

        Parameters
        ----------
        title : str
        axes : (str, str)
            The titles of x and y.
        lines, dots : mapping of str to (x, y), optional
            Those named "normal" or "glaucoma" get that group's colour.
        x_range, y_range : (float, float), optional
            Fixed axes show a change better than moving ones.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        colours = style.method_colours([*(lines or {}), *(dots or {})]) | style.GROUP_COLOURS
        traces: list[dict[str, Any]] = [
            {"x": x, "y": y, "name": style.text(name), "mode": mode, "marker_color": colours[name]}
            for mode, series in (("lines", lines), ("markers", dots))
            for name, (x, y) in (series or {}).items()
        ]
        return style.figure(
            title,
            traces,
            height=320,
            margin={"t": 40},
            xaxis={"title": axes[0], "range": x_range},
            yaxis={"title": axes[1], "range": y_range},
        )
