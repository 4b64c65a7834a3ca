"""Tables of measures, a row a scan: of the surface model, the disc and OCT's layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.scans import LazyScans, ScanMeasure, Scans, as_scans
from onh_toolkit.disc.stereometry import PARAMETERS as STEREOMETRY
from onh_toolkit.disc.stereometry import DiscSurface
from onh_toolkit.errors import OnhError, attempt
from onh_toolkit.eye.finder import find_outline, outline_source
from onh_toolkit.eye.measures import GATE_PREFIX, OURS, Family, Measure, declare, declared
from onh_toolkit.eye.scan import Scan
from onh_toolkit.eye.status import OUTCOME_COLUMNS, SCORED, Cause, Outcome, Status
from onh_toolkit.eye.topography import CIRCLE, SECTORS
from onh_toolkit.gate.image import QUALITY
from onh_toolkit.oct.faults import volume_doubt
from onh_toolkit.oct.measures import LAYER_MEASURES, ROUND_RIM, SECTOR_SETS, layer_measures
from onh_toolkit.published import CUPLESS_FP
from onh_toolkit.surface.fit import as_model, fit_surface
from onh_toolkit.surface.models import SWINDALE, SurfaceModel
from onh_toolkit.surface.reference_grid import UNBLURRED, all_indices

MEASURES = SWINDALE.columns
WHOLE_DISC = (*STEREOMETRY, "relative_cup_radius")
SECTOR_STEEPNESS = [f"gr_{sector}" for sector in SECTORS]
SECTOR_STEREOMETRY = [f"{name}_{sector}" for name in STEREOMETRY for sector in SECTORS]
DISC_MEASURES = (*WHOLE_DISC, *SECTOR_STEREOMETRY, *SECTOR_STEEPNESS)
ABOUT = [*OUTCOME_COLUMNS, "modality", "pixel_mm"]


def measure(
    scans: Scans,
    progress: bool = True,
    *,
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
    standard_errors: bool = False,
) -> pd.DataFrame:
    """Fit a surface model to every scan, and compute the first paper's indices.

    Parameters
    ----------
    scans : Cohort or sequence of Scan
    progress : bool, default True
    model : "swindale", "oval" or SurfaceModel
    as_published : bool, default False
        Follow Swindale et al. (2000) exactly, as in `fit_surface`.
    standard_errors : bool, default False
        Add each parameter's standard error, as `r0_se` and so on. It takes far longer than the fit.

    Returns
    -------
    DataFrame
        A row a scan, by id: the model's parameters, f and the six indices (lengths in mm; NaN if
        the eye failed), status, reason, cause, modality and pixel_mm. `manual` marks a fit from a
        user's starting values, and `low_fp` the paper's proposed sign of a cupless disc, which
        changes no score. `mound` is the height of a raised disc with no cup. Scans with fine pixels
        also get four indices without our blur, such as `grT_unblurred`, on the paper's scale.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> scans = onh.load_cohort("demo").scans[:3]
    >>> measure(scans, model="oval")[["aspect", "grT", "status"]].shape
    (3, 3)
    """
    model = as_model(model)
    gate, fits = _tabulate(scans, [surface_measure(model, as_published, standard_errors)], progress)
    return _surface_table(gate, fits, model, standard_errors)


def measure_disc(
    scans: Scans, progress: bool = True, circle_mm: float | None = None, opening: bool = True
) -> pd.DataFrame:
    """Outline the disc in every scan, and measure it as the HRT does.

    Parameters
    ----------
    scans : Cohort or sequence of Scan
    progress : bool, default True
    circle_mm : float, optional
        The radius of a circle about mid-image to use in place of every outline.
    opening : bool, default True
        Take Bruch's membrane opening as the outline where a volume shows it, as in `find_outline`.

    Returns
    -------
    DataFrame
        A row a scan, by id: areas in mm², volumes in mm³ and depths in mm, of the whole disc and
        of each sector; status, reason, cause, modality, pixel_mm and `outline_from` (user,
        opening, image or circle). An eye with no usable outline has failed, but keeps its wall
        steepness by sector (`gr_TI` and so on), which needs only the surface fit. One whose fit
        failed lacks those and `relative_cup_radius`.

    Examples
    --------
    >>> import onh_toolkit as onh
    >>> measure_disc(onh.load_cohort("demo").scans[:3])[["disc_area", "rim_area_TI"]].shape
    (3, 2)
    """
    measures = [surface_measure(), disc_measure(circle_mm, opening)]
    return _disc_table(*_tabulate(scans, measures, progress))


def measure_layers(scans: Scans, progress: bool = True, *, sectors: str = "hrt") -> pd.DataFrame:
    """Measure the minimum rim width and the retina's layers in OCT scans.

    Parameters
    ----------
    scans : Cohort, Scan or sequence of Scan
    progress : bool
        Whether to show a progress bar.
    sectors : "hrt" or "garway-heath"
        The HRT's are 90° temporal and nasal, and four of 45°. Garway-Heath's are 90° temporal,
        110° nasal and four of 40°, turned by a scan's `fovea_angle` if it has one.

    Returns
    -------
    DataFrame
        A row a scan, by id. `mrw` is the minimum rim width, and `rnfl` and `retina` are
        thicknesses on the 3.5 mm circle: all in mm, whole and by sector (`mrw_T` ... `mrw_TI`).
        `bmo_area` is the opening's area in mm², and `quality` the scan's contrast over its noise
        in dB. An eye with no rim width has failed. Whatever else is missing, `reason` says why.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 81)
    >>> bm = np.where(np.hypot(x, x[:, None]) > 0.8, 0.7, np.nan)
    >>> lines = [[(-2, y), (2, y)] for y in x]
    >>> layers = {"ilm": np.full((81, 81), 0.4), "bm": bm}
    >>> scan = Scan.from_bscans(None, lines, 0.004, "OD", layers=layers)
    >>> measure_layers(scan)[["mrw", "retina", "bmo_area"]].round(1).to_numpy().tolist()
    [[0.3, 0.3, 2.0]]
    """
    if sectors not in SECTOR_SETS:
        raise OnhError(f"sectors is {sectors!r}, but must be {' or '.join(SECTOR_SETS)}")
    # The usual sectors share their cached results with the report's.
    measure = layer_measures if sectors == "hrt" else partial(layer_measures, sectors=sectors)
    return _layer_table(*_tabulate(scans, [measure], progress))


def rim_table(scans: Scans) -> pd.DataFrame:
    """Join `measure_layers` to the gate's readings, and to the rim width at each of `ROUND_RIM`."""
    gate, layers = _tabulate(scans, [layer_measures])
    table = _layer_table(gate, layers).astype(dict.fromkeys(OUTCOME_COLUMNS, str))
    # Of a rim that was measured, only a doubt of its opening is kept: the rest is of other layers.
    measured, doubted = table["status"] == Status.OK, table["cause"] == Cause.SEGMENTATION
    table.loc[measured, "reason"] = table["reason"].str.split("; ").str[0].where(doubted, "")
    table.loc[measured & ~doubted, "cause"] = ""
    return _in_order([table, layers.reindex(columns=ROUND_RIM), gate], [])


