import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import candychest
from candychest_analysis.features import split_halves
from candychest_analysis.report import study_files
from candychest_analysis.statistics import clusters
from candychest_analysis.statistics.growth_curves import build_polynomial_basis
from candychest_common.drawing import Sprite
from candychest_common.markers import Marker
from candychest_common.samples import GazeSample
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter

WORD_OPTIONS = {"subject": "ParticipantName", "time": "time_s", "value": "Animate", "trial": "Trial"}
WORD_OPTIONS |= {"start_s": 15.5, "end_s": 21, "max_track_loss": 0.25}


@pytest.fixture(autouse=True)
def skip_slow_figure_formats(monkeypatch):
    monkeypatch.setattr(study_files, "FIGURE_SUFFIXES", (".svg",))


@pytest.fixture(scope="module")
def word_table(shared_data, tmp_path_factory):
    table = pd.read_csv(shared_data / "children" / "word_recognition.csv.gz")
    table = table[table["TimeFromTrialOnset"].between(15_000, 21_500)]
    table["time_s"] = table["TimeFromTrialOnset"] / 1000
    table["Target"] = np.where(table["Trial"].str.contains("Spoon|Bottle"), "Inanimate", "Animate")
    path = tmp_path_factory.mktemp("words") / "words.csv"
    table[["ParticipantName", "Trial", "time_s", "Target", "Animate", "MCDI_Total"]].to_csv(path, index=False)
    return path


def test_eyetrackingr_clusters_are_reproduced(word_table, tmp_path):
    result = candychest.study_timecourse(word_table, within="Target", out=tmp_path, **WORD_OPTIONS)

    first, second = result["clusters"]
    assert [first["start_s"], first["end_s"], second["start_s"], second["end_s"]] == [16.1, 19.3, 19.4, 20.8]
    assert [first["sum_statistic"], second["sum_statistic"]] == pytest.approx([132.29900, 42.31067], abs=1e-5)
    assert first["p"] < 0.001 and 0.001 < second["p"] < 0.02
    assert all(
        text in result["methods"] for text in ("33 of 155 trials", "27 participants", "2.0555", "no onsets")
    )
    assert str(tmp_path / "timecourse_clusters.svg") in result["files"]


def test_eyetrackingr_slope_cluster_is_reproduced(word_table, tmp_path):
    result = candychest.study_timecourse(word_table, group="MCDI_Total", out=tmp_path, **WORD_OPTIONS)

    (cluster,) = [cluster for cluster in result["clusters"] if cluster["start_s"] == 16.1]
    assert (cluster["end_s"], cluster["sum_statistic"]) == pytest.approx((16.4, -6.766357), abs=1e-6)
    assert cluster["p"] == pytest.approx(0.293, abs=0.11)  # three standard errors of its 150 shuffles


@pytest.mark.parametrize("design", ["paired", "groups", "slope"])
def test_t_equals_scipy_and_noise_gives_five_percent(design):
    rng, predictor = np.random.default_rng(1), np.arange(20.0)
    run_test, compute_expected_t = {
        "paired": (clusters.run_sign_flip_test, lambda y, _: stats.ttest_1samp(y, 0).statistic),
        "groups": (
            lambda y, **options: clusters.run_group_test(y, predictor < 8, **options),
            lambda y, x: stats.ttest_ind(y[x < 8], y[x >= 8], equal_var=False).statistic,
        ),
        "slope": (
            lambda y, **options: clusters.run_slope_test(y, predictor, **options),
            lambda y, x: stats.linregress(x, y).slope / stats.linregress(x, y).stderr,
        ),
    }[design]
    noise = signal.lfilter([1], [1, -0.8], rng.normal(size=(1000, 20, 30)))
    noise[rng.random(noise.shape) < 0.1] = np.nan

    tests = [run_test(values, permutations=99, rng=rng) for values in noise]

    expected_t = [compute_expected_t(y[np.isfinite(y)], predictor[np.isfinite(y)]) for y in noise[0].T]
    assert tests[0].t == pytest.approx(expected_t)
    assert 0.03 < np.mean([any(cluster.p <= 0.05 for cluster in test.clusters) for test in tests]) < 0.07


