"""A made-up eye seen again and again: moved, tilted and noisy each time, and perhaps worse."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import ndimage

from onh_toolkit.datasets.anatomy import FIELD_MM, SHAPE, Anatomy
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array, centred_axis

FIRST_DATE = np.datetime64("2016-01-11")
SHIFT_MM, TURN_DEGREES, TILT = 0.08, 2.0, 0.02  # SDs
DAY_NOISE_MM, SCAN_NOISE_MM, NOISE_BLUR_MM = 0.008, 0.012, 0.2
WIDER = 1.25  # than the field, so that a moved scan still sees the eye
PROGRESSING, RATES_MM = 0.6, (0.012, 0.045)  # of the eyes with glaucoma; a year
USUAL_NOTCH = (290.0, 0.22, 0.0)


@dataclass(frozen=True)
class Visit:
    """One scan of an eye whose notch deepens by `rate` mm a year, `days` after the study began."""

    anatomy: Anatomy
    rate: float
    days: int
    repeat: int = 0

    @property
    def date(self) -> str:
        return str(FIRST_DATE + self.days)

    def scan(self, id: str = "") -> Scan:
        angle, sigma, depth = self.anatomy.notch or USUAL_NOTCH
        now = replace(self.anatomy, notch=(angle, sigma, depth + self.rate * self.days / 365.25))
        whole = now.scan((round(SHAPE[0] * WIDER), round(SHAPE[1] * WIDER)), FIELD_MM * WIDER)
        pixel = whole.pixel_mm
        of_the_day = np.random.default_rng([now.seed, self.days])
        rng = np.random.default_rng([now.seed, self.days, self.repeat + 1])

        x, y = centred_axis(SHAPE[1], pixel), -centred_axis(SHAPE[0], pixel)[:, None]
        turn = np.exp(1j * np.radians(rng.normal(0, TURN_DEGREES)))
        points = turn * (x + 1j * y) + complex(*rng.normal(0, SHIFT_MM, 2))
        pixels = np.array([whole.y[0] - points.imag, points.real - whole.x[0]]) / pixel

        def seen(image: Array) -> Array:
            return ndimage.map_coordinates(image, pixels, mode="nearest")

        blur = NOISE_BLUR_MM / pixel
        smooth = ndimage.gaussian_filter(of_the_day.normal(size=SHAPE), blur, mode="wrap")
        noise = DAY_NOISE_MM * smooth / smooth.std() + SCAN_NOISE_MM * rng.normal(size=SHAPE)
        surface = seen(whole.depth)
        steepness = np.hypot(*np.gradient(ndimage.gaussian_filter(surface, 2), pixel))
        plane = rng.normal(0, 0.1) + rng.normal(0, TILT) * x + rng.normal(0, TILT) * y
        surface += plane + noise * (1 + steepness)
        light = seen(whole.images["reflectance"]) * rng.normal(rng.uniform(0.8, 1.2), 0.05, SHAPE)
        # Already in the right-eye frame, so not through `from_arrays`.
        return Scan(
            surface, whole.spacing, whole.eye, whole.modality, images={"reflectance": light}, id=id
        )


def visit_days(rng: np.random.Generator, visits: int) -> list[int]:
    """Draw the days from the first visit: about a year apart, but never evenly."""
    return np.cumsum([0, *rng.integers(240, 490, visits - 1)]).tolist()


def followed(
    table: pd.DataFrame, truth: Mapping[str, Anatomy], visits: int, seed: int
) -> tuple[pd.DataFrame, dict[str, Visit]]:
    """Give a cohort's eyes several visits, with two scans at the first.

    As in a clinic, the last person stops coming after three visits, and one scan of the person
    before is somebody else's.
    """
    rng = np.random.default_rng([seed, visits])
    people = table["patient"].unique().tolist()
    days = {patient: visit_days(rng, visits) for patient in people}
    days[people[-1]] = days[people[-1]][:3]
    rows, scans = {}, {}
    for name, anatomy in truth.items():
        about, rate = table.loc[name].to_dict(), 0.0
        if anatomy.loss > 0 and rng.random() < PROGRESSING:
            rate = round(rng.uniform(*RATES_MM), 3)
        for visit, day in enumerate(days[about["patient"]], 1):
            years = day / 365.25
            md = round(about["md"] - 25 * rate * years + rng.normal(0, 0.6), 1)
            for repeat, letter in enumerate(["a", "b"] if visit == 1 else [""]):
                id = f"{name}-{visit}{letter}"
                scans[id] = Visit(anatomy, rate, day, repeat)
                now = {"age": round(about["age"] + years, 1), "md": md, "date": scans[id].date}
                rows[id] = about | now | {"true_rate": rate}
    if len(people) > 2 and visits > 3:
        id = f"{table.index[table['patient'] == people[-2]][0]}-3"
        stranger = Anatomy(int(rng.integers(2**31)), scans[id].anatomy.eye)
        scans[id] = replace(scans[id], anatomy=stranger)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("id"), scans
