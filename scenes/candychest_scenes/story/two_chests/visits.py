"""The animation steps of a two-chest trial, and the role check."""

from collections.abc import Callable, Generator, Sequence

from candychest_common.aoi_priority import ENTRANCE_AOI_NAME
from candychest_common.markers import MarkerKind
from candychest_game.areas import Box
from candychest_game.scene import Side, Steps, Target
from candychest_scenes import sounds
from candychest_scenes.story.actors import Point
from candychest_scenes.story.trial_plans import SIDES
from candychest_scenes.story.two_chests.base_scene import TwoChestScene
from candychest_scenes.story.two_chests.stage_state import (
    BESIDE_CHEST_POSITIONS,
    DOOR_POSITION,
    DOORSTEP_POSITION,
    OPTION_POSITIONS,
    Visitor,
    get_chest_box,
    get_chest_centre,
)

LID_S = 0.35
DOOR_S = 0.25
WALK_S = 0.8


def get_role_cue(visitor: str) -> str:
    return f"chests_{visitor}_role" if visitor.startswith("new_") else f"{visitor}_role"


def build_chest_options(full_side: Side) -> list[Target]:
    return [
        Target("full" if side == full_side else "empty", f"chest_{side}", get_chest_box(side), side)
        for side in SIDES
    ]


