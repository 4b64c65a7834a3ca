"""The test for change, on series SIMULATED from real eyes, and on one real pair of scans.

python benchmarks/change_accuracy.py NYU_OCT_FOLDER [EYES] [PART ...]

The part `pair` needs the folder `devices` beside the first. For an earlier version's figures, put
a checkout of it on PYTHONPATH.
"""

import json
import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from follow_up_series import Design, filled, planted_loss, simulate
from PIL import Image
from scipy import ndimage

import onh_toolkit as onh

TUNED_ON = 60  # the settings were chosen on the first people, who are left out here
USUAL, PLAIN = Design(), Design(membrane=False)
SMALL = replace(PLAIN, grid=(96, 3.0), reflectance=False)
CAMERA = Design(drift=0.05, bend=0.045, magnified=0.04)
NUISANCES = {
    "no nuisance": USUAL,
    "drift of SD 50 µm": Design(drift=0.05),
    "bent by 45 µm": Design(bend=0.045),
    "magnified by 4%": Design(magnified=0.04),
    "magnified by 8%": Design(magnified=0.08),
    "magnified by 25%": Design(magnified=0.25),
    "magnified by 40%": Design(magnified=0.4),
    "drift, bend and 4% together": CAMERA,
    "no membrane, bend and 4%": replace(CAMERA, membrane=False, drift=0),
    "a 3 mm field of depth alone, bend and 4%": replace(SMALL, bend=0.045, magnified=0.04),
}
NOISES = {
    "ageing of 2 µm a year": Design(ageing=0.002),
    "the same, a third of the noise": Design(ageing=0.002, smooth=0.004, white=0.006),
    "the same, fifteen visits": Design(ageing=0.002, years=tuple(range(15))),
    "three visits": Design(years=(0, 1, 2)),
    "four visits": Design(years=(0, 1, 2, 3)),
    "noise that trebles over the years": Design(noise_by_visit=(1, 1, 1.3, 1.7, 2.2, 3)),
    "uneven visits, heavy tails": Design(
        years=(0, 0.1, 0.4, 0.6, 1.5, 7), noise_spread=0.5, heavy_tails=True
    ),
}
STEADY = {
    "50 µm": Design(loss=0.05),
    "80 µm": Design(loss=0.08),
    "120 µm": Design(loss=0.12),
    "50 µm, no membrane": replace(PLAIN, loss=0.05),
    "80 µm, no membrane": replace(PLAIN, loss=0.08),
    "120 µm, no membrane": replace(PLAIN, loss=0.12),
    "80 µm, a 3 mm field of depth alone": replace(SMALL, loss=0.08),
}
HARD = {
    "100 µm through drift of SD 50 µm": Design(loss=0.1, drift=0.05),
    "100 µm through drift, bend and 4%": replace(CAMERA, loss=0.1),
    "300 µm, speeding up": replace(CAMERA, loss=0.3, course=(0, 0, 0, 0.1, 0.35, 1)),
    "300 µm in the last two visits": replace(CAMERA, loss=0.3, course=(0, 0, 0, 0, 1, 1)),
    "300 µm in the last visit": replace(CAMERA, loss=0.3, course=(0, 0, 0, 0, 0, 1)),
    "300 µm in the last two of four": replace(
        CAMERA, loss=0.3, years=(0, 1, 2, 3), course=(0, 0, 1, 1)
    ),
    "300 µm in the last of three": replace(CAMERA, loss=0.3, years=(0, 1, 2), course=(0, 0, 1)),
    "an even thinning of 30 µm": Design(thinning=0.03),
}
GRIDS = {
    "64 x 64, 6 mm": CAMERA,
    "256 x 256, 2.9 mm, depth alone": replace(SMALL, grid=(256, 2.9), magnified=0.04),
}


