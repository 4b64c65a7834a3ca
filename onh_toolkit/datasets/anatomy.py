"""One made-up optic nerve head, built part by part. It shares no equation with the fitted model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.scan import SYNTHETIC, Scan, parse_eye
from onh_toolkit.eye.topography import Array, centred_axis

SHAPE = (128, 128)
FIELD_MM = 2.9
OUTLINE_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
# Each vessel: the angle at which it leaves the trunk, the angle that it bends to, and its radius.
SUPERIOR_VESSELS = [(95, 55, 0.055), (95, 115, 0.04), (75, 35, 0.035), (130, 160, 0.03)]
VESSELS = SUPERIOR_VESSELS + [(360 - start, 360 - end, mm) for start, end, mm in SUPERIOR_VESSELS]


@dataclass(frozen=True)
class Anatomy:
    """All that determines one synthetic eye, in mm and degrees in the right-eye frame.

    Angles run from temporal through superior. The seed sets the vessels and the noise, and the
    comment beside each other field says what it is.

    Examples
    --------
    >>> Anatomy(loss=0.5).scan((64, 64)).depth.shape
    (64, 64)
    """

    seed: int = 0
    eye: str = "OD"
    centre: tuple[float, float] = (0.0, 0.0)
    disc_area: float = 2.3
    ovality: float = 1.08  # the disc's height over its width
    torsion: float = 0.0  # of its long axis
    disc_tilt: float = 0.05  # how far its temporal edge lies behind its middle
    atrophy: float = 0.0  # width of the pale crescent at its temporal edge
    cup_ratio: float = 0.56  # of the healthy cup's width to the disc's
    cup_depth: float = 0.7  # 0 for a cupless disc
    wall: float = 0.33  # half the width of the cup's wall
    fibres: float = 0.8  # height of the healthy mound of nerve fibres
    bowl: float = 0.08  # curvature of the back of the eye, 1/mm
    slant: tuple[float, float] = (0.0, 0.0)  # of the camera
    distance: float = 1.6  # from the camera's zero
    loss: float = 0.0  # the share of the fibres lost all round
    notch: tuple[float, float, float] | None = None  # on the rim: angle, sigma and depth

    def __post_init__(self) -> None:
        if not 0 <= self.loss <= 1:
            raise OnhError(f"the loss must be a share from 0 to 1, not {self.loss}")
        if self.notch is not None and not (len(self.notch) == 3 and self.notch[1] > 0):
            raise OnhError(f"a notch is (angle, sigma > 0, depth), not {self.notch}")

    @property
    def undamaged(self) -> Self:
        """Give the same eye with no loss and no notch."""
        return replace(self, loss=0.0, notch=None)

    def scan(
        self, shape: tuple[int, int] = SHAPE, field_mm: float = FIELD_MM, id: str = ""
    ) -> Scan:
        """Scan the eye on any grid of (rows, columns), with its true outline."""
        dx, dy = field_mm / shape[1], field_mm / shape[0]
        x = (centred_axis(shape[1], dx) - self.centre[0]).astype(np.float32)
        y = (-centred_axis(shape[0], dy) - self.centre[1]).astype(np.float32)[:, None]
        side = -1 if parse_eye(self.eye) == "OS" else 1
        depth, light = (image[:, ::side] for image in self._images(x, y))
        edge = (self._edge(OUTLINE_ANGLES).T + self.centre) * (side, 1)
        return Scan.from_arrays(depth, (dx, dy), self.eye, SYNTHETIC, light, id=id, outline=edge)

    def _edge(self, turn: Array) -> Array:
        """Give x and y of the disc's edge from its centre, at angles in radians."""
        rays = np.array([-np.cos(turn), np.sin(turn)])
        return rays / self._disc_radii(*rays)

    def _disc_radii(self, x: Array, y: Array) -> Array:
        """Give the distance from the disc's centre, scaled so that its edge is at 1."""
        cos, sin = float(np.cos(np.radians(self.torsion))), float(np.sin(np.radians(self.torsion)))
        across, along = x * cos + y * sin, y * cos - x * sin
        squared = across**2 * self.ovality + along**2 / self.ovality
        return np.sqrt(squared * np.pi / self.disc_area)

    def _images(self, x: Array, y: Array) -> tuple[Array, Array]:
        rng = np.random.default_rng(self.seed)
        radius = (self.disc_area / np.pi) ** 0.5
        radii, angle = self._disc_radii(x, y), np.arctan2(y, -x)
        temporal, poles = np.cos(angle), np.sin(angle) ** 2
        lumps, grain, speckle = (_texture(rng, x, y, size) for size in (0.22, 0.06, 0.018))
        vessels = _vessels(rng, x - 0.25 * radius * self.cup_ratio, y)

        # Fibres arch above and below the disc, so their mound is a ridge running vertically.
        ridge = np.exp(-(((x - 0.12) / 1.2) ** 2)) * np.exp(-((y / 1.75) ** 2))
        mound = self.fibres * (1 - self.loss) * ridge
        # The healthy rim is widest at the poles, and that is where loss widens the cup most.
        edge = self.cup_ratio * (1 + 0.1 * temporal - 0.08 * poles + 0.12 * lumps)
        edge += (1 - edge) * self.loss * (0.27 + 0.2 * poles)
        # The cup is a steep pit in a shallow saucer, with a porous floor.
        inside = (edge - radii) * radius / (self.wall * (1 - 0.3 * self.loss))
        cup = 0.5 * _ramp(3.5 * inside) + 0.5 * _ramp(0.5 * inside)
        pores = 0.1 * (lumps + grain)
        floor = (self.cup_depth + 0.22 * self.loss) * (1.1 - 0.25 * radii**2 + pores)
        notch, wedge = self._notch(x, y, angle)
        depth = (
            (self.distance + (self.slant[0] - self.bowl * x) * x)
            + (self.slant[1] - self.bowl * y) * y
            - self.disc_tilt * x / radius * _ramp(2 * (1.3 - radii))
            - mound
            + cup * floor
            + notch
            - vessels * (0.07 + (0.28 + 0.25 * self.loss) * cup * floor)
            + (0.04 * lumps + 0.022 * grain + 0.02 * speckle)
        )

        # As a scanning laser sees it: bright fibres, a dark rim, a bright lamina, dark vessels.
        disc = _ramp((1 - radii) * radius / 0.07)
        crescent = _ramp((self.atrophy * temporal - (radii - 1) * radius) / 0.07)
        retina = 0.5 + 0.2 * poles * (1 - self.loss) - wedge + 0.15 * crescent
        light = retina + disc * (0.3 + 0.55 * cup**2 * min(1, 3 * self.cup_depth) - retina)
        light *= (1 - 0.5 * vessels) * np.exp(0.1 * (lumps + grain + speckle - radii * radii / 2))
        return depth, light

    def _notch(self, x: Array, y: Array, angle: Array) -> tuple[Array | float, Array | float]:
        """Give the depth lost at the notch, and the light lost in the wedge of fibres behind it."""
        if self.notch is None:
            return 0.0, 0.0
        degrees, sigma, depth = map(float, self.notch)
        turn = np.radians(degrees)
        at_x, at_y = (self._edge(turn) * (1 + self.cup_ratio) / 2).tolist()  # mid-rim
        across, down = (np.exp(-(offset**2) / (2 * sigma**2)) for offset in (x - at_x, y - at_y))
        wedge = np.exp((np.cos(angle - float(turn)) - 1) * (at_x**2 + at_y**2) / sigma**2)
        return depth * (across * down), min(0.5 * depth, 0.2) * wedge


