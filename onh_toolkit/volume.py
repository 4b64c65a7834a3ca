"""The retinal surface and brightness images of an unsegmented OCT cube, as plain arrays."""

import numpy as np

from onh_toolkit.eye.topography import Array
from onh_toolkit.oct.ilm import find_ilm, row_offsets, slabs
from onh_toolkit.oct.tissue import Tissue


def read_volume(cube: Array, spacing: tuple[float, float, float]) -> tuple[Array, dict[str, Array]]:
    """Find the retina's inner surface in an OCT cube, and the brightness under it.

    Parameters
    ----------
    cube : array (depth, rows, columns)
        Brightness on a linear or logarithmic scale, with the vitreous first.
    spacing : (dx, dy, dz)
        The voxel's size in mm.

    Returns
    -------
    depth : array (rows, columns)
        In mm from the first sample, without the stripes of eye motion; NaN with no surface.
    images : dict of arrays (rows, columns)
        The mean brightness in each of `SLABS`.

    Examples
    --------
    >>> cube = np.zeros((100, 16, 16))
    >>> cube[30:50] = 200
    >>> depth, images = read_volume(cube, (0.1, 0.1, 0.02))
    >>> round(float(depth.mean()), 2)
    0.59
    """
    dx, dy, dz = spacing
    tissue = Tissue.of(cube, dz)
    ilm, _ = find_ilm(tissue, (dy, dx))
    depth = ilm - row_offsets(ilm, dy * np.arange(len(ilm)))[:, None]
    return depth.astype(np.float32), slabs(tissue, ilm)
