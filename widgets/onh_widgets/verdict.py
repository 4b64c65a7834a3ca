"""The form for a verdict and a note."""

from collections.abc import Callable
from typing import Any

import traitlets

from onh_toolkit.cohort.notes import MAX_CHARACTERS, VERDICTS
from onh_widgets.scripted import Scripted, read_static


class VerdictForm(Scripted):
    """Shows `case`, and hands each change to `receive`, which returns any fault in saving it.

    A plain text box holds back its last keystrokes while the kernel is busy, and a click on Next
    overtakes them: the note would land on the wrong eye. This one sends the id with each change.
    Controls that may open another eye need the class "onh-moves".
    """

    script = read_static("verdict.js")
    verdicts = traitlets.Tuple(VERDICTS).tag(sync=True)
    max_characters = traitlets.Int(MAX_CHARACTERS).tag(sync=True)
    case = traitlets.Dict().tag(sync=True)
    answer = traitlets.Dict().tag(sync=True)

    def __init__(self, receive: Callable[[dict[str, Any]], str]) -> None:
        super().__init__("onh-note")

        def answer(_: Any, message: dict[str, Any], __: Any) -> None:
            self.answer = {"token": message["token"], "fault": receive(message["change"])}

        self.on_msg(answer)

    def clear(self) -> None:
        self.case = {}

    def download(self, name: str, content: bytes) -> None:
        """Have the browser save a file."""
        self.send({"name": name}, [content])
