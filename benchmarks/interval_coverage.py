"""How often do the 95% intervals hold the truth? Simulated people with correlated fellow eyes.

python benchmarks/interval_coverage.py [COHORTS]
"""

import sys

import numpy as np
from scipy.integrate import quad
from scipy.stats import norm

from onh_toolkit.stats.resampling import bootstrap
from onh_toolkit.stats.roc import compare_methods

# Normal people, people with glaucoma, true ROC area, SD of the glaucoma scores over the normal.
DESIGNS = [
    (20, 20, 0.85, 1),
    (30, 30, 0.75, 1),
    (30, 30, 0.92, 1),
    (40, 40, 0.5, 1),
    (50, 50, 0.85, 1),
    (25, 100, 0.85, 1),
    (100, 25, 0.85, 1.5),
    (100, 100, 0.85, 1),
    (100, 300, 0.92, 1.5),
]
FELLOW_CORRELATION, BOTH_EYES, RIVAL_SHIFT = 0.7, 0.8, 0.75


def true_statistics(shift, sd):
    def curve(fpr):
        return norm.cdf((shift + norm.ppf(fpr)) / sd)

    area = norm.cdf(shift / np.hypot(1, sd))
    return np.array([area, quad(curve, 0, 0.15)[0] / 0.15, curve(0.15)])


def hits(rng, normal, glaucoma, shift, sd, truth, true_gap):
    """For one cohort: did our intervals, percentile ones, and ours for a difference hold?"""
    count = normal + glaucoma
    people = np.repeat(np.arange(count), 1 + (rng.random(count) < BOTH_EYES))
    y = (people >= normal).astype(int)
    shared, own = rng.normal(size=(2, count))[:, people], rng.normal(size=(2, len(y)))
    noise = np.sqrt(FELLOW_CORRELATION) * shared + np.sqrt(1 - FELLOW_CORRELATION) * own
    noise *= np.where(y, sd, 1)
    scores = {"a": noise[0] + shift * y, "b": [0.6, 0.8] @ noise + RIVAL_SHIFT * shift * y}
    seed = rng.integers(2**31)
    result = compare_methods(y, scores, people, 1000, seed)
    roc, gap = result.rocs["a"], result.differences
    [resampled] = bootstrap([roc.sample], 0.15, [0.15], 1000, seed)
    intervals = [
        (truth, roc.summary["low"], roc.summary["high"]),
        (truth, *np.percentile(resampled, [2.5, 97.5], axis=1)),
        (true_gap, gap.filter(like="_low").to_numpy()[0], gap.filter(like="_high").to_numpy()[0]),
    ]
    return [(low <= true) & (true <= high) for true, low, high in intervals]


if __name__ == "__main__":
    cohorts, rng = int(sys.argv[1]) if sys.argv[1:] else 2000, np.random.default_rng(2014)
    print("Coverage (%) of area, partial area, sensitivity")
    print("| normal | glaucoma | true area | ours | percentile | ours, of a difference |")
    for normal, glaucoma, area, sd in DESIGNS:
        shift = norm.ppf(area) * np.hypot(1, sd)
        truth = true_statistics(shift, sd)
        gap = truth - true_statistics(RIVAL_SHIFT * shift, sd)
        held = [hits(rng, normal, glaucoma, shift, sd, truth, gap) for _ in range(cohorts)]
        shares = (", ".join(f"{100 * s:.1f}" for s in row) for row in np.mean(held, axis=0))
        print(f"| {normal} | {glaucoma} | {area} | {' | '.join(shares)} |", flush=True)
