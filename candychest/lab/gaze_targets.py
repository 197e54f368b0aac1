"""Animated targets whose `gaze_target` markers calibrate webcam gaze. No gaze is computed during play."""

import math
from collections.abc import Iterable, Sequence
from itertools import count, cycle
from typing import override

from candychest_common.drawing import Sprite
from candychest_common.markers import MarkerKind
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH
from candychest_game.game import Game
from candychest_game.scene import Scene, Stage, Steps
from candychest_scenes import sounds
from candychest_scenes.sprites import props
from candychest_scenes.sprites.primitives import compute_sine_wave, create_aoi_sprite, create_sprite
from candychest_scenes.story.actors import Point, apply_smoothstep
from candychest_scenes.story.builder import InsertionPoint

# Fractions of the stage. The estimator needs seven consistent targets, so 13 tolerate a child who misses
# several. The 3 × 3 grid comes first, in case the scene is skipped.
WEBCAM_POINTS = (
    *((0.5, 0.5), (0.1, 0.1), (0.5, 0.1), (0.9, 0.1), (0.9, 0.5), (0.9, 0.9), (0.5, 0.9), (0.1, 0.9)),
    *((0.1, 0.5), (0.3, 0.3), (0.7, 0.3), (0.7, 0.7), (0.3, 0.7)),
)
# Each set spans both axes. Consecutive scenes use consecutive sets.
WEBCAM_DRIFT_POINTS = (((0.15, 0.2), (0.85, 0.8), (0.5, 0.5)), ((0.85, 0.2), (0.15, 0.8), (0.5, 0.5)))

MOVE_DURATION_S = 0.4
SHRINK_DURATION_S = 0.7  # gaze settles on the target while it shrinks
TARGET_DURATION_S = 1.5  # without movement; includes the shrinking
REWARD_DURATION_S = 1.0
MAX_TARGET_SIZE, MIN_TARGET_SIZE = 210.0, 90.0
SIZE_STEP = 10  # sizes are quantised, to limit the number of images to rasterise
# Each image's name, and the width of its viewBox. Faces, birds and the pinwheel are excluded, because
# earlier exposure would bias the visual preference scene.
TARGET_IMAGES = (
    *(("calibration_flower", props.TARGET_SIZE), ("candy_0", props.CANDY_SIZE), ("star", 56.0)),
    *(
        ("candy_2", props.CANDY_SIZE),
        ("calibration_flower", props.TARGET_SIZE),
        ("candy_3", props.CANDY_SIZE),
    ),
)
TARGET_SOUNDS = (sounds.CALIBRATION_SOUND, sounds.CANDY, sounds.RATTLE, sounds.CHOOSE)


class TargetScene(Scene):
    """One target that grows while it moves to a position, and shrinks there.

    Once it has been still for `TARGET_DURATION_S` without an interruption, it writes a `gaze_target` marker.
    """

    def __init__(self, name: str, *, expected_s: float) -> None:
        super().__init__(name, "calibration", expected_s=expected_s)
        self.marked_points: list[Point] = []  # as fractions of the stage
        self._start_position = self._target_position = (STAGE_WIDTH / 2, STAGE_HEIGHT / 2)
        self._move_start_s = 0.0
        self._pending_phase: str | None = None  # of the target that has no marker yet

    def move_target(
        self, stage: Stage, position: Point, phase: str, sound: str = sounds.CALIBRATION_SOUND
    ) -> None:
        """Start moving the target to `position`, in stage units. Call `update_marker` after each frame."""
        self._start_position, self._target_position = self._target_position, position
        self._move_start_s, self._pending_phase = stage.time_s, phase
        stage.play_sound(sound)

    def update_marker(self, stage: Stage) -> None:
        if stage.interrupted_s:
            self._pending_phase = None
        duration_s = stage.time_s - self._move_start_s - MOVE_DURATION_S
        if self._pending_phase and duration_s >= TARGET_DURATION_S - 1e-6:
            x, y = self._target_position
            x_px, y_px = stage.screen.stage_to_px(x, y)
            stage.add_marker(
                MarkerKind.GAZE_TARGET,
                x_px=round(x_px, 1),
                y_px=round(y_px, 1),
                duration_s=round(duration_s, 3),
                phase=self._pending_phase,
            )
            self._pending_phase = None
            self.marked_points.append((x / STAGE_WIDTH, y / STAGE_HEIGHT))

    def show_target(self, stage: Stage, point: Point, phase: str, sound: str) -> Steps:
        """Show a target at `point`, a fraction of the stage. After an interruption it is shown again."""
        marked_count = len(self.marked_points)
        self._pending_phase = None
        while len(self.marked_points) == marked_count:
            if not self._pending_phase:
                self.move_target(stage, (STAGE_WIDTH * point[0], STAGE_HEIGHT * point[1]), phase, sound)
            yield
            self.update_marker(stage)

    @override
    def draw(self, stage: Stage) -> Iterable[Sprite]:
        elapsed_s = stage.time_s - self._move_start_s
        move_progress = apply_smoothstep(elapsed_s / MOVE_DURATION_S)
        shrink_progress = apply_smoothstep((elapsed_s - MOVE_DURATION_S) / SHRINK_DURATION_S)
        x, y = (
            start + (end - start) * move_progress
            for start, end in zip(self._start_position, self._target_position, strict=True)
        )
        growth = (MAX_TARGET_SIZE - MIN_TARGET_SIZE) * min(move_progress, 1 - shrink_progress)
        size = MIN_TARGET_SIZE + SIZE_STEP * round(growth / SIZE_STEP)
        return [*props.draw_backdrop("plain"), *self.draw_target(x, y, size, stage.time_s)]

    def draw_target(self, x: float, y: float, size: float, time_s: float) -> list[Sprite]:
        return props.draw_calibration_target(x, y, time_s=time_s, size=size)

    @override
    def get_preload_sprites(self) -> Iterable[Sprite]:
        yield from props.draw_backdrop("plain")
        for size in range(int(MIN_TARGET_SIZE), int(MAX_TARGET_SIZE) + 1, SIZE_STEP):
            yield from self.draw_target(0, 0, size, 0)


