"""The form for a verdict and a note."""

from collections.abc import Callable

import anywidget
import traitlets

from onh_widgets.controls import STATIC
from onh_widgets.notes import MOST_CHARACTERS, VERDICTS


class VerdictForm(anywidget.AnyWidget):
    """Calls `save(id=, verdict=)` or `save(id=, note=)`.

    A plain text box holds back its last keystrokes while the kernel is busy, and a click on
    "next" overtakes them: the note would land on the wrong eye. This one sends the id with it.
    """

    _esm = (STATIC / "verdict.js").read_text("utf-8")
    verdicts = traitlets.Tuple(VERDICTS).tag(sync=True)
    most_characters = traitlets.Int(MOST_CHARACTERS).tag(sync=True)
    case = traitlets.Dict().tag(sync=True)

    def __init__(self, save: Callable[..., None]) -> None:
        super().__init__(_dom_classes=["onh-note"])
        self.on_msg(lambda _, content, __: save(**content))
