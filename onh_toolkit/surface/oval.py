"""An oval, turned cup in a rim of converging nerve fibres, on a curved globe."""

import math
from typing import Any

import numpy as np

from onh_toolkit.eye.measures import LOWER
from onh_toolkit.eye.topography import CIRCLE, Array
from onh_toolkit.surface.model import Params
from onh_toolkit.surface.models import LIMITS, Parameter, SurfaceModel
from onh_toolkit.surface.solver import UNLIMITED
from onh_toolkit.surface.stages import NO_CUP

RIM_MM = 0.8  # about the disc's radius, inside which the fibres stop piling up
CORE_MM = 0.1  # within this of the centre, the wall's width stops depending on direction
FIBRES = ("fibres", "fibres_nasal", "fibres_superior", "fibres_poles", "fibres_oblique")
GLOBE = ("slant_nasal", "slant_superior", "globe_horizontal", "globe_vertical", "globe_oblique")
_FALLS = np.array([1, 2, 2, 3, 3], np.float32)  # the power of the thinning in each of FIBRES


def oval_depth(p: Params, x: Array, y: Array) -> Array:
    """Compute the depth in mm at `x`, `y` from the cup's centre."""
    across, along = _cup_axes(p, x, y)
    squared = x * x + y * y
    side = (p["wall_nasal"] * x + p["wall_superior"] * y) / np.sqrt(squared + CORE_MM**2)
    outside = (np.sqrt(across**2 + along**2) - p["cup_radius"]) / (p["wall_width"] * np.exp(side))
    cup = p["cup_depth"] / 2 * (1 - np.tanh(outside / 2))

    # Fibres keep their cross-section as they converge, so far from the disc they thin as 1/r.
    thinning = 1 / np.sqrt(np.sqrt(squared * squared + RIM_MM**4))
    cos, sin = x * thinning, y * thinning
    harmonics = (1, cos, sin, sin * sin - cos * cos, 2 * cos * sin)
    fibres = sum(p[name] * term for name, term in zip(FIBRES, harmonics, strict=True))
    powers = (x, y, x * x, y * y, x * y)
    globe = sum(p[name] * term for name, term in zip(GLOBE, powers, strict=True))
    # Inside the disc they turn into the nerve, and leave a hollow that is wider than the cup.
    hollow = p["disc_hollow"] * RIM_MM * thinning * (1 - squared * thinning**2)
    return cup + hollow - fibres * thinning + globe


def _cup_axes(p: Params, x: Any, y: Any) -> tuple[Any, Any]:
    """Convert to positions across and along the cup, stretched so that it is round."""
    turn, stretch = math.radians(p["turn"]), math.sqrt(p["aspect"])
    cos, sin = math.cos(turn), math.sin(turn)
    return cos * stretch * x + sin * stretch * y, cos / stretch * y - sin / stretch * x


