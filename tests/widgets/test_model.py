import numpy as np
import pandas as pd
import pytest
from onh_widgets import ModelPanel, State

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_cohort

BELL = onh.SurfaceModel(
    "bell",
    lambda p, x, y: p["height"] * np.exp(-(x * x + y * y) / p["width"] ** 2) + p["bow"] * x * x,
    [("height", "mm", (0, 2), "zm"), ("width", "mm", (0.1, 2), 0.5), ("bow", "1/mm", (-1, 1), "c")],
)


@pytest.fixture(scope="module")
def eyes():
    return onh.Cohort(*demo_cohort(people=30), synthetic=True)


def test_each_preset_scores_as_its_group_with_indices_like_the_papers():
    panel = ModelPanel()
    for group, is_glaucoma in {"glaucoma": True, "normal": False}.items():
        panel.presets[group].click()
        assert (panel.probability > 0.8) if is_glaucoma else (panel.probability < 0.2)
        paper = onh.published.MEASURES.loc[list(panel.indices)]
        gaps = (pd.Series(panel.indices) - paper[f"{group}_mean"]) / paper[f"{group}_sd"]
        assert gaps.abs().max() < 1
        assert f"Mean {group} eye" in panel.table.value
    panel.roughness.value = 0
    assert panel.indices["fR"] < 0.01
    assert "Your eye" in panel.table.value


@pytest.mark.parametrize("model", ["swindale", "oval", BELL])
def test_no_slider_breaks_the_panel_at_either_end(model):
    panel = ModelPanel(surface_model=model)
    for name, slider in panel.sliders.items():
        for end in (slider.min, slider.max):
            slider.value = end
            assert panel.error is None and 0 <= panel.probability <= 1, name
        if model != "swindale":
            panel.preset("normal")


def test_correlated_parameters_move_together_until_they_are_freed():
    panel = ModelPanel()
    before = panel.params
    panel.sliders["c"].value = 0.0
    assert panel.params["d"] < before["d"] - 0.08 and panel.params["r0"] > before["r0"]
    panel.sliders["r0"].value = 0.3
    assert panel.params["c"] == 0
    panel.linked.value = False
    before = panel.params
    panel.sliders["c"].value = 0.2
    assert panel.params == before | {"c": 0.2}


@pytest.mark.parametrize("linked", [True, False])
@pytest.mark.parametrize("group", ["normal", "glaucoma"])
def test_a_flat_or_hollow_rim_is_not_called_normal(group, linked):
    panel = ModelPanel()
    panel.linked.value = linked
    panel.preset(group)
    for c in (0.0, -0.05, -0.1, -0.15, -0.2):
        panel.sliders["c"].value = c
        assert panel.probability > 0.5, c
    assert "unlike both groups" in panel.score.value


@pytest.mark.parametrize("model", ["swindale", BELL])
def test_the_selected_eye_is_a_preset_with_its_own_measures(eyes, model):
    panel = ModelPanel(eyes, surface_model=model)
    measures = onh.measure(eyes, model=model)
    panel.preset("selected")
    for id in eyes.table.index[:2]:
        panel.eye = id
        assert "Selected eye" in panel.table.value
        shown = pd.Series(panel.params | panel.indices)
        np.testing.assert_allclose(shown, measures.loc[id, shown.index].astype(float), atol=1e-4)
    panel.preset("normal")
    panel.roughness.value = 0.5
    panel.eye = eyes.table.index[5]
    assert panel.roughness.value == 0.5


def test_a_masked_eye_is_no_preset(eyes):
    state = State(eyes)
    panel = ModelPanel(state)
    panel.preset("selected")
    state.masked = True
    assert panel.presets["selected"].disabled and "Mean normal eye" in panel.table.value
