"""Fit a surface model to one scan, and say how it went."""

from dataclasses import replace
from math import dist

import numpy as np

from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Cause, Outcome, Status
from onh_toolkit.eye.topography import check_scan, once_per_scan
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.surface.missed_cups import CENTRAL_MM, DISC_MM, DiscRelief, missed_cup
from onh_toolkit.surface.model import PARAMETERS, Params
from onh_toolkit.surface.models import LIMITS, SWINDALE, SurfaceModel
from onh_toolkit.surface.other_models import fit_model
from onh_toolkit.surface.oval import OVAL
from onh_toolkit.surface.result import RESOLUTION_MM, SurfaceFit
from onh_toolkit.surface.safeguards import Request, deepest_hollow, follow_cup, without_cup
from onh_toolkit.surface.window import MIDDLE

# A user's cup that is far from the automatic one must explain this share as much, and have a rim.
MIN_SHARE, CLOSED_RIM_MM = 0.25, 0.1
MODELS = {model.name: model for model in (SWINDALE, OVAL)}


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
        Starting values in place of the automatic ones; by default, any that the user has kept for
        the scan. The paper's names are allowed for every model. Such a fit is never restarted.
    fixed : mapping of str to float, optional
        Parameters to hold at these values.
    model : "swindale", "oval" or SurfaceModel
    as_published : bool
        Follow Swindale et al. (2000) exactly: no limits, no restarts, no search for a missed cup,
        and indices on the image's own pixels.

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
    initial = checked_params(scan.start if initial is None else initial, model)
    request = Request(initial, checked_params(fixed, model), safeguards=not as_published)
    paper = _paper_fit(scan, request.only(PARAMETERS))
    blur_mm = None if as_published else RESOLUTION_MM
    paper = replace(paper, params=dict(paper.params), blur_mm=blur_mm)
    return paper if model.is_papers else fit_model(scan, model, paper, request)


def as_model(model: str | SurfaceModel) -> SurfaceModel:
    """Look up the model of this name, or pass on the model itself."""
    if isinstance(model, SurfaceModel):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise OnhError(f"the model must be {', '.join(MODELS)} or a SurfaceModel, not {model!r}")
    return MODELS[model]


def _paper_fit(scan: Scan, request: Request) -> SurfaceFit:
    fit = _usual_fit(scan) if request == Request() else attempt(_fitted, scan, request)
    if isinstance(fit, Outcome):
        return SurfaceFit({}, Status.FAILED, "").failed(fit.reason, fit.cause)
    return fit


@once_per_scan  # every model, and every start that a user tries, begins from it
def _usual_fit(scan: Scan) -> SurfaceFit | Outcome:
    return attempt(_fitted, scan, Request())


def _fitted(scan: Scan, request: Request) -> SurfaceFit:
    check_scan(scan)
    return _from_given(scan, request) if request.given else _unaided(scan, request)


def _unaided(scan: Scan, request: Request) -> SurfaceFit:
    fit = follow_cup(scan, deepest_hollow(scan), request)
    if fit.cause == Cause.HOLES:
        return fit.failed(fit.reason, fit.cause)
    if request.safeguards and (better := missed_cup(scan, fit)):
        return better
    # A faint hollow far from the middle may be the retina beside a cupless disc.
    stray = dist(fit.centre, MIDDLE) > CENTRAL_MM and _explained(fit) < fit.f**2
    if fit.status == Status.OK and not stray:
        return fit
    cupless = without_cup(scan, MIDDLE, {}, fit)
    if cupless.f < CUPLESS_FP or cupless.status == Status.FAILED:
        return cupless
    if fit.status == Status.OK:
        return replace(fit, reason="the cup is faint and far from the middle of the image")
    return fit.failed(fit.reason)


def _from_given(scan: Scan, request: Request) -> SurfaceFit:
    """Fit from a user's values, in the automatic fit's window first so that misfits compare."""
    unaided = _paper_fit(scan, Request(safeguards=request.safeguards))
    home = unaided.window.centre if unaided.window else MIDDLE
    start = (request.given.get("x0", home[0]), request.given.get("y0", home[1]))
    if unaided.status == Status.OK and unaided.held and not request.fixed:
        # From a cup that had to be measured apart, least squares would only lose it again.
        radius = unaided.params["r0"]
        is_alike = radius / 2 < request.initial.get("r0", radius) < 2 * radius
        if is_alike and "x0" in request.initial and dist(start, unaided.centre) < 2 * radius:
            return unaided
    if unaided.window and not unaided.window.is_at_edge(start):
        start = home
    fit = follow_cup(scan, start, request)
    if fit.status == Status.OK and ("x0" in request.fixed or _is_on_disc(scan, fit, unaided)):
        return fit
    # A poor start must not turn a shallow cup into no cup.
    if fit.cause != Cause.HOLES and ("zm" in request.fixed or unaided.status == Status.NO_CUP):
        cupless = without_cup(scan, unaided.centre if unaided.mound else MIDDLE, request.fixed, fit)
        if cupless.f < CUPLESS_FP or unaided.mound or request.fixed.get("zm") == 0:
            return replace(cupless, mound=unaided.mound)
    if unaided.status == Status.OK and dist(fit.centre, unaided.centre) > DISC_MM:
        x, y = unaided.centre
        return fit.failed(f"this start misses the cup, which lies near x0 {x:.1f}, y0 {y:.1f}")
    return fit.failed(fit.reason or "this start misses the disc", fit.cause or Cause.NO_FIT)


def _is_on_disc(scan: Scan, fit: SurfaceFit, unaided: SurfaceFit) -> bool:
    """Say whether a user's cup is near the automatic one, or else a clear and closed hollow."""
    if unaided.status == Status.FAILED or dist(fit.centre, unaided.centre) < DISC_MM:
        return True
    if unaided.mound or _explained(fit) < MIN_SHARE * _explained(unaided):
        return False
    return DiscRelief(scan).rim(fit.params) > CLOSED_RIM_MM


def _explained(fit: SurfaceFit) -> float:
    """Give the variance that the cup explains, beyond the parabola."""
    return fit.steps[0].rms ** 2 - fit.f**2


def checked_params(values: Params | None, model: SurfaceModel = SWINDALE) -> dict[str, float]:
    """Convert a user's values to floats, or raise an error that names the wrong one."""
    for name, value in (values or {}).items():
        if name not in model.names and name not in PARAMETERS:
            raise OnhError(f"{name!r} is not one of the parameters {', '.join(model.names)}")
        if not np.isfinite(value) or (name in LIMITS and value < 0) or (name == "s" and value == 0):
            raise OnhError(f"{name} cannot be {value}")
    return {name: float(value) for name, value in (values or {}).items()}
