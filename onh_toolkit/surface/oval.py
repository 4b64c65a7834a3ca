"""An oval, turned cup in a rim of converging nerve fibres, on a curved globe."""

import math

import numpy as np

from onh_toolkit.scan import Array
from onh_toolkit.surface.model import UNLIMITED, Parameter, Params, SurfaceModel

RIM_MM = 0.8  # about the disc's radius, inside which the fibres leave the eye
CORE_MM = 0.1  # within this of the centre, the wall's width stops depending on direction
FIBRES = ("fibres", "fibres_nasal", "fibres_superior", "fibres_poles", "fibres_oblique")
GLOBE = ("slant_nasal", "slant_superior", "globe_horizontal", "globe_vertical", "globe_oblique")


def oval_depth(p: Params, x: Array, y: Array) -> Array:
    """The depth in mm at `x`, `y` from the cup's centre."""
    across, along = _cup_axes(p, x, y)
    squared = x * x + y * y
    side = (p["wall_nasal"] * x + p["wall_superior"] * y) / np.sqrt(squared + CORE_MM**2)
    outside = (np.sqrt(across**2 + along**2) - p["cup_radius"]) / (p["wall_width"] * np.exp(side))
    cup = p["cup_depth"] / 2 * (1 - np.tanh(outside / 2))

    # Fibres keep their cross-section as they converge, so their layer thins as 1/r.
    r = np.sqrt(squared)
    harmonics = (squared, r * x, r * y, y * y - x * x, 2 * x * y)
    fibres = sum(p[name] * term for name, term in zip(FIBRES, harmonics, strict=True))
    globe = sum(
        p[name] * term for name, term in zip(GLOBE, (x, y, x * x, y * y, x * y), strict=True)
    )
    return cup - fibres / (r * squared + RIM_MM**3) + globe


def _cup_axes(p: Params, x: Array, y: Array) -> tuple[Array, Array]:
    """Positions across and along the cup, stretched so that it is round."""
    turn, stretch = math.radians(p["turn"]), math.sqrt(p["aspect"])
    cos, sin = math.cos(turn), math.sin(turn)
    return cos * stretch * x + sin * stretch * y, cos / stretch * y - sin / stretch * x


class Oval(SurfaceModel):
    """Adds exact derivatives, which make the fit several times faster."""

    def jacobian(self, params: Params, x: Array, y: Array) -> Array:
        p, rows = params, np.empty((len(self.names) + 1, len(x)), x.dtype)
        x, y = x - p["x0"], y - p["y0"]
        by_x0, by_y0, cup, by_radius, by_aspect, by_turn, by_width = rows[:7]
        by_side, fibres, globe = rows[7:9], rows[9:14], rows[14:19]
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

        r = np.sqrt(squared)
        thinning = -1 / (r * squared + RIM_MM**3)
        fibres[:] = squared, r * x, r * y, globe[3] - globe[2], 2 * globe[4]
        fibres *= thinning
        mean, nasal, superior, poles, oblique = amounts = [p[name] for name in FIBRES]
        a, b, c, d, e = curves = [p[name] for name in GLOBE]
        rim = np.array(amounts, x.dtype) @ fibres

        # Moving the centre is moving every point the other way.
        outwards = thinning * (2 * mean + (nasal * x + superior * y) / r + 3 * r * rim)
        outwards -= widening * side / (soft * soft)
        sideways, thin_r = widening / soft, thinning * r
        x_across, x_along = _cup_axes(p, 1.0, 0.0)
        y_across, y_along = _cup_axes(p, 0.0, 1.0)
        by_x0[:] = pull * (x_across * across + x_along * along) - p["wall_nasal"] * sideways
        by_x0 -= (outwards - 2 * poles * thinning + 2 * c) * x + (2 * oblique * thinning + e) * y
        by_x0 -= nasal * thin_r + a
        by_y0[:] = pull * (y_across * across + y_along * along) - p["wall_superior"] * sideways
        by_y0 -= (outwards + 2 * poles * thinning + 2 * d) * y + (2 * oblique * thinning + e) * x
        by_y0 -= superior * thin_r + b

        rows[-2] = 1
        rows[-1] = p["cup_depth"] * cup + rim + np.array(curves, x.dtype) @ globe + p["z0"]
        return rows

    def canonical(self, params: Params) -> dict[str, float]:
        """A quarter turn swaps height and width: the height is the axis nearer to the vertical."""
        quarters = round(params["turn"] / 90)
        aspect = 1 / params["aspect"] if quarters % 2 else params["aspect"]
        return {**params, "aspect": aspect, "turn": params["turn"] - 90 * quarters}

    def slider_range(self, name: str) -> tuple[float, float]:
        return (-45, 45) if name == "turn" else super().slider_range(name)


OVAL = Oval(
    "oval",
    oval_depth,
    [
        Parameter("cup_depth", "mm", (0.0, 2.5), "zm", "Cup depth"),
        Parameter("cup_radius", "mm", (0.05, 1.3), "r0", "Cup radius"),
        Parameter("aspect", "", (0.4, 2.5), 1.0, "Cup height over width"),
        Parameter("turn", "°", UNLIMITED, 0.0, "Cup turn, top to temporal"),
        Parameter("wall_width", "mm", (0.005, 0.4), "s", "Wall width"),
        Parameter("wall_nasal", "ln", (-1.5, 1.5), 0.0, "Wall widening, nasal"),
        Parameter("wall_superior", "ln", (-1.5, 1.5), 0.0, "Wall widening, superior"),
        Parameter("fibres", "mm²", UNLIMITED, 0.0, "Fibre cross-section per radian"),
        Parameter("fibres_nasal", "mm²", UNLIMITED, 0.0, "Fibre excess, nasal"),
        Parameter("fibres_superior", "mm²", UNLIMITED, 0.0, "Fibre excess, superior"),
        Parameter("fibres_poles", "mm²", UNLIMITED, 0.0, "Fibre excess, both poles"),
        Parameter("fibres_oblique", "mm²", UNLIMITED, 0.0, "Fibre excess, NS and TI"),
        Parameter("slant_nasal", "mm/mm", UNLIMITED, "a", "Nasotemporal slant"),
        Parameter("slant_superior", "mm/mm", UNLIMITED, "b", "Vertical slant"),
        Parameter("globe_horizontal", "1/mm", UNLIMITED, "c", "Globe curvature, horizontal"),
        Parameter("globe_vertical", "1/mm", UNLIMITED, "d", "Globe curvature, vertical"),
        Parameter("globe_oblique", "1/mm", UNLIMITED, 0.0, "Globe curvature, oblique"),
    ],
    no_cup={
        "cup_depth": 0.0,
        "cup_radius": 0.444,
        "aspect": 1.0,
        "turn": 0.0,
        "wall_width": 0.116,
        "wall_nasal": 0.0,
        "wall_superior": 0.0,
    },
    reach=2.5,
)