def shows_rim(scans: LazyScans) -> bool:
    """Say whether a sample of the scans has a rim width, as OCT does and a depth map does not."""
    return len(scans) > 0 and measure_layers(scans.sample(), progress=False)["mrw"].notna().any()


def feature_table(
    cohort: Cohort,
    features: Sequence[str],
    model: str | SurfaceModel = "swindale",
    as_published: bool = False,
    opening: bool = True,
) -> pd.DataFrame:
    """Join the cohort's table to the measures, if the features need any."""
    model, wanted = as_model(model), set(features)
    # A device's own thicknesses in the table are not measured again.
    layers = sorted(wanted & (set(LAYER_MEASURES) - set(cohort.table)))
    if not (cohort.has_images and (layers or wanted & {*model.columns, *MEASURES, *DISC_MEASURES})):
        return beside_users(cohort.table[[]], cohort.table)
    disc = bool(wanted & set(DISC_MEASURES))
    table = all_measures(cohort, model, as_published, disc, bool(layers), opening)
    return beside_users(table.reindex(columns=table.columns.union(layers, False)), cohort.table)


def all_measures(
    scans: Scans,
    model: SurfaceModel = SWINDALE,
    as_published: bool = False,
    disc: bool = True,
    layers: bool = True,
    opening: bool = True,
) -> pd.DataFrame:
    """Measure the surface, the disc and those layers that any scan shows, all in one pass.

    The outcome is the surface fit's: an eye with no outline only lacks the disc's measures.
    """
    gate, fits, *rest = _tabulate(scans, eye_measures(model, as_published, disc, layers, opening))
    table = surface = _surface_table(gate, fits, model)
    if disc:
        table = table.join(_disc_table(gate, *rest[:2])[list(DISC_MEASURES)])
    if layers:
        found = _layer_table(gate, rest[-1])
        if shown := [name for name in [*LAYER_MEASURES, "quality"] if found[name].count()]:
            table = table.join(found[shown]).assign(layer_reason=found["reason"])
    return declare(table, declared(surface).values())


