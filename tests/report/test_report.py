import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.svm import LinearSVC
from typer.testing import CliRunner

import onh_toolkit as onh
from onh_toolkit.cli import app
from onh_toolkit.cohort.notes import ReviewNotes
from onh_toolkit.datasets.synthetic import demo_cohort
from onh_toolkit.eye.measures import SECTOR_NAMES

QUICK = {"folds": 3, "n_boot": 200}


def small_table(people=40, seed=0):
    rng, label = np.random.default_rng(seed), np.arange(people) % 2
    cup, rim = rng.normal(size=(2, people)) + np.outer([2, -1], label)
    ids = pd.Index([f"{seed}-{n}" for n in range(people)], name="id")
    return pd.DataFrame({"patient": ids, "label": label, "cup_area": cup, "rim_area": rim}, ids)


def page_of(report):
    """The words of both pages."""
    pages = [html.partition("<body>")[2] for html in (report.html, report.appendix)]
    words = Markup(re.sub(r"(?s)<(script|pre).*?</\1>", "", " ".join(pages))).striptags()
    assert not re.search(r"unexpected|Error|\bnan\b|None\b[^.]|not available|\{", words)
    return words


def write_cohort(folder, name, table):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / f"{name}.csv")
    (folder / "data_manifest.yaml").write_text(f"cohorts: {{{name}: {{table: {name}.csv}}}}")
    return folder / "data_manifest.yaml"


def test_every_method_runs_and_its_scores_give_its_area(report, tmp_path):
    report.save(tmp_path)
    scores, table = pd.read_csv(tmp_path / "scores.csv"), report.tables["comparison"]
    for name in set(onh.classifiers.METHODS) - set(onh.classifiers.NEED_OCT):
        known = scores.query("label >= 0").dropna(subset=f"{name}_score")
        area = roc_auc_score(known["label"], known[f"{name}_score"])
        assert table.at[onh.classifiers.by_name(name).title, "auc"] == approx(area)
        assert scores.query("label < 0")[f"{name}_score"].notna().any()
    assert {"Best single measure", "GPS (device)", "MRA (device)"} <= set(table.index)
    assert {"sas_topography_score", "sas_reflectance_score", "sas_low"} <= set(scores)
    graded = ["MRA-style", "MRA-style, fixed circle", "MRA (device)"]
    assert list(report.tables["grades"].index.unique(0)) == graded
    for_oct = {"added_value", "layers", "quality", "quality_adjusted"}
    unasked = {"surface_models", "surface_parameters", "training_flow", "training_demographics"}
    assert set(report.absent) == for_oct | unasked
    assert "A figure" not in page_of(report)

    people = scores.query("label >= 0").groupby("patient")[["label", "sas_score"]].max().dropna()
    area = roc_auc_score(people["label"], people["sas_score"])
    assert report.tables["by_person"].at["SAS", "auc"] == approx(area)


def test_every_eye_is_accounted_for(report, markup, tmp_path):
    flow, measures = report.tables["flow"]["all"], report.tables["measures"]
    assert flow["Listed"] == len(measures) == flow.iloc[1:5].sum()
    lone = ["Excluded for quality", "File missing or unusable", "of which manual (mended fits)"]
    assert list(flow[lone]) == [1, 1, 1]
    assert "(excluded for quality: 1; file missing or unusable: 1)" in report.methods
    assert f"{markup}: failed: the file is empty" in report.summary
    report.save(tmp_path)
    assert pd.read_csv(tmp_path / "measures.csv")["id"][1] == "'=1+1"


def test_the_best_single_measure_is_one_measure_with_one_area(report):
    table, alone = report.tables["comparison"], report.tables["single_measures"]
    assert table.at["Best single measure", "measure"] == alone.index[0]
    area = max(alone["auc"].iloc[0], 1 - alone["auc"].iloc[0])
    assert table.at["Best single measure", "auc"] == approx(area)
    assert f"{area:.3f}" in report.summary


def test_the_report_explains_its_terms_and_its_methods(report):
    text = page_of(report)
    assert text.lower().index("shape abnormality score") < text.index("SAS")
    for words in ["3-fold", "200 bootstrap", "Zhu H", "Swindale NV", "synthetic", "by hand in 1"]:
        assert words in report.methods
    assert "no probability" in report.figures["scores_mra"].layout.xaxis.title.text
    assert "MRA-style" not in {*report.tables["bands"].index.unique(0)}


