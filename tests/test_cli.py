import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.cli import main
from onh_toolkit.cohort.measuring import MEASURES
from onh_toolkit.io.manifest import packaged

MANIFEST = """cohorts:
  few: {synthetic: {people: 30}}
  clinic:
    table: yeux.csv
    columns: {file: Fichier, eye: Œil, label: Diagnostic}
    labels: {sain: normal}
    eyes: {D: right, G: left}
    scan: {modality: hrt, pixel_mm: 0.0227, depth_mm: -0.001, missing: 0}
"""


@pytest.fixture(autouse=True)
def _in_a_study_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data_manifest.yaml").write_text(MANIFEST, "utf-8")


@pytest.fixture
def run(monkeypatch, capsys):
    """The exit code (or the error's sentence) and the output of a command."""

    def run(command):
        monkeypatch.setattr(sys, "argv", ["onh", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def clinic(tmp_path):
    """Heights in µm, a European spreadsheet and two broken files. Returns the clean scans."""
    (tmp_path / "données").mkdir()
    lines, clean = ["Étude 2024;;;;", "", " FICHIER ;Œil;Patient;Diagnostic;Age"], []
    for row in range(10):
        left = row % 2
        depth = onh.datasets.synthetic_eye(row, shape=(128, 128), cup_depth=0.6)[0].depth
        heights = np.pad(np.rint(-1000 * depth[:, :: -1 if left else 1]), 2)
        np.save(tmp_path / "données" / f"{row:03}.npy", heights.astype(np.int16))
        label = "Sain" if row < 4 else "POAG "
        lines += [f"données\\{row:03}.npy;{'DG'[left]};0{row // 2};{label};6{row},5", ";;;;"]
        array = np.where(heights == 0, np.nan, heights * -0.001)
        clean.append(onh.Scan.from_arrays(array, (0.0227,) * 2, "RL"[left], id=f"{row:03}"))
    (tmp_path / "yeux.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    os.truncate(tmp_path / "données/003.npy", 0)
    os.truncate(tmp_path / "données/008.npy", 5000)
    return [scan for scan in clean if scan.id not in ("003", "008")]


def test_a_clinics_folder_gives_the_measures_of_clean_arrays_and_two_failures(run, clinic):
    code, out = run("analyse clinic --out out --method bayes --n-boot 50")
    measures = pd.read_csv("out/measures.csv", dtype={"id": str}, index_col="id")
    expected = onh.measure(clinic)[list(MEASURES)]
    np.testing.assert_allclose(measures.loc[expected.index, expected.columns], expected, 1e-9)
    assert measures.index[measures["status"] == "failed"].tolist() == ["003", "008"]
    assert code == 0 and "003.npy: the file is empty" in out and "008.npy: the file is trunc" in out


def test_check_lists_the_tables_and_the_files_problems_at_once(run, clinic, tmp_path):
    with (tmp_path / "yeux.csv").open("ab") as table:
        table.write("\r\ndonnées/000.npy;D;9;suspect;\r\nx_OD.npy;G;9;;".encode("cp1252"))
    (tmp_path / "x_OD.npy").write_bytes((tmp_path / "données/001.npy").read_bytes())
    code, out = run("check clinic")
    for problem in (
        "row 24: unknown diagnosis 'suspect'",
        "rows 4, 24: duplicate id '000'",
        "003.npy: the file is empty",
        "008.npy: the file is truncated",
        "x_OD: it is read as OS, but is named OD",
        "001 and x_OD hold the same data under two people",
    ):
        assert problem in out
    assert code == 1 and (tmp_path / "results/check-clinic.html").exists()


def test_a_trained_model_scores_as_it_does_in_python(run):
    assert run("train few --method bayes --out model.npz")[0] == 0
    assert run("score few --model model.npz --out scores.csv")[0] == 0
    cohort = onh.load_cohort("few")
    model = onh.BayesClassifier().fit(measures := onh.measure(cohort), cohort.table["label"])
    scores = pd.read_csv("scores.csv")
    assert scores.columns.tolist()[:4] == ["id", "score", "status", "reason"]
    assert scores["id"].tolist() == cohort.table.index.tolist()
    np.testing.assert_allclose(scores["score"], model.predict_proba(measures)[:, 1], atol=1e-12)


def test_ids_that_look_like_formulas_stay_text(run, clinic, tmp_path):
    (tmp_path / "yeux.csv").write_text(
        "id,Fichier,Œil,Diagnostic\n=1+1,données/000.npy,D,", "utf-8"
    )
    assert run("score clinic --model published --any-device --out s.csv")[0] == 0
    assert pd.read_csv("s.csv")["id"].tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    ("command", "sentence"),
    [
        ("analyse clinik", "did you mean 'clinic'"),
        ("analyse clinic --manifest absent.yaml", "absent.yaml: file not found"),
        ("analyse few --method bays", "no method 'bays'"),
        ("score few --model absent.npz --out s.csv", "cannot load absent.npz"),
        ("score few --model published --out yeux.csv/s.csv", "yeux.csv"),
        ("score clinic --model published --out yeux.csv", "cohort's own files"),
        ("train clinic --method bayes --out données/000.npy", "cohort's own files"),
        ("train clinic --method bayes --out données", "is a folder"),
        ("check clinic --out data_manifest.yaml", "cohort's own files"),
        ("lab --manifest absent.yaml", "absent.yaml"),
    ],
)
def test_an_error_is_a_sentence_and_changes_no_input(run, clinic, tmp_path, command, sentence):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    code, _ = run(command)
    assert code.startswith("Error: ") and sentence in code
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_cohort_with_no_usable_eye_is_an_error(run, clinic, tmp_path):
    (tmp_path / "data_manifest.yaml").write_text(MANIFEST.replace("0.0227", "22.7"), "utf-8")
    assert "no eye could be measured" in run("analyse clinic --method bayes")[0]


@pytest.mark.parametrize(("given", "folder"), [("mine", "mine"), ("", "notebooks")])
def test_lab_copies_only_the_absent_notebooks(run, tmp_path, monkeypatch, given, folder):
    launched = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launched.extend)
    names = sorted(path.name for path in packaged("notebooks").glob("*.ipynb"))
    (tmp_path / folder).mkdir()
    (tmp_path / folder / names[0]).write_bytes(b"edited")
    assert run(f"lab {given} --no-browser --port 8890")[0] == 0
    assert sorted(path.name for path in (tmp_path / folder).iterdir()) == names
    assert (tmp_path / folder / names[0]).read_bytes() == b"edited"
    assert launched[-3:] == ["--no-browser", "--port", "8890"]
    monkeypatch.chdir(folder)  # as a notebook's kernel does
    assert onh.load_cohort("few").notes == tmp_path / "onh-notes/few"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "onh_toolkit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "analyse" in result.stdout
    assert not any(name in result.stderr for name in ("scipy", "sklearn", "pandas", "plotly"))


@pytest.mark.skipif(
    not (sys.prefix + __file__).isascii(), reason="Python cannot start from this path in ASCII"
)
def test_no_utf8_locale_is_needed(tmp_path):
    (tmp_path / "yeux.csv").write_text("Fichier,Œil,Diagnostic,MPHSD\nΩ.npy,D,,70", "utf-8")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "onh_toolkit", "check", "clinic"]
    result = subprocess.run(command, capture_output=True, env=os.environ | plain, check=False)
    assert b"MPHSD is 70" in result.stdout and b"Traceback" not in result.stderr
