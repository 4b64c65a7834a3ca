"""A trained model in the panels, review as a study, and the map of the cohort."""

import re
from pathlib import Path

import nbformat
import pytest
from onh_widgets import CohortPanel, ReferencePanel, ReviewPanel, State, Workbench
from pytest import approx
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import onh_toolkit as onh
from onh_toolkit.analysis.review import SELECTIVE, UNMASKED
from onh_toolkit.cli import app
from onh_toolkit.surface.model import model_surface
from onh_toolkit.surface.models import SWINDALE

BAYES = "Bayes classifier"


@pytest.fixture
def bench(cohort):
    bench = Workbench(onh.Analysis(cohort, ["bayes"], folds=3, disc=False))
    yield bench
    bench.close()


def trained_on_a_third(cohort):
    patients = cohort.table["patient"]
    seen = patients.isin(patients[cohort.table["label"] >= 0].unique()[::3])
    part = cohort.select(seen)
    return onh.BayesClassifier().fit(onh.measure(part), part.table["label"]), seen


def test_a_trained_models_own_mistakes_are_reviewed_and_its_training_eyes_marked(cohort, on_show):
    model, seen = trained_on_a_third(cohort)
    bench = Workbench(onh.Analysis(cohort, [], trained={"Mine": model}))
    for title in ("Fit", "Model", "Cohort", "ROC", "Review"):
        assert bench.tab(title).error is None, title
    eyes = cohort.table.assign(score=model.score_table(onh.measure(cohort))["score"])[~seen]
    eyes = eyes.query("label >= 0 and score >= 0")
    assert set(bench.tab("Review").ids) == set(eyes.query("(score >= 0.5) != label").index)
    bench.eye = seen.idxmax()
    assert "Training eye" in on_show(bench)
    assert sum(bench.tab("ROC").counts.values()) == len(eyes)
    assert f"{seen.sum()} scans of people it learnt from are left out" in on_show(bench)


def test_a_test_cohort_is_what_is_shown_and_retraining_is_announced(cohort, on_show):
    model, seen = trained_on_a_third(cohort)
    analysis = onh.Analysis(cohort.select(seen), ["bayes"], test=cohort.select(~seen), disc=False)
    with pytest.warns(UserWarning, match="trained again"):
        bench = Workbench(analysis, {"Mine": model})
    assert "Mine is trained, but will be trained again" in on_show(bench)
    assert list(bench.tab("Cohort").rows.index) == list(seen.index[~seen])
    assert "Mine" not in analysis.models and not analysis.cautions


def test_a_verdict_reaches_the_table_in_review_with_its_cautions(bench, on_show):
    panel = bench.tab("Review")
    panel.evidence.menu.value, scores = "After review", bench.state.results.scores(BAYES)
    label = scores["label"].copy()
    label[panel.eye] = 1 - label[panel.eye]
    panel.record(panel.eye, ["normal", "glaucoma"][label[panel.eye]])
    used = (label >= 0) & scores["score"].notna()
    area = roc_auc_score(label[used], scores["score"][used])
    assert re.search(rf"With verdicts as labels</th>\s*<td>{area:.3f}", on_show(panel))
    assert f"{SELECTIVE} {UNMASKED}" in on_show(panel)


def test_the_masked_queue_hides_the_mistakes_among_as_many_right_calls(cohort):
    panel = ReviewPanel(cohort, masked=True)
    panel.queue.value = "mistakes and a sample"
    wrong = panel.state.queued("mistakes")
    assert set(wrong) < set(panel.ids) and len(panel.ids) == 2 * len(wrong)
    assert set(wrong) not in (set(panel.ids[: len(wrong)]), set(panel.ids[len(wrong) :]))


def test_with_no_method_a_panel_opens_at_a_threshold_that_suits_its_measure(cohort):
    state = ReviewPanel(onh.Analysis(cohort, [], disc=False)).state
    called = state.results.scores(state.score)["score"] >= state.threshold
    assert 0.3 < called.mean() < 0.7


def test_a_row_of_the_misses_sends_its_eyes_to_review(bench):
    roc = bench.tab("ROC")
    roc.threshold.value, roc.pages.menu.value = 0.9, "Misses"
    table = bench.state.results.misses(BAYES, 0.9)
    [dots] = roc.misses.figure.data
    assert list(dots.x) == approx(list(table["odds_ratio"]))
    roc.misses.on_click({"y": dots.y[1]})
    assert bench.tabs.value == "Review" and bench.tab("Review").ids == table["ids"].iloc[1]


