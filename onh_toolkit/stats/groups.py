"""The first paper's tables of measures.

Means and correlations describe the scans; tests count people. `note` says why a row has no result.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from onh_toolkit import published as paper
from onh_toolkit.cohort.people import number_eyes
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import LOWER, declare, declared, describe
from onh_toolkit.stats.eyes import Columns, beside, described, notes, numbers, traits_of
from onh_toolkit.stats.inference import anova, holm
from onh_toolkit.stats.resampling import checked_sample
from onh_toolkit.stats.roc import compare_methods

MIN_PEOPLE = 5


def demographics(
    eyes: pd.DataFrame, columns: Columns = None, published: bool = False
) -> pd.DataFrame:
    """Count each group, and describe the columns that are not measures of the nerve.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default disc area, scan quality and your own columns.
    published : bool, default False
        Add the paper's values, as `published_...`.

    Returns
    -------
    DataFrame
        Rows of counts, then each column's n, mean, SD and p, and a category's share.
    """
    traits = traits_of(eyes, columns)
    categories = traits.select_dtypes("boolean")
    numbered, days = number_eyes(eyes), eyes.reindex(columns=["date"])["date"].astype(str).str[:10]
    visits = days.groupby([numbered, days], dropna=False).ngroup()
    parts, repeated = [], numbered.duplicated().any()
    for label, group in paper.GROUPS.items():
        if (rows := eyes["label"] == label).any() or label >= 0:
            sizes = {"Scans": rows.sum(), "Visits": visits[rows].nunique()} if repeated else {}
            sizes |= {"Eyes": numbered[rows].nunique(), "People": eyes["patient"][rows].nunique()}
            part = pd.concat([pd.DataFrame({f"{group}_n": sizes}), described(traits[rows], group)])
            part.loc[categories.columns, f"{group}_n"] = categories[rows].astype(float).sum()
            part.loc[categories.columns, f"{group}_sd"] = np.nan
            part.loc[traits.columns[traits[rows].isna().all()], f"{group}_n"] = np.nan
            part[f"{group}_share"] = categories[rows].astype(float).mean()
            parts.append(part)
    table = pd.concat(parts, axis=1)
    tests = _tests(eyes, traits.astype(float))[["p", "p_holm"]]
    table = table.join(tests.assign(note=notes(traits, tests["p"])))
    printed = pd.DataFrame(paper.SUBJECTS).explode(list(paper.SUBJECTS)).astype(float)
    subjects = printed.set_axis(paper.MEASURES.columns[:4]).T
    return beside(table.rename_axis("characteristic"), subjects, published)


def group_table(
    eyes: pd.DataFrame, columns: Columns = None, published: bool = False
) -> pd.DataFrame:
    """Give each group's n, mean and SD, d′ and the analysis of variance, the largest d′ first.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.
    published : bool, default False
        Add the paper's values, as `published_...`.

    Returns
    -------
    DataFrame
        A row a measure.
    """
    values = numbers(eyes, columns)
    _require_groups(eyes)
    parts = [described(values[eyes["label"] == k], group) for k, group in paper.DIAGNOSES.items()]
    table = pd.concat(parts, axis=1)
    gap = table["glaucoma_mean"] - table["normal_mean"]
    table["d_prime"] = gap / table[["normal_sd", "glaucoma_sd"]].mean(axis=1, skipna=False)
    table = table.join(_tests(eyes, values))
    table["note"] = notes(values[eyes["label"] >= 0], table["p"])
    table.loc[table["note"] == "constant", "d_prime"] = np.nan
    table = table.sort_values("d_prime", key=abs, ascending=False, kind="stable")
    table = beside(table, paper.MEASURES.drop(columns="r_age"), published)
    return declare(table, declared(eyes).values())


def normality(eyes: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """Run Lilliefors' test in each group, on one eye a person.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.

    Returns
    -------
    DataFrame
        A row a measure: each group's distance, p and p_holm.
    """
    from statsmodels.stats.diagnostic import lilliefors  # slow to import

    values = numbers(eyes, columns)
    table = pd.DataFrame(index=values.columns)
    for label, group in paper.DIAGNOSES.items():
        rows = eyes["label"] == label
        people = values[rows].groupby(eyes["patient"][rows]).first()
        testable = (people.count() >= MIN_PEOPLE) & (people.nunique() > 1)
        # The tabled p stops at 0.001, which is too coarse to correct for many measures.
        test = partial(lilliefors, pvalmethod="approx")
        tests = {name: test(people[name].dropna()) for name in people.columns[testable]}
        result = pd.DataFrame(tests, ["distance", "p"], dtype=float).T
        table = table.join(result.assign(p_holm=holm(result["p"])).add_prefix(f"{group}_"))
    return table.assign(note=notes(values, table["normal_p"] + table["glaucoma_p"]))


def age_effects(
    eyes: pd.DataFrame, columns: Columns = None, published: bool = False
) -> pd.DataFrame:
    """Give Pearson's r with age and the slope per year, in normal eyes.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.
    published : bool, default False
        Add the paper's values, as `published_...`.

    Returns
    -------
    DataFrame
        A row a measure: n, r, slope, intercept, p and p_holm.
    """
    normal = eyes[eyes["label"] == 0]
    ages, values = (numbers(eyes, each)[eyes["label"] == 0] for each in (["age"], columns))
    ages = ages["age"]
    if ages.nunique() < 2 or normal["patient"][ages.notna()].nunique() < MIN_PEOPLE:
        raise OnhError(f"too few eyes: this needs {MIN_PEOPLE} normal people of different ages")
    rows = {}
    for name in values:
        pairs = pd.DataFrame({"age": ages, "value": values[name]}).dropna()
        people = pairs.groupby(normal["patient"]).mean()
        rows[name] = {"n": len(pairs)}
        if len(people) >= MIN_PEOPLE and people.nunique().min() > 1 and pairs.nunique().min() > 1:
            slope, intercept = np.polyfit(pairs["age"], pairs["value"], 1)
            rows[name] |= {"r": pairs.corr().iloc[0, 1], "slope": slope, "intercept": intercept}
            rows[name]["p"] = pearsonr(people["age"], people["value"]).pvalue
    table = pd.DataFrame(rows.values(), values.columns, ["n", "r", "slope", "intercept", "p"])
    table = table.assign(p_holm=holm(table["p"]), note=notes(values, table["p"]))
    printed = {"r": paper.MEASURES["r_age"], "slope": pd.Series({"zm": paper.ZM_SLOPE_PER_YEAR})}
    return beside(table, pd.DataFrame(printed), published)


def correlations(
    eyes: pd.DataFrame, columns: Columns = None, published: bool = False
) -> pd.DataFrame:
    """Give Pearson's r between any columns, over the diagnosed eyes of both groups.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.
    published : bool, default False
        Add the paper's values, as `published_...`.

    Returns
    -------
    DataFrame
        A row and a column for each.
    """
    table = numbers(eyes, columns)[eyes["label"] >= 0].corr(min_periods=3)
    printed = paper.CORRELATIONS.assign(md=paper.POOLED.r_md, disc_area=paper.POOLED.r_disc_area)
    return beside(table, printed.filter(table.columns), published)


def single_measures(
    eyes: pd.DataFrame,
    columns: Columns = None,
    published: bool = False,
    *,
    lower: Sequence[str] | None = None,
    n_boot: int = 2000,
    seed: int = 0,
    specificity: float = 0.85,
) -> pd.DataFrame:
    """Give each measure's ROC area, partial area and sensitivity, the furthest from chance first.

    Parameters
    ----------
    eyes : DataFrame
        A row a scan with label, patient and the measures, as `eye_table` gives it.
    columns : sequence of str, optional
        By default the measures of shape.
    published : bool, default False
        Add the paper's values, as `published_...`.
    lower : sequence of str, optional
        The measures in which low values count as glaucoma; by default those known to be so.
    n_boot, seed, specificity
        As for `roc_analysis`.

    Returns
    -------
    DataFrame
        A row a measure. An area below 0.5 means that it runs the other way.
    """
    values = numbers(eyes, columns)
    _require_groups(eyes)
    if lower is None:
        lower = [name for name in values if describe(name, eyes).direction == LOWER]
    people = values.notna().groupby([eyes["label"], eyes["patient"]]).any().groupby(level=0).sum()
    usable = (people.loc[[0, 1]].min() > 1) & (values[eyes["label"] >= 0].nunique() > 1)
    scores = {n: -values[n] if n in lower else values[n] for n in values.columns[usable]}
    if not scores:
        raise OnhError("every column is constant, or has too few eyes with a value")
    rocs = compare_methods(eyes["label"], scores, eyes["patient"], n_boot, seed, specificity, [])
    table = rocs.table.reindex(values.columns)
    table.insert(0, "glaucoma_if", np.where(table.index.isin(lower), "lower", "higher"))
    table["note"] = notes(values[eyes["label"] >= 0], table["auc"])
    table = table.sort_values("auc", key=lambda auc: -abs(auc - 0.5), kind="stable")
    return beside(table, paper.POOLED["roc_area"].to_frame("auc"), published)


def _tests(eyes: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    known = eyes["label"] >= 0
    return anova(values[known], eyes["label"][known] == 1, eyes["patient"][known])


def _require_groups(eyes: pd.DataFrame) -> None:
    checked_sample(eyes["label"], np.zeros(len(eyes)), eyes["patient"])
