"""Filters on any column of a table."""

import math
from html import escape
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from onh_toolkit import published
from onh_toolkit.errors import OnhError
from onh_widgets.controls import Slider, box, button, set_options, set_visible

MOST_CHOICES = 12


class Filters(w.VBox):
    """`value` gives each filtered column a (low, high), a list of values or a text to contain."""

    value = traitlets.Dict()

    def __init__(self) -> None:
        self.column = w.Dropdown(description="Filter by")
        self.low, self.high = Slider("From"), Slider("To")
        self.choices = w.SelectMultiple(rows=3)
        self.text = w.Text(placeholder="Contains", continuous_update=False)
        self.reset = button("Clear filters", lambda: self.set_trait("value", {}))
        self.summary = w.HTML()
        self._table, self._setting = pd.DataFrame(), False
        self._editors = [self.low, self.high, self.choices, self.text]
        for editor in self._editors:
            editor.add_class("onh-grow").observe(self._edited, "value")
        self.column.observe(self._show_editor, "value")
        row = box("row", self.column, *self._editors)
        super().__init__(
            [row, box("row", self.summary.add_class("onh-grow"), self.reset)],
            _dom_classes=["onh-card"],
        )

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that pass. Diagnoses are filtered by name."""
        self._table = table.assign(label=table["label"].map(published.GROUPS)).reset_index()
        names = {name: published.label(name) for name in self._table}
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
            words.append(escape(f"{published.label(name)}: {wanted}"))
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
        if values.nunique() <= MOST_CHOICES:
            shown, levels = [self.choices], sorted(values.dropna().unique(), key=str)
            self.choices.options = [(str(level), level) for level in levels]
            listed = wanted if isinstance(wanted, list) else []
            self.choices.value = [level for level in levels if level in listed]
        elif pd.api.types.is_numeric_dtype(values):
            shown, finite = [self.low, self.high], values[values.abs() < math.inf]
            ends = self._ends = float(finite.min()), float(finite.max())
            for slider, end in zip(
                shown, wanted if isinstance(wanted, tuple) else ends, strict=True
            ):
                slider.span(*ends, end)
        else:
            shown, self.text.value = [self.text], wanted if isinstance(wanted, str) else ""
        for editor in self._editors:
            set_visible(editor, editor in shown)
        self._setting = False

    def _edited(self, change: Any) -> None:
        if self._setting:
            return
        wanted = list(change.new) if change.owner is self.choices else change.new
        if isinstance(change.owner, Slider):
            low, high = self.low.value, self.high.value
            wanted = None if low <= self._ends[0] and high >= self._ends[1] else (low, high)
        filters = self.value | {self.column.value: wanted}
        self.value = {name: wanted for name, wanted in filters.items() if wanted}
