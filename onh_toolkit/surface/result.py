"""What a fit found, and the steps by which it got there."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.models import SWINDALE, SurfaceModel
from onh_toolkit.surface.stages import Step
from onh_toolkit.surface.uncertainty import standard_errors
from onh_toolkit.surface.window import Window

RESOLUTION_MM = 0.025


@dataclass(frozen=True, eq=False)
class SurfaceFit:
    """A surface model fitted to one scan.

    Attributes
    ----------
    params : dict
        The model's parameters in the right-eye frame; NaN if the fit failed.
    status, reason, cause
        "ok", "no_cup" (a flat or raised disc) or "failed"; a sentence; and the kind of fault.
    f : float
        The RMS residual in mm over the paper's window, whatever the model.
    model : SurfaceModel
    mound : float
        In an eye with no cup, how far the disc stands above the retina, in mm.
    steps : tuple of Step
        The starting stages and each accepted iteration, also of a fit that failed.
    window : Window
        The paper's window: the depths in the 2.67 mm about the cup.
    deepest : (n, 2) array
        The x and y of the pixels that placed the cup.
    held : tuple of str
        The parameters that were not free in the last iterations.
    blur_mm : float or None
        The SD of the blur before its indices are taken. With None they are taken on the image's
        own pixels, as in the paper.
    """

    params: dict[str, float]
    status: Status
    reason: str
    f: float = np.nan
    steps: tuple[Step, ...] = field(default=(), repr=False)
    window: Window | None = field(default=None, repr=False)
    deepest: Array | None = field(default=None, repr=False)
    cause: Cause = field(default=Cause.NONE, repr=False)
    model: SurfaceModel = field(default=SWINDALE, repr=False)
    mound: float = field(default=0.0, repr=False)
    held: tuple[str, ...] = field(default=(), repr=False)
    blur_mm: float | None = field(default=RESOLUTION_MM, repr=False)
    # Of another model than the paper's: the fit that it began from, and all that it was fitted to.
    base: "SurfaceFit | None" = field(default=None, repr=False)
    surround: Window | None = field(default=None, repr=False)

    @property
    def paper(self) -> "SurfaceFit":
        """The paper's model in the same eye. It places the window and region R for every model."""
        return self.base or self

    @property
    def centre(self) -> tuple[float, float]:
        return self.params["x0"], self.params["y0"]

    @property
    def unexplained(self) -> float:
        """The misfit, as a share of that of a parabola with no cup."""
        return self.f / (self.steps[0].rms or 1)

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, self.reason, self.cause)

    @cached_property
    def standard_errors(self) -> dict[str, float]:
        """Each parameter's standard error, allowing for noise that neighbouring pixels share.

        It is NaN for a parameter that was held or is at a limit, and in a fit that failed.
        """
        errors, window = dict.fromkeys(self.params, np.nan), self.surround or self.window
        if self.status == Status.FAILED or window is None:
            return errors
        return errors | standard_errors(self.model, self.params, self.held, window)

    def model_at(self, step: int) -> SurfaceModel:
        """Say whose parameters a step holds: the paper's model's, until another model starts."""
        so_far = self.steps[: step + 1 or None]
        return self.model if any(each.stage == "start" for each in so_far) else SWINDALE

    def failed(self, reason: str, cause: Cause = Cause.NO_FIT) -> Self:
        """Take away this attempt's result, but keep its steps."""
        nothing = dict.fromkeys(self.model.names, np.nan)
        return replace(
            self, params=nothing, f=np.nan, status=Status.FAILED, reason=reason, cause=cause
        )

    def _repr_html_(self) -> str:
        row = {**self.params, "f": self.f, "status": self.status, "reason": self.reason}
        return pd.DataFrame([row]).round(3).to_html(index=False)
