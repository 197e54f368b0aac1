import cv2
import numpy as np
import pytest

from candychest_analysis.face.raw_outputs import RAW_OUTPUT_COLUMNS
from candychest_analysis.face.yuv_image import YuvImage
from candychest_analysis.webcam_gaze.camera_motion import BACKGROUND_COLUMN_COUNT, measure_background
from candychest_analysis.webcam_gaze.estimation import estimate_images, estimate_video
from candychest_analysis.webcam_gaze.eye_features import FEATURE_COLUMNS, FEATURE_COUNT
from candychest_analysis.webcam_gaze.prior import GazePrior
from candychest_analysis.webcam_gaze.regression import GazeRegression
from candychest_analysis.webcam_gaze.targets import Target

GRID = [(x, y) for x in (0.1, 0.5, 0.9) for y in (0.1, 0.5, 0.9)]
TRUE_POSITIONS = np.r_[GRID, np.random.default_rng(0).uniform(0.05, 0.95, (51, 2))]
PRIOR = GazePrior(np.zeros((2, FEATURE_COUNT)), {"population": 0, "gradients": 4, "slope": 32})


@pytest.fixture
def features():
    """Return 60 frames whose slope is linear in `TRUE_POSITIONS`, with noise in the other features."""
    values = np.random.default_rng(1).normal(0, 0.01, (60, FEATURE_COUNT + BACKGROUND_COLUMN_COUNT))
    values[:, FEATURE_COLUMNS["slope"]] += TRUE_POSITIONS * (-4, 2)
    values[:, FEATURE_COLUMNS["head_px"]] = 320, 240, 100
    return values


def create_raw_outputs(eye_gaps):
    raw_outputs = np.zeros((len(eye_gaps), len(RAW_OUTPUT_COLUMNS)))
    raw_outputs[:, RAW_OUTPUT_COLUMNS.index("eye_opening")] = eye_gaps
    return raw_outputs


def create_targets(positions, frame_indices, click_indices=()):
    return [
        Target(
            index,
            index in click_indices,
            position,
            np.array([frame]),
            np.array([frame] * (index in click_indices), int),
        )
        for index, (position, frame) in enumerate(zip(positions, frame_indices, strict=True))
    ]


def estimate_with_targets(features, positions, eye_gaps=(0.1,) * 60):
    """Estimate with one target for each of the first frames: 9 calibration targets, and then clicks."""
    targets = create_targets(positions, range(len(positions)), range(9, 60))
    return estimate_images(create_raw_outputs(eye_gaps), features, targets, PRIOR)


@pytest.mark.parametrize(
    ("target_count", "wrong_indices"),
    [(9, []), (9, [1]), (49, list(range(9, 49, 4)))],
    ids=["clean", "wrong calibration target", "a quarter of the clicks wrong"],
)
def test_exactly_the_wrong_targets_are_rejected(features, target_count, wrong_indices):
    positions = TRUE_POSITIONS[:target_count].copy()
    positions[wrong_indices] = (positions[wrong_indices] + 0.5) % 1

    estimate = estimate_with_targets(features, positions)

    assert [target["line"] for target in estimate.rejected_targets] == wrong_indices
    np.testing.assert_allclose(estimate.positions, TRUE_POSITIONS, atol=0.03)


def test_leave_one_out_results_equal_a_refit(features):
    features, is_click = features[:, :FEATURE_COUNT], np.zeros(12, bool)
    regression = GazeRegression(features[:12], TRUE_POSITIONS[:12], is_click, PRIOR)
    refit = GazeRegression(features[1:12], TRUE_POSITIONS[1:12], is_click[1:], PRIOR)
    expected = refit.predict_positions(features[:1])

    np.testing.assert_allclose(regression.predict_positions(features[:1], [0]), expected, atol=1e-5)
    np.testing.assert_allclose(TRUE_POSITIONS[:1] - regression.residuals[:1], expected, atol=1e-5)


def test_a_click_does_not_move_the_estimate_of_its_own_frame(features):
    shifted_positions = TRUE_POSITIONS[:20].copy()
    shifted_positions[15] += 0.02

    original = estimate_with_targets(features, TRUE_POSITIONS[:20])
    shifted = estimate_with_targets(features, shifted_positions)

    np.testing.assert_allclose(shifted.positions[15], original.positions[15], atol=1e-7)
    assert abs(shifted.positions[30] - original.positions[30]).max() > 1e-4


@pytest.mark.parametrize(
    ("group", "values", "expected_status"),
    [
        ("eye_gap", np.nan, "no_face"),
        ("eye_gap", 0.05, "eyes_closed"),
        ("head_px", (520, 240, 100), "head_moved"),
        ("head_px", (320, 240, 50), "head_moved"),
        ("slope", (4, 1), "off_screen"),
    ],
)
def test_lost_gaze_has_a_reason_and_no_position(features, group, values, expected_status):
    eye_gaps = np.full(60, 0.1)
    if group == "eye_gap":
        eye_gaps[30] = values
    else:
        features[30, FEATURE_COLUMNS[group]] = values

    estimate = estimate_with_targets(features, GRID, eye_gaps)

    assert estimate.statuses[29:31].tolist() == ["ok", expected_status]
    assert np.isnan(estimate.positions[30]).all()


