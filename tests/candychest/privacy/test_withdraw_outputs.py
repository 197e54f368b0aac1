import json
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pandas as pd
import pyreadstat
import pytest

import candychest
from candychest import InputError
from candychest_recordings.outputs.record import RECORD_NAME
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.outputs.transaction import OutputTransaction


@pytest.fixture
def study(tools, tmp_path, assert_no_trace):
    """The sessions directory of a study, and the session of QX01. The other child is P02."""
    directory = tmp_path / "study" / "sessions"
    tools.import_session(directory, "P02")
    return directory, tools.import_session(directory, "QX01")


def read_receipt(result):
    return Path(result["receipt"]).read_text(encoding="utf-8")


def withdraw_completely(directory, **options):
    result = candychest.withdraw("QX01", directory, yes=True, **options)
    assert result["complete"], read_receipt(result)
    assert all(text in read_receipt(result) for text in ("Carried out", "Backups", "originals of imported"))
    return result


@pytest.mark.parametrize("export_format", ["csv", "bids", "xdf", "facereader", "video"])
def test_export_becomes_what_it_would_be_without_the_child(
    tools, study, tmp_path, assert_no_trace, export_format
):
    directory, session = study
    out = tmp_path / "out"
    candychest.export(directory, format=export_format, out=out)
    candychest.export(directory, format=export_format, out=out, overwrite=True)

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")
    corrected = tools.read_files(out)
    shutil.rmtree(out)
    candychest.export(directory, format=export_format, out=out)
    assert corrected == tools.read_files(out)


def test_spss_export_keeps_the_other_rows_and_its_labels(study, tmp_path, assert_no_trace):
    directory, session = study
    candychest.export(directory, format="spss", out=tmp_path / "out")
    before, metadata_before = pyreadstat.read_sav(str(tmp_path / "out" / "features.sav"))

    withdraw_completely(directory)

    after, metadata = pyreadstat.read_sav(str(tmp_path / "out" / "features.sav"))
    pd.testing.assert_frame_equal(after, before[:1])
    for field in ("column_labels", "variable_value_labels", "variable_measure", "file_label"):
        assert getattr(metadata, field) == getattr(metadata_before, field)
    assert_no_trace(session, "QX01")


def test_files_that_a_later_export_did_not_replace_are_erased(study, tmp_path, assert_no_trace):
    directory, session = study
    for export_format in ("video", "csv", "bids"):
        candychest.export(directory, format=export_format, out=tmp_path / "out")
        candychest.export(
            directory / "P02_visit1.h5", format=export_format, out=tmp_path / "out", overwrite=True
        )

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")


def test_cohort_table_loses_the_row_and_can_be_made_again(tools, study, assert_no_trace):
    directory, session = study
    tools.import_session(directory, "P03")
    table_path = candychest.analyse(directory, workers=1)["table"]

    assert withdraw_completely(directory)["rows_removed"] == [table_path]
    assert_no_trace(session, "QX01")
    assert candychest.withdraw("P03", directory, yes=True)["complete"]

    assert pd.read_csv(table_path)["participant"].tolist() == ["P02"]
    assert len(candychest.analyse(directory, workers=1)["sessions"]) == 1


def test_face_tables_replays_and_what_was_made_from_exports_are_erased(study, tmp_path, assert_no_trace):
    directory, session = study
    out = tmp_path / "out"
    candychest.faces(session.path, out / "one.csv")
    candychest.faces(directory, out / "all.csv")
    candychest.replay(session.path, export=out / "replay.mp4")
    candychest.export(session.path, format="csv", out=out / "csv")
    screen = {"screen_px": "1920x1080", "screen_mm": "531x299", "distance_mm": 650}
    candychest.gaze(out / "csv" / "samples" / "QX01_visit1_gaze.csv", out=out / "events.csv", **screen)

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")
    assert {path.name for path in out.iterdir()} == {"all.csv", "all.csv.json", "csv"}
    assert len(pd.read_csv(out / "all.csv")) == 3


def test_staging_directory_of_a_killed_export_is_erased(tools, study, tmp_path, assert_no_trace):
    directory, session = study
    code = (
        "import os, sys, candychest\n"
        "from candychest_analysis.export.exporter import Exporter\n"
        "Exporter.write_shared_files = lambda self: os._exit(9)\n"
        "candychest.export(sys.argv[1], format='video', out=sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", code, directory, tmp_path / "out"]).returncode == 9
    assert tools.find_traces([tmp_path / "out"], session.canaries)

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")


@pytest.mark.parametrize("is_moved", [False, True])
def test_outputs_made_while_the_sessions_were_read_only_are_erased(
    tools, study, tmp_path, monkeypatch, assert_no_trace, is_moved
):
    directory, session = study
    before, check_access = tools.read_files(directory), os.access
    with monkeypatch.context() as patch:  # permissions do not bind an administrator
        patch.setattr(
            os,
            "access",
            lambda path, mode: (
                check_access(path, mode) and not (mode & os.W_OK and Path(path).is_relative_to(directory))
            ),
        )
        candychest.analyse(directory, out=directory.parent / "reports", workers=1)
        candychest.export(directory, format="video", out=directory.parent / "export")
    assert tools.read_files(directory) == before
    if is_moved:
        directory = directory.parent.rename(tmp_path / "renamed") / "sessions"

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")
    assert (directory.parent / "reports" / "P02_visit1.report.html").exists()


