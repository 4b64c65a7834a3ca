"""From what a reader found to a `Scan`: the side, outline, reflectance and flips of any format."""

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array, Scan, parse_eye
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.outlines import read_outline
from onh_toolkit.io.readers.arrays import read_reflectance
from onh_toolkit.io.readers.reading import Fundus, Grid, Sections, fundus, refuse_macula, upright


def assemble(found: Grid | Sections, settings: ScanSettings) -> Scan:
    """The scan, with all that the settings add to the file."""
    eye = _side(settings.eye, found.eye)
    if isinstance(found, Sections):
        return _from_sections(found, settings, eye)
    values, spacing = found.values, found.spacing
    rows, columns = values.shape[-2:]
    outline = read_outline(settings, np.array([columns * spacing[0], rows * spacing[1]]))
    if values.ndim == 3:
        if settings.reflectance:
            raise ScanError("a volume gives its own reflectance image: remove `reflectance`")
        return Scan.from_volume(values, spacing, eye, settings.modality or "oct", outline=outline)
    light, modality = found.reflectance, settings.modality or "unspecified"
    if settings.reflectance:
        light = upright(read_reflectance(settings), settings.axes, settings.flip)
    return Scan.from_arrays(values, spacing, eye, modality, light, outline=outline)


def _side(told: str | None, in_file: str | None) -> str:
    try:
        sides = {parse_eye(side) for side in (told, in_file) if side}
    except ScanError as error:
        raise ScanError(f"{error}; a manifest maps other spellings under `eyes`") from None
    if not sides:
        raise ScanError("the eye is blank: give its side, right (OD, R) or left (OS, L), as `eye`")
    if len(sides) > 1:
        raise ScanError(f"the eye is given as {told}, but the file says {in_file}")
    return sides.pop()


def _from_sections(found: Sections, settings: ScanSettings, eye: str) -> Scan:
    flip, images = settings.flip or (), found.images
    if "depth" in flip:
        if images is None or found.layers:
            raise ScanError("this format's depth has one direction: remove depth from `flip`")
        images = images[:, ::-1]
    signs = np.array([-1 if axis in flip else 1 for axis in ("columns", "rows")])
    light = found.reflectance
    if settings.reflectance and found.layers:
        light = _spanning(read_reflectance(settings), found.lines)
    elif settings.reflectance and light is None:
        raise ScanError(
            "only `positions` can place a fundus image on these B-scans: remove `reflectance`"
        )
    scan = Scan.from_bscans(
        images,
        found.lines * signs,
        found.depth_mm,
        eye,
        settings.modality or "oct",
        layers=found.layers,
        reflectance=light and (lambda x, y: light(signs[0] * x, signs[1] * y)),
        outline=read_outline(settings, np.ptp(found.lines, axis=(0, 1))),
    )
    if found.may_be_macula and settings.centre != "disc":
        refuse_macula(
            _has_fovea(scan),
            "the retina has a fovea's thickness over an unbroken Bruch's membrane "
            "(if it does show the disc, give `centre: disc`)",
        )
    return scan


def _spanning(image: Array, lines: Array) -> Fundus:
    """An image that covers just what the B-scans do."""
    (left, bottom), (right, top) = lines.min(axis=(0, 1)), lines.max(axis=(0, 1))
    rows, columns = image.shape
    return fundus(image, ((right - left) / (columns - 1), (top - bottom) / (rows - 1)), (left, top))


def _has_fovea(scan: Scan) -> bool:
    """A fovea leaves about 0.22 mm of retina inside an even ring of 0.33 mm. A disc dips further,
    or has an uneven rim."""
    thickness, (x, y) = scan.layers["bm"] - scan.depth, np.meshgrid(scan.x, scan.y)
    central = np.hypot(x, y) < 1.0
    if np.isnan(thickness[central]).mean() > 0.02:
        return False
    pit = np.nanargmin(np.where(central, thickness, np.nan))
    radius = np.hypot(x - x.flat[pit], y - y.flat[pit])
    ring = thickness[(radius > 0.9) & (radius < 1.4) & np.isfinite(thickness)]
    if ring.size == 0:
        return False
    low, high = np.percentile(ring, [5, 95])
    return bool(0.15 < thickness.flat[pit] < low - 0.04 and high < min(0.42, low + 0.06))
