"""Slips made on real eyes, and judged by a model that was trained on other people."""

from copy import copy

import numpy as np
import onh_widgets
import pandas as pd
import pytest

import onh_toolkit as onh
from onh_toolkit.check import check_cohort
from onh_toolkit.errors import ModelError, attempt
from onh_toolkit.gate.device import Device

VOXEL = 0.09375
OTHER_SIDE = {"OD": "OS", "OS": "OD"}


@pytest.fixture(scope="module")
def people(real_data):
    """One eye of each of 120 people, healthy and not by turns."""
    cohort = onh.load_cohort("nyu-oct", root=real_data / "nyu-oct")
    eyes = cohort.table.drop_duplicates("patient").groupby("label").head(60)
    turn = eyes.groupby("label").cumcount().sort_values(kind="stable")
    return cohort.select(turn.index)


@pytest.fixture(scope="module")
def model(people, tmp_path_factory):
    training, path = people.select(people.table.index[:80]), tmp_path_factory.mktemp("m") / "m.npz"
    onh.save_model(onh.BayesClassifier().fit(onh.measure(training), training.table["label"]), path)
    return onh.load_model(path)


@pytest.fixture(scope="module")
def cubes(people, real_data):
    ids = people.table.index[80:]
    return [(np.load(real_data / "nyu-oct" / f"{id}.npy"), id[-2:]) for id in ids]


@pytest.fixture(scope="module")
def maps(people):
    """The same eyes' depths, as the camera saw them."""
    return [(s.depth[:, :: 1 if s.eye == "OD" else -1], s.eye) for s in people.scans[80:]]


def volumes(cubes, alter=lambda cube: cube, pixel=VOXEL, depth=VOXEL):
    return [onh.Scan.from_volume(alter(cube), (pixel, pixel, depth), side) for cube, side in cubes]


def surfaces(maps, alter=lambda depth, side: (depth, side)):
    altered = (alter(*eye) for eye in maps)
    return [onh.Scan.from_arrays(depth, (VOXEL, VOXEL), side, "oct") for depth, side in altered]


def refusal(model, scans):
    """Why no eye has a score."""
    try:
        scores = model.score_table(onh.measure(scans))
    except ModelError as error:
        return str(error)
    assert scores["score"].isna().all()
    return scores["reason"].iloc[0]


def cohort_of(scans):
    rows = range(len(scans))
    return onh.Cohort(pd.DataFrame({"patient": rows, "label": [row % 2 for row in rows]}), scans)


def grey_levels(depth, side):
    return np.round(255 * (depth - np.nanmin(depth)) / 2) / 1000, side


SLIPS = {
    "transposed": (lambda depth, side: (depth.T, side), "`axes`"),
    "sides swapped": (lambda depth, side: (depth, OTHER_SIDE[side]), "`eye`"),
    "heights": (lambda depth, side: (-depth, side), "sign of `depth_mm`"),
    "grey levels": (grey_levels, "`depth_mm`"),
}


@pytest.mark.parametrize(("alter", "setting"), SLIPS.values(), ids=SLIPS)
def test_anatomy_alone_names_the_setting(model, maps, alter, setting):
    scans = surfaces(maps, alter)
    assert setting in refusal(model, scans)
    check = check_cohort(cohort_of(scans))
    assert not check.passed and setting in check.problems["reason"].iloc[0]
    with pytest.raises(ModelError, match=setting):
        onh.cross_validate(onh.BayesClassifier(), cohort_of(scans), 2)


@pytest.mark.parametrize(
    ("alter", "setting"),
    [
        (lambda depth, side: (depth[::-1], side), "`flip: rows`"),
        (lambda depth, side: (depth / 2, side), "`depth_mm`"),
        (lambda depth, side: (depth[:, :: 1 if side == "OS" else -1], side), "right eyes alone"),
    ],
)
def test_a_model_knows_more_slips(model, maps, alter, setting):
    assert setting in refusal(model, surfaces(maps, alter))


