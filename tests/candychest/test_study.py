import math
import shutil

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import candychest
from candychest import InputError
from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS
from candychest_analysis.face.formats.facereader import write_facereader_log
from candychest_analysis.face.formats.tables import read_face_table
from candychest_common.markers import Marker
from candychest_recordings.header import Header, Participant
from candychest_recordings.video import open_video
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

IDS = [f"P{number:02}" for number in range(1, 10)]
ASD_IDS = IDS[:4]
FRAME_COUNT = 240


def build_face_table(participant):
    """Return a face table. The ASD group has more surprise, more variance and no effect of condition."""
    rng, is_asd = np.random.default_rng(IDS.index(participant)), participant in ASD_IDS
    table = pd.DataFrame(
        {
            "frame": range(FRAME_COUNT),
            "time_s": np.arange(FRAME_COUNT) / 30,
            "source": participant,
            "status": "ok",
        }
    )
    table[list(EMOTIONS)] = rng.dirichlet([9, 2, 1, 1, 3 if is_asd else 1, 1, 1, 1], FRAME_COUNT).round(6)
    table[list(ACTION_UNITS[:4])] = rng.normal(0.4, 0.1 if is_asd else 0.05, (FRAME_COUNT, 4)).round(6)
    table["condition"] = np.tile(np.repeat(["Joy", "Fear"], 30), FRAME_COUNT // 60)
    table["scene"] = np.repeat(["garden", "chest"], FRAME_COUNT // 2)
    table["au01"] += 0 if is_asd else 0.5 * (table["condition"] == "Joy")
    table.loc[:11, "status"] = ["FIND_FAILED"] * 8 + ["FIT_FAILED"] * 4
    table.loc[:11, [*EMOTIONS, *ACTION_UNITS[:4]]] = np.nan
    return table


def write_run(directory, modify_table=lambda participant, table: None, ids=IDS):
    directory.mkdir()
    for participant in ids:
        table = build_face_table(participant)
        modify_table(participant, table)
        table.to_csv(directory / f"{participant}_visit1.csv", index=False)
    return directory


@pytest.fixture
def labels(tmp_path):
    path = tmp_path / "groups.csv"
    groups = ["ASD", "asd ", "ASD", "ASD", *["NT"] * 5]
    ages = [61, 66, 58, 64, 45, 50, 41, 48, 52]
    pd.DataFrame({"ID": IDS, "Group": groups, "Age (months)": ages, "Sex": list("mfmfmfmfm")}).to_csv(
        path, index=False
    )
    return path


@pytest.fixture
def first_run(tmp_path):
    return write_run(tmp_path / "run1")


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def test_compare_selects_earlier_visit_over_longer_recording(first_run, labels, output_directory):
    build_face_table("P01")[:120].to_csv(first_run / "P01_visit1.csv", index=False)
    build_face_table("P01").to_csv(first_run / "P01_visit2.csv", index=False)

    (left_out,) = candychest.study_compare(first_run, labels=labels, out=output_directory)["left_out"]

    assert left_out["recording"].endswith("P01_visit2.csv")


def test_compare_skips_recycle_bin_hidden_files_and_earlier_outputs(first_run, labels):
    for directory in (first_run / "$RECYCLE.BIN", first_run / ".Trash"):
        SessionWriter(directory / "P01_visit1.h5", Header(Participant("P01"))).finish()
        shutil.copy(first_run / "P02_visit1.csv", directory)

    for _ in range(2):
        result = candychest.study_compare(first_run, labels=labels, out=first_run / "out", overwrite=True)

        assert (result["n"], result["left_out"]) == (9, [])


def test_compare_flags_simulated_tables(tmp_path, labels, output_directory):
    faces = write_run(tmp_path / "faces", lambda participant, table: table.insert(4, "simulated", 1))
    scores = pd.DataFrame({"participant": IDS, "score": range(9), "simulated": True})
    scores.to_csv(tmp_path / "features.csv", index=False)

    for result in (
        candychest.study_compare(faces, labels=labels, out=output_directory),
        candychest.study_compare(
            tmp_path / "features.csv", labels=labels, value="score", out=output_directory / "b"
        ),
    ):
        assert result["simulated"]
        assert "SIMULATED: 9" in result["warnings"][0]


def test_compare_command_matches_published_mixed_anova(shared_data, output_directory, run_cli):
    table = shared_data / "stats" / "mixed_anova_example.csv"
    options = "--subject subject --group group --within time --value score"

    _, result, _ = run_cli("study", "compare", table, *options.split(), "--out", output_directory)

    effects = result["anova"].values()
    assert [effect["f"] for effect in effects] == pytest.approx([5.0517, 4.0274, 2.7280], abs=1e-4)
    assert [effect["p_uncorrected"] for effect in effects] == pytest.approx(
        [0.02842, 0.02037, 0.06954], abs=1e-5
    )
    assert [effect["partial_eta_squared"] for effect in effects] == pytest.approx(
        [0.080, 0.065, 0.045], abs=5e-4
    )


def test_compare_uses_type_three_sums_of_squares_for_unequal_groups(shared_data, output_directory):
    table = shared_data / "stats" / "obrien_kaiser.csv"
    options = {
        "subject": "subject",
        "group": "treatment",
        "value": "score",
        "out": output_directory,
        "overwrite": True,
    }

    full = candychest.study_compare(table, within="phase,hour", between="gender", **options)
    anova = candychest.study_compare(table, within="phase", **options)["anova"]

    assert [effect["f"] for effect in full["anova"].values()] == pytest.approx(
        [3.9405, 16.1329, 4.8510], abs=1e-4
    )
    assert [effect["f"] for effect in anova.values()] == pytest.approx([2.9139, 19.2939, 5.4304], abs=1e-4)
    assert anova["interaction"]["p"] == pytest.approx(0.004301, abs=1e-6)
    assert (anova["within"]["epsilon"], anova["within"]["mauchly_w"]) == pytest.approx(
        (0.87071, 0.85151), abs=1e-5
    )


def test_compare_detects_simulated_effect_overall_and_per_scene(first_run, labels, output_directory):
    result = candychest.study_compare(first_run, labels=labels, by="scene", out=output_directory)

    assert result["groups"] == {"ASD": 4, "NT": 5}
    assert result["anova"]["interaction"]["p"] < 1e-6
    assert result["anova"]["group"]["f"] is None  # the emotions sum to 1
    assert result["anova_without_neutral"]["group"]["p"] < 1e-3
    assert [part["interaction"]["p"] < 1e-4 for part in result["parts"].values()] == [True, True]
    values = pd.read_csv(output_directory / "compare_values.csv", index_col="participant")
    assert values.loc["P01", "surprised"] == pytest.approx(build_face_table("P01")["surprised"].mean())
    assert "The groups differ in age; pass `covariate='age'` to allow for that." in result["warnings"]
    assert "SciPy" in result["methods"]


def test_compare_on_wide_table_matches_compare_on_face_tables(first_run, labels, output_directory, tmp_path):
    options = {"labels": labels, "covariate": "age", "without": "neutral"}
    from_faces = candychest.study_compare(first_run, out=output_directory, **options)
    options["without"] = None

    from_table = candychest.study_compare(
        output_directory / "compare_values.csv",
        value=EMOTIONS[1:],
        within="emotion",
        out=tmp_path / "again",
        **options,
    )

    assert "Age (months) × emotion" in from_faces["effects"]
    assert from_table["anova"]["interaction"] == pytest.approx(from_faces["anova"]["interaction"])


def test_compare_reports_each_exclusion_with_its_reason(labels, output_directory, tmp_path, run_cli):
    def hide_face(participant, table):
        if participant == "P05":
            table["status"] = "FIND_FAILED"

    first_run = write_run(tmp_path / "run", hide_face, IDS[1:])
    shutil.copy(first_run / "P02_visit1.csv", first_run / "P02_visit2.csv")
    shutil.copy(first_run / "P02_visit1.csv", first_run / "P77.csv")
    (first_run / "P06_visit1.csv").write_text("not,a\nface,table\n", encoding="utf-8")

    status, result, _ = run_cli("study", "compare", first_run, "--labels", labels, "--out", output_directory)

    assert status == 2
    assert {entry["participant"]: entry["reason"] for entry in result["left_out"]} == {
        "P01": "listed in groups.csv, but without data",
        "P02": "another recording of this child is used",
        "P05": "a face in under 25% of frames",
        "P06": "cannot be used",
        "P77": "no matching ID in groups.csv",
    }
    flow = pd.read_csv(output_directory / "compare_flow.csv", index_col="step")
    assert flow.loc[["Entered", "Analysed"], "total"].tolist() == [11, result["n"]] == [11, 6]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,x,1\nb,x,2\nc,y,3", "the group 'y' in 'group' has usable data only from c"),
        ("a,x,1\nb,x,2\nc,y,3\nd,,4", r"at least 2\. Left out \(.+\): d\."),
        ("a,x,1\nb,x,1\nc,y,1\nd,y,1", "The column 'score' is constant"),
        ("a,x,1\nb,x,2\nc,x,3", "needs two groups in 'group'"),
        ("a,x,1\na,y,2\nc,y,3", "'group' differs between the rows of a"),
        ("a,x,1\nb,x,two\nc,y,3", "line 3: 'two' in column 'score' is not a number"),
    ],
)
def test_compare_rejects_invalid_value_table(rows, message, tmp_path, output_directory):
    (tmp_path / "t.csv").write_text(f"id,group,score\n{rows}\n", encoding="utf-8")

    with pytest.raises(InputError, match=message):
        candychest.study_compare(tmp_path / "t.csv", value="score", out=output_directory)


