"""The paper's fit: its starting stages, Levenberg-Marquardt, and a window that follows the cup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import fit_parabola, rms
from onh_toolkit.eye.scan import Array, Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.surface.model import (
    PARAMETERS,
    SWINDALE,
    UNLIMITED,
    Params,
    SurfaceModel,
    mean_params,
    region_radius,
)
from onh_toolkit.surface.quality import require_valid
from onh_toolkit.surface.result import Step, SurfaceFit
from onh_toolkit.surface.solver import NormalEquations, minimise
from onh_toolkit.surface.window import BLOCK_MM, Window, cut_window, is_wide

LIMITS = {each.name: each.limits for each in SWINDALE.parameters if each.limits != UNLIMITED}
MIN_CUP_MM = 0.06
MIN_EXPLAINED = 0.15  # of the variance that the parabola leaves
EDGE_MM = 0.3  # a centre nearer than this to the window's edge has half its cup outside
OFF_CENTRE_MM, MAX_MOVES = 0.1, 3
NO_CUP = mean_params("normal") | {"zm": 0.0}


@dataclass(frozen=True)
class Request:
    """How to fit. A fit from `initial` or `fixed` values is never restarted from others."""

    initial: Params = field(default_factory=dict)
    fixed: Params = field(default_factory=dict)
    as_published: bool = False

    @property
    def given(self) -> dict[str, float]:
        return {**self.initial, **self.fixed}

    def only(self, names: Sequence[str]) -> "Request":
        """The part that concerns one model's parameters."""
        initial = {name: self.initial[name] for name in names if name in self.initial}
        fixed = {name: self.fixed[name] for name in names if name in self.fixed}
        return Request(initial, fixed, self.as_published)


def follow_cup(scan: Scan, centre: tuple[float, float], request: Request) -> SurfaceFit:
    """Fit a window about `centre`, and move it until the fitted cup is in its middle."""
    window = cut_window(scan, centre)
    fit = fit_window(window, request)
    for _ in range(MAX_MOVES if is_wide(scan) else 0):
        if fit.status == Status.OK:
            moved = cut_window(scan, fit.centre)
        elif request.given or fit.cause == Cause.HOLES:
            break
        else:
            moved = cut_window(scan, (0.0, 0.0))
        if np.abs(np.subtract(moved.centre, window.centre)).max() <= OFF_CENTRE_MM:
            break
        again = fit_window(moved, request)
        if again.status != Status.OK:
            # From a user's start, a cup that vanishes when the window is put on it is no cup.
            return again if request.initial or again.cause == Cause.HOLES else fit
        fit, window = again, moved
    return fit


def fit_window(window: Window, request: Request) -> SurfaceFit:
    """The best fit with a cup. If it failed, it keeps the values that it ended on."""
    valid = ~np.isnan(window.z)
    require_valid(valid.mean(), "the area about the cup")
    parabola, paper, deepest = _paper_start(window, valid, request.given)
    limits = {}
    if not request.as_published:
        limits = {"x0": window.x_bounds, "y0": window.y_bounds, **LIMITS}
    limits |= {name: (value, value) for name, value in request.fixed.items()}
    low, high = np.array([limits.get(name, UNLIMITED) for name in PARAMETERS]).T
    equations, flat, held = NormalEquations(window), parabola.rms, tuple(request.fixed)
    fits = []
    for start in _starts(paper, window, restart=not (request.given or request.as_published)):
        path, converged = minimise(equations, np.array([start[p] for p in PARAMETERS]), low, high)
        first, *rest = [(dict(zip(PARAMETERS, p.tolist(), strict=True)), f) for p, f in path]
        steps = (
            parabola,
            Step("deepest", parabola.params, flat),
            Step("refit", *first),
            *(Step("iteration", *step) for step in rest),
        )
        params, f = steps[-1].params, steps[-1].rms
        stands_out = bool(held) or f**2 < (1 - MIN_EXPLAINED) * flat**2
        try:
            _check(params, window, valid, stands_out, converged)
            outcome = Outcome(reason=at_limits(SWINDALE, params, held))
        except ScanError as error:
            outcome = error.outcome
        status, reason, cause = outcome.status, outcome.reason, outcome.cause
        fits.append(SurfaceFit(params, status, reason, f, steps, window, deepest, cause, held=held))
        if cause == Cause.HOLES:
            return fits[-1]
        if not reason and f < 0.85 * flat:
            break
    return min(fits, key=lambda fit: (fit.status != Status.OK, fit.f))


