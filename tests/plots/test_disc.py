from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from skimage.measure import points_in_poly

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.eye.topography import SECTORS
from onh_toolkit.plots.disc import grades_view, outline_view, plot_disc

GRADES = pd.Series({"grade": 2, "grade_disc": 1} | {f"grade_{s}": 2 * (s == "TI") for s in SECTORS})


def test_the_tinted_cup_has_the_measured_area():
    scan, _ = synthetic_eye(loss=0.4)
    view, disc = outline_view(scan), onh.measure_disc(scan).iloc[0]
    tint = view.traces[1]
    pixel = np.diff(tint["x"])[0] * np.diff(tint["y"])[0]
    assert np.nansum(tint["z"]) * pixel == pytest.approx(disc["cup_area"], rel=0.02)
    assert f"{disc['rim_area']:.2f}" in view.title


def test_a_grade_is_drawn_on_its_sector():
    view = grades_view(synthetic_eye(eye="OS", centre=(0, 0))[0], GRADES)
    [cross] = [trace for trace in view.traces if trace.get("text") == ["✗"]]
    [wedge] = [trace for trace in view.traces if trace.get("name") == "inferotemporal"]
    x, y = cross["x"][0], cross["y"][0]
    assert y < x < 0
    assert points_in_poly([(x, y)], np.column_stack([wedge["x"], wedge["y"]])).all()
    assert view.title == "MRA-style: outside limits"


def test_it_draws_an_eye_with_no_reflectance_and_no_grades():
    figure = plot_disc(replace(synthetic_eye()[0], images={}), GRADES * np.nan)
    notes = [note.text for note in figure.layout.annotations]
    assert "MRA-style: no grade" in notes and "Synthetic eyes" in notes
