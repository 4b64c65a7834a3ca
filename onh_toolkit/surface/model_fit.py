"""Fit any other surface model, starting from the paper's fit of the same eye."""

from dataclasses import replace

import numpy as np

from onh_toolkit.eye.images import rms
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import Status
from onh_toolkit.surface.model import Params, SurfaceModel
from onh_toolkit.surface.paper_fit import EDGE_MM, Request, at_limits
from onh_toolkit.surface.result import Step, SurfaceFit
from onh_toolkit.surface.solver import ModelEquations, NormalEquations, minimise
from onh_toolkit.surface.window import Window, with_surround

PATCH_MM = 0.3  # wider than a vessel, so that a patch cannot be told from the pixels beside it


def fit_model(scan: Scan, model: SurfaceModel, paper: SurfaceFit, request: Request) -> SurfaceFit:
    """The model over the paper's window, and over its surround if the model reaches that far."""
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
    steps, converged = descend(model, surround, {**start, **request.initial, **fixed}, tuple(fixed))
    params = steps[-1].params
    if not request.fixed:
        params = model.canonical(params)
    fit = replace(
        fit,
        params=params,
        f=steps[-1].rms,
        steps=(*paper.steps, *steps[:-1], replace(steps[-1], params=params)),
        held=tuple(fixed),
        surround=surround,
    )
    if not converged:
        return fit.failed(f"the fit of the {model.name} model did not converge")
    if paper.window.margin(params["x0"], params["y0"]) < EDGE_MM:
        return fit.failed(f"the centre of the {model.name} model ran to the edge of the window")
    notes = [paper.reason if paper.held else "", at_limits(model, params, fit.held)]
    return replace(fit, reason="; ".join(filter(None, notes)))


def left_out_misfit(fit: SurfaceFit) -> float:
    """The RMS residual in patches of the window, a quarter at a time, from refits without them."""
    window = fit.surround or fit.window
    if window is None or fit.status == Status.FAILED:
        return np.nan
    columns, rows = (np.floor(axis / PATCH_MM) % 2 for axis in (window.x, window.y))
    quarters = np.where(window.pixel_weights == 1, columns + 2 * rows[:, None], -1)
    residuals = []
    for quarter in range(4):
        hidden = quarters == quarter
        rest = replace(window, z=np.where(hidden, np.nan, window.z))
        params = descend(fit.model, rest, fit.params, fit.held)[0][-1].params
        residuals.append((window.z - fit.model.surface(params, window.x, window.y))[hidden])
    return rms(np.concatenate(residuals))


def descend(
    model: SurfaceModel, window: Window, start: Params, held: tuple[str, ...]
) -> tuple[list[Step], bool]:
    """Every step of Levenberg-Marquardt from `start`, and whether it converged."""
    values = np.array([start[name] for name in model.names])
    low, high = np.array([each.limits for each in model.parameters]).T
    still = np.isin(model.names, held)
    low[still] = high[still] = values[still]
    equations = NormalEquations(window) if model.is_papers else ModelEquations(model, window)
    with np.errstate(all="ignore"):  # a trial step on which a user's function fails is not taken
        path, converged = minimise(equations, values, low, high)
    stages = ["start"] + ["iteration"] * (len(path) - 1)
    steps = [
        Step(stage, dict(zip(model.names, values.tolist(), strict=True)), f, model)
        for stage, (values, f) in zip(stages, path, strict=True)
    ]
    return steps, converged
