import numpy as np
import pytest
import pywt
import scipy.stats
from skimage.filters import threshold_isodata

from onh_toolkit.classifiers.search import WAVELETS
from onh_toolkit.sas.packet import Packet, Synthesis, histogram_entropy, square
from onh_toolkit.sas.recipe import Recipe
from onh_toolkit.sas.selection import count_large, isodata, select
from onh_toolkit.sas.training import TunedRecipe

RNG = np.random.default_rng(0)


def averaged_split(image, wavelet):
    """PyWavelets' transform at the four shifts of 0 or 1 pixel, averaged."""
    padded = np.pad(image, (0, 1), "edge")
    shifted = [padded[r : r + len(image), c : c + len(image)] for r in (0, 1) for c in (0, 1)]
    bands = [pywt.dwt2(each, wavelet, mode="constant") for each in shifted]
    return dict(zip("ahvd", np.mean([[a, *details] for a, details in bands], axis=0), strict=True))


@pytest.mark.parametrize("wavelet", WAVELETS)
def test_the_packet_agrees_with_pywavelets(wavelet):
    image = np.pad(RNG.normal(size=(62, 62)), 1, "edge")
    ours = Packet(wavelet, 64, ("",)).transform(image)
    theirs = averaged_split(image, wavelet)
    # PyWavelets' nodes are longer than half the image: ours are one window of them.
    windows = [
        np.s_[first : first + 32, first : first + 32] for first in range(len(theirs["a"]) - 31)
    ]
    assert any(
        all(np.allclose(ours[square(name, 64)], node[window]) for name, node in theirs.items())
        for window in windows
    )


def test_each_level_is_the_same_split_of_its_parent():
    image, split = RNG.normal(size=(64, 64)), Packet("sym4", 32, ("",))
    one, two = (Packet("sym4", 64, splits).transform(image) for splits in [("",), ("", "a", "h")])
    for name in "ah":
        np.testing.assert_allclose(two[square(name, 64)], split.transform(one[square(name, 64)]))


def test_one_edge_does_not_wrap_onto_the_other():
    image = np.zeros((256, 256))
    image[:, :4] = 1
    coarse = Packet.standard("sym4", 256, 5).transform(image)[square("aaaaa", 256)]
    assert np.abs(coarse[:, 0]).min() > 1
    assert not coarse[:, 5:].any()


@pytest.mark.parametrize("wavelet", ["sym4", "db2", "bior2.2"])
def test_a_bump_comes_back_where_it_was(wavelet):
    axis = (np.arange(256) - 127.5) / 100
    bump = np.exp(-((axis - 0.5) ** 2 + (axis[:, None] + 0.3) ** 2) / (2 * 0.15**2))
    packet = Packet.standard(wavelet, 256, 5)
    kept = select(np.zeros((256, 256), int), [], "aaaa", 0)
    back = Synthesis(packet, kept)(packet.transform(bump).ravel()[kept])
    assert np.corrcoef(back.ravel(), bump.ravel())[0, 1] > 0.97
    centre = [np.average(axis, weights=np.sum(back**2, axis=k)) for k in (0, 1)]
    assert centre == pytest.approx([0.5, -0.3], abs=0.01)


def test_the_best_basis_splits_a_detail_only_where_that_pays():
    stripes = np.cos(np.arange(64) * 2.2)[:, None] * np.hanning(64)
    images = stripes + RNG.normal(0, 0.01, (5, 64, 64))
    recipe = TunedRecipe(best_basis=True)
    assert "h" in recipe.packet(images, 2).splits
    dots = np.zeros((5, 64, 64))
    dots[:, 30, 30] = 1
    assert recipe.packet(dots, 2).splits == ("", "a")


def test_isodata_agrees_with_scikit_image():
    values = np.abs(RNG.laplace(size=(5, 4000)))
    for row, ours in zip(values, isodata(values), strict=True):
        assert np.abs(threshold_isodata(row, 20_000, return_all=True) - ours).min() < 0.002


def test_the_most_often_large_details_are_kept_but_never_at_a_border():
    packet = Packet.standard("sym4", 128, 4)
    coefficients = RNG.normal(size=(30, 128, 128))
    coefficients[:, 90, 100] = coefficients[:, 65, 100] = 50
    details = packet.details(lambda side: 4)
    kept = select(count_large(coefficients, details), details, "aaa", 1)
    assert (len(kept), kept[-1]) == (16 * 16 + 1, 90 * 128 + 100)


def test_the_papers_entropy_is_that_of_a_histogram():
    images = RNG.laplace(size=(3, 32, 32))
    expected = [scipy.stats.entropy(np.histogram(image, 256)[0]) for image in images]
    np.testing.assert_allclose(histogram_entropy(images), expected, atol=1e-3)


def test_as_published_every_coefficient_of_a_node_sets_its_threshold():
    packet = Packet.standard("sym4", 128, 1)
    coefficients = np.random.default_rng(1).laplace(size=(6, 128, 128))
    basis, _ = Recipe(coefficients=200).basis(packet, coefficients)
    counts = np.zeros((128, 128), int)
    for part in packet.details(lambda side: 4):
        for sizes in np.abs(coefficients[:, *part]):
            threshold = sizes.mean()
            for _ in range(200):  # Ridler and Calvard's own iteration
                threshold = (sizes[sizes <= threshold].mean() + sizes[sizes > threshold].mean()) / 2
            counts[part] += sizes > threshold
    details = np.setdiff1d(basis.kept, np.arange(128**2).reshape(128, 128)[:64, :64])
    least = np.sort(counts.ravel())[-200]
    assert len(details) == 200 and np.mean(counts.ravel()[details] >= least) > 0.97
