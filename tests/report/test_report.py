import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit.batch import LazyScans
from onh_toolkit.datasets.synthetic import demo_cohort
from onh_toolkit.errors import ExcludedScan, ScanError
from onh_toolkit.io.sources import Source

QUICK = {"folds": 3, "n_boot": 200}
MARKUP = "</script><img src=x onerror=document.title='ran'>"


def small_table(people=40):
    rng, label = np.random.default_rng(0), np.arange(people) % 2
    cup, rim = rng.normal(size=(2, people)) + np.outer([2, -1], label)
    return pd.DataFrame({"label": label, "cup": cup, "rim": rim})


def page_of(report):
    page = report.files["report.html"].decode().partition("<script>")[0]
    assert "unexpected" not in page
    return page


def raising(error):
    def read():
        raise error

    return Source("", read, settings=repr(error))


@pytest.fixture(scope="module")
def report():
    """Synthetic eyes with a broken file, an exclusion, a mend, odd names and a device's scores."""
    table, scans = demo_cohort(people=70)
    table = table.rename({table.index[0]: MARKUP, table.index[1]: "=1+1"})
    grades = pd.cut(-table["md"], [-99, 1, 4, 99], labels=["Within", "Borderline", "Outside"])
    table = table.assign(MRA=grades.astype(str), GPS=-table["md"], **{MARKUP: table["age"] % 7})
    lost = [raising(ScanError("the file is empty")), raising(ExcludedScan("too noisy"))]
    sources = LazyScans([*lost, *scans.sources[2:]])
    cohort = onh.Cohort(table, sources, MARKUP, synthetic=True, credit="Made up, CC0")
    cohort.mend(table.index[5], start={"r0": 0.4})
    return onh.analyse(cohort, **QUICK)


def test_every_method_runs_and_its_scores_give_its_area(report, tmp_path):
    report.save(tmp_path)
    scores, table = pd.read_csv(tmp_path / "scores.csv"), report.tables["comparison"]
    for name in onh.classifiers.METHODS:
        known = scores.query("label >= 0").dropna(subset=f"{name}_score")
        area = roc_auc_score(known["label"], known[f"{name}_score"])
        assert table.at[onh.classifiers.by_name(name).title, "auc"] == approx(area)
        assert scores.query("label < 0")[f"{name}_score"].notna().any()
    assert {"Best single measure", "GPS (device)", "MRA (device)"} <= set(table.index)
    assert {"sas_topography_score", "sas_reflectance_score"} <= set(scores)
    assert list(report.tables["grades"].index.unique(0)) == [
        "MRA-style",
        "MRA-style, fixed circle",
        "MRA (device)",
    ]
    assert "could not be worked out" not in page_of(report)


def test_every_eye_is_accounted_for(report):
    flow, measures = report.tables["flow"]["all"], report.tables["measures"]
    assert flow["Listed"] == len(measures) == flow.iloc[1:5].sum()
    lone = ["Excluded for quality", "File missing or unusable", "of which manual (mended fits)"]
    assert list(flow[lone]) == [1, 1, 1]
    assert (report.tables["statuses"].sum(axis=1) == len(measures)).all()
    assert f"{MARKUP}: failed: the file is empty" in report.summary
    assert pd.read_csv(io.BytesIO(report.files["measures.csv"]))["id"][1] == "'=1+1"


@pytest.mark.parametrize("inline", [False, True])
def test_the_page_draws_offline_and_text_stays_text(report, chromium, tmp_path, inline):
    report.save(tmp_path)
    if inline:
        (tmp_path / "report.html").write_text(report._repr_html_(), encoding="utf-8-sig")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        trouble = []
        tab.on("pageerror", lambda error: trouble.append(error))
        tab.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        tab.goto((tmp_path / "report.html").as_uri())
        page = tab.frames[-1]
        page.click("details:not([open]) summary")
        page.click("text=How this was made")
        for figure in page.locator("figure:visible").all():
            figure.get_by_text("Synthetic eyes", exact=True).wait_for(timeout=60_000)
        assert page.locator("figure:visible").count() > 22
        assert MARKUP in page.inner_text("h1")
        assert "Made up, CC0" in page.inner_text("body")
        assert not page.locator("img[onerror]").count()
        assert not trouble


@pytest.mark.parametrize(
    ("table", "message", "survivor"),
    [
        (small_table(), "there are no ages", "comparison"),
        (small_table().assign(flat=1.0), "constant", "comparison"),
        (small_table().assign(age=50), "age is constant", "comparison"),
        (small_table().assign(age="old"), "age must hold numbers", "comparison"),
        (small_table().assign(GPS="?"), "GPS must hold numbers", "comparison"),
        (small_table().eval("GPS = cup.where(label == 1)"), "GPS (device): only one", "comparison"),
        (small_table().assign(label=0), "only one class", "demographics"),
        (small_table().assign(label=-1), "too few eyes", "measures"),
        (small_table(4), "too few eyes", "groups"),
        (small_table()[["label"]], "no column of the table holds a measure", "flow"),
    ],
)
def test_a_cohort_that_lacks_something_gets_a_sentence_and_the_rest(table, message, survivor):
    report = onh.analyse(onh.Cohort(table), **QUICK)
    assert message in page_of(report)
    assert survivor in report.tables


def test_a_few_undiagnosed_scans_are_still_measured():
    table, scans = demo_cohort(people=3)
    report = onh.analyse(onh.Cohort(table.drop(columns="label"), scans))
    assert "no result for any classifier" in page_of(report)
    assert report.tables["measures"]["r0"].notna().all()


def test_own_classifiers_on_a_held_out_cohort():
    table = small_table(90)
    train, test = onh.Cohort(table[:50], name="here"), onh.Cohort(table[50:], name="there")
    report = onh.analyse(train, methods={"Logistic": LogisticRegression()}, test=test, by=["site"])
    assert report.tables["comparison"].at["Logistic", "people"] == 40
    assert "held-out cohort there" in page_of(report)
    assert "missing the columns site" in page_of(report)


def test_a_second_run_imports_nothing_heavy_and_a_change_is_never_stale(tmp_path):
    small_table().to_csv(tmp_path / "eyes.csv", index=False)
    (tmp_path / "data_manifest.yaml").write_text("cohorts: {mine: {table: eyes.csv}}")

    def run(seed=0):
        return onh.analyse(
            onh.load_cohort("mine", manifest=tmp_path / "data_manifest.yaml"), seed=seed
        )

    first = run()
    again = (
        "import sys, onh_toolkit as onh; onh.analyse(onh.load_cohort('mine'), 'out');"
        "assert not {'scipy', 'sklearn', 'plotly', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", again], cwd=tmp_path, check=True)
    assert (tmp_path / "out" / "report.html").read_bytes() == first.files["report.html"]
    assert run(seed=1).files["scores.csv"] != first.files["scores.csv"]
    small_table(41).to_csv(tmp_path / "eyes.csv", index=False)
    assert len(run().tables["scores"]) == 41


@pytest.mark.parametrize("name", ["measures.csv", "tables/groups.csv"])
def test_an_input_is_never_overwritten(tmp_path, name):
    (tmp_path / "tables").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(onh.OnhError, match="own files"):
        onh.analyse(onh.Cohort(small_table(), inputs=(tmp_path / name,)), tmp_path, **QUICK)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]
