"""What a table's headings, diagnoses and sides mean."""

import contextlib
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.eye.measures import OURS, Family
from onh_toolkit.eye.scan import parse_eye
from onh_toolkit.io.manifest import CohortEntry, ScanSettings
from onh_toolkit.io.text import BLANKS, folded, keyword, nearest

SETTINGS = [name for name in ScanSettings.model_fields if name not in ("eye", "layouts")]
TEXT = ["id", "file", "patient", "eye", "label", "date"]
NUMBERS = ["age", "md", "disc_area"]
# Other headings that stand for ours, best first.
SYNONYMS = {
    "id": "scan_id image_id",
    "file": "filename file_name path file_path",
    "patient": "patient_id patientid patient_no patient_number subject subject_id participant "
    "participant_id person person_id mrn",
    "eye": "side laterality",
    "label": "diagnosis",
    "date": "scan_date exam_date examination_date visit_date acquisition_date study_date "
    "image_date imaging_date date_of_scan date_of_exam date_of_examination date_of_visit scandate "
    "examdate visitdate studydate acquisitiondate acquisitiondatetime date_time datetime "
    "exam_date_time datum untersuchungsdatum fecha",
    "age": "age_years",
    "md": "md_db",
    "disc_area": "disc_area_mm2",
    "mphsd": "mphsd_um mphsd_μm mphsd_mm",
}
# Stored models know the other measures by the user's own headings, such as RNFL.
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


def known_headings(entry: CohortEntry) -> set[str]:
    """The keywords by which a header is recognised."""
    ours = (spelling for spellings in SPELLINGS.values() for spelling in spellings)
    return {*ours, *map(keyword, [*entry.columns.values(), *entry.measures])} - {""}


def mapped_names(columns: Mapping[str, str]) -> list[str]:
    """The keys of a manifest's `columns`, in our spelling where they are ours."""
    ours = {keyword(name): name for name in SPELLINGS}
    for name in columns:
        if keyword(name) not in ours and (hint := nearest(name, TEXT)).endswith("?"):
            raise OnhError(f"unknown key {name!r} under `columns` in the manifest: {hint}")
    return [ours.get(keyword(name), name) for name in columns]


def find_heading(heading: str, headings: list[str]) -> int:
    """The position of a heading that the manifest names, in any case and punctuation."""
    words = [keyword(each) for each in headings]
    if keyword(heading) not in words:
        raise OnhError(f"there is no heading {heading!r}: {nearest(heading, headings)}")
    return words.index(keyword(heading))


def find_columns(cells: pd.DataFrame, columns: Mapping[str, str]) -> dict[str, int]:
    """Each column's position, by our name for it where we have one, else by its heading."""
    headings = list(cells.columns)
    words = [keyword(heading) for heading in headings]

    def position(word: str) -> int:
        first, *repeats = (at for at, other in enumerate(words) if other == word)
        if any(not cells.iloc[:, at].equals(cells.iloc[:, first]) for at in repeats):
            raise OnhError(f"the heading {headings[first]!r} stands more than once")
        return first

    taken = {
        name: position(words[find_heading(heading, headings)])
        for name, heading in zip(mapped_names(columns), columns.values(), strict=True)
    }
    for name, spellings in SPELLINGS.items():
        free = [
            word for word in spellings if word in words and position(word) not in taken.values()
        ]
        if free and name not in taken:
            taken[name] = position(free[0])
    if "id" not in taken and "file" not in taken and words[0] in ("", "row"):
        taken["id"] = 0  # R's row names
    for at, heading in enumerate(headings):
        if heading and at not in taken.values():
            taken[f"{heading} (column {at + 1})" if heading in taken else heading] = at
    return dict(sorted(taken.items(), key=lambda item: item[1]))


def label_spellings(labels: Mapping[str, str | None]) -> dict[str, int]:
    """Every spelling of a diagnosis, the manifest's included."""
    for spelling, meaning in labels.items():
        if _word(meaning or "") not in LABELS:
            raise OnhError(
                f"under `labels` in the manifest, {spelling!r} must mean normal, glaucoma or "
                f"undiagnosed, not {meaning!r}"
            )
    return LABELS | {_word(word): LABELS[_word(meaning or "")] for word, meaning in labels.items()}


def read_labels(cells: pd.Series, labels: Mapping[str, str | None]) -> pd.Series:
    """1, 0 or -1; NaN where the diagnosis is unknown."""
    spellings = label_spellings(labels)
    return cells.map({cell: spellings.get(_word(cell), np.nan) for cell in cells.unique()})


def read_eyes(cells: pd.Series, eyes: Mapping[str, str]) -> pd.Series:
    """OD or OS; a cell that is neither stays as it is, for its scan to fail on."""
    spellings = {_word(word): parse_eye(side) for word, side in eyes.items()}

    def side(cell: str) -> str:
        with contextlib.suppress(ScanError):
            return spellings.get(_word(cell)) or parse_eye(folded(cell))
        return cell

    return cells.map({cell: side(cell) for cell in cells.unique()})


def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", folded(cell))  # a code that a spreadsheet wrote as 1.0
