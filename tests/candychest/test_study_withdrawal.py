"""Consent columns in the outputs of the study commands, and what `withdraw` does to those outputs."""

import re
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

import candychest
from candychest import InputError
from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS
from candychest_analysis.face.engine import FaceResult
from candychest_analysis.face.formats.tables import read_face_table
from candychest_analysis.report.study_files import FIGURE_NAMES
from candychest_analysis.study import robustness
from candychest_analysis.study.group_study import run_group_study
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.metadata import CONSENT_COLUMNS
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

IDS = ["P01", "P02", "P03", "P04", "P05", "P06"]
FRAME_COUNT = 120


def build_face_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"frame": range(FRAME_COUNT), "time_s": np.arange(FRAME_COUNT) / 30, "status": "ok"})
    table[list(EMOTIONS)] = rng.dirichlet(np.ones(8), FRAME_COUNT)
    table[list(ACTION_UNITS[:2])] = rng.normal(0.4, 0.1, (FRAME_COUNT, 2))
    table["condition"] = np.tile(np.repeat(["joy", "fear"], 30), 2)
    table["scene"] = np.repeat(["garden", "chest"], FRAME_COUNT // 2)
    return table


def write_face_tables(directory, seed=0):
    directory.mkdir()
    for index, participant in enumerate(IDS):
        build_face_table(seed + index).to_csv(directory / f"{participant}_visit1.csv", index=False)
    return directory


def write_session(path, participant, **consent):
    encoder = VideoEncoder(64, 48, 10)
    image = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8)).reformat(format="yuv420p")
    packets = [encoder.encode(index / 10, image) for index in range(5)]
    with SessionWriter(path, Header(Participant(participant), consent=Consent(**consent))) as writer:
        writer.add_video(packets)
        writer.add_samples("video", [(packet.time_s,) for packet in packets])


@pytest.fixture
def study_directory(tmp_path):
    directory = tmp_path / "study"
    directory.mkdir()
    pd.DataFrame({"id": IDS, "group": list("aaabbb")}).to_csv(directory / "groups.csv", index=False)
    return directory


@pytest.fixture
def options(study_directory):
    return {"labels": study_directory / "groups.csv", "out": study_directory / "results", "workers": 1}


@pytest.fixture
def sessions(study_directory, monkeypatch):
    """Sessions whose face analysis is replaced by random tables."""
    for participant in IDS:
        write_session(study_directory / "sessions" / f"{participant}_visit1.h5", participant)
    seeds = iter(range(1000))

    def analyse_faces(*_, **__):
        table = build_face_table(next(seeds))
        return FaceResult(table.assign(time_s=table["time_s"] / 10), {})

    monkeypatch.setattr("candychest_analysis.face.session_cache.analyse_session_faces", analyse_faces)
    monkeypatch.setattr("candychest_analysis.face.engine.analyse_video", analyse_faces)
    monkeypatch.setattr(robustness, "analyse_video", analyse_faces)
    return study_directory / "sessions"


@pytest.fixture(autouse=True)
def omit_figure_files(monkeypatch):
    """These tests read every output as text. A figure's files hold what the page holds."""
    monkeypatch.delitem(FIGURE_NAMES, "compare")


def assert_withdrawal_removes_rows(participant, directory, result, expected_tables, *, has_values=True):
    """Withdraw `participant`. Only their rows may go, and every other output must be listed."""
    paths = [Path(path) for path in (result["report"], *result["files"])]
    lines_before = {path: path.read_text(encoding="utf-8").splitlines() for path in paths}
    row_tables = {path for path in paths if path.stem.partition("_")[2] in expected_tables.split()}

    receipt = candychest.withdraw(participant, directory, yes=True)

    assert len(row_tables) == len(expected_tables.split())
    assert set(map(Path, receipt["rows_removed"])) == row_tables
    for path, lines in lines_before.items():
        expected_lines = [line for line in lines if path not in row_tables or participant not in line]
        assert path.read_text(encoding="utf-8").splitlines() == expected_lines
        assert (expected_lines != lines) == (path in row_tables)
        assert path.suffix == ".html" or participant not in "".join(expected_lines)
    statistics = {Path(copy["path"]) for copy in receipt["copies"] if copy["reason"] == "statistics"}
    unrelated = set() if has_values else {paths[0].with_name("compare_values.csv")}
    assert statistics == set(paths) - row_tables - unrelated
    assert not receipt["complete"]


