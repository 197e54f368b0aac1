import io
import random
import re
import runpy
import shutil
import wave
from pathlib import Path

import av
import numpy as np
import pygame
import pytest
from PIL import Image

import candychest
from candychest.simulation.session import simulate_session
from candychest_analysis.features.script_identity import compute_content_digest
from candychest_common.drawing import Sprite
from candychest_common.errors import InputError
from candychest_game.areas import compute_area_boxes
from candychest_game.renderer import Renderer
from candychest_recordings.header import Participant
from candychest_scenes.audio import encode_wav
from candychest_scenes.story.builder import load_assets
from candychest_scenes.story.scripts import load_script

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "geopref"
FRAME_COUNT, LEVEL_STEP = 20, 12


def write_video(path, size_px=(64, 36), frame_count=FRAME_COUNT):
    """Write 10 frames per second, with B-frames and a tone. Frame k has the grey level `LEVEL_STEP * k`."""
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        video = container.add_stream(
            "libx264", 10, {"x264-params": "keyint=8:bframes=2:b-adapt=0:scenecut=0"}
        )
        video.cctx.width, video.cctx.height = size_px
        audio = container.add_stream("aac", 44100, layout="mono")
        for index in range(frame_count):
            pixels = np.full((*size_px[::-1], 3), LEVEL_STEP * index, np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        tone = (0.5 * np.sin(np.arange(88200) / 20) * (np.arange(88200) >= 44100)).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 44100, 0
        container.mux([*video.encode(), *audio.encode(frame), *audio.encode()])


@pytest.fixture(autouse=True)
def write_media(tmp_path):
    for colour in ("red", "blue", "lime"):
        Image.new("RGB", (40, 20), colour).save(tmp_path / f"{colour}.png")
    (tmp_path / "tone.wav").write_bytes(encode_wav(np.full(48_000, 0.25, np.float32)))
    write_video(tmp_path / "clip.mp4")


def get_pixel(renderer, sprites, x_px=96):
    return tuple(renderer.update(sprites)[0].get_at((x_px, 54)))[:3]


@pytest.mark.parametrize("form", ["one_chest", "two_chests"])
def test_images_are_stored_and_redrawn_from_the_session(tmp_path, form):
    script = tmp_path / "script.yaml"
    script.write_text(
        f"form: {form}\n"
        "scenes: [{type: image, trials: [{left: red.png, right: blue.png, duration_s: 2}]}]"
    )
    path = simulate_session(tmp_path / "a.h5", script=str(script), participant=Participant("P1"))
    (tmp_path / "red.png").unlink()

    with candychest.open_session(path) as session:
        table = session.trial_aois
        renderer = Renderer(session.assets, (192, 108))
        colours = [
            [get_pixel(renderer, session.draw_lists.get_draw_list(time_s), x_px) for x_px in (48, 144)]
            for time_s in (0.25, 1.5)
        ]
    assert colours == [[(128, 128, 128)] * 2, [(255, 0, 0), (0, 0, 255)]]
    assert set(table["aoi"]) == {"red", "blue"}
    assert 0.5 < table["dwell_time_s"].sum() <= 2


@pytest.fixture
def exchanged_pair_session(tmp_path, write_script):
    """Two trials with exchanged sides. Nested AOIs cover the whole red picture."""
    aois = "[{name: red_face, rectangle: [0, 0, 1, 1]}, {name: eyes, rectangle: [0, 0, 1, 1]}]"
    red = f"{{file: red.png, aois: {aois}}}"
    trials = (
        f"[{{left: {red}, right: blue.png, duration_s: 3}}, {{left: blue.png, right: {red}, duration_s: 3}}]"
    )
    script = write_script(f"{{type: image, name: pair, trials: {trials}}}")
    return simulate_session(
        tmp_path / "a.h5", script=str(script), participant=Participant("P1"), frame_rate_hz=30
    )


def test_dwell_time_counts_for_every_aoi_that_contains_the_gaze(exchanged_pair_session):
    with candychest.open_session(exchanged_pair_session) as session:
        dwell_times_s = session.trial_aois.groupby("aoi")["dwell_time_s"].sum()

    assert dwell_times_s["red_face"] > 1
    assert dwell_times_s["red"] == dwell_times_s["eyes"] == pytest.approx(dwell_times_s["red_face"], abs=0.3)
    assert dwell_times_s["red"] + dwell_times_s["blue"] <= 6


def test_report_has_dwell_times_and_a_heat_map_for_each_trial(exchanged_pair_session):
    (entry,) = candychest.analyse(exchanged_pair_session, workers=1)["sessions"]

    report = Path(entry["report"]).read_text(encoding="utf-8")
    assert re.findall(r'alt="Gaze over Image, pair: (.*?)"', report) == [
        "red-blue (red on the left)",
        "blue-red (blue on the left)",
    ]
    assert report.count("<td>red_face") == 2
    assert "lying_share" not in report


def test_a_stall_does_not_end_a_trial_early(write_script, play_script):
    def report_stall(game, sink):
        if len(sink.frames) == 15:
            game.record_flip(sink.frames[-1][0] + 0.8)

    script = write_script("{type: image, gap_s: 0, trials: [{full: red.png, duration_s: 2}]}")
    markers = play_script(script, command=report_stall).markers

    start_s, end_s = (marker.time_s for marker in markers if marker.kind in ("trial_start", "trial_end"))
    assert end_s - start_s == pytest.approx(2, abs=0.01)


def test_names_with_decomposed_accents_are_normalised(tmp_path, write_script):
    name = "ba\N{COMBINING DIAERESIS}r"
    (tmp_path / "red.png").rename(tmp_path / f"{name}.png")
    picture = f"{{file: {name}.png, aois: [{{name: {name}_face, rectangle: [0, 0, 0.5, 0.5]}}]}}"
    path = write_script(f"{{type: image, name: {name}, trials: [{{full: {picture}, duration_s: 1}}]}}")

    (scene,) = load_script(path).settings.scenes

    medium = scene.trials[0].full
    assert (scene.name, medium.aoi_name, medium.aois[0].name) == ("bär", "bär", "bär_face")


def test_order_and_sides_follow_the_seed(write_script, play_script):
    trials = ", ".join(f"{{left: {name}.png, duration_s: 0.2}}" for name in ("red", "blue", "lime"))

    def list_trials(options, seed):
        sink = play_script(write_script(f"{{type: image, {options}trials: [{trials}]}}"), seed=seed)
        return tuple((each["stimulus"], each["left"]) for each in sink.find_payloads("trial_start"))

    seeded = [list_trials("order: seeded, sides: seeded, ", seed) for seed in range(8)]
    assert {list_trials("", seed) for seed in range(3)} == {
        (("red", "red"), ("blue", "blue"), ("lime", "lime"))
    }
    assert seeded[3] == list_trials("order: seeded, sides: seeded, ", 3)
    assert len({tuple(dict(trials)) for trials in seeded}) > 2
    assert {tuple(sorted(dict(trials))) for trials in seeded} == {("blue", "lime", "red")}
    assert {dict(trials)["red"] for trials in seeded} == {"red", None}


def test_keyframes_are_interpolated_and_held(write_script, play_script):
    keyframes = "[{time_s: 1, rectangle: [0, 0, 0.5, 1]}, {time_s: 2, rectangle: [0.5, 0, 1, 0.5]}]"
    medium = f"{{file: red.png, aois: [{{name: ball, keyframes: {keyframes}, end_s: 3}}]}}"
    sink = play_script(
        write_script(f"{{type: image, gap_s: 0, trials: [{{full: {medium}, duration_s: 4}}]}}")
    )

    boxes = [compute_area_boxes(sink.frames[index][1]).get("ball") for index in (5, 15, 25, 35)]
    expected = [(0, 60, 960, 1020), (480, 60, 1440, 780), (960, 60, 1920, 540)]
    np.testing.assert_allclose(boxes[:3], expected, atol=0.2)
    assert boxes[3] is None


def test_video_frames_follow_scene_time_and_decode_in_any_order(write_script, play_script):
    def pause_game(game, sink):
        {5: game.pause, 9: game.resume}.get(len(sink.frames), lambda: None)()

    path = write_script("{type: video, gap_s: 0, trials: [{full: clip.mp4}]}")
    frames = [sprites for _, sprites in play_script(path, command=pause_game).frames]
    frames = list(dict.fromkeys(sprites for sprites in frames if "clip" in compute_area_boxes(sprites)))
    indices = [*range(FRAME_COUNT), *random.Random(0).choices(range(FRAME_COUNT), k=30)]
    assets = load_assets(load_script(path))

    assert len(frames) == FRAME_COUNT
    renderer = Renderer(assets, (192, 108))
    for index in indices:
        level = get_pixel(renderer, frames[index])[0]
        assert level == pytest.approx(LEVEL_STEP * index, abs=4)
        assert get_pixel(Renderer(assets, (192, 108)), frames[index])[0] == level


@pytest.mark.parametrize(
    ("trial", "expected_peaks"),
    [
        ("full: clip.mp4", [0, 0.5]),
        ("full: clip.mp4, sound: tone.wav", [0.25, 0.75]),
        ("full: {file: clip.mp4, muted: true}, sound: tone.wav", [0.25, 0.25]),
    ],
)
def test_sound_is_mixed_aligned_and_truncated(write_script, play_script, trial, expected_peaks):
    path = write_script(f"{{type: video, trials: [{{{trial}, duration_s: 1.5}}]}}")
    (asset,) = play_script(path).get_field_values("sound", "asset")

    with wave.open(io.BytesIO(load_assets(load_script(path))[asset])) as reader:
        samples = np.frombuffer(reader.readframes(10**6), "<i2") / 32767
    assert len(samples) == 66_150
    assert [samples[1000:43_600].max(), samples[44_100:44_600].max()] == pytest.approx(
        expected_peaks, abs=0.08
    )


def test_identity_changes_with_a_file_and_not_with_a_comment(write_script, tmp_path):
    path = write_script("{type: image, trials: [{full: red.png, duration_s: 1}]}")
    original = load_script(path).text
    path.write_text(f"# a copy of the stored script\n{original}")
    commented = load_script(path).text
    shutil.copy(tmp_path / "blue.png", tmp_path / "red.png")

    assert compute_content_digest(commented) == compute_content_digest(original)
    assert compute_content_digest(load_script(path).text) != compute_content_digest(original)


@pytest.mark.parametrize(
    ("scene_type", "trial", "message"),
    [
        ("image", "full: ../red.png, duration_s: 1", "inside the script's directory"),
        ("image", "full: red.png, sound: ../a.wav, duration_s: 1", "inside the script's directory"),
        ("image", "full: absent.png, duration_s: 1", "absent.png does not exist"),
        ("image", "full: text.png, duration_s: 1", "text.png is damaged"),
        ("image", "full: large.png, duration_s: 1", "limit of 20 MB"),
        ("image", "full: clip.mp4, duration_s: 1", "suffixes .png"),
        ("image", "full: red.png", "needs duration_s"),
        ("image", "full: red.png, left: blue.png, duration_s: 1", "either full"),
        ("image", "left: red.png, right: red.png, duration_s: 1", "named 'red'"),
        ("image", "full: {file: red.png, aois: [{name: a, rectangle: [0, 0, 90, 90]}]}", "in fractions"),
        ("video", "full: clip.mp4, duration_s: 5", "exceeds the 2.00 s"),
        ("video", "full: text.mp4", "text.mp4 is damaged"),
        ("video", "full: truncated.mp4", "truncated.mp4 is damaged"),
        ("video", "full: wide.mp4", "limit is 1920 × 1080"),
    ],
)
def test_invalid_stimuli_are_refused_before_the_game(write_script, tmp_path, scene_type, trial, message):
    for name in ("text.png", "text.mp4"):
        (tmp_path / name).write_text("text")
    with (tmp_path / "large.png").open("wb") as file:
        file.truncate(20_000_001)
    data = (tmp_path / "clip.mp4").read_bytes()
    (tmp_path / "truncated.mp4").write_bytes(data[: len(data) // 2])
    if "wide" in trial:
        write_video(tmp_path / "wide.mp4", (2048, 1080), 1)

    with pytest.raises(InputError, match=message):
        load_assets(load_script(write_script(f"{{type: {scene_type}, trials: [{{{trial}}}]}}")))


@pytest.mark.parametrize("asset", ["stimuli/absent", "stimuli/clip#20", "stimuli/clip", "stimuli/clip#x"])
def test_invalid_stimulus_sprite_raises_input_error(tmp_path, asset):
    renderer = Renderer({"stimuli/clip": (tmp_path / "clip.mp4").read_bytes()}, (192, 108))

    with pytest.raises(InputError):
        renderer.draw([Sprite(asset, 960, 540, 100, 100)], pygame.Surface((192, 108), 0, 32))


def test_example_plays(play_script, tmp_path):
    runpy.run_path(str(EXAMPLE_DIRECTORY / "make_media.py"))["write_media"](tmp_path / "media")
    sink = play_script(shutil.copy(EXAMPLE_DIRECTORY / "geopref.yaml", tmp_path))

    assert sink.get_field_values("span_start", "duration_s") == [10, 3, 3]
