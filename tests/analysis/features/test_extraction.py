"""Every feature against its known value on the synthetic session of conftest.py."""

import copy
import math

import numpy as np
import pandas as pd
import pytest

from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS
from candychest_analysis.features.catalogue import EMOTION_PHASES, FEATURES
from candychest_analysis.features.extraction import SessionAnalysis, apply_data_thresholds
from candychest_common.markers import Marker
from candychest_common.screen import Screen
from candychest_recordings.annotations import Annotation, save_annotation
from candychest_recordings.session import open_session

# Practice ends at 4 s. Then come 20 s of preferences, 12 s of instructions and 28 trials of 8 s.
PHASE_SPANS_S = {
    "": [(4, 260)],
    "_preferences": [(4, 24)],
    "_instructions": [(24, 36)],
    "_sabotage": [(36, 132)],
    "_deception": [(132, 228)],
    "_closing": [(228, 260)],
    "_win": [(228, 231), (244, 247)],
    "_loss": [(236, 239), (252, 255)],
}
FACE_VISIBLE_S = 12 + 28 * 6
FACE_DWELL_S, BODY_DWELL_S = 4 * 0.6 + 28 * 2, 2.4 + 28 * 1
PX_PER_DEG = Screen().px_per_deg

# name -> (expected value, absolute tolerance). Saccades shorten each fixation by a few samples.
EXPECTED_GAZE_AND_MOUSE = {
    "pinwheel_share": (10 / 19, 0.01),
    "birds_share": (5 / 19, 0.01),
    "narrator_share": (4 / 19, 0.01),
    "pinwheel_first_look_s": (1, 0.04),
    "birds_first_look_s": (6, 0.04),
    "narrator_first_look_s": (8, 0.04),
    "face_share": (FACE_DWELL_S / FACE_VISIBLE_S, 0.01),
    "body_share": (BODY_DWELL_S / FACE_VISIBLE_S, 0.01),
    "object_share": ((3 * 2.4 + 28 * 3) / FACE_VISIBLE_S, 0.01),
    "face_of_character_share": ((FACE_DWELL_S + 2) / (FACE_DWELL_S + BODY_DWELL_S + 4), 0.01),
    "visitor_first_look_s": (0.5, 0.04),
    "speaker_face_share": (2 / 3, 0.01),
    "gaze_following_share": (3 / 4, 0),
    "gaze_following_s": (0.6, 0.04),
    "anticipation_share": (3 / 4, 0),
    "fixation_duration_s": (1.0, 0.04),
    "saccade_amplitude_deg": (13.9, 0.3),  # from the entrance to the chest
    "gaze_noise_deg": (2 / PX_PER_DEG, 0.001),
    "gaze_lost_share": (28 / 256, 0.002),
    "skipped_scene_count": (0, 0),
    "failed_check_count": (1, 0),
    "score": (20, 0),
    "repeats_per_trial": (0, 0),
    "no_answer_share": (1 / 24, 0),
    "correct_share": (20 / 23, 0),
    "sabotage_correct_share": (1, 0),
    "deception_correct_share": (8 / 11, 0),
    "cooperator_correct_share": (1, 0),
    "competitor_correct_share": (9 / 12, 0),
    "locking_share": (1, 0),
    "lying_share": (1 / 2, 0),
    "lies_minus_lockings": (-1 / 2, 0),
    "first_trial_correct_share": (6 / 8, 0),
    "mixed_round_correct_share": (1 / 2, 0),
    "reality_probe_share": (1, 0),
    "belief_probe_share": (1 / 4, 0),
    "roles_probe_share": (1 / 2, 0),
    "same_side_share": (14 / 27, 0),
    "same_answer_share": (18 / 27, 0),
    "last_right_answer_share": (18 / 26, 0),
    "blind_strategy": (0, 0),
    "response_time_s": (2.0, 0),
    "response_time_spread_s": (0.4, 0),
    "sabotage_response_time_s": (2.0, 0),
    "deception_response_time_s": (2.4, 0),
    "path_straightness": (1 / 2, 0.001),
    "pauses_per_choice": (1, 0),
    "changes_of_mind_per_choice": (1, 0),
    "off_target_click_share": (4 / 31, 0),
    "gaze_lead_s": (1.5 - 0.5, 0.04),
    "gaze_leads_share": (1, 0),
}
EXPECTED_FACE = {
    "expressiveness": (0.2 + 0.6 * 56 / 246, 0.002),
    "expressive_share": (56 / 246, 0.002),
    "valence_mean": ((0.5 * 6 - 0.25 * 6) / 246, 0.001),
    "win_minus_loss_valence": (0.75, 0.001),
    "blinks_per_min": (15, 0.3),
    "head_speed_deg_s": (10 * (1 - 0.24 / 8), 0.1),  # the filter rounds off 0.24 s of each reversal
    "facing_screen_share": (226 / 246, 0.002),
    "other_face_share": (10 / 256, 0.002),
    "face_found_share": (246 / 256, 0.002),
    "social_smile_share": (56 / (56 + 28 + 4.8), 0.015),
    "social_smile_gain": (56 / (56 + 28 + 4.8), 0.015),
}
# test_face_dynamics.py plants their values.
DYNAMICS_FEATURES = {"head_acceleration_deg_s2", "head_entropy", "eyebrow_entropy", "mouth_entropy"} | {
    name
    for name, feature in FEATURES.items()
    if feature.topic in ("Social and non-social films", "Response to name")
}
# tests/scenes/test_two_chests.py and test_simulated_sessions.py check their values.
TWO_CHEST_FEATURES = {
    *("deception_passed", "untaught_correct_share", "false_belief_share", "control_correct_share"),
    *("eyes_only_following_share", "head_turn_following_share"),
}
ACTION_UNIT_FEATURES = {"expression_ambiguity", "expression_distinctiveness"}


