"""The form for a verdict and a note."""

from collections.abc import Callable

import traitlets

from onh_widgets.notes import MOST_CHARACTERS, VERDICTS
from onh_widgets.scripted import Scripted, read_static


class VerdictForm(Scripted):
    """Calls `save(id=, verdict=)` or `save(id=, note=)`.

    A plain text box holds back its last keystrokes while the kernel is busy, and a click on
    "next" overtakes them: the note would land on the wrong eye. This one sends the id with it.
    """

    script = read_static("verdict.js")
    verdicts = traitlets.Tuple(VERDICTS).tag(sync=True)
    most_characters = traitlets.Int(MOST_CHARACTERS).tag(sync=True)
    case = traitlets.Dict().tag(sync=True)

    def __init__(self, save: Callable[..., None]) -> None:
        super().__init__("onh-note")
        self.on_msg(lambda _, content, __: save(**content))
