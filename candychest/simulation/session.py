"""A simulated session that is written directly to a file, without video, LSL or child processes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import override

from candychest.lab.experiment import BehaviourRates, ExperimentSource
from candychest.lab.experiment_loader import load_experiment
from candychest_common.clock import SessionClock
from candychest_common.drawing import DrawList
from candychest_common.markers import Marker
from candychest_common.samples import GazeSample, MouseSample
from candychest_common.screen import Screen
from candychest_game import loop
from candychest_game.game import Game
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter
from candychest_scenes.player import SimulatedPlayer


class InMemorySink(loop.GameEventSink):
    def __init__(self) -> None:
        self.markers: list[Marker] = []
        self.mouse_samples: list[MouseSample] = []
        self.gaze_samples: list[GazeSample] = []
        self.frames: list[tuple[float, DrawList, bool]] = []

    @override
    def write_marker(self, marker: Marker) -> None:
        self.markers.append(marker)

    @override
    def write_mouse(self, sample: MouseSample) -> None:
        self.mouse_samples.append(sample)

    @override
    def write_gaze(self, sample: GazeSample) -> None:
        self.gaze_samples.append(sample)

    @override
    def write_frame(self, flip_s: float, sprites: DrawList, late: bool) -> None:
        self.frames.append((flip_s, sprites, late))

    @override
    def poll_commands(self, game: Game, keys: Sequence[object]) -> None:
        """Do nothing: there is no experimenter."""


def simulate_game(game: Game, player: SimulatedPlayer, frame_rate_hz: float = 60) -> InMemorySink:
    """Run `game` at maximum speed, and return its events. Their times start at 0."""
    sink = InMemorySink()
    loop.run_game(
        game,
        clock=SessionClock(local_clock=lambda: math.inf, start_s=0.0),  # the loop never sleeps
        screen=game.screen,
        window=None,
        player=player,
        sink=sink,
        frame_rate_hz=frame_rate_hz,
    )
    return sink


def simulate_session(
    path: Path,
    *,
    script: ExperimentSource = "demo",
    player: str = "typical",
    seed: int = 0,
    participant: Participant,
    rates: BehaviourRates = None,
    frame_rate_hz: float = 60,
) -> Path:
    """Run the game with a simulated player at maximum speed, write the session to `path`, and return it."""
    experiment, screen = load_experiment(script, sex=participant.sex), Screen()
    sink = simulate_game(
        experiment.create_game(seed=seed, screen=screen),
        experiment.create_player(player, seed, screen, rates=rates, age_months=participant.age_months),
        frame_rate_hz,
    )
    header = Header(
        participant,
        screen=screen,
        script_name=experiment.name,
        script_source=experiment.source,
        script_text=experiment.text,
        language=experiment.language_name,
        seed=seed,
        simulated=True,
        player=player,
    )
    with SessionWriter(path, header) as writer:
        writer.add_assets(experiment.collect_assets())
        writer.add_markers(sink.markers)
        writer.add_samples("mouse", sink.mouse_samples)
        writer.add_samples("gaze", sink.gaze_samples)
        writer.add_draw_lists(sink.frames)
    return path
