"""What a table's headings, diagnoses and sides mean, and which columns hold settings."""

import functools
import re
from collections.abc import Mapping

import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import OURS, Family
from onh_toolkit.eye.scan import SIDES, parse_eye
from onh_toolkit.io.manifest import CohortEntry, ScanSettings
from onh_toolkit.io.names import FILE_ENDING, Folder
from onh_toolkit.io.outlines import names_file
from onh_toolkit.io.readers.bundles import BUNDLES, holds_array
from onh_toolkit.io.text import BLANKS, folded, keyword, nearest

SETTINGS = [name for name in ScanSettings.model_fields if name not in ("eye", "layouts")]
TEXT = ["id", "file", "patient", "eye", "label", "date"]
NUMBERS = ["age", "md", "disc_area"]
# Other headings that stand for ours, best first.
SYNONYMS = {
    "id": "scan_id image_id",
    "file": "filename file_name path file_path",
    "patient": "patient_id patientid patient_no patient_number subject subject_id participant "
    "subject_number participant_id person person_id mrn",
    "eye": "side laterality",
    "label": "diagnosis",
    "date": "scan_date exam_date examination_date visit_date acquisition_date study_date "
    "image_date imaging_date date_of_scan date_of_exam date_of_examination date_of_visit scandate "
    "examdate visitdate studydate acquisitiondate acquisitiondatetime date_time datetime "
    "exam_date_time datum untersuchungsdatum fecha interval_years years_from_baseline "
    "time_from_baseline",
    "age": "age_years",
    "md": "md_db",
    "disc_area": "disc_area_mm2",
    "mphsd": "mphsd_um mphsd_μm mphsd_mm",
}
# Layer and quality columns keep the user's headings, such as RNFL: stored models use those.
RESPELT = [name for name in OURS if OURS[name].family not in (Family.LAYER, Family.QUALITY)]
SPELLINGS = {
    name: [keyword(name), *SYNONYMS.get(name, "").split()] for name in [*TEXT, *SETTINGS, *RESPELT]
}
LABELS = {
    **dict.fromkeys(["0", "normal", "healthy", "control", "controls", "no glaucoma"], 0),
    **dict.fromkeys(["1", "glaucoma", "glaucomatous", "glaukom", "glaucome"], 1),
    **dict.fromkeys(["poag", "oag", "ntg", "pacg", "primary open angle glaucoma"], 1),
    **dict.fromkeys(["primary open-angle glaucoma", "normal tension glaucoma"], 1),
    **dict.fromkeys(["-1", "undiagnosed", *BLANKS], -1),
}
_DEVICE = re.compile(r"hrt|oct|slo|gdx|spectralis|cirrus|topcon|stereo|synthetic|unspecified")
MAX_STEP_MM = 0.1  # of a voxel or a grey level; a cup is deeper
MIN_SIDE, LEAST_FILLER, FILES_TO_OPEN = 8, 99, 5


def known_headings(entry: CohortEntry) -> set[str]:
    """Collect the keywords by which a header is recognised."""
    ours = (spelling for spellings in SPELLINGS.values() for spelling in spellings)
    return {*ours, *map(keyword, [*entry.columns.values(), *entry.measures])} - {""}


def mapped_names(columns: Mapping[str, str]) -> dict[str, str]:
    """Respell the keys of a manifest's `columns` as our names, where they are ours."""
    ours = {keyword(name): name for name in SPELLINGS}
    for name in columns:
        if keyword(name) not in ours and (hint := nearest(name, TEXT)).endswith("?"):
            raise OnhError(f"unknown key {name!r} under `columns` in the manifest: {hint}")
    return {ours.get(keyword(name), name): heading for name, heading in columns.items()}


def find_heading(heading: str, headings: list[str]) -> int:
    """Find the position of a heading that the manifest names, in any case and punctuation."""
    words = [keyword(each) for each in headings]
    if keyword(heading) not in words:
        raise OnhError(f"there is no heading {heading!r}: {nearest(heading, headings)}")
    return words.index(keyword(heading))