class WebcamTargetScene(TargetScene):
    """A target that changes its image and sound at every point, and ends in a burst of stars.

    Each run shows the next of `point_sets`.
    """

    def __init__(self, name: str, phase: str, point_sets: Sequence[Sequence[Point]]) -> None:
        point_duration_s = MOVE_DURATION_S + TARGET_DURATION_S
        super().__init__(name, expected_s=len(point_sets[0]) * point_duration_s + REWARD_DURATION_S)
        self._phase, self._point_sets, self._target_indices = phase, cycle(point_sets), count()
        self._image = TARGET_IMAGES[0]
        self._reward_start_s = math.inf

    @override
    def play(self, stage: Stage) -> Steps:
        self._reward_start_s = math.inf
        for point, index in zip(next(self._point_sets), self._target_indices, strict=False):
            self._image = TARGET_IMAGES[index % len(TARGET_IMAGES)]
            yield from self.show_target(stage, point, self._phase, TARGET_SOUNDS[index % len(TARGET_SOUNDS)])
        self._reward_start_s = stage.time_s
        stage.play_sound(sounds.POP)
        yield from stage.wait(REWARD_DURATION_S)

    @override
    def draw_target(self, x: float, y: float, size: float, time_s: float) -> list[Sprite]:
        if time_s > self._reward_start_s:
            return props.draw_sparkle(x, y, progress=(time_s - self._reward_start_s) / REWARD_DURATION_S)
        return _draw_image(self._image, x, y, size, time_s)

    @override
    def get_preload_sprites(self) -> Iterable[Sprite]:
        yield from super().get_preload_sprites()
        yield from props.draw_sparkle(0, 0, progress=0.5)
        for image in TARGET_IMAGES:
            for size in range(int(MIN_TARGET_SIZE), int(MAX_TARGET_SIZE) + 1, SIZE_STEP):
                yield from _draw_image(image, 0, 0, size, 0)


def _draw_image(image: tuple[str, float], x: float, y: float, size: float, time_s: float) -> list[Sprite]:
    """Draw `image`, `size` wide, rocking about its centre at (`x`, `y`)."""
    image_name, width = image
    rotation_deg = 3 * round(10 * compute_sine_wave(time_s, 0.6))
    return [
        create_sprite(image_name, x, y, size / width, rotation_deg=rotation_deg),
        create_aoi_sprite("target", x, y, size, size),
    ]


def build_webcam_scenes() -> dict[InsertionPoint, list[Scene]]:
    """Return the scenes to insert into a session whose gaze source is the webcam."""
    return {
        "after_practice": [WebcamTargetScene("calibration", "calibration", [WEBCAM_POINTS])],
        "resumed": [WebcamTargetScene("calibration", "calibration", [WEBCAM_POINTS])],
        "periodic": [WebcamTargetScene("drift_targets", "drift", WEBCAM_DRIFT_POINTS)],
    }


def is_showing_final_targets(game: Game) -> bool:
    """Return whether nothing remains of `game` but the webcam targets that it is showing."""
    progress = game.progress
    is_last = progress.scene_index == progress.scene_count - 1 and not game.in_interlude
    return is_last and isinstance(game.active_scene, WebcamTargetScene)


def repeat_webcam_calibration(game: Game) -> None:
    """Run the calibration as an interlude. It replaces targets that are being shown."""
    if not game.in_interlude and isinstance(game.active_scene, WebcamTargetScene):
        game.skip_scene()
    game.start_interlude(WebcamTargetScene("recalibration", "calibration", [WEBCAM_POINTS]))
