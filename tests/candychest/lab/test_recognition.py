"""The emotion recognition test end to end: item bank, markers, session and report."""

import io
import json
import math
import shutil
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pygame
import pytest
from PIL import Image

import candychest
from candychest.lab.experiment_loader import load_experiment
from candychest.lab.run_config import RunConfig
from candychest.lab.settings import LabSettings
from candychest.simulation.session import simulate_session
from candychest.ui.replay.timeline_items import TimelineItems
from candychest_analysis.irt.adaptive import STOPPING_RULES_BY_MODE, AdaptiveTest
from candychest_analysis.irt.bank import ANSWER_EMOTIONS
from candychest_analysis.irt.calibration import CalibratedItem, ItemCalibration
from candychest_analysis.risk.estimate import estimate_risk
from candychest_analysis.risk.model_file import load_risk_model
from candychest_common.errors import InputError
from candychest_common.samples import MouseSample
from candychest_common.screen import Screen
from candychest_game.areas import compute_area_boxes
from candychest_game.renderer import Renderer
from candychest_game.scene import Scene
from candychest_recordings.header import Header, Participant
from candychest_recordings.summary import STOPPED
from candychest_recordings.writer import SessionWriter
from candychest_scenes.language import LANGUAGES_DIRECTORY, list_story_cues, load_language
from candychest_scenes.recognition import layout
from candychest_scenes.recognition.design import build_design
from candychest_scenes.recognition.player import generate_difficulty_logit
from candychest_scenes.recognition.settings import RecognitionSettings

STEP_S = 0.1


def write_bank(directory, items_per_emotion=6, emotions=ANSWER_EMOTIONS, calibrated=False):
    """Write `items_per_emotion` 8×16 px images for each emotion, and one practice image."""
    directory.mkdir()
    items = {f"{emotion}_{index}": emotion for emotion in emotions for index in range(items_per_emotion)}
    rows = ["file,emotion,practice", "try.png,happy,yes", *(f"{name}.png,{items[name]}," for name in items)]
    (directory / "items.csv").write_text("\n".join(rows), encoding="utf-8")
    for name in ("try", *items):
        Image.new("RGB", (8, 16), "red").save(directory / f"{name}.png")
    if calibrated:
        calibration = ItemCalibration(
            dimensions=list(emotions),
            covariance=(3.6 + 0.4 * np.eye(len(emotions))).tolist(),
            items={
                name: CalibratedItem(dimension=emotion, difficulty_logit=generate_difficulty_logit(name))
                for name, emotion in items.items()
            },
            people=100,
        )
        (directory / "calibration.json").write_text(calibration.model_dump_json(), encoding="utf-8")
    return directory


@pytest.fixture
def bank(tmp_path):
    return write_bank(tmp_path / "bank")


def load_recognition_experiment(**settings):
    return load_experiment(RecognitionSettings(**settings))


class RecognitionRun:
    """A run in which the player clicks `get_answer(item)` after 1 s, and rates confidence as 73."""

    def __init__(self, experiment, get_answer, on_frame=None, seed=0, **options):
        self.markers, self.frames = [], []
        game = experiment.create_game(seed=seed, screen=Screen(), **options)
        point, onset_s, targets = (960, 20), 0.0, ()
        while not game.finished:
            now_s, selected_target = len(self.frames) * STEP_S, targets[0] if len(targets) == 1 else None
            if targets == layout.ANSWER_TARGETS:
                response = get_answer(self.get_field_values("question", "item", topic="emotion")[-1])
                selected_target = next((card for card in targets if card.answer == response), None)
            is_clicking = selected_target is not None and now_s - onset_s > 0.95
            if is_clicking:
                point = (
                    (layout.convert_confidence_to_x(73), layout.SCALE_Y)
                    if selected_target == layout.SCALE_TARGET
                    else selected_target.box.centre
                )
            if on_frame:
                on_frame(game, self)
            frame = game.step(now_s, [MouseSample(now_s, *point, int(is_clicking))])
            if frame.targets != targets:
                onset_s, targets = now_s, frame.targets
            self.markers += frame.markers
            self.frames.append(frame.sprites)

    def find_markers(self, kind, **expected_fields):
        return [
            marker
            for marker in self.markers
            if marker.kind == kind and expected_fields.items() <= marker.fields.items()
        ]

    def get_field_values(self, kind, field, **expected_fields):
        return [marker.fields[field] for marker in self.find_markers(kind, **expected_fields)]

    def get_responses(self, field):
        return self.get_field_values("recognition_response", field, practice=False)

    @property
    def result(self):
        return self.find_markers("recognition_result")[-1].fields


