"""The stages of a fit, in words, for the Fit panel."""

from onh_toolkit.eye.status import Status
from onh_toolkit.surface.result import SurfaceFit

STAGES = {
    "raw": (
        "The image",
        "The fit takes the boxed part, about the cup, and averages it in blocks.",
    ),
    "parabola": (
        "The parabola",
        "A surface with slant and curvature but no cup is fitted first.",
    ),
    "deepest": (
        "The deepest pixels",
        "The 50 deepest pixels of the residual, or their area on a coarser grid, give the "
        "cup's first centre and depth.",
    ),
    "refit": (
        "The refit",
        "The parabola is fitted again without the pixels near the cup, and the cup is added at "
        "its starting values.",
    ),
    "iteration": (
        "Iteration",
        "Levenberg-Marquardt moves all the parameters at once to lessen the residual. The "
        "white ring is the cup's radius r0.",
    ),
    "start": (
        "The other model",
        "The chosen surface model starts from the result of the paper's.",
    ),
    "cupless": (
        "No cup",
        "No cup stands out from this flat surface, so it is fitted with zm = 0.",
    ),
    "region": (
        "Region R and the gradient",
        "In R the model's cup has at least a tenth of its depth. Wall slopes over 1 there add "
        "up to the steepness gr.",
    ),
}


def stages_of(fit: SurfaceFit) -> list[str]:
    """The image, each of the fit's steps and, unless it failed, region R."""
    stages = ["raw", *(step.stage for step in fit.steps)]
    return stages if fit.status == Status.FAILED else [*stages, "region"]


def caption(stages: list[str], frame: int) -> str:
    """One stage's name and meaning, as HTML."""
    name, words = STAGES[stages[frame]]
    if stages[frame] == "iteration":
        name += f" {stages[: frame + 1].count('iteration')} of {stages.count('iteration')}"
    return f"<b>{name}.</b> {words}"
