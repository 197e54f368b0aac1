"""Reading users' tables (delimited text, Excel, SPSS) into DataFrames, and writing DataFrames as CSV."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_common.errors import InputError, format_suggestion
from candychest_common.files import read_text, validate_input_file
from candychest_common.normalisation import normalise_name
from candychest_common.tables.csv_writer import FORMULA_PREFIX_PATTERN, escape_formula, write_csv
from candychest_common.tables.delimited_text import detect_delimiter, parse_delimited_rows
from candychest_common.tables.missing_values import MissingValues, apply_missing_values
from candychest_common.tables.number_parsing import parse_numeric_columns
from candychest_common.tables.sheets import read_spss, read_workbook
from candychest_common.tables.source import describe_cell, get_table_source, set_table_source
from candychest_common.tables.suffixes import SPSS_SUFFIXES, UNSUPPORTED_SUFFIXES, WORKBOOK_SUFFIXES

MAX_TABLE_BYTES = 1_000_000_000
MAX_COLUMNS = 5_000
MAX_BLANK_COLUMNS = 16_384  # Excel's sheet width, all of which it saves if a whole row is formatted
HEADER_SEARCH_ROWS = 50
NA_VALUES = ["", ".", "-", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!"]
TOTAL_ROW_LABELS = {
    *("total", "totals", "grand_total", "sum", "mean", "average", "summe", "gesamt", "mittelwert"),
    *("somme", "moyenne", "totale", "totaal", "gemiddelde", "promedio"),
}
# These count only below a total row: alone, "Max" may be a participant's name.
SUMMARY_ROW_LABELS = TOTAL_ROW_LABELS | {
    *("sd", "std", "stdev", "se", "sem", "median", "min", "max", "n", "count"),
}


def read_table(
    path: str | Path,
    *,
    required_columns: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    columns: Collection[str] | Callable[[str], bool] | None = None,
    ignore_pattern: str | None = None,
    na_values: Sequence[str] = NA_VALUES,
    extra_na_values: Sequence[str] = (),
    missing_values: MissingValues | None = None,
    max_bytes: int = MAX_TABLE_BYTES,
) -> pd.DataFrame:
    """Read a user's table, detecting its delimiter, decimal mark and header row.

    A column whose cells are all numbers is numeric, and missing cells are NaN. The index is the row's line
    number in the file, for messages. Empty rows, repeated headers and trailing summary rows are dropped.
    Column names are matched by `normalise_name`.

    Args:
        path: A delimited text file, an Excel workbook or an SPSS file.
        required_columns: Columns that must exist. They are returned under these spellings.
        text_columns: Columns that are never parsed as numbers (IDs, labels), also under these spellings.
        columns: The columns to return besides `required_columns`, as names or as a predicate on the header
            cell. Absent names are ignored. The other columns of a regular CSV file are not parsed, so
            a row that has values only in them may be dropped as empty.
        ignore_pattern: A regular expression for the full names of columns to drop before validation.
        na_values: Cell values that mean "missing" in every column.
        extra_na_values: Cell values that also mean "missing", except in `text_columns`.
        missing_values: The codes that the user declared. If given, other codes such as -999 are refused.
        max_bytes: The limit on the file's size, and on that of gzipped text after decompression.
    """
    extra_na_values = [*extra_na_values, *(missing_values.texts if missing_values else ())]
    path = validate_input_file(path, max_bytes=max_bytes)
    is_selected = _build_column_filter(columns, required_columns)
    delimiter, decimal_mark, suffix = "", ".", path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path} has the unsupported format {suffix}; save it as .xlsx or CSV.")
    if suffix in WORKBOOK_SUFFIXES | SPSS_SUFFIXES:
        cells = (
            read_spss(path)
            if suffix in SPSS_SUFFIXES
            else read_workbook(path, required_columns, header_search_rows=HEADER_SEARCH_ROWS)
        )
        top_rows = cells.head(HEADER_SEARCH_ROWS).fillna("").to_numpy().tolist()
        header_row = _find_header_row(top_rows, required_columns, path)
        header, body = top_rows[header_row], cells.iloc[header_row + 1 :]
        if extra_na_values:
            data_indices = body.columns.difference(_find_column_indices(header, text_columns))
            body = body.replace({index: dict.fromkeys(extra_na_values, "") for index in data_indices})
    else:
        # Concatenated files have a byte-order mark before each repeated header.
        content = read_text(path, max_bytes=max_bytes).replace("\ufeff", "").rstrip("\n")
        delimiter, top_rows = detect_delimiter(content, path, line_count=4 * HEADER_SEARCH_ROWS)
        header_row = _find_header_row(top_rows, required_columns, path)
        header = top_rows[header_row]
        body, decimal_mark = parse_delimited_rows(
            content,
            delimiter,
            top_rows,
            header_row,
            path,
            text_indices=_find_column_indices(header, text_columns),
            needed_indices=_find_needed_indices(header, is_selected) if is_selected else None,
            na_values=na_values,
            extra_na_values=extra_na_values,
        )
    body = body.set_axis(range(header_row + 2, header_row + 2 + len(body)))
    ignored_indices = [
        index
        for index, name in enumerate(header)
        if ignore_pattern and re.fullmatch(ignore_pattern, name.strip())
    ]
    body = _drop_summary_rows(
        _clean_cells(body.drop(columns=ignored_indices, errors="ignore"), na_values), path
    )
    table = _assign_column_names(body, header, [*required_columns, *text_columns], path)
    set_table_source(table, path)
    for name in required_columns:
        find_column(table, name)
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    table = parse_numeric_columns(
        table, text_columns=text_columns, delimiter=delimiter, parsed_decimal_mark=decimal_mark
    )
    table = table if is_selected is None else table[list(filter(is_selected, table.columns))]
    return apply_missing_values(table, missing_values) if missing_values else table


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column of `table` that matches `name` by `normalise_name`, or raise InputError."""
    for column in table.columns:
        if normalise_name(column) == normalise_name(name):
            return str(column)
    source = get_table_source(table)
    raise InputError(f"{source} has no column '{name}'; {format_suggestion(name, table.columns)}")


