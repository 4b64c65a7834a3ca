"""Reading volumes and tracing layers. The peer traces one layer, a B-scan at a time."""

from functools import partial

import numpy as np
from skimage.graph import shortest_path

import onh_toolkit as onh
from onh_toolkit.oct.layers import trace_membrane
from onh_toolkit.oct.tissue import Tissue


def made_up_cube(samples, side):
    x = np.linspace(-3, 3, side, dtype="f4")
    away = np.hypot(x, x[:, None])
    ilm = 0.65 + 0.05 * x + 0.6 / (1 + np.exp((away - 0.5) / 0.1))
    cube, rng = np.empty((samples, side, side), "u1"), np.random.default_rng(0)
    for level, z in enumerate(np.arange(samples) * 2 / samples):
        under = z - 0.95 - 0.05 * x
        retina = np.select([z < ilm + 0.1, under < -0.03, under < 0], [105, 60, 125], 40)
        mean = np.select([z < ilm, away > 0.85, z < ilm + 0.3], [26, retina, 80], 30)
        cube[level] = rng.normal(mean, 12).clip(0, 255)
    return cube, ilm


def all_measures(cube):
    samples, side, _ = cube.shape
    scan = onh.Scan.from_volume(cube, (6 / side, 6 / side, 2 / samples), "OD")
    return [step(scan, False) for step in (onh.measure_layers, onh.measure, onh.measure_disc)]


def graph_search(signal):
    cost = np.gradient(signal, axis=0)
    return [shortest_path(bscan - bscan.min(), reach=3) for bscan in cost.swapaxes(0, 1)]


def cases():
    for samples, side in [(22, 64), (128, 64), (1024, 200)]:
        cube, ilm = made_up_cube(samples, side)
        name = f"cube to all measures, {samples} x {side} x {side}"
        yield name, partial(all_measures, cube), None, None
    tissue = Tissue.of(cube, 2 / samples)
    ours, peer = (
        partial(trace_membrane, tissue, ilm, 6 / side),
        partial(graph_search, tissue.signal),
    )
    yield "Bruch's membrane in 200 B-scans", ours, "scikit-image", peer