def real_eyes(root, count, skipped=TUNED_ON):
    """Take one eye of each of `count` people, with its disc's centre."""
    cohort, eyes = onh.load_cohort("nyu-oct", root), []
    for id in (
        cohort.table.sample(frac=1, random_state=0).drop_duplicates("patient").index[skipped:]
    ):
        scan = cohort.scan(id)
        if scan.opening is not None and onh.measure([scan])["status"].item() != "failed":
            eyes.append((scan, complex(*scan.opening[:, :2].mean(axis=0))))
        if len(eyes) == count:
            break
    return eyes


def detected(eyes, design, method="permutation"):
    """Make a row for each eye's series. One that is refused whole counts as not flagged."""
    rows = []
    for seed, (eye, centre) in enumerate(eyes):
        scans, dates, motions, loss = simulate(eye, centre, design, seed)
        try:
            change = onh.detect_change(scans, dates, method)
        except onh.OnhError:
            rows.append({"flagged": False, "named": False, "left_out": True})
            continue
        named = change.flagged or change.row.get("last_step", 0) > 0
        row = {"flagged": change.flagged, "named": named, "left_out": len(change.left_out) > 0}
        if design.loss:
            shift, factor = motions[0]
            planted = loss((change.x + 1j * change.y - shift) / factor)
            core = (planted > planted.max() / 2) & np.isfinite(change.rate)
            course = design.course or np.divide(design.years, design.years[-1])
            slope = np.polyfit(design.years, course, 1)[0]
            row["rate"] = change.rate[core].sum() / (slope * planted[core].sum() or np.nan)
        rows.append(row)
    return pd.DataFrame(rows)


def tabulate(eyes, designs, method="permutation"):
    print("| series | flagged | or told to repeat | with a scan left out | rate over the truth |")
    for name, design in designs.items():
        table = detected(eyes, design, method)
        shares = (f"{table[each].mean():.0%} |" for each in ("flagged", "named", "left_out"))
        rates = table["rate"].quantile([0.5, 0.1, 0.9]) if design.loss else None
        rate = "" if rates is None else "{:.2f} ({:.2f} to {:.2f})".format(*rates)
        print(f"| {name} |", *shares, rate, "|", flush=True)


def tca(eyes):
    designs = {"stable": USUAL, "stable, drift, bend and 4%": CAMERA, "120 µm": STEADY["120 µm"]}
    tabulate(eyes, designs, "tca")


def registration(eyes):
    print("| grid, with a loss of 120 µm | shift, pixels | turn, degrees | scale, % |")
    for name, design in GRIDS.items():
        errors = []
        for seed, (eye, centre) in enumerate(eyes[:20]):
            scans, dates, motions, _ = simulate(eye, centre, replace(design, loss=0.12), seed)
            found = onh.detect_change(scans, dates).series.table.iloc[1:]
            for row, (shift, factor) in zip(found.itertuples(), motions[1:], strict=True):
                factor /= motions[0][1]
                missed = abs(complex(row.shift_x, row.shift_y) - shift + factor * motions[0][0])
                turn, scale = row.turn - np.angle(factor, deg=True), row.scale - abs(factor)
                errors.append([missed / scans[0].pixel_mm, abs(turn), 100 * abs(scale)])
        typical = np.nanpercentile(errors, [50, 95], axis=0).T
        print(f"| {name} |", *("{:.2f} ({:.2f}) |".format(*each) for each in typical), flush=True)


def strangers(eyes):
    print("| one of four scans is another person's | named alone |")
    for name, design in GRIDS.items():
        named = []
        for seed, (eye, other) in enumerate(pairwise(eyes[:41])):
            scans, dates, *_ = simulate(*eye, replace(design, years=(0, 1, 2, 3)), seed)
            scans[seed % 4] = simulate(*other, replace(design, years=(0,)), seed + 1000)[0][0]
            left_out = onh.detect_change(scans, dates).left_out
            named.append(left_out.index.tolist() == [str(seed % 4)])
        print(f"| {name} | {sum(named)} of {len(named)} |", flush=True)


