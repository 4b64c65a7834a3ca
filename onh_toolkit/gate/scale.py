"""Whether a batch of eyes has the right scales, by sizes that glaucoma changes little."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_erosion

from onh_toolkit.eye.finder import disc_images
from onh_toolkit.eye.images import resample
from onh_toolkit.eye.relief import BLUR_MM, RADII, RIM, STEP_MM, Relief
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.orientation import LEAST_EYES

LEAST_Z = 2.0
ANY = (0.0, np.inf)
# A size may stray less where the pixel size differs from the model's just so as to explain it.
EXPLAINED_RATIOS, OTHER_PIXEL = (0.87, 1.17), 1.2


@dataclass(frozen=True)
class Size:
    """One size, and the limits of its median over a batch.

    Attributes
    ----------
    anatomy : (float, float)
        The limits in any clinic.
    ratios : (float, float)
        The limits as multiples of its median in a model's healthy eyes.
    spread : float
        The SD of its logarithm among real eyes. A batch's own is used if that is greater.
    pixel_power : int
        It grows as `pixel_mm` to this power.
    """

    phrase: str
    remedy: str
    anatomy: tuple[float, float]
    ratios: tuple[float, float]
    spread: float
    pixel_power: int = 0


PIXEL_REMEDY = "correct `pixel_mm`, which is the field's width over the number of columns"
DEPTH_REMEDY = "correct `depth_mm`, which is the mm in one voxel or one stored unit"
RETINA, DISC, CUP, WALL = "gate_retina_mm", "gate_disc_mm", "gate_cup_mm", "gate_wall"
ASPECT, LIT = "gate_aspect", "gate_lit"
SIDES_REMEDY = "correct `pixel_x_mm` and `pixel_y_mm`, the distances between columns and rows"
GREYS_REMEDY = "export the B-scans with the contrast that the model's had, or train on these"
SIZES = {
    LIT: Size("{:.2f} of the volume is brighter than black", GREYS_REMEDY, ANY, (0.8, 1.25), 0.02),
    ASPECT: Size("the disc is {:.2f} times as tall as wide", SIDES_REMEDY, (0.86, 1.14), ANY, 0.12),
    RETINA: Size("the retina is {:.2f} mm thick", DEPTH_REMEDY, (0.19, 0.48), (0.68, 1.3), 0.12),
    DISC: Size("the disc's radius is {:.2f} mm", PIXEL_REMEDY, (0.62, 1.02), (0.78, 1.25), 0.13, 1),
    CUP: Size("the cup is {:.2f} mm deep", DEPTH_REMEDY, (0.28, 1.5), ANY, 0.27),
    # Glaucoma widens the cup about as much as it deepens it.
    WALL: Size("the cup's depth is {:.2f} of its radius", DEPTH_REMEDY, ANY, (0.66, 1.6), 0.25, -1),
}


def sizes(scan: Scan, relief: Relief, asymmetry: float) -> dict[str, float]:
    """Estimate the eye's `SIZES`; NaN for those that it does not show."""
    found = dict.fromkeys(SIZES, np.nan)
    if scan.signal:
        found[RETINA], found[LIT] = scan.signal.thickness, scan.signal.lit
    # Stretching an image in one direction makes its slopes gentler in that direction.
    around = relief.within(1.6) & binary_erosion(relief.measured)
    down, across = (np.linalg.norm(each[around]) + 1e-9 for each in np.gradient(relief.residual))
    found[ASPECT] = across / down
    if len(images := disc_images(scan)):
        light, _ = resample(scan, images.mean(axis=0), relief.x, relief.y, BLUR_MM)
        # The disc is darker than the retina. Its first 0.3 mm may be a bright lamina.
        rises = np.maximum(np.diff(np.median(relief.polar(light), axis=1))[3:], 0) ** 3
        if rises.max() > (0.02 * np.abs(light).mean()) ** 3:
            found[DISC] = np.average(RADII[4:] - STEP_MM / 2, weights=rises)
    # A crowded disc is lopsided and has no cup to speak of, at any scale.
    if relief.cup_depth > 2.5 * asymmetry + 1e-3:
        climbed = np.maximum.accumulate(relief.profile[0] - relief.profile[RIM])
        radius = np.interp(0.7 * relief.cup_depth, climbed, RADII[RIM])
        found[CUP], found[WALL] = relief.cup_depth, relief.cup_depth / radius
    return {name: round(float(value), 4) for name, value in found.items()}


def learn_sizes(healthy: Mapping[str, Array]) -> dict[str, tuple[float, int]]:
    """Give the median of each size that enough healthy eyes show, and the number of eyes."""
    known = _known(healthy)
    return {name: (float(np.median(values)), len(values)) for name, values in known.items()}


def _known(eyes: Mapping[str, Array]) -> dict[str, Array]:
    """Take the known values of each size that enough eyes show."""
    known = {name: eyes[name][~np.isnan(eyes[name])] for name in SIZES}
    return {name: values for name, values in known.items() if len(values) >= LEAST_EYES}


def scale_fault(
    eyes: Mapping[str, Array], learnt: dict[str, tuple[float, int]], pixel_ratio: float
) -> str:
    """Say what is wrong and how to correct it, or ''.

    `pixel_ratio` is these eyes' pixel size over that of the eyes from which sizes were learnt.
    """
    shown, known = {name for name in SIZES if np.isnan(eyes[name]).mean() < 0.5}, _known(eyes)
    # The disease changes the cup, so that is asked only where the retina's thickness is unknown.
    for name in [LIT, ASPECT, *([RETINA, DISC] if RETINA in shown else [DISC, CUP, WALL])]:
        if name not in shown or name not in known:
            continue
        size, values = SIZES[name], known[name]
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
        found = f"in the typical eye {size.phrase.format(median)}"
        spread = max(size.spread, 0.74 * np.log(upper / lower))
        low, high = size.anatomy
        if _side(median, size.anatomy, spread / np.sqrt(len(values))):
            return f"{found}, where {low:g} to {high:g} is expected: {size.remedy}"
        if name not in learnt:
            continue
        usual, count = learnt[name]
        found += f", against {usual:.2f} in the model's healthy eyes"
        ratio, error = median / usual, spread * np.sqrt(1 / len(values) + 1 / count)
        explained = _side(pixel_ratio**size.pixel_power, (1 / OTHER_PIXEL, OTHER_PIXEL), 0)
        is_best_sign = name == DISC or DISC not in shown
        if explained and is_best_sign and explained == _side(ratio, EXPLAINED_RATIOS, error):
            return f"{found}: {PIXEL_REMEDY}"
        if _side(ratio, size.ratios, error):
            return f"{found}: {size.remedy}"
    return ""


def _side(value: float, limits: tuple[float, float], error: float) -> int:
    """Give -1 or 1 if the value is under or over the limits beyond chance, and otherwise 0."""
    margin = np.exp(LEAST_Z * error)
    return int(value > limits[1] * margin) - int(value < limits[0] / margin)
