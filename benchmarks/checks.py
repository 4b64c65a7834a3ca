"""What the gate refuses, and what it lets through, on real eyes.

python benchmarks/checks.py FOLDER_OF_NYU_CUBES
"""

import sys
import time
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import onh_toolkit as onh
from onh_toolkit.errors import ModelError, attempt
from onh_toolkit.eye.status import Outcome
from onh_toolkit.gate.device import Device, SettingError
from onh_toolkit.gate.image import DOUBT_CAUSE, screen_scan

VOXEL = 0.09375
SIZES, DRAWS = (12, 20, 60), 100
OTHER_SIDE = {"OD": "OS", "OS": "OD"}
rng = np.random.default_rng(0)


def volume(cube, side, pixel=VOXEL, depth=VOXEL):
    return onh.Scan.from_volume(cube, (pixel, pixel, depth), side)


def depth_map(depth, side, pixel=VOXEL):
    return onh.Scan.from_arrays(depth, (pixel, pixel), side, "oct")


# Each slip: the words that name its setting, and the eye from its cube, depth map and side.
SLIPS = {
    "rows and columns swapped": ("`axes`", lambda c, z, s: volume(c.transpose(0, 2, 1), s)),
    "every side swapped": ("`eye`", lambda c, z, s: volume(c, OTHER_SIDE[s])),
    "every row says OD": ("`eye`", lambda c, z, s: volume(c, "OD")),
    "map, every row says OD": ("`eye`", lambda c, z, s: depth_map(z, "OD")),
    "volume, rows a third too far apart": (
        "`pixel_x_mm`",
        lambda c, z, s: onh.Scan.from_volume(c, (VOXEL, 1.33 * VOXEL, VOXEL), s),
    ),
    "map, rows a third too far apart": (
        "`pixel_x_mm`",
        lambda c, z, s: onh.Scan.from_arrays(z, (VOXEL, 1.33 * VOXEL), s, "oct"),
    ),
    "left eyes mirrored": ("`eye`", lambda c, z, s: depth_map(z[:, ::-1] if s == "OS" else z, s)),
    "rows reversed": ("`flip: rows`", lambda c, z, s: depth_map(z[::-1], s)),
    "volume upside down": ("`flip`", lambda c, z, s: volume(c[::-1], s)),
    "volume, depth_mm halved": ("`depth_mm`", lambda c, z, s: volume(c, s, depth=VOXEL / 2)),
    "volume, pixel_mm x 1.5": ("`pixel_mm`", lambda c, z, s: volume(c, s, 1.5 * VOXEL)),
    "map, heights as depths": ("`depth_mm`", lambda c, z, s: depth_map(-z, s)),
    "map, grey levels as µm": ("`depth_mm`", lambda c, z, s: depth_map(np.rint(z * 123) / 1000, s)),
    "map, depth_mm halved": ("`depth_mm`", lambda c, z, s: depth_map(z / 2, s)),
    "map, pixel_mm x 1.5": ("`pixel_mm`", lambda c, z, s: depth_map(z, s, 1.5 * VOXEL)),
}


def screened(scans):
    return pd.DataFrame((s if isinstance(s, Outcome) else screen_scan(s)).row for s in scans)


def verdict(device, rows):
    """Why no eye of the batch is scored, or ''."""
    try:
        device.require_settings(rows)
    except SettingError as error:
        return str(error)
    return rows["reason"].mode()[0] if rows["status"].ne("ok").all() else ""


def batches(title, rows, devices, words=""):
    """The percentage of random batches that are refused, and the number blamed wrongly."""
    cells, blamed = [], 0
    for device in devices:
        for size in SIZES:
            draws = (rows.sample(min(size, len(rows)), random_state=rng) for _ in range(DRAWS))
            said = [text for text in (verdict(device, each) for each in draws) if text]
            cells.append(f"{100 * len(said) / DRAWS:4.0f}")
            blamed += sum(words not in text for text in said)
    print(f"{title:36}", *cells, f"  {blamed} name another setting" if blamed else "", flush=True)


def noise(training, cubes):
    models = [onh.BayesClassifier(), onh.MRAClassifier(), onh.SASClassifier()]
    for model in models:
        model.fit(model.inputs(training), training.table["label"], training.table["patient"])
    calls = {}
    for sd in (0, 15, 20, 30):
        noisy = ((np.clip(c + rng.normal(0, sd, c.shape), 0, 255), side) for c, side in cubes)
        scans = [volume(cube.round().astype(np.uint8), side) for cube, side in noisy]
        cohort = onh.Cohort(pd.DataFrame({"patient": range(len(scans))}), scans)
        for model in models:
            try:
                now = model.predict(model.inputs(cohort))
            except ModelError:
                now = np.full(len(scans), -1)
            before = calls.setdefault(model.title, now)
            changed = Counter(now[(now >= 0) & (before >= 0) & (now != before)].tolist())
            print(
                f"SD {sd:2} {model.title:12} {np.sum(now >= 0)} of {len(now)} scored; "
                f"{changed[0]} turn normal, {changed[1]} turn glaucoma"
            )


def main(root):
    cohort = onh.load_cohort("nyu-oct", root=root)
    scans, labels = list(cohort.scans), cohort.table["label"].to_numpy()
    start = time.process_time()
    rows = screened(scans)
    middle = time.process_time()
    steepness = onh.measure(scans, progress=False)["gr"].rank(pct=True).to_numpy()
    share = (middle - start) / (time.process_time() - middle)
    print(f"{rows['modality'].count()} of {len(rows)} real eyes pass, in {share:.0%} of `measure`")

    learnt = cohort.table["patient"].map(lambda id: zlib.crc32(id.encode()) % 2 == 0).to_numpy()
    devices = Device(), Device.of(rows, labels, learnt)
    print(f"Batches of {SIZES} refused (%), by anatomy and then by a model of other people")
    maps = [(scan.depth[:, :: 1 if scan.eye == "OD" else -1], scan.eye) for scan in scans]
    for kind, sound in {"volumes": rows, "maps": screened(depth_map(*m) for m in maps)}.items():
        print(f"sound {kind} named as mirrored:", sound[DOUBT_CAUSE].eq("orientation").sum())
        clinics = {
            "mixed": ~learnt,
            "healthy": ~learnt & (labels == 0),
            "advanced": ~learnt & (labels == 1) & (steepness > 0.75),
            "flattest": ~learnt & (steepness < 0.15),
        }
        for name, among in clinics.items():
            batches(f"sound {kind}, {name}", sound[among], devices)
    others = np.flatnonzero(~learnt)[::2]
    cubes = [(np.load(root / f"{cohort.table.index[n]}.npy"), scans[n].eye) for n in others]
    for title, (words, make) in SLIPS.items():
        slipped = (attempt(make, c, *maps[n]) for (c, _), n in zip(cubes, others, strict=True))
        batches(title, found := screened(slipped), devices, words)
        if "side" in title or "mirrored" in title:
            print(f"  named singly: {found[DOUBT_CAUSE].eq('orientation').sum()} of {len(found)}")

    single = {
        "corners": [depth_map(maps[n][0][-24:, :24], "OD") for n in others],
        "brightness as depth": [depth_map(scans[n].images["slab_270"] * 0.8, "OD") for n in others],
        "inverted": [depth_map(-maps[n][0], "OD") for n in others],
    }
    for title, images in single.items():
        print(f"{title}:", screened(images)["status"].ne("ok").sum(), "of", len(images), "refused")
    noise(cohort.select(learnt), cubes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
