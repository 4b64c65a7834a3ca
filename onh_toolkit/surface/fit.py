"""Fit a surface model to one scan, and say how it went."""

from dataclasses import replace
from math import dist

import numpy as np

from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.scan import Scan, once_per_scan
from onh_toolkit.eye.status import Cause, Status
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.surface.model import PARAMETERS, SWINDALE, Params, SurfaceModel
from onh_toolkit.surface.model_fit import fit_model
from onh_toolkit.surface.models import as_model
from onh_toolkit.surface.paper_fit import EDGE_MM, LIMITS, Request, fit_cupless, follow_cup
from onh_toolkit.surface.quality import check_scan
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.second_look import Relief, cup_in_mound, cup_under_vessels, disc_relief
from onh_toolkit.surface.window import find_cup

CENTRAL_MM = 0.8
DISC_MM = 0.6  # centres farther apart than this are not of the same cup
DEEP_CUP_MM = 0.6
MIDDLE = (0.0, 0.0)


def fit_surface(
    scan: Scan,
    initial: Params | None = None,
    fixed: Params | None = None,
    *,
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
) -> SurfaceFit:
    """Fit a surface model. An eye that cannot be fitted gets a status, not an exception.

    Parameters
    ----------
    scan : Scan
    initial : mapping of str to float, optional
        Starting values in place of the automatic ones. The paper's model is fitted first for
        every model, so its names are always allowed. Such a fit is never restarted from others.
    fixed : mapping of str to float, optional
        Parameters to hold at these values.
    model : "swindale", "oval" or SurfaceModel
    as_published : bool
        Follow Swindale et al. (2000) exactly: no limits, no restarts, no search for a missed cup,
        and no blur in the indices of this fit.

    Returns
    -------
    SurfaceFit
        With `params` (lengths in mm), the misfit `f`, `status`, `reason` and `standard_errors`.

    Examples
    --------
    >>> from onh_toolkit.surface.model import mean_params, model_surface
    >>> axis = np.linspace(-1.45, 1.45, 256)
    >>> depth = model_surface(mean_params("normal"), axis, -axis)
    >>> scan = Scan.from_arrays(depth, (2.9 / 255, 2.9 / 255), "OD")
    >>> round(fit_surface(scan).params["r0"], 2)
    0.44
    >>> round(fit_surface(scan, model="oval").params["aspect"], 2)
    1.0
    """
    model = as_model(model)
    initial, fixed = checked_params(initial, model), checked_params(fixed, model)
    request = Request(initial, fixed, as_published)
    paper = _paper_fit(scan, request.only(PARAMETERS))
    if model.is_papers:
        return replace(paper, params=dict(paper.params), as_published=as_published)
    return fit_model(scan, model, replace(paper, as_published=as_published), request)


def _paper_fit(scan: Scan, request: Request) -> SurfaceFit:
    return _automatic_fit(scan) if request == Request() else _attempted(scan, request)


@once_per_scan  # every model, and every start that a user tries, begins from it
def _automatic_fit(scan: Scan) -> SurfaceFit:
    return _attempted(scan, Request())


def _attempted(scan: Scan, request: Request) -> SurfaceFit:
    try:
        check_scan(scan)
        return _from_given(scan, request) if request.given else _unaided(scan, request)
    except ScanError as error:
        return SurfaceFit({}, Status.FAILED, "").failed(str(error), error.cause)


def _unaided(scan: Scan, request: Request) -> SurfaceFit:
    fit = follow_cup(scan, find_cup(scan), request)
    if fit.cause == Cause.HOLES:
        return fit.failed(fit.reason, fit.cause)
    if not request.as_published and (better := _second_look(scan, fit)):
        return better
    # A faint hollow far from the middle may be the retina beside a cupless disc.
    stray = dist(fit.centre, MIDDLE) > CENTRAL_MM and _explained(fit) < fit.f**2
    if fit.status == Status.OK and not stray:
        return fit
    cupless = fit_cupless(scan, MIDDLE, {}, fit)
    if cupless.f < CUPLESS_FP or cupless.status == Status.FAILED:
        return cupless
    if fit.status == Status.OK:
        return replace(fit, reason="the cup is faint and far from the middle of the image")
    return fit.failed(fit.reason)


