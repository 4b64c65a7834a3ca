"""Models as files: a zip of arrays and one JSON description. Nothing is pickled."""

import io
import json
import pkgutil
import zipfile
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import onh_toolkit
from onh_toolkit import classifiers
from onh_toolkit.classifiers.base import EyeClassifier
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.scan import Array
from onh_toolkit.io.output import write_atomically
from onh_toolkit.stored import STORAGE

FORMAT_VERSION = 2
MAX_BYTES = 2**31
# Format 1 named each class by its path in the code.
KINDS_OF_FORMAT_1 = {
    "onh_toolkit.classifiers.base.Device": "device",
    "onh_toolkit.classifiers.bayes.BayesClassifier": "bayes",
    "onh_toolkit.classifiers.gps.GPSClassifier": "gps",
    "onh_toolkit.classifiers.mra.MRAClassifier": "mra",
    "onh_toolkit.classifiers.mra.Norms": "rim_norms",
    "onh_toolkit.classifiers.sas.SASClassifier": "sas",
    "onh_toolkit.classifiers.search.SASSearch": "sas_search",
    "onh_toolkit.classifiers.stepwise.StepwiseClassifier": "stepwise",
    "onh_toolkit.sas.features.Coder": "coefficient_selection",
    "onh_toolkit.sas.features.Reduction": "reduction",
    "onh_toolkit.sas.gp.GaussianProcess": "gaussian_process",
    "onh_toolkit.sas.images.Gridded": "grid",
    "onh_toolkit.sas.kernel.KernelPCA": "kernel_pca",
    "onh_toolkit.sas.kernel.PCA": "pca",
    "onh_toolkit.sas.packet.Packet": "packet",
}


def save_model(model: EyeClassifier, path: str | PathLike[str]) -> None:
    """Write a trained classifier, with its settings and the device that it learnt from.

    Parameters
    ----------
    model : classifier of this package
        A SAS or GPS-style model holds features of its training eyes: share it as you would
        the data.
    path : str or path
        By custom it ends in ``.npz``.

    Examples
    --------
    >>> save_model(onh_toolkit.BayesClassifier.published(), "model.npz")
    """
    if not isinstance(model, EyeClassifier):
        raise ModelError("only a trained classifier of this package can be saved")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ModelError("only a trained classifier can be saved: call its fit first") from None
    arrays: dict[str, Any] = {}
    description = {
        "format_version": FORMAT_VERSION,
        "toolkit_version": onh_toolkit.__version__,
        "model": _encode(model, arrays),
    }
    file = io.BytesIO()
    np.savez(file, description=json.dumps(description), **arrays)
    write_atomically(path, file.getvalue())


def load_model(path: str | PathLike[str]) -> Any:
    """Read what `save_model` wrote, in this or any earlier release.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    classifier
        Trained, and ready to score.

    Raises
    ------
    ModelError
        If the file is absent, damaged, over 2 GB or of a newer format.

    Examples
    --------
    >>> save_model(onh_toolkit.BayesClassifier.published(prior=0.1), "model.npz")
    >>> load_model("model.npz")
    BayesClassifier(prior=0.1)
    """
    try:
        return _read(Path(path))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ModelError(f"cannot load {path}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from error
    except Exception as error:  # a damaged archive fails in a dozen ways
        raise ModelError(
            f"cannot load {path}: it is damaged, or not an onh-toolkit model ({error})"
        ) from error


def _read(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelError(f"it is over the limit of {MAX_BYTES >> 30} GB for a model")
    for module in pkgutil.iter_modules(classifiers.__path__):
        import_module(f"{classifiers.__name__}.{module.name}")  # which declares its storage
    with np.load(path, allow_pickle=False) as arrays:
        text = arrays["description"].item()
        description = json.loads(text)
        if description["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"it has the newer format version {description['format_version']}, from "
                f"onh-toolkit {description['toolkit_version']}: upgrade to read it"
            )
        if description["format_version"] == 1:
            description = json.loads(text, object_hook=_from_format_1)
        return _decode(description["model"], arrays)


def _from_format_1(node: dict[str, Any]) -> dict[str, Any]:
    if node.keys() != {"class", "settings", "state"}:
        return node
    kind = KINDS_OF_FORMAT_1.get(node["class"], node["class"])
    settings, state = node["settings"]["dict"], node["state"]["dict"]
    if kind in STORAGE and not issubclass(STORAGE[kind].cls, BaseEstimator):
        settings, state = {}, settings
    state = {name.removesuffix("_"): value for name, value in state.items()}
    return {"kind": kind, "settings": settings, "state": state}


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": _encode_items(value, arrays)}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, list | range | np.ndarray | pd.Index):
        return {"list": [_encode(item, arrays) for item in value]}
    storage = next((each for each in STORAGE.values() if each.cls is type(value)), None)
    if storage is None:
        raise ModelError(
            f"a {type(value).__name__} cannot be saved: a model file holds only numbers, text and "
            "this package's own classes. Use joblib.dump for this model"
        )
    settings = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
    state = {
        key: vars(value)[name] for key, name in storage.attributes.items() if name in vars(value)
    }
    return {
        "kind": storage.kind,
        "settings": _encode_items(settings, arrays),
        "state": _encode_items(state, arrays),
    }


def _encode_items(items: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: _encode(item, arrays) for name, item in items.items()}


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
        case {"kind": kind, "settings": settings, "state": state}:
            if kind not in STORAGE:  # so that a file can run no other code
                raise ModelError(f"{kind} is not a part of this package's classifiers")
            storage = STORAGE[kind]
            attributes = {storage.attributes[key]: _decode(v, arrays) for key, v in state.items()}
            if not issubclass(storage.cls, BaseEstimator):
                return storage.cls(**attributes)
            model = storage.cls(**_decode({"dict": settings}, arrays))
            vars(model).update(attributes)
            return model
    return value
