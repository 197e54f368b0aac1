"""Mapping of fixations to dynamic areas of interest (AOIs)."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from candychest_analysis.gaze.aoi_layout import AoiLayout, AoiPolygon
from candychest_analysis.gaze.events import FIXATION, UNSTEADY, GazeEvents, detect_events
from candychest_analysis.timeline import compute_span_mask
from candychest_common.screen import Screen

STEP_S = 0.02
# A fixation's position is averaged in windows of this length, so that it follows smooth pursuit.
AVERAGING_WINDOW_S = 0.2


class AoiHits:
    """Gaze resampled every `STEP_S`, so that measures are independent of the tracker's sampling rate.

    `x` and `y` are in stage units and NaN outside fixations. `AoiLayout` describes `areas` and `polygons`.
    """

    source = "tracker"
    stimulus_spans_s: Sequence[tuple[float, float]] = ()  # the scenes that show a lab's own stimuli

    def __init__(
        self,
        gaze: pd.DataFrame,
        areas: pd.DataFrame,
        screen: Screen,
        duration_s: float,
        polygons: Sequence[AoiPolygon] = (),
    ) -> None:
        self.time_s = (np.arange(int(duration_s / STEP_S)) + 0.5) * STEP_S
        gaze = gaze[gaze.time_s >= gaze.time_s.cummax()]  # drop samples with decreasing timestamps
        self.samples = gaze
        sample_times_s, x_px, y_px = (gaze[name].to_numpy(dtype=float) for name in ("time_s", "x_px", "y_px"))
        self.events = detect_events(sample_times_s, x_px, y_px, screen)
        sample_indices = np.maximum(np.searchsorted(sample_times_s, self.time_s, "right") - 1, 0)
        has_recent_sample = np.abs(self.time_s - sample_times_s[sample_indices]) <= np.fmax(
            2.5 * self.events.period_s, STEP_S
        )
        self.is_tracked = has_recent_sample & np.isfinite(x_px + y_px)[sample_indices]
        self.is_fixating = has_recent_sample & (self.events.codes[sample_indices] == FIXATION)
        # Unsteady gaze, mostly beside a gap, can hit no AOI. Counting it as looking elsewhere would lower the
        # proportions of children with more track loss.
        self.is_classified = self.is_fixating | (
            self.is_tracked & (self.events.codes[sample_indices] != UNSTEADY)
        )
        means_px = (
            _compute_window_means(values, sample_times_s, self.events)[sample_indices]
            for values in (x_px, y_px)
        )
        self.x, self.y = (
            np.where(self.is_fixating, coordinates, np.nan) for coordinates in screen.px_to_stage(*means_px)
        )

        self.fixation_indices = self.events.fixation_indices[sample_indices]  # valid where `is_fixating`
        self.layout = AoiLayout(areas, screen, polygons)
        self.aoi_names = self.layout.names
        self.aoi_indices, self.visibility_masks = self.layout.test_points(self.time_s, self.x, self.y)

    def find_rate_limit(self, min_rate_hz: float) -> str | None:
        """Return why the source is too slow for a measure. Only webcam gaze has such limits."""
        return None

    def find_size_limit(
        self, names: Iterable[str], start_s: float = 0, end_s: float = math.inf
    ) -> str | None:
        """Return why the source is too inaccurate for the AOIs `names`, as shown between the two times."""
        return None

    def get_hit_mask(self, names: Iterable[str | None]) -> np.ndarray:
        """Return which time steps are in a fixation on any of the AOIs `names`."""
        return np.isin(
            self.aoi_indices, [self.aoi_names.index(name) for name in names if name in self.aoi_names]
        )

    def get_dwell_mask(self, names: Sequence[str]) -> np.ndarray:
        """Like `get_hit_mask`, but on a lab's stimuli a time step counts for every AOI that contains it.

        Looking at a face in a film is also looking at that film.
        """
        is_hit = self.get_hit_mask(names)
        for name in self._stimulus_hit_indices.keys() & names:
            is_hit[self._stimulus_hit_indices[name]] = True
        return is_hit

    @cached_property
    def _stimulus_hit_indices(self) -> dict[str, np.ndarray]:
        if not len(steps := np.flatnonzero(compute_span_mask(self.time_s, self.stimulus_spans_s))):
            return {}
        inside_indices = self.layout.find_points_inside(self.time_s[steps], self.x[steps], self.y[steps])
        return {name: steps[indices] for name, indices in inside_indices.items()}

    def get_visibility_mask(self, names: Iterable[str]) -> np.ndarray:
        is_visible = np.zeros(len(self.time_s), dtype=bool)
        for name in set(names) & set(self.aoi_names):
            is_visible |= self.visibility_masks[name]
        return is_visible

    def find_aois_by_suffix(self, *suffixes: str) -> list[str]:
        return [name for name in self.aoi_names if name.endswith(suffixes)]

    def get_window(self, start_s: float, end_s: float) -> slice:
        return slice(*np.searchsorted(self.time_s, [start_s, end_s]))

    def is_well_tracked(self, window: slice) -> bool:
        is_tracked = self.is_tracked[window]
        return bool(len(is_tracked) and is_tracked.mean() >= 0.5)


def _compute_window_means(values: np.ndarray, time_s: np.ndarray, events: GazeEvents) -> np.ndarray:
    """Return, for each sample in a fixation, the mean of `values` in its window of that fixation."""
    is_window_start = (np.diff(events.fixation_indices) != 0) | (np.diff(time_s // AVERAGING_WINDOW_S) != 0)
    window_indices = np.concatenate([[0], np.cumsum(is_window_start)])
    in_fixation = events.codes == FIXATION
    sums = np.bincount(window_indices, np.where(in_fixation, values, 0))
    return (sums / np.maximum(np.bincount(window_indices, in_fixation), 1))[window_indices]
