"""Block-wise reading of a tracker's text file, which can be many gigabytes, and may be gzipped."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from candychest_analysis.gaze.formats.column_buffer import ColumnBuffer
from candychest_analysis.gaze.formats.recording import GazeFile, validate_counts
from candychest_common.errors import InputError
from candychest_common.files import open_decompressed
from candychest_common.normalisation import normalise_name
from candychest_common.progress import show_progress
from candychest_common.tables.reader import TOTAL_ROW_LABELS
from candychest_common.tables.sheets import read_workbook
from candychest_common.tables.suffixes import WORKBOOK_SUFFIXES

BLOCK_BYTES = 4_000_000
HEAD_BYTES = 200_000
HEAD_ROWS = 200
MAX_LINE_BYTES = 1_000_000
MAX_TEXT_BYTES = 30_000_000_000
_DECIMAL_COMMA_PATTERN = re.compile(rb"[\t;]-?[0-9]+,[0-9]+[\t;]")
_QUOTED_CELL_PATTERN = re.compile(rb'"(?<![^\t\n]")(?:[^"\r\n]|""){0,1000}"(?![^\t\r\n])')
MISSING_CELLS = ["", ".", "-", "NA", "N/A", "n/a", "NaN", "nan", "None", "null"]


def read_head(path: Path) -> bytes:
    """Return the start of the content: decompressed if gzipped, and as tab-separated text for a workbook."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _convert_workbook(path, HEAD_ROWS)
    with open_decompressed(path) as (content, _):
        return content.read(HEAD_BYTES)


def decode_head(head: bytes) -> str:
    return _convert_newlines(head.decode(_detect_encoding(head), "replace").encode()).decode()


