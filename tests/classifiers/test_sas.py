from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr
from sklearn.metrics import roc_auc_score

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_anatomy, synthetic_eye
from onh_toolkit.errors import ModelError, ScanError
from onh_toolkit.sas.gp import GaussianProcess

SHAPE = (64, 64)  # coarse, for speed
TABLE, EYES = demo_anatomy(people=130)
SCANS = [eye.scan(SHAPE, id=id) for id, eye in EYES.items()]
Y, PEOPLE = TABLE["label"].to_numpy(), TABLE["patient"].to_numpy()
TRAIN, NEW = slice(130), slice(132, None)


@pytest.fixture(scope="module")
def model():
    return onh.SASClassifier().fit(SCANS[TRAIN], Y[TRAIN], PEOPLE[TRAIN])


def scores(model, scans):
    return model.predict_proba(scans)[:, 1]


def test_new_synthetic_eyes_are_told_apart(model):
    table, known = model.score_table(SCANS[NEW]), Y[NEW] >= 0
    assert roc_auc_score(Y[NEW][known], table["score"][known]) > 0.9
    assert table["score"].between(table["low"], table["high"]).all()
    assert table["novelty"].between(0.05, 1).all()
    assert (model.channels_, len(model.labels_)) == (["depth", "reflectance"], 130)


def test_the_interval_covers_a_known_probability_and_narrows_with_more_eyes():
    """Each eye's label is drawn with a probability that its loss sets."""
    rng, base = np.random.default_rng(0), next(iter(EYES.values())).undamaged
    few = [replace(base, loss=loss, eye="OD").scan((40, 40)) for loss in np.linspace(0, 0.7, 15)]
    truth, covered, widths = ndtr(np.linspace(-1.5, 1.5, 15)), [], {}
    for count in (60, 60, 60, 60, 60, 240):
        rows = rng.integers(15, size=count)
        scans = [replace(few[r], depth=few[r].depth + rng.normal(0, 0.003, (40, 40))) for r in rows]
        labels = (rng.random(count) < truth[rows]).astype(int)
        sas = onh.SASClassifier(["depth"], prior=labels.mean()).fit(scans, labels)
        table = sas.score_table(few)
        covered += list((table["low"] < truth) & (truth < table["high"]))
        widths[count] = (table["high"] - table["low"]).mean()
    assert np.mean(covered) >= 0.85
    assert widths[240] < 0.7 * widths[60] < 0.35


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
    moved = [replace(eye, centre=(0.6, -0.5)).scan((96, 96), 4.35) for eye in eyes]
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
    waves = good.depth + 0.9 * np.sin(2.5 * good.x) * np.sin(2.5 * good.y[:, None])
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


def test_as_published_every_stage_is_the_papers():
    from sklearn.decomposition import PCA

    scans = [eye.scan((256, 256), 2.56) for eye in list(EYES.values())[:28]]
    paper = onh.SASClassifier(as_published=True).fit(scans, Y[:28])
    path = paper.healthy_reference(scans[1])
    for name, image in scans[1].channels.items():  # no centring, blur, levelling or gain
        np.testing.assert_allclose(path.eye.image(name, path.channels), image, atol=1e-5)
    assert paper.bases_["depth"].packet.splits == ("", "a", "aa", "aaa", "aaaa")
    assert [len(basis.kept) for basis in paper.bases_.values()] == [8 * 8 + 1615] * 2
    joined = np.hstack([kernel.training_components for kernel in paper.reduction_.kernels])
    features = paper.transform(scans).to_numpy()
    assert joined.shape[1] == 28 // 4 + 3
    np.testing.assert_allclose(features, PCA(0.95).fit_transform(joined)[:, :7], atol=1e-4)
    free = GaussianProcess.fit(features[Y[:28] >= 0], Y[:28][Y[:28] >= 0], guarded=False)
    np.testing.assert_allclose(scores(paper, scans), ndtr(free.probit(features)), atol=0.01)
    np.testing.assert_array_equal(path.scores, paper.healthy_reference(scans[1], "gradient").scores)


def test_a_setting_that_is_given_overrides_the_papers():
    paper = onh.SASClassifier(["depth"], levels=3, guarded=True, as_published=True)
    assert (paper.fit(SCANS[:30], Y[:30]).channels_, paper.grid_.size) == (["depth"], 64)
    free = onh.SASClassifier(["depth"], levels=3, as_published=True).fit(SCANS[:30], Y[:30])
    assert free.process_.log_likelihood > paper.process_.log_likelihood


def test_a_thickness_is_used_only_when_named_and_its_map_shows_thinning():
    scans = [replace(scan, layers={"bm": np.full(SHAPE, 2.2)}) for scan in SCANS[:40]]
    assert onh.SASClassifier().fit(scans, Y[:40]).channels_ == ["depth", "reflectance"]
    sas = onh.SASClassifier(["depth", "thickness"]).fit(scans, Y[:40])
    path = sas.healthy_reference(scans[np.flatnonzero(Y == 1)[0]])
    assert path.map("thickness").min() < -0.02
    assert path.map("thickness").max() <= 0
    assert sas.variants(None) == {"topography": {"channels": ["depth"]}}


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
