import numpy as np
import pandas as pd
import pytest
from onh_widgets import ReferencePanel, ReviewPanel, State, Workbench

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS, by_name


def test_mistakes_come_most_confident_first_with_held_out_evidence(cohort):
    panel, validation = ReviewPanel(cohort), onh.cross_validate(onh.BayesClassifier(), cohort)
    scores = validation.scores.query("label >= 0")
    error = (scores["score"] - scores["label"]).abs().sort_values(ascending=False)
    assert panel.ids == list(error.index[error > 0.5]) and panel.eye == panel.ids[0]
    panel.stepper.next.click()
    assert panel.eye == panel.ids[1] and panel.error is None
    evidence, score = panel.evidence, scores.at[panel.eye, "score"]
    assert sum(evidence.shares.figure.data[0].x) == pytest.approx(np.log(score / (1 - score)))
    assert all(plot.figure for plot in (evidence.fit, evidence.map, evidence.grades))
    similar = evidence.others.query("role == 'Similar'")
    assert list(similar["diagnosis"]) == ["normal"] * 2 + ["glaucoma"] * 2
    assert scores.at[panel.eye, "patient"] not in set(scores["patient"][similar.index])


def test_the_queue_goes_on_after_a_look_at_another_eye(cohort):
    panel = ReviewPanel(cohort)
    panel.stepper.next.click()
    panel.stepper.search.value = next(
        id for id in cohort.table.index if id not in panel.ids
    ).lower()
    assert panel.eye not in panel.ids
    panel.stepper.next.click()
    assert panel.eye == panel.ids[2]
    panel.stepper.search.value = "nobody"
    assert "no eye 'nobody'" in str(panel.error) and panel.evidence.images.figure


@pytest.mark.parametrize("method", METHODS)
def test_any_method_can_be_reviewed(cohort, method):
    panel = ReviewPanel(cohort)
    panel.score.value = title = by_name(method).title
    assert panel.error is None and title in panel.headline.value and panel.eye in panel.ids
    assert bool(panel.evidence.shares.figure) == hasattr(by_name(method), "explain")
    assert len(panel.evidence.others) >= 4


def test_a_masked_eye_is_hidden_in_every_tab_until_its_verdict(cohort, on_show):
    bench = Workbench(cohort)
    review = bench.tab("Review")
    seen = review.eye
    review.masked.value = True
    id, score = review.eye, review.results.scores("Bayes classifier").at[review.eye, "score"]
    assert id != seen and "false positive" not in dict(review.queue.options).values()
    for secret in (id, f"<b>{score:.3f}", "Diagnosis", "False", "Similar", "MRA-style:", "SAS 0"):
        assert secret not in on_show(review)
    assert "masked" in str(bench.tab("Healthy reference").error)
    assert "selected" not in bench.tab("Cohort").groups.spec
    bench.tab("Review").record(id, "unsure")
    assert id in on_show(review) and f"<b>{score:.3f}" in on_show(review)
    assert review.notes.of(id)["masked"] and bench.tab("Healthy reference").error is None
    bench.tab("Review").record(id, "normal")
    assert not review.notes.of(id)["masked"]


def test_scrubbing_follows_the_path_on_fixed_scales(cohort):
    panel = ReferencePanel(cohort)
    model = onh.cross_validate(onh.SASClassifier(), cohort).model_for(panel.eye)
    path = model.healthy_reference(cohort.scan(panel.eye))
    np.testing.assert_allclose(panel.path.scores, path.scores)
    scales, sizes = set(), []
    for step in (0, len(path.scores) // 2, len(path.scores) - 1):
        panel.player.slider.value = step
        images = [each for each in panel.pictures.figure.data if each.type == "heatmap"]
        scales.add(tuple((each.zmin, each.zmax) for each in images))
        sizes.append(np.nanmax(np.abs(images[-1].z)))
        assert f"SAS {path.scores[step]:.2f}" in panel.headline.value
        assert panel.scatter.figure.data[-1].x[0] == pytest.approx(path.features[step, 0])
    assert len(scales) == 1 and sizes[0] < 1e-6 < sizes[1] < sizes[2]
    panel.method.value = "gradient"
    assert panel.error is None


def test_panels_that_share_a_state_move_together(cohort):
    state = State(cohort)
    review, reference = ReviewPanel(state), ReferencePanel(state)
    review.stepper.next.click()
    assert reference.scan.id == review.eye == review.ids[1]


def broken_views(cohort):
    """The panels that failed, and the views that gave way to a sentence."""
    bench, broken = Workbench(cohort), set()
    for title in bench.tabs.options:
        panel = bench.tab(title)
        assert panel.error is None or isinstance(panel.error, onh.OnhError), title
        views = vars(getattr(panel, "evidence", panel)).items()
        lost = {name for name, view in views if getattr(view, "message", "")}
        broken |= {title} if panel.error else lost
    return broken


def test_a_cohort_loses_only_the_views_that_need_what_it_lacks(cohort):
    table, scans, notes = cohort.table, cohort.scans, cohort.notes
    dark = [onh.Scan(s.depth, s.spacing, s.eye, s.modality, outline=s.outline) for s in scans]
    assert broken_views(onh.Cohort(table.drop(columns="age"), dark, notes=notes)) == {"ages"}
    unlabelled = onh.Cohort(table.drop(columns="label"), scans, notes=notes)
    assert broken_views(unlabelled) == {
        *["ROC", "Healthy reference"],
        *["effects", "ages", "shares", "grades", "map"],
    }
    measures = onh.measure(cohort)[["c", "r0", "zm"]].add_prefix("own_")
    no_images = onh.Cohort(pd.concat([table, measures], axis=1), notes=notes)
    assert broken_views(no_images) - {"shares"} == {"Fit", "Healthy reference"}


def test_the_real_hrt_table_opens(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = onh.load_cohort("glaucoma-m", root=real_data)
    assert broken_views(cohort) - {"shares"} == {"Fit", "Healthy reference", "ages"}


def test_a_mend_made_elsewhere_reaches_the_scores(cohort):
    panel = ReviewPanel(cohort)
    id, sas = panel.ids[1], panel.results.validation("SAS")
    before = panel.results.scores("Bayes classifier").at[id, "score"]
    cohort.mend(id, start={"x0": 1.3, "y0": 1.3, "r0": 0.05, "zm": 0.0, "s": 0.01})
    panel.stepper.next.click()
    assert panel.eye == id and f"{before:.3f}" not in panel.headline.value
    assert panel.results.validation("SAS") is sas
    cohort.mend(id, outline=cohort.scan(id).outline * 1.1)
    panel.stepper.previous.click()
    assert panel.results.validation("SAS") is not sas
