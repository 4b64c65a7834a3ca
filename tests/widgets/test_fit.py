import numpy as np
import pandas as pd
import pytest
from onh_widgets import FitPanel, ModelPanel

import onh_toolkit as onh
from onh_toolkit.errors import ScanError
from onh_toolkit.io.sources import LazyScans, Source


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
        assert panel.error is None
    assert panel.fit.reason[1:] in panel.outcome.value
    panel.task.value = "Disc outline"
    assert panel.error is None


def test_each_preset_scores_as_its_group_with_indices_like_the_papers():
    panel = ModelPanel()
    for group, is_glaucoma in {"glaucoma": True, "normal": False}.items():
        panel.presets[group].click()
        assert (panel.probability > 0.8) if is_glaucoma else (panel.probability < 0.2)
        paper = onh.published.MEASURES.loc[list(panel.indices)]
        gaps = (pd.Series(panel.indices) - paper[f"{group}_mean"]) / paper[f"{group}_sd"]
        assert gaps.abs().max() < 1
    panel.roughness.value = 0
    assert panel.indices["fR"] < 0.01


def test_no_slider_of_the_model_breaks_it_at_either_end():
    panel = ModelPanel()
    for end in ("min", "max"):
        for slider in panel.sliders.values():
            slider.value = getattr(slider, end)
            assert panel.error is None and 0 <= panel.probability <= 1
