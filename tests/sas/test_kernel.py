import numpy as np
from sklearn import decomposition

from onh_toolkit.sas.kernel import PCA, KernelPCA

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(240, 3)) * (1, 0.7, 0.4) @ RNG.normal(size=(3, 300)) / 20
TRAIN, NEW = POINTS[:200], POINTS[200:]


def test_both_analyses_agree_with_scikit_learn():
    peers = [
        (KernelPCA.fit(TRAIN, 2.0, 6), decomposition.KernelPCA(6, kernel="rbf", gamma=1 / 8)),
        (PCA.fit(TRAIN, 9, 0.8), decomposition.PCA(0.8, svd_solver="full")),
    ]
    for ours, peer in peers:
        expected = np.abs(peer.fit(TRAIN).transform(NEW))
        np.testing.assert_allclose(np.abs(ours.transform(NEW)), expected, atol=1e-7)


def test_the_order_of_the_eyes_changes_no_sign():
    one, other = (KernelPCA.fit(points, 2.0, 6).transform(NEW) for points in (TRAIN, TRAIN[::-1]))
    np.testing.assert_allclose(one, other, atol=1e-8)


def test_the_pre_image_finds_the_point():
    kernel = KernelPCA.fit(TRAIN, 2.0, 20)
    back = np.array([kernel.pre_image(each) for each in kernel.transform(NEW)])
    assert np.median(np.linalg.norm(back - NEW, axis=1) / np.linalg.norm(NEW, axis=1)) < 0.02
