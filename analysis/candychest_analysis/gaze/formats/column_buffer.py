"""Numeric columns that grow block by block, so that a file's samples are in memory only once."""

from collections.abc import Mapping

import numpy as np

from candychest_analysis.gaze.formats.recording import MAX_SAMPLES


class ColumnBuffer:
    """`expected_block_count` sets the first capacity. A float column that a block lacks is NaN there."""

    def __init__(self, expected_block_count: int) -> None:
        self._expected_block_count = expected_block_count
        self._columns: dict[str, np.ndarray] = {}
        self._capacity = self.row_count = 0

    def append(self, block: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Copy the columns of `block`, and return writable views of the copies."""
        start, stop = self.row_count, self.row_count + len(next(iter(block.values())))
        if stop > self._capacity:
            capacity = 2 * stop if self._capacity else stop * self._expected_block_count * 11 // 10
            self._capacity = max(stop, min(capacity, MAX_SAMPLES))
            for name, values in self._columns.items():
                self._columns[name] = np.empty(self._capacity, values.dtype)
                self._columns[name][:start] = values[:start]
        for name, values in block.items():
            if name not in self._columns:
                self._columns[name] = np.empty(self._capacity, values.dtype)
                if start:
                    self._columns[name][:start] = np.nan
        for name, values in self._columns.items():
            values[start:stop] = block.get(name, np.nan)
        self.row_count = stop
        return {name: self._columns[name][start:stop] for name in block}

    def pop_columns(self) -> dict[str, np.ndarray]:
        columns, self._columns = self._columns, {}
        return {name: values[: self.row_count] for name, values in columns.items()}
