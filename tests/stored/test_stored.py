"""What a release has stored opens in every later one.

Each directory holds files that its release wrote, all of simulated children, and in `read.json` what that
release read from them. Never regenerate them. The videos show the demo's public-domain portrait.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import candychest
from candychest_analysis.face.inference.expression_model import read_model_description
from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.irt.calibration import load_calibration
from candychest_analysis.risk.model_file import load_risk_model
from candychest_common.serialisation import convert_to_json_types
from candychest_recordings.annotations import read_annotations
from candychest_scenes.story.scripts import load_script


@pytest.fixture(params=["0.1.0", "0.3.1", "0.4.0"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "stored")


only_0_1_0 = pytest.mark.parametrize("stored", ["0.1.0"], indirect=True)
only_0_3_1 = pytest.mark.parametrize("stored", ["0.3.1"], indirect=True)
only_0_4_0 = pytest.mark.parametrize("stored", ["0.4.0"], indirect=True)
since_0_3_1 = pytest.mark.parametrize("stored", ["0.3.1", "0.4.0"], indirect=True)


def read_session(path):
    """Counts and sums of all that it holds."""
    with candychest.open_session(path) as session:
        tables = {name: session.stream(name) for name in session.stream_names}
        tables["areas"] = session.draw_lists.areas()
        shown = [session.draw_lists.get_draw_list(time_s) for time_s in session.draw_lists.flip_times_s]
        return {
            "info": candychest.info(path) | {"session": None},
            "rows": {name: len(table) for name, table in tables.items()},
            "sums": {name: table.select_dtypes("number").sum().to_dict() for name, table in tables.items()},
            "sprites": [sum(map(len, shown)), sum(sprite.x for sprites in shown for sprite in sprites)],
            "brightness": [np.median(frame.to_ndarray()[:48]) for frame in session.video.frames()],
            "assets": {name: len(data) for name, data in session.assets.items()},
            "script": session.header.script_text,
            "left_out_spans": session.left_out_spans,
        }


def read_audio(path):
    with candychest.open_session(path) as session:
        samples = session.audio.read(0, session.duration_s)
        return {"rate_hz": session.audio.rate_hz, "absolute_sum": float(np.nansum(np.abs(samples)))}


def read_levels(model, table):
    return candychest.risk_apply(model, table, new_children=True)["levels"]


def assert_holds(now, then):
    """A later release may add keys."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, rel=1e-5) if isinstance(then, float) else then)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@only_0_1_0
def test_a_session_and_its_crashed_second_part_open_whole_before_and_after_recovery(stored):
    then = read_json(stored / "read.json")["session"]

    assert_holds(convert_to_json_types(read_session(stored / "P01_visit1.h5")), then)
    candychest.recover(stored)
    assert (stored / "P01_visit1.part2.h5").exists()
    assert_holds(convert_to_json_types(read_session(stored / "P01_visit1.h5")), then)


@pytest.mark.parametrize("name", ["fitted.json", "norms.json"])
def test_a_risk_model_opens_whole_and_gives_the_same_levels(stored, name):
    assert_holds(load_risk_model(stored / name).model_dump(mode="json"), read_json(stored / name))
    assert read_levels(stored / name, stored / "children.csv") == read_json(stored / "read.json")[name]


def test_an_item_calibration_opens_whole(stored):
    calibration = load_calibration(stored / "calibration.json")

    assert_holds(calibration.model_dump(mode="json"), read_json(stored / "calibration.json"))


def test_a_script_means_what_it_meant(stored):
    settings = load_script(stored / "script.yaml").settings

    assert_holds(settings.model_dump(mode="json"), read_json(stored / "read.json")["script"])


@since_0_3_1
def test_session_opens_whole_with_its_amendments_and_annotations(stored):
    expected, path = read_json(stored / "read.json"), stored / "sessions" / "P10_visit1.h5"

    assert_holds(convert_to_json_types(read_session(path)), expected["session"])
    assert_holds(candychest.amend(path)["log"], expected["amendments"])
    with candychest.open_session(path) as session:
        assert_holds([asdict(annotation) for annotation in session.annotations], expected["annotations"])


@since_0_3_1
def test_journal_opens_whole_before_and_after_recovery(stored):
    expected, journal = read_json(stored / "read.json")["journal"], stored / "sessions" / "P02_visit1.journal"

    assert_holds(convert_to_json_types(read_session(journal)), expected)
    candychest.recover(journal)
    assert not journal.exists()
    assert_holds(convert_to_json_types(read_session(journal.with_suffix(".h5"))), expected)


