"""Summary statistics of parts and sessions. A part's summary is stored, so that `info` reads nothing else."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from candychest_common.game_checks import collect_check_results, find_skipped_scenes, list_failed_checks
from candychest_common.markers import Marker, MarkerKind
from candychest_recordings import layout
from candychest_recordings.store import Store
from candychest_recordings.streams import is_text_stream, read_audio_index, read_events, read_samples
from candychest_recordings.timing import GAP_THRESHOLD_S, estimate_missed_frames, find_gaps, is_steady_stream

# How a part can end.
FINISHED = "finished"
STOPPED = "stopped"  # by the experimenter
INTERRUPTED = "interrupted"  # another process died, and the recorder closed the file
DISK_FULL = "disk_full"
CRASHED = "crashed"  # the recorder itself died

PART_GAP_S = 1.0  # inserted between joined parts, regardless of the real interval


class PartStreamSummary(TypedDict):
    samples: int
    span_s: float
    last_s: float | None
    dropped: int
    missed_by_device: int | None  # None except for video and audio
    gaps_s: Sequence[Sequence[float]]


class _GameChecks(TypedDict):
    skipped_scenes: list[str]
    checks: list[tuple[str, str, bool]]  # the scene, the check, and whether its last attempt passed


class PartSummary(_GameChecks):
    """The stored summary of one part."""

    ending: str
    duration_s: float
    scenes: list[str]
    score: int | float
    scored_trials: int
    frames_drawn: int
    frames_late: int
    calibrations: list[dict[str, Any]]
    streams: dict[str, PartStreamSummary]


class StreamSummary(TypedDict):
    """One stream over all parts of a session."""

    samples: int
    rate_hz: float | None
    last_s: float | None
    dropped: int
    gaps: int
    gaps_s: list[list[float]]  # [start_s, stop_s] of each gap
    missed_by_device: NotRequired[int]  # video and audio only


class SessionSummary(TypedDict):
    complete: bool  # played to its end, with no scene skipped
    skipped_scenes: list[str]
    failed_checks: list[str]
    ending: str
    parts: int
    duration_s: float
    scenes: list[str]
    score: int | float | None
    scored_trials: int
    late_frame_share: float | None
    calibrations: list[dict[str, Any]]  # the fields of the calibration markers, which vary by tracker
    streams: dict[str, StreamSummary]


def read_summary(part: Store) -> PartSummary:
    """Return the stored summary, or compute one if it is damaged or inconsistent with the header."""
    if stored := read_stored_summary(part):
        # Summaries written before 0.4.0 lack the checks.
        return stored if "checks" in stored else stored | _summarise_checks(read_events(part, "markers"))
    return compute_summary(part)


def read_stored_summary(part: Store) -> PartSummary | None:
    """Return the summary as it is stored, or None if it is damaged or inconsistent with the header."""
    for stored in part.read_json_lines(layout.SUMMARY)[-1:]:
        streams = [*layout.INTERNAL_STREAMS, *part.header.outside_streams]
        streams += [layout.AUDIO_STREAM] * _has_microphone(part)
        if list(stored["streams"]) == streams and 0 <= stored["duration_s"] < np.inf:
            return cast("PartSummary", stored)
    return None


def _summarise_checks(events: Sequence[Mapping[str, Any]]) -> _GameChecks:
    markers = [Marker(event["time_s"], event["kind"], event["fields"]) for event in events]
    return {
        "skipped_scenes": find_skipped_scenes(markers),
        "checks": [(*key, passed) for key, passed in collect_check_results(markers).items()],
    }


def compute_summary(part: Store, *, excluded_arrays: Collection[str] = ()) -> PartSummary:
    ending = (part.read_json_lines(layout.ENDING) or [{"ending": CRASHED, "sent": {}}])[-1]
    markers = read_events(part, "markers")
    flips = part.read_records(layout.DRAW_FRAMES, layout.DRAW_FRAME_DTYPE)
    timestamps = {
        stream: _read_timestamps(part, stream, excluded_arrays)
        for stream in (*layout.INTERNAL_STREAMS, *part.header.outside_streams)
    }
    # Internal streams set a game's duration. An imported session (no flips) lasts as long as any stream.
    ends_s = [timestamps[stream][0] for stream in (layout.INTERNAL_STREAMS if len(flips) else timestamps)]
    ends_s.append(flips["time_s"] - part.header.start_s)
    duration_s = float(np.nanmax(np.concatenate([[0.0], *(times_s[-1:] for times_s in ends_s)])))
    points = [
        marker["fields"].get("points") or 0
        for marker in markers
        if marker["kind"] == MarkerKind.OUTCOME
        and marker["fields"].get("scored")
        and marker["fields"].get("first_exposure")
    ]
    streams = {
        stream: _summarise_stream(
            part, stream, *timestamps[stream], ending["sent"].get(stream, 0), duration_s
        )
        for stream in timestamps
    }
    if _has_microphone(part):
        streams[layout.AUDIO_STREAM] = _summarise_audio(
            part, ending["sent"].get(layout.AUDIO_STREAM, 0), duration_s, excluded_arrays
        )
    return {
        "ending": ending["ending"],
        "duration_s": duration_s,
        "scenes": [
            marker["fields"].get("scene", "")
            for marker in markers
            if marker["kind"] == MarkerKind.SCENE_START and marker["fields"].get("number") is not None
        ],
        **_summarise_checks(markers),
        "score": sum(points),
        "scored_trials": len(points),
        "frames_drawn": len(flips),
        "frames_late": int(flips["late"].sum()),
        "calibrations": [
            marker["fields"] for marker in markers if marker["kind"].startswith(MarkerKind.CALIBRATION)
        ],
        "streams": streams,
    }


def _has_microphone(part: Store) -> bool:
    return layout.MICROPHONE_DEVICE in part.header.devices or layout.AUDIO_INDEX in part.arrays


def _summarise_audio(
    part: Store, sent_count: int, duration_s: float, excluded_arrays: Collection[str]
) -> PartStreamSummary:
    """Count audio samples, not blocks. A discontinuity too short for a gap counts as `missed_by_device`."""
    index, ends_s = read_audio_index(part)
    sample_count = 0 if layout.AUDIO_INDEX in excluded_arrays else int(index["sample_count"].sum())
    if not sample_count:
        return {
            "samples": 0,
            "span_s": 0.0,
            "last_s": None,
            "dropped": 0,
            "missed_by_device": 0,
            "gaps_s": [],
        }
    last_s = float(ends_s[-1] - 1 / index["rate_hz"][-1])
    intervals_s, pauses_s = np.diff(index["time_s"]), np.maximum(0, index["time_s"][1:] - ends_s[:-1])
    return {
        "samples": sample_count,
        "span_s": last_s - float(index["time_s"][0]),
        "last_s": last_s,
        "dropped": max(sent_count, part.arrays[layout.AUDIO_SAMPLES].row_count) - sample_count,
        "missed_by_device": round((pauses_s * index["rate_hz"][1:])[intervals_s <= GAP_THRESHOLD_S].sum()),
        "gaps_s": find_gaps(index["time_s"], duration_s),
    }


def _read_timestamps(
    part: Store, stream: str, excluded_arrays: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the session times and sequence numbers of `stream`."""
    if is_text_stream(part, stream):
        events = read_events(part, stream)
        times_s = np.array([event["time_s"] for event in events])
        return times_s, np.array([event["sequence"] for event in events])
    rows = read_samples(part, stream)[: 0 if layout.get_samples_key(stream) in excluded_arrays else None]
    return rows["time_s"].copy(), rows["sequence"].copy()


