"""Import of a gaze recording's samples, messages, trials and pauses into a session."""

from typing import Any

import numpy as np

from candychest_analysis.gaze.formats.normalisation import find_pause_indices
from candychest_analysis.gaze.formats.recording import MESSAGE_KIND, GazeFile, GazeRecording
from candychest_analysis.gaze.sampling import estimate_sample_period_s
from candychest_common.errors import InputError, format_list
from candychest_common.markers import Marker, MarkerKind
from candychest_common.normalisation import normalise_name
from candychest_common.samples import GazeSample
from candychest_recordings import layout
from candychest_recordings.writer import SessionWriter

TRIAL_END_KIND = "trial_end"
PUPIL_STREAM = "pupil"  # for sizes in arbitrary units, which do not belong in the gaze's millimetre columns
MAX_TEXT_CHARACTERS = 10_000
BLOCK_SAMPLES = 200_000


def select_recording(file: GazeFile, name: str | None) -> GazeRecording:
    """Return the recording `name`, or the only one. Several may be different children's."""
    matches = [
        recording
        for recording in file.recordings
        if name is None or normalise_name(name) == normalise_name(recording.name)
    ]
    if len(matches) == 1:
        return matches[0]
    names = format_list(f"'{recording.name}'" for recording in file.recordings)
    if len(file.recordings) == 1:
        raise InputError(f"{file.path} has only one recording, {names}, so leave out `recording`.")
    raise InputError(
        f"{file.path} holds {len(file.recordings):,} recordings, and a session holds one; choose it with "
        f"`recording`: {names}."
    )


def describe_pupil_stream(recording: GazeRecording) -> dict[str, dict[str, Any]]:
    """Return the entry for `Header.outside_streams`, if `recording` has pupil sizes in arbitrary units."""
    if not (channels := _get_pupil_channels(recording)):
        return {}
    rate_hz = float(np.nan_to_num(1 / estimate_sample_period_s(recording.samples["time_s"])))
    return {
        PUPIL_STREAM: {
            "name": PUPIL_STREAM,
            "type": "Pupil",
            "rate_hz": round(rate_hz, 3),
            "channels": channels,
        }
    }


def write_gaze_samples(writer: SessionWriter, recording: GazeRecording, time_offset_s: float) -> None:
    """Write the samples, with `time_offset_s` added to their times."""
    samples, streams = recording.samples, {"gaze": list(GazeSample._fields[1:])}
    if pupil_channels := _get_pupil_channels(recording):
        streams[PUPIL_STREAM] = pupil_channels
    for start in range(0, len(samples["time_s"]), BLOCK_SAMPLES):
        block = slice(start, start + BLOCK_SAMPLES)
        times_s = samples["time_s"][block] + time_offset_s
        missing = np.full(len(times_s), np.nan, np.float32)
        for stream, channels in streams.items():
            values = np.array([samples[name][block] if name in samples else missing for name in channels])
            writer.add_channels(stream, times_s, values.T, layout.build_sample_dtype(channels))


def build_gaze_markers(recording: GazeRecording, time_offset_s: float) -> list[Marker]:
    """Return the messages, the trials, and each pause as a pair of markers, so that analysis skips it."""
    markers = [
        Marker(time_s, MESSAGE_KIND, {"stream": "messages", "text": text[:MAX_TEXT_CHARACTERS]})
        for time_s, text in recording.messages
    ]
    for number, trial in enumerate(recording.trials, 1):
        fields = {
            "trial": number,
            "stimulus": trial.name,
            "duration_s": round(trial.end_s - trial.start_s, 6),
        }
        variables = {f"var_{name[:100]}": value[:200] for name, value in trial.variables.items()}
        markers.append(Marker(trial.start_s, MarkerKind.TRIAL_START, fields | variables))
        markers.append(Marker(trial.end_s, TRIAL_END_KIND, {"trial": number}))
    markers += recording.markers
    time_s, pause_fields = recording.samples["time_s"], {"scene": None, "cause": "recording_paused"}
    period_s = estimate_sample_period_s(time_s)
    for index in find_pause_indices(recording):
        markers.append(Marker(float(time_s[index - 1]) + period_s, MarkerKind.PAUSE, pause_fields))
        markers.append(Marker(float(time_s[index]), MarkerKind.RESUME, {"scene": None}))
    # Later messages lengthen the session, and that time is not lost gaze.
    if any(marker.time_s > time_s[-1] + period_s for marker in markers):
        markers.append(Marker(float(time_s[-1]) + period_s, MarkerKind.PAUSE, pause_fields))
    return [
        marker._replace(time_s=marker.time_s + time_offset_s)
        for marker in markers
        if np.isfinite(marker.time_s)
    ]


def _get_pupil_channels(recording: GazeRecording) -> list[str]:
    return [name for name in recording.samples if name.endswith("_pupil_au")]
