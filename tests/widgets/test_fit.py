from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from onh_widgets import FitPanel

import onh_toolkit as onh
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.errors import ScanError


def traces(plot, kind="heatmap"):
    return [trace for trace in plot.figure.data if trace.type == kind]


def test_every_stage_is_told_on_one_colour_scale(cohort):
    panel, stages, scales = FitPanel(cohort), [], set()
    for frame in range(int(panel.player.slider.max) + 1):
        panel.player.slider.value = frame
        assert panel.error is None and len(panel.caption.value) > 50
        stages.append(panel.stage)
        if panel.stage not in ("raw", "region"):
            scales.add(tuple((each.zmin, each.zmax) for each in traces(panel.pictures)))
    order = ["raw", "parabola", "deepest", "refit", "iteration", "region"]
    assert list(dict.fromkeys(stages)) == order
    assert len(scales) == 1


def test_a_kept_fit_counts_as_manual_until_it_is_undone(cohort):
    panel = FitPanel(cohort)
    assert panel.keep.disabled and panel.undo.disabled
    panel.sliders["r0"].value = 0.35
    assert panel.fit.steps[2].params["r0"] == 0.35 and not cohort.mends
    panel.keep.click()
    assert list(onh.measure(cohort).query("manual").index) == [panel.eye]
    assert "manual" in panel.outcome.value
    panel.undo.click()
    assert not onh.measure(cohort)["manual"].any()


def test_a_fit_that_fails_says_so_and_cannot_be_kept(cohort):
    panel = FitPanel(cohort)
    for name, value in {"x0": 1.3, "y0": 1.3, "r0": 0.05, "zm": 0.0, "s": 0.01}.items():
        panel.sliders[name].value = value
    assert panel.fit.status == "failed" and panel.error is None
    assert "Failed" in panel.outcome.value and panel.fit.reason[1:] in panel.outcome.value
    panel.keep.click()
    assert not cohort.mends


def test_an_outline_is_kept_and_undone_apart_from_the_fit(cohort):
    panel = FitPanel(cohort)
    area = onh.measure_disc([cohort.scan(panel.eye)])["disc_area"].item()
    panel.sliders["r0"].value = 0.35
    panel.keep.click()
    panel.task.value = "Disc outline"
    panel.outline.sliders["width"].value *= 1.1
    panel.outline.keep.click()
    wider = onh.measure_disc([cohort.scan(panel.eye)])["disc_area"].item()
    assert wider == pytest.approx(1.1 * area, rel=0.01)
    panel.outline.undo.click()
    assert list(cohort.mends[panel.eye]) == ["start"]


def test_an_id_that_gives_the_diagnosis_away_is_never_shown(cohort, on_show):
    def unreadable():
        raise ScanError("/scans/POAG-2.npy: the file is empty")

    sources = [cohort.scans.sources[0], Source("", unreadable)]
    table = pd.DataFrame({"label": [1, 1]}, ["POAG-1", "POAG-2"])
    panel = FitPanel(onh.Cohort(table, LazyScans(sources)))
    for id in table.index:
        panel.eye = id
        assert "POAG" not in on_show(panel) and "glaucoma" not in on_show(panel)
    assert "the file is empty" in on_show(panel)
    assert panel.pictures.figure is None
    panel.eye = "POAG-1"
    assert panel.error is None and panel.pictures.figure


@pytest.mark.parametrize("depth", [np.nan, 1.0])
def test_an_empty_or_flat_image_can_be_stepped_through(depth):
    scan = onh.Scan.from_arrays(np.full((64, 64), depth), (0.05, 0.05), "OS")
    panel = FitPanel(onh.Cohort(pd.DataFrame(index=["a"]), [scan]))
    for frame in range(int(panel.player.slider.max) + 1):
        panel.player.slider.value = frame
        for choice in panel.views.menu.options:
            panel.views.menu.value = choice
            assert panel.error is None
    assert panel.fit.reason[1:] in panel.outcome.value
    panel.task.value = "Disc outline"
    assert panel.error is None


