"""Whether a batch of eyes lies the right way round, by asymmetries that glaucoma leaves alone.

An eye is described by the first three harmonics of its depth on four rings about the cup. A slip
reverses the sign of some of them, whatever the depth's scale and the camera's tilt.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc, chdtrc

from onh_toolkit.eye.images import fill_holes, sample
from onh_toolkit.eye.relief import ANGLES, RADII, Relief
from onh_toolkit.eye.topography import Array, Topography

RINGS = [3, 6, 9, 12]  # of `RADII`: 0.3 to 1.2 mm
# Where each term stands among the harmonics: [order - 1, ring].
COS, SIN = np.arange(24).reshape(2, 3, 4)
SLANT = COS[0, -1]  # the outer ring's first harmonic is the camera's tilt, and no anatomy
REVERSED_BY = {
    "transposed": COS[1],
    "mirrored": np.r_[COS[0, :-1], COS[2]],
    "upended": np.r_[SIN[0, :-1], SIN[1], SIN[2]],
}
SHAPE = np.concatenate(list(REVERSED_BY.values()))
SAME_EYE = 0.9  # the cosine between two scans' asymmetries, above which they are of one eye
LOW_POLES = 0.04  # of the asymmetry: rims this much lower at the poles than at the sides are wrong
ROUND_MM = 0.02  # an eye with less asymmetry than this has little say
RETINA_RING_MM = 2.3
LEAST_EYES = 8
LEAST_Z = 2.2
FACING = "gate_facing"
# Under 3% of real maps and 1% of volumes face backwards; mirrored, 67% and 88% do.
BACKWARDS, PLAINLY_BACKWARDS = -1.0, -2.5
USUAL_BACKWARDS = {"map": 0.09, "volume": 0.03}  # the shares that are allowed for
MOST_BACKWARDS = 0.2  # a smaller share is only named, eye by eye
BACKWARDS_P, PATTERN_P = 0.002, 0.01  # significance levels
LEAST_AGREEMENT = 0.4  # in SDs, for a group to show a pattern

TRANSPOSED = (
    "the rims are highest at the sides, not above and below, so rows and columns seem swapped: "
    "exchange them in `axes`"
)
MIRRORED = (
    "nasal and temporal seem swapped in these eyes: correct the side in `eye` (or what `eyes` "
    "maps it to); if the sides are right, the images are mirrored, so give `flip: columns`"
)
ONE_SIDE_MIRRORED = (
    "nasal and temporal seem swapped in the {side} eyes alone: if they were mirrored on export, "
    "add a column `flip` that says `columns` for each of them; otherwise correct the side in `eye`"
)
SOME_MIRRORED = (
    "nasal and temporal seem swapped in {count} of {total} eyes: see that `eye` gives each scan's "
    "own side, and that `flip` is right for each"
)
ONE_MIRRORED = "nasal and temporal seem swapped in this eye: is its side (`eye`) right?"
UPENDED = "superior and inferior seem swapped in these eyes: give `flip: rows`, or remove it"


def harmonics(relief: Relief) -> Array:
    """Compute the (24,) terms of `COS` and `SIN` in mm. Only the outer ring's hold any tilt."""
    orders = np.arange(1, 4)[:, None]
    terms = np.exp(1j * orders * ANGLES) @ relief.rings[RINGS].T * (2 / len(ANGLES))
    radii = RADII[RINGS]
    terms[0, :-1] -= terms[0, -1] * radii[:-1] / radii[-1]
    terms[0, -1] += complex(*relief.parabola[:2]) * radii[-1]
    return np.concatenate([terms.real, terms.imag], axis=None)


def facing(scan: Topography, relief: Relief, terms: Array) -> float:
    """Weigh the signs that nasal is on the right, each in real eyes' SDs. Mirroring negates it.

    The nasal rim is the higher, the retina thickens towards the macula, and the whole surface
    slants. A camera can give any slant, so that alone never outweighs the eye's own shape.
    """
    eye = directions(terms[None])[0]
    signs = [(eye[COS[2, 1:3]].sum() - eye[COS[0, 1:3]].sum()) / 0.45]
    if "bm" in scan.layers and scan.width_mm > 2 * RETINA_RING_MM:
        ring = complex(*relief.centre) + RETINA_RING_MM * np.exp(1j * ANGLES)
        thickness = sample(scan.x, scan.y, fill_holes(scan.channels["thickness"]), ring)
        signs.append(-np.mean(thickness * np.cos(ANGLES)) / thickness.mean() / 0.04)
    shape = np.clip(np.nan_to_num(signs), -2, 2).sum()
    limit = min(2, abs(shape))
    return float(shape + np.clip(-terms[SLANT] / 0.08, -limit, limit))


def asymmetry(terms: Array) -> Array:
    """Measure how far each eye is from round, in mm."""
    return np.linalg.norm(terms[..., SHAPE], axis=-1)


def directions(terms: Array) -> Array:
    """Scale each eye's harmonics to about unit length, so that every eye weighs the same."""
    return terms / (asymmetry(terms)[:, None] + ROUND_MM)