def run_experiment(experiment, get_answer=lambda item: item.split("_")[0], **options):
    return RecognitionRun(experiment, lambda item: "happy" if item == "try" else get_answer(item), **options)


def test_child_design_is_balanced_and_forms_cover_shipped_bank():
    designs = [build_design(RecognitionSettings(form=form)) for form in range(1, 7)]
    names = [item.name.split("_") for item in designs[0].pool]

    assert Counter((emotion, grade) for _, emotion, grade in names) == {
        (emotion, grade): 1 for emotion in ANSWER_EMOTIONS for grade in "123"
    }
    assert len({person for person, _, _ in names}) == 6
    presented = {item for design in designs for item in design.pool}
    assert (len(presented), len(designs[0].practice)) == (123, 3)
    assert presented.isdisjoint(designs[0].practice)


def test_each_response_type_writes_its_marker(bank):
    answers = {"happy": "happy", "sad": "angry", "angry": "unknown", "scared": None}
    experiment = load_recognition_experiment(bank=bank, items=7, confidence=True)
    run = run_experiment(experiment, lambda item: answers.get(item.split("_")[0], "sad"))

    rows = {
        marker.fields["emotion"]: marker.fields
        for marker in run.find_markers("recognition_response", practice=False)
    }
    fields = ("answer", "correct", "response_time_s", "confidence")
    assert [tuple(rows[emotion][name] for name in fields) for emotion in answers] == [
        ("happy", True, 1.0, 73),
        ("angry", False, 1.0, 73),
        ("unknown", False, 1.0, None),
        (None, None, None, None),
    ]
    assert run.get_field_values("recognition_response", "item", practice=True) == ["try"]
    assert (run.result["items"], run.result["answered"], run.result["correct"]) == (7, 6, 1)
    assert run.result["scores"] == {}
    assert "not calibrated" in run.result["why_no_scores"]


@pytest.mark.parametrize("audience", ["child", "adult"])
def test_assets_include_every_image_and_sound_used(bank, audience):
    experiment = load_recognition_experiment(bank=bank, items=2, confidence=True, audience=audience)
    run, assets = run_experiment(experiment), experiment.collect_assets()

    presented = {sprite.asset for frame in run.frames for sprite in frame if sprite.asset}
    assert presented | set(run.get_field_values("sound", "asset")) <= set(assets)
    assert ("words/happy.png" in presented) == (audience == "adult") == (not run.find_markers("sound"))
    areas = next(areas for areas in map(compute_area_boxes, run.frames) if "stimulus_face" in areas)
    assert set(areas) == {"stimulus_face", *(f"answer_{answer}" for answer in (*ANSWER_EMOTIONS, "unknown"))}
    assert (areas["stimulus_face"].width, areas["stimulus_face"].height) == (320, 640)


def test_presentation_does_not_depend_on_correctness(bank):
    table = bank / "items.csv"
    runs = []
    for emotion in ("happy", "sad"):
        table.write_text(f"file,emotion\nsad_0.png,{emotion}\nsad_1.png,{emotion}", encoding="utf-8")
        runs.append(run_experiment(load_recognition_experiment(bank=bank), lambda _: "happy"))

    assert [run.get_responses("correct") for run in runs] == [[True, True], [False, False]]
    assert runs[0].frames == runs[1].frames
    assert runs[0].find_markers("sound") == runs[1].find_markers("sound")


@pytest.mark.parametrize(("items", "rest_count"), [(30, 0), (32, 1)])
def test_ten_second_rest_follows_thirty_items(bank, items, rest_count):
    run = run_experiment(load_recognition_experiment(bank=bank, items=items, audience="adult"))

    assert len(run.find_markers("recognition_rest")) == rest_count
    if rest_count:
        rest_s = run.find_markers("recognition_rest")[0].time_s
        assert run.find_markers("recognition_response", practice=False)[29].time_s == rest_s
        assert (
            min(marker.time_s for marker in run.find_markers("question") if marker.time_s > rest_s)
            >= rest_s + 10 - 1e-6
        )


