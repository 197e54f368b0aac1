"""The features of the odd and the even blocks of a session, for split-half reliability."""

import copy
from itertools import pairwise

import numpy as np

from candychest_analysis.features.catalogue import FEATURES, Feature
from candychest_analysis.features.extraction import FeatureValues, SessionAnalysis, apply_data_thresholds
from candychest_analysis.features.result_cache import CachedResult, load_or_compute
from candychest_analysis.measurement import Measurement
from candychest_analysis.timeline import SessionTimeline, Span
from candychest_common.markers import MarkerKind

BLOCK_DURATION_S = 10.0
# These depend on the order of the trials, or on markers of the whole session, so both halves would be equal.
_WHOLE_SESSION_FEATURES = (
    *("first_trial_correct_share", "last_right_answer_share"),
    *("control_correct_share", "skipped_scene_count", "failed_check_count"),
)


class SplitHalves(CachedResult):
    features: list[FeatureValues]


def load_half_features(analysis: SessionAnalysis) -> list[FeatureValues]:
    """Return `compute_half_features`, from the session's results directory if they are stored."""
    return load_or_compute(
        analysis,
        "split_halves.json",
        SplitHalves,
        lambda each: SplitHalves(features=compute_half_features(each)),
    ).features


def is_splittable(feature: Feature) -> bool:
    """Return False for a single event, a verdict on the whole session, and a measure of the trials' order."""
    is_single_event = feature.name.endswith("_first_look_s") and feature.min_amount <= 1
    return not (is_single_event or feature.unit == "0 or 1" or feature.name in _WHOLE_SESSION_FEATURES)


def find_blocks(timeline: SessionTimeline) -> list[Span]:
    """Return consecutive spans: a trial with its repeats, or `BLOCK_DURATION_S` of a scene without trials."""
    trial_ends_s = {
        (marker.fields.get("scene"), marker.fields.get("trial"), marker.fields.get("item")): marker.time_s
        for marker in timeline.markers
        if marker.kind in (MarkerKind.OUTCOME, MarkerKind.RECOGNITION_RESPONSE)
    }
    blocks: list[Span] = []
    for start_s, end_s in [(each.start_s, each.end_s) for each in timeline.scenes] or [
        (0, timeline.duration_s)
    ]:
        if blocks and start_s < blocks[-1][1]:
            continue  # an interlude belongs to the block that it interrupts
        # The offset puts the marker that ends a trial inside that trial's half-open span.
        cuts_s = sorted(time_s + 1e-6 for time_s in trial_ends_s.values() if start_s <= time_s <= end_s)
        if cuts_s:
            blocks += pairwise([start_s, *cuts_s[:-1], end_s])
        else:
            block_count = max(1, round((end_s - start_s) / BLOCK_DURATION_S))
            blocks += pairwise(np.linspace(start_s, end_s, block_count + 1).tolist())
    return blocks


def compute_half_features(analysis: SessionAnalysis) -> list[FeatureValues]:
    """Return the features of each half. A half needs half the usual data, and its sums are doubled."""
    timeline, blocks, halves = analysis.timeline, find_blocks(analysis.timeline), []
    half_analysis = copy.copy(analysis)  # shares the cached gaze and faces, and keeps its own timeline
    half_analysis.timeline = copy.copy(timeline)
    for omitted_blocks in (blocks[1::2], blocks[::2]):
        half_analysis.timeline.left_out_spans = [*timeline.left_out_spans, *omitted_blocks]
        measurements = {
            name: Measurement(value * (2 if FEATURES[name].unit == "points" else 1), 2 * amount)
            for name, (value, amount) in half_analysis.compute_measurements().items()
            if name in FEATURES and is_splittable(FEATURES[name])
        }
        halves.append(apply_data_thresholds(measurements))
    return halves
