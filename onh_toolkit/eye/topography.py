"""A surface and its images, as a right eye: mm, row 0 superior, +x nasal, origin mid-image."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property, wraps
from types import MappingProxyType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.status import Cause

Array = NDArray[Any]
Result = TypeVar("Result")

FIELD_MM = (1.0, 30.0)  # from less than one disc to more than the whole eye
MIN_SIDE, MAX_SIDE = 8, 4096
FILLER = 1e30  # devices mark a missing value with the largest float
# Degrees from temporal through superior, the same in both eyes.
SECTORS = {
    "T": (315, 45),
    "TS": (45, 90),
    "NS": (90, 135),
    "N": (135, 225),
    "NI": (225, 270),
    "TI": (270, 315),
}
RAYS = np.exp(2j * np.pi * np.arange(72) / 72)  # the directions of an outline's points, as x + iy
CIRCLE = np.column_stack([RAYS.real, RAYS.imag])

MIN_DEPTH_RANGE_MM, MAX_DEPTH_RANGE_MM = 0.004, 5.0
MIN_VALID_SHARE = 0.5
CENTRAL_MM = 2.9
MIN_WIDTH_MM = 2.0
MAX_PIXEL_MM = 0.3


def sector_masks(x: Array, y: Array) -> dict[str, Array]:
    """Mark the points of each sector, given their right-eye offsets from the centre."""
    y = np.where(y == 0, 1e-30, y)  # so that the centre itself lies in a sector

    def is_past(degrees: float) -> Array:
        """Mark the points in the half turn that begins at this angle, ties included."""
        cos, sin = (round(part(math.radians(degrees)), 12) for part in (math.cos, math.sin))
        return y * cos >= -x * sin

    past = {low: is_past(low) for low, _ in SECTORS.values()}
    return {name: past[low] & ~past[high] for name, (low, high) in SECTORS.items()}


def centred_axis(count: int, pixel_mm: float) -> Array:
    """Positions of `count` pixel centres, rising, with 0 in the middle."""
    return (np.arange(count) - (count - 1) / 2) * pixel_mm


@dataclass(frozen=True)
class Signal:
    """The signal quality of an OCT volume, and the signs of a wrong setting.

    quality: the contrast of tissue over the vitreous's noise, in dB.
    thickness: the retina's typical thickness outside the disc in mm, at the declared scale.
    order: how much brighter it is under the retina than over it; negative when upside down.
    outside: the share of the retina near the disc that lies above the volume's top.
    sheet: the share of the disc's middle in which clear fluid lies under the surface.
    edge: the step in brightness across Bruch's membrane opening, if that was sought in the images.
    lit: the share of the volume that is brighter than its black.
    """

    quality: float
    thickness: float
    order: float
    outside: float
    sheet: float = 0.0
    edge: float = math.inf
    lit: float = math.nan


@dataclass(frozen=True, eq=False, repr=False)
class Topography:
    """What a device measured of one optic nerve head. `Scan` describes the attributes.

    Nothing in it can be changed, since results are remembered by it: use `dataclasses.replace`.
    """

    depth: Array
    spacing: tuple[float, float]
    _: KW_ONLY
    images: Mapping[str, Array] = field(default_factory=dict)
    outline: Array | None = None
    layers: Mapping[str, Array] = field(default_factory=dict)
    opening: Array | None = None
    signal: Signal | None = None
    fovea_angle: float | None = None
    read_bscans: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        self.__setstate__(self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: dict(v) if isinstance(v, Mapping) else v for name, v in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_read_only(state))

    @cached_property
    def x(self) -> Array:
        """Each column's position in mm, rising towards nasal."""
        return _read_only(centred_axis(self.depth.shape[1], self.spacing[0]))

    @cached_property
    def y(self) -> Array:
        """Each row's position in mm, falling from superior."""
        return _read_only(-centred_axis(self.depth.shape[0], self.spacing[1]))

    @property
    def reflectance(self) -> Array | None:
        return self.images.get("reflectance")

    @property
    def channels(self) -> dict[str, Array]:
        """Depth, every brightness image, and the maps that the layers give, by name."""
        channels = {"depth": self.depth, **self.images}
        if "bm" in self.layers:
            channels["thickness"] = self.layers["bm"] - self.depth
        if "rnfl" in self.layers:
            channels["rnfl"] = self.layers["rnfl"] - self.depth
        if self.opening is not None:
            x, y, depth = self.opening.T
            a, b, c = np.linalg.lstsq(np.column_stack([x, y, np.ones(len(x))]), depth)[0]
            channels["bm_depth"] = self.depth - (a * self.x + b * self.y[:, None] + c)
        return channels

    @property
    def pixel_mm(self) -> float:
        """The side of a square pixel of the same area."""
        return math.sqrt(self.spacing[0] * self.spacing[1])

    @property
    def width_mm(self) -> float:
        """The shorter side of the field."""
        (rows, columns), (dx, dy) = self.depth.shape, self.spacing
        return float(min(columns * dx, rows * dy))