class ChestVisitScene(TwoChestScene):
    def move_lids(self, sides: Sequence[Side], *, is_open: bool) -> Steps:
        lids = [lid for side in sides if (lid := self.stage_state.lids_open[side]).target != is_open]
        if not lids:
            return
        self.stage.play_sound(sounds.LID_OPEN if is_open else sounds.LID_SHUT, 0.6)
        for lid in lids:
            lid.animate_to(float(is_open), self.time_s, self.scale_duration(LID_S))
        yield from self.wait_scaled(LID_S)

    def place_candy(self, side: Side, *, origin: Point | None = None) -> Steps:
        """Open both chests, and throw a new candy into one, or move the present candy from `origin`."""
        state = self.stage_state
        if origin is None:
            state.full_side = None
            state.candy_colour = self.narrator.candy = self.story.candies_created
            self.story.candies_created += 1
        self.narrator.set_gesture("carry", self.time_s)
        yield from self.move_lids(SIDES, is_open=True)
        yield from self.wait_scaled(0.15 if origin is None else 0.6)
        self.narrator.candy = state.full_side = None
        yield from self.animate_candy(
            origin or self.narrator.get_hand_position(self.time_s),
            get_chest_centre(side),
            state.candy_colour,
            arc_height=260,
            duration_s=0.8 if origin is None else 1.4,
        )
        state.full_side = side
        self.stage.play_sound(sounds.CANDY, 0.6)
        self.start_sparkle(get_chest_centre(side))
        self.narrator.reset_pose(self.time_s)
        self.stage.add_marker(
            MarkerKind.CANDY_HIDDEN, side=side, area=f"chest_{side}", seen_by=list(state.visitors)
        )
        yield from self.wait_scaled(0.7)

    def play_arrival(self, name: str) -> Generator[None, None, Visitor]:
        """Play the footsteps behind the closed door, and bring the visitor `name` to the doorstep."""
        state, due_s = self.stage_state, self.timing.visitor_due_s
        yield from self.wait_for_silence()
        self.stage.add_marker(MarkerKind.VISITOR_DUE, visitor=name, area=ENTRANCE_AOI_NAME, duration_s=due_s)
        self.stage.play_sound(sounds.FOOTSTEPS)
        yield from self.stage.wait(due_s)
        visitor = state.visitors[name] = Visitor(name, DOOR_POSITION)
        state.visitor_indoors = True
        yield from self.animate_tween(state.door_open, 1, DOOR_S)
        state.visitor_indoors = False
        visitor.walk_to(DOORSTEP_POSITION, self.time_s, self.scale_duration(0.3))
        visitor.set_gesture("shrug" if name == "competitor" else "wave", self.time_s)
        return visitor

    def walk(self, visitor: Visitor, position: Point) -> Steps:
        visitor.walk_to(position, self.time_s, self.scale_duration(WALK_S))
        yield from self.wait_scaled(WALK_S)

    def start_departure(self, visitor: Visitor) -> None:
        visitor.look_at(None, self.time_s)
        visitor.walk_to(DOOR_POSITION, self.time_s, self.scale_duration(WALK_S))

    def close_door(self, visitor: Visitor) -> Steps:
        """Close the door behind `visitor`, who must be in the doorway."""
        state = self.stage_state
        visitor.set_gesture("none", self.time_s)
        state.visitor_indoors = True
        yield from self.animate_tween(state.door_open, 0, DOOR_S)
        del state.visitors[visitor.name]
        state.visitor_indoors = False

    def play_departure(self, visitor: Visitor) -> Steps:
        self.start_departure(visitor)
        yield from self.wait_scaled(WALK_S if visitor.x.get_value(self.time_s) != DOOR_POSITION[0] else 0.3)
        yield from self.close_door(visitor)

    def play_search(self, visitor: Visitor, side: Side) -> Steps:
        """Let `visitor` open the chest on `side`, act on its content, and go indoors."""
        state, helps = self.stage_state, visitor.name == "cooperator"
        visitor.set_gesture("none" if helps else "reach", self.time_s)  # Fox grabs from afar
        visitor.look_at(get_chest_centre(side), self.time_s)
        yield from self.walk(visitor, BESIDE_CHEST_POSITIONS[side])
        visitor.set_gesture("reach", self.time_s)
        yield from self.move_lids([side], is_open=True)
        is_found = side == state.full_side
        if not is_found:
            visitor.mood = "disappointed"
        self.narrator.mood = "joy" if is_found == helps else "disappointed"
        yield from self.start_cue(f"chests_{visitor.name}_{'gets_candy' if is_found else 'finds_nothing'}")
        state.locked_side = state.pointed_at = None
        assert state.full_side
        candy_position = get_chest_centre(state.full_side)
        yield from self.move_lids(SIDES, is_open=True)
        if is_found != helps:
            yield from self.wait_scaled(0.5)
            state.full_side = None
            destination = (visitor if is_found else self.narrator).get_hand_position(self.time_s)
            yield from self.animate_candy(
                candy_position, destination, state.candy_colour, arc_height=80, duration_s=0.6
            )
            visitor.candy = state.candy_colour if is_found else None
            yield from self.wait_for_silence()
            yield from self.play_departure(visitor)
            return
        # A correct answer is rewarded with either visitor, so that both have equal value.
        state.full_side = None
        if helps:
            hand_position = visitor.get_hand_position(self.time_s)
            yield from self.animate_candy(
                candy_position, hand_position, state.candy_colour, arc_height=60, duration_s=0.3
            )
            candy_position = hand_position
            visitor.set_gesture("cheer", self.time_s)
        self.start_departure(visitor)
        yield from self.animate_candy(
            candy_position, state.bowl_centre, state.candy_colour, arc_height=260, duration_s=WALK_S
        )
        self.add_candy_to_bowl()
        yield from self.close_door(visitor)

    def say_rule(self, task: str) -> Steps:
        yield from self.play_cue(f"chests_{task}_rule")
        self.story.known_rule = task

    def run_restartable[Result](
        self, create_steps: Callable[[], Generator[None, None, Result]]
    ) -> Generator[None, None, Result]:
        """Run the steps, and restart them after a long pause, since the child may have forgotten them."""
        stage, steps = self.stage, create_steps()
        while True:
            try:
                next(steps)
            except StopIteration as result:
                return result.value
            yield
            if stage.interrupted_s >= self.timing.long_pause_s:
                steps.close()
                if stage.alert:
                    self.end_alert("repeat")
                stage.targets = ()
                self.stage_state.clear_props()
                stage.add_marker(MarkerKind.QUESTION_REPEATED, cause="pause", with_rule=True)
                steps = create_steps()

    def line_up(self, names: Sequence[str], *keys: object) -> Generator[None, None, list[Target]]:
        """Place the two visitors `names` on sides drawn from `keys`, and return them as options."""
        state, options = self.stage_state, []
        for name, side in zip(self.story.create_rng(self.name, *keys).sample(names, 2), SIDES, strict=True):
            x, y = OPTION_POSITIONS[side]
            visitor = state.visitors.setdefault(name, Visitor(name, DOOR_POSITION))
            visitor.reset_pose(self.time_s)
            visitor.walk_to((x, y), self.time_s, self.scale_duration(WALK_S))
            options.append(Target(name, f"{name}_face", Box.from_centre(x, y - 210, 300, 500), side))
        state.door_open.set_value(1)
        yield from self.wait_scaled(WALK_S)
        return options

    def dismiss_visitors(self) -> Steps:
        state = self.stage_state
        for visitor in state.visitors.values():
            self.start_departure(visitor)
        yield from self.wait_scaled(WALK_S)
        state.visitor_indoors = True
        yield from self.animate_tween(state.door_open, 0, DOOR_S)
        state.visitors, state.visitor_indoors = {}, False

    def check_roles(self, topics: Sequence[str], helper: str, taker: str, *, try_count: int) -> Steps:
        """Ask each of `topics`, correcting an error. After `try_count` errors, alert the experimenter."""
        for topic in topics:
            expected, exposure = helper if topic == "who_helps" else taker, 0
            while True:
                exposure += 1
                options = yield from self.line_up((helper, taker), topic, exposure)
                if (yield from self.ask_unscored(topic, topic, options, expected, exposure=exposure)):
                    self.narrator.mood = "joy"
                    yield from self.start_cue("check_right")
                    break
                self.stage_state.visitors[expected].set_gesture("wave", self.time_s)
                yield from self.play_cue(get_role_cue(expected))
                if exposure % try_count == 0:
                    decision = yield from self.wait_for_decision("role_check_failed")
                    if decision not in ("repeat", "pointing"):
                        break
        if topics:
            yield from self.dismiss_visitors()
