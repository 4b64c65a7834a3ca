"""Time and memory on many large images: python benchmarks/scale.py [EYES] [--dask]

Writes synthetic eyes of 384 x 384 to a temporary folder (4.4 GB for the default 10,000). Needs
psutil; --dask needs dask[distributed], and measures on a local cluster too.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy

SCAN = "{modality: synthetic, pixel_mm: 0.0113, depth_mm: 0.0001}"


def write_eye(folder, id, eye):
    scan = eye.scan((384, 384), 384 * 0.0113)
    np.save(folder / f"{id}.npy", np.uint16((scan.depth + 2) * 1e4))
    np.save(folder / f"{id}-light.npy", np.uint8(np.clip(scan.reflectance * 200, 1, 255)))


def write_cohorts(folder, count):
    table, eyes = demo_anatomy(seed=3, people=count)
    table = table[:count].assign(eye="OD")  # a Scan's arrays are in the right-eye frame
    joblib.Parallel(-1)(joblib.delayed(write_eye)(folder, id, eyes[id]) for id in table.index)
    table = table.assign(file=table.index + ".npy", reflectance=table.index + "-light.npy")
    table["label"] = table["label"].map({0: "normal", 1: "glaucoma"})
    lines = ["cohorts:"]
    for name, rows in {"all": table, "tenth": table[: count // 10]}.items():
        rows.to_csv(folder / f"{name}.csv")
        lines.append(f"  {name}: {{table: {name}.csv, scan: {SCAN}}}")
    (folder / "data_manifest.yaml").write_text("\n".join(lines), encoding="utf-8")


PANELS = """
import time, onh_toolkit as onh, onh_widgets
bench = onh_widgets.Workbench(onh.load_cohort("all"))
for title in bench.tabs.options:
    began = time.time()
    panel = bench.tab(title)
    opened, bench.eye = time.time(), bench.state.shuffled[len(title)]
    assert panel.error is None, panel.error
    print(f"  {title}: {opened - began:.1f} s; another eye {time.time() - opened:.2f} s")
"""


def watch(folder, title, *arguments):
    """Run Python on an empty cache; print its time and its peak memory, workers included."""
    environment = os.environ | {"ONH_CACHE": tempfile.mkdtemp(dir=folder)}
    command, began, peak = [sys.executable, *arguments], time.time(), 0
    process = psutil.Popen(command, cwd=folder, env=environment)
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.Error:
            continue
        time.sleep(0.05)
    assert process.returncode == 0
    print(f"{title}: {time.time() - began:.0f} s, {peak / 2**30:.2f} GB", flush=True)


def on_dask(cohort, folder):
    from distributed import Client

    os.environ["ONH_CACHE"] = str(folder / "alone")
    with joblib.parallel_config(n_jobs=1):
        alone = onh.analyse(cohort, folds=3).tables
    os.environ["ONH_CACHE"] = str(folder / "cluster")
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **local), joblib.parallel_config("dask"):
        for name, table in onh.analyse(cohort, folds=3).tables.items():
            pd.testing.assert_frame_equal(table, alone[name], check_exact=True)
    print(f"A Dask cluster gives the same {len(alone)} tables of {len(cohort)} eyes, to the bit.")


if __name__ == "__main__":
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 10_000)
    with tempfile.TemporaryDirectory() as name:
        write_cohorts(folder := Path(name), count)
        for words in (
            "score all --model published --out bayes.csv",
            "analyse tenth",
            "analyse all",
        ):
            watch(folder, f"onh {words}", "-m", "onh_toolkit", *words.split())
        watch(folder, "Every tab of the workbench", "-c", PANELS)
        if "--dask" in sys.argv:
            tenth = onh.load_cohort("tenth", manifest=folder / "data_manifest.yaml")
            on_dask(tenth.select(tenth.table.index[:250]), folder)
