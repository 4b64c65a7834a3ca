import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit import published
from onh_toolkit.datasets.synthetic import demo_anatomy, demo_cohort, synthetic_eye


@pytest.fixture(scope="module")
def measured():
    table, scans = demo_cohort()
    return table.join(onh.measure(scans))


def test_the_demo_has_every_kind_of_eye(measured):
    assert measured["patient"].nunique() == 200
    assert set(measured.groupby("patient").size()) == {1, 2}
    assert set(measured["label"]) == {-1, 0, 1}
    assert set(measured["modality"]) == {"synthetic"}
    assert (measured["status"] == "no_cup").any()
    assert (measured["status"] != "failed").mean() >= 0.99
    assert measured["disc_area"].min() < 1.6 < 3.5 < measured["disc_area"].max()
    assert measured.groupby("patient")[["label", "age"]].nunique().eq(1).all(axis=None)


@pytest.mark.parametrize("label", [0, 1])
def test_the_demo_lands_near_the_papers_groups(measured, label):
    paper, group = published.MEASURES, published.GROUPS[label]
    eyes = measured.query("label == @label and status == 'ok'")[paper.index]
    assert ((eyes.mean() - paper[f"{group}_mean"]) / paper[f"{group}_sd"]).abs().max() < 1
    assert (eyes.std() / paper[f"{group}_sd"]).between(0.6, 2).all()


def test_the_groups_overlap_and_cups_fill_in_with_age(measured):
    eyes = measured.query("label >= 0 and status != 'failed'")
    score = onh.BayesClassifier().leave_one_out(eyes, eyes["label"], eyes["patient"])["score"]
    assert 0.85 < roc_auc_score(eyes["label"], score) < 0.97
    assert ((score - eyes["label"]).abs() > 0.9).sum() >= 3
    normal = eyes.query("label == 0")
    assert -0.5 < normal["zm"].corr(normal["age"]) < -0.1
    assert eyes["c"].corr(eyes["md"]) > 0.4


def test_a_seed_gives_one_cohort():
    (table, scans), (same, again), (other, _) = (demo_cohort(seed, 6) for seed in (1, 1, 2))
    assert table.equals(same) and not table.equals(other)
    assert np.array_equal(scans[3].depth, again[3].depth)
    assert len({source.settings for source in scans.sources}) == len(table)


def test_a_demo_eye_only_loses_tissue_against_its_undamaged():
    table, eyes = demo_anatomy(people=10)
    for id in table.query("label == 1").index:
        loss = eyes[id].scan().depth - eyes[id].undamaged.scan().depth
        assert loss.mean() > 0.01 and np.percentile(loss, 1) > 0


@given(st.floats(0, 360), st.floats(0.1, 0.3), st.sampled_from(["OD", "OS"]))
def test_a_notch_has_its_angle_width_and_depth(angle, sigma, eye):
    scan, undamaged = synthetic_eye(
        1, eye=eye, centre=(0, 0), field_mm=4, notch=(angle, sigma, 0.3)
    )
    loss = scan.depth - undamaged.depth
    row, column = np.unravel_index(loss.argmax(), loss.shape)
    found = np.degrees(np.arctan2(scan.y[row], -scan.x[column]))
    assert abs((found - angle + 180) % 360 - 180) < 3
    assert loss.max() == pytest.approx(0.3, rel=0.03)
    assert loss.sum() * scan.pixel_mm**2 == pytest.approx(0.3 * 2 * np.pi * sigma**2, rel=0.01)


def test_every_grid_and_side_sees_one_eye():
    coarse, _ = synthetic_eye(4, shape=(50, 80))
    fine, _ = synthetic_eye(4, shape=(150, 240), eye="OS")
    np.testing.assert_allclose(fine.depth[1::3, 1::3], coarse.depth, atol=1e-4)
    np.testing.assert_allclose(fine.outline, coarse.outline)


def test_the_outline_is_the_stated_disc():
    scan, _ = synthetic_eye(centre=(0.2, -0.1), disc_area=3, ovality=1.2)
    x, y = (scan.outline - (0.2, -0.1)).T
    assert (x.mean(), y.mean()) == pytest.approx((0, 0), abs=1e-9)
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(3, rel=0.005)
    assert np.hypot(x, y).max() / np.hypot(x, y).min() == pytest.approx(1.2, rel=0.005)


@pytest.mark.parametrize("damage", [{"loss": 50}, {"notch": (90, 0, 0.2)}, {"notch": (90, 0.2)}])
def test_impossible_damage_is_refused(damage):
    with pytest.raises(onh.OnhError, match=next(iter(damage))):
        synthetic_eye(**damage)


def test_the_follow_up_demo_has_stable_and_progressing_eyes():
    table, scans = demo_cohort(people=24, visits=6)
    eyes = table.groupby(["patient", "eye"])
    assert eyes["date"].nunique().value_counts().to_dict() == {6: 37, 3: 1}
    assert 0.2 < (eyes["true_rate"].first() > 0).mean() < 0.5
    assert table.query("label == 0")["true_rate"].eq(0).all()
    assert scans[0].modality == "synthetic"
    assert np.array_equal(scans[1].depth, scans[1].depth)
    assert not np.array_equal(scans[0].depth, scans[1].depth)