def create_column_buffer(file: GazeFile) -> ColumnBuffer:
    return ColumnBuffer(file.path.stat().st_size // BLOCK_BYTES + 1)


def read_line_blocks(file: GazeFile) -> Iterator[bytes]:
    """Yield blocks of whole lines in UTF-8. Only the last block may lack a final newline."""
    path = file.path
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        with show_progress("Reading the workbook", None):
            content = _convert_workbook(path, None)
        yield content
        return
    encoding = _detect_encoding(read_head(path))
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    remainder, size_bytes, position = b"", 0, 0
    with (
        open_decompressed(path) as (stream, raw),
        show_progress("Reading gaze", path.stat().st_size) as advance,
    ):
        while data := stream.read(BLOCK_BYTES):
            size_bytes += len(data)
            if encoding == "utf-16" or not data.isascii():
                data = decoder.decode(data).encode()
            data = _convert_newlines(data)
            end = data.rfind(b"\n") + 1
            if size_bytes > MAX_TEXT_BYTES or len(data) - end > MAX_LINE_BYTES:
                raise InputError(
                    f"{path} is past the limit of {MAX_TEXT_BYTES / 1e9:g} GB, or of "
                    f"{MAX_LINE_BYTES / 1e6:g} MB for a line."
                )
            if end:
                yield b"".join([remainder, memoryview(data)[:end]])
                remainder = b""
            remainder += data[end:]
            advance(raw.tell() - position)
            position = raw.tell()
    if remainder:
        yield remainder


def split_cells(
    path: Path,
    block: bytes,
    indices: list[int],
    delimiter: str = "\t",
    *,
    is_quoted: bool = False,
    dtypes: Mapping[int, type[pl.DataType]] | None = None,
    null_cell: str | None = None,
) -> pl.DataFrame:
    """Return a row for each line of `block`, with the columns at `indices` named by index.

    The columns have `dtypes` if all their cells parse as such, which is faster, and are else strings.
    """
    header = delimiter.join(map(str, range(max(indices) + 2))).encode() + b"\n"
    read_cells = partial(
        pl.read_csv,
        header + block,
        columns=sorted(set(indices)),
        separator=delimiter,
        quote_char='"' if is_quoted else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if dtypes:
        with suppress(pl.exceptions.PolarsError):
            return read_cells(
                schema_overrides={str(index): dtype for index, dtype in dtypes.items()},
                null_values=null_cell,
                decimal_comma=delimiter != "," and bool(_DECIMAL_COMMA_PATTERN.search(block, 0, 20_000)),
            )
    try:
        return read_cells(encoding="utf8-lossy")
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} is damaged: its lines cannot be split into cells.") from None


def parse_numbers(path: Path, cells: pl.Series, lines: pl.Series, name: str) -> pl.Series:
    """Return `cells` as floats, with either decimal mark. Raise InputError for a cell that is no number."""
    if cells.dtype.is_float():
        return cells
    for convert in (
        lambda text: text,
        lambda text: text.str.strip_chars().str.replace(",", ".", literal=True),
    ):
        # The first cells show whether the cheaper conversion can succeed.
        head = convert(cells.head(1000))
        if not _find_invalid_cells(head, head.cast(pl.Float64, strict=False)).len():
            text = convert(cells)
            numbers = text.cast(pl.Float64, strict=False)
            if not _find_invalid_cells(text, numbers).len():
                return numbers
    text = convert(cells)
    index = _find_invalid_cells(text, text.cast(pl.Float64, strict=False))[0]
    raise InputError(
        f"{path}, line {lines[index]}: '{cells[index].strip()[:40]}' in column '{name}' is not a number."
    )


class DelimitedFile:
    """A maker's table. Column names are compared in lower case and without white space."""

    def __init__(self, file: GazeFile, head: str, header_index: int) -> None:
        self._file, self._header_index = file, header_index
        header_line = head.split("\n")[header_index].rstrip("\r")
        self._delimiter = max("\t;,", key=header_line.count)
        self._is_quoted = self._delimiter != "\t" or '"' in header_line
        try:
            self._names = next(csv.reader([header_line], delimiter=self._delimiter))
        except csv.Error:
            raise InputError(f"{file.path} has a damaged header.") from None

    def find_columns(self, patterns: Mapping[str, str]) -> dict[str, int]:
        """Return, for each key whose regular expression matches a column's name, the first such column."""
        keys = [normalise_header(name) for name in self._names]
        return {
            role: indices[0]
            for role, pattern in patterns.items()
            if (indices := [index for index, key in enumerate(keys) if re.fullmatch(pattern, key)])
        }

    def get_name(self, index: int) -> str:
        return self._names[index]

    def read_rows(
        self,
        numbers: Mapping[str, int],
        texts: Mapping[str, int],
        is_sample: pl.Expr | None = None,
        *,
        masks: Mapping[tuple[str, ...], pl.Expr],
        event_texts: Collection[str] = (),
    ) -> pl.DataFrame:
        """Return the columns under their keys, and `is_sample`, an expression of the `texts`.

        Each of `masks` sets the numbers that it names to NaN. The columns that these expressions read are not
        returned, except `event_texts`, which are null in samples. Numbers whose key starts with "time" are
        64-bit, and rows without `time` are dropped.
        """
        expressions = [*masks.values(), *([] if is_sample is None else [is_sample])]
        flags = {name for expression in expressions for name in expression.meta.root_names()} - {*event_texts}
        buffer = create_column_buffer(self._file)
        labels: dict[str, list[pl.Series]] = {role: [] for role in texts if role not in flags}
        for cells in self._read_cells(numbers, texts):
            rows = self._parse_cells(cells, numbers, texts, is_sample, event_texts)
            if rows.is_empty():
                continue
            stored = buffer.append(
                {role: rows[role].to_numpy() for role in (*numbers, "is_sample") if role not in flags}
            )
            is_masked = rows.select(mask.alias(str(index)) for index, mask in enumerate(masks.values()))
            for roles, column in zip(masks, is_masked, strict=True):
                indices = column.arg_true().to_numpy()
                for role in stored.keys() & roles:
                    stored[role][indices] = np.nan
            for role, blocks in labels.items():
                blocks.append(_convert_to_categories(rows[role]))
        columns = buffer.pop_columns()
        if not (columns and columns["is_sample"].any()):
            raise InputError(f"{self._file.path} holds no gaze samples.")
        return pl.DataFrame(columns | {role: pl.concat(blocks) for role, blocks in labels.items()})

    def _read_cells(self, numbers: Mapping[str, int], texts: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        """Yield blocks of the rows below the header, with columns named by index, and their `line`."""
        path, indices = self._file.path, [*numbers.values(), *texts.values()]
        dtypes = {index: _get_dtype(role) for role, index in numbers.items() if index not in texts.values()}
        line_count, last_line = 0, b""
        for block in read_line_blocks(self._file):
            if not block.endswith(b"\n") and self._is_truncated(block, last_line):
                self._file.report_damage(f"{path} ends in the middle of a row, which is left out.")
                break
            last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
            start = 0
            while line_count <= self._header_index and start < len(block):
                start, line_count = block.find(b"\n", start) + 1 or len(block), line_count + 1
            body = self._remove_total_row(block[start:])
            # Excel quotes tab-separated cells. Trackers do not, and their messages may hold stray quotes.
            is_quoted = self._is_quoted or (b'"' in body and b'"' not in _QUOTED_CELL_PATTERN.sub(b"", body))
            cells = split_cells(path, body, indices, self._delimiter, is_quoted=is_quoted, dtypes=dtypes)
            cells = cells.with_row_index("line", line_count + 1)
            line_count += len(cells)
            validate_counts(path, sample_count=line_count)
            if not cells[time_column := str(numbers["time"])].dtype.is_float():
                # Concatenated exports repeat the header.
                cells = cells.filter(
                    pl.col(time_column).str.strip_chars("\ufeff") != self._names[numbers["time"]]
                )
            yield cells

    def _parse_cells(
        self,
        cells: pl.DataFrame,
        numbers: Mapping[str, int],
        texts: Mapping[str, int],
        is_sample: pl.Expr | None,
        event_texts: Collection[str],
    ) -> pl.DataFrame:
        columns = {role: cells[str(index)] for role, index in texts.items()}
        if is_sample is None:
            columns["is_sample"] = pl.Series(np.ones(len(cells), bool))
        else:
            columns["is_sample"] = pl.DataFrame(columns).select(is_sample.fill_null(value=False)).to_series()
        event_rows = (~columns["is_sample"]).arg_true()
        for role in columns.keys() & event_texts:
            events = _normalise_labels(columns[role][event_rows])
            columns[role] = events.clear(len(cells)).scatter(event_rows, events)
        for role, index in numbers.items():
            column = cells[str(index)]
            if len(event_rows) and not role.startswith("time") and not column.dtype.is_float():
                column = column.clone().scatter(event_rows, None)
            values = parse_numbers(self._file.path, column, cells["line"], self._names[index])
            columns[role] = values.cast(_get_dtype(role))
        rows = pl.DataFrame(columns)
        is_timed = rows["time"].is_finite()
        if is_timed.all(ignore_nulls=False):
            return rows
        has_gaze = pl.any_horizontal(pl.col("^.*x_px$").is_not_null()) & pl.col("is_sample")
        if rows.select((has_gaze & ~is_timed.fill_null(value=False)).any()).item():
            self._file.add_warning(f"{self._file.path}: rows with gaze but without a time are left out.")
        return rows.filter(is_timed)

    def _remove_total_row(self, block: bytes) -> bytes:
        """Return `block` without its last line, if that is a spreadsheet's row of totals."""
        start = block.rfind(b"\n", 0, -1) + 1
        first_cell = block[start:].partition(self._delimiter.encode())[0]
        label = normalise_name(first_cell.decode(errors="replace").strip('":'))
        if label not in TOTAL_ROW_LABELS or block.count(b"\n" + first_cell) > 1:
            return block
        self._file.add_warning(f"{self._file.path}: the last row is taken for totals, and left out.")
        return block[:start]

    def _is_truncated(self, line: bytes, previous_line: bytes) -> bool:
        return line.count(self._delimiter.encode()) < previous_line.count(self._delimiter.encode())


def normalise_header(text: str) -> str:
    return re.sub(r'[ "\r]', "", unicodedata.normalize("NFKC", text)).lower()


def match_keywords(column: str, *keywords: str) -> pl.Expr:
    """Return whether each cell is one of `keywords`, in any case and spacing, and with 4.0 as 4."""
    expected = set(map(normalise_header, keywords))

    def match_cells(cells: pl.Series) -> pl.Series:
        values = (cells.head(1) if _is_constant(cells) else cells.rle().struct["value"]).unique().drop_nulls()
        matches = [text for text in values if re.sub("[.,]0*$", "", normalise_header(text)) in expected]
        return (
            cells.eq_missing(matches[0]) if len(matches) == 1 else cells.is_in(matches).fill_null(value=False)
        )

    return pl.col(column).map_batches(match_cells, pl.Boolean)


def _convert_workbook(path: Path, max_rows: int | None) -> bytes:
    cells = read_workbook(path, (), header_search_rows=HEAD_ROWS, max_rows=max_rows).fillna("")
    rows = pl.DataFrame({str(name): column.tolist() for name, column in cells.items()})
    rows = rows.select(pl.all().cast(pl.String).str.replace_all("[\t\r\n]", " "))
    return rows.write_csv(include_header=False, separator="\t", quote_style="never").encode()


def _get_dtype(role: str) -> type[pl.DataType]:
    return pl.Float64 if role.startswith("time") else pl.Float32


def _is_constant(cells: pl.Series) -> bool:
    return cells.null_count() == len(cells) or cells.eq_missing(cells[0]).all()


def _convert_to_categories(cells: pl.Series) -> pl.Series:
    """Labels repeat, so each run of equal cells is normalised and hashed only once."""
    if cells.dtype == pl.Categorical:
        return cells
    if _is_constant(cells):
        return _normalise_labels(cells.head(1)).new_from_index(0, len(cells))
    runs = cells.rle().struct
    run_indices = np.arange(len(lengths := runs["len"].to_numpy()), dtype=np.uint32).repeat(lengths)
    return _normalise_labels(runs["value"]).gather(run_indices)


def _normalise_labels(cells: pl.Series) -> pl.Series:
    if cells.null_count() == len(cells):
        return cells.cast(pl.Categorical)
    label = pl.first().str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True).str.strip_chars()
    return cells.to_frame().select(label.cast(pl.Categorical)).to_series()


def _find_invalid_cells(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    if numbers.null_count() == cells.null_count():
        return pl.Series([], dtype=pl.UInt32)
    indices = (numbers.is_null() & cells.is_not_null()).arg_true()
    return indices.filter(~cells.gather(indices).is_in(MISSING_CELLS))


def _detect_encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _convert_newlines(data: bytes) -> bytes:
    """Convert the line endings of classic Mac OS. The parsers accept LF and CRLF."""
    return data if b"\n" in data or data == b"\r" else data.replace(b"\r", b"\n")
