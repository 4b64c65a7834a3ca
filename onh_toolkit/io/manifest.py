"""The manifest: which cohorts there are, where their files lie and what their numbers mean."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PositiveInt

from onh_toolkit.errors import OnhError
from onh_toolkit.io.limits import MAX_MANIFEST_BYTES
from onh_toolkit.io.text import folded, keyword, nearest, read_text

FORMAT_VERSION = 1
FILE_NAME = "data_manifest.yaml"
SYNONYMS = {"optic disc": "disc", "disk": "disc", "onh": "disc", "fovea": "macula"}
# The settings that only some formats can use.
SCALES = ["pixel_mm", "pixel_x_mm", "pixel_y_mm", "depth_mm"]
STORAGE = ["shape", "dtype", "array", "layouts"]
PLACES = ["positions", "spoke_angle", "spoke_step"]
ARRANGEMENT = ["axes", "missing", *STORAGE, *PLACES]


def _listed(value: Any) -> Any:
    """Make a list of one value, or of several that were typed in one cell."""
    if isinstance(value, str):
        return [word for word in re.findall(r"[^\s,;\[\]]+", folded(value)) if word != "none"]
    return _as_list(value)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _codes(value: Any) -> Any:
    """Group the missing codes by heading, with those for all columns under ""."""
    items = [item for item in _as_list(value) if item is not None]
    own = {n: _as_list(item[n]) for item in items if isinstance(item, Mapping) for n in item}
    return {"": [item for item in items if not isinstance(item, Mapping)], **own}


def _directions(value: Any) -> Any:
    """Map each measure's heading to its direction, or to None if it has none."""
    items = (item if isinstance(item, Mapping) else {str(item): None} for item in _as_list(value))
    return {heading: direction for item in items for heading, direction in item.items()}


def _word(value: Any) -> Any:
    return SYNONYMS.get(word := folded(str(value)), word)


def _is_dtype(name: str) -> bool:
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        return np.dtype(name).kind in "uif"
    return False


def _must(be: str, test: Callable[[Any], Any]) -> AfterValidator:
    """Make a validator that says what a value must be."""

    def validate(value: Any) -> Any:
        if not test(value):
            raise ValueError(f"must be {be}")
        return value

    return AfterValidator(validate)


Direction = Annotated[Literal["higher", "lower"], BeforeValidator(_word)]
Axes = Annotated[tuple[Literal["depth", "rows", "columns"], ...], BeforeValidator(_listed)]
Shape = Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)]
Length = Annotated[FiniteFloat, Field(gt=0)]
# A cohort's notes are kept in a folder of its name.
Name = Annotated[str, _must("fit for a folder", re.compile(r'[^.][^\\/:*?"<>|]*').fullmatch)]


class Section(pydantic.BaseModel):
    """A part of a manifest. Keys are in any case, an empty one is absent, and none is unknown."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, str_strip_whitespace=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError("expected lines of the form `key: value` here")
        if unknown := [str(key) for key in given if keyword(str(key)) not in cls.model_fields]:
            raise ValueError("; ".join(map(cls._hint, unknown)))
        return {keyword(key): value for key, value in given.items() if value is not None}

    @classmethod
    def _hint(cls, key: str) -> str:
        if "scan" in cls.model_fields and key in ScanSettings.model_fields:
            codes = "; a table's codes are `missing_codes`" if key == "missing" else ""
            return f"{key!r} belongs under `scan`{codes}"
        return f"unknown key {key!r}: {nearest(key, cls.model_fields)}"

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        """Raise if any of these keys was given, so that none is ever ignored."""
        if given := [f"`{key}`" for key in keys if key in self.model_fields_set]:
            raise OnhError(f"remove {' and '.join(given)}, which cannot be applied: {reason}")

    @classmethod
    def checked(cls, given: Any) -> Self:
        """Validate the section, or raise an `OnhError` that names the place of each fault."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise OnhError("\n".join(map(_fault_text, error.errors()))) from None