def test_compare_suggests_features_for_sessions_without_video(labels, output_directory, tmp_path):
    SessionWriter(tmp_path / "no_video" / "one.h5", Header(Participant(IDS[0]))).finish()

    with pytest.raises(InputError, match="`features='all'`"):
        candychest.study_compare(tmp_path / "no_video", labels=labels, out=output_directory)


def test_compare_flags_mixed_gaze_sources_and_ignores_the_sex_of_excluded_children(
    labels, output_directory, tmp_path, monkeypatch
):
    for participant in IDS:
        header = Header(Participant(participant, sex="f" if participant == "P09" else None))
        SessionWriter(tmp_path / "sessions" / f"{participant}.h5", header).finish()
    pd.read_csv(labels).drop(columns="Sex").to_csv(labels, index=False)
    features = pd.DataFrame(
        {
            "valence_mean": [*range(8), np.nan],
            "webcam_error_deg": [2.0, *[np.nan] * 8],
            "gaze_source": ["webcam", *["tracker"] * 8],
        }
    ).assign(session=sorted(map(str, (tmp_path / "sessions").glob("*.h5"))), error=None, face_model=None)
    monkeypatch.setattr(
        "candychest_analysis.features.cohort.compute_feature_table", lambda *_, **__: features
    )

    result = candychest.study_compare(
        tmp_path / "sessions", labels=labels, features="valence_mean,webcam_error_deg", out=output_directory
    )

    warnings = " ".join(result["warnings"])
    assert "from the webcam is mixed" in warnings
    assert "Constant for everyone" not in warnings


