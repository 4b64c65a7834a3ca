"""All the panels as tabs, with one selection."""

from collections.abc import Mapping
from html import escape
from typing import Any

import ipywidgets as w

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.people import number_eyes
from onh_widgets.cohort import CohortPanel
from onh_widgets.controls import box, close_all, set_visible
from onh_widgets.fit import FitPanel
from onh_widgets.follow_up import FollowUpPanel
from onh_widgets.model import ModelPanel
from onh_widgets.panel import Panel, Selecting
from onh_widgets.reference import ReferencePanel
from onh_widgets.review import ReviewPanel
from onh_widgets.roc import ROCPanel
from onh_widgets.state import State
from onh_widgets.words import SYNTHETIC

PANELS = (FitPanel, ModelPanel, CohortPanel, ROCPanel, ReviewPanel, ReferencePanel)


class Workbench(Selecting):
    """Click an eye anywhere, and every panel shows it. A tab is built when it is first opened.

    Parameters
    ----------
    cohort, models, disc, **options
        As for `State`, which `state` holds.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> bench = Workbench(onh.load_cohort("demo"))
    >>> bench.tab("Fit").stage
    'iteration'
    >>> bench.close()
    """

    def __init__(
        self,
        cohort: Cohort | Analysis,
        models: Mapping[str, Any] | None = None,
        disc: bool = False,
        **options: Any,
    ) -> None:
        self.state = State(cohort, models, disc, **options)
        cohort, self.state.in_workbench = self.state.cohort, True
        self.state.open_tab = self.tab
        self.panels: dict[str, Panel] = {}
        self._kinds = {kind.title: kind for kind in PANELS}
        revisited = len(set(number_eyes(cohort.table))) < len(cohort)
        if revisited and cohort.has_images and "date" in cohort.table:
            self._kinds[FollowUpPanel.title] = FollowUpPanel
        first = "Fit" if cohort.has_images else "Cohort"
        self.tabs = w.ToggleButtons(options=list(self._kinds), value=first)
        self.tabs.add_class("onh-tabs").observe(self._switch, "value")
        self._pages = w.VBox()
        progress = self.state.work.progress
        parts = [
            box("row spread", w.HTML(_heading(self.state)), progress),
            self.tabs,
            self._pages,
            w.HTML(f"<small>{escape(cohort.credit)}</small>"),
        ]
        super().__init__(parts, _dom_classes=["onh", "onh-workbench"])
        with progress.in_cell(), progress.of("Opening the workbench"):
            self._switch()

    def tab(self, title: str) -> Any:
        """Show the tab with this title, and return its panel."""
        self.tabs.value = title
        return self.panels[title]

    def close(self) -> None:
        """Take the workbench off the page, stop its work, and free it."""
        if getattr(self, "comm", None) is not None:
            for panel in self.panels.values():
                panel.close()
            self.state.close()
            close_all(self)

    def _switch(self, _: Any = None) -> None:
        title = self.tabs.value
        if title not in self.panels:
            self.panels[title] = self._kinds[title](self.state)
            self._pages.children = list(self.panels.values())
        for name, panel in self.panels.items():
            panel.shown = name == title
            set_visible(panel, panel.shown)
        self.panels[title].run()


def _heading(state: State) -> str:
    cohort, lines = state.cohort, [*state.cohort.cautions, *state.results.cautions]
    counts = repr(cohort).splitlines()[0].rpartition(": ")[2]
    cautions = "".join(f"<br><small>{escape(line)}</small>" for line in lines)
    badge = SYNTHETIC if cohort.synthetic else ""
    return f'<b class="onh-title">{escape(cohort.name)}</b> {badge} {escape(counts)}{cautions}'
