"""The bootstrap beside a loop over scikit-learn; the tables and the report, small and large."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit import published
from onh_toolkit.stats import groups


def simulated(eyes):
    """Pairs of fellow eyes, drawn about the published means."""
    rng, label = np.random.default_rng(0), np.arange(eyes) // 2 % 2
    means, sds = (published.MEASURES.filter(like=part).to_numpy().T for part in ("_mean", "_sd"))
    table = pd.DataFrame(rng.normal(means[label], 2 * sds[label]), columns=published.MEASURES.index)
    table = table.assign(label=label, patient=np.arange(eyes) // 2, age=rng.normal(60, 9, eyes))
    return onh.Cohort(table, synthetic=True)


def loop(y, scores, n_boot):
    """The area alone, resampling eyes."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(y), size=len(y)) for _ in range(n_boot))
    return [roc_auc_score(y[rows], scores[rows]) for rows in draws]


def cases():
    seeds = itertools.count()  # a new seed each time, so that nothing comes from the cache
    for eyes, n_boot in [(888, 10_000), (10_000, 1000)]:
        cohort = simulated(eyes)
        y, scores = cohort.table["label"].to_numpy(), cohort.table["grT"].to_numpy()
        yield (
            f"roc_analysis, {eyes:,} eyes, {n_boot:,} samples",
            partial(onh.roc_analysis, y, scores, n_boot=n_boot),
            "roc_auc_score loop",
            partial(loop, y, scores, n_boot),
        )
        alone = {
            "group_table": partial(groups.group_table, cohort.table),
            "single_measures": partial(groups.single_measures, cohort.table),
            "cross_validate, stepwise": lambda c=cohort: onh.cross_validate(
                onh.StepwiseClassifier(), c, seed=next(seeds), progress=False
            ),
            "analyse a table": lambda c=cohort: onh.analyse(c, seed=next(seeds)),
        }
        for name, ours in alone.items():
            yield f"{name}, {eyes:,} eyes", ours, None, None
