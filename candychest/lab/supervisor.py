"""The session supervisor: starts the child processes, routes their messages, and finalises the file."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Self

from candychest.lab import entry_points
from candychest.lab.messages import (
    ExperimenterCommand,
    GameReady,
    GameStatus,
    KeyPressed,
    Notice,
    OpenWindow,
    StreamStateChanged,
    WindowOpened,
)
from candychest.lab.processes import PROCESS_CONTEXT, start_process
from candychest.lab.run_config import RunConfig
from candychest.lab.settings import format_screen
from candychest.lab.shortcuts import ShortcutHandler
from candychest_capture import messages
from candychest_capture.channel import MessageChannel
from candychest_capture.encryption import StreamContext
from candychest_capture.health import StreamHealth
from candychest_common.errors import CandyChestError, InputError
from candychest_common.lsl import load_lsl
from candychest_common.screen import Screen
from candychest_recordings.header import Header
from candychest_recordings.layout import AUDIO_STREAM, MICROPHONE_DEVICE
from candychest_recordings.paths import JOURNAL_SUFFIX, find_part_file
from candychest_recordings.recovery import finalise_journal

if TYPE_CHECKING:
    import numpy as np

    from candychest_game.keys import KeyPress

READY_TIMEOUT_S = 120.0
EXIT_TIMEOUT_S = 10.0
START_DELAY_S = 0.3  # lets the recorder open the journal before time zero
DEVICE_NAMES = {"video": "The camera", AUDIO_STREAM: "The microphone", "gaze": "The eye tracker"}


class SessionSupervisor:
    """A context manager for one run: `open` the devices, `start` the game, and `wait` for the file.

    A monitor thread updates the public attributes, which a console may read at any time. If one process dies
    the others are stopped cleanly, since the game must never continue unrecorded.
    """

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.notices = deque(config.validate())  # messages for the experimenter; the consumer pops them
        self._experiment = config.create_experiment()
        self.shortcut_handler = ShortcutHandler()
        self.assets: dict[str, bytes] = {}  # the experiment's images and sounds, once `open` has returned
        self.preview: np.ndarray | None = None
        self.microphone: messages.MicrophoneLevel | None = (
            None  # at 10 Hz from `open` on, if audio is recorded
        )
        self.tracker: messages.TrackerStatus | None = None
        self.game: GameStatus | None = None
        self.health: dict[str, StreamHealth] = {}
        self.screen: Screen | None = None
        self.path: Path | None = None
        self.error: CandyChestError | None = None
        self.processes: dict[str, BaseProcess] = {}
        self.stream_context = StreamContext(config.lab.lsl.share, config.lab.lsl.peers)
        self.stopping = False
        self._channels: dict[str, MessageChannel] = {}
        self._ready_processes: set[str] = set()
        self._ended_processes: set[str] = set()
        self._failed_processes: set[str] = set()
        self._camera_ready: messages.CameraReady | None = None
        self._microphone_ready: messages.MicrophoneReady | None = None
        self._tracker_ready: messages.TrackerReady | None = None
        self._external_streams: dict[str, messages.ExternalStreamMetadata] = {}
        self._recorder_pipes: list[Connection] = []
        self._closed = threading.Event()
        self._state_changed = threading.Condition()
        self._monitor_thread = threading.Thread(target=self._monitor_processes, daemon=True)

    def __enter__(self) -> Self:
        self._monitor_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def failed_processes(self) -> set[str]:
        """After a failure, the processes that caused it, or else those that never became ready."""
        return self._failed_processes or self._channels.keys() - self._ready_processes

    def open(self) -> None:
        """Start the child processes, and wait until they are ready. Nothing is recorded yet."""
        config, lab, context = self.config, self.config.lab, self.stream_context
        synchronises_video = config.player and config.video and config.records_video
        camera_pipe, game_pipe = PROCESS_CONTEXT.Pipe() if synchronises_video else (None, None)
        if config.records_video:
            self._start_process(
                "camera",
                entry_points.run_camera_process,
                self._create_recorder_pipe(),
                context,
                lab.camera,
                config.video,
                camera_pipe,
                preview_enabled=config.preview_enabled,
            )
        if config.records_audio:
            self._start_process(
                "microphone",
                entry_points.run_microphone_process,
                self._create_recorder_pipe(),
                context,
                lab.microphone,
            )
        if config.uses_tracker:
            self._start_process(
                "tracker",
                entry_points.run_tracker_process,
                self._create_recorder_pipe(),
                context,
                lab.tracker,
                lab.screen.to_screen(),
            )
        self._start_process(
            "game", entry_points.run_game_process, self._create_recorder_pipe(), context, config, game_pipe
        )
        streams = ["markers", "mouse"]
        streams += ["gaze"] * (config.uses_tracker or config.simulates_tracker)
        streams += ["video"] * config.records_video
        self._start_process(
            "recorder",
            entry_points.run_recorder_process,
            context,
            streams,
            lab.lsl.record,
            *self._recorder_pipes,
        )
        self._wait_until(lambda: self._ready_processes == self._channels.keys())

    def start(self) -> None:
        """Open the game's window and the journal, and start the session clock."""
        config = self.config
        self._channels["game"].send(OpenWindow(self._tracker_ready))
        self._wait_until(lambda: self.screen is not None)
        screen = self.screen
        assert screen
        if config.resume_state and screen != (original_screen := config.resume_state.header.screen):
            raise InputError(
                f"This session began on a screen of {format_screen(original_screen)}, and must be resumed "
                f"with the same geometry, not {format_screen(screen)}."
            )
        if "tracker" in self._channels:
            self._channels["tracker"].send(messages.SetScreen(screen))
        header = self._build_header(screen, load_lsl(self.stream_context.peers).local_clock() + START_DELAY_S)
        storage, path = config.lab.storage, config.get_output_path()
        self._channels["recorder"].send(
            messages.OpenJournal(path, header, self.assets, storage.group, storage.keep_free_mb)
        )
        self._wait_until(lambda: self.path is not None)
        for name, channel in self._channels.items():
            if name != "recorder":
                channel.send(messages.StartSession(header.start_s, config.speed))

    def send_command(self, name: str) -> None:
        """Send the game a command of `shortcuts.SHORTCUTS` other than "note", or "pause" or "resume"."""
        self._channels["game"].send(ExperimenterCommand(name))

    def handle_key(self, key: KeyPress) -> None:
        """Handle a key press from the game's window or the console."""
        if command := self.shortcut_handler.handle_key(key, time.monotonic()):
            if command.name == "note":
                self.add_note(command.note)
            else:
                self._channels["game"].send(command)

    def add_note(self, text: str) -> None:
        self._channels["game"].send(ExperimenterCommand("note", text))
        self.notices.append(f"Noted: {text}")

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait up to `timeout_s` for the recorder to end, and return whether it has."""
        with self._state_changed:
            return self._state_changed.wait_for(lambda: self._channels["recorder"].is_disconnected, timeout_s)

    def close(self) -> None:
        """Stop all processes. If the recorder died, finalise its journal."""
        if self._closed.is_set():
            return
        self._stop_processes()
        if self.path:
            self.wait()
        self._closed.set()
        self._monitor_thread.join()
        for channel in self._channels.values():
            channel.close()
        for process in self.processes.values():
            process.join(EXIT_TIMEOUT_S if self.path else 0.5)
            if process.is_alive():
                process.terminate()
                process.join()
        if self.path and find_part_file(self.path) and not self.path.exists():
            finalise_journal(self.path.with_suffix(JOURNAL_SUFFIX))

    def _build_header(self, screen: Screen, start_s: float) -> Header:
        config, lab, experiment, tracker = self.config, self.config.lab, self._experiment, self._tracker_ready
        devices = {
            "lab": lab.model_dump(
                mode="json", exclude={"storage": True, "script": True, "microphone": {"file"}}
            )
        }
        if not lab.has_tracker:
            devices["lab"]["tracker"]["driver"] = "webcam" if config.uses_webcam_gaze else "none"
        if self._camera_ready:
            devices["camera"] = self._camera_ready.metadata
        if self._microphone_ready:
            devices[MICROPHONE_DEVICE] = self._microphone_ready.metadata
        if tracker:
            devices["tracker"] = asdict(tracker)
        header = Header(
            participant=config.participant,
            screen=screen,
            consent=config.consent,
            script_name=experiment.name,
            script_source=experiment.source,
            script_text=experiment.text,
            language=experiment.language_name,
            seed=config.seed,
            simulated=bool(
                config.player or config.video or config.loops_audio_file or (tracker and not tracker.live)
            ),
            player=config.player,
            speed=config.speed,
            start_s=start_s,
            video_delay_s=0.0 if config.video else lab.camera.delay_s,
            devices=devices,
            outside_streams={name: dict(metadata) for name, metadata in self._external_streams.items()},
        )
        if not (resume_state := config.resume_state):
            return header
        return replace(
            header,
            session_id=resume_state.header.session_id,
            part=resume_state.header.part + 1,
            previous_part=resume_state.last_part_path.with_suffix(".h5").name,
        )

    def _create_recorder_pipe(self) -> Connection:
        """Return a source's end of a new pipe to the recorder."""
        source_connection, recorder_connection = PROCESS_CONTEXT.Pipe()
        self._recorder_pipes.append(recorder_connection)
        return source_connection

    def _start_process[**Parameters](
        self,
        name: str,
        target: Callable[Concatenate[MessageChannel, Parameters], None],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> None:
        self.processes[name], channel = start_process(name, target, *args, **kwargs)
        # Copy on write, because the monitor thread may be iterating over the dict.
        self._channels = self._channels | {name: channel}

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._state_changed:
            self._state_changed.wait_for(lambda: condition() or self.error or self.stopping, READY_TIMEOUT_S)
        if self.error or not condition():
            raise self.error or CandyChestError(
                f"The session's processes stopped, or were not ready within {READY_TIMEOUT_S:g} s."
            )

    def _stop_processes(self) -> None:
        if not self.stopping:
            self.stopping = True
            for channel in self._channels.values():
                channel.send(messages.StopSession())

    def _monitor_processes(self) -> None:
        while not self._closed.is_set():
            open_channels = {
                name: channel for name, channel in self._channels.items() if not channel.is_disconnected
            }
            if open_channels:
                wait([channel.connection for channel in open_channels.values()], timeout=0.05)
            else:
                self._closed.wait(0.05)
            with self._state_changed:
                for name, channel in open_channels.items():
                    for message in channel.receive_messages():
                        self._handle_message(name, message)
                    if channel.is_disconnected and name not in self._ended_processes and not self.stopping:
                        self._handle_failure(name, CandyChestError(f"The {name} process ended unexpectedly."))
                self._state_changed.notify_all()

    def _handle_message(self, sender: str, message: messages.Message) -> None:
        match message:
            case messages.CameraReady():
                self._camera_ready = message
                self._ready_processes.add(sender)
            case messages.MicrophoneReady():
                self._microphone_ready = message
                self._ready_processes.add(sender)
            case messages.TrackerReady():
                self._tracker_ready = message
                self._ready_processes.add(sender)
            case GameReady():
                self.assets = message.assets
                self._ready_processes.add(sender)
            case messages.RecorderReady():
                self._external_streams = message.external_streams
                self._ready_processes.add(sender)
            case WindowOpened():
                self.screen = message.screen
            case messages.JournalOpened():
                self.path = message.path
            case messages.CameraPreview():
                self.preview = message.image
            case messages.MicrophoneLevel():
                self._update_microphone_level(message)
            case messages.TrackerStatus():
                self.tracker = message
            case GameStatus():
                self.game = message
            case messages.HealthReport():
                self._update_health(message.streams)
            case Notice():
                self.notices.append(message.text)
            case KeyPressed():
                self.handle_key(message.key)
            case messages.TrackerCommand():
                self._channels["tracker"].send(message)
            case messages.TrackerData():
                self._channels["game"].send(message)
            case messages.StopRequested():
                self._stop_processes()
            case messages.JournalFinalised():
                self._ended_processes.add(sender)
            case messages.ProcessFailed():
                self._handle_failure(sender, message.error)

    def _handle_failure(self, process_name: str, error: CandyChestError) -> None:
        self.error = self.error or error
        self._failed_processes.add(process_name)
        self._stop_processes()

    def _update_microphone_level(self, level: messages.MicrophoneLevel) -> None:
        """Report digital silence. It does not pause the game, since a noise gate also produces it."""
        if level.is_muted != bool(self.microphone and self.microphone.is_muted) and not self.stopping:
            self.notices.append(
                "The microphone delivers only zeros; unmute it, and check the system's privacy settings."
                if level.is_muted
                else "The microphone delivers sound again."
            )
        self.microphone = level

    def _update_health(self, health: dict[str, StreamHealth]) -> None:
        simulated = {"gaze": self.config.player, "video": self.config.video}
        # Some trackers send no samples during their own calibration.
        calibrating = self.tracker is not None and self.tracker.calibrating
        health = {
            stream: state._replace(lost=False)
            if simulated.get(stream) or (stream == "gaze" and calibrating)
            else state
            for stream, state in health.items()
        }
        for stream, state in health.items():
            was_lost = stream in self.health and self.health[stream].lost
            if state.lost != was_lost and not self.stopping:
                device = DEVICE_NAMES.get(stream, f"The stream '{stream}'")
                self.notices.append(f"{device} has gone silent." if state.lost else f"{device} is back.")
                self._channels["game"].send(StreamStateChanged(stream, state.lost))
        self.health = health