@pytest.mark.parametrize(
    ("positions", "expected_message"),
    [
        (GRID[:4], "4 targets have a frame with open eyes, and 5 are needed"),
        ([(x, 0.5) for x, _ in GRID], "span 0.00 in y"),
        (np.random.default_rng(2).random((49, 2)), "targets agree with one another"),
    ],
)
def test_a_failed_calibration_gives_no_gaze(features, positions, expected_message):
    estimate = estimate_with_targets(features, positions)

    assert expected_message in estimate.failure
    assert set(estimate.statuses) == {"calibration_failed"}
    assert np.isnan(estimate.positions).all()
    assert estimate.accuracy is None


def test_video_frames_take_the_nearest_sample_and_are_lost_around_a_blink_between_samples(features):
    eye_gaps = np.full(180, 0.1)
    eye_gaps[91] = 0.01

    estimate = estimate_video(
        create_raw_outputs(eye_gaps),
        features,
        np.arange(180) / 30,
        create_targets(GRID, range(0, 27, 3)),
        PRIOR,
    )

    assert np.flatnonzero(estimate.statuses == "eyes_closed").tolist() == list(range(86, 96))
    np.testing.assert_allclose(estimate.positions[119:125], TRUE_POSITIONS[[40] * 3 + [41] * 3], atol=0.03)


def test_frames_around_consecutive_rejected_targets_are_lost(features):
    features[30:45, FEATURE_COLUMNS["slope"]] += (1.2, 0.6)  # as if the camera had been moved, and put back
    frame_indices = [*range(20), 25, 35, 36, 37, 50]
    targets = create_targets(TRUE_POSITIONS[frame_indices], frame_indices)

    estimate = estimate_video(create_raw_outputs([0.1] * 60), features, np.arange(60) / 10, targets, PRIOR)

    assert np.flatnonzero(np.isnan(estimate.positions[:, 0])).tolist() == list(range(26, 50))
    assert estimate.statuses[26] == "drift"


@pytest.mark.parametrize("is_repetition_followed", [True, False])
def test_an_ignored_calibration_does_not_fail_its_repetition(features, is_repetition_followed):
    frames = [*range(9, 18), *(range(9) if is_repetition_followed else range(18, 27)), *range(27, 60)]
    targets = create_targets(GRID * 2, range(18))
    targets[9] = targets[9]._replace(starts_recalibration=True)

    estimate = estimate_video(
        create_raw_outputs([0.1] * 51), features[frames], np.arange(51.0), targets, PRIOR
    )

    later_status = "ok" if is_repetition_followed else "calibration_failed"
    assert estimate.statuses.tolist() == ["calibration_failed"] * 9 + [later_status] * 42
    if is_repetition_followed:
        assert [target["line"] for target in estimate.rejected_targets] == [*range(9)]
        np.testing.assert_allclose(estimate.positions[9:], TRUE_POSITIONS[frames[9:]], atol=0.03)


def test_repeated_targets_do_not_validate_each_other(features):
    features[:, FEATURE_COLUMNS["gradients"]] *= 20  # enough for a fit to memorise each frame
    raw_outputs = create_raw_outputs([0.1] * 60)

    once, repeated = (
        estimate_images(raw_outputs, features, create_targets(GRID * count, [*range(9)] * count), PRIOR)
        for count in (1, 4)
    )

    assert repeated.accuracy == pytest.approx(once.accuracy, rel=0.1)


@pytest.mark.parametrize(
    ("background_shift_px", "head_shift_px", "has_later_target", "expected_status"),
    [(60, 60, False, "camera_moved"), (0, 60, False, "ok"), (60, 0, False, "ok"), (60, 60, True, "ok")],
    ids=["camera panned", "child leans", "background moves", "calibrated after the pan"],
)
def test_a_moved_camera_is_told_from_a_moving_child(
    features, background_shift_px, head_shift_px, has_later_target, expected_status
):
    room = cv2.resize(np.random.default_rng(3).integers(0, 255, (12, 20, 3), np.uint8), (640, 360))
    features[:30, FEATURE_COUNT:] = measure_background(YuvImage.from_rgb(room), 320 + 150j, 70)
    later_image = YuvImage.from_rgb(np.roll(room, background_shift_px, axis=1))
    features[30:, FEATURE_COUNT:] = measure_background(later_image, 320 + head_shift_px + 150j, 70)
    frame_indices = [*range(9), *[50] * has_later_target]
    targets = create_targets(TRUE_POSITIONS[frame_indices], frame_indices)

    estimate = estimate_video(create_raw_outputs([0.1] * 60), features, np.arange(60) / 10, targets, PRIOR)

    assert estimate.statuses.tolist() == ["ok"] * 30 + [expected_status] * 30


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_target_with_a_non_finite_feature_is_left_out(features, value):
    features[3, 0] = value

    estimate = estimate_with_targets(features, TRUE_POSITIONS[:20])

    assert [target["line"] for target in estimate.rejected_targets] == [3]
    assert estimate.statuses[3] == "no_face"
    assert estimate.positions[20:] == pytest.approx(TRUE_POSITIONS[20:], abs=0.05)
