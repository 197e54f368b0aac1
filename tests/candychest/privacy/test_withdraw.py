import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest

import candychest
from candychest import InputError
from candychest.lab.run_config import RunConfig
from candychest_common.samples import GazeSample
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
FRAME = av.VideoFrame.from_ndarray(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8), "rgb24")
PACKET = VideoEncoder(64, 48, 10).encode(0.0, FRAME)


def begin_session(path, header):
    writer = SessionWriter(path, header)
    writer.add_samples("gaze", [GazeSample(number / 10, number, 5) for number in range(20)])
    writer.add_video([PACKET])
    writer.add_samples("video", [(0.0,)])
    return writer


def record_session(directory, participant):
    """A stopped part and a crashed one, with a temporary file and results."""
    header = Header(Participant(participant, 50, "female"), consent=Consent(video=True))
    path = begin_session(directory / f"{participant}_visit1.h5", header).finish("stopped")
    begin_session(path.with_suffix(".part2.h5"), replace(header, part=2)).abort()
    shutil.copy(path, directory / f".{path.stem}.part2.0123abcd.draft.h5")
    path.with_suffix(".results").mkdir()
    (path.with_suffix(".results") / "report.html").write_bytes(PACKET.data)
    return path


def read_files(directory):
    return {
        path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"
    }


def list_file_names(directory):
    return {path.name for path in read_files(directory) if path.parent.name != "withdrawals"}


def test_results_that_were_named_in_other_letter_case_go_with_their_session(tmp_path):
    """On macOS they come of opening the session under a name that is in that case."""
    path = record_session(tmp_path, "P10").rename(tmp_path / "First.h5")
    (tmp_path / "first.results").mkdir()

    candychest.withdraw("P10", tmp_path, yes=True)

    assert not path.exists()
    assert not (tmp_path / "first.results").exists()


def test_an_amendment_is_logged_and_leaves_the_file_as_recorded(tmp_path, run_cli):
    path = record_session(tmp_path, "P10")
    recorded = path.read_bytes()

    status, result, _ = run_cli(
        "amend", path, "--participant", "P01", "--sex", "F", "--age-months", 51, "--reason", "typo"
    )
    candychest.amend(path, exclude=True, reason="asleep")
    assert candychest.info(path)["excluded"]
    log = candychest.amend(path, exclude=False)["log"]

    assert (status, result["changed"]) == (0, {"id": "P01", "age_months": 51})
    assert [(entry["before"], entry["reason"]) for entry in log] == [
        ({"id": "P10", "age_months": 50}, "typo"),
        ({"excluded": False}, "asleep"),
        ({"excluded": True}, ""),
    ]
    assert (candychest.info(path)["participant"], path.read_bytes()) == ("P01", recorded)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"participant": "../P01"}, "must be 1 to 40 letters"),
        ({"age_months": 4}, "must be in months"),
        ({"sex": "x"}, "female, male or other"),
        ({"exclude": True}, "Give the `reason`"),
    ],
)
def test_a_bad_amendment_logs_nothing(tmp_path, change, cause):
    path = record_session(tmp_path, "P01")

    with pytest.raises(InputError, match=cause):
        candychest.amend(path, **change)

    assert candychest.amend(path)["log"] == []


def test_withdrawal_goes_by_the_amended_id_and_touches_no_other_child(tmp_path):
    record_session(tmp_path, "P011")
    candychest.amend(record_session(tmp_path / "mistaken", "P01"), participant="P02")
    (tmp_path / "unknown.h5").write_bytes(b"?")
    others = read_files(tmp_path)
    record_session(tmp_path, "P01")
    typo = record_session(tmp_path / "site 2", "P10")
    candychest.amend(typo, participant="p01")
    shutil.copy(typo, tmp_path / "a copy.h5")
    (tmp_path / "P01_visit2.journal").write_bytes(b"")
    (tmp_path / "P01_visit3.results").mkdir()
    (tmp_path / "P01_visit3.results" / "features.json").write_bytes(b"{}")

    result = candychest.withdraw("P01", tmp_path, yes=True)

    remaining = read_files(tmp_path)
    receipt = remaining.pop(tmp_path / result["receipt"]).decode()
    assert remaining == others
    assert (result["complete"], len(result["sessions"])) == (True, 5)
    assert result["reassigned"] == [str(tmp_path / "mistaken" / "P01_visit1.h5")]
    assert "Carried out" in receipt
    assert "unknown.h5" in receipt


