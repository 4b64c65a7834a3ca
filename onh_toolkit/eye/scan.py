"""One eye in one frame: millimetres, row 0 superior, +x nasal, origin mid-image."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onh_toolkit.errors import ScanError

Array = NDArray[Any]
Result = TypeVar("Result")

SIDES = {
    spelling: side
    for side, spellings in {
        "OD": "od,r,re,rt,ra,dx,right,right eye,dexter,rechts,droit,droite,derecho,destro",
        "OS": "os,l,le,lt,la,sx,og,left,left eye,sinister,links,gauche,izquierdo,sinistro",
    }.items()
    for spelling in spellings.split(",")
}
FIELD_MM = (1.0, 30.0)  # from less than one disc to more than the whole eye
MAX_SIDE = 4096
FILLER = 1e30  # devices mark a missing value with the largest float

# glibc keeps freed memory for reuse only up to the largest block that it has seen freed. Without
# this, fetching fresh pages for every temporary array takes a quarter of an eye's time.
np.empty(16 * 2**20, np.uint8)

# Degrees from temporal through superior, the same in both eyes.
SECTORS = {
    "T": (315, 45),
    "TS": (45, 90),
    "NS": (90, 135),
    "N": (135, 225),
    "NI": (225, 270),
    "TI": (270, 315),
}


def sector_masks(x: Array, y: Array) -> dict[str, Array]:
    """Which points lie in each sector, given their right-eye offsets from the centre."""
    y = np.where(y == 0, 1e-30, y)  # so that the centre itself lies in a sector

    def is_past(degrees: float) -> Array:
        """Whether a point lies in the half turn that begins at this angle, ties included."""
        cos, sin = (round(part(math.radians(degrees)), 12) for part in (math.cos, math.sin))
        return y * cos >= -x * sin

    past = {low: is_past(low) for low, _ in SECTORS.values()}
    return {name: past[low] & ~past[high] for name, (low, high) in SECTORS.items()}


def parse_eye(eye: object) -> str:
    """'OD' or 'OS' from a common spelling. The side is never guessed."""
    side = SIDES.get(str(eye).strip().lower().replace(".", ""))
    if side is None:
        raise ScanError(f"the eye is {eye!r}, but must be right (OD, R) or left (OS, L)")
    return side


def centred_axis(count: int, pixel_mm: float) -> Array:
    """Positions of `count` pixel centres, rising, with 0 in the middle."""
    return (np.arange(count) - (count - 1) / 2) * pixel_mm


@dataclass(frozen=True)
class Signal:
    """What a volume's brightness says of the volume itself.

    quality: the contrast of tissue over the vitreous's noise, in dB.
    thickness: the retina's typical thickness outside the disc in mm, at the declared scale.
    order: how much brighter it is under the retina than over it; negative when upside down.
    outside: the share of the retina near the disc that lies above the volume's top.
    """

    quality: float
    thickness: float
    order: float
    outside: float


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """One optic nerve head. Make it with `from_arrays`, `from_volume` or `from_bscans`.

    Every attribute is in the right-eye frame: a left eye has been mirrored.

    Attributes
    ----------
    depth : array (rows, columns)
        The retina's inner surface in mm, growing away from the camera; NaN where missing.
    spacing : (dx, dy)
        The distance between columns and between rows, in mm.
    images : dict of arrays (rows, columns)
        Brightness by name: reflectance, and the slabs of a volume.
    outline : array (n, 2) or None
        Points x, y on the disc's edge in mm, if the user gave them.
    layers : dict of arrays (rows, columns)
        The depths in mm of Bruch's membrane (`bm`), which is made to span its opening, and of the
        nerve fibre layer's lower edge (`rnfl`), where they are known.
    opening : array (48, 3) or None
        Points x, y, depth on Bruch's membrane opening in mm, from temporal through superior.
    signal : Signal or None
        The quality of a volume.
    read_bscans : callable or None
        Returns the B-scans. A scan from a file keeps none, and reads them again.
    """

    depth: Array
    spacing: tuple[float, float]
    eye: str
    modality: str
    images: Mapping[str, Array] = field(default_factory=dict)
    id: str = ""
    outline: Array | None = None
    layers: Mapping[str, Array] = field(default_factory=dict)
    opening: Array | None = None
    signal: Signal | None = None
    read_bscans: Callable[[], Any] | None = None

    @classmethod
    def from_arrays(
        cls,
        depth: ArrayLike,
        spacing: tuple[float, float],
        eye: str,
        modality: str = "unspecified",
        reflectance: ArrayLike | None = None,
        *,
        images: Mapping[str, ArrayLike] | None = None,
        id: str = "",
        outline: ArrayLike | None = None,
    ) -> Self:
        """A scan from arrays as the camera sees them: row 0 superior, left eyes unmirrored.

        Parameters
        ----------
        depth : array (rows, columns)
            In mm, growing away from the camera; NaN where missing.
        spacing : (dx, dy)
            The distance between columns and between rows, in mm.
        eye : str
            The side: OD, R or right; OS, L or left.
        modality : str
            The kind of device. A model refuses scans of another kind than it was trained on.
        reflectance : array (rows, columns), optional
            The brightness image.
        images : dict of arrays (rows, columns), optional
            Further brightness images, by name.
        id : str
            The scan's name in tables.
        outline : array (n, 2), optional
            The disc's edge in mm from mid-image, x to the camera's right and y up.

        Returns
        -------
        Scan

        Examples
        --------
        >>> Scan.from_arrays(np.zeros((256, 256)), (0.0113, 0.0113), "left", "hrt").eye
        'OS'
        """
        sign, shape = _mirror(eye), np.shape(depth)
        given = {} if reflectance is None else {"reflectance": reflectance}
        given |= images or {}
        scan = cls(
            spacing=checked_spacing(shape, spacing),
            depth=_framed("depth", np.ma.asarray(depth, float), shape, sign),
            eye=eye,
            modality=modality,
            images={name: _framed(name, image, shape, sign) for name, image in given.items()},
        )
        return scan._named(eye, modality, id, outline)

    @classmethod
    def from_volume(
        cls,
        cube: ArrayLike,
        spacing: tuple[float, float, float],
        eye: str,
        modality: str = "oct",
        *,
        id: str = "",
        outline: ArrayLike | None = None,
    ) -> "Scan":
        """A scan from an unsegmented OCT cube, with its layers and Bruch's membrane opening.

        Parameters
        ----------
        cube : array (depth, rows, columns)
            Brightness, linear or logarithmic, with the vitreous first and row 0 superior.
        spacing : (dx, dy, dz)
            The voxel's size in mm.
        eye, modality, id, outline
            As in `from_arrays`.

        Returns
        -------
        Scan

        Examples
        --------
        >>> cube = np.zeros((100, 16, 16))
        >>> cube[30:50] = 200
        >>> round(float(Scan.from_volume(cube, (0.1, 0.1, 0.02), "OD").depth.mean()), 2)
        0.59
        """
        from onh_toolkit.oct.reading import read_cube  # scipy.ndimage is slow to import

        cube = np.asarray(cube)
        if cube.ndim != 3 or np.shape(spacing) != (3,):
            raise ScanError(
                f"a volume needs three axes and a spacing (dx, dy, dz), not {cube.shape} "
                f"and {spacing}"
            )
        # Mirrored first, so that an eye and its mirror image give the same bits.
        scan = read_cube(cube[..., :: _mirror(eye)], spacing)
        return scan._named(eye, modality, id, outline)

    @classmethod
    def from_bscans(
        cls,
        images: ArrayLike | None,
        lines: ArrayLike,
        depth_mm: float,
        eye: str,
        modality: str = "oct",
        *,
        layers: Mapping[str, ArrayLike] | None = None,
        reflectance: ArrayLike | Callable[[Array, Array], Array] | None = None,
        id: str = "",
        outline: ArrayLike | None = None,
    ) -> "Scan":
        """A scan from the B-scans of a raster or a radial pattern, aligned in depth.

        Parameters
        ----------
        images : n arrays (depth, width), or None
            Brightness, linear or logarithmic, with the vitreous in the first row. With None,
            `layers` must hold the ILM.
        lines : array (n, 2, 2)
            Each B-scan's first and last A-scan in mm, x to the camera's right and y up, from any
            origin. A circle among spokes runs from its start to its centre, and is left out.
        depth_mm : float
            The distance between an image's rows.
        eye, modality, id, outline
            As in `from_arrays`. Mid-image is the middle of the lines.
        layers : dict of arrays (n, width), optional
            A device's own `ilm`, `bm` and `rnfl` (that layer's lower edge), in mm from the first
            row and NaN where missing. They are preferred to what the images show.
        reflectance : array (n, width) or callable, optional
            The fundus's brightness at each A-scan, or as a function of arrays x and y.

        Returns
        -------
        Scan
            On an upright grid, with no depth where B-scans are over 0.3 mm apart.

        Examples
        --------
        >>> images = np.zeros((20, 100, 64))
        >>> images[:, 30:50] = 200
        >>> lines = [[(-2, y), (2, y)] for y in np.linspace(-2, 2, 20)]
        >>> Scan.from_bscans(images, lines, 0.02, "OD").depth.shape
        (20, 64)
        """
        from onh_toolkit.oct.reading import read_bscans

        scan = read_bscans(images, lines, depth_mm, _mirror(eye), layers or {}, reflectance)
        return scan._named(eye, modality, id, outline)

    def _named(self, eye: str, modality: str, id: str, outline: ArrayLike | None) -> Self:
        points = None if outline is None else checked_outline(outline) * (_mirror(eye), 1)
        return replace(
            self, eye=parse_eye(eye), modality=modality.strip().lower(), id=id, outline=points
        )

    @cached_property
    def x(self) -> Array:
        """Each column's position in mm, rising towards nasal."""
        return centred_axis(self.depth.shape[1], self.spacing[0])

    @cached_property
    def y(self) -> Array:
        """Each row's position in mm, falling from superior."""
        return -centred_axis(self.depth.shape[0], self.spacing[1])

    @cached_property
    def digest(self) -> str:
        """Changes with anything in the scan but its id."""
        about = (
            self.spacing,
            self.eye,
            self.modality,
            self.depth.shape,
            list(self.images),
            self.signal,
        )
        digest = hashlib.sha256(repr(about).encode())
        arrays = [self.depth, *self.images.values(), *self.layers.values()]
        for array in [*arrays, self.outline, self.opening]:
            if array is not None:
                digest.update(array.tobytes())
        return digest.hexdigest()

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
            a, b, c = self._opening_plane
            channels["bm_depth"] = self.depth - (a * self.x + b * self.y[:, None] + c)
        return channels

    @cached_property
    def _opening_plane(self) -> Array:
        x, y, depth = np.asarray(self.opening).T
        return np.linalg.lstsq(np.column_stack([x, y, np.ones(len(x))]), depth)[0]

    @property
    def pixel_mm(self) -> float:
        """The side of a square pixel of the same area."""
        return math.sqrt(self.spacing[0] * self.spacing[1])

    @property
    def width_mm(self) -> float:
        """The shorter side of the field."""
        (rows, columns), (dx, dy) = self.depth.shape, self.spacing
        return float(min(columns * dx, rows * dy))

    def __repr__(self) -> str:
        (rows, columns), (dx, dy) = self.depth.shape, self.spacing
        return (
            f"Scan({self.id!r}, {self.eye}, {self.modality}, {columns} x {rows} pixels over "
            f"{columns * dx:.2f} x {rows * dy:.2f} mm, channels {', '.join(self.channels)})"
        )


