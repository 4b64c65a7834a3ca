"""A made-up nerve head whose layers are known exactly. It says nothing of accuracy on real eyes."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

import onh_toolkit as onh


@dataclass(frozen=True)
class Phantom:
    """Points are complex, in mm as the camera sees a right eye."""

    centre: complex = 0.15 - 0.1j
    radius: float = 0.85
    ovality: float = 1.1
    cup: float = 0.5
    cup_depth: float = 0.7
    fibres: float = 0.1
    outer: float = 0.2
    noise: float = 1.0

    def bm(self, points):
        return 0.95 + 0.05 * points.real - 0.012 * np.abs(points) ** 2

    def rnfl(self, points):
        """The layer's thickness: greatest above and below the disc."""
        offset = points - self.centre
        poles = np.sin(np.angle(offset)) ** 2
        return self.fibres * (0.6 + 0.8 * poles) * 1.75 / np.maximum(np.abs(offset), 1.2)

    def ilm(self, points):
        away = np.abs(points - self.centre)
        layer = self.fibres + (self.rnfl(points) - self.fibres) * np.minimum(away, 1)
        return (
            self.bm(points) - self.outer - layer + self.cup_depth * expit((self.cup - away) / 0.08)
        )

    def edge(self, rays):
        """The opening's distance from its centre along unit vectors."""
        return self.radius / np.sqrt(rays.real**2 * self.ovality + rays.imag**2 / self.ovality)

    def outside(self, points):
        offset = points - self.centre
        return np.abs(offset) > self.edge(np.exp(1j * np.angle(offset)))

    def rim_widths(self, rays):
        """By brute force."""
        ends = self.centre + rays * self.edge(rays)
        along = self.centre + rays[:, None] * np.linspace(0, 1.8, 2000)
        rise = self.ilm(along) - self.bm(ends)[:, None]
        return np.hypot(np.abs(along - ends[:, None]), rise).min(axis=1)

    def brightness(self, points, samples, shifts=0.0, seed=0):
        """(samples, *points.shape) over 2 mm, with each B-scan moved down by `shifts`."""
        z = (np.arange(samples)[:, None, None] * 2 / samples - shifts).astype("f4")
        ilm, bm = (surface(points).astype("f4") for surface in (self.ilm, self.bm))
        fibres = z < ilm + self.rnfl(points).astype("f4")
        tops = [z < bm + mm for mm in (-0.12, -0.07, -0.03, 0)]
        tail = 26 + 45 * np.exp(-np.maximum(z - bm, 0) / np.float32(0.2))
        retina = np.select([fibres, *tops], np.array([108, 75, 48, 68, 125], "f4"), tail)
        nerve = 26 + 70 * np.exp(-np.maximum(z - ilm, 0) / np.float32(0.45))
        mean = np.where(z < ilm, 26, np.where(self.outside(points), retina, nerve))
        speckle = np.random.default_rng(seed).standard_normal(mean.shape, "f4")
        return np.clip(mean + self.noise * speckle * (8 + 0.1 * mean), 0, 255).astype(np.uint8)

    def cube(self, samples=22, side=64, **options):
        x = (np.arange(side) - (side - 1) / 2) * 6 / side
        return self.brightness(x - 1j * x[:, None], samples, **options)

    def scan(self, samples=22, side=64):
        return onh.Scan.from_volume(
            self.cube(samples, side), (6 / side, 6 / side, 2 / samples), "OD"
        )

    @staticmethod
    def spokes(count=24):
        angle = np.arange(count) * np.pi / count
        return 2.2 * np.c_[np.cos(angle), np.sin(angle)][:, None] * [[-1], [1]]

    @staticmethod
    def raster(positions):
        return np.array([[(-2.2, y), (2.2, y)] for y in positions])

    @staticmethod
    def points(lines, width=160):
        return np.linspace(*(lines @ [1, 1j]).T, width, axis=1)

    def images(self, lines, samples=128, width=160, **options):
        return self.brightness(self.points(lines, width), samples, **options).transpose(1, 0, 2)


@pytest.fixture(scope="session")
def phantom():
    return Phantom()


@pytest.fixture(scope="session")
def radial_scan(real_data):
    folder = real_data / "devices" / "radial-scan"
    images = [np.array(Image.open(folder / f"OCT-0_{n}.png")) for n in range(27)]
    lines = []
    for place in json.loads((folder / "locations.json").read_text()):
        ends = [place.get(key, place.get("centre")) for key in ("start", "end")]
        lines.append([(end["x"], -end["y"]) for end in ends] - np.diag([place.get("radius", 0), 0]))
    return onh.Scan.from_bscans(images, 0.0057 * np.array(lines), 0.0038, "OD")
