"""The report's figures, by name."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import Status
from onh_toolkit.plots import damage, groups, mean_eyes, sas, scores, style, surface_models
from onh_toolkit.plots import fit as fit_plots
from onh_toolkit.plots.roc import plot_intervals, plot_roc
from onh_toolkit.published import GROUPS
from onh_toolkit.report.comparators import BASELINE, Comparators, Role
from onh_toolkit.stats.roc import roc_analysis

Makers = dict[str, Callable[[], go.Figure]]
Tables = dict[str, pd.DataFrame]
MAX_ROWS, MAX_PLOTS = 20, 8
MAX_CORRELATED, MAX_COVARIATES = 16, 6  # so many names fit across one column of a journal


def make_figures(compared: Comparators, tables: Tables) -> dict[str, dict[str, Any]]:
    """A figure is tried only if its table came out, since that table's sentence covers it."""
    makers: Makers = {}
    if "comparison" in tables:
        makers |= _comparison(compared, tables)
    if "damage_by_pixel" in tables:
        makers["damage_maps"] = lambda: damage.plot_group_maps(compared.analysis.damage())
        makers["damage_profile"] = lambda: damage.plot_round_the_disc(compared.analysis.damage())
        makers |= compared.attempt("figure features", _inside_sas, compared) or {}
    makers |= _measures(compared, tables)
    if compared.analysis.judged.has_images:
        makers |= compared.attempt("figure profile", _surface_model, compared) or {}
    if "surface_models" in tables:
        models = compared.analysis.surface_comparison()
        makers["surface_models"] = partial(surface_models.plot_model_comparison, models)
        makers["residuals"] = partial(surface_models.plot_mean_residuals, models)
    for title in compared.methods:
        makers |= _calls(compared, tables, title)
    figures = {name: compared.attempt(f"figure {name}", make) for name, make in makers.items()}
    stamp = style.mark_synthetic if compared.analysis.judged.synthetic else lambda figure: figure
    return {name: stamp(figure).to_dict() for name, figure in figures.items() if figure is not None}


def file_name(compared: Comparators, title: str) -> str:
    """A method's part of a figure's name. A user's title may hold anything."""
    name = compared.scored[title].name
    return (
        name if re.fullmatch("[a-z]+", name) else f"method{list(compared.methods).index(title) + 1}"
    )


def _comparison(compared: Comparators, tables: Tables) -> Makers:
    rocs, eyes = compared.comparison.rocs, compared.analysis.eyes
    colours = style.method_colours(compared.main) | {BASELINE: style.MUTED}
    curves = {title: rocs[title] for title in compared.main}
    for title, score in compared.methods.items():
        if score.grades is not None:
            curves[f"{title}, grades"] = roc_analysis(score.scores["label"], score.grades, n_boot=2)
            colours[f"{title}, grades"] = colours[title]
    banded = [compared.leader, BASELINE] if compared.methods else [BASELINE]
    makers: Makers = {"roc": lambda: plot_roc(curves, banded, colours)}
    for title in compared.methods:
        family = [
            title,
            *(n for n, v in compared.in_role(Role.VARIANT).items() if v.source == title),
        ]
        if compared.analysis.models[title].reads_images and len(family) > 1:
            own = {name: rocs[name] for name in family}
            makers["channels"] = partial(plot_roc, own, False, None, "What each channel adds")
    if "calibration" in tables:
        lines = dict(iter(tables["calibration"].groupby(level=0, sort=False)))
        makers["calibration"] = lambda: scores.plot_calibration(lines, colours)
    if "subgroups" in tables:
        areas = tables["subgroups"].rename(lambda name: describe(name, eyes).title(), level=0)
        makers["subgroups"] = lambda: plot_intervals(
            areas.swaplevel(0, 1), "auc", "ROC area within subgroups", "ROC area", None, colours
        )
    if "severity" in tables:
        makers["severity"] = lambda: plot_intervals(
            tables["severity"], "auc", "ROC area by stage of glaucoma", "ROC area", None, colours
        )
    if "visual_field" in tables:
        values = {title: score.scores["score"] for title, score in compared.methods.items()}
        for score in compared.in_role(Role.LAYER, Role.BASELINE).values():
            values[score.source] = eyes[score.source]
        makers["visual_field"] = lambda: groups.plot_field(values, eyes)
    return makers


