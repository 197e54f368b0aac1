"""The playback position, speed and selection of a replay."""

from collections.abc import Callable, Sequence

import numpy as np

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
EPSILON_S = 1e-6
# While playing, a backward jump skips a time that is at most this far behind.
BACK_JUMP_MARGIN_S = 0.5


class Playhead:
    """It follows `clock`, so a slow computer drops frames and stays synchronised with the sound."""

    def __init__(self, duration_s: float, clock: Callable[[], float]) -> None:
        self.duration_s = duration_s
        self.time_s = 0.0
        self.speed = 1.0
        self.direction = 0  # 1 forwards, -1 backwards, 0 paused
        self.selection_s: tuple[float, float] | None = None
        self.is_looping = False  # over `selection_s`
        self.seek_count = 0  # lets the sound player detect discontinuities
        self._clock, self._last_update_s = clock, clock()

    def advance(self) -> None:
        now_s = self._clock()
        time_s = self.time_s + (now_s - self._last_update_s) * self.speed * self.direction
        self._last_update_s = now_s
        if self.direction and self.is_looping and self.selection_s:
            start_s, end_s = self.selection_s
            if not start_s <= time_s <= end_s:
                self.seek(start_s if self.direction > 0 else end_s)
                return
        self.time_s = self._clamp_time(time_s)
        if self.time_s != time_s:
            self.direction = 0

    def seek(self, time_s: float) -> None:
        self.time_s = self._clamp_time(time_s)
        self.seek_count += 1

    def play(self, direction: int = 1) -> None:
        if direction > 0 and self.time_s >= self.duration_s:
            self.seek(0.0)
        self.direction, self._last_update_s = direction, self._clock()

    def pause(self) -> None:
        self.direction = 0

    def toggle_playback(self) -> None:
        self.play(0 if self.direction else 1)

    def shuttle(self, direction: int) -> None:
        """Play in `direction` at 1×, or faster if already playing in it."""
        if self.direction == direction:
            self.change_speed(1)
        else:
            self.speed = 1.0
            self.play(direction)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(len(SPEEDS) - 1, max(0, SPEEDS.index(self.speed) + steps))]

    def seek_to_adjacent(self, times_s: Sequence[float] | np.ndarray, direction: int) -> bool:
        """Seek to the next or previous of the sorted `times_s`. Return whether one exists."""
        if direction > 0:
            index = int(np.searchsorted(times_s, self.time_s + EPSILON_S))
        else:
            margin_s = BACK_JUMP_MARGIN_S * self.speed if self.direction > 0 else EPSILON_S
            index = int(np.searchsorted(times_s, self.time_s - margin_s)) - 1
        if exists := 0 <= index < len(times_s):
            self.seek(float(times_s[index]))
        return exists

    def step_frame(self, frame_times_s: np.ndarray, direction: int) -> None:
        """Pause at the frame after or before the current one."""
        self.pause()
        index = int(frame_times_s.searchsorted(self.time_s, side="right")) - 1 + direction
        if len(frame_times_s) and index < len(frame_times_s):
            self.seek(float(frame_times_s[index]) if index >= 0 else 0.0)

    def select(self, first_s: float, second_s: float) -> None:
        start_s, end_s = sorted((self._clamp_time(first_s), self._clamp_time(second_s)))
        self.selection_s = (start_s, end_s) if end_s > start_s else None

    def set_selection_start(self) -> None:
        end_s = self.selection_s[1] if self.selection_s else 0.0
        self.select(self.time_s, end_s if end_s > self.time_s else self.duration_s)

    def set_selection_end(self) -> None:
        start_s = self.selection_s[0] if self.selection_s else 0.0
        self.select(start_s if start_s < self.time_s else 0.0, self.time_s)

    def _clamp_time(self, time_s: float) -> float:
        return min(self.duration_s, max(0.0, time_s))
