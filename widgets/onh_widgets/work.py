"""Slow results. Python waits for them; a click in the page starts them in the background."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from html import escape
from typing import Any, TypeVar

import ipywidgets as w
from IPython.core.getipython import get_ipython
from IPython.display import HTML, display

from onh_toolkit.cohort.jobs import one_thread, watching
from onh_widgets.controls import button, set_visible

Value = TypeVar("Value")
QUICK_SECONDS = 0.2  # work that ends so soon is waited for, so that pictures do not flicker

_page_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
REDRAW_SECONDS = 0.2


class Unfinished(BaseException):
    """A result is on its way, or was cancelled. No `except Exception` may take it for a fault."""


@contextmanager
def in_background() -> Iterator[None]:
    """Within this, `Work.result` raises `Unfinished` instead of waiting."""
    token = _page_loop.set(asyncio.get_running_loop())
    try:
        yield
    finally:
        _page_loop.reset(token)


class Progress(w.HBox):
    """A line with the progress of the task that began last, and a button that cancels it."""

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


class Work:
    """A store of slow results, which shows their `progress` and calls `on_news` as each ends.

    `deferred` counts the times that a caller was told to come back later.
    """

    def __init__(self, on_news: Callable[[], None]) -> None:
        self.progress = Progress(self.cancel, self.resume)
        self.deferred = 0
        self._on_news = on_news
        self._futures: dict[Hashable, Future[Any]] = {}
        self._awaited: set[Future[Any]] = set()
        self._cancelled: set[Hashable] = set()
        self._stop = threading.Event()

    def result(self, key: Hashable, title: str, compute: Callable[[], Value]) -> Value:
        """Give what `compute` returns or raises, working it out once for each key."""
        loop = _page_loop.get()
        if loop and key in self._cancelled and key not in self._futures:
            self.deferred += 1
            raise Unfinished(f"{title}: cancelled.")
        future = self._futures.get(key)
        if future is None:
            future = self._begin(key, title, compute, in_thread=loop is not None)
            wait([future], QUICK_SECONDS)
        if loop and not future.done():
            if future not in self._awaited:
                self._awaited.add(future)
                announce = partial(copy_context().run, self._announce, future)
                future.add_done_callback(lambda _: loop.call_soon_threadsafe(announce))
            self.deferred += 1
            raise Unfinished(f"{title}…")
        return future.result()

    def ahead(self, key: Hashable, title: str, compute: Callable[[], Any]) -> None:
        """Begin what a page may soon want, unless it was begun or cancelled before."""
        if get_ipython() and key not in self._cancelled:
            self._begin(key, title, compute, in_thread=True)

    def cancel(self) -> None:
        """Stop what is running, at its next eye or fold, and leave it until `resume`."""
        self._cancelled |= self._interrupt()
        set_visible(self.progress.resume, bool(self._cancelled))
        self._on_news()

    def resume(self) -> None:
        self._cancelled.clear()
        set_visible(self.progress.resume, False)
        self._on_news()

    def forget(self) -> None:
        """Stop what is running, and drop every result."""
        self._interrupt()
        self._futures = {}

    def _interrupt(self) -> set[Hashable]:
        self._stop.set()
        self._stop = threading.Event()
        running = {key for key, future in self._futures.copy().items() if not future.done()}
        for key in running:
            self._futures.pop(key, None)
        self.progress.drop_tasks()
        return running

    def _announce(self, future: Future[Any]) -> None:
        self._awaited.discard(future)
        self._on_news()

    def _begin(
        self, key: Hashable, title: str, compute: Callable[[], Value], in_thread: bool
    ) -> Future[Value]:
        future: Future[Value] = Future()
        stop = _stop.get() or self._stop

        def watch(step: str, done: int, total: int) -> None:
            if stop.is_set():
                raise Unfinished(f"{title}: cancelled.")
            self.progress.advance(future, step, done, total)

        def run() -> None:
            _stop.set(stop)  # the work that this work asks for stops with it
            try:
                with self.progress.of(title, future), watching(watch), one_thread():
                    value = compute()
                future.set_result(value)
            except BaseException as error:
                if not isinstance(error, Exception) and self._futures.get(key) is future:
                    self._futures.pop(key, None)  # an interruption says nothing about the next try
                future.set_exception(error)

        if (begun := self._futures.setdefault(key, future)) is future:
            if in_thread:
                threading.Thread(target=run, daemon=True).start()
            else:
                copy_context().run(run)
        return begun
