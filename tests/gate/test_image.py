from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import onh_toolkit as onh
from onh_toolkit.gate.device import NUMBERS, TEXTS
from onh_toolkit.gate.image import HARMONICS, screen_scan
from onh_toolkit.gate.orientation import COS, SHAPE, SIN, SLANT
from onh_toolkit.gate.scale import CUP, DISC
from onh_toolkit.surface.model import mean_params, model_surface

X = np.linspace(-2, 2, 48)
Y = -X[:, None]
R = np.hypot(X, Y)
CUP_MAP = 0.4 + 0.6 / (1 + np.exp((R - 0.5) / 0.1))


def scan_of(depth, **options):
    return onh.Scan.from_arrays(depth, (4 / 47, 4 / 47), "OD", "hrt", **options)


def refusal(scan):
    return screen_scan(scan).outcome.reason


def harmonics_of(scan):
    """In µm."""
    return 1000 * np.array([screen_scan(scan).readings[name] for name in HARMONICS])


def noise(sd):
    return np.random.default_rng(0).normal(0, sd, R.shape)


def torn():
    depth = CUP_MAP.copy()
    depth[[22, 23, 25, 28, 30, 31]] += 0.6
    return depth


UNFIT = {
    "zeros": (0 * R, "no_disc", "`file`"),
    "faint noise": (1 + noise(0.01), "no_disc", "noise"),
    "loud noise": (1 + noise(0.3), "no_disc", "noise"),
    "plane": (1 + 0.1 * X + 0.05 * Y + noise(0.005), "no_disc", "flat"),
    "periphery": (1 - 0.04 * R**2 - 0.06 * np.exp(-((X - Y / 2) ** 2) / 0.01), "no_disc", "disc"),
    "fovea": (1 + 0.14 * np.exp(-(R**2) / 0.35), "no_disc", "macula"),
    "fundus": (
        (130 - 90 * (R < 0.85) + 200 * (R < 0.4) + noise(8)) * 0.00387,
        "inverted",
        "fundus",
    ),
    "gap": (np.where(np.abs(Y) < 0.65, np.nan, CUP_MAP), "holes", "holes"),
    "heights": (-CUP_MAP, "inverted", "`depth_mm`"),
    "torn rows": (torn(), "segmentation", "rows"),
    "torn columns": (torn().T, "segmentation", "columns"),
    "grey levels": (np.round(250 * CUP_MAP) / 1000, "scale", "`depth_mm`"),
}


@pytest.mark.parametrize(("depth", "cause", "words"), UNFIT.values(), ids=UNFIT)
def test_an_image_that_is_no_sound_disc_gets_no_score(depth, cause, words):
    scans = [scan_of(depth), scan_of(CUP_MAP)]
    scores = onh.BayesClassifier.published().set_params(any_device=True)
    bad, good = scores.score_table(onh.measure(scans)).itertuples()
    assert np.isnan(bad.score) and (bad.status, bad.cause) == ("failed", cause)
    assert words in bad.reason and np.isfinite(good.score)
    assert onh.measure_disc(scans[:1], circle_mm=0.85)["cause"].item() == cause


@pytest.mark.parametrize(
    "depth",
    [
        CUP_MAP,
        CUP_MAP + noise(0.05),
        0.4 + 0.25 / (1 + np.exp((R - 0.4) / 0.1)),
        1 + 0.19 * X**2 + 0.045 * Y**2 + noise(0.02),
        1 - 0.35 * np.exp(-(R**2) / 0.5),
    ],
    ids=["cup", "noisy cup", "shallow cup", "the paper's rim with no cup", "raised disc"],
)
def test_a_disc_passes_with_or_without_a_cup(depth):
    verdict = screen_scan(scan_of(depth))
    assert verdict.passed and {*TEXTS, *NUMBERS, *HARMONICS} <= set(verdict.row)


@pytest.mark.parametrize("field", [2.9, 4.35, 6.0])
@pytest.mark.parametrize("group", ["normal", "glaucoma"])
def test_the_papers_mean_eyes_pass_on_any_field_but_not_inverted(field, group):
    axis = np.linspace(-field / 2, field / 2, 96)
    depth = model_surface(mean_params(group), axis, -axis)
    assert not refusal(onh.Scan.from_arrays(depth, (field / 95,) * 2, "OD"))
    assert "inverted" in refusal(onh.Scan.from_arrays(-depth, (field / 95,) * 2, "OD"))


def test_an_outline_vouches_for_a_faint_disc_but_not_for_a_blank():
    outline = [(0.8, 0), (0, 0.8), (-0.8, 0), (0, -0.8)]
    assert not refusal(scan_of(UNFIT["fovea"][0], outline=outline))
    assert "flat" in refusal(scan_of(0 * R, outline=outline))


def test_every_demo_eye_passes():
    assert onh.load_cohort("demo").verdicts()["status"].eq("ok").sum() == 278


def test_a_real_macula_and_a_real_fundus_picture_are_refused(real_data):
    surfaces = ElementTree.parse(real_data / "devices/macula_Surfaces_Iowa.xml")
    ilm = [[y.text for y in bscan.iter("y")] for bscan in surfaces.find("surface").iter("bscan")]
    assert "macula" in refusal(
        onh.Scan.from_arrays(np.array(ilm, float) * 0.00387, (0.0117, 0.249), "OD")
    )
    with Image.open(real_data / "devices/radial-scan/SLO_IR-0_0.png") as file:
        picture = np.array(file.convert("L"))[::4, ::4]
    assert "picture" in refusal(onh.Scan.from_arrays(picture * 0.00387, (0.0228, 0.0228), "OD"))


def test_harmonics_and_sizes_are_those_put_in():
    angle = np.arctan2(Y, X)
    ripple = (0.04 * np.cos(2 * angle) - 0.03 * np.sin(3 * angle)) * np.clip(R - 0.2, 0, 0.5) * 2
    scan = scan_of(CUP_MAP + ripple - 0.1 * X, reflectance=0.3 + 0.4 * (R > 0.85))
    row, terms = screen_scan(scan).readings, harmonics_of(scan)
    np.testing.assert_allclose(terms[[COS[1, 2], SIN[2, 2], SLANT]], [40, -30, -120], atol=4)
    np.testing.assert_allclose([row[CUP], row[DISC]], [0.6, 0.85], atol=0.03)


@given(st.integers(0, 50), st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_the_cameras_tilt_changes_no_asymmetry(seed, across, down):
    eye, _ = onh.datasets.synthetic_eye(seed, shape=(64, 64))
    tilted = eye.depth + across * eye.x + down * eye.y[:, None]
    before, after = (
        harmonics_of(scan)[SHAPE]
        for scan in (eye, onh.Scan.from_arrays(tilted, eye.spacing, "OD", outline=eye.outline))
    )
    np.testing.assert_allclose(after, before, atol=3)


def test_a_shallow_map_in_signed_whole_microns_is_no_picture():
    shallow = 0.25 / (1 + np.exp((R - 0.4) / 0.1))
    assert not refusal(scan_of((shallow - shallow.mean()).round(3)))
