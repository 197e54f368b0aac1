"""The headline of a running session, and the state of its streams."""

import math
import time
from typing import TYPE_CHECKING

from candychest.lab.shortcuts import SHORTCUTS
from candychest.lab.supervisor import DEVICE_NAMES, SessionSupervisor
from candychest.ui.console.background.findings import Finding

if TYPE_CHECKING:
    from candychest.lab.messages import GameStatus

KEYS_BY_COMMAND = {shortcut.command: key for key, shortcut in SHORTCUTS.items()}
MIN_AUDIO_RATE_HZ = 7000
STREAM_LABELS = {
    "video": "Camera",
    "audio": "Microphone",
    "gaze": "Gaze",
    "mouse": "Mouse",
    "markers": "Events",
}

ALERT_TITLES = {
    "practice_failed": "The child did not manage the practice",
    "role_check_failed": "The child did not understand the roles",
    "no_answers": "The child does not answer",
}


def format_shortcut(command: str) -> str:
    return f"Ctrl+Shift+{KEYS_BY_COMMAND[command].upper()}"


def find_lost_streams(supervisor: SessionSupervisor) -> list[str]:
    return [stream for stream, health in supervisor.health.items() if health.lost]


def build_headline(supervisor: SessionSupervisor, status: GameStatus) -> Finding:
    """Return what most needs the experimenter's attention."""
    if supervisor.shortcut_handler.is_awaiting_stop_confirmation(time.monotonic()):
        return Finding(
            "Stop the session?", "warning", "Press Stop or its shortcut again. The recording is kept."
        )
    if status.awaiting_decision:
        advice = (
            f"Check the seat and the distance. {format_shortcut('recalibrate')} tries again, "
            f"and {format_shortcut('without_gaze')} continues without gaze."
        )
        advice += f" {format_shortcut('hide')} frees the pointer." * (not status.hidden)
        return Finding("The calibration failed", "error", advice)
    if lost_streams := find_lost_streams(supervisor):
        names = " and ".join(DEVICE_NAMES.get(stream, f"The stream '{stream}'") for stream in lost_streams)
        tracker_advice = "gaze" in lost_streams and supervisor.tracker and supervisor.tracker.error_message
        return Finding(
            f"{names.replace(' and The', ' and the')} {'have' if lost_streams[1:] else 'has'} gone silent",
            "error",
            f"{'The game is paused.' if status.paused else 'The game continues.'} "
            f"{tracker_advice or 'Check the cable; it reconnects automatically.'}",
        )
    view = status.view
    if view.stopping:
        return Finding("Stopping", "info", "The game says goodbye. Stop, pressed twice, ends it at once.")
    if view.alert:
        remaining_s = view.alert.remaining_s
        timeout = "" if remaining_s is None else f" The game continues in {remaining_s:.0f} s."
        return Finding(ALERT_TITLES[view.alert.reason], "error", view.alert.text + timeout)
    if view.prompt and not status.paused:
        due_in_s = view.prompt.due_in_s
        countdown = f" in {math.ceil(due_in_s)} s" if due_in_s else " now"
        title = "Break" if view.prompt.kind == "break" else f"Call the child's name{countdown}"
        return Finding(title, "info" if due_in_s else "warning", view.prompt.text)
    if status.paused:
        return Finding(
            "Paused", "warning", f"Recording continues. {format_shortcut('pause_or_resume')} resumes."
        )
    if view.pointing:
        shortcuts = f"{format_shortcut('answer_left')} or {format_shortcut('answer_right')}"
        return Finding(
            "Playing and recording",
            "success",
            f"The child points. Answer with {shortcuts}. {format_shortcut('pointing')} ends pointing.",
        )
    return Finding(
        "Playing and recording", "success", f"The pointer is the child's. {format_shortcut('hide')} frees it."
    )


def get_decision_commands(supervisor: SessionSupervisor, status: GameStatus) -> tuple[str, ...]:
    """Return the commands that respond to the current alert or prompt."""
    if status.awaiting_decision:
        return "redo_point", "recalibrate", "without_gaze"
    if supervisor.tracker and supervisor.tracker.calibrating:
        return ("redo_point",)
    if status.view.alert:
        return status.view.alert.commands
    return (status.view.prompt.command,) if status.view.prompt else ()


def describe_trial(status: GameStatus) -> str:
    """Return the current trial, and in a second line the latest answers."""
    parts = []
    if trial := status.view.trial:
        parts.append(
            f"{trial.task.capitalize()}, {trial.visitor}: trial {trial.trial} of {trial.trial_count}."
        )
        parts += [f"Exposure {trial.exposure}."] * (trial.exposure > 1)
    parts += ["Waiting for the answer."] * status.view.awaiting_answer
    answers = (
        "none"
        if answer.side is None
        else f"{answer.side} {'✓' if answer.correct else '✗'}{' (entered)' * (answer.by == 'experimenter')}"
        for answer in status.recent_answers
    )
    return f"{' '.join(parts)}\n{'Latest answers: ' * bool(status.recent_answers)}{', '.join(answers)}"


def _format_rate(rate_hz: float) -> str:
    return f"{rate_hz / 1000:.0f}\N{NBSP}kHz" if rate_hz >= MIN_AUDIO_RATE_HZ else f"{rate_hz:.0f}\N{NBSP}Hz"


def assess_stream_health(supervisor: SessionSupervisor) -> list[Finding]:
    return [
        Finding(STREAM_LABELS.get(stream, stream), "error", "Silent")
        if health.lost
        else Finding(
            STREAM_LABELS.get(stream, stream),
            "success",
            str(health.sample_count) if stream == "markers" else _format_rate(health.rate_hz),
        )
        for stream, health in supervisor.health.items()
    ]