def test_polynomials_equal_those_of_r():
    expected = [[-0.6324555, 0.5345225], [-0.3162278, -0.2672612], [0, -0.5345225]]  # poly(1:5, 2)

    assert build_polynomial_basis(5, 2)[:3, 1:] == pytest.approx(np.array(expected), abs=1e-7)


def write_session(directory, number):
    """After a win, gaze is on the toy from 0.5 to 1.5 s, and the pupil is 0.4 mm wider from 1 s."""
    rng, time_s = np.random.default_rng(number), np.arange(1000) / 50
    since_s, is_win = (time_s - 1) % 5, (time_s - 1) // 5 % 2 == 0
    x_px = np.where(is_win & (since_s >= 0.5) & (since_s < 1.5), 400.0, 1500.0) + rng.normal(0, 1, 1000)
    pupil_mm = 3 + number / 4 + 0.4 * (is_win & (since_s >= 1) & (since_s < 4)) + rng.normal(0, 0.02, 1000)
    is_lost = ((since_s >= 2.0) & (since_s < 2.3)) | (time_s > 16.5) | (time_s < number / 25)
    x_px[is_lost], pupil_mm[is_lost] = np.nan, 0
    with SessionWriter(directory / f"P{number}.h5", Header(Participant(f"P{number}"))) as writer:
        samples = zip(time_s, x_px, pupil_mm, strict=True)
        writer.add_samples("gaze", [GazeSample(t, x, 500, left_pupil_mm=size) for t, x, size in samples])
        writer.add_markers(
            [Marker(1.0 + 5 * i, "fixed_outcome", {"result": ("win", "loss")[i % 2]}) for i in range(4)]
        )
        writer.add_draw_lists(
            [(float(t), (Sprite("", 400, 500, 200, 200, area="toy"),), False) for t in range(20)]
        )


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    for number in range(8):
        write_session(directory, number)
    rows = "".join(f"P{number},{'ASD' if number < 3 else 'TD'}\n" for number in range(8))
    (directory / "labels.csv").write_text(f"participant,group\n{rows}")
    return directory


def run_on_cohort(cohort, out, **options):
    options = {"event": "fixed_outcome", "within": "result", "workers": 1, "bin_s": 0.25} | options
    return candychest.study_timecourse(cohort, out=out, **options)


def test_looking_in_sessions_and_a_sentence_for_a_small_group(cohort, tmp_path):
    result = run_on_cohort(cohort, tmp_path, value="toy", labels=cohort / "labels.csv")

    assert [(each["contrast"], each["start_s"], each["end_s"]) for each in result["clusters"]] == [
        ("loss − win", 0.5, 1.5)
    ]
    assert result["clusters"][0]["p"] == pytest.approx(2 / 2**8, abs=0.003)
    assert (
        "'ASD − TD' is not tested: a group has data of 3 participants, and each needs 4."
        in result["warnings"]
    )
    assert "8 of 32 trials were excluded (track loss: 8)" in result["methods"]
    assert "I-VT" in result["methods"]
    assert not any(text in result["methods"] for text in ("Welch", "Webcam"))


def test_pupil_has_its_baseline_subtracted_and_its_blinks_interpolated(cohort, tmp_path):
    result = run_on_cohort(cohort, tmp_path, value="pupil", degree=0)

    means = pd.read_csv(tmp_path / "timecourse_means.csv").query("condition == 'win'")
    assert means["mean"].to_numpy() == pytest.approx(0.4 * (means["start_s"] >= 1), abs=0.02)
    assert result["growth_curves"][0]["estimate"] == pytest.approx(-0.4 * 8 / 14, abs=0.01)


def test_chance_is_tested_in_each_condition_and_group(cohort, tmp_path):
    (tmp_path / "labels.csv").write_text("id,group\n" + "".join(f"P{n},{'AB'[n > 5]}\n" for n in range(8)))

    result = run_on_cohort(
        cohort, tmp_path, value="toy", chance=0.5, labels=tmp_path / "labels.csv", start_s=0.5, end_s=1.5
    )

    chance_clusters = [each for each in result["clusters"] if each["effect"] == "chance"]
    assert [(each["contrast"], each["sum_statistic"] > 0) for each in chance_clusters] == [
        ("A, loss − chance", False),
        ("A, win − chance", True),
    ]
    assert "against chance (0.5)" in result["methods"]
    assert any("'B, win − chance' is not tested" in warning for warning in result["warnings"])


