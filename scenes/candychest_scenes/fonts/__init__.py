"""The shipped font, with Latin, Greek and Cyrillic. With it, stimuli have the same pixels in every lab."""

from pathlib import Path

DEFAULT_FONT_PATH = Path(__file__).with_name("NotoSans-Regular.ttf")
