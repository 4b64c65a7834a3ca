"""Files found by their names, as another computer may have spelt them."""

import re
from pathlib import Path

import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.io.text import folded

FILE_ENDING = r"\.[A-Za-z]\w{1,4}$"
FIELD = re.compile(r"\{([^\W\d]\w*)\}")
# Known forms tell a date's hyphens from those between fields, and find the side in P001OD.
FORMS = {
    "date": r"\d{1,4}[-_.]\d\d?[-_.]\d{1,4}|\d{8}",
    "eye": r"(?<![^\W_])[^\W_]+|O[DS]|[RL]",
}


class Folder:
    """Resolve paths with either slash and, where no file has the exact name, in any case."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, name: str) -> Path:
        """Return the path of a name under the root, whether or not it exists."""
        path = self.root / Path(name.replace("\\", "/"))
        try:
            return self._respelt(path)
        except (OSError, ValueError):
            return path  # reading it names the cause

    def _respelt(self, path: Path) -> Path:
        if path.exists() or path == path.parent:
            return path
        parent = self._respelt(path.parent)
        if parent not in self._listings:
            self._listings[parent] = {}
            for child in parent.iterdir():
                self._listings[parent].setdefault(folded(child.name), []).append(child)
        alike = self._listings[parent].get(folded(path.name), [])
        return alike[0] if len(alike) == 1 else path


def side_in_name(name: str) -> str | None:
    """Find the last OD or OS that stands as a word in a name."""
    sides = re.findall(r"(?<![A-Z])O[DS](?![A-Z])", name.upper())
    return sides[-1] if sides else None


def match_files(root: Path, pattern: str) -> tuple[pd.DataFrame, list[str]]:
    """List the files that fit a pattern such as "{patient}_{eye}.npy", with its fields as columns.

    The files of the same type that do not fit are returned too. A pattern that ends in a slash
    finds folders, and one that is absolute does not start from `root`.
    """
    pattern = pattern.replace("\\", "/").removeprefix("./")
    wants_folders, pattern = pattern.endswith("/"), pattern.rstrip("/")
    start = re.findall(r"^[^{*]*/", pattern)[0] if Path(pattern).is_absolute() else ""
    root, pattern = root / start, pattern.removeprefix(start)
    shortest, longest = _expression(pattern, "[^/]+?"), _expression(pattern, "[^/]+")
    folders = re.sub(r"\*+", "*", FIELD.sub("*", pattern[: pattern.rfind("/") + 1]))
    suffix = "" if wants_folders or "}" in Path(pattern).suffix else Path(pattern).suffix.lower()
    rows, others = {}, []
    for path in sorted(root.glob(f"{folders}*"), key=Path.as_posix):
        name = path.relative_to(root).as_posix()
        is_kind = name.lower().endswith(suffix) and path.is_dir() == wants_folders
        if path.name.startswith(".") or not is_kind:
            continue
        if not ((short := shortest.fullmatch(name)) and (long := longest.fullmatch(name))):
            others.append(name)
        elif (fields := short.groupdict()) != long.groupdict():
            raise OnhError(f"{name} reads as {fields} or as {long.groupdict()}: give a `table`")
        else:
            rows[name] = {"file": start + name, **fields}
    if not rows:
        raise OnhError(f"no file in {root} fits this pattern (one for folders ends in /)")
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=object)
    paths = [name if wants_folders else name.removesuffix(Path(name).suffix) for name in rows]
    if "id" not in table and len({Path(path).name for path in paths}) < len(rows):
        table["id"] = paths  # 007/OD.npy
    return table, others


def _expression(pattern: str, anything: str) -> re.Pattern[str]:
    """Compile a pattern, in which a field of no known form matches `anything`."""
    expression = ""
    for position, part in enumerate(FIELD.split(pattern)):
        if position % 2 == 0:
            expression += re.escape(part).replace(r"\*", "[^/]*")
        elif f"(?P<{part}>" in expression:
            expression += f"(?P={part})"
        else:
            expression += f"(?P<{part}>{FORMS.get(part.lower(), anything)})"
    return re.compile(expression, re.IGNORECASE)