def _measures(compared: Comparators, tables: Tables) -> Makers:
    eyes = compared.analysis.eyes
    makers: Makers = {}
    if "groups" in tables and len(leading := tables["groups"].query("note == ''").index):
        makers |= {
            "effects": lambda: groups.plot_effects(tables["groups"][:MAX_ROWS]),
            "groups": lambda: groups.plot_groups(eyes, leading[:MAX_PLOTS]),
            "normality": lambda: groups.plot_normality(eyes, leading[:MAX_PLOTS]),
        }
    if "age" in tables:
        ageing = tables["age"]["r"].astype(float).abs().nlargest(4).index
        makers["age"] = lambda: groups.plot_age(eyes, ageing)
    if "correlations" in tables:
        makers["correlations"] = lambda: groups.plot_correlations(_leading_matrix(compared, tables))
    if "single_measures" in tables:
        areas = tables["single_measures"][:MAX_ROWS].rename(
            lambda name: describe(name, eyes).title(unit=False)
        )
        makers["single_measures"] = lambda: plot_intervals(
            areas, "auc", "Each measure alone", "ROC area", 0.5
        )
    return makers


def _leading_matrix(compared: Comparators, tables: Tables) -> pd.DataFrame:
    """The correlations of the measures with the largest d′, and of the other columns."""
    matrix = tables["correlations"]
    others = list(matrix.index.drop(compared.shape)[:MAX_COVARIATES])
    ranked = tables["groups"].index if "groups" in tables else compared.shape
    names = [*ranked[: MAX_CORRELATED - len(others)], *others]
    return matrix.loc[names, names]


def _inside_sas(compared: Comparators) -> Makers:
    analysis = compared.analysis
    table = analysis.scores(analysis.mapper)

    def example(group: str, quantile: float) -> go.Figure:
        """The map of the eye at this place in its group, by the model that scored it."""
        own = table["score"][table["label"].map(GROUPS) == group]
        case = analysis.case((own - own.quantile(quantile)).abs().idxmin())
        path = case.healthy_reference()
        figure = sas.plot_abnormality(path, case.scan, path.channels[0])
        title = f"{style.text(case.id)}, {group}. {figure.layout.title.text}"
        return figure.update_layout(title_text=title)

    [trained] = analysis.resubstitution(analysis.mapper).classifiers
    model = getattr(trained, "best_", trained)  # a search's winner
    return {
        "glaucoma_map": partial(example, "glaucoma", 0.75),
        "normal_map": partial(example, "normal", 0.5),
        "packet": lambda: sas.plot_packet_tree(model, analysis.cohort, model.channels_[0]),
        "coefficients": lambda: sas.plot_selection(model, model.channels_[0]),
        "thumbnails": lambda: sas.plot_thumbnails(model, analysis.cohort),
        "features": lambda: sas.plot_features(model),
    }


def _calls(compared: Comparators, tables: Tables, title: str) -> Makers:
    analysis, name = compared.analysis, file_name(compared, title)
    makers: Makers = {
        f"scores_{name}": lambda: scores.plot_scores(
            analysis.scores(title),
            f"{title}: scores by diagnosis",
            analysis.models[title].gives_probability,
        )
    }
    if analysis.judged.has_images and "mistakes" in tables:
        mistakes = tables["mistakes"]
        if title in mistakes.index.unique(0):
            makers[f"mistakes_{name}"] = lambda: scores.plot_gallery(
                analysis.judged, mistakes.loc[title]
            )
    return makers


def _surface_model(compared: Comparators) -> Makers:
    """The mean models, and the fit of the eye nearest to the median, to show what is measured."""
    eyes, model = compared.analysis.eyes, compared.analysis.surface_model
    values = eyes.loc[eyes["status"] == Status.OK, list(model.features)]
    if values.empty:
        raise OnhError("no eye has a fitted cup")
    case = compared.analysis.case((values.rank(pct=True) - 0.5).abs().sum(axis=1).idxmin())
    title = {"title_text": style.text(f"A typical eye, {case.id}, and its model")}

    def profile() -> go.Figure:
        figure = fit_plots.plot_profile(case.scan, case.fit.params, model=model)
        return figure.update_layout(title, margin_t=60, height=380)

    return {
        "profile": profile,
        "fit": lambda: fit_plots.plot_gradient(case.scan, case.fit),
        "meshes": lambda: mean_eyes.plot_mean_meshes(eyes, model),
        "profiles": lambda: mean_eyes.plot_mean_profiles(eyes, True, model),
    }
