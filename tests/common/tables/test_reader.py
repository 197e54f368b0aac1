import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from candychest_common.errors import InputError
from candychest_common.tables.reader import parse_float_column, read_table, write_table
from candychest_common.tables.source import get_table_source

EXPECTED = {"id": ["007", "Zoë"], "size": [1234.5, -0.25]}


def write_and_read_table(tmp_path, content, encoding="utf-8", **options):
    (tmp_path / "table.csv").write_bytes(content.encode(encoding))
    return read_table(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,size\n007,1234.5\nZoë,-0.25\n", "utf-8-sig"),
        ("id;size\r\n007;1.234,5\r\nZoë;-0,25\r\n", "cp1252"),
        ("id\tsize\r007\t1234.5\rZoë\t-0.25", "utf-16"),
        ('Our study,\n\n ID , Size\n007,"1,234.5"\n,\nZoë , −0.25\n\n', "utf-8"),
        ("sep=;\nid;size\n007;1 234,5\nZoë;-0,25\n", "utf-8"),
        ("id,size\n007,1234.5\nid,size\nZoë,-0.25\n", "utf-8"),
        ("id,size,\n007,1234.5,\nZoë,-0.25,\nTotal,1234.25,\n", "utf-8"),
        ("id,size\n007,1234.5\nZoë,-0.25\nMean:,617\nSD,873\nMax,1234.5\n", "utf-8"),
        ("\ufeffid,size\n007,1234.5\n\ufeffid,size\nZoë,-0.25\n", "utf-8"),
    ],
    ids=[
        *("bom", "german", "unicode text", "titled", "sep line", "two files joined", "totals", "statistics"),
        "concatenated with byte-order marks",
    ],
)
def test_read_table_parses_all_csv_dialects_alike(tmp_path, text, encoding):
    assert (
        write_and_read_table(
            tmp_path, text, encoding, required_columns=["size"], text_columns=["id"]
        ).to_dict("list")
        == EXPECTED
    )


@pytest.mark.parametrize("required_columns", [[], ["size"]])
def test_read_table_skips_leading_notes_sheet(tmp_path, required_columns):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"Notes": ["typed in May"]}).to_excel(workbook, sheet_name="notes", index=False)
        pd.DataFrame(EXPECTED).to_excel(workbook, sheet_name="data", index=False)

    assert (
        read_table(tmp_path / "book.xlsx", required_columns=required_columns, text_columns=["id"]).to_dict(
            "list"
        )
        == EXPECTED
    )


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = len(sheets) - 1
    workbook.save(path)
    return path


def test_read_table_skips_hidden_sheet_and_refuses_similar_sheets(tmp_path):
    sheets = {name: [["id", "size"], [name, 1]] for name in ("hidden", "ASD", "typical")}

    with pytest.raises(InputError, match="same columns in the sheets ASD, typical;"):
        read_table(write_workbook(tmp_path / "book.xlsx", **sheets))
    del sheets["typical"]
    assert read_table(write_workbook(tmp_path / "book.xlsx", **sheets))["id"].tolist() == ["ASD"]


def test_read_table_keeps_numeric_workbook_cells_beside_decimal_comma_text(tmp_path):
    workbook = write_workbook(
        tmp_path / "book.xlsx", data=[["time_s", "share"], [1.234, "0,5"], [2.345, "#DIV/0!"]]
    )

    assert read_table(workbook).fillna(-1).to_dict("list") == {"time_s": [1.234, 2.345], "share": [0.5, -1]}


def test_read_table_rejects_workbook_over_cell_limit(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD9999"] = "id", "stray"
    workbook.save(tmp_path / "book.xlsx")

    with pytest.raises(InputError, match=r"by row 9,999.*limit of 20,000,000 cells"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("name", "message"), [("a.ods", "save it as .xlsx"), ("a.xlsx", "password"), ("a.zsav", "password")]
)
def test_read_table_names_remedy_for_unreadable_file(tmp_path, name, message):
    (tmp_path / name).write_bytes(bytes(range(256)))

    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


@pytest.mark.parametrize("text", ["scale,size\ntotal,1\nsocial,2\ntotal,3", "id,size\nAnn,1\nBo,2\nMax,3"])
def test_read_table_keeps_data_row_with_summary_label(tmp_path, text):
    assert write_and_read_table(tmp_path, text)["size"].tolist() == [1, 2, 3]


def test_read_table_applies_spss_value_labels(tmp_path):
    table, labels = pd.DataFrame(EXPECTED | {"group": [1, 2]}), {"group": {1: "ASD", 2: "TD"}}
    pyreadstat.write_sav(table, str(tmp_path / "data.sav"), variable_value_labels=labels)

    assert read_table(tmp_path / "data.sav", text_columns=["id"]).to_dict("list") == EXPECTED | {
        "group": ["ASD", "TD"]
    }


def test_read_table_infers_decimal_mark_from_other_columns(tmp_path):
    table = write_and_read_table(tmp_path, "share\tcount\tsize\n0,5\t1.234\t1,234\n")

    assert table.iloc[0].tolist() == [0.5, 1234, 1.234]


def test_read_table_allows_duplicate_ignored_columns(tmp_path):
    table = write_and_read_table(
        tmp_path, "x_0, frame, X_0, success\n1, 2, 3, 4\n", ignore_pattern=r"[xX]_\d+"
    )

    assert table.to_dict("list") == {"frame": [2], "success": [4]}


def test_read_table_keeps_row_whose_first_cell_equals_header(tmp_path):
    assert write_and_read_table(tmp_path, "picture,size\npicture,1\nclip,2\n")["size"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,size\n", "no rows"),
        ("id,size,Size\na,1,2\n", "two columns named 'size'"),
        ("id,size\na,1\nb,2,3\nc,4\n", "line 3: there are more cells"),
        ('id,size\na,"1,234"\n', "decimals or thousands"),
        ("id,size\na,1\nb,about 2\n", "line 3: 'about 2' in column 'size' is not a number"),
        ("id,size\na,1\nb,\uff12\n", "line 3: .* is not a number"),
        pytest.param("a," * 5001 + "\n1", "limit of 5,000 columns", id="wide"),
        pytest.param("id,size" + "," * 20_000 + "\n1,2", "limit of 5,000 columns", id="wide and blank"),
        pytest.param("a," * 5000 + "\n1" * 3000, "omit more than the limit", id="short rows"),
    ],
)
def test_read_table_rejects_invalid_table_with_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_float_column(write_and_read_table(tmp_path, text), "size")


