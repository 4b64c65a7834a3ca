"""What a table's headings and cells mean."""

import contextlib
import re
from collections.abc import Mapping

import pandas as pd

from onh_toolkit import published
from onh_toolkit.errors import OnhError, ScanError
from onh_toolkit.io.manifest import ScanSettings
from onh_toolkit.io.text import BLANKS, folded, keyword, nearest, parse_number
from onh_toolkit.scan import parse_eye

SETTINGS = [name for name in ScanSettings.model_fields if name != "layouts"]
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
    "age": "age_years",
    "md": "md_db",
    "disc_area": "disc_area_mm2",
    "mphsd": "mphsd_um mphsd_μm mphsd_mm",
}
SPELLINGS = {
    name: [keyword(name), *SYNONYMS.get(name, "").split()]
    for name in [*TEXT, *SETTINGS, *published.NAMES]
}
LABELS = {
    **dict.fromkeys(["0", "normal", "healthy", "control", "controls", "no glaucoma"], 0),
    **dict.fromkeys(["1", "glaucoma", "glaucomatous", "glaukom", "glaucome"], 1),
    **dict.fromkeys(["poag", "oag", "ntg", "pacg", "primary open angle glaucoma"], 1),
    **dict.fromkeys(["primary open-angle glaucoma", "normal tension glaucoma"], 1),
    **dict.fromkeys(["-1", "undiagnosed", *BLANKS], -1),
}


def known_headings(columns: Mapping[str, str]) -> set[str]:
    """The keywords by which a header is recognised."""
    ours = (spelling for spellings in SPELLINGS.values() for spelling in spellings)
    return {*ours, *map(keyword, columns.values())} - {""}


def named(cells: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """The table under our headings where it has them, and the user's own elsewhere."""
    headings = list(cells.columns)
    words = [keyword(heading) for heading in headings]

    def position(word: str) -> int:
        found = [at for at, other in enumerate(words) if other == word]
        if any(not cells.iloc[:, at].equals(cells.iloc[:, found[0]]) for at in found):
            raise OnhError(f"the heading {headings[found[0]]!r} stands more than once")
        return found[0]

    ours = {keyword(name): name for name in SPELLINGS}
    taken = {}
    for name, heading in columns.items():
        if keyword(heading) not in words:
            raise OnhError(f"there is no heading {heading!r}: {nearest(heading, headings)}")
        if keyword(name) not in ours and (hint := nearest(name, TEXT)).endswith("?"):
            raise OnhError(f"unknown key {name!r} under `columns` in the manifest: {hint}")
        taken[ours.get(keyword(name), name)] = position(keyword(heading))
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
    in_order = sorted(taken, key=taken.__getitem__)
    return cells.iloc[:, [taken[name] for name in in_order]].set_axis(in_order, axis=1)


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
    return cells.map(_word).map(label_spellings(labels))


def read_eyes(cells: pd.Series, eyes: Mapping[str, str]) -> pd.Series:
    """OD or OS; a cell that is neither stays as it is, for its scan to fail on."""
    spellings = {_word(word): parse_eye(side) for word, side in eyes.items()}

    def side(cell: str) -> str:
        with contextlib.suppress(ScanError):
            return spellings.get(_word(cell)) or parse_eye(cell)
        return cell

    return cells.map(side)


def read_numbers(cells: pd.Series, marks: set[str]) -> tuple[pd.Series, dict[str, str]]:
    """A column with each number parsed, and why each other cell is none."""
    values: dict[str, float | str] = {}
    faults = {}
    for cell in cells.unique():
        try:
            values[cell] = parse_number(cell, marks)
        except ValueError as error:
            values[cell], faults[cell] = cell, str(error)
    return cells.map(values), faults


def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", folded(cell))  # a code that a spreadsheet wrote as 1.0
