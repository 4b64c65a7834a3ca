"""A line about the work in hand, with its progress and a button that cancels it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

import ipywidgets as w
from IPython.core.getipython import get_ipython
from IPython.display import HTML, display

from onh_widgets.controls import button, set_visible

REDRAW_SECONDS = 0.2


class Progress(w.HBox):
    """Of several tasks at once, it shows the one that began last."""

    def __init__(self, cancel: Callable[[], None], resume: Callable[[], None]) -> None:
        self.text, self.bar = w.HTML(), w.FloatProgress(max=1)
        self.cancel = button("Cancel", cancel)
        self.resume = button("Resume the cancelled work", resume)
        self._busy = w.HBox([self.text, self.bar, self.cancel], _dom_classes=["onh-busy"])
        self._tasks: dict[object, tuple[str, float]] = {}
        self._lock, self._drawn_at = threading.Lock(), 0.0
        super().__init__([self._busy, self.resume], _dom_classes=["onh-progress"])
        set_visible(self.resume, False)
        self._draw()

    @contextmanager
    def of(self, title: str, task: object = None) -> Iterator[None]:
        """Show a task while it lasts."""
        self._tasks[task] = f"{title}…", 0
        self._draw()
        try:
            yield
        finally:
            self._tasks.pop(task, None)
            self._draw()

    def advance(self, task: object, step: str, done: int, total: int) -> None:
        if total > 1 and task in self._tasks:
            self._tasks[task] = f"{step}: {done} of {total}", done / total
        if time.monotonic() > self._drawn_at + REDRAW_SECONDS:
            self._draw()

    @contextmanager
    def in_cell(self) -> Iterator[None]:
        """Show the progress in the running cell for a while."""
        shown = get_ipython() and display(self, display_id=True)
        try:
            yield
        finally:
            if shown:
                shown.update(HTML(""))

    def drop_tasks(self) -> None:
        self._tasks.clear()
        self._draw()

    def _draw(self) -> None:
        with self._lock:
            tasks, self._drawn_at = list(self._tasks.values()), time.monotonic()
            text, self.bar.value = tasks[-1] if tasks else ("", 0)
            self.text.value = escape(text)
            set_visible(self._busy, bool(tasks))
