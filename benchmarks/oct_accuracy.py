"""The figures in docs/oct.md: python benchmarks/oct_accuracy.py NYU_OCT_FOLDER DEVICES_FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import zoom

import onh_toolkit as onh

MM = 0.09375
SHOWN = ["mrw", "bmo_area", "retina", "rnfl", "quality"]


def cohort_figures(cohort):
    eyes = cohort.table.join(onh.measure_layers(cohort))
    print(
        eyes.groupby(["status", "cause"]).size(),
        eyes.groupby("label")[SHOWN].median().round(3),
        sep="\n",
    )
    for name in ("mrw", "retina", "quality"):
        known = eyes.dropna(subset=name)
        fellows = known.pivot(index="patient", columns="eye", values=name).corr().iat[0, 1]
        roc = onh.roc_analysis(known["label"], -known[name], known["patient"])
        print(f"{name}: {len(known)} eyes, fellow eyes {fellows:.2f}, {roc}")
    apart = eyes.pivot(index="patient", columns="eye", values="bmo_area").diff(axis=1).stack().abs()
    print(
        "fellow openings over 0.5 and 1 mm² apart:",
        *(np.mean(apart.dropna() > mm) for mm in (0.5, 1)),
    )


def exports(folder):
    """The mean change in µm when a fifth of the eyes are exported in another way."""
    paths = sorted(folder.glob("*.npy"))[::5]

    def measures(change, dz):
        scans = [onh.Scan.from_volume(change(np.load(p)), (MM, MM, dz), p.stem[-2:]) for p in paths]
        return 1000 * onh.measure_layers(scans)[["mrw", "retina"]]

    usual = measures(np.asarray, MM)
    for name, export in {
        "squared": (lambda cube: np.round(cube**2.0 / 255), MM),
        "linear": (lambda cube: np.exp(cube / 30), MM),
        "square root": (lambda cube: cube**0.5, MM),
        "interpolated": (lambda cube: zoom(cube, (127 / 22, 1, 1), order=1), MM / 6),
    }.items():
        print(name, (measures(*export) - usual).mean().round(1).to_dict())


def slips(folder):
    """The causes that a fifth of the eyes get after each slip."""
    rng, paths = np.random.default_rng(0), sorted(folder.glob("*.npy"))[::5]
    changes = {
        "upside down": (lambda cube: cube[::-1], MM),
        "depth halved": (np.asarray, MM / 2),
        "depth doubled": (np.asarray, MM * 2),
    }
    for sd in (15, 20, 30):
        changes[f"noise {sd}"] = (lambda cube, sd=sd: rng.normal(cube, sd).clip(0, 255), MM)
    for name, (change, dz) in changes.items():
        scans = [onh.Scan.from_volume(change(np.load(p)), (MM, MM, dz), p.stem[-2:]) for p in paths]
        failed = onh.measure_layers(scans).query("status == 'failed'")
        print(f"{name}, {len(paths)} eyes:", failed["cause"].value_counts().to_dict())


def cirrus(folder):
    """Median errors in µm against the masks, and the ILM's bias with every 48th sample kept."""
    for path in sorted(folder.glob("*-layers.png")):
        mask = np.array(Image.open(path).convert("L"))
        image = np.array(Image.open(str(path).replace("-layers", "")).convert("L"))
        top = (mask != 240).argmax(axis=0) - 0.5
        truth = (
            np.array([top, top + (mask == 0).sum(axis=0), top + (mask != 240).sum(axis=0)]) / 512
        )
        scan = onh.Scan.from_volume(np.repeat(image[:, None], 8, 1), (0.03, 0.2, 1 / 512), "OD")
        found = np.array([scan.depth, scan.layers["rnfl"], scan.layers["bm"]])[:, 4]
        errors = 1000 * np.median(np.abs(found - truth), axis=1)
        phases = np.arange(48) * 19 % 48
        cube = np.stack([image[phase::48][:21, ::3] for phase in phases], axis=1)
        coarse = onh.Scan.from_volume(cube, (0.09, MM, MM), "OD").depth
        bias = 1000 * np.nanmean(coarse + phases.mean() / 512 - truth[0, ::3])
        print(path.stem, "ILM, RNFL, BM:", errors.round(1), f"coarse ILM: {bias:.0f}")


def radial(folder):
    """The real radial scan, and cubes resampled from it with a Cirrus's contrast and speckle."""
    places = json.loads((folder / "locations.json").read_text())[:24]
    lines = [[(p[end]["x"], -p[end]["y"]) for end in ("start", "end")] for p in places]
    images = [np.array(Image.open(folder / f"OCT-0_{n}.png")) for n in range(24)]
    scans = [onh.Scan.from_bscans(images, 0.0057 * np.array(lines), 0.0038, "OD", id="radial")]
    rng = np.random.default_rng(0)
    for samples, side in [(1024, 200), (128, 64), (22, 64)]:
        x = (np.arange(side) - (side - 1) / 2) * 6 / side
        points = (x - 1j * x[:, None]).ravel()
        _, image = scans[0].read_bscans().section(np.sign(points) * np.minimum(abs(points), 2.1))
        rows = np.clip((np.arange(samples) * 2 / samples - 0.3) / 0.0038, 0, 495).astype(int)
        mean = 26 + 85 * (np.fmax(image[rows] - 20, 0) / 180) ** 1.4
        cube = rng.normal(mean, 9 + 0.1 * mean).clip(0, 255).reshape(samples, side, side)
        spacing = (6 / side, 6 / side, 2 / samples)
        scans.append(onh.Scan.from_volume(cube.astype("u1"), spacing, "OD", id=f"{samples} deep"))
    print(onh.measure_layers(scans)[SHOWN].round(3))


if __name__ == "__main__":
    pd.options.display.width = 200
    nyu, devices = map(Path, sys.argv[1:])
    cirrus(devices / "cirrus-bscans")
    radial(devices / "radial-scan")
    cohort_figures(onh.load_cohort("nyu-oct", root=nyu))
    exports(nyu)
    slips(nyu)
