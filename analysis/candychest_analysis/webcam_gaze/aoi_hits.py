"""Mapping of webcam gaze to areas of interest (AOIs), and the limits that its accuracy and rate set."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from candychest_analysis.gaze.aoi_hits import STEP_S, AoiHits
from candychest_analysis.gaze.aoi_layout import AOI_MARGIN_DEG, BOX_COLUMNS, AoiLayout, AoiPolygon
from candychest_analysis.webcam_gaze.session_gaze import WebcamGaze
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH, Screen

# With normal errors, 89% of the samples at the centre of an AOI of this size stay inside it, on each axis.
MIN_SIZE_PER_ERROR = 4
# The sampling rates that a proportion of time, and the time or the order of looks, require.
MIN_DWELL_RATE_HZ, MIN_LATENCY_RATE_HZ = 3, 9


class WebcamAoiHits(AoiHits):
    """The rate is too low to detect fixations, so every valid sample counts as one, and `events` is unset."""

    source = "webcam"

    def __init__(
        self,
        gaze: WebcamGaze,
        areas: pd.DataFrame,
        screen: Screen,
        duration_s: float,
        polygons: Sequence[AoiPolygon] = (),
    ) -> None:
        self.time_s = (np.arange(int(duration_s / STEP_S)) + 0.5) * STEP_S
        self.samples, self._gaze, self._polygons = gaze.samples, gaze, polygons
        self._rate_hz, self._units_per_deg = gaze.rate_hz, screen.px_per_deg / screen.px_per_stage_unit
        sample_times_s = gaze.samples["time_s"].to_numpy(float)
        positions_px = gaze.samples[["x_px", "y_px"]].to_numpy(float, copy=True)
        if not self.find_rate_limit(MIN_LATENCY_RATE_HZ):  # a single outlier must not count as a look
            medians_px = np.median([positions_px[:-2], positions_px[1:-1], positions_px[2:]], axis=0)
            positions_px[1:-1] = np.where(np.isnan(medians_px), positions_px[1:-1], medians_px)
        nearest_indices = np.searchsorted((sample_times_s[1:] + sample_times_s[:-1]) / 2, self.time_s)
        has_near_sample = abs(self.time_s - sample_times_s[nearest_indices]) * self._rate_hz <= 1
        self.x, self.y = screen.px_to_stage(
            *np.where(has_near_sample, positions_px[nearest_indices].T, np.nan)
        )
        self.is_tracked = self.is_fixating = self.is_classified = np.isfinite(self.x)
        self.layout = AoiLayout(areas, screen, polygons)
        self.aoi_names = self.layout.names
        self.aoi_indices, self.visibility_masks = self.layout.test_points(self.time_s, self.x, self.y)
        self._boxes = {
            str(name): boxes[BOX_COLUMNS].to_numpy(float)
            for name, boxes in areas.groupby("area", observed=True)
        }

    def find_rate_limit(self, min_rate_hz: float) -> str | None:
        if self._rate_hz >= min_rate_hz - 1e-6:
            return None
        return f"webcam gaze has {self._rate_hz:.2g} samples per second, and {min_rate_hz:.2g} are needed"

    def find_size_limit(
        self, names: Iterable[str], start_s: float = 0, end_s: float = math.inf
    ) -> str | None:
        if self._gaze.failure:
            return f"there is no webcam gaze, because {self._gaze.failure}"
        required_deg = MIN_SIZE_PER_ERROR * np.array([self._gaze.error_x_deg, self._gaze.error_y_deg])
        for name in sorted(names):
            for size_deg in self._find_sizes_deg(name, start_s, end_s):
                if (size_deg < required_deg).any():
                    return (
                        f"the area of interest {name} measures {size_deg[0]:.1f}° × {size_deg[1]:.1f}°, "
                        f"and the webcam's error requires {required_deg[0]:.1f}° × {required_deg[1]:.1f}°"
                    )
        return None

    def _find_sizes_deg(self, name: str, start_s: float, end_s: float) -> list[np.ndarray]:
        """Return the width and height of each shape of the AOI that is shown between the two times.

        The game's boxes count as one shape, of their median size over time, with the hit test's margin.
        """
        sizes_deg = [
            np.ptp(polygon.vertices, axis=0) / self._units_per_deg
            for polygon in self._polygons
            if polygon.name == name
            and any(first_s < end_s and start_s < last_s for first_s, last_s in polygon.spans_s)
        ]
        boxes = self._boxes.get(name, np.empty((0, len(BOX_COLUMNS))))
        durations_s = np.diff(boxes[:, :2].clip(start_s, min(end_s, len(self.time_s) * STEP_S)))[:, 0]
        corners = boxes[:, 2:].clip(0, [STAGE_WIDTH, STAGE_HEIGHT] * 2)
        sizes = corners[:, 2:] - corners[:, :2]
        if (is_shown := (durations_s > 0) & (sizes[:, 0] > 0)).any():
            median = np.quantile(
                sizes[is_shown], 0.5, axis=0, weights=durations_s[is_shown], method="inverted_cdf"
            )
            sizes_deg.append(median / self._units_per_deg + 2 * AOI_MARGIN_DEG)
        return sizes_deg