def test_compare_escapes_user_text_and_requires_overwrite(tmp_path, output_directory):
    rows = [
        f"{participant},{group},{score}"
        for score, (participant, group) in enumerate(zip("abcd", ["<script>$\\x$", "=1+1"] * 2, strict=True))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["id,group,score", *rows]), encoding="utf-8")

    candychest.study_compare(tmp_path / "t.csv", value="score", out=output_directory)

    assert "<script>" not in (output_directory / "compare.html").read_text(encoding="utf-8")
    assert ",'=1+1" in (output_directory / "compare_values.csv").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="overwrite"):
        candychest.study_compare(tmp_path / "t.csv", value="score", out=output_directory)


def write_participants(directory, filenames, listed_ids):
    """Write one face table per file name, and a label table with alternating groups. Return its path."""
    directory.mkdir()
    for filename, participant in zip(filenames, IDS, strict=False):
        build_face_table(participant).to_csv(directory / f"{filename}.csv", index=False)
    rows = [f"{participant},{'ab'[index % 2]}" for index, participant in enumerate(listed_ids)]
    (directory / "groups.csv").write_text("\n".join(["id,group", *rows]), encoding="utf-8")
    return directory / "groups.csv"


def test_compare_matches_ids_in_filenames_as_documented(tmp_path, output_directory):
    filenames = ["p07_visit1", "sub-07", "Participant 8_video", "sub-09", "B-2_visit1"]
    labels = write_participants(tmp_path / "faces", filenames, ["P07", "07", "008", "9", "B-2"])

    result = candychest.study_compare(tmp_path / "faces", labels=labels, out=output_directory)

    assert (result["n"], result["left_out"]) == (5, [])
    assert "matched as numbers" in result["warnings"][0]
    assert "8 = 008, 09 = 9" in result["warnings"][0]


