"""pooch's Zenodo client against a stand-in on loopback. The real record is never asked."""

import functools
import hashlib
import http.server
import json
import threading
import zipfile

import pooch.downloaders
import pytest

import onh_toolkit as onh


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        with zipfile.ZipFile(site / "cubes.zip", "w") as archive:
            for name in ("Normal-000001-2010-01-01-OD", "POAG-000002-2011-02-03-OS"):
                archive.writestr(f"cubes/{name}.npy", b"not read until it is measured")
        checksum = hashlib.md5((site / "cubes.zip").read_bytes()).hexdigest()
        file = {"key": "cubes.zip", "checksum": f"md5:{checksum}"}
        record = {"files": [file | {"links": {"self": f"{address}/cubes.zip"}}]}
        (site / "1481223").write_text(json.dumps(record), "utf-8")
        repository = pooch.downloaders.ZenodoRepository
        monkeypatch.setattr(repository, "base_api_url", address)
        monkeypatch.setattr(
            pooch.downloaders, "doi_to_url", lambda doi, **_: f"https://zenodo.org/{doi[-7:]}"
        )  # only parsed, to choose the client and the record's number
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("ONH_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield site
        server.shutdown()


def test_the_download_shows_licence_and_progress_and_happens_once(zenodo, capsys):
    assert onh.load_cohort("nyu-oct").table["label"].tolist() == [0, 1]
    shown = capsys.readouterr().err
    assert shown.index("CC BY-NC 4.0") < shown.index("100%")
    assert len(onh.load_cohort("nyu-oct")) == 2
    assert capsys.readouterr().err == ""  # the server logs every request there


def test_a_damaged_download_is_refused_and_can_be_tried_again(zenodo):
    whole = (zenodo / "cubes.zip").read_bytes()
    (zenodo / "cubes.zip").write_bytes(whole[:-9])
    with pytest.raises(onh.OnhError, match="could not be downloaded"):
        onh.load_cohort("nyu-oct")
    (zenodo / "cubes.zip").write_bytes(whole)
    assert len(onh.load_cohort("nyu-oct")) == 2


@pytest.mark.parametrize("body", ['{"status": 429, "message": "Too many requests"}', "<html>"])
def test_an_error_in_place_of_the_record_says_what_to_do(zenodo, body):
    (zenodo / "1481223").write_text(body, "utf-8")
    with pytest.raises(onh.OnhError, match=r"could not be downloaded.*fetch it in a browser"):
        onh.load_cohort("nyu-oct")


def test_a_given_root_is_never_replaced_by_a_download(zenodo, tmp_path):
    with pytest.raises(onh.OnhError, match=r"no file in .* fits"):
        onh.load_cohort("nyu-oct", root=tmp_path / "mistyped")
