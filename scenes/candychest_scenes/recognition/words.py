"""The texts shown to adults. They are rendered to images, since draw lists have no text primitive."""

import io
import unicodedata
from pathlib import Path
from typing import Annotated

from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from candychest_common.errors import InputError, format_list
from candychest_common.files import validate_input_file
from candychest_common.yaml_files import YamlModel, read_yaml
from candychest_scenes.fonts import DEFAULT_FONT_PATH
from candychest_scenes.recognition import layout

TEXT_COLOUR = "#33292b"
MIN_FONT_SIZE = 22  # in stage units
PX_PER_STAGE_UNIT = 1.5
MAX_FONT_BYTES = 50_000_000

Text = Annotated[str, Field(pattern=r"\S", max_length=1500)]


class RecognitionTexts(YamlModel):
    font: str | None = None  # a TrueType or OpenType file, relative to the words file
    happy: Text = "Happy"
    sad: Text = "Sad"
    angry: Text = "Angry"
    surprised: Text = "Surprised"
    scared: Text = "Scared"
    disgusted: Text = "Disgusted"
    neutral: Text = "Calm"
    unknown: Text = "I don’t know"
    question: Text = "How does this person feel?"
    instructions: Text = (
        "You will see one face at a time.\n"
        "Click the word that best says how that person feels, as quickly and as accurately as you can.\n"
        "Move the pointer back to the star to see the next face.\n"
        "You will not be told whether an answer is right."
    )
    practice: Text = "First, a few faces for practice."
    begin: Text = "Now comes the test."
    confidence: Text = "How sure are you of your answer?"
    not_sure: Text = "Not at all sure"
    very_sure: Text = "Completely sure"
    rest: Text = "Time for a short rest."
    go_on: Text = "Go on"
    goodbye: Text = "That was the last face. Thank you."


def load_texts(path: Path | None) -> RecognitionTexts:
    """Return the English texts, with those in the YAML file at `path` overriding them."""
    return read_yaml(path, RecognitionTexts) if path else RecognitionTexts()


def render_text_images(words: RecognitionTexts, *, base_directory: Path) -> dict[str, bytes]:
    """Return each text as a PNG that fits its text box, keyed by asset name."""
    path = validate_input_file(base_directory / words.font, max_bytes=MAX_FONT_BYTES) if words.font else None
    data = (path or DEFAULT_FONT_PATH).read_bytes()
    try:
        font = ImageFont.truetype(io.BytesIO(data), 24)
    except OSError:
        raise InputError(
            f"{path} has no TrueType or OpenType font; correct 'font' in the words file."
        ) from None
    texts = words.model_dump(exclude={"font"}) | {str(tick): str(tick) for tick in layout.SCALE_TICKS}
    missing_glyph = bytes(font.getmask("\U0010ffff"))
    characters = sorted(set("".join("".join(texts.values()).split())))
    if unsupported := [
        character
        for character in characters
        if any(missing_glyph) and bytes(font.getmask(character)) == missing_glyph
    ]:
        raise InputError(
            f"The font lacks the letters {format_list(unsupported)}; set 'font' in the words file."
        )
    if font.layout_engine != ImageFont.Layout.RAQM and (
        needing_shaping := list(filter(_needs_shaping, characters))
    ):
        raise InputError(
            f"Letters such as {needing_shaping[0]} need bidirectional or complex text layout; "
            "install the FriBiDi library, which Pillow uses for that."
        )
    return {layout.get_text_asset_name(name): _render_text(name, text, font) for name, text in texts.items()}


def _needs_shaping(character: str) -> bool:
    """Return whether `character` is right-to-left, or an Indic combining mark that may be reordered."""
    return unicodedata.bidirectional(character) in ("R", "AL") or unicodedata.category(character) == "Mc"


def _render_text(name: str, text: str, font: ImageFont.FreeTypeFont) -> bytes:
    """Render `text` at the largest font size that fits the text box `name`."""
    box = layout.get_text_box(name)
    image = Image.new("LA", (round(box.width * PX_PER_STAGE_UNIT), round(box.height * PX_PER_STAGE_UNIT)))
    draw = ImageDraw.Draw(image)
    for font_size in range(box.max_font_size, MIN_FONT_SIZE - 1, -2):
        font = font.font_variant(size=font_size * PX_PER_STAGE_UNIT)
        lines = "\n".join(_wrap_text(paragraph, font, image.width) for paragraph in text.strip().splitlines())
        left, top, right, bottom = draw.multiline_textbbox((0, 0), lines, font, spacing=font_size * 0.7)
        if right - left <= image.width and bottom - top <= image.height - 8:
            centre = (image.width / 2, image.height / 2)
            draw.multiline_text(
                centre, lines, TEXT_COLOUR, font, anchor="mm", spacing=font_size * 0.7, align="center"
            )
            image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
            return buffer.getvalue()
    raise InputError(f"The text for '{name}' is too long for its box; shorten it, or add line breaks.")


def _wrap_text(paragraph: str, font: ImageFont.FreeTypeFont, width_px: int) -> str:
    lines: list[str] = []
    for word in paragraph.split():
        if lines and font.getlength(f"{lines[-1]} {word}") <= width_px - 8:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return "\n".join(lines)
