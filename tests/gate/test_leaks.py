import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import onh_toolkit as onh
from onh_toolkit.check import check_cohort
from onh_toolkit.cli import app
from onh_toolkit.gate.leaks import person_keys
from onh_toolkit.surface.model import mean_params, model_surface

MEASURES = ["rim_area", "cup_area", "rim_volume", "cup_volume"]


@pytest.fixture(scope="module")
def scans():
    made = (onh.datasets.synthetic_eye(n, shape=(48, 48), loss=n % 2 * 0.6) for n in range(20))
    return [scan for scan, _ in made]


def cohort_of(scans, name="P{:06d}", **columns):
    names = [name.format(row) for row in range(len(scans))]
    table = pd.DataFrame({"label": np.arange(len(scans)) % 2, **columns}, names)
    return onh.Cohort(table, scans)


def table_of(seed, name):
    values = np.random.default_rng(seed).uniform(0.2, 2, (40, 4)).round(3)
    table = pd.DataFrame(values, [name.format(row) for row in range(40)], MEASURES)
    return table.assign(patient=table.index, label=np.arange(40) % 2)


@given(st.integers(0, 10**6), st.sampled_from(["p{}", "P{:08d}", "p-{}", " P_{:07d} ", "P.{}.0"]))
def test_a_respelt_id_is_the_same_person_and_the_next_is_not(number, spelling):
    plain, respelt, other = person_keys([f"P{number}", spelling.format(number), f"P{number + 1}"])
    assert plain == respelt != other


def test_ids_that_only_look_alike_stay_apart():
    assert (
        len(set(person_keys(["1-11", "11-1", "1.10", "1.1", "10", "1", "-", "?", "कि", "की"])))
        == 10
    )


@pytest.mark.parametrize(("first", "second"), [("{:04d}", "{}"), ("P{:06d}", "p{}")])
def test_respelt_patients_are_in_both_cohorts(first, second):
    train, test = onh.Cohort(table_of(0, first)), onh.Cohort(table_of(1, second))
    with pytest.raises(onh.OnhError, match=r"40 patients.*in both cohorts"):
        onh.cross_validate(onh.StepwiseClassifier(), train, test=test)


def test_within_a_cohort_they_are_one_person_and_it_says_so():
    cohort = onh.Cohort(pd.DataFrame({"patient": ["007", "7", "P-1", "p1", "8"]}))
    assert cohort.table["patient"].tolist() == ["007", "007", "P-1", "P-1", "8"]
    assert "007 = 7" in cohort.cautions[0]
    cohort.table.loc["1", "patient"] = "07"
    with pytest.raises(onh.OnhError, match="differ only in"):
        cohort.require_distinct()


def test_without_patients_a_fellow_eye_in_the_other_cohort_is_a_leak(scans):
    with pytest.raises(onh.OnhError, match="in both cohorts"):
        cohort_of(scans[:10], "{}_OD").require_distinct(cohort_of(scans[10:], "0{}_OS"))


def test_the_training_scans_are_no_test_cohort_under_other_names(scans):
    train = cohort_of(scans[:10])
    train.require_distinct(cohort_of(scans[10:], "new{}"))
    again = onh.Scan.from_arrays(scans[3].depth.astype("f4"), (0.07, 0.07), "OS")
    with pytest.raises(onh.OnhError, match=r"in both cohorts \(new2 is P000003 again"):
        onh.cross_validate(
            onh.BayesClassifier(), train, test=cohort_of([*scans[10:12], again], "new{}")
        )


def test_one_scan_under_two_people_is_an_error_but_under_one_a_doubt(scans):
    twice = cohort_of(scans[:8] * 2)
    with pytest.raises(onh.OnhError, match="P000000 and P000008 hold the same data"):
        onh.cross_validate(onh.BayesClassifier(), twice, 2)
    assert not check_cohort(twice).passed
    check = check_cohort(cohort_of(scans[:1] * 2, patient="Ann"))
    assert check.passed and check.problems["status"].tolist() == ["doubtful"]


def test_two_blank_scans_are_no_leak(scans):
    blank = onh.Scan.from_arrays(np.zeros((48, 48)), (0.07, 0.07), "OD")
    assert cohort_of([scans[0], blank, blank]).leaks() == []


