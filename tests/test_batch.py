import os

import joblib
import numpy as np
import pandas as pd

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import synthetic_eye
from onh_toolkit.errors import ScanError
from onh_toolkit.io import cache
from onh_toolkit.io.sources import LazyScans, Source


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
        return onh.measure(LazyScans([Source("eye", read, (path,), settings)]))["r0"].item()

    path.write_bytes(b"1")
    first = radius("a")
    assert (radius("a"), len(reads)) == (first, 1)
    assert (radius("b"), len(reads)) == (first, 2)
    path.write_bytes(b"22")
    assert radius("a") != first


def test_results_do_not_depend_on_the_workers():
    scans = [synthetic_eye(seed)[0] for seed in range(6)]
    with joblib.parallel_config(n_jobs=2):
        shared = onh.measure(scans)
    pd.testing.assert_frame_equal(shared, onh.measure(scans), check_exact=True)
    assert np.isfinite(shared["grT"]).all()


def test_the_cache_drops_its_oldest_results_and_never_serves_a_damaged_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ONH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 1500)
    old, new, large = (cache.key(name) for name in ("old", "new", "large"))
    for time, key in enumerate([old, new]):
        cache.write(key, bytes(1000))
        os.utime(next(tmp_path.rglob(key)), (time, time))
    cache.write(large, bytes(2**21))
    assert [cache.read(key) is None for key in (old, new, large)] == [True, False, False]
    next(tmp_path.rglob(new)).write_bytes(bytes(1032))
    assert cache.read(new) is None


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