def test_every_parameter_and_the_misfit_are_printed_at_each_step(cohort):
    panel = FitPanel(cohort)
    for frame, step in enumerate(panel.fit.steps, 1):
        panel.player.slider.value = frame
        for name, value in {**step.params, "misfit f": step.rms}.items():
            assert f">{name} <b>{value:z.3f}</b>" in panel.values.value


def test_keeping_a_fit_leaves_the_list_in_its_order(cohort):
    panel = FitPanel(cohort)
    panel.order.value = "Worst fits first"
    ids = list(panel.stepper.ids)
    assert ids == list(onh.measure(cohort)["f"].fillna(9).sort_values(ascending=False).index)
    panel.eye = ids[5]
    cohort.mend(ids[5], start={"x0": 1.3, "y0": 1.3, "r0": 0.05, "zm": 0.0, "s": 0.01})
    for button in (panel.stepper.next, panel.stepper.previous, panel.undo, panel.stepper.next):
        button.click()
    assert panel.stepper.ids == ids and panel.eye == ids[6] and not cohort.mends


def test_changes_that_are_not_kept_wait_for_the_user_to_come_back(cohort, on_show):
    panel = FitPanel(cohort)
    id, panel.sliders["r0"].value = panel.eye, 0.35
    panel.stepper.next.click()
    assert panel.start is None and "not kept (1)" in on_show(panel)
    panel.reminder.click()
    assert panel.eye == id and panel.start["r0"] == panel.sliders["r0"].value == 0.35
    panel.revert.click()
    panel.stepper.next.click()
    assert "not kept" not in on_show(panel)


def test_outline_edits_are_undone_one_by_one(cohort):
    panel = FitPanel(cohort)
    panel.task.value = "Disc outline"
    editor, outlines = panel.outline, [panel.outline.points]
    editor.pictures.on_click({"x": 0, "y": 1.2})
    outlines.append(editor.points)
    for width in (1.9, 2.0, 2.1):  # one drag
        editor.sliders["width"].value = width
    assert np.ptp(editor.points[:, 0]) == pytest.approx(2.1)
    for outline in reversed(outlines):
        editor.back.click()
        np.testing.assert_array_equal(editor.points, outline)
    assert editor.back.disabled and not editor.unkept


def test_an_outline_shows_measures_only_if_the_cohort_would_get_them(cohort):
    scan = cohort.scans[1]
    scans = [scan, replace(scan, depth=-scan.depth)]
    both = onh.Cohort(pd.DataFrame(index=["sound", "inverted"]), scans)
    panel = FitPanel(both)
    panel.task.value = "Disc outline"
    for id in both.table.index:
        panel.eye = id
        panel.outline.sliders["width"].value = 2
        panel.outline.keep.click()
        area = onh.measure_disc(both).at[id, "rim_area"]
        assert np.isnan(area) == (id == "inverted") == (id not in both.mends)
        assert (f"{area:.3f}" in panel.outline.table.value) == (id == "sound")


def test_a_click_on_the_en_face_picture_moves_the_b_scan(cohort):
    panel = FitPanel(cohort)
    panel.views.menu.value, viewer = "B-scan", panel.bscan
    for kind in viewer.kind.options:
        viewer.kind.value = kind
        viewer.en_face.on_click({"x": -0.6, "y": 0.8})
        aside = ((complex(-0.6, 0.8) - viewer.cut.origin) / viewer.cut.direction).imag
        assert abs(aside) < 0.02 and viewer.cut.title in viewer.section.spec.replace("\\u00b0", "°")


def test_the_b_scan_shows_the_model_of_the_stage(cohort):
    panel, drawn = FitPanel(cohort), set()
    panel.views.menu.value = "B-scan"
    for frame in (0, 1, 3, len(panel.fit.steps)):
        panel.player.slider.value = frame
        drawn.add(panel.bscan.section.spec)
    assert len(drawn) == 4


def test_a_click_on_a_cup_in_a_mound_keeps_its_radius(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    panel = FitPanel(cohort.select(["Normal-000968-2010-09-20-OS"]))
    x, y = panel.fit.centre
    panel.pictures.on_click({"x": x + 0.03, "y": y - 0.03})
    assert panel.start and 0.1 < panel.fit.params["r0"] < 0.25
