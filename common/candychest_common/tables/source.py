"""The name under which messages refer to a table. `read_table` sets it to the file's path."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd


def get_table_source(table: pd.DataFrame | pd.Series) -> str:
    """Return the path that `table` was read from, or "The table" for one built in memory."""
    return str(table.attrs.get("source", "The table"))


def describe_cell(table: pd.DataFrame, column: str, line: object) -> str:
    """Return the file and line of a cell. A column that was joined from another file has no line."""
    return str(table.attrs.get("column_sources", {}).get(column) or f"{get_table_source(table)}, line {line}")


def set_column_sources(table: pd.DataFrame, columns: Iterable[str], source: str) -> None:
    """Record that `columns` were joined from the file `source`."""
    table.attrs["column_sources"] = dict.fromkeys(columns, source)


def set_table_source(table: pd.DataFrame | pd.Series, source: str | Path) -> None:
    """Set the name that `get_table_source` returns for `table` and for selections from it."""
    table.attrs["source"] = str(source)
