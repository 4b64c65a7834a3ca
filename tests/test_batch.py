import os
import shutil
import time

import joblib
import numpy as np
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.cohort import cache, jobs
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.finder import rough_centre


def test_a_bad_eye_fails_its_own_row():
    def broken(error):
        raise error

    scans = LazyScans(
        [
            Source("named", lambda: broken(ScanError("the file is empty"))),
            Source("good", lambda: synthetic_eye()[0]),
            Source("unforeseen", lambda: broken(IndexError("oops"))),
        ]
    )
    table = onh.measure(scans)
    assert table["status"].to_dict() == {"named": "failed", "good": "ok", "unforeseen": "failed"}
    assert table["reason"].tolist() == ["the file is empty", "", "IndexError: oops"]


def test_results_are_cached_by_content_and_settings(tmp_path):
    path, reads = tmp_path / "seed", []

    def read():
        reads.append(1)
        return synthetic_eye(int(path.read_bytes()))[0]

    def radius(settings):
        return onh.measure(LazyScans([Source("eye", read, (path,), settings)], cache.Cache()))[
            "r0"
        ].item()

    path.write_bytes(b"1")
    first = radius("a")
    assert (radius("a"), len(reads)) == (first, 1)
    assert (radius("b"), len(reads)) == (first, 2)
    path.write_bytes(b"22")
    assert radius("a") != first


def test_a_report_loads_each_scan_once_for_all_its_measures(tmp_path):
    reads = []

    def source(seed):
        def read():
            reads.append(seed)
            return synthetic_eye(seed, loss=0.6 * (seed % 2))[0]

        return Source(str(seed), read, settings=f"{tmp_path} {seed}")

    table = pd.DataFrame({"label": [0, 1] * 15})
    cohort = onh.Cohort(table, LazyScans(map(source, range(30))))
    analysis = onh.Analysis(cohort, folds=3)
    analysis.measure_all()
    assert sorted(set(reads)) == list(range(30)) and len(reads) <= 40  # a sample sets SAS's grid
    reads.clear()
    assert analysis.eyes["rim_area"].notna().all()
    assert analysis.variant_scores("MRA-style", "fixed circle")["score"].notna().all()
    analysis.models["SAS"].fit(cohort.scans, table["label"])
    assert not reads
    with jobs.one_thread():  # as in the pass, so that the eyes are made with the same rounding
        scans = list(cohort.scans)
    pd.testing.assert_frame_equal(onh.measure(cohort), onh.measure(scans))


def test_a_run_that_fails_does_not_stop_another_on_the_same_workers():
    def refuse():
        raise onh.OnhError("too few eyes")

    with joblib.parallel_config(n_jobs=2):
        slow = jobs.run([lambda n=n: time.sleep(0.1) or n for n in range(8)])
        assert next(slow) == 0
        with pytest.raises(onh.OnhError, match="too few eyes"):
            list(jobs.run([refuse] * 8))
        assert list(slow) == list(range(1, 8))


def test_a_report_does_not_depend_on_the_workers(monkeypatch):
    def tables(workers):
        monkeypatch.setenv("ONH_CACHE", "off" + " " * workers)  # a memory of its own
        cohort = onh.load_cohort("demo").select("patient < 'S025'")
        with joblib.parallel_config(n_jobs=workers):
            return onh.analyse(cohort, methods="sas", folds=2, n_boot=20).tables

    alone, shared = tables(1), tables(2)
    assert "sas_topography_score" in alone["scores"] and alone.keys() == shared.keys()
    for name in ("scores", "accuracy"):
        pd.testing.assert_frame_equal(alone[name], shared[name], check_exact=True)


def test_results_do_not_depend_on_the_workers():
    scans = [synthetic_eye(seed)[0] for seed in range(6)]
    with joblib.parallel_config(n_jobs=2):
        shared = onh.measure(scans)
    pd.testing.assert_frame_equal(shared, onh.measure(scans), check_exact=True)
    assert np.isfinite(shared["grT"]).all()


