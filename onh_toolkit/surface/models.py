"""Any surface model, given as a function and its parameters; and the paper's in that form."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import wrap_non_picklable_objects

from onh_toolkit.errors import OnhError
from onh_toolkit.eye.measures import HIGHER, OURS, Measure
from onh_toolkit.eye.topography import CIRCLE, Array
from onh_toolkit.surface import model as equation
from onh_toolkit.surface.bayes import FEATURES
from onh_toolkit.surface.indices import INDICES
from onh_toolkit.surface.solver import UNLIMITED

LIMITS = {"zm": (0.0, 2.5), "r0": (0.05, 1.3), "s": (0.005, 0.4)}  # mm; the paper has none


class Parameter(NamedTuple):
    """One free number of a `SurfaceModel`. A plain tuple in this order will do.

    Parameters
    ----------
    name : str
        Its key in `fit.params` and its column in `measure`.
    unit : str
        Such as "mm", or "" for a ratio.
    limits : (float, float)
        The least and the greatest value that a fit may give it. Either may be infinite.
    start : float or str
        Where the fit starts: a value, or the name of one of the paper's parameters, such as "r0",
        to start from what the paper's model found in the same eye.
    label : str, optional
        What figures and panels call it.
    direction : {1, -1}, optional
        -1 if it is expected to be lower in glaucoma, which sets the sense of its ROC curve.
    """

    name: str
    unit: str
    limits: tuple[float, float]
    start: float | str
    label: str = ""
    direction: int = HIGHER


class SurfaceModel:
    """A surface to fit to the optic nerve head, given as one function and its parameters.

    Every model also gets the cup's centre `x0`, `y0` and a depth offset `z0`, so the function
    describes a shape alone. No derivatives are needed.

    Parameters
    ----------
    name : str
        What tables and figures call the model.
    depth : callable
        ``depth(p, x, y)`` gives the depth in mm, positive into the eye. `p` holds the parameters
        by name. `x` (nasal) and `y` (superior) are arrays of one shape, in mm from the centre.
    parameters : sequence of Parameter or of tuples (name, unit, limits, start)
    features : sequence of str, optional
        The Bayes classifier's default features: by default, `parameters` and z500, grT and fR.
    no_cup : mapping of str to float, optional
        Values to hold in an eye that has no cup, where the image cannot determine them.
    reach : float, optional
        The radius in mm out to which the model holds. The retina between the paper's window and
        this radius then joins the fit, with less weight. By default only the window is fitted.

    Examples
    --------
    >>> def bell(p, x, y):
    ...     return p["height"] * np.exp(-(x**2 + y**2) / p["width"] ** 2) + p["slant"] * x
    >>> model = SurfaceModel(
    ...     "bell",
    ...     bell,
    ...     [("height", "mm", (0, 2), "zm"), ("width", "mm", (0.1, 2), 0.5),
    ...      ("slant", "mm/mm", (-1, 1), 0)],
    ... )
    >>> model.names
    ('x0', 'y0', 'height', 'width', 'slant', 'z0')
    """

    is_papers = False

    def __init__(
        self,
        name: str,
        depth: Callable[[equation.Params, Array, Array], Array],
        parameters: Iterable[Parameter | tuple[Any, ...]],
        *,
        features: Sequence[str] | None = None,
        no_cup: equation.Params | None = None,
        reach: float = 0.0,
    ) -> None:
        own = [_checked(parameter) for parameter in parameters]
        self.name, self.depth, self.reach, self.no_cup = name, depth, reach, dict(no_cup or {})
        self.parameters = (_X0, _Y0, *own, _Z0)
        self.names = tuple(parameter.name for parameter in self.parameters)
        self.columns = (*self.names, "f", *INDICES)
        self.features = tuple(features or (*self.names[2:-1], "z500", "grT", "fR"))
        taken = [*self.names, *_TABLE_COLUMNS, *(OURS.keys() - set(equation.PARAMETERS))]
        if repeated := [name for name in self.names if taken.count(name) > 1]:
            raise OnhError(
                f"the name {repeated[0]!r} is taken: names must differ from one another, from x0, "
                "y0 and z0, which every model has, and from the toolkit's other measures"
            )
        if unknown := set(self.no_cup) - set(self.names):
            raise OnhError(f"no_cup holds {', '.join(sorted(unknown))}, which is no parameter")
        self._check_depth()

    @property
    def measures(self) -> dict[str, Measure]:
        """What each parameter means, for tables and figures."""
        measures = {}
        for name, unit, _, _, label, direction in self.parameters:
            own = Measure(name, label or name, unit, direction)
            measures[name] = own if label else OURS.get(name, own)
        return measures

    @property
    def typical(self) -> dict[str, float]:
        """The starting values for the paper's mean normal eye."""
        return self.start_from(equation.mean_params("normal"))

    def start_from(self, paper: equation.Params) -> dict[str, float]:
        """Give the starting values for an eye, from the paper's parameters for it."""
        starts = {
            each.name: paper[each.start] if isinstance(each.start, str) else each.start
            for each in self.parameters
        }
        return {p.name: float(np.clip(starts[p.name], *p.limits)) for p in self.parameters}

    def surface(self, params: equation.Params, x: Array, y: Array) -> Array:
        """Compute the depth in mm, (rows, columns), at the columns `x` and the rows `y`."""
        return self.at(params, *np.meshgrid(x, y))

    def at(self, params: equation.Params, x: Array, y: Array) -> Array:
        """Compute the depth in mm at the points `x`, `y`, which have one shape."""
        return self.depth(params, x - params["x0"], y - params["y0"]) + params["z0"]

    def jacobian(self, params: equation.Params, x: Array, y: Array) -> Array:
        """Stack the depth's derivative by each parameter, and then the depth itself."""
        x, y = x.astype(float), y.astype(float)
        depth = self.at(params, x, y)
        rows = []
        for name, _, (_, high), *_ in self.parameters:
            step = 1e-7 * max(abs(params[name]), 0.1)
            if params[name] + step > high:  # the function need not be defined past a limit
                step = -step
            rows.append((self.at({**params, name: params[name] + step}, x, y) - depth) / step)
        return np.array([*rows, depth])

    def cup_edge(self, params: equation.Params) -> Array:
        """Give (n, 2) points where the cup has half its depth; none if the model does not say."""
        return np.empty((0, 2))

    def canonical(self, params: equation.Params) -> dict[str, float]:
        """Choose the parameters to report, where several sets give the same surface."""
        return dict(params)

    def slider_range(self, name: str) -> tuple[float, float]:
        """Give a parameter's limits or, where it has none, a span about its typical value."""
        low, high = self.parameters[self.names.index(name)].limits
        typical = self.typical[name]
        span = max(abs(typical), 0.5)
        return (
            low if np.isfinite(low) else round(typical - span, 1),
            high if np.isfinite(high) else round(typical + span, 1),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Wrap the depth function, since pickle alone cannot take one from a notebook."""
        return vars(self) | {"depth": wrap_non_picklable_objects(self.depth, keep_wrapper=False)}

    def __repr__(self) -> str:
        return f"SurfaceModel({self.name!r}, {len(self.names)} parameters)"

    def cache_key(self) -> tuple[Any, ...]:
        """List the model's definition, and some depths in case what it calls is redefined."""
        code = getattr(self.depth, "__code__", None)
        constants = [c for c in getattr(code, "co_consts", ()) if isinstance(c, int | float)]
        low, high = np.array([self.slider_range(name) for name in self.names]).T
        trials = np.random.default_rng(0).uniform(low, high, (4, len(low))).tolist()
        named = [self.typical, *(dict(zip(self.names, each, strict=True)) for each in trials)]
        with np.errstate(all="ignore"):
            depths = [self.at(params, *_TRIAL_POINTS) for params in named]
        settings = self.name, self.parameters, self.features, self.no_cup, self.reach
        return *settings, repr(getattr(code, "co_code", "")), constants, depths

    def _check_depth(self) -> None:
        x, y = np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 3))
        try:
            depth = self.depth(self.typical, x, y)
        except KeyError as error:
            raise OnhError(f"the depth function uses {error}, which is no parameter") from error
        if np.shape(depth) != x.shape or not np.isfinite(depth).all():
            raise OnhError(
                "at the starting values, the depth function must give one finite depth for each "
                "point (x, y), including the centre (0, 0)"
            )


