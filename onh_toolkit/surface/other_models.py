"""Fit any other surface model, starting from the paper's fit of the same eye."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from onh_toolkit.eye.images import block_means, rms
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Outcome, Status
from onh_toolkit.eye.topography import Array
from onh_toolkit.surface.model import Params
from onh_toolkit.surface.models import SurfaceModel
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.safeguards import Request, at_limits
from onh_toolkit.surface.stages import Step, iterate
from onh_toolkit.surface.window import WINDOW_MM, Window, is_wide

PATCH_MM = 0.3  # wider than a vessel, so that a patch cannot be told from the pixels beside it
SURROUND_STEP_MM = 0.19  # the retina is smooth there, so a sample of its pixels will do
SURROUND_WEIGHT = 0.1  # of the same area in the window


def fit_model(scan: Scan, model: SurfaceModel, paper: SurfaceFit, request: Request) -> SurfaceFit:
    """Fit the model over the paper's window, and over its surround if it reaches that far."""
    fit = replace(paper, model=model, base=paper)
    if paper.status == Status.FAILED or paper.window is None:
        return fit.failed(paper.reason, paper.cause)
    request = request.only(model.names)
    start = model.start_from(paper.params)
    # What had to be held in the paper's model is no better determined in this one.
    fixed = {each.name: start[each.name] for each in model.parameters if each.start in paper.held}
    if paper.status == Status.NO_CUP:
        fixed |= model.no_cup
    fixed |= request.fixed
    surround = with_surround(scan, paper.window, model.reach)
    fit = replace(fit, surround=surround)
    steps, converged = _iterate(model, surround, {**start, **request.initial, **fixed}, fixed)
    steps[0], params = steps[0]._replace(stage="start"), steps[-1].params
    if not request.fixed:
        params = model.canonical(params)
    steps = [*paper.steps, *steps[:-1], steps[-1]._replace(params=params)]
    fit = replace(fit, params=params, f=steps[-1].rms, steps=tuple(steps), held=tuple(fixed))
    if not converged:
        return fit.failed(f"the fit of the {model.name} model did not converge")
    if paper.window.is_at_edge(fit.centre):
        return fit.failed(f"the centre of the {model.name} model ran to the edge of the window")
    notes = [paper.reason if paper.held else "", at_limits(model, params, fit.held)]
    return replace(fit, reason=Outcome.joined(*notes))


def left_out_misfit(fit: SurfaceFit) -> float:
    """Measure the RMS residual in patches that a refit leaves out, a quarter at a time."""
    window = fit.surround or fit.window
    if window is None or fit.status == Status.FAILED:
        return np.nan
    columns, rows = (np.floor(axis / PATCH_MM) % 2 for axis in (window.x, window.y))
    quarters = np.where(window.pixel_weights == 1, columns + 2 * rows[:, None], -1)
    residuals = []
    for quarter in range(4):
        hidden = quarters == quarter
        rest = replace(window, z=np.where(hidden, np.nan, window.z))
        params = _iterate(fit.model, rest, fit.params, fit.held)[0][-1].params
        residuals.append((window.z - fit.model.surface(params, window.x, window.y))[hidden])
    return rms(np.concatenate(residuals))


def _iterate(
    model: SurfaceModel, window: Window, start: Params, held: Iterable[str]
) -> tuple[list[Step], bool]:
    """Call `iterate` within a model's limits, with some of its parameters held."""
    limits = {each.name: each.limits for each in model.parameters}
    limits |= {name: (start[name], start[name]) for name in held}
    with np.errstate(all="ignore"):  # a trial step on which a user's function fails is not taken
        return iterate(window, {name: start[name] for name in model.names}, limits, model.jacobian)


def with_surround(scan: Scan, window: Window, reach: float) -> Window:
    """Add to a window a sample of the retina out to `reach` mm from its centre."""
    if reach <= WINDOW_MM / 2 or not is_wide(scan):
        return window
    columns, width, x = _extend(scan.x, scan.spacing[0], window.x, reach)
    rows, height, y = _extend(-scan.y, scan.spacing[1], -window.y, reach)
    z, y = block_means(scan.depth[rows, columns], height, width), -y
    block_x, block_y = x[1] - x[0], y[0] - y[1]
    skip_x, skip_y = (max(1, round(SURROUND_STEP_MM / block)) for block in (block_x, block_y))
    weights = np.zeros(z.shape)
    weights[::skip_y, ::skip_x] = min(SURROUND_WEIGHT * skip_x * skip_y, 0.99)
    weights[np.hypot(x - window.centre[0], y[:, None] - window.centre[1]) > reach] = 0
    (left, right), (bottom, top) = window.x_bounds, window.y_bounds
    weights[np.ix_((bottom < y) & (y < top), (left < x) & (x < right))] = 1
    return replace(window, x=x, y=y, z=z, weights=weights)


def _extend(axis: Array, pixel: float, inner: Array, reach: float) -> tuple[slice, int, Array]:
    """Continue the blocks `inner` both ways, and give their pixels, size and positions."""
    block = round((inner[1] - inner[0]) / pixel)
    start = round((inner[0] - axis[0]) / pixel - (block - 1) / 2)
    stop = start + len(inner) * block
    wanted = max(0, round(reach / (block * pixel) - len(inner) / 2))
    start -= block * min(wanted, start // block)
    stop += block * min(wanted, (len(axis) - stop) // block)
    return slice(start, stop), block, axis[start:stop].reshape(-1, block).mean(axis=1)