def _summarise_stream(
    part: Store, stream: str, times_s: np.ndarray, sequence: np.ndarray, sent_count: int, duration_s: float
) -> PartStreamSummary:
    sample_count = len(times_s)
    rate_hz = part.header.outside_streams.get(stream, {}).get("rate_hz", 0)
    gaps = find_gaps(times_s, duration_s) if is_steady_stream(stream, rate_hz) else []
    span_s = float(times_s[-1] - times_s[0]) if sample_count else 0.0
    if gaps and part.header.is_imported:  # a tracker's pauses between trials must not lower its rate
        intervals_s = np.diff(times_s)
        if (is_recorded := intervals_s <= GAP_THRESHOLD_S).any():
            span_s = float(intervals_s[is_recorded].mean()) * len(intervals_s)
    return {
        "samples": sample_count,
        "span_s": span_s,
        "last_s": float(times_s[-1]) if sample_count else None,
        "dropped": max(sent_count, int(sequence.max()) + 1) - sample_count if sample_count else 0,
        "missed_by_device": estimate_missed_frames(times_s) if stream == "video" else None,
        "gaps_s": gaps,
    }


def compute_part_starts_s(summaries: list[PartSummary]) -> list[float]:
    """Return the start of each part in the joined session's time."""
    return np.cumsum([0.0, *(summary["duration_s"] + PART_GAP_S for summary in summaries[:-1])]).tolist()


