"""The paper's descent from an eye to its healthy reference; and after it, our straight path."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from onh_toolkit.eye.topography import Array
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.gp import GaussianProcess

Score = Callable[[Array], Array]  # (n, features) to n scores
Images = Mapping[str, Array]  # by channel
SHARES = np.linspace(0, 1, 21)  # of the difference, at the steps of a straight path
PAPER_GOAL = 1e-6
MAX_STEPS = 60
LEAST_FALL = 1e-3  # of the probit, in one step of the paper's descent


class Route(NamedTuple):
    """The (steps, features) of a path. `map(channel, step)` is the eye less what it has become."""

    features: Array
    stop_reason: str
    map: Callable[[str, int], Array]


class Descent(NamedTuple):
    """One eye, and the parts of a trained model that move it. points: one for each channel."""

    points: list[Array]
    bases: Mapping[str, WaveletBasis]
    reduction: Reduction
    process: GaussianProcess
    score: Score


def follow_gradient(descent: Descent) -> Route:
    """Descend the gradient of SAS, in the probit: a probability near 1 is flat to rounding."""
    start = descent.reduction.transform([point[None] for point in descent.points])[0]
    training, process = descent.reduction.training_features, descent.process
    reach = max(np.linalg.norm(training, axis=1).max(), 1.25 * np.linalg.norm(start))
    lengths = 0.1 * np.linalg.norm(training.std(axis=0)) * 0.5 ** np.arange(6)[:, None]
    path, reason = [start], f"the limit of {MAX_STEPS} steps"
    while len(path) <= MAX_STEPS:
        now, gradient = path[-1][None], process.probit_gradient(path[-1])
        trials = now - lengths * gradient / (np.linalg.norm(gradient) + 1e-300)
        probits = process.probit(trials)
        best = trials[probits.argmin()]
        if descent.score(now)[0] < PAPER_GOAL:
            reason = f"the score is below {PAPER_GOAL:g}"
        elif probits.min() > process.probit(now)[0] - LEAST_FALL:
            reason = "the score has stopped falling"
        elif np.linalg.norm(best) > reach:
            reason = "the next step would leave the range of the training eyes"
        else:
            path.append(best)
            continue
        break
    return Route(np.array(path), reason, partial(_pre_image_map, descent, path))


def _pre_image_map(descent: Descent, path: list[Array], channel: str, step: int) -> Array:
    """Take the first features and a step's back to images, and subtract them."""
    number = list(descent.bases).index(channel)
    start, now = (descent.reduction.pre_image(path[at], number) for at in (0, step))
    return descent.bases[channel].image(start - now)


# Our addition, from here on.


def undo_damage(descent: Descent, departures: Images, typical: Images, call: float) -> Route:
    """Take away the eye's whole departure, by steps at each of which the score falls.

    typical: the groups' mean difference. call: the score that divides them.
    """
    # An eye that scores far healthier than the average can lose by being made more average.
    # The least of the typical loss that makes up for it is then taken away too.
    for extra in np.linspace(0, 1, 41):
        differences = {name: departures[name] + extra * typical[name] for name in departures}
        first, last = descent.score(_features_without(descent, differences, np.arange(2)))
        if last < first:
            break
    else:
        return go_straight(descent, departures, "no repair lowers the score", SHARES[:1])
    reason = "the eye's whole departure from health is removed"
    if last >= call:
        reason += ", though the score is still not a healthy one"
    features = _features_without(descent, differences, SHARES)
    scores = descent.score(features)
    lowest_before = np.append(np.inf, np.minimum.accumulate(scores)[:-1])
    falls = (scores < lowest_before) & (scores > scores[-1])  # a passing rise is stepped over
    falls[[0, -1]] = True
    return Route(features[falls], reason, partial(_share_map, differences, SHARES[falls]))


def go_straight(descent: Descent, differences: Images, why: str, shares: Array = SHARES) -> Route:
    """Take a growing share of the differences away, whatever the score does."""
    features = _features_without(descent, differences, shares)
    return Route(features, why, partial(_share_map, differences, shares))


def _share_map(differences: Images, shares: Array, channel: str, step: int) -> Array:
    return shares[step] * differences[channel]


def _features_without(descent: Descent, differences: Images, shares: Array) -> Array:
    """Compute the (shares, features) of the eye less each share of the differences."""
    moved = [
        point - shares[:, None] * basis.project(differences[name])
        for point, (name, basis) in zip(descent.points, descent.bases.items(), strict=True)
    ]
    return descent.reduction.transform(moved)