def once_per_scan(function: Callable[[Scan], Result]) -> Callable[[Scan], Result]:
    """Remember a function's result for as long as its scan lives. Nobody may change the result."""
    results: WeakKeyDictionary[Scan, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembering(scan: Scan) -> Result:
        if scan not in results:
            results[scan] = function(scan)
        return results[scan]

    return remembering


def _mirror(eye: object) -> int:
    """What x is multiplied by to bring this eye into the right-eye frame."""
    return -1 if parse_eye(eye) == "OS" else 1


def checked_spacing(shape: tuple[int, ...], spacing: ArrayLike) -> tuple[float, float]:
    if len(shape) != 2 or not 8 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise ScanError(f"an image needs two axes of 8 to {MAX_SIDE} pixels, not the shape {shape}")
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


def _framed(name: str, image: ArrayLike, shape: tuple[int, ...], sign: int) -> Array:
    if np.shape(image) != shape:
        raise ScanError(f"the {name} image has the shape {np.shape(image)}, but depth has {shape}")
    values: Array = np.asanyarray(image)
    if values.dtype != np.float32:  # a volume's many images stay small
        values = values.astype(float)
    values = np.array(np.ma.filled(values, np.nan)[:, ::sign])
    values[np.abs(values) >= FILLER] = np.nan
    values.flags.writeable = False  # results are remembered by scan
    return values


def checked_outline(outline: ArrayLike) -> Array:
    points = np.asarray(outline, float)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not np.isfinite(points).all():
        raise ScanError("an outline must be three or more points (x, y) in mm")
    return points