@pytest.mark.parametrize(
    ("slip", "setting"),
    [
        ({"pixel": 1.5 * VOXEL}, "`pixel_mm`"),
        ({"pixel": VOXEL / 1.5}, "`pixel_mm`"),
        ({"depth": VOXEL / 2}, "`depth_mm`"),
        ({"alter": lambda cube: cube[::-1]}, "`depth` to `flip`"),
        ({"alter": lambda cube: np.maximum(cube, 25) - 25}, "brighter than black"),
        ({"alter": lambda cube: np.maximum(cube, 40) - 40}, "brighter than black"),
    ],
)
def test_volumes_with_a_wrong_setting_get_no_scores(model, cubes, slip, setting):
    assert setting in refusal(model, volumes(cubes[:20], **slip))


def test_heavy_noise_leaves_no_score(model, cubes):
    rng = np.random.default_rng(0)
    noisy = volumes(cubes, lambda cube: np.clip(cube + rng.normal(0, 30, cube.shape), 0, 255))
    assert "noisy" in refusal(model, noisy)


def test_a_batch_of_peripheral_retina_gets_no_score_but_a_disc_among_it_does(model, maps):
    corners = surfaces(maps, lambda depth, side: (depth[-24:, :24], side))
    scores = model.score_table(onh.measure([*corners, *surfaces(maps[1:2])]))
    assert scores["score"].notna().tolist() == [False] * 40 + [True]


def test_healthy_clinics_and_advanced_ones_are_scored(model, people):
    eyes = onh.measure(people)[80:].join(people.table["label"])
    advanced = eyes.query("label == 1").nlargest(12, "gr")
    for clinic in (eyes, eyes.query("label == 0"), advanced, eyes.nsmallest(12, "zm")):
        assert model.score_table(clinic)["score"].notna().all()


def test_too_few_eyes_to_judge_are_scored_however_many_their_visits(model, maps):
    swapped = surfaces(maps[:3], SLIPS["sides swapped"][0])
    scores = model.score_table(onh.measure(swapped * 10))
    assert scores["score"].notna().all() and scores["reason"].str.contains("under 8 eyes").all()


def test_a_small_fold_is_not_called_unjudged(people):
    scores = onh.cross_validate(onh.BayesClassifier(), people, 40).scores
    assert not scores["reason"].str.contains("under 8").any()


def test_a_few_mirrored_eyes_are_named_and_the_rest_are_not(model, cubes):
    slipped = [(cube, OTHER_SIDE[side]) for cube, side in cubes[:4]]
    scores = model.score_table(onh.measure(volumes([*slipped, *cubes[4:]])))
    named = scores["cause"].eq("orientation") & scores["reason"].str.contains("`eye`")
    assert named[:4].sum() >= 2 and not named[4:].any()


def test_a_cohort_in_which_every_row_says_od_is_refused(model, cubes):
    right = [cube if side == "OD" else cube[:, :, ::-1] for cube, side in cubes]
    scans = volumes([(cube[:, :, :: (-1) ** row], "OD") for row, cube in enumerate(right)])
    assert "each scan's own side" in refusal(model, scans)
    assert not check_cohort(cohort_of(scans)).passed


@pytest.mark.parametrize("ratio", [0.75, 1.33])
def test_unequal_pixel_sides_are_refused(model, cubes, ratio):
    scans = [onh.Scan.from_volume(c, (VOXEL, ratio * VOXEL, VOXEL), side) for c, side in cubes]
    assert "`pixel_y_mm`" in refusal(model, scans) and not check_cohort(cohort_of(scans)).passed


def test_a_defect_that_all_eyes_share_is_no_slip(model, maps):
    x = (np.arange(64) - 31.5) * VOXEL
    notch = 0.25 * np.exp(-(x**2 + (x[:, None] + 0.7) ** 2) / (2 * 0.2**2))
    scans = surfaces(maps, lambda depth, side: (depth + notch, side))
    assert model.score_table(onh.measure(scans))["score"].notna().mean() > 0.9


def test_a_slip_at_one_site_is_named_though_the_other_sites_outnumber_it(people, maps):
    scans = [*people.scans[:80], *surfaces(maps, SLIPS["transposed"][0])]
    cohort = cohort_of(scans)
    assert check_cohort(cohort).passed
    cohort.table["Site"] = ["north"] * 80 + ["south"] * 40
    assert "where Site is south, the rims" in check_cohort(cohort).problems["reason"].iloc[0]
    with pytest.raises(ModelError, match="where Site is south"):
        onh.analyse(cohort, methods="sas")
    for method in (onh.BayesClassifier, onh.MRAClassifier, onh.SASClassifier):
        with pytest.raises(ModelError, match="where Site is south"):
            onh.cross_validate(method(), cohort, 10)
    sound = onh.Cohort(cohort.table, list(people.scans))
    assert check_cohort(sound).passed


