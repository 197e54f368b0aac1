"""Construction of a `Game` and its assets from a script."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from candychest_common.errors import InputError
from candychest_common.markers import Marker
from candychest_common.screen import Screen
from candychest_game.game import Game
from candychest_game.scene import Scene, Stage
from candychest_scenes.resume_state import PlayHistory, read_play_history
from candychest_scenes.sprites import props
from candychest_scenes.story.base_scene import StoryContext, StoryScene
from candychest_scenes.story.instructions import InstructionsScene
from candychest_scenes.story.practice import PracticeScene
from candychest_scenes.story.preferences import PreferencesScene
from candychest_scenes.story.scripts import (
    ClosingSettings,
    InstructionsSettings,
    PracticeSettings,
    PreferencesSettings,
    Script,
    StimulusSettings,
    TrialsSettings,
)
from candychest_scenes.story.stimulus_scene import StimulusScene
from candychest_scenes.story.trial_plans import plan_trials
from candychest_scenes.story.trials import ClosingScene, TrialsScene
from candychest_scenes.story.two_chests.builder import build_two_chest_scenes
from candychest_scenes.story.two_chests.intermissions import FarewellScene
from candychest_scenes.story.two_chests.plans import apply_task_order

InsertionPoint = Literal["after_practice", "between_tasks", "end", "resumed", "periodic"]

PACKAGE_DIRECTORY = Path(__file__).parents[1]
DRY_RUN_STEP_S = 0.05
MAX_DURATION_HOURS = 6
PERIODIC_INTERVAL_S = 120.0


def build_story_game(
    script: Script,
    *,
    seed: int,
    screen: Screen,
    previous_markers: Sequence[Marker] = (),
    extra_scenes: Mapping[InsertionPoint, Sequence[Scene]] | None = None,
) -> Game:
    """Build a game of the script's scenes, with `extra_scenes` at their insertion points.

    `previous_markers` are those of an interrupted session with the same script and seed. The game then
    resumes at the interrupted scene. The `resumed` scenes come first, unless the `after_practice` scenes are
    still to be run. `_select_periodic_indices` places the `periodic` scenes.
    """
    history, extra_scenes = read_play_history(previous_markers), extra_scenes or {}
    script = apply_task_order(script, seed)
    story_scenes = build_story_scenes(script, seed, history)
    remaining_s = MAX_DURATION_HOURS * 3600.0
    for scene, dry_run_scene in zip(
        story_scenes, build_story_scenes(script, seed, history, dry_run=True), strict=True
    ):
        scene.expected_s = _estimate_duration_s(dry_run_scene, screen, max_duration_s=remaining_s)
        if (remaining_s := remaining_s - scene.expected_s) < 0:
            raise InputError(
                f"Script {script.name} lasts longer than the limit of {MAX_DURATION_HOURS} hours."
            )

    tasks = [getattr(settings, "task", settings.type) for settings in script.settings.scenes]
    task_indices = [index for index, task in enumerate(tasks) if task in ("sabotage", "deception")]
    second_task_index = next(
        (index for index in task_indices if tasks[index] != tasks[task_indices[0]]), None
    )
    after_practice_index = next(
        (index for index, task in enumerate(tasks) if task != "practice"), len(story_scenes)
    )
    start_index = next(
        (index for index, scene in enumerate(story_scenes) if scene.name not in history.completed_scenes),
        len(story_scenes),
    )
    scenes: list[Scene] = list(extra_scenes.get("resumed", ())) if start_index > after_practice_index else []
    periodic_indices = _select_periodic_indices(story_scenes, max(start_index, after_practice_index))
    for index in range(start_index, len(story_scenes) + 1):
        if index == after_practice_index:
            scenes += extra_scenes.get("after_practice", ())
        if index == second_task_index and index > start_index:
            scenes += extra_scenes.get("between_tasks", ())
        if index in periodic_indices:
            scenes += extra_scenes.get("periodic", ())
        scenes += story_scenes[index : index + 1]
    scenes += extra_scenes.get("end", ())
    is_two_chest = script.settings.form == "two_chests"
    game = create_game(
        scenes, screen, farewell_scene=FarewellScene(story_scenes[0].story) if is_two_chest else None
    )
    game.pointing = history.pointing
    return game


def _select_periodic_indices(scenes: Sequence[Scene], first_index: int) -> set[int]:
    """Return the indices of `scenes` before which the `periodic` scenes run; `len(scenes)` is the end.

    They run every `PERIODIC_INTERVAL_S`, after a break, and around the end. They never separate instructions
    from their trials, nor follow the closing scene, after whose farewell the child leaves.
    """
    indices, elapsed_s = set(), 0.0
    for index, previous in enumerate(scenes[first_index:], first_index + 1):
        elapsed_s += previous.expected_s
        next_type = scenes[index].type if index < len(scenes) else None
        is_due = (
            elapsed_s >= PERIODIC_INTERVAL_S or previous.type == "break" or next_type in ("closing", None)
        )
        if is_due and previous.type not in ("instructions", "closing") and next_type != "break":
            indices.add(index)
            elapsed_s = 0.0
    return indices


def create_game(scenes: Sequence[Scene], screen: Screen, *, farewell_scene: Scene | None = None) -> Game:
    """Create a `Game` with the shipped pointer, pause screen and alert sprites.

    A `farewell_scene` implies the two-chest form, which also responds to every click.
    """
    return Game(
        scenes,
        screen=screen,
        draw_pointer=props.draw_pointer,
        draw_pause_screen=props.draw_pause_screen,
        alert_sprites=props.draw_alert(),
        draw_click_feedback=props.draw_click_ripple if farewell_scene else None,
        farewell_scene=farewell_scene,
    )


def load_assets(script: Script | None = None) -> dict[str, bytes]:
    """Return all images and sound effects by asset name, plus the lines and stimuli of `script` if given."""
    paths = sorted([*PACKAGE_DIRECTORY.glob("art/*.svg"), *PACKAGE_DIRECTORY.glob("sounds/*.ogg")])
    assets = {path.relative_to(PACKAGE_DIRECTORY).as_posix(): path.read_bytes() for path in paths}
    if script and script.stimuli:
        assets |= script.stimuli.build_assets()
    return assets | {line.asset: line.read_sound_bytes() for line in (script.lines if script else ())}


def build_story_scenes(
    script: Script, seed: int, history: PlayHistory, *, dry_run: bool = False
) -> list[StoryScene]:
    """Return one scene for each of the script's. `script` is the result of `apply_task_order`."""
    if script.settings.form == "two_chests":
        return build_two_chest_scenes(script, seed, history, dry_run=dry_run)
    trials_by_scene = plan_trials(script.settings, seed)
    story = StoryContext(script, seed, history, sum(map(len, trials_by_scene.values())), dry_run)
    story.award_candies(history.candies_won)
    scenes: list[StoryScene] = []
    number = 0
    for name, settings in zip(script.settings.scene_names, script.settings.scenes, strict=True):
        number += settings.type not in ("practice", "image", "video")
        match settings:
            case PracticeSettings():
                scenes.append(PracticeScene(story, name, settings))
            case PreferencesSettings():
                scenes.append(PreferencesScene(story, name, number, settings))
            case InstructionsSettings():
                scenes.append(InstructionsScene(story, name, number, settings))
            case TrialsSettings():
                scenes.append(TrialsScene(story, name, number, settings, trials_by_scene[name]))
            case StimulusSettings():
                scenes.append(StimulusScene(story, name, settings))
            case ClosingSettings():
                scenes.append(ClosingScene(story, name, number, trials_by_scene[name]))
    return scenes


def _estimate_duration_s(scene: StoryScene, screen: Screen, *, max_duration_s: float) -> float:
    """Return the duration of a dry run of `scene`, stopping once it exceeds `max_duration_s`."""
    stage = Stage(scene.name, screen)
    for _ in scene.play(stage):
        stage.time_s += DRY_RUN_STEP_S
        if stage.time_s > max_duration_s:
            break
    return stage.time_s
