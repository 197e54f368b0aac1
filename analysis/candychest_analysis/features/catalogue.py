"""The definition of every feature, for the extraction, the docs, the reports and the data dictionary."""

# ruff: noqa: E501  (one feature per line)

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.timeline import SCENE_TYPES

FeatureStream = Literal["face", "gaze", "mouse", "cross"]

UNBOUNDED_RANGE = (-math.inf, math.inf)
_UNIT_RANGES = {
    **dict.fromkeys(["share", "0 to 1", "0 or 1"], (0.0, 1.0)),
    **dict.fromkeys(
        ["s", "deg", "deg/s", "deg/s²", "per min", "per s", "count", "points", "ratio"], (0.0, math.inf)
    ),
    "−1 to 1": (-1.0, 1.0),
    "−2 to 2": (-2.0, 2.0),
}
_RANGES = {"gaze_lead_s": UNBOUNDED_RANGE}  # the features whose range does not follow from their unit


@dataclass(frozen=True)
class Feature:
    """A measure of one session. It is missing if computed from less than `min_amount` of `amount_unit`."""

    name: str
    stream: FeatureStream
    unit: str
    description: str
    min_amount: float
    amount_unit: str
    topic: str
    direction: int = 0  # +1 higher in autism, -1 lower; fixed a priori from `source`
    source: str = ""
    is_predictor: bool = True  # False for data-quality measures and redundant features

    @property
    def valid_range(self) -> tuple[float, float]:
        """The minimum and maximum possible value. A difference of two measures may be negative."""
        low, high = _UNIT_RANGES.get(self.unit, UNBOUNDED_RANGE)
        is_difference = "_minus_" in self.name or self.name.endswith("_gain")
        return _RANGES.get(self.name, (-high if is_difference else low, high))

    @property
    def data_requirement(self) -> str:
        return f"{self.min_amount:g} {self.amount_unit}"


REACTION_WINDOW_S = 3.0
# The suffix of an emotion feature's name -> the phase of the game that it covers.
EMOTION_PHASES = {
    "": "over the whole game",
    **{f"_{scene_type}": f"in the {scene_type} scenes" for scene_type in SCENE_TYPES},
    "_win": f"in the {REACTION_WINDOW_S:g} s after the wins that every child meets",
    "_loss": f"in the {REACTION_WINDOW_S:g} s after the losses that every child meets",
}
EMOTION_TOPIC = "Emotions"
WEBCAM_TOPIC = "Webcam gaze"