def once_per_scan(function: Callable[[Any], Result]) -> Callable[[Topography], Result]:
    """Remember a function's result for as long as its scan lives. Nobody may change the result."""
    results: WeakKeyDictionary[Topography, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembering(scan: Topography) -> Result:
        if scan not in results:
            results[scan] = function(scan)
        return results[scan]

    return remembering


def checked_spacing(shape: tuple[int, ...], spacing: ArrayLike) -> tuple[float, float]:
    """Return (dx, dy) as floats, or raise if no image of an eye has this size."""
    if len(shape) != 2 or not MIN_SIDE <= min(shape) <= max(shape) <= MAX_SIDE:
        sides = f"{MIN_SIDE} to {MAX_SIDE} pixels"
        raise ScanError(f"an image needs two axes of {sides}, not the shape {shape}")
    if np.shape(spacing) != (2,):
        raise ScanError(f"the spacing must be (dx, dy) in mm, not {spacing!r}")
    dx, dy = np.asarray(spacing, float).tolist()
    width, height = shape[1] * dx, shape[0] * dy
    if not all(FIELD_MM[0] <= side <= FIELD_MM[1] for side in (width, height)):
        raise ScanError(
            f"pixels of {dx:g} x {dy:g} mm make the image {width:g} x {height:g} mm, but an eye's "
            f"is {FIELD_MM[0]:g} to {FIELD_MM[1]:g} mm across: is the pixel size in µm, not mm?"
        )
    return dx, dy


def checked_image(name: str, image: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Convert an image of the given shape to floats, with NaN where a value is missing."""
    if np.shape(image) != shape:
        raise ScanError(f"the {name} image has the shape {np.shape(image)}, but depth has {shape}")
    values: Array = np.asanyarray(image)
    if values.dtype != np.float32:  # a volume's many images stay small
        values = values.astype(float, copy=False)
    values = np.ma.filled(values, np.nan)
    return np.where(np.abs(values) >= FILLER, np.nan, values)


def _read_only(value: Any) -> Any:
    """Copy an array or a mapping, so that neither we nor whoever gave it can change it."""
    if isinstance(value, dict):
        return MappingProxyType({name: _read_only(item) for name, item in value.items()})
    if isinstance(value, np.ndarray) and (value.flags.writeable or not value.flags.owndata):
        value = value.copy()
        value.flags.writeable = False
    return value


def check_scan(scan: Topography) -> None:
    """Raise `ScanError` for a grid that cannot show a cup, too many holes, or absurd depths."""
    if scan.width_mm < MIN_WIDTH_MM:
        raise ScanError(
            f"the image is {scan.width_mm:.1f} mm across, but a disc and its rim need "
            f"{MIN_WIDTH_MM:g}: is the pixel size right?",
            Cause.SCALE,
        )
    if max(scan.spacing) > MAX_PIXEL_MM:
        raise ScanError(
            f"pixels of {max(scan.spacing):.2f} mm cannot show a cup; "
            f"the limit is {MAX_PIXEL_MM:g}",
            Cause.SCALE,
        )
    rows, columns = (np.flatnonzero(np.abs(axis) < CENTRAL_MM / 2) for axis in (scan.y, scan.x))
    middle = scan.depth[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    require_valid(1 - np.count_nonzero(np.isnan(middle)) / middle.size, "the middle of the image")
    span = np.fmax.reduce(scan.depth, axis=None) - np.fmin.reduce(scan.depth, axis=None)
    if span > MAX_DEPTH_RANGE_MM:
        raise ScanError(
            f"the depths span {span:.4g} mm, but an eye's span under {MAX_DEPTH_RANGE_MM:g} mm: "
            "are they in µm or grey levels, or is a filler value not declared as missing?",
            Cause.SCALE,
        )
    if 0 < span < MIN_DEPTH_RANGE_MM:
        raise ScanError(
            f"the depths span only {span:.2g} mm: is the depth scale 1000 times too small?",
            Cause.SCALE,
        )


def require_valid(share: float, where: str) -> None:
    """Raise `ScanError` if too small a share of some place has a depth."""
    if share < MIN_VALID_SHARE:
        found = f"too many holes: only {share:.0%} of {where} has a depth"
        raise ScanError(f"{found}; if all of your scans fail so, check `axes`", Cause.HOLES)