class Oval(SurfaceModel):
    """Adds exact derivatives, which make the fit several times faster."""

    def jacobian(self, params: Params, x: Array, y: Array) -> Array:
        p, rows = params, np.empty((len(self.names) + 1, len(x)), x.dtype)
        x, y = x - p["x0"], y - p["y0"]
        by_x0, by_y0, cup, by_radius, by_aspect, by_turn, by_width = rows[:7]
        by_side, hollow, fibres, globe = rows[7:9], rows[9], rows[10:15], rows[15:20]
        globe[:] = x, y, x * x, y * y, x * y
        offsets, squared = globe[:2], globe[2] + globe[3] + 1e-12

        across, along = _cup_axes(p, x, y)
        radius = np.sqrt(across * across + along * along + 1e-12)
        soft = np.sqrt(squared + CORE_MM**2)
        direction = offsets / soft
        side = p["wall_nasal"] * direction[0] + p["wall_superior"] * direction[1]
        steepness = np.exp(-side) / p["wall_width"]
        outside = (radius - p["cup_radius"]) * steepness
        cup[:] = 0.5 - 0.5 * np.tanh(0.5 * outside)
        wall = p["cup_depth"] * cup * (1 - cup)
        by_radius[:] = wall * steepness
        widening, pull = wall * outside, by_radius / radius
        by_width[:], by_side[:] = widening / p["wall_width"], widening * direction
        by_aspect[:] = pull * (along * along - across * across) * (0.5 / p["aspect"])
        by_turn[:] = pull * across * along * math.radians(1 / p["aspect"] - p["aspect"])

        falloff = 1 / np.sqrt(squared * squared + RIM_MM**4)
        fibres[0] = -np.sqrt(falloff)
        fibres[1:3] = offsets * -falloff
        second = fibres[0] * falloff
        fibres[3:] = (globe[3] - globe[2]) * second, 2 * globe[4] * second
        outer = squared * falloff
        hollow[:] = RIM_MM * fibres[0] * (outer - 1)
        _, nasal, superior, poles, oblique = amounts = np.array([p[n] for n in FIBRES], x.dtype)
        a, b, c, d, e = curves = np.array([p[name] for name in GLOBE], x.dtype)

        # Moving the centre is moving every point the other way.
        inwards = (amounts * _FALLS) @ fibres * outer * falloff
        inwards += RIM_MM * p["disc_hollow"] * second * (3 * outer + 2) * (outer - 1)
        inwards += widening * side / (soft * soft)
        sideways = widening / soft
        polar, mixed = 2 * poles * second, 2 * oblique * second + e
        (x_across, x_along), (y_across, y_along) = _cup_axes(p, 1.0, 0.0), _cup_axes(p, 0.0, 1.0)
        by_x0[:] = pull * (x_across * across + x_along * along) - p["wall_nasal"] * sideways
        by_x0 += (inwards + polar - 2 * c) * x - mixed * y + nasal * falloff - a
        by_y0[:] = pull * (y_across * across + y_along * along) - p["wall_superior"] * sideways
        by_y0 += (inwards - polar - 2 * d) * y - mixed * x + superior * falloff - b

        rows[-2] = 1
        rows[-1] = p["cup_depth"] * cup + p["disc_hollow"] * hollow + p["z0"]
        rows[-1] += amounts @ fibres + curves @ globe
        return rows

    def cup_edge(self, params: Params) -> Array:
        radii = params["cup_radius"] / np.hypot(*_cup_axes(params, *CIRCLE.T))
        return radii[:, None] * CIRCLE + (params["x0"], params["y0"])

    def canonical(self, params: Params) -> dict[str, float]:
        """Turn by quarters until the cup's height is its axis nearer to the vertical."""
        quarters = round(params["turn"] / 90)
        aspect = 1 / params["aspect"] if quarters % 2 else params["aspect"]
        return {**params, "aspect": aspect, "turn": params["turn"] - 90 * quarters}

    def slider_range(self, name: str) -> tuple[float, float]:
        return (-45, 45) if name == "turn" else super().slider_range(name)


_PARAMETERS = [
    Parameter("cup_depth", "mm", LIMITS["zm"], "zm", "Cup depth"),
    Parameter("cup_radius", "mm", LIMITS["r0"], "r0", "Cup radius"),
    Parameter("aspect", "", (0.4, 2.5), 1.0, "Cup height over width"),
    Parameter("turn", "°", UNLIMITED, 0.0, "Cup turn, top to temporal"),
    Parameter("wall_width", "mm", LIMITS["s"], "s", "Wall width", LOWER),
    Parameter("wall_nasal", "ln", (-2.0, 2.0), 0.0, "Wall widening, nasal"),
    Parameter("wall_superior", "ln", (-2.0, 2.0), 0.0, "Wall widening, superior"),
    Parameter("disc_hollow", "mm", (0.0, 0.5), 0.0, "Hollow of the whole disc"),
    Parameter("fibres", "mm²", UNLIMITED, 0.0, "Fibre cross-section per radian", LOWER),
    Parameter("fibres_nasal", "mm²", UNLIMITED, 0.0, "Fibre excess, nasal", LOWER),
    Parameter("fibres_superior", "mm²", UNLIMITED, 0.0, "Fibre excess, superior"),
    Parameter("fibres_poles", "mm²", UNLIMITED, 0.0, "Fibre excess, both poles", LOWER),
    Parameter("fibres_oblique", "mm²", UNLIMITED, 0.0, "Fibre excess, NS and TI"),
    Parameter("slant_nasal", "mm/mm", UNLIMITED, "a", "Nasotemporal slant"),
    Parameter("slant_superior", "mm/mm", UNLIMITED, "b", "Vertical slant"),
    Parameter("globe_horizontal", "1/mm", UNLIMITED, "c", "Globe curvature, horizontal"),
    Parameter("globe_vertical", "1/mm", UNLIMITED, "d", "Globe curvature, vertical"),
    Parameter("globe_oblique", "1/mm", UNLIMITED, 0.0, "Globe curvature, oblique"),
]
_FEATURES = ("cup_radius", "cup_depth", *FIBRES[:2], "fibres_poles", "z500", "grT", "fR")
_NO_CUP = {"cup_radius": NO_CUP["r0"], "wall_width": NO_CUP["s"], "aspect": 1.0}
_NO_CUP |= dict.fromkeys(("cup_depth", "turn", "wall_nasal", "wall_superior", "disc_hollow"), 0.0)
OVAL = Oval("oval", oval_depth, _PARAMETERS, features=_FEATURES, no_cup=_NO_CUP, reach=2.5)
