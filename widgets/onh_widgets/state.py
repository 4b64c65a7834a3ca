"""What is selected. Panels that share a `State` move together."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import traitlets

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.classifiers.stepwise import StepwiseClassifier
from onh_toolkit.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.scan import Scan
from onh_toolkit.stats.accuracy import OUTCOMES, calls
from onh_widgets.controls import close_all
from onh_widgets.notes import ReviewNotes
from onh_widgets.results import Results
from onh_widgets.work import Work

# A queue that holds one outcome would tell a masked reviewer the diagnosis.
MASKED_QUEUES = ("mistakes", "all eyes", "undiagnosed", "no score", "reviewed")
QUEUES = (*MASKED_QUEUES, *OUTCOMES.values())


class State(traitlets.HasTraits):
    """models: your own unfitted classifiers by name, to stand beside the toolkit's.
    disc: add the disc's stereometry to the measures.

    eye: the selected id.
    score: a method's title or a column. At `threshold` or above, it calls glaucoma.
    queue: which of `QUEUES` is up for review.
    masked: hide each eye's label, score and id until it has a verdict.
    revision: rises when a mend, a model or a direction changes, and results with it.
    news: rises when some of `work` has ended in the background.
    """

    eye = traitlets.Unicode()
    score = traitlets.Unicode()
    threshold = traitlets.Float(0.5)
    queue = traitlets.Enum(QUEUES, "mistakes")
    masked = traitlets.Bool(False)
    revision = traitlets.Int()
    news = traitlets.Int()

    def __init__(
        self, cohort: Cohort, models: Mapping[str, Any] | None = None, disc: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(cohort, Cohort) or not len(cohort):
            raise OnhError("a panel needs a cohort with eyes in it, such as load_cohort('demo')")
        self.cohort, self.notes = cohort, ReviewNotes(cohort)
        self.work = Work(lambda: self.set_trait("news", self.news + 1))
        self.results = Results(cohort, models or {}, disc, self.work)
        self.in_workbench, self._mends = False, cohort.mends
        self.on_review: Callable[[], Any] = lambda: None
        # Ids and their order can give the diagnosis away. This order cannot.
        self.shuffled = sorted(cohort.table.index, key=lambda id: zlib.crc32(id.encode()))
        self.eye = self.shuffled[0]
        self.chosen = False  # until then, a panel may open the eye that suits it best
        fitted = cohort.has_images or set(BayesClassifier.default_features) <= set(cohort.table)
        self.score = (BayesClassifier if fitted else StepwiseClassifier).title

    @traitlets.validate("eye")
    def _known_eye(self, proposal: Any) -> str:
        if proposal.value not in self.cohort.table.index:
            raise OnhError(f"the cohort has no eye {proposal.value!r}")
        self.chosen = True
        return proposal.value

    @property
    def concealed(self) -> bool:
        """Whether the selected eye's label, score and id must stay out of view."""
        return self.masked and not self.notes.of(self.eye)["verdict"]

    def visible(self, ids: Iterable[str]) -> list[str]:
        """Those of the eyes that may be shown with a diagnosis or a score, in their order."""
        if not self.masked:
            return list(ids)
        judged = {id for id, eye in self.notes.latest().items() if eye["verdict"]}
        return [id for id in ids if id in judged]

    def reveal(self, *ids: str) -> None:
        """Record that these eyes were shown with their diagnosis or score."""

    def close(self) -> None:
        """Stop the work in hand, and free the results."""
        self.work.forget()
        close_all(self.work.progress)

    def discreet(self, message: str) -> str:
        """A message without the eye's id or file, whose names may give the diagnosis away."""
        names = [self.cohort.table.loc[self.eye].get("file"), self.eye]
        pattern = "|".join(re.escape(name) for name in names if isinstance(name, str))
        return re.sub(rf"\S*(?<![\w.])({pattern})(?!\w)[^\s:,]*", "the scan", message)

    def find(self, text: str) -> None:
        """Select the eye with this id, or else the first whose id contains it."""
        ids, text = self.cohort.table.index, text.strip()
        found = ids[ids.str.contains(text, case=False, regex=False)]
        self.eye = text if text in ids or found.empty else found[0]

    def scan(self) -> Scan:
        if not self.cohort.has_images:
            raise OnhError("this cohort has no images")
        return self.cohort.scan(self.eye)

    def use_score(self, score: str) -> None:
        """Go to another score, with a threshold in the middle of its range."""
        values = self.results.scores(score)["score"]
        with self.hold_trait_notifications():
            self.score = score
            self.threshold = 0.5 if score in self.results.models else values.median()

    def queued(self) -> list[str]:
        """The ids in `queue`. Calls come most confident first, unless they are masked."""
        table = self.cohort.table
        if self.queue in ("all eyes", "undiagnosed", "reviewed"):
            undiagnosed = self.queue == "undiagnosed"
            ids = table.index[table["label"] < 0] if undiagnosed else table.index
            ids = ids.intersection(list(self.notes.latest())) if self.queue == "reviewed" else ids
        elif self.queue == "no score":
            ids = table.index[self.results.scores(self.score)["score"].isna()]
        else:
            called = calls(self.results.scores(self.score), self.threshold)
            cells = [
                cell
                for cell, outcome in OUTCOMES.items()
                if self.queue in (outcome, "mistakes" * (cell[0] != cell[1]))
            ]
            called = called[called.set_index(["label", "call"]).index.isin(cells)]
            confidence = (called["score"] - self.threshold).abs()
            ids = confidence.sort_values(ascending=False, kind="stable").index
        wanted = set(ids)
        return [id for id in self.shuffled if id in wanted] if self.masked else list(ids)

    def review(self, queue: str) -> list[str]:
        """Put a queue up for review, starting at its first eye."""
        if self.masked and queue not in MASKED_QUEUES:
            raise OnhError("these eyes share a diagnosis: switch off the mask in Review first")
        with self.hold_trait_notifications():
            self.queue = queue
            ids = self.queued()
            self.eye = ids[0] if ids else self.eye
        self.on_review()
        return ids

    def mend(self, **changes: Any) -> None:
        """Keep a `start` or an `outline` for the selected eye. None undoes that one."""
        kept = self.cohort.mends.get(self.eye, {}) | changes
        if any(value is None for value in changes.values()):
            self.cohort.mend(self.eye)
        self.cohort.mend(self.eye, **kept)
        self.notice_mends()

    def notice_mends(self) -> None:
        """Drop the results that a mend has made stale, be it another panel's or notebook's."""
        before, now = self._mends, self.cohort.mends
        if before != now:
            self._mends = now
            same_outlines = all(
                before.get(id, {}).get("outline") == now.get(id, {}).get("outline")
                for id in before | now
            )
            # SAS reads no fit, and takes longest to train again.
            self.results.forget(but=SASClassifier.title if same_outlines else None)
            self.revision += 1