def test_compare_keeps_near_matches_apart_and_names_them(tmp_path, output_directory):
    filenames = ["A-1_visit1", "A_1_visit1", "B", "C", "P9_visit1"]
    labels = write_participants(tmp_path / "faces", filenames, ["A-1", "A_1", "B", "C", "P09"])

    result = candychest.study_compare(tmp_path / "faces", labels=labels, out=output_directory)

    assert result["groups"] == {"a": 2, "b": 2}
    assert [entry["participant"] for entry in result["left_out"]] == ["P9_visit1", "P09"]
    assert [warning.split(" are similar")[0] for warning in result["warnings"][:2]] == [
        "The IDs A-1, A_1",
        "The IDs P09, P9",
    ]


def test_value_and_rating_tables_keep_near_matches_apart_and_name_them(tmp_path, output_directory):
    path = tmp_path / "scores.csv"
    path.write_text("id,group,x,y\n007,a,1,2\n7,a,2,2\nB,b,4,5\nC,b,3,3\n", encoding="utf-8")

    comparison = candychest.study_compare(path, value="x", out=output_directory)
    ratings = candychest.study_retest(path, subject="id", out=output_directory)

    assert comparison["n"] == ratings["identical"] + ratings["differing"] == 4
    assert comparison["warnings"] == ratings["warnings"]
    assert ratings["warnings"][0].startswith("The IDs 007, 7 are similar")


def test_ambiguity_without_labels_merges_ids_that_differ_only_in_case(tmp_path, output_directory):
    for participant, condition in [("P05", "Joy"), ("p05", "Fear"), ("P5", "Joy"), ("P5", "Fear")]:
        rows = build_face_table("P05").query(f"condition == '{condition}'").drop(columns="condition")
        rows.to_csv(tmp_path / f"{participant}_{condition}.csv", index=False)

    result = candychest.study_ambiguity(tmp_path, condition="filename", out=output_directory)

    assert [entry["participant"].upper() for entry in result["children"]] == ["P05", "P5"]
    assert "P05, P5 ARE SIMILAR" in result["warnings"][0].upper()


@pytest.mark.parametrize("tags", [("", ""), ("_run1", " Run 2")])
def test_retest_does_not_pair_runs_of_near_matches(tags, tmp_path, output_directory):
    for run, tag in enumerate(tags):
        write_participants(tmp_path / str(run), [f"A-1{tag}", f"A_1{tag}"], []).unlink()

    result = candychest.study_retest(tmp_path / "0", tmp_path / "1", out=output_directory)

    assert (result["identical"], result["differing"]) == (2, 0)