def test_a_lassoed_subgroup_is_described_sent_on_and_read_back(bench, cohort, on_show):
    panel, eyes = bench.tab("Cohort"), cohort.table.join(onh.measure(cohort)[list(SWINDALE.names)])
    panel.views.menu.value, wide = "Map", eyes.query("r0 > r0.quantile(0.3)")
    panel.map.dots.on_click({"lasso": list(wide.index)})
    assert f"{len(wide)} eyes" in on_show(panel) and "exploratory" in on_show(panel)
    means = wide["r0"].mean(), eyes["r0"].drop(wide.index).mean()
    assert re.search(
        r"r0 \(mm\)</th>\s*<td>{:.3f}</td>\s*<td>{:.3f}".format(*means), on_show(panel)
    )
    drawn, mean = panel.map.mean_eyes.figure.data[0], wide[list(SWINDALE.names)].mean().to_dict()
    centred = mean | {"x0": 0, "y0": 0, "z0": 0}
    assert drawn.z == approx(model_surface(centred, drawn.x, drawn.y), abs=1e-5)
    assert list(panel.subgroup.table.index) == list(wide.index)
    assert "exploratory" in repr(panel.subgroup) and "exploratory" not in repr(cohort)

    panel.map.to_roc.click()
    roc, scores = bench.tab("ROC"), bench.state.results.scores(BAYES).loc[wide.index]
    scores = scores.query("label >= 0 and score >= 0")
    area = roc_auc_score(scores["label"], scores["score"])
    assert roc.rocs[BAYES].summary.at["auc", "estimate"] == approx(area)
    roc.review("true negative")
    assert set(bench.tab("Review").ids) == set(scores.query("label == 0 and score < 0.5").index)
    bench.tab("Cohort").map.to_review.click()
    assert bench.tab("Review").ids == list(wide.index)


def test_the_map_takes_any_axis_and_colour_and_shows_patterns_and_mean_maps(cohort):
    analysis = onh.Analysis(cohort.select(cohort.table.index[:44]), ["sas"], folds=2, disc=False)
    panel = CohortPanel(analysis)
    panel.views.menu.value, chart = "Map", panel.map
    chart.x.value, chart.y.value = "pattern_2", "SAS"
    for chart.colour.value in ("Right or wrong", "age", "patient", "eye", "component_1", "label"):
        assert sum(len(dots.x) for dots in chart.dots.figure.data) == 44, chart.dots.message
    dots, weights = chart.dots.figure.data[0], panel.results.patterns().weights
    assert list(dots.x) == approx(list(weights["pattern_2"][dots.customdata]), nan_ok=True)
    assert len(chart.mean_eyes.figure.layout.annotations) == 6
    maps = panel.results.eye_maps("SAS").pixels
    panel.state.subgroup = tuple(maps.columns[:9])
    drawn = chart.mean_maps.figure.data[0].z.ravel()
    assert drawn == approx(1000 * maps.iloc[:, :9].mean(axis=1).to_numpy(), abs=0.01)


def test_a_masked_map_holds_only_judged_eyes_whatever_was_lassoed(cohort, on_show):
    state, ids = State(cohort), cohort.table.index
    panel = CohortPanel(state)
    panel.views.menu.value, state.subgroup = "Map", tuple(ids[:20])
    for id in ids[18:22]:
        state.notes.save_verdict(id, "unsure")
    state.masked = True
    panel.map.dots.on_click({"hover": ids[0]})
    assert set(re.findall(r"S\d+-O[DS]", on_show(panel))) == set(ids[18:22])
    assert list(panel.subgroup.table.index) == list(ids[18:20])


def test_onh_review_opens_a_saved_model_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data_manifest.yaml").write_text("version: 1\ncohorts: {few: {synthetic: {people: 6}}}")
    cohort, model, page = onh.load_cohort("few"), onh.BayesClassifier.published(), {}
    onh.save_model(model, "model.npz")

    def run_the_cell(arguments, **_):
        code = nbformat.read(arguments[-1], 4).cells[0].source
        exec(code.replace("onh_widgets.work.in_background()", "open(os.devnull)"), page)

    monkeypatch.setattr("voila.app.Voila.launch_instance", run_the_cell)
    assert CliRunner().invoke(app, ["review", "few", "--model", "model.npz"]).exit_code == 0
    panel = page["panel"]
    score = model.score_table(onh.measure(cohort)).at[panel.eye, "score"]
    assert panel.error is None and f"<b>{score:.3f}</b>" in panel.headline.value
    assert CliRunner().invoke(app, ["review", "few", "--model", "none.npz"]).exit_code != 0


def test_the_healthy_reference_is_a_trained_models_and_marks_its_training_eyes(cohort, on_show):
    part = cohort.select(cohort.table.query("label >= 0").index[:24])
    model = onh.SASClassifier().fit(part.scans, part.table["label"], part.table["patient"])
    panel = ReferencePanel(onh.Analysis(part, [], trained={"Mine": model}))
    assert f"SAS {model.score_table(part.scans).at[panel.eye, 'score']:.2f}" in on_show(panel)
    assert "a training eye" in on_show(panel)
