"""The timeline items of a session, from its markers: scenes, trials, clicks, speech and gaps."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from candychest.ui.replay import theme
from candychest_common.markers import Marker, find_marker_spans
from candychest_recordings.session import Session
from candychest_recordings.summary import PART_GAP_S

OUTCOME_STYLES = {
    True: ("right", theme.CORRECT),
    False: ("wrong", theme.ERROR),
    None: ("no answer", theme.UNANSWERED),
}
BLIND_KINDS = ("scene_start", "scene_end", "pause", "resume")
EVENT_KINDS = ("note", "skip", "stop", "calibration", "gap", "fixed_outcome", "probe", "imported")


class TimelineItem(NamedTuple):
    """An interval on the timeline. A point event has the same start and end."""

    start_s: float
    end_s: float
    label: str
    colour: str


def find_item_at(items: Sequence[TimelineItem], time_s: float) -> TimelineItem | None:
    """Return the latest-starting item that contains `time_s`. `items` are sorted by start."""
    index = bisect_right(items, time_s, key=lambda item: item.start_s) - 1
    return next((item for item in items[max(0, index - 3) : index + 1][::-1] if time_s <= item.end_s), None)


class TimelineItems:
    """Each list is sorted by time."""

    def __init__(self, session: Session, *, blind: bool = False) -> None:
        """With `blind`, only scenes and gaps are listed, since the other markers reveal outcomes."""
        self._markers = [each for each in session.marker_list if not blind or each.kind in BLIND_KINDS]
        self._part_ends_s = [start_s - PART_GAP_S for start_s in session.part_starts_s[1:]]
        self._duration_s = session.duration_s
        self.scenes = list(self._extract_scenes())
        self.errors: list[TimelineItem] = []  # from the question to its wrong or missing answer
        self.trials = [*self._extract_trials(), *self._extract_recognition_trials()]
        self.clicks = [_create_click_item(marker) for marker in self._markers if marker.kind == "click"]
        self.speech = [_create_speech_item(marker) for marker in self._markers if marker.kind == "utterance"]
        self.events = [_create_event_item(marker) for marker in self._markers if marker.kind in EVENT_KINDS]
        self.gaps = sorted(self._extract_gaps(session))

    def format_caption(self, time_s: float) -> str:
        """Return the labels of the scene and the trial at `time_s`."""
        items = find_item_at(self.scenes, time_s), find_item_at(self.trials, time_s)
        return "  ·  ".join(item.label for item in items if item)

    def _find_spans(
        self, start: str, *ends: str, match_field: str = ""
    ) -> Iterator[tuple[Marker, list[Marker], float]]:
        """Yield each `start` marker, the markers within its span, and the time of its end or of a crash."""
        part_ends_s = [*self._part_ends_s, self._duration_s]
        for span in find_marker_spans(
            self._markers, start, ends, part_ends_s=part_ends_s, match_field=match_field
        ):
            yield span.start, self._markers[span.inner], span.end_s

    def _extract_scenes(self) -> Iterator[TimelineItem]:
        for marker, _, end_s in self._find_spans(
            "scene_start", "scene_end", "scene_start", match_field="scene"
        ):
            name = str(marker.fields.get("scene")).replace("_", " ").capitalize()
            colour = theme.SCENE_COLOURS.get(str(marker.fields.get("type")), theme.OTHER_SCENE)
            yield TimelineItem(marker.time_s, end_s, name, colour)

    def _extract_trials(self) -> Iterator[TimelineItem]:
        """Yield an item for each exposure."""
        for marker, inner_markers, end_s in self._find_spans(
            "exposure_start", "exposure_start", "scene_end", match_field="scene"
        ):
            name = f"Trial {marker.fields.get('trial')}"
            if marker.fields.get("exposure") != 1:
                name += f", try {marker.fields.get('exposure')}"
            outcome = next((each for each in inner_markers if each.kind == "outcome"), None)
            if outcome is None:
                yield TimelineItem(marker.time_s, end_s, f"{name}: unfinished", theme.OTHER_SCENE)
                continue
            correct = outcome.fields.get("correct")
            outcome_text, colour = OUTCOME_STYLES[None if correct is None else bool(correct)]
            label = f"{name}: {outcome_text}" + (
                "" if correct is None else f" ({outcome.fields.get('answer')})"
            )
            yield TimelineItem(marker.time_s, end_s, label, colour)
            if not correct:
                question_s = next(
                    (each.time_s for each in inner_markers if each.kind == "question"), outcome.time_s
                )
                self.errors.append(TimelineItem(question_s, outcome.time_s, label, colour))

    def _extract_recognition_trials(self) -> Iterator[TimelineItem]:
        """Yield the trials of a test of emotion recognition."""
        onset_s = 0.0
        for time_s, kind, fields in self._markers:
            if kind == "question" and fields.get("topic") == "emotion":
                onset_s = time_s
            elif kind == "recognition_response":
                correct = fields.get("correct")
                outcome_text, colour = OUTCOME_STYLES[None if correct is None else bool(correct)]
                answer = "" if correct is None else f" ({fields.get('answer')})"
                yield (
                    face := TimelineItem(
                        onset_s, time_s, f"{fields.get('item')}: {outcome_text}{answer}", colour
                    )
                )
                if not correct:
                    self.errors.append(face)

    def _extract_gaps(self, session: Session) -> Iterator[TimelineItem]:
        for name, stream in session.summary["streams"].items():
            yield from (
                TimelineItem(start_s, end_s, f"No {name}", theme.ERROR) for start_s, end_s in stream["gaps_s"]
            )
        for marker, _, end_s in self._find_spans("pause", "resume", "pause"):
            yield TimelineItem(marker.time_s, end_s, "Paused", theme.OTHER_SCENE)
        for end_s in self._part_ends_s:
            yield TimelineItem(end_s, end_s + PART_GAP_S, "Interrupted, and resumed later", theme.ERROR)


def _create_click_item(marker: Marker) -> TimelineItem:
    accepted = marker.fields.get("accepted")
    label = f"Click on {marker.fields.get('area') or 'nothing'}" + ("" if accepted else ", ignored")
    return TimelineItem(
        marker.time_s,
        marker.time_s,
        label,
        theme.OVERLAY_COLOURS["mouse"] if accepted else theme.MUTED,
    )


def _create_speech_item(marker: Marker) -> TimelineItem:
    duration_s = marker.fields.get("duration_s")
    end_s = marker.time_s + (duration_s if isinstance(duration_s, int | float) else 0)
    label = f"{str(marker.fields.get('speaker')).capitalize()}: {marker.fields.get('text')}"
    return TimelineItem(marker.time_s, end_s, label, theme.SPEECH)


def _create_event_item(marker: Marker) -> TimelineItem:
    details = [
        str(value) if name == "text" else f"{name} {value}"
        for name, value in marker.fields.items()
        if name != "scene" and isinstance(value, str | int | float)
    ]
    label = marker.kind.replace("_", " ").capitalize() + (f": {', '.join(details)}" if details else "")
    return TimelineItem(
        marker.time_s, marker.time_s, label, theme.ANNOTATION if marker.kind == "note" else theme.TEXT
    )
