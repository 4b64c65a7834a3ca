"""numpy's and MATLAB's files, which may hold several arrays by name."""

import contextlib
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.readers.base import from_extra

BUNDLES = (".npz", ".mat")
_READ = re.compile("struct|double|single|u?int")  # of MATLAB's classes; not text, masks or cells


def read_npy(stream: IO[bytes], size: int) -> Array:
    """Read an array of `size` bytes, once its header has passed the limits, and close it."""
    npy = np.lib.format
    with stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ScanError("the file holds pickled objects, which are never loaded: save numbers")
        limits.check_shape(shape, dtype.itemsize)
        limits.check_length(size, stream.tell() + math.prod(shape) * dtype.itemsize, f"{shape}")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def read_bundle(path: Path, name: str) -> tuple[Array, dict[str, Array]]:
    """Read the array of this name, else the ILM with its layers, else the only array.

    Any `reflectance`, `bm` and `rnfl` that go with it are returned by those names.
    """
    with _opened(path) as (names, load):
        found, beside = _called(name, names), {"reflectance": _called("reflectance", names)}
        struct = "" if name == "depth" else f"{name}."
        if not found and (found := _called(f"{struct}ilm", names)):
            beside |= {layer: _called(struct + layer, names) for layer in ("bm", "rnfl")}
        if not found and name in ("depth", "reflectance"):
            others = [other for other in names if other not in beside["reflectance"]]
            found = [other for other in others if "." not in other] or others
        if len(found) != 1:
            raise ScanError(f"the file's matrices are {names}: name the right one with `array`")
        return load(found[0]), {role: load(own[0]) for role, own in beside.items() if len(own) == 1}


def holds_array(path: Path, name: str) -> bool:
    """Tell whether `name` picks an array of the file, or a struct of layers."""
    with contextlib.suppress(Exception), _opened(path) as (names, _):  # reading names any damage
        return bool(_called(name, names) or _called(f"{name}.ilm", names))
    return False


def _called(name: str, names: list[str]) -> list[str]:
    """Find the array of this name, else those that have it in another case or as a field."""
    alike = [each for each in names if f".{each}".lower().endswith(f".{name}".lower())]
    return [name] if name in names else alike


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[list[str], Callable[[str], Array]]]:
    """Yield the arrays' names, such as struct.field, and a function that reads one."""
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            files = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            yield list(files), lambda key: read_npy(archive.open(files[key]), files[key].file_size)
        return
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        shapes = {name: shape for name, shape, kind in matlab.whosmat(path) if _READ.match(kind)}
        limits.check(8 * sum(map(math.prod, shapes.values())), limits.MAX_SCAN_BYTES, "bytes")
        found = dict(_matrices(matlab.loadmat(path, variable_names=[*shapes], simplify_cells=True)))
        yield list(found), lambda key: _checked(found[key])
    else:
        with from_extra("h5py", "MATLAB's -v7.3 format").File(path) as file:
            found = dict(_matrices(file))
            yield list(found), lambda key: _checked(found[key]).T  # its axes are reversed


def _matrices(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Walk a struct, or a group of HDF5, for its numeric arrays of two axes or more."""
    for name, value in struct.items():
        if isinstance(value, Mapping) and not name.startswith("#"):
            yield from _matrices(value, f"{prefix}{name}.")
        elif sum(side > 1 for side in getattr(value, "shape", ())) > 1:
            kind = np.array(getattr(value, "attrs", {}).get("MATLAB_class", "double"), str).item()
            if value.dtype.kind in "uif" and _READ.match(kind):
                yield prefix + name, value


def _checked(matrix: Any) -> Array:
    limits.check_shape(matrix.shape)
    return np.asarray(matrix)