def _fault_text(fault: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    given = f", not {fault['input'][:70]!r}" if isinstance(fault["input"], str) else ""
    return f"{place}: {fault['msg'].removeprefix('Value error, ')}{given}".removeprefix(": ")


class VolumeLayout(Section):
    """What holds for the volumes of one shape, where a cohort comes in several."""

    shape: Shape
    axes: Axes
    depth_mm: FiniteFloat


class ScanSettings(Section):
    """All that `read_scan` may be told about a file. docs/your-own-data.md explains each."""

    eye: str | None = None
    modality: str | None = None
    pixel_mm: Length | None = None
    pixel_x_mm: Length | None = None
    pixel_y_mm: Length | None = None
    depth_mm: Annotated[FiniteFloat, _must("above or below zero", bool)] | None = None
    missing: Annotated[tuple[float, ...], BeforeValidator(_listed)] = ()
    flip: Axes | None = None
    axes: Axes = ("depth", "rows", "columns")
    layouts: tuple[VolumeLayout, ...] = ()
    shape: Shape | None = None
    dtype: Annotated[str, _must("like uint8, int16, float32 or '>u2'", _is_dtype)] | None = None
    array: str | None = None
    centre: Annotated[Literal["disc", "macula"], BeforeValidator(_word)] | None = None
    bscans: str | None = None
    positions: str | None = None
    spoke_angle: FiniteFloat | None = None
    spoke_step: FiniteFloat | None = None
    fovea_angle: Annotated[FiniteFloat, Field(ge=-45, le=45)] | None = None
    reflectance: str | None = None
    outline: str | None = None
    outline_x_mm: FiniteFloat | None = None
    outline_y_mm: FiniteFloat | None = None
    outline_width_mm: Length | None = None
    outline_height_mm: Length | None = None
    outline_angle: FiniteFloat = 0.0
    mphsd: Annotated[FiniteFloat, Field(ge=0)] | None = None
    max_mphsd_um: Annotated[float, Field(gt=0)] = 50.0

    @property
    def places_bscans(self) -> bool:
        """Tell whether positions or angles are given, without which B-scans are a raster."""
        return bool(self.model_fields_set.intersection(PLACES))

    def over(self, **defaults: Any) -> Self:
        """Fill in a format's defaults for the settings that were not given."""
        unset = defaults.keys() - self.model_fields_set
        return self.model_copy(update={key: defaults[key] for key in unset})


class Synthetic(Section):
    """The arguments of `demo_cohort`."""

    seed: Annotated[int, Field(ge=0)] = 0
    people: PositiveInt = 200
    visits: PositiveInt = 1


class CohortEntry(Section):
    """Where one cohort's eyes are listed, and how to read the list."""

    table: str | None = None
    files: str | None = None
    synthetic: Synthetic | None = None
    sheet: str | None = None
    columns: dict[str, str] = {}
    labels: dict[str, str | None] = {}
    eyes: dict[str, str] = {}
    measures: Annotated[dict[str, Direction | None], BeforeValidator(_directions)] = {}
    missing_codes: Annotated[dict[str, list[str]], BeforeValidator(_codes)] = {}
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], BeforeValidator(_word)] | None = None
    scan: ScanSettings = Field(default_factory=ScanSettings)
    doi: Annotated[str, Field(pattern=r"^10\.\d+/\S+$")] | None = None
    credit: str = ""

    @pydantic.model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.table, self.files, self.synthetic)) != 1:
            raise ValueError("give either `table` (a spreadsheet) or `files` (a name pattern)")
        if self.synthetic:
            self.refuse(sorted(self.model_fields_set - {"synthetic", "credit"}), "no file is read")
        if not str(self.table).lower().endswith((".xlsx", ".xlsm")):
            self.refuse(["sheet"], "only an .xlsx table has sheets")
        return self


class Manifest(Section):
    """A whole file: its cohorts by name."""

    version: int = FORMAT_VERSION
    cohorts: dict[Name, CohortEntry]


class _Loader(yaml.SafeLoader):
    """Leave 007, no and 1e-3 as typed, for the models to convert, and refuse a repeated key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [folded(str(key.value)) for key, _ in node.value]
        if again := [key for at, (key, _) in enumerate(node.value) if names[at] in names[:at]]:
            raise OnhError(f"line {again[0].start_mark.line + 1}: {again[0].value!r} stands twice")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"(?i)-?\.(inf|nan)$"), "-.")


def read_manifest(path: Path) -> Manifest:
    """Read a manifest, or raise an `OnhError` that names the file and the line or key."""
    try:
        text = read_text(path, MAX_MANIFEST_BYTES).replace("\xa0", " ").expandtabs(4)
        given = yaml.load(text, _Loader)
        version = given.get("version") if isinstance(given, dict) else None
        if version not in (None, str(FORMAT_VERSION)):
            raise OnhError(f"this onh-toolkit reads version {FORMAT_VERSION}, not {version}")
        return Manifest.checked(given)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        raise OnhError(
            f"{path}, from line {mark.line + 1 if mark else 1}: {error.problem}. Check the "
            "indentation, and put 'single quotes' round a value that starts with { or holds \\ or :"
        ) from None
    except (OnhError, yaml.YAMLError) as error:
        raise OnhError(f"{path}: {error}") from None


def packaged(name: str) -> Path:
    """Find a file or folder that lies at the top of a checkout, and inside a wheel's package."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parent / name


def find_entry(name: str, manifest: Path | None) -> tuple[CohortEntry, Path, Path]:
    """Find a cohort's entry, its manifest, and the folder that its paths start from."""
    named = manifest or os.environ.get("ONH_MANIFEST")  # as set by `onh lab`
    candidates = [(Path(named), Path(named).parent)] if named else []
    usual = [] if manifest else [Path.cwd() / FILE_NAME, packaged(FILE_NAME)]
    candidates += [(path, Path.cwd()) for path in usual if path.exists()]
    names: list[str] = []
    for path, home in candidates:
        if name in (cohorts := read_manifest(path).cohorts):
            return cohorts[name], path, home
        names += cohorts
    raise OnhError(f"there is no cohort {name!r} in {candidates[0][0]}: {nearest(name, names)}")
