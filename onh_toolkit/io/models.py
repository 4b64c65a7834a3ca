"""Models as files: a zip of arrays and one JSON description. Nothing is pickled."""

import io
import json
import zipfile
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import onh_toolkit
from onh_toolkit.classifiers import METHODS, by_name
from onh_toolkit.classifiers.base import EyeClassifier
from onh_toolkit.classifiers.mra import Norms
from onh_toolkit.errors import ModelError
from onh_toolkit.eye.topography import Array
from onh_toolkit.gate.device import Device
from onh_toolkit.gate.orientation import Pattern
from onh_toolkit.io.output import write_atomically
from onh_toolkit.sas.features import Reduction, WaveletBasis
from onh_toolkit.sas.gp import GaussianProcess
from onh_toolkit.sas.images import Grid
from onh_toolkit.sas.kernel import PCA, KernelPCA
from onh_toolkit.sas.packet import Packet
from onh_toolkit.stats.norms import NormativeData

FORMAT_VERSION = 3
MAX_BYTES = 2**31
# Files name each class by its kind, and its state by its attributes: neither may ever change.
KINDS: dict[str, type] = {
    **{method.replace("-", "_"): by_name(method) for method in METHODS},
    "sas_search": onh_toolkit.SASSearch,
    "coefficient_selection": WaveletBasis,
    "device": Device,
    "gaussian_process": GaussianProcess,
    "grid": Grid,
    "normative_data": NormativeData,
    "kernel_pca": KernelPCA,
    "orientation_pattern": Pattern,
    "packet": Packet,
    "pca": PCA,
    "reduction": Reduction,
    "rim_norms": Norms,
}
KIND_OF = {cls: kind for kind, cls in KINDS.items()}
KEY_OF = {"bases_": "coders"}  # any other attribute of a classifier is stored less its underscore
# Format 1 named each class by its path in the code.
KINDS_OF_FORMAT_1 = {cls.__name__: k for k, cls in KINDS.items()} | {"Coder": KIND_OF[WaveletBasis]}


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
        why = f"it is damaged, or not an onh-toolkit model ({error})"
        raise ModelError(f"cannot load {path}: {why}") from error


def _read(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelError(f"it is over the limit of {MAX_BYTES >> 30} GB for a model")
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
    kind = KINDS_OF_FORMAT_1.get(node["class"].rpartition(".")[2], node["class"])
    settings, state = node["settings"]["dict"], node["state"]["dict"]
    if kind in KINDS and not issubclass(KINDS[kind], BaseEstimator):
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
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, list | range | np.ndarray | pd.Index):
        return {"list": [_encode(item, arrays) for item in value]}
    if type(value) not in KIND_OF:
        raise ModelError(
            f"a {type(value).__name__} cannot be saved: a model file holds only numbers, text and "
            "this package's own classes. Use joblib.dump for this model"
        )
    if isinstance(value, BaseEstimator):
        settings, learnt = value.get_params(deep=False), vars(value).items()
        state = {KEY_OF.get(name, name[:-1]): item for name, item in learnt if name.endswith("_")}
    else:
        settings, state = {}, {each.name: getattr(value, each.name) for each in fields(value)}
    settings, state = (_encode(each, arrays)["dict"] for each in (settings, state))
    return {"kind": KIND_OF[type(value)], "settings": settings, "state": state}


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
            if kind not in KINDS:  # so that a file can run no other code
                raise ModelError(f"{kind} is not a part of this package's classifiers")
            state = _decode({"dict": state}, arrays)
            if not issubclass(KINDS[kind], BaseEstimator):
                return KINDS[kind](**state)
            model = KINDS[kind](**_decode({"dict": settings}, arrays))
            names = {key: name for name, key in KEY_OF.items()}
            vars(model).update({names.get(key, f"{key}_"): item for key, item in state.items()})
            return model
    return value
