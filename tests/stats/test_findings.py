"""From mistakes to findings: accuracy after review, the eyes that are missed, and patterns."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit.analysis.review import SELECTIVE, UNMASKED
from onh_toolkit.classifiers.columns import shape_columns
from onh_toolkit.cohort.notes import ReviewNotes
from onh_toolkit.stats.maps import Maps
from onh_toolkit.stats.misses import FELLOW, joint_model
from onh_toolkit.stats.patterns import damage_patterns


@pytest.fixture
def cohort(simulate, tmp_path):
    table = simulate(40).eval("cup_area = cup \n rim_area = rim \n cup_volume = noise")
    table = table.eval("rim_volume = rim + age / 10 \n cup_shape = noise * age")
    return onh.Cohort(table, notes=tmp_path)


def mistakes(cohort):
    return list(cohort.table.query("(score >= 0.5) != label").index)


def test_a_measures_threshold_is_in_its_own_unit(cohort):
    cohort.table["rim_area"] = 2 - cohort.table["score"]
    analysis, rates = onh.Analysis(cohort, [], n_boot=50), ["sensitivity", "specificity"]
    of_rim, of_score = analysis.after_review("rim_area", 1.5), analysis.after_review("score", 0.5)
    assert of_rim[rates].equals(of_score[rates]) and of_rim[rates].gt(0.5).all(axis=None)


def test_verdicts_are_settled_by_majority_and_never_change_the_headline(cohort):
    analysis, eyes = onh.Analysis(cohort, [], n_boot=50), cohort.table
    assert analysis.after_review("score")["auc"].nunique() == 1
    agreed, outvoted, tied, unsure, poor = mistakes(cohort)[:5]
    own = eyes["label"].map({0: "normal", 1: "glaucoma"})
    other = eyes["label"].map({1: "normal", 0: "glaucoma"})
    verdicts = {
        agreed: [other[agreed]],
        outvoted: [own[outvoted], other[outvoted], other[outvoted]],
        tied: [own[tied], other[tied]],
        unsure: ["unsure"],
        poor: ["poor fit", "poor image"],
    }
    for id, given in verdicts.items():
        for reviewer, verdict in zip("ABC", given, strict=False):
            ReviewNotes(cohort, reviewer).save_verdict(id, verdict)
    review = analysis.review("score", 0.5)
    relabelled = eyes["label"] ^ eyes.index.isin([agreed, outvoted])
    areas = [(eyes["label"], eyes["score"]), (relabelled, eyes["score"])]
    areas.append((eyes["label"].drop(poor), eyes["score"].drop(poor)))
    assert list(review.table["auc"]) == approx([roc_auc_score(*pair) for pair in areas])
    counts = [review.counts[name] for name in ("reviewed", "relabelled", "disputed", "poor")]
    assert counts == [5, 2, 1, 1]
    assert list(review.table["caution"]) == ["", *[f"{SELECTIVE} {UNMASKED}"] * 2]
    assert f"5 of the {len(mistakes(cohort))} mistakes and 0 of the" in review.paragraph


def test_a_masked_review_of_every_eye_does_not_flatter_and_second_thoughts_do_not_count(cohort):
    notes, analysis = ReviewNotes(cohort), onh.Analysis(cohort, [], n_boot=50)
    for id in cohort.table.index:
        notes.save_verdict(id, "unsure", masked=True)
    notes.save_verdict(mistakes(cohort)[0], "poor image")
    table = analysis.after_review("score")
    assert table["auc"].nunique() == 1 and not table["caution"].any()


def test_no_verdict_brings_back_a_training_eye(cohort):
    part = cohort.select(cohort.table.index[:40])
    model = onh.StepwiseClassifier().fit(part.table, part.table["label"], part.table["patient"])
    ReviewNotes(cohort).save_verdict(part.table.index[0], "normal")
    table = onh.Analysis(cohort, [], trained={"Mine": model}, n_boot=50).after_review("Mine")
    assert list(table["normal"] + table["glaucoma"]) == [40] * 3


def missed_for_their_rims(people):
    rng = np.random.default_rng(0)
    rim = rng.normal(size=people)
    disc = -0.7 * rim + 0.7 * rng.normal(size=people)
    caught = rng.random(people) > expit(2 * rim - 1)
    columns = {"mrw": rim, "disc_area": disc, "score": caught * 1.0, "label": 1}
    table = pd.DataFrame(columns).assign(patient=range(people))
    return pd.concat([table, table[:2].assign(label=0, patient=[-1, -2])], ignore_index=True)


def test_the_joint_model_clears_a_trait_that_only_goes_with_the_cause():
    eyes = missed_for_their_rims(2000)
    table = joint_model(eyes, eyes.drop(columns="score")).loc["false negative"]
    assert table.at["disc_area", "wrong_mean"] < table.at["disc_area", "right_mean"] - 0.5
    assert list(table["p"] < 0.05) == [True, False]
    ill = eyes.query("label == 1")
    traits = ill[["mrw", "disc_area"]]
    plain = LogisticRegression(C=1e9).fit(traits / traits.std(), 1 - ill["score"])
    assert list(table["odds_ratio"]) == approx(np.exp(plain.coef_[0]), rel=0.02)
    assert table.at["mrw", "ids"] == list(ill.query("score == 0 and mrw > mrw.mean()").index)


def test_more_scans_of_the_same_people_do_not_narrow_the_odds():
    eyes = missed_for_their_rims(500)
    again = pd.concat([eyes] * 4, ignore_index=True).assign(eye="OD")
    once, often = (joint_model(each, each, columns=["mrw"]).iloc[0] for each in (eyes, again))
    assert often["odds_ratio_low"] == approx(once["odds_ratio_low"], rel=0.05)


def test_a_fellow_is_the_other_eye_and_a_perfect_trait_has_finite_odds(simulate):
    eyes = simulate(80).assign(eye=["OD", "OS"] * 80)
    table = joint_model(eyes, eyes, columns=["cup"]).loc["false negative"]
    fellows = eyes["score"].to_numpy().reshape(-1, 2)[:, ::-1].ravel()
    expected = eyes[fellows >= 0.5].query("label == 1 and score < 0.5")
    assert table.at[FELLOW, "ids"] == list(expected.index)
    assert 0 < table.at["cup", "odds_ratio_low"] < table.at["cup", "odds_ratio_high"] < 1
    with pytest.raises(onh.OnhError, match="too few eyes"):
        joint_model(eyes[:12], eyes[:12])


def test_planted_patterns_come_back_and_replicate_where_noise_does_not(simulate):
    eyes, rng, axis = simulate(60), np.random.default_rng(0), np.linspace(-1, 1, 12)
    x, y = np.meshgrid(axis, axis)
    notches = np.array([np.exp(-(x**2 + (y - y0) ** 2) / 0.1) for y0 in axis[[2, 9]]])
    depths = rng.exponential([0.2, 0.1], (len(eyes) - 1, 2)) * (
        rng.random((len(eyes) - 1, 2)) < 0.6
    )

    def found(pixels, count=2):
        table = pd.DataFrame(pixels, eyes.index[1:]).T
        return damage_patterns(Maps(table, table, table, axis, axis), eyes, count)

    noise = rng.normal(0, 0.002, (len(depths), x.size))
    patterns = found(depths @ notches.reshape(2, -1) + noise)
    assert patterns.maps == approx(notches / notches.max(), abs=0.05)
    assert patterns.weights[1:].to_numpy() == approx(depths * notches.max(), abs=0.02)
    assert patterns.weights.iloc[0].isna().all()
    assert patterns.replication.min() > 0.98 and found(noise).replication.max() < 0.5
    assert shape_columns(patterns.weights.assign(rim_area=eyes["rim"])) == ["rim_area"]
    with pytest.raises(onh.OnhError, match="from 1 to 15 patterns, not 16"):
        found(noise, 16)
