import math

import numpy as np
import pandas as pd
import pytest
import scipy

from candychest_analysis.face.columns import MEASURES
from candychest_analysis.features.expression import measure_face
from candychest_analysis.features.extraction import apply_data_thresholds
from candychest_analysis.features.face_dynamics import (
    QUANTIFICATION_LIMITS,
    SMOOTHING_SIGMA_S,
    measure_name_responses,
)
from candychest_analysis.statistics.multiscale_entropy import estimate_multiscale_entropy
from candychest_analysis.timeline import SessionTimeline
from candychest_common.markers import Marker

SPAN_MARKERS = [
    Marker(0.0, "span_start", {"name": "social", "content": "social", "duration_s": 30.0, "mirrored": False}),
    Marker(30.0, "span_end", {"name": "social"}),
    Marker(
        30.0, "span_start", {"name": "toys", "content": "non_social", "duration_s": 30.0, "mirrored": False}
    ),
    Marker(60.0, "span_end", {"name": "toys"}),
]
NOISE_SD = {"yaw_deg": 0.3, "pitch_deg": 0.3, "roll_deg": 0.3, "brow_height": 0.002, "mouth_opening": 0.003}


def compute_features(rate_hz, markers=SPAN_MARKERS, left_out_spans=(), noise_scale=0, **signals):
    """Return the features of 60 s in which each column of `signals` is a function of time."""
    time_s = np.arange(60 * rate_hz) / rate_hz
    columns = dict.fromkeys([*MEASURES, "other_faces"], 0.0) | {
        name: f(time_s) for name, f in signals.items()
    }
    faces = pd.DataFrame({"time_s": time_s, "status": "ok", **columns})
    faces[list(NOISE_SD)] += noise_scale * np.random.default_rng(0).normal(
        0, list(NOISE_SD.values()), (len(faces), 5)
    )
    timeline = SessionTimeline(markers, left_out_spans, 60)
    return apply_data_thresholds(measure_face(faces, timeline, pd.DataFrame()))


def create_irregular_signal(amplitude, seed):
    knots_s = np.arange(0, 61, 0.6)
    return scipy.interpolate.CubicSpline(
        knots_s, np.random.default_rng(seed).normal(0, amplitude, len(knots_s))
    )


@pytest.mark.parametrize("dimensions", [1, 2])
def test_entropy_of_white_noise_matches_the_closed_form(dimensions):
    series, scales = np.random.default_rng(0).normal(0, 2, (3000, dimensions)), [1, 2, 4]

    expected = np.mean([dimensions / 2 * math.log(1 + 2 * 2**2 / scale / 1.5**2) for scale in scales])

    assert estimate_multiscale_entropy(series, 1.5, scales) == pytest.approx(expected, rel=0.07)


def test_entropy_is_zero_when_still_low_when_periodic_and_missing_between_gaps():
    periodic = 10 * np.sin(np.arange(600) / 4.1)[:, None]
    shuffled = np.random.default_rng(0).permutation(periodic)

    assert estimate_multiscale_entropy(np.ones((600, 1)), 1, [2]) == pytest.approx(0)
    assert estimate_multiscale_entropy(periodic, 1, [2]) < estimate_multiscale_entropy(shuffled, 1, [2]) / 2
    shuffled[::5] = np.nan
    assert math.isnan(estimate_multiscale_entropy(shuffled, 1, [2]))


