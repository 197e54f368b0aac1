"""A session's trials as spans of time, and the selection of events by their fields."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from candychest_analysis.tables.columns import is_true, normalise_cell
from candychest_common.markers import Marker, MarkerKind

TRIAL_END_KIND = "trial_end"  # only imported recordings and a lab's stimuli have it
_BOUNDARY_KINDS = {
    *(MarkerKind.TRIAL_START, MarkerKind.EXPOSURE_START, TRIAL_END_KIND),
    *(MarkerKind.SCENE_START, MarkerKind.SCENE_END),
}
_RESULT_KINDS = (MarkerKind.OUTCOME, MarkerKind.RECOGNITION_RESPONSE)


class TrialSpan(NamedTuple):
    start_s: float
    end_s: float
    fields: dict[str, Any]  # the scalar fields of its start markers and of its outcome


def find_trial_spans(markers: Sequence[Marker], part_ends_s: Sequence[float]) -> list[TrialSpan]:
    """Return each exposure of a game's trial, each item of a recognition test, and each imported trial.

    A span lasts until the next one, the end of its scene, or the end of its part of the recording.
    """
    boundaries = [
        index
        for index, marker in enumerate(markers)
        if _is_item_start(marker) or (marker.kind in _BOUNDARY_KINDS and not marker.fields.get("interlude"))
    ]
    spans: list[TrialSpan] = []
    trial_fields: dict[str, Any] = {}
    for start_index, stop_index in pairwise([*boundaries, len(markers)]):
        start, end = markers[start_index], markers[stop_index] if stop_index < len(markers) else None
        if start.kind != MarkerKind.EXPOSURE_START:
            trial_fields = start.fields if start.kind == MarkerKind.TRIAL_START else {}
        is_whole_trial = start.kind == MarkerKind.TRIAL_START and not (
            end and end.kind == MarkerKind.EXPOSURE_START
        )
        if is_whole_trial or start.kind == MarkerKind.EXPOSURE_START or _is_item_start(start):
            results = [marker for marker in markers[start_index:stop_index] if marker.kind in _RESULT_KINDS]
            fields = trial_fields | start.fields | (results[0].fields if results else {})
            part_end_s = next((end_s for end_s in part_ends_s if end_s > start.time_s), start.time_s)
            end_s = min(end.time_s if end else math.inf, part_end_s)
            spans.append(TrialSpan(start.time_s, end_s, get_scalar_fields(fields)))
    return spans


def find_trial_at(trials: Sequence[TrialSpan], time_s: float) -> TrialSpan | None:
    index = bisect_right(trials, time_s, key=lambda trial: trial.start_s) - 1
    return trials[index] if index >= 0 and time_s <= trials[index].end_s else None


def add_trial_fields(events: Iterable[Marker], trials: Sequence[TrialSpan]) -> list[Marker]:
    """Return `events`, each with the fields of the trial that it falls in, such as `visitor` or `correct`."""
    completed = []
    for event in events:
        trial_fields = trial.fields if (trial := find_trial_at(trials, event.time_s)) else {}
        completed.append(event._replace(fields=trial_fields | get_scalar_fields(event.fields)))
    return completed


def get_scalar_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not isinstance(value, dict | list)}


def has_field_values(fields: Mapping[str, Any], expected: Mapping[str, str]) -> bool:
    """Return whether `fields` has each of the `expected` values, which are text as a user types them."""
    return all(_is_equal(fields.get(name), text) for name, text in expected.items())


def _is_equal(value: object, text: str) -> bool:
    if isinstance(value, bool):
        return is_true(text) if value else normalise_cell(text) in ("false", "0", "no")
    return value is not None and normalise_cell(value) == normalise_cell(text)


def _is_item_start(marker: Marker) -> bool:
    return marker.kind == MarkerKind.QUESTION and "item" in marker.fields
