"""numpy's and MATLAB's files, which may hold several arrays by name."""

import contextlib
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from onh_toolkit.errors import ScanError
from onh_toolkit.eye.topography import Array
from onh_toolkit.io import limits
from onh_toolkit.io.readers.base import from_extra

BUNDLES = (".npz", ".mat")
# The arrays' names, and a function that reads one. A struct's field is named struct.field.
Contents = tuple[list[str], Callable[[str], Array]]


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
        limits.check_length(
            size, stream.tell() + math.prod(shape) * dtype.itemsize, f"the shape {shape}"
        )
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def read_bundle(path: Path, name: str) -> tuple[Array, Array | None]:
    """Read the array of this name, or the only one, and any that is named reflectance."""
    with _opened(path) as (names, load):
        if not names:
            raise ScanError("the file holds no matrix of numbers; cells and objects are not read")
        found, lights = _called(name, names), _called("reflectance", names)
        if not found and name in ("depth", "reflectance"):
            others = [other for other in names if other not in lights]
            found = [other for other in others if "." not in other] or others
        if len(found) != 1:
            raise ScanError(f"the file's arrays are {names}: name the right one with `array`")
        return load(found[0]), load(lights[0]) if len(lights) == 1 else None


def holds_array(path: Path, name: str) -> bool:
    """Tell whether `name` picks an array of the file."""
    with contextlib.suppress(Exception), _opened(path) as (names, _):  # reading names any damage
        return bool(_called(name, names))
    return False


def _called(name: str, names: list[str]) -> list[str]:
    return [name] if name in names else [each for each in names if each.endswith(f".{name}")]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Contents]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            files = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            yield list(files), lambda key: read_npy(archive.open(files[key]), files[key].file_size)
        return
    from scipy.io.matlab import matfile_version

    if matfile_version(path)[0] < 2:
        yield _matlab(path)
    else:
        with from_extra("h5py", "MATLAB's -v7.3 format").File(path) as file:
            yield _matlab_hdf5(file)


def _matlab(path: Path) -> Contents:
    from scipy.io import matlab

    def variable(name: str) -> Any:
        return matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name]

    shapes, fields = {}, dict[str, Array]()
    for name, shape, kind in matlab.whosmat(path):
        if kind == "struct":  # whose fields have no header of their own
            limits.check_shape(shape)
            fields.update(_fields(name, variable(name)))
        elif _is_matrix(shape, kind):
            shapes[name] = shape

    def load(name: str) -> Array:
        limits.check_shape(shapes.get(name) or fields[name].shape)
        return fields[name] if name in fields else variable(name)

    return [*shapes, *fields], load


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _fields(f"{name}.{field}", inner)
    elif isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind in "uif":
        yield name, value


def _matlab_hdf5(file: Any) -> Contents:
    datasets = {}

    def visit(name: str, item: Any) -> None:
        kind = np.asarray(item.attrs.get("MATLAB_class", "double")).astype(str).item()
        if not name.startswith("#") and _is_matrix(getattr(item, "shape", ())[::-1], kind):
            datasets[name.replace("/", ".")] = item

    def load(name: str) -> Array:
        limits.check_shape(datasets[name].shape)
        return np.asarray(datasets[name]).T  # MATLAB stores its axes in the opposite order

    file.visititems(visit)
    return list(datasets), load


def _is_matrix(shape: tuple[int, ...], kind: str) -> bool:
    return len(shape) > 1 and min(shape[:2]) > 1 and (kind in ("double", "single") or "int" in kind)
