import numpy as np
import pytest
from onh_widgets import CohortPanel, ReviewPanel, ROCPanel, State, Workbench
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix, roc_auc_score

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS, NEED_OCT, by_name


def area(panel, title):
    return panel.rocs[title].summary.at["auc", "estimate"]


def test_filters_of_every_kind_combine(cohort):
    panel, table = CohortPanel(cohort), cohort.table
    filters = panel.filters
    filters.low.value = 45
    filters.column.value = "eye"
    filters.choices.value = ["OS"]
    filters.column.value = "patient"
    filters.text.value = "s0"
    wanted = table.query("age >= 45 and eye == 'OS'")
    assert list(panel.rows.index) == list(wanted.index)
    assert panel.ranking["normal_n"].max() == (wanted["label"] == 0).sum()
    filters.column.value = "age"
    assert filters.low.value == 45
    filters.reset.click()
    assert len(panel.rows) == len(table)


def test_a_filter_that_leaves_one_group_or_none_says_so(cohort):
    panel = CohortPanel(cohort)
    panel.filters.value = {"label": ["normal"]}
    assert "one class" in panel.effects.message
    for choice in reversed(panel.views.menu.options):
        panel.views.menu.value = choice
        assert panel.error is None
    assert panel.groups.figure and panel.map.dots.figure and panel.matrix.figure
    panel.filters.value = {"age": (200, 300)}
    assert "no eye passes" in str(panel.error) and panel.groups.figure is None
    panel.filters.value = {}
    assert panel.error is None and panel.effects.figure and panel.groups.figure


def test_the_matrix_counts_out_of_fold_calls(cohort):
    panel = ROCPanel(cohort)
    panel.threshold.value, panel.prevalence.value = 0.3, 0.1
    eyes = onh.cross_validate(onh.BayesClassifier(), cohort).scores.query("label >= 0")
    eyes = eyes.dropna(subset="score")
    tn, fp, fn, tp = confusion_matrix(eyes["label"], eyes["score"] >= 0.3).ravel()
    assert list(panel.counts.values()) == [tn, fp, fn, tp]
    found, false = 0.1 * tp / (tp + fn), 0.9 * fp / (fp + tn)
    assert f"{found / (found + false):.1%}" in panel.rates.value
    panel.cells["false positive"].click()
    wrong = eyes.query("label == 0 and score >= 0.3").sort_values("score", ascending=False)
    assert panel.picked == list(wrong.index) and panel.eye == wrong.index[0]


def test_ticking_features_validates_again(cohort):
    panel = ROCPanel(cohort)
    panel.features.value = ("c",)
    panel.features.boxes["r0"].value = True
    expected = onh.cross_validate(onh.BayesClassifier(["c", "r0"]), cohort).roc(n_boot=10)
    assert area(panel, "Bayes classifier") == expected.summary.at["auc", "estimate"]
    panel.features.value = ()
    assert "at least one feature" in str(panel.error)
    assert not panel.counts and {cell.description for cell in panel.cells.values()} == {"–"}
    panel.features.boxes["d"].value = True
    assert panel.error is None and panel.curves.figure


def test_every_method_a_device_score_and_a_users_model_line_up(cohort):
    rng, labels = np.random.default_rng(0), cohort.table["label"]
    cohort.table["GPS <b>"] = labels + rng.normal(size=len(cohort))
    cohort.table["MRA"] = rng.choice(["Within normal limits", "Borderline", "Outside"], len(cohort))
    panel = ROCPanel(State(cohort, {"Mine": onh.BayesClassifier(["c"])}))
    panel.methods.value = tuple(panel.methods.boxes)
    assert panel.error is None and not panel.faults.value
    titles = {by_name(name).title for name in METHODS if name not in NEED_OCT}
    assert {*titles, "Mine", "MRA-style grades", "MRA (device)"} < set(panel.rocs)
    known = cohort.table[labels >= 0]
    assert area(panel, "GPS <b> (device)") == pytest.approx(
        roc_auc_score(known["label"], known["GPS <b>"])
    )
    assert "GPS <b>" not in panel.summary.value
    for name in panel.methods.value:
        panel.score.value = name
        assert panel.error is None and sum(panel.counts.values()) > 0.9 * len(known)


def test_a_scikit_learn_model_is_welcome(cohort):
    panel = ROCPanel(State(cohort, {"Forest": RandomForestClassifier(10, random_state=0)}))
    panel.methods.value = ("Forest",)
    assert panel.error is None and panel.score.value == "Forest"
    review = ReviewPanel(panel.state)
    assert review.error is None and len(review.evidence.others) >= 4


def test_a_measures_direction_is_the_users_to_turn(cohort):
    panel = ROCPanel(cohort)
    panel.measures.value = ("r0",)
    panel.score.value = "r0"
    before = area(panel, "Cup radius r0")
    panel.lower.value = True
    assert area(panel, "Cup radius r0, negated") == pytest.approx(1 - before)
    assert panel.threshold.min <= panel.threshold.value <= panel.threshold.max <= 0


def test_the_discs_measures_can_join_the_surfaces(cohort):
    state = State(cohort, disc=True)
    panel, roc = CohortPanel(state), ROCPanel(state)
    panel.measure.value = "rim_area"
    roc.features.boxes["rim_area"].value = True
    assert panel.error is None and roc.error is None and "rim_area" in panel.ranking.index


def test_a_score_chosen_in_review_shows_in_roc(cohort):
    state = State(cohort)
    roc, review = ROCPanel(state), ReviewPanel(state)
    review.score.value = "GPS-style"
    assert roc.score.value == "GPS-style" and set(roc.rocs) == {"Bayes classifier", "GPS-style"}
    roc.threshold.value = 0.9
    assert len(review.ids) == roc.counts["false positive"] + roc.counts["false negative"]


