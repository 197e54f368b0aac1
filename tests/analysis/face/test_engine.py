from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from candychest_analysis.face.columns import ACTION_UNITS, COLUMNS, EMOTIONS, MEASURES, POSE
from candychest_analysis.face.engine import analyse_video, infer_extended_video, infer_video, score_video
from candychest_analysis.face.raw_outputs import RAW_OUTPUT_COLUMNS
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.signals import find_true_runs
from candychest_analysis.face.yuv_image import RotatedSquare
from candychest_recordings.video import open_video

LEFT_FACE = FaceSettings(follow="left")

CHILD, ADULT = "001_neutral", "004_happy"


def compute_table(video, **settings):
    return analyse_video(video, FaceSettings(**settings), workers=1).table


def find_unfaithful_scores(fast, reference):
    """Return the scores that neither correlate at 0.98 nor differ by at most 0.005 on average."""
    agreement = {
        name: (fast[name].corr(reference[name]), (fast[name] - reference[name]).abs().mean())
        for name in (*EMOTIONS, *ACTION_UNITS)
    }
    return {name: (r, error) for name, (r, error) in agreement.items() if not (r >= 0.98 or error <= 0.005)}


def test_engine_scores_smiles_and_leaves_frames_without_a_face_empty(clips_directory):
    table = compute_table(open_video(clips_directory / "glasses_smile_leaves_720p.mp4"))

    def select_span(start_s, end_s):
        return table[table.time_s.between(start_s, end_s)]

    assert list(table) == list(COLUMNS)
    assert table.frame.tolist() == list(range(312))
    assert (select_span(0, 4.2).status == "ok").all() and (select_span(6.2, 11).status == "ok").all()
    assert (select_span(4.7, 5.8).status == "FIND_FAILED").all()
    assert table.loc[table.status != "ok", list(MEASURES)].isna().all(axis=None)
    assert (
        table.loc[table.status == "ok", list(MEASURES)].drop(columns="facing_screen").notna().all(axis=None)
    )
    assert table.facing_screen.isna().all()  # a bare video has no reference pose
    # OpenFace's scale, on which 0.3 is a slight but clear action unit.
    for measure, minimum in {"happy": 0.5, "valence": 0.5, "au06": 0.3, "au12": 0.5}.items():
        assert select_span(2.5, 3.2)[measure].min() > minimum > 0.2 > select_span(0, 2)[measure].max()
    assert select_span(2.5, 3.2).au09.max() < 0.2
    assert table.loc[table.status == "ok", list(EMOTIONS)].sum(axis=1).to_numpy() == pytest.approx(
        1, abs=1e-4
    )


def test_au09_rises_with_a_wrinkled_nose_in_dim_light_at_a_variable_rate(clips_directory):
    table = compute_table(open_video(clips_directory / "dim_disgust.mp4"))

    assert (table.status == "ok").all()
    assert table.au09[table.time_s.between(1.6, 2.4)].min() > 0.15
    assert table.au09[table.time_s < 1].max() < 0.03
    assert table.time_s.diff().round(3).nunique() > 1


def test_interpolation_keeps_the_blinks_and_expressions_of_a_moving_face(clips_directory, models):
    video = open_video(clips_directory / "sad_then_happy.mp4")
    raw_outputs = [
        infer_video(video, FaceSettings(thorough=thorough), models, workers=1) for thorough in (False, True)
    ]
    fast, reference = (score_video(values, video, "", FaceSettings(), None) for values in raw_outputs)

    fast_fitted_fraction, reference_fitted_fraction = (
        values[:, RAW_OUTPUT_COLUMNS.index("fitted")].mean() for values in raw_outputs
    )
    assert fast_fitted_fraction < 0.6 and reference_fitted_fraction == 1
    assert find_unfaithful_scores(fast, reference) == {}
    blinks = find_true_runs(reference.blink.to_numpy() == 1)
    assert len(blinks) >= 5
    assert all(fast.blink[start:stop].any() for start, stop in blinks)
    # A frame between the expression net's samples is interpolated, and does not repeat its neighbour.
    assert (fast.raw_contempt.diff() != 0).all()


def test_interpolation_is_faithful_in_dim_light(clips_directory):
    video = open_video(clips_directory / "dim_contempt.mp4")

    fast, reference = (compute_table(video, thorough=thorough) for thorough in (False, True))

    assert find_unfaithful_scores(fast, reference) == {}


