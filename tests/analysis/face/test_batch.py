import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import candychest
from candychest_analysis.face.columns import ACTION_UNITS
from candychest_analysis.face.formats.tables import read_face_table
from candychest_common.errors import InputError


def test_directory_continues_after_invalid_files(
    run_cli, stills_directory, draw_scene, write_video, tmp_path
):
    (tmp_path / "more").mkdir()
    shutil.copy(stills_directory / "004_happy.jpg", tmp_path / "more" / "=smile é.JPG")
    write_video([draw_scene()] * 2, name="wall.mp4")
    for name in ("bad.png", "bad.mp4", "._hidden.jpg", "notes.txt"):
        (tmp_path / name).write_bytes(b"not this")

    status, result, stderr = run_cli("faces", tmp_path, "--out", tmp_path / "faces.csv")

    assert (status, result["frames"], result["found"]) == (2, 3, 1)
    assert [entry["source"] for entry in result["failed"]] == ["bad.png", "bad.mp4"]
    assert "bad.png is not an image" in stderr
    table = pd.read_csv(tmp_path / "faces.csv")
    assert table.source.tolist() == ["more/=smile é.JPG", "wall.mp4", "wall.mp4"]
    assert table.happy[0] > 0.5
    assert table[["blink", "facing_screen"]].isna().all(axis=None)
    assert json.loads((tmp_path / "faces.csv.json").read_text("utf-8"))["models"] == result["models"]


def test_neutral_calibration_keeps_the_raw_values(stills_directory, draw_scene, write_video, tmp_path):
    write_video(
        [
            draw_scene((still_name, 240, 135, 150))
            for still_name in ("004_neutral", "004_happy")
            for _ in range(12)
        ]
    )
    for name, options in {"plain": {}, "neutral": {"neutral": stills_directory / "004_neutral.jpg"}}.items():
        candychest.faces(tmp_path / "video.mp4", tmp_path / f"{name}.csv", **options)
    candychest.faces(
        tmp_path / "video.mp4", tmp_path / "log.txt", format="facereader", calibration="continuous"
    )

    uncalibrated, neutral, continuous = (
        read_face_table(tmp_path / name) for name in ("plain.csv", "neutral.csv", "log.txt")
    )

    assert neutral.raw_happy.equals(uncalibrated.raw_happy)
    for table in (neutral, continuous):
        assert table.neutral[0] > uncalibrated.neutral[0]
        assert table.happy.iloc[-1] > 0.5
    assert neutral.loc[0, list(ACTION_UNITS)].sum() < uncalibrated.loc[0, list(ACTION_UNITS)].sum() / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": "continous"}, "did you mean 'continuous'"),
        ({"calibration": "neutral"}, "go together"),
        ({"calibration": "continuous"}, "needs a video"),
        ({"smoothing_s": float("nan")}, "`smoothing_s` must be from 0 to 10"),
        ({"rotation_deg": 45}, "must be 0, 90, 180 or 270"),
        ({"smallest_face": 8}, "`smallest_face` must be from 0.02 to 0.9"),
        ({"follow": "0.5,0.5"}, "For images"),
        ({"follow": "child"}, "`follow` must be one of"),
        ({"frame_step": 0}, "must be 1 or more"),
        ({"workers": 0}, "must be 1 or more"),
        ({"format": "facereader"}, r"must name a \.txt file"),
        ({"expression_model": "nowhere.onnx"}, "does not exist"),
    ],
)
def test_invalid_option_is_explained_and_writes_nothing(stills_directory, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        candychest.faces(stills_directory / "001_happy.jpg", tmp_path / "faces.csv", **options)

    assert not any(tmp_path.iterdir())


def test_existing_output_is_replaced_only_with_overwrite(stills_directory, tmp_path):
    (tmp_path / "faces.csv").write_text("mine", encoding="utf-8")

    with pytest.raises(InputError, match="overwrite"):
        candychest.faces(stills_directory / "001_happy.jpg", tmp_path / "faces.csv")
    assert (
        candychest.faces(stills_directory / "001_happy.jpg", tmp_path / "faces.csv", overwrite=True)["found"]
        == 1
    )


def test_video_analysis_avoids_the_slowest_imports(draw_scene, write_video, tmp_path):
    video = write_video([draw_scene(("004_happy", 240, 135, 110))] * 3)
    script = (
        "import sys, candychest; assert candychest.faces(*sys.argv[1:])['found'] == 3\n"
        "slow_modules = {'pandas', 'pydantic', 'h5py', 'joblib', 'multiprocessing.resource_tracker'}\n"
        "print(sorted(slow_modules & set(sys.modules)))"
    )

    process = subprocess.run(
        [sys.executable, "-c", script, video.path, tmp_path / "a.csv"], capture_output=True, text=True
    )

    assert process.stdout.strip() == "[]", process.stderr
