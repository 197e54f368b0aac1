import inspect

import pytest

pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

from PySide6.QtCore import Qt

import candychest
from candychest.cli.main import root
from candychest.ui.console.background import session_index
from candychest.ui.console.views.session_table import COLUMNS
from candychest_recordings.annotations import Annotation, save_annotation


def test_table_sorts_searches_shows_groups_and_exports_the_selection(open_console, record_session, tmp_path):
    for participant_id, age_months in {"K1": 100, "K2": 40, "K3": 60}.items():
        record_session(participant_id, age_months=age_months, sharing=participant_id != "K2")
    (tmp_path / "groups.csv").write_text("participant,group\nk1,TD\nK2,ASD\nK3,ASD\n", encoding="utf-8")
    console = open_console()
    table = console.find("Sessions")
    table.sortByColumn(COLUMNS.index("Age (months)"), Qt.SortOrder.AscendingOrder)
    assert console.read_table("Participant", 3) == ["K2", "K3", "K1"]
    assert console.read_table("Consent", 3) == ["no sharing", "sharing", "sharing"]

    console.click("Groups…")
    console.fill({"Group table": "groups.csv"})
    console.click("Save")
    console.wait_until(lambda: console.read_table("Group", 3) == ["ASD", "ASD", "TD"])
    table.selectAll()
    console.fill({"Search": "asd"})
    console.wait_for_text("2 selected")
    console.click("Export…")
    console.wait_for_text("whose consent")
    console.click("Run")

    assert "Left out K2_visit1.h5" in console.wait_for_text("Done: 1 of 2 sessions.")
    exported_text = "".join(
        path.read_text(encoding="utf-8") for path in tmp_path.glob("outputs/export/*.csv")
    )
    assert ("K3" in exported_text, "K1" in exported_text) == (True, False)

    console.click("Close", "Export…", "Run")
    assert "whose consent" in console.wait_for_text("“Overwrite”")


@pytest.mark.parametrize(
    "button", ["Analyse…", "Fit…", "Validate…", "Parents' pages…", "Compare…", "Time course…", "Import…"]
)
def test_form_passes_only_parameters_of_its_function(open_console, record_session, button):
    record_session()
    console = open_console()
    console.read_table("Participant", 1)
    console.find("Sessions").selectAll()
    console.click(button)
    dialog = console.find("Run").window()
    console.wait_for_text(dialog.description_label.text())

    function_name, *arguments = dialog._function.args
    options = dialog._function.keywords | dict.fromkeys(dialog._fields)
    inspect.signature(getattr(candychest, function_name)).bind(*arguments, **options)


def test_crashed_session_is_recovered_beside_an_unreadable_file(open_console, record_session):
    path = record_session(crashed=True)
    (path.parent / "junk.h5").write_bytes(b"junk")
    console = open_console()
    assert sorted(console.read_table("Status", 2)) == ["Cannot be read", "Needs recovering"]

    console.fill({"Search": "p01"})
    console.open_only_session()
    console.click("Recover")

    console.wait_for_text("every checksum is correct")
    assert "Resume the game" in console.find_controls()
    assert (path.exists(), path.with_suffix(".journal").exists()) == (True, False)


def test_coding_dialog_passes_valid_options_to_replay(open_console, record_session, monkeypatch):
    path = record_session()
    console, calls = open_console(), []
    monkeypatch.setattr(console.window.context.replays, "open_replay", lambda *each: calls.append(each))
    console.read_table("Participant", 1)
    console.find("Sessions").selectAll()
    console.click("Code…", "Start coding")
    console.wait_for_text("enter a coder ID")
    console.fill({"Coding scheme": "scheme.csv", "Coder ID": "AB"})
    console.click("Start coding")

    (arguments,) = calls
    options = root.commands["replay"].make_context("replay", list(map(str, arguments))).params
    assert (arguments[0].resolve(), options["coder"], options["blind"]) == (path.resolve(), "AB", True)
    assert str(options["scheme"]).endswith("scheme.csv")


def test_comparison_writes_its_figure_for_a_journal(tmp_path):
    rows = "".join(f"P{number},{'AB'[number % 2]},{number**2}\n" for number in range(8))
    (table := tmp_path / "scores.csv").write_text(f"participant,group,score\n{rows}", encoding="utf-8")

    result = candychest.study_compare(table, group="group", value="score", out=tmp_path / "out")

    assert str(tmp_path / "out" / "compare_means.pdf") in result["files"]


