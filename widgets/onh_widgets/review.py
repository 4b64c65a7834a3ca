"""The Review panel: one eye after another, with the evidence, a verdict and a note."""

from collections.abc import Callable
from contextlib import suppress
from html import escape
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from onh_toolkit.cohort.notes import MAX_CHARACTERS, VERDICTS
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.plots.eye import SIDE_NAMES
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.accuracy import OUTCOMES
from onh_toolkit.stats.eyes import covariates
from onh_widgets.controls import Stepper, box, set_options
from onh_widgets.evidence import EvidencePages
from onh_widgets.panel import Panel
from onh_widgets.scripted import Scripted, read_static
from onh_widgets.state import MASKED_QUEUES, QUEUES, State
from onh_widgets.words import Result, sentence
from onh_widgets.work import Unfinished

MAX_FACTS = 6


class VerdictForm(Scripted):
    """The verdict and note of `case`. `receive` saves each change, and returns any fault.

    A plain text box holds back its last keystrokes while the kernel is busy, and a click on Next
    overtakes them: the note would land on the wrong eye. This one sends the id with each change.
    Controls that may open another eye need the class "onh-moves".
    """

    script = read_static("verdict.js")
    verdicts = traitlets.Tuple(VERDICTS).tag(sync=True)
    max_characters = traitlets.Int(MAX_CHARACTERS).tag(sync=True)
    case = traitlets.Dict().tag(sync=True)
    answer = traitlets.Dict().tag(sync=True)

    def __init__(self, receive: Callable[[dict[str, Any]], str]) -> None:
        super().__init__("onh-note")

        def answer(_: Any, message: dict[str, Any], __: Any) -> None:
            self.answer = {"token": message["token"], "fault": receive(message["change"])}

        self.on_msg(answer)

    def clear(self) -> None:
        self.case = {}

    def download(self, name: str, content: bytes) -> None:
        """Have the browser save a file."""
        self.send({"name": name}, [content])


