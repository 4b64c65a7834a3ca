import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy, synthetic_eye
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.plots import sas as plots

NOTCHES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "notches.py"))
TABLE, EYES = demo_anatomy(people=130)
SCANS = [eye.scan(id=id) for id, eye in EYES.items()]
Y, PEOPLE = TABLE["label"].to_numpy(), TABLE["patient"].to_numpy()
TRAIN, NEW = slice(130), slice(132, None)


@pytest.fixture(scope="module")
def model():
    return onh.SASClassifier().fit(SCANS[TRAIN], Y[TRAIN], PEOPLE[TRAIN])


def scores(model, scans):
    return model.predict_proba(scans)[:, 1]


def test_new_synthetic_eyes_are_told_apart_with_an_interval(model):
    table, known = model.score_table(SCANS[NEW]), Y[NEW] >= 0
    assert roc_auc_score(Y[NEW][known], table["score"][known]) > 0.9
    assert (table["low"] <= table["score"]).all()
    assert (table["score"] <= table["high"]).all()
    assert table["novelty"].between(0.05, 1).all()
    assert (model.channels_, len(model.labels_)) == (["depth", "reflectance"], 130)


def test_offset_tilt_gain_holes_and_side_do_not_move_a_score(model):
    rng, eyes = np.random.default_rng(0), list(EYES.values())[NEW][:20]
    plain = [eye.scan() for eye in eyes]

    def disturbed(scan):
        depth = scan.depth + 1 + 0.15 * scan.x - 0.1 * scan.y[:, None]
        depth[rng.random(depth.shape) < 0.03] = np.nan
        return replace(scan, depth=depth, images={"reflectance": 3 * scan.reflectance})

    expected = scores(model, plain)
    np.testing.assert_allclose(scores(model, map(disturbed, plain)), expected, atol=0.03)
    mirrored = [replace(eye, eye={"OD": "OS", "OS": "OD"}[eye.eye]).scan() for eye in eyes]
    np.testing.assert_array_equal(scores(model, mirrored), expected)


def test_an_image_that_is_not_centred_on_the_disc_scores_alike(model):
    eyes = list(EYES.values())[NEW][:20]
    moved = [replace(eye, centre=(0.6, -0.5)).scan((192, 192), 4.35) for eye in eyes]
    assert np.median(np.abs(scores(model, moved) - scores(model, SCANS[NEW][:20]))) < 0.02


def test_an_image_much_smaller_than_the_models_field_is_not_scored(model):
    table = model.score_table([synthetic_eye(field_mm=2.1)[0]])
    assert table["reason"].item() == "the image is 2.1 mm across, but 2.6 are needed"


def test_refitting_and_reordering_change_nothing(model):
    again = onh.SASClassifier().fit(SCANS[140:], Y[140:])
    again.healthy_reference(SCANS[0])
    again.fit(SCANS[TRAIN][::-1], Y[TRAIN][::-1], PEOPLE[TRAIN][::-1])
    np.testing.assert_allclose(scores(again, SCANS[NEW]), scores(model, SCANS[NEW]), atol=1e-5)
    ill = synthetic_eye(5, loss=0.6)[0]
    maps = [each.healthy_reference(ill).abnormality for each in (model, again)]
    np.testing.assert_allclose(*maps, atol=1e-4)


def test_the_prior_moves_the_odds_and_the_shares_sum_to_them(model):
    even = scores(model, SCANS[NEW])
    np.testing.assert_allclose(expit(model.explain(SCANS[NEW]).sum(axis=1)), even, atol=1e-9)
    screening = onh.SASClassifier(prior=0.1).fit(SCANS[TRAIN], Y[TRAIN], PEOPLE[TRAIN])
    np.testing.assert_allclose(scores(screening, SCANS[NEW]), expit(logit(even) + logit(0.1)))


@pytest.mark.parametrize("depth", [0.7, 1.5, 3])
def test_a_grossly_excavated_disc_is_never_healthy(model, depth):
    healthy = [synthetic_eye(seed)[0] for seed in range(10)]
    pit = depth * expit((0.9 - np.hypot(healthy[0].x, healthy[0].y[:, None])) / 0.05)
    table = model.score_table([replace(scan, depth=scan.depth + pit) for scan in healthy])
    assert ((table["score"] > 0.5) | (table["status"] == "unfamiliar")).all()


def test_bad_eyes_get_a_status_and_the_rest_a_score(model):
    good = SCANS[-1]
    waves = good.depth + np.sin(8 * good.x) * np.sin(8 * good.y[:, None])
    bad = [replace(good, depth=z) for z in (good.depth * np.nan, -good.depth, waves)]
    bad += [replace(good, images={}), replace(good, modality="oct")]
    table = model.score_table([good, *bad])
    assert table["status"].tolist() == ["ok", "failed", "failed", "unfamiliar", "failed", "refused"]
    assert table["score"].isna().tolist() == [False] + [True] * 5
    with pytest.raises(ScanError, match="unlike any training eye"):
        model.healthy_reference(bad[2])
    for scan, message in zip(bad[3:], ["channel reflectance", "modality"], strict=True):
        with pytest.raises(ModelError, match=message):
            model.predict([scan])


