"""The packet beside PyWavelets, the GP beside GPy and scikit-learn, and SAS as users call it."""

import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import GPy
import numpy as np
import pywt
from skimage.filters import threshold_isodata
from sklearn.gaussian_process import GaussianProcessClassifier, kernels

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.packet import Packet
from onh_toolkit.sas.selection import isodata


def pywavelets_packet(images):
    """Five levels. Averaging the four shifts first, as here, saves three transforms in four."""
    details = []
    for _ in range(5):
        padded = np.pad(images, [(0, 0), (0, 1), (0, 1)], "edge")
        rows = padded[:, 1:] + padded[:, :-1]
        images, bands = pywt.dwt2((rows[..., 1:] + rows[..., :-1]) / 4, "sym4", "constant")
        details.append(bands)
    return images, details


def four_transforms(images):
    """Five levels, as the paper describes them."""
    for _ in range(5):
        shifted = (np.roll(images, shift, (1, 2)) for shift in [(0, 0), (0, 1), (1, 0), (1, 1)])
        bands = [pywt.dwt2(each, "sym4", "constant") for each in shifted]
        images, *details = np.mean([[low, *high] for low, high in bands], axis=0)
    return images, details


def gpy_training(X, y):
    kernel = GPy.kern.RBF(X.shape[1], ARD=True, lengthscale=np.sqrt(X.shape[1]))
    model = GPy.models.GPClassification(X, y[:, None], kernel)
    model.optimize("scg", max_iters=100)
    return model


def cases():
    warnings.simplefilter("ignore")
    rng, packet = np.random.default_rng(1), Packet.standard("sym4", 256, 5)
    for count in (1, 64):
        images = rng.normal(size=(count, 256, 256)).astype(np.float32)
        ours, peer = partial(packet.transform, images), partial(pywavelets_packet, images)
        yield f"wavelet packet, {count} x 256²", ours, "PyWavelets, shifts averaged first", peer
        peer = partial(four_transforms, images)
        yield f"wavelet packet, {count} x 256²", ours, "PyWavelets at four shifts", peer

    nodes = np.abs(rng.laplace(size=(673, 324))).astype(np.float32)
    one_by_one = partial(np.apply_along_axis, threshold_isodata, 1, nodes)
    yield "isodata, a node of 673 images", partial(isodata, nodes), "scikit-image", one_by_one

    X = rng.normal(size=(416, 22))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 3] + rng.normal(0, 0.7, 416) > 0).astype(int)
    free, gpy = partial(GaussianProcess.fit, X, y, guarded=False), partial(gpy_training, X, y)
    found = gpy().kern  # GPy leaves EP's sites as they were at its start: bring them up to date
    theirs = GaussianProcess.at(X, y, np.array(found.lengthscale), found.variance.item())
    evidence = f"log likelihood {free().log_likelihood:.1f} against {theirs.log_likelihood:.1f}"
    yield f"GP training, 416 x 22 ({evidence})", free, "GPy", gpy
    laplace = GaussianProcessClassifier(1.0 * kernels.RBF(np.full(22, 22**0.5)))
    yield "GP training, 416 x 22", free, "scikit-learn", partial(laplace.fit, X, y)

    eyes = list(demo_anatomy(seed=7, people=320)[1].values())
    scans, labels = [eye.scan((256, 256)) for eye in eyes], [int(eye.loss > 0) for eye in eyes]

    def unseen(rows):
        return [replace(scan) for scan in scans[rows]]  # copies, so that nothing is remembered

    model = onh.SASClassifier()

    def train():
        model.fit(unseen(slice(416)), labels[:416])

    yield "SAS fit, 416 eyes of 256², from images", train, "GPy's training alone", gpy
    yield "SAS scores, 400 eyes", lambda: model.predict_proba(unseen(slice(400))), None, None
    ill = labels.index(1, 416)

    def path(each):
        return each.healthy_reference(unseen(slice(ill, ill + 1))[0]).abnormality

    with tempfile.TemporaryDirectory() as folder:
        onh.save_model(model, file := Path(folder, "sas.npz"))
        yield "load a SAS model and map one eye", lambda: path(onh.load_model(file)), None, None
    yield "each further eye's path and map", partial(path, model), None, None
    search = partial(onh.SASSearch().fit, scans[:200], labels[:200])
    yield "SASSearch, 200 eyes, 30 candidates, 10 folds", search, None, None