class Swindale(SurfaceModel):
    """The paper's model, with its exact derivatives."""

    is_papers = True

    surface, jacobian = staticmethod(equation.model_surface), staticmethod(equation.derivatives)

    def cup_edge(self, params: equation.Params) -> Array:
        return params["r0"] * CIRCLE + (params["x0"], params["y0"])


def _checked(values: Parameter | tuple[Any, ...]) -> Parameter:
    try:
        parameter = Parameter(*values)
        low, high = map(float, parameter.limits)
    except (TypeError, ValueError) as error:
        raise OnhError(f"a parameter is (name, unit, (low, high), start), not {values}") from error
    name, start = parameter.name, parameter.start
    if not low <= high:
        raise OnhError(f"the limits of {name} must be (low, high), not {parameter.limits}")
    if isinstance(start, str):
        if start not in equation.PARAMETERS:
            raise OnhError(
                f"{name} starts from {start!r}, which is none of {', '.join(equation.PARAMETERS)}"
            )
    elif not low <= start <= high:
        raise OnhError(f"{name} starts at {start}, outside its limits of {low:g} and {high:g}")
    return parameter._replace(limits=(low, high))


_TRIAL_POINTS = np.random.default_rng(0).normal(size=(2, 256)) * np.linspace(0, 2, 256)
_TABLE_COLUMNS = ("id", "patient", "eye", "label", "status", "reason", "cause", "modality", "mound")
_PAPERS = [Parameter(n, OURS[n].unit, LIMITS.get(n, UNLIMITED), n) for n in equation.PARAMETERS]
_X0, _Y0, *_SHAPE, _Z0 = _PAPERS
SWINDALE = Swindale("swindale", equation.cup_in_background, _SHAPE, features=FEATURES)