def test_outputs_are_found_after_the_study_was_moved_to_another_computer(study, tmp_path, assert_no_trace):
    directory, session = study
    candychest.export(directory, format="video", out=directory.parent / "inside")
    candychest.export(directory, format="xdf", out=tmp_path / "outside")
    candychest.export(directory, format="csv", out=directory / "tables")
    (directory / "tables").rename(directory / "renamed tables")
    (tmp_path / "archive").mkdir()
    directory = directory.parent.rename(tmp_path / "archive" / "2026") / "sessions"
    shutil.rmtree(tmp_path / "state")

    withdraw_completely(directory)

    assert_no_trace(session, "QX01")


@pytest.mark.parametrize("with_out", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        "candychest_analysis.face.session_cache.infer_extended_video",
        "candychest_analysis.features.extraction.apply_data_thresholds",
        "candychest_analysis.report.participant.write_participant_report",
        "candychest.api.analyse.warn_of_near_matches",
        "candychest.api.analyse.write_cohort_report",
    ],
)
def test_running_analysis_writes_nothing_after_the_withdrawal(
    study, tmp_path, monkeypatch, assert_no_trace, step, with_out
):
    directory, session = study
    original, calls = pkgutil.resolve_name(step), []

    def withdraw_then_continue(*arguments, **options):
        calls.append(step)
        if len(calls) == (1 if ".api." in step else 2):  # P02 is analysed first
            withdraw_completely(directory)
        return original(*arguments, **options)

    monkeypatch.setattr(step, withdraw_then_continue)
    if ".api." in step:
        with pytest.raises(InputError, match="withdrawn"):
            candychest.analyse(directory, workers=1, out=tmp_path / "out" if with_out else None)
    else:
        result = candychest.analyse(directory, workers=1, out=tmp_path / "out" if with_out else None)
        assert [entry["participant"] for entry in result["sessions"]] == ["P02"]

    assert not session.path.exists()
    assert_no_trace(session, "QX01")


def test_edited_and_absent_outputs_are_listed_until_they_are_dealt_with(study, tmp_path, assert_no_trace):
    directory, session = study
    candychest.export(directory, format="csv", out=tmp_path / "out")
    candychest.export(directory, format="video", out=tmp_path / "drive")
    table_path = tmp_path / "out" / "features.csv"
    edited = table_path.read_text(encoding="utf-8") + "my own row\n"
    table_path.write_text(edited, encoding="utf-8")
    (tmp_path / "drive").rename(tmp_path / "unplugged")

    result = candychest.withdraw("QX01", directory, yes=True)

    assert [(Path(copy["path"]).name, copy["reason"]) for copy in result["copies"]] == [
        ("QX01_visit1_face.mp4", "absent"),
        ("features.csv", "edited"),
    ]
    assert not result["complete"]
    assert "Carried out" not in read_receipt(result)
    assert table_path.read_text(encoding="utf-8") == edited

    (tmp_path / "unplugged").rename(tmp_path / "drive")
    assert not candychest.withdraw("QX01", directory, yes=True)["complete"]
    table_path.write_text(
        "".join(line for line in edited.splitlines(True) if "QX01" not in line), encoding="utf-8"
    )
    withdraw_completely(directory)
    assert_no_trace(session, "QX01")
    assert {path.suffix for path in (directory / "withdrawals").iterdir() if path.suffix != ".lock"} == {
        ".txt"
    }


def test_deleted_export_directory_needs_confirmation(study, tmp_path):
    directory, _ = study
    candychest.export(directory, format="xdf", out=tmp_path / "out")
    shutil.rmtree(tmp_path / "out")

    assert not candychest.withdraw("QX01", directory, yes=True)["complete"]
    withdraw_completely(directory, confirm_deleted=True)


def test_preview_lists_what_the_withdrawal_then_does_and_changes_nothing(tools, study, tmp_path):
    directory, _ = study
    candychest.export(directory, format="csv", out=tmp_path / "out")
    before = tools.read_files(tmp_path)

    preview = candychest.withdraw("QX01", directory, dry_run=True)

    assert tools.read_files(tmp_path) == before
    result = withdraw_completely(directory)
    assert preview["erased"] == result["erased"] != []
    assert preview["rows_removed"] == result["rows_removed"] != []