def test_the_cache_keeps_within_its_limit_and_never_serves_a_damaged_result(tmp_path, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    monkeypatch.setattr(cache, "MEMORY_BYTES", 0)
    store = cache.Cache()
    for number in range(100):
        store.put(str(number), bytes(5000))
        files = list(tmp_path.glob("results/*"))
        assert sum(file.stat().st_size for file in files) <= 100_000
        os.utime(max(files, key=os.path.getmtime), (number, number))
    assert store.get("0") is None and store.get("99") == store.get("90") == bytes(5000)
    for file in files:
        file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert store.get("99") is None


def test_large_results_do_not_push_small_older_ones_out_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 1_000_000)
    store = cache.Cache()
    store.put("small", "measures")
    for number in range(50):
        store.put(str(number), bytes(50_000))
        os.utime(tmp_path / "results" / str(number), (100 + number, 100 + number))
        os.utime(tmp_path / "results" / "small", (0, 0))
    assert store.get("0") is None and store.get("small") == "measures"


def test_a_record_that_leaves_the_cache_during_a_pass_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MEMORY_BYTES", 0)
    scans = onh.load_cohort("demo").scans[:3]
    expected = [record.results for record in scans.records(rough_centre)]
    records = scans.records(rough_centre)
    first = next(records)
    shutil.rmtree(tmp_path / "results")
    assert [record.results for record in (first, *records)] == expected


def test_large_results_reach_the_disk_only_if_their_whole_batch_fits(tmp_path, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MEMORY_BYTES", 0)
    store, batches = cache.Cache(), (1, 1500, 10_000)
    for batch in batches:
        store.put(str(batch), bytes(600_000), batch=batch)
    assert [store.get(str(batch)) is not None for batch in batches] == [True, True, False]


@pytest.mark.parametrize("listing", ["files: '{patient}_{eye}.npy'", "table: eyes.csv"])
def test_a_second_run_finds_its_measures_on_the_disk(listing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONH_CACHE", str(tmp_path / "cache"))
    np.save("a_OD.npy", onh.datasets.synthetic_eye()[0].depth)
    (tmp_path / "eyes.csv").write_text("file,eye\na_OD.npy,OD")
    entry = f"{listing}, scan: {{pixel_mm: 0.0227, depth_mm: 1}}"
    (tmp_path / "data_manifest.yaml").write_text(f"cohorts: {{mine: {{{entry}}}}}")
    first = onh.measure(onh.load_cohort("mine"))
    cache._memory.clear()  # as in a new process
    monkeypatch.setattr("onh_toolkit.cohort.measuring.fit_surface", None)
    assert onh.measure(onh.load_cohort("mine"))["r0"].item() == first["r0"].item()


def test_the_cache_can_be_switched_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("ONH_CACHE", "off")
    assert onh.measure(onh.load_cohort("demo").select("patient < 'S004'"))["r0"].notna().all()
    assert not list(tmp_path.iterdir())


def test_the_cache_notices_a_library_upgrade(monkeypatch):
    key = cache.digest("call")
    assert cache.digest("call") == key
    monkeypatch.setattr(cache, "version", lambda name: "99")
    monkeypatch.setattr(cache, "_code_digest", cache._code_digest.__wrapped__)
    assert cache.digest("call") != key


def test_a_volumes_surface_is_found_once_and_recalled_to_the_bit(tmp_path):
    depth = np.arange(22)[:, None, None] - np.linspace(5, 9, 64)
    cube = np.random.default_rng(0).normal(25 + 70 * (depth > 0), 8, (22, 64, 64))
    (path := tmp_path / "cube").write_bytes(cube.tobytes())
    reads = []

    def read():
        reads.append(1)
        return onh.Scan.from_volume(cube, (0.09, 0.08, 0.09), "OS")

    found, recalled = (Source("eye", read, (path,), "").load() for _ in range(2))
    assert (len(reads), repr(recalled), recalled.spacing) == (1, repr(found), found.spacing)
    np.testing.assert_equal(recalled.channels, found.channels)
