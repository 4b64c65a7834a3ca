import numpy as np
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.check import check_cohort
from onh_toolkit.plots.check import check_page, plot_mean_eyes


def cohort_of(sides, alter=lambda row, depth, light: (depth, light)):
    scans = []
    for row, side in enumerate(sides):
        eye, _ = onh.datasets.synthetic_eye(row, slant=(-0.1 + row / 600, 0), cup_depth=0.6)
        seen = (image[:, :: 1 if side == "OD" else -1] for image in eye.channels.values())
        depth, light = alter(row, *seen)
        scans.append(onh.Scan.from_arrays(depth, eye.spacing, side, "hrt", light))
    return onh.Cohort(pd.DataFrame({"patient": range(len(sides))}), scans)


def test_a_sound_cohort_has_no_problems_and_its_temporal_sides_face_outwards():
    check = check_cohort(cohort_of(["OD", "OS"] * 5))
    assert check.passed and check.problems["id"].ne("").all() and check.counts == {"OD": 5, "OS": 5}
    for mean in check.means.values():
        assert np.nanmean(mean.depth[:, mean.x < -1]) > np.nanmean(mean.depth[:, mean.x > 1]) + 0.1
    figure = plot_mean_eyes(check)
    assert figure.layout.xaxis.range[0] < 0 < figure.layout.xaxis2.range[0]
    assert [trace.text for trace in figure.data if trace.name == "compass"] == [tuple("NTSI")] * 4


def test_left_eyes_that_were_mirrored_on_export_are_noticed():
    def mirrored(row, *images):
        return (image[:, :: -1 if row % 2 else 1] for image in images)

    check = check_cohort(cohort_of(["OD", "OS"] * 15, mirrored))
    assert not check.passed and check.summary.startswith("No eye will be scored")
    assert "left eyes alone: if they were mirrored on export" in check.problems["reason"].iloc[0]


@pytest.mark.parametrize(
    ("alter", "status", "reason"),
    [
        (lambda depth, light: (-depth, light), "failed", "inverted"),
        (lambda depth, light: (1000 * depth, light), "failed", "µm"),
        (lambda depth, light: (np.nan * depth, light), "failed", "holes"),
        (lambda depth, light: (0 * depth, 0 * light + 1), "failed", "no optic disc"),
        (lambda depth, light: (0 * depth, None), "failed", "no optic disc"),
    ],
)
def test_a_poor_scan_is_named(alter, status, reason):
    check = check_cohort(cohort_of(["OD"] * 2, lambda row, *eye: alter(*eye) if row else eye))
    ((id, found, why),) = check.problems.to_numpy()
    assert (id, found, check.passed) == ("1", status, status != "failed") and reason in why


def test_a_users_text_stays_text_on_the_page():
    page = check_page(check_cohort(cohort_of(["OD"]), ["<img src=a onerror=b>"]))
    assert "&lt;img src=a" in page and "<img src=a" not in page