def _ramp(t: Array) -> Array:
    """Rise smoothly from 0 at t = -1 to 1 at t = 1."""
    t = np.clip(t, -1, 1)
    return 0.5 + t * (0.75 - 0.25 * t * t)


def _texture(rng: np.random.Generator, x: Array, y: Array, size_mm: float) -> Array:
    """Make noise of SD 1 in blobs of this size, from waves, so that any grid can sample it."""
    count = 48
    pitch = (np.arange(count) + rng.random((2, count))) * 2 / count / size_mm
    phase = rng.uniform(0, 2 * np.pi, (2, count))
    pitch, phase = pitch.astype(np.float32), phase.astype(np.float32)
    across, down = np.cos(x[:, None] * pitch[0] + phase[0]), np.cos(y * pitch[1] + phase[1])
    weights = rng.standard_normal((count, count), np.float32)
    weights *= np.exp(-(pitch[0] ** 2 + pitch[1, :, None] ** 2) * size_mm**2 / 2)
    return down @ (2 * weights / np.linalg.norm(weights)) @ across.T


def _vessels(rng: np.random.Generator, x: Array, y: Array) -> Array:
    """Map the vessels of a trunk at the origin: 1 on a crest and 0 off them."""
    distance, angle = np.sqrt(x * x + y * y), np.arctan2(y, -x)
    bent = np.tanh(distance * distance / 2)
    crests = np.zeros_like(distance)
    for leaves, reaches, radius in VESSELS:
        first, last = np.radians(rng.normal((leaves, reaches), 10)).tolist()
        course = first + (last - first) * bent + 0.04 * np.sin(6 * distance + rng.uniform(0, 7))
        aside = np.sin((angle - course) / 2) * distance * (2 / radius)
        crests = np.maximum(crests, 1 - aside * aside / 2)
    return crests
