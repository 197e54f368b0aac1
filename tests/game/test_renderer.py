import io
import math
import struct
import zlib

import pygame
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from candychest_common.drawing import Sprite
from candychest_common.errors import InputError
from candychest_game import images
from candychest_game.renderer import BORDER_COLOUR, Renderer

SIZE_PX = (480, 270)
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def build_svg(body):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="100" height="100">{body}</svg>'.encode()


def encode_bitmap(image_format):
    image = Image.new("RGB", (40, 40), BLUE)
    image.paste(RED, (0, 0, 20, 40))
    image.save(file := io.BytesIO(), image_format)
    return file.getvalue()


ASSETS = {
    "background.svg": build_svg('<rect width="100" height="100" fill="#ffffff"/>'),
    "flag.svg": build_svg(
        '<rect width="100" height="100" fill="#0000ff"/><rect width="50" height="100" fill="red"/>'
    ),
    "flag.png": encode_bitmap("PNG"),
    "flag.jpg": encode_bitmap("JPEG"),
}
BACKGROUND = Sprite("background.svg", 960, 540, 1920, 1080)
FLAG = Sprite("flag.svg", 960, 540, 400, 400)


def render_sprites(sprites, size_px=SIZE_PX, assets=ASSETS):
    surface = pygame.Surface(size_px, 0, 32)
    Renderer(assets, size_px).draw(sprites, surface)
    return surface


def get_pixels(surface):
    return pygame.image.tobytes(surface, "RGB")


@pytest.mark.parametrize(
    ("changes", "point", "expected_colour"),
    [
        ({}, (215, 135), RED),
        ({}, (265, 135), BLUE),
        ({}, (185, 135), WHITE),
        ({"asset": "flag.png"}, (215, 135), RED),
        ({"asset": "flag.jpg"}, (265, 135), BLUE),
        ({"mirrored": True}, (215, 135), BLUE),
        ({"rotation_deg": 90}, (240, 110), RED),
        ({"rotation_deg": 90, "mirrored": True}, (240, 110), BLUE),
        ({"opacity": 0.5}, (215, 135), (255, 128, 128)),
        ({"width": 1200, "height": 1000, "opacity": 0.5}, (215, 135), (255, 128, 128)),
        ({"asset": ""}, (215, 135), WHITE),
    ],
)
def test_draw_applies_position_mirroring_rotation_and_opacity(changes, point, expected_colour):
    assert render_sprites([BACKGROUND, FLAG._replace(**changes)]).get_at(point)[:3] == pytest.approx(
        expected_colour, abs=8
    )


def test_draw_letterboxes_other_aspect_ratios():
    surface = render_sprites([BACKGROUND, FLAG._replace(y=0)], size_px=(480, 360))

    assert [surface.get_at((240, y))[:3] for y in (44, 316)] == [BORDER_COLOUR] * 2
    assert surface.get_at((20, 48))[:3] == WHITE


SPRITE_STRATEGY = st.builds(
    Sprite,
    st.sampled_from(["flag.svg", "flag.png"]),
    st.sampled_from([-50, 300, 333.3, 960, 1900]),
    st.sampled_from([10, 400.5, 540]),
    st.sampled_from([3, 200, 1000]),
    st.sampled_from([3, 200, 301]),
    st.sampled_from([0, 0, 17, -135]),
    st.sampled_from([1, 1, 0.4]),
    st.booleans(),
)


@given(st.lists(SPRITE_STRATEGY, min_size=2, max_size=5), st.data())
def test_update_matches_draw_after_any_frame_sequence(sprite_pool, data):
    renderer = Renderer(ASSETS, (480, 300))
    for _ in range(4):
        frame = [BACKGROUND, *data.draw(st.lists(st.sampled_from(sprite_pool), max_size=5))]

        assert get_pixels(renderer.update(frame)[0]) == get_pixels(render_sprites(frame, size_px=(480, 300)))


def test_cache_size_is_bounded_for_many_sprite_sizes():
    renderer, surface = Renderer(ASSETS, SIZE_PX), pygame.Surface(SIZE_PX, 0, 32)
    cached_bytes = []
    for step in range(600):
        renderer.draw([FLAG._replace(width=500 + 4 * (step % 90), height=800 + 4 * (step // 90))], surface)
        cached_bytes.append(renderer.cached_bytes)

    assert max(cached_bytes[300:]) < 1.02 * max(cached_bytes[:300])


@pytest.mark.parametrize("field", ["x", "y", "width", "height", "rotation_deg"])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e12])
def test_draw_skips_invalid_sprite(field, value):
    assert get_pixels(render_sprites([BACKGROUND, FLAG._replace(**{field: value})])) == get_pixels(
        render_sprites([BACKGROUND])
    )


@pytest.mark.parametrize(
    ("assets", "message"),
    [
        ({}, "is missing"),
        ({"flag.svg": b"not an image"}, "is damaged"),
    ],
)
def test_draw_error_names_invalid_asset(assets, message):
    with pytest.raises(InputError, match=f"flag.svg.*{message}"):
        render_sprites([FLAG], assets=assets)


@pytest.mark.parametrize("side_px", [2100, 10_000, 60_000])
@pytest.mark.filterwarnings("error")
def test_oversized_bitmap_is_rejected_before_decoding(side_px):
    header = b"IHDR" + struct.pack(">IIBBBBB", side_px, side_px, 8, 2, 0, 0, 0)
    png = ASSETS["flag.png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + ASSETS["flag.png"][33:]

    with pytest.raises(InputError, match="more than 4 megapixels"):
        render_sprites([FLAG._replace(asset="a.png")], assets={"a.png": png})


def test_draw_skips_sprites_beyond_overdraw_limit():
    huge = [BACKGROUND._replace(width=2800 - number, height=2800) for number in range(100)]

    assert render_sprites([*huge, FLAG]).get_at((215, 135))[:3] == WHITE


def test_decode_image_accepts_dashed_svg():
    dashed = build_svg('<path d="M0 50H100" stroke="red" stroke-width="100" stroke-dasharray="50"/>')
    image = images.decode_image("dashed.svg", dashed, (100, 100))

    assert [image.get_at((x, 50)) for x in (25, 75)] == [(*RED, 255), (0, 0, 0, 0)]


def test_stored_asset_decoder_limits_untrusted_svg_images(monkeypatch, caplog):
    monkeypatch.setattr(images, "MAX_SVG_CPU_S", 0.2)
    monkeypatch.setattr(images, "MAX_TOTAL_SVG_CPU_S", 0.2)
    slow_svg = build_svg('<rect width="99" height="99" opacity=".5"/>' * 11_000)
    decode_asset = images.StoredAssetDecoder({ASSETS["background.svg"]})
    surface = Renderer(ASSETS, SIZE_PX, decode_asset).update([BACKGROUND, FLAG])[0]
    assert get_pixels(surface) == get_pixels(render_sprites([BACKGROUND, FLAG]))

    for _ in range(2):
        with pytest.raises(InputError, match=r"slow\.svg is refused: .* limit of 0\.2 s of CPU time"):
            decode_asset("slow.svg", slow_svg, (640, 640))
    assert caplog.text.count("slow.svg") == 1
    with pytest.raises(InputError, match="the session's SVG images have used their limit"):
        decode_asset("flag.svg", ASSETS["flag.svg"], (64, 64))
    assert decode_asset("background.svg", ASSETS["background.svg"], (64, 64)).size == (64, 64)
