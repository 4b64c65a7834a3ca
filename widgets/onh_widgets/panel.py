"""What every panel does alike: follow the selection, show progress, and fail in a sentence."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from html import escape
from typing import Any, ClassVar

import ipywidgets as w
import traitlets
from IPython.core.getipython import get_ipython

from onh_toolkit.cohort.cohort import Cohort
from onh_widgets.controls import SYNTHETIC, Result, close_all, sentence
from onh_widgets.plot import Plot, Point
from onh_widgets.scripted import assets
from onh_widgets.state import State
from onh_widgets.work import Unfinished, in_background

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
    `waiting` is true while a result is worked out in the background: `refresh` then runs again.
    """

    title: ClassVar[str]
    intro: ClassVar[str]
    follows: ClassVar[tuple[str, ...]] = ("eye", "revision")  # traits of the state

    def __init__(self, cohort: Cohort | State | None = None, **options: Any) -> None:
        assets()
        self._owns_state = cohort is not None and not isinstance(cohort, State)
        if cohort is not None:
            self.state = cohort if isinstance(cohort, State) else State(cohort, **options)
        super().__init__(_dom_classes=["onh", "onh-panel"])
        self.error: Exception | None = None
        self.waiting = False
        self._fault = w.HTML(_dom_classes=["onh-notice"])
        self._shown, self._stale, self._working = False, True, False
        intro, alone = w.HTML(self.intro, _dom_classes=["onh-muted", "onh-grow"]), True
        self.head = w.HBox([self._fault, intro], _dom_classes=["onh-row", "onh-head"])
        if cohort is not None:
            self.results, alone = self.state.results, not self.state.in_workbench
            self.state.observe(self._follow, self.follows)
            self.state.observe(self._carry_on, "news")
            if alone:  # else the workbench shows both
                if self.state.cohort.synthetic:
                    intro.value = f"{SYNTHETIC} {self.intro}"
                self.head.children += (self.state.work.progress,)
        self.children = [self.head, *self.build()]
        if alone:
            # Until the cell has ended, the panel is not on the page to show its own progress.
            with nullcontext() if cohort is None else self.state.work.progress.in_cell():
                self.set_shown(True)

    def build(self) -> list[w.Widget]:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    @property
    def incomplete(self) -> bool:
        """Whether the last work failed or had to wait, so that nothing drawn can be relied on."""
        return self.waiting or self.error is not None

    def close(self) -> None:
        """Take the panel off the page, and free it."""
        if self.comm is None:
            return
        if hasattr(self, "state"):
            self.state.unobserve(self._follow, self.follows)
            self.state.unobserve(self._carry_on, "news")
            shared = self.state.work.progress
            self.head.children = [each for each in self.head.children if each is not shared]
        close_all(self)
        if self._owns_state:
            self.state.close()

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
            self._working, deferred = True, self._deferred()
            try:
                with _never_keeping_the_page_waiting():
                    if hasattr(self, "state"):
                        self.state.notice_mends()
                    action()
                self.error, self._fault.value = None, ""
            except Unfinished as news:
                self.error = None
                self._stop_with(f'<div class="onh-wait">{escape(str(news))}</div>', clear)
            except Exception as error:
                self.error = error
                self._stop_with(f'<div class="onh-fault">{escape(self.reason(error))}</div>', clear)
            finally:
                self._working = False
            still = self.waiting and action != self.refresh
            self.waiting = still or self._deferred() > deferred
            if self._stale and self._shown:
                self._follow()

    def reason(self, error: Exception) -> str:
        """What went wrong, without the id of a masked eye."""
        if hasattr(self, "state") and self.state.concealed:
            return self.state.discreet(sentence(error))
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

    def _stop_with(self, message: str, clear: bool) -> None:
        self._fault.value = message
        if clear:
            for output in _outputs(self):
                output.clear()

    def _deferred(self) -> int:
        return self.state.work.deferred if hasattr(self, "state") else 0

    def _carry_on(self, _: Any) -> None:
        if self.waiting:
            self._follow()

    def _follow(self, _: Any = None) -> None:
        self._stale = self._working or not self._shown
        if not self._stale:
            self.run(self.refresh)


def _never_keeping_the_page_waiting() -> AbstractContextManager[None]:
    """Work goes to the background for a click, but not for Python, which may read the result."""
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel and kernel.get_parent().get("msg_type") == "comm_msg":
        return in_background()
    return nullcontext()


def _outputs(widget: w.Widget) -> Iterator[Plot | Result]:
    if isinstance(widget, Plot | Result):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _outputs(child)
