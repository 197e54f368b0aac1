"""Units and descriptions of the exported columns. Those of features are in the catalogue."""

from typing import NamedTuple

from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS
from candychest_analysis.features.catalogue import FEATURES
from candychest_recordings.layout import get_field_unit

_GAZE_POSITION_NOTE = "from the screen's top left; empty when lost, or while no calibration vouches for it"
_DESCRIPTIONS = {
    "session": "The session's name in this export",
    "participant": "The child's pseudonym",
    "visit": "The number of the visit",
    "age_months": "Age in months",
    "sex": "Sex",
    "simulated": "1 if the child, the gaze or the video was simulated",
    "complete": "1 if the game was played to its end, with no scene skipped",
    "script": "The script that was played",
    "script_sha256": "A digest of the script's text, which tells its versions apart",
    "script_content_sha256": "A digest of the script without its comments, layout and language",
    "game_language": "The language in which the game was played",
    "started_at": "When the session began, in UTC; empty if it was imported",
    "screen_width_px": "The screen's width",
    "screen_height_px": "The screen's height",
    "screen_width_mm": "The screen's width",
    "screen_height_mm": "The screen's height",
    "screen_distance_mm": "The lab's usual distance from the eyes to the screen",
    "gaze_source": "tracker, or webcam if gaze was estimated from the video; empty without gaze",
    "gaze_limits": "Why measures are empty that webcam gaze is too inaccurate or too slow for",
    "gaze_method": "2 if the tracker slowed down or skipped samples, which is corrected for; else 1",
    "face_model": "The models behind the face measures",
    "time_s": "Time from the session's start, on the common clock",
    "left_out": "1 in a pause, a recalibration, or a span that a researcher left out",
    "scene": "The scene's name",
    "trial": "The trial's number in its scene",
    "exposure": "1, or 2 and 3 for the repeats after an error",
    "task": "Sabotage or deception",
    "visitor": "Cooperator or competitor",
    "answer": "What the child chose; missing if there was no answer",
    "item": "The item of the recognition test",
    "emotion": "The emotion that the item shows",
    "confidence": "How sure the person was, from 0 to 100",
    "side": "The side of the chosen picture",
    "correct": "1 for a right answer, 0 for a wrong one; missing if the child gave none",
    "lie": "1 if the child said that the open chest was locked",
    "scored": "1 if the trial is one of those that make the score",
    "first_exposure": "1 if the child had not seen this trial before",
    "points": "What the row adds to the score",
    "response_time_s": "From the pictures' showing to the click; missing if the experimenter answered",
    "start_s": "The annotation's start",
    "end_s": "The annotation's end",
    "code": "The researcher's code; empty unless notes were exported",
    "note": "The researcher's note",
    "tier": "The code's tier in the coding scheme",
    "coder": "The coder's ID",
    "leave_out": "1 if analysis passes over the span",
    "kind": "The kind of marker",
    "fields": "The marker's fields, as JSON",
    "x_px": f"Position across, {_GAZE_POSITION_NOTE}",
    "y_px": f"Position down, {_GAZE_POSITION_NOTE}",
    **{
        f"{eye}_{axis}_px": f"The {eye} eye's {axis}, {_GAZE_POSITION_NOTE}"
        for eye in ("left", "right")
        for axis in "xy"
    },
    **{f"{eye}_pupil_mm": f"The {eye} pupil's diameter" for eye in ("left", "right")},
    "distance_mm": "From the eyes to the tracker",
    "pressed": "1 while a mouse button or a finger is down",
    "frame": "The camera frame's number, from 0",
    "source": "The video that the frame is from",
    "status": "ok, FIND_FAILED (no face found) or FIT_FAILED (found, but not measured)",
    **{name: f"The score of '{name}', from 0 to 1" for name in EMOTIONS},
    **{name: f"Approximate strength of action unit {int(name[2:])}, from 0 to 1" for name in ACTION_UNITS},
    **{f"raw_{name}": f"'{name}' before calibration and smoothing" for name in (*EMOTIONS, *ACTION_UNITS)},
    "valence": "Happy less the strongest negative emotion, from -1 to 1",
    "yaw_deg": "The head's turn to the side",
    "pitch_deg": "The head's nod",
    "roll_deg": "The head's tilt",
    "eye_openness": "From 0 (shut) to 1",
    "blink": "1 during a blink",
    "facing_screen": "1 while the head is near its pose at calibration targets and clicks",
    "brow_height": "The eyebrows' height above the eyes, in distances between the outer eye corners",
    "mouth_opening": "The gap between the lips, in distances between the outer eye corners",
    "mouth_width": "The mouth's width, in distances between the outer eye corners",
    "other_faces": "The number of other people's faces in view",
    "reason": "Why a frame with a face in it was not measured",
    "quality": "How well the face could be seen, from 0 to 1",
    "face_x_px": "The face's centre in the picture, across",
    "face_y_px": "The face's centre in the picture, down",
    "face_size_px": "The side of a square around the face",
}
_FIXATION_AOI = "the area of interest that the fixation was on for longest; empty if none"
_GAZE_EVENT_DESCRIPTIONS = {
    "time_s": "The event's start, from the session's start",
    "end_s": "The event's end",
    "duration_s": "The event's duration",
    "x_px": "The fixation's mean position, across from the screen's left",
    "y_px": "The fixation's mean position, down from the screen's top",
    "noise_deg": "Sample-to-sample scatter (RMS) within the fixation",
    "aoi": _FIXATION_AOI.capitalize(),
    "amplitude_deg": "The distance between the fixations before and after the saccade",
    **{
        f"{prefix}_{name}": f"{order} the saccade: {description}"
        for prefix, order in {"from": "Before", "to": "After"}.items()
        for name, description in {
            "x_px": "the fixation's x",
            "y_px": "the fixation's y",
            "aoi": _FIXATION_AOI,
        }.items()
    },
}
_TRIAL_AOI_DESCRIPTIONS = {
    "trial_index": "The trial's position in the session, from 1; each exposure counts",
    "time_s": "The trial's start, from the session's start",
    "end_s": "The trial's end",
    "left_out": "1 if the trial overlaps a pause, a recalibration, or a span that a researcher left out",
    "by": "Who answered: the child or the experimenter",
    "aoi": "The area of interest (AOI); empty if the trial showed none, or there is no gaze",
    "visible_s": "How long the AOI was shown in the trial",
    "dwell_time_s": "Time in fixations, or in webcam samples, on the AOI; "
    "empty if no gaze was tracked while it was shown",
    "dwell_proportion": "Dwell time over the time in fixations and saccades while the AOI was shown",
    "first_fixation_latency_s": "From the AOI's first showing in the trial to the first fixation on it; "
    "empty if there was none, or if most gaze before it was lost",
    "fixation_count": "Fixations on the AOI; empty for webcam gaze",
    "track_loss": "The proportion of the trial without gaze",
    "pupil_mm": "Mean pupil diameter, with blinks interpolated",
    "pupil_change_mm": "Mean pupil diameter less its mean in the 0.5 s before the trial",
    "path_straightness": "The straight distance to the click over the length of the pointer's path",
    "pause_count": "The pointer's halts of 0.2 s or more on the way to the answer",
    "change_of_mind_count": "The pointer's turns to the other answer after a third of the way to one",
    "face_found_share": "The proportion of the trial in which the face was found",
    **{name: f"The trial's mean of: {_DESCRIPTIONS[name]}" for name in (*EMOTIONS, "valence", *ACTION_UNITS)},
}
_GAZE_DESCRIPTIONS = {
    "event": "fixation, saccade, blink, unsteady or lost",
    "aoi": "The area of interest that holds the sample's position; empty if none does, or gaze was lost",
}
_MOUSE_DESCRIPTIONS = {
    "x_px": "The pointer, across from the screen's left",
    "y_px": "The pointer, down from the screen's top",
}
_TABLE_DESCRIPTIONS = {
    "mouse": _MOUSE_DESCRIPTIONS,
    "gaze": _GAZE_DESCRIPTIONS,
    "webcam_gaze": {"status": "ok, or why gaze estimated from the webcam is lost"},
    "trial_aois": _TRIAL_AOI_DESCRIPTIONS,
    **dict.fromkeys(["fixations", "saccades", "blinks"], _GAZE_EVENT_DESCRIPTIONS),
}


class ColumnDescription(NamedTuple):
    unit: str
    meaning: str
    least_data: str = ""


def describe_column(table_name: str, column: str) -> ColumnDescription:
    if table_name == "features" and column in FEATURES:
        feature = FEATURES[column]
        return ColumnDescription(feature.unit, feature.description, feature.data_requirement)
    descriptions = _DESCRIPTIONS | _TABLE_DESCRIPTIONS.get(table_name, {})
    if table_name.startswith("outside_") and column not in ("time_s", "left_out"):
        return ColumnDescription("", "A channel of another program's LSL stream, as it was sent")
    default = "A field of the trial's markers" if table_name == "trial_aois" else ""
    return ColumnDescription(get_field_unit(column), descriptions.get(column, default))
