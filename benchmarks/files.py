"""Loading cohorts and scans, and starting the command."""

import atexit
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import onh_toolkit as onh

MANIFEST = "cohorts: {{study: {{table: {}, scan: {{pixel_mm: 0.0075, depth_mm: 0.001}}}}}}"


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def cases():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    plain = python("-c", "import numpy, pandas")
    yield "import onh_toolkit", python("-c", "import onh_toolkit"), "import numpy, pandas", plain
    yield "onh --help", python("-m", "onh_toolkit", "--help"), "import numpy, pandas", plain

    microns = 1000 * onh.datasets.synthetic_eye(shape=(384, 384))[0].depth
    np.save(folder / "eye.npy", microns)
    np.savetxt(folder / "eye.txt", microns, "%.1f")
    for name in ("eye.npy", "eye.txt"):
        read = partial(onh.read_scan, folder / name, "OD", pixel_mm=0.0075, depth_mm=0.001)
        peer = np.load if name.endswith("npy") else np.loadtxt
        yield f"read_scan, {name}, 384 x 384", read, peer.__name__, partial(peer, folder / name)

    for count in (100, 10_000):
        rows = (f"{row};eye.npy;R;{row // 2};normal;{row % 90},5" for row in range(count))
        table = "\n".join(["id;file;eye;patient;label;age", *rows])
        (folder / f"{count}.csv").write_text(table, "utf-8")
        (manifest := folder / f"{count}.yaml").write_text(MANIFEST.format(f"{count}.csv"), "utf-8")
        load = partial(onh.load_cohort, "study", manifest=manifest)
        cells_only = partial(pd.read_csv, folder / f"{count}.csv", sep=";", decimal=",")
        yield f"load_cohort, {count:,} eyes", load, "read_csv, which checks nothing", cells_only