@pytest.mark.parametrize("rate_hz", [15, 30])
def test_each_span_gets_its_own_planted_movement(rate_hz):
    omega = 2 * math.pi / 3
    features = compute_features(
        rate_hz,
        yaw_deg=lambda time_s: np.where(time_s < 30, 10, 2) * np.sin(omega * time_s),
        blink=lambda time_s: (time_s % np.where(time_s < 30, 6, 3) // 0.2 == 5) * 1.0,
        facing_screen=lambda time_s: (time_s < 45) * 1.0,
        brow_height=lambda time_s: (time_s < 29) * create_irregular_signal(0.02, 0)(time_s),
        mouth_opening=lambda time_s: (time_s > 31) * create_irregular_signal(0.1, 1)(time_s),
    )

    mean_gain = 2 / math.pi * math.exp(-((omega * SMOOTHING_SIGMA_S) ** 2) / 2)
    for content, amplitude_deg, blink_rate, facing in (("social", 10, 10, 1), ("non_social", 2, 20, 0.5)):
        speed = amplitude_deg * omega * mean_gain
        assert features[f"head_speed_deg_s_{content}"] == pytest.approx(speed, rel=0.03)
        assert features[f"head_acceleration_deg_s2_{content}"] == pytest.approx(speed * omega, rel=0.08)
        assert features[f"blinks_per_min_{content}"] == pytest.approx(blink_rate)
        assert features[f"facing_screen_share_{content}"] == pytest.approx(facing)
    assert features["eyebrow_entropy_social"] > 0.5
    assert features["eyebrow_entropy_non_social"] == QUANTIFICATION_LIMITS["eyebrow_entropy"]
    assert features["mouth_entropy_non_social"] > 0.5
    assert features["mouth_entropy_social"] == QUANTIFICATION_LIMITS["mouth_entropy"]


@pytest.mark.parametrize(("rate_hz", "noise_scale"), [(15, 0), (30, 1), (15, 1)])
def test_movement_features_are_independent_of_frame_rate_and_jitter(rate_hz, noise_scale):
    signals = {
        name: create_irregular_signal(15 * sd, seed) for seed, (name, sd) in enumerate(NOISE_SD.items())
    }

    expected = compute_features(30, **signals)
    actual = compute_features(rate_hz, noise_scale=noise_scale, **signals)

    for name in QUANTIFICATION_LIMITS:
        assert expected[name] > QUANTIFICATION_LIMITS[name]
        assert actual[name] == pytest.approx(expected[name], rel=0.03), name


@pytest.mark.parametrize(("rate_hz", "noise_scale"), [(30, 0), (15, 0.3)])
def test_still_face_gives_the_quantification_limits_whatever_its_jitter(rate_hz, noise_scale):
    features = compute_features(rate_hz, noise_scale=noise_scale)

    assert {name: features[name] for name in QUANTIFICATION_LIMITS} == QUANTIFICATION_LIMITS


def test_upside_down_roll_is_no_movement_and_missing_spans_give_no_value():
    features = compute_features(15, markers=[], roll_deg=lambda time_s: (np.sin(time_s) + 360) % 360 - 180)

    assert features["head_speed_deg_s"] <= 1
    assert features["head_speed_deg_s_social"] is features["name_call_turn_share"] is None


@pytest.mark.parametrize("rate_hz", [15, 30])
def test_name_calls_give_the_planted_turns_and_latency(rate_hz):
    """The head reaches 10° at 1.0 s after the first call, and 1.4 s after the second. The last is paused."""
    calls = [Marker(time_s, "name_call", {"call": 1}) for time_s in (10.0, 20.0, 30.0, 40.0)]
    knots_s, yaw_deg = [10.9, 11.4, 13, 14, 21.3, 21.8, 23, 24], [0, 50, 50, 0, 0, -50, -50, 0]

    features = compute_features(
        rate_hz,
        calls,
        [(41, 45)],
        1,
        yaw_deg=lambda time_s: 7 + np.interp(time_s, knots_s, yaw_deg),
        facing_screen=np.ones_like,
    )

    assert features["name_call_turn_share"] == pytest.approx(2 / 3)
    assert features["name_call_latency_s"] == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize(
    ("last_yaw_deg", "loss_s", "is_facing", "expected"),
    [
        (20, 2.5, 1, (1, 1)),
        (5, 2.5, 1, (math.nan, 0)),
        (20, 0.8, 1, (math.nan, 0)),
        (40, 9, 0, (math.nan, 0)),
    ],
    ids=["lost in profile", "lost without a turn", "lost before the call", "faced away before"],
)
def test_name_call_counts_only_if_the_response_is_known(last_yaw_deg, loss_s, is_facing, expected):
    time_s = np.arange(180) / 30
    yaw_deg = np.where(time_s < loss_s, np.interp(time_s, [2, 2.4], [0, last_yaw_deg]), np.nan)

    measurements = measure_name_responses(time_s, yaw_deg, np.full(180, is_facing), [1.0])

    assert measurements["name_call_turn_share"] == pytest.approx(expected, nan_ok=True)
