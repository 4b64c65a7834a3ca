"""SAS's verdicts on real volumes with added noise: python benchmarks/sas_noise.py NYU_OCT_FOLDER

The model learns from the clean scans of two people in three, and scores the others.
"""

import sys
from pathlib import Path

import numpy as np

import onh_toolkit as onh

VOXEL_MM = (0.09375,) * 3


def noisy(file, side, sd, rng):
    cube = np.load(file)
    cube = np.clip(np.round(cube + rng.normal(0, sd, cube.shape)), 0, 255).astype(np.uint8)
    return onh.Scan.from_volume(cube, VOXEL_MM, side)


def scores(model, scans):
    """One eye at a time, since the gate refuses as a whole a batch that mostly fails."""
    return np.array([model.predict_proba([scan])[0, 1] for scan in scans])


if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    table, rng = cohort.table, np.random.default_rng(0)
    held = np.unique(table["patient"], return_inverse=True)[1] % 3 == 0
    model = onh.SASClassifier()
    model.fit(cohort.scans[~held], table["label"][~held], table["patient"][~held])
    clean = model.predict_proba(cohort.scans[held])[:, 1]
    print(f"| added SD | of {held.sum()} eyes, scored | verdicts changed | of those, to healthy |")
    for sd in (10, 15, 20):
        sides = table["eye"][held].items()
        after = scores(
            model, (noisy(Path(sys.argv[1], f"{id}.npy"), s, sd, rng) for id, s in sides)
        )
        both = np.isfinite(clean + after)
        changed = both & ((clean > 0.5) != (after > 0.5))
        share, healthier = changed.sum() / max(both.sum(), 1), np.sum(after[changed] < 0.5)
        print(f"| {sd} | {both.sum()} | {changed.sum()} ({share:.1%}) | {healthier} |", flush=True)
