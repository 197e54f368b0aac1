"""The distance of a child's gaze from the typical group's, moment by moment, in spans with fixed timing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.tables.columns import TYPICAL_DISTANCE_COLUMN
from candychest_analysis.timeline import SessionTimeline
from candychest_common.markers import MarkerKind, find_marker_spans
from candychest_common.screen import STAGE_WIDTH

FEATURE_NAME = TYPICAL_DISTANCE_COLUMN
DESCRIPTION = "Distance from the typical children's gaze in scenes with fixed timing, in screen widths"
PATH_COLUMN = "typical_gaze_path"  # of a feature table in memory; it holds each session's `EncodedPath`
BIN_S = 0.2
MIN_REFERENCE_COUNT = 5  # typical children with a fixation in a bin
MIN_COMPARED_S = 10.0
DATA_REQUIREMENT = (
    f"It needs {MIN_COMPARED_S:g} s of fixations in scenes with fixed timing, each moment shared with "
    f"{MIN_REFERENCE_COUNT} other typical children."
)

# For each span, the mean fixation position x + iy in each bin, in stage widths. NaN without a fixation.
type GazePath = Mapping[str, np.ndarray]
type EncodedPath = Mapping[str, Sequence[tuple[float, float] | None]]


def extract_gaze_path(hits: AoiHits, timeline: SessionTimeline) -> dict[str, np.ndarray]:
    """Return the path in the first showing of each span, unmirrored, up to a pause that shifts its timing."""
    end_kinds = [MarkerKind.SPAN_END, MarkerKind.SCENE_END]
    path: dict[str, np.ndarray] = {}
    for start, end_s, _ in find_marker_spans(
        timeline.markers, MarkerKind.SPAN_START, end_kinds, part_ends_s=[timeline.duration_s]
    ):
        duration_s = start.fields["duration_s"]
        if not BIN_S <= duration_s <= timeline.duration_s:
            continue
        bin_count = int(duration_s / BIN_S + 1e-6)
        pauses_s = [pause_s for pause_s, resume_s in timeline.left_out_spans if resume_s > start.time_s]
        window = hits.get_window(start.time_s, min(end_s, start.time_s + bin_count * BIN_S, *pauses_s))
        indices = np.arange(len(hits.time_s))[window][hits.is_fixating[window]]
        bins = np.minimum(((hits.time_s[indices] - start.time_s) / BIN_S).astype(int), bin_count - 1)
        x = STAGE_WIDTH - hits.x[indices] if start.fields.get("mirrored") else hits.x[indices]
        counts = np.bincount(bins, minlength=bin_count)
        sums = np.bincount(bins, x, bin_count) + 1j * np.bincount(bins, hits.y[indices], bin_count)
        positions = np.where(counts * STEP_S >= BIN_S / 4, sums / np.maximum(counts, 1) / STAGE_WIDTH, np.nan)
        path.setdefault(f"{start.fields['name']}, {duration_s:.1f} s", positions.round(4))
    return path


def stack_paths(paths: Sequence[GazePath]) -> tuple[np.ndarray, dict[str, slice]]:
    """Return paths × bins, and the columns of each span."""
    lengths = {name: len(positions) for path in paths for name, positions in path.items()}
    columns, bin_count = {}, 0
    for name in sorted(lengths):
        columns[name] = slice(bin_count, bin_count + lengths[name])
        bin_count += lengths[name]
    stacked = np.full((len(paths), bin_count), np.nan, dtype=complex)
    for row, path in enumerate(paths):
        for name, positions in path.items():
            stacked[row, columns[name]][: len(positions)] = positions[: lengths[name]]
    return stacked, columns


@dataclass(frozen=True)
class TypicalGaze:
    """The mean paths of several groups of rows, such as the typical group of each permutation of labels."""

    means: np.ndarray  # groups × bins; 0 where `counts` is 0
    counts: np.ndarray

    @classmethod
    def fit(cls, paths: np.ndarray, is_member: np.ndarray) -> Self:
        """`paths` is rows × bins, and `is_member` is rows × groups."""
        is_valid, weights = np.isfinite(paths), is_member.T.astype(float)
        counts = weights @ is_valid
        sums = (weights @ np.where(is_valid, paths, 0).view(float)).view(complex)
        return cls(sums / np.maximum(counts, 1), counts)

    def compute_distances(self, paths: np.ndarray) -> np.ndarray:
        """Return the distances of `paths` that are not part of the means, as rows × groups."""
        return _compute_rms_distances(paths, self.means, (self.counts >= MIN_REFERENCE_COUNT).astype(float))

    def compute_leave_one_out_distances(self, paths: np.ndarray, is_member: np.ndarray) -> np.ndarray:
        """Return the distances of the arguments of `fit`, each from the mean without its own row."""
        # The deviation from the mean of the n − 1 others is n / (n − 1) times that from the mean of all n.
        factors = np.where(self.counts > MIN_REFERENCE_COUNT, self.counts / np.maximum(self.counts - 1, 1), 0)
        return np.where(
            is_member, _compute_rms_distances(paths, self.means, factors**2), self.compute_distances(paths)
        )


def compute_distance(path: GazePath, typical_path: GazePath) -> float:
    stacked, _ = stack_paths([path, typical_path])
    return _compute_rms_distances(
        stacked[:1], np.nan_to_num(stacked[1:]), np.isfinite(stacked[1:]) * 1.0
    ).item()


def compute_cohort_distances(
    paths: Sequence[GazePath], keys: Sequence[object], is_typical: Sequence[bool]
) -> tuple[np.ndarray, GazePath]:
    """Return each session's distance from the mean of the other typical children, and the mean of all.

    `keys` identify the children. A typical child adds the first of its sessions that has a path.
    """
    stacked, columns = stack_paths(paths)
    first_rows: dict[object, int] = {}
    for row in np.flatnonzero(np.isfinite(stacked).any(axis=1) & np.array(is_typical, dtype=bool)).tolist():
        first_rows.setdefault(keys[row], row)
    is_valid, reference_rows = np.isfinite(stacked), list(first_rows.values())
    filled = np.where(is_valid, stacked, 0)
    sums, counts = filled[reference_rows].sum(axis=0), is_valid[reference_rows].sum(axis=0)
    distances = np.empty(len(keys))
    for row, key in enumerate(keys):
        own_rows = [first_rows[key]] if key in first_rows else []
        others = _divide_by_counts(
            sums - filled[own_rows].sum(axis=0), counts - is_valid[own_rows].sum(axis=0)
        )
        distances[row] = compute_distance({"": stacked[row]}, {"": others})
    typical_path = _divide_by_counts(sums, counts)
    return distances, {name: typical_path[span] for name, span in columns.items()}


def encode_path(path: GazePath) -> dict[str, list[tuple[float, float] | None]]:
    return {
        name: [(point.real, point.imag) if np.isfinite(point) else None for point in positions.tolist()]
        for name, positions in path.items()
    }


def decode_path(encoded: EncodedPath) -> GazePath:
    return {
        name: np.array([complex(*point) if point else np.nan for point in points], dtype=complex)
        for name, points in encoded.items()
    }


def _compute_rms_distances(paths: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the root mean square distances, as rows × groups, or NaN with under `MIN_COMPARED_S` of data.

    `weights` (groups × bins) scale the squared distances, and 0 skips a bin. The square is expanded into
    matrix products, so that hundreds of permuted groups cost little more than one.
    """
    is_valid = np.isfinite(paths)
    filled = np.where(is_valid, paths, 0)
    squares = (
        (filled.real**2 + filled.imag**2) @ weights.T
        - 2 * filled.view(float) @ (weights * means).view(float).T
        + is_valid @ (weights * (means.real**2 + means.imag**2)).T
    )
    counts = is_valid.astype(float) @ (weights > 0).T
    has_enough_data = counts >= round(MIN_COMPARED_S / BIN_S)
    return np.where(has_enough_data, np.sqrt(squares.clip(0) / np.maximum(counts, 1)), np.nan)


def _divide_by_counts(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts >= MIN_REFERENCE_COUNT, sums / np.maximum(counts, 1), np.nan)