def compute_mask(time_s, spans):
    return np.any([(time_s >= start_s) & (time_s < end_s) for start_s, end_s in spans], axis=0)


def build_face_table():
    """Build a face that smiles at the visitor, blinks every 4 s, oscillates, and is lost from 10 to 20 s."""
    time_s = np.arange(260 * 20) / 20 + 0.001
    smiling = (time_s > 36) & compute_mask((time_s - 36) % 8, [(1.5, 3.5)])
    faces = pd.DataFrame({"time_s": time_s, **dict.fromkeys([*EMOTIONS, *ACTION_UNITS], 0.0)})
    faces["happy"] = np.where(smiling, 0.8, 0.2)
    faces["neutral"] = 1 - faces.happy
    faces["valence"] = 0.5 * compute_mask(time_s, PHASE_SPANS_S["_win"]) - 0.25 * compute_mask(
        time_s, PHASE_SPANS_S["_loss"]
    )
    faces["blink"] = compute_mask(time_s % 4, [(1, 1.15)]).astype(float)
    faces["facing_screen"] = (~compute_mask(time_s, [(100, 120)])).astype(float)
    faces[["yaw_deg", "pitch_deg", "roll_deg"]] = np.outer(10 * np.abs(time_s % 16 - 8), [0.6, 0.8, 0])
    faces["status"] = np.where(compute_mask(time_s, [(10, 20)]), "FIND_FAILED", "ok")
    faces[["brow_height", "mouth_opening", "mouth_width"]] = 0.2
    faces["other_faces"], faces["reason"] = 2.0 * (faces.status != "ok"), ""
    return faces


def compute_features(path, faces=None):
    with open_session(path) as session:
        analysis = SessionAnalysis(session) if faces is None else SessionAnalysis(session, faces.copy)
        return apply_data_thresholds(analysis.compute_measurements())


@pytest.fixture(scope="module")
def path(synthetic_session, tmp_path_factory):
    return synthetic_session.write(tmp_path_factory.mktemp("synthetic") / "P01.h5")


@pytest.fixture(scope="module")
def features(path):
    return compute_features(path, build_face_table())


def test_every_feature_has_an_expected_value():
    emotions = {
        f"{emotion}_{statistic}{phase}"
        for emotion in EMOTIONS
        for statistic in ("mean", "sd")
        for phase in PHASE_SPANS_S
    }

    assert {
        *EXPECTED_GAZE_AND_MOUSE,
        *EXPECTED_FACE,
        *ACTION_UNIT_FEATURES,
        *DYNAMICS_FEATURES,
        *TWO_CHEST_FEATURES,
        "dialogue_speaker_share",  # tested in test_speaker_following.py
        *(name for name in FEATURES if name.startswith("webcam_")),  # tested in test_webcam_measures.py
        *emotions,
    } == set(FEATURES)


@pytest.mark.parametrize("name", [*EXPECTED_GAZE_AND_MOUSE, *EXPECTED_FACE])
def test_feature_matches_expected_value(features, name):
    expected, tolerance = (EXPECTED_GAZE_AND_MOUSE | EXPECTED_FACE)[name]

    assert features[name] == pytest.approx(expected, abs=tolerance + 1e-8)


def test_emotion_mean_and_sd_match_in_each_phase(path):
    faces = build_face_table()
    drift = np.sin(faces.time_s.to_numpy()[:, None] / np.arange(5, 13))
    faces[list(EMOTIONS)] = 0.4 + 0.3 * drift + np.random.default_rng(0).uniform(0, 0.2, drift.shape)

    features = compute_features(path, faces)

    for phase in EMOTION_PHASES:
        frames = faces[compute_mask(faces.time_s, PHASE_SPANS_S[phase]) & (faces.status == "ok")]
        for emotion in EMOTIONS:
            assert features[f"{emotion}_mean{phase}"] == pytest.approx(frames[emotion].mean())
            assert features[f"{emotion}_sd{phase}"] == pytest.approx(frames[emotion].std(ddof=0))


