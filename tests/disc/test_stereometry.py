import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onh_toolkit import Scan
from onh_toolkit.disc.stereometry import DiscSurface
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import SECTORS
from onh_toolkit.io.outlines import ellipse

X, Y = np.meshgrid(np.linspace(-1.5, 1.5, 256), np.linspace(1.5, -1.5, 256))
CIRCLE = ellipse(0, 0, 1.8, 1.8)
CONE = 0.6 * np.maximum(1 - np.hypot(X, Y) / 0.7, 0)


def scan_of(depth):
    return Scan.from_arrays(depth, (3 / 255, 3 / 255), "OD")


def measured(depth, outline=CIRCLE):
    return DiscSurface(scan_of(depth), outline).parameters()


def test_a_cone_has_its_textbook_values():
    depth, base, disc = 0.6, 0.7, np.pi * 0.9**2
    cup = np.pi * (base * (1 - 0.05 / depth)) ** 2
    cup_volume = cup * (depth - 0.05) / 3
    expected = {
        "disc_area": disc,
        "cup_area": cup,
        "rim_area": disc - cup,
        "cup_disc_ratio": cup / disc,
        "cup_volume": cup_volume,
        "rim_volume": 0.05 * disc - (np.pi * base**2 * depth / 3 - cup_volume),
        "mean_cup_depth": depth / 3,
        "max_cup_depth": depth * (1 - 2 / 3 * np.sqrt(0.05 * disc / np.pi) / base),
    }
    values = measured(CONE)
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert values["height_variation"] == pytest.approx(0, abs=1e-9)
    for sector, (low, high) in SECTORS.items():
        share = (high - low) % 360 / 360
        assert values[f"cup_volume_{sector}"] == pytest.approx(share * cup_volume, rel=0.01)


def test_a_dome_in_a_hollow_has_its_volume_above_the_surface_and_its_contours_height():
    radius = np.hypot(X, Y)
    dome = 0.2 * np.clip(1 - (radius / 0.6) ** 2, 0, None)
    values = measured(0.1 * np.clip((1.25 - radius) / 0.2, 0, 1) - dome)
    assert values["volume_above_surface"] == pytest.approx(np.pi * 0.6**2 * 0.2 / 2, rel=0.01)
    assert values["mean_height_contour"] == pytest.approx(0.1, abs=0.001)


def test_an_off_centre_oval_bowl_in_an_oval_disc():
    bowl = 0.5 * np.maximum(1 - ((X - 0.05) / 0.5) ** 2 - ((Y + 0.1) / 0.65) ** 2, 0)
    values = measured(bowl, ellipse(0.15, -0.05, 1.7, 2, 20))
    cup = np.pi * 0.5 * 0.65 * (1 - 0.05 / 0.5)
    assert values["disc_area"] == pytest.approx(np.pi * 1.7 * 2 / 4, rel=0.01)
    assert values["cup_area"] == pytest.approx(cup, rel=0.01)
    assert values["cup_volume"] == pytest.approx(cup * 0.45 / 2, rel=0.01)
    assert sum(values[f"cup_area_{s}"] for s in SECTORS) == pytest.approx(values["cup_area"])


def test_cup_shape_is_the_skew_of_the_heights():
    whole_cone = 0.6 * np.maximum(1 - np.hypot(X, Y) / 0.89, 0)  # its depths are triangular
    assert measured(whole_cone)["cup_shape"] == pytest.approx(-0.4 * np.sqrt(2), rel=0.01)


def test_the_plane_follows_the_temporal_outline_but_mean_depth_does_not():
    saddle = 0.1 * (X**2 - Y**2) / 0.81
    disc = DiscSurface(scan_of(saddle), CIRCLE)
    temporal = 0.1 * np.cos(2 * np.radians(np.linspace(350, 356))).mean()
    assert disc.depth[0, 0] == pytest.approx(-temporal - 0.05, rel=0.01)
    assert disc.parameters()["height_variation"] == pytest.approx(0.2, rel=0.01)
    ruled = 0.1 * (X**2 - Y**2) / np.hypot(X, Y) / 0.9  # spans its own outline
    bowl = 0.5 * np.maximum(1 - (X**2 + Y**2) / 0.88**2, 0)
    assert measured(ruled + bowl)["mean_cup_depth"] == pytest.approx(0.25, rel=0.05)


@pytest.mark.parametrize("sector", SECTORS)
def test_a_pit_is_cup_in_its_own_sector_alone(sector):
    low, high = SECTORS[sector]
    angle = np.radians(low + (high - low) % 360 / 2)
    x, y = -0.6 * np.cos(angle), 0.6 * np.sin(angle)
    disc = DiscSurface(scan_of(0.3 * (np.hypot(X - x, Y - y) < 0.15)), CIRCLE)
    values = disc.parameters()
    assert values[f"cup_area_{sector}"] == pytest.approx(values["cup_area"])
    assert disc.at(np.array([x, -x, 1.2]), np.array([y]))[0] == pytest.approx(
        [0.25, -0.05, np.nan], nan_ok=True
    )


@given(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3), st.floats(-2, 2))
def test_tilt_and_offset_change_nothing(a, b, offset):
    assert measured(CONE + a * X + b * Y + offset) == pytest.approx(measured(CONE), abs=1e-6)


def test_scattered_holes_are_filled():
    holes = np.random.default_rng(0).random(X.shape) < 0.05
    values, whole = measured(np.where(holes, np.nan, CONE)), measured(CONE)
    for name in ("cup_area", "cup_volume", "rim_volume", "max_cup_depth"):
        assert values[name] == pytest.approx(whole[name], rel=0.01)


@given(st.integers(0, 1000))
def test_a_few_clicks_in_any_order_give_the_curve_through_them(seed):
    rng, oval = np.random.default_rng(seed), ellipse(0.1, 0, 1.7, 1.9, seed)
    clicks = oval[np.arange(0, 72, 12) + rng.integers(4, size=6)]
    area = measured(CONE, rng.permutation([*clicks, clicks[0]]))["disc_area"]
    assert area == pytest.approx(np.pi * 1.7 * 1.9 / 4, rel=0.015)


@pytest.mark.parametrize(
    ("depth", "outline", "reason"),
    [
        (CONE, CIRCLE * 100, "in mm"),
        (CONE, np.array([[0, 0], [0.5, 0.5], [1, 1]]), "in mm"),
        (CONE, CIRCLE + 1, "out of the image"),
        (np.where((X > 0.2) & (abs(Y) < 0.6), np.nan, CONE), CIRCLE, "holes.*sector N"),
    ],
)
def test_what_cannot_be_measured_is_named(depth, outline, reason):
    with pytest.raises(ScanError, match=reason):
        measured(depth, outline)
