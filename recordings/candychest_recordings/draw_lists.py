"""Delta encoding of draw lists: each frame stores its changed sprites, and a keyframe stores all."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from candychest_common.drawing import DrawList, Sprite
from candychest_common.errors import InputError
from candychest_recordings import layout
from candychest_recordings.store import Store, encode_json_lines

if TYPE_CHECKING:
    import pandas as pd

KEYFRAME_INTERVAL_FRAMES = 120
# Limits on sprites × frames in which they are visible: per area (bounds memory) and in total (bounds time).
MAX_BOXES_PER_AREA, MAX_TOTAL_BOXES = 100_000_000, 2_000_000_000
READ_AHEAD_ROW_COUNT = 1000
AREA_COLUMNS = ["area", "start_s", "end_s", "left", "top", "right", "bottom"]


class DrawListEncoder:
    """Encodes draw lists as rows. A change in the number of sprites forces a keyframe."""

    def __init__(self) -> None:
        self._previous_sprites: DrawList | None = None
        self._frames_since_keyframe = 0
        self._change_count = 0
        self._name_ids: dict[str, int] = {}
        self._flushed_name_count = 0
        self._frames: list[tuple] = []
        self._changes: list[tuple] = []

    def add_frame(self, flip_s: float, sprites: DrawList, *, is_late: bool) -> None:
        previous, name_ids = self._previous_sprites, self._name_ids
        if (
            previous is None
            or len(previous) != len(sprites)
            or self._frames_since_keyframe >= KEYFRAME_INTERVAL_FRAMES
        ):
            previous, self._frames_since_keyframe = None, 0
        changes = [
            (
                slot,
                name_ids.setdefault(sprite.asset, len(name_ids)),
                *sprite[1:-1],
                name_ids.setdefault(sprite.area, len(name_ids)),
            )
            for slot, sprite in enumerate(sprites)
            if previous is None or sprite != previous[slot]
        ]
        self._frames.append((flip_s, self._change_count, len(changes), previous is None, is_late))
        self._changes += changes
        self._change_count += len(changes)
        self._frames_since_keyframe += 1
        self._previous_sprites = sprites

    def flush_rows(self) -> dict[str, np.ndarray]:
        """Return the rows added since the last call, by array name.

        Rows refer only to earlier arrays, so a write in this order may be truncated anywhere.
        """
        names = list(enumerate(self._name_ids))[self._flushed_name_count :]
        rows = {
            layout.DRAW_NAMES: encode_json_lines(names),
            layout.DRAW_CHANGES: np.array(self._changes, layout.DRAW_CHANGE_DTYPE),
            layout.DRAW_FRAMES: np.array(self._frames, layout.DRAW_FRAME_DTYPE),
        }
        self._flushed_name_count, self._changes, self._frames = len(self._name_ids), [], []
        return rows


class _PartDrawLists:
    def __init__(self, part: Store, start_s: float) -> None:
        self._part = part
        frames = part.read_records(layout.DRAW_FRAMES, layout.DRAW_FRAME_DTYPE)
        self.frames = frames[~np.isnan(frames["time_s"])]
        self.times_s = self.frames["time_s"] - part.header.start_s + start_s
        self._keyframes = np.flatnonzero(self.frames["keyframe"])
        self._cached_changes = -1, np.zeros(0, layout.DRAW_CHANGE_DTYPE)
        self._names: dict[int, str] = {
            line[0]: line[1]
            for line in part.read_json_lines(layout.DRAW_NAMES)
            if isinstance(line, list) and list(map(type, line)) == [int, str]
        }

    def _read_changes(self, start: int, stop: int) -> np.ndarray:
        """Read ahead of `stop`, since playback asks for the same `start` and a few more rows each time."""
        cached_start, rows = self._cached_changes
        if start != cached_start or stop > start + len(rows):
            rows = self._part.read(layout.DRAW_CHANGES, start, stop + READ_AHEAD_ROW_COUNT)
            self._cached_changes = start, rows
        return rows[: max(0, stop - start)]

    def decode_draw_list(self, frame_index: int) -> DrawList:
        keyframe_index = np.searchsorted(self._keyframes, frame_index, side="right") - 1
        if keyframe_index < 0 or layout.DRAW_CHANGES not in self._part.arrays:
            return ()
        first, last = self.frames[self._keyframes[keyframe_index]], self.frames[frame_index]
        stop = int(last["first_change"]) + int(last["changes"])
        rows = self._read_changes(int(first["first_change"]), stop)[::-1]
        latest_changes = rows[np.unique(rows["slot"], return_index=True)[1]].tolist()
        get_name = self._names.get
        return tuple(
            Sprite(
                get_name(asset, ""),
                x,
                y,
                width,
                height,
                rotation_deg,
                opacity,
                bool(mirrored),
                get_name(area, ""),
            )
            for _, asset, x, y, width, height, rotation_deg, opacity, mirrored, area in latest_changes
            if width
        )

    def compute_area_spans(self) -> list[tuple[str, np.ndarray]]:
        """Return each area's name and its rows of (start_s, end_s, left, top, right, bottom)."""
        rows = self._part.read_records(layout.DRAW_CHANGES, layout.DRAW_CHANGE_DTYPE)
        frame_count = len(self.frames)
        if not frame_count or not len(rows):
            return []
        # A change is valid until the next change in its slot, or the next keyframe.
        first_frames = (
            np.searchsorted(self.frames["first_change"], np.arange(len(rows), dtype="u8"), side="right") - 1
        )
        stop_frames = np.append(self._keyframes, frame_count)[
            np.searchsorted(self._keyframes, first_frames, side="right")
        ]
        slot_order = np.argsort(rows["slot"], kind="stable")
        superseded = np.flatnonzero(np.diff(rows["slot"][slot_order]) == 0)
        stop_frames[slot_order[superseded]] = np.minimum(
            stop_frames[slot_order[superseded]], first_frames[slot_order[superseded + 1]]
        )
        edges_s = np.append(self.times_s, self.times_s[-1] + np.diff(self.times_s[-2:]).sum())
        area_ids = [area_id for area_id, name in self._names.items() if name]
        is_visible = (rows["width"] > 0) & (first_frames >= 0) & np.isin(rows["area"], area_ids)
        visible_area_ids = np.unique(rows["area"][is_visible])
        boxes_by_area = np.bincount(
            rows["area"][is_visible], weights=(stop_frames - first_frames)[is_visible], minlength=1
        )
        if (
            boxes_by_area.max() > MAX_BOXES_PER_AREA
            or boxes_by_area.sum() + len(visible_area_ids) * frame_count > MAX_TOTAL_BOXES
        ):
            raise InputError(
                f"{self._part.path} is past the limit for areas of interest: {MAX_BOXES_PER_AREA:,} sprite "
                f"frames per area, and {MAX_TOTAL_BOXES:,} in total."
            )
        spans = []
        for area_id in visible_area_ids:
            row_indices = np.flatnonzero((rows["area"] == area_id) & is_visible)
            # The box can change only at these frames.
            edge_frames, (first_intervals, stop_intervals) = np.unique(
                [first_frames[row_indices], stop_frames[row_indices]], return_inverse=True
            )
            boxes = _compute_interval_boxes(
                rows[row_indices], first_intervals, stop_intervals, len(edge_frames) - 1
            )
            starts = np.flatnonzero(np.append(True, (boxes[1:] != boxes[:-1]).any(axis=1)))[: len(boxes)]
            span_edges_s = edges_s[edge_frames[np.append(starts, len(boxes))]]
            table = np.column_stack([span_edges_s[:-1], span_edges_s[1:], boxes[starts]])
            spans.append((self._names[int(area_id)], table[np.isfinite(boxes[starts, 0])]))
        return spans


