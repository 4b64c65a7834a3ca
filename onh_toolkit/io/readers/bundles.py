"""numpy's and MATLAB's files, which may hold several arrays by name."""

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.scan import Array
from onh_toolkit.io import limits
from onh_toolkit.io.readers.reading import from_extra, require_bytes

BUNDLES = (".npz", ".mat")
Loaders = dict[str, Callable[[], Array]]  # a struct's field is named struct.field


def read_npy(path: Path) -> Array:
    """One array. Its size is checked from its header."""
    with path.open("rb") as stream:
        return _npy_stream(stream, path.stat().st_size)


def read_bundle(path: Path, name: str) -> tuple[Array, Array | None]:
    """The array of this name, or the only one; and that named reflectance, if there is one."""
    with _opened(path) as loaders:
        lights = _called("reflectance", loaders)
        found = _called(name, loaders)
        if not found and name in ("depth", "reflectance"):
            others = [other for other in loaders if other not in lights]
            found = [other for other in others if "." not in other] or others
        if not loaders:
            raise ScanError("the file holds no matrix of numbers; cells and objects are not read")
        if len(found) != 1:
            raise ScanError(
                f"the file's arrays are {list(loaders)}: name the right one with `array`"
            )
        return loaders[found[0]](), loaders[lights[0]]() if len(lights) == 1 else None


def holds_array(path: Path, name: str) -> bool:
    """Whether `name` picks an array of the file."""
    with _opened(path) as loaders:
        return bool(_called(name, loaders))


def _called(name: str, loaders: Loaders) -> list[str]:
    return [name] if name in loaders else [each for each in loaders if each.endswith(f".{name}")]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Loaders]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            yield {
                member.filename.removesuffix(".npy"): functools.partial(_unzipped, archive, member)
                for member in archive.infolist()
            }
        return
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        yield _matlab(path)
    else:
        with from_extra("h5py", "MATLAB's -v7.3 format").File(path) as file:
            yield _matlab_hdf5(file)


def _unzipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        return _npy_stream(stream, member.file_size)


def _npy_stream(stream: IO[bytes], size: int) -> Array:
    npy = np.lib.format
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ScanError("the file holds pickled objects, which are never loaded: save numbers")
    limits.check_shape(shape, dtype.itemsize)
    require_bytes(size, stream.tell() + math.prod(shape) * dtype.itemsize, f"the shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _matlab(path: Path) -> Loaders:
    from scipy.io import loadmat, whosmat

    def load(name: str, shape: tuple[int, ...]) -> Any:
        limits.check_shape(shape)
        return loadmat(path, variable_names=[name], simplify_cells=True)[name]

    loaders: Loaders = {}
    for name, shape, kind in whosmat(path):
        if kind == "struct":  # whose fields have no header of their own
            for field, array in _fields(name, load(name, shape)):
                loaders[field] = functools.partial(_checked, array)
        elif _is_matrix(shape, kind):
            loaders[name] = functools.partial(load, name, shape)
    return loaders


def _checked(array: Any) -> Array:
    """An array, or an HDF5 dataset, which is read only if its shape is within the limits."""
    limits.check_shape(array.shape)
    return np.asarray(array)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _fields(f"{name}.{field}", inner)
    elif isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind in "uif":
        yield name, value


def _matlab_hdf5(file: Any) -> Loaders:
    loaders: Loaders = {}

    def visit(name: str, item: Any) -> None:
        kind = np.asarray(item.attrs.get("MATLAB_class", "double")).astype(str).item()
        if not name.startswith("#") and _is_matrix(getattr(item, "shape", ())[::-1], kind):
            # MATLAB stores its axes in the opposite order.
            loaders[name.replace("/", ".")] = lambda: _checked(item).T

    file.visititems(visit)
    return loaders


def _is_matrix(shape: tuple[int, ...], kind: str) -> bool:
    return len(shape) > 1 and min(shape[:2]) > 1 and (kind in ("double", "single") or "int" in kind)
