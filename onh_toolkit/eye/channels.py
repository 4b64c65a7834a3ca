"""The images that a scan can hold, each with its kind and unit."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """What a channel's values are. Methods and figures go by this, never by the name."""

    DEPTH = "depth"  # has an offset and a tilt, and grows with damage
    THICKNESS = "thickness"  # has neither, and shrinks with damage
    BRIGHTNESS = "brightness"  # has a gain


@dataclass(frozen=True)
class Channel:
    label: str
    kind: Kind

    @property
    def unit(self) -> str:
        return "" if self.kind is Kind.BRIGHTNESS else "mm"


CHANNELS = {
    "depth": Channel("Depth", Kind.DEPTH),
    "bm_depth": Channel("Depth behind Bruch's membrane opening", Kind.DEPTH),
    "thickness": Channel("Retinal thickness", Kind.THICKNESS),
    "rnfl": Channel("Nerve fibre layer thickness", Kind.THICKNESS),
    **{f"slab_{top}": Channel(f"Slab {top} µm deep", Kind.BRIGHTNESS) for top in range(0, 720, 90)},
}


def channel(name: str) -> Channel:
    """Look up the channel of this name. An image that a user adds is taken as brightness."""
    return CHANNELS.get(name, Channel(name.capitalize(), Kind.BRIGHTNESS))
