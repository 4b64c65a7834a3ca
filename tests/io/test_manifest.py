import pytest

from onh_toolkit import OnhError, load_cohort
from onh_toolkit.io.manifest import read_manifest

CLEAN = """cohorts:
  study:
    table: eyes.csv
    labels: {no: normal, 01: glaucoma}
    scan:
      pixel_mm: 0.0113
      depth_mm: -0.001
      missing: 0
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "data_manifest.yaml").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "data_manifest.yaml")

    return read


def test_yaml_leaves_words_as_typed(read):
    entry = read(CLEAN).cohorts["study"]
    assert entry.labels == {"no": "normal", "01": "glaucoma"}
    assert (entry.scan.pixel_mm, entry.scan.depth_mm, entry.scan.missing) == (0.0113, -0.001, (0,))


def test_yamls_own_infinity_is_a_number(read):
    assert read(CLEAN + "      max_mphsd_um: .inf").cohorts["study"].scan.max_mphsd_um > 1e9


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# µm\n" + CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("  ", "\t"), "utf-8"),
        (CLEAN.replace("-0.001", "-1e-3").replace("pixel_mm", "Pixel-MM"), "utf-8"),
        ("version: 1\n" + CLEAN + "    columns:\n", "utf-8"),
    ],
)
def test_a_manifest_as_people_save_it(read, text, encoding):
    assert read(text, encoding).cohorts == read(CLEAN).cohorts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pixel_mm", "pixle_mm", "cohorts.study.scan: unknown key 'pixle_mm'.*mean 'pixel_mm'"),
        ("table", "tabel", "cohorts.study: unknown key 'tabel': did you mean 'table'"),
        ("      missing", "    missing", "'missing' belongs under `scan`"),
        ("0.0113", "0,0113", "cohorts.study.scan.pixel_mm: .*number.*'0,0113'"),
        ("0.0113", "-1", "pixel_mm: .*greater than 0"),
        ("missing", "depth_mm", "line 8: 'depth_mm' stands twice"),
        ("table: eyes.csv", "files: {patient}.npy", "from line 3.*single quotes"),
        ("table: eyes.csv", "credit: us", "either `table`"),
        ("eyes.csv", "eyes.csv\n    sheet: Eyes", "remove `sheet`, which cannot be applied"),
        ("table: eyes.csv", "synthetic: {seed: 1}", "remove `labels` and `scan`"),
        ("cohorts", "version: 2\ncohorts", "reads version 1, not 2"),
        ("study", "../study", "fit for a folder"),
        ("eyes.csv", "!!python/name:os.getcwd", "could not determine a constructor"),
    ],
)
def test_a_fault_of_the_manifest_names_its_place(read, old, new, message):
    with pytest.raises(OnhError, match=f"data_manifest.yaml.*{message}"):
        read(CLEAN.replace(old, new))


def test_the_working_folders_manifest_comes_before_the_packaged(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read("cohorts: {small: {synthetic: {people: 3}}}")
    assert load_cohort("small").table["patient"].nunique() == 3
    assert load_cohort("demo").notes == tmp_path / "onh-notes" / "demo"
    with pytest.raises(OnhError, match=r"no cohort 'smal'.*did you mean 'small'"):
        load_cohort("smal")