def test_any_device_accepts_another_size_but_not_the_wrong_side(model, cubes, maps):
    large = onh.measure(volumes(cubes[:20], pixel=1.5 * VOXEL))
    assert model.device_.refusals(large, any_device=True) == {}
    with pytest.raises(ModelError, match="nasal and temporal"):
        Device().refusals(onh.measure(surfaces(maps, SLIPS["sides swapped"][0])), any_device=True)


def test_a_score_that_any_device_lets_through_says_so(model, maps):
    other = [onh.Scan.from_arrays(depth, (VOXEL, VOXEL), side, "hrt") for depth, side in maps]
    scores = copy(model).set_params(any_device=True).score_table(onh.measure(other))
    assert scores["score"].notna().all()
    assert scores["reason"].str.contains("learnt from the modality oct, not hrt").all()


def test_any_device_leaves_on_the_models_own_check_of_orientation(model, maps):
    upended = onh.measure(surfaces(maps, lambda depth, side: (depth[::-1], side)))
    with pytest.raises(ModelError, match="`flip: rows`"):
        model.device_.refusals(upended, any_device=True)


ROUTES = {
    "score": lambda cohort, model: model.score_table(model.inputs(cohort)),
    "train": lambda cohort, model: onh.cross_validate(onh.GPSClassifier(), cohort, 2),
    "train on images": lambda cohort, model: onh.cross_validate(onh.SASClassifier(), cohort, 2),
    "analyse": lambda cohort, model: onh.analyse(cohort, methods=[]),
    "a single measure": lambda cohort, model: onh.Analysis(cohort, []).scores("r0"),
    "case": lambda cohort, model: onh.person_page(cohort, "5", model),
    "change": lambda cohort, model: onh.analyse_change(cohort).table,
}
BATCH_SLIPS = {
    "transposed": (lambda depth, side: (depth.T, side), "`axes`"),
    "sides swapped": SLIPS["sides swapped"],
    "heights": SLIPS["heights"],
}


@pytest.mark.parametrize(("alter", "setting"), BATCH_SLIPS.values(), ids=BATCH_SLIPS)
def test_a_slip_at_one_site_is_refused_on_every_route(model, people, maps, alter, setting):
    sound = [(s.depth[:, :: 1 if s.eye == "OD" else -1], s.eye) for s in people.scans[:40]]
    cohort = cohort_of([*surfaces(sound), *surfaces(maps, alter)])
    cohort.table["site"] = ["north"] * 40 + ["south"] * 40
    cohort.table["patient"] = [str(row // 2) for row in range(80)]
    cohort.table["date"] = ["2020-01-31", "2021-01-31"] * 40
    assert setting in check_cohort(cohort).problems["reason"].iloc[0]
    for name, route in ROUTES.items():
        reason = getattr(attempt(route, cohort, model), "reason", "")
        assert reason.startswith("where site is south") and setting in reason, name


def test_any_device_reaches_the_panels_that_judge_the_cohort_themselves(people, cubes, tmp_path):
    labels = people.table["label"].to_numpy()[80:]
    cohort = cohort_of(volumes(cubes, pixel=1.5 * VOXEL))
    cohort.table["label"], cohort.table["date"], cohort.notes = labels, "2020-01-31", tmp_path
    for any_device in (False, True):
        analysis = onh.Analysis(cohort, [], disc=False, any_device=any_device)
        panels = onh_widgets.ModelPanel(analysis), onh_widgets.FollowUpPanel(analysis)
        panels[0].preset("selected")
        assert ["pixel_mm" in str(panel.error) for panel in panels] == [not any_device] * 2


def test_any_device_reaches_the_classifier_that_a_search_trains(people, cubes):
    large, labels = volumes(cubes, pixel=1.5 * VOXEL), people.table["label"].to_numpy()[80:]
    search = onh.SASSearch(wavelets=["haar"], widths=[3.0], components=[(4, 2)], folds=2)
    with pytest.raises(ModelError, match="pixel_mm"):
        search.fit(large, labels)
    search.set_params(any_device=True).fit(large, labels)
    assert search.score_table(large)["score"].count() > 30