@pytest.mark.parametrize(("mode", "expected_count"), [("efficient", 21), ("reliable", 21), ("all", 123)])
def test_stopping_rule_without_calibration_keeps_item_limit_of_child(mode, expected_count):
    assert load_recognition_experiment(mode=mode).design.max_items == expected_count


@pytest.mark.parametrize(("mode", "selection"), [("efficient", "variance"), ("reliable", "fisher")])
def test_calibrated_bank_is_administered_adaptively(tmp_path, mode, selection):
    bank = write_bank(tmp_path / "bank", calibrated=True)
    experiment = load_recognition_experiment(bank=bank, mode=mode, selection=selection, audience="adult")
    run = run_experiment(
        experiment, lambda item: item.split("_")[0] if generate_difficulty_logit(item) < -0.5 else "unknown"
    )

    expected = AdaptiveTest(
        experiment.design.calibration, selection=selection, rule=STOPPING_RULES_BY_MODE[mode]
    )
    for item, correct in zip(run.get_responses("item"), run.get_responses("correct"), strict=True):
        assert item == expected.select_next_item()
        expected.record_response(item, correct)
    assert expected.select_next_item() is None
    assert (run.result["ending"], run.result["scores"]) == ("stopping_rule", expected.compute_scores())


class EmptyScene(Scene):
    def play(self, stage):
        yield

    def draw(self, stage):
        return []


def test_stopped_test_keeps_last_response_and_resumes_identically(tmp_path):
    experiment = load_recognition_experiment(
        bank=write_bank(tmp_path / "bank", calibrated=True), items=6, confidence=True, audience="adult"
    )
    extra_scenes = {
        insertion_point: [EmptyScene(insertion_point, "calibration", expected_s=1)]
        for insertion_point in ("after_practice", "resumed", "end")
    }

    def stop_during_rating(game, run):
        if len(run.find_markers("question", topic="confidence")) == 4:
            game.stop()

    first = run_experiment(experiment, on_frame=stop_during_rating, extra_scenes=extra_scenes)
    second, uninterrupted = (
        run_experiment(experiment, previous_markers=first.markers, extra_scenes=extra_scenes),
        run_experiment(experiment),
    )

    assert (first.get_responses("confidence"), first.result["ending"]) == ([73, 73, None], "cut_short")
    assert first.get_field_values("scene_start", "scene") == [
        "recognition_practice",
        "after_practice",
        "recognition",
    ]
    assert second.get_field_values("scene_start", "scene") == ["resumed", "recognition", "end"]
    assert first.get_responses("item") + second.get_responses("item") == uninterrupted.get_responses("item")
    assert second.result == uninterrupted.result


def test_response_time_is_missing_after_pause_or_repeated_presentation(bank):
    experiment = load_recognition_experiment(bank=bank, items=4, audience="adult")

    def interrupt_game(game, run):
        question_count = len(run.find_markers("question", topic="emotion"))
        if question_count == 2:
            game.resume() if run.find_markers("pause") else game.pause()
        elif question_count == 4:
            game.stop()

    first = run_experiment(experiment, on_frame=interrupt_game)

    assert first.get_responses("response_time_s") == [None, 1.0]
    assert run_experiment(experiment, previous_markers=first.markers).get_responses("response_time_s") == [
        None,
        1.0,
    ]


def test_hovering_over_answer_card_speaks_its_name_once(bank):
    game = load_recognition_experiment(bank=bank).create_game(seed=0, screen=Screen())
    lines = []
    for step in range(600):
        frame = game.step(step * STEP_S, [MouseSample(step * STEP_S, *layout.CARD_CENTRES["scared"], 0)])
        lines += [marker.fields["line"] for marker in frame.markers if marker.kind == "utterance"]

    assert lines[lines.index("recognition_question") :].count("recognition_scared") == 1


def write_clip(path, duration_s, rate_hz):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=rate_hz)
        stream.codec_context.width, stream.codec_context.height = 64, 16
        for grey_level in np.linspace(0, 250, round(duration_s * rate_hz)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 64, 3), grey_level, np.uint8))))
        file.mux(stream.encode(None))


