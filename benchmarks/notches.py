"""How true the abnormality map is on synthetic eyes: python benchmarks/notches.py"""

import numpy as np
from scipy import ndimage

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy, synthetic_eye
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.topography import centred_axis
from onh_toolkit.surface.model import mean_params, model_surface

VARIATION = {"x0": 0.06, "y0": 0.06, "zm": 0.15, "r0": 0.07, "a": 0.1, "c": 0.06, "d": 0.05}


def round_cup(seed):
    """A noisy round cup with a notch at any angle on its rim, and the same cup with none."""
    rng, axis = np.random.default_rng(seed), centred_axis(128, 2.9 / 128)
    p = mean_params("normal")
    p |= {name: rng.normal(p[name], sd) for name, sd in VARIATION.items()}
    lumps = ndimage.gaussian_filter(rng.normal(size=(128, 128)), 3)
    depth = model_surface(p, axis, -axis) + 0.02 * lumps / lumps.std()
    at = axis - p["x0"] + 1j * (-axis[:, None] - p["y0"])
    notch = (p["r0"] + 0.2) * np.exp(2j * np.pi * rng.random())
    loss = rng.uniform(0.2, 0.35) * np.exp(-((abs(at - notch) / rng.uniform(0.15, 0.25)) ** 2) / 2)
    eye, side = [("OD", 1), ("OS", -1)][seed % 2]
    return [
        onh.Scan.from_arrays(z[:, ::side], (2.9 / 128,) * 2, eye, "synthetic")
        for z in (depth + loss, depth)
    ]


def irregular_cup(seed):
    """An eye like the demo's, with vessels and a ragged cup, and a notch near a pole."""
    rng = np.random.default_rng(seed)
    notch = rng.normal(rng.choice([70, 290]), 15), rng.uniform(0.15, 0.28), rng.uniform(0.25, 0.4)
    return synthetic_eye(seed, eye=["OD", "OS"][seed % 2], notch=notch)


def trained_on(pair, count):
    scans = [pair(seed)[seed < count] for seed in range(2 * count)]
    return onh.SASClassifier().fit(scans, np.repeat([0, 1], count))


def truth(model, pairs, method="damage"):
    """The share of peaks within 30°, the median correlation, and healthy maps' relative RMS."""
    rows = []
    for pair in pairs:
        if model.score_table(pair)["score"].isna().any():
            rows.append([False, 0, np.nan, np.nan])
            continue
        (scan, whole), (path, healthy) = pair, (model.healthy_reference(s, method) for s in pair)
        loss = resample(scan, scan.depth - whole.depth, path.x[0], path.y[:, 0], 0)[0].ravel()
        found, at = path.abnormality.ravel(), (path.x + 1j * path.y).ravel()
        at -= at.mean()
        near = found.any() and abs(np.angle(at[found.argmax()] / at[loss.argmax()])) < np.pi / 6
        sizes = [np.sqrt(np.mean(each.abnormality**2)) for each in (healthy, path)]
        rows.append([near, np.corrcoef(found, loss)[0, 1] if found.any() else 0, *sizes])
    near, correlation, healthy, damaged = np.transpose(rows)
    return near.mean(), np.median(correlation), np.nanmedian(healthy) / np.nanmedian(damaged)


if __name__ == "__main__":
    demo = onh.load_cohort("demo")
    unseen = [eye for eye in demo_anatomy(1, 400)[1].values() if eye.notch][:100]
    trials = {
        name: (trained_on(pair, 100), [pair(seed) for seed in range(5000, 5100)])
        for name, pair in {"round cups": round_cup, "irregular cups": irregular_cup}.items()
    }
    trials["demo: diffuse loss and a notch"] = (
        onh.SASClassifier().fit(demo, demo.table["label"], demo.table["patient"]),
        [(eye.scan(), eye.undamaged.scan()) for eye in unseen],
    )
    print("synthetic eyes | path | peak within 30° | correlation | healthy size")
    for name, (model, pairs) in trials.items():
        for method in ("damage", "gradient"):
            print(
                name,
                method,
                "{:.0%} | {:.2f} | {:.2f}".format(*truth(model, pairs, method)),
                sep=" | ",
            )
