"""The sentences that open the report."""

import pandas as pd

from onh_toolkit.cohort.people import count_scans, number_eyes
from onh_toolkit.eye.measures import SECTOR_NAMES, describe
from onh_toolkit.report.comparators import BASELINE, Comparators, Role
from onh_toolkit.report.text import fill, listed, p_value
from onh_toolkit.stats.added import ALONE

Tables = dict[str, pd.DataFrame]
MAX_NAMED, LEVEL = 20, 0.05
SPELT_OUT = {
    "SAS": "The shape abnormality score (SAS)",
    "GPS-style": "The score in the style of the Glaucoma Probability Score (GPS-style)",
    "MRA-style": "Grading in the style of the Moorfields Regression Analysis (MRA-style)",
}


def answer(compared: Comparators, tables: Tables) -> list[str]:
    """What a reader wants to know first, a paragraph at a time."""
    analysis, said = compared.analysis, []
    if analysis.judged.synthetic:
        said.append("These eyes are synthetic: nothing here is evidence of clinical accuracy.")
    if "comparison" in tables and compared.methods:
        parts = [_leader, _against_baseline, _against_layers, _quality, _damage, _unscored]
        said += filter(None, (part(compared, tables) for part in parts))
    else:
        reason = compared.problems.get("comparison", "no method could be run")
        said.append(f"There is no result for any classifier: {reason}.")
    if analysis.judged.has_images:
        total, excluded, unusable, failed, measured, cupless, manual = tables["flow"]["all"]
        counted = count_scans(analysis.eyes)
        said.append(
            f"Of {counted if 'scans' in counted else f'{total:,} scans'}, {measured:,} were "
            f"measured ({cupless:,} cupless, {manual:,} manual), {unusable + failed:,} failed and "
            f"{excluded:,} were excluded."
        )
    if users := [name for name in analysis.shape if name in analysis.judged.table]:
        said.append(f"These columns were taken as measures of the nerve: {listed(users)}.")
    return said


def omissions(compared: Comparators, tables: Tables) -> list[str]:
    """The eyes with no measures and the methods not run, which the page lists further down."""
    lost = tables["failures"].query("affects.str.startswith('Measures')")
    lines = [f"  {id}: {eye.status}: {eye.reason}" for id, eye in lost[:MAX_NAMED].iterrows()]
    if len(lost) > MAX_NAMED:
        lines.append(f"  and {len(lost) - MAX_NAMED:,} more, in tables/failures.csv")
    if "comparison" in tables and compared.analysis.judged.has_images:
        lines += [f"{title} was not run: {compared.problems[title]}." for title in compared.not_run]
    elif "comparison" in tables and compared.not_run:
        lines.append(f"Not run on this cohort, which has no images: {', '.join(compared.not_run)}.")
    return lines


def _leader(compared: Comparators, tables: Tables) -> str:
    title, count = compared.leader, len(compared.methods)
    best, scores = tables["comparison"].loc[title], compared.scored[title].scores
    scored = compared.analysis.eyes[scores["score"].notna() & (scores["label"] >= 0)]
    eyes = number_eyes(scored).nunique()
    rank = f"was the best of {count} methods, with" if count > 1 else "reached"
    said = f"{SPELT_OUT.get(title, title)} {rank} " + fill(
        "a ROC area of {auc:.2f} (95% interval {auc_low:.2f} to {auc_high:.2f}) on "
        "{normal:n} normal and {glaucoma:n} glaucoma {rows} of {people:n} people, none scored by "
        "a model that had seen that person. At 85% specificity it found {sensitivity:.0%} of "
        "the glaucoma ({sensitivity_low:.0%} to {sensitivity_high:.0%}).",
        rows="eyes" if eyes == len(scored) else f"scans of {eyes:,} eyes",
        **best,
    )
    if "by_person" in tables:
        said += fill(
            " By person, from the worse eye, its area was {auc:.2f} ({auc_low:.2f} to "
            "{auc_high:.2f}).",
            **tables["by_person"].loc[title],
        )
    return said


