"""The Review panel: one eye after another, with the evidence, a verdict and a note."""

from contextlib import suppress
from typing import Any

import ipywidgets as w

from onh_toolkit.errors import OnhError
from onh_toolkit.io.output import csv_bytes
from onh_widgets.controls import Result, Stepper, box, button, set_options
from onh_widgets.evidence import Evidence
from onh_widgets.headline import headline
from onh_widgets.panel import Panel
from onh_widgets.state import MASKED_QUEUES, QUEUES
from onh_widgets.verdict import VerdictForm
from onh_widgets.work import Unfinished


class ReviewPanel(Panel):
    """One eye after another, with the evidence, a verdict and a note.

    Parameters
    ----------
    cohort : Cohort or State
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
    intro = "Keys: 1 to 5 give a verdict, ← and → step, and letters go into the note."
    follows = ("eye", "revision", "score", "threshold", "queue", "masked")

    def build(self) -> list[w.Widget]:
        self.notes = self.state.notes
        self.ids: list[str] = []
        self.stepper = Stepper(self.does(self.select), self.does(self.state.find))
        self.unjudged = button("First unjudged", self.does(self._open_unjudged))
        self.queue = w.Dropdown(tooltip="Which eyes to step through")
        self.score = w.Dropdown(description="Score")
        self.reviewer = w.Combobox(placeholder="Reviewer's name", continuous_update=False)
        self.masked = w.Checkbox(description="Masked", indent=False)
        self.masked.tooltip = "Hide the diagnosis, the score and the id until the verdict is in"
        self.headline = Result(_dom_classes=["onh-headline"])
        self.form = VerdictForm(self._receive)
        self.export = button("Export CSV", self.does(self._export))
        self.page = button("Printable page", self.does(self._ask_for_page))
        self.head.children += (self.page, self.export)
        self._page_for: str | None = None
        self._comparators: list[str] = []
        self.evidence = Evidence(self)
        self._drawn: object = None
        self._rescored = False
        self.on(self._use_queue, self.queue)
        self.on(self._use_score, self.score)
        self.on(self._mask, self.masked)
        self.on(self._sign, self.reviewer)
        self.on(self.refresh, self.evidence.menu)
        who = box("row moves", self.reviewer, self.masked)
        beside = [self.form, self.headline, self.score.add_class("onh-moves"), self.evidence.shares]
        return [
            box("row moves", self.stepper, self.unjudged, self.queue),
            box("row spread", self.evidence.menu, who),
            box("columns", box("wide", self.evidence), box("plain", *beside)),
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
            if self.state.masked or self.evidence.menu.value == "Agreement":
                self.state.revision += 1  # there is now more to show
        self._show_notes()

    def refresh(self) -> None:
        state = self.state
        queues = MASKED_QUEUES if state.masked else QUEUES
        set_options(self.queue, {queue: queue.capitalize() for queue in queues}, state.queue)
        set_options(self.score, self._scores(), state.score)
        self.masked.value, self.reviewer.value = state.masked, state.reviewer
        self.reviewer.options = self.notes.reviewers
        try:
            self.ids = state.queued()
        except OnhError:  # there are no scores, and the headline says why
            state.queue = "all eyes"
            return
        except BaseException:
            self.ids, self.form.case, self._drawn = [], {}, None
            self.stepper.show([], "", "")
            raise
        if self._rescored and self.eye not in self.ids:  # another score has other mistakes
            state.chosen = False
        self._rescored = False
        if not state.chosen:
            self.eye = next(iter(self._unseen() if state.masked else self.ids), self.eye)
        self.stepper.show(self.ids, self.eye, "Masked eye" if state.concealed else self.eye)
        if not state.concealed:
            state.reveal(self.eye)
        self.form.case = self._case(self.eye)
        self.headline.value = headline(state)
        wanted = self.eye, state.score, state.revision, state.masked, self.evidence.menu.value
        if wanted != self._drawn or self.incomplete:
            self.evidence.show()
            self._drawn = wanted
        with suppress(Unfinished):
            self._send_page()

    def _receive(self, change: dict[str, Any]) -> str:
        try:
            if change:
                self.record(**change)
            else:
                self._show_notes()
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

    def _use_score(self) -> None:
        self._rescored = self.eye in self.ids
        self.state.use_score(self.score.value)

    def _mask(self) -> None:
        if self.masked.value:  # on to an eye that the reviewer has not just seen unmasked
            self.state.chosen = False
        self.state.masked = self.masked.value

    def _sign(self) -> None:
        if self.state.masked:
            self.state.chosen = False
        self.state.reviewer = self.reviewer.value
        self.refresh()

    def _unjudged(self) -> list[str]:
        judged = {id for id, record in self.notes.own().items() if record["verdict"]}
        return [id for id in self.ids if id not in judged]

    def _unseen(self) -> list[str]:
        """The queue, with the unjudged eyes first, and of those the ones never revealed."""
        revealed = {id for id, record in self.notes.own().items() if record["revealed"]}
        return sorted(self._unjudged(), key=revealed.__contains__) or self.ids

    def _open_unjudged(self) -> None:
        self.eye = next(iter(self._unjudged()), self.eye)

    def _show_notes(self) -> None:
        if self.form.case:
            self.form.case = self._case(self.form.case["id"])

    def _case(self, id: str) -> dict[str, Any]:
        record, left = self.notes.of(id), len(self._unjudged())
        self.unjudged.disabled = not left
        status = [f"{len(self.ids) - left} of {len(self.ids)} have a verdict."]
        if record["masked_verdict"]:
            status.insert(0, f"Masked verdict: {record['masked_verdict']}.")
        if record["verdict"] or record["note"]:
            status.insert(0, "Saved.")
        shown = {"verdict": record["verdict"], "note": record["note"], "status": " ".join(status)}
        return {"id": id, "reviewer": self.notes.reviewer, **shown}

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
            self._page_for = id  # `refresh` comes back for it
            raise
        person = results.case(id)
        self.state.reveal(*person.person.index)
        self.form.download(f"{person.row['patient']}.html", html.encode())

    def _export(self) -> None:
        path, table = self.notes.export(), self.notes.table
        if self.state.masked:  # the other rows hold diagnoses that are yet to come
            table = table[table.index.isin(self.state.visible(table.index))]
        self.form.download(path.name, csv_bytes(table))