def unlike_others(terms: Array) -> Array:
    """Mark the rows that repeat no earlier eye. Two people's eyes are hardly ever so alike."""
    unit = terms[:, SHAPE] / np.maximum(asymmetry(terms), 1e-9)[:, None]
    return np.count_nonzero(np.triu(unit @ unit.T > SAME_EYE, 1), axis=0) == 0


@dataclass(frozen=True, eq=False)
class Pattern:
    """The training eyes' mean of the terms that one slip reverses, and their inverse covariance."""

    mean: Array
    precision: Array

    @classmethod
    def learn(cls, eyes: Array, labels: Array) -> Self | None:
        """Learn the pattern, if healthy eyes and diseased ones both show it."""
        from sklearn.covariance import ledoit_wolf

        count, size = eyes.shape
        groups = [eyes[labels == label] for label in (0, 1)]
        if count < 3 * LEAST_EYES or len(groups[0]) < LEAST_EYES:
            return None
        precision = np.linalg.inv(ledoit_wolf(eyes)[0] + 1e-4 * np.eye(size))
        pattern = cls(eyes.mean(axis=0), precision)
        is_shown = all(pattern._shown_by(group) for group in groups if len(group) >= LEAST_EYES)
        return pattern if is_shown else None

    def agreement(self, eyes: Array) -> Array:
        """Score each eye in SDs of the training eyes: above 0 where it lies as they did."""
        return eyes @ self.precision @ self.mean / np.sqrt(self._length(self.mean))

    def is_reversed(self, eyes: Array) -> bool:
        """Say whether the reversed pattern explains the eyes, as a shared defect would not."""
        if not _is_negative(self.agreement(eyes), spread=1.0):
            return False
        mean, chance = eyes.mean(axis=0), len(self.mean) / len(eyes)
        return self._length(mean + self.mean) - chance < 0.5 * self._length(mean - self.mean)

    def _shown_by(self, eyes: Array) -> bool:
        evidence = len(eyes) * self._length(eyes.mean(axis=0))
        is_significant = chdtrc(len(self.mean), evidence) < PATTERN_P
        return bool(is_significant and self.agreement(eyes).mean() > LEAST_AGREEMENT)

    def _length(self, vector: Array) -> float:
        return float(vector @ self.precision @ vector)


def learn_patterns(terms: Array, labels: Array) -> dict[str, Pattern]:
    """Learn the pattern of each slip that these eyes can reveal."""
    eyes = directions(terms)
    learnt = {slip: Pattern.learn(eyes[:, at], labels) for slip, at in REVERSED_BY.items()}
    return {slip: pattern for slip, pattern in learnt.items() if pattern}


def orientation_fault(
    terms: Array, facings: Array, sides: Array, kind: str, patterns: dict[str, Pattern]
) -> str:
    """Say what is wrong and how to correct it, or ''. Anatomy judges, and any `patterns` too."""
    eyes = directions(terms)

    def reversed_in(slip: str, rows: Array | slice = slice(None)) -> bool:
        return slip in patterns and patterns[slip].is_reversed(eyes[rows][:, REVERSED_BY[slip]])

    # A transposed eye is mirrored too, so this comes first.
    if _seem_transposed(eyes) or reversed_in("transposed"):
        return TRANSPOSED
    for side, rows in {"right": sides == "OD", "left": sides == "OS"}.items():
        mirrored = _is_negative(facings[rows], spread=1.5) or reversed_in("mirrored", rows)
        if mirrored and (~rows).any() and facings[~rows].mean() > 0:
            return ONE_SIDE_MIRRORED.format(side=side)
    # The mean would hide a half that is mirrored, so such eyes are counted too.
    count, total = np.sum(facings < BACKWARDS), len(facings)
    is_chance = bdtrc(count - 1, total, USUAL_BACKWARDS[kind]) > BACKWARDS_P
    some = count > MOST_BACKWARDS * total and not is_chance
    if some and np.mean(facings > -BACKWARDS) > MOST_BACKWARDS:
        return SOME_MIRRORED.format(count=count, total=total)
    if some or _is_negative(facings, spread=1.5) or reversed_in("mirrored"):
        return MIRRORED
    # A mirror reverses some of the same terms.
    return UPENDED if reversed_in("upended") and facings.mean() > 0 else ""


def _seem_transposed(eyes: Array) -> bool:
    """Say whether the rims are highest at the sides. A real one is highest at the poles."""
    wide_cup, high_poles = eyes[:, COS[1, :2]].mean(axis=1), eyes[:, COS[1, 2:]].mean(axis=1)
    return _is_negative(high_poles - wide_cup, spread=0.18) and high_poles.mean() < -LOW_POLES


def _is_negative(signs: Array, spread: float) -> bool:
    """Say whether the mean is clearly under 0, and beyond chance. `spread` is real eyes' SD."""
    if len(signs) < LEAST_EYES:
        return False
    return bool(signs.mean() < -spread * max(LEAST_Z / np.sqrt(len(signs)), 0.35))
