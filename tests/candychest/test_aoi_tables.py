"""The tables of gaze events and of trials × AOIs, on a recording without a game whose values are known."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import candychest
from candychest_analysis.gaze.pupil import build_pupil_table
from candychest_common.markers import Marker
from candychest_common.samples import GazeSample
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter

AOIS = """
aois:
  - {name: target, rectangle: [200, 300, 600, 700], trials: {stimulus name: dog}}
  - {name: target, ellipse: [1300, 300, 1700, 700], trials: {stimulus name: cat}}
  - {name: top, polygon: [[860, 0], [1060, 0], [960, 200]], start_s: 1}
"""
LEFT, RIGHT, CENTRE, TOP, LOST = (400, 500), (1500, 500), (960, 540), (960, 80), (np.nan, np.nan)
# Three trials of 3 s. The second has a blink, and the third no gaze.
GAZE = [
    *[(CENTRE, 0.5), (LEFT, 1.0), (RIGHT, 0.5), (LEFT, 1.0)],
    *[(TOP, 1.5), (LOST, 0.2), (RIGHT, 1.3)],
    *[(LOST, 3.0), (CENTRE, 0.5)],
]


def write_recording(directory, participant_id="007"):
    positions = [position for position, duration_s in GAZE for _ in range(round(duration_s * 100))]
    samples = [
        GazeSample(index / 100, x + index % 2, y, left_pupil_mm=4 + (index >= 300) + 0 * x)
        for index, (x, y) in enumerate(positions)
    ]
    markers = [
        marker
        for index, name in enumerate(["dog", "cat", "dog"])
        for marker in (
            Marker(3.0 * index, "trial_start", {"trial": index + 1, "stimulus name": name}),
            Marker(3.0 * index + 3, "trial_end", {}),
        )
    ]
    with SessionWriter(directory / f"{participant_id}.h5", Header(Participant(participant_id))) as writer:
        writer.add_samples("gaze", samples)
        writer.add_markers(markers)
    return writer.path


@pytest.fixture
def aoi_path(tmp_path):
    (tmp_path / "aois.yaml").write_text(AOIS)
    return tmp_path / "aois.yaml"


@pytest.fixture
def session(tmp_path, aoi_path):
    with candychest.open_session(write_recording(tmp_path), aois=aoi_path) as opened:
        yield opened


def test_dwell_time_latency_and_fixation_count(session):
    table = session.trial_aois.set_index(["trial", "aoi"])
    columns = ["visible_s", "dwell_time_s", "first_fixation_latency_s", "fixation_count"]

    def get_measures(trial, aoi):
        return table.loc[(trial, aoi), columns].to_numpy(float, na_value=np.nan)

    assert get_measures(1, "target") == pytest.approx([3, 2, 0.5, 2], abs=0.05)
    assert get_measures(1, "top") == pytest.approx([2, 0, np.nan, 0], nan_ok=True)
    assert get_measures(2, "target") == pytest.approx([3, 1.3, 1.7, 1], abs=0.05)
    assert get_measures(2, "top") == pytest.approx([2, 0.5, 0, 1], abs=0.05)
    assert np.isnan(get_measures(3, "target")[1:]).all()
    assert table.loc[(3, "target"), "track_loss"] == 1
    assert table.loc[(2, "top"), ["pupil_mm", "pupil_change_mm"]].tolist() == pytest.approx([5, 1])


def test_imported_table_has_a_trial_for_each_run_of_its_stimulus(tmp_path, aoi_path):
    stimuli = np.repeat(["dog", None, "cat", "dog"], 100)
    table = {
        "time_s": np.arange(400) / 100,
        "x_px": 400 + np.arange(400) % 2,
        "y_px": 500,
        "Stimulus": stimuli,
    }
    pd.DataFrame(table).to_csv(tmp_path / "P.csv", index=False)
    aoi_path.write_text(AOIS.replace("stimulus name", "stimulus"))

    candychest.import_session(tmp_path / "P.csv", out=tmp_path)

    with candychest.open_session(tmp_path / "P_visit1.h5", aois=aoi_path) as session:
        rows = session.trial_aois.query("aoi == 'target'")
    assert rows["stimulus"].tolist() == ["dog", "cat", "dog"]
    assert rows["dwell_time_s"].tolist() == pytest.approx([1, 0, 1], abs=0.05)


def test_events_and_samples_have_their_aois(session):
    assert session.fixations["aoi"].fillna("").tolist() == ["", "target", "", "target", "", "target", ""]
    assert session.saccades["time_s"].tolist() == pytest.approx([0.5, 1.5, 2, 3], abs=0.02)
    assert session.saccades["amplitude_deg"][1] == pytest.approx(23.85, abs=0.05)
    assert session.blinks[["time_s", "duration_s"]].to_numpy().ravel() == pytest.approx([4.5, 0.2])
    assert session.gaze_aois["aoi"].value_counts().to_dict() == {"target": 330, "top": 50}


def test_epochs_take_derived_tables_and_refuse_a_mistyped_field(session, caplog):
    window = {"before_s": 0, "after_s": 2.9}

    assert session.epochs("fixations", "trial_start", **window)["epoch"].tolist() == [0, 0, 0, 0, 1, 1]
    assert session.epochs("pupil", "trial_start", trial=2, **window)["interpolated"].any()
    with pytest.raises(candychest.InputError, match="no field 'trail'; did you mean 'trial'"):
        session.epochs("gaze", "trial_start", trail=2, **window)
    with pytest.raises(candychest.InputError, match="did you mean 'fixations'"):
        session.epochs("fixation", "trial_start", **window)
    with pytest.raises(candychest.InputError, match="has no video"):
        session.epochs("face", "trial_start", **window)
    assert session.epochs("gaze", "trial_start", **window, **{"stimulus name": "dgo"}).empty
    assert "did you mean 'dog'" in caplog.text


@pytest.mark.parametrize("export_format", ["csv", "spss"])
def test_export_joins_only_the_diagnosis(tmp_path, aoi_path, export_format):
    (tmp_path / "labels.csv").write_text("ID;Name;Final group\n7;Anna;ASD\n")
    paths = [write_recording(tmp_path), write_recording(tmp_path, "P02")]

    result = candychest.export(
        *paths, format=export_format, out=tmp_path / "out", labels=tmp_path / "labels.csv", aois=aoi_path
    )

    for name in ("features", "trial_aois", "fixations", "saccades", "blinks"):
        if export_format == "csv":
            groups = pd.read_csv(tmp_path / "out" / f"{name}.csv")["Final group"].fillna("")
        else:
            groups = pyreadstat.read_sav(str(tmp_path / "out" / f"{name}.sav"))[0]["Final_group"]
        assert groups.unique().tolist() == ["ASD", ""]
    assert result["warnings"][0] == "labels.csv has no label for P02."
    assert not any(b"Anna" in path.read_bytes() for path in (tmp_path / "out").glob("*.*"))


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("rectangle: [600, 300, 200, 700]", "left < right"),
        ("rectangle: [0.1, 0.1, 0.5, 0.5]", "units: fraction"),
        ("start_s: 1", "exactly one of"),
        ("rectangle: [0, 0, 9, 9], trials: {trail: 1}", "did you mean 'trial'"),
        ("rectangle: [0, 0, 9, 9], trials: {trial: 4}", "No AOI in `aois` is shown"),
    ],
)
def test_invalid_aoi_file_is_refused(tmp_path, aoi_path, definition, message):
    aoi_path.write_text(f"aois:\n  - {{name: a, {definition}}}\n")

    with pytest.raises(candychest.InputError, match=message):
        candychest.export(write_recording(tmp_path), format="csv", out=tmp_path / "out", aois=aoi_path)


def test_pupil_has_no_blink_artefact_or_step_and_long_gaps_stay_missing():
    time_s = np.arange(400) / 100
    left_mm, right_mm = 3.8 + time_s / 10, 4.2 + time_s / 10
    left_mm[20:60] = np.nan
    for sizes_mm in (left_mm, right_mm):
        sizes_mm[97:123], sizes_mm[100:120], sizes_mm[200:300] = 2.0, 0, np.nan
    gaze = pd.DataFrame({"time_s": time_s, "left_pupil_mm": left_mm, "right_pupil_mm": right_mm})

    pupil_mm = build_pupil_table(gaze)["pupil_mm"]

    assert pupil_mm[:190].to_numpy() == pytest.approx(4 + time_s[:190] / 10)
    assert pupil_mm[200:300].isna().all()
