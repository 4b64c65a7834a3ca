"""Jupyter panels for onh-toolkit. Each works alone in one line; `Workbench` holds them all."""

import onh_widgets.scripted  # noqa: F401 (first, so that the page loads plotly.js meanwhile)
from onh_toolkit.cohort.notes import ReviewNotes
from onh_widgets.cohort import CohortPanel
from onh_widgets.fit import FitPanel
from onh_widgets.follow_up import FollowUpPanel
from onh_widgets.model import ModelPanel
from onh_widgets.reference import ReferencePanel
from onh_widgets.review import ReviewPanel
from onh_widgets.roc import ROCPanel
from onh_widgets.state import State
from onh_widgets.toy import Toy
from onh_widgets.workbench import Workbench

__all__ = [
    "CohortPanel",
    "FitPanel",
    "FollowUpPanel",
    "ModelPanel",
    "ROCPanel",
    "ReferencePanel",
    "ReviewNotes",
    "ReviewPanel",
    "State",
    "Toy",
    "Workbench",
]
