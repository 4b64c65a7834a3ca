"""A cohort's results, and what is selected. Panels that share a `State` move together."""

import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import traitlets

from onh_toolkit.analysis.analysis import Analysis, Case
from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.classifiers.stepwise import StepwiseClassifier
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.jobs import counted
from onh_toolkit.cohort.notes import ReviewNotes
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import Family, describe
from onh_toolkit.plots.style import MICRONS
from onh_toolkit.stats.accuracy import OUTCOMES, calls
from onh_toolkit.surface.models import SurfaceModel
from onh_widgets.controls import close_all
from onh_widgets.sliders import round_step
from onh_widgets.work import Work

# A queue that holds one outcome would tell a masked reviewer the diagnosis.
SAMPLE, SENT = "mistakes and a sample", "sent here"
MASKED_QUEUES = ("mistakes", SAMPLE, "all eyes", "undiagnosed", "no score", "reviewed")
QUEUES = (*MASKED_QUEUES, *OUTCOMES.values(), SENT)
THRESHOLD_STEPS = 1000
MENU_NAMES = {
    "SAS": "Shape abnormality score (SAS)",
    "GPS-style": "Glaucoma probability (GPS-style)",
    "MRA-style": "Moorfields regression (MRA-style)",
}


class Results(Analysis):
    """The panels' own copy of an analysis, so that what is tried in them never changes it."""

    def __init__(self, analysis: Analysis, work: Work) -> None:
        vars(self).update(vars(analysis))
        self.models, self.reversed, self.work = dict(self.models), set(self.reversed), work
        self.names, self.cautions = dict(self.names), list(self.cautions)

    def remember(self, key: Hashable, work: str, compute: Callable[[], Any]) -> Any:
        return self.work.result(key, work, compute)

    def forget(self) -> None:
        self.work.forget()

    def menu(self, *others: str) -> dict[str, str]:
        """Name the methods, the device's scores and any others for a menu."""
        names = [*self.models, *self.device_scores, *others]
        return {name: MENU_NAMES.get(name) or self.title(name) for name in names}