@pytest.mark.parametrize(
    ("command", "extra_options", "expected_tables"),
    [
        ("study_compare", {}, "participants values"),
        ("study_ambiguity", {"condition": "condition"}, "participants children conditions"),
        ("study_retest", {"changed_s": 0}, "participants recordings differences bins residuals completeness"),
    ],
)
def test_withdraw_removes_rows_of_a_session_and_lists_statistics(
    command, extra_options, expected_tables, sessions, options
):
    result = getattr(candychest, command)(sessions, **options, **extra_options)

    assert_withdrawal_removes_rows("P02", sessions, result, expected_tables)


def test_withdraw_removes_rows_of_a_face_table(study_directory, options):
    result = candychest.study_compare(write_face_tables(study_directory / "faces"), by="scene", **options)

    assert_withdrawal_removes_rows("P02", study_directory, result, "participants values part_values")


def test_withdraw_removes_rows_of_runs_without_labels(study_directory):
    runs = [write_face_tables(study_directory / f"run{seed}", seed) for seed in (1, 2)]

    result = candychest.study_retest(runs, out=study_directory / "results")

    expected_tables = "participants recordings differences bins residuals completeness"
    assert_withdrawal_removes_rows("P02", study_directory, result, expected_tables)


def test_withdraw_removes_rows_of_a_study_on_an_earlier_output(sessions, options, tmp_path):
    candychest.study_compare(sessions, **options)
    values_path = options["out"] / "compare_values.csv"
    candychest.study_compare(values_path, value="happy", out=tmp_path / "second")

    candychest.withdraw("P02", sessions, yes=True)

    for path in (values_path, tmp_path / "second" / "compare_values.csv"):
        assert set(pd.read_csv(path)["participant"]) == set(IDS) - {"P02"}


def test_withdraw_lists_the_statistics_of_a_ratings_table(study_directory):
    path = study_directory / "ratings.csv"
    pd.DataFrame({"id": IDS, "x": [1, 4, 2, 8, 5, 7], "y": [2, 4, 3, 7, 5, 9]}).to_csv(path, index=False)

    result = candychest.study_retest(path, subject="id", out=study_directory / "results")

    assert_withdrawal_removes_rows("P02", study_directory, result, "")


def test_withdraw_removes_the_row_of_a_listed_participant_without_data(sessions, study_directory, options):
    paths = [path for path in sorted(sessions.glob("*.h5")) if "P02" not in path.name]

    result = candychest.study_compare(paths, **options)

    assert_withdrawal_removes_rows("P02", study_directory, result, "participants", has_values=False)


@pytest.mark.parametrize("filename", ["P02_visit1.h5", "P02_visit2.h5"])
def test_withdraw_removes_the_row_of_a_damaged_session(filename, sessions, options):
    (sessions / filename).write_bytes(b"damaged")

    result = candychest.study_compare(sessions, **options)

    has_values = filename == "P02_visit2.h5"
    expected_tables = "participants values" if has_values else "participants"
    assert_withdrawal_removes_rows("P02", sessions, result, expected_tables, has_values=has_values)


def test_withdraw_finds_a_session_whose_id_lost_its_zeros_in_the_labels(sessions, options):
    write_session(sessions / "007_visit1.h5", "007")
    with options["labels"].open("a", encoding="utf-8") as file:
        file.write("7,a\n")
    assert candychest.study_compare(sessions, **options)["n"] == 7

    candychest.withdraw("007", sessions, yes=True)

    assert pd.read_csv(options["out"] / "compare_values.csv")["participant"].tolist() == IDS


def test_withdraw_lists_tables_in_which_two_sessions_have_one_name(sessions, options):
    for participant in ("P07", "P08"):
        write_session(sessions / participant / "session.h5", participant)
    candychest.study_retest(sessions, changed_s=0, **options)

    receipt = candychest.withdraw("P07", sessions, yes=True)

    assert receipt["rows_removed"] == [str(options["out"] / "retest_participants.csv")]
    assert str(options["out"] / "retest_recordings.csv") in [copy["path"] for copy in receipt["copies"]]


def test_withdrawal_is_complete_after_the_study_is_moved_and_run_again(sessions, study_directory, options):
    candychest.study_compare(sessions, **options)
    moved = study_directory.rename(study_directory.with_name("moved"))
    assert len(candychest.withdraw("P02", moved / "sessions", yes=True)["rows_removed"]) == 2
    pd.read_csv(moved / "groups.csv").query("id != 'P02'").to_csv(moved / "groups.csv", index=False)

    candychest.study_compare(
        moved / "sessions", labels=moved / "groups.csv", out=moved / "results", workers=1, overwrite=True
    )

    for path in (moved / "results").iterdir():
        assert "P02" not in re.sub(r"<img [^>]*>", "", path.read_text(encoding="utf-8"))
    assert candychest.withdraw("P02", moved / "sessions", yes=True)["complete"]


