"""How often does the truth lie below, and above, the 95% intervals?

python benchmarks/interval_coverage.py [COHORTS [SCORES]]

The people are simulated, with Gaussian scores and correlated fellow eyes. SCORES is a report's
scores.csv: its people are then drawn instead, and the truth is the statistic of them all.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.stats import norm

from onh_toolkit.stats.roc import compare_methods

# Normal people, people with glaucoma, true ROC area, SD of the glaucoma scores over the normal.
DESIGNS = [
    (20, 20, 0.85, 1),
    (30, 30, 0.92, 1),
    (40, 40, 0.5, 1),
    (25, 100, 0.85, 1),
    (100, 25, 0.85, 1.5),
    (100, 100, 0.85, 1),
    (100, 300, 0.92, 1.5),
]
FELLOW_CORRELATION, BOTH_EYES, COMPARATOR_SHIFT = 0.7, 0.8, 0.75
# Normal people, people with glaucoma, specificity; and each score with its comparator.
REAL_DESIGNS = [(30, 30, 0.85), (86, 334, 0.85), (86, 334, 0.95)]
REAL_PAIRS = [("sas", "mrw"), ("mrw", "bayes"), ("bayes", "stepwise"), ("stepwise", "sas")]
N_BOOT = 500


def true_statistics(shift, sd):
    def curve(fpr):
        return norm.cdf((shift + norm.ppf(fpr)) / sd)

    area = norm.cdf(shift / np.hypot(1, sd))
    return np.array([area, quad(curve, 0, 0.15)[0] / 0.15, curve(0.15)])


def simulated(rng, normal, glaucoma, shift, sd):
    count = normal + glaucoma
    people = np.repeat(np.arange(count), 1 + (rng.random(count) < BOTH_EYES))
    y = (people >= normal).astype(int)
    shared, own = rng.normal(size=(2, count))[:, people], rng.normal(size=(2, len(y)))
    noise = np.sqrt(FELLOW_CORRELATION) * shared + np.sqrt(1 - FELLOW_CORRELATION) * own
    noise *= np.where(y, sd, 1)
    other = [0.6, 0.8] @ noise + COMPARATOR_SHIFT * shift * y
    return y, {"a": noise[0] + shift * y, "b": other}, people


def resampled(rng, eyes, groups, sizes):
    """`groups` holds each person's rows, for the normal people and for those with glaucoma."""
    pairs = zip(groups, sizes, strict=True)
    drawn = [group[n] for group, size in pairs for n in rng.integers(len(group), size=size)]
    y, a, b = eyes[np.concatenate(drawn)].T
    return y, {"a": a, "b": b}, np.repeat(np.arange(len(drawn)), list(map(len, drawn)))


def tails(draw, truth, gap, cohorts, specificity=0.85):
    """Two cells of a table: the misses of a score's three statistics, and of their differences."""
    misses = []
    for seed in range(cohorts):
        result = compare_methods(*draw(), N_BOOT, seed, specificity)
        own, pair = result.rocs["a"].summary, result.differences.iloc[0]
        low, high = (np.r_[own[end], pair.filter(like=f"_{end}")] for end in ("low", "high"))
        misses.append([np.r_[truth, gap] < low, np.r_[truth, gap] > high])
    cells = [f"{below:.1f}/{above:.1f}" for below, above in 100 * np.mean(misses, axis=0).T]
    return f"{', '.join(cells[:3])} | {', '.join(cells[3:])} |"


def gaussian_rows(rng, cohorts):
    for normal, glaucoma, area, sd in DESIGNS:
        shift = norm.ppf(area) * np.hypot(1, sd)
        truth = true_statistics(shift, sd)
        gap = truth - true_statistics(COMPARATOR_SHIFT * shift, sd)
        draw = partial(simulated, rng, normal, glaucoma, shift, sd)
        cells = tails(draw, truth, gap, cohorts)
        yield f"| Gaussian, {area} | {normal} + {glaucoma} | 85% | {cells}"


def real_rows(rng, cohorts, scores):
    for *sizes, specificity in REAL_DESIGNS:
        for pair in REAL_PAIRS:
            columns = ["label", *(f"{name}_score" for name in pair)]
            known = scores.query("label >= 0").dropna(subset=columns)
            y, a, b = (eyes := known[columns].to_numpy()).T
            whole = compare_methods(y, {"a": a, "b": b}, None, 2, specificity=specificity).rocs
            truth, other = (roc.summary["estimate"].to_numpy() for roc in whole.values())
            people = known.groupby("patient").indices.values()
            groups = [[rows for rows in people if y[rows].max() == label] for label in (0, 1)]
            draw = partial(resampled, rng, eyes, groups, sizes)
            cells = tails(draw, truth, truth - other, cohorts, specificity)
            yield f"| {pair[0]} | {sizes[0]} + {sizes[1]} | {specificity:.0%} | {cells}"


if __name__ == "__main__":
    cohorts, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(2014)
    print("Truth below/above the interval (%), for area, partial area and sensitivity")
    print("| scores | people | specificity | one score | a paired difference |")
    real = real_rows(rng, cohorts, pd.read_csv(sys.argv[2])) if sys.argv[2:] else None
    for row in real or gaussian_rows(rng, cohorts):
        print(row, flush=True)
