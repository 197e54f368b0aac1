from pathlib import Path

import matplotlib
import pygame
import pytest

from candychest.ui.replay import text_rendering
from candychest.ui.replay.text_rendering import render_text


def render_pixels(text):
    return pygame.image.tobytes(render_text(text, 20, "black"), "RGBA")


@pytest.fixture(autouse=True)
def installed_fonts(monkeypatch):
    paths = []
    monkeypatch.setattr(text_rendering, "_list_installed_font_paths", lambda: paths)
    text_rendering._find_font_path.cache_clear()
    render_text.cache_clear()
    return paths


@pytest.mark.parametrize("letters", ["éł", "жλ", "שם", "مس", "აბ"])
def test_a_writing_system_needs_no_installed_font(letters):
    assert len({*map(render_pixels, letters), render_pixels("\u1200")}) == 3  # Ethiopic has no glyphs


def test_other_characters_use_an_installed_font_or_are_reported(installed_fonts, tmp_path, caplog):
    (damaged_path := tmp_path / "a.ttf").write_text("not a font")
    installed_fonts += [damaged_path, Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf")]

    assert render_pixels("の") != render_pixels("\u1200")  # the only kana that STIX has
    assert [record.args for record in caplog.records] == [("\u1200",)]


@pytest.mark.parametrize("text", ["some words " * 20, "C:/" + "long" * 40, "害羞" * 40])
def test_long_text_is_elided_to_its_width(text):
    line = render_text(text, 16, "black", width_px=200)

    assert 150 < line.width <= 200


@pytest.mark.parametrize("text", ["", "\u0301", "\0\n", "\udcff", "😀", "高\u0301高"])
def test_unusual_characters_render(text):
    assert render_text(text, 16, "black").height > 0
