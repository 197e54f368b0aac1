from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from candychest_analysis.webcam_gaze.session_targets import find_session_targets
from candychest_analysis.webcam_gaze.targets import read_image_targets, read_video_targets
from candychest_common.errors import InputError
from candychest_common.markers import Marker
from candychest_recordings.header import Header, Participant
from candychest_recordings.session import Session
from candychest_recordings.writer import SessionWriter

TIMES_S = np.arange(40) / 4


def test_video_targets_skip_the_saccade_and_exclude_frames_near_a_click(tmp_path):
    path = tmp_path / "targets.csv"
    path.write_text("Kind;X;Y;start_s;end_s\nCalibration;0,1;0,9;0;2\nclick;0,5;0,5;5;5,5\n")

    calibration, click = read_video_targets(path, TIMES_S)

    assert calibration.position == (0.1, 0.9)
    assert (calibration.frame_indices.tolist(), calibration.excluded_indices.tolist()) == ([4, 5, 6, 7], [])
    assert (click.frame_indices.tolist(), click.excluded_indices.tolist()) == ([20, 21], list(range(12, 30)))


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("tap,0.5,0.5,0,1", "line 2: kind must be calibration or click, not 'tap'"),
        ("click,960,0.5,0,1", "line 2: x must be a fraction of the screen"),
        ("click,0.5,,0,1", "line 2: y must be a finite number, not empty"),
        ("click,0.5,0.5,2,1", r"end_s \(1\) must exceed start_s \(2\)"),
        ("click,0.5,0.5,2000,3000", "outside the video"),
        ("click,0.5,0.5,0,1\n" * 1001, "limit of 1,000"),
    ],
    ids=["kind", "pixels", "empty", "reversed", "milliseconds", "too many"],
)
def test_invalid_video_targets_are_refused(tmp_path, row, expected_message):
    (path := tmp_path / "targets.csv").write_text(f"kind,x,y,start_s,end_s\n{row}\n")

    with pytest.raises(InputError, match=expected_message):
        read_video_targets(path, TIMES_S)


@pytest.mark.parametrize(
    ("name", "expected_message"), [("c.jpg", "no image 'c.jpg'"), ("a.jpg", "both name")]
)
def test_invalid_image_names_are_refused(tmp_path, name, expected_message):
    (path := tmp_path / "targets.csv").write_text(f"kind,x,y,source\nclick,0,0,a.jpg\nclick,1,1,{name}\n")

    with pytest.raises(InputError, match=expected_message):
        read_image_targets(path, ["a.jpg", "b.jpg"])


@pytest.mark.parametrize("seed", range(20))
def test_a_table_gives_the_same_targets_however_it_is_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(1, 30)
    starts_s = rng.uniform(0, 9, row_count).round(2)
    table = pd.DataFrame(
        {
            "kind": rng.choice(["calibration", "click", "Click", "CALIBRATION"], row_count),
            "x": rng.random(row_count).round(4),
            "y": rng.integers(0, 5, row_count) / 4,
            "start_s": starts_s,
            "end_s": (starts_s + rng.uniform(0.1, 3, row_count)).round(2),
            "comment": "left; then, right",
        }
    )
    separator, decimal = [(",", "."), (";", ","), ("\t", ".")][seed % 3]
    table[rng.permutation(table.columns)].to_csv(
        path := tmp_path / "targets.csv",
        sep=separator,
        decimal=decimal,
        index=False,
        encoding=rng.choice(["utf-8", "utf-8-sig"]),
        lineterminator=str(rng.choice(["\n", "\r\n"])),
    )

    targets = read_video_targets(path, TIMES_S)

    for target, row in zip(targets, table.itertuples(), strict=True):
        assert (target.line_number, target.is_click) == (row.Index + 2, row.kind.lower() == "click")
        assert target.position == pytest.approx((row.x, row.y))
        assert all(row.start_s <= time_s < row.end_s for time_s in TIMES_S[target.frame_indices])
        assert (
            set(target.excluded_indices) >= set(target.frame_indices)
            if target.is_click
            else not len(target.excluded_indices)
        )


@pytest.mark.parametrize("seed", range(20))
def test_a_corrupted_table_is_refused_or_gives_valid_targets(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [["kind", "x", "y", "start_s", "end_s"], *(["click", "0.5", "0.5", "1", "2"] for _ in range(3))]
    rows[rng.integers(4)][rng.integers(5)] = rng.choice(
        ["", "nan", "inf", "-1", "1e400", "50%", "x", '"', "1,2", "0"]
    )
    (path := tmp_path / "targets.csv").write_text("\n".join(map(",".join, rows)))

    with suppress(InputError):
        positions = np.array([target.position for target in read_video_targets(path, TIMES_S)])
        assert positions.shape == (3, 2) and ((positions >= 0) & (positions <= 1)).all()


def test_session_targets_are_the_calibration_targets_and_the_childs_own_accepted_clicks(tmp_path):
    position_px = {"x_px": 480, "y_px": 540}
    markers = [
        Marker(2, "gaze_target", {**position_px, "duration_s": 1.5, "phase": "drift"}),
        Marker(3, "click", {**position_px, "accepted": True, "by": "experimenter"}),
        Marker(4, "click", {**position_px, "accepted": False, "by": "child"}),
        Marker(5, "click", {**position_px, "accepted": True, "by": "child"}),
        Marker(6, "click", {**position_px, "accepted": True}),  # as version 0.3.1 wrote it
        Marker(7, "click", {"accepted": True}),
        Marker(8, "choice", {**position_px, "by": "experimenter"}),
    ]
    with SessionWriter(tmp_path / "P01.h5", Header(Participant("P01"))) as writer:
        writer.add_markers(markers)

    with Session(writer.path) as session:
        targets = find_session_targets(session, TIMES_S)

    assert [(target.is_click, TIMES_S[target.frame_indices].tolist()) for target in targets] == [
        (False, [1.25, 1.5, 1.75]),
        (True, [4.75]),
        (True, [5.75]),
    ]
    assert {target.position for target in targets} == {(0.25, 0.5)}


def test_a_repeated_calibration_position_starts_a_recalibration(tmp_path):
    points = [(1, "calibration"), (2, "calibration"), (1, "drift"), (1, "calibration"), (2, "calibration")]
    with SessionWriter(tmp_path / "P01.h5", Header(Participant("P01"))) as writer:
        writer.add_markers(
            [
                Marker(time_s, "gaze_target", {"x_px": x_px, "y_px": 5, "duration_s": 1, "phase": phase})
                for time_s, (x_px, phase) in enumerate(points, 1)
            ]
        )

    with Session(writer.path) as session:
        targets = find_session_targets(session, TIMES_S)

    assert [target.starts_recalibration for target in targets] == [False, False, False, True, False]
