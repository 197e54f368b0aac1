"""A looking-while-listening study in EyeLink files, from import to statistics."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import candychest
from candychest_analysis.gaze.formats.eyelink_markers import _parse_shape

LEFT_BOX, RIGHT_BOX = "100 300 500 700", "1300 300 1700 700"


def build_asc(switch_ms=1000, area_messages=None):
    """Return four trials of 2 s, in which gaze moves to the target at `switch_ms` and then blinks."""
    lines = [
        "** CONVERTED FROM a.edf",
        "MSG\t1 GAZE_COORDS 0 0 1919 1079",
        "MSG\t2 !CAL VALIDATION HV9 LR LEFT  GOOD ERROR 0.41 avg. 0.64 max  OFFSET 0.35 deg. 12.5,9.6 pix.",
        "MSG\t2 !CAL VALIDATION HV9 LR RIGHT FAIR ERROR 1.01 avg. 1.84 max  OFFSET 0.27 deg. 9.2,8.4 pix.",
    ]
    for index, side in enumerate(["left", "right"] * 2):
        start_ms = 5000 * (index + 1)
        boxes, x_px = (
            ((LEFT_BOX, RIGHT_BOX), (300, 1500)) if side == "left" else ((RIGHT_BOX, LEFT_BOX), (1500, 300))
        )
        lines += [f"MSG\t{start_ms} TRIALID {index}", f"START\t{start_ms} \tLEFT\tSAMPLES"]
        lines += ["SAMPLES\tGAZE\tLEFT\tRATE\t100.00", f"MSG\t{start_ms} -500 WORD_ONSET {index}"]
        for time_ms in range(0, 2000, 10):
            position = ".\t." if 1500 <= time_ms < 1650 else f"{x_px[time_ms < switch_ms + 20 * index]}\t500"
            lines.append(f"{start_ms + time_ms}\t{position}\t900.0\t...")
        areas = area_messages or [f"RECTANGLE 1 {boxes[0]} target", f"ELLIPSE 2 {boxes[1]} distractor"]
        messages = [*(f"!V IAREA {area}" for area in areas), f"!V TRIAL_VAR side {side}", "TRIAL_RESULT 0"]
        lines += [f"END\t{start_ms + 2000}", *(f"MSG\t{start_ms + 2000} {text}" for text in messages)]
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def sessions_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("eyelink")
    for index in range(6):
        (directory / f"P{index}.asc").write_text(build_asc(700 + 100 * index))
    candychest.import_session(directory, directory / "sessions", workers=1)
    return directory / "sessions"


def test_interest_areas_give_dwell_times(sessions_directory):
    with candychest.open_session(sessions_directory / "P3_visit1.h5") as session:
        dwell_times_s = session.trial_aois.pivot_table("dwell_time_s", "trial", "aoi")

    assert dwell_times_s["distractor"].tolist() == pytest.approx([1.0, 1.02, 1.04, 1.06], abs=0.07)
    assert dwell_times_s["target"].tolist() == pytest.approx([0.79, 0.77, 0.75, 0.73], abs=0.07)


@pytest.mark.parametrize(
    ("message", "expected_names", "has_warning"),
    [
        ("FILE sets\\a.ias", {"left half", "7"}, False),
        ("FILE missing.ias", set(), True),
        ("FILE {directory}/sets/a.ias", set(), True),
        (f"-100 -200 RECTANGLE 1 {LEFT_BOX} dynamic", set(), True),
        ("RECTANGLE 1 5 5 5 9 empty", set(), True),
    ],
)
def test_interest_area_is_read_or_reported(run_import, tmp_path, message, expected_names, has_warning):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets" / "a.ias").write_text(
        f"# comment\nRECTANGLE\t1\t{LEFT_BOX}\tleft half\n\nFREEHAND 7 1300,300 1700,300 1500,900\n"
    )
    (tmp_path / "a.asc").write_text(build_asc(area_messages=[message.format(directory=tmp_path)]))

    result, session = run_import(tmp_path / "a.asc")

    assert set(session.trial_aois.query("dwell_time_s > 0.5")["aoi"]) == expected_names
    assert any("interest areas" in warning for warning in result["warnings"]) == has_warning


def test_pupil_table_has_the_trackers_units(sessions_directory):
    with candychest.open_session(sessions_directory / "P0_visit1.h5") as session:
        assert session.pupil["pupil_au"].mean() == 900


def test_damaged_messages_raise_no_unexpected_error(assert_survives_damage):
    assert_survives_damage(build_asc().partition("MSG\t10000 TRIALID")[0].encode(), count=20)


def test_time_course_counts_from_a_message_and_ends_with_the_trial(sessions_directory, tmp_path):
    result = candychest.study_timecourse(
        sessions_directory,
        event="word_onset*",
        value="target",
        within="var_side",
        chance=0.5,
        out=tmp_path,
        workers=1,
    )

    means, trials = (pd.read_csv(tmp_path / f"timecourse_{name}.csv") for name in ("means", "trials"))
    assert (means["start_s"].min(), means["end_s"].max()) == (-0.5, 1.5)
    assert means.query("end_s <= 0.2")["mean"].eq(0).all()
    assert means.query("start_s >= 0.9")["mean"].dropna().eq(1).all()  # also beside the blink
    assert sum("smallest corrected p is about 0.06" in warning for warning in result["warnings"]) == 2
    assert trials["track_loss"].tolist() == pytest.approx([0.15 / 2] * 24, abs=0.011)
    assert trials["window_mean"][0] == pytest.approx(1.1 / 1.8, abs=0.04)


def test_mixed_model_needs_one_aoi(sessions_directory, tmp_path):
    options = {"value": "dwell_time_s", "within": "var_side", "slopes": "none", "out": tmp_path, "workers": 1}
    with pytest.raises(candychest.InputError, match="a row for each AOI"):
        candychest.study_mixed(sessions_directory, **options)

    candychest.study_mixed(sessions_directory, where="aoi=distractor", **options)

    coefficients = pd.read_csv(tmp_path / "mixed_coefficients.csv")
    assert coefficients["estimate"][0] == pytest.approx(0.97, abs=0.07)
    assert coefficients["estimate"][1] == pytest.approx(0.02, abs=0.015)


def test_report_has_the_validation_and_the_rate_without_pauses(sessions_directory, tmp_path):
    result = candychest.analyse(sessions_directory / "P0_visit1.h5", out=tmp_path, workers=1)

    html = Path(result["sessions"][0]["report"]).read_text(encoding="utf-8")
    assert all(text in html for text in ("0.71°", "100 Hz", "imported on"))
    assert "pinwheel" not in html


@given(
    st.lists(st.integers(-9999, 9999), min_size=4, max_size=4, unique=True),
    st.sampled_from([" ", "\t", "  "]),
    st.text("abé_1", min_size=1, max_size=8),
)
def test_interest_area_rectangle_is_parsed_for_any_corner_order(coordinates, separator, name):
    x_px, y_px = sorted(coordinates[::2]), sorted(coordinates[1::2])

    shape = _parse_shape(separator.join(["RECTANGLE", "1", *map(str, coordinates), name]), (10, 20))

    assert shape == {"name": name, "rectangle": [x_px[0] - 10, y_px[0] - 20, x_px[1] - 10, y_px[1] - 20]}
