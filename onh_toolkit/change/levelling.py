"""What the camera adds to a scan's depths: an offset, a tilt, a bend and, in OCT, a drift.

They move Bruch's membrane with the surface, and lost tissue does not. Where there is no membrane,
the retina about the disc stands in for it.
"""

import numpy as np

from onh_toolkit.change.frame import Picture
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.topography import Array

DISC_MM, MARGIN_MM = 1.05, 0.3  # the retina begins this far from the centre, and fades in
SKIRT_MM = 0.7
MAX_BEND = 0.02  # by how much a camera moves the disc, as a share of the field's width
CLEAR_BEND = 0.05  # a bend that explains less of a plane's misfit is partly noise, and is shrunk
OUTLIER = 12  # a squared misfit of this many times the median halves a pixel's weight


def retina(offsets: Array) -> Array:
    """Weigh points by their offsets from the disc's centre: 1 outside the disc, 0 inside."""
    return np.clip((np.abs(offsets) - DISC_MM) / MARGIN_MM, 0, 1)


def has_membrane(scan: Scan) -> bool:
    return np.isfinite(scan.layers.get("bm", np.nan)).sum() > np.isfinite(scan.depth).sum() / 2


def membrane_surface(scan: Scan, centre: complex) -> Array:
    """Fit the membrane outside the disc, with an offset for each B-scan, and span the disc."""
    points, membrane = scan.x + 1j * scan.y[:, None], scan.layers["bm"]
    weights = (retina(points - centre) + 1e-3) * np.isfinite(membrane)
    along, across, axis = points.real, points.imag, 1
    if scan.spacing[0] > 1.1 * scan.spacing[1]:  # B-scans run where the samples are closest
        along, across, axis = across, along, 0
    return _fit(np.nan_to_num(membrane), [along, along**2, along * across], weights, axis)


def level(pictures: list[Picture], offsets: Array, on_membrane: bool) -> tuple[Array, Array]:
    """Give registered scans the first one's camera and brightness; return them, and the cameras.

    The channels are the depth, the same less any `membrane_surface`, and any reflectance.
    """
    images, measured = map(np.array, zip(*pictures, strict=True))
    cameras = images[:, 0] - images[0, 0] - (images[:, 1] - images[0, 1])
    # The same pixels level every scan, or the retina's own shape would pass for a bend.
    weights = (retina(offsets) + 1e-3) * (measured.all(axis=0) + 1e-2)
    for camera, own, seen in zip(cameras, images, measured & measured[0], strict=True):
        # A coarse membrane's own errors leave a tilt and a bend, but its level is the truer.
        bend = _bend(offsets, own[0] - camera - images[0, 0], weights * seen)
        camera += bend - on_membrane * np.average(bend, weights=weights * seen)
        own[1] = own[0] - camera
        own[2:] *= np.abs(images[0, 2:, seen]).sum() / (np.abs(own[2:, seen]).sum() + 1e-12)
    return np.where(measured[:, None], images[:, 1:], np.nan), cameras


def _bend(offsets: Array, difference: Array, weights: Array) -> Array:
    """Fit a bend to the difference of two scans' depths, at offsets from the disc's centre.

    In a small field the skirt of a broad loss looks like a bend. So only a plane is fitted if a
    skirt fits better, or if the bend is more than a camera's.
    """
    x, y, skirt = offsets.real, offsets.imag, np.exp(-(np.abs(offsets / SKIRT_MM) ** 2))
    shapes = [x, y], [x, y, x * x, x * y, y * y], [x, y, skirt, skirt * x, skirt * y]
    plane, bent, lost = (_fit(difference, terms, weights) for terms in shapes)
    flat, curved, skirted = (np.sum(weights * abs(difference - z)) for z in (plane, bent, lost))
    is_slight = abs(np.average(bent - plane, weights=skirt)) < MAX_BEND * np.ptp(x)
    if curved >= min(flat, skirted) or not is_slight:
        return plane
    return plane + (bent - plane) * min((1 - curved / flat) / CLEAR_BEND, 1)


def _fit(values: Array, terms: list[Array], weights: Array, axis: int | None = None) -> Array:
    """Fit the terms, and an offset for each line along `axis`, with little say for outliers."""
    stack, trust = np.array([values, *terms]), weights
    for _ in range(2):
        shares = (trust + 1e-12) / np.sum(trust + 1e-12, axis, keepdims=True)
        centred = np.array([each - np.sum(each * shares, axis, keepdims=True) for each in stack])
        flat = centred.reshape(len(stack), -1)
        products = (flat[1:] * trust.ravel()) @ flat.T
        coefficients = np.linalg.lstsq(products[:, 1:], products[:, 0])[0]
        misfit = centred[0] - np.tensordot(coefficients, centred[1:], 1)
        typical = np.median(misfit[weights >= weights.max() / 2] ** 2) + 1e-12
        trust = weights / (1 + misfit**2 / (OUTLIER * typical))
    return np.where(trust.any(axis, keepdims=True), values - misfit, np.nan)
