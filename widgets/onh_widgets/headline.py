"""What the Review panel says of the selected eye, as HTML."""

from html import escape

import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.plots.eye import SIDE_NAMES
from onh_toolkit.published import GROUPS
from onh_toolkit.stats.accuracy import OUTCOMES
from onh_toolkit.stats.eyes import covariates
from onh_widgets.state import State
from onh_widgets.words import sentence
from onh_widgets.work import Unfinished

MAX_FACTS = 6


def headline(state: State) -> str:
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
