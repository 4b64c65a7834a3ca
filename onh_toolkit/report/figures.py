"""The report's figures, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.classifiers.bayes import BayesClassifier
from onh_toolkit.classifiers.sas import SASClassifier
from onh_toolkit.errors import OnhError
from onh_toolkit.plots import fit as fit_plots
from onh_toolkit.plots import groups, mean_eyes, sas, scores, style
from onh_toolkit.plots.roc import plot_intervals, plot_roc
from onh_toolkit.published import GROUPS, label
from onh_toolkit.report.study import BASELINE, Run, Study
from onh_toolkit.report.tables import graded
from onh_toolkit.stats.roc import roc_analysis
from onh_toolkit.surface.fit import fit_surface

Makers = dict[str, Callable[[], go.Figure]]
MOST_ROWS = 20


def make_figures(study: Study, tables: dict[str, Any]) -> dict[str, go.Figure]:
    """A figure is tried only if its table came out, since that table's sentence covers it."""
    eyes = study.eyes
    makers: Makers = {}
    colours = style.method_colours(study.of_kind("method", "device"))
    colours[BASELINE] = style.MUTED
    if study.comparison:
        makers |= _comparison(study, tables, colours)
    if tables["groups"] is not None and len(
        leading := tables["groups"].query("note == ''")[:8].index
    ):
        makers |= {
            "effects": lambda: groups.plot_effects(tables["groups"][:MOST_ROWS]),
            "groups": lambda: groups.plot_groups(eyes, leading),
            "normality": lambda: groups.plot_normality(eyes, leading),
        }
    if tables["age"] is not None:
        ageing = tables["age"]["r"].astype(float).abs().nlargest(4).index
        makers["age"] = lambda: groups.plot_age(eyes, ageing)
    if tables["correlations"] is not None:
        makers["correlations"] = lambda: groups.plot_correlations(tables["correlations"])
    if tables["single_measures"] is not None:
        areas = tables["single_measures"][:MOST_ROWS].rename(lambda name: label(name, unit=False))
        makers["single_measures"] = lambda: plot_intervals(
            areas, "auc", "Each measure alone", "ROC area", 0.5
        )
    if study.judged.has_images:
        makers["meshes"] = lambda: mean_eyes.plot_mean_meshes(eyes)
        makers["profiles"] = lambda: mean_eyes.plot_mean_profiles(eyes, published=True)
        makers |= study.attempt("figure profile", _typical_eye, study) or {}
    if tables["bands"] is not None:
        for title in tables["bands"].index.unique(0):
            makers |= _calls(study, tables, title)
    figures = {name: study.attempt(f"figure {name}", make) for name, make in makers.items()}
    stamp = style.mark_synthetic if study.judged.synthetic else lambda figure: figure
    return {name: stamp(figure) for name, figure in figures.items() if figure is not None}


def _comparison(study: Study, tables: dict[str, Any], colours: dict[str, str]) -> Makers:
    assert study.comparison
    rocs = study.comparison.rocs
    rivals = {title: rocs[title] for title in study.of_kind("method", "device", "baseline")}
    for title, run in study.of_kind("method").items():
        if (grades := graded(run)) is not None:
            rivals[f"{title}, grades"] = roc_analysis(run.scores["label"], grades, n_boot=2)
            colours[f"{title}, grades"] = colours[title]
    leader = tables["comparison"]["auc"][list(study.of_kind("method"))].nlargest(1).index
    makers: Makers = {"roc": lambda: plot_roc(rivals, [*leader, BASELINE], colours)}
    for title, run in study.of_kind("method").items():
        if isinstance(run.model, SASClassifier):
            makers |= _inside_sas(study, run)
            family = {name: rocs[name] for name in rocs if title in (name, study.parents.get(name))}
            if len(family) > 1:
                others = (colour for colour in style.PALETTE if colour != colours[title])
                own = {name: colours.get(name) or next(others) for name in family}
                makers["channels"] = partial(plot_roc, family, False, own, "What each channel adds")
    if tables["calibration"] is not None:
        curves = dict(iter(tables["calibration"].groupby(level=0, sort=False)))
        makers["calibration"] = lambda: scores.plot_calibration(curves, colours)
    if tables["subgroups"] is not None:
        areas = tables["subgroups"].rename(label, level=0).swaplevel(0, 1)
        makers["subgroups"] = lambda: plot_intervals(
            areas, "auc", "ROC area within subgroups", "ROC area", None, colours
        )
    return makers


def _inside_sas(study: Study, run: Run) -> Makers:
    def example(group: str, quantile: float) -> go.Figure:
        """The map of the eye at this place in its group, by the model that scored it."""
        own = run.scores["score"][run.scores["label"].map(GROUPS) == group]
        id = (own - own.quantile(quantile)).abs().idxmin()
        scan, model = study.judged.scan(id), run.fold_models[run.scores.at[id, "fold"]]
        figure = sas.plot_abnormality(model.healthy_reference(scan), scan, model.channels_[0])
        title = f"{style.text(id)}, {group}. {figure.layout.title.text}"
        return figure.update_layout(title_text=title)

    channel = run.model.channels_[0]
    return {
        "glaucoma map": partial(example, "glaucoma", 0.75),
        "normal map": partial(example, "normal", 0.5),
        "packet": lambda: sas.plot_packet_tree(run.model, study.cohort, channel),
        "coefficients": lambda: sas.plot_selection(run.model, channel),
        "thumbnails": lambda: sas.plot_thumbnails(run.model, study.cohort),
        "features": lambda: sas.plot_features(run.model),
    }


def _calls(study: Study, tables: dict[str, Any], title: str) -> Makers:
    run = study.runs[title]
    makers: Makers = {
        f"scores {title}": lambda: scores.plot_scores(run.scores, f"{title}: scores by diagnosis")
    }
    if study.judged.has_images and title in tables["mistakes"].index.unique(0):
        mistakes = tables["mistakes"].loc[title]
        makers[f"gallery {title}"] = lambda: scores.plot_gallery(study.judged, mistakes)
    return makers


def _typical_eye(study: Study) -> Makers:
    """The fit of the eye nearest to the cohort's median, to show what the measures mean."""
    values: pd.DataFrame = study.eyes.query("status == 'ok'")[
        list(BayesClassifier.default_features)
    ]
    if values.empty:
        raise OnhError("no eye has a fitted cup")
    id = (values.rank(pct=True) - 0.5).abs().sum(axis=1).idxmin()
    fit = fit_surface(scan := study.judged.scan(id))
    title = {
        "title_text": style.text(f"A typical eye, {id}, and its model"),
        "margin_t": 60,
        "height": 380,
    }
    return {
        "profile": lambda: fit_plots.plot_profile(scan, fit.params).update_layout(**title),
        "fit": lambda: fit_plots.plot_gradient(scan, fit),
    }
