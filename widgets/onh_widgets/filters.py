"""Filters on any column of a table."""

import math
from html import escape
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import GATE_PREFIX, describe
from onh_toolkit.published import GROUPS
from onh_widgets.controls import Slider, Ticks, box, button, round_step, set_options, set_visible

MAX_CHOICES = 12
PLAIN_NAMES = {
    "label": "Diagnosis",
    "eye": "Side",
    "status": "Outcome of the fit",
    "reason": "Reason for the outcome",
    "cause": "Kind of fault",
    "manual": "Fitted from kept values",
    "low_fp": "Flat enough to have no cup",
    "outline_from": "Source of the outline",
    "pixel_mm": "Pixel size (mm)",
}


class Filters(w.VBox):
    """`value` gives each filtered column a (low, high), a list of values or a text to contain."""

    value = traitlets.Dict()

    def __init__(self) -> None:
        self.column = w.Dropdown(description="Filter by")
        self.low, self.high = Slider("From"), Slider("To")
        self.choices = Ticks({})
        self.text = w.Text(placeholder="Contains", continuous_update=False)
        self.reset = button("Clear filters", lambda: self.set_trait("value", {}))
        self.summary = w.HTML()
        self._table, self._setting = pd.DataFrame(), False
        self._editors: list[w.Widget] = [self.low, self.high, self.choices, self.text]
        self._in_use: list[w.Widget] = []
        for editor in self._editors:
            editor.add_class("onh-grow").observe(self._edited, "value")
            set_visible(editor, False)
        self.column.observe(self._show_editor, "value")
        row = box("row", self.column, *self._editors, self.reset)
        super().__init__([row, self.summary], _dom_classes=["onh-card"])

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that pass. Diagnoses are filtered by name."""
        self._table = table.assign(label=table["label"].map(GROUPS)).reset_index()
        names = {
            name: _plain_name(name, table)
            for name in self._table
            if not str(name).startswith(GATE_PREFIX)
        }
        set_options(self.column, names, self.column.value or ("age" if "age" in table else "label"))
        self._show_editor()
        passes, words = pd.Series(True, self._table.index), []
        for name, wanted in self.value.items():
            if name not in self._table:
                raise OnhError(f"there is no column {name!r} to filter by")
            values = self._table[name]
            if isinstance(wanted, tuple):
                passes &= values.between(*wanted)
                wanted = f"{wanted[0]:g} to {wanted[1]:g}"
            elif isinstance(wanted, str):
                passes &= values.astype(str).str.contains(wanted, case=False, regex=False)
            else:
                passes &= values.isin(wanted)
                wanted = " or ".join(map(str, wanted))
            words.append(escape(f"{_plain_name(name, table)}: {wanted}"))
        rows = table[passes.to_numpy()]
        count = f"<b>{len(rows)} of {len(table)} eyes</b>, {rows['patient'].nunique()} people"
        self.summary.value = " · ".join([count, *words])
        self.reset.disabled = not self.value
        return rows

    def _show_editor(self, _: Any = None) -> None:
        if self.column.value is None:
            return
        values, wanted = self._table[self.column.value], self.value.get(self.column.value)
        self._setting = True
        shown: list[w.Widget]
        if values.nunique() <= MAX_CHOICES:
            shown, levels = [self.choices], sorted(values.dropna().unique(), key=str)
            listed = wanted if isinstance(wanted, list) else []
            ticked = [level for level in levels if level in listed]
            self.choices.set_options({level: str(level) or "none" for level in levels}, ticked)
        elif pd.api.types.is_numeric_dtype(values):
            shown, finite = [self.low, self.high], values[values.abs() < math.inf]
            step = round_step(finite.min(), finite.max())
            ends = math.floor(finite.min() / step) * step, math.ceil(finite.max() / step) * step
            self._ends = ends[0] + step / 2, ends[1] - step / 2
            for slider, end in zip(
                shown, wanted if isinstance(wanted, tuple) else ends, strict=True
            ):
                slider.span(*ends, end)
        else:
            shown, self.text.value = [self.text], wanted if isinstance(wanted, str) else ""
        for editor in self._editors:
            set_visible(editor, editor in shown)
        self._in_use, self._setting = shown, False

    def _edited(self, change: Any) -> None:
        if self._setting or change.owner not in self._in_use:
            return
        wanted = list(change.new) if change.owner is self.choices else change.new
        if isinstance(change.owner, Slider):
            low, high = self.low.value, self.high.value
            wanted = None if low <= self._ends[0] and high >= self._ends[1] else (low, high)
        filters = self.value | {self.column.value: wanted}
        self.value = {name: wanted for name, wanted in filters.items() if wanted}


def _plain_name(column: str, table: pd.DataFrame) -> str:
    title = PLAIN_NAMES.get(column) or describe(column, table).title()
    return title[:1].upper() + title[1:]