def find_columns(cells: pd.DataFrame, columns: Mapping[str, str]) -> dict[str, int]:
    """Find each column's position, by our name for it where we have one, else by its heading."""
    headings = list(cells.columns)
    words = [keyword(heading) for heading in headings]

    def position(word: str) -> int:
        first, *repeats = (at for at, other in enumerate(words) if other == word)
        if any(not cells.iloc[:, at].equals(cells.iloc[:, first]) for at in repeats):
            raise OnhError(f"the heading {headings[first]!r} stands more than once")
        return first

    named = mapped_names(columns).items()
    taken = {name: position(words[find_heading(own, headings)]) for name, own in named}
    for name, spellings in SPELLINGS.items():
        for word in spellings:
            if word in words and position(word) not in taken.values():
                taken.setdefault(name, position(word))
    if not {"id", "file"} & taken.keys() and words[0] in ("", "row"):
        taken["id"] = 0  # R's row names
    for at, heading in enumerate(headings):
        if (heading or any(cells.iloc[:, at])) and at not in taken.values():
            numbered = f"{heading} (column {at + 1})".strip()
            taken[heading if heading and heading not in taken else numbered] = at
    return dict(sorted(taken.items(), key=lambda item: item[1]))


def label_spellings(labels: Mapping[str, str | None]) -> dict[str, int]:
    """Map every spelling of a diagnosis, the manifest's included, to its label."""
    own = {_word(word): _word(meaning or "") for word, meaning in labels.items()}
    if odd := [meaning for meaning in own.values() if meaning not in LABELS]:
        raise OnhError(f"`labels` must mean normal, glaucoma or undiagnosed, not {odd[0]!r}")
    return LABELS | {word: LABELS[meaning] for word, meaning in own.items()}


def read_labels(cells: pd.Series, labels: Mapping[str, str | None]) -> pd.Series:
    """Read diagnoses as 1, 0 or -1, with NaN for one that is unknown."""
    return cells.map(_word).map(label_spellings(labels))


def read_eyes(cells: pd.Series, eyes: Mapping[str, str]) -> pd.Series:
    """Read sides as OD or OS. A cell that is neither stays as it is, for its scan to fail on."""
    sides = SIDES | {_word(word): parse_eye(side) for word, side in eyes.items()}
    return cells.map(lambda c: sides.get(_word(c)) or SIDES.get(_word(c).replace(".", ""), c))


@functools.lru_cache
def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", folded(cell))  # a code that a spreadsheet wrote as 1.0


def fits(name: str, cells: pd.Series, files: pd.Series, scan: ScanSettings, folder: Folder) -> bool:
    """Tell whether a column holds what it is named like: `Centre` may list towns, and MD doctors.

    It holds a setting if half of its cells or more are values of that setting. The others then
    fail their own rows. A name such as `pixel_mm` has no other meaning.
    """
    if name in NUMBERS:
        return cells.str.contains(r"\d").any() or not cells.str.contains("[A-Za-z]{4}").any()
    filled = cells[~cells.map(folded).isin([*BLANKS, "none", "-"])]
    if filled.empty:
        return name == "flip"  # where none is an answer
    if name in ("missing", "depth_mm") and files.eq("").all():
        return False
    if name == "array":
        bundles = files[filled.index][files.str.lower().str.endswith(BUNDLES)].head(FILES_TO_OPEN)
        return any(holds_array(folder.find(file), cells[row]) for row, file in bundles.items())
    verdicts = filled.map({cell: _is_value(name, cell, scan) for cell in filled.unique()})
    return bool(verdicts.all() if name == "missing" else verdicts.mean() >= 0.5)


def _is_value(name: str, cell: str, shared: ScanSettings) -> bool:
    """Tell whether a cell is a likely value of a setting."""
    try:
        typed = cell if name == "shape" else re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell)
        value = getattr(ScanSettings.checked({name: typed}), name)
    except OnhError:
        return name not in ("centre", "flip", "axes", "shape", "dtype", "missing")
    match name:
        case "shape":
            return len(value) > 1 and min(value) >= MIN_SIDE
        case "dtype":
            return len(cell) > 1
        case "missing":  # 1, 2, 3... count something
            return not any(0 < each < LEAST_FILLER for each in value)
        # With none in the manifest, any word may be a device's, and devices must be kept apart.
        case "modality" if shared.modality:
            return folded(cell) == folded(shared.modality) or bool(_DEVICE.search(folded(cell)))
        case "depth_mm" if shared.depth_mm:
            return abs(value) <= MAX_STEP_MM or abs(value) == 1
        case "outline" if not names_file(cell):
            return len(re.findall(r"[\d.]+", cell)) >= 6  # three points
        case "outline" | "reflectance" | "positions":
            return bool(re.search(FILE_ENDING, cell))
    return name != "bscans" or "*" in cell
