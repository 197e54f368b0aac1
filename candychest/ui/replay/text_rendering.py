"""Rendering of text in any writing system to pygame surfaces.

Qt is not used, so that a video can be exported on a server that lacks Qt's system libraries. The shipped font
has Latin, Greek and Cyrillic, and matplotlib's DejaVu Sans adds Arabic, Hebrew, Georgian and Armenian. Other
scripts, such as Chinese, Japanese and Korean, use an installed font.
"""

import logging
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import pygame

from candychest_scenes.fonts import DEFAULT_FONT_PATH

MAX_CHARACTERS = 2000
_HEBREW, _ARABIC = "\u0590-\u05ff\ufb1d-\ufb4f", "\u0600-\u06ff\u0750-\u077f\ufb50-\ufdff\ufe70-\ufefc"
_DEFAULT_FONT_RANGES = "\x00-\u052f\u1e00-\u2064"
# The runs that need another font. A named group is a right-to-left script, by its ISO 15924 code.
_FALLBACK_RUN_PATTERN = re.compile(
    f"(?P<Hebr>[{_HEBREW}]+(?:[ ,.!?]+[{_HEBREW}]+)*)|(?P<Arab>[{_ARABIC}]+(?:[ ,.!?]+[{_ARABIC}]+)*)"
    f"|[^{_DEFAULT_FONT_RANGES}{_HEBREW}{_ARABIC}]+"
)
# The file names of the sans-serif fonts of Linux, Windows and macOS, and of styles other than regular.
_SANS_SERIF_PATTERN = re.compile("sans|hei|gothic|goth|msyh|malgun|arial", re.IGNORECASE)
_STYLE_PATTERN = re.compile("bold|black|light|thin|italic|oblique|mono|bd\\.", re.IGNORECASE)


@lru_cache(maxsize=400)
def render_text(
    text: str, size_px: int, colour: str, *, bold: bool = False, width_px: int = 10_000
) -> pygame.Surface:
    """Render one line. Text wider than `width_px` is elided in the middle."""
    visible_text = text = _replace_unprintable(text)
    kept_count = len(text) // 2
    while kept_count and (text_width_px := _measure_width_px(visible_text, size_px, bold=bold)) > width_px:
        kept_count = min(kept_count - 1, int(kept_count * width_px / text_width_px))
        visible_text = f"{text[:kept_count]}…{text[len(text) - kept_count :]}"
    return _render_line(visible_text, size_px, colour, bold=bold)


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:MAX_CHARACTERS])


def _measure_width_px(line: str, size_px: int, *, bold: bool) -> int:
    return sum(font.size(run)[0] for font, run in _split_by_font(line, size_px, bold=bold))


def _render_line(line: str, size_px: int, colour: str, *, bold: bool) -> pygame.Surface:
    default_font = _load_font(DEFAULT_FONT_PATH, size_px, bold=bold)
    fragments, left_px = [], 0
    for font, run in _split_by_font(line, size_px, bold=bold):
        if font.size(run)[0]:  # pygame raises for zero-width text, such as a lone accent
            fragment = font.render(run, antialias=True, color=colour)
            fragments.append((fragment, (left_px, default_font.get_ascent() - font.get_ascent())))
            left_px += fragment.width
    surface = pygame.Surface((left_px, default_font.get_linesize()), pygame.SRCALPHA, 32)
    surface.blits(fragments)
    return surface


def _split_by_font(line: str, size_px: int, *, bold: bool) -> Iterator[tuple[pygame.Font, str]]:
    position, default_font = 0, _load_font(DEFAULT_FONT_PATH, size_px, bold=bold)
    for run in _FALLBACK_RUN_PATTERN.finditer(line):
        yield default_font, line[position : run.start()]
        yield _load_font(_find_font_path(run[0]), size_px, run.lastgroup, bold=bold), run[0]
        position = run.end()
    yield default_font, line[position:]


@lru_cache(maxsize=48)
def _load_font(path: Path, size_px: int, rtl_script: str | None = None, *, bold: bool) -> pygame.Font:
    pygame.font.init()
    font = pygame.Font(path, size_px)
    font.bold = bold
    if rtl_script:
        font.set_script(rtl_script)
        font.set_direction(pygame.DIRECTION_RTL)
    return font


@lru_cache(maxsize=1000)
def _find_font_path(text: str) -> Path:
    """Return the first font that has a glyph for each character of `text`, or else the default font."""
    from matplotlib.ft2font import FT2Font

    for path in _list_font_paths():
        try:
            font = FT2Font(str(path))
        except OSError, RuntimeError:
            continue
        if font.scalable and all(font.get_char_index(ord(character)) for character in text):
            return path
    logging.getLogger(__name__).warning(
        "No installed font has the characters of '%s', so they are drawn as boxes. "
        "On Debian and Ubuntu: sudo apt install fonts-noto-core fonts-noto-cjk",
        text,
    )
    return DEFAULT_FONT_PATH


def _list_font_paths() -> Iterator[Path]:
    from matplotlib import get_data_path

    yield DEFAULT_FONT_PATH
    yield Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    yield from _list_installed_font_paths()


@cache
def _list_installed_font_paths() -> list[Path]:
    """Return regular sans-serif fonts first. Last Resort is omitted, since its glyphs are placeholders."""
    from matplotlib.font_manager import findSystemFonts

    return sorted(
        (Path(name) for name in findSystemFonts() if "lastresort" not in name.lower()),
        key=lambda path: (
            not _SANS_SERIF_PATTERN.search(path.name),
            bool(_STYLE_PATTERN.search(path.name)),
            path,
        ),
    )