def test_video_only_erases_the_outputs_that_show_the_face(tools, study, tmp_path):
    directory, session = study
    candychest.amend(session.path, allow_video=True, age_months=51)
    for export_format in ("video", "csv"):
        candychest.export(directory, format=export_format, out=tmp_path / "out")

    withdraw_completely(directory, video_only=True)

    assert tools.find_traces([tmp_path], session.canaries[1:2]) == set()
    assert candychest.info(session.path)["consent"]["video"] is False
    assert (tmp_path / "out" / "samples" / "QX01_visit1_gaze.csv").exists()
    withdraw_completely(directory)
    assert not (tmp_path / "out" / "samples" / "QX01_visit1_gaze.csv").exists()


def test_export_under_a_mistyped_id_belongs_to_the_amended_child(tools, study, tmp_path):
    directory, session = study
    mistyped = tools.import_session(directory, "QX01")
    candychest.export(directory, format="csv", out=tmp_path / "out")
    candychest.amend(mistyped.path, participant="P03")

    withdraw_completely(directory)

    assert pd.read_csv(tmp_path / "out" / "features.csv")["session"].tolist() == [
        "P02_visit1",
        "QX01_visit1_2",
    ]
    assert not tools.find_traces([tmp_path], session.canaries)
    assert candychest.withdraw("P03", directory, yes=True)["complete"]
    assert not tools.find_traces([tmp_path], mistyped.canaries)


def test_another_studys_child_with_the_same_id_is_untouched(tools, study, tmp_path, monkeypatch):
    other = tools.import_session(tmp_path / "other study", "QX01")
    with monkeypatch.context() as patch:  # its record is then the user's, which both studies share
        patch.setattr(os, "access", lambda path, mode: Path(path) != other.path.parent)
        candychest.export(other.path, format="xdf", out=tmp_path / "other export")

    withdraw_completely(study[0])

    assert (tmp_path / "other export" / "QX01_visit1.xdf").exists()


def test_untrusted_record_erases_no_file_of_the_user(study, tmp_path):
    directory, session = study
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "text.txt").write_text("mine")
    base = {
        "origin": str(directory),
        "kind": "x",
        "format_version": 1,
        "sources": [{"session_id": session.session_id}],
    }
    entries = [
        base | {"path": str(tmp_path / "thesis" / name), "content": content, "sha256": sha256}
        for name in ("", "text.txt")
        for content in ("erasable", "rows", "staging", "results", "unknown")
        for sha256 in (None, "0" * 64, 5)
    ]
    (directory / RECORD_NAME).write_text("\n".join(map(json.dumps, [*entries, [], 7, {"path": 1}])))

    candychest.withdraw("QX01", directory, yes=True)

    assert (tmp_path / "thesis" / "text.txt").read_text() == "mine"


def test_unrecorded_file_that_is_named_after_the_child_is_listed(study):
    directory, _ = study
    leftover = directory / "export" / ".export-abcd" / "QX01_visit1_face.mp4"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(b"video")

    result = candychest.withdraw("QX01", directory, yes=True)

    assert (result["complete"], [copy["path"] for copy in result["copies"]]) == (False, [str(leftover)])
    assert leftover.exists()


def test_features_follow_a_session_that_is_replaced_by_its_backup(study):
    _, session = study
    intact, status = session.path.read_bytes(), session.path.stat()
    with h5py.File(session.path) as file:
        offset = file["streams/gaze/samples"].id.get_chunk_info(0).byte_offset
    session.path.write_bytes(intact[:offset] + bytes(16) + intact[offset + 16 :])
    os.utime(session.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    candychest.analyse(session.path)
    damaged = (session.path.with_suffix(".results") / "features.json").read_text()

    session.path.write_bytes(intact)
    os.utime(session.path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert [candychest.analyse(session.path)["sessions"][0]["skipped"] for _ in range(2)] == [False, True]
    assert (session.path.with_suffix(".results") / "features.json").read_text() != damaged


def test_output_of_a_table_is_not_written_if_a_withdrawal_changed_that_table_meanwhile(study, tmp_path):
    directory, _ = study
    source = DataSource.from_file(candychest.analyse(directory, workers=1)["table"]).with_participant("QX01")
    withdraw_completely(directory)

    with (
        pytest.raises(InputError, match="while it was being read"),
        OutputTransaction(tmp_path / "out", "levels", overwrite=False) as outputs,
    ):
        outputs.create_file("levels.csv", [source])

    assert list((tmp_path / "out").iterdir()) == []


def test_rows_go_also_if_only_one_of_an_outputs_inputs_is_in_the_directory(tmp_path):
    inputs = [tmp_path / name / "faces.csv" for name in ("study", "elsewhere")]
    for path in inputs:
        path.parent.mkdir()
        path.write_text(str(path))
    sources = [
        DataSource.from_file(path).with_participant(each).with_row_key(each)
        for path in inputs
        for each in ("P1", "P2")
    ]
    with OutputTransaction(tmp_path / "out", "study", overwrite=False) as outputs:
        outputs.create_file("rows.csv", sources, key_column="id").write_text("id\nP1\nP2\n")

    assert candychest.withdraw("P2", tmp_path / "study", yes=True)["complete"]

    assert (tmp_path / "out" / "rows.csv").read_text() == "id\nP1\n"
