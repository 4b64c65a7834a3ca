"""What every panel does alike: follow the selection, show progress, and fail in a sentence."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from html import escape
from typing import Any, ClassVar

import ipywidgets as w
import traitlets

from onh_toolkit.cohort import Cohort
from onh_widgets.controls import SYNTHETIC, Result, sentence
from onh_widgets.plot import Plot, Point, assets
from onh_widgets.state import State

_ONE_AT_A_TIME = threading.RLock()  # clicks may arrive on another thread than a running cell


class Selecting(w.VBox):
    """A box with a selected eye: a panel, or the workbench."""

    state: State

    @property
    def eye(self) -> str:
        """The selected eye's id. Set it to open another."""
        return self.state.eye

    @eye.setter
    def eye(self, id: str) -> None:
        self.state.eye = id


class Panel(Selecting):
    """A subclass writes `build`, which makes its widgets once, and `refresh`, which fills them.

    Panels given the same `State` share its selection. `error` is the last failure, or None.
    """

    title: ClassVar[str]
    intro: ClassVar[str]
    follows: ClassVar[tuple[str, ...]] = ("eye", "revision")  # traits of the state

    def __init__(self, cohort: Cohort | State | None = None) -> None:
        assets()
        super().__init__(_dom_classes=["onh", "onh-panel"])
        self.error: Exception | None = None
        self._fault = w.HTML()
        self._shown, self._stale, self._working = False, True, False
        intro, alone = w.HTML(self.intro, _dom_classes=["onh-muted"]), True
        head = [intro, self._fault]
        if cohort is not None:
            self.state = cohort if isinstance(cohort, State) else State(cohort)
            self.results, alone = self.state.results, not self.state.in_workbench
            for name in self.follows:
                self.state.observe(self._follow, name)
            if alone:  # else the workbench shows both
                intro.value = f"{SYNTHETIC * self.state.cohort.synthetic} {self.intro}"
                head.append(self.results.progress)
        self.children = [*head, *self.build()]
        if alone:
            # Until the cell has ended, the panel is not on the page to show its own progress.
            with nullcontext() if cohort is None else self.results.progress.in_cell():
                self.set_shown(True)

    def build(self) -> list[w.Widget]:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def set_shown(self, shown: bool) -> None:
        """A panel on a closed tab puts off its work until the tab opens."""
        self._shown = shown
        if shown and self._stale:
            self._follow()

    def run(self, action: Callable[[], Any], clear: bool = True) -> None:
        """Do some work. Controls that it sets start no work of their own.

        If it fails, the panel says why and, with `clear`, drops what may be another eye's.
        """
        with _ONE_AT_A_TIME:
            if self._working:
                return
            self._working = True
            try:
                if hasattr(self, "state"):
                    self.state.notice_mends()
                action()
                self.error, self._fault.value = None, ""
            except Exception as error:
                self.error = error
                self._fault.value = f'<div class="onh-fault">{escape(self.reason(error))}</div>'
                for output in _outputs(self) if clear else ():
                    output.clear()
            finally:
                self._working = False
            if self._stale and self._shown:
                self._follow()

    def reason(self, error: Exception) -> str:
        return sentence(error)

    def on(self, action: Callable[[], Any], *controls: traitlets.HasTraits) -> None:
        """Run the action whenever the user changes one of the controls."""
        for control in controls:
            control.observe(lambda _: self.run(action), "value")

    def does(self, action: Callable[..., Any]) -> Callable[..., None]:
        """The action as a button's or a click's handler. Its failure leaves the pictures alone."""
        return lambda *args, **named: self.run(partial(action, *args, **named), clear=False)

    def select(self, id: str) -> None:
        self.eye = id

    def select_point(self, point: Point) -> None:
        """Select the eye that a clicked point stands for."""
        id = point["data"][0] if isinstance(point["data"], list) else point["data"]
        if id in self.state.cohort.table.index:
            self.eye = id

    def _follow(self, _: Any = None) -> None:
        self._stale = self._working or not self._shown
        if not self._stale:
            self.run(self.refresh)


def _outputs(widget: w.Widget) -> Iterator[Plot | Result]:
    if isinstance(widget, Plot | Result):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _outputs(child)
