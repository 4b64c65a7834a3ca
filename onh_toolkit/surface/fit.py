"""Fit the surface model to one scan, and say how it went."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit import published
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.scan import Array, Scan
from onh_toolkit.status import Cause, Outcome, Status
from onh_toolkit.surface.grid import fit_parabola, rms
from onh_toolkit.surface.model import PARAMETERS, Params, mean_params, model_surface, region_radius
from onh_toolkit.surface.quality import check_scan, require_valid
from onh_toolkit.surface.solver import NormalEquations, minimise
from onh_toolkit.surface.window import BLOCK_MM, Window, cut_window, find_cup, is_wide

LIMITS = {"zm": (0.0, 2.5), "r0": (0.05, 1.3), "s": (0.005, 0.4)}
MIN_CUP_MM = 0.06
MIN_EXPLAINED = 0.15  # of the variance that the parabola leaves
EDGE_MM = 0.3  # a centre nearer than this to the window's edge has half its cup outside
CENTRAL_MM = 0.8
MOUND_MM = 0.12
_NO_CUP = mean_params("normal") | {"zm": 0.0}


@dataclass(frozen=True)
class Step:
    """One moment of a fit. `stage` is parabola, deepest, refit, iteration or cupless."""

    stage: str
    params: dict[str, float]
    rms: float


@dataclass(frozen=True, eq=False)
class SurfaceFit:
    """params: the ten parameters in the right-eye frame; NaN if the fit failed.
    status: "ok", "no_cup" (a flat surface, fitted with zm = 0) or "failed".
    steps: the starting stages and each accepted iteration, also of a fit that failed.
    window: the depths that were fitted. deepest: (n, 2) x, y of the pixels that placed the cup.
    f: the RMS residual in mm.
    """

    params: dict[str, float]
    status: str
    reason: str
    f: float = np.nan
    steps: tuple[Step, ...] = field(default=(), repr=False)
    window: Window | None = field(default=None, repr=False)
    deepest: Array | None = field(default=None, repr=False)
    cause: Cause = Cause.NONE

    @property
    def outcome(self) -> Outcome:
        return Outcome(Status(self.status), self.reason, self.cause)

    def _repr_html_(self) -> str:
        row = {**self.params, "f": self.f, "status": self.status, "reason": self.reason}
        return pd.DataFrame([row]).round(3).to_html(index=False)


def fit_surface(
    scan: Scan, initial: Params | None = None, fixed: Params | None = None
) -> SurfaceFit:
    """Fit the ten parameters. An eye that cannot be fitted gets a status, not an exception.

    `initial` replaces any of the paper's starting values and
    `fixed` holds any parameters. A fit from your values is never restarted from others.

    >>> from onh_toolkit.surface.model import model_surface
    >>> axis = np.linspace(-1.45, 1.45, 256)
    >>> depth = model_surface(mean_params("normal"), axis, -axis)
    >>> fit = fit_surface(Scan.from_arrays(depth, (2.9 / 255, 2.9 / 255), "OD"))
    >>> fit.status, round(fit.params["r0"], 2)
    ('ok', 0.44)
    """
    fixed = checked_params(fixed)
    given = checked_params(initial) | fixed
    try:
        check_scan(scan)
        fit, gain = _fit_cup(scan, given, fixed)
        found = fit.status == "ok"
        # A faint hollow far from the middle may be the retina beside a raised, cupless disc.
        stray = not given and np.hypot(fit.params["x0"], fit.params["y0"]) > CENTRAL_MM
        if found and (gain > fit.f**2 or (not stray and _is_hollow(fit))):
            return fit
        _refuse_mound(scan, gain)
        if found and stray:
            doubt = "the cup is faint and far from the middle of the image"
            return _fit_cupless(scan, fixed, fit) or replace(fit, reason=doubt)
        if found:
            return fit
        cupless = _fit_cupless(scan, fixed, fit)
        # A poor start must not turn a shallow cup into no cup.
        if cupless and (not given or "zm" in fixed or fit_surface(scan, {}).status == "no_cup"):
            return cupless
        return _failed(fit, fit.reason, Cause.NO_FIT)
    except ScanError as error:
        return _failed(SurfaceFit({}, "", ""), str(error), error.cause)


def _fit_cup(scan: Scan, given: Params, fixed: Params) -> tuple[SurfaceFit, float]:
    """The best fit with a cup, and the variance that its cup explains."""
    x, y = find_cup(scan)
    window = cut_window(scan, (given.get("x0", x), given.get("y0", y)))
    fit, gain = _fit_window(window, given, fixed)
    # On a wide field, once more about the cup that was found, or about the middle if none was.
    centre = (fit.params["x0"], fit.params["y0"]) if fit.status == "ok" else (0.0, 0.0)
    if is_wide(scan) and (fit.status == "ok" or not given):
        moved = cut_window(scan, centre)
        if np.abs(np.subtract(moved.centre, window.centre)).max() > 0.1:
            again, its_gain = _fit_window(moved, given, fixed)
            if again.status == "ok":
                return again, its_gain
    return fit, gain


def _fit_window(window: Window, given: Params, fixed: Params) -> tuple[SurfaceFit, float]:
    valid = ~np.isnan(window.z)
    require_valid(valid.mean(), "the area about the cup")
    stages, deepest = _paper_start(window, valid, given)
    limits = {"x0": window.x_bounds, "y0": window.y_bounds, **LIMITS}
    limits |= {name: (value, value) for name, value in fixed.items()}
    low, high = np.array([limits.get(name, (-np.inf, np.inf)) for name in PARAMETERS]).T
    equations, flat = NormalEquations(window), stages[0].rms
    fits = []
    for start in _starts(stages[-1].params, window, restart=not given):
        path, converged = minimise(equations, np.array([start[p] for p in PARAMETERS]), low, high)
        first, *rest = [(dict(zip(PARAMETERS, p.tolist(), strict=True)), f) for p, f in path]
        steps = (*stages[:2], Step("refit", *first), *(Step("iteration", *step) for step in rest))
        params, f = steps[-1].params, steps[-1].rms
        fault = _fault(params, window, valid, 1 - (f / flat) ** 2 if flat else 0, converged, fixed)
        pinned = [p for p in LIMITS if params[p] in LIMITS[p] and p not in fixed]
        reason = fault or "; ".join(f"{p} is at its limit of {params[p]:g} mm" for p in pinned)
        fits.append(
            SurfaceFit(params, "failed" if fault else "ok", reason, f, steps, window, deepest)
        )
        if not reason and f < 0.85 * flat:
            break
    best = min(fits, key=lambda fit: (fit.status != "ok", fit.f))
    return best, flat**2 - best.f**2 if best.status == "ok" else 0.0


def _paper_start(window: Window, valid: Array, given: Params) -> tuple[list[Step], Array]:
    x, y, z = window.x, window.y, window.z
    terms, surface = fit_parabola(x, y, z, valid)
    residual = np.where(valid, z - surface, -np.inf)
    flat = rms(residual[valid])
    parabola = _NO_CUP | dict(zip(PARAMETERS[5:], terms.tolist(), strict=True))

    top, left = round(len(y) / 10), round(len(x) / 10)
    inner = residual[top : len(y) - top, left : len(x) - left]
    # The paper's 50 pixels, or their area on a coarser grid.
    count = max(3, round(50 * BLOCK_MM**2 / abs((x[1] - x[0]) * (y[1] - y[0]))))
    rows, columns = np.divmod(np.argpartition(inner.ravel(), -count)[-count:], inner.shape[1])
    deepest = np.array([x[columns + left], y[rows + top], inner[rows, columns]])
    cup = dict(zip(PARAMETERS, deepest.mean(axis=1).tolist(), strict=False))
    cup = {**cup, "r0": 0.5, "s": 0.1, **given}

    u, v = x - cup["x0"], y - cup["y0"]
    terms, _ = fit_parabola(u, v, z, valid & (u * u + (v * v)[:, None] > 0.5**2))
    start = dict(zip(PARAMETERS[5:], terms.tolist(), strict=True)) | cup
    stages = [Step("parabola", parabola, flat), Step("deepest", parabola, flat)]
    return [*stages, Step("refit", start, np.nan)], deepest[:2].T


def _starts(paper: dict[str, float], window: Window, restart: bool) -> Iterator[Params]:
    yield paper
    if restart:
        x0, y0 = window.centre
        yield paper | {"r0": 0.2, "s": 0.05}
        yield paper | {"x0": x0, "y0": y0, "r0": 0.8}


def _fault(
    p: Params, window: Window, valid: Array, explained: float, converged: bool, fixed: Params
) -> str:
    if p["zm"] < MIN_CUP_MM or (explained < MIN_EXPLAINED and not fixed):
        return "no cup stands out from the surface"
    (left, right), (bottom, top) = window.x_bounds, window.y_bounds
    if min(p["x0"] - left, right - p["x0"], p["y0"] - bottom, top - p["y0"]) < EDGE_MM:
        return "the cup's centre ran to the edge of the image"
    if p["r0"] == LIMITS["r0"][1]:
        return "the cup grew larger than any disc"
    if not converged:
        return "the fit did not converge"
    if not valid.all():
        radii = (window.x - p["x0"]) ** 2 + (window.y[:, None] - p["y0"]) ** 2
        for radius in (p["r0"], region_radius(p)):
            require_valid(valid[radii <= max(radius**2, radii.min())].mean(), "the cup")
    return ""


def _is_hollow(fit: SurfaceFit) -> bool:
    """Whether what the parabola leaves is skewed towards depth, as a cup makes it."""
    window: Any = fit.window
    residual = window.z - model_surface(fit.steps[0].params, window.x, window.y)
    return np.nanmean(residual * residual * residual) > 0.3 * fit.steps[0].rms ** 3


def _refuse_mound(scan: Scan, cup_gain: float) -> None:
    try:
        mound, gain = _fit_cup(replace(scan, depth=-scan.depth), {}, {})
    except ScanError:
        return
    if gain <= max(1.5 * cup_gain, 0.7 * mound.f**2) or mound.status != "ok":
        return
    # Not zm: a wide sigmoid can be high and yet all but cancelled by the parabola.
    at = np.array([mound.params["x0"]]), np.array([mound.params["y0"]])
    height = (model_surface(mound.params, *at) - model_surface(mound.steps[0].params, *at)).item()
    if height > MOUND_MM:
        raise ScanError(
            f"the surface has a mound {height:.2f} mm high where the cup should be: the depth is "
            "inverted (heights given as depths), or the disc is swollen",
            Cause.INVERTED,
        )


def _fit_cupless(scan: Scan, fixed: Params, attempt: SurfaceFit) -> SurfaceFit | None:
    """The paper's fit with zm = 0 in the middle of the image, if the surface is flat."""
    window = cut_window(scan, (0, 0))
    valid = ~np.isnan(window.z)
    middle = window.x**2 + window.y[:, None] ** 2 < 0.6**2
    require_valid(valid[middle].mean(), "the middle of the disc")  # a hole may hide the cup
    terms, surface = fit_parabola(window.x, window.y, window.z, valid)
    f = rms((window.z - surface)[valid])
    if f >= published.CUPLESS_FP:
        return None
    params = _NO_CUP | dict(zip(PARAMETERS[5:], terms.tolist(), strict=True)) | dict(fixed)
    reason = f"no cup: the surface is within {f:.3f} mm (RMS) of a parabola"
    steps = (*attempt.steps, Step("cupless", params, f))
    return SurfaceFit(params, "no_cup", reason, f, steps, window, attempt.deepest)


def _failed(attempt: SurfaceFit, reason: str, cause: Cause) -> SurfaceFit:
    nothing = dict.fromkeys(PARAMETERS, np.nan)
    return replace(attempt, params=nothing, status="failed", reason=reason, f=np.nan, cause=cause)


def checked_params(values: Params | None) -> dict[str, float]:
    for name, value in (values or {}).items():
        if name not in PARAMETERS:
            raise OnhError(f"{name!r} is not one of the parameters {', '.join(PARAMETERS)}")
        if not np.isfinite(value) or (name in LIMITS and value < 0) or (name == "s" and value == 0):
            raise OnhError(f"{name} cannot be {value}")
    return {name: float(value) for name, value in (values or {}).items()}
