import numpy as np
import pytest

from onh_toolkit import Scan
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import sector_masks

RAMP = np.tile(np.arange(100.0), (80, 1)) / 100


def test_a_left_eye_is_mirrored_once_with_its_images_and_outline():
    outline = [(0.5, 0), (0, 0.5), (-0.1, -0.5)]
    scan = Scan.from_arrays(RAMP, (0.03, 0.04), " Left", "HRT", RAMP + 1, outline=outline)
    assert (scan.eye, scan.modality) == ("OS", "hrt")
    np.testing.assert_array_equal(scan.depth, RAMP[:, ::-1])
    np.testing.assert_array_equal(scan.reflectance, RAMP[:, ::-1] + 1)
    np.testing.assert_array_equal(scan.outline[0], (-0.5, 0))
    assert (scan.x[0], scan.y[0]) == pytest.approx((-1.485, 1.58))


def test_fillers_and_masks_are_missing_and_the_callers_array_is_left_alone():
    depth = np.ma.array(RAMP.copy(), mask=RAMP == 0.5)
    depth[0, :2] = 3.4e38, np.inf
    scan = Scan.from_arrays(depth, (0.03, 0.03), "OD")
    assert np.isnan(scan.depth).sum() == 82
    assert depth[0, 0] == 3.4e38


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"eye": "OU"}, "right .* or left"),
        ({"eye": None}, "right .* or left"),
        ({"spacing": (11.3, 11.3)}, "µm"),
        ({"spacing": (np.nan, 0.03)}, "mm across"),
        ({"spacing": 0.03}, r"\(dx, dy\)"),
        ({"depth": RAMP[0]}, "two axes"),
        ({"reflectance": RAMP.T}, "reflectance"),
        ({"outline": [(0, 0)]}, "outline"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ScanError, match=message):
        Scan.from_arrays(**{"depth": RAMP, "spacing": (0.03, 0.03), "eye": "OD"} | changes)


def test_sectors_run_from_temporal_through_superior():
    x, y = np.array([-1, -0.3, 0.3, 1, 0.3, -0.3]), np.array([0, 1, 1, 0, -1, -1])
    masks = sector_masks(x, y)
    assert list(masks) == ["T", "TS", "NS", "N", "NI", "TI"]
    np.testing.assert_array_equal(list(masks.values()), np.eye(6))


def test_every_point_lies_in_one_sector_and_a_border_in_the_later_one():
    axis = np.arange(-5.0, 6)
    masks = sector_masks(axis, axis[:, None])
    assert (sum(masks.values()) == 1).all()
    borders = {
        "TS": (-2, 2),
        "NS": (0, 2),
        "N": (2, 2),
        "NI": (2, -2),
        "TI": (0, -2),
        "T": (-2, -2),
    }
    assert all(masks[name][y + 5, x + 5] for name, (x, y) in borders.items())
