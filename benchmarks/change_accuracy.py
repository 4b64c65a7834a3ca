"""The test for change, on series SIMULATED from real eyes.

python benchmarks/change_accuracy.py NYU_OCT_FOLDER [EYES] [PART ...]
"""

import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from follow_up_series import Design, simulate

import onh_toolkit as onh
from onh_toolkit.change.frame import Motion
from onh_toolkit.change.series import register_series
from onh_toolkit.change.tca import compare_examinations

USUAL = Design()
STABLE = {
    "six yearly visits": USUAL,
    "uneven visits": Design(years=(0, 0.1, 0.4, 0.6, 1.5, 7)),
    "three scans a day": Design(repeats=3),
    "noise that varies at random, with heavy tails": Design(noise_spread=0.5, heavy_tails=True),
    "noise that trebles over the years": Design(noise_by_visit=(1, 1, 1.3, 1.7, 2.2, 3)),
    "a late last visit, three times as noisy": Design(
        years=(0, 0.5, 1, 1.5, 6), noise_by_visit=(1, 1, 1, 1, 3)
    ),
    "four visits": Design(years=(0, 1, 2, 3)),
    "ten visits, no reflectance": Design(years=tuple(range(10)), reflectance=False),
}
LOSSES = {
    "six yearly visits": (USUAL, (0.05, 0.08, 0.12)),
    "three scans a day": (Design(repeats=3), (0.08,)),
    "a 3 mm field, no reflectance": (Design(grid=(96, 3.0), reflectance=False), (0.08, 0.12)),
    "three times the noise from slope": (Design(growth=3), (0.08, 0.12)),
}
GRIDS = {
    "64 x 64, 6 mm": USUAL,
    "64 x 64, 6 mm, no reflectance": Design(reflectance=False),
    "384 x 384, 4.4 mm": Design(grid=(384, 4.4)),
    "256 x 256, 2.9 mm, no reflectance": Design(grid=(256, 2.9), reflectance=False),
}


def real_eyes(root, count):
    """One eye of each of `count` people, with its disc's centre."""
    cohort = onh.load_cohort("nyu-oct", root)
    eyes = []
    for id in cohort.table.sample(frac=1, random_state=0).drop_duplicates("patient").index:
        try:
            scan = cohort.scan(id)
            eyes.append((scan, complex(*onh.find_centre(scan))))
        except onh.OnhError:
            continue
        if len(eyes) == count:
            break
    return eyes


def detected(eyes, design):
    """A row for each eye's series."""
    rows = []
    for seed, (eye, centre) in enumerate(eyes):
        scans, dates, motions, loss = simulate(eye, centre, design, seed)
        change = onh.detect_change(scans, dates)
        row = {"p": change.p_value, "tca": compare_examinations(change.series).p_value}
        if design.loss:
            planted = loss(Motion(*motions[0]).inverse()(change.x + 1j * change.y))
            core = planted > planted.max() / 2
            row["rate"] = np.nanmean(change.rate[core]) / planted[core].mean() * design.years[-1]
            row["wedge"] = core.sum() * change.series.frame.step**2 < 0.5
        rows.append(row | {"left_out": len(change.left_out) > 0})
    return pd.DataFrame(rows)


def level(eyes):
    print("| stable eyes | flagged | by TCA | with a scan left out |\n|---|---|---|---|")
    for name, design in STABLE.items():
        table = detected(eyes, design)
        shares = [table["p"] < 0.05, table["tca"] < 0.05, table["left_out"]]
        print(f"| {name} |", *(f"{share.mean():.1%} |" for share in shares), flush=True)


def sensitivity(eyes):
    print("| series | loss | flagged | wedges | half rims | by TCA | rate over the truth |")
    print("|---|---|---|---|---|---|---|")
    for name, (design, losses) in LOSSES.items():
        for loss in losses:
            table = detected(eyes, replace(design, loss=loss))
            flagged, wedge = table["p"] < 0.05, table["wedge"]
            shares = [flagged, flagged[wedge], flagged[~wedge], table["tca"] < 0.05]
            print(
                f"| {name} | {1000 * loss:.0f} µm |",
                *(f"{share.mean():.0%} |" for share in shares),
                "{:.2f} ({:.2f} to {:.2f}) |".format(*table["rate"].quantile([0.5, 0.1, 0.9])),
                flush=True,
            )


def registration(eyes):
    print("| grid, with a loss of 120 µm | shift, pixels | turn, degrees |\n|---|---|---|")
    for name, design in GRIDS.items():
        errors = []
        for seed, (eye, centre) in enumerate(eyes[:20]):
            scans, dates, motions, _ = simulate(eye, centre, replace(design, loss=0.12), seed)
            found = register_series(scans, dates).table.iloc[1:]
            for row, motion in zip(found.itertuples(), motions[1:], strict=True):
                true = Motion(*motion).after(Motion(*motions[0]).inverse())
                shift = abs(complex(row.shift_x, row.shift_y) - true.shift) / scans[0].pixel_mm
                errors.append([shift, abs(row.turn - true.turn)])
        typical = np.percentile(errors, [50, 95], axis=0).T
        print(f"| {name} |", *("{:.2f} ({:.2f}) |".format(*each) for each in typical), flush=True)


def strangers(eyes):
    print("| one of four scans is another person's | named alone |\n|---|---|")
    for name in list(GRIDS)[1::2]:
        design, named = replace(GRIDS[name], years=(0, 1, 2, 3)), []
        for seed, (eye, other) in enumerate(pairwise(eyes[:41])):
            scans, dates, *_ = simulate(*eye, design, seed)
            scans[seed % 4] = simulate(*other, replace(design, years=(0,)), seed + 1000)[0][0]
            table = register_series(scans, dates).table
            named.append(np.flatnonzero(table["status"] != "ok").tolist() == [seed % 4])
        print(f"| {name} | {sum(named)} of {len(named)} |", flush=True)


PARTS = {part.__name__: part for part in (level, sensitivity, registration, strangers)}

if __name__ == "__main__":
    chosen = real_eyes(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 150)
    print(f"Series simulated from {len(chosen)} real eyes\n")
    for part in sys.argv[3:] or PARTS:
        PARTS[part](chosen)
        print()
