import io

import numpy as np
import pandas as pd
import pytest
from onh_widgets import ReferencePanel, ReviewNotes, ReviewPanel, State, Workbench

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS, NEED_OCT, by_name


def test_mistakes_come_most_confident_first_with_held_out_evidence(cohort):
    panel, validation = ReviewPanel(cohort), onh.cross_validate(onh.BayesClassifier(), cohort)
    scores = validation.scores.query("label >= 0")
    error = (scores["score"] - scores["label"]).abs().sort_values(ascending=False)
    assert panel.ids == list(error.index[error > 0.5]) and panel.eye == panel.ids[0]
    panel.stepper.next.click()
    assert panel.eye == panel.ids[1] and panel.error is None
    evidence, score = panel.evidence, scores.at[panel.eye, "score"]
    assert sum(evidence.shares.figure.data[0].x) == pytest.approx(np.log(score / (1 - score)))
    for choice in ("Reflectance", "Fit", "Abnormality", "Sectors"):
        evidence.menu.value = choice
        assert evidence.picture.figure
    assert "✗</b> outside" in evidence.caption.value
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
    assert "no eye 'nobody'" in str(panel.error) and panel.evidence.picture.figure


@pytest.mark.parametrize("method", [name for name in METHODS if name not in NEED_OCT])
def test_any_method_can_be_reviewed(cohort, method):
    panel = ReviewPanel(cohort)
    panel.score.value = title = by_name(method).title
    assert panel.error is None and title in panel.headline.value and panel.eye in panel.ids
    assert bool(panel.evidence.shares.figure) == by_name(method)().explains
    assert len(panel.evidence.others) >= 4


def test_a_masked_eye_is_hidden_in_every_tab_until_its_verdict(cohort, on_show):
    bench = Workbench(cohort)
    review = bench.tab("Review")
    seen = review.eye
    review.masked.value = True
    id, score = review.eye, review.results.scores("Bayes classifier").at[review.eye, "score"]
    assert id != seen and "false positive" not in dict(review.queue.options).values()
    for choice in review.evidence.menu.options:
        review.evidence.menu.value = choice
        for secret in (id, f"<b>{score:.3f}", "Diagnosis", "False", "Similar:", "MRA-", "SAS 0"):
            assert secret not in on_show(review.headline) + on_show(review.evidence)
        assert id not in on_show(review) and not review.evidence.shares.figure
    assert "masked" in str(bench.tab("Healthy reference").error)
    assert "with a verdict" in str(bench.tab("Cohort").error)
    bench.tab("Review").record(id, "unsure")
    assert id in on_show(review) and f"<b>{score:.3f}" in on_show(review)
    assert review.notes.of(id)["masked"] and bench.tab("Healthy reference").error is None
    unjudged = cohort.table.index.drop(id)
    for title in bench.tabs.options:
        words = on_show(bench.tab(title))
        assert not [other for other in unjudged if other in words], title
    assert list(bench.tab("Cohort").rows.index) == [id]
    assert bench.tab("Healthy reference").stepper.ids == bench.state.shuffled
    bench.tab("Review").record(id, "normal")
    assert not review.notes.of(id)["masked"] and review.notes.of(id)["masked_verdict"] == "unsure"


def test_an_eye_seen_unmasked_gets_no_masked_verdict_in_a_later_sitting(cohort):
    cohort.synthetic = False
    first = ReviewPanel(cohort)
    first.reviewer.value = "Reviewer A"
    later = ReviewPanel(cohort, reviewer="reviewer  a", masked=True)
    assert later.eye != first.eye and later.state.reviewer == "Reviewer A"
    later.eye = first.eye
    assert "will not count as masked" in later.headline.value
    later.record(first.eye, "normal")
    later.reviewer.value = "Reviewer B"
    later.eye = first.eye
    assert later.state.concealed and later.form.case["verdict"] == ""
    later.record(first.eye, "normal")
    assert list(ReviewNotes(cohort).table["masked"]) == [False, True]


def test_a_look_at_synthetic_eyes_leaves_no_file_until_the_first_verdict(cohort):
    panel = ReviewPanel(cohort)
    panel.stepper.next.click()
    assert not cohort.notes.exists()
    panel.record(panel.eye, "normal")
    assert ReviewNotes(cohort).of(panel.ids[0])["revealed"]


