import json
import shutil

import pytest

import candychest
from candychest import InputError
from candychest_common.participant_ids import find_near_matches
from candychest_recordings.annotations import Annotation, save_annotation


@pytest.mark.parametrize(
    ("withdrawn", "other"), [("A-1", "A_1"), ("007", "7"), ("P09", "P9"), ("Zoé1", "Zoe1")]
)
def test_withdraw_erases_only_the_exact_id_and_names_near_matches(tools, tmp_path, withdrawn, other):
    erased, kept = tools.import_session(tmp_path, withdrawn), tools.import_session(tmp_path, other, visit=2)

    result = candychest.withdraw(withdrawn.lower(), tmp_path, yes=True)

    assert (erased.path.exists(), kept.path.exists()) == (False, True)
    assert result["near_matches"] == [other]
    assert f"  {other}\n" in (tmp_path / result["receipt"]).read_text(encoding="utf-8")


def test_near_matches_keep_the_digits_of_a_number():
    assert find_near_matches("P10", ["p10", "P010", "P-10", "P1", "P100", "P01"]) == ["P-10", "P010"]


def test_import_amend_info_and_export_name_near_matches(tools, tmp_path, caplog):
    tools.import_session(tmp_path, "P09")
    other = tools.import_session(tmp_path, "Q1")

    assert "P09" in candychest.amend(other.path, participant="P9")["warnings"][0]
    for action in (
        lambda: tools.import_session(tmp_path, "P-9"),
        lambda: candychest.info(tmp_path),
        lambda: candychest.export(tmp_path, format="xdf", out=tmp_path / "out"),
    ):
        caplog.clear()
        action()
        assert "P09, P9" in caplog.text


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"sex": "male", "age_months": 71}, "the sex differs"),
        ({"age_months": 71}, "the ages disagree"),
        ({"age_months": 40, "visit": 2}, "the ages disagree"),
    ],
)
def test_import_refuses_another_child_under_one_id(tools, tmp_path, second, cause):
    tools.import_session(tmp_path, "K01")
    before = tools.read_files(tmp_path)

    with pytest.raises(InputError, match=cause):
        tools.import_session(tmp_path, "k01", **second)

    assert tools.read_files(tmp_path) == before
    tools.import_session(tmp_path, "k01", age_months=62, visit=2)


def test_play_refuses_another_child_under_one_id(tools, tmp_path):
    tools.import_session(tmp_path, "K01")

    with pytest.raises(InputError, match="the sex differs"):
        candychest.play("K01", tmp_path, sex="male", player="typical", headless=True)


def test_amend_refuses_another_childs_id_and_visit(tools, tmp_path):
    tools.import_session(tmp_path, "P01")
    girl, boy = tools.import_session(tmp_path, "P02"), tools.import_session(tmp_path, "P03", sex="male")

    with pytest.raises(InputError, match="already visit 1 of P01"):
        candychest.amend(girl.path, participant="p01")
    with pytest.raises(InputError, match="the sex differs"):
        candychest.amend(boy.path, participant="P01", visit=2, same_child=True)

    assert candychest.amend(girl.path)["log"] == candychest.amend(boy.path)["log"] == []
    assert candychest.amend(girl.path, participant="P01", same_child=True)["changed"] == {"id": "P01"}


def test_two_children_with_one_id_are_neither_erased_nor_merged(tools, tmp_path):
    tools.import_session(tmp_path / "site1", "K01")
    tools.import_session(tmp_path / "site2", "K01", sex="male")
    before = tools.read_files(tmp_path)

    with pytest.raises(InputError, match=r"Nothing was erased.*the sex differs"):
        candychest.withdraw("K01", tmp_path, yes=True)

    assert tools.read_files(tmp_path) == before
    entries = candychest.export(tmp_path, format="bids", out=tmp_path / "bids")["sessions"]
    assert [entry["name"] for entry in entries] == ["K01_visit1", None]
    assert "BIDS would merge them" in entries[1]["error"]


@pytest.mark.parametrize("destination", ["study/a/other.h5", "study/a/old/x.h5", "study/b/P10_visit1.h5"])
def test_logs_follow_a_renamed_or_moved_session(tools, tmp_path, assert_no_trace, destination):
    session = tools.import_session(tmp_path / "study" / "a", "P10")
    candychest.amend(session.path, participant="QX01", exclude=True, reason="asleep")
    save_annotation(session.path, Annotation(0.1, 0.2, leave_out=True))
    (tmp_path / destination).parent.mkdir(exist_ok=True)
    path = session.path.rename(tmp_path / destination)

    with candychest.open_session(path) as moved:
        assert (moved.participant.id, moved.excluded, moved.left_out_spans) == ("QX01", True, [(0.1, 0.2)])
    with pytest.raises(InputError, match="it is excluded"):
        candychest.export(path, format="xdf", out=tmp_path / "out")
    assert len(candychest.amend(path, age_months=51)["log"]) == 2
    assert candychest.withdraw("QX01", path.parent, yes=True)["complete"]
    assert_no_trace(session, "QX01")


