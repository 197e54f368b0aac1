"""Markers: the events of a session, their payloads and their spans. `docs/markers.md` defines each field."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum, auto
from typing import Any, NamedTuple, NotRequired, TypedDict

RECOGNITION_SCRIPT_NAME = "recognition"  # the recognition test's `script_name`, and the `type` of its scene


class MarkerKind(StrEnum):
    """The kinds that Candy Chest writes. Members compare equal to the plain strings that are stored."""

    SCENE_START = auto()
    SCENE_END = auto()
    TRIAL_START = auto()
    TRIAL_END = auto()
    EXPOSURE_START = auto()
    QUESTION = auto()
    CHOICE = auto()
    OUTCOME = auto()
    PROBE = auto()
    FIXED_OUTCOME = auto()
    PRACTICE_DONE = auto()
    GAME_END = auto()
    UTTERANCE = auto()
    SOUND = auto()
    GAZE_CUE = auto()
    VISITOR_DUE = auto()
    SIDES_SWAPPED = auto()
    IDLE_PROMPT = auto()
    CLICK = auto()
    PAUSE = auto()
    RESUME = auto()
    SKIP = auto()
    STOP = auto()
    NOTE = auto()
    CALIBRATION = auto()
    CALIBRATION_DECISION = auto()
    GAZE_TARGET = auto()
    GAP = auto()
    SPAN_START = auto()
    SPAN_END = auto()
    DIALOGUE_TURN = auto()
    NAME_CALL_PROMPT = auto()
    NAME_CALL = auto()
    COUNTERBALANCING = auto()
    CANDY_HIDDEN = auto()
    ALERT = auto()
    ALERT_DECISION = auto()
    INPUT_MODE = auto()
    QUESTION_REPEATED = auto()
    REPEAT_DROPPED = auto()
    RECOGNITION_RESPONSE = auto()
    RECOGNITION_REST = auto()
    RECOGNITION_RESULT = auto()


class Marker(NamedTuple):
    """An event at `time_s` on the session clock. `fields` is JSON-serialisable.

    `kind` is a `str`, because imported and untrusted sessions have kinds that are not in `MarkerKind`.
    """

    time_s: float
    kind: str
    fields: dict[str, Any]


class MarkerPayload(TypedDict):
    """The field that every kind but `gap` has. `scene` is None outside scenes."""

    scene: str | None


class SceneStartPayload(MarkerPayload):
    type: str
    number: int | None
    visitor: str | None
    interlude: bool


class SceneEndPayload(SceneStartPayload):
    skipped: bool


class StoryTrialPayload(MarkerPayload):
    trial: int
    task: str
    visitor: str
    scored: bool


class TrialStartPayload(MarkerPayload):
    trial: int
    task: str
    visitor: str | None
    scored: bool
    # In `image` and `video` scenes:
    stimulus: NotRequired[str]
    left: NotRequired[str | None]
    right: NotRequired[str | None]


class TrialEndPayload(MarkerPayload):
    trial: int


class ExposureStartPayload(MarkerPayload):
    trial: int
    exposure: int


class QuestionOption(TypedDict):
    side: str | None
    area: str | None
    x_px: float
    y_px: float


class _QuestionContext(MarkerPayload):
    """The story writes `trial`, `exposure` and `from_centre`; the recognition test writes `item`."""

    topic: str
    trial: NotRequired[int | None]
    exposure: NotRequired[int]
    from_centre: NotRequired[bool]
    item: NotRequired[str]


class QuestionPayload(_QuestionContext):
    options: dict[str, QuestionOption]


class ChoicePayload(_QuestionContext):
    answer: str | None
    side: str | None
    by: str | None
    response_time_s: float | None


class OutcomePayload(StoryTrialPayload):
    exposure: int
    side: str | None
    by: str | None
    response_time_s: float | None
    answer: str | None
    correct: bool | None
    lie: bool
    first_exposure: bool
    points: int
    untaught: NotRequired[bool]


class ProbePayload(MarkerPayload):
    topic: str
    answer: str | None
    correct: bool | None
    exposure: int
    untaught: NotRequired[bool]


class FixedOutcomePayload(MarkerPayload):
    result: str


class PracticeDonePayload(MarkerPayload):
    hits: int
    misses: int
    passed: bool


class UtterancePayload(MarkerPayload):
    speaker: str
    line: str
    text: str
    duration_s: float


class SoundPayload(MarkerPayload):
    asset: str
    volume: float


class GazeCuePayload(MarkerPayload):
    """Only the two-chest form writes `head_turn` and `other_area`."""

    area: str
    duration_s: float
    head_turn: NotRequired[bool]
    other_area: NotRequired[str]


class VisitorDuePayload(MarkerPayload):
    area: str
    duration_s: float
    visitor: str


class SpanContent(StrEnum):
    SOCIAL = auto()
    NON_SOCIAL = auto()
    MIXED = auto()


class SpanStartPayload(MarkerPayload):
    """Pair it with `span_end` or `scene_end`: a skipped scene leaves its span without an end marker."""

    name: str
    content: str  # a `SpanContent`
    duration_s: float
    mirrored: bool


class SpanEndPayload(MarkerPayload):
    name: str


class DialogueTurnPayload(MarkerPayload):
    speaker: str
    area: str
    listener_area: str
    duration_s: float


class NameCallPayload(MarkerPayload):
    call: int


class NameCallPromptPayload(NameCallPayload):
    duration_s: float


class CounterbalancingPayload(MarkerPayload):
    first_task: str | None
    mirrored: bool
    untaught_count: int


class CandyHiddenPayload(MarkerPayload):
    side: str
    area: str
    seen_by: list[str]


class AlertPayload(MarkerPayload):
    reason: str


class AlertDecisionPayload(AlertPayload):
    decision: str


class InputModePayload(MarkerPayload):
    mode: str


class QuestionRepeatedPayload(MarkerPayload):
    cause: str
    with_rule: bool


class RepeatDroppedPayload(ExposureStartPayload):
    played_s: float


class SidesSwappedPayload(MarkerPayload):
    narrator_side: str


class IdlePromptPayload(MarkerPayload):
    topic: str


class ClickPayload(MarkerPayload):
    x_px: float
    y_px: float
    area: str | None
    accepted: bool
    by: NotRequired[str]  # child or experimenter; absent before 0.4.0, in which only the child clicked


class PausePayload(MarkerPayload):
    cause: NotRequired[str]


class NotePayload(MarkerPayload):
    text: str


class _CalibrationQuality(TypedDict):
    accuracy_deg: float | None
    precision_deg: float | None
    data_loss: float | None


class CalibrationPointPayload(_CalibrationQuality):
    x_px: float
    y_px: float


class CalibrationPayload(MarkerPayload, _CalibrationQuality):
    phase: str
    passed: bool
    points: list[CalibrationPointPayload]
    device: Any  # the tracker's own result
    gaze_trusted: bool


class CalibrationDecisionPayload(MarkerPayload):
    decision: str
    gaze_trusted: NotRequired[bool]


class GazeTargetPayload(MarkerPayload):
    """A target that was displayed at (`x_px`, `y_px`) during the `duration_s` before the marker."""

    x_px: float
    y_px: float
    duration_s: float
    phase: str


class GapPayload(TypedDict):
    stream: str
    state: str


class RecognitionResponsePayload(MarkerPayload):
    item: str
    emotion: str
    answer: str | None
    correct: bool | None
    response_time_s: float | None
    confidence: float | None
    practice: bool


class RecognitionRestPayload(MarkerPayload):
    least_s: float


class RecognitionScorePayload(TypedDict):
    t_score: float
    t_standard_error: float
    reliability: float
    ability_logit: float
    standard_error_logit: float


class RecognitionResultPayload(MarkerPayload):
    items: int
    answered: int
    correct: int
    ending: str
    audience: str
    mode: str
    selection: str | None
    calibration_people: int | None
    calibration_simulated: bool | None
    why_no_scores: str | None
    scores: dict[str, RecognitionScorePayload]


PAYLOAD_TYPES: dict[str, type] = {
    MarkerKind.SCENE_START: SceneStartPayload,
    MarkerKind.SCENE_END: SceneEndPayload,
    MarkerKind.TRIAL_START: TrialStartPayload,
    MarkerKind.TRIAL_END: TrialEndPayload,
    MarkerKind.EXPOSURE_START: ExposureStartPayload,
    MarkerKind.QUESTION: QuestionPayload,
    MarkerKind.CHOICE: ChoicePayload,
    MarkerKind.OUTCOME: OutcomePayload,
    MarkerKind.PROBE: ProbePayload,
    MarkerKind.FIXED_OUTCOME: FixedOutcomePayload,
    MarkerKind.PRACTICE_DONE: PracticeDonePayload,
    MarkerKind.GAME_END: MarkerPayload,
    MarkerKind.UTTERANCE: UtterancePayload,
    MarkerKind.SOUND: SoundPayload,
    MarkerKind.GAZE_CUE: GazeCuePayload,
    MarkerKind.VISITOR_DUE: VisitorDuePayload,
    MarkerKind.SIDES_SWAPPED: SidesSwappedPayload,
    MarkerKind.IDLE_PROMPT: IdlePromptPayload,
    MarkerKind.CLICK: ClickPayload,
    MarkerKind.PAUSE: PausePayload,
    MarkerKind.RESUME: MarkerPayload,
    MarkerKind.SKIP: MarkerPayload,
    MarkerKind.STOP: MarkerPayload,
    MarkerKind.NOTE: NotePayload,
    MarkerKind.CALIBRATION: CalibrationPayload,
    MarkerKind.CALIBRATION_DECISION: CalibrationDecisionPayload,
    MarkerKind.GAZE_TARGET: GazeTargetPayload,
    MarkerKind.GAP: GapPayload,
    MarkerKind.SPAN_START: SpanStartPayload,
    MarkerKind.SPAN_END: SpanEndPayload,
    MarkerKind.DIALOGUE_TURN: DialogueTurnPayload,
    MarkerKind.NAME_CALL_PROMPT: NameCallPromptPayload,
    MarkerKind.NAME_CALL: NameCallPayload,
    MarkerKind.COUNTERBALANCING: CounterbalancingPayload,
    MarkerKind.CANDY_HIDDEN: CandyHiddenPayload,
    MarkerKind.ALERT: AlertPayload,
    MarkerKind.ALERT_DECISION: AlertDecisionPayload,
    MarkerKind.INPUT_MODE: InputModePayload,
    MarkerKind.QUESTION_REPEATED: QuestionRepeatedPayload,
    MarkerKind.REPEAT_DROPPED: RepeatDroppedPayload,
    MarkerKind.RECOGNITION_RESPONSE: RecognitionResponsePayload,
    MarkerKind.RECOGNITION_REST: RecognitionRestPayload,
    MarkerKind.RECOGNITION_RESULT: RecognitionResultPayload,
}


class MarkerSpan(NamedTuple):
    start: Marker
    end_s: float
    inner: slice  # `markers[inner]` are the markers after `start` and before the span's end


def find_marker_spans(
    markers: Sequence[Marker],
    start_kind: str,
    end_kinds: Collection[str],
    *,
    part_ends_s: Sequence[float],
    match_field: str | None = None,
    ends_all_spans: Callable[[Marker], bool] | None = None,
) -> list[MarkerSpan]:
    """Return one span for each marker of `start_kind`. `markers` and `part_ends_s` are sorted by time.

    A span ends at the earliest of:
    - the next marker of `end_kinds` whose `match_field`, if given, equals the start marker's;
    - the next marker for which `ends_all_spans` is true;
    - the end of its recording part, since a crash leaves no end marker. `part_ends_s` ends with the duration.

    A single reverse pass keeps the cost linear in an untrusted session with many unmatched start markers.
    """
    spans = []
    next_end_indices: dict[str, int] = {}
    next_boundary_index = len(markers)
    for index in reversed(range(len(markers))):
        marker = markers[index]
        if marker.kind == start_kind or marker.kind in end_kinds:
            key = repr(marker.fields.get(match_field)) if match_field else ""  # a value may be unhashable
            if marker.kind == start_kind:
                end_index = min(next_end_indices.get(key, len(markers)), next_boundary_index)
                spans.append(_build_span(markers, index, end_index, part_ends_s))
            if marker.kind in end_kinds:
                next_end_indices[key] = index
        if ends_all_spans and ends_all_spans(marker):
            next_boundary_index = index
    return spans[::-1]


def _build_span(
    markers: Sequence[Marker], start_index: int, end_index: int, part_ends_s: Sequence[float]
) -> MarkerSpan:
    start = markers[start_index]
    part_index = bisect_left(part_ends_s, start.time_s)
    ends_s = [marker.time_s for marker in markers[end_index : end_index + 1]]
    end_s = min([*ends_s, *part_ends_s[part_index : part_index + 1]], default=start.time_s)
    stop_index = bisect_right(markers, end_s, start_index + 1, end_index, key=lambda marker: marker.time_s)
    return MarkerSpan(start, end_s, slice(start_index + 1, stop_index))