@pytest.mark.parametrize("blink_index", [9, 10, 13, 17])
def test_engine_detects_a_one_frame_blink_between_keyframes(clips_directory, write_video, blink_index):
    clip = open_video(clips_directory / "sad_then_happy.mp4")
    open_eyes, closed_eyes = (
        next(clip.frames(index, index + 1)).to_ndarray(format="rgb24") for index in (286, 288)
    )

    table = compute_table(write_video([open_eyes] * blink_index + [closed_eyes] + [open_eyes] * 10))

    assert np.flatnonzero(table.blink).tolist() == [blink_index]


def test_results_are_bit_identical_for_any_worker_count(draw_scene, write_video, short_segments):
    video = write_video(
        [draw_scene((CHILD, 200 + step, 135, 110, step / 3), (ADULT, 400, 90, 100)) for step in range(60)]
    )

    expected = analyse_video(video, LEFT_FACE, workers=1).table
    with_threads = analyse_video(video, LEFT_FACE, workers=3).table
    with parallel_config(backend="loky"):
        with_processes = analyse_video(video, LEFT_FACE, workers=2).table

    assert (expected.status == "ok").all()
    for other in (with_threads, with_processes):
        pd.testing.assert_frame_equal(expected, other, check_exact=True)


def test_decoding_in_a_second_thread_changes_no_value(draw_scene, write_video):
    video = write_video([draw_scene((CHILD, 200 + step, 135, 110)) for step in range(20)])

    expected, prefetched = (analyse_video(video, workers=workers).table for workers in (1, None))

    assert (expected.status == "ok").all()
    pd.testing.assert_frame_equal(expected, prefetched, check_exact=True)


def test_tracker_keeps_the_child_when_a_larger_adult_enters(draw_scene, write_video, short_segments):
    child, adult = (CHILD, 130, 150, 90), (ADULT, 270, 120, 130)
    # The adult is visible at the start of two segments, and alone at the start of the third.
    timeline = [([child], 15), ([child, adult], 35), ([adult], 20), ([child], 70)]

    table = compute_table(
        write_video([image for faces, count in timeline for image in [draw_scene(*faces)] * count]),
        follow="smallest",
    )

    assert np.flatnonzero(table.status != "ok").tolist() == list(range(50, 70))
    assert table.face_x_px.dropna().between(120, 140).all()


def test_tracker_rejects_an_undetected_adult_when_the_child_turns_away(draw_scene, write_video):
    child, adult = (CHILD, 200, 150, 90), (ADULT, 340, 120, 120)
    timeline = [([child], 6), ([child, adult], 9), ([adult], 20), ([(CHILD, 170, 160, 100), adult], 15)]

    table = compute_table(
        write_video([image for faces, count in timeline for image in [draw_scene(*faces)] * count]),
        follow="smallest",
    )

    assert np.flatnonzero(table.status != "ok").tolist() == list(range(15, 35))
    assert table.face_x_px.max() < 220


@pytest.mark.parametrize(("adult_y_px", "speed_px"), [(110, 10), (150, 4)])
def test_tracker_keeps_the_child_when_an_adult_passes_in_front(draw_scene, write_video, adult_y_px, speed_px):
    child = (CHILD, 240, 150, 90)
    passing = [draw_scene(child, (ADULT, x_px, adult_y_px, 120)) for x_px in range(440, 70, -speed_px)]

    table = compute_table(write_video(passing + passing[-1:] * 10), follow="smallest")

    assert table.face_x_px.dropna().between(215, 265).all()
    assert (table.status[-12:] == "ok").all()


@pytest.mark.parametrize(("follow", "is_left"), [("left", True), ("right", False)])
def test_follow_selects_one_of_two_tilted_faces(clips_directory, follow, is_left):
    table = compute_table(open_video(clips_directory / "two_faces_tilt.mp4"), follow=follow, frame_step=2)

    assert table.frame.tolist() == list(range(0, 56, 2))
    assert (table.status == "ok").all()
    assert ((table.face_x_px < 480) == is_left).all()


@pytest.mark.parametrize(
    ("size_px", "tilt_deg", "gain", "crf"),
    [(30, 0, 1, 18), (110, 50, 1, 18), (110, 0, 0.1, 18), (110, 0, 1, 45)],
    ids=["small", "tilted", "dim", "compressed"],
)
def test_engine_detects_degraded_faces(draw_scene, write_video, size_px, tilt_deg, gain, crf):
    images = [draw_scene((ADULT, 200 + 2 * step, 135, size_px, tilt_deg)) for step in range(9)]

    table = compute_table(write_video([cv2.convertScaleAbs(image, alpha=gain) for image in images], crf=crf))

    assert (table.status == "ok").all()
    assert table.roll_deg.to_numpy() == pytest.approx(tilt_deg, abs=8)
    assert (table.quality.mean() < 0.5) == (size_px < 50 or gain < 1)