def test_sessions_that_swap_names_keep_their_own_logs(tools, tmp_path):
    first, second = tools.import_session(tmp_path, "P01").path, tools.import_session(tmp_path, "P02").path
    candychest.amend(first, exclude=True, reason="asleep")
    first.rename(tmp_path / "temporary")
    second.rename(first)
    (tmp_path / "temporary").rename(second)

    candychest.amend(first, age_months=60)

    states = [
        (each["participant"], each["excluded"], each["age_months"])
        for each in map(candychest.info, (first, second))
    ]
    assert states == [("P02", False, 60), ("P01", True, 50)]


def test_log_without_a_session_id_follows_a_renamed_session(tools, tmp_path, assert_no_trace):
    session = tools.import_session(tmp_path, "P10")
    entry = {
        "at": "2026-12-01T10:00:00+00:00",
        "before": {},
        "after": {"id": "QX01", "excluded": True},
        "reason": "",
    }
    (tmp_path / "P10_visit1.amendments.jsonl").write_text(json.dumps(entry))
    path = session.path.rename(tmp_path / "QX01_visit1.h5")

    assert candychest.info(path).items() >= {"participant": "QX01", "excluded": True}.items()
    candychest.withdraw("QX01", tmp_path, yes=True)
    assert_no_trace(session, "QX01")


def test_backup_is_independent_of_later_amendments(tools, tmp_path):
    session = tools.import_session(tmp_path / "sessions", "P01")
    backup = shutil.copytree(tmp_path / "sessions", tmp_path / "backup")

    candychest.amend(session.path, age_months=60)

    assert candychest.info(backup / session.path.name)["age_months"] == 50


def test_refusal_is_kept_by_a_copy_of_the_file_alone(tools, tmp_path, monkeypatch):
    path = tools.import_session(tmp_path / "sessions", "P01").path
    candychest.amend(path, allow_sharing=False, allow_video=False)
    assert candychest.amend(path, allow_sharing=True)["allow_sharing"]
    (tmp_path / "other" / "computer").mkdir(parents=True)
    monkeypatch.setenv("CANDYCHEST_STATE", str(tmp_path / "other" / "state"))
    copy = shutil.copy(path, tmp_path / "other" / "computer")

    with candychest.open_session(copy) as session:
        assert (session.video, len(session.gaze), session.header.format_version) == (None, 20, 1)
    assert not candychest.info(copy, verify=True)["damaged"]
    with pytest.raises(InputError, match="the consent forbids sharing"):
        candychest.export(copy, format="xdf", out=tmp_path / "out")


def test_copy_without_its_amendments_names_them(tools, tmp_path, caplog):
    path = tools.import_session(tmp_path / "sessions", "P01").path
    candychest.amend(path, exclude=True, reason="asleep")

    candychest.info(shutil.copy(path, tmp_path))

    assert str(path.with_suffix(".amendments.jsonl")) in caplog.text


@pytest.mark.parametrize("cut_bytes", [1, 20, 130, 160])
def test_truncated_amendment_does_not_cancel_an_exclusion(tools, tmp_path, caplog, cut_bytes):
    path = tools.import_session(tmp_path, "P01").path
    tools.import_session(tmp_path, "P02")
    candychest.amend(path, exclude=True, reason="asleep")
    log = tmp_path / "P01_visit1.amendments.jsonl"
    log.write_bytes(log.read_bytes()[:-cut_bytes])

    assert candychest.amend(path, age_months=51)["excluded"]
    assert "line 1 is truncated or damaged" in caplog.text
    with pytest.raises(InputError, match="damaged line 1"):
        candychest.export(path, format="xdf", out=tmp_path / "out")
    # The lost line may have given the session to the other child.
    assert not candychest.withdraw("P02", tmp_path, dry_run=True)["complete"]

    caplog.clear()
    candychest.amend(path, exclude=False)
    assert not candychest.info(path)["excluded"]
    assert candychest.withdraw("P02", tmp_path, dry_run=True)["complete"]
