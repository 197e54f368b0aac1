"""A sequence of scenes, advanced one frame per step. It has no window, reads no clock and never sleeps."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from candychest_common.drawing import DrawList, Sprite
from candychest_common.markers import Marker, MarkerKind, SceneStartPayload
from candychest_common.samples import MouseSample
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH, Screen
from candychest_game.areas import find_area_at
from candychest_game.experimenter import ExperimenterView, SceneCommand
from candychest_game.scene import Click, Scene, Side, Stage, Target

# Presses within this interval and distance form one burst: a double click or repeated clicking.
BURST_GAP_S = 0.6
BURST_RADIUS = 80.0
CLICK_FEEDBACK_S = 0.4


def compute_elapsed_s(start_s: float, end_s: float) -> float:
    """Return `end_s - start_s`, rounded to remove an error that depends on the clock's origin.

    That error would occasionally extend a wait by one frame, so a seed would not reproduce its session.
    """
    return round(end_s - start_s, 7)


class Frame(NamedTuple):
    """The draw list and markers of one step. Sounds are requested through `sound` markers."""

    sprites: DrawList = ()
    markers: tuple[Marker, ...] = ()
    targets: tuple[Target, ...] = ()  # the clickable targets


class GameProgress(NamedTuple):
    scene_name: str
    scene_index: int  # zero-based
    scene_count: int
    fraction_done: float
    remaining_s: float


class _ActiveScene:
    """A started scene, with its stage and its generator."""

    def __init__(self, scene: Scene, screen: Screen, *, interlude: bool) -> None:
        self.scene = scene
        self.interlude = interlude
        self.stage = Stage(scene.name, screen)
        self.steps = scene.play(self.stage)
        self.last_step_s: float | None = None  # on the session clock

    @property
    def start_payload(self) -> SceneStartPayload:
        scene = self.scene
        return {
            "scene": scene.name,
            "type": scene.type,
            "number": scene.number,
            "visitor": scene.visitor,
            "interlude": self.interlude,
        }


class Game:
    """Runs `scenes` in order. The markers of an experimenter's command appear in the next frame.

    `draw_click_feedback(x, y, progress)` is drawn after every press. `request_stop` runs `farewell_scene`.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        *,
        screen: Screen,
        draw_pointer: Callable[[float, float], Iterable[Sprite]],
        draw_pause_screen: Callable[[float], Iterable[Sprite]],
        alert_sprites: Iterable[Sprite] = (),
        draw_click_feedback: Callable[[float, float, float], Iterable[Sprite]] | None = None,
        farewell_scene: Scene | None = None,
    ) -> None:
        self.scenes = tuple(scenes)
        self.screen = screen
        self.finished = False
        self.paused = False
        self.alert = False  # if true, `alert_sprites` are drawn, for an experimenter with no console
        self.pointing = False
        self._draw_click_feedback = draw_click_feedback
        self._farewell_scene = farewell_scene
        self._stop_requested = False
        self._scene_commands: list[SceneCommand] = []
        self._alert_sprites = tuple(alert_sprites)
        self._draw_pointer = draw_pointer
        self._draw_pause_screen = draw_pause_screen
        self._completed_count = 0
        self._scene_stack: list[_ActiveScene] = []  # the script's scene, then any interlude
        self._pending_markers: list[tuple[str, Mapping[str, object]]] = []
        self._stopping = False
        self._experimenter_side: Side | None = None
        self._now_s: float | None = None
        self._displayed: _ActiveScene | None = None  # the scene drawn in the last frame
        self._sprites: DrawList = ()
        self._paused_s = 0.0
        self._pointer = (STAGE_WIDTH / 2, STAGE_HEIGHT / 2)
        self._pressed = False
        self._last_press = Click(-math.inf, 0.0, 0.0, -math.inf)  # on the session clock

    def pause(self, *, cause: str | None = None) -> None:
        if not self.paused and not self._stopping:
            self.paused, self._paused_s = True, 0.0
            self._queue_marker(MarkerKind.PAUSE, **({"cause": cause} if cause else {}))

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self._queue_marker(MarkerKind.RESUME)

    def skip_scene(self) -> None:
        """End the active scene. A paused game stays paused."""
        if self._scene_stack:
            self._queue_marker(MarkerKind.SKIP)
            self._end_scene(skipped=True)

    def stop(self) -> None:
        """End the game at the next step."""
        if not self._stopping:
            self._abort_scenes()
            self._stopping = True

    def request_stop(self) -> None:
        """End the game after the farewell scene. Without one, or on a second request, end it immediately."""
        if self._farewell_scene and not self._stop_requested and not self._stopping:
            self._abort_scenes()
            self._begin_scene(self._farewell_scene, interlude=True)
        else:
            self.stop()

    def _abort_scenes(self) -> None:
        self.resume()
        if not self._stop_requested:
            self._queue_marker(MarkerKind.STOP)
        self._stop_requested = True
        while self._scene_stack:
            self._end_scene(skipped=True)

    def send_scene_command(self, command: SceneCommand) -> None:
        """Pass `command` to the active scene. `pointing` toggles the mode, or sets it during an alert."""
        has_alert = self.view.alert is not None
        if command == "pointing":
            self.pointing = has_alert or not self.pointing
            self._queue_marker(MarkerKind.INPUT_MODE, mode="pointing" if self.pointing else "mouse")
        if has_alert or not self.paused:  # a decision made during a pause takes effect after it
            self._scene_commands.append(command)

    @property
    def active_scene(self) -> Scene | None:
        return self._scene_stack[-1].scene if self._scene_stack else None

    @property
    def in_interlude(self) -> bool:
        return bool(self._scene_stack) and self._scene_stack[-1].interlude

    @property
    def view(self) -> ExperimenterView:
        view = ExperimenterView(pointing=self.pointing, stopping=self._stop_requested)
        if not self._scene_stack:
            return view
        stage = self._scene_stack[-1].stage
        awaiting_answer = any(target.side for target in stage.targets)
        return view._replace(
            alert=stage.alert, prompt=stage.prompt, trial=stage.trial, awaiting_answer=awaiting_answer
        )

    def submit_answer(self, side: Side) -> None:
        """Select the option on `side` for a child who points or speaks. Ignored with no open question."""
        self._experimenter_side = side

    def add_note(self, text: str) -> None:
        self._queue_marker(MarkerKind.NOTE, text=text)

    def start_interlude(self, scene: Scene) -> None:
        """Suspend the active scene and run `scene`. This ends a pause and replaces any other interlude."""
        if self._stopping or self._stop_requested:
            return
        self.resume()
        if self.in_interlude:
            self._end_scene(skipped=True)
        self._begin_scene(scene, interlude=True)

    @property
    def progress(self) -> GameProgress:
        upcoming = self.scenes[self._completed_count :]
        remaining_s = sum(scene.expected_s for scene in upcoming)
        if self._scene_stack and not self._scene_stack[0].interlude:
            remaining_s -= min(self._scene_stack[0].stage.time_s, 0.95 * upcoming[0].expected_s)
        total_s = sum(scene.expected_s for scene in self.scenes)
        name = self._scene_stack[-1].scene.name if self._scene_stack else upcoming[0].name if upcoming else ""
        index = max(0, min(self._completed_count, len(self.scenes) - 1))
        return GameProgress(
            name, index, len(self.scenes), 1 - remaining_s / total_s if total_s else 1.0, remaining_s
        )

    def get_preload_sprites(self) -> Iterator[Sprite]:
        """Yield a representative sprite for each asset, for `Renderer.preload_sprites`."""
        yield from self._draw_pause_screen(0.0)
        yield from self._draw_pointer(*self._pointer)
        if self._draw_click_feedback:
            yield from self._draw_click_feedback(*self._pointer, 0.0)
        for scene in self.scenes:
            yield from scene.get_preload_sprites()

    def record_flip(self, flip_s: float) -> None:
        """Record when the last frame was displayed, so that response times start at `flip_s`."""
        if self._displayed and self._now_s is not None:
            self._displayed.stage.display_lag_s = flip_s - self._now_s

    def step(self, now_s: float, mouse_samples: Sequence[MouseSample]) -> Frame:
        """Advance to `now_s`. `mouse_samples` holds the samples since the previous step."""
        elapsed_s = 0.0 if self._now_s is None else compute_elapsed_s(self._now_s, now_s)
        self._now_s = now_s
        presses = self._detect_presses(mouse_samples)
        side, self._experimenter_side = self._experimenter_side, None
        markers = self._flush_markers(now_s)
        clicked_scene = self._scene_stack[-1].scene.name if self._scene_stack else None
        clicks = presses
        if self.paused:
            self._paused_s += elapsed_s
        elif self._scene_stack and self._scene_stack[-1] is self._displayed:
            # A scene receives elapsed time and input only if it was displayed during that time.
            stage = self._scene_stack[-1].stage
            stage.time_s += elapsed_s
            clicks = [
                replace(
                    press,
                    time_s=stage.time_s - compute_elapsed_s(press.time_s, now_s),
                    burst_start_s=stage.time_s - compute_elapsed_s(press.burst_start_s, now_s),
                )
                for press in presses
            ]
            stage.clicks, stage.experimenter_side = clicks, side
        active = None if self.paused or self._stopping else self._advance_scene(now_s, markers)
        click_markers = [
            self._build_click_marker(press, clicked_scene, accepted=click.accepted)
            for press, click in zip(presses, clicks, strict=True)
        ]
        self.finished = self._stopping
        self._displayed = active
        if active is None:
            self._sprites = tuple(self._draw_pause_screen(self._paused_s))
        else:
            has_pointer = active.stage.targets or active.stage.always_show_pointer
            pointer_sprites = self._draw_pointer(*self._pointer) if has_pointer else ()
            self._sprites = (*active.scene.draw(active.stage), *pointer_sprites)
        press = self._last_press
        if self._draw_click_feedback and now_s - press.time_s < CLICK_FEEDBACK_S:
            progress = max(0.0, compute_elapsed_s(press.time_s, now_s)) / CLICK_FEEDBACK_S
            self._sprites += tuple(self._draw_click_feedback(press.x, press.y, progress))
        if self.alert:
            self._sprites += self._alert_sprites
        return Frame(self._sprites, (*click_markers, *markers), active.stage.targets if active else ())

    def _advance_scene(self, now_s: float, markers: list[Marker]) -> _ActiveScene | None:
        """Step the active scene, or the next one if it ends. Return None when no scene remains."""
        while self._scene_stack or self._completed_count < len(self.scenes):
            if not self._scene_stack and self._stop_requested:
                break
            if not self._scene_stack:
                self._begin_scene(self.scenes[self._completed_count], interlude=False)
            active = self._scene_stack[-1]
            active.stage.now_s, active.stage.pointer = now_s, self._pointer
            active.stage.pointing = self.pointing
            active.stage.commands, self._scene_commands = self._scene_commands, []
            is_resuming = active is not self._displayed and active.last_step_s is not None
            active.stage.interrupted_s = now_s - (active.last_step_s or 0.0) if is_resuming else 0.0
            active.last_step_s = now_s
            markers += self._flush_markers(now_s)
            ended = next(active.steps, True)
            markers += active.stage.markers
            active.stage.markers, active.stage.clicks, active.stage.experimenter_side = [], [], None
            if not ended:
                return active
            self._end_scene(skipped=False)
        self._stopping = True
        if not self._stop_requested:
            self._queue_marker(MarkerKind.GAME_END)
        markers += self._flush_markers(now_s)
        return None

    def _begin_scene(self, scene: Scene, *, interlude: bool) -> None:
        self._scene_stack.append(_ActiveScene(scene, self.screen, interlude=interlude))
        self._pending_markers.append((MarkerKind.SCENE_START, self._scene_stack[-1].start_payload))

    def _end_scene(self, *, skipped: bool) -> None:
        active = self._scene_stack.pop()
        active.steps.close()
        self._pending_markers += [(marker.kind, marker.fields) for marker in active.stage.markers]
        self._pending_markers.append((MarkerKind.SCENE_END, {**active.start_payload, "skipped": skipped}))
        self._completed_count += not active.interlude

    def _queue_marker(self, kind: MarkerKind, **fields: object) -> None:
        self._pending_markers.append(
            (kind, {"scene": self._scene_stack[-1].scene.name if self._scene_stack else None, **fields})
        )

    def _flush_markers(self, now_s: float) -> list[Marker]:
        markers = [Marker(now_s, str(kind), dict(fields)) for kind, fields in self._pending_markers]
        self._pending_markers.clear()
        return markers

    def _detect_presses(self, samples: Sequence[MouseSample]) -> list[Click]:
        presses = []
        for sample in samples:
            x, y = self._pointer = self.screen.px_to_stage(sample.x_px, sample.y_px)
            if sample.pressed and not self._pressed:
                previous = self._last_press
                within_gap = compute_elapsed_s(previous.time_s, sample.time_s) < BURST_GAP_S
                same_burst = within_gap and math.hypot(x - previous.x, y - previous.y) < BURST_RADIUS
                self._last_press = Click(
                    sample.time_s, x, y, previous.burst_start_s if same_burst else sample.time_s
                )
                presses.append(self._last_press)
            self._pressed = bool(sample.pressed)
        return presses

    def _build_click_marker(self, press: Click, scene_name: str | None, *, accepted: bool) -> Marker:
        x_px, y_px = self.screen.stage_to_px(press.x, press.y)
        fields = {"scene": scene_name, "x_px": round(x_px, 1), "y_px": round(y_px, 1), "accepted": accepted}
        return Marker(
            press.time_s,
            MarkerKind.CLICK.value,
            {
                **fields,
                "area": find_area_at(self._sprites, press.x, press.y),
                "by": "experimenter" if self.pointing else "child",
            },
        )