def test_retest_counts_injected_differences_exactly(first_run, labels, output_directory, tmp_path):
    def modify_second_run(participant, table):
        if participant == "P01":
            table.loc[100:109, "happy"] += 0.15
        if participant == "P07":
            table.loc[50, "sad"] += 1e-9

    def modify_third_run(participant, table):
        modify_second_run(participant, table)
        if participant == "P07":
            table.loc[60:62, "angry"] += 0.02

    later_runs = (
        write_run(tmp_path / "run2", modify_second_run),
        write_run(tmp_path / "run3", modify_third_run, ["P01", "P07"]),
    )

    result = candychest.study_retest(first_run, *later_runs, labels=labels, out=output_directory)

    def read_result(name):
        return pd.read_csv(output_directory / f"retest_{name}.csv")

    assert (result["identical"], result["differing"], result["stabilised"]) == (7, 2, 1)
    assert [entry["differing_points"] for entry in result["recordings"] if not entry["identical"]] == [
        [10, 0],
        [1, 3],
    ]
    assert read_result("case_flow").iloc[:, 1:].to_numpy().tolist() == [
        [4, 5, 9],
        [3, 4, 7],
        [1, 1, 2],
        [1, 0, 1],
        [0, 1, 1],
    ]
    assert read_result("bins").query("happy > 0")[["difference", "happy"]].to_numpy().tolist() == [
        ["(−0.2, −0.1]", 10]
    ]
    residual = read_result("residuals").query("differing > 0")[
        ["share_of_all", "share_of_valid", "largest_difference"]
    ]
    assert residual.to_numpy().ravel() == pytest.approx([3 / 240, 3 / 228, 0.02])
    assert read_result("completeness").iloc[0][
        ["find_failed", "fit_failed", "face_found_share"]
    ].tolist() == [
        8,
        4,
        0.95,
    ]
    assert "F of Group × emotion" not in result["group_results_changed"]


def test_retest_reports_group_test_whose_significance_changes(first_run, labels, output_directory, tmp_path):
    def remove_group_difference(participant, table):
        table[list(EMOTIONS)] = build_face_table(IDS[4 + IDS.index(participant) % 5])[list(EMOTIONS)]

    result = candychest.study_retest(
        first_run, write_run(tmp_path / "run2", remove_group_difference), labels=labels, out=output_directory
    )

    assert "Welch's t of surprised, ASD − NT" in result["group_results_changed"]


def test_retest_matches_facereader_runs_with_different_run_tags(
    first_run, labels, output_directory, tmp_path
):
    for number in (1, 2):
        (tmp_path / f"fr{number}").mkdir()
        for participant in IDS[2:6]:
            name = f"{participant}_Analysis {number}_video_2026010{number}_101500_detailed.txt"
            write_facereader_log(
                read_face_table(first_run / f"{participant}_visit1.csv"), tmp_path / f"fr{number}" / name
            )

    result = candychest.study_retest(tmp_path / "fr1", tmp_path / "fr2", labels=labels, out=output_directory)

    assert (result["identical"], result["differing"], result["group_results_changed"]) == (4, 0, [])


@pytest.mark.parametrize(
    "name", ["facereader6_detailed.txt", "facereader_recent_detailed.txt", "openface.csv"]
)
def test_retest_reads_real_exports(name, shared_data, output_directory):
    export = shared_data / "faces" / "exports" / name

    assert candychest.study_retest(export, export, out=output_directory)["identical"] == 1


@pytest.mark.parametrize("suffix", [".xlsm", ".zsav"])
def test_retest_reads_every_table_format_as_a_table(suffix, tmp_path, output_directory):
    table, path = build_face_table("P01"), tmp_path / f"P01{suffix}"
    if suffix == ".zsav":
        pyreadstat.write_sav(table, str(path), compress=True)
    else:
        table.to_excel(path, index=False, engine="openpyxl")

    result = candychest.study_retest(path, path, out=output_directory)

    assert (result["identical"], result["left_out"]) == (1, [])


def test_retest_on_ratings_table_matches_shrout_and_fleiss(shared_data, output_directory):
    result = candychest.study_retest(
        shared_data / "stats" / "shrout_fleiss.csv", subject="target", out=output_directory
    )

    assert [round(form["icc"], 2) for form in result["icc"].values()] == [0.17, 0.29, 0.71, 0.44, 0.62, 0.91]


