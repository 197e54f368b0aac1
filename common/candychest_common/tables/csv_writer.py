"""The CSV writer. It takes NumPy columns, so that a command need not import pandas only to write."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import orjson

from candychest_common.files import write_atomically

FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"
ROWS_PER_BATCH = 5_000


def escape_formula[Cell](cell: Cell) -> Cell | str:
    """Prefix `cell` with an apostrophe if it is a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA_PREFIX_PATTERN, cell) else cell


def write_csv(
    chunks: Iterable[Collection[tuple[Any, np.ndarray]]], path: Path, *, float_format: str | None = None
) -> None:
    """Write `chunks`, which each hold the same (name, column) pairs. NaN and None become empty cells."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        for chunk_index, chunk in enumerate(chunks):
            if chunk_index == 0:
                file.write(",".join(_format_cell(name) for name, _ in chunk) + "\n")
            for start in range(0, max((len(column) for _, column in chunk), default=0), ROWS_PER_BATCH):
                columns = [column[start : start + ROWS_PER_BATCH] for _, column in chunk]
                rows = map(",".join, zip(*_format_columns(columns, float_format), strict=True))
                file.write("".join([(row or '""') + "\n" for row in rows]))  # readers skip blank lines


def _format_columns(columns: list[np.ndarray], float_format: str | None) -> Iterator[Iterable[str]]:
    """Yield the rows' text for each column, or for each run of numeric columns that share a dtype.

    orjson writes such a run in one call, with the shortest round-trip representation. That is ten times as
    fast as pandas or the `csv` module, and saves importing Polars.
    """
    for (dtype, has_infinity), run in groupby(
        columns, lambda column: (column.dtype, column.dtype.kind == "f" and bool(np.isinf(column).any()))
    ):
        if dtype.kind == "f" and (float_format or has_infinity):
            for column in run:
                yield ["" if np.isnan(value) else (float_format or "%s") % value for value in column]
        elif dtype.kind in "iuf":
            json_bytes = orjson.dumps(
                np.ascontiguousarray(np.column_stack(list(run))), option=orjson.OPT_SERIALIZE_NUMPY
            )
            yield json_bytes[2:-2].replace(b"null", b"").decode().split("],[")
        else:
            for column in run:
                cells = column.tolist()
                is_text = set(map(type, cells)) <= {str, NoneType}
                # Text columns of samples repeat a few labels.
                yield map(cache(_format_cell) if is_text else _format_cell, cells)


def _format_cell(cell: object) -> str:
    text = "" if cell is None else str(escape_formula(cell))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,"\r\n]', text) else text
