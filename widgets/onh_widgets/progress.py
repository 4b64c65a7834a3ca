"""A sentence about the work in hand, with the toolkit's own progress bars under it."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

import ipywidgets as w
from IPython.core.getipython import get_ipython
from IPython.display import HTML, display


class Progress(w.VBox):
    def __init__(self) -> None:
        self._text, self._bars = w.HTML(), w.Output()
        super().__init__([self._text, self._bars], _dom_classes=["onh-progress"])

    @contextmanager
    def of(self, work: str) -> Iterator[None]:
        outer = self._text.value
        self._text.value = f'<div class="onh-busy">{escape(work)}…</div>'
        self._bars.__enter__()
        try:
            yield
        finally:
            self._bars.__exit__(None, None, None)  # given an error, it would swallow it
            self._text.value = outer
            if not outer and get_ipython():
                self._bars.clear_output()

    @contextmanager
    def in_cell(self) -> Iterator[None]:
        """Show the progress in the running cell for a while."""
        shown = get_ipython() and display(self, display_id=True)
        try:
            yield
        finally:
            if shown:
                shown.update(HTML(""))