def test_outputs_noted_by_an_earlier_version_are_listed_and_only_own_reports_are_erased(tmp_path):
    directory, out = tmp_path / "sessions", tmp_path / "out"
    path = SessionWriter(directory / "P01_visit1.h5", Header(Participant("P01"))).finish()
    candychest.analyse(path, out=out)
    (directory / "candychest-outputs.jsonl").unlink()
    uses = {"P01_visit1.report.html": "report", "thesis.report.html": "report", "cohort.html": "report"}
    for name in ("thesis.report.html", "cohort.html"):
        (out / name).write_text("not one child's", encoding="utf-8")
    lines = [
        {"kind": kind, "target": str(out / name)} for name, kind in (uses | {"moved.csv": "export"}).items()
    ]
    path.with_suffix(".uses.jsonl").write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")

    result = candychest.withdraw("P01", directory, yes=True)

    assert list_file_names(out) == {"thesis.report.html", "cohort.html"}
    receipt = (directory / result["receipt"]).read_text(encoding="utf-8")
    assert all(text in receipt for text in ("moved.csv (no longer there)", "cohort.html", "NOT COMPLETE"))
    assert "Remove the child from the group table first" in receipt


def test_stored_model_in_the_directory_is_listed_if_it_was_fitted_on_the_child(tmp_path):
    record_session(tmp_path, "T01")
    shutil.copy(STORED_DIRECTORY / "0.3.1" / "fitted.json", tmp_path / "from_a_table.json")
    shutil.copy(STORED_DIRECTORY / "0.1.0" / "fitted.json", tmp_path / "of_others.json")

    result = candychest.withdraw("T01", tmp_path, yes=True)

    assert [model["path"] for model in result["models"]] == [str(tmp_path / "from_a_table.json")]
    assert not result["complete"]
    assert "from_a_table.json" in (tmp_path / result["receipt"]).read_text(encoding="utf-8")


def test_video_only_removes_every_frame_keeps_the_rest_and_stops_recording(tmp_path, run_cli):
    path = record_session(tmp_path, "P01")
    candychest.amend(path, age_months=51)
    assert sum(PACKET.data[-200:] in data for data in read_files(tmp_path).values()) == 4

    status, result, _ = run_cli("withdraw", "P01", tmp_path, "--video-only", "--yes")

    assert (status, len(result["video_removed"])) == (0, 2)
    assert not any(PACKET.data[-200:] in data for data in read_files(tmp_path).values())
    recorded = candychest.info(path, verify=True)
    assert (recorded["age_months"], recorded["damaged"]) == (51, [])
    assert [recorded["streams"][name]["samples"] for name in ("gaze", "video")] == [40, 0]
    assert not RunConfig(Participant("any"), tmp_path).resume_from(path).records_video


def test_a_damaged_file_that_keeps_its_video_is_not_called_done(tmp_path):
    (tmp_path / "P01_visit1.h5").write_bytes(PACKET.data)

    result = candychest.withdraw("P01", tmp_path, video_only=True, yes=True)

    assert (result["complete"], len(result["failed"])) == (False, 1)
    assert "NOT COMPLETE" in (tmp_path / result["receipt"]).read_text(encoding="utf-8")


def test_nothing_is_erased_without_the_id_typed_on_a_terminal(tmp_path, monkeypatch):
    def withdraw_with_answer(text, *, terminal=True):
        stdin = io.StringIO(text)
        stdin.isatty = lambda: terminal
        monkeypatch.setattr("sys.stdin", stdin)
        return candychest.withdraw("P01", tmp_path)

    record_session(tmp_path, "P01")
    before = read_files(tmp_path)
    for text, terminal in (("P01\n", False), ("y\n", True), ("", True)):
        with pytest.raises(InputError, match="Nothing was erased"):
            withdraw_with_answer(text, terminal=terminal)
    assert read_files(tmp_path) == before

    assert json.dumps(withdraw_with_answer("P01\n"))
    assert list_file_names(tmp_path) == set()


def test_an_unknown_id_or_a_running_session_erases_nothing(tmp_path):
    begin_session(tmp_path / "P01_visit1.h5", Header(Participant("P01"))).finish()
    with begin_session(tmp_path / "P01_visit2.h5", Header(Participant("P01", visit=2))):
        before = read_files(tmp_path)
        for participant, cause in (("P1", "did you mean 'P01'"), ("P01", "being recorded right now")):
            with pytest.raises(InputError, match=cause):
                candychest.withdraw(participant, tmp_path, yes=True)

        assert read_files(tmp_path) == before
