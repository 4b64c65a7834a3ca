"""Our safeguards round the paper's fit: limits, restarts, and a window that follows the cup."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onh_toolkit.errors import ScanError, attempt
from onh_toolkit.eye.images import closeness, less_parabola, peak, smooth
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import require_valid
from onh_toolkit.surface.model import PARAMETERS, Params, region_radius
from onh_toolkit.surface.models import LIMITS, SWINDALE, SurfaceModel
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.stages import fit_cupless, fit_stages
from onh_toolkit.surface.window import BLOCK_MM, MIDDLE, Window, cut_window, is_wide

MIN_CUP_MM = 0.06
MIN_EXPLAINED = 0.15  # of the variance that the parabola leaves
CLEAR_CUP = 0.85  # a fit that leaves less than this unexplained needs no restart
OFF_CENTRE_MM, MAX_MOVES = 0.1, 3


@dataclass(frozen=True)
class Request:
    """How to fit: from `initial` values, with `fixed` ones, and with our `safeguards` or not."""

    initial: Params = field(default_factory=dict)
    fixed: Params = field(default_factory=dict)
    safeguards: bool = True

    @property
    def given(self) -> dict[str, float]:
        return {**self.initial, **self.fixed}

    def only(self, names: Sequence[str]) -> "Request":
        """Take the part that concerns one model's parameters."""
        initial = {name: self.initial[name] for name in names if name in self.initial}
        fixed = {name: self.fixed[name] for name in names if name in self.fixed}
        return Request(initial, fixed, self.safeguards)


def deepest_hollow(scan: Scan) -> tuple[float, float]:
    """Choose where a wide image's window starts: on the deepest cup-sized hollow near its middle.

    On real eyes, starting from the disc finder's centre instead lost a cup and gained none.
    """
    if not is_wide(scan):
        return MIDDLE
    wide = cut_window(scan, MIDDLE, size=np.inf, block=2 * BLOCK_MM)
    x, y = wide.x, wide.y
    residual = less_parabola(x, y, wide.z)
    hollow = smooth(x, y, residual, 0.25) - smooth(x, y, residual, 0.7)
    return peak(x, y, hollow * closeness(x, y, MIDDLE, 1.2))


def follow_cup(scan: Scan, centre: tuple[float, float], request: Request) -> SurfaceFit:
    """Fit a window about `centre`, and move it until the fitted cup is in its middle."""
    window = cut_window(scan, centre)
    if not (request.safeguards or is_wide(scan)):  # the paper's blocks, whatever their size in mm
        window = cut_window(scan, centre, np.inf, scan.width_mm / 64)
    fit = fit_window(window, request)
    for _ in range(MAX_MOVES if is_wide(scan) else 0):
        if fit.status == Status.OK:
            moved = cut_window(scan, fit.centre)
        elif request.given or fit.cause == Cause.HOLES:
            break
        else:
            moved = cut_window(scan, MIDDLE)
        if np.abs(np.subtract(moved.centre, window.centre)).max() <= OFF_CENTRE_MM:
            break
        again = fit_window(moved, request)
        if again.status != Status.OK:
            # From a user's start, a cup that vanishes when the window is put on it is no cup.
            return again if request.initial or again.cause == Cause.HOLES else fit
        fit, window = again, moved
    return fit


def fit_window(window: Window, request: Request) -> SurfaceFit:
    """Fit a cup, and restart from other values if that goes badly. A failure keeps its values."""
    require_valid((~np.isnan(window.z)).mean(), "the area about the cup")
    limits, starts, (x0, y0) = dict[str, tuple[float, float]](), [request.given], window.centre
    if request.safeguards:
        limits = {"x0": window.x_bounds, "y0": window.y_bounds, **LIMITS}
        if not request.given:
            starts += [{"r0": 0.2, "s": 0.05}, {"x0": x0, "y0": y0, "r0": 0.8}]
    limits |= {name: (value, value) for name, value in request.fixed.items()}
    fits, held = [], tuple(request.fixed)
    for start in starts:
        steps, converged, deepest = fit_stages(window, start, limits)
        _, params, f = steps[-1]
        fit = SurfaceFit(params, Status.OK, "", f, tuple(steps), window, deepest, held=held)
        outcome = attempt(_judged, fit, window, converged)
        fits.append(replace(fit, **vars(outcome)))
        if outcome.cause == Cause.HOLES:
            return fits[-1]
        if not outcome.reason and fit.unexplained < CLEAR_CUP:
            break
    return min(fits, key=lambda fit: (fit.status != Status.OK, fit.f))


def without_cup(
    scan: Scan, centre: tuple[float, float], fixed: Params, tried: SurfaceFit
) -> SurfaceFit:
    """Fit the eye as one with no cup, once a fit with a cup has been `tried`."""
    window = cut_window(scan, centre)
    for radius in (0.3, 0.6):  # a hole may hide the cup
        if hole := attempt(_require_seen, window, centre, radius, "the middle of the disc"):
            return tried.failed(hole.reason, hole.cause)
    _, params, f = step = fit_cupless(window, centre, fixed)
    reason = f"no cup: the surface is within {f:.3f} mm (RMS) of a parabola"
    steps, held = (*tried.steps, step), (*PARAMETERS[:5], *fixed)
    return SurfaceFit(params, Status.NO_CUP, reason, f, steps, window, tried.deepest, held=held)


def at_limits(model: SurfaceModel, params: Params, held: tuple[str, ...]) -> str:
    """Name each free parameter that ran to a limit."""
    return "; ".join(
        f"{name} is at its limit of {params[name]:g} {unit}".strip()
        for name, unit, limits, start, *_ in model.parameters
        if params[name] in limits and params[name] != start and name not in held
    )


def _judged(fit: SurfaceFit, window: Window, converged: bool) -> Outcome:
    """Do by rule what the paper did by eye: accept a fit, or raise `ScanError`."""
    p = fit.params
    stands_out = fit.held or fit.unexplained**2 < 1 - MIN_EXPLAINED
    if p["zm"] < MIN_CUP_MM or min(p["s"], region_radius(p)) <= 0 or not stands_out:
        raise ScanError("no cup stands out from the surface", Cause.NO_FIT)
    if window.is_at_edge(fit.centre):
        raise ScanError("the cup's centre ran to the edge of the image", Cause.NO_FIT)
    if p["r0"] >= LIMITS["r0"][1]:
        raise ScanError("the cup grew larger than any disc", Cause.NO_FIT)
    if not converged:
        raise ScanError("the fit did not converge", Cause.NO_FIT)
    for radius in (p["r0"], region_radius(p)):
        _require_seen(window, fit.centre, radius, "the cup")
    return Outcome(reason=at_limits(SWINDALE, p, fit.held))


def _require_seen(window: Window, centre: tuple[float, float], radius: float, where: str) -> None:
    if (holes := np.isnan(window.z)).any():
        radii = np.hypot(window.x - centre[0], window.y[:, None] - centre[1])
        require_valid(1 - holes[radii <= max(radius, radii.min())].mean(), where)
