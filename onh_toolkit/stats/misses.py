"""What kind of eye a score gets wrong, with all the eye's traits in one model."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from onh_toolkit.cohort.people import number_eyes, number_people
from onh_toolkit.errors import OnhError
from onh_toolkit.stats.accuracy import OUTCOMES, calls
from onh_toolkit.stats.eyes import Columns, covariates, traits_of

MIN_PEOPLE = 5
FELLOW = "Fellow eye called glaucoma"


def joint_model(
    scores: pd.DataFrame, eyes: pd.DataFrame, threshold: float = 0.5, columns: Columns = None
) -> pd.DataFrame:
    """Estimate how each trait changes the odds of a wrong call, with the others held fixed.

    Each diagnosis has a logistic regression of its own, whose errors allow for fellow eyes. A weak
    prior keeps every odds ratio finite, and a missing value counts as the mean.

    Parameters
    ----------
    scores : DataFrame
        A row a scan with score, label and patient, as `cross_validate` gives it.
    eyes : DataFrame
        A row a scan with the measures, as `eye_table` gives it.
    threshold : float, default 0.5
    columns : sequence of str, optional
        By default rim width (or else rim area), disc size, tilt, scan quality and your own
        columns. Whether the fellow eye was called glaucoma is always added.

    Returns
    -------
    DataFrame
        By mistake and trait: the `wrong_mean` and `right_mean`, the `odds_ratio` (per SD of a
        number) with its _low and _high, and an uncorrected `p`. `ids` lists the mistakes that
        have a yes-or-no trait, or that lie beyond a number's mean on its side of higher odds.
    """
    called = calls(scores, threshold)
    if "Tilt" not in eyes and {"a", "b", "r0"} <= {*eyes}:  # the surface model's two slants
        eyes = eyes.assign(Tilt=np.hypot(eyes["a"], eyes["b"]))
    traits = traits_of(eyes, _usual_traits(eyes) if columns is None else columns)
    eye = number_eyes(eyes)
    positive = scores["score"].reindex(eyes.index).ge(threshold).groupby(eye).transform("any")
    traits[FELLOW] = eye.where(positive).groupby(eyes["patient"]).transform("nunique") > positive
    parts = {
        OUTCOMES[label, 1 - label]: _odds(traits.loc[group.index].astype(float), group)
        for label, group in reversed(list(called.groupby("label")))
        if sum(group.groupby("correct")["patient"].nunique() >= MIN_PEOPLE) == 2
    }
    if not parts:
        raise OnhError(f"too few eyes: this needs right and wrong calls in {MIN_PEOPLE} people")
    return pd.concat(parts, names=["mistake", "trait"])


def _usual_traits(eyes: pd.DataFrame) -> list[str]:
    measured = eyes.select_dtypes("number").dropna(axis=1, how="all")
    choices = ["mrw", "rim_area"], ["bmo_area", "disc_area"], ["Tilt"]
    first = [name for names in choices for name in measured.filter(names).columns[:1]]
    return first + [name for name in covariates(eyes) if name not in [*first, "disc_area", "eye"]]


def _odds(traits: pd.DataFrame, called: pd.DataFrame) -> pd.DataFrame:
    """Fit one diagnosis's logistic regression."""
    from statsmodels.discrete.discrete_model import Logit

    traits, wrong = traits.loc[:, traits.nunique() > 1], ~called["correct"]
    is_flag, count = (traits.isin([0, 1]) | traits.isna()).all(), traits.shape[1]
    scaled = ((traits - traits.mean()) / traits.std().mask(is_flag, 1)).fillna(0)
    # A prior of SD 2.5 on each slope, as invented eyes that are half wrong (Greenland's method).
    prior = np.repeat(np.eye(count, count + 1) / 5, 16, axis=0)
    design = np.block([[scaled, np.ones((len(scaled), 1))], [prior]])
    model = Logit(np.r_[wrong, np.full(len(prior), 0.5)], design)
    people = np.r_[number_people(called["patient"], len(called)) + len(prior), : len(prior)]
    plain = model.fit(disp=False)
    by_person = model.fit(disp=False, cov_type="cluster", cov_kwds={"groups": people})
    # With few mistakes the errors by person come out too small, so the wider of the two stands.
    slope, error = plain.params[:-1], np.maximum(plain.bse, by_person.bse)[:-1]
    means = {"wrong_mean": traits[wrong].mean(), "right_mean": traits[~wrong].mean()}
    table = pd.DataFrame(means).assign(p=2 * ndtr(-abs(slope) / error))
    odds = np.exp(slope[:, None] + np.outer(ndtri(0.975) * error, [0, -1, 1]))
    table[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]] = odds
    typical = scaled[wrong] * np.where(is_flag, 1, slope) > 0
    return table.assign(ids=[list(typical.index[typical[name]]) for name in traits])
