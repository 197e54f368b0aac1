"""The cells of an Excel workbook or an SPSS file as strings, from which `read_table` builds a table."""

import warnings
import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

MAX_UNCOMPRESSED_BYTES = 200_000_000
MAX_CELLS = 20_000_000  # including empty cells, since a tiny file can address any cell
_EXCEL_ERROR_VALUES = {
    "#NULL!",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#N/A",
    "#SPILL!",
    "#CALC!",
}
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
    OSError,
)


def read_workbook(
    path: Path, required_columns: Sequence[str], *, header_search_rows: int, max_rows: int | None = None
) -> pd.DataFrame:
    """Return the cells of the best sheet, the first among equals, or only its first `max_rows` rows.

    In order of priority, it has `required_columns` in its top rows, has several rows and columns, is not
    empty, and is visible.
    """
    import openpyxl

    try:
        # openpyxl warns about each feature that it cannot write back, such as drop-down lists.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_UNCOMPRESSED_BYTES / 1e6:g} MB; "
                    "save it as CSV."
                )
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
            top_rows_by_sheet = {sheet: _read_sheet_rows(sheet, path, header_search_rows) for sheet in sheets}
            selected = max(
                sheets,
                key=lambda sheet: (
                    *_score_sheet(top_rows_by_sheet[sheet], required_columns),
                    _is_visible(sheet),
                ),
            )
            rows = _read_sheet_rows(selected, path, max_rows)
    except _CORRUPTION_ERRORS:
        raise InputError(f"{path} is not an Excel workbook, is damaged, or has a password.") from None
    if similar_sheets := [
        sheet.title
        for sheet, top_rows in top_rows_by_sheet.items()
        if rows
        and max_rows is None
        and sheet is not selected
        and _is_visible(sheet)
        and _find_widest_row(top_rows) == _find_widest_row(top_rows_by_sheet[selected])
    ]:
        raise InputError(
            f"{path} has the same columns in the sheets {format_list([selected.title, *similar_sheets])}; "
            "put all rows into one sheet, or hide the sheets that are not to be read."
        )
    width = max(map(len, rows), default=0)
    return pd.DataFrame([[*row, *[None] * (width - len(row))] for row in rows], dtype=object)


def read_spss(path: Path) -> pd.DataFrame:
    """Return a row of variable names, then the values. Value labels replace values; missing is ""."""
    import pyreadstat

    try:
        _, metadata = pyreadstat.read_sav(str(path), metadataonly=True)
        if (metadata.number_rows or 0) * len(metadata.column_names) > MAX_CELLS:
            raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells; save it as CSV.")
        values, _ = pyreadstat.read_sav(str(path), apply_value_formats=True, formats_as_category=False)
    except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError:
        raise InputError(f"{path} is not an SPSS data file, is damaged, or has a password.") from None
    rows = values.astype(object).where(values.notna(), None).to_numpy().tolist()
    return pd.DataFrame(
        [list(values.columns), *([_format_cell(cell) for cell in row] for row in rows)], dtype=object
    )


def _read_sheet_rows(sheet: ReadOnlyWorksheet, path: Path, max_rows: int | None = None) -> list[list[str]]:
    """Return the rows of `sheet`, without trailing empty cells and trailing empty rows."""
    sheet.reset_dimensions()  # the declared dimensions are often wrong
    rows: list[list[str]] = []
    width = cell_count = 0
    for row_index, cells in enumerate(islice(sheet.values, max_rows)):
        cell_count += len(cells) or 5  # an empty row takes about as long as 5 cells
        if cells.count(None) < len(cells):
            last_index = max(column_index for column_index, cell in enumerate(cells) if cell is not None)
            rows += [[]] * (row_index - len(rows))
            rows.append([_format_cell(cell) for cell in cells[: last_index + 1]])
            width = max(width, last_index + 1)
        if max(cell_count, width * len(rows)) > MAX_CELLS:
            raise InputError(
                f"{path}: by row {row_index + 1:,}, the sheet '{sheet.title}' spans more than the limit of "
                f"{MAX_CELLS:,} cells; copy the table alone to a new workbook."
            )
    return rows


def _format_cell(cell: object) -> str:
    if cell is None or cell in _EXCEL_ERROR_VALUES:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _score_sheet(top_rows: list[list[str]], required_columns: Sequence[str]) -> tuple[bool, bool, bool]:
    names = {normalise_name(cell) for row in top_rows for cell in row}
    return (
        names.issuperset(map(normalise_name, required_columns)),
        len(top_rows) > 1 and len(_find_widest_row(top_rows)) > 1,
        bool(top_rows),
    )


def _find_widest_row(top_rows: list[list[str]]) -> list[str]:
    """Return the normalised cells of the row with the most non-empty cells, presumably the header."""
    return max(([normalise_name(cell) for cell in row if cell] for row in top_rows), key=len, default=[])


def _is_visible(sheet: ReadOnlyWorksheet) -> bool:
    return bool(sheet.sheet_state == "visible")
