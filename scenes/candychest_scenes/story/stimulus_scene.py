"""The `image` and `video` scenes: passive viewing of a lab's own stimuli."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import override

import numpy as np

from candychest_common.drawing import FRAME_SEPARATOR, Sprite
from candychest_common.markers import MarkerKind
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH
from candychest_game.scene import Stage, Steps
from candychest_scenes.sprites.primitives import create_aoi_sprite
from candychest_scenes.stimuli.settings import (
    BACKGROUND_ASSET,
    AoiSettings,
    MediumSettings,
    Position,
    StimulusTrial,
)
from candychest_scenes.story.base_scene import StoryContext, StoryScene
from candychest_scenes.story.scripts import StimulusSettings

BACKGROUND = Sprite(BACKGROUND_ASSET, STAGE_WIDTH / 2, STAGE_HEIGHT / 2, STAGE_WIDTH, STAGE_HEIGHT)
# The centre's x and the maximum width, in stage units.
SLOTS: dict[Position, tuple[float, float]] = {
    "full": (STAGE_WIDTH / 2, STAGE_WIDTH),
    "left": (STAGE_WIDTH / 4, 880.0),
    "right": (3 * STAGE_WIDTH / 4, 880.0),
}
# A longer display lag is a stall, which does not recur. Adding it again would end the trial early.
MAX_PREDICTED_LAG_S = 0.05


class StimulusScene(StoryScene):
    def __init__(self, story: StoryContext, name: str, settings: StimulusSettings) -> None:
        super().__init__(story, name, settings.type, None)
        assert story.script.stimuli
        self._library, self._gap_s = story.script.stimuli, settings.gap_s
        self._sprites: list[Sprite] = []
        is_swapped = settings.sides == "seeded" and story.create_rng(name, "sides").random() < 0.5
        self._trials = [
            trial.model_copy(update={"left": trial.right, "right": trial.left, "name": trial.stimulus_name})
            if is_swapped
            else trial
            for trial in settings.trials
        ]
        if settings.order == "seeded":
            story.create_rng(name, "order").shuffle(self._trials)

    @override
    def run_steps(self) -> Steps:
        try:
            for number, trial in enumerate(self._trials, 1):
                # The renderer starts decoding a stimulus whose opacity is 0.
                self._sprites = [
                    each._replace(opacity=0) for each in self._draw_trial(trial, 0) if each.asset
                ]
                yield from self.stage.wait(self._gap_s)
                yield from self._run_trial(number, trial)
        finally:
            self.story.record_viewing(self.stage.time_s)

    @override
    def draw(self, stage: Stage) -> Iterable[Sprite]:
        return [BACKGROUND, *self._sprites]

    @override
    def get_preload_sprites(self) -> Iterable[Sprite]:
        return [BACKGROUND]

    def _run_trial(self, number: int, trial: StimulusTrial) -> Steps:
        stage, duration_s = self.stage, self._library.compute_duration_s(self.type, trial)
        names = {position: medium.aoi_name for position, medium in trial.media.items()}
        stage.add_marker(
            MarkerKind.TRIAL_START,
            trial=number,
            task=self.type,
            visitor=None,
            scored=False,
            stimulus=trial.stimulus_name,
            left=names.get("left"),
            right=names.get("right"),
        )
        # Exchanging the sides does not mirror the pictures, so each arrangement is a span of its own.
        span_name = "/".join(
            [self.name, trial.stimulus_name, *(f"{key}={name}" for key, name in names.items())]
        )
        stage.add_marker(
            MarkerKind.SPAN_START,
            name=span_name,
            content=trial.content,
            duration_s=round(duration_s, 3),
            mirrored=False,
        )
        if sound_asset := self._library.get_sound_asset(self.type, trial):
            stage.play_sound(sound_asset)
        self._sprites, onset_s = list(self._draw_trial(trial, 0)), stage.time_s
        yield
        onset_s += stage.display_lag_s  # the picture and the sound start at the flip
        # A frame is displayed one display lag after it is drawn.
        while (
            time_s := stage.time_s + min(stage.display_lag_s, MAX_PREDICTED_LAG_S) - onset_s + 1e-4
        ) < duration_s:
            self._sprites = list(self._draw_trial(trial, time_s))
            yield
        stage.add_marker(MarkerKind.SPAN_END, name=span_name)
        stage.add_marker(MarkerKind.TRIAL_END, trial=number)

    def _draw_trial(self, trial: StimulusTrial, time_s: float) -> Iterator[Sprite]:
        for position, medium in trial.media.items():
            yield from self._draw_medium(position, medium, max(0.0, time_s))

    def _draw_medium(self, position: Position, medium: MediumSettings, time_s: float) -> Iterator[Sprite]:
        file, (x, max_width) = self._library.get_file(self.type, medium.file), SLOTS[position]
        width = min(max_width, STAGE_HEIGHT * file.aspect_ratio)
        y, height, asset = STAGE_HEIGHT / 2, width / file.aspect_ratio, file.asset
        if file.frame_times_s:
            asset += f"{FRAME_SEPARATOR}{bisect_right(file.frame_times_s, time_s) - 1}"
        yield Sprite(asset, x, y, width, height)
        yield create_aoi_sprite(medium.aoi_name, x, y, width, height)
        for aoi in medium.aois:
            if aoi.start_s <= time_s < aoi.end_s:
                left, top, right, bottom = _interpolate_rectangle(aoi, time_s)
                yield create_aoi_sprite(
                    aoi.name,
                    x + width * (left + right - 1) / 2,
                    y + height * (top + bottom - 1) / 2,
                    width * (right - left),
                    height * (bottom - top),
                )


def _interpolate_rectangle(aoi: AoiSettings, time_s: float) -> list[float]:
    if aoi.rectangle:
        return aoi.rectangle
    index = bisect_right(aoi.keyframes, time_s, key=lambda keyframe: keyframe.time_s)
    neighbours = aoi.keyframes[max(0, index - 1) : index + 1]
    times_s = [keyframe.time_s for keyframe in neighbours]
    edges = zip(*(keyframe.rectangle for keyframe in neighbours), strict=True)
    return [float(np.interp(time_s, times_s, values)) for values in edges]
