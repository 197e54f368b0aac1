"""What EyeLink's EDF and ASC files share: the meaning of messages, as Data Viewer reads them."""

import re
from contextlib import suppress

from candychest_analysis.gaze.formats.eyelink_markers import build_aoi_markers, build_validation_markers
from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    Message,
    Samples,
    ScreenGeometry,
    Trial,
)

MAX_TRIAL_VARIABLES = 200
_OFFSET_PATTERN = re.compile(r"(-?\d{1,6})\s+([^\d\s].*)", re.DOTALL | re.ASCII)
_COORDS_PATTERN = re.compile(r"(GAZE|DISPLAY)_COORDS[\s=]+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)")
_VARIABLE_PATTERN = re.compile(r"!V\s+TRIAL_VAR\s+(\S+)\s*(.*)", re.DOTALL)


def add_eyelink_recording(
    file: GazeFile, samples: Samples, raw_messages: list[Message], block_starts_s: list[float]
) -> None:
    """Add the recording to `file`. `block_starts_s` are the times at which the tracker started recording."""
    messages = [_apply_offset(message) for message in raw_messages]
    left_px, top_px, screen_px = _read_screen(file, messages)
    for prefix in EYE_PREFIXES:
        if f"{prefix}x_px" in samples and (left_px or top_px):
            samples[f"{prefix}x_px"] = samples[f"{prefix}x_px"] - left_px
            samples[f"{prefix}y_px"] = samples[f"{prefix}y_px"] - top_px
    time_s = samples["time_s"]
    trials = _find_trials(messages, float(time_s[-1]))
    # An area belongs to the trial in which its message was sent, regardless of the message's offset.
    sent_messages = [raw._replace(text=each.text) for raw, each in zip(raw_messages, messages, strict=True)]
    markers = build_aoi_markers(file, sent_messages, trials, (left_px, top_px))
    if not trials:
        stops = [*time_s.searchsorted(block_starts_s[1:]), len(time_s)]
        trials = [
            Trial(start_s, max(start_s, float(time_s[max(stop - 1, 0)])), str(number), {})
            for number, (start_s, stop) in enumerate(zip(block_starts_s, stops, strict=False), 1)
        ]
    file.recordings.append(
        GazeRecording(
            samples,
            geometry=ScreenGeometry(screen_px),
            messages=messages,
            trials=trials,
            markers=markers + build_validation_markers(messages),
            break_times_s=block_starts_s,
        )
    )


def _apply_offset(message: Message) -> Message:
    """Apply a leading integer: the number of milliseconds by which the event preceded its message."""
    match = _OFFSET_PATTERN.fullmatch(message.text)
    return Message(message.time_s - int(match[1]) / 1000, match[2]) if match else message


def _read_screen(file: GazeFile, messages: list[Message]) -> tuple[float, float, tuple[float, float] | None]:
    """Return the left and top edges, and the size. GAZE_COORDS is the tracker's own, so it has priority."""
    boxes: dict[str, list[tuple[float, ...]]] = {"GAZE": [], "DISPLAY": []}
    for message in messages:
        if match := _COORDS_PATTERN.match(message.text):
            with suppress(ValueError):
                box = tuple(float(text.replace(",", ".")) for text in match.groups()[1:])
                boxes[match[1]] += [box] if all(abs(edge) < 1e5 for edge in box) else []
    if not (candidates := boxes["GAZE"] or boxes["DISPLAY"]):
        return 0, 0, None
    if len(set(candidates)) > 1:
        file.add_warning(f"{file.path}: the screen's coordinates change; the last ones are used throughout.")
    left, top, right, bottom = candidates[-1]
    # The right edge is the last pixel (1919), but many scripts give the width (1920).
    return left, top, ((right - left + 1) // 2 * 2, (bottom - top + 1) // 2 * 2)


def _find_trials(messages: list[Message], last_s: float) -> list[Trial]:
    """Return the spans from each TRIALID to TRIAL_RESULT, else to the next TRIALID."""
    trials: list[Trial] = []
    is_open = False
    for time_s, text in messages:
        if is_open and text.startswith(("TRIALID", "TRIAL_RESULT")):
            trials[-1], is_open = trials[-1]._replace(end_s=max(time_s, trials[-1].start_s)), False
        if text.startswith("TRIALID"):
            trials.append(Trial(time_s, max(time_s, last_s), text.removeprefix("TRIALID").strip(), {}))
            is_open = True
        elif (
            trials
            and len(trials[-1].variables) < MAX_TRIAL_VARIABLES
            and (match := _VARIABLE_PATTERN.match(text))
        ):
            trials[-1].variables[match[1]] = match[2].strip()
    return trials
