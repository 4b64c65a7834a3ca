"""The Review panel: one eye after another, with the evidence, a verdict and a note."""

from html import escape

import ipywidgets as w
import pandas as pd

from onh_toolkit import published
from onh_toolkit.errors import OnhError
from onh_toolkit.plots.eye import SIDE_NAMES
from onh_toolkit.stats.accuracy import OUTCOMES
from onh_toolkit.stats.eyes import covariates
from onh_widgets.controls import Result, Stepper, box, button, sentence, set_options
from onh_widgets.evidence import Evidence
from onh_widgets.panel import Panel
from onh_widgets.state import MASKED_QUEUES, QUEUES
from onh_widgets.verdict import VerdictForm

MOST_FACTS = 8


class ReviewPanel(Panel):
    """Read back `eye`, `ids` (the queue) and `notes.table`."""

    title = "Review"
    intro = (
        "Everything here comes from a model that never trained on this person. Verdicts and notes "
        "are saved at once, and never change the diagnosis."
    )
    follows = ("eye", "revision", "score", "threshold", "queue", "masked")

    def build(self) -> list[w.Widget]:
        self.notes = self.state.notes
        self.ids: list[str] = []
        self.stepper = Stepper(self.does(self.select), self.does(self.state.find))
        self.queue, self.score = w.Dropdown(), w.Dropdown()
        self.masked = w.Checkbox(description="Masked", indent=False)
        self.masked.tooltip = "Hide the diagnosis, the score and the id until the verdict is in"
        self.headline, self.saved = Result(_dom_classes=["onh-headline"]), w.HTML()
        self.form = VerdictForm(self.does(self.record))
        self.export = button("Export CSV", self.does(self._export))
        self.evidence = Evidence(self)
        self._drawn: object = None
        self.on(lambda: self.state.review(self.queue.value), self.queue)
        self.on(self._use_score, self.score)
        self.on(self._mask, self.masked)
        verdict = box("card", self.form, box("row", self.saved.add_class("onh-grow"), self.export))
        return [
            box("row", self.stepper, box("row", self.queue, self.score, self.masked)),
            box("columns", box("plain", self.headline, verdict), self.evidence.shares),
            self.evidence,
        ]

    def record(self, id: str, verdict: str | None = None, note: str | None = None) -> None:
        """Save a verdict or a note on an eye."""
        concealed = self.state.masked and not self.notes.of(id)["verdict"]
        if note is not None:
            self.notes.save_note(id, note)
        if verdict is not None:
            self.notes.save_verdict(id, verdict, concealed)
        self._show_notes()
        if verdict is not None and self.state.masked:
            self.state.revision += 1  # every panel may now show the eye, or must hide it again

    def reason(self, error: Exception) -> str:
        message = super().reason(error)
        return self.state.discreet(message) if self.state.concealed else message

    def refresh(self) -> None:
        state, results = self.state, self.results
        queues = MASKED_QUEUES if state.masked else QUEUES
        set_options(self.queue, {queue: queue.capitalize() for queue in queues}, state.queue)
        scores = dict.fromkeys([*results.models, *results.device_scores, state.score])
        set_options(self.score, {name: results.title(name) for name in scores}, state.score)
        self.masked.value = state.masked
        try:
            self.ids = state.queued()
        except OnhError:  # there are no scores, and the headline says why
            state.queue = "all eyes"
            return
        if self.ids and not state.chosen:
            self.eye = self.ids[0]
        self.stepper.show(self.ids, self.eye, "Masked eye" if state.concealed else self.eye)
        self._show_notes()
        self.headline.value = self._headline()
        wanted = self.eye, state.score, state.revision, state.masked
        if wanted != self._drawn or self.incomplete:
            self.evidence.show()
            self._drawn = wanted

    def _use_score(self) -> None:
        self.state.use_score(self.score.value)
        if self.eye in self.ids and self.eye not in self.state.queued():
            self.state.review(self.state.queue)

    def _mask(self) -> None:
        state = self.state
        with state.hold_trait_notifications():
            state.masked = self.masked.value
            if state.masked:  # on to an eye that the reviewer has not just seen unmasked
                state.queue = state.queue if state.queue in MASKED_QUEUES else "mistakes"
                done = {id for id, eye in self.notes.latest().items() if eye["verdict"]}
                fresh = (id for id in state.queued() if id not in done and id != self.eye)
                self.eye = next(fresh, self.eye)

    def _show_notes(self) -> None:
        latest = self.notes.latest()
        self.form.case = {"id": self.eye, **latest.get(self.eye, {})}
        done = sum(bool(latest[id]["verdict"]) for id in self.ids if id in latest)
        self.saved.value = f"<small>{done} of {len(self.ids)} have a verdict.</small>"
        self.saved.tooltip = f"Saved in {self.notes.path}"

    def _export(self) -> None:
        self.saved.value = f"<small>Written to {escape(str(self.notes.export()))}</small>"

    def _headline(self) -> str:
        state, table = self.state, self.state.cohort.table
        row = table.loc[self.eye]
        side = SIDE_NAMES.get(row.get("eye"), "eye")
        if state.concealed:
            return (
                f'<span class="onh-big">What is your verdict?</span><br>A {side}. Its diagnosis, '
                "its score and the evidence for it show once the verdict is in."
            )
        facts = [
            f"{published.label(name)} {row[name]:{'.3g' if isinstance(row[name], float) else ''}}"
            for name in covariates(table)[:MOST_FACTS]
            if name != "eye" and pd.notna(row[name])
        ]
        outcome, scored = self._outcome(row["label"])
        diagnosis = f"Diagnosis <b>{published.GROUPS[row['label']]}</b>."
        details = escape(" · ".join([side.capitalize(), *facts]))
        lines = f'<span class="onh-big">{outcome}</span>', f"{diagnosis} {scored}"
        return "<br>".join([*lines, f"<small>{details}</small>"])

    def _outcome(self, label: int) -> tuple[str, str]:
        state = self.state
        try:
            row = self.results.scores(state.score).loc[self.eye]
        except OnhError as error:
            return "No score", escape(sentence(error))
        name, reason = escape(self.results.title(state.score)), escape(row.get("reason") or "")
        if pd.isna(row["score"]):
            return "No score", f"{name}: {reason or 'no value'}."
        call = int(row["score"] >= state.threshold)
        outcome = OUTCOMES.get((label, call), f"called {published.GROUPS[call]}").capitalize()
        scored = f"{name} <b>{row['score']:.3f}</b>, threshold {state.threshold:.3g}."
        return outcome, f"{scored} ({reason})" if reason else scored
