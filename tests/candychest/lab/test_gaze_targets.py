"""The targets of webcam gaze, on a simulated clock."""

import math
from itertools import count, pairwise
from unittest.mock import Mock

import pytest
from PIL import Image
from pydantic import TypeAdapter

from candychest.lab.calibration import CalibrationScene, Calibrator
from candychest.lab.experiment_loader import load_experiment
from candychest.lab.gaze_targets import WEBCAM_POINTS, build_webcam_scenes, repeat_webcam_calibration
from candychest.lab.run_config import RunConfig
from candychest.lab.settings import CalibrationSettings, LabSettings
from candychest.simulation.session import simulate_game
from candychest_capture.messages import StartCalibration
from candychest_common.markers import GazeTargetPayload, Marker
from candychest_common.samples import GazeSample, MouseSample
from candychest_common.screen import Screen
from candychest_game.areas import compute_area_boxes
from candychest_recordings.header import Consent, Participant
from candychest_scenes.recognition.settings import RecognitionSettings
from candychest_scenes.resume_state import read_play_history
from candychest_scenes.story.builder import create_game, load_assets
from candychest_tracker_drivers.tracker import CalibrationDone, ShowTarget

SCREEN = Screen(1280, 1024)


def run_game(game, handle_frame=lambda *_: None):
    """Return the markers, and the draw list at each time."""
    markers, draw_lists = [], {}
    for index in range(2000):
        frame = game.step(index / 20, [])
        markers += frame.markers
        draw_lists[index / 20] = frame.sprites
        if game.finished:
            break
        handle_frame(index / 20, frame)
    return markers, draw_lists


def select_targets(markers):
    return [marker for marker in markers if marker.kind == "gaze_target"]


def get_point(target):
    x, y = SCREEN.px_to_stage(target.fields["x_px"], target.fields["y_px"])
    return round(x / 1920, 2), round(y / 1080, 2)


def assert_targets_were_displayed(markers, draw_lists):
    for end_s, _, fields in select_targets(markers):
        TypeAdapter(GazeTargetPayload).validate_python(fields, strict=True, extra="forbid")
        assert fields["duration_s"] == pytest.approx(1.5, abs=0.051)
        for time_s, sprites in draw_lists.items():
            if end_s - fields["duration_s"] <= time_s < end_s:
                centre_px = SCREEN.stage_to_px(*compute_area_boxes(sprites)["target"].centre)
                assert centre_px == pytest.approx((fields["x_px"], fields["y_px"]), abs=0.1)


def test_calibration_shows_13_marked_targets_with_sound_within_30_s():
    game = create_game(build_webcam_scenes()["after_practice"], SCREEN)
    preloaded = {(sprite.asset, sprite.width) for sprite in game.get_preload_sprites()}

    markers, draw_lists = run_game(game)

    assert list(map(get_point, select_targets(markers))) == list(WEBCAM_POINTS)
    assert len(set(WEBCAM_POINTS)) == 13
    assert markers[-1].time_s < 30
    assert_targets_were_displayed(markers, draw_lists)
    sounds = [marker.fields["asset"] for marker in markers if marker.kind == "sound"]
    assert len(sounds) > 13
    assert set(sounds) <= load_assets().keys()
    assert {
        (sprite.asset, sprite.width) for sprites in draw_lists.values() for sprite in sprites
    } <= preloaded


def test_paused_target_is_shown_again_and_marked_once():
    game = create_game(build_webcam_scenes()["after_practice"], SCREEN)

    markers, draw_lists = run_game(game, lambda time_s, _: {3: game.pause, 8: game.resume}.get(time_s, int)())

    assert list(map(get_point, select_targets(markers))) == list(WEBCAM_POINTS)
    assert_targets_were_displayed(markers, draw_lists)


def test_repeated_calibration_replaces_the_running_one():
    game = create_game(build_webcam_scenes()["after_practice"], SCREEN)

    markers, draw_lists = run_game(game, lambda time_s, _: time_s == 5 and repeat_webcam_calibration(game))

    scenes = [target.fields["scene"] for target in select_targets(markers)]
    assert (scenes, markers[-1].kind) == (["calibration"] * 2 + ["recalibration"] * 13, "game_end")
    assert_targets_were_displayed(markers, draw_lists)


