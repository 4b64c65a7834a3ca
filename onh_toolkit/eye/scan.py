"""One scan of one eye, made from arrays as the camera sees them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array, Topography, checked_image, checked_spacing

SYNTHETIC = "synthetic"  # the modality of made-up eyes: no device, and no settings to get wrong
_SPELLINGS = {
    "OD": "od,r,re,rt,ra,dx,right,right eye,dexter,rechts,droit,droite,derecho,destro",
    "OS": "os,l,le,lt,la,sx,og,left,left eye,sinister,links,gauche,izquierdo,sinistro",
}
SIDES = {word: side for side, words in _SPELLINGS.items() for word in words.split(",")}


def parse_eye(eye: object) -> str:
    """Read a common spelling as 'OD' or 'OS'. The side is never guessed."""
    side = SIDES.get(str(eye).strip().lower().replace(".", ""))
    if side is None:
        raise ScanError(f"the eye is {eye!r}, but must be right (OD, R) or left (OS, L)")
    return side


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Topography):
    """One optic nerve head. Make it with `from_arrays`, `from_volume` or `from_bscans`.

    Every attribute is in the right-eye frame: a left eye has been mirrored. None can be changed:
    `dataclasses.replace` gives a scan that differs.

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
    start : dict of str to float
        Starting values of the surface fit, if the user kept any with `Cohort.mend`.
    layers : dict of arrays (rows, columns)
        The depths in mm of Bruch's membrane (`bm`), which is made to span its opening, and of the
        nerve fibre layer's lower edge (`rnfl`), where they are known.
    opening : array (48, 3) or None
        Points x, y, depth on Bruch's membrane opening in mm, from temporal through superior.
    signal : Signal or None
        The quality of a volume.
    fovea_angle : float or None
        Degrees from the horizontal to the line from the disc to the fovea, if the user gave them:
        negative where the fovea is lower, in either eye.
    read_bscans : callable or None
        Returns the B-scans. A scan from a file keeps none, and reads them again.
    """

    eye: str
    modality: str
    id: str = field(default="", kw_only=True)
    start: Mapping[str, float] = field(default_factory=dict, kw_only=True)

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
        """Make a scan from arrays as the camera sees them: row 0 superior, left eyes unmirrored.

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
        spacing = checked_spacing(shape, spacing)
        given = {} if reflectance is None else {"reflectance": reflectance}
        given |= images or {}
        depth = checked_image("depth", np.ma.asarray(depth, float), shape)[:, ::sign]
        mirrored = {name: checked_image(name, given[name], shape)[:, ::sign] for name in given}
        return cls._of(Topography(depth, spacing, images=mirrored), eye, modality, id, outline)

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
        """Make a scan from an unsegmented OCT cube, and find its layers and their opening.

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
            given = f"{cube.shape} and {spacing}"
            raise ScanError(f"a volume needs three axes and a spacing (dx, dy, dz), not {given}")
        # Mirrored first, so that an eye and its mirror image give the same bits.
        found = read_cube(cube[..., :: _mirror(eye)], spacing)
        return cls._of(found, eye, modality, id, outline)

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
    ) -> Self:
        """Make a scan from the B-scans of a raster or a radial pattern, aligned in depth.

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
        from onh_toolkit.oct.reading import read_bscans  # scipy.ndimage is slow to import

        found = read_bscans(images, lines, depth_mm, _mirror(eye), layers or {}, reflectance)
        return cls._of(found, eye, modality, id, outline)

    @classmethod
    def _of(
        cls, found: Topography, eye: str, modality: str, id: str, outline: ArrayLike | None
    ) -> Self:
        state: dict[str, Any] = found.__getstate__()
        state |= {"eye": parse_eye(eye), "modality": modality.strip().lower()}
        if outline is not None:
            state["outline"] = checked_outline(outline) * (_mirror(eye), 1)
        return cls(**state, id=id)

    def cache_key(self) -> tuple[Any, ...]:
        """List all that a result may depend on: everything but the id."""
        return (self.__getstate__() | {"id": "", "read_bscans": bool(self.read_bscans)},)

    def __repr__(self) -> str:
        (rows, columns), (dx, dy) = self.depth.shape, self.spacing
        return (
            f"Scan({self.id!r}, {self.eye}, {self.modality}, {columns} x {rows} pixels over "
            f"{columns * dx:.2f} x {rows * dy:.2f} mm, channels {', '.join(self.channels)})"
        )


def _mirror(eye: object) -> int:
    """Give the sign of x that brings this eye into the right-eye frame."""
    return -1 if parse_eye(eye) == "OS" else 1


def checked_outline(outline: ArrayLike) -> Array:
    points = np.asarray(outline, float)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not np.isfinite(points).all():
        raise ScanError("an outline must be three or more points (x, y) in mm")
    return points
