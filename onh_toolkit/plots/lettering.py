"""A figure's text at one size, broken into lines, and the pixels that it then takes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

Spec = dict[str, Any]
FAMILY = "Arial, Helvetica, Liberation Sans, sans-serif"  # they have the same widths
TICK, GAP = 3, 4  # pixels
MIN_LEGEND_ROW, LEGEND_SYMBOL = 16, 45  # plotly's own, in pixels
_LETTER = r"<[^>]*>|&#?\w+;|."  # a tag or an entity is never broken
_PIECE = re.compile(r"(?:<[^>]*>|&#?\w+;|[^ _-]){1,16}[ _-]*|[ _-]+")
_EMS = [("iljI.,:;'′ ", 0.26), ("ftr()-/", 0.33), ("mwMW%↔@—", 0.92)]
_EM_OF = {letter: width for letters, width in _EMS for letter in letters}


@dataclass(frozen=True)
class Lettering:
    """Text `size` pixels high. Methods change the part of a figure that they are given."""

    size: float

    @property
    def line(self) -> float:
        return 1.3 * self.size

    def width(self, text: object) -> float:
        """Estimate the longest line's width, a little over what the browser will need."""
        return self.size * max(
            sum(map(_ems, re.findall(_LETTER, line))) for line in str(text).split("<br>")
        )

    def height(self, text: str) -> float:
        return self.line * (text.count("<br>") + 1) if text else 0

    def wrapped(self, text: object, width: float) -> str:
        lines = []
        for paragraph in str(text).split("<br>"):
            lines.append("")
            for piece in _PIECE.findall(paragraph):
                if lines[-1] and self.width((lines[-1] + piece).rstrip()) > width:
                    lines.append("")
                lines[-1] += piece
        return "<br>".join(line.strip() for line in lines)

    def apply(self, part: Any) -> None:
        """Give this size to every font in a figure or a part of one."""
        if isinstance(part, dict):
            for key, value in part.items():
                if key.endswith("font") and isinstance(value, dict):
                    value |= {"size": self.size, "family": FAMILY}
                elif key not in ("x", "y", "z", "text", "customdata"):
                    self.apply(value)
        elif isinstance(part, list | tuple):
            for each in part:
                self.apply(each)

    def title(self, owner: Spec, length: float) -> float:
        """Wrap the title of an axis or a colour bar, and give its depth."""
        title = owner.get("title", {})
        if not title.get("text") or owner.get("visible") is False:
            return 0
        title |= {"text": self.wrapped(title["text"], length), "font": {"size": self.size}}
        return self.height(title["text"]) + GAP

    def side_labels(self, axis: Spec, names: list[str], widest: float) -> float:
        """Wrap a vertical axis's labels, and give their width."""
        if not _has_labels(axis):
            return 0
        if not names:
            return (2 if "scaleanchor" in axis else 3) * self.size + TICK + GAP
        labels = [self.wrapped(name, widest) for name in names]
        axis |= {"tickvals": axis.get("tickvals", names), "ticktext": labels, "tickmode": "array"}
        return max(map(self.width, labels)) + TICK + GAP

    def foot_labels(self, axis: Spec, names: list[str], length: float) -> float:
        """Wrap, turn or thin out a horizontal axis's labels, and give their depth."""
        if not _has_labels(axis):
            return 0
        axis["tickangle"] = 0
        if not names:
            lines, room = (2, 6) if axis.get("type") == "date" else (1, 3)
            axis.pop("dtick", None)
            axis["nticks"] = min(max(round(length / (room * self.size)), 5), 9)
            return lines * self.line + TICK + GAP
        places, slot = axis.get("tickvals", names), length / len(names)
        labels = [self.wrapped(name, slot - 2) for name in names]
        depth, step = max(map(self.height, labels)), 1
        if max(map(self.width, labels)) > slot - 2:
            labels, axis["tickangle"] = names, -90
            depth, step = max(map(self.width, names)), int(np.ceil(1.05 * self.size / slot))
        axis |= {"tickvals": places[::step], "ticktext": labels[::step], "tickmode": "array"}
        return depth + TICK + GAP

    def legend(self, entries: list[Spec], title: str, width: float) -> tuple[float, float]:
        """Wrap the entries' names, and give the widest entry and the height of all in `width`."""
        for entry in entries:
            entry["name"] = self.wrapped(entry["name"], width - LEGEND_SYMBOL - 2 * GAP)
        widths = [self.width(entry["name"]) + LEGEND_SYMBOL for entry in entries]
        heights = [max(self.height(entry["name"]), MIN_LEGEND_ROW) + 3 for entry in entries]
        widest = max(*widths, self.width(title))
        across = len(entries) if sum(widths) < width else max(int(width / (widest + GAP)), 1)
        rows = [max(heights[first : first + across]) for first in range(0, len(entries), across)]
        return widest, sum(rows) + self.height(title) + 3 * GAP


def _ems(letter: str) -> float:
    if len(letter) > 1:
        return 0 if letter.startswith("<") else 0.67
    return _EM_OF.get(letter, 0.72 if letter.isupper() else 0.56)


def _has_labels(axis: Spec) -> bool:
    return axis.get("visible", True) and axis.get("showticklabels", True)