# fmt: off
_MOVEMENT_FEATURES: list[tuple[str, str, float, str]] = [
    ("blinks_per_min", "per min", 60, "Blinks seen by the camera"),
    ("head_speed_deg_s", "deg/s", 30, "Mean angular speed of the head (floored at the noise level)"),
    ("head_acceleration_deg_s2", "deg/s²", 30, "Mean angular acceleration of the head (floored at the noise level)"),
    ("head_entropy", "nats", 30, "Multiscale entropy of the head's pose (floored at the noise level)"),
    ("eyebrow_entropy", "nats", 30, "Multiscale entropy of the eyebrows' height (floored at the noise level)"),
    ("mouth_entropy", "nats", 30, "Multiscale entropy of the mouth's opening and width (floored at the noise level)"),
    ("facing_screen_share", "share", 30, "Facing the screen (as at calibration targets and clicks), out of the time with a face"),
]
# (stream, topic, amount_unit) -> [(name, unit, min_amount, description)]
_DEFINITIONS: dict[tuple[FeatureStream, str, str], list[tuple[str, str, float, str]]] = {
    ("gaze", "Preferences", "s of fixation on the three"): [
        ("pinwheel_share", "share", 3, "Looking at the pinwheel, out of pinwheel, birds and narrator"),
        ("birds_share", "share", 3, "Looking at the birds, out of the same three"),
        ("narrator_share", "share", 3, "Looking at the narrator, out of the same three"),
    ],
    ("gaze", "Preferences", "look, with half of the gaze before it tracked"): [
        ("pinwheel_first_look_s", "s", 1, "Time to the first look at the pinwheel"),
        ("birds_first_look_s", "s", 1, "Time to the first look at the birds"),
        ("narrator_first_look_s", "s", 1, "Time to the first look at the narrator"),
    ],
    ("gaze", "Social looking", "s of fixation with a face in view"): [
        ("face_share", "share", 20, "Looking at faces, while one is in view"),
        ("body_share", "share", 20, "Looking at bodies, while a face is in view"),
        ("object_share", "share", 20, "Looking at objects, while a face is in view"),
    ],
    ("gaze", "Social looking", "s of fixation on characters"): [
        ("face_of_character_share", "share", 5, "Looking at the face, out of all looking at characters"),
    ],
    ("gaze", "Social looking", "tracked arrivals"): [
        ("visitor_first_look_s", "s", 3, "Mean time to the first look at an arriving visitor's face; none counts as 5 s"),
    ],
    ("gaze", "Social looking", "s of fixation during speech"): [
        ("speaker_face_share", "share", 10, "Looking at the face of whoever is speaking"),
    ],
    ("gaze", "Social looking", "s of fixation on the two faces while each speaks"): [
        ("dialogue_speaker_share", "share", 2, "In the dialogue, looking at the speaker's face, out of both faces; 0.5 is chance"),
    ],
    ("gaze", "Social looking", "tracked cues"): [
        ("gaze_following_share", "share", 2, "Turns of the narrator's eyes that the child's gaze followed"),
        ("anticipation_share", "share", 2, "Visits for which the child looked at the entrance beforehand"),
    ],
    ("gaze", "Social looking", "tracked cue of that kind"): [
        ("eyes_only_following_share", "share", 1, "Gaze cues with the eyes alone after which the child looked at the cued chest first"),
        ("head_turn_following_share", "share", 1, "Gaze cues with a head turn after which the child looked at the cued chest first"),
    ],
    ("gaze", "Social looking", "followed cue"): [
        ("gaze_following_s", "s", 1, "Median time taken to follow the narrator's eyes"),
    ],
    ("gaze", "Eye movements", "fixations"): [
        ("fixation_duration_s", "s", 30, "Median length of a fixation"),
        ("saccade_amplitude_deg", "deg", 30, "Median distance from one fixation to the next"),
        ("gaze_noise_deg", "deg", 30, "Median sample-to-sample scatter (RMS) within a fixation"),
    ],
    ("gaze", "Eye movements", "s of play with a gaze source"): [
        ("gaze_lost_share", "share", 1, "Play time with no gaze, blinks included"),
    ],
    ("gaze", WEBCAM_TOPIC, "used targets"): [
        ("webcam_error_deg", "deg", 5, "Mean cross-validated error of webcam gaze at the targets and clicks"),
    ],
    ("gaze", WEBCAM_TOPIC, "s of fixation with gaze from both"): [
        ("webcam_tracker_distance_deg", "deg", 10, "Mean distance between webcam gaze and the eye tracker's fixations"),
        ("webcam_tracker_same_side_share", "share", 10, "Webcam gaze on the same half of the screen as the eye tracker's fixation"),
    ],
    ("mouse", "Score", "scored trials"): [
        ("score", "points", 1, "Trials right at the first exposure (24 in the standard game)"),
        ("repeats_per_trial", "count", 6, "Repeats that a trial needed, on average"),
        ("no_answer_share", "share", 6, "Trials with no answer at the first exposure"),
    ],
    ("mouse", "Score", "answered trials"): [
        ("correct_share", "share", 6, "Trials right at the first exposure, out of those answered"),
        ("sabotage_correct_share", "share", 3, "Right first answers in sabotage"),
        ("deception_correct_share", "share", 3, "Right first answers in deception"),
        ("cooperator_correct_share", "share", 3, "Right first answers with the cooperator"),
        ("competitor_correct_share", "share", 3, "Right first answers with the competitor"),
        ("locking_share", "share", 2, "Locking the chest with the candy against the competitor"),
        ("lying_share", "share", 2, "Misleading the competitor: pointing to the empty chest, or calling the open one locked"),
        ("first_trial_correct_share", "share", 4, "Scenes whose first trial was right, before any feedback"),
    ],
    ("mouse", "Score", "trials of each kind"): [
        ("lies_minus_lockings", "share", 2, "The share of lies less the share of lockings"),
    ],
    ("mouse", "Understanding", "untaught answers"): [
        ("deception_passed", "0 or 1", 5, "More right answers than guessing explains, among those that feedback cannot have taught; missing after a failed control"),
        ("untaught_correct_share", "share", 5, "Right answers in first trials, transfer trials and false-belief questions"),
    ],
    ("mouse", "Understanding", "answers"): [
        ("false_belief_share", "share", 1, "Right answers on where Fox will look, in stories whose controls were passed"),
        ("control_correct_share", "share", 1, "Right answers on where the candy is and who saw it move"),
        ("mixed_round_correct_share", "share", 2, "Right answers in the unscored closing trials"),
        ("reality_probe_share", "share", 1, "Right answers on whether the chest is really locked"),
        ("belief_probe_share", "share", 1, "Right answers on what the visitor thinks"),
        ("roles_probe_share", "share", 1, "Right answers on who helps and who takes"),
    ],
    ("mouse", "Completeness", "scene"): [
        ("skipped_scene_count", "count", 1, "Scenes that the experimenter skipped"),
    ],
    ("mouse", "Completeness", "check"): [
        ("failed_check_count", "count", 1, "Kinds of check failed, out of practice, both roles, memory and seeing"),
    ],
    ("mouse", "Blind strategies", "answered trials"): [
        ("same_side_share", "share", 6, "Answers on the child's more frequent side"),
        ("same_answer_share", "share", 6, "Answers that are the child's more frequent one"),
        ("last_right_answer_share", "share", 6, "Answers that repeat what was right in the trial before"),
        ("blind_strategy", "0 or 1", 6, "One of these three fits 90% of answers, and better than right play does"),
    ],
    ("mouse", "Pointer", "answers"): [
        ("response_time_s", "s", 4, "Median time to answer"),
        ("response_time_spread_s", "s", 6, "Interquartile range of the time to answer"),
        ("sabotage_response_time_s", "s", 3, "Median time to answer in sabotage"),
        ("deception_response_time_s", "s", 3, "Median time to answer in deception"),
    ],
    ("mouse", "Pointer", "pointer paths"): [
        ("path_straightness", "ratio", 4, "Median of the straight distance to the click over the path's length"),
        ("pauses_per_choice", "count", 4, "Halts of 0.2 s or more between setting off and reaching the answer"),
        ("changes_of_mind_per_choice", "count", 4, "Turns to the other answer after going a third of the way to one"),
    ],
    ("mouse", "Pointer", "clicks"): [
        ("off_target_click_share", "share", 6, "Clicks that the game did not take as an answer or a hit"),
    ],
    ("face", "Expression", "s of face"): [
        ("expressiveness", "0 to 1", 30, "Mean strength of all that is not neutral"),
        ("expressive_share", "share", 30, "Time in which an emotion is stronger than neutral"),
        ("valence_mean", "−1 to 1", 30, "Mean of happy less the strongest negative emotion"),
    ],
    ("face", "Expression", "s of face after each"): [
        ("win_minus_loss_valence", "−2 to 2", 2, "Valence after the fixed wins less that after the fixed losses"),
    ],
    ("face", "Expression", "frames with action units in each kind of event"): [
        ("expression_ambiguity", "nats", 24, "How varied the action units are within one kind of event (conditional entropy)"),
        ("expression_distinctiveness", "nats", 24, "How well they tell wins, losses, waiting and choosing apart (mutual information); each must come twice"),
    ],
    ("face", "Head and eyes", "s of face"): [
        *_MOVEMENT_FEATURES,
    ],
    ("face", "Social and non-social films", "s of face in the film"): [
        (f"{name}_{content}", unit, 15, f"{description}, in the {content.replace('_', '-')} films")
        for name, unit, _, description in _MOVEMENT_FEATURES
        for content in ("social", "non_social")
    ],
    ("face", "Response to name", "calls with the face in view"): [
        ("name_call_turn_share", "share", 2, "Name calls after which the head turns by 25° within 4 s"),
    ],
    ("face", "Response to name", "call with a turn"): [
        ("name_call_latency_s", "s", 1, "Median time from a name call to the start of the head turn"),
    ],
    ("face", "Head and eyes", "s of play with a camera"): [
        ("face_found_share", "share", 1, "Play time in which the face was found"),
        ("other_face_share", "share", 1, "Play time in which another person's face was in view"),
    ],
    ("cross", "Across streams", "tracked choices"): [
        ("gaze_lead_s", "s", 4, "Median time by which the eyes reach the chosen answer before the pointer"),
        ("gaze_leads_share", "share", 4, "Choices in which the eyes reach the answer before the pointer"),
    ],
    ("cross", "Across streams", "s of face while looking at a character"): [
        ("social_smile_share", "share", 10, "Smiling (happy at 0.5 or more), out of looking at a character"),
    ],
    ("cross", "Across streams", "s of face for each kind of looking"): [
        ("social_smile_gain", "share", 10, "That share less the share of smiling while looking elsewhere"),
    ],
}

