"""Filters on any column of a table."""

from html import escape

import ipywidgets as w
import numpy as np
import pandas as pd
import traitlets

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import GATE_PREFIX, describe
from onh_toolkit.published import GROUPS
from onh_widgets.controls import Ticks, box, set_options, set_visible
from onh_widgets.panel import Panel
from onh_widgets.sliders import Slider
from onh_widgets.words import Result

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
    """Controls that filter a table's rows.

    `value` gives each filtered column a (low, high), a list of values or a text to contain.
    """

    value = traitlets.Dict()

    def __init__(self, panel: Panel) -> None:
        self.column = w.Dropdown(description="Filter by")
        self.low, self.high = Slider("From"), Slider("To")
        self.choices = Ticks({})
        self.text = w.Text(placeholder="Contains", continuous_update=False)
        self.reset = panel.button("Clear filters", lambda: self._ask({}))
        self.summary, self._reload = Result(), panel.reload
        self._editors: list[w.DOMWidget] = [self.low, self.high, self.choices, self.text]
        for editor in self._editors:
            set_visible(editor.add_class("onh-grow"), False)
        panel.on(self._edit, *self._editors)
        panel.on(panel.reload, self, self.column)
        row = box("row", self.column, *self._editors, self.reset)
        super().__init__([row, self.summary], _dom_classes=["onh-card"])

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows that pass. Diagnoses are filtered by name."""
        named = table.assign(label=table["label"].map(GROUPS)).reset_index()
        columns = [name for name in named if not str(name).startswith(GATE_PREFIX)]
        names = {name: _plain_name(name, table) for name in columns}
        set_options(self.column, names, self.column.value or ("age" if "age" in table else "label"))
        self._show_editor(named[self.column.value], self.value.get(self.column.value))
        self.reset.disabled = not self.value
        passes, words = pd.Series(True, named.index), []
        for name, wanted in self.value.items():
            if name not in named:
                raise OnhError(f"there is no column {name!r} to filter by")
            values = named[name]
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
        return rows

    def _show_editor(self, values: pd.Series, wanted: object) -> None:
        if values.nunique() <= MAX_CHOICES:
            self._in_use, levels = [self.choices], sorted(values.dropna().unique(), key=str)
            ticked = [level for level in levels if isinstance(wanted, list) and level in wanted]
            self.choices.set_options({level: str(level) or "none" for level in levels}, ticked)
        elif pd.api.types.is_numeric_dtype(values):
            self._in_use, finite = [self.low, self.high], values[np.isfinite(values)]
            for slider in self._in_use:
                slider.span(finite.min(), finite.max(), about=values.name)
            ends = wanted if isinstance(wanted, tuple) else (self.low.min, self.high.max)
            self.low.value, self.high.value = ends
        else:
            self._in_use, self.text.value = [self.text], wanted if isinstance(wanted, str) else ""
        for editor in self._editors:
            set_visible(editor, editor in self._in_use)

    def _edit(self) -> None:
        wanted = list(self.choices.value) if self.choices in self._in_use else self.text.value
        if self.low in self._in_use:
            ends = self.low.value, self.high.value
            wanted = None if ends == (self.low.min, self.high.max) else ends
        self._ask(self.value | {self.column.value: wanted})

    def _ask(self, filters: dict[str, object]) -> None:
        self.value = {name: wanted for name, wanted in filters.items() if wanted}
        self._reload()


def _plain_name(column: str, table: pd.DataFrame) -> str:
    title = PLAIN_NAMES.get(column) or describe(column, table).title()
    return title[:1].upper() + title[1:]
