import numpy as np
import pytest
from onh_widgets import ReferencePanel
from onh_widgets.state import State

from onh_toolkit.plots.reference import plot_reference


def test_a_repainted_step_is_the_figure_that_would_be_drawn_afresh(cohort):
    panel = ReferencePanel(cohort)
    for panel.angle.value, panel.player.slider.value in ((90, 2), (90, 3), (45, 3)):
        afresh = plot_reference(panel.path, "depth", panel.step, panel.angle.value, side=190)
        assert panel.pictures.figure.to_json() == afresh.to_json()


def test_it_opens_on_the_eye_itself_and_scrubs_to_the_reference(cohort):
    panel = ReferencePanel(cohort)
    path, last = panel.path, len(panel.path.scores) - 1
    assert panel.step == 0
    assert path.scores[0] == pytest.approx(panel.results.scores("SAS")["score"].max())
    panel.pages.menu.value = "Landscape"
    scales, sizes, places = set(), [], []
    for step in (0, last // 2, last):
        panel.player.slider.value = step
        images = [each for each in panel.pictures.figure.data if each.type == "heatmap"]
        scales.add(tuple((each.zmin, each.zmax) for each in images))
        sizes.append(np.nanmax(np.abs(images[-1].z)))
        assert f'"onh-big">SAS {path.scores[0]:.2f}' in panel.headline.value
        assert f"SAS {path.scores[step]:.2f}" in panel.headline.value
        *_, line, ring = panel.scatter.figure.data
        places.append(ring.x[0] - line.x[step])
    assert len(scales) == 1
    assert sizes[0] > sizes[1] > 1e-6 > sizes[2]
    assert places == pytest.approx([0, 0, 0])

    panel.pictures.on_click({"x": path.x.mean() - 1, "y": path.y.mean()})
    assert panel.angle.value == 0
    assert panel.section.figure.layout.xaxis.title.text == "Nasal ↔ temporal (mm)"
    panel.pages.menu.value, panel.channel.value = "Sectors", "reflectance"
    expected = path.sectors()["reflectance"]
    np.testing.assert_allclose(panel.profile.figure.data[0].y, expected)
    panel.pages.menu.value = "Scores"
    np.testing.assert_array_equal(panel.scores.figure.data[0].y, path.scores)
    panel.method.value = "gradient"
    assert (panel.error, panel.step) == (None, 0)
    assert panel.note.value.startswith("The paper's descent")


def test_a_masked_eye_shows_nothing(cohort, on_show):
    panel = ReferencePanel(State(cohort, masked=True))
    assert panel.path is None
    assert panel.eye not in on_show(panel)
    assert "Diagnosis" not in on_show(panel)
