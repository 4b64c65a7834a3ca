"""One printable A4 page for a person: both eyes, and all their visits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.analysis.follow_up import FollowUp
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.measuring import rim_table
from onh_toolkit.cohort.scans import Scans, as_scans
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.finder import find_outline, rough_centre
from onh_toolkit.eye.measures import describe
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import OUTCOME_COLUMNS, Outcome, Status, clauses
from onh_toolkit.eye.topography import SECTORS
from onh_toolkit.gate.image import DOUBT, SIDE
from onh_toolkit.io.output import write_atomically
from onh_toolkit.io.text import nearest
from onh_toolkit.oct.bscans import Cut
from onh_toolkit.oct.measures import LAYER_MEASURES, ROUND_RIM
from onh_toolkit.plots import bscan, change, disc, eye, sas, style
from onh_toolkit.report.page import render
from onh_toolkit.report.result import framed
from onh_toolkit.sas.reference import HealthyPath
from onh_toolkit.stats.norms import COVARIATES, MIN_HEALTHY, NormativeData, grades
from onh_toolkit.surface.result import SurfaceFit
from onh_toolkit.surface.window import cut_window

PROFILE_HEIGHT = 190
SHOWN = ["bmo_area", "quality", "disc_area", "rim_area", "cup_disc_ratio"]
OF_CUP = ["r0", "z500", "f"]  # with no cup, the table's are only stand-ins for the classifier
NO_SIDE = "side not known"
FIELD_MM = 3.8


@dataclass(frozen=True, eq=False, repr=False)
class PersonPage:
    """The result of `person_page`. It shows inline in a notebook.

    Attributes
    ----------
    scores : DataFrame
        A row for each of the person's scans, with the model's score table. With no model,
        `score` is missing and the status is that of the fit.
    html : str
        The page, which needs no network.
    """

    scores: pd.DataFrame
    html: str
    cohort: Cohort

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page as HTML. A browser prints it on one sheet, or saves it as a PDF."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise OnhError(f"{path} must end in .html: print that from a browser for a PDF")
        self.cohort.refuse_overwriting(Path(path))
        write_atomically(path, self.html.encode())

    def __repr__(self) -> str:
        return repr(self.scores)

    def _repr_html_(self) -> str:
        return framed(self.html, "One person")


@dataclass
class _Column:
    """One eye on the page: all its `scans`, and the figures of the one that is `shown`.

    layers: by measure, its `value` and any `percentile` and `grade`. gaps: what they lack.
    parts: by heading, a figure or None, and a sentence.
    """

    scans: pd.DataFrame
    shown: pd.Series
    doubts: list[str]
    measures: pd.Series = field(default_factory=pd.Series)
    layers: pd.DataFrame = field(default_factory=pd.DataFrame)
    gaps: list[str] = field(default_factory=list)
    views: list[eye.View] = field(default_factory=list)
    rim: go.Figure | None = None
    parts: dict[str, tuple[go.Figure | None, str]] = field(default_factory=dict)


def person_page(
    source: Scans | Analysis, patient: str | None = None, model: Any = None, model_name: str = ""
) -> PersonPage:
    """Make one person's page: measures, rim width, B-scans, and any score, map and change.

    Parameters
    ----------
    source : Scan, sequence of Scan, Cohort or Analysis
        Scans are taken as one person's.
    patient : str, optional
        Who in the cohort, or the id of one of their scans. For scans, any name.
    model : classifier or str, optional
        A trained classifier; or, with an analysis, the title of one of its methods. By default,
        scans get no score, and a cohort gets SAS, cross-validated.
    model_name : str, optional
        What to call a trained classifier, such as its file.

    Returns
    -------
    PersonPage

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> page = person_page(onh.load_cohort("demo").scan("S002-OD"))
    >>> page.scores["status"].tolist()
    ['ok']
    """
    if hasattr(patient, "fit"):
        raise OnhError("give the model by name: person_page(scans, model=model)")
    analysis = _as_analysis(source, patient, model, model_name or "the given model")
    cohort = analysis.judged
    patient = _patient(cohort, patient)
    person = cohort.select(cohort.table["patient"] == patient)
    title = model if isinstance(model, str) else _usual_method(analysis)
    if title and title not in analysis.models:
        hint = nearest(title, analysis.models) if analysis.models else "open it with load_model"
        raise OnhError(f"there is no method {title!r}: {hint}")
    own = Analysis(person, [], surface_model=analysis.surface_model)
    scores = analysis.scores(title) if title else own.eyes[OUTCOME_COLUMNS].assign(score=np.nan)
    rows = person.table.reindex(columns=["eye", "date", "label"])
    rows = rows.join(scores.drop(columns=["patient", "label"], errors="ignore"))
    with suppress(OnhError):  # dates that cannot be read stay in the table's order
        rows = rows.loc[person.visits.sort_values("date", kind="stable").index]
    sides = rows["eye"].map(eye.SIDE_NAMES).fillna(NO_SIDE)
    columns = {name: _column(each, own, analysis) for name, each in rows.groupby(sides)}
    _share_scales([view for column in columns.values() for view in column.views])
    page = render(
        "person.html",
        analysis=analysis,
        patient=patient,
        names=list(columns) if NO_SIDE in columns else list(eye.SIDE_NAMES.values()),
        columns=columns,
        title=title,
        model=title and analysis.case(rows.index[0]).model(title),
        eye_figure=eye.eye_figure,
        describe=describe,
        percentiles=[c.layers["percentile"].count() for c in columns.values() if len(c.layers)],
        known=pd.notna,
        MIN_HEALTHY=MIN_HEALTHY,
        SECTORS=SECTORS,
    )
    return PersonPage(rows.drop(columns="fold", errors="ignore"), page, cohort)


def _as_analysis(source: Scans | Analysis, patient: str | None, model: Any, name: str) -> Analysis:
    trained = {} if model is None or isinstance(model, str) else {name: model}
    if isinstance(source, Analysis):
        return Analysis(source.judged, [], trained=trained) if trained else source
    if isinstance(source, Cohort):
        methods = None if isinstance(model, str) else [] if trained else ["sas"]
        return Analysis(source, methods, trained=trained)
    if not len(scans := as_scans(source)):
        raise OnhError("there are no scans to make a page of")
    ids = scans.ids if scans.ids.is_unique else [f"{id} ({n})" for n, id in enumerate(scans.ids, 1)]
    table = pd.DataFrame({"patient": patient or scans.ids[0]}, ids)
    return Analysis(Cohort(table, scans, name=""), [], trained=trained)


def _patient(cohort: Cohort, name: str | None) -> str:
    patients = cohort.table["patient"]
    if name is None and patients.nunique() > 1:
        raise OnhError(f"say whose page to make, such as the patient {patients.iloc[0]!r}")
    name = patients.iloc[0] if name is None else str(name)
    if patients.eq(name).any():
        return name
    if name in patients.index:
        return str(patients[name])
    hint = nearest(name, patients.unique().tolist())
    raise OnhError(f"the cohort {cohort.name!r} has no patient {name!r}: {hint}")


def _usual_method(analysis: Analysis) -> str | None:
    with suppress(OnhError):
        return analysis.mapper
    return next(iter(analysis.models), None)


def _column(rows: pd.DataFrame, own: Analysis, analysis: Analysis) -> _Column:
    """Describe an eye by its latest scan that has a score. `own` holds this person alone."""
    scored = rows.dropna(subset="score")
    shown = (scored if len(scored) else rows).iloc[-1]
    id, person = str(shown.name), own.cohort
    measured = own.eyes.loc[id]
    reasons = [shown["reason"], *measured.filter(["reason", DOUBT]).dropna()]
    column, case = _Column(rows, shown, clauses(*reasons)), analysis.case(id)
    if isinstance(scan := attempt(person.scan, id), Outcome):
        return column
    column.parts[bscan.bscan_title(scan)] = _section(scan, 90), ""
    if scan.read_bscans and len(rows) == 1:
        column.parts[""] = _section(scan, 0), ""
    if pd.isna(measured.get(SIDE)):  # the gate has refused it, so it has no measures
        column.views = [eye.View("Depth", scan.eye, [eye.channel(scan)])]
        return column
    path = attempt(case.healthy_reference)
    column.views = _disc_views(scan, case.fit, None if isinstance(path, Outcome) else path)
    column.measures = measured.filter(SHOWN + OF_CUP * (measured["status"] == Status.OK)).dropna()
    if "bmo_area" in column.measures:
        column.measures = column.measures.drop("disc_area", errors="ignore")
    gaps = clauses(*measured.filter(["layer_reason"]).dropna())
    column.gaps = [each for each in gaps if each not in column.doubts]
    if scan.layers:
        column.layers, column.rim = _rim(person.select([id]), analysis.healthy(case.row["patient"]))
    if rows["date"].nunique() > 1:
        change = attempt(_change, person, id)
        column.parts["Change"] = (None, change.reason) if isinstance(change, Outcome) else change
    return column


def _disc_views(scan: Scan, fit: SurfaceFit, path: HealthyPath | None) -> list[eye.View]:
    """Give the depth with the fitted cup, beside the abnormality map or else the disc's picture."""
    part = cut_window(scan, rough_centre(scan), FIELD_MM, block=0)
    field = eye.field(*part.x_bounds, *part.y_bounds)
    ring = attempt(find_outline, scan)
    edge = eye.curve([] if isinstance(ring, Outcome) else ring, colour=bscan.OPENING, width=1.2)
    depth = style.MICRONS * (part.z - eye.value_range(part.z)[0])
    heights = eye.image(depth, part.x, part.y, key="Depth (µm)")
    heights["colorbar"]["tickformat"] = ".0f"
    at_half_depth = fit.model.cup_edge(fit.params) if fit.status == Status.OK else np.empty(0)
    cup = eye.curve(at_half_depth, colour="#ffffff", width=1.2)
    fitted = eye.View("Depth, and the fitted cup", scan.eye, [heights, edge, cup])
    if path is None:
        return [eye.View("The disc", scan.eye, [field, disc.disc_picture(scan), edge]), fitted]
    return [fitted, sas.map_view(path, scan.eye)]


