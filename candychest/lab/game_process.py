"""The game process: sends the game's events to LSL and the recorder, and executes experimenter commands."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, override

from candychest.lab.calibration import Calibrator
from candychest.lab.gaze_targets import (
    build_webcam_scenes,
    is_showing_final_targets,
    repeat_webcam_calibration,
)
from candychest.lab.messages import (
    Answer,
    ExperimenterCommand,
    GameReady,
    GameStatus,
    KeyPressed,
    Notice,
    OpenWindow,
    StreamStateChanged,
    WindowOpened,
)
from candychest.lab.run_config import RunConfig
from candychest.lab.shortcuts import describe_request
from candychest_capture.channel import MessageChannel, receive_playback_position_s
from candychest_capture.encryption import StreamContext
from candychest_capture.messages import GameFrames, PlaybackPosition, TrackerData
from candychest_capture.source import StreamSource
from candychest_common.drawing import DrawList
from candychest_common.markers import Marker, MarkerKind
from candychest_common.samples import GazeSample, MouseSample
from candychest_game import loop
from candychest_game.game import Game
from candychest_recordings.summary import FINISHED, STOPPED
from candychest_scenes.story.two_chests.intermissions import AttentionScene

if TYPE_CHECKING:
    from candychest_game.keys import KeyPress
    from candychest_game.window import Window

FRAME_BATCH_SIZE = 6
STATUS_INTERVAL_S = 0.1
RECENT_ANSWER_COUNT = 5
MAX_VIDEO_LAG_S = 0.75  # on the session clock


def run_game(
    control: MessageChannel,
    recorder: Connection,
    context: StreamContext,
    config: RunConfig,
    video_pipe: Connection | None,
) -> None:
    source = StreamSource(
        control, recorder, context, ["markers", "mouse", *(["gaze"] if config.simulates_tracker else [])]
    )
    video_channel = MessageChannel(video_pipe) if video_pipe else None
    experiment = config.create_experiment()
    assets = experiment.collect_assets()
    control.send(GameReady(assets))
    request = control.receive_message(None)
    if not isinstance(request, OpenWindow):
        return
    with ExitStack() as stack:
        window = None if config.headless else stack.enter_context(_open_window(config, assets))
        screen = config.lab.screen.to_screen(window.size_px if window else None)
        calibrator = (
            Calibrator(
                config.lab.calibration,
                control,
                can_calibrate=request.tracker.can_calibrate,
                records_video=config.records_video,
            )
            if request.tracker
            else None
        )
        webcam_scenes = build_webcam_scenes() if config.uses_webcam_gaze else None
        game = experiment.create_game(
            seed=config.seed,
            screen=screen,
            previous_markers=config.resume_state.markers if config.resume_state else (),
            extra_scenes=calibrator.build_scenes() if calibrator else webcam_scenes,
        )
        if window:
            window.preload_sprites(game.get_preload_sprites())
        control.send(WindowOpened(screen))
        sink = _RecordingSink(source, config, video_channel, calibrator, window)
        if clock := source.wait_for_start():
            clock.sleep_until(clock.start_s)
            player = (
                experiment.create_player(
                    config.player, config.seed, screen, age_months=config.participant.age_months
                )
                if config.player
                else None
            )
            loop.run_game(game, clock=clock, screen=screen, window=window, player=player, sink=sink)
            sink.send_frames()
        if video_channel:
            video_channel.close()
        source.end_streams(sink.ending)


def _is_fullscreen_on_only_display(config: RunConfig) -> bool:
    from candychest_game.window import get_display_sizes_px

    return not config.lab.screen.window and len(get_display_sizes_px()) == 1


def _open_window(config: RunConfig, assets: dict[str, bytes]) -> Window:
    from candychest_game.sound_player import open_mixer_or_dummy
    from candychest_game.window import Window

    if not config.requires_sound:
        open_mixer_or_dummy()
    screen = config.lab.screen
    return Window(
        assets,
        display=screen.display,
        size_px=screen.window_px,
        grab=not config.player,
        volume=config.lab.volume,
    )


class _RecordingSink(loop.GameEventSink):
    """The `GameEventSink` of a recorded session."""

    def __init__(
        self,
        source: StreamSource,
        config: RunConfig,
        video_channel: MessageChannel | None,
        calibrator: Calibrator | None,
        window: Window | None,
    ) -> None:
        self.ending: str | None = None
        self._source, self._config, self._video_channel = source, config, video_channel
        self._calibrator, self._window = calibrator, window
        self._frames: list[tuple[float, DrawList, bool]] = []
        self._sprites: DrawList = ()
        self._latest_gaze: GazeSample | None = None
        self._now_s = self._video_time_s = self._next_status_s = 0.0
        self._recent_answers: deque[Answer] = deque(maxlen=RECENT_ANSWER_COUNT)
        self._lost_streams: set[str] = set()
        self._paused_for_device = self._hidden = self._is_input_released = False
        self._request_text: str | None = None
        self._covers_console = window is not None and _is_fullscreen_on_only_display(config)

    @override
    def write_marker(self, marker: Marker) -> None:
        self._source.outlets["markers"].push_sample(marker)
        if marker.kind == MarkerKind.GAME_END:
            self.ending = FINISHED
        elif marker.kind == MarkerKind.OUTCOME:
            self._recent_answers.append(Answer._make(map(marker.fields.get, Answer._fields)))
        elif marker.kind == MarkerKind.PAUSE and marker.fields.get("cause") == "covered":
            self._source.control.send(
                Notice("Another window covered the game, so it is paused; Ctrl+Shift+P resumes.")
            )

    @override
    def write_mouse(self, sample: MouseSample) -> None:
        self._source.outlets["mouse"].push_sample(sample)

    @override
    def write_gaze(self, sample: GazeSample) -> None:
        if self._config.simulates_tracker:
            self._source.outlets["gaze"].push_sample(sample)
        self._latest_gaze = sample

    @override
    def write_frame(self, flip_s: float, sprites: DrawList, late: bool) -> None:
        self._now_s, self._sprites = flip_s, sprites
        self._frames.append((flip_s, sprites, late))
        if len(self._frames) >= FRAME_BATCH_SIZE:
            self.send_frames()

    def send_frames(self) -> None:
        self._source.recorder.send(GameFrames(self._frames))
        self._frames = []
        if channel := self._video_channel:
            channel.send(PlaybackPosition(self._now_s))
            while self._now_s - self._video_time_s > MAX_VIDEO_LAG_S and not channel.is_disconnected:
                self._video_time_s = receive_playback_position_s(channel, self._video_time_s)

    @override
    def poll_commands(self, game: Game, keys: Sequence[KeyPress]) -> None:
        control = self._source.control
        for key in keys:
            control.send(KeyPressed(key))
        if self._config.speed > 1 and self._frames:
            return  # polling once per frame batch makes a simulation much faster
        for message in self._source.exchange_messages():
            match message:
                case ExperimenterCommand():
                    self._handle_command(game, message)
                    self._update_visibility(game, message.name)
                case StreamStateChanged():
                    self._handle_stream_state(game, message)
                    self._update_visibility(game)
                case TrackerData() if self._calibrator:
                    self._calibrator.handle_tracker_data(message)
        view = game.view
        request_text = describe_request(view)
        if request_text and request_text != self._request_text and not self._config.player:
            control.send(Notice(request_text))
        self._request_text = request_text
        needs_attention = bool(
            self._get_lost_required_streams() or (request_text and not self._config.player)
        )
        game.alert = self._covers_console and needs_attention
        if self._source.stopping:
            game.stop()
        if self._source.local_clock() >= self._next_status_s:
            self._next_status_s = self._source.local_clock() + STATUS_INTERVAL_S
            control.try_send(self._build_status(game))

    def _build_status(self, game: Game) -> GameStatus:
        calibrator = self._calibrator
        return GameStatus(
            progress=game.progress,
            paused=game.paused,
            hidden=self._hidden,
            awaiting_decision=bool(calibrator and calibrator.awaiting_decision),
            calibration=calibrator.last_result if calibrator else None,
            sprites=self._sprites if self._config.preview_enabled else (),
            simulated_gaze=self._latest_gaze,
            view=game.view,
            calibration_points=tuple(calibrator.measured_points) if calibrator else (),
            recent_answers=tuple(self._recent_answers),
        )

    def _handle_command(self, game: Game, message: ExperimenterCommand) -> None:
        command = message.name
        if command == "pause_or_resume":
            command = "resume" if game.paused else "pause"
        if command in ("pause", "resume", "hide", "recalibrate"):
            self._paused_for_device = False  # a reconnection no longer resumes the game
        match command:
            case "pause" | "hide":
                game.pause()
            case "resume":
                game.resume()
            case "skip":
                game.skip_scene()
            case "stop" if is_showing_final_targets(game):  # the experiment itself is complete
                game.resume()
                game.skip_scene()
            case "stop":
                self.ending = STOPPED
                game.request_stop()
            case "repeat" | "pointing" | "continue" | "name_called":
                game.send_scene_command(command)
            case "attention" if not game.in_interlude and not game.paused:
                game.start_interlude(AttentionScene())
            case "answer_left" | "answer_right":
                game.submit_answer("left" if command == "answer_left" else "right")
            case "note":
                game.add_note(message.note)
            case "recalibrate" | "redo_point" | "without_gaze" if self._calibrator:
                self._calibrator.handle_command(game, command)
            case "recalibrate" if self._config.uses_webcam_gaze:
                repeat_webcam_calibration(game)

    def _update_visibility(self, game: Game, command: str | None = None) -> None:
        # Hiding requires a console: otherwise no window would receive the shortcut that resumes the game.
        should_hide = command == "hide" and self._config.preview_enabled
        hidden = should_hide or (
            self._hidden and (game.paused or (command == "stop" and not game.in_interlude))
        )
        # A child who points needs no pointer. On its own display the game stays visible without it.
        has_own_display = self._window is not None and not self._window.shares_display
        is_input_released = hidden or (game.pointing and has_own_display and self._config.preview_enabled)
        if self._window and is_input_released != self._is_input_released:
            self._window.set_hidden(is_input_released)
        self._hidden, self._is_input_released = hidden, is_input_released

    def _handle_stream_state(self, game: Game, message: StreamStateChanged) -> None:
        stream, lost = message.stream, message.lost
        # `_now_s` is 0 until the first frame.
        now_s = max(self._now_s, self._source.clock.start_s if self._source.clock else 0.0)
        self.write_marker(
            Marker(now_s, MarkerKind.GAP, {"stream": stream, "state": "lost" if lost else "back"})
        )
        (self._lost_streams.add if lost else self._lost_streams.discard)(stream)
        if (
            stream in self._get_lost_required_streams()
            and not game.paused
            and self._config.lab.when_device_lost == "pause"
        ):
            self._paused_for_device = True
            game.pause()
        elif not self._get_lost_required_streams() and self._paused_for_device:
            self._paused_for_device = False
            game.resume()

    def _get_lost_required_streams(self) -> set[str]:
        """Return the lost streams, except gaze if the experimenter chose to continue without it."""
        return (
            self._lost_streams - {"gaze"}
            if self._calibrator and self._calibrator.gaze_disabled
            else self._lost_streams
        )
