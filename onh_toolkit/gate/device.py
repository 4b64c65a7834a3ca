"""What a model remembers of its training scans, and why it refuses others."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from onh_toolkit.errors import ModelError
from onh_toolkit.status import Cause, Outcome, Status
from onh_toolkit.stored import stored

MAX_PIXEL_RATIO = 2.05  # twice, and rounding


@stored("device", "modality", "pixel_mm")
@dataclass(frozen=True)
class Device:
    """The modality and pixel size that a model learnt from; None where they are unknown."""

    modality: str | None = None
    pixel_mm: float | None = None

    @classmethod
    def of(cls, eyes: pd.DataFrame) -> Self:
        """From the training eyes' rows of `screen_scan`."""
        known = eyes.reindex(columns=["modality", "pixel_mm"])
        modalities, pixels = sorted(known["modality"].dropna().unique()), known["pixel_mm"].dropna()
        if len(modalities) > 1:
            raise ModelError(f"cannot train on mixed modalities: {', '.join(modalities)}")
        return cls(modalities[0] if modalities else None, pixels.median() if len(pixels) else None)

    def refusals(self, eyes: pd.DataFrame, any_device: bool = False) -> dict[int, Outcome]:
        """The eyes that must not be scored, by position. An error if that leaves no eye."""
        if any_device:
            return {}
        known = eyes.reindex(columns=["modality", "pixel_mm"])
        reasons = np.array([self._objection(*eye) for eye in known.to_numpy()], object)
        refused = reasons != ""
        if refused.any() and refused[known.notna().any(axis=1)].all():
            raise ModelError(
                f"{reasons[refused][0]}; train on eyes like these, or set any_device=True "
                "(--any-device)"
            )
        return {
            row: Outcome(Status.REFUSED, reasons[row], Cause.OTHER_DEVICE)
            for row in np.flatnonzero(refused).tolist()
        }

    def _objection(self, modality: Any, pixel_mm: float) -> str:
        if modality == "synthetic":
            return ""
        if self.modality and pd.notna(modality) and modality != self.modality:
            return f"the model learnt from the modality {self.modality}, not {modality}"
        if self.pixel_mm and abs(np.log(pixel_mm / self.pixel_mm)) > np.log(MAX_PIXEL_RATIO):
            return f"the model learnt from pixels of {self.pixel_mm:.4f} mm, not {pixel_mm:.4f} mm"
        return ""
