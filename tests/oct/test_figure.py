from dataclasses import replace

import numpy as np
import pytest

import onh_toolkit as onh
from onh_toolkit.oct.bscans import Cut
from onh_toolkit.plots.bscan import bscan_title, plot_bscan, plot_profiles


@pytest.fixture(scope="module")
def scan(phantom):
    stripes = np.random.default_rng(0).normal(0, 0.05, (64, 1))
    cube = phantom.cube(128, shifts=stripes)[..., ::-1]
    return onh.Scan.from_volume(cube, (6 / 64, 6 / 64, 2 / 128), "OS")


def traces(figure):
    return {trace.name or trace.type: trace for trace in figure.data}


@pytest.mark.parametrize(("kind", "at"), [("row", 0.2), ("column", 0.2), ("radial", 300)])
def test_the_surfaces_lie_on_the_image_in_every_cut(scan, kind, at):
    drawn = traces(plot_bscan(scan, getattr(Cut, kind)(scan, at), onh.fit_surface(scan), False))
    image, ilm = drawn["heatmap"], drawn["ILM"].y

    def brightness(depths):
        columns = np.flatnonzero(np.isfinite(depths))
        return image.z[np.searchsorted(image.y, depths[columns]), columns].mean()

    assert brightness(ilm + 0.02) > 3 * brightness(ilm - 0.04)
    membrane = drawn["Bruch's membrane"].y
    assert brightness(membrane - 0.022) > 1.4 * brightness(membrane + 0.03)
    assert np.ptp(drawn["Opening"].x) == pytest.approx(1.65, abs=0.2)
    assert np.nanmedian(np.abs(drawn["Fitted model"].y - ilm)) < 0.03


def test_the_rim_width_that_is_drawn_is_the_one_measured(scan):
    rim = traces(plot_bscan(scan, Cut.radial(scan, 48.75), en_face=False))["Rim width"]
    drawn = np.hypot(np.diff(rim.x), np.diff(rim.y))[[0, 3]]
    profile = traces(plot_profiles(scan))["Minimum rim width"]
    measured = profile.y[np.isin(profile.x, [48.75, 228.75])] / 1000
    np.testing.assert_allclose(drawn, measured, atol=0.003)


def test_a_left_eye_is_unmirrored_and_the_cut_is_shown_en_face(scan):
    figure = plot_bscan(scan, Cut.row(scan, 1.0))
    assert figure.layout.xaxis2.title.text == "Nasal ↔ temporal (mm)"
    assert figure.layout.xaxis2.range[0] > 0
    np.testing.assert_allclose(traces(figure)["cut"].y, 1.0, atol=0.05)


def test_bscans_are_read_once_and_a_scan_without_any_shows_its_surface(scan):
    reads = []
    lazy = replace(scan, modality="lazy", read_bscans=lambda: reads.append(1) or scan.read_bscans())
    for y in (0, 1):
        plot_bscan(lazy, Cut.row(lazy, y))
    assert reads == [1]
    plain = plot_bscan(onh.Scan.from_arrays(scan.depth, scan.spacing, "OD"), en_face=False)
    assert [trace.name for trace in plain.data if trace.showlegend] == ["ILM"]


def test_a_title_names_only_what_was_found(scan):
    assert bscan_title(scan) == "B-scan, with Bruch's membrane (blue) and its opening (red)"
    assert bscan_title(replace(scan, opening=None)).endswith("(blue); no opening was found")
    bare = replace(scan, opening=None, layers={})
    assert bscan_title(bare) == "B-scan; Bruch's membrane was not found"
    assert bscan_title(replace(bare, read_bscans=None)) == "Cross-section"
