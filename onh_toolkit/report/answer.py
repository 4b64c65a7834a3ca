"""The sentences that open the report."""

from typing import Any

import pandas as pd

from onh_toolkit.published import label
from onh_toolkit.report.study import BASELINE, Study
from onh_toolkit.report.text import fill

MOST_NAMED = 20


def answer(study: Study, tables: dict[str, Any]) -> list[str]:
    """What a reader wants to know first."""
    said = []
    if study.judged.synthetic:
        said.append("These eyes are synthetic: nothing here is evidence of clinical accuracy.")
    if tables["comparison"] is not None and study.of_kind("method"):
        said += _best_method(study, tables)
    else:
        reason = study.problems.get("comparison", "no method could be run")
        said.append(f"There is no result for any classifier: {reason}.")
    if study.judged.has_images:
        listed, excluded, unusable, failed, measured, cupless, manual = tables["flow"]["all"]
        said.append(
            f"Of {listed:,} scans, {measured:,} were measured ({cupless:,} cupless, {manual:,} "
            f"manual), {unusable + failed:,} failed and {excluded:,} were excluded."
        )
    return said


def omissions(study: Study, tables: dict[str, Any]) -> list[str]:
    """The eyes with no measures and the methods not run, which the page lists further down."""
    lost = tables["failures"].query("affects.str.startswith('Measures')")
    lines = [f"  {id}: {eye.status}: {eye.reason}" for id, eye in lost[:MOST_NAMED].iterrows()]
    if len(lost) > MOST_NAMED:
        lines.append(f"  and {len(lost) - MOST_NAMED:,} more, in tables/failures.csv")
    if study.comparison and study.judged.has_images:
        lines += [f"{title} was not run: {study.problems[title]}." for title in study.not_run]
    elif study.comparison and study.not_run:
        lines.append(f"Not run on this cohort, which has no images: {', '.join(study.not_run)}.")
    return lines


def _best_method(study: Study, tables: dict[str, Any]) -> list[str]:
    said, table, methods = [], tables["comparison"], list(study.of_kind("method"))
    title = table["auc"][methods].idxmax()
    best = table.loc[title]
    rank = f"was the best of {len(methods)} methods, with" if len(methods) > 1 else "reached"
    said.append(
        f"{title} {rank}"
        + fill(
            " a ROC area of {auc:.2f} (95% interval {auc_low:.2f} to {auc_high:.2f}) on "
            "{normal:n} normal and {glaucoma:n} glaucoma eyes of {people:n} people, none scored by "
            "a model that had seen that person. At 85% specificity it found {sensitivity:.0%} of "
            "the glaucoma ({sensitivity_low:.0%} to {sensitivity_high:.0%}).",
            **best,
        )
    )
    if pd.notna(best["gain"]):
        picks = tables["selection"].loc[BASELINE]["share_of_folds"]
        name = label(picks.idxmax(), unit=False) + " in most folds" * bool(picks.max() < 1)
        verdict = "better than" if best["gain"] > 0 else "worse than"
        verdict = verdict if best["gain_p_holm"] < 0.05 else "not clearly different from"
        said.append(
            f"That is {verdict} the best single measure ({name}), whose area was "
            + fill("{:.2f}: a difference of ", table["auc"][BASELINE])
            + fill("{gain:+.3f} ({gain_low:+.3f} to {gain_high:+.3f}; p ", **best)
            + fill("= {:p}", best["gain_p_holm"]).replace("= <", "<")
            + (
                ", corrected for all the pairs compared)."
                if len(tables["differences"]) > 1
                else ")."
            )
        )
    if best["unscored"]:
        effect = tables["failure_effect"].loc[title, "sensitivity"]
        cost = fill(
            "{unscored:n} of them with glaucoma. Counting those as missed lowers its "
            "sensitivity at a score of 0.5 from {scored_only:.1%} to {unscored_as_normal:.1%}.",
            **effect,
        )
        lead = f"It gave no score to {best['unscored']:.0f} of the diagnosed eyes, "
        said.append(lead + (cost if effect["unscored"] else "none of them with glaucoma."))
    return said
