"""Selection of a table's rows by conditions such as `task=deception`, and by the export's flag `left_out`."""

import math
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from candychest_analysis.tables.columns import (
    find_matching_column,
    is_true,
    parse_finite_column,
)
from candychest_common.errors import InputError, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import find_column

type RowFilterInput = str | Sequence[str] | None

_ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION_PATTERN = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==?|<|>)\s*([^<>=\s][^<>=]*?)\s*")
_BOOLEAN_KEYS = {"true": "1.0", "false": "0.0"}


@dataclass(frozen=True)
class RowFilter:
    column: str
    comparison: str
    operand: str

    def __str__(self) -> str:
        return f"{self.column} {self.comparison} {self.operand}"

    def has_column_in(self, table: pd.DataFrame) -> bool:
        return normalise_name(self.column) in map(normalise_name, table.columns)

    def compute_mask(self, table: pd.DataFrame) -> pd.Series:
        """Return the mask of the rows that meet the condition. An empty cell meets none."""
        name = find_column(table, self.column)
        if compare := _ORDER_OPERATORS.get(self.comparison):
            try:
                limit = float(self.operand.replace(",", "."))
            except ValueError:
                raise InputError(f"In `where`, '{self}' needs a number after {self.comparison}.") from None
            return compare(parse_finite_column(table, name), limit)
        cells = table[name].dropna().unique()
        keys = table[name].map({cell: _get_cell_key(cell) for cell in cells})
        operands = [self.operand.strip(" '\"")]
        if not keys.eq(_get_cell_key(operands[0])).any():  # a label may itself hold a comma
            operands = [operand.strip(" '\"") for operand in self.operand.split(",")]
        for operand in operands:
            if not keys.eq(_get_cell_key(operand)).any():
                raise InputError(
                    f"In `where`, no row has '{operand}' in '{name}'; "
                    f"{format_suggestion(operand, list(map(str, cells)))}"
                )
        is_listed = keys.isin(list(map(_get_cell_key, operands)))
        return is_listed if self.comparison == "=" else keys.notna() & ~is_listed


def parse_row_filters(where: RowFilterInput) -> tuple[RowFilter, ...]:
    filters = []
    for condition in [where] if isinstance(where, str) else where or ():
        if not (match := _CONDITION_PATTERN.fullmatch(condition)):
            raise InputError(
                "`where` must be one condition such as 'task=deception', 'group=ASD,TD', 'scene!=closing' "
                f"or 'response_time_s<10', not '{condition}'. Repeat `where` for several."
            )
        filters.append(RowFilter(match[1], match[2].replace("==", "="), match[3]))
    return tuple(filters)


def select_rows(table: pd.DataFrame, filters: Sequence[RowFilter] = ()) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that meet all `filters` and are not flagged `left_out`, and a note on each omission.

    A filter on `left_out` replaces the default for that column.
    """
    masks = {f"do not meet '{each}'": each.compute_mask(table) for each in filters}
    flag_column = find_matching_column(table, ["left_out"])
    if flag_column and not any(each.has_column_in(table[[flag_column]]) for each in filters):
        flags = table[flag_column]
        is_flagged = flags.isin([cell for cell in flags.unique() if is_true(cell)])
        masks = {f"are flagged '{flag_column}'": ~is_flagged} | masks
    is_selected, notes = pd.Series(data=True, index=table.index), []
    for reason, mask in masks.items():
        if omitted_count := (is_selected & ~mask).sum():
            notes.append(f"{omitted_count} of {len(table)} rows {reason} and are left out.")
        is_selected &= mask
    if notes and not is_selected.any():
        raise InputError(f"No row is left to analyse. {' '.join(notes)}")
    return table[is_selected], notes


def _get_cell_key(cell: object) -> str:
    """Return a key that is equal for equal numbers, such as 0.5 and "0.50", and for spellings of a label."""
    with suppress(ValueError):
        if math.isfinite(number := float(str(cell).replace("_", " "))):
            return repr(number + 0.0)
    key = normalise_name(cell).removesuffix(".")
    return _BOOLEAN_KEYS.get(key, key)
