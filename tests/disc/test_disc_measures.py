from dataclasses import replace

import numpy as np
import pytest

import onh_toolkit as onh
from onh_toolkit.cohort.measuring import DISC_MEASURES
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.eye.measures import OURS
from onh_toolkit.eye.topography import SECTORS


def test_every_eye_gets_a_row_with_a_status():
    scan, _ = synthetic_eye()
    bare = replace(scan, outline=None)
    eyes = [scan, bare, replace(bare, images={})]
    table = onh.measure_disc([*eyes, replace(scan, depth=scan.depth * np.nan)])
    assert table["status"].tolist() == ["ok", "ok", "failed", "failed"]
    assert table["outline_from"][:2].tolist() == ["user", "image"]
    assert table["cause"].iloc[2] == "no_disc"
    assert "holes" in table["reason"].iloc[3]
    assert table[list(DISC_MEASURES)][:2].notna().all(axis=None)
    assert table["rim_area"][2:].isna().all()
    assert table["gr_TI"].iloc[2] == table["gr_TI"].iloc[0]  # it needs no outline
    assert set(DISC_MEASURES) <= set(OURS)


def test_sector_steepness_adds_up_to_the_papers_index():
    scan, _ = synthetic_eye(1, loss=0.5, disc_area=2.5)
    disc, cup = onh.measure_disc(scan).iloc[0], onh.measure(scan).iloc[0]
    assert np.log(sum(np.exp(disc[f"gr_{s}"]) for s in SECTORS)) == pytest.approx(cup["gr"])
    assert disc["relative_cup_radius"] == pytest.approx(cup["r0"] / np.sqrt(2.5 / np.pi), rel=0.01)


def test_one_eye_gives_one_answer():
    grids = [{}, {"eye": "OS"}, {"shape": (384, 384), "field_mm": 4.4}, {"shape": (73, 384)}]
    scans = [replace(synthetic_eye(1, loss=0.3, **grid)[0], outline=None) for grid in grids]
    table = onh.measure_disc(scans)[["disc_area", "cup_area", "cup_volume", "max_cup_depth"]]
    assert table.iloc[0].equals(table.iloc[1])
    assert (table / table.iloc[0] - 1).abs().max(axis=None) < 0.04


def test_a_fixed_circle_replaces_every_outline_even_after_caching():
    _, scans = onh.datasets.demo_cohort(people=3)
    own, circle = onh.measure_disc(scans), onh.measure_disc(scans, circle_mm=0.8)
    assert own["disc_area"].nunique() == len(scans)
    np.testing.assert_allclose(circle["disc_area"], np.pi * 0.8**2, rtol=0.01)
    assert set(circle["outline_from"]) == {"circle"}
