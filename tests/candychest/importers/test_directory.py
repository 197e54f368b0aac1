import pickle

import pytest

import candychest

ASC = "\n".join(
    [
        "** CONVERTED FROM a.edf",
        "MSG\t999 GAZE_COORDS 0 0 1919 1079",
        "START\t1000 \tLEFT\tSAMPLES",
        "SAMPLES\tGAZE\tLEFT\tRATE\t100.00",
        *(f"{1000 + 10 * index}\t 400.5\t 300.5\t 900.0\t..." for index in range(30)),
        "END\t1300\n",
    ]
)


@pytest.fixture
def import_directory(tmp_path):
    """Write `files`, import their directory, and return the (ID, visit) pairs and the result."""

    def run(files, **options):
        for name, content in files.items():
            (tmp_path / "raw" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "raw" / name).write_bytes(content.encode() if isinstance(content, str) else content)
        result = candychest.import_session(tmp_path / "raw", tmp_path / "sessions", workers=1, **options)
        return [(entry["participant"], entry["visit"]) for entry in result["sessions"]], result

    return run


def test_each_gaze_file_becomes_a_session_and_a_damaged_one_stops_no_other(import_directory):
    files = {"2019/s01.asc": ASC, "2019/s01.edf": b"SR_RESEARCH", "s 02.ASC": ASC, "s03.asc": ""}
    files |= {"s01.csv": "id,age\ns01,50\n", "s01.psydat": pickle.dumps([1])}

    visits, result = import_directory(files, allow_sharing=True)

    assert visits == [("s01", 1), ("s_02", 1)]
    assert [entry["streams"]["gaze"]["samples"] for entry in result["sessions"]] == [30, 30]
    assert all(entry["consent"]["sharing"] for entry in result["sessions"])
    assert [entry["source"].rpartition(".")[2] for entry in result["skipped"]] == ["edf", "csv", "psydat"]
    assert [entry["source"][-7:] for entry in result["failed"]] == ["s03.asc"]


def test_files_with_one_name_are_not_merged_into_one_participant(import_directory):
    files = {"2019/s01.asc": ASC, "2020/s01.asc": ASC}

    visits, result = import_directory(files)

    assert (visits, len(result["failed"])) == ([], 2)
    assert "tell them apart with `name_pattern`" in result["failed"][0]["error"]
    assert import_directory(files, name_pattern="{participant}/{participant}")[0] == [
        ("2019_s01", 1),
        ("2020_s01", 1),
    ]


def test_edf_and_asc_files_of_different_dates_are_different_recordings(import_directory):
    asc = f"** DATE: Wed Jul  5 13:13:12 2023\n{ASC}"

    _, result = import_directory({"a.asc": asc, "a.edf": "SR_RESEARCH\nDATE: Fri Mar 14 14:03:21 2014\n"})

    assert ["tell them apart" in entry["error"] for entry in result["failed"]] == [True, True]


def test_name_pattern_gives_id_and_visit(import_directory):
    files = dict.fromkeys(["K_1_v1_a.asc", "K_1_V02_b.asc", "pilot.asc"], ASC)

    visits, result = import_directory(files, name_pattern="{participant}_v{visit}_*.asc")

    assert sorted(visits) == [("K_1", 1), ("K_1", 2)]
    assert result["skipped"][0]["reason"] == "Its name does not match `name_pattern`."


def test_a_second_import_adds_only_new_files_and_no_withdrawn_participant(import_directory, tmp_path):
    import_directory({"a.asc": ASC, "b_1.asc": ASC})
    candychest.withdraw("b_1", tmp_path / "sessions", yes=True)

    visits, result = import_directory({"c.asc": ASC})

    assert visits == [("c", 1)]
    assert [entry["reason"] for entry in result["skipped"]] == [
        "`out` already holds that visit of that participant.",
        "b_1 has a receipt of withdrawal.",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"participant": "P", "sex": "male"}, "leave out `participant`, `sex`"),
        ({"name_pattern": "{id}"}, "must hold {participant}"),
        ({"name_pattern": "x{participant}"}, "holds no gaze file whose name matches"),
    ],
)
def test_invalid_options_are_refused(import_directory, options, message):
    with pytest.raises(candychest.InputError, match=message):
        import_directory({"a.asc": ASC}, **options)


def test_visit_suffix_is_not_part_of_the_id(import_directory):
    visits, _ = import_directory(dict.fromkeys(["a_v1.asc", "a visit 2.asc", "b_v2_c.asc", "dev2.asc"], ASC))

    assert sorted(visits) == [("a", 1), ("a", 2), ("b_v2_c", 1), ("dev2", 1)]


def test_labels_give_id_age_and_sex(import_directory, tmp_path):
    (tmp_path / "ids.csv").write_text("Child ID,Age (months),Sex\nP1,40,F\nP10,,2\n7,50,m\n")
    names = ["p1 (copy).asc", "P1_v2_final.asc", "P10-Zoë.asc", "007_redo.asc", "P11.asc", "P01.asc"]

    _, result = import_directory(dict.fromkeys(names, ASC), labels=tmp_path / "ids.csv")

    assert {
        (entry["participant"], entry["visit"], entry["age_months"], entry["sex"])
        for entry in result["sessions"]
    } == {("P1", 1, 40, "female"), ("P1", 2, None, "female"), ("P10", 1, None, None), ("007", 1, 50, "male")}
    assert ["No ID in `labels`" in entry["error"] for entry in result["failed"]] == [True, True]
