"""Image decoding with resource limits, since sessions and item banks are untrusted input."""

import io
import logging
import warnings
from collections.abc import Callable, Container
from functools import partial

import pygame
from PIL import Image, ImageOps

from candychest_common.errors import InputError
from candychest_common.isolation import ResourceLimitError, ResourceLimits, call_with_limits

MAX_SVG_BYTES = 500_000
MAX_SVG_CPU_S = 3.0
MAX_TOTAL_SVG_CPU_S = 9.0  # for all untrusted SVG images of one session
MAX_SVG_MEMORY_BYTES = 1e9
MAX_PHOTO_PIXELS = 40_000_000
MAX_ASSET_PIXELS = 4_000_000  # a session's bitmaps are already downscaled

Size = tuple[int, int]


def decode_image(name: str, data: bytes, max_size_px: Size) -> pygame.Surface:
    """Decode a lab's image with premultiplied alpha, fitted within `max_size_px` at its aspect ratio."""
    return _decode_with_limits(name, data, max_size_px, _IsolatedRasteriser(), MAX_PHOTO_PIXELS)


def decode_asset(name: str, data: bytes, max_size_px: Size) -> pygame.Surface:
    """Decode a trusted asset like `decode_image`, but in this process, since a frame is waiting."""
    return _decode_with_limits(name, data, max_size_px, _rasterise_in_process, MAX_ASSET_PIXELS)


class StoredAssetDecoder:
    """Replaces `decode_asset` for the assets of one stored session. Only `trusted_data` skips the limits."""

    def __init__(self, trusted_data: Container[bytes]) -> None:
        self._trusted_data, self._rasterise = trusted_data, _IsolatedRasteriser()
        self._errors: dict[str, str] = {}  # by asset name, so that a refused asset is tried only once

    def __call__(self, name: str, data: bytes, max_size_px: Size) -> pygame.Surface:
        if data in self._trusted_data:
            return decode_asset(name, data, max_size_px)
        if name not in self._errors:
            try:
                return _decode_with_limits(name, data, max_size_px, self._rasterise, MAX_ASSET_PIXELS)
            except InputError as error:
                self._errors[name] = str(error)
                logging.getLogger(__name__).warning("%s It is left out.", error)
        raise InputError(self._errors[name])


def _decode_with_limits(
    name: str,
    data: bytes,
    max_size_px: Size,
    rasterise: Callable[[str, bytes, Size], pygame.Surface],
    max_pixels: int,
) -> pygame.Surface:
    try:
        if name.lower().endswith(".svg"):
            image = rasterise(name, data, max_size_px)
        else:
            image = _decode_bitmap(name, data, max_size_px, max_pixels)
    except pygame.error, OSError, ValueError, SyntaxError:
        raise InputError(f"Image {name} is damaged, or is not an SVG, PNG or JPEG file.") from None
    # The fast blitters need the source and the destination to have the same pixel format.
    converted = pygame.Surface(image.get_size(), pygame.SRCALPHA, 32)
    converted.blit(image, (0, 0), special_flags=pygame.BLEND_RGBA_ADD)
    return converted.premul_alpha()


def _rasterise_in_process(name: str, svg: bytes, max_size_px: Size) -> pygame.Surface:
    return pygame.image.load_sized_svg(io.BytesIO(svg), max_size_px)


class _IsolatedRasteriser:
    """Rasterises in a process with resource limits, since an SVG's source does not predict its cost."""

    def __init__(self) -> None:
        self._remaining_cpu_s = MAX_TOTAL_SVG_CPU_S

    def __call__(self, name: str, svg: bytes, max_size_px: Size) -> pygame.Surface:
        if len(svg) > MAX_SVG_BYTES:
            raise InputError(
                f"Image {name} is larger than the limit of {MAX_SVG_BYTES // 1000} kB; save it as PNG."
            )
        if self._remaining_cpu_s <= 0:
            raise InputError(
                f"Image {name} is not drawn: the session's SVG images have used their limit of "
                f"{MAX_TOTAL_SVG_CPU_S:g} s of CPU time."
            )
        limits = ResourceLimits(MAX_SVG_CPU_S, MAX_SVG_MEMORY_BYTES)
        cpu_s = MAX_SVG_CPU_S  # charged if the call fails
        try:
            (pixels, size_px), cpu_s = call_with_limits(partial(_render_svg_pixels, svg, max_size_px), limits)
        except ResourceLimitError as error:
            raise InputError(f"Image {name} is refused: drawing it {error}; save it as PNG.") from None
        finally:
            self._remaining_cpu_s -= cpu_s
        return pygame.image.frombytes(pixels, size_px, "RGBA")


def _render_svg_pixels(svg: bytes, max_size_px: Size) -> tuple[bytes, Size]:
    image = pygame.image.load_sized_svg(io.BytesIO(svg), max_size_px)
    return pygame.image.tobytes(image, "RGBA"), image.size


def _decode_bitmap(name: str, data: bytes, max_size_px: Size, max_pixels: int) -> pygame.Surface:
    size_error = InputError(f"Image {name} has more than {max_pixels // 10**6} megapixels; downscale it.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image_file = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
    except Image.DecompressionBombError:
        raise size_error from None
    with image_file as source:
        if source.width * source.height > max_pixels:
            raise size_error
        # A large JPEG decodes faster at a reduced size.
        source.draft(None, (max(max_size_px), max(max_size_px)))
        ImageOps.exif_transpose(source, in_place=True)
        image = source.convert("RGBA")
    image.thumbnail(max_size_px)
    return pygame.image.frombuffer(image.tobytes("raw", "BGRA"), image.size, "BGRA")  # SDL's channel order
