"""Decoding of a stored session's images, of which only those identical to the shipped art are trusted."""

from functools import cache
from pathlib import Path

from candychest_game.images import StoredAssetDecoder
from candychest_scenes.stimuli.library import BACKGROUND_SVG


def create_stored_asset_decoder() -> StoredAssetDecoder:
    return StoredAssetDecoder(_read_shipped_art())


@cache
def _read_shipped_art() -> frozenset[bytes]:
    paths = Path(__file__).with_name("art").glob("*.svg")
    return frozenset([BACKGROUND_SVG, *(path.read_bytes() for path in paths)])
