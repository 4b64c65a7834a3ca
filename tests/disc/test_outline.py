from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_cohort, synthetic_eye
from onh_toolkit.eye.finder import centroid, find_oval


def test_it_gives_the_area_of_synthetic_discs():
    table, scans = demo_cohort(seed=5, people=60)
    areas = onh.measure_disc([replace(scan, outline=None) for scan in scans])["disc_area"]
    assert ((areas / table["disc_area"] - 1).abs() < 0.1).mean() >= 0.9


def test_it_follows_a_turned_oval():
    scan, _ = synthetic_eye(3, ovality=1.25, torsion=30, atrophy=0, shape=(73, 384))
    gaps = np.linalg.norm(find_oval(scan)[:, None] - scan.outline, axis=2).min(axis=1)
    assert gaps.max() < 0.08


def test_the_users_outline_wins():
    scan, _ = synthetic_eye()
    np.testing.assert_array_equal(onh.find_outline(scan), scan.outline)
    assert onh.find_centre(scan) == pytest.approx(scan.outline.mean(axis=0), abs=0.01)
    np.testing.assert_array_equal(onh.find_outline(replace(scan, outline=None)), find_oval(scan))


def test_real_fellow_eyes_have_like_discs_and_rims(real_data):
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    pairs = cohort.table.groupby("patient").filter(lambda eyes: len(eyes) == 2)
    pairs = pairs.sort_values("patient")[:160]
    cohort = cohort.select(pairs.index)
    eyes = pairs.join(onh.measure_layers(cohort))
    eyes["image"] = [centroid(find_oval(scan) @ [1, 1j])[1] for scan in cohort.scans]
    assert (eyes["status"] == "ok").mean() >= 0.98
    for column, least in {"image": 0.5, "bmo_area": 0.5, "mrw": 0.7}.items():
        fellows = eyes.pivot(index="patient", columns="eye", values=column).dropna()
        assert spearmanr(fellows["OD"], fellows["OS"]).statistic >= least
    eyes = eyes.dropna(subset="mrw")
    assert roc_auc_score(eyes["label"], -eyes["mrw"]) >= 0.88
    assert eyes.query("label == 0")["mrw"].median() == pytest.approx(0.305, abs=0.035)