_DIRECTIONS = {
    "pinwheel_share": (+1, "Lombardo et al. (2019), doi:10.7554/eLife.47427: toddlers' preference for geometric films"),
    "face_share": (-1, "Papagiannopoulou et al. (2014), doi:10.1080/17470919.2014.934966: less looking at the eyes"),
    "speaker_face_share": (-1, "PMC3864607: infants later diagnosed looked less into a face while it spoke"),
    "gaze_following_share": (-1, "doi:10.1186/s12888-023-04585-3: preschool children followed gaze less often"),
    "lies_minus_lockings": (-1, "Sodian and Frith (1992), doi:10.1111/j.1469-7610.1992.tb00893.x: locking without lying"),
    "expressive_share": (-1, "Trevisan et al. (2018), doi:10.1002/aur.2037: rarer and shorter expressions"),
    "facing_screen_share": (-1, "Krishnappa Babu et al. (2023), doi:10.1038/s41598-023-34293-7: less facing the screen"),
    "head_speed_deg_s": (+1, "Krishnappa Babu et al. (2023), doi:10.1111/jcpp.13681: more head movement"),
}
# fmt: on

_NON_PREDICTORS = {
    "gaze_noise_deg",
    "gaze_lost_share",
    "webcam_error_deg",
    "webcam_tracker_distance_deg",
    "webcam_tracker_same_side_share",
    "face_found_share",
    "other_face_share",
    "score",
    "skipped_scene_count",
    "failed_check_count",
}


def _build_features() -> Iterator[Feature]:
    for (stream, topic, amount_unit), rows in _DEFINITIONS.items():
        for name, unit, min_amount, description in rows:
            feature = Feature(name, stream, unit, description, min_amount, amount_unit, topic)
            direction, source = _DIRECTIONS.get(name, (0, ""))
            yield replace(
                feature, direction=direction, source=source, is_predictor=name not in _NON_PREDICTORS
            )
    for suffix, phase_description in EMOTION_PHASES.items():
        min_duration_s = {"": 30, "_win": 2, "_loss": 2}.get(suffix, 5)
        for emotion in EMOTIONS:
            for statistic, statistic_label in {"mean": "Mean", "sd": "Standard deviation"}.items():
                name, description = (
                    f"{emotion}_{statistic}{suffix}",
                    f"{statistic_label} of {emotion} {phase_description}",
                )
                yield Feature(name, "face", "0 to 1", description, min_duration_s, "s of face", EMOTION_TOPIC)


FEATURES: dict[str, Feature] = {feature.name: feature for feature in _build_features()}