def _second_look(scan: Scan, fit: SurfaceFit) -> SurfaceFit | None:
    """A fit of the true cup, or of no cup, where least squares has settled on something else."""
    found, radius = fit.status == Status.OK, fit.params["r0"]
    left = fit.f / (fit.steps[0].rms or 1)  # of the parabola's misfit
    # A large cup fills a 10° image, and leaves too little retina to tell it from a mound's foot.
    if found and radius > 0.75 and (dist(fit.centre, MIDDLE) < CENTRAL_MM or left < 0.4):
        return None
    # Only a shallow cup is lost in a mound, and a mound's foot lies off the middle.
    is_deep = fit.params["zm"] > DEEP_CUP_MM and dist(fit.centre, MIDDLE) < DISC_MM
    if not found or radius > 0.75 or (left > 0.55 and not is_deep):
        relief = disc_relief(scan)
        if relief.is_mound and (better := _in_mound(scan, fit, relief)):
            return better
        if relief.height > relief.depth:
            return None
    if found and left > 0.5 and radius < 0.6 and (cup := cup_under_vessels(scan, fit.params)):
        return _holding(scan, cup, "vessels split the cup")
    return None


def _in_mound(scan: Scan, fit: SurfaceFit, relief: Relief) -> SurfaceFit | None:
    """On a raised disc, the paper's cup tends to settle on the retina at the mound's foot."""
    found = fit.status == Status.OK
    if cup := cup_in_mound(scan, relief):
        agrees = fit.params["r0"] < 1.4 * cup["r0"] or dist(fit.centre, _centre(cup)) < 0.2
        return None if found and agrees else _holding(scan, cup, "the cup lies in a mound")
    on_the_disc = found and dist(fit.centre, relief.centre) < DISC_MM
    if on_the_disc or relief.height < 2 * relief.depth:
        return None
    raised = fit_cupless(scan, relief.centre, {}, fit)
    if raised.status == Status.FAILED:
        return raised
    reason = f"no cup: the disc is raised {relief.height:.2f} mm above the retina"
    return replace(raised, reason=reason, mound=relief.height)


def _holding(scan: Scan, cup: Params, why: str) -> SurfaceFit | None:
    """The background fitted about a cup that was measured apart from it."""
    fit = follow_cup(scan, _centre(cup), Request(fixed=cup))
    if fit.status != Status.OK:
        return None
    return replace(fit, reason=f"{why}, so it was measured apart from the rim")


def _from_given(scan: Scan, request: Request) -> SurfaceFit:
    """A user's start is tried in the automatic fit's window first, so that the misfits compare."""
    unaided = _paper_fit(scan, Request(as_published=request.as_published))
    home = unaided.window.centre if unaided.window else find_cup(scan)
    start = (request.given.get("x0", home[0]), request.given.get("y0", home[1]))
    if unaided.window and unaided.window.margin(*start) >= EDGE_MM:
        start = home
    fit = follow_cup(scan, start, request)
    if fit.status == Status.OK and ("x0" in request.fixed or _is_on_disc(scan, fit, unaided)):
        return fit
    # A poor start must not turn a shallow cup into no cup.
    if fit.cause != Cause.HOLES and ("zm" in request.fixed or unaided.status == Status.NO_CUP):
        cupless = fit_cupless(scan, unaided.centre if unaided.mound else MIDDLE, request.fixed, fit)
        if cupless.f < CUPLESS_FP or unaided.mound or request.fixed.get("zm") == 0:
            return replace(cupless, mound=unaided.mound)
    if unaided.status == Status.OK and dist(fit.centre, unaided.centre) > DISC_MM:
        x, y = unaided.centre
        return fit.failed(f"this start misses the cup, which lies near x0 {x:.1f}, y0 {y:.1f}")
    return fit.failed(fit.reason or "this start misses the disc", fit.cause or Cause.NO_FIT)


def _is_on_disc(scan: Scan, fit: SurfaceFit, unaided: SurfaceFit) -> bool:
    """Whether a user's cup is near the automatic one, or else a clear and closed hollow."""
    if unaided.status == Status.FAILED or dist(fit.centre, unaided.centre) < DISC_MM:
        return True
    if unaided.mound or _explained(fit) < 0.25 * _explained(unaided):
        return False
    return disc_relief(scan).rim(fit.params) > 0.1


def _explained(fit: SurfaceFit) -> float:
    """The variance that the cup explains, beyond the parabola."""
    return fit.steps[0].rms ** 2 - fit.f**2


def _centre(cup: Params) -> tuple[float, float]:
    return cup["x0"], cup["y0"]


def checked_params(values: Params | None, model: SurfaceModel = SWINDALE) -> dict[str, float]:
    """A user's values as floats, or an error that names the wrong one."""
    for name, value in (values or {}).items():
        if name not in model.names and name not in PARAMETERS:
            raise OnhError(f"{name!r} is not one of the parameters {', '.join(model.names)}")
        if not np.isfinite(value) or (name in LIMITS and value < 0) or (name == "s" and value == 0):
            raise OnhError(f"{name} cannot be {value}")
    return {name: float(value) for name, value in (values or {}).items()}
