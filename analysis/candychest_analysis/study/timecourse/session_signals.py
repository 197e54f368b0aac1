"""One session's signal around each event: looking at AOIs, pupil size, or a column of the face table."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import numpy as np

from candychest_analysis.face.columns import MEASURES
from candychest_analysis.features.expression import get_face_column, resample_face_values
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.session_aois import compute_aoi_hits, find_session_trials
from candychest_analysis.gaze.aoi_file import AoiFile
from candychest_analysis.gaze.aoi_hits import STEP_S
from candychest_analysis.gaze.formats.recording import MESSAGE_KIND
from candychest_analysis.gaze.pupil import build_pupil_table
from candychest_analysis.study.input_files import build_session_metadata
from candychest_analysis.study.timecourse.binning import BinningRules, bin_trials
from candychest_analysis.tables.columns import parse_name_list
from candychest_analysis.tables.trial_spans import TrialSpan, add_trial_fields, find_trial_at
from candychest_analysis.timeline import compute_span_mask
from candychest_common.markers import Marker
from candychest_common.normalisation import normalise_name
from candychest_recordings.session import Session, open_session

ARBITRARY_PUPIL_NAME = "pupil_au"  # in a tracker's own units, as EyeLink's are
PUPIL_NAMES = ("pupil", "pupil_mm", "pupil_size", ARBITRARY_PUPIL_NAME)
MAX_MESSAGE_NAMES = 200  # of one session, for the suggestions of an error message
EYELINK_PREFIXES = ("RECCFG", "ELCL", "GAZE_COORDS", "THRESHOLDS", "CAMERA_", "PUPIL_DATA", "TRIAL_RESULT")
MIN_SAMPLES_PER_BIN = 0.9  # of webcam gaze; below 1, since a camera's rate varies
INTERRUPTED_REASON = "overlaps a pause or a left-out span"
type SignalKind = Literal["looking", "pupil", "face"]
type Signal = tuple[np.ndarray, np.ndarray]  # the values, and the mask of track loss


def get_signal_kind(value: str) -> SignalKind:
    name = normalise_name(value)
    return "pupil" if name in PUPIL_NAMES else "face" if name in MEASURES else "looking"


@dataclass(frozen=True)
class EpochReader:
    """The picklable task that is run for each session."""

    value: str
    event: str
    rules: BinningRules
    aoi_file: AoiFile | None

    def __call__(self, path: Path, workers: int | None) -> dict[str, Any]:
        """Return `metadata`, the names in `kinds` and `aois`, and the `events` and `binned` trials."""
        kind = get_signal_kind(self.value)
        with open_session(path) as session:
            metadata = build_session_metadata(session, needs_video=kind == "face")
            result: dict[str, Any] = {"metadata": metadata, "aois": []}
            result["kinds"] = _list_event_names(session.marker_list)
            markers = _select_events(session.marker_list, self.event)
            result["has_event"] = bool(markers)
            metadata["excluded"] = metadata["excluded"] or (None if markers else f"no '{self.event}' marker")
            if metadata["excluded"]:
                return result
            analysis = (
                SessionAnalysis.from_session_with_faces(session, workers=workers)
                if kind == "face"
                else SessionAnalysis(session)
            )
            trials = find_session_trials(session)
            events = add_trial_fields(markers, trials)
            onsets_s, offsets_s = np.array([event.time_s for event in events]), self._compute_offsets_s()
            time_s = (onsets_s[:, None] + offsets_s).ravel()
            if kind == "looking":
                signal, result["aois"], metadata["excluded"] = self._sample_looking(analysis, time_s)
                metadata["gaze_source"] = result["has_gaze"] = analysis.gaze_source
            elif kind == "pupil":
                signal, metadata["excluded"] = self._sample_pupil(session, time_s)
            else:
                signal = self._sample_face(analysis, time_s)
            if signal is None:
                metadata["excluded"] = metadata["excluded"] or f"no data for '{self.value}'"
                return result
            if face_model := analysis.row_metadata["face_model"]:
                metadata["models"] = face_model
            trial_indices = np.repeat(np.arange(len(events)), len(offsets_s))
            is_left_out = compute_span_mask(time_s, analysis.timeline.left_out_spans)
            values, is_lost = np.where(is_left_out, np.nan, signal[0]), signal[1] | is_left_out
            since_onset_s = np.tile(offsets_s, len(events))
            if not analysis.timeline.scenes:
                is_before, is_after = _compute_outside_masks(onsets_s, offsets_s, trials)
                # A pause around the trial is not track loss, and later looking belongs to the next trial.
                is_skipped = ((is_before | is_after) & is_left_out) | (is_after & (kind == "looking"))
                since_onset_s[is_skipped & ((since_onset_s > 0) | (not self.rules.baseline_s))] = np.inf
            binned = bin_trials(trial_indices, since_onset_s, values, is_lost, self.rules)
            # Many trackers pause between any two trials, so in an imported recording that excludes none.
            if analysis.timeline.scenes:
                is_interrupted = is_left_out.reshape(len(events), -1).any(axis=1)
                binned.trials.loc[is_interrupted, "excluded"] = INTERRUPTED_REASON
            binned.trials.insert(0, "onset_s", onsets_s)
            return result | {"events": [event.fields for event in events], "binned": binned}

    def _compute_offsets_s(self) -> np.ndarray:
        """Return sampling times from the event, a whole number of them in each bin."""
        rules = self.rules
        step_s = rules.bin_s / np.ceil(round(rules.bin_s / (STEP_S / 2), 9))
        start_s, end_s = (
            (min(rules.start_s, -rules.baseline_s), max(rules.end_s, 0))
            if rules.baseline_s
            else (rules.start_s, rules.end_s)
        )
        return (np.arange(np.floor(start_s / step_s), np.ceil(end_s / step_s)) + 0.5) * step_s

    def _sample_looking(
        self, analysis: SessionAnalysis, time_s: np.ndarray
    ) -> tuple[Signal | None, list[str], str | None]:
        """Return the signal, the names of all AOIs, and the reason if webcam gaze cannot support it."""
        hits = compute_aoi_hits(analysis, self.aoi_file)
        if hits is None:
            return None, [], None
        names = [
            name for pattern in parse_name_list(self.value) for name in match_names(pattern, hits.aoi_names)
        ]
        if not names:
            return None, hits.aoi_names, None
        if limit := hits.find_size_limit(names) or hits.find_rate_limit(
            MIN_SAMPLES_PER_BIN / self.rules.bin_s
        ):
            return None, hits.aoi_names, limit
        indices = np.floor(time_s / STEP_S).astype(int)
        is_outside = (indices < 0) | (indices >= len(hits.time_s))
        indices[is_outside] = 0
        is_hit = hits.get_dwell_mask(names)[indices]
        is_lost = is_outside | ~(hits.is_tracked[indices] | hits.is_fixating[indices])
        is_defined = ~is_lost & hits.is_classified[indices] & hits.get_visibility_mask(names)[indices]
        return (np.where(is_defined, is_hit, np.nan), is_lost), hits.aoi_names, None

    def _sample_pupil(self, session: Session, time_s: np.ndarray) -> tuple[Signal | None, str | None]:
        """Return the signal, and the reason if the session has it only in other units."""
        has_arbitrary_units = "pupil" in session.stream_names
        if has_arbitrary_units and normalise_name(self.value) == ARBITRARY_PUPIL_NAME:
            pupil = build_pupil_table(session.stream("pupil"), "au")
        elif normalise_name(self.value) == ARBITRARY_PUPIL_NAME:
            return None, None
        else:
            pupil = build_pupil_table(session.gaze)
        _, sizes, is_interpolated = pupil.to_numpy(float).T
        if np.isfinite(sizes).sum() < 2:
            reason = f"its pupil size is in arbitrary units, which are the value '{ARBITRARY_PUPIL_NAME}'"
            return None, reason if has_arbitrary_units and "pupil_mm" in pupil else None
        values, is_interpolated = (
            resample_face_values(pupil, each, time_s) for each in (sizes, is_interpolated)
        )
        return (values, np.isnan(values) | (is_interpolated == 1)), None

    def _sample_face(self, analysis: SessionAnalysis, time_s: np.ndarray) -> Signal | None:
        if (faces := analysis.faces) is None:
            return None
        values = resample_face_values(faces, get_face_column(faces, normalise_name(self.value)), time_s)
        return values, np.isnan(values)


def _get_message_text(marker: Marker) -> str:
    return str(marker.fields.get("text", "")).strip() if marker.kind == MESSAGE_KIND else ""


def _list_event_names(markers: list[Marker]) -> list[str]:
    """Return the kinds of `markers`, and the repeated messages that are not a tracker's own."""
    counts = Counter(
        text for text in map(_get_message_text, markers) if text[:1].isalpha() and len(text) < 60
    )
    texts = [
        text
        for text, count in counts.most_common(MAX_MESSAGE_NAMES)
        if count > 1 and not text.startswith(EYELINK_PREFIXES)
    ]
    return [*{marker.kind for marker in markers}, *texts]


