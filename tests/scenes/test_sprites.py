import csv
import io
import itertools
import runpy
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
import pygame
import pytest

import candychest_scenes
from candychest_game.images import decode_asset
from candychest_scenes.sprites import props
from candychest_scenes.sprites.characters import (
    SKELETONS,
    CharacterPose,
    Gesture,
    Mood,
    compute_hand_position,
    draw_character,
)
from candychest_scenes.sprites.primitives import create_sprite, rotate_point
from candychest_scenes.story.two_chests.stage_state import get_two_chest_preload_sprites

PACKAGE_DIRECTORY = Path(candychest_scenes.__file__).parent
BANK_DIRECTORY = PACKAGE_DIRECTORY / "recognition" / "bank"
CARD_IMAGE_NAMES = ("open", "locked", "say_open", "say_locked", "cooperator", "competitor")


def read_pixels(path):
    """Return an RGBA array of the SVG at `path`, rasterised as in the game."""
    image = pygame.image.load(io.BytesIO(path.read_bytes()), "image.svg")
    flat = np.frombuffer(pygame.image.tobytes(image, "RGBA"), np.uint8)
    return flat.reshape(image.get_height(), image.get_width(), 4)


def filter_by_asset_suffix(sprites, suffix):
    return [sprite for sprite in sprites if sprite.asset.endswith(f"{suffix}.svg")]


def generate_all_draw_lists():
    fractions = np.linspace(0, 1, 11).tolist()
    for name, mood, mouth_opening in itertools.product(SKELETONS, get_args(Mood), fractions):
        yield draw_character(name, 0, 0, time_s=0, pose=CharacterPose(mood, mouth_opening, gesture="point"))
    yield from (draw_character("narrator", 0, 0, time_s=tenth / 10) for tenth in range(50))
    yield from (props.draw_backdrop(kind) for kind in ("garden", "plain"))
    yield from (
        props.draw_chest(0, 0, lid_open=fraction, lock=fraction, candy=True) for fraction in fractions
    )
    yield from (
        props.draw_option_card(0, 0, image_name, area="option_left", hover=1)
        for image_name in CARD_IMAGE_NAMES
    )
    yield from (props.draw_bird(0, 0, time_s=0, variant=variant) for variant in (0, 1))
    yield from (draw_prop(0, 0) for draw_prop in (props.draw_perch, props.draw_hedge, props.draw_pointer))
    for draw_prop in (
        props.draw_pinwheel,
        props.draw_start_button,
        props.draw_practice_target,
        props.draw_calibration_target,
    ):
        yield draw_prop(0, 0, time_s=0)
    yield props.draw_alert() + props.draw_click_ripple(0, 0, 0)
    yield get_two_chest_preload_sprites()
    yield (
        props.draw_bowl(0, 0, candies=99)
        + props.draw_sparkle(0, 0, progress=0.5)
        + props.draw_pause_screen(0)
    )


def test_shipped_art_can_be_decoded():
    for path in (PACKAGE_DIRECTORY / "art").glob("*.svg"):
        assert max(decode_asset(path.name, path.read_bytes(), (16, 16)).size) >= 16


def test_sprites_use_exactly_the_shipped_art():
    used = {sprite.asset for draw_list in generate_all_draw_lists() for sprite in draw_list if sprite.asset}
    shipped = {f"art/{path.name}" for path in (PACKAGE_DIRECTORY / "art").glob("*.svg")}

    recognition_prefixes = ("art/answer_", "art/confidence_", "art/backdrop_test")
    assert used == {asset for asset in shipped if not asset.startswith(recognition_prefixes)}


@pytest.mark.parametrize(
    "path", sorted((PACKAGE_DIRECTORY / "art").glob("*.svg")), ids=lambda path: path.stem
)
def test_backdrops_are_opaque_and_other_art_is_neither_empty_nor_clipped(path):
    alpha = read_pixels(path)[..., 3]

    if path.stem.startswith("backdrop"):
        assert alpha.min() == 255
    else:
        assert alpha.max() > 0
        assert max(edge.max() for edge in (alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1])) < 255


@pytest.mark.parametrize(
    ("mirrored", "rotation_deg", "centre"),
    [(False, 0, (125, 244)), (True, 0, (75, 244)), (False, 90, (56, 225)), (True, 90, (56, 175))],
)
def test_create_sprite_mirrors_then_rotates_about_anchor(monkeypatch, mirrored, rotation_deg, centre):
    monkeypatch.setattr("candychest_scenes.sprites.primitives.read_view_box", lambda name: (-5, -6, 60, 100))

    sprite = create_sprite("any", 100, 200, rotation_deg=rotation_deg, mirrored=mirrored)

    assert (sprite.x, sprite.y) == pytest.approx(centre)


