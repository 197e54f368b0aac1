import itertools
from unittest.mock import MagicMock

import pytest

from candychest.lab.game_process import _RecordingSink
from candychest.lab.gaze_targets import build_webcam_scenes
from candychest.lab.messages import ExperimenterCommand, Notice, StreamStateChanged
from candychest.lab.run_config import RunConfig
from candychest.lab.settings import LabSettings
from candychest_common.markers import Marker
from candychest_common.screen import Screen
from candychest_recordings.header import Participant
from candychest_scenes.story.builder import create_game as create_scene_game


@pytest.fixture
def create_game(tmp_path, small_script, monkeypatch):
    """Return a factory of a game and a function that reports a lost or restored stream to its sink."""

    def create(when_device_lost, *, display_count=1, calibrator=None):
        monkeypatch.setattr(
            "candychest_game.window.get_display_sizes_px", lambda: [(1920, 1080)] * display_count
        )
        lab = LabSettings(when_device_lost=when_device_lost)
        config = RunConfig(Participant("P01"), tmp_path, lab, script_source=str(small_script))
        source = MagicMock(stopping=False, clock=None, local_clock=lambda: 0.0)
        game = config.create_experiment().create_game(seed=0, screen=Screen())
        sink = _RecordingSink(source, config, None, calibrator, MagicMock())

        def report_stream_state(stream, *, lost):
            source.exchange_messages.return_value = [StreamStateChanged(stream, lost)]
            sink.poll_commands(game, ())

        return game, report_stream_state

    return create


@pytest.mark.parametrize("display_count", [1, 2])
def test_lost_stream_alert_appears_in_game_only_on_single_display(create_game, display_count):
    game, report_stream_state = create_game("continue", display_count=display_count)

    report_stream_state("video", lost=True)
    assert (game.alert, game.paused) == (display_count == 1, False)
    report_stream_state("video", lost=False)
    assert not game.alert


def test_lost_gaze_does_not_pause_game_once_gaze_is_disabled(create_game):
    game, report_stream_state = create_game("pause", calibrator=MagicMock(gaze_disabled=True))

    report_stream_state("gaze", lost=True)
    assert (game.alert, game.paused) == (False, False)
    report_stream_state("video", lost=True)
    assert game.paused
    report_stream_state("video", lost=False)
    assert not game.paused


def test_covered_window_pause_sends_notice(tmp_path):
    source = MagicMock()
    sink = _RecordingSink(source, RunConfig(Participant("P01"), tmp_path), None, None, None)

    sink.write_marker(Marker(1.0, "pause", {}))
    sink.write_marker(Marker(2.0, "pause", {"cause": "covered"}))

    assert [type(call.args[0]) for call in source.control.send.call_args_list] == [Notice]


@pytest.mark.parametrize(("scene_count", "expected_ending"), [(1, "finished"), (2, "stopped")])
def test_stop_during_the_final_drift_targets_finishes_the_session(tmp_path, scene_count, expected_ending):
    source = MagicMock(stopping=False, local_clock=lambda: 0.0)
    source.exchange_messages.return_value = [ExperimenterCommand("stop")]
    sink = _RecordingSink(source, RunConfig(Participant("P01"), tmp_path), None, None, None)
    game = create_scene_game(build_webcam_scenes()["periodic"] * scene_count, Screen())
    game.step(0, [])

    sink.poll_commands(game, ())
    for marker in game.step(0.1, []).markers:
        sink.write_marker(marker)

    assert (game.finished, sink.ending) == (True, expected_ending)


def test_alert_sends_one_notice_and_commands_reach_the_game(tmp_path):
    script_path = tmp_path / "script.yaml"
    script_path.write_text(
        "form: two_chests\ntiming: {prompt_after_s: 1, give_up_after_s: 2}\nscenes: [{type: practice}]",
        "utf-8",
    )
    config = RunConfig(Participant("P01"), tmp_path, script_source=str(script_path))
    source = MagicMock(stopping=False, local_clock=lambda: 0.0)
    game = config.create_experiment().create_game(seed=0, screen=Screen())
    sink, times_s = _RecordingSink(source, config, None, None, None), itertools.count(0, 0.5)

    def run_steps(step_count, *commands):
        source.exchange_messages.side_effect = [list(map(ExperimenterCommand, commands)), *[[]] * step_count]
        for _ in range(step_count):
            sink.poll_commands(game, ())
            game.step(next(times_s), [])

    run_steps(50)
    (notice,) = (call.args[0].text for call in source.control.send.call_args_list)
    assert notice.endswith("practice. Press Ctrl+Shift and A (repeat), O (pointing), E (continue), Q (stop).")

    run_steps(1, "pointing")
    assert (game.view.alert, game.view.pointing) == (None, True)
    run_steps(1, "attention")
    assert game.progress.scene_name == "attention"
    run_steps(1, "stop")
    assert (game.progress.scene_name, game.finished, sink.ending) == ("farewell", False, "stopped")