def test_ambiguity_separates_simulated_groups(first_run, labels, output_directory):
    result = candychest.study_ambiguity(first_run, labels=labels, out=output_directory)

    children = pd.DataFrame(result["children"])
    means = children.groupby("group")[["ambiguity", "distinctiveness"]].mean()
    closed_forms = [4 * math.log(sd * math.sqrt(2 * math.pi * math.e)) for sd in (0.1, 0.05)]
    assert means["ambiguity"].tolist() == pytest.approx(closed_forms, abs=0.15)
    assert means["distinctiveness"].tolist() == pytest.approx([0, math.log(2)], abs=0.03)
    assert children["ambiguity_z"].agg(["mean", "std"]).tolist() == pytest.approx([0, 1])
    assert result["effects"]["ambiguity: Group"]["p"] < 0.001 < result["effects"]["ambiguity: Sex"]["p"]


def test_ambiguity_reads_condition_from_filename_and_reports_constant_action_unit(tmp_path, output_directory):
    for participant in IDS[4:6]:
        for condition, rows in build_face_table(participant).assign(au02=0.0).groupby("condition"):
            rows.drop(columns="condition").to_csv(tmp_path / f"{participant}_{condition}.csv", index=False)

    with pytest.raises(InputError, match="has no column 'condition'"):
        candychest.study_ambiguity(tmp_path, out=output_directory)
    result = candychest.study_ambiguity(tmp_path, condition="filename", out=output_directory)

    assert [participant["participant"] for participant in result["children"]] == IDS[4:6]
    assert result["children"][0]["distinctiveness"] == pytest.approx(math.log(2), abs=0.03)
    assert result["warnings"] == ["Not used, since constant in every recording: au02."]


@pytest.fixture(scope="module")
def sessions(shared_data, tmp_path_factory):
    """Four short sessions made from one real clip, each at a different offset."""
    directory = tmp_path_factory.mktemp("sessions")
    video = open_video(shared_data / "faces" / "video" / "dim_contempt.mp4")
    images = [frame.reformat(360, 240) for frame in video.frames(0, 120)]
    for number, participant in enumerate(IDS[2:6]):
        encoder = VideoEncoder(360, 240, 10)
        packets = [
            encoder.encode(index / 10, image) for index, image in enumerate(images[10 * number :][:80])
        ]
        markers = [
            Marker(0.0, "scene_start", {"scene": "first", "type": "sabotage", "number": 3}),
            Marker(0.5, "fixed_outcome", {"result": "win"}),
            Marker(4.0, "scene_start", {"scene": "second", "type": "deception", "number": 8}),
            Marker(4.1, "fixed_outcome", {"result": "loss"}),
            Marker(7.5, "pause", {}),
        ]
        header = Header(Participant(participant, 50 + number, "f"), simulated=True)
        with SessionWriter(directory / f"{participant}_visit1.h5", header) as writer:
            writer.add_markers(markers)
            writer.add_video(packets)
            writer.add_samples("video", [(packet.time_s,) for packet in packets])
    return directory


def test_compare_and_ambiguity_use_scenes_features_and_events_of_sessions(sessions, labels, output_directory):
    options = {"labels": labels, "out": output_directory, "workers": 1, "overwrite": True}

    by_scene = candychest.study_compare(sessions, by="scene", **options)
    frames = pd.read_csv(output_directory / "compare_participants.csv")["frames"].dropna()
    features = candychest.study_compare(
        sessions, features="happy_mean_win,face_found_share,expressiveness", **options
    )
    ambiguity = candychest.study_ambiguity(sessions, **options)

    assert list(by_scene["parts"]) == ["first", "second"]
    assert frames.tolist() == [75] * 4  # excludes the pause
    assert by_scene["simulated"] and by_scene["warnings"][0].startswith("SIMULATED")
    assert features["n"] == 4
    assert (ambiguity["n"], ambiguity["conditions"]) == (4, ["loss", "win"])


def test_retest_finds_engine_deterministic_and_robust_to_perturbations(sessions, output_directory):
    result = candychest.study_retest(sessions / "P03_visit1.h5", changed_s=2, workers=1, out=output_directory)

    assert (result["identical"], result["recordings"][0]["runs"]) == (1, 2)
    mean_differences = pd.DataFrame(result["robustness"]).groupby("change")["mean_absolute_difference"].mean()
    assert len(mean_differences) == 4
    assert mean_differences.between(0, 0.1, inclusive="neither").all()
    assert not list(output_directory.rglob("*.mp4"))