class ReviewPanel(Panel):
    """One eye after another, with the evidence, a verdict and a note.

    Parameters
    ----------
    cohort : Cohort, Analysis or State
    **options
        Those of `State`, such as `reviewer` and `masked`.

    Attributes
    ----------
    eye : str
        The selected id. Set it to open another.
    ids : list of str
        The queue.
    notes : ReviewNotes
    evidence
        Its `others` is a table of the fellow eye and the most similar eyes.
    """

    title = "Review"
    intro = "What you type goes into the note. A verdict's keys are on its button; ← and → step."

    def build(self) -> list[w.Widget]:
        self.notes = self.state.notes
        self.ids: list[str] = []
        self.stepper = Stepper(self.does(self.state.find))
        self.unjudged = self.button("First unjudged", self._open_unjudged)
        self.queue = w.Dropdown(tooltip="Which eyes to step through")
        self.score = w.Dropdown(description="Score")
        self.reviewer = w.Combobox(placeholder="Reviewer's name", continuous_update=False)
        self.masked = w.Checkbox(description="Masked", indent=False)
        self.masked.tooltip = "Hide the diagnosis, the score and the id until the verdict is in"
        self.headline = Result(_dom_classes=["onh-headline"])
        self.form = VerdictForm(self._receive)
        self.export = self.button("Export CSV", self._export)
        self.page = self.button("Printable page", self._ask_for_page)
        self.head.children += (self.page, self.export)
        self._page_for: str | None = None
        self._comparators: list[str] = []
        self.evidence = EvidencePages(self)
        self._rescored = False
        self.on(self._use_queue, self.queue)
        self.on(self._use_score, self.score)
        self.on(self._mask, self.masked)
        self.on(self._sign, self.reviewer)
        self.on(self.reload, self.evidence.menu)
        where = w.HTML(f"<small>Your work is kept in {escape(str(self.notes.path))}</small>")
        who = box("row moves", self.reviewer, self.masked)
        beside = [self.form, self.headline, self.score.add_class("onh-moves"), self.evidence.shares]
        return [
            box("row moves", self.stepper, self.unjudged, self.queue),
            box("row spread", self.evidence.menu, who),
            box("columns", box("wide", self.evidence, where), box("plain", *beside)),
        ]

    def record(
        self,
        id: str,
        verdict: str | None = None,
        note: str | None = None,
        edited_from: str | None = None,
        reviewer: str | None = None,
    ) -> None:
        """Save a verdict or a note on an eye, by default as the present reviewer."""
        notes = self.notes if reviewer is None else self.notes.as_reviewer(reviewer)
        if note is not None:
            notes.save_note(id, note, edited_from)
        if verdict is not None:
            notes.save_verdict(id, verdict, self.state.masked)
            if self.state.masked or self.evidence.menu.value in ("Agreement", "After review"):
                self.reload()  # there is now more to show
        self.state.news += 1

    @property
    def subject(self) -> object:
        return self.eye, self.state.revision, self.state.masked, self.state.score

    def load(self) -> None:
        state = self.state
        self.masked.value, self.reviewer.value = state.masked, state.reviewer
        self.reviewer.options = self.notes.reviewers
        set_options(self.score, self._scores(), state.score)
        self._list_eyes()
        if (self._rescored and self.eye not in self.ids) or not state.chosen:
            self.eye = next(iter(self._unseen() if state.masked else self.ids), self.eye)
        self._rescored = False
        if not state.concealed:
            state.reveal(self.eye)
        self.evidence.load()

    def draw(self) -> None:
        self._list_eyes()
        self.stepper.show(self.ids, self.eye, "Masked eye" if self.state.concealed else self.eye)
        self.headline.value = _headline(self.state)
        self.evidence.draw()
        self.form.case = self._case()  # last, so that no verdict is taken on an eye not yet shown
        with suppress(Unfinished):
            self._send_page()

    def _list_eyes(self) -> None:
        state, self.ids = self.state, []
        try:
            self.ids = state.queued()
        except OnhError:  # there are no scores, and the headline says why
            state.queue = "all eyes"
            self.ids = state.queued()
        finally:
            queues = MASKED_QUEUES if state.masked else QUEUES
            set_options(self.queue, {queue: queue.capitalize() for queue in queues}, state.queue)

    def _receive(self, change: dict[str, Any]) -> str:
        try:
            if change:
                self.record(**change)
            else:
                self.run()
        except (OnhError, OSError) as error:
            return self.reason(error)
        return ""

    def _scores(self) -> dict[str, str]:
        if not self.state.concealed:  # a masked reviewer should not wait for any measure
            with suppress(Unfinished):
                with suppress(OnhError):
                    self.results.scores(self.state.score)  # first, or eyes are fitted twice
                self._comparators = self.results.comparators
        return self.results.menu(*self._comparators, self.state.score)

    def _use_queue(self) -> None:
        self.state.chosen, self.state.queue = False, self.queue.value
        self.reload()

    def _use_score(self) -> None:
        self._rescored = self.eye in self.ids  # and another score has other mistakes
        self.state.use_score(self.score.value)

    def _mask(self) -> None:
        if self.masked.value:  # on to an eye that the reviewer has not just seen unmasked
            self.state.chosen = False
        self.state.masked = self.masked.value

    def _sign(self) -> None:
        if self.state.masked:
            self.state.chosen = False
        self.state.reviewer = self.reviewer.value
        self.reload()

    def _unjudged(self) -> list[str]:
        judged = self.notes.having("verdict")
        return [id for id in self.ids if id not in judged]

    def _unseen(self) -> list[str]:
        """List the unjudged eyes, first those never revealed; or with none, the whole queue."""
        return sorted(self._unjudged(), key=self.notes.having("revealed").__contains__) or self.ids

    def _open_unjudged(self) -> None:
        self.eye = next(iter(self._unjudged()), self.eye)

    def _case(self) -> dict[str, Any]:
        record, left = self.notes.of(self.eye), len(self._unjudged())
        self.unjudged.disabled = not left
        status = [f"{len(self.ids) - left} of {len(self.ids)} have a verdict."]
        if record["masked_verdict"]:
            status.insert(0, f"Masked verdict: {record['masked_verdict']}.")
        if record["verdict"] or record["note"]:
            status.insert(0, "Saved.")
        whose = {"id": self.eye, "reviewer": self.notes.reviewer, "masked": self.notes.masked}
        saved = {"verdict": record["verdict"], "note": record["note"]}
        return whose | saved | {"status": " ".join(status)}

    def _ask_for_page(self) -> None:
        scans = self.state.case.person.index
        if len(self.state.visible(scans)) < len(scans):
            raise OnhError("the page shows all of this person's eyes, and some are still masked")
        self._page_for = self.eye
        self._send_page()

    def _send_page(self) -> None:
        if (id := self._page_for) is None:
            return
        from onh_toolkit.report.person import person_page

        results, self._page_for = self.results, None
        title = self.state.score if self.state.score in results.models else None
        try:
            html = results.once(f"Writing the page of {id}", person_page, results, id, title).html
        except Unfinished:
            self._page_for = id  # `draw` comes back for it
            raise
        person = results.case(id)
        self.state.reveal(*person.person.index)
        self.form.download(f"{person.row['patient']}.html", html.encode())

    def _export(self) -> None:
        path = self.notes.export()
        self.form.download(path.name, path.read_bytes())


