"""Each question has one answer, by whichever route it is asked."""

import ast
import graphlib
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

import onh_toolkit as onh
from onh_toolkit.cohort.jobs import one_thread
from onh_toolkit.datasets import synthetic_eye
from onh_toolkit.surface.model import mean_params, model_surface

ROOT = Path(__file__).parents[1]
ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
ONE_ROW = pd.DataFrame(index=["a"])
TABLE = pd.DataFrame({"patient": list("ABCD"), "label": [0, 1] * 2}, ["e0", "e1", "e2", "e3"])


@pytest.fixture(scope="module")
def scans():
    return [replace(synthetic_eye(n, loss=0.6 * (n % 2))[0], id=f"e{n}") for n in range(4)]


def test_a_kept_outline_reaches_the_gate_that_asked_for_it():
    x = np.linspace(-1.45, 1.45, 128)
    shallow = 0.12 / (1 + np.exp((np.hypot(x, x[:, None]) - 0.5) / 0.1))
    shallow += np.random.default_rng(0).normal(0, 0.002, shallow.shape)
    cohort = onh.Cohort(ONE_ROW, [onh.Scan.from_arrays(shallow, (2.9 / 128,) * 2, "OD", "hrt")])
    assert "`outline`" in onh.measure(cohort)["reason"].item()
    cohort.mend("a", outline=0.85 * RING)
    assert [onh.measure(each)["status"].item() for each in (cohort, cohort.scan("a"))] == ["ok"] * 2


def test_an_analysis_follows_a_correction(scans):
    cohort = onh.Cohort(TABLE, scans)
    analysis = onh.Analysis(cohort, ["bayes"])
    assert analysis.eyes.at["e0", "disc_area"] < 3.5
    cohort.mend("e0", outline=1.1 * RING)
    assert analysis.eyes.at["e0", "disc_area"] == pytest.approx(np.pi * 1.1**2, rel=0.01)


def test_an_analysis_takes_named_arguments_in_any_order():
    table = pd.DataFrame({"rim_area": [1.5, 1.1, 1.6, 0.9, 1.2, 1.3], "label": [0, 1] * 3})
    analysis = onh.Analysis(onh.Cohort(table.set_axis(list("abcdef"))), [], n_boot=9)
    [roc] = analysis.rocs(ids=tuple("abcd"), score="rim_area").values()
    assert roc.summary.at["auc", "estimate"] == 1  # with e and f, it is 8/9


def test_the_cache_tells_apart_scans_that_differ_only_in_a_layers_name():
    x = np.linspace(-2, 2, 81)
    lines, flat = [[(-2, y), (2, y)] for y in x], np.full((81, 81), 0.4)
    light = 1 - 0.6 * (np.hypot(x, x[:, None]) < 0.8)

    def thickness(name):
        layers = {"ilm": flat, name: flat + 0.1}
        scan = onh.Scan.from_bscans(None, lines, 0.004, "OD", layers=layers, reflectance=light)
        return onh.measure_layers(onh.Cohort(ONE_ROW, [scan]))["rnfl"].item()

    assert np.isnan(thickness("bm"))
    assert thickness("rnfl") == pytest.approx(0.1, abs=0.001)


def test_no_part_of_a_scan_can_be_changed(real_data):
    cube = np.load(real_data / "nyu-oct/Normal-000125-2008-11-11-OD.npy")
    scan = replace(onh.Scan.from_volume(cube, (0.09375,) * 3, "OD"), outline=0.8 * RING)
    for array in (scan.depth, scan.outline, scan.opening, scan.layers["bm"], scan.reflectance):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 0
    for mapping in (scan.layers, scan.images):
        with pytest.raises(TypeError):
            mapping["other"] = scan.depth


def test_one_mistyped_id_is_an_error(scans):
    with pytest.raises(onh.OnhError, match="E3"):
        onh.Cohort(TABLE.set_axis(["e1", "e0", "e2", "E3"]), scans)


def test_a_side_cannot_be_edited_in_the_table_alone(scans):
    cohort = onh.Cohort(TABLE, scans)
    cohort.table["eye"] = "OS"
    with pytest.raises(onh.OnhError, match="`eye` was edited to OS for e0"):
        onh.measure(cohort)