def fit_cupless(
    scan: Scan, centre: tuple[float, float], fixed: Params, attempt: SurfaceFit
) -> SurfaceFit:
    """The paper's fit to an eye with no cup: zm is 0, and r0 and s are the normal group's means."""
    window = cut_window(scan, centre)
    x, y, valid = window.x - centre[0], window.y - centre[1], ~np.isnan(window.z)
    radii = np.hypot(x, y[:, None])
    try:
        for radius in (0.3, 0.6):  # a hole may hide the cup
            require_valid(valid[radii <= max(radius, radii.min())].mean(), "the middle of the disc")
    except ScanError as error:
        return attempt.failed(str(error), error.cause)
    terms, _ = fit_parabola(x, y, window.z, valid)
    params = NO_CUP | {"x0": centre[0], "y0": centre[1]} | _background(terms) | dict(fixed)
    f = window.misfit(SWINDALE, params)
    reason = f"no cup: the surface is within {f:.3f} mm (RMS) of a parabola"
    steps = (*attempt.steps, Step("cupless", params, f))
    held = (*PARAMETERS[:5], *fixed)
    return SurfaceFit(params, Status.NO_CUP, reason, f, steps, window, attempt.deepest, held=held)


def at_limits(model: SurfaceModel, params: Params, held: tuple[str, ...]) -> str:
    """A note of each free parameter that ran to a limit."""
    return "; ".join(
        f"{name} is at its limit of {params[name]:g} {unit}".strip()
        for name, unit, limits, start, *_ in model.parameters
        if params[name] in limits and params[name] != start and name not in held
    )


def _paper_start(window: Window, valid: Array, given: Params) -> tuple[Step, Params, Array]:
    """The parabola with no cup, the starting values, and the pixels that placed the cup."""
    x, y, z = window.x, window.y, window.z
    terms, surface = fit_parabola(x, y, z, valid)
    residual = np.where(valid, z - surface, -np.inf)
    parabola = Step("parabola", NO_CUP | _background(terms), rms(residual[valid]))

    top, left = round(len(y) / 10), round(len(x) / 10)
    inner = residual[top : len(y) - top, left : len(x) - left]
    # The paper's 50 pixels, or their area on a coarser grid.
    count = max(3, round(50 * BLOCK_MM**2 / abs((x[1] - x[0]) * (y[1] - y[0]))))
    rows, columns = np.divmod(np.argpartition(inner.ravel(), -count)[-count:], inner.shape[1])
    deepest = np.array([x[columns + left], y[rows + top], inner[rows, columns]])
    x0, y0, zm = (deepest.sum(axis=1) / count).tolist()
    cup = {"x0": x0, "y0": y0, "zm": zm, "r0": 0.5, "s": 0.1, **given}

    u, v = x - cup["x0"], y - cup["y0"]
    terms, _ = fit_parabola(u, v, z, valid & (u * u + (v * v)[:, None] > 0.5**2))
    return parabola, _background(terms) | cup, deepest[:2].T


def _background(terms: Array) -> dict[str, float]:
    return dict(zip(PARAMETERS[5:], terms.tolist(), strict=True))


def _starts(paper: Params, window: Window, restart: bool) -> Iterator[Params]:
    yield paper
    if restart:
        x0, y0 = window.centre
        yield {**paper, "r0": 0.2, "s": 0.05}
        yield {**paper, "x0": x0, "y0": y0, "r0": 0.8}


def _check(p: Params, window: Window, valid: Array, stands_out: bool, converged: bool) -> None:
    if p["zm"] < MIN_CUP_MM or min(p["s"], region_radius(p)) <= 0 or not stands_out:
        raise ScanError("no cup stands out from the surface", Cause.NO_FIT)
    if window.margin(p["x0"], p["y0"]) < EDGE_MM:
        raise ScanError("the cup's centre ran to the edge of the image", Cause.NO_FIT)
    if p["r0"] >= LIMITS["r0"][1]:
        raise ScanError("the cup grew larger than any disc", Cause.NO_FIT)
    if not converged:
        raise ScanError("the fit did not converge", Cause.NO_FIT)
    if not valid.all():
        radii = (window.x - p["x0"]) ** 2 + (window.y[:, None] - p["y0"]) ** 2
        for radius in (p["r0"], region_radius(p)):
            require_valid(valid[radii <= max(radius**2, radii.min())].mean(), "the cup")