@pytest.mark.parametrize(
    ("settings", "scans", "labels", "message"),
    [
        ({}, SCANS[:20], np.zeros(20), "only one class"),
        ({}, [*SCANS[:19], replace(SCANS[19], modality="oct")], Y[:20], "mixed modalities"),
        ({"channels": ["depth", "slab_0"]}, SCANS[:20], Y[:20], "channel slab_0 is missing"),
        ({"wavelet": "sym99"}, SCANS[:20], Y[:20], "sym99"),
    ],
)
def test_bad_training_data_is_named(settings, scans, labels, message):
    with pytest.raises(ModelError, match=message):
        onh.SASClassifier(**settings).fit(scans, labels)


@pytest.mark.parametrize(
    "settings", [{}, {"best_basis": True}, {"field_mm": 2.56, "levels": 5}, {"max_eyes": 10}]
)
def test_a_dozen_eyes_with_no_reflectance_are_enough(settings):
    scans = [replace(scan, images={}) for scan in SCANS[:14]]
    few = onh.SASClassifier(**settings).fit(scans, Y[:14])
    assert few.channels_ == ["depth"]
    assert np.isfinite(few.healthy_reference(scans[2]).abnormality).all()
    assert len(few.labels_) == settings.get("max_eyes", 14)


@pytest.mark.parametrize("method", ["damage", "gradient"])
def test_the_path_falls_from_the_eyes_own_score(model, method):
    scan = synthetic_eye(5, loss=0.6, eye="OS")[0]
    path = model.healthy_reference(scan, method)
    assert path.scores[0] == pytest.approx(scores(model, [scan])[0])
    assert (np.diff(path.scores) < 0).all()
    assert path.scores[-1] < 0.1 < 0.5 < path.scores[0]
    assert path.stop_reason
    assert path.abnormality.shape == path.x.shape == path.y.shape
    np.testing.assert_allclose(path.surface(0) - path.surface(), path.abnormality, atol=1e-9)
    assert path.sectors().shape == (6, 2)
    assert path.sectors()["depth"].mean() > 0
    assert path.map("reflectance").any()


def test_the_map_finds_a_known_notch():
    pair = NOTCHES["round_cup"]
    pairs = [pair(seed) for seed in range(1000, 1030)]
    near, correlation, healthy_size = NOTCHES["truth"](NOTCHES["trained_on"](pair, 80), pairs)
    assert near >= 0.9
    assert correlation >= 0.8
    assert healthy_size < 0.3


def test_the_search_scores_each_candidate_as_a_plain_validation_would(tmp_path):
    from sklearn.model_selection import StratifiedGroupKFold

    rows = np.flatnonzero(Y >= 0)[:60]
    scans, labels, people = [SCANS[row] for row in rows], Y[rows], PEOPLE[rows]
    search = onh.SASSearch(None, ["db2", "sym4"], [2.0, 4.0], [(4, 2), (8, 3)], folds=3)
    results = search.fit(scans, labels, people).results
    assert len(results) == 2 + 4
    assert search.best_.width == results["width"][results["auc"][2:].idxmax()]
    plain, held = onh.SASClassifier(**results.iloc[2].drop("auc")), np.zeros(60)
    for train, test in StratifiedGroupKFold(3).split(rows, labels, people):
        plain.fit([scans[row] for row in train], labels[train], people[train])
        held[test] = scores(plain, [scans[row] for row in test])
    assert results["auc"][2] == pytest.approx(roc_auc_score(labels, held), abs=2e-3)
    onh.save_model(search, tmp_path / "model.npz")
    loaded = onh.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(scores(loaded, scans), scores(search, scans))


def test_the_figures_show_the_model(model):
    scan = synthetic_eye(5, loss=0.6, eye="OS")[0]
    path = model.healthy_reference(scan)
    assert len(plots.plot_packet_tree(model, SCANS).data[1].x) == 1 + 4 * model.grid_.levels
    assert plots.plot_selection(model).data[1].z.sum() == len(model.bases_["depth"].kept)
    assert len(plots.plot_thumbnails(model, SCANS).layout.images) > 10
    assert len(plots.plot_features(model, path).data[-1].x) == len(path.scores)
    assert f"SAS {path.scores[0]:.2f}" in plots.plot_abnormality(path, scan).layout.title.text
    first, last = (plots.plot_maps(path, scan, step).data[1] for step in (0, -1))
    assert first.zmax == last.zmax == pytest.approx(np.abs(path.abnormality).max())
