import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from candychest_common.tables import csv_writer
from candychest_common.tables.reader import write_table


@given(arrays(st.sampled_from([np.float32, np.float64]), st.integers(1, 20)))
def test_write_csv_round_trips_floats_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "floats.csv"

    csv_writer.write_csv([{"row": np.arange(len(values)), "value": values[::-1]}.items()], path)

    cells = [line.split(",")[1] for line in path.read_text().splitlines()[1:]]
    assert [cell == "" for cell in cells] == np.isnan(values[::-1]).tolist()
    np.testing.assert_array_equal(np.array([cell or "nan" for cell in cells], values.dtype), values[::-1])


def test_write_csv_concatenates_chunks_and_escapes_formulas(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_writer, "ROWS_PER_BATCH", 2)
    chunks = [
        {"=name": np.array(["=1+1", "a,b", None], object), "x": np.array([-1.5, np.nan, 2])},
        {"=name": np.array(["-P1"]), "x": np.array([-3])},
    ]

    csv_writer.write_csv(map(dict.items, chunks), tmp_path / "table.csv")

    assert (tmp_path / "table.csv").read_bytes() == b"'=name,x\n'=1+1,-1.5\n\"a,b\",\n,2.0\n'-P1,-3\n"


@pytest.mark.parametrize("float_format", [None, "%.4f"])
def test_write_table_matches_pandas_for_every_dtype(tmp_path, float_format):
    table = pd.DataFrame(
        {
            "count": pd.array([3, None], "Int64"),
            "known": pd.array([True, None], "boolean"),
            "flag": [True, False],
            "share": np.array([0.1, np.nan], np.float32),
            "ratio": [np.inf, -np.inf],
            "group": pd.Categorical(["Zoë", None]),
            "note": ['said "no"\nand left', None],
            "mixed": [1, np.nan],
        }
    )
    expected = io.StringIO()
    table.to_csv(expected, index=False, float_format=float_format, lineterminator="\n")

    write_table(table, tmp_path / "table.csv", float_format=float_format)

    assert (tmp_path / "table.csv").read_bytes().decode() == expected.getvalue()


def test_write_table_keeps_duplicate_column_names(tmp_path):
    write_table(pd.DataFrame([[1, 2.5]], columns=["score", "score"]), tmp_path / "table.csv")

    assert (tmp_path / "table.csv").read_bytes() == b"score,score\n1,2.5\n"


@given(st.lists(st.text(st.sampled_from('ab ,"\r\n[]null')), min_size=1, max_size=5))
def test_write_csv_round_trips_a_single_text_column(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "text.csv"

    csv_writer.write_csv([{"text": np.array(cells, object)}.items()], path)

    with path.open(newline="") as file:
        assert list(csv.reader(file))[1:] == [[csv_writer.escape_formula(cell)] for cell in cells]
