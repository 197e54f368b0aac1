"""Each maker's format in variants that are built from its documentation."""

import gzip
import json
import pickle
import re

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

import candychest
from candychest_analysis.gaze.formats import table as table_reader
from candychest_analysis.gaze.formats import text

COUNT = 120
INDICES = np.arange(COUNT)
IS_LOST = (INDICES >= 50) & (INDICES < 62)
X_PX = np.where(INDICES < 56, 400.5, 1200.5)
TIME_US = np.rint(INDICES * 1e6 / 60).astype(int) + 5_000_000


def format_table(columns, *, sep="\t", **options):
    return pd.DataFrame(columns).to_csv(sep=sep, index=False, lineterminator="\n", **options)


def build_pro_lab(*, time_name="Recording timestamp", scale=1, **options):
    table = pd.DataFrame({time_name: TIME_US // scale, "Sensor": "Eye Tracker", "Participant name": "P1"})
    for eye, shift_px in (("left", -10), ("right", 10)):
        table[f"Gaze point {eye} X"], table[f"Gaze point {eye} Y"] = X_PX + shift_px, 300.5
        table[f"Validity {eye}"] = np.where(IS_LOST, "Invalid", "Valid")
    table["Presented Stimulus name"] = np.where(INDICES < 80, "café", "dog")
    event = pd.DataFrame(
        {time_name: [TIME_US[10] // scale], "Participant name": "P1", "Event": "Key", "Event value": "a"}
    )
    return format_table(pd.concat([table[:10], event, table[10:]]), **options)


def build_studio():
    columns = {"RecordingResolution": "1920 x 1080", "RecordingTimestamp": TIME_US // 1000}
    for eye in ("Left", "Right"):
        columns |= {f"GazePoint{eye}X (ADCSpx)": X_PX, f"GazePoint{eye}Y (ADCSpx)": 300.5}
        columns |= {f"Validity{eye}": 4 * IS_LOST, f"Pupil{eye}": np.where(IS_LOST, -1, 3.5)}
    table = pd.DataFrame(columns | {"GazePointX (MCSpx)": 7})
    event = pd.DataFrame({"RecordingTimestamp": [5170], "StudioEvent": "Key", "StudioEventData": "a"})
    return format_table(pd.concat([table[:10].astype(object), event, table[10:].astype(object)]))


def build_idf(program="iView", eye="R"):
    columns = {"Time": TIME_US, "Type": "SMP", "Trial": 1}
    columns |= {f"{eye} POR X [px]": X_PX * ~IS_LOST, f"{eye} POR Y [px]": 300.5 * ~IS_LOST}
    lines = format_table(columns).splitlines()
    lines.insert(11, "5170000\tMSG\t1\t# Message: Key a")
    return "\r\n".join([f"## [{program}]", "## Calibration Area:\t1920\t1080", "## ", *lines, ""])


def build_begaze(participants=("P1",)):
    columns = {
        "RecordingTime [ms]": TIME_US / 1000,
        "Trial": "Trial001",
        "Stimulus": "a.jpg",
        "Category Group": "Eye",
    }
    columns |= {"Category Right": np.where(IS_LOST, "Blink", "Fixation"), "Content": "-"}
    table = pd.DataFrame(
        columns | {"Point of Regard Right X [px]": X_PX, "Point of Regard Right Y [px]": 300.5}
    )
    separator = dict.fromkeys(table, "-") | {
        "RecordingTime [ms]": 5000,
        "Category Group": "Information",
        "Content": "Key a",
    }
    table = pd.concat([pd.DataFrame([separator]), table])
    return format_table(pd.concat(table.assign(Participant=name) for name in participants))


def build_gazepoint():
    columns = {
        "MEDIA_ID": INDICES // 80,
        "MEDIA_NAME": "a",
        "TIME(2020/01/01 10:00:00.000)": INDICES % 80 / 60,
    }
    columns |= {"TIMETICK(f=10000000)": TIME_US * 10, "BPOGX": X_PX / 1920, "BPOGY": 300.5 / 1080}
    return format_table(
        columns | {"BPOGV": 1 - IS_LOST, "USER": np.where(INDICES < 10, "", "Key a")}, sep=","
    )


def build_asc(times_ms=TIME_US // 1000, eye="RIGHT", start_ms=4999, trial="a", suffix=""):
    samples = [
        f"{time_ms}\t   .\t   .\t    0.0\t..."
        if is_lost
        else f"{time_ms}\t {x_px}\t  300.5\t  900.0\t...{suffix}"
        for time_ms, x_px, is_lost in zip(times_ms, X_PX, IS_LOST, strict=True)
    ]
    lines = [
        "** CONVERTED FROM a.edf",
        f"MSG\t{start_ms} TRIALID {trial}",
        f"START\t{start_ms} \t{eye}\tSAMPLES",
    ]
    lines += [
        f"SAMPLES\tGAZE\t{eye}\tRATE\t60.00",
        *samples[:10],
        f"MSG\t{start_ms + 181} 10 Key a",
        "SFIX R 5170",
        *samples[10:],
    ]
    lines += [f"END\t{times_ms[-1] + 1}", f"MSG\t{times_ms[-1] + 2} !V TRIAL_VAR side left"]
    return "\n".join([*lines, f"MSG\t{times_ms[-1] + 3} TRIAL_RESULT 0", ""])


def write_iohub(path, *, is_binocular=True):
    columns = {"session_id": 1, "time": TIME_US / 1e6, "status": 22 * IS_LOST} | (
        {} if is_binocular else {"eye": 22}
    )
    for prefix in ("left_", "right_") if is_binocular else ("",):
        columns |= {f"{prefix}gaze_x": (X_PX - 960) / 1080, f"{prefix}gaze_y": (540 - 300.5) / 1080}
        columns |= {f"{prefix}pupil_measure1": 3.5, f"{prefix}pupil_measure1_type": 77}
    name = "BinocularEyeSampleEvent" if is_binocular else "MonocularEyeSampleEvent"
    messages = np.array([(1, 5.17, b"Key a")], [("session_id", "u1"), ("time", "f8"), ("text", "S128")])
    with h5py.File(path, "w") as root:
        root[f"data_collection/events/eyetracker/{name}"] = pd.DataFrame(columns).to_records(index=False)
        root["data_collection/events/experiment/MessageEvent"] = messages
    return path


def assert_planted_gaze(result, table):
    assert [result[key] for key in ("samples", "fixations", "blinks")] == [COUNT, 2, 1]
    assert (result["rate_hz"], result["lost_share"]) == pytest.approx((60, 0.1), rel=0.005)
    np.testing.assert_allclose(table.x_px, np.where(IS_LOST, np.nan, X_PX), atol=0.01)
    np.testing.assert_allclose(table.y_px.dropna(), 300.5, atol=0.01)


TEXT_FILES = {
    "pro_lab_microseconds": ("Tobii Pro Lab", build_pro_lab()),
    "pro_lab_milliseconds": (
        "Tobii Pro Lab",
        build_pro_lab(time_name="Recording timestamp [ms]", scale=1000),
    ),
    "pro_lab_german_csv": ("Tobii Pro Lab", build_pro_lab(sep=";", decimal=",")),
    "pro_lab_quoted": ("Tobii Pro Lab", build_pro_lab(quoting=1)),
    "studio": ("Tobii Studio", build_studio()),
    "studio_from_pandas": ("Tobii Studio", build_studio().replace("\t4\t", "\t4.0\t")),
    "pro_lab_retyped": (
        "Tobii Pro Lab",
        build_pro_lab().replace("Eye Tracker", " eye tracker ", 3).replace("Invalid", "INVALID", 3),
    ),
    "pro_lab_from_excel": ("Tobii Pro Lab", build_pro_lab().replace("P1", '"P\t1"')),
    "pro_lab_stray_quotes": ("Tobii Pro Lab", build_pro_lab().replace("\tdog", '\t"dog')),
    "idf_right_eye": ("SMI IDF Converter", build_idf()),
    "begaze_legacy": ("SMI BeGaze", build_idf("BeGaze", "B")),
    "begaze": ("SMI BeGaze", build_begaze()),
    "gazepoint_two_stimuli": ("Gazepoint", build_gazepoint()),
    "asc": ("EyeLink ASC", build_asc()),
    "asc_remote": ("EyeLink ASC", build_asc(suffix=" \t 5229.0\t 3659.0\t  575.1 .............")),
}


@pytest.mark.parametrize("name", TEXT_FILES)
def test_a_text_format_gives_the_planted_gaze_and_message(run_gaze, run_import, tmp_path, name):
    expected_format, content = TEXT_FILES[name]

    result, table = run_gaze(content)
    _, session = run_import(tmp_path / "recording.dat")

    assert_planted_gaze(result, table)
    assert (result["format"], result["warnings"]) == (expected_format, [])
    (onset_s,) = session.markers.time_s[session.markers.text == "Key a"]
    assert onset_s == pytest.approx(0 if name == "begaze" else 0.17, abs=0.005)


@pytest.mark.parametrize(
    "encode",
    [
        lambda content: content.encode("utf-16"),
        lambda content: content.encode("utf-8-sig"),
        lambda content: content.replace("\n", "\r\n").encode("cp1252"),
        lambda content: content.replace("\n", "\r").encode(),
        lambda content: gzip.compress(content.encode()),
    ],
    ids=["utf16", "bom", "windows", "classic_mac", "gzip"],
)
def test_the_encoding_and_the_block_size_change_nothing(run_gaze, monkeypatch, encode):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1001)

    result, table = run_gaze(encode(build_pro_lab()))

    assert_planted_gaze(result, table)
    assert table.stimulus.unique().tolist() == ["café", "dog"]


@pytest.mark.parametrize("name", ["pro_lab_microseconds", "studio", "begaze", "begaze_legacy"])
def test_a_workbook_gives_the_same_result_as_the_text_export(run_gaze, tmp_path, name):
    workbook = openpyxl.Workbook()
    for line in TEXT_FILES[name][1].splitlines():
        cells = line.split("\t")
        workbook.active.append([float(cell) if re.fullmatch(r"-?[\d.]+", cell) else cell for cell in cells])
    workbook.save(tmp_path / "export.xlsx")
    expected, expected_table = run_gaze(TEXT_FILES[name][1])

    result, table = run_gaze(tmp_path / "export.xlsx")

    assert result == expected
    pd.testing.assert_frame_equal(table, expected_table)


@pytest.mark.parametrize("is_binocular", [True, False])
def test_iohub_needs_its_units_and_gives_the_planted_gaze(run_gaze, tmp_path, is_binocular):
    path = write_iohub(tmp_path / "a.hdf5", is_binocular=is_binocular)
    with pytest.raises(candychest.InputError, match="units=height"):
        run_gaze(path)

    result, table = run_gaze(path, units="height")

    assert_planted_gaze(result, table)
    assert (table.right_pupil_mm[0], result["recordings"][0]["messages"]) == (3.5, 1)


def test_an_hdf5_file_with_a_damaged_float_type_is_refused(run_gaze, tmp_path):
    data = write_iohub(tmp_path / "a.hdf5").read_bytes()
    float64_properties = bytes([52, 11, 0, 52]) + (1023).to_bytes(
        4, "little"
    )  # the last is the exponent bias

    with pytest.raises(candychest.InputError, match="the type of 'time' is not valid"):
        run_gaze(data.replace(float64_properties, float64_properties[:4] + b"\0\4\0\0"), units="height")


def test_an_hdf5_link_to_another_file_is_not_followed(run_gaze, tmp_path):
    with h5py.File(tmp_path / "link.h5", "w") as root:
        root["data_collection"] = h5py.ExternalLink(write_iohub(tmp_path / "a.hdf5"), "data_collection")

    with pytest.raises(candychest.InputError, match="none of the known formats"):
        run_gaze(tmp_path / "link.h5", units="height")


def test_eyelink_trials_have_their_variables_and_a_pause_is_neither_loss_nor_a_blink(
    run_gaze, run_import, tmp_path
):
    content = build_asc() + build_asc(TIME_US // 1000 + 2200, "LEFT", 7199, "b")

    result, table = run_gaze(content)
    _, session = run_import(tmp_path / "recording.dat")

    assert (result["blinks"], result["lost_share"]) == (2, pytest.approx(0.1, abs=0.001))
    assert table.left_x_px.count() == table.right_x_px.count() == 108
    epoch = session.epochs("gaze", "trial_start", before_s=0, after_s=0.5, stimulus="b", var_side="left")
    assert epoch.time_s.min() == pytest.approx(2.2)
    assert session.left_out_spans[0] == pytest.approx((2, 2.2), abs=0.002)


def test_eyelink_at_2000_hz_has_half_milliseconds(run_gaze):
    result, _ = run_gaze(build_asc(5000 + INDICES // 2))

    assert result["rate_hz"] == pytest.approx(2000)


@pytest.mark.parametrize("content", [build_asc(), build_pro_lab()], ids=["asc", "pro_lab"])
def test_a_truncated_file_is_incomplete_and_its_partial_row_is_left_out(run_import, tmp_path, content):
    (tmp_path / "a.txt").write_text(content[: content.rindex("300.5") + 1], encoding="utf-8")

    info, session = run_import(tmp_path / "a.txt")

    assert (info["ending"], len(session.gaze), session.gaze.y_px.min()) == (
        "source_damaged",
        COUNT - 1,
        300.5,
    )


@pytest.mark.parametrize(
    ("last_row", "warning"),
    [("Total,,700,9,60,30,108,\n", "taken for totals"), ("1,a,,,0.5,0.5,1,\n", "without a time")],
)
def test_a_row_that_is_no_sample_is_left_out_with_a_warning(run_gaze, last_row, warning):
    result, table = run_gaze(build_gazepoint() + last_row)

    assert_planted_gaze(result, table)
    assert warning in result["warnings"][0]


def test_trials_whose_times_overlap_are_recordings_of_their_own(run_gaze):
    result, _ = run_gaze(build_pro_lab() + build_pro_lab())

    assert [entry["samples"] for entry in result["recordings"]] == [80, 40, 80, 40]


def test_two_participants_in_one_file_are_never_one_session(run_gaze, run_import, tmp_path):
    result, table = run_gaze(build_begaze(["P1", "P2"]))
    with pytest.raises(candychest.InputError, match="choose it with `recording`: 'P1', 'P2'"):
        run_import(tmp_path / "recording.dat")

    _, session = run_import(tmp_path / "recording.dat", recording="P2", participant="K2")

    assert (result["fixations"], table.recording.unique().tolist(), len(session.gaze)) == (
        4,
        ["P1", "P2"],
        COUNT,
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n", {}, r"^[^;]+ has none of the known formats, which are Tobii .* EyeLink .* XDF, .*\.$"),
        (pickle.dumps([1]), {}, "is a pickle"),
        (gzip.compress(build_asc().encode())[:-20], {}, "truncated or damaged gzip"),
        (build_asc().replace("GAZE", "HREF"), {}, "head-referenced"),
        (
            build_asc().replace("1200.5", "12x0.5"),
            {},
            "line 69: '12x0.5' in column 'right_x_px' is not a number",
        ),
        (build_pro_lab().replace("left X", "3D X"), {}, "no timed gaze on a screen"),
        (build_idf(), {"by": "Trial"}, "leave out `by`"),
        (build_idf(), {"screen": {}}, "give `screen_mm`, `distance_mm`"),
    ],
    ids=["unknown", "pickle", "gzip", "href", "cell", "glasses", "option", "screen"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(run_gaze, content, options, message):
    with pytest.raises(candychest.InputError, match=message):
        run_gaze(content, **options)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (
            {"t": TIME_US, "gx": X_PX / 1920, "gy": 300.5 / 1080, "ok": ~IS_LOST},
            {
                "time_column": "t",
                "time_unit": "us",
                "x_column": "gx",
                "y_column": "gy",
                "valid_column": "ok",
                "units": "fraction",
            },
        ),
        (
            {"Time [ms]": TIME_US / 1000, "lx": np.where(IS_LOST | (INDICES < 9), -999, X_PX), "rx": X_PX}
            | {
                "ly": np.where(IS_LOST | (INDICES < 9), -999, 300.5),
                "ry": 300.5,
                "lv": 0 * INDICES,
                "rv": 4 * IS_LOST,
            },
            {"time_column": "Time [ms]", "x_column": "lx,rx", "y_column": "ly,ry", "valid_column": "lv,rv"},
        ),
        (
            {"time_s": INDICES / 60, "x_px": (X_PX - 960) * ~IS_LOST, "y_px": 239.5 * ~IS_LOST},
            {"origin": "center"},
        ),
        ({"time_s": INDICES / 60, "x_px": np.where(IS_LOST, 9999, X_PX), "y_px": 300.5}, {}),
    ],
    ids=["fractions_with_flag", "two_eyes", "centre_with_zeros", "code_in_x_only"],
)
def test_any_table_is_read_through_the_column_options(run_gaze, columns, options):
    assert_planted_gaze(*run_gaze(gzip.compress(format_table(columns).encode()), **options))


@pytest.mark.parametrize("last_row", ["", "Total,1,1,1\n", "2,1.5,1,1.5\n"])
def test_a_large_table_is_read_as_a_small_one(run_gaze, monkeypatch, last_row):
    columns = {"time_s": INDICES / 60, "x_px": np.where(IS_LOST, np.nan, X_PX), "y_px": 300.5, "trial": 1}
    content = format_table(columns, sep=",") + last_row
    _, expected = run_gaze(content)
    monkeypatch.setattr(table_reader, "MIN_LARGE_TABLE_BYTES", 0)

    pd.testing.assert_frame_equal(run_gaze(content)[1], expected)


def test_a_flag_that_is_not_read_is_named(run_gaze):
    result, _ = run_gaze(
        format_table({"time_s": INDICES / 60, "x_px": X_PX, "y_px": 300, "TrackLoss": IS_LOST})
    )

    assert "'TrackLoss' may mark lost gaze" in result["warnings"][0]


def test_interleaved_recordings_keep_their_rows_and_the_time_between_them_is_not_lost(run_gaze, tmp_path):
    first = pd.DataFrame(
        {"id": "007", "time_s": INDICES / 60, "x_px": np.where(IS_LOST, np.nan, X_PX), "y_px": 300}
    )
    rows = pd.concat([first, first.assign(id="8", time_s=first.time_s + 100)]).sort_index(kind="stable")

    result, table = run_gaze(format_table(rows), by="id", fixations_out=tmp_path / "fixations.csv")

    assert (result["lost_share"], table.time_s[1]) == (pytest.approx(0.1), 100)
    assert pd.read_csv(tmp_path / "fixations.csv", dtype=str).id.tolist() == ["007", "007", "8", "8"]


def test_a_video_may_start_before_a_makers_recording(run_import, tmp_path):
    from candychest.simulation.portrait import write_portrait_video

    (tmp_path / "a.asc").write_text(build_asc(), encoding="utf-8")

    _, session = run_import(
        tmp_path / "a.asc", video=write_portrait_video(tmp_path / "a.mp4"), video_start_s=-0.5
    )

    assert (session.frames.time_s[0], session.gaze.time_s[0]) == pytest.approx((0, 0.5))


def test_bids_has_the_trackers_rate_across_an_outage(run_import, tmp_path):
    time_s = np.concatenate([INDICES, INDICES + 200]) / 60
    (tmp_path / "a.csv").write_text(
        format_table({"time_s": time_s, "x_px": 500, "y_px": 300}), encoding="utf-8"
    )
    info, _ = run_import(tmp_path / "a.csv", allow_sharing=True)

    candychest.export(info["session"], format="bids", out=tmp_path / "bids")

    (sidecar,) = (tmp_path / "bids").rglob("*_physio.json")
    assert json.loads(sidecar.read_text(encoding="utf-8"))["SamplingFrequency"] == 60


@pytest.mark.parametrize(
    "name", ["pro_lab_german_csv", "studio", "idf_right_eye", "begaze", "gazepoint_two_stimuli", "asc"]
)
def test_a_damaged_text_file_is_read_or_refused(assert_survives_damage, name):
    assert_survives_damage(TEXT_FILES[name][1].encode())


def test_a_damaged_hdf5_file_is_read_or_refused(assert_survives_damage, tmp_path):
    assert_survives_damage(write_iohub(tmp_path / "a.hdf5").read_bytes(), units="height")