def test_annotations_pass_through_elan_to_a_second_coder_who_then_agrees(open_console, record_session):
    path = record_session()
    save_annotation(path, Annotation(1.0, 2.0, "smile", tier="face", coder="AB"))
    console = open_console()
    console.read_table("Participant", 1)
    console.find("Sessions").selectAll()

    console.click("To ELAN…", "Run")
    console.wait_for_text("Annotations copied: 1.")
    console.click("Close", "From ELAN…")
    console.fill({"ELAN file": "outputs/P01_visit1.eaf", "Coder ID": "CD"})
    console.click("Run")
    console.wait_for_text("Annotations copied: 1.")
    console.click("Close", "Agreement (kappa)…")
    console.fill({"Coders": "AB,CD"})
    console.click("Run")

    console.wait_for_text("face, smile: kappa by time 1.00, agreement 100% (n = 40)")


def test_session_is_amended_and_then_withdrawn(open_console, record_session):
    path = record_session("P10")
    console = open_console()
    console.open_only_session()
    console.click("Amend…")
    console.fill({"Participant ID": "P01"})
    console.click("Exclude", "Save")
    console.wait_for_text("Give the “Reason”")
    console.fill({"Reason": "fell asleep"})
    console.click("Save")
    assert "fell asleep" in console.wait_for_text("P01, visit 1")
    assert [entry["after"] for entry in candychest.amend(path)["log"]] == [{"id": "P01", "excluded": True}]

    console.click("Withdraw…")
    console.fill({"Confirmation": "P10"})
    console.wait_for_text(path.name)
    assert "Erase permanently" not in console.find_controls()
    console.fill({"Confirmation": "P01"})
    console.click("Erase permanently")
    console.wait_for_text("This receipt is stored")
    console.click("Close")

    console.wait_for_text("There are no sessions")
    assert {file.name for file in path.parent.iterdir()} == {".candychest.lock", "withdrawals"}


def test_withdrawal_without_a_selection_asks_for_the_id(open_console, record_session):
    path = record_session()
    console = open_console()
    console.click("Withdraw…")
    console.fill({"Participant ID": "P01"})
    console.click("Preview")

    assert "To be erased" in console.wait_for_text(path.name)


def test_index_saves_reading_follows_amendments_and_loses_a_withdrawn_child(record_session, monkeypatch):
    paths = [record_session(participant_id) for participant_id in ("Alpha", "Bravo", "Charlie")]
    directory, opened_paths, read_row = paths[0].parent, [], session_index.read_session_row
    monkeypatch.setattr(session_index, "MIN_UNINDEXED_COUNT", 3)
    monkeypatch.setattr(
        session_index, "read_session_row", lambda path: opened_paths.append(path) or read_row(path)
    )

    def list_rows():
        opened_paths.clear()
        return {
            row.participant.id: row
            for batch in session_index.iterate_session_rows(directory)
            for row in batch
            if not row.is_pending
        }

    assert list_rows() == list_rows()
    assert opened_paths == []

    candychest.amend(paths[0], age_months=61)
    assert list_rows()["Alpha"].participant.age_months == 61
    assert opened_paths == paths[:1]

    assert candychest.withdraw("Bravo", directory, yes=True)["complete"]
    assert "Bravo" not in (directory / session_index.INDEX_FILENAME).read_text(encoding="utf-8-sig")
    assert (list_rows().keys(), opened_paths) == ({"Alpha", "Charlie"}, paths[:1])


def test_listing_starts_with_pending_rows_and_workers_give_the_same_rows(record_session, monkeypatch):
    paths = [record_session(f"P{number}") for number in range(6)]
    monkeypatch.setattr(session_index, "BATCH_SIZE", 1)
    monkeypatch.setattr(session_index, "MIN_SESSIONS_PER_WORKER", 6)

    pending_rows, *batches = session_index.iterate_session_rows(paths[0].parent)

    assert [(row.path, row.is_pending) for row in pending_rows] == [(path, True) for path in paths]
    rows = sorted((row for batch in batches for row in batch), key=lambda row: row.path)
    assert rows == list(map(session_index.read_session_row, paths))
