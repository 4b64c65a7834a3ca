"""A cohort's `Analysis`, with its slow parts handed to `Work`."""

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
    work: Work

    def remember(self, key: Hashable, work: str, compute: Callable[[], Any]) -> Any:
        return self.work.result(key, work, compute)

    def forget(self) -> None:
        self.work.forget()

    def menu(self, *others: str) -> dict[str, str]:
        """The methods, the device's scores and any others, each with its name for a menu."""
        names = [*self.models, *self.device_scores, *others]
        return {name: SPELT_OUT.get(name) or self.title(name) for name in names}
