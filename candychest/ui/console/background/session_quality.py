"""The data quality of a session, from its stored summary alone."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from candychest.ui.console.background.findings import Finding, format_calibration
from candychest_capture.camera.settings import MIN_CAMERA_RATE_HZ
from candychest_common.game_checks import describe_game_problems

if TYPE_CHECKING:
    from candychest_recordings.overview import SessionOverview
    from candychest_recordings.summary import SessionSummary, StreamSummary

MAX_LATE_FRAME_PROPORTION = 0.005


def assess_summary(session: SessionOverview) -> list[Finding]:
    summary, streams = session.summary, session.summary["streams"]
    problems = describe_game_problems(summary["skipped_scenes"], summary["failed_checks"])
    findings = [Finding("Task", "warning", " ".join(problems))] if problems else []
    findings += [_assess_frames(summary), _assess_camera(streams["video"])]
    if "audio" in streams and "audio" not in session.header.outside_streams:
        findings.append(_assess_stream("Microphone", streams["audio"]))
    if streams["gaze"]["samples"]:
        findings += [_assess_stream("Gaze", streams["gaze"]), *_assess_calibration(summary)]
    elif session.header.uses_webcam_gaze and streams["video"]["samples"]:
        findings.append(
            Finding("Gaze", "info", "It is computed from the video. The report gives its accuracy.")
        )
    else:
        findings.append(Finding("Gaze", "info", "No eye tracker was recorded."))
    if session.header.script_name:  # an imported session has no mouse
        findings.append(_assess_stream("Mouse", streams["mouse"]))
    return findings + [_assess_stream(name, streams[name]) for name in session.header.outside_streams]


def _assess_frames(summary: SessionSummary) -> Finding:
    proportion = summary["late_frame_share"]
    if proportion is None:
        return Finding("Screen", "info", "No frames are stored.")
    text = f"{proportion:.1%} of frames were late."
    if proportion > MAX_LATE_FRAME_PROPORTION:
        return Finding("Screen", "warning", f"{text} Close other programs next time.")
    return Finding("Screen", "success", text)


def _assess_camera(stream: StreamSummary) -> Finding:
    if not stream["samples"]:
        return Finding("Camera", "info", "There is no video.")
    finding = _assess_stream("Camera", stream)
    if 0 < (stream["rate_hz"] or 0) < MIN_CAMERA_RATE_HZ:
        return Finding("Camera", "warning", f"{finding.text} That is slow; more light often helps.")
    return finding


def _assess_calibration(summary: SessionSummary) -> Iterator[Finding]:
    events = summary["calibrations"]
    if attempts := [event for event in events if "passed" in event]:
        passed = attempts[-1]["passed"]
        gaze_disabled = any(event.get("decision") == "without_gaze" for event in events)
        text = f"The last check {'passed' if passed else 'failed'}: {format_calibration(attempts[-1])}."
        text += " The game continued without gaze." * gaze_disabled
        yield Finding("Calibration", "success" if passed and not gaze_disabled else "warning", text)


def _assess_stream(subject: str, stream: StreamSummary) -> Finding:
    if not stream["rate_hz"]:
        return Finding(subject, "warning", "Nothing was recorded.")
    faults = []
    if gap_duration_s := sum(end_s - start_s for start_s, end_s in stream["gaps_s"]):
        faults.append(f"no data for {gap_duration_s:.1f} s")
    if stream["dropped"]:
        faults.append(f"{stream['dropped']} dropped")
    text = f"{stream['rate_hz']:.0f} Hz, {', '.join(faults) or 'none dropped'}."
    return Finding(subject, "warning" if faults else "success", text)