def test_event_locked_action_units_raise_distinctiveness_and_variance_raises_ambiguity(path):
    faces = build_face_table()
    noise = np.random.default_rng(0).normal(0, 0.02, (len(faces), len(ACTION_UNITS)))

    def compute_with_action_units(values):
        faces[list(ACTION_UNITS)] = 0.4 + values
        return compute_features(path, faces)

    baseline, high_variance = compute_with_action_units(noise), compute_with_action_units(2 * noise)
    event_locked = compute_with_action_units(noise + faces.valence.to_numpy()[:, None])

    assert abs(baseline["expression_distinctiveness"]) < 0.15
    assert 0.5 < event_locked["expression_distinctiveness"] < math.log(4)
    assert high_variance["expression_ambiguity"] > baseline["expression_ambiguity"] + 0.5


def test_frames_without_face_give_missing_values(path):
    features = compute_features(path, build_face_table().assign(status="FIND_FAILED"))

    non_missing = {
        name for name, value in features.items() if value is not None and name not in EXPECTED_GAZE_AND_MOUSE
    }
    assert non_missing == {"face_found_share", "other_face_share"}
    assert features["face_found_share"] == 0


def test_fully_lost_gaze_gives_only_gaze_lost_share(synthetic_session, tmp_path):
    untracked = copy.copy(synthetic_session)
    untracked.gaze = [(sample[0], *[np.nan] * 9) for sample in synthetic_session.gaze]

    features = compute_features(untracked.write(tmp_path / "P01.h5"))

    non_missing = {
        name: value
        for name, value in features.items()
        if value is not None and FEATURES[name].stream != "mouse"
    }
    assert non_missing == {"gaze_lost_share": 1}


def test_gaze_proportions_are_independent_of_sampling_rate(synthetic_session, tmp_path, features):
    downsampled = copy.copy(synthetic_session)
    downsampled.gaze = synthetic_session.gaze[::3]

    at_33_hz = compute_features(downsampled.write(tmp_path / "P01.h5"))

    for name in (
        "pinwheel_share",
        "face_share",
        "speaker_face_share",
        "gaze_lost_share",
        "anticipation_share",
    ):
        assert at_33_hz[name] == pytest.approx(features[name], abs=0.015)


def test_never_lying_is_distinguished_from_always_answering_open(build_session, tmp_path):
    def select_honest_answer(task, visitor, *_):
        return "locked" if (task, visitor) == ("sabotage", "competitor") else "open"

    never_lies = compute_features(
        build_session(select_honest_answer).write(tmp_path / "a.h5", streams=["markers"])
    )
    always_open = compute_features(
        build_session(lambda *_: "open").write(tmp_path / "b.h5", streams=["markers"])
    )

    assert (never_lies["score"], never_lies["lies_minus_lockings"], never_lies["blind_strategy"]) == (
        18,
        -1,
        0,
    )
    assert (always_open["score"], always_open["same_answer_share"], always_open["blind_strategy"]) == (
        12,
        1,
        1,
    )


def test_repeating_last_correct_answer_is_blind_strategy_despite_score_of_16(build_session, tmp_path):
    correct_answers = ["locked"]

    def select_last_correct_answer(task, visitor, *_):
        correct_answers.append("open" if visitor == "cooperator" else "locked")
        return correct_answers[-2]

    synthetic_session = build_session(select_last_correct_answer)
    synthetic_session.markers = [marker for marker in synthetic_session.markers if marker.time_s < 228]

    features = compute_features(synthetic_session.write(tmp_path / "P01.h5", streams=["markers"]))

    assert (features["score"], features["last_right_answer_share"], features["blind_strategy"]) == (16, 1, 1)


def test_repeated_exposures_are_counted_but_not_scored(build_session, tmp_path):
    synthetic_session = build_session()
    for exposure in (2, 3):
        synthetic_session.add_trial(9, 1, "deception", "competitor", "locked", exposure=exposure)

    features = compute_features(synthetic_session.write(tmp_path / "P01.h5", streams=["markers"]))

    assert (features["score"], features["lying_share"]) == (20, 0.5)
    assert features["repeats_per_trial"] == pytest.approx(2 / 24)


def test_annotated_span_and_pause_are_left_out(synthetic_session, tmp_path):
    paused = copy.copy(synthetic_session)
    paused.markers = [*synthetic_session.markers, Marker(5, "pause", {}), Marker(10, "resume", {})]
    path = paused.write(tmp_path / "P01.h5")
    save_annotation(path, Annotation(156, 180, leave_out=True))  # the first scene that requires lies

    features = compute_features(path)

    assert features["pinwheel_share"] == pytest.approx(5 / 14, abs=0.01)
    assert (features["score"], features["lying_share"]) == (19, pytest.approx(2 / 3))


def test_insufficient_data_gives_missing_values(synthetic_session, tmp_path):
    truncated = copy.copy(synthetic_session)
    truncated.markers = [marker for marker in synthetic_session.markers if marker.time_s < 53]
    truncated.gaze, truncated.frames, truncated.mouse = (
        synthetic_session.gaze[:5300],
        synthetic_session.frames[:530],
        synthetic_session.mouse[:400],
    )

    features = compute_features(truncated.write(tmp_path / "P01.h5"))

    assert features["score"] == 2
    assert features["pinwheel_share"] is not None
    assert features["correct_share"] is features["speaker_face_share"] is features["blind_strategy"] is None