def _against_baseline(compared: Comparators, tables: Tables) -> str:
    table = tables["comparison"]
    best = table.loc[compared.leader]
    if best["auc_low"] <= 0.5:
        return "That may be mere chance, which gives 0.5."
    if pd.isna(best["gain"]):
        return ""
    name = describe(table.at[BASELINE, "measure"], compared.analysis.eyes).title(unit=False)
    kind = " of shape" if compared.analysis.comparators else ""
    return (
        f"That is {_verdict(best['gain'], best['gain_p_holm'])} the best single measure{kind} "
        + fill("({}), whose area was {:.3f}: ", name, table.at[BASELINE, "auc"])
        + fill("a difference of {:+.3f} ", best["gain"])
        + f"({_corrected(best['gain_p_holm'], len(tables['differences']))})."
    )


def _against_layers(compared: Comparators, tables: Tables) -> str:
    areas = tables["comparison"]["auc"]
    layers = [fill("{:.3f} for {}", areas[n], _lower(n)) for n in compared.in_role(Role.LAYER)]
    if not layers:
        return ""
    said = f"Of OCT's usual measures, the area was {listed(layers)}."
    if "added_value" in tables and pd.notna(tables["added_value"].at[compared.leader, "gain"]):
        table = tables["added_value"]
        row = table.loc[compared.leader]
        adds = row["gain"] > 0 and row["gain_p_holm"] < LEVEL
        said += (
            f" {compared.leader} {'adds to' if adds else 'adds nothing clear to'} them: "
            + fill("together they reach {:.3f}, ", table.at[ALONE, "auc"])
            + fill("and with it {:.3f} ", row["auc"])
            + f"({_corrected(row['gain_p_holm'], len(table) - 1)})."
        )
    return said


def _quality(compared: Comparators, tables: Tables) -> str:
    if "quality" not in tables or tables["quality"].query("p_holm < @LEVEL").empty:
        return ""
    column = tables["quality"]["p_holm"].idxmin()
    row, measure = tables["quality"].loc[column], describe(column, compared.analysis.eyes)
    said = fill(
        "The scans' quality differs between the groups{name}: {normal_mean}{unit} in normal eyes, "
        "and {glaucoma_mean}{unit} in glaucoma. It alone gives an area of {area:.2f}.",
        name="" if column == "quality" else f" ({column})",
        unit=f" {measure.unit}".rstrip(),
        area=max(row["auc"], 1 - row["auc"]),
        **row,
    )
    if "quality_adjusted" in tables:
        said += f" Adjusted for it, the area of {compared.leader} is " + fill(
            "{auc:.2f} ({auc_low:.2f} to {auc_high:.2f}).",
            **tables["quality_adjusted"].loc[column, compared.leader],
        )
    return said


def _damage(compared: Comparators, tables: Tables) -> str:
    if "damage_by_sector" not in tables:
        return ""
    table = tables["damage_by_sector"]
    sector = table["difference"].idxmax()
    row = table.loc[sector]
    if row["p_corrected"] >= LEVEL or row["difference"] <= 0:
        return ""
    return (
        f"The loss is greatest in the {SECTOR_NAMES[sector]} sector, where the abnormality maps "
        f"are {1000 * row['difference']:.0f} µm deeper in glaucoma "
        f"({p_value(row['p_corrected'])}, corrected for {len(table)} sectors)."
    )


def _unscored(compared: Comparators, tables: Tables) -> str:
    title = compared.leader
    if not (count := tables["comparison"].at[title, "unscored"]):
        return ""
    effect = tables["failure_effect"].loc[title, "sensitivity"]
    cost = fill(
        "{unscored:n} of them with glaucoma. Counting those as missed lowers its "
        "sensitivity at a score of 0.5 from {scored_only:.1%} to {unscored_as_normal:.1%}.",
        **effect,
    )
    lead = f"{title} gave no score to {count:,} of the diagnosed scans, "
    return lead + (cost if effect["unscored"] else "none of them with glaucoma.")


def _verdict(gain: float, p: float) -> str:
    if p >= LEVEL:
        return "not clearly different from"
    return "better than" if gain > 0 else "worse than"


def _corrected(p: float, comparisons: int) -> str:
    if comparisons == 1:
        return p_value(p)
    return f"{p_value(p)}, corrected for {comparisons} comparisons"


def _lower(title: str) -> str:
    """For the middle of a sentence. An abbreviation keeps its capitals."""
    return title[0].lower() + title[1:] if title[1:2].islower() else title