def test_clips_svgs_and_rotated_photos_keep_aspect_ratio(tmp_path):
    write_clip(tmp_path / "clip.mp4", 0.5, 60)
    (tmp_path / "drawing.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><circle r="9"/></svg>',
        encoding="utf-8",
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (2000, 1000)).save(tmp_path / "photo.JPG", exif=exif)
    (tmp_path / "items.csv").write_text("file,emotion\nclip.mp4,sad\ndrawing.svg,sad\nphoto.jpg,sad", "utf-8")
    experiment = load_recognition_experiment(bank=tmp_path)
    run, assets = run_experiment(experiment, lambda _: "sad"), experiment.collect_assets()

    faces = [sprite for frame in run.frames for sprite in frame if sprite.area == "stimulus_face"]
    assert {(face.width, face.height) for face in faces} == {(640, 160), (640, 480), (320, 640)}
    grey_levels = [
        np.mean(Image.open(io.BytesIO(assets[face.asset]))) for face in faces if face.height == 160
    ]
    assert grey_levels == sorted(grey_levels)
    assert grey_levels[0] < 5 and grey_levels[-1] > 230 and 60 < grey_levels[2] < 140
    assert sum(name.startswith("faces/") for name in assets) == 15 + 2


def test_error_lists_every_undecodable_file(bank):
    (bank / "sad_1.png").write_bytes(b"not an image")
    (bank / "angry_2.png").write_bytes(b"")
    write_clip(bank / "long.mp4", 20, 1)
    with (bank / "items.csv").open("a", encoding="utf-8") as table:
        table.write("\nlong.mp4,sad,")

    with pytest.raises(InputError) as raised:
        load_recognition_experiment(bank=bank, audience="adult").collect_assets()
    assert all(name in str(raised.value) for name in ("sad_1.png", "angry_2.png", "long.mp4"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "fast"}, "`mode` must be 'reliable', 'efficient' or 'all', not 'fast'"),
        ({"items": 0}, "`items` must be greater than or equal to 1"),
        ({"items": 126}, "has 123 items besides practice"),
        ({"form": 7}, "last form is 6"),
        ({"fixed": True, "mode": "all"}, "do not go with `fixed=True`"),
        ({"words": "words.yaml"}, 'needs `audience="adult"`'),
        ({"bank": "no_such_bank"}, "An item bank is a directory"),
    ],
)
def test_recognition_play_rejects_invalid_options_before_recording(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        candychest.recognition_play("P01", tmp_path, lab=LabSettings(), **options)
    assert not list(tmp_path.iterdir())


def test_calibration_is_matched_to_bank(tmp_path, bank):
    calibration = write_bank(tmp_path / "other", items_per_emotion=2, calibrated=True) / "calibration.json"

    design = build_design(RecognitionSettings(bank=bank, calibration=calibration))
    assert len(design.pool) == 14
    assert "leaves out what is not calibrated" in design.notices[0]
    with pytest.raises(InputError, match="of another bank"):
        build_design(RecognitionSettings(calibration=calibration))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("happy: Fröhlich", None),
        ("hapy: Froh", "did you mean 'happy'"),
        ("happy: 高兴", "The font lacks the letters"),
        ("happy: " + "Freude" * 9, "'happy' is too long"),
        ("font: words.yaml", "no TrueType"),
    ],
)
def test_words_file_overrides_labels(tmp_path, bank, text, message):
    (words := tmp_path / "words.yaml").write_text(text, encoding="utf-8")

    def collect_assets(**options):
        return load_recognition_experiment(bank=bank, items=1, audience="adult", **options).collect_assets()

    if message:
        with pytest.raises(InputError, match=message):
            collect_assets(words=words)
    else:
        default_assets, custom_assets = collect_assets(), collect_assets(words=words)
        assert [name for name in default_assets if default_assets[name] != custom_assets[name]] == [
            "words/happy.png"
        ]


def test_language_needs_recognition_lines_only_for_child_audience(tmp_path, bank):
    (tmp_path / "lines.yaml").write_text("narrator: {look: Schau mal!}", encoding="utf-8")
    shutil.copy(LANGUAGES_DIRECTORY / "en" / "look.ogg", tmp_path)

    assert not any("recognition" in error for error in load_language(tmp_path).find_errors(list_story_cues()))
    load_experiment(RecognitionSettings(bank=bank, audience="adult"), language=str(tmp_path))
    with pytest.raises(InputError, match="lacks the line 'recognition_hello'"):
        load_experiment(RecognitionSettings(bank=bank), language=str(tmp_path))


