"""Two ways down from an eye's score to a healthy one. Along both, the score only ever falls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from onh_toolkit.sas.damage import DamageModel
from onh_toolkit.sas.features import Reduction
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.scan import Array

Score = Callable[[Array], Array]  # (n, features) to n scores
PAPER_GOAL = 1e-6
MAX_STEPS = 60


@dataclass(frozen=True, eq=False)
class Descent:
    """features: (steps, features). changes: each channel's point less the reference's, by step."""

    features: Array
    changes: list[Array]
    stop_reason: str


def undo_damage(
    points: Sequence[Array],
    models: Sequence[DamageModel],
    reduction: Reduction,
    score: Score,
    goal: float,
    call: float,
) -> Descent:
    """Take away the eye's own estimated damage and, if that is not enough, the typical damage.

    goal: the score to stop at. call: the score of an eye that says nothing, which is the prior.
    """
    changes = [np.zeros((1, len(point))) for point in points]
    features = reduction.transform([point[None] for point in points])
    own = [each.damage(point) for each, point in zip(models, points, strict=True)]
    typical = [each.typical for each in models]
    stages = [(own, 1.25, goal), (typical, 3, max(goal, call / 5))]
    # An eye that is called healthy gets no damage painted on it beyond what it shows itself.
    for way, most, enough in stages[: 1 + (score(features)[0] >= call)]:
        amounts = np.linspace(0, most, MAX_STEPS // 2 + 1)[:, None]
        trials = [change[-1] + amounts * step for change, step in zip(changes, way, strict=True)]
        tried = reduction.transform([p - trial for p, trial in zip(points, trials, strict=True)])
        scores = score(tried)
        # The last step that is no higher than any before it; a passing rise is stepped over.
        falling = np.flatnonzero(scores[1:] < np.minimum.accumulate(scores)[:-1] * (1 - 1e-6)) + 1
        steps = falling[np.minimum.accumulate(scores)[falling - 1] > enough]
        changes = [np.vstack([c, trial[steps]]) for c, trial in zip(changes, trials, strict=True)]
        features = np.vstack([features, tried[steps]])
    last = score(features[-1:])[0]
    if last <= goal:
        reason = f"{'reached' if len(features) > 1 else 'already below'} a typical healthy score"
    elif last < call:
        reason = "the damage is undone and the score is healthy"
    else:
        reason = "undoing more damage no longer lowers the score"
    return Descent(features, changes, reason)


def follow_gradient(
    start: Array, reduction: Reduction, process: GaussianProcess, score: Score
) -> Descent:
    """The paper's path: steepest descent in the features, taken back through the pre-image."""
    training = reduction.training_features
    reach = max(np.linalg.norm(training, axis=1).max(), np.linalg.norm(start))
    lengths = 0.1 * np.linalg.norm(training.std(axis=0)) * 0.5 ** np.arange(6)[:, None]
    path, reason = [start], f"the limit of {MAX_STEPS} steps"
    while len(path) <= MAX_STEPS:
        now, gradient = score(path[-1][None])[0], process.probit_gradient(path[-1])
        trials = path[-1] - lengths * gradient / (np.linalg.norm(gradient) + 1e-300)
        scores = score(trials)
        if now < PAPER_GOAL:
            reason = f"the score is below {PAPER_GOAL:g}"
        elif scores.min() > now * (1 - 1e-3):
            reason = "the score has stopped falling"
        elif np.linalg.norm(trials[scores.argmin()]) > reach:
            reason = "the next step would leave the range of the training eyes"
        else:
            path.append(trials[scores.argmin()])
            continue
        break
    by_channel = map(np.array, zip(*map(reduction.pre_image, path), strict=True))
    return Descent(np.array(path), [points[0] - points for points in by_channel], reason)