def _select_events(markers: list[Marker], event: str) -> list[Marker]:
    """Return the markers of the kind `event`, or else the imported messages that match it, with `*`."""
    if of_kind := [marker for marker in markers if normalise_name(marker.kind) == normalise_name(event)]:
        return of_kind
    texts = set(match_names(event, list(set(map(_get_message_text, markers)) - {""})))
    return [marker for marker in markers if _get_message_text(marker) in texts]


def _compute_outside_masks(
    onsets_s: np.ndarray, offsets_s: np.ndarray, trials: list[TrialSpan]
) -> tuple[np.ndarray, np.ndarray]:
    """Return which samples of the epochs precede, and which follow, the trial of their event."""
    spans_s = np.array(
        [
            trial[:2]
            if (trial := find_trial_at(trials, onset_s)) and onset_s < trial.end_s
            else (-np.inf, np.inf)
            for onset_s in onsets_s
        ]
    )
    time_s = onsets_s[:, None] + offsets_s
    return (time_s < spans_s[:, :1]).ravel(), (time_s >= spans_s[:, 1:]).ravel()


def match_names(pattern: str, names: list[str]) -> list[str]:
    """Return the `names` that equal `pattern` apart from letter case, or that match its wildcard `*`."""
    return [name for name in names if name == pattern or fnmatchcase(name.casefold(), pattern.casefold())]
