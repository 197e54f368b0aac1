"""The timeline's tracks, and the viewport: their visible time range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from candychest.ui.replay import theme
from candychest.ui.replay.overlay_data import FaceData
from candychest.ui.replay.timeline_items import TimelineItem
from candychest_analysis.face.columns import EMOTIONS
from candychest_recordings.annotations import Annotation
from candychest_recordings.timing import GAP_THRESHOLD_S

MIN_VIEW_S = 0.5
TICKS_S = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
HIT_TOLERANCE_PX = 4  # for hit-testing narrow items


@dataclass
class Viewport:
    duration_s: float
    start_s: float = 0.0
    span_s: float = 0.0
    width_px: int = 1

    def __post_init__(self) -> None:
        self.set_range(0.0, self.duration_s)

    def set_range(self, start_s: float, span_s: float) -> None:
        self.span_s = max(MIN_VIEW_S, min(span_s, self.duration_s))
        self.start_s = max(0.0, min(start_s, self.duration_s - self.span_s))

    def zoom(self, factor: float, anchor_s: float) -> None:
        """Zoom about `anchor_s`, whose position does not change."""
        fraction = (anchor_s - self.start_s) / self.span_s
        self.set_range(0.0, self.span_s / factor)
        self.set_range(anchor_s - fraction * self.span_s, self.span_s)

    def contains(self, time_s: float) -> bool:
        return self.start_s <= time_s <= self.start_s + self.span_s

    def convert_to_px(self, time_s: float) -> int:
        """Return the offset from the tracks' left edge, clipped so that rectangles stay drawable."""
        return round(min(2.0, max(-1.0, (time_s - self.start_s) / self.span_s)) * self.width_px)

    def convert_to_time_s(self, x_px: float) -> float:
        return self.start_s + x_px / self.width_px * self.span_s

    def compute_column_edges_s(self) -> np.ndarray:
        return np.linspace(self.start_s, self.start_s + self.span_s, self.width_px + 1)


class Track(NamedTuple):
    """A timeline row of items, the emotions, or one channel's trace."""

    name: str
    height: float
    items: Sequence[TimelineItem] = ()
    faces: FaceData | None = None
    trace: np.ndarray | None = None
    annotations: Sequence[Annotation] = ()  # one for each item

    def find_item_index(self, view: Viewport, x_px: int) -> int | None:
        """Return the index of the shortest item at `x_px`."""
        time_s, tolerance_s = view.convert_to_time_s(x_px), HIT_TOLERANCE_PX * view.span_s / view.width_px
        candidates = [
            (item.end_s - item.start_s, abs(item.start_s - time_s), index)
            for index, item in enumerate(self.items)
            if item.start_s <= time_s <= item.end_s
            or (item.end_s - item.start_s < 2 * tolerance_s and abs(item.start_s - time_s) <= tolerance_s)
        ]
        return min(candidates)[2] if candidates else None


def get_emotion_probabilities(faces: FaceData, time_s: float) -> np.ndarray | None:
    index = max(0, int(faces.times_s.searchsorted(time_s, side="right")) - 1)
    is_valid = (
        abs(time_s - faces.times_s[index]) <= GAP_THRESHOLD_S and np.isfinite(faces.emotions[index]).all()
    )
    return faces.emotions[index] if is_valid else None


def render_emotions(view: Viewport, faces: FaceData, height_px: int) -> np.ndarray:
    """Return RGB rows of each pixel column's stacked mean probabilities, empty without a face."""
    edges_s = view.compute_column_edges_s()
    stops = faces.times_s.searchsorted(edges_s[1:], side="right")
    starts = np.clip(faces.times_s.searchsorted(edges_s[:-1]), 0, np.maximum(stops - 1, 0))
    order = np.roll(np.arange(len(EMOTIONS)), -1)
    visible = np.nan_to_num(faces.emotions[starts[0] : stops[-1], order])
    cumulative = np.cumsum(np.pad(visible, ((1, 0), (0, 0))), axis=0, dtype=float)
    sums = cumulative[stops - starts[0]] - cumulative[starts - starts[0]]
    total = sums.sum(axis=1, keepdims=True)
    tops = np.cumsum(sums, axis=1) / np.maximum(total, 1e-9)
    levels = 1 - (np.arange(height_px) + 0.5) / height_px
    bands = sum(levels > tops[:, [index]] for index in range(len(EMOTIONS)))
    is_stale = edges_s[:-1] - faces.times_s[np.maximum(stops - 1, 0)] > GAP_THRESHOLD_S
    colours = [*(theme.EMOTION_COLOURS[index] for index in order), theme.PANEL]
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)
    return np.ascontiguousarray(palette[np.where(is_stale[:, None], len(EMOTIONS), bands).T])


def compute_trace_extrema(view: Viewport, trace: np.ndarray) -> np.ndarray:
    """Return each pixel column's minimum and maximum, scaled to [-1, 1], or NaN without samples."""
    extrema = np.full((view.width_px, 2), np.nan)
    edges = trace[0].searchsorted(view.compute_column_edges_s())
    columns = np.flatnonzero(np.diff(edges))
    values = trace[1, edges[0] : edges[-1]]
    values = np.where(np.isfinite(values), values, np.nan)
    if np.isnan(values).all():
        return extrema
    minima, maxima = (extreme.reduceat(values, edges[columns] - edges[0]) for extreme in (np.fmin, np.fmax))
    minimum, value_range = np.nanmin(minima), np.nanmax(maxima) - np.nanmin(minima)
    extrema[columns] = 2 * (np.column_stack([minima, maxima]) - minimum) / (value_range or 1) - 1
    return extrema