def test_bank_calibrated_from_sessions_is_played_adaptively(tmp_path):
    bank = write_bank(tmp_path / "bank", items_per_emotion=6, emotions=["happy", "sad"])
    (tmp_path / "group").mkdir()
    for seed in range(20):
        simulate_session(
            tmp_path / "group" / f"S{seed}.h5",
            script=RecognitionSettings(bank=bank, audience="adult"),
            seed=seed,
            participant=Participant(f"S{seed}"),
            frame_rate_hz=5,
        )
    (corrupt_path := tmp_path / "group" / "A broken one.h5").write_bytes(b"not a session")
    calibration_result = candychest.recognition_calibrate(
        tmp_path / "group", bank=bank, out=bank / "calibration.json"
    )
    simulation_result = candychest.recognition_simulate(bank, responses=tmp_path / "group")
    for result in (calibration_result, simulation_result):
        assert (result["people"], [entry["session"] for entry in result["unreadable"]]) == (
            20,
            [str(corrupt_path)],
        )
    difficulties = calibration_result["difficulties"]
    assert (
        np.corrcoef(list(difficulties.values()), list(map(generate_difficulty_logit, difficulties)))[0, 1]
        > 0.6
    )

    session_info = candychest.recognition_play(
        "P01",
        tmp_path / "new",
        age_months=300,
        bank=bank,
        items=4,
        lab=LabSettings.model_validate({"camera": "none"}),
        player="typical",
        seed=1,
        headless=True,
        speed=50,
    )
    result = session_info["recognition"]
    assert session_info["complete"] and session_info["simulated"]
    assert (result["audience"], result["mode"], result["items"]) == ("adult", "reliable", 4)
    assert set(result["scores"]) == {"happy", "sad"}

    shutil.rmtree(bank)
    with candychest.open_session(session_info["session"]) as session:
        assert set(json.loads(session.header.script_text)["calibration"]["items"]) == set(difficulties)
        question_time_s = next(
            marker.time_s for marker in session.marker_list if marker.fields.get("topic") == "emotion"
        )
        outline = TimelineItems(session)
        assert len(outline.trials) == 5
        assert "try: " in outline.format_caption(question_time_s + 0.1)
        surface = pygame.Surface((192, 108), 0, 32)
        Renderer(session.assets, surface.size).draw(
            session.draw_lists.get_draw_list(question_time_s + 0.1), surface
        )
    assert math.dist(surface.get_at((96, 45))[:3], (255, 0, 0)) < 10

    (entry,) = candychest.analyse(session_info["session"], workers=1)["sessions"]
    report_html = Path(entry["report"]).read_text(encoding="utf-8")
    assert entry["level"] is None
    assert not any(name in report_html for name in ("visitor_first_look_s", "body_share", "off_target_click"))
    assert all(
        phrase in report_html for phrase in ("T score", "tested adults", "calibrated on simulated people")
    )


def test_resume_restores_settings_and_rejects_changed_bank(tmp_path, bank):
    settings = RecognitionSettings(bank=bank, items=3, confidence=True)
    experiment, path = load_experiment(settings), tmp_path / "P01.h5"
    header = Header(
        Participant("P01"),
        script_name=experiment.name,
        script_source=experiment.source,
        script_text=experiment.text,
    )
    SessionWriter(path, header).finish(STOPPED)
    config = RunConfig(Participant("any"), tmp_path).resume_from(path)

    assert config.script_source == settings
    config.validate()
    Image.new("RGB", (8, 8)).save(bank / "try.png")
    with pytest.raises(InputError, match="has changed"):
        config.validate()


@pytest.mark.parametrize("scripts", [["full"], [], ["full", "recognition"]])
def test_story_risk_model_gives_no_level_for_recognition_session(scripts):
    model = load_risk_model("demo")
    model = model.model_copy(update={"scope": model.scope.model_copy(update={"scripts": scripts})})

    estimate = estimate_risk(model, {"script": "recognition", "simulated": True})
    assert estimate.level is None
    assert "test of emotion recognition" in estimate.reason
