"""Every marker that the story, the recognition test and the engine emit, against its type and the docs."""

import json
import math
import re
from collections import defaultdict
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from pydantic import TypeAdapter

from candychest_analysis.irt.bank import ANSWER_EMOTIONS, load_bank
from candychest_analysis.irt.calibration import CalibratedItem, ItemCalibration
from candychest_common.clock import SessionClock
from candychest_common.markers import PAYLOAD_TYPES, MarkerKind
from candychest_common.screen import Screen
from candychest_game.loop import run_game
from candychest_scenes.recognition.design import build_design
from candychest_scenes.recognition.layout import Stimulus
from candychest_scenes.recognition.player import RaschPlayer
from candychest_scenes.recognition.scenes import ITEMS_PER_BLOCK, build_recognition_game
from candychest_scenes.recognition.settings import SHIPPED_BANK_DIRECTORY, RecognitionSettings

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
# These are emitted by candychest.lab and the recorder.
DEVICE_KINDS = {
    MarkerKind.CALIBRATION,
    MarkerKind.CALIBRATION_DECISION,
    MarkerKind.GAZE_TARGET,
    MarkerKind.GAP,
}


def play_recognition_test(**options):
    design, screen, markers = build_design(RecognitionSettings(audience="adult", **options)), Screen(), []
    stimuli = defaultdict(lambda: Stimulus(["face.png"], [0.0], 640, 640))
    run_game(
        build_recognition_game(design, stimuli, None, seed=0, sex=None, screen=screen),
        clock=SessionClock(lambda: math.inf, 0.0),
        screen=screen,
        window=None,
        player=RaschPlayer(design, "typical", 0, screen),
        sink=Mock(write_marker=markers.append, write_mouse=id, write_gaze=id),
        frame_rate_hz=10,
    )
    return markers


@pytest.fixture(scope="module")
def story_markers(full_session, standard_session, play_script, tmp_path_factory):
    """Return the markers of a complete session, and of one with timeouts and every experimenter command."""

    def send_commands(game, sink):
        match len(sink.frames):
            case 1:
                game.pause()
                game.resume()
                game.pause(cause="covered")
                game.resume()
                game.add_note("sneezed")
                game.skip_scene()
            case _ if len(sink.find_payloads("outcome")) == 1:
                game.submit_answer("left")
            case _ if len(sink.find_payloads("outcome")) == 2:
                game.stop()

    interrupted_session = play_script("one_chest_demo", answers=lambda *_: None, command=send_commands)
    path = tmp_path_factory.mktemp("script") / "script.yaml"
    path.write_text(
        "form: two_chests\ntiming: {drop_repeats_after_s: 0}\n"
        "scenes: [{type: sabotage, visitor: competitor}]",
        encoding="utf-8",
    )

    def answer_alerts(game, sink):
        if game.view.alert and not game.pointing:
            game.send_scene_command("pointing")
        elif game.view.alert:
            game.submit_answer("left")

    assisted_session = play_script(path, rates={"no_answer_share": 1}, command=answer_alerts)
    Image.new("RGB", (4, 4)).save(path.with_name("black.png"))
    path.write_text("scenes: [{type: image, trials: [{left: black.png, duration_s: 1}]}]", encoding="utf-8")
    sessions = (full_session, standard_session, interrupted_session, assisted_session, play_script(path))
    return [marker for session in sessions for marker in session.markers]


@pytest.fixture(scope="module")
def recognition_markers(tmp_path_factory):
    """Return the markers of an uncalibrated test with a rest break, and of an adaptive test with ratings."""
    calibration = ItemCalibration(
        dimensions=list(ANSWER_EMOTIONS),
        covariance=np.eye(len(ANSWER_EMOTIONS)).tolist(),
        items={
            item.name: CalibratedItem(dimension=item.emotion, difficulty_logit=0)
            for item in load_bank(SHIPPED_BANK_DIRECTORY).items
        },
        people=100,
    )
    path = tmp_path_factory.mktemp("bank") / "calibration.json"
    path.write_text(calibration.model_dump_json(), encoding="utf-8")
    return [
        *play_recognition_test(items=ITEMS_PER_BLOCK + 1),
        *play_recognition_test(items=3, calibration=path, confidence=True),
    ]


def read_documented_fields():
    """Return, for each name in the first column of a table in the docs, the names in its second column."""
    fields_by_kind = {}
    for page in ("recognition.md", "markers.md"):
        text = (DOCS_DIRECTORY / page).read_text(encoding="utf-8")
        for kinds, fields in re.findall(r"(?m)^\| (`.*?) \| (.*) \|$", text):
            for kind in re.findall(r"`(\w+)`", kinds):
                fields_by_kind[kind] = {"scene", *re.findall(r"`(\w+)`", fields)}
    return fields_by_kind


def test_sessions_emit_every_kind_but_the_device_kinds(story_markers, recognition_markers):
    markers = story_markers + recognition_markers

    assert {marker.kind for marker in markers} == set(MarkerKind) - DEVICE_KINDS
    assert {type(marker.kind) for marker in markers} == {str}
    assert {marker.fields["by"] for marker in markers if marker.kind == "outcome"} == {
        "child",
        "experimenter",
        None,
    }
    assert [bool(marker.fields["scores"]) for marker in markers if marker.kind == "recognition_result"] == [
        False,
        True,
    ]


def test_every_marker_is_json_and_matches_its_payload_type(story_markers, recognition_markers):
    adapters = {kind: TypeAdapter(payload_type) for kind, payload_type in PAYLOAD_TYPES.items()}

    for marker in story_markers + recognition_markers:
        assert json.loads(json.dumps(marker.fields, allow_nan=False)) == marker.fields
        adapters[marker.kind].validate_python(marker.fields, strict=True, extra="forbid")


def test_every_field_of_every_marker_is_documented(story_markers, recognition_markers):
    documented_fields = read_documented_fields()
    markers = story_markers + [
        marker for marker in recognition_markers if marker.kind.startswith("recognition")
    ]

    assert {
        (marker.kind, field)
        for marker in markers
        for field in marker.fields.keys() - documented_fields[marker.kind]
    } == set()
