"""How every panel works: a control asks, the state changes, and the panel shows the state."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar

import ipywidgets as w
import traitlets
from IPython.core.getipython import get_ipython

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import one_thread
from onh_widgets.controls import box, button, close_all
from onh_widgets.plot import Point
from onh_widgets.state import State
from onh_widgets.words import SYNTHETIC, notice, sentence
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
    """The base of every panel.

    A subclass writes `build`, which makes its widgets, and `load` and `draw`, which fill them.
    A control's action only changes the state or the panel. Then `load` does what is needed once
    for each `subject`, and `draw` the rest. What they set on a control starts no action. The
    moment that the subject changes, every part that has a `clear` method is cleared.

    Panels given the same `State` share its selection. `error` is the last failure, or None.
    """

    title: ClassVar[str]
    intro: ClassVar[str]

    def __init__(self, cohort: Cohort | Analysis | State | None = None, **options: Any) -> None:
        super().__init__(_dom_classes=["onh", "onh-panel"])
        self.has_state, self._owns_state = cohort is not None, not isinstance(cohort, State)
        self.error: BaseException | None = None
        self._refusal: BaseException | None = None
        self._subject: object = None
        self._loaded, self._working, self.shown = False, True, True
        self._notice = w.HTML(_dom_classes=["onh-notice"])
        intro = w.HTML(self.intro, _dom_classes=["onh-muted", "onh-grow"])
        self.head = box("row head", self._notice, intro)
        opening: AbstractContextManager[None] = nullcontext()
        if cohort is not None:
            state = self.state = cohort if isinstance(cohort, State) else State(cohort, **options)
            self.results, self.shown = state.results, not state.in_workbench
            state.observe(self._follow)
            if self.shown:  # else the workbench shows both
                intro.value = f"{SYNTHETIC if state.cohort.synthetic else ''} {self.intro}"
                self.head.children += (state.work.progress,)
                # Until the cell has ended, the panel is not on the page to show its progress.
                opening = state.work.progress.in_cell()
        self.children, self._working = [self.head, *self.build()], False
        with opening:
            self._follow()

    def build(self) -> list[w.Widget]:
        raise NotImplementedError

    @property
    def subject(self) -> object:
        """The values that the panel is about. When they change, it is cleared and loaded again."""
        return self.has_state and (self.eye, self.state.revision, self.state.judged)

    def load(self) -> None:
        """Work out and show what depends on the subject alone."""

    def draw(self) -> None:
        """Show what also depends on the controls."""

    def reload(self) -> None:
        """Have `load` run again, with the old pictures on show meanwhile."""
        self._loaded = False

    def run(self, action: Callable[[], Any] | None = None) -> None:
        """Do an action, if there is one, and show the result. If either fails, say why."""
        with _ONE_AT_A_TIME, one_thread(), _never_keeping_the_page_waiting():
            if self._working:
                return
            self._working = True
            try:
                self._refusal = _failure_of(action) if action else self._refusal
                if failure := _failure_of(self._show):
                    self._clear()
            finally:
                self._working = False
            news = self._refusal or failure
            self.error = news if isinstance(news, Exception) else None
            self._notice.value = notice(self.reason(news), bool(self.error)) if news else ""

    def reason(self, error: BaseException) -> str:
        """Say what went wrong, without the id of a masked eye."""
        if self.has_state and self.state.concealed:
            return self.state.discreet(sentence(error))
        return sentence(error)

    def on(self, action: Callable[[], Any], *controls: traitlets.HasTraits) -> None:
        """Run the action whenever the user changes one of the controls."""
        for control in controls:
            control.observe(lambda _: self.run(action), "value")

    def watch(self, *controls: traitlets.HasTraits) -> None:
        """Show the panel anew whenever the user changes one of the controls."""
        self.on(lambda: None, *controls)

    def does(self, action: Callable[..., Any]) -> Callable[..., None]:
        """Make a handler that runs the action with the handler's arguments."""
        return lambda *args: self.run(partial(action, *args))

    def button(self, text: str, action: Callable[[], Any], **options: Any) -> w.Button:
        return button(text, self.does(action), **options)

    def select_point(self, point: Point) -> None:
        """Select the eye that a clicked point stands for."""
        id = point["data"][0] if isinstance(point["data"], list) else point["data"]
        if id in self.state.cohort.table.index:
            self.eye = id

    def close(self) -> None:
        """Take the panel off the page, and free it."""
        if self.comm is None:
            return
        if getattr(self, "state", None):
            self.state.unobserve(self._follow)
            shared = self.state.work.progress
            self.head.children = [each for each in self.head.children if each is not shared]
            if self._owns_state:
                self.state.close()
        close_all(self)

    def _follow(self, _: Any = None) -> None:
        """Follow the state. A panel on a closed tab is only cleared, until the tab opens."""
        with _ONE_AT_A_TIME:
            self._drop_the_stale()
            if self.shown:
                self.run()

    def _show(self) -> None:
        if self.has_state:
            self.state.notice_mends()
        self._drop_the_stale()
        if not self._loaded:
            deferred = self.has_state and self.state.work.deferred
            self.load()
            self._subject = self.subject
            # Whatever had to wait is loaded with the news of it.
            self._loaded = not self.has_state or self.state.work.deferred == deferred
        self.draw()

    def _drop_the_stale(self) -> None:
        if self.subject != self._subject:
            self._subject, self._refusal, self._notice.value = self.subject, None, ""
            self._clear()

    def _clear(self) -> None:
        self._loaded, parts = False, [self]
        for part in parts:
            parts += getattr(part, "children", ())
            if hasattr(part, "clear"):
                part.clear()


def _failure_of(work: Callable[[], Any]) -> BaseException | None:
    try:
        work()
    except (Exception, Unfinished) as failure:
        return failure
    return None


def _never_keeping_the_page_waiting() -> AbstractContextManager[None]:
    """Send work to the background for a click, but not for Python, which may read the result."""
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel and kernel.get_parent().get("msg_type") == "comm_msg":
        return in_background()
    return nullcontext()