def _compute_interval_boxes(
    rows: np.ndarray, first_intervals: np.ndarray, stop_intervals: np.ndarray, interval_count: int
) -> np.ndarray:
    """Return the sprites' bounding box (left, top, right, bottom) per interval; infinite if there is none."""
    lengths = stop_intervals - first_intervals
    intervals = np.repeat(first_intervals - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    boxes = np.full((4, interval_count), np.inf)
    boxes[2:] = -np.inf
    for axis, (centre, size) in enumerate((("x", "width"), ("y", "height"))):
        for extreme, edges, sign in ((np.minimum, boxes[axis], -1), (np.maximum, boxes[axis + 2], 1)):
            # `at` is slow unless the dtypes match.
            extreme.at(
                edges, intervals, np.repeat((rows[centre] + sign * rows[size] / 2).astype(float), lengths)
            )
    return boxes.T


class DrawLists:
    """Random access to a session's draw lists by time."""

    def __init__(self, parts: list[Store], starts_s: list[float]) -> None:
        self._parts = [_PartDrawLists(part, start_s) for part, start_s in zip(parts, starts_s, strict=True)]

    @cached_property
    def flip_times_s(self) -> np.ndarray:
        return np.concatenate([part.times_s for part in self._parts])

    def get_draw_list(self, time_s: float) -> DrawList:
        """Return the last draw list displayed at or before `time_s`."""
        for part in reversed(self._parts):
            if frame_count := int(np.searchsorted(part.times_s, time_s, side="right")):
                return part.decode_draw_list(frame_count - 1)
        return ()

    def areas(self) -> pd.DataFrame:
        """Return a row for each span in which an area of interest was stationary, in stage units."""
        import pandas as pd

        spans = [span for part in self._parts for span in part.compute_area_spans()]
        table = pd.DataFrame(
            np.vstack([np.zeros((0, 6)), *(rows for _, rows in spans)]), columns=AREA_COLUMNS[1:]
        )
        table.insert(
            0, "area", np.repeat([name for name, _ in spans], [len(rows) for _, rows in spans]).astype(str)
        )
        return table.sort_values(["area", "start_s"], ignore_index=True)