def test_the_jump_goes_to_the_first_eye_without_a_verdict(cohort):
    panel = ReviewPanel(cohort, masked=True)
    for id in panel.ids[:2] + panel.ids[3:5]:
        panel.record(id, "normal")
    panel.unjudged.click()
    assert panel.eye == panel.ids[2]


def test_panels_that_share_a_state_move_together(cohort):
    state = State(cohort)
    review, reference = ReviewPanel(state), ReferencePanel(state)
    review.stepper.next.click()
    assert review.eye == review.ids[1] and review.eye in reference.stepper.caption.value


def has_message(widget):
    if "onh-hidden" in widget._dom_classes:
        return False
    return getattr(widget, "message", "") or any(map(has_message, getattr(widget, "children", ())))


def broken_views(cohort):
    """The panels that failed, and the views that gave way to a sentence."""
    bench, broken = Workbench(cohort), set()
    for title in bench.tabs.options:
        panel = bench.tab(title)
        assert panel.error is None or isinstance(panel.error, onh.OnhError), title
        pages = getattr(panel, "evidence", None) or getattr(panel, "views", None)
        for view in pages.menu.options if pages and not panel.error else ():
            pages.menu.value = view
            assert panel.error is None, view
            broken |= {view} if has_message(pages) else set()
        broken |= {title} if panel.error else set()
    bench.close()
    return broken - {"Agreement"}  # which waits for two reviewers


def test_a_cohort_loses_only_the_views_that_need_what_it_lacks(cohort):
    table, scans, notes = cohort.table, cohort.scans, cohort.notes
    dark = [onh.Scan(s.depth, s.spacing, s.eye, s.modality, outline=s.outline) for s in scans]
    assert broken_views(onh.Cohort(table.drop(columns="age"), dark, notes=notes)) == {
        "Reflectance",
        "Rim",
    }
    unlabelled = onh.Cohort(table.drop(columns="label"), scans, notes=notes)
    assert broken_views(unlabelled) == {
        *["ROC", "Healthy reference"],
        *["Sectors", "Abnormality", "Rim", "After review"],
    }
    measures = onh.measure(cohort)[["c", "r0", "zm"]].add_prefix("own_")
    no_images = onh.Cohort(pd.concat([table, measures], axis=1), notes=notes)
    assert broken_views(no_images) == {"Fit", "Healthy reference"}


def test_the_real_hrt_table_opens(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = onh.load_cohort("glaucoma-m", root=real_data)
    assert broken_views(cohort) == {"Fit", "Healthy reference"}


def test_a_mend_made_elsewhere_reaches_the_scores(cohort):
    panel = ReviewPanel(cohort)
    id = panel.ids[1]
    before = panel.results.scores("Bayes classifier").at[id, "score"]
    cohort.mend(id, start={"x0": 1.3, "y0": 1.3, "r0": 0.05, "zm": 0.0, "s": 0.01})
    panel.stepper.next.click()
    assert panel.eye == id and f"{before:.3f}" not in panel.headline.value


def test_a_search_over_sas_settings_can_be_reviewed(cohort):
    search = onh.SASSearch(wavelets=["haar"], widths=[3.0], components=[(13, 3)], folds=2)
    state = State(cohort.select(cohort.table.index[:44]), {"Search": search})
    state.score = "Search"
    panel = ReviewPanel(state)
    assert panel.error is None and "Search" in panel.headline.value
    assert len(panel.evidence.others) >= 4


def test_downloads_leave_out_what_the_mask_hides(cohort, monkeypatch):
    panel, files = ReviewPanel(cohort, masked=True), {}
    monkeypatch.setattr(panel.form, "download", files.__setitem__)
    patient = cohort.table["patient"].value_counts().index[0]
    one, other = cohort.table.index[cohort.table["patient"] == patient]
    panel.eye = one
    panel.record(one, "normal")
    panel.record(other, note="later")
    panel.export.click()
    panel.page.click()
    assert list(pd.read_csv(io.BytesIO(files.pop("review.csv")))["id"]) == [one]
    assert "still masked" in str(panel.error) and not files
    panel.record(other, "normal")
    panel.page.click()
    assert panel.error is None and patient in files[f"{patient}.html"].decode()
