"""Sprites for the individual SVGs in `art/`.

An SVG's `viewBox` is in stage units, and its origin is its anchor: its ground position or its pivot. An image
can therefore be redrawn at another size with no change to the code.
"""

import math
from functools import cache, lru_cache
from importlib.resources import files
from xml.etree import ElementTree

from candychest_common.drawing import Sprite


@cache
def read_view_box(name: str) -> tuple[float, ...]:
    """Return the left, top, width and height of the image `name`, relative to its anchor."""
    root = ElementTree.fromstring((files("candychest_scenes") / "art" / f"{name}.svg").read_bytes())
    return tuple(float(value) for value in root.attrib["viewBox"].split())


def rotate_point(x: float, y: float, rotation_deg: float) -> tuple[float, float]:
    """Rotate (`x`, `y`) clockwise about the origin, with the y axis pointing down."""
    cos, sin = math.cos(math.radians(rotation_deg)), math.sin(math.radians(rotation_deg))
    return x * cos - y * sin, x * sin + y * cos


@lru_cache(maxsize=1024)  # most sprites are the same as in the previous frame
def create_sprite(
    name: str,
    x: float,
    y: float,
    scale: float = 1.0,
    *,
    rotation_deg: float = 0.0,
    opacity: float = 1.0,
    mirrored: bool = False,
    area: str = "",
) -> Sprite:
    """Create a sprite of the image `name` anchored at (`x`, `y`), mirrored and then rotated about it."""
    left, top, width, height = (value * scale for value in read_view_box(name))
    rotation_deg = float(round(rotation_deg))  # quantised, so that rotated surfaces can be cached
    centre_x = left + width / 2
    offset_x, offset_y = rotate_point(-centre_x if mirrored else centre_x, top + height / 2, rotation_deg)
    return Sprite(
        f"art/{name}.svg", x + offset_x, y + offset_y, width, height, rotation_deg, opacity, mirrored, area
    )


def create_aoi_sprite(area: str, x: float, y: float, width: float, height: float) -> Sprite:
    """Create an invisible area of interest, which stays fixed while the images in it are animated."""
    return Sprite("", x, y, width, height, area=area)


def compute_sine_wave(time_s: float, period_s: float) -> float:
    return math.sin(math.tau * time_s / period_s)


def quantise_fraction(fraction: float, step_count: int) -> int:
    """Return the animation step, from 0 to `step_count`, nearest to `fraction` (0 to 1)."""
    return round(min(max(fraction, 0.0), 1.0) * step_count)
