"""What each column of a table means: its label, unit, direction and family."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import pandas as pd

from onh_toolkit.errors import OnhError


class Family(StrEnum):
    """Only `SHAPE` and `LAYER` describe the nerve, so only they train a classifier unasked."""

    SHAPE = "shape"
    LAYER = "layer"
    VISUAL_FIELD = "visual field"
    DEVICE_SCORE = "device score"
    QUALITY = "quality"
    CLINICAL = "clinical"
    UNKNOWN = "unknown"
    BOOKKEEPING = "bookkeeping"


STRUCTURAL = (Family.SHAPE, Family.LAYER)
HIGHER, LOWER = 1, -1


@dataclass(frozen=True)
class Measure:
    """One column's meaning.

    Attributes
    ----------
    name, label, unit : str
        The column's heading, its name for people, and its unit.
    direction : {1, -1}
        -1 if it is known beforehand to be lower in glaucoma. No cohort ever sets it.
    family : Family
    """

    name: str
    label: str
    unit: str = ""
    direction: int = HIGHER
    family: Family = Family.SHAPE

    def title(self, unit: bool = True) -> str:
        """Write the label, with the symbol unless the heading spells it out, and the unit."""
        title = self.label
        spelt_out = "_" in self.name or f" {self.name} ".lower() in f" {self.label} ".lower()
        if not spelt_out and self.family is not Family.LAYER:
            title += f" {self.name}"
        if unit and self.unit:
            title += f" ({self.unit})"
        return title


SECTOR_NAMES = {
    "T": "temporal",
    "TS": "superotemporal",
    "NS": "superonasal",
    "N": "nasal",
    "NI": "inferonasal",
    "TI": "inferotemporal",
}
_WHOLE = [
    Measure("x0", "Cup centre, nasal", "mm", family=Family.BOOKKEEPING),
    Measure("y0", "Cup centre, superior", "mm", family=Family.BOOKKEEPING),
    Measure("z0", "Depth offset", "mm", family=Family.BOOKKEEPING),  # the operator sets these three
    Measure("zm", "Cup depth", "mm"),
    Measure("r0", "Cup radius", "mm"),
    Measure("s", "Wall width", "mm", LOWER),
    Measure("a", "Nasotemporal slant", "mm/mm"),
    Measure("b", "Vertical slant", "mm/mm", LOWER),
    Measure("c", "Horizontal curvature", "1/mm", LOWER),
    Measure("d", "Vertical curvature", "1/mm", LOWER),
    Measure("f", "Misfit, whole image", "mm"),
    Measure("fR", "Misfit in the cup", "mm"),
    Measure("fp", "Misfit without a cup", "mm"),
    Measure("grN", "Nasal wall steepness", "ln"),
    Measure("grT", "Temporal wall steepness", "ln"),
    Measure("z500", "Greatest cup depth", "mm"),
    Measure("relative_cup_radius", "Cup radius over disc radius"),
    Measure("bmo_area", "Area of Bruch's membrane opening", "mm²", family=Family.LAYER),
    Measure("quality", "Scan quality", "dB", LOWER, Family.QUALITY),
    Measure("age", "Age", "years", family=Family.CLINICAL),
    Measure("md", "Visual field mean deviation", "dB", LOWER, Family.VISUAL_FIELD),
]
_ALSO_BY_SECTOR = [
    Measure("gr", "Wall steepness", "ln"),
    Measure("disc_area", "Disc area", "mm²"),
    Measure("cup_area", "Cup area", "mm²"),
    Measure("rim_area", "Rim area", "mm²", LOWER),
    Measure("cup_disc_ratio", "Cup-to-disc area ratio"),
    Measure("cup_volume", "Cup volume", "mm³"),
    Measure("rim_volume", "Rim volume", "mm³", LOWER),
    Measure("mean_cup_depth", "Mean cup depth", "mm"),
    Measure("max_cup_depth", "Maximum cup depth", "mm"),
    Measure("cup_shape", "Cup shape"),
    Measure("height_variation", "Height variation of the outline", "mm", LOWER),
    Measure("mean_height_contour", "Mean height of the contour", "mm"),
    Measure("volume_above_surface", "Volume above the surface", "mm³", LOWER),
    Measure("mrw", "Minimum rim width", "mm", LOWER, Family.LAYER),
    Measure("rnfl", "Nerve fibre layer thickness", "mm", LOWER, Family.LAYER),
    Measure("retina", "Retinal thickness", "mm", LOWER, Family.LAYER),
]
_BY_SECTOR = [
    replace(whole, name=f"{whole.name}_{sector}", label=f"{whole.label}, {side}")
    for whole in _ALSO_BY_SECTOR
    for sector, side in SECTOR_NAMES.items()
]
OURS = {measure.name: measure for measure in [*_WHOLE, *_ALSO_BY_SECTOR, *_BY_SECTOR]}

# Other people's headings, as one word, once the words for a sector, a summary or a unit are gone.
_QUALIFIER = re.compile(
    r"\d+|[tnsig]|ts|ns|ti|ni|st|sn|it|in|(super|infer)o(temporal|nasal)|sup(erior)?|inf(erior)?"
    r"|te?mp(oral)?|nas(al)?|global|total|overall|average|avg|mean|quadrant|quad|sector|clock|hour"
    r"|[muμ]m|microns|db|hrt|oct|onh|cirrus|spectralis|table|to|of|the"
)
_HRT_STEMS = "ea|abr|mhc|phc|vbs|vbr|md|tm"
_CUT = "[vh]|vert(ical)?|horizontal|linear"
_KNOWN = [
    (Family.SHAPE, LOWER, r"(neuroretinal)?rim(area|vol(ume)?|dis[ck](area)?(ratio)?)|rb"),
    (Family.SHAPE, LOWER, r"heightvariation(contour)?|hvc|va[sr][gtsni]|volumeabove\w+"),
    (Family.SHAPE, HIGHER, r"(cup|dis[ck])(area|vol(ume)?|size|diameter|radius)|volumebelow\w+"),
    (Family.SHAPE, HIGHER, r"(max(imum)?)?cupdepth|cupshape(measure)?|csm|referenceheight"),
    (Family.SHAPE, HIGHER, rf"({_CUT})?(cdr?|cupdis[ck])(area)?(ratio)?"),
    (Family.SHAPE, HIGHER, rf"({_HRT_STEMS})[gtsni]|hic|mdic|emd"),
    (Family.LAYER, LOWER, r"c?p?rnflt?(thickness|crosssection(al)?area)?|rnf|retinalthickness"),
    (Family.LAYER, LOWER, r"(bmo)?(mrw|mra(rea)?)|min(imum)?rim(width|area)"),
    (Family.LAYER, LOWER, r"m?(gcipl|gclipl|gcc|gcl)(thickness)?"),
    (Family.LAYER, HIGHER, r"bmoarea"),
    (Family.VISUAL_FIELD, LOWER, r"(vf|hfa)?(md|vfi)"),
    (Family.VISUAL_FIELD, HIGHER, r"(vf|hfa)?(c?psd|[cs]?lv)"),
    (Family.QUALITY, LOWER, r"signalstrength|(scan|image)?quality(score|index)?"),
    (Family.QUALITY, HIGHER, r"mphsd"),
    (Family.CLINICAL, HIGHER, r"age(years)?|sex|gender|iop(mmhg)?|cct|axiallength|refraction"),
]
# Too short to be known by themselves: they count beside the HRT's other abbreviations.
_SHORT_HRT = {"ag", "at", "as", "an", "ai", "mr", "mv"}
_BOOKKEEPING = {
    *["id", "patient", "label", "file", "date", "fold", "reflectance", "outline", "missing"],
    *["modality", "pixel_mm", "pixel_x_mm", "pixel_y_mm", "depth_mm"],
    *["status", "reason", "cause", "manual", "low_fp", "mound", "outline_from", "layer_reason"],
}
GATE_PREFIX = "gate_"  # of the columns that only the gate reads
ASYMMETRY = "_asymmetry"  # ends the name of a measure's gap between fellow eyes


class _Declared(dict[str, Measure]):
    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pandas copies a table's attrs at every step


def describe(column: object, table: pd.DataFrame | None = None) -> Measure:
    """Look up what a column means.

    Parameters
    ----------
    column : str
        One of our measures, a usual heading of an HRT or OCT parameter, or any other heading.
    table : DataFrame, optional
        The table that holds it, which may carry measures that a manifest or a model declared.

    Returns
    -------
    Measure
        A column that is not known keeps its heading as its label.

    Examples
    --------
    >>> describe("rim_area_TI").direction, describe("Average RNFL thickness (µm)").direction
    (-1, -1)
    >>> print(describe("StudyID").family)
    unknown
    """
    name = str(column)
    if table is not None:
        if name in declared(table):
            return declared(table)[name]
        if name in _SHORT_HRT and "varg" in table:
            return Measure(name, name)
    if name.endswith(ASYMMETRY) and name != ASYMMETRY:
        base = describe(name.removesuffix(ASYMMETRY), table)
        return replace(base, name=name, label=f"{base.label}, asymmetry", direction=HIGHER)
    return OURS.get(name) or _recognised(name)


def columns_of(table: pd.DataFrame, *families: Family) -> list[str]:
    """List the table's columns that belong to any of the families."""
    return [name for name in table if describe(name, table).family in families]