def test_study_writes_nothing_after_a_concurrent_withdrawal(sessions, options, monkeypatch):
    def withdraw_and_run(study_values):
        candychest.withdraw("P02", sessions, yes=True)
        return run_group_study(study_values)

    monkeypatch.setattr("candychest.api.study.run_group_study", withdraw_and_run)

    with pytest.raises(InputError, match="withdrawn"):
        candychest.study_compare(sessions, **options)
    assert not list(options["out"].iterdir())


def test_study_writes_nothing_if_a_face_table_is_deleted_after_reading(study_directory, options, monkeypatch):
    def read_and_delete(path, **read_options):
        table = read_face_table(path, **read_options)
        path.unlink()
        return table

    monkeypatch.setattr("candychest_analysis.study.input_files.read_face_table", read_and_delete)

    with pytest.raises(InputError, match="withdrawn or moved"):
        candychest.study_compare(write_face_tables(study_directory / "faces"), **options)
    assert not list(options["out"].iterdir())


def test_withdraw_erases_the_temporary_videos_of_a_running_retest(sessions, options, monkeypatch):
    video_counts = []

    def withdraw_during_analysis(*_, **__):
        video_counts.append(len(list(options["out"].rglob("*.mp4"))))
        candychest.withdraw("P02", sessions, yes=True)
        video_counts.append(len(list(options["out"].rglob("*.mp4"))))
        raise KeyboardInterrupt

    monkeypatch.setattr(robustness, "analyse_video", withdraw_during_analysis)

    with pytest.raises(KeyboardInterrupt):
        candychest.study_retest(sessions / "P02_visit1.h5", **options)
    assert video_counts == [1, 0]


def test_overwrite_deletes_tables_that_the_new_run_does_not_write(study_directory, options):
    faces = write_face_tables(study_directory / "faces")
    candychest.study_compare(faces, by="scene", **options)

    result = candychest.study_compare(faces, overwrite=True, **options)

    assert set(options["out"].iterdir()) == set(map(Path, [result["report"], *result["files"]]))


@pytest.mark.parametrize(
    ("command", "extra_options"),
    [("compare", {}), ("ambiguity", {"condition": "condition"}), ("retest", {"changed_s": 0})],
)
def test_participant_table_of_sessions_has_consent_columns(command, extra_options, sessions, options):
    for participant, sharing in (("P01", True), ("P02", False)):
        (path := sessions / f"{participant}_visit1.h5").unlink()
        write_session(path, participant, video=True, sharing=sharing)

    result = getattr(candychest, f"study_{command}")(sessions, **options, **extra_options)

    participants_path, *other_paths = map(Path, result["files"])
    participants = pd.read_csv(participants_path, dtype=str, keep_default_na=False)
    assert participants[list(CONSENT_COLUMNS)][:3].to_numpy().tolist() == [
        ["True", "", "True", ""],
        ["True", "", "False", ""],
        ["", "", "", ""],
    ]
    assert not any("consent" in path.read_text(encoding="utf-8") for path in other_paths)


def test_consent_columns_of_a_table_are_never_measures_or_covariates(study_directory, options):
    path, output_directory = options["labels"], options["out"]
    table = pd.read_csv(path).assign(x=[1, 4, 2, 8, 5, 7], y=[2, 4, 3, 7, 5, 9])
    table.assign(consent_sharing=[1, 0, 1, 1, 0, 0]).to_csv(path, index=False)

    candychest.study_compare(write_face_tables(study_directory / "faces"), **options)
    ratings = candychest.study_retest(path, subject="id", out=output_directory)

    assert pd.read_csv(output_directory / "compare_characteristics.csv")["measure"].tolist() == [
        "x",
        "y",
        "face_found_share",
    ]
    assert "measured in x, y." in ratings["summary"][0]
    for parameter in ("value", "covariate"):
        with pytest.raises(InputError, match=f"`{parameter}` cannot be 'Consent sharing'"):
            candychest.study_compare(
                path, out=output_directory, overwrite=True, **{"value": "x", parameter: "Consent sharing"}
            )