class State(traitlets.HasTraits):
    """A cohort's results and the selection, for several panels to share.

    Parameters
    ----------
    cohort : Cohort or Analysis
        An analysis brings its own methods, trained models, test cohort and settings.
    models : mapping of str to classifier, optional
        Your own untrained classifiers by name, to stand beside the toolkit's.
    disc : bool, default False
        Add the disc's stereometry to the measures.
    surface_model : {"swindale", "oval"} or SurfaceModel, default "swindale"
        The model that is fitted, and whose parameters are measured and classified.
    reviewer : str, optional
        The name that verdicts and notes are saved under.
    masked : bool, default False
        Hide each eye's diagnosis, score and id until the reviewer has given it a verdict.

    Attributes
    ----------
    eye : str
        The selected id.
    score, threshold
        A method's title or a column, and the value at or above which it calls glaucoma.
    queue : str
        Which of `QUEUES` is up for review.
    subgroup : tuple of str
        The ids that were lassoed in the map. With `subgroup_only`, ROC shows only these.
    sent : tuple of str
        The ids in the queue "sent here".
    revision : int
        Rises when a correction, a model or the reviewer has changed what panels show.
    news : int
        Rises when some of `work` has ended in the background, or the notes have changed.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> State(onh.load_cohort("demo"), masked=True).concealed
    True
    """

    eye = traitlets.Unicode()
    score = traitlets.Unicode()
    threshold = traitlets.Float(0.5)
    queue = traitlets.Enum(QUEUES, "mistakes")
    subgroup, sent = traitlets.Tuple(), traitlets.Tuple()
    subgroup_only = traitlets.Bool(False)
    masked = traitlets.Bool(False)
    reviewer = traitlets.Unicode()
    revision = traitlets.Int()
    news = traitlets.Int()

    def __init__(
        self,
        cohort: Cohort | Analysis,
        models: Mapping[str, Any] | None = None,
        disc: bool = False,
        *,
        surface_model: str | SurfaceModel = "swindale",
        reviewer: str = "",
        masked: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(cohort, Cohort):
            cohort = Analysis(cohort, disc=disc, surface_model=surface_model)
        if not isinstance(cohort, Analysis) or not len(cohort.judged):
            raise OnhError("a panel needs a cohort with eyes in it, such as load_cohort('demo')")
        self.work = Work(lambda: self.set_trait("news", self.news + 1))
        results = self.results = Results(cohort, self.work)
        for title, model in (models or {}).items():
            results.names[title] = title  # so that it may take the place of one of ours
            results.add(title, model)
        self.cohort, self.surface_model = results.judged, results.surface_model
        self.notes = ReviewNotes(self.cohort)
        self.in_workbench, self._results_revision = False, results.revision
        self.open_tab: Callable[[str], Any] = lambda title: None
        # Ids and their order can give the diagnosis away. This order cannot.
        self.shuffled = sorted(self.cohort.table.index, key=lambda id: zlib.crc32(id.encode()))
        self.eye = self.shuffled[0]
        self.chosen = False  # until then, a panel may open the eye that suits it best
        fitted = self.cohort.has_images or {*self.surface_model.features} <= {*self.cohort.table}
        usual = (BayesClassifier if fitted else StepwiseClassifier).title
        scores = [*results.models, *results.device_scores] or results.columns
        self.score = usual if usual in scores and not results.trained else scores[0]
        with suppress(OnhError):  # the panels say what is wrong with it
            self.use_score(self.score)
        self._shown_to_nobody: set[str] = set()
        self.reviewer, self.masked = reviewer, masked
        self.queue = "all eyes" if masked else "mistakes"

    @traitlets.validate("eye")
    def _known_eye(self, proposal: Any) -> str:
        if proposal.value not in self.cohort.table.index:
            raise OnhError(f"the cohort has no eye {proposal.value!r}")
        self.chosen = True
        return proposal.value

    @traitlets.validate("reviewer")
    def _known_spelling(self, proposal: Any) -> str:
        name = " ".join(proposal.value.split())
        return {each.casefold(): each for each in self.notes.reviewers}.get(name.casefold(), name)

    @traitlets.observe("reviewer")
    def _change_reviewer(self, _: Any) -> None:
        self.notes.reviewer = self.reviewer
        # Whoever gives their name late has seen what came before.
        self.notes.save_reveals(sorted(self._shown_to_nobody))
        self._shown_to_nobody.clear()
        self.revision += 1

    @traitlets.observe("masked")
    def _change_mask(self, _: Any) -> None:
        self.notes.masked = self.masked
        if self.masked and self.queue not in MASKED_QUEUES:
            self.queue = SAMPLE

    @property
    def case(self) -> Case:
        """All that is known of the selected eye."""
        return self.results.case(self.eye)

    @property
    def concealed(self) -> bool:
        """Whether the selected eye's diagnosis, score and id must stay out of view."""
        return not self.visible([self.eye])

    @property
    def judged(self) -> set[str] | None:
        """The eyes whose mask a verdict has lifted, or None with no mask."""
        return self.notes.having("judged") if self.masked else None

    def visible(self, ids: Iterable[str]) -> list[str]:
        """Keep those of the eyes that may be shown with a diagnosis or a score, in their order."""
        judged = self.judged
        return [id for id in ids if judged is None or id in judged]

    def require_verdict(self) -> None:
        if self.concealed:
            raise OnhError("this eye is masked until its verdict is in")

    def reveal(self, *ids: str) -> None:
        """Record that these eyes were shown with their diagnosis or score."""
        self.notes.save_reveals(ids)
        if not self.reviewer:
            self._shown_to_nobody.update(ids)

    def discreet(self, message: str) -> str:
        """Take the eye's id and file out of a message, since they may give the diagnosis away."""
        names = [self.cohort.table.loc[self.eye].get("file"), self.eye]
        pattern = "|".join(re.escape(name) for name in names if isinstance(name, str))
        return re.sub(rf"\S*(?<![\w.])({pattern})(?!\w)[^\s:,]*", "the scan", message)

    def find(self, text: str) -> None:
        """Select the eye with this id, or else the first visible one whose id contains it."""
        ids = self.cohort.table.index
        if text not in ids:
            text = text.strip()
            found = self.visible(ids[ids.str.contains(text, case=False, regex=False)])
            text = text if text in ids or not found else found[0]
        self.eye = text

    def use_score(self, score: str) -> None:
        """Go to another score, with a round threshold in the middle of its values."""
        threshold = 0.5
        if score not in self.results.models:
            values = self.results.scores(score)["score"]
            step = round_step(values.min(), values.max(), THRESHOLD_STEPS)
            threshold = float(f"{round(values.median() / step, 0) * step:.12g}")
        with self.hold_trait_notifications():
            self.score, self.threshold = score, threshold

    def units(self) -> tuple[float, str]:
        """Give the factor and the unit that turn the score back into the measure that it is."""
        results = self.results
        if self.score in results.models:
            return 1, ""
        measure = describe(self.score, results.table_of(self.score))
        sign = results.sign(self.score)
        is_thin = measure.family is Family.LAYER and measure.unit == "mm"
        return (sign * MICRONS, "µm") if is_thin else (sign, measure.unit)

    def rule(self) -> str:
        """Say which values are called glaucoma, such as "at or under 221 µm"."""
        factor, unit = self.units()
        side = "under" if factor < 0 else "over"
        return f"at or {side} {self.threshold * factor:z.12g} {unit}".strip()

    def prepare_maps(self) -> None:
        """Work out each fold's healthy limits and features before one of its eyes is opened."""
        results, title = self.results, self.results.mapper
        validation = results.validation(title)
        ids = validation.scores.dropna(subset="score").groupby("fold").head(1).index

        def prepare() -> None:
            for id in counted(ids, "Preparing each fold's maps", len(ids)):
                path = results.case(id).healthy_reference()
                for channel in path.channels:
                    path.marks(channel)
                results.features(title, id)

        self.work.ahead(("maps", title, validation.classifiers), "Preparing the maps", prepare)

    def queued(self, queue: str | None = None) -> list[str]:
        """List a queue, by default the present one. Unmasked calls come most confident first."""
        table, queue = self.cohort.table, queue or self.queue
        if queue == "all eyes":
            ids = table.index
        elif queue == SENT:
            ids = self.sent
        elif queue == "undiagnosed":
            ids = table.index[table["label"] < 0]
        elif queue == "reviewed":
            ids = table.index.intersection([*self.notes.having("verdict", "note")])
        elif queue == "no score":
            scores = self.results.scores(self.score)["score"]
            ids = scores.index[scores.isna()]
        else:
            called = calls(self.results.scores(self.score), self.threshold)
            wrong, right = called[~called["correct"]], called[called["correct"]]
            if queue == "mistakes":
                called = wrong
            elif queue == SAMPLE:  # as many right calls as mistakes, the same for every reviewer
                called = called.drop(right.sample(frac=1, random_state=0).index[len(wrong) :])
            else:
                label, call = next(cell for cell, name in OUTCOMES.items() if name == queue)
                called = called[(called["label"] == label) & (called["call"] == call)]
            confidence = (called["score"] - self.threshold).abs()
            ids = confidence.sort_values(ascending=False, kind="stable").index
        wanted = set(ids)
        return [id for id in self.shuffled if id in wanted] if self.masked else list(ids)

    def review(self, queue: str = SENT, ids: Iterable[str] = ()) -> list[str]:
        """Put a queue, or these ids, up for review, starting at the first eye."""
        if self.masked and queue not in MASKED_QUEUES:
            raise OnhError("this choice hints at a diagnosis: switch off the mask in Review first")
        with self.hold_trait_notifications():
            self.queue, self.sent = queue, tuple(ids)
            queued = self.queued()
            self.eye = queued[0] if queued else self.eye
        self.open_tab("Review")
        return queued

    def mend(self, **changes: Any) -> None:
        """Keep a `start` or an `outline` for the selected eye. None undoes that one."""
        kept = self.cohort.mends.get(self.eye, {}) | changes
        if any(value is None for value in changes.values()):
            self.cohort.mend(self.eye)
        self.cohort.mend(self.eye, **kept)
        self.notice_mends()

    def notice_mends(self) -> None:
        """Drop the results that a correction has made stale, be it another notebook's."""
        if (now := self.results.revision) != self._results_revision:
            self._results_revision = now
            self.revision += 1

    def close(self) -> None:
        """Stop the work in hand, and free the results."""
        self.work.forget()
        close_all(self.work.progress)