def join_summaries(summaries: list[PartSummary]) -> SessionSummary:
    """Combine the summaries of a session's parts, given in order."""
    starts_s = compute_part_starts_s(summaries)
    scored_trial_count = sum(summary["scored_trials"] for summary in summaries)
    frame_count = sum(summary["frames_drawn"] for summary in summaries)
    late_frame_count = sum(summary["frames_late"] for summary in summaries)
    stream_names = dict.fromkeys(name for summary in summaries for name in summary["streams"])
    skipped_scenes = list(
        dict.fromkeys(str(name) for summary in summaries for name in summary["skipped_scenes"])
    )
    checks = {
        (scene, str(check)): passed for summary in summaries for scene, check, passed in summary["checks"]
    }
    return {
        "complete": summaries[-1]["ending"] == FINISHED and not skipped_scenes,
        "skipped_scenes": skipped_scenes,
        "failed_checks": list_failed_checks(checks),
        "ending": summaries[-1]["ending"],
        "parts": len(summaries),
        "duration_s": starts_s[-1] + summaries[-1]["duration_s"],
        "scenes": list(dict.fromkeys(scene for summary in summaries for scene in summary["scenes"])),
        "score": sum(summary["score"] for summary in summaries) if scored_trial_count else None,
        "scored_trials": scored_trial_count,
        "late_frame_share": late_frame_count / frame_count if frame_count else None,
        "calibrations": [calibration for summary in summaries for calibration in summary["calibrations"]],
        "streams": {name: _join_stream_summaries(name, summaries, starts_s) for name in stream_names},
    }


def _join_stream_summaries(stream: str, summaries: list[PartSummary], starts_s: list[float]) -> StreamSummary:
    parts = [
        (part, start_s)
        for summary, start_s in zip(summaries, starts_s, strict=True)
        if (part := summary["streams"].get(stream)) and part.get("samples")
    ]
    sample_count = sum(part["samples"] for part, _ in parts)
    span_s = sum(part["span_s"] for part, _ in parts)
    gaps_s = [[start_s + edge_s for edge_s in gap] for part, start_s in parts for gap in part["gaps_s"]]
    joined: StreamSummary = {
        "samples": sample_count,
        "rate_hz": (sample_count - len(parts)) / span_s if span_s > 0 else None,
        "last_s": (parts[-1][0]["last_s"] or 0.0) + parts[-1][1] if parts else None,
        "dropped": sum(part["dropped"] for part, _ in parts),
        "gaps": len(gaps_s),
        "gaps_s": gaps_s,
    }
    if stream == "video" or any(part["missed_by_device"] is not None for part, _ in parts):
        joined["missed_by_device"] = sum(part["missed_by_device"] or 0 for part, _ in parts)
    return joined
