import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest

import candychest
from candychest import InputError
from candychest_analysis.face.inference.expression_model import read_model_description
from candychest_analysis.training import graphs
from candychest_analysis.training.model_files import EditableModel


def run_refit(table, output_directory, model, **options):
    return candychest.train_fit(table, out=output_directory, cropped=True, expression_model=model, **options)


def read_last_layer_weights(path):
    graph = EditableModel.read(path).graph
    return graphs.get_constants(graph)[graph.graph.node[-1].input[1]]


def test_refit_learns_and_evaluation_reproduces_its_metrics(stripe_table, untrained_model, tmp_path):
    result = run_refit(stripe_table, tmp_path / "fit", untrained_model)

    assert result["accuracy"] == 1
    assert result["before"]["accuracy"] < 0.7
    assert [size["people"] for size in result["fitted"]["splits"].values()] == [15, 3, 3]
    assert read_model_description(result["model"]).card["figures"]["accuracy"] == 1
    assert "No image shows angry" in result["warnings"][0]
    assert np.array_equal(
        read_last_layer_weights(result["model"])[1], read_last_layer_weights(untrained_model)[1]
    )

    options = {"cropped": True, "expression_model": result["model"]}
    test_result = candychest.train_evaluate(result["split"], out=tmp_path / "test", split="test", **options)
    full_result = candychest.train_evaluate(stripe_table, out=tmp_path / "all", **options)
    assert (test_result["confusion"], test_result["sha256"]) == (result["confusion"], result["sha256"])
    assert ["inflate" in str(scored["warnings"]) for scored in (test_result, full_result)] == [False, True]
    with pytest.raises(InputError, match="overwrite"):
        run_refit(stripe_table, tmp_path / "fit", untrained_model)


def test_refit_is_independent_of_test_labels(stripe_table, untrained_model, tmp_path):
    first = run_refit(stripe_table, tmp_path / "first", untrained_model, train_on="children")
    table = pd.read_csv(first["split"])
    is_test = table["split"] == "test"
    table.loc[is_test, "emotion"] = np.roll(table.loc[is_test, "emotion"], 1)
    table.to_csv(tmp_path / "wrong.csv", index=False)

    second = run_refit(tmp_path / "wrong.csv", tmp_path / "second", untrained_model, train_on="children")

    assert (first["accuracy"], second["accuracy"]) == (1, 0)
    assert np.array_equal(read_last_layer_weights(first["model"]), read_last_layer_weights(second["model"]))
    assert first["fitted"]["splits"]["train"]["pictures"] == len(table.query("split == 'train' and age < 18"))


def test_fit_command_reports_skipped_images_without_importing_torch(stripe_table, untrained_model, tmp_path):
    (tmp_path / "3_sad.png").write_text("not an image", encoding="utf-8")
    shutil.copy(tmp_path / "0_sad.png", tmp_path / "copy.png")
    cv2.imwrite(str(tmp_path / "rare.png"), np.zeros((9, 9), np.uint8))
    with stripe_table.open("a", encoding="utf-8") as table:
        table.write("copy.png,sad,<b>P99,f,4\nrare.png,angry,P00,f,4\n<b>.png,sad,P00,f,4\n")
        table.write(f"{'long' * 100}.png,sad,P00,f,4\n")
    code = (
        "from candychest.cli.main import main, sys\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    )
    arguments = [
        "train",
        "fit",
        stripe_table,
        "--cropped",
        "--expression-model",
        untrained_model,
        "--out",
        tmp_path / "fit",
    ]

    process = subprocess.run(
        [sys.executable, "-c", code, *arguments, "--json"], capture_output=True, text=True
    )

    assert process.returncode == 2, process.stderr
    assert "3_sad.png is not an image" in process.stderr
    assert "longlong.png" in process.stderr
    assert json.loads(process.stdout)["accuracy"] == 1
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    for expected_text in (
        "copy.png is a copy of",
        "has too few images: 1 of 1 person",
        "&lt;b&gt;.png does not exist",
    ):
        assert expected_text in page


def test_fit_rejects_single_emotion(stripe_table, untrained_model, tmp_path):
    pd.read_csv(stripe_table).query("emotion == 'sad' or person == 'P00'").to_csv(stripe_table, index=False)

    with pytest.raises(
        InputError, match=r"at least two emotions, but the data has sad\. 'happy' has too few images"
    ):
        run_refit(stripe_table, tmp_path / "fit", untrained_model)


def test_evaluation_crops_real_stills_and_scores_by_group(shared_data, tmp_path):
    stills = shared_data / "faces" / "stills"
    table = pd.read_csv(stills / "labels.csv", dtype={"person": str}).groupby("gender").head(10)
    table["file"] = [stills / name for name in table["file"]]
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((200, 200), 128, np.uint8))
    table.loc[-1] = ["wall.png", "neutral", "000", 4, "female", "white"]
    table.to_csv(tmp_path / "stills.csv", index=False)

    result = candychest.train_evaluate(tmp_path / "stills.csv", out=tmp_path / "scores")

    assert (result["pictures"], result["people"]) == (20, 10)
    assert result["accuracy"] >= 0.7
    assert [image["reason"] for image in result["skipped"]] == [f"{tmp_path / 'wall.png'} shows no face."]
    assert list(result["groups"]) == ["age", "gender", "ethnicity"]
    assert result["groups"]["gender"]["largest_gap"] is not None


def test_refit_can_overwrite_its_baseline_model(stripe_table, untrained_model, tmp_path):
    model = shutil.copy(untrained_model, tmp_path / "model.onnx")

    result = run_refit(stripe_table, tmp_path, model, overwrite=True)

    assert result["before"]["accuracy"] < 0.7 < result["accuracy"]


def test_withdrawal_reaches_training_outputs_and_adapted_models(stripe_table, untrained_model, tmp_path):
    first = run_refit(stripe_table, tmp_path / "first", untrained_model)
    table = pd.read_csv(first["split"])
    person = table.query("split == 'test'")["person"].iloc[0]
    consent = table["person"].map({person: "no"})
    table.assign(consent_training=consent).drop(columns="split").to_csv(tmp_path / "second.csv", index=False)
    second = run_refit(tmp_path / "second.csv", tmp_path / "second", first["model"])
    assert set(pd.read_csv(second["split"])["person"]) == set(table["person"]) - {person}

    result = candychest.withdraw(person, tmp_path, yes=True)

    assert set(result["rows_removed"]) == {first["split"], first["predictions"]}
    assert len(pd.read_csv(first["split"])) == len(table) - 3
    assert [model["path"] for model in result["models"]] == [first["model"], second["model"]]
    assert [copy["path"] for copy in result["copies"]] == [first["report"]]
    assert not result["complete"]