def test_engine_ignores_a_face_below_smallest_face(draw_scene, write_video):
    video = write_video([draw_scene((CHILD, 240, 135, 50))] * 3)

    assert (compute_table(video).status == "ok").all()
    assert (compute_table(video, smallest_face=0.4).status == "FIND_FAILED").all()


def test_rotation_tag_and_rotation_deg_both_make_the_image_upright(draw_scene, write_video):
    sideways = [np.rot90(draw_scene((CHILD, 150, 135, 110)), -1)] * 3

    for table in (
        compute_table(write_video(sideways, rotation_deg=90)),
        compute_table(write_video(sideways), rotation_deg=90),
    ):
        assert table.face_x_px.to_numpy() == pytest.approx(150, abs=6)
        assert table.roll_deg.to_numpy() == pytest.approx(0, abs=5)


def test_cascade_gives_emotions_and_a_note_without_model_files(
    draw_scene, write_video, tmp_path, monkeypatch
):
    monkeypatch.setenv("CANDYCHEST_MODELS", str(tmp_path))
    images = [draw_scene((still_name, 240, 135, 120, 25)) for still_name in ("004_neutral", "004_happy")]

    result = analyse_video(write_video([draw_scene()] * 3 + [images[0]] * 15 + [images[1]] * 15), workers=1)

    table = result.table
    assert table.status.tolist() == ["FIND_FAILED"] * 3 + ["ok"] * 30
    assert table.happy.iloc[-1] > table.happy.iloc[5] + 0.3
    assert table[[*ACTION_UNITS, *POSE, "blink", "eye_openness", "facing_screen"]].isna().all(axis=None)
    assert result.models["landmarks"] is None
    assert "built-in face finder" in result.models["note"]


@pytest.mark.parametrize("name", ["mirror_tag", "upside_down", "sideways"])
def test_wrongly_oriented_video_gives_the_upright_scores(shared_data, name):
    expected, actual = (
        compute_table(open_video(shared_data / "faults" / f"face_{file}.mp4")) for file in ("upright", name)
    )

    assert (actual.status == "ok").all()
    for columns, tolerance in (([*EMOTIONS, *ACTION_UNITS], 0.05), (["yaw_deg", "pitch_deg"], 2)):
        assert actual[columns].mean().to_numpy() == pytest.approx(expected[columns].mean(), abs=tolerance)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_face_is_tracked_with_its_true_roll(draw_scene, write_video, quarter_turns):
    images = [
        np.rot90(draw_scene((ADULT, 150, 135, 110, tilt_deg)), -quarter_turns) for tilt_deg in range(-6, 7)
    ]

    table = compute_table(write_video(images))

    errors_deg = (table.roll_deg - 90 * quarter_turns - np.arange(-6, 7) + 180) % 360 - 180
    assert errors_deg.to_numpy() == pytest.approx(0, abs=5)
    assert table.happy.min() > 0.5


def test_engine_detects_the_three_blinks_of_a_webcam_clip(shared_data):
    video = open_video(shared_data / "webcam" / "video" / "webcam_12_targets.mp4")

    blinks = find_true_runs(compute_table(video).blink.to_numpy() == 1)

    assert [start for start, _ in blinks] == pytest.approx([418, 658, 860], abs=2)


@dataclass(frozen=True)
class IrisExtension:
    cache_key = "iris"
    column_count = 3

    def select_frames(self, times_s):
        return np.arange(len(times_s)) % 2 == 0

    def create_measurer(self):
        return self.measure_frame

    def measure_frame(self, frame):
        iris = RotatedSquare(*frame.landmarks_px[468, :2], 4)
        return np.array([iris.x_px, frame.image.crop_gray(iris, 4).mean(), frame.pose_deg[2]])


def test_extension_gets_each_selected_frames_image_landmarks_and_pose(draw_scene, write_video, models):
    video = write_video(
        [draw_scene()] + [draw_scene((CHILD, 200 + 2 * step, 135, 150, 10)) for step in range(20)]
    )

    raw_outputs, values = infer_extended_video(
        video, FaceSettings(), replace(models, extension=IrisExtension()), workers=1
    )

    np.testing.assert_array_equal(raw_outputs, infer_video(video, FaceSettings(), models, workers=1))
    assert np.isnan(values[0]).all()
    x_px, brightness, roll_deg = values[1:].T.astype(float)
    assert x_px - x_px[0] == pytest.approx(range(0, 40, 4), abs=1.5)
    assert brightness.max() < 90
    assert roll_deg == pytest.approx(10, abs=4)