@given(
    st.lists(
        st.tuples(st.from_regex(r'[=@+a][a-z ,;"\t]{0,6}z', fullmatch=True), st.integers(-99, 99)), min_size=1
    )
)
def test_write_table_round_trips(tmp_path_factory, rows):
    path, table = (
        tmp_path_factory.getbasetemp() / "written.csv",
        pd.DataFrame(rows, columns=["note", "count"]),
    )

    write_table(table, path)

    assert read_table(path).to_dict("list") == table.to_dict("list")


@given(st.text('ab1.,;"\n\t -', max_size=40))
def test_read_table_returns_table_or_raises_input_error(tmp_path_factory, text):
    try:
        table = write_and_read_table(tmp_path_factory.getbasetemp(), text)
    except InputError:
        return
    assert table.columns.is_unique
    assert not table.empty


@pytest.mark.parametrize("columns", [["Size", "absent"], lambda name: name == "size"])
@pytest.mark.parametrize(
    "text",
    [
        "id,note,age,size\n007,a,1,1234.5\nZoë,b,2,-0.25\n",
        "Title\n\nid,note,age,size\n007,a,1,1234.5\nid,note,age,size\nZoë,b,2,-0.25\nTotal,,,1\n",
        "id;note;age;size\n007;a;0,5;1.234,5\nZoë;b;2;-0,25\n",
        'id,note,age,size\n007,"a,b",1,1234.5\n\nZoë,b,2,-0.25\n',
    ],
)
def test_read_table_returns_selected_and_required_columns(tmp_path, text, columns):
    table = write_and_read_table(
        tmp_path, text, columns=columns, required_columns=["id"], text_columns=["id"]
    )

    assert table.to_dict("list") == EXPECTED
    assert get_table_source(table["size"]) == str(tmp_path / "table.csv")


@given(st.text('ab1.,"\n -', max_size=30), st.sampled_from(["a,b,c", "a,b,c\n", "Title\n\na,b,c\n1,2,3\n"]))
def test_read_table_with_all_columns_selected_matches_plain_read(tmp_path_factory, body, head):
    def read_or_none(**options):
        try:
            return write_and_read_table(tmp_path_factory.getbasetemp(), head + body, **options).to_csv()
        except InputError:
            return None

    if (expected := read_or_none()) is not None:
        assert read_or_none(columns=lambda _: True) == expected


def test_read_table_rejects_uneven_rows_when_selecting_columns(tmp_path):
    with pytest.raises(InputError, match="uneven rows"):
        write_and_read_table(tmp_path, "id,note,size\n" + "a,b,1\n" * 300 + "a,b,2,1\n", columns=["size"])


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_read_table_applies_extra_na_values_outside_text_columns(tmp_path, name):
    table, path = pd.DataFrame({"id": ["a", "FAILED"], "size": [1.5, "FAILED"]}), tmp_path / name
    (table.to_csv if path.suffix == ".csv" else table.to_excel)(path, index=False)

    table = read_table(path, text_columns=["id"], extra_na_values=["FAILED"])

    assert table.fillna(-1).to_dict("list") == {"id": ["a", "FAILED"], "size": [1.5, -1]}


def test_read_table_infers_one_dtype_for_selected_column_of_large_file(tmp_path):
    text = "a,b,code" + "".join(f",x{index}" for index in range(100)) + "\n"
    text += "".join(f"1,2,{code}{',' * 100}\n" for code in ["007"] * 20_000 + ["none"])

    assert write_and_read_table(tmp_path, text, columns=["code"])["code"].unique().tolist() == ["007", "none"]
