"""One printable A4 page for a person: both eyes, and all their visits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from onh_toolkit.analysis.analysis import Analysis
from onh_toolkit.analysis.follow_up import FollowUp
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.errors import OnhError
from onh_toolkit.eye.scan import Scan
from onh_toolkit.io.output import write_atomically
from onh_toolkit.io.text import nearest
from onh_toolkit.oct.bscans import Cut
from onh_toolkit.plots import bscan, change, eye, reference, sas
from onh_toolkit.published import GRADES, GROUPS
from onh_toolkit.report.page import render
from onh_toolkit.report.result import framed
from onh_toolkit.report.text import SPELT_OUT

COMPANIONS = 60  # other scans that are scored too: a wrong setting shows only in a batch
PROFILE_HEIGHT = 200


@dataclass(frozen=True, eq=False, repr=False)
class PersonPage:
    """The result of `person_page`. It shows inline in a notebook.

    Attributes
    ----------
    scores : DataFrame
        A row for each of the person's scans, with the model's score table.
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
class _Eye:
    """A column of the page. Each part is a heading, with a figure, a sentence or both."""

    name: str
    scans: pd.DataFrame
    shown: pd.Series
    parts: list[tuple[str, go.Figure | None, str]] = field(default_factory=list)

    def add(self, heading: str, make: Callable[[], tuple[go.Figure | None, str]]) -> None:
        try:
            self.parts.append((heading, *make()))
        except OnhError as error:
            self.parts.append((heading, None, f"Not shown: {error}."))


def person_page(
    source: Cohort | Analysis, patient: str, model: Any = None, model_name: str = ""
) -> PersonPage:
    """Make one person's page: scores, maps, rim profiles, B-scans and any change.

    Parameters
    ----------
    source : Cohort or Analysis
    patient : str
        Or the id of one of their scans.
    model : classifier or str, optional
        With a cohort, a trained classifier. With an analysis, the title of one of its methods,
        whose fold never saw this person. By default SAS, cross-validated on the cohort.
    model_name : str, optional
        What to call a trained classifier, such as its file.

    Returns
    -------
    PersonPage

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> page = person_page(onh.load_cohort("demo"), "S002", onh.BayesClassifier.published())
    >>> "S002-OD" in page.scores.index
    True
    """
    if isinstance(source, Cohort) and (model is None or isinstance(model, str)):
        source = Analysis(source, None if model else ["sas"])
    cohort = source.judged if isinstance(source, Analysis) else source
    person = cohort.select(cohort.table["patient"] == _patient(cohort, str(patient)))
    if isinstance(source, Analysis):
        scores, trained, mapper, origin = _left_out(source, person, model)
    else:
        scores, origin = _scored(cohort, person, model, model_name)
        trained, mapper = model, model if model.maps_abnormality else None
    rows = person.table.reindex(columns=["eye", "date", "label"]).join(scores)
    with suppress(OnhError):  # dates that cannot be read stay in the table's order
        rows = rows.loc[person.visits.sort_values("date", kind="stable").index]
    sides = rows["eye"].map(eye.SIDE_NAMES).fillna("side not known")
    columns = [
        _eye(name, rows[sides == name], person, mapper)
        for name in [*eye.SIDE_NAMES.values(), "side not known"]
        if (sides == name).any()
    ]
    page = render(
        "person.html",
        cohort=cohort,
        patient=person.table["patient"].iloc[0],
        columns=columns,
        model=trained,
        method=SPELT_OUT.get(trained.title, trained.title),
        origin=origin,
        known=pd.notna,
        GRADES=GRADES,
        GROUPS=GROUPS,
    )
    return PersonPage(rows, page, cohort)


def _patient(cohort: Cohort, name: str) -> str:
    patients = cohort.table["patient"]
    if patients.eq(name).any():
        return name
    if name in patients.index:
        return str(patients[name])
    hint = nearest(name, patients.unique().tolist())
    raise OnhError(f"the cohort {cohort.name!r} has no patient {name!r}: {hint}")


def _left_out(
    analysis: Analysis, person: Cohort, title: str | None
) -> tuple[pd.DataFrame, Any, Any, str]:
    """The scores, the trained model, any that maps abnormality, and where they came from."""
    case, mapper = analysis.case(person.table.index[0]), None
    if title is not None and title not in analysis.models:
        raise OnhError(f"there is no method {title!r}: {nearest(title, analysis.models)}")
    with suppress(OnhError):
        mapper = case.model(analysis.mapper)
        title = title or analysis.mapper
    title = title or next(iter(analysis.models))
    scores = analysis.scores(title).loc[person.table.index]
    origin = f"trained on other people of the cohort {analysis.cohort.name}"
    if analysis.test is None:
        origin += (
            f" (fold {scores['fold'].iloc[0] + 1} of the cross-validation, seed {analysis.seed})"
        )
    return scores.drop(columns=["patient", "label", "fold"]), case.model(title), mapper, origin


def _scored(cohort: Cohort, person: Cohort, model: Any, name: str) -> tuple[pd.DataFrame, str]:
    own, others = person.table.index, cohort.table.index.drop(person.table.index)
    batch = cohort.select([*own, *others[:: len(others) // COMPANIONS + 1]])
    scores = model.score_table(model.inputs(batch)).set_axis(batch.table.index).loc[own]
    device = model.device_
    origin = f"from {name}" if name else "as given"
    if device.digests:
        origin += f", trained on {len(device.digests):,} scans"
    if device.modality and device.pixel_mm:
        origin += f" (modality {device.modality}, pixels of {1000 * device.pixel_mm:.0f} µm)"
    return scores.assign(trained_on=person.trained_on(device)), origin


def _eye(name: str, rows: pd.DataFrame, person: Cohort, mapper: Any) -> _Eye:
    """The figures are of the latest scan that has a score."""
    scored = rows.dropna(subset="score")
    column = _Eye(name, rows, (scored if len(scored) else rows).iloc[-1])
    if not person.has_images:
        return column
    try:
        scan = person.scan(str(column.shown.name))
    except OnhError:  # its row gives the reason
        return column
    try:
        if mapper is None:
            raise OnhError("only SAS gives a map and healthy limits")
        path = mapper.healthy_reference(scan)
    except OnhError as error:
        column.parts.append(("Topography", eye.plot_scan(scan), f"No abnormality map: {error}."))
        if scan.layers:
            column.add("Round the disc", lambda: (_small(bscan.plot_profiles(scan)), ""))
    else:
        depth = eye.image(path.eye.images["depth"], path.eye.x, path.eye.y, key="Depth (mm)")
        views = [eye.View("Topography", scan.eye, [depth]), sas.map_view(path, scan.eye)]
        column.parts.append(("", eye.eye_figure(views), ""))
        profile = _small(reference.plot_profile(path)).update_yaxes(title_text="Deeper (mm)")
        column.parts.append(("Rim profile against healthy limits", profile, ""))
    column.add(bscan.bscan_title(scan), lambda: (_section(scan), ""))
    if len(rows) > 1:
        column.add("Change", lambda: _change(person, scan.id))
    return column


def _section(scan: Scan) -> go.Figure:
    """From inferior to superior, where glaucoma thins the rim first."""
    figure = bscan.plot_bscan(scan, Cut.radial(scan, 90), en_face=False)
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
