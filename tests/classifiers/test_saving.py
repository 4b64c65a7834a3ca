import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.classifiers import METHODS, NEED_OCT, by_name
from onh_toolkit.datasets.synthetic import demo_cohort
from onh_toolkit.errors import ModelError

COHORT = onh.Cohort(*demo_cohort(people=50))
FOR_MAPS = [method for method in METHODS if method not in NEED_OCT]


@pytest.mark.parametrize("method", FOR_MAPS)
def test_a_saved_model_scores_exactly_as_before(method, tmp_path):
    model = by_name(method)()
    X = model.inputs(COHORT)
    onh.save_model(model.fit(X, COHORT.table["label"]), tmp_path / "model")
    loaded = onh.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.score_table(X), model.score_table(X), check_exact=True)
    assert (loaded.get_params(), loaded.device_) == (model.get_params(), model.device_)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert b"S001" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("method", FOR_MAPS)
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_a_released_format_still_gives_its_scores(method, version):
    """The files were trained on synthetic eyes. If this fails, write a migration."""
    released = Path(__file__).with_name(f"format_{version}")
    model = onh.load_model(released / f"{method}.npz")
    expected = pd.read_csv(released / "scores.csv")[method]
    scores = model.score_table(model.inputs(COHORT))["score"]
    # The first release missed a few cups that are now found, with a reason.
    same_fit = onh.measure(COHORT)["reason"].eq("").to_numpy()
    assert same_fit.mean() > 0.9
    np.testing.assert_allclose(scores[same_fit], expected[same_fit], atol=0.01)


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    description = json.loads(arrays["description"].item())
    change(description)
    np.savez(path, **arrays | {"description": json.dumps(description)})


def test_a_released_as_published_model_keeps_the_indices_that_it_learnt_from(tmp_path):
    on_the_grid, path = onh.measure(COHORT), tmp_path / "model.npz"
    model = onh.BayesClassifier(as_published=True).fit(on_the_grid, COHORT.table["label"])
    onh.save_model(model, path)
    rewritten(path, lambda description: description["model"]["state"].pop("own_pixels"))
    released, expected = onh.load_model(path), model.predict_proba(on_the_grid)
    np.testing.assert_allclose(released.predict_proba(released.inputs(COHORT)), expected)
    assert not np.allclose(model.predict_proba(model.inputs(COHORT)), expected, atol=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (
            lambda path: path.write_bytes(
                path.read_bytes().replace("guarded".encode("utf-32-le"), bytes(28))
            ),
            "damaged",
        ),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.unlink(), "No such file"),
        (lambda path: np.savez(path, description=np.array([{}], object)), "damaged"),
        (lambda path: rewritten(path, lambda d: d.update(format_version=99)), "newer"),
        (
            lambda path: rewritten(path, lambda d: d["model"].update({"kind": "os.system"})),
            "not a part",
        ),
    ],
)
def test_a_bad_file_is_named(spoil, message, tmp_path):
    onh.save_model(onh.BayesClassifier.published(), path := tmp_path / "model.npz")
    spoil(path)
    with pytest.raises(ModelError, match=f"model.npz: .*{message}"):
        onh.load_model(path)


def test_an_untrained_model_is_not_saved(tmp_path):
    with pytest.raises(ModelError, match="trained"):
        onh.save_model(onh.BayesClassifier(), tmp_path / "model.npz")