def test_the_damage_lies_in_the_rim_and_not_round_the_disc(report):
    pixels = report.tables["damage_by_pixel"].reset_index()
    worst = pixels.loc[pixels["difference"].idxmax()]
    assert worst["p_corrected"] < 0.01 and 0.2 < np.hypot(worst["x"], worst["y"]) < 1
    assert pixels.query("x**2 + y**2 > 1.5**2")["difference"].max() < worst["difference"] / 3


def test_noise_is_called_chance():
    table = small_table(60).assign(label=np.arange(60) // 2 % 2)
    summary = onh.analyse(onh.Cohort(table), **QUICK).summary
    assert "mere chance" in summary and "greater than" not in summary


@pytest.mark.parametrize(
    ("table", "message", "survivor"),
    [
        (small_table(), "there are no ages", "comparison"),
        (small_table().assign(cup_volume=1.0), "constant", "comparison"),
        (small_table().assign(age=50), "age is constant", "comparison"),
        (small_table().assign(age="old"), "age must hold numbers", "comparison"),
        (small_table().assign(GPS="?"), "GPS must hold numbers", "comparison"),
        (
            small_table().eval("GPS = cup_area.where(label == 1)"),
            "(device) was not run: only one",
            "comparison",
        ),
        (small_table().assign(label=0), "only one class", "demographics"),
        (small_table().assign(label=-1), "too few eyes", "measures"),
        (small_table(4), "too few eyes", "groups"),
        (small_table()[["label"]], "no column of the table is a known measure", "flow"),
    ],
)
def test_a_cohort_that_lacks_something_gets_a_sentence_and_the_rest(table, message, survivor):
    report = onh.analyse(onh.Cohort(table), methods="stepwise", **QUICK)
    assert message in page_of(report)
    assert survivor in report.tables


def test_a_few_undiagnosed_scans_are_still_measured():
    table, scans = demo_cohort(people=3)
    report = onh.analyse(onh.Cohort(table.drop(columns="label"), scans), surface_model="oval")
    assert "no result for any classifier" in page_of(report)
    assert report.tables["measures"]["aspect"].notna().all()
    assert list(report.tables["surface_models"].index) == ["swindale", "oval"]


def test_own_classifiers_on_a_held_out_cohort():
    train, test = (
        onh.Cohort(small_table(50), name="here"),
        onh.Cohort(small_table(40, 1), name="there"),
    )
    methods = {"Logistic": LogisticRegression(), "../SVM": LinearSVC()}
    report = onh.analyse(train, methods=methods, test=test, by=["site"], n_boot=200)
    assert report.tables["comparison"].at["Logistic", "people"] == 40
    assert report.tables["accuracy"].at[("../SVM", "resubstituted"), "accuracy"] > 0.7
    assert list(report.tables["calibration_summary"].index) == ["Logistic"]
    assert all(name.isidentifier() for name in report.figures)
    assert "missing the columns site" in page_of(report)


def test_a_held_out_cohort_is_never_mistaken_for_the_training_one():
    train = onh.Cohort(small_table(50).assign(age=range(30, 80)), name="here")
    report = onh.analyse(
        train, methods="stepwise", test=onh.Cohort(small_table(40, 1), name="there"), n_boot=200
    )
    words = page_of(report)
    assert "trained on here and judged on the held-out cohort there" in words
    assert "The training cohort, here" in words
    assert report.tables["training_demographics"].at["age", "normal_mean"] == 54
    assert report.tables["selection"]["share_of_folds"].isna().all()
    assert not re.search("overfitting|Share of folds|refitted|-fold|cross-validation", words)


def test_as_published_names_its_departures(odd_cohort):
    some = odd_cohort.select(list(odd_cohort.table.index[2:62]))
    report = onh.analyse(some, methods=["bayes", "sas"], as_published=True, folds=2, n_boot=50)
    words = page_of(report)
    assert "three departures" in report.methods and "still departed from its paper" in words
    assert "Bayes classifier and SAS took the published settings. The" in words
    assert "gradient descent" in words and not re.search("exactly|limits of healthy", words)
    share = some.table["label"].replace(-1, np.nan).mean()
    assert report.tables["calibration_summary"].at["SAS", "prior"] == approx(share)


def test_the_question_chosen_beforehand_is_answered_without_correction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = small_table(80).assign(iop=lambda eyes: eyes["rim_area"].mask(np.arange(80) < 9) ** 2)
    write_cohort(tmp_path, "mine", table.assign(GPS=table["cup_area"] ** 2))
    cohort, options = onh.load_cohort("mine"), {"specificity": 0.95, **QUICK}
    report = onh.analyse(cohort, methods="stepwise", primary=("stepwise", "iop"), **options)
    pairs, scores = report.tables["differences"], report.tables["scores"]
    assert pairs.index[0] == ("Stepwise discriminant", "iop")
    assert pairs["auc_p_holm"].iloc[0] == pairs["auc_p"].iloc[0] > 0
    assert pairs["auc_p_holm"][1:].min() == approx(2 * pairs["auc_p"][1:].min())

    both = scores.dropna(subset="iop_score")
    own, other = (
        round(roc_auc_score(both.label, both[f"{n}_score"]), 3) for n in ("stepwise", "iop")
    )
    assert (
        "On the 71 eyes that both scored, its area was greater than that of iop" in report.summary
    )
    assert f"{own:.3f} against {other:.3f}, a difference of {own - other:+.3f}" in report.summary
    assert "chosen beforehand, so" in report.summary and "corrected for" not in report.summary

    for name, row, score in [
        ("comparison", "Stepwise discriminant", scores["stepwise_score"]),
        ("single_measures", "cup_area", table["cup_area"]),
    ]:
        fpr, tpr, _ = roc_curve(table["label"], score)
        assert report.tables[name].at[row, "sensitivity"] == approx(tpr[fpr <= 0.0501].max())
    assert "85% spec" not in page_of(report) and "divided by 0.05" in report.methods

    words = "--method stepwise --primary stepwise iop --specificity 0.95 --folds 3 --n-boot 200"
    assert report.summary in CliRunner().invoke(app, f"analyse mine {words}").output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"primary": "stepwise"}, "must be a pair"),
        ({"primary": ("sas", "rim_area")}, "'sas' is not run"),
        ({"primary": ("stepwise", "rim_aera")}, "did you mean 'rim_area'"),
        ({"primary": ("stepwise", "Stepwise discriminant")}, "against itself"),
        ({"primary": ("stepwise", "bayes")}, "needs Bayes classifier"),
        ({"primary": ("stepwise", "mine")}, "measures: {mine: lower}"),
        ({"specificity": 95}, "such as 0.85"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(options, message):
    cohort = onh.Cohort(small_table().eval("mine = rim_area"))
    with pytest.raises(onh.OnhError, match=message):
        onh.analyse(cohort, methods=["stepwise", "bayes"], **options, **QUICK)


def test_with_no_question_the_answer_says_that_its_method_was_picked(report):
    answer = report.summary.splitlines()[1]
    assert len(re.findall(r"\.(?: |$)", answer)) == 4
    assert re.search("picked as the best of . methods on the eyes judged", answer)
    assert f"corrected for {len(report.tables['differences'])} comparisons" in answer
    assert (
        sum(trace.name is not None and trace.name != "" for trace in report.figures["roc"].data)
        == 5
    )


def test_the_mistakes_and_the_loss_are_those_of_the_eyes(report):
    leader = report.figures["roc"].data[3].legendgroup
    name = next(n for n in onh.classifiers.METHODS if onh.classifiers.by_name(n).title == leader)
    ill = report.tables["scores"].query("label == 1")[f"{name}_score"].dropna()
    assert f"{leader} missed {sum(ill < 0.5)} of {len(ill)} eyes with glaucoma" in report.summary
    loss = report.tables["rim_loss"]["lost"]
    assert (
        f"greatest in the {SECTOR_NAMES[loss.idxmax()]} sector, at {loss.max():.0%}"
        in report.summary
    )


def test_every_column_of_the_measures_is_defined(report, markup):
    dictionary = report.tables["dictionary"]
    assert list(dictionary.index) == ["id", *report.tables["measures"]]
    assert "temporal half" in dictionary.at["grT", "definition"]
    assert "temporal sector" in dictionary.at["gr_T", "definition"]
    assert dictionary.at["rim_area_asymmetry", "unit"] == "mm²"
    assert dictionary.at[markup, "definition"] == "From your own table."
    assert not dictionary["definition"].str.contains("parameter").any()


def test_the_galleries_show_five_eyes_of_each_group(report):
    for name in ("fit_gallery", "map_gallery"):
        headings = [note.text for note in report.figures[name].layout.annotations][:30]
        assert headings[::3] == ["Normal", "Glaucoma"] * 5
    scores = {f"SAS {score:.2f}" for score in report.tables["scores"]["sas_score"]}
    assert set(headings[2::3]) <= scores and headings[5::6] == sorted(headings[5::6])


def test_a_search_stands_in_for_sas(odd_cohort):
    search = onh.SASSearch(wavelets=["sym4"], widths=[3.0], components=[(6, 3)], folds=2)
    report = onh.analyse(odd_cohort, methods={"Tuned": search}, folds=2, n_boot=200)
    assert {"damage_maps", "map_gallery", "features"} <= set(report.figures)
    assert report.tables["comparison"].at["Tuned", "auc"] > 0.7 and page_of(report)


def test_the_cohorts_table_never_gives_a_count_for_a_mean():
    table = small_table().assign(eye="OD", iop=np.nan)
    table.loc["0-1", "iop"] = 21.0
    table = pd.concat([table, table.rename("{}b".format).assign(eye="OS", iop=np.nan)])
    again = table.rename("{}c".format).assign(iop=np.nan, cup_area=table["cup_area"].to_numpy() + 1)
    report = onh.analyse(onh.Cohort(pd.concat([table, again])), methods=[], **QUICK)
    assert "Scans of left eyes 40 (50%) 40 (50%)" in page_of(report)
    assert re.search(r"(?i)iop( \(mmHg\))? 21(\.0)? ", page_of(report))


def test_visits_are_counted_apart_or_chosen_and_the_columns_used_are_named():
    visits = [small_table(seed=n).assign(date=f"202{n}-01-01") for n in range(3)]
    table = pd.concat(visits).assign(patient=[*range(40)] * 3, eye="OD", StudyID=range(120))
    cohort = onh.Cohort(table.assign(Site=["Leeds", "Leeds", "Hull", "Hull"] * 30))
    report = onh.analyse(cohort, methods="stepwise", **QUICK)
    assert "60 glaucoma scans of 40 people" in report.summary and "120 eyes" not in page_of(report)
    assert "measures of the nerve: cup_area and rim_area." in report.summary
    assert list(report.tables["subgroups"].index.unique("level")) == ["Hull", "Leeds"]
    last = onh.analyse(cohort, methods="stepwise", visits="last", **QUICK)
    assert list(last.tables["scores"].index) == list(visits[2].index)


def test_real_oct_is_compared_with_rim_width_and_adjusted_for_quality(real_data):
    cohort = onh.load_cohort("nyu-oct", real_data / "nyu-oct")
    cohort = cohort.select(list(cohort.table.groupby("label").head(35).index))
    report = onh.analyse(cohort, methods=["bayes", "rim"], primary=("bayes", "rim"), **QUICK)
    assert "logistic regression with balanced groups on minimum rim width" in report.methods
    measures = report.tables["measures"].dropna(subset="mrw")
    area = roc_auc_score(measures["label"], -measures["mrw"])
    assert report.tables["comparison"].at["Minimum rim width", "auc"] == approx(area)
    assert {"mrw_percentile", "mrw_asymmetry"} <= set(measures)
    assert "adds nothing clear to rim width" in report.summary
    assert "Best single measure" not in report.tables["comparison"].index  # rim width may beat it
    assert "OCT, with voxels of 93.8 × 93.8 × 93.8 µm" in report.methods
    assert "segmented automatically" in report.methods
    assert report.tables["rim_loss"]["measure"].eq("mrw").all()
    assert "As a share of the normal minimum rim width" in report.summary
    assert "parameter" not in " ".join(report.tables["dictionary"]["definition"])
    assert "differs between the groups" in report.summary and "Adjusted for it" in report.summary
    assert "onh.analyse(cohort, " in report.call and page_of(report)


def test_a_cohort_with_a_wrong_scale_gets_no_report_unless_it_is_vouched_for(real_data):
    cohort = onh.load_cohort("nyu-oct", real_data / "nyu-oct")
    cohort = cohort.select(list(cohort.table.groupby("label").head(15).index))
    wide = [replace(scan, spacing=tuple(1.6 * np.array(scan.spacing))) for scan in cohort.scans]
    cohort = onh.Cohort(cohort.table, wide)
    with pytest.raises(onh.OnhError, match="any_device"):
        onh.analyse(cohort, methods="bayes", **QUICK)
    report = onh.analyse(cohort, methods="bayes", any_device=True, surface_model="oval", **QUICK)
    assert report.tables["surface_models"]["auc"].notna().any()
    assert "Bayes classifier" in report.tables["comparison"].index


def test_a_follow_up_report_is_never_overwritten(report, tmp_path):
    for name in ("change.csv", "report.html"):
        (tmp_path / name).write_text("follow-up")
    with pytest.raises(onh.OnhError, match="holds the report of `onh change`"):
        report.save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "follow-up"


def test_the_printed_call_makes_the_same_report_from_any_folder(tmp_path, monkeypatch):
    manifest = write_cohort(tmp_path / "here", "mine", small_table())
    (tmp_path / "here" / "mine.csv").rename(tmp_path / "mine.csv")
    monkeypatch.setenv("ONH_CACHE", "off")
    first = onh.analyse(onh.load_cohort("mine", tmp_path, manifest), seed=3, by="label", **QUICK)
    monkeypatch.setattr("onh_toolkit.report.digest", lambda *_: None)
    assert "root=" in first.call and eval(first.call).html == first.html


def test_a_test_cohort_may_lie_in_another_folder(tmp_path, monkeypatch):
    manifest = write_cohort(tmp_path / "clinic", "clinic", small_table(30, 1))
    manifest.write_text("cohorts: {clinic: {table: clinic.csv}, study: {table: study.csv}}")
    other = write_cohort(tmp_path / "study", "study", small_table())
    monkeypatch.chdir(tmp_path / "clinic")
    for options, people in [
        (["study", "--root", other.parent, "--test", "clinic"], 30),
        (["clinic", "--test", "study", "--test-root", other.parent], 40),
        (["clinic", "--test", "study", "--test-manifest", other], 40),
    ]:
        result = CliRunner().invoke(app, ["analyse", *map(str, options), "--n-boot", "50"])
        assert result.exit_code == 0 and len(pd.read_csv("results/scores.csv")) == people


def test_the_command_writes_a_persons_page_from_a_saved_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cohort(tmp_path, "mine", small_table())
    assert CliRunner().invoke(app, "train mine --method stepwise --out m.npz").exit_code == 0
    cohort, model = onh.load_cohort("mine"), onh.load_model("m.npz")
    scores = model.score_table(model.inputs(cohort))["score"]
    id = (scores - 0.5).abs().idxmin()
    assert CliRunner().invoke(app, f"case mine {id} --model m.npz").exit_code == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"discriminant: {scores[id]:.2f}" in page
    assert "from m.npz" in page and "95% interval" not in page


def test_a_second_run_imports_nothing_heavy_and_a_change_is_never_stale(tmp_path):
    manifest = write_cohort(tmp_path, "mine", small_table())

    def run(seed=0):
        return onh.analyse(onh.load_cohort("mine", manifest=manifest), seed=seed)

    first = run()
    again = (
        "import sys, onh_toolkit as onh; onh.analyse(onh.load_cohort('mine'), 'out');"
        "assert not {'statsmodels', 'sklearn', 'plotly', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", again], cwd=tmp_path, check=True)
    assert (tmp_path / "out" / "report.html").read_bytes() == first.html.encode()
    assert not run(seed=1).tables["scores"].equals(first.tables["scores"])
    write_cohort(tmp_path, "mine", small_table(41))
    assert len(run().tables["scores"]) == 41


