"""Slow results. Python waits for them; a click in the page starts them in the background."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from onh_toolkit.cohort.jobs import watching
from onh_widgets.progress import Progress

Value = TypeVar("Value")
QUICK_SECONDS = 0.2  # work that ends so soon is waited for, so that pictures do not flicker

_page_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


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


class Work:
    """Remembers slow results, shows their `progress`, and calls `on_news` when one comes in.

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
        """What `compute` returns or raises, worked out once for each key."""
        loop = _page_loop.get()
        if loop and key in self._cancelled and key not in self._futures:
            self.deferred += 1
            raise Unfinished(f"{title}: cancelled.")
        fresh: Future[Value] = Future()
        future = self._futures.setdefault(key, fresh)
        if future is fresh:
            job = (key, title, compute, future, _stop.get() or self._stop)
            if loop:
                threading.Thread(target=self._run, args=job, daemon=True).start()
                wait([future], QUICK_SECONDS)
            else:
                self._run(*job)
        if loop and not future.done():
            if future not in self._awaited:
                self._awaited.add(future)
                context = copy_context()
                future.add_done_callback(
                    lambda _: loop.call_soon_threadsafe(self._announce, future, context=context)
                )
            self.deferred += 1
            raise Unfinished(f"{title}…")
        return future.result()

    def cancel(self) -> None:
        """Stop what is running, at its next eye or fold, and leave it until `resume`."""
        self._cancelled |= self._interrupt()
        self.progress.show_cancelled(bool(self._cancelled))
        self._on_news()

    def resume(self) -> None:
        self._cancelled.clear()
        self.progress.show_cancelled(False)
        self._on_news()

    def forget(self, keep: Callable[[Any], bool] = lambda key: False) -> None:
        """Stop what is running, and drop the results whose keys are not to be kept."""
        self._interrupt()
        self._futures = {key: future for key, future in self._futures.copy().items() if keep(key)}

    def _interrupt(self) -> set[Hashable]:
        self._stop.set()
        self._stop = threading.Event()
        running = {key for key, future in self._futures.copy().items() if not future.done()}
        for key in running:
            self._futures.pop(key, None)
        self.progress.clear()
        return running

    def _announce(self, future: Future[Any]) -> None:
        self._awaited.discard(future)
        self._on_news()

    def _run(
        self,
        key: Hashable,
        title: str,
        compute: Callable[[], Any],
        future: Future[Any],
        stop: threading.Event,
    ) -> None:
        def watch(step: str, done: int, total: int) -> None:
            if stop.is_set():
                raise Unfinished(f"{title}: cancelled.")
            advance(step, done, total)

        token = _stop.set(stop)  # the work that this work asks for stops with it
        try:
            with self.progress.of(title) as advance, watching(watch):
                value = compute()
            future.set_result(value)
        except BaseException as error:
            if not isinstance(error, Exception) and self._futures.get(key) is future:
                with suppress(KeyError):  # an interruption says nothing about the next try
                    del self._futures[key]
            future.set_exception(error)
        finally:
            _stop.reset(token)
