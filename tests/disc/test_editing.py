import numpy as np
import pytest

from onh_toolkit.disc.editing import extent, placed, pulled
from onh_toolkit.io.outlines import ellipse


def test_placing_an_ellipse_gives_the_other_ellipse():
    moved = placed(ellipse(0, 0, 1.6, 1.8), 0.2, -0.1, 2.0, 1.5)
    np.testing.assert_allclose(moved, ellipse(0.2, -0.1, 2.0, 1.5), atol=1e-12)
    assert extent(moved) == pytest.approx((0.2, -0.1, 2.0, 1.5))


@pytest.mark.parametrize("point", [(1.1, 0.2), (-0.4, 0.0), (0.0, -1.2)])
def test_a_pull_reaches_the_point_and_spares_the_far_side(point):
    shuffled = np.random.default_rng(0).permutation(ellipse(0, 0, 1.6, 1.6))
    outline = pulled(shuffled, *point)
    assert np.linalg.norm(outline - point, axis=1).min() < 1e-9
    far = outline[outline @ point < 0]
    np.testing.assert_allclose(np.linalg.norm(far, axis=1), 0.8, atol=0.005)