@pytest.mark.parametrize(
    ("can_calibrate", "records_video", "expected_count"),
    [(True, True, 14), (False, True, 13), (True, False, 10)],
)
def test_tracker_calibration_is_completed_for_the_webcam(can_calibrate, records_video, expected_count):
    channel = Mock()
    calibrator = Calibrator(
        CalibrationSettings(), channel, can_calibrate=can_calibrate, records_video=records_video
    )
    events = {}

    def emulate_tracker(time_s, frame):
        if isinstance(message := channel.send.call_args.args[0], StartCalibration) and not events:
            points_px = [ShowTarget(x * 1280, y * 1024) for x, y in message.points]
            events.update(zip(count(1, 2), [*points_px, CalibrationDone(ok=True, detail="")]))
        calibrator.events += [events[time_s]] if time_s in events else []
        centre = compute_area_boxes(frame.sprites)["target"].centre
        calibrator.gaze_samples.append(GazeSample(time_s, *SCREEN.stage_to_px(*centre)))

    game = create_game([CalibrationScene(calibrator, "calibration")], SCREEN)
    markers, draw_lists = run_game(game, emulate_tracker)

    points = list(map(get_point, select_targets(markers)))
    assert (calibrator.last_result["passed"], len(set(points))) == (True, expected_count)
    assert records_video == all(min(math.dist(a, b) for b in points) < 0.1 for a in WEBCAM_POINTS)
    assert_targets_were_displayed(markers, draw_lists)


@pytest.mark.parametrize("script", ["standard", "full"])
def test_drift_targets_recur_but_follow_neither_instructions_nor_farewell(script):
    game = load_experiment(script).create_game(seed=0, screen=SCREEN, extra_scenes=build_webcam_scenes())

    assert [scene.type for scene in (*game.scenes[:2], game.scenes[-1])] == [
        "practice",
        "calibration",
        "closing",
    ]
    assert ("instructions", "calibration") not in pairwise(scene.type for scene in game.scenes)
    elapsed_s = 0
    for scene in game.scenes:
        elapsed_s = 0 if scene.type == "calibration" else elapsed_s + scene.expected_s
        assert elapsed_s < 270


def test_stimulus_script_and_recognition_test_have_targets(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    scene = "{type: image, trials: [{left: a.png, duration_s: 60}, {left: a.png, duration_s: 9}]}"
    (tmp_path / "own.yaml").write_text(f"scenes: [{scene}, {scene}, {scene}]", encoding="utf-8")

    def list_scenes(source):
        game = load_experiment(source).create_game(seed=0, screen=SCREEN, extra_scenes=build_webcam_scenes())
        return " ".join(scene.name if scene.type == "calibration" else "." for scene in game.scenes)

    assert list_scenes(str(tmp_path / "own.yaml")) == "calibration . . drift_targets . drift_targets"
    assert list_scenes(RecognitionSettings(items=3)) == ". calibration . drift_targets"


def test_targets_change_no_outcome(small_script):
    def list_outcomes(extra_scenes):
        experiment = load_experiment(str(small_script))
        game = experiment.create_game(seed=3, screen=SCREEN, extra_scenes=extra_scenes)
        markers = simulate_game(game, experiment.create_player("typical", 3, SCREEN), 10).markers
        return [fields | {"response_time_s": 0} for _, kind, fields in markers if kind == "outcome"]

    assert list_outcomes(build_webcam_scenes()) == list_outcomes(None) != []


def test_calibration_does_not_count_towards_played_time_of_resumed_game():
    markers = [
        Marker(time_s, kind, {"scene": name, "type": name})
        for name, start_s, end_s in (("practice", 0, 10), ("calibration", 10, 36), ("film", 36, 40))
        for kind, time_s in (("scene_start", start_s), ("scene_end", end_s))
    ]

    assert read_play_history(markers).played_s == 14


@pytest.mark.parametrize(("pointing", "expected"), [(False, "child"), (True, "experimenter")])
def test_click_marker_names_who_holds_the_mouse(pointing, expected):
    game = create_game(build_webcam_scenes()["periodic"], SCREEN)
    game.pointing = pointing

    assert game.step(0, [MouseSample(0, 5, 5, 1)]).markers[0].fields["by"] == expected


@pytest.mark.parametrize(
    ("lab", "options", "expected_source"),
    [
        ({}, {}, "webcam"),
        ({"tracker": None}, {}, "webcam"),
        ({"tracker": "Webcam"}, {}, "webcam"),
        ({"tracker": "none"}, {}, None),
        ({"camera": "none"}, {}, None),
        ({"tracker": "gazepoint"}, {}, "tracker"),
        ({}, {"consent": Consent(video=False)}, None),
        ({}, {"player": "typical"}, "simulated"),
        ({"tracker": "webcam"}, {"player": "typical"}, "webcam"),
    ],
)
def test_gaze_source(tmp_path, lab, options, expected_source):
    config = RunConfig(Participant("P01"), tmp_path, LabSettings.model_validate(lab), **options)
    sources = {
        "webcam": config.uses_webcam_gaze,
        "tracker": config.uses_tracker,
        "simulated": config.simulates_tracker,
    }

    assert sources == {name: name == expected_source for name in sources}