def test_a_slider_that_is_not_on_show_filters_nothing(cohort):
    panel = CohortPanel(cohort)
    panel.filters.column.value = "label"
    panel.filters.low.value = 50
    assert panel.error is None and panel.filters.value == {}


@pytest.mark.parametrize("score", ["Bayes classifier", "r0", "c", "age"])
def test_the_threshold_on_show_is_the_one_used(cohort, score):
    panel = ROCPanel(cohort)
    panel.measures.value = ("r0", "c", "age")
    panel.score.value = score
    eyes = cohort.table.join(onh.measure(cohort)[["r0", "c"]])
    eyes["Bayes classifier"] = onh.cross_validate(onh.BayesClassifier(), cohort).scores["score"]
    values = eyes.query("label == 1")[score]
    for typed in (panel.threshold.number.value, f"{values.mean():.4f}"):
        panel.threshold.number.value = typed
        shown = float(panel.threshold.number.value.split()[0])
        side, called = ("under", values <= shown) if score == "c" else ("over", values >= shown)
        assert panel.counts["true positive"] == called.sum()
        assert f"at or {side} {shown:g} " in panel.rates.value


def test_no_two_curves_share_a_colour_and_each_keeps_its_own(cohort):
    def colours():
        curves = [trace for trace in panel.curves.figure.data if trace.line.width == 2.2]
        return {trace.legendgroup: trace.line.color for trace in curves}

    panel = ROCPanel(cohort)
    panel.measures.value = tuple(panel.measures.boxes)[:12]
    before = colours()
    assert len(set(before.values())) == 13
    panel.measures.value = panel.measures.value[3:]
    assert colours().items() < before.items()


def test_tried_features_keep_their_areas_until_they_are_reset(cohort):
    panel = ROCPanel(cohort)
    usual, areas = panel.features.value, [area(panel, "Bayes classifier")]
    for choice in [("c",), ("zm",)]:
        panel.features.value = choice
        areas.append(area(panel, "Bayes classifier"))
    assert all(f"{each:.3f}" in panel.trials.table.value for each in areas)
    assert "Now: zm<" in panel.trials.table.value
    panel.trials.reset.click()
    assert panel.features.value == usual and list(panel.trials.areas.values()) == areas[:1]


def bell(p, x, y):
    return p["height"] * np.exp(-(x**2 + y**2) / p["width"] ** 2)


@pytest.mark.parametrize("own", [False, True])
def test_another_surface_model_reaches_every_panel(cohort, own):
    model, name = "oval", "aspect"
    if own:
        parameters = [("height", "mm", (0, 2), "zm"), ("width", "mm", (0.1, 2), 0.5)]
        model, name = onh.SurfaceModel("bell", bell, parameters), "width"
    cohort = cohort.select(cohort.table.index[:40])
    bench = Workbench(cohort, surface_model=model)
    fit = bench.tab("Fit")
    assert name in fit.fit.params and f">{name} <b>" in fit.values.value
    for view in fit.views.menu.options:
        fit.views.menu.value = view
        for frame in range(int(fit.player.slider.max) + 1):
            fit.player.slider.value = frame
            assert fit.error is None
    assert name in bench.tab("Cohort").ranking.index
    roc = bench.tab("ROC")
    roc.features.value = (name, "fR")
    expected = onh.BayesClassifier([name, "fR"], surface_model=model)
    scores = onh.cross_validate(expected, cohort).scores["score"]
    np.testing.assert_allclose(roc.results.scores("Bayes classifier")["score"], scores)
    review = bench.tab("Review")
    review.evidence.menu.value = "Fit"
    assert roc.error is None and review.error is None and review.evidence.picture.figure


def test_rim_width_stands_beside_the_methods_on_real_cubes(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    cohort = cohort.select(cohort.table.groupby("label").head(24).index)
    bench, widths = Workbench(cohort), onh.measure_layers(cohort)["mrw"].dropna()
    assert "mrw" in bench.tab("Cohort").ranking.index
    roc = bench.tab("ROC")
    roc.methods.value = ("mrw",)
    expected = roc_auc_score(cohort.table["label"][widths.index], -widths)
    assert area(roc, roc.results.title("mrw")) == pytest.approx(expected)
    roc.threshold.number.value = "221"
    assert roc.counts["true positive"] == (widths[cohort.table["label"] == 1] <= 0.221).sum()
    review = bench.tab("Review")
    assert "under 221 µm" in roc.rates.value and "under 221 µm" in review.headline.value
    review.evidence.menu.value = "Rim"
    assert f"{widths[review.eye]:.3f}" in review.evidence.caption.value
    review.evidence.menu.value = "B-scan"
    assert review.evidence.bscan.section.figure.data[0].visible
    review.score.value = title = by_name("rim").title
    assert review.error is None and f"{title} <b>" in review.headline.value


def test_the_workbench_shows_an_analysis_and_leaves_it_as_it_was(cohort):
    is_first = cohort.table["patient"] < "S030"
    training, test = cohort.select(is_first), cohort.select(~is_first)
    analysis = onh.Analysis(training, ["bayes"], test=test, disc=False)
    bench, models = Workbench(analysis), dict(analysis.models)
    roc = bench.tab("ROC")
    model = onh.BayesClassifier().fit(onh.measure(training), training.table["label"])
    eyes = model.score_table(onh.measure(test)).join(test.table["label"]).query("label >= 0")
    assert list(roc.counts.values()) == list(confusion_matrix(eyes.label, eyes.score >= 0.5).flat)
    roc.features.value = ("c",)
    assert analysis.models == models and bench.eye in test.table.index
    assert not any(bench.tab(title).error for title in ("Fit", "Model", "Cohort", "Review"))