def _headline(state: State) -> str:
    """Give the call, the diagnosis and the score, or for a masked eye only the question."""
    table = state.cohort.table
    row = table.loc[state.eye]
    side = SIDE_NAMES.get(row.get("eye"), "eye").capitalize()
    if state.concealed:
        words = "The diagnosis, the score and the evidence show once the verdict is in."
        if state.notes.of(state.eye)["revealed"]:
            words = "You have seen it unmasked, so your verdict will not count as masked."
        return f'<span class="onh-big">What is your verdict?</span><br>{side}. {words}'
    names = [name for name in covariates(table) if name != "eye" and pd.notna(row[name])]
    facts = [f"{describe(name, table).title()} {_short(row[name])}" for name in names[:MAX_FACTS]]
    outcome, scored = _outcome(state, row["label"])
    return (
        f'<span class="onh-big">{outcome}</span><br>'
        f"Diagnosis <b>{GROUPS[row['label']]}</b>. {scored}<br>"
        f"<small>{escape(' · '.join([side, *facts]))}</small>"
    )


def _short(value: object) -> str:
    return f"{value:z.3g}" if isinstance(value, float) else str(value)


def _outcome(state: State, label: int) -> tuple[str, str]:
    try:
        row = state.results.scores(state.score).loc[state.eye]
    except OnhError as error:
        return "No score", escape(sentence(error))
    except Unfinished as news:
        return "No score yet", escape(str(news))
    name = escape(state.results.title(state.score).removesuffix(", negated"))
    reason, (factor, unit) = escape(row.get("reason") or ""), state.units()
    if pd.isna(row["score"]):
        return "No score", f"{name}: {reason or 'no value'}."
    call = int(row["score"] >= state.threshold)
    outcome = OUTCOMES.get((label, call), f"called {GROUPS[call]}").capitalize()
    if row.filter(["trained_on"]).count():
        outcome, reason = "Training eye", "the model learnt from this person: in no accuracy figure"
    value = f"{row['score'] * factor:z.{1 if unit == 'µm' else 3}f} {unit}".strip()
    scored = f"{name} <b>{escape(value)}</b>; {escape(state.rule())} is called glaucoma."
    return outcome, f"{scored} ({reason})" if reason else scored