@only_0_3_1
@pytest.mark.parametrize(("name", "keep_results"), [("fitted.json", True), ("norms.json", False)])
def test_session_analysed_again_needs_a_refitted_model_and_keeps_its_other_features(
    shared_data, stored, name, keep_results
):
    expected, path = read_json(stored / "read.json"), stored / "sessions" / "P10_visit1.h5"
    if not keep_results:
        shutil.rmtree(path.with_suffix(".results"))

    (result,) = candychest.analyse(path, model=stored / name)["sessions"]

    assert expected["session_levels"][name] is not None
    assert result["level"] is None and "fit the risk model again" in result["reason"]
    for feature, value in expected["features"].items():
        if FEATURES[feature].stream != "face" and not feature.startswith("social_smile"):
            assert result["features"][feature] == (value and pytest.approx(value, rel=0.03, abs=0.01)), (
                feature
            )


@only_0_3_1
@pytest.mark.parametrize(
    ("model_files", "face_model_0_3_1"),
    [
        ([], "candychest-ferplus-e02007e0"),
        (["yunet_n_640_640.onnx"], "candychest-ferplus-37235ebd"),
        (["face_landmarker.task"], "candychest-ferplus-4181d704"),
    ],
    ids=["no_models", "only_yunet", "only_landmarker"],
)
def test_model_fitted_with_the_haar_cascade_gives_no_level_and_advises_refitting(
    request, stored, tmp_path, monkeypatch, model_files, face_model_0_3_1
):
    """`face_model_0_3_1` is what 0.3.1 reported with `model_files`. With none, it gave the level "high"."""
    model_directory = tmp_path / "models"
    model_directory.mkdir()
    model_path = stored / "norms_built_in_detector.json"
    if model_files:
        shutil.copy(request.getfixturevalue("shared_data") / "models" / model_files[0], model_directory)
        norms = read_json(model_path)
        norms["scope"]["face_models"] = [face_model_0_3_1]
        model_path.write_text(json.dumps(norms), encoding="utf-8")
    monkeypatch.setenv("CANDYCHEST_MODELS", str(model_directory))

    (result,) = candychest.analyse(stored / "sessions" / "P10_visit1.h5", model=model_path)["sessions"]

    assert result["features"]["happy_mean"] is not None
    assert result["level"] is None
    assert face_model_0_3_1 in result["reason"] and "fit the risk model again" in result["reason"]


@only_0_3_1
def test_expression_model_opens_whole_and_gives_the_same_scores(stored, tmp_path):
    expected, model = read_json(stored / "read.json"), stored / "expression.onnx"

    candychest.train_evaluate(stored / "stripes", cropped=True, expression_model=model, out=tmp_path / "out")

    assert_holds(read_model_description(model).model_dump(mode="json"), expected["expression_description"])
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv")
    for column in ("predicted", "neutral", "happy", "sad", "angry"):
        assert list(predictions[column]) == pytest.approx(
            expected["expression_predictions"][column], abs=1e-3
        )


@only_0_4_0
def test_audio_and_open_span_are_read(stored):
    expected, path = read_json(stored / "read.json")["audio"], stored / "sessions" / "P10_visit1.h5"

    assert expected["absolute_sum"] > 0
    assert_holds(read_audio(path), expected)
    assert [span.coder for span in read_annotations(path, include_open=True) if span.is_open] == ["CD"]


@only_0_4_0
def test_private_file_excludes_the_training_participant(stored):
    levels = candychest.risk_apply(stored / "fitted.json", stored / "children.csv")["levels"]

    *new_levels, training_level = read_json(stored / "read.json")["fitted.json"]
    assert training_level is not None
    assert levels == [*new_levels, None]


@only_0_4_0
def test_withdrawal_follows_the_output_record(stored):
    (export_path,) = (stored / "export").rglob("*.wav")

    candychest.withdraw("P01", stored / "sessions", yes=True)

    assert not export_path.exists()
    assert (stored / "sessions" / "P02_visit1.journal").exists()


@only_0_4_0
def test_risk_model_keeps_its_typical_gaze_path(stored):
    expected = read_json(stored / "typical_gaze.json")

    assert "typical_gaze" in json.dumps(expected)
    assert_holds(load_risk_model(stored / "typical_gaze.json").model_dump(mode="json"), expected)
