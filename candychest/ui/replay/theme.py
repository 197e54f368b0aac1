"""Replay's dark colour scheme, and its time format."""

import re

from candychest_common.errors import InputError

BACKGROUND = "#17161B"
PANEL = "#232228"
SPEECH = "#45424E"
FRAME_BACKGROUND = "#0D0C10"  # behind video frames
TEXT = "#ECEAF0"
MUTED = "#9E99A8"
ACCENT = "#4CC3CF"
PLAYHEAD = "#FFFFFF"
CORRECT, ERROR, UNANSWERED, ANNOTATION = "#2A6444", "#F0554C", "#C9962B", "#F2CB4E"

SCENE_COLOURS = {"sabotage": "#3D6499", "deception": "#7A52A0", "preferences": "#2F7775"}
OTHER_SCENE = "#55515F"
# The report's hues, in the order of the emotions, with neutral and contempt adjusted for a dark background.
EMOTION_COLOURS = ("#45424E", "#E69F00", "#1F8BD0", "#D55E00", "#8FD3F7", "#CC79A7", "#009E73", "#C8C4CF")
OVERLAY_COLOURS = {
    "gaze": "#FF2D7A",
    "fixations": "#FF9F1C",
    "mouse": "#2E8BFF",
    "areas": "#B26BFF",
    "landmarks": "#5CF2A8",
}


def format_time(time_s: float) -> str:
    """Return text such as 12:05.250."""
    minutes, milliseconds = divmod(max(0, round(time_s * 1000)), 60_000)
    return f"{minutes}:{milliseconds / 1000:06.3f}"


def parse_time_s(text: str) -> float:
    """Parse the output of `format_time`, or a number of seconds."""
    match = re.fullmatch(r"(?:(\d{1,4}):)?(\d{1,6}(?:[.,]\d*)?)\s*s?", text.strip())
    if not match:
        raise InputError(f"'{text}' is not a time; type one such as 2:05.5, or seconds.")
    return 60 * int(match[1] or 0) + float(match[2].replace(",", "."))
