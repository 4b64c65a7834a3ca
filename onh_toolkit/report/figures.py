"""The report's figures, by name."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.status import Status
from onh_toolkit.plots import damage, fit, galleries, groups, mean_eyes, sas, scores, style
from onh_toolkit.plots.roc import plot_roc
from onh_toolkit.plots.surface_models import plot_mean_residuals, plot_model_comparison
from onh_toolkit.report.comparators import Comparators, Role
from onh_toolkit.stats.roc import roc_analysis

Makers = dict[str, Callable[[], go.Figure]]
Tables = dict[str, pd.DataFrame]
MAX_CURVES, MAX_ROWS, MAX_PLOTS, MAX_AGEING = 5, 20, 8, 4
MAX_CORRELATED, MAX_COVARIATES = 16, 6  # so many names fit across one column of a journal


def make_figures(compared: Comparators, tables: Tables) -> dict[str, dict[str, Any]]:
    """Make each figure whose table came out. An absent table's sentence covers its figure."""
    analysis = compared.analysis
    makers = _scores(compared, tables) if "comparison" in tables else {}
    makers |= _measures(compared, tables)
    if "damage_by_pixel" in tables:
        makers |= _abnormality(analysis)
    if analysis.judged.has_images:
        makers |= compared.attempt("figure profile", _surface_model, analysis) or {}
    if "surface_models" in tables:
        makers["surface_models"] = partial(plot_model_comparison, analysis.surface_comparison())
        makers["residuals"] = partial(plot_mean_residuals, analysis.surface_comparison())
    figures = {name: compared.attempt(f"figure {name}", make) for name, make in makers.items()}
    stamp = partial(style.mark_synthetic, is_synthetic=analysis.judged.synthetic)
    return {name: stamp(figure).to_dict() for name, figure in figures.items() if figure is not None}


def file_name(compared: Comparators, title: str) -> str:
    """Give a method's part of a figure's name. A user's title may hold anything."""
    name, number = compared.scored[title].name, list(compared.methods).index(title) + 1
    return name if re.fullmatch("[a-z-]+", name) else f"method{number}"


def _scores(compared: Comparators, tables: Tables) -> Makers:
    analysis, rocs, question = compared.analysis, compared.comparison.rocs, compared.question
    order = list(dict.fromkeys([*question, *compared.ranked]))
    colours, curves = style.method_colours(order), {title: rocs[title] for title in order}
    main = {title: rocs[title] for title in order[:MAX_CURVES]}
    makers: Makers = {"roc": partial(plot_roc, main, question, colours, "")}
    for title, score in compared.methods.items():
        if score.grades is not None:
            curves[f"{title}, grades"] = roc_analysis(score.scores["label"], score.grades, n_boot=2)
            colours[f"{title}, grades"] = colours[title]
        about = f"{title}: scores by diagnosis", analysis.models[title].gives_probability
        name = file_name(compared, title)
        makers[f"scores_{name}"] = partial(scores.plot_scores, score.scores, *about)
    if len(curves) > len(main):
        makers["roc_all"] = partial(plot_roc, curves, False, colours, "Every score's ROC curve")
    if analysis.judged.has_images and question[0] in tables.get("mistakes", pd.Series()).index:
        worst = tables["mistakes"].loc[question[0]]
        makers["mistakes"] = partial(scores.plot_gallery, analysis.judged, worst)
    if "calibration" in tables:
        lines = dict(iter(tables["calibration"].groupby(level=0, sort=False)))
        makers["calibration"] = partial(scores.plot_calibration, lines, colours)
    if "visual_field" in tables:
        values = {title: score.scores["score"] for title, score in compared.methods.items()}
        for score in compared.in_role(Role.COLUMN, Role.BASELINE).values():
            values[score.source] = analysis.eyes[score.source]
        makers["visual_field"] = partial(groups.plot_field, values, analysis.eyes)
    return makers


def _measures(compared: Comparators, tables: Tables) -> Makers:
    eyes = compared.analysis.eyes
    makers: Makers = {}
    if "groups" in tables and len(leading := tables["groups"].query("note == ''").index):
        makers["effects"] = partial(groups.plot_effects, tables["groups"][:MAX_ROWS])
        makers["groups"] = partial(groups.plot_groups, eyes, leading[:MAX_PLOTS])
        if "correlations" in tables:
            others = list(tables["correlations"].index.drop(compared.shape)[:MAX_COVARIATES])
            names = [*leading[: MAX_CORRELATED - len(others)], *others]
            titles = {name: describe(name, eyes).title(unit=False) for name in names}
            matrix = tables["correlations"].loc[names, names].rename(index=titles, columns=titles)
            makers["correlations"] = partial(groups.plot_correlations, matrix)
    if "age" in tables:
        ageing = tables["age"]["r"].astype(float).abs().nlargest(MAX_AGEING).index
        makers["age"] = partial(groups.plot_age, eyes, ageing)
    return makers


def _abnormality(analysis: Analysis) -> Makers:
    """List the figures of the groups' maps, and those of the second paper."""

    def whole() -> Any:
        [trained] = analysis.resubstitution(analysis.mapper).classifiers
        return getattr(trained, "best_", trained)  # a search's winner

    return {
        "damage_maps": partial(damage.plot_group_maps, analysis.damage()),
        "damage_profile": partial(damage.plot_round_the_disc, analysis.damage()),
        "map_gallery": partial(galleries.plot_map_gallery, analysis),
        "packet": lambda: sas.plot_packet_tree(whole(), analysis.cohort, whole().channels_[0]),
        "coefficients": lambda: sas.plot_selection(whole(), whole().channels_[0]),
        "thumbnails": lambda: sas.plot_thumbnails(whole(), analysis.cohort),
        "features": lambda: sas.plot_features(whole()),
    }


def _surface_model(analysis: Analysis) -> Makers:
    """List the first paper's figures. The eye nearest to the median shows what is measured."""
    eyes, model = analysis.eyes, analysis.surface_model
    values = eyes.loc[eyes["status"] == Status.OK, list(model.features)]
    if values.empty:
        raise OnhError("no eye has a fitted cup")
    case = analysis.case((values.rank(pct=True) - 0.5).abs().sum(axis=1).idxmin())
    title = {"title_text": style.text(f"A typical eye, {case.id}, and its model"), "height": 380}
    profile = partial(fit.plot_profile, case.scan, case.fit.params, model=model)
    return {
        "profile": lambda: profile().update_layout(title),
        "fit": partial(fit.plot_gradient, case.scan, case.fit),
        "fit_gallery": partial(galleries.plot_fit_gallery, analysis),
        "meshes": partial(mean_eyes.plot_mean_meshes, eyes, model),
        "profiles": partial(mean_eyes.plot_mean_profiles, eyes, True, model),
    }