def parse_float_column(table: pd.DataFrame, column: str) -> pd.Series:
    """Return `table[column]` as float64. Raise InputError, naming the line, for a non-numeric cell."""
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    source = get_table_source(table)
    invalid_cells = cells[
        cells.notna() & pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce").isna()
    ]
    if len(invalid_cells):
        raise InputError(
            f"{describe_cell(table, column, invalid_cells.index[0])}: "
            f"'{invalid_cells.iloc[0]}' in column '{column}' is not a number."
        )
    try:
        return cells.astype(float)
    except ValueError:
        raise InputError(f"{source}: column '{column}' has mixed decimal marks ('.' and ',').") from None


def escape_table_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` with `escape_formula` applied to its column names and cells."""
    table = table.copy(deep=False)
    for column in table.select_dtypes(include=["object", "string", "category"]):
        if any(escape_formula(cell) != cell for cell in table[column].unique() if isinstance(cell, str)):
            table[column] = table[column].astype(object).map(escape_formula)
    return table.rename(columns=escape_formula)


def write_table(table: pd.DataFrame, path: Path, *, float_format: str | None = None) -> None:
    """Write `table` as CSV, with formulas escaped and missing values as empty cells."""

    def to_array(column: pd.Series) -> np.ndarray:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return column.to_numpy()
        return column.to_numpy(object, na_value=None)

    write_csv([[(name, to_array(column)) for name, column in table.items()]], path, float_format=float_format)


def _build_column_filter(
    columns: Collection[str] | Callable[[str], bool] | None, required_columns: Sequence[str]
) -> Callable[[str], bool] | None:
    if columns is None:
        return None
    names = set(map(normalise_name, [*required_columns, *(() if callable(columns) else columns)]))
    return lambda name: normalise_name(name) in names or (callable(columns) and columns(name.strip()))


def _find_column_indices(header: list[str], names: Sequence[str]) -> list[int]:
    normalised_names = set(map(normalise_name, names))
    return [index for index, name in enumerate(header) if normalise_name(name) in normalised_names]


def _find_needed_indices(header: list[str], is_selected: Callable[[str], bool]) -> list[int]:
    """Return the selected columns, and the leading ones that identify summary rows and repeated headers."""
    named_indices = [index for index, name in enumerate(header) if name.strip()]
    selected_indices = [index for index, name in enumerate(header) if is_selected(name)]
    return sorted({0, *named_indices[:2], *selected_indices})


def _find_header_row(rows: list[list[str]], required_columns: Sequence[str], path: Path) -> int:
    """Return the index of the first row with `required_columns`, else of the first candidate row.

    Title rows are no candidates: they fill at most half as many cells as the widest row.
    """
    nonempty_cells = [[cell for cell in row if cell.strip()] for row in rows[:HEADER_SEARCH_ROWS]]
    max_width = max(map(len, nonempty_cells), default=0)
    if max_width == 0:
        raise InputError(f"{path} is empty.")
    if max_width > MAX_COLUMNS or max(map(len, rows)) > MAX_BLANK_COLUMNS + 1:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
    candidate_rows = [index for index, row in enumerate(nonempty_cells) if len(row) > max_width / 2]
    required_names = {normalise_name(name) for name in required_columns}
    matching_rows = (
        index
        for index in candidate_rows
        if required_names <= {normalise_name(cell) for cell in nonempty_cells[index]}
    )
    return next(matching_rows, candidate_rows[0])


def _clean_cells(body: pd.DataFrame, na_values: Sequence[str]) -> pd.DataFrame:
    """Strip whitespace, reverse `escape_formula`, convert `na_values` to NaN, and drop empty rows."""
    for column in body.select_dtypes(include=["object", "string"]):
        codes, unique_cells = body[column].factorize()  # labels and IDs repeat; clean each once
        cells = (
            unique_cells.astype("str")
            .str.strip()
            .str.replace(f"^'(?={FORMULA_PREFIX_PATTERN})", "", regex=True)
        )
        body[column] = cells.where(~cells.isin(na_values)).array.take(codes, allow_fill=True)
    return body.dropna(how="all")


def _drop_summary_rows(body: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop trailing totals, unless their label occurs in other rows too, as a subscale "total" does."""
    last_labels = [normalise_name(cell).rstrip(":") for cell in body.iloc[1:, :1].tail(8).to_numpy().flat]
    for row_count in range(len(last_labels), 0, -1):
        if last_labels[-row_count] in TOTAL_ROW_LABELS and SUMMARY_ROW_LABELS.issuperset(
            last_labels[-row_count:]
        ):
            label, line = body.iat[-row_count, 0], body.index[-row_count]
            if body.iloc[:, 0].eq(label).sum() == 1:
                logging.getLogger(__name__).warning(
                    "%s: from line %d ('%s') on, the rows are taken for totals, and left out.",
                    path,
                    line,
                    label,
                )
                return body.iloc[:-row_count]
    return body


def _assign_column_names(
    body: pd.DataFrame, header: list[str], canonical_names: Sequence[str], path: Path
) -> pd.DataFrame:
    spellings = {normalise_name(name): name for name in canonical_names}
    last_named_index = max(index for index, cell in enumerate(header) if cell.strip())
    names: dict[int, str] = {}
    for index, has_values in body.notna().any().items():
        name = header[index].strip() if index < len(header) else ""
        if name:
            names[index] = spellings.get(normalise_name(name), name)
        elif index >= len(header) and has_values:
            line = body[index].first_valid_index()
            raise InputError(f"{path}, line {line}: there are more cells than the header has names.")
        elif index > last_named_index and has_values:
            names[index] = f"column_{index + 1}"
    if duplicates := [
        name for name, count in Counter(map(normalise_name, names.values())).items() if count > 1
    ]:
        raise InputError(f"{path} has two columns named '{duplicates[0]}'.")
    table = body[list(names)].set_axis(list(names.values()), axis="columns")
    if len(names) < 2:
        return table
    first, second = list(names)[:2]
    is_repeated_header = body[first].isin([header[first].strip()]) & body[second].isin(
        [name.strip() for name in header]
    )
    return table[~is_repeated_header]