def without_sectors(columns: Iterable[str]) -> list[str]:
    """Leave out the sectors of any measure that is there for the whole disc."""
    names = list(columns)
    sectors = {f"{name}_{sector}" for name in names for sector in SECTOR_NAMES}
    return [name for name in names if name not in sectors]


def users_measure(column: str, in_glaucoma: str | None) -> Measure:
    """Describe a user's own measure of the nerve, which is "higher" or "lower" in glaucoma."""
    directions = {"higher": HIGHER, "lower": LOWER, None: describe(column).direction}
    if in_glaucoma not in directions:
        raise OnhError(f"{column} must be higher or lower in glaucoma, not {in_glaucoma!r}")
    return replace(describe(column), direction=directions[in_glaucoma], family=Family.SHAPE)


def declared(table: pd.DataFrame) -> dict[str, Measure]:
    """Give the measures that a table carries, beyond those known by their headings."""
    return table.attrs.get("measures", {})


def declare(table: pd.DataFrame, measures: Iterable[Measure]) -> pd.DataFrame:
    """Attach these measures to a table. Its slices keep them; a join does not."""
    known = _Declared(declared(table) | {measure.name: measure for measure in measures})
    if known:
        table = table.copy(deep=False)
        table.attrs["measures"] = known
    return table


@functools.lru_cache(maxsize=20_000)
def _recognised(name: str) -> Measure:
    if name in _BOOKKEEPING or name.startswith(GATE_PREFIX):
        return Measure(name, name, family=Family.BOOKKEEPING)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    words = re.findall(r"[^\W\d_]+|\d+", spaced.casefold())
    stem = "".join(word for word in words if not _QUALIFIER.fullmatch(word))
    if {"gps", "mra"} & set(words) and "bmo" not in words:
        return Measure(name, name, family=Family.DEVICE_SCORE)
    for family, direction, pattern in _KNOWN:
        if re.fullmatch(pattern, stem):
            return Measure(name, name, "", direction, family)
    if (ours := OURS.get(name.removesuffix(" (table)"))) and ours.family in STRUCTURAL:
        return replace(ours, name=name, label=name, unit="")
    return Measure(name, name, family=Family.UNKNOWN)