@pytest.mark.parametrize("name", SKELETONS)
@pytest.mark.parametrize("facing", [1, -1])
@pytest.mark.parametrize("gesture", get_args(Gesture))
def test_hand_position_is_on_rendered_hand(name, facing, gesture):
    pose = CharacterPose(facing=facing, gesture=gesture)
    arm = [
        sprite for sprite in draw_character(name, 500, 900, time_s=0, pose=pose) if "_arm" in sprite.asset
    ][-1]
    hand_x, hand_y = compute_hand_position(name, 500, 900, pose=pose)

    local_x, local_y = rotate_point(hand_x - arm.x, hand_y - arm.y, -arm.rotation_deg)
    colour = read_pixels(PACKAGE_DIRECTORY / arm.asset)[
        round(arm.height / 2 + local_y), round(arm.width / 2 + facing * local_x)
    ]
    skin_colour = read_pixels(PACKAGE_DIRECTORY / "art" / f"{name}_head.svg")[220, 150]
    assert colour.tolist() == skin_colour.tolist()


@pytest.mark.parametrize("facing", [1, -1])
@pytest.mark.parametrize("gaze_direction", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_pupils_follow_gaze_direction_for_either_facing(facing, gaze_direction):
    sprites = draw_character(
        "narrator", 0, 0, time_s=0, pose=CharacterPose(gaze_direction=gaze_direction, facing=facing)
    )
    (eyes,), (pupils,) = filter_by_asset_suffix(sprites, "eyes"), filter_by_asset_suffix(sprites, "pupils")

    assert np.sign(np.round([pupils.x - eyes.x, pupils.y - eyes.y], 6)).tolist() == list(gaze_direction)


@pytest.mark.parametrize("name", SKELETONS)
def test_character_blinks_with_constant_areas_and_sizes(name):
    pose = CharacterPose(gesture="wave", mouth_opening=0.5)
    frames = [draw_character(name, 400, 900, time_s=frame / 60, pose=pose) for frame in range(600)]
    areas = {sprite for frame in frames for sprite in frame if sprite.area}
    sizes = {
        (sprite.asset, sprite.width, sprite.height) for frame in frames for sprite in frame if sprite.asset
    }

    assert 0.01 < np.mean([bool(filter_by_asset_suffix(frame, "eyes_shut")) for frame in frames]) < 0.05
    assert sorted(sprite.area for sprite in areas) == [f"{name}_body", f"{name}_face"]
    assert len(sizes) == len({asset for asset, _, _ in sizes})


def test_visitors_have_equal_area_sizes():
    cooperator, competitor = (
        [sprite[1:5] for sprite in draw_character(name, 0, 0, time_s=0) if sprite.area]
        for name in ("cooperator", "competitor")
    )

    assert cooperator == competitor != []


@pytest.mark.parametrize("image_name", CARD_IMAGE_NAMES)
def test_option_card_has_only_its_own_area(image_name):
    card = props.draw_option_card(300, 400, image_name, area="option_left", hover=1)

    assert [(sprite.area, *sprite[1:5]) for sprite in card if sprite.area] == [
        ("option_left", 300, 400, props.CARD_SIZE, props.CARD_SIZE)
    ]


def test_closed_chest_has_no_candy_area():
    assert "candy" not in {sprite.area for sprite in props.draw_chest(0, 0, candy=True)}
    assert "candy" in {sprite.area for sprite in props.draw_chest(0, 0, candy=True, lid_open=1)}


def test_shipped_face_bank_matches_generator_and_is_balanced(tmp_path):
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "draw_face_bank.py"))["draw_bank"](tmp_path)
    items = list(csv.DictReader((BANK_DIRECTORY / "items.csv").read_text(encoding="utf-8").splitlines()))

    for path in tmp_path.iterdir():
        assert path.read_text(encoding="utf-8") == (BANK_DIRECTORY / path.name).read_text(encoding="utf-8")
    assert len({(BANK_DIRECTORY / item["file"]).read_bytes() for item in items}) == 126
    assert set(Counter((item["person"], item["emotion"]) for item in items).values()) == {3}
    assert all((PACKAGE_DIRECTORY / "art" / f"answer_{item['emotion']}.svg").is_file() for item in items)