def beside_users(measures: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Join our columns to the user's. One of theirs with a name of ours gets " (table)"."""
    if "disc_area" in table:  # the manual asks for it, as a covariate
        measures = measures.drop(columns="disc_area", errors="ignore")
    taken = {*measures, *OUTCOME_COLUMNS}
    clashes = [name for name in table if name in taken or str(name).startswith(GATE_PREFIX)]
    joined = measures.join(table.rename(columns={name: f"{name} (table)" for name in clashes}))
    return declare(joined, [*declared(table).values(), *declared(measures).values()])


def eye_measures(
    model: SurfaceModel, as_published: bool, disc: bool, layers: bool, opening: bool = True
) -> list[ScanMeasure]:
    """List the measures behind `all_measures`. The disc's need the usual fit."""
    measures = [surface_measure(model, as_published)]
    if disc:
        measures += [surface_measure(), disc_measure(None, opening)]
    return [*measures, layer_measures] if layers else measures


def surface_measure(
    model: SurfaceModel = SWINDALE, as_published: bool = False, standard_errors: bool = False
) -> ScanMeasure:
    return partial(_measure_surface, model, as_published, standard_errors)


def disc_measure(circle_mm: float | None = None, opening: bool = True) -> ScanMeasure:
    return partial(_measure_disc, circle_mm, opening)


def _measure_surface(
    model: SurfaceModel, as_published: bool, standard_errors: bool, scan: Scan
) -> dict[str, Any]:
    fit = fit_surface(scan, model=model, as_published=as_published)
    row = attempt(all_indices, scan, fit)
    if isinstance(row, Outcome):
        return row.row | {"manual": bool(scan.start)}
    if standard_errors:
        row |= {f"{name}_se": value for name, value in fit.standard_errors.items()}
    about = {"f": fit.f, "mound": fit.mound, "manual": bool(scan.start)}
    outcome = fit.outcome
    if (doubt := volume_doubt(scan)).reason and outcome.status in SCORED:
        outcome = Outcome(outcome.status, Outcome.joined(doubt.reason, outcome.reason), doubt.cause)
    return row | fit.params | about | outcome.row


def _measure_disc(circle_mm: float | None, opening: bool, scan: Scan) -> dict[str, Any]:
    if circle_mm is None:
        outline, origin = find_outline(scan, opening), outline_source(scan, opening)
    else:
        outline, origin = circle_mm * CIRCLE, "circle"
    return DiscSurface(scan, outline).parameters() | Outcome().row | {"outline_from": origin}


def _tabulate(
    scans: Scans, measures: list[ScanMeasure], progress: bool = True
) -> list[pd.DataFrame]:
    """Pass over the scans once, and tabulate the gate's readings and each measure."""
    scans = as_scans(scans)
    rows: list[list[dict[str, Any]]] = [[] for _ in range(len(measures) + 1)]
    for verdict, results in scans.records(*measures, progress=progress):
        for table, row in zip(rows, [verdict.readings, *results], strict=True):
            table.append(row.row if isinstance(row, Outcome) else row)
    return [pd.DataFrame(table, scans.ids) for table in rows]


def _surface_table(
    gate: pd.DataFrame, fits: pd.DataFrame, model: SurfaceModel, standard_errors: bool = False
) -> pd.DataFrame:
    errors = [f"{name}_se" for name in model.names if standard_errors]
    table = _in_order([fits, gate], [*model.columns, *errors, *ABOUT, "manual", "mound"])
    table = table.drop(columns=SECTOR_STEEPNESS, errors="ignore")
    table = table.assign(manual=table["manual"].eq(True), low_fp=table["fp"] < CUPLESS_FP)
    notes = [Measure(n, n, family=Family.BOOKKEEPING) for n in [*errors, *UNBLURRED]]
    own = [each for each in model.measures.values() if each != OURS.get(each.name)]
    return declare(table, [*notes, *own])


def _disc_table(gate: pd.DataFrame, fits: pd.DataFrame, discs: pd.DataFrame) -> pd.DataFrame:
    fits = fits.reindex(columns=["r0", "status", "mound", *SECTOR_STEEPNESS])
    cup_radius = fits.pop("r0").where(fits.pop("status") != Status.NO_CUP, 0)
    table = _in_order([discs, fits, gate], [*DISC_MEASURES, *ABOUT, "outline_from"])
    return table.assign(relative_cup_radius=cup_radius / np.sqrt(table["disc_area"] / np.pi))


def _layer_table(gate: pd.DataFrame, layers: pd.DataFrame) -> pd.DataFrame:
    numbers = [*LAYER_MEASURES, "quality"]
    columns = [*numbers, *OUTCOME_COLUMNS, "outline_from"]
    table = layers.assign(quality=gate.get(QUALITY)).reindex(columns=columns)
    return table.astype(dict.fromkeys(numbers, float))


def _in_order(tables: list[pd.DataFrame], first: list[str]) -> pd.DataFrame:
    """Put tables of the same rows side by side, with these columns first even if they are empty."""
    table = pd.concat(tables, axis=1)
    return table.reindex(columns=list(dict.fromkeys([*first, *table])))
