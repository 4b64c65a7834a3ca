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
from onh_toolkit.report.rivals import BASELINE, Kind, Rivals
from onh_toolkit.stats.roc import roc_analysis

Makers = dict[str, Callable[[], go.Figure]]
Tables = dict[str, pd.DataFrame]
MAX_ROWS, MAX_PLOTS = 20, 8
MAX_CORRELATED, MAX_COVARIATES = 16, 6  # so many names fit across one column of a journal


def make_figures(rivals: Rivals, tables: Tables) -> dict[str, dict[str, Any]]:
    """A figure is tried only if its table came out, since that table's sentence covers it."""
    makers: Makers = {}
    if "comparison" in tables:
        makers |= _comparison(rivals, tables)
    if "damage_by_pixel" in tables:
        makers["damage_maps"] = lambda: damage.plot_group_maps(rivals.analysis.damage())
        makers["damage_profile"] = lambda: damage.plot_round_the_disc(rivals.analysis.damage())
        makers |= rivals.attempt("figure features", _inside_sas, rivals) or {}
    makers |= _measures(rivals, tables)
    if rivals.analysis.judged.has_images:
        makers |= rivals.attempt("figure profile", _surface_model, rivals) or {}
    if "surface_models" in tables:
        compared = rivals.analysis.surface_comparison()
        makers["surface_models"] = partial(surface_models.plot_model_comparison, compared)
        makers["residuals"] = partial(surface_models.plot_mean_residuals, compared)
    for title in rivals.methods:
        makers |= _calls(rivals, tables, title)
    figures = {name: rivals.attempt(f"figure {name}", make) for name, make in makers.items()}
    stamp = style.mark_synthetic if rivals.analysis.judged.synthetic else lambda figure: figure
    return {name: stamp(figure).to_dict() for name, figure in figures.items() if figure is not None}


def file_name(rivals: Rivals, title: str) -> str:
    """A method's part of a figure's name. A user's title may hold anything."""
    name = rivals.scored[title].name
    return (
        name if re.fullmatch("[a-z]+", name) else f"method{list(rivals.methods).index(title) + 1}"
    )


def _comparison(rivals: Rivals, tables: Tables) -> Makers:
    rocs, eyes = rivals.comparison.rocs, rivals.analysis.eyes
    colours = style.method_colours(rivals.main) | {BASELINE: style.MUTED}
    curves = {title: rocs[title] for title in rivals.main}
    for title, rival in rivals.methods.items():
        if rival.grades is not None:
            curves[f"{title}, grades"] = roc_analysis(rival.scores["label"], rival.grades, n_boot=2)
            colours[f"{title}, grades"] = colours[title]
    banded = [rivals.leader, BASELINE] if rivals.methods else [BASELINE]
    makers: Makers = {"roc": lambda: plot_roc(curves, banded, colours)}
    for title in rivals.methods:
        family = [title, *(n for n, v in rivals.of_kind(Kind.VARIANT).items() if v.source == title)]
        if rivals.analysis.models[title].reads_images and len(family) > 1:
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
        values = {title: rival.scores["score"] for title, rival in rivals.methods.items()}
        for rival in rivals.of_kind(Kind.LAYER, Kind.BASELINE).values():
            values[rival.source] = eyes[rival.source]
        makers["visual_field"] = lambda: groups.plot_field(values, eyes)
    return makers


def _measures(rivals: Rivals, tables: Tables) -> Makers:
    eyes = rivals.analysis.eyes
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
        makers["correlations"] = lambda: groups.plot_correlations(_leading_matrix(rivals, tables))
    if "single_measures" in tables:
        areas = tables["single_measures"][:MAX_ROWS].rename(
            lambda name: describe(name, eyes).title(unit=False)
        )
        makers["single_measures"] = lambda: plot_intervals(
            areas, "auc", "Each measure alone", "ROC area", 0.5
        )
    return makers


def _leading_matrix(rivals: Rivals, tables: Tables) -> pd.DataFrame:
    """The correlations of the measures with the largest d′, and of the other columns."""
    matrix = tables["correlations"]
    others = list(matrix.index.drop(rivals.shape)[:MAX_COVARIATES])
    ranked = tables["groups"].index if "groups" in tables else rivals.shape
    names = [*ranked[: MAX_CORRELATED - len(others)], *others]
    return matrix.loc[names, names]


def _inside_sas(rivals: Rivals) -> Makers:
    analysis = rivals.analysis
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


def _calls(rivals: Rivals, tables: Tables, title: str) -> Makers:
    analysis, name = rivals.analysis, file_name(rivals, title)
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


def _surface_model(rivals: Rivals) -> Makers:
    """The mean models, and the fit of the eye nearest to the median, to show what is measured."""
    eyes, model = rivals.analysis.eyes, rivals.analysis.surface_model
    values = eyes.loc[eyes["status"] == Status.OK, list(model.features)]
    if values.empty:
        raise OnhError("no eye has a fitted cup")
    case = rivals.analysis.case((values.rank(pct=True) - 0.5).abs().sum(axis=1).idxmin())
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
