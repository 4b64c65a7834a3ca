"""One eye in one frame: millimetres, row 0 superior, +x nasal, origin mid-image."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onh_toolkit.errors import ScanError

Array = NDArray[Any]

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
    angle = np.degrees(np.arctan2(y, -x))
    return {name: (angle - low) % 360 < (high - low) % 360 for name, (low, high) in SECTORS.items()}


def parse_eye(eye: object) -> str:
    """'OD' or 'OS' from a common spelling. The side is never guessed."""
    side = SIDES.get(str(eye).strip().lower().replace(".", ""))
    if side is None:
        raise ScanError(f"the eye is {eye!r}, but must be right (OD, R) or left (OS, L)")
    return side


def centred_axis(count: int, pixel_mm: float) -> Array:
    """Positions of `count` pixel centres, rising, with 0 in the middle."""
    return (np.arange(count) - (count - 1) / 2) * pixel_mm


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """One image of one optic nerve head. Make it with `from_arrays` or `from_volume`.

    Every attribute is in the right-eye frame: a left eye has been mirrored.

    depth: (rows, columns) in mm, growing away from the camera, NaN where missing.
    spacing: (dx, dy) in mm.
    images: brightness images on the same grid, by name: reflectance, and the slabs of a volume.
    outline: (n, 2) points x, y on the disc's edge in mm, if the user gave one.
    """

    depth: Array
    spacing: tuple[float, float]
    eye: str
    modality: str
    images: Mapping[str, Array] = field(default_factory=dict)
    id: str = ""
    outline: Array | None = None
    layers: Mapping[str, Array] = field(default_factory=dict)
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

        `outline` is (n, 2) points in mm from mid-image, x to the camera's right and y up.

        >>> Scan.from_arrays(np.zeros((256, 256)), (0.0113, 0.0113), "left", "hrt").eye
        'OS'
        """
        eye = parse_eye(eye)
        sign = -1 if eye == "OS" else 1
        shape = np.shape(depth)
        given = {**({} if reflectance is None else {"reflectance": reflectance}), **(images or {})}
        return cls(
            spacing=_checked_spacing(shape, spacing),
            depth=_framed("depth", depth, shape, sign),
            eye=eye,
            modality=modality.strip().lower(),
            images={name: _framed(name, image, shape, sign) for name, image in given.items()},
            id=id,
            outline=None if outline is None else checked_outline(outline) * (sign, 1),
        )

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
    ) -> Self:
        """A scan from an unsegmented OCT cube[depth, row, column] with voxels (dx, dy, dz) mm."""
        from onh_toolkit.volume import read_volume  # scipy.ndimage is slow to import

        cube = np.asarray(cube)
        if cube.ndim != 3 or np.shape(spacing) != (3,):
            raise ScanError(
                f"a volume needs three axes and a spacing (dx, dy, dz), not {cube.shape} "
                f"and {spacing}"
            )
        lateral = _checked_spacing(cube.shape[1:], spacing[:2])
        # Mirrored first, so that an eye and its mirror image give the same bits.
        columns = slice(None, None, -1 if parse_eye(eye) == "OS" else 1)
        depth, images = read_volume(cube[..., columns], spacing)
        seen = {name: image[:, columns] for name, image in images.items()}
        return cls.from_arrays(
            depth[:, columns], lateral, eye, modality, images=seen, id=id, outline=outline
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
        about = (self.spacing, self.eye, self.modality, self.depth.shape, list(self.images))
        digest = hashlib.sha256(repr(about).encode())
        for array in [*self.channels.values(), *self.layers.values(), self.outline]:
            if array is not None:
                digest.update(array.tobytes())
        return digest.hexdigest()

    @property
    def reflectance(self) -> Array | None:
        return self.images.get("reflectance")

    @property
    def channels(self) -> dict[str, Array]:
        """Depth and every brightness image, by name."""
        return {"depth": self.depth, **self.images}

    @property
    def pixel_mm(self) -> float:
        """The side of a square pixel of the same area."""
        return float(np.sqrt(self.spacing[0] * self.spacing[1]))

    @property
    def width_mm(self) -> float:
        """The shorter side of the field."""
        return float(min(np.multiply(self.depth.shape[::-1], self.spacing)))

    def __repr__(self) -> str:
        (rows, columns), (dx, dy) = self.depth.shape, self.spacing
        return (
            f"Scan({self.id!r}, {self.eye}, {self.modality}, {columns} x {rows} pixels over "
            f"{columns * dx:.2f} x {rows * dy:.2f} mm, channels {', '.join(self.channels)})"
        )


def _checked_spacing(shape: tuple[int, ...], spacing: ArrayLike) -> tuple[float, float]:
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
    values: Array = np.ma.filled(np.ma.asarray(image, float), np.nan)[:, ::sign].copy()
    values[np.abs(values) >= FILLER] = np.nan
    values.flags.writeable = False  # results are remembered by scan
    return values


def checked_outline(outline: ArrayLike) -> Array:
    points = np.asarray(outline, float)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not np.isfinite(points).all():
        raise ScanError("an outline must be three or more points (x, y) in mm")
    return points
