"""The layout, animation state and draw list of the two-chest stage."""

from collections.abc import Sequence
from functools import lru_cache
from typing import override

from candychest_common.aoi_priority import ENTRANCE_AOI_NAME
from candychest_common.drawing import Sprite
from candychest_common.screen import STAGE_WIDTH
from candychest_game.areas import Box
from candychest_game.scene import Side, Stage
from candychest_scenes.sprites import props
from candychest_scenes.sprites.characters import Mood
from candychest_scenes.sprites.primitives import create_aoi_sprite, create_sprite, quantise_fraction
from candychest_scenes.story.actors import Actor, Point, Tween
from candychest_scenes.story.stage_state import SPARKLE_S, StageState, draw_all_poses
from candychest_scenes.story.trial_plans import SIDES

# The visitor, the house and the bowl are on the midline, so that they favour neither chest.
CENTRE_X = STAGE_WIDTH / 2
DOOR_POSITION = (CENTRE_X, 770.0)
DOORSTEP_POSITION = (CENTRE_X, 800.0)
BOWL_POSITION = (CENTRE_X, 1072.0)
CHEST_SIZE = 340.0
CHEST_POSITIONS: dict[Side, Point] = {"left": (360.0, 1040.0), "right": (1560.0, 1040.0)}
BESIDE_CHEST_POSITIONS: dict[Side, Point] = {"left": (640.0, 1020.0), "right": (1280.0, 1020.0)}
# Visitors who are a question's options stand far enough from the chests for webcam gaze.
OPTION_POSITIONS: dict[Side, Point] = {"left": (700.0, 800.0), "right": (1220.0, 800.0)}
BACKGROUND_POSITIONS: dict[Side, Point] = {"left": (170.0, 700.0), "right": (1750.0, 700.0)}
ACTOR_HEIGHT = 430.0
DOOR_STEPS = 5
ENTRANCE_AOI = create_aoi_sprite(ENTRANCE_AOI_NAME, CENTRE_X, DOOR_POSITION[1] - 220, 340, 440)
RESTING_MOODS: dict[str, Mood] = {"cooperator": "joy", "competitor": "sly"}
VISITOR_NAMES = ("cooperator", "competitor", "new_cooperator", "new_competitor")
SCHEDULE_Y = 66.0
SCHEDULE_SPACING = 118.0
# An activity's image, its vertical offset and its scale.
SCHEDULE_ICONS = {
    "practice": ("bubble", 0, 0.38),
    "preferences": ("pinwheel_sails", 0, 0.25),
    "sabotage": ("picture_locked", 0, 0.26),
    "deception": ("pointer", -36, 0.68),
    "break": ("sleeping_cat", 22, 0.16),
    "closing": ("candy_0", 0, 0.66),
}


def get_chest_centre(side: Side) -> Point:
    x, y = CHEST_POSITIONS[side]
    return x, y - 168 * CHEST_SIZE / props.CHEST_SIZE


def get_chest_box(side: Side) -> Box:
    """Return the clickable box, which is larger than the chest."""
    x, y = CHEST_POSITIONS[side]
    return Box.from_centre(x, y - 140, 440, 360)


@lru_cache
def draw_schedule(activities: Sequence[str], current_index: int) -> tuple[Sprite, ...]:
    """Draw the visual schedule: one tile for each of `activities`, with the completed ones ticked."""
    sprites = []
    for index, activity in enumerate(activities):
        x = CENTRE_X + SCHEDULE_SPACING * (index - (len(activities) - 1) / 2)
        image_name, offset_y, scale = SCHEDULE_ICONS[activity]
        icon_x = x - 12 if image_name == "pointer" else x  # its anchor is the fingertip
        if index == current_index:
            sprites.append(create_sprite("schedule_current", x, SCHEDULE_Y))
        sprites.append(create_sprite("schedule_tile", x, SCHEDULE_Y))
        sprites.append(create_sprite(image_name, icon_x, SCHEDULE_Y + offset_y, scale))
        if index < current_index:
            sprites.append(create_sprite("schedule_done", x + 16, SCHEDULE_Y + 20, 0.8))
    return tuple(sprites)


@lru_cache
def draw_chest(side: Side, lid_open: float = 0.0, candy_colour: int | None = None) -> tuple[Sprite, ...]:
    sprites = props.draw_chest(
        *CHEST_POSITIONS[side],
        lid_open=lid_open,
        candy=candy_colour is not None,
        colour=candy_colour or 0,
        size=CHEST_SIZE,
    )
    return tuple(
        sprite._replace(area=f"chest_{side}") if sprite.area == "chest" else sprite for sprite in sprites
    )


@lru_cache
def _draw_door(open_step: int) -> Sprite:
    door = create_sprite("door", *DOOR_POSITION)
    width = door.width * (1 - 0.88 * open_step / DOOR_STEPS)
    return door._replace(x=door.x - (door.width - width) / 2, width=width)


@lru_cache
def _draw_background() -> tuple[Sprite, ...]:
    return (*props.draw_backdrop("garden"), create_sprite("house", *DOOR_POSITION), ENTRANCE_AOI)


