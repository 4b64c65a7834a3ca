"""What the reviewers' verdicts would do to a result. The result as labelled stays the headline."""

from contextlib import suppress

import pandas as pd

from onh_toolkit.errors import OnhError
from onh_toolkit.published import DIAGNOSES
from onh_toolkit.stats.accuracy import calls, rates
from onh_toolkit.stats.roc import flat, roc_analysis

LABELS = {name: label for label, name in DIAGNOSES.items()}
POOR, DISPUTED = "poor image or fit", "disputed"
PARAGRAPH = (
    "Verdicts were given on {reviewed:,} of the scans ({unmasked:,} unmasked), among them "
    "{mistakes_reviewed:,} of the {mistakes:,} mistakes and {right_reviewed:,} of the {right:,} "
    "right calls. A verdict stood if more than half of a scan’s reviewers gave it; with no such "
    "verdict ({disputed:,}), or if it was “unsure”, the label was kept. Verdicts changed "
    "{relabelled:,} of the labels, and called {poor:,} of the images or fits poor. No model was "
    "trained again, and the result as labelled remains the primary one."
)
SELECTIVE = "Mistakes were reviewed more often than right calls, which flatters the method."
UNMASKED = "Some verdicts were given in sight of the score, which flatters the method."


class ReviewStudy:
    """A score's accuracy before and after review. Get it from `Analysis.review`.

    A reviewer's masked verdict counts in place of their later ones. A scan's verdict is that of
    more than half of its reviewers, with "poor image" and "poor fit" as one.

    Attributes
    ----------
    table : DataFrame
        Three rows: as labelled, with verdicts as labels, and without poor images and fits. Each
        has the `normal` and `glaucoma` scans, and the `auc`, `sensitivity` and `specificity` with
        their _low and _high. `caution` says why a row flatters the method, if it does.
    verdicts : Series
        The settled verdict on each reviewed scan, or "disputed".
    steps : dict of str to ids
        The scans that were reviewed, and of those the unmasked, relabelled, poor and disputed.
    counts : dict of str to int
    paragraph : str
        The counts, the rule and any caution, in words for a paper.
    """

    def __init__(
        self, scores: pd.DataFrame, notes: pd.DataFrame, threshold: float, n_boot: int, seed: int
    ) -> None:
        # No verdict may bring back an eye that the model has learnt from.
        trained_on = scores.filter(["trained_on"]).any(axis=1)
        scores = scores[scores["score"].notna() & ~trained_on]
        verdict = notes["masked_verdict"].where(notes["masked_verdict"] != "", notes["verdict"])
        notes = notes.assign(verdict=verdict)[(verdict != "") & notes.index.isin(scores.index)]
        self.verdicts = _settled(notes["verdict"])
        labels = self.verdicts.map(LABELS).reindex(scores.index).fillna(scores["label"])
        poor = self.verdicts.index[self.verdicts == POOR]
        right = calls(scores, threshold)["correct"]
        reviewed = right.index.isin(notes.index)
        self.steps = {
            "reviewed": self.verdicts.index,
            "unmasked": notes.index[notes["masked_verdict"] == ""].unique(),
            "relabelled": labels.index[labels != scores["label"]],
            "poor": poor,
            "disputed": self.verdicts.index[self.verdicts == DISPUTED],
        }
        counts = self.counts = {step: len(ids) for step, ids in self.steps.items()}
        counts |= {"mistakes": sum(~right), "mistakes_reviewed": sum(~right & reviewed)}
        counts |= {"right": sum(right), "right_reviewed": sum(right & reviewed)}
        flattering = {
            SELECTIVE: sum(~right & reviewed) * len(right) > sum(~right) * sum(reviewed),
            UNMASKED: counts["unmasked"],
        }
        caution = " ".join(words for words, holds in flattering.items() if holds)
        self.paragraph = f"{PARAGRAPH.format(**counts)} {caution}".strip()
        versions = {
            "as labelled": scores,
            "with verdicts as labels": scores.assign(label=labels.astype(int)),
            "without poor images and fits": scores.drop(poor),
        }
        rows = [_accuracy(eyes, threshold, n_boot, seed) for eyes in versions.values()]
        table = pd.DataFrame(rows, pd.Index(versions, name="result"))
        self.table = table.assign(caution=["", caution, caution])


def _settled(verdicts: pd.Series) -> pd.Series:
    """Give each scan the verdict of more than half of its reviewers."""
    verdicts = verdicts.replace(["poor image", "poor fit"], POOR)
    shares = verdicts.groupby("id").value_counts(normalize=True)
    majority = shares[shares > 0.5].reset_index("verdict")["verdict"]
    return majority.reindex(verdicts.index.unique(), fill_value=DISPUTED)


def _accuracy(eyes: pd.DataFrame, threshold: float, n_boot: int, seed: int) -> dict[str, float]:
    row = {name: sum(eyes["label"] == label) for name, label in LABELS.items()}
    with suppress(OnhError):  # verdicts may leave a group with too few eyes
        roc = roc_analysis(eyes["label"], eyes["score"], eyes["patient"], n_boot, seed)
        return row | flat(roc.summary.loc[["auc"]]) | flat(rates(calls(eyes, threshold)))
    return row
