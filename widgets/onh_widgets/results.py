"""An `Analysis` whose slow parts are handed to `Work`."""

from collections.abc import Callable, Hashable
from typing import Any

from onh_toolkit.analysis.analysis import Analysis
from onh_widgets.work import Work

SPELT_OUT = {
    "SAS": "Shape abnormality score (SAS)",
    "GPS-style": "Glaucoma probability (GPS-style)",
    "MRA-style": "Moorfields regression (MRA-style)",
}


class Results(Analysis):
    """The panels' own copy of an analysis, so that what is tried in them never changes it."""

    def __init__(self, analysis: Analysis, work: Work) -> None:
        vars(self).update(vars(analysis))
        self.models, self.reversed, self.work = dict(self.models), set(self.reversed), work
        self.names, self.cautions = dict(self.names), list(self.cautions)

    def remember(self, key: Hashable, work: str, compute: Callable[[], Any]) -> Any:
        return self.work.result(key, work, compute)

    def forget(self) -> None:
        self.work.forget()

    def menu(self, *others: str) -> dict[str, str]:
        """Name the methods, the device's scores and any others for a menu."""
        names = [*self.models, *self.device_scores, *others]
        return {name: SPELT_OUT.get(name) or self.title(name) for name in names}