def _share_scales(views: Sequence[eye.View]) -> None:
    """Give the images of one title the widest of their colour scales."""
    keyed = [(view.title, each) for view in views for each in view.traces if each.get("showscale")]
    for title, own in keyed:
        widest = max((each for name, each in keyed if name == title), key=itemgetter("zmax"))
        own |= {name: widest[name] for name in ("zmin", "zmax", "colorbar")}


def _rim(one: Cohort, healthy: NormativeData) -> tuple[pd.DataFrame, go.Figure | None]:
    """Place one scan's layers among healthy eyes, and draw its rim width against their limits."""
    values = rim_table(one).join(one.table.filter(["age"]).select_dtypes("number"))
    layers = values[list(LAYER_MEASURES)].iloc[0].to_frame("value")
    layers["percentile"] = healthy.percentiles(values.drop(columns=ROUND_RIM)).iloc[0]
    layers["grade"] = grades(layers[["percentile"]])
    if values["mrw"].isna().all():
        return layers, None
    limits = healthy.limits(values.filter([*ROUND_RIM, *COVARIATES])).reindex(columns=ROUND_RIM)
    known = limits if limits.notna().any(axis=None) else None
    return layers, _small(bscan.plot_rim(values[ROUND_RIM].iloc[0], known))


def _section(scan: Scan, degrees: float) -> go.Figure:
    figure = bscan.plot_bscan(scan, Cut.radial(scan, degrees), en_face=False)
    figure.layout.annotations = []
    if scan.read_bscans is None:  # a bare line need not keep its shape
        figure.layout.yaxis.scaleanchor = None
    return _small(figure).update_layout(showlegend=False)


def _change(person: Cohort, id: str) -> tuple[go.Figure | None, str]:
    found = FollowUp(person).change(id)
    if pd.isna(found.row["fastest_rate"]):
        return None, found.summary
    return eye.eye_figure([change.visit_view(found, 0), change.rate_view(found)]), found.summary


def _small(figure: go.Figure) -> go.Figure:
    return figure.update_layout(title_text="", height=PROFILE_HEIGHT, margin={"t": 50, "b": 50})