@pytest.mark.parametrize("slip", ["pixel_mm: 0.075", "pixel_mm: 0.09375, flip: rows", "eye"])
def test_an_outline_lapses_when_the_frame_that_it_was_drawn_in_is_corrected(
    slip, real_data, tmp_path
):
    shutil.copy(real_data / "nyu-oct/Normal-000125-2008-11-11-OD.npy", tmp_path / "a.npy")

    def load(setting="pixel_mm: 0.09375", eye="OD"):
        (tmp_path / "eyes.csv").write_text(f"id,eye,file\na,{eye},a.npy")
        entry = f"{{table: eyes.csv, scan: {{{setting}, depth_mm: 0.09375}}}}"
        (tmp_path / "m.yaml").write_text(f"cohorts: {{c: {entry}}}")
        return onh.load_cohort("c", manifest=tmp_path / "m.yaml")

    right = onh.measure_layers(load())["mrw"].item()
    wrong = load(eye="OS") if slip == "eye" else load(slip)
    wrong.mend("a", outline=onh.find_outline(wrong.scan("a")))
    assert wrong.mends
    assert onh.measure_layers(load())["mrw"].item() == right
    assert "corrections of a are not used" in load().cautions[-1]


@pytest.mark.parametrize("pixel", [2.9 / 256, 0.0113, 0.01])
def test_as_published_the_gradients_are_between_the_images_own_pixels(pixel):
    x = (np.arange(256) - 127.5) * pixel
    z = model_surface(mean_params("glaucoma"), x, -x)
    z += np.random.default_rng(0).normal(0, 0.01, z.shape)
    scan = onh.Scan.from_arrays(z, (pixel, pixel), "OD", "hrt")
    eye = onh.measure(scan, as_published=True).iloc[0]
    u, v = x - eye["x0"], (-x - eye["y0"])[:, None]
    r = np.hypot(u, v)
    slope = -(u * (np.roll(z, -1, 1) - z) + v * (np.roll(z, 1, 0) - z)) / (r * pixel)
    wall = (r <= eye["r0"] + np.log(9) * eye["s"]) & (slope > 1) & (u < 0)
    assert eye["grT"] == pytest.approx(np.log(slope[wall].sum()), abs=0.005)


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_blocks_that_overlap_in_two_threads_give_blas_its_threads_back(first_to_end, request):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def in_a_new_thread(action, *arguments):  # OpenBLAS may heed one living thread alone
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(action, *arguments).result()

    two = in_a_new_thread(threadpool_limits, 2, "blas")
    request.addfinalizer(lambda: in_a_new_thread(two.restore_original_limits))
    with ThreadPoolExecutor(1) as page, ThreadPoolExecutor(1) as background:
        blocks = [(page, one_thread()), (background, one_thread())]
        for thread, block in blocks:
            thread.submit(block.__enter__).result()
            assert threads() == {1}
        for thread, block in (blocks[first_to_end], blocks[1 - first_to_end]):
            thread.submit(block.__exit__, None, None, None).result()
        assert threads() == {2}
        for thread in (background, page):
            assert thread.submit(one_thread()(threads)).result() == {1}


def test_an_untrained_search_says_so(scans):
    with pytest.raises(NotFittedError):
        onh.SASSearch().score_table(scans)


def test_measuring_adds_no_warnings_filter_of_ours():
    program = (
        "import warnings, joblib, onh_toolkit as onh\n"
        "with joblib.parallel_config(n_jobs=2): onh.measure([onh.datasets.synthetic_eye()[0]])\n"
        "print([each for each in warnings.filters if 'worker' in str(each)])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def modules():
    for top in (ROOT, ROOT / "widgets"):
        for path in top.glob("onh_*/**/*.py"):
            name = ".".join(path.relative_to(top).with_suffix("").parts)
            yield name.removesuffix(".__init__"), ast.parse(path.read_text(encoding="utf-8"))


def test_no_imports_run_in_a_circle():
    trees, imports = dict(modules()), {}
    for name, tree in trees.items():
        imports[name] = {
            full if (full := f"{node.module}.{each.name}") in trees else node.module
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for each in node.names
        }
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= set(trees)


def test_no_class_name_stands_twice():
    nodes = (node for _, tree in modules() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