def test_pauses_between_imported_trials_exclude_none(shared_data, tmp_path):
    candychest.import_session(shared_data / "trackers" / "smi_samples.txt", out=tmp_path, participant="P")

    result = candychest.study_timecourse(
        tmp_path, out=tmp_path / "out", event="trial_start", value="pupil", baseline_s=0
    )

    assert "0 of 24 trials were excluded" in result["methods"]
    with candychest.open_session(tmp_path / "P_visit1.h5") as session:
        assert session.trial_aois["left_out"].tolist() == [0] * 24


def test_pupil_in_arbitrary_units_needs_its_own_value(shared_data, tmp_path):
    candychest.import_session(shared_data / "trackers" / "eyelink.asc", out=tmp_path, participant="P")
    options = {"out": tmp_path / "out", "event": "trial_start", "start_s": 0, "end_s": 0.1, "baseline_s": 0}

    with pytest.raises(candychest.InputError, match="arbitrary units, which are the value 'pupil_au'"):
        candychest.study_timecourse(tmp_path, value="pupil", **options)
    candychest.study_timecourse(tmp_path, value="pupil_au", max_track_loss=0.9, **options)

    assert pd.read_csv(tmp_path / "out" / "timecourse_means.csv")["mean"].item() > 100


def run_reliability(cohort, out, **options):
    return candychest.study_reliability(cohort, out=out, features="gaze_lost_share", **options)


@pytest.mark.parametrize("run_study", [partial(run_on_cohort, value="toy"), run_reliability])
def test_dask_gives_the_same_result(cohort, tmp_path, run_study):
    distributed = pytest.importorskip("distributed")
    copies = [
        shutil.copytree(cohort, tmp_path / name, ignore=shutil.ignore_patterns("*.results")) for name in "ab"
    ]
    local = run_study(copies[0], tmp_path / "local", workers=1)

    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = run_study(copies[1], tmp_path / "dask", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 8

    local_tables, remote_tables = (
        [Path(file).read_text().replace(str(copy), "") for file in result["files"] if file.endswith(".csv")]
        for result, copy in zip((local, remote), copies, strict=True)
    )
    assert local_tables == remote_tables


def test_split_halves_are_computed_once(cohort, tmp_path, monkeypatch):
    first = run_reliability(cohort, tmp_path / "first", workers=1)
    monkeypatch.delattr(split_halves, "compute_half_features")

    assert run_reliability(cohort, tmp_path / "second", workers=1)["halves"] == first["halves"] != []


def test_cohort_report_has_groups_and_exclusions(cohort, tmp_path):
    sessions = [Path(shutil.copy(cohort / f"P{number}.h5", tmp_path)) for number in (0, 1, 3, 4)]
    candychest.amend(sessions[1], exclude=True, reason="fell asleep")
    (tmp_path / "labels.csv").write_text("ID;Diagnosis;Name\np0;ASD;Ann\nP1;ASD;Bo\nP3;TD;Cy\n")

    result = candychest.analyse(sessions, labels=tmp_path / "labels.csv", typical="td", workers=1)

    page, table = Path(result["report"]).read_text(), pd.read_csv(result["table"])
    assert table["Diagnosis"].fillna("").tolist() == ["ASD", "TD", ""]
    assert "Name" not in table
    for text in (">ASD</th>", ">TD</th>", "no label for P4", "fell asleep", "no distance from typical"):
        assert text in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": "tooy"}, "did you mean 'toy'"),
        ({"event": "fixed_outcomes"}, "did you mean 'fixed_outcome'"),
        ({"within": "results"}, "did you mean 'result'"),
        ({"where": "result=wins"}, "did you mean 'win'"),
        ({"value": "happy"}, "no video"),
        ({"end_s": 3000}, "times are in seconds"),
        ({"max_track_loss": 0.01}, r"Every trial is left out \(track loss: 32\)"),
    ],
)
def test_invalid_option_is_refused(cohort, tmp_path, options, message):
    with pytest.raises(candychest.InputError, match=message):
        run_on_cohort(cohort, tmp_path, **{"value": "toy"} | options)
