"""Synthetic people: eyes to try the toolkit on, which say nothing of its accuracy on real ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit import published
from onh_toolkit.cohort.scans import LazyScans
from onh_toolkit.cohort.sources import Source
from onh_toolkit.datasets.anatomy import FIELD_MM, SHAPE, Anatomy
from onh_toolkit.datasets.visits import Visit, followed, visit_days
from onh_toolkit.eye.scan import SYNTHETIC, Scan
from onh_toolkit.eye.topography import Array

BOTH_EYES, UNDIAGNOSED, NOTCHED = 0.4, 0.12, 0.6  # shares of the demo cohort
SMALL_DISC = -1.5  # in SDs: a healthy disc this crowded has no cup
SIDES, TRAITS = ["OD", "OS"], 9


def synthetic_eye(
    seed: int = 0, *, shape: tuple[int, int] = SHAPE, field_mm: float = FIELD_MM, **anatomy: Any
) -> tuple[Scan, Scan]:
    """Make a random eye with the stated damage, and the same eye without it.

    Parameters
    ----------
    seed : int
    shape : (int, int)
        Rows and columns.
    field_mm : float
        The image's side.
    **anatomy
        Any field of `Anatomy`: eye, loss, notch=(angle, sigma, depth), disc_area...

    Returns
    -------
    damaged, undamaged : Scan
        They have the same vessels and noise.

    Examples
    --------
    >>> damaged, undamaged = synthetic_eye(3, eye="OS", notch=(290, 0.2, 0.25))
    >>> round(float((damaged.depth - undamaged.depth).max()), 2)
    0.25
    """
    chosen = _random_anatomy(np.random.default_rng(seed), anatomy)
    return chosen.scan(shape, field_mm), chosen.undamaged.scan(shape, field_mm)


def synthetic_series(
    seed: int = 0, *, visits: int = 6, rate: float = 0.0, repeats: int = 1, **anatomy: Any
) -> tuple[list[Scan], list[str]]:
    """Make a random eye's scans, about a year apart, each moved, tilted and noisy.

    Parameters
    ----------
    seed : int
    visits : int
    rate : float
        How fast the middle of its notch deepens, in mm a year. Unless `notch` places it, the notch
        is inferotemporal, and begins at the first visit.
    repeats : int
        Scans at each visit.
    **anatomy
        Any field of `Anatomy`.

    Returns
    -------
    scans : list of Scan
    dates : list of str

    Examples
    --------
    >>> scans, dates = synthetic_series(visits=2, repeats=2)
    >>> len(scans), dates[:2]
    (4, ['2016-01-11', '2016-01-11'])
    """
    rng = np.random.default_rng(seed)
    chosen, days = _random_anatomy(rng, anatomy), visit_days(rng, visits)
    taken = [Visit(chosen, rate, day, repeat) for day in days for repeat in range(repeats)]
    return [each.scan() for each in taken], [each.date for each in taken]


def demo_cohort(
    seed: int = 0, people: int = 200, visits: int = 1
) -> tuple[pd.DataFrame, LazyScans]:
    """Make the `demo` cohort or, with several visits, `demo-follow-up`.

    Parameters
    ----------
    seed, people, visits : int

    Returns
    -------
    table : DataFrame
        A row a scan. With several visits it has the `date`, and the `true_rate` in mm a year.
    scans : sequence of Scan
        Each is made when it is asked for.

    Examples
    --------
    >>> table, scans = demo_cohort(people=3)
    >>> table["label"].tolist()
    [0, 0, 1, 1, 0, 0]
    """
    table, truth = demo_anatomy(seed, people)
    recipes: Mapping[str, Anatomy | Visit] = truth
    if visits > 1:
        table, recipes = followed(table, truth, visits, seed)
    rows = table[["eye"]].assign(modality=SYNTHETIC).to_dict("index")
    sources = [
        Source(id, partial(recipe.scan, id=id), settings=repr(recipe), row=rows[id])
        for id, recipe in recipes.items()
    ]
    return table, LazyScans(sources)


def demo_anatomy(seed: int = 0, people: int = 200) -> tuple[pd.DataFrame, dict[str, Anatomy]]:
    """Give the true anatomy behind the `demo` cohort.

    Parameters
    ----------
    seed, people : int

    Returns
    -------
    table : DataFrame
    truth : dict of str to Anatomy
        By id. `.undamaged.scan()` shows an eye without its damage.

    Examples
    --------
    >>> table, truth = demo_anatomy(people=2)
    >>> [anatomy.loss > 0 for anatomy in truth.values()]
    [False, False, True, True]
    """
    rng = np.random.default_rng(seed)
    rows, eyes = {}, {}
    for person in range(people):
        ill, diagnosed = person % 2, rng.random() > UNDIAGNOSED
        group, patient = published.GROUPS[ill], f"S{person + 1:03d}"
        age = round(min(max(rng.normal(*published.SUBJECTS["age"][group]), 20), 90))
        family = rng.normal(size=TRAITS)
        for side in SIDES if rng.random() < BOTH_EYES else [SIDES[rng.integers(2)]]:
            traits = 0.9 * family + 0.436 * rng.normal(size=TRAITS)  # fellow eyes are alike
            eye = replace(_healthy(rng, traits, age), eye=side)
            if not ill and family[0] < SMALL_DISC:
                eye = replace(eye, cup_depth=0.0, fibres=0.15, bowl=0.0, disc_tilt=0.0)
            severity = rng.normal()
            mean, sd = published.SUBJECTS["md"][group]
            id = f"{patient}-{side}"
            eyes[id] = _damaged(eye, rng, severity) if ill else eye
            md = round(mean - sd * (0.6 * severity + 0.8 * rng.normal()), 1)
            rows[id] = patient, side, ill if diagnosed else -1, age, eye.disc_area, md
    columns = ["patient", "eye", "label", "age", "disc_area", "md"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("id"), eyes


def _random_anatomy(rng: np.random.Generator, given: Mapping[str, Any]) -> Anatomy:
    return replace(_healthy(rng, rng.normal(size=TRAITS), age=55), **given)


def _healthy(rng: np.random.Generator, traits: Array, age: float) -> Anatomy:
    """Make a healthy eye from standard normal traits. A large disc has a wide, deep cup."""
    size, oval, tilt, atrophy, cup, deep, wall, fibres, bowl = np.clip(traits, -2.5, 2.5).tolist()
    ageing = published.ZM_SLOPE_PER_YEAR * (age - 53)
    depth = 0.68 + 0.09 * size + 0.1 * deep + 0.06 * fibres + ageing
    return Anatomy(
        seed=int(rng.integers(2**31)),
        centre=(rng.normal(0, 0.07), rng.normal(0, 0.07)),
        disc_area=round(2.35 * 1.24**size, 3),
        ovality=1.08 + 0.06 * oval + 0.03 * tilt,
        torsion=rng.normal(0, 15),
        disc_tilt=0.04 + 0.04 * tilt,
        atrophy=max(0.0, 0.1 * atrophy + 0.04 * tilt),
        cup_ratio=0.57 + 0.03 * size + 0.09 * cup,
        cup_depth=max(depth, 0.4),
        wall=0.33 * 1.3**wall,
        fibres=0.84 + 0.17 * fibres - 0.06 * size,
        bowl=0.082 + 0.03 * bowl - 0.0005 * (age - 53),
        slant=(rng.normal(0.04, 0.11), rng.normal(0, 0.07)),
        distance=rng.normal(1.65, 0.25),
    )


def _damaged(eye: Anatomy, rng: np.random.Generator, severity: float) -> Anatomy:
    """Add diffuse loss and often a notch, which is commoner below than above."""
    angle = rng.normal(290 if rng.random() < 0.6 else 70, 15)
    notch = (angle, rng.uniform(0.15, 0.28), rng.uniform(0.12, 0.35))
    loss = min(max(0.56 + 0.13 * severity, 0.05), 0.9)
    distance = eye.distance - 0.7 * loss * eye.fibres  # the operator focuses on what is left
    is_notched = rng.random() < NOTCHED
    return replace(eye, loss=loss, distance=distance, notch=notch if is_notched else None)