def test_saving_leaves_nothing_of_an_earlier_report_and_takes_no_figure_of_the_users(
    report, tmp_path
):
    (tmp_path / "figures").mkdir()
    for name in ["roc_85mm.pdf", "roc.pdf", "mine_85mm.pdf"]:
        (tmp_path / "figures" / name).touch()
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "layers.csv").touch()
    report.save(tmp_path)
    assert not (tmp_path / "tables" / "layers.csv").exists()
    assert {path.name for path in tmp_path.glob("figures/*")} == {"roc.pdf", "mine_85mm.pdf"}


@pytest.mark.parametrize("name", ["measures.csv", "tables/groups.csv"])
def test_an_input_is_never_overwritten(tmp_path, name):
    (tmp_path / "tables").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(onh.OnhError, match="own files"):
        onh.analyse(onh.Cohort(small_table(), inputs=(tmp_path / name,)), tmp_path, **QUICK)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_a_verdict_reaches_the_next_report_and_leaves_its_answer_alone(tmp_path):
    rng, label = np.random.default_rng(0), np.arange(80) % 2
    table = pd.DataFrame({"rim_area": rng.normal(-1.5 * label), "age": rng.normal(60, 9, 80)})
    cohort = onh.Cohort(table.assign(label=label), notes=tmp_path)
    before = onh.analyse(cohort, methods=["stepwise"], folds=3, n_boot=50)
    scores = before.tables["scores"]
    missed = scores.query("label == 1 and stepwise_score < 0.5").index[:2]
    for id in missed:
        ReviewNotes(cohort).save_verdict(id, "normal")
    after = onh.analyse(cohort, methods=["stepwise"], folds=3, n_boot=50)
    assert "after_review" not in before.tables and "Verdicts" not in before.methods
    assert after.summary == before.summary
    area = roc_auc_score(label & ~scores.index.isin(missed), scores["stepwise_score"])
    assert after.tables["after_review"]["auc"].iloc[1] == approx(area)
    assert after.tables["flow"].at["of which relabelled", "glaucoma"] == 2
    assert "changed 2 of the labels" in after.methods and "flatters" in after.methods
    assert f"{area:.3f}" in after.html and "Odds ratio" in after.html