_draw_cached_bowl = lru_cache(props.draw_bowl)


class Visitor(Actor):
    """An actor who also walks in depth. Bear smiles, and Fox looks sly and carries a sack."""

    def __init__(self, name: str, position: Point) -> None:
        super().__init__(name, *position, height=ACTOR_HEIGHT)
        self.mood = RESTING_MOODS.get(name, "calm")
        self._ground_y = Tween(position[1])

    def walk_to(self, position: Point, time_s: float, duration_s: float) -> None:
        self.facing = 1 if position[0] >= self.x.target else -1
        self.x.animate_to(position[0], time_s, duration_s)
        self._ground_y.animate_to(position[1], time_s, duration_s)

    @override
    def reset_pose(self, time_s: float) -> None:
        super().reset_pose(time_s)
        self.mood = RESTING_MOODS.get(self.name, "calm")

    @override
    def draw(self, time_s: float) -> list[Sprite]:
        self.y = self._ground_y.get_value(time_s)
        sprites = super().draw(time_s)
        if self.name == "competitor":
            sprites.append(create_sprite("sack", self.x.get_value(time_s) + 92 * self.facing, self.y, 0.8))
        return sprites


class TwoChestStage(StageState):
    """Each scene starts with a new instance, so a skipped scene leaves no state behind."""

    bowl_centre = (BOWL_POSITION[0], BOWL_POSITION[1] - 150)

    def __init__(self, *, mirrored: bool, schedule: Sequence[Sprite], bowl_candy_count: int) -> None:
        super().__init__()
        self.narrator_side: Side = "right" if mirrored else "left"
        self.narrator = Actor(
            "narrator",
            *BACKGROUND_POSITIONS[self.narrator_side],
            height=ACTOR_HEIGHT,
            facing=-1 if mirrored else 1,
        )
        self.schedule = schedule
        self.bowl_candy_count = bowl_candy_count
        self.clear_props()

    def clear_props(self) -> None:
        """Return to two empty, closed chests and a closed door."""
        self.visitors: dict[str, Visitor] = {}
        self.flight = self.narrator.candy = None
        self.door_open = Tween(0.0)
        self.visitor_indoors = False  # if true, the door is drawn in front of the visitors
        self.lids_open = {side: Tween(0.0) for side in SIDES}
        self.full_side: Side | None = None
        self.candy_colour = 0
        self.locked_side: Side | None = None
        self.pointed_at: Point | None = None  # a recorded answer, or a demonstration

    @override
    def get_actors(self) -> list[Actor]:
        return [self.narrator, *self.visitors.values()]

    @override
    def draw(self, stage: Stage, time_s: float) -> list[Sprite]:
        door = _draw_door(quantise_fraction(self.door_open.get_value(time_s), DOOR_STEPS))
        visitors = [sprite for visitor in self.visitors.values() for sprite in visitor.draw(time_s)]
        sprites = [*_draw_background(), *self.schedule, *self.narrator.draw(time_s)]
        # Both options are marked alike while they can be chosen. Hovering has no effect.
        sprites += [
            create_sprite("option_glow", target.box.centre[0], target.box.bottom - 42, target.box.width / 440)
            for target in stage.targets
            if target.side
        ]
        sprites += [*visitors, door] if self.visitor_indoors else [door, *visitors]
        for side in SIDES:
            lid_open = (
                quantise_fraction(self.lids_open[side].get_value(time_s), props.LID_STEPS) / props.LID_STEPS
            )
            sprites += draw_chest(side, lid_open, self.candy_colour if side == self.full_side else None)
        if self.locked_side:
            x, y = CHEST_POSITIONS[self.locked_side]
            sprites += props.draw_padlock(x, y - 96, closed_fraction=1, scale=1.25)
        sprites += _draw_cached_bowl(*BOWL_POSITION, candies=self.bowl_candy_count)
        if self.pointed_at:
            sprites.append(create_sprite("pointer", *self.pointed_at, 1.6, rotation_deg=188))
        if self.flight:
            sprites += self.flight.draw(time_s)
        progress = (time_s - self.sparkle_start_s) / SPARKLE_S
        return sprites + props.draw_sparkle(*self.sparkle_position, progress=progress)


@lru_cache
def get_two_chest_preload_sprites() -> frozenset[Sprite]:
    sprites = [
        *_draw_background(),
        *(_draw_door(step) for step in range(DOOR_STEPS + 1)),
        *props.draw_bowl(0, 0, candies=props.BOWL_CAPACITY),
        *props.draw_padlock(0, 0, closed_fraction=1, scale=1.25),
        *props.draw_sparkle(0, 0, progress=0.5),
        *props.draw_practice_target(0, 0, time_s=0),
        *draw_schedule(tuple(SCHEDULE_ICONS), 1),
        create_sprite("option_glow", 0, 0),
        create_sprite("sack", 0, 0, 0.8),
    ]
    for name in ("narrator", *VISITOR_NAMES):
        sprites += draw_all_poses(name, ACTOR_HEIGHT)
    for step in range(props.LID_STEPS + 1):
        sprites += draw_chest("left", step / props.LID_STEPS, step)
    return frozenset(sprites)
