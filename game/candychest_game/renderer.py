"""The draw list renderer, shared by the game, the console's mirror, gaze maps and replay."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pygame

from candychest_common.drawing import Sprite
from candychest_common.errors import InputError
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH, Screen
from candychest_game.images import Size, decode_asset
from candychest_game.stimulus_decoder import STIMULUS_PREFIX, StimulusDecoder

BORDER_COLOUR = (58, 48, 56)  # of the letterbox bars
MAX_SPRITES = 300
MAX_OVERDRAW = 12  # in stage areas per frame; all of a frame's surfaces are in memory at once
MAX_SPRITE_SIZE = 1.5 * STAGE_WIDTH
# A larger sprite is decoded at its exact size. A smaller one is downscaled from the next power of two,
# so that an animated size does not cause repeated decoding.
LARGE_SPRITE_SIZE = 900.0
ROTATION_STEP_DEG = 0.5
OPACITY_STEPS = 32


class _SurfaceKey(NamedTuple):
    """The parameters that determine a sprite's pixels."""

    asset: str
    width_px: int
    height_px: int
    mirrored: bool = False
    rotation_deg: float = 0.0
    opacity_step: int = OPACITY_STEPS


class _PositionedSprite(NamedTuple):
    key: _SurfaceKey
    x_px: int
    y_px: int

    def compute_bounds(self) -> pygame.Rect:
        """Return a padded axis-aligned bounding box of the rotated sprite."""
        angle = math.radians(self.key.rotation_deg)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        width = int(self.key.width_px * cos + self.key.height_px * sin) + 10
        height = int(self.key.width_px * sin + self.key.height_px * cos) + 10
        return pygame.Rect(self.x_px - width // 2, self.y_px - height // 2, width, height)


class _SurfaceCache:
    """A least-recently-used cache of surfaces, limited to `capacity_px` pixels."""

    def __init__(self, capacity_px: float) -> None:
        self._capacity_px = capacity_px
        self._surfaces: OrderedDict[Hashable, pygame.Surface] = OrderedDict()
        self.used_px = 0

    def get_or_create(self, key: Hashable, factory: Callable[[], pygame.Surface]) -> pygame.Surface:
        if key in self._surfaces:
            self._surfaces.move_to_end(key)
            return self._surfaces[key]
        surface = self._surfaces[key] = factory()
        self.used_px += _compute_cost_px(surface)
        while self.used_px > self._capacity_px:
            self.used_px -= _compute_cost_px(self._surfaces.popitem(last=False)[1])
        return surface


def _compute_cost_px(surface: pygame.Surface) -> int:
    return surface.width * surface.height + 200  # plus a fixed overhead per surface


class Renderer:
    """Draws the stage, scaled to fit `size_px` and centred. Equal draw lists give equal pixels.

    Invalid sprites (non-finite, over `MAX_SPRITE_SIZE`, or beyond `MAX_SPRITES` or `MAX_OVERDRAW`) are
    skipped. A missing or damaged asset raises `InputError`. A stimulus with opacity 0 is prefetched.
    The assets of a stored session are untrusted, and need a `StoredAssetDecoder` as `decode_asset`.
    """

    def __init__(
        self,
        assets: Mapping[str, bytes],
        size_px: tuple[int, int],
        decode_asset: Callable[[str, bytes, Size], pygame.Surface] = decode_asset,
    ) -> None:
        self.size_px = size_px
        self._assets, self._decode_asset = assets, decode_asset
        screen = Screen(width_px=size_px[0], height_px=size_px[1])
        self._scale = screen.px_per_stage_unit
        self._left_px, self._top_px = screen.stage_to_px(0.0, 0.0)
        self._stage_rect = pygame.Rect(
            round(self._left_px),
            round(self._top_px),
            round(STAGE_WIDTH * self._scale),
            round(STAGE_HEIGHT * self._scale),
        )
        self._stage_area_px = max(self._stage_rect.width * self._stage_rect.height, 500_000)
        self._decoded_cache = _SurfaceCache(16 * self._stage_area_px)
        self._transformed_cache = _SurfaceCache(10 * self._stage_area_px)
        self._stimulus_decoder = StimulusDecoder(assets, _scale_surface)
        self._canvas_sprites: list[_PositionedSprite] | None = None
        self._canvas: pygame.Surface | None = None

    @property
    def cached_bytes(self) -> int:
        return 4 * (self._decoded_cache.used_px + self._transformed_cache.used_px)

    def preload_sprites(self, sprites: Iterable[Sprite]) -> None:
        """Decode and cache the assets of `sprites`, so that no frame is delayed by decoding."""
        for sprite in sprites:
            if positioned := self._position_sprite(sprite):
                self._get_decoded_surface(positioned.key)

    def draw(self, sprites: Sequence[Sprite], surface: pygame.Surface) -> None:
        """Repaint all of `surface`, which is 32-bit and of `size_px`."""
        self._paint_region(self._position_sprites(sprites), surface, surface.get_rect())

    def update(self, sprites: Sequence[Sprite]) -> tuple[pygame.Surface, list[pygame.Rect]]:
        """Repaint only the changed regions, and return the internal canvas and those regions.

        The pixels equal those of `draw`.
        """
        if self._canvas is None:
            self._canvas = pygame.Surface(self.size_px, 0, 32)
        positioned = self._position_sprites(sprites)
        canvas_rect = self._canvas.get_rect()
        dirty_rects = (
            [canvas_rect]
            if self._canvas_sprites is None
            else _find_dirty_rects(self._canvas_sprites, positioned, canvas_rect)
        )
        self._canvas_sprites = None  # forces a full repaint if a damaged asset interrupts this one
        for region in dirty_rects:
            self._paint_region(positioned, self._canvas, region)
        self._canvas_sprites = positioned
        return self._canvas, dirty_rects

    def _position_sprites(self, sprites: Sequence[Sprite]) -> list[_PositionedSprite]:
        for sprite in islice(sprites, MAX_SPRITES):
            is_upcoming = sprite.opacity == 0 and sprite.asset.startswith(STIMULUS_PREFIX)
            if is_upcoming and (upcoming := self._position_sprite(sprite._replace(opacity=1))):
                key = upcoming.key
                self._stimulus_decoder.prefetch_surface(key.asset, (key.width_px, key.height_px))
        positioned, budget_px = [], MAX_OVERDRAW * self._stage_area_px
        for item in filter(None, map(self._position_sprite, islice(sprites, MAX_SPRITES))):
            # A thin sprite costs its bounding square: it is decoded in one, and fills one when rotated.
            if (budget_px := budget_px - max(item.key.width_px, item.key.height_px) ** 2) < 0:
                break
            positioned.append(item)
        return positioned

    def _position_sprite(self, sprite: Sprite) -> _PositionedSprite | None:
        asset, x, y, width, height, rotation_deg, opacity, mirrored, _ = sprite
        # These comparisons are also false for NaN.
        valid = 0 < width <= MAX_SPRITE_SIZE and 0 < height <= MAX_SPRITE_SIZE and opacity > 0
        if not (asset and valid and abs(x) < 1e5 and abs(y) < 1e5 and abs(rotation_deg) < 1e9):
            return None
        key = _SurfaceKey(
            asset,
            max(1, round(width * self._scale)),
            max(1, round(height * self._scale)),
            bool(mirrored),
            round(rotation_deg / ROTATION_STEP_DEG) * ROTATION_STEP_DEG % 360,
            round(min(opacity, 1.0) * OPACITY_STEPS),
        )
        return _PositionedSprite(
            key, round(self._left_px + x * self._scale), round(self._top_px + y * self._scale)
        )

    def _paint_region(
        self, positioned: Sequence[_PositionedSprite], surface: pygame.Surface, region: pygame.Rect
    ) -> None:
        visible = region.clip(self._stage_rect)
        layers = []
        covered = False
        for item in reversed(positioned):
            if item.compute_bounds().colliderect(visible):
                image = self._get_surface(item.key)
                box = image.get_rect(center=(item.x_px, item.y_px))
                opaque = not image.get_masks()[3] or image.get_blendmode() == pygame.BLENDMODE_NONE
                layers.append((image, box, image.get_rect(), 0 if opaque else pygame.BLEND_PREMULTIPLIED))
                if opaque and box.contains(visible):
                    covered = visible == region
                    break
        if not covered:
            surface.fill(BORDER_COLOUR, region)
        clip = surface.get_clip()
        surface.set_clip(visible)
        surface.blits(layers[::-1], doreturn=False)
        surface.set_clip(clip)

    def _get_surface(self, key: _SurfaceKey) -> pygame.Surface:
        if key.opacity_step < OPACITY_STEPS:
            opaque = key._replace(opacity_step=OPACITY_STEPS)
            return self._transformed_cache.get_or_create(
                key, lambda: _apply_opacity(self._get_surface(opaque), key.opacity_step)
            )
        if key.rotation_deg:
            unrotated = key._replace(rotation_deg=0.0)
            return self._transformed_cache.get_or_create(
                key, lambda: _rotate_surface(self._get_surface(unrotated), key.rotation_deg)
            )
        if key.mirrored:
            unmirrored = key._replace(mirrored=False)
            return self._transformed_cache.get_or_create(
                key, lambda: pygame.transform.flip(self._get_surface(unmirrored), flip_x=True, flip_y=False)
            )
        if self._is_large(key) or key.asset.startswith(STIMULUS_PREFIX):
            return self._get_decoded_surface(key)
        size_px = (key.width_px, key.height_px)
        return self._transformed_cache.get_or_create(
            key, lambda: pygame.transform.smoothscale(self._get_decoded_surface(key), size_px)
        )

    def _is_large(self, key: _SurfaceKey) -> bool:
        return max(key.width_px, key.height_px) > LARGE_SPRITE_SIZE * self._scale

    def _get_decoded_surface(self, key: _SurfaceKey) -> pygame.Surface:
        if key.asset.startswith(STIMULUS_PREFIX):
            return self._stimulus_decoder.get_surface(key.asset, (key.width_px, key.height_px))
        if key.asset not in self._assets:
            raise InputError(f"Image {key.asset} is missing from the assets.")
        if self._is_large(key):
            size_px = (key.width_px, key.height_px)
            return self._decoded_cache.get_or_create(
                (key.asset, size_px),
                lambda: _scale_surface(
                    self._decode_asset(key.asset, self._assets[key.asset], size_px), size_px
                ),
            )
        side_px = max(64, 2 ** math.ceil(math.log2(max(key.width_px, key.height_px))))
        return self._decoded_cache.get_or_create(
            (key.asset, side_px),
            lambda: self._decode_asset(key.asset, self._assets[key.asset], (side_px, side_px)),
        )


def _scale_surface(image: pygame.Surface, size_px: tuple[int, int]) -> pygame.Surface:
    """Scale `image` to `size_px`. Drop alpha if it is opaque, since copying is faster than blending."""
    if image.size != size_px:
        image = pygame.transform.smoothscale(image, size_px)
    # Scaling and antialiasing leave the outer 2 px slightly transparent.
    if pygame.surfarray.pixels_alpha(image)[2:-2, 2:-2].min(initial=255) < 250:
        return image
    opaque = pygame.Surface(size_px, 0, 32)
    opaque.blit(image, (0, 0), special_flags=pygame.BLEND_PREMULTIPLIED)
    return opaque


def _copy_with_alpha(image: pygame.Surface, margin_px: int = 0) -> pygame.Surface:
    copy = pygame.Surface((image.width + 2 * margin_px, image.height + 2 * margin_px), pygame.SRCALPHA, 32)
    copy.blit(image, (margin_px, margin_px), special_flags=pygame.BLEND_RGBA_ADD)
    return copy


def _rotate_surface(image: pygame.Surface, rotation_deg: float) -> pygame.Surface:
    # The transparent margin antialiases a shape that touches the image's edge.
    return pygame.transform.rotozoom(_copy_with_alpha(image, margin_px=1), -rotation_deg, 1.0)


def _apply_opacity(image: pygame.Surface, opacity_step: int) -> pygame.Surface:
    faded = _copy_with_alpha(image)
    faded.fill([255 * opacity_step // OPACITY_STEPS] * 4, special_flags=pygame.BLEND_RGBA_MULT)
    return faded


def _find_dirty_rects(
    before: Sequence[_PositionedSprite], after: Sequence[_PositionedSprite], canvas_rect: pygame.Rect
) -> list[pygame.Rect]:
    """Return disjoint rectangles outside which `before` and `after` have equal pixels."""
    unchanged = set(before) & set(after)
    if [item for item in before if item in unchanged] != [item for item in after if item in unchanged]:
        return [canvas_rect]
    regions: list[pygame.Rect] = []
    for item in (*before, *after):
        if item not in unchanged and (box := item.compute_bounds().clip(canvas_rect)):
            while (overlap_index := box.collidelist(regions)) >= 0:
                box.union_ip(regions.pop(overlap_index))
            regions.append(box)
    return regions