def test_equal_rows_of_a_table_are_a_leak_only_beyond_chance():
    train, renamed = table_of(0, "a{}"), table_of(0, "b{}")
    assert "in both cohorts" in onh.Cohort(train).leaks(onh.Cohort(renamed))[0]
    both = pd.concat([train, renamed])
    assert len(onh.Cohort(both).leaks()) >= 36  # a few round numbers could be chance
    assert not onh.Cohort(both.drop(columns=MEASURES[1:])).leaks()


def test_onh_train_follows_the_paper_only_where_there_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data_manifest.yaml").write_text(
        "cohorts: {few: {synthetic: {people: 16}}}", "utf-8"
    )
    command = "train few --as-published --out m.npz --method "
    CliRunner().invoke(app, command + "bayes", catch_exceptions=False)
    assert onh.load_model("m.npz").as_published
    assert "no published form" in str(CliRunner().invoke(app, command + "stepwise").exception)


@pytest.mark.parametrize("method", ["bayes", "sas"])
def test_onh_score_marks_the_training_eyes_and_keeps_the_table(
    scans, method, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for row, scan in enumerate(scans):
        np.save(f"{row}.npy", scan.depth)
    rows = np.arange(20)
    table = pd.DataFrame({"file": [f"{row}.npy" for row in rows], "eye": "OD", "label": rows % 2})
    table.assign(patient=[f"secret{row}" for row in rows])[:16].to_csv("a.csv", index=False)
    table.assign(patient=rows, date="2020-01-31", score=7, site="x")[12:].to_csv(
        "b.csv", index=False
    )
    settings = "scan: {pixel_mm: 0.0604, depth_mm: 1}"
    entries = (f"{name}: {{table: {name}.csv, {settings}}}" for name in "ab")
    (tmp_path / "data_manifest.yaml").write_text(f"cohorts: {{{', '.join(entries)}}}", "utf-8")

    def run(command):
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    run(f"train a --method {method} --out m.npz")
    assert "trained on 4 of them" in run("score b --model m.npz --out s.csv")
    scores = pd.read_csv("s.csv")
    assert scores["trained_on"][:4].all() and scores["trained_on"][4:].isna().all()
    assert list(scores)[:4] == ["id", "score", "status", "reason"]
    assert {"patient", "eye", "date", "site", "score (table)"} <= set(scores)
    assert ({"low", "high"} <= set(scores)) == (method == "sas")
    assert "secret" not in repr(vars(onh.load_model("m.npz").device_))


@pytest.mark.parametrize(
    "alter",
    [
        lambda depth: depth.round(3),
        lambda depth: 1.2 * depth + 0.3,
        lambda depth: np.round(depth * 200) / 200,
        lambda depth: np.kron(depth, np.ones((2, 2))),
    ],
    ids=["whole µm", "rescaled", "steps of 5 µm", "twice the pixels"],
)
def test_a_rounded_or_rescaled_copy_is_a_leak(scans, alter):
    depth = alter(scans[3].depth)
    copy = onh.Scan.from_arrays(depth, (2.9 / len(depth),) * 2, "OD")
    assert "P000003 and P000006 hold" in cohort_of([*scans[:6], copy]).leaks()[0]
    assert "new1 is P000003" in cohort_of(scans[:6]).leaks(cohort_of([scans[9], copy], "new{}"))[0]


@pytest.mark.parametrize("noise", [0, 0.005])
def test_eyes_of_one_shape_are_no_copies(noise):
    axis, rng = np.linspace(-1.45, 1.45, 128), np.random.default_rng(0)
    shapes = (mean_params("normal") | {"r0": 0.4 + n / 100} for n in range(6))
    alike = [model_surface(p, axis, -axis) + rng.normal(0, noise, (128, 128)) for p in shapes]
    assert not cohort_of([onh.Scan.from_arrays(z, (2.9 / 127,) * 2, "OD") for z in alike]).leaks()


def test_a_later_scan_of_a_training_eye_is_never_called_unseen(scans):
    training = cohort_of(scans)
    model = onh.BayesClassifier(["r0"]).fit(onh.measure(training), training.table["label"])
    later = [onh.datasets.synthetic_eye(n)[0] for n in (30, 31)]
    visits = cohort_of([scans[0], *later], patient=["a", "a", "b"])
    assert visits.trained_on(model.device_).tolist() == [True, True, pd.NA]


def test_remembered_leaks_follow_an_edit_of_the_table(scans):
    cohort = cohort_of([scans[0], scans[1], scans[0]])
    assert len(cohort.leaks()) == len(cohort.leaks()) == 1
    cohort.table["patient"] = ["a", "b", "a"]
    assert cohort.leaks() == []