def volumes(root):
    """Move and segment each volume anew at each visit, so that the membrane has our own errors."""
    flagged, seconds = [], 0
    for seed, file in enumerate(sorted(root.glob("*OD.npy"))[::12]):
        cube, rng, scans = np.load(file).astype(float), np.random.default_rng(seed), []
        for visit in range(6):
            down, across = rng.normal(0, 1.2, 2)
            again = ndimage.shift(cube, [rng.normal(0, 0.5), down, across], order=1, mode="nearest")
            scan = onh.Scan.from_volume(again + rng.normal(0, 5, cube.shape), (0.09375,) * 3, "OD")
            if not visit:
                centre = 0 if scan.opening is None else complex(*scan.opening[:, :2].mean(axis=0))
            points = scan.x + 1j * scan.y[:, None] - 0.09375 * complex(across, -down)
            loss = 0.012 * visit * planted_loss(points, centre, np.random.default_rng(seed))
            scans.append(replace(scan, depth=scan.depth + loss))
        began = time.process_time()
        flagged.append(onh.detect_change(scans, [f"{2015 + n}-03-25" for n in range(6)]).flagged)
        seconds += time.process_time() - began
    print(f"60 µm found in {sum(flagged)} of {len(flagged)}; {seconds / len(flagged):.2f} s each")


def on_one_grid(scan, count=128, field=4.4):
    axis = (np.arange(count) - (count - 1) / 2) * field / count
    rows, columns = (scan.y[0] + axis) / scan.spacing[1], (axis - scan.x[0]) / scan.spacing[0]
    at = np.meshgrid(rows, columns, indexing="ij")
    holes = ndimage.map_coordinates(np.isnan(scan.depth), at, order=0, mode="nearest")
    depth, bm = (
        np.where(holes, np.nan, ndimage.map_coordinates(filled(each), at, order=1, mode="nearest"))
        for each in (scan.depth, scan.layers["bm"])
    )
    plain = onh.Scan.from_arrays(depth, (field / count,) * 2, "OD", "oct")
    return replace(plain, layers={"bm": bm}, opening=scan.opening)


def pair(devices):
    """Compare the REAL Topcon raster and Spectralis radial scan of one eye."""
    places = json.loads((devices / "radial-scan/locations.json").read_text())[:24]
    spokes = [[(p[end]["x"], -p[end]["y"]) for end in ("start", "end")] for p in places]
    images = [np.array(Image.open(devices / f"radial-scan/OCT-0_{n}.png")) for n in range(24)]
    rows = [[(-3, y), (3, y)] for y in np.linspace(3, -3, 128)]
    layers = dict(np.load(devices / "topcon-surfaces.npz"))
    scans = [
        onh.Scan.from_bscans(images, 0.0057 * np.array(spokes), 0.0038, "OD"),
        onh.Scan.from_bscans(None, rows, 0.0026, "OD", layers=layers),
    ]
    series = onh.detect_change(map(on_one_grid, scans), ["2020-01-01", "2021-01-01"]).series
    apart = 1000 * (series.depth[1] - series.depth[0])[series.beyond_outline > 0]
    print(f"Outside the disc: SD {np.nanstd(apart):.1f} µm, mean {np.nanmean(apart):.1f} µm")


TABLES = {"nuisances": NUISANCES, "noises": NOISES, "steady": STEADY, "hard": HARD}
OTHERS = {part.__name__: part for part in (tca, registration, strangers)}

if __name__ == "__main__":
    root = Path(sys.argv[1])
    chosen = real_eyes(root, int(sys.argv[2]) if len(sys.argv) > 2 else 100)
    print(f"Series simulated from {len(chosen)} real eyes")
    for part in sys.argv[3:] or [*TABLES, *OTHERS, "volumes", "pair"]:
        print(f"\n{part}")
        if part == "pair":
            pair(root.parent / "devices")
        elif part == "volumes":
            volumes(root)
        elif part in TABLES:
            tabulate(chosen, TABLES[part])
        else:
            OTHERS[part](chosen)
