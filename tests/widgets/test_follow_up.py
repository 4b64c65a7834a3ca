import pytest
from onh_widgets.follow_up import FollowUpPanel

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.datasets import demo_cohort


@pytest.fixture(scope="module")
def followed():
    cohort = Cohort(*demo_cohort(people=4, visits=4), synthetic=True)
    return cohort.select("patient != 'S001' and patient != 'S003'")


def test_the_fastest_eye_opens_and_its_visits_and_points_can_be_chosen(followed, on_show):
    panel = FollowUpPanel(followed)
    assert panel.error is None and panel.change.flagged
    assert followed.table.loc[panel.eye, "true_rate"] > 0
    assert "Visit 4" in panel.picture.spec and "Flagged." in on_show(panel)

    panel.player.move(-1)
    for view in ("reflectance", "difference", "depth"):
        panel.view.value = view
        assert "Visit 3" in panel.picture.spec
    panel.flicker.value = True
    panel.beat.value = 1
    assert "Visit 1" in panel.picture.spec

    panel.map.on_click({"x": 0.5, "y": 0.2})
    depth = panel.change.at(0.5, 0.2)
    assert panel.trend.figure.data[0].y == pytest.approx(1000 * (depth - depth.iloc[0]).to_numpy())

    panel.eye = panel.stepper.ids[-1]
    assert panel.error is None and "3 visits are too few" in on_show(panel)


def test_an_eye_seen_once_is_shown_and_a_masked_eye_is_not(on_show):
    panel = FollowUpPanel(Cohort(*demo_cohort(people=2), synthetic=True))
    assert "only one visit" in on_show(panel) and panel.picture.figure is not None
    panel.state.masked = True
    assert panel.picture.figure is None and "S00" not in on_show(panel)
