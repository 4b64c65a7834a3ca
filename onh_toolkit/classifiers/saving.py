"""Models as files: a zip of arrays and one JSON description. Nothing is pickled."""

import dataclasses
import importlib
import io
import json
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import onh_toolkit
from onh_toolkit.classifiers.base import EyeClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.io.output import write_atomically
from onh_toolkit.scan import Array

FORMAT_VERSION = 1
MAX_BYTES = 2**31


def save_model(model: EyeClassifier, path: str | PathLike[str]) -> None:
    """Write a trained classifier with its settings and modality.

    A SAS or GPS-style model holds features of its training eyes: share it as you would the data.
    """
    write_atomically(path, to_bytes(model))


def load_model(path: str | PathLike[str]) -> Any:
    """Read what `save_model` wrote. Raises `ModelError` for a damaged or newer file."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ModelError(f"it is over the limit of {MAX_BYTES >> 30} GB for a model")
        return from_bytes(Path(path).read_bytes())
    except (OSError, ModelError) as error:
        raise ModelError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from error


def to_bytes(model: EyeClassifier) -> bytes:
    if not isinstance(model, EyeClassifier) or not _fitted(model):
        raise ModelError("only a trained classifier of this package can be saved")
    arrays: dict[str, Any] = {}
    description = {
        "format_version": FORMAT_VERSION,
        "toolkit_version": onh_toolkit.__version__,
        "model": _encode(model, arrays),
    }
    file = io.BytesIO()
    np.savez(file, description=json.dumps(description), **arrays)
    return file.getvalue()


def from_bytes(content: bytes) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelError(f"it unpacks to over {MAX_BYTES >> 30} GB, the limit for a model")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            description = json.loads(arrays["description"].item())
            if description["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"it has the newer format version {description['format_version']}, from "
                    f"onh-toolkit {description['toolkit_version']}: upgrade to read it"
                )
            return _decode(description["model"], arrays)
    except ModelError:
        raise
    except Exception as error:  # a damaged archive fails in a dozen ways
        raise ModelError(f"it is damaged, or not an onh-toolkit model ({error})") from error


def _fitted(model: EyeClassifier) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, EyeClassifier):
        settings, state = value.get_params(deep=False), _fitted(value)
    elif dataclasses.is_dataclass(value):
        settings, state = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, {}
    else:
        return {
            "tuple" if isinstance(value, tuple) else "list": [_encode(v, arrays) for v in value]
        }
    kind = f"{type(value).__module__}.{type(value).__name__}"
    _class(kind)  # a user's subclass could be written but never read
    return {"class": kind, "settings": _encode(settings, arrays), "state": _encode(state, arrays)}


def _decode(value: Any, arrays: Any) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"dict": items}:
            return {name: _decode(item, arrays) for name, item in items.items()}
        case {"list": items}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
        case {"class": kind, "settings": settings, "state": state}:
            made = _class(kind)(**_decode(settings, arrays))
            vars(made).update(_decode(state, arrays))
            return made
    return value


def _class(kind: str) -> type:
    """Only this package's classifiers and their plain parts: a file must not run other code."""
    module, _, name = kind.rpartition(".")
    if module.startswith(("onh_toolkit.classifiers.", "onh_toolkit.sas.")):
        found = getattr(importlib.import_module(module), name)
        is_part = dataclasses.is_dataclass(found) or issubclass(found, EyeClassifier)
        if is_part and found.__module__ == module:
            return found
    raise ModelError(f"{kind} is not a part of this package's classifiers")
