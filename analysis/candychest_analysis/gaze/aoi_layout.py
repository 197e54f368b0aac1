"""The position of each area of interest (AOI) over time, and the hit test of points against them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from candychest_analysis.timeline import compute_span_mask
from candychest_common.aoi_priority import compute_aoi_rank
from candychest_common.screen import STAGE_WIDTH, Screen

AOI_MARGIN_DEG = 0.5  # added around each of the game's AOIs, for the tracker's spatial error
NO_AOI_INDEX = -1
DISTANCE_COST = 1e8  # of one stage unit outside a box; above any rank
BOX_COLUMNS = ["start_s", "end_s", "left", "top", "right", "bottom"]


class AoiPolygon(NamedTuple):
    name: str
    vertices: np.ndarray  # in stage units
    spans_s: list[tuple[float, float]]  # when it is shown


class HitTest(NamedTuple):
    aoi_indices: np.ndarray  # for each point, an index into `AoiLayout.names`, or NO_AOI_INDEX
    visibility_masks: dict[str, np.ndarray]


class AoiLayout:
    """`areas` has a row for each span in which a bounding box of the draw lists is constant.

    Its columns are area, start_s, end_s, left, top, right and bottom. `polygons` come from a user's file, and
    get no margin.
    """

    def __init__(self, areas: pd.DataFrame, screen: Screen, polygons: Sequence[AoiPolygon] = ()) -> None:
        self.areas, self._polygons = areas, polygons
        self._margin = AOI_MARGIN_DEG * screen.px_per_deg / screen.px_per_stage_unit
        self.names = sorted({*map(str, areas["area"].unique()), *(polygon.name for polygon in polygons)})

    def test_points(self, time_s: np.ndarray, x: np.ndarray, y: np.ndarray) -> HitTest:
        """Return the one AOI that each point hits: the nearest, then a face, then the smallest."""
        aoi_indices, min_cost = np.full(len(time_s), NO_AOI_INDEX), np.full(len(time_s), np.inf)
        visibility_masks = {name: np.zeros(len(time_s), dtype=bool) for name in self.names}
        for name, indices, cost in self._iterate_costs(time_s, x, y):
            visibility_masks[name][indices] = True
            is_better = cost < min_cost[indices]
            aoi_indices[indices[is_better]] = self.names.index(name)
            min_cost[indices[is_better]] = cost[is_better]
        return HitTest(aoi_indices, visibility_masks)

    def find_points_inside(self, time_s: np.ndarray, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Return the indices of the points inside each AOI, without margin, whatever other AOIs they hit."""
        inside_indices = dict.fromkeys(self.names, np.empty(0, dtype=int))
        for name, indices, cost in self._iterate_costs(time_s, x, y):
            inside_indices[name] = np.append(inside_indices[name], indices[cost < DISTANCE_COST])
        return inside_indices

    def _iterate_costs(
        self, time_s: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each AOI's name, the indices of the points at which it is visible, and their costs."""
        order = np.argsort(time_s, kind="stable")
        sorted_time_s = time_s[order]
        for name, boxes in self.areas.groupby("area", sort=True, observed=True):
            start_s, end_s, left, top, right, bottom = (
                boxes.sort_values("start_s")[BOX_COLUMNS].to_numpy(float).T
            )
            firsts = np.searchsorted(sorted_time_s, start_s)
            stops = np.minimum(np.searchsorted(sorted_time_s, end_s), np.append(firsts[1:], len(order)))
            is_on_stage = (right > 0) & (left < STAGE_WIDTH)  # characters wait off stage
            counts = np.maximum(stops - firsts, 0) * is_on_stage
            rows = np.repeat(np.arange(len(counts)), counts)
            indices = order[(firsts - np.cumsum(counts) + counts)[rows] + np.arange(len(rows))]
            distance = np.hypot(
                x[indices] - np.clip(x[indices], left[rows], right[rows]),
                y[indices] - np.clip(y[indices], top[rows], bottom[rows]),
            )
            size = compute_aoi_rank(str(name), ((right - left) * (bottom - top))[rows])
            yield (
                str(name),
                indices,
                np.where(distance <= self._margin, distance * DISTANCE_COST + size, np.inf),
            )
        for polygon in self._polygons:
            yield polygon.name, *_compute_polygon_cost(polygon, time_s, x, y)


def _compute_polygon_cost(
    polygon: AoiPolygon, time_s: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from skimage.measure import points_in_poly

    indices = np.flatnonzero(compute_span_mask(time_s, polygon.spans_s))
    points = np.column_stack([x[indices], y[indices]])
    is_inside = np.isfinite(points).all(axis=1)
    is_inside[is_inside] = points_in_poly(points[is_inside], polygon.vertices)
    return indices, np.where(is_inside, np.ptp(polygon.vertices, axis=0).prod(), np.inf)
