import hashlib
import json
import subprocess
import sys
import threading
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from candychest_analysis.face.inference import expression_model, mesh, model_files, protobuf, runtime
from candychest_analysis.face.inference.expression_model import load_expression_model, read_model_description
from candychest_analysis.face.inference.expression_net import DEFAULT_MODEL_PATH, ExpressionNet
from candychest_analysis.face.yuv_image import RotatedSquare, YuvImage
from candychest_analysis.training import ferplus
from candychest_common.errors import InputError

DESCRIPTION = (
    "input: {size_px: 32, colour: RGB, mean: 0.5, std: [0.5, 0.5, 0.25]}\nclasses: [Happiness, fear]\n"
)


def write_colour_model(path, *, description=None, external=False, first_operator="Mul"):
    """Write a model whose three logits are the means of the colour channels."""
    graph = helper.make_graph(
        [
            helper.make_node(first_operator, ["faces", "one"], ["same"]),
            helper.make_node("ReduceMean", ["same"], ["logits"], axes=[2, 3], keepdims=0),
        ],
        "colours",
        [helper.make_tensor_value_info("faces", onnx.TensorProto.FLOAT, [1, 3, 32, 32])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 3])],
        [numpy_helper.from_array(np.ones((1, 3, 1, 1), np.float32), "one")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    if description:
        helper.set_model_props(model, {"candychest": json.dumps(description)})
    onnx.save(model, path, save_as_external_data=external, size_threshold=0)
    return path


def test_openvino_runs_without_importing_its_telemetry():
    script = """
import sys
imported = []
class ImportRecorder:
    def find_spec(self, name, *_):
        imported.append(name)
sys.meta_path.insert(0, ImportRecorder())
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
from candychest_analysis.face.inference import expression_net, model_files
expression_net.ExpressionNet(model_files.resolve_expression_model())
assert "openvino" in imported
print([name for name in imported if "telemetry" in name or "ovc" in name])
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert process.stdout.strip() == "[]"


def test_model_cache_is_bit_identical_and_recovers_from_corruption(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "user_cache_path", lambda name: tmp_path)
    faces = np.random.default_rng(0).random((1, 1, 48, 48), np.float32)

    def compute_logits():
        return runtime.CompiledModel(DEFAULT_MODEL_PATH.read_bytes(), faces.shape, use_cache=True)(faces)[
            0
        ].tolist()

    compiled, cached = compute_logits(), compute_logits()
    (file,) = tmp_path.rglob("*.blob")
    blob = file.read_bytes()
    file.write_bytes(blob[:200_000] + bytes(50_000) + blob[250_000:])

    assert compiled == cached == compute_logits()


def test_custom_model_follows_its_yaml_and_missing_classes_are_nan(tmp_path):
    (tmp_path / "lab.yaml").write_text(DESCRIPTION, encoding="utf-8")
    net = ExpressionNet(load_expression_model(write_colour_model(tmp_path / "lab.onnx")))
    red = np.tile(np.array([255, 0, 0], np.uint8), (1, 32, 32, 1))

    assert net.compute_logits(red).tolist() == [[1, -1]]
    np.testing.assert_allclose(
        net.predict_emotions(red)[0], [np.nan, 0.881, *[np.nan] * 3, 0.119, np.nan, np.nan], atol=1e-3
    )


@pytest.mark.parametrize(
    ("yaml", "model_options", "message"),
    [
        (None, {}, "describe it in lab.yaml"),
        (DESCRIPTION.replace("fear", "hapy"), {}, "line 2: 'hapy' is not one of .* did you mean 'happy'"),
        (DESCRIPTION.replace("fear", "happy"), {}, "'happy' is named twice"),
        (DESCRIPTION.replace("fear", "fear, sad, anger"), {}, "gives 3 scores, but 4 classes"),
        (
            DESCRIPTION.replace("32", "48"),
            {},
            "takes faces of 3 × 32 × 32, but is described as taking 3 × 48 × 48",
        ),
        (DESCRIPTION, {"external": True}, "keeps its weights in another file"),
        (DESCRIPTION, {"first_operator": "Loop"}, "has a loop"),
        (None, {"description": {"format_version": 2, "new": 1}}, "format 2 is newer"),
    ],
)
def test_unusable_model_is_explained(tmp_path, yaml, model_options, message):
    if yaml:
        (tmp_path / "lab.yaml").write_text(yaml, encoding="utf-8")

    with pytest.raises(InputError, match=message):
        load_expression_model(write_colour_model(tmp_path / "lab.onnx", **model_options))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "sum = ReduceSum<keepdims=0>(faces) count = Cast<to=7>(sum) extra = Mul(count, large) "
            "repeats = Add(extra, ones) tiled = Tile(faces, repeats)",
            "shapes that depend on the pixel values",
        ),
        (
            "sum = ReduceSum<keepdims=0>(faces) is_lit = Cast<to=9>(sum) tiled = If(is_lit) <"
            "then_branch = lit () => (float[1,3,32,32] a) {a = Sin(faces)}, "
            "else_branch = dark () => (float[1,3,32,32] b) {b = Cos(faces)}>",
            "has branches",
        ),
        ("tiled = Tile(faces, large)", r"needs more than the limit of 0\.3 GB of memory"),
    ],
    ids=["dynamic_shape", "branch", "large_tensor"],
)
def test_model_with_unbounded_or_excessive_memory_is_refused(tmp_path, monkeypatch, body, message):
    monkeypatch.setattr(expression_model, "BASE_MEMORY_LIMIT_BYTES", 3e8)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> net (float[1,3,32,32] faces) => (float[1,3] logits) '
        "<int64[4] large = {1, 1, 300, 300}, int64[4] ones = {1, 1, 1, 1}> "
        f"{{{body} logits = ReduceMean<axes=[2, 3], keepdims=0>(tiled)}}"
    )
    onnx.save(model, tmp_path / "lab.onnx")
    (tmp_path / "lab.yaml").write_text(DESCRIPTION, encoding="utf-8")

    with pytest.raises(InputError, match=message):
        load_expression_model(tmp_path / "lab.onnx")


@pytest.mark.parametrize("length", [0, 5000])
def test_damaged_expression_model_is_named(tmp_path, length):
    (tmp_path / "cut.onnx").write_bytes(DEFAULT_MODEL_PATH.read_bytes()[:length])

    with pytest.raises(InputError, match=r"cut\.onnx is not an ONNX model, or is damaged"):
        load_expression_model(tmp_path / "cut.onnx")


@given(st.dictionaries(st.text(), st.text()), st.integers(0, 2**62), st.binary())
def test_protobuf_reader_agrees_with_onnx_and_survives_random_bytes(entries, version, random_bytes):
    model = onnx.ModelProto(ir_version=version)
    helper.set_model_props(model, entries)

    (_, first_field), *rest = protobuf.iter_fields(model.SerializeToString())

    assert protobuf.decode_varint(first_field) == version
    assert {
        pair[1].decode(): pair[2].decode() for pair in (dict(protobuf.iter_fields(part)) for _, part in rest)
    } == entries
    with suppress(ValueError):
        list(protobuf.iter_fields(random_bytes))


def test_damaged_pretrained_file_stops_analysis_and_fails_the_check(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDYCHEST_MODELS", str(tmp_path))
    (tmp_path / "face_landmarker.task").write_bytes(b"half a download")

    with pytest.raises(InputError, match=r"face_landmarker\.task is damaged"):
        model_files.find_models()
    assert [check["state"] for check in model_files.check_models()] == ["ok", "damaged", "missing"]


@pytest.fixture
def model_server(tmp_path, monkeypatch):
    """Serve the model files from a loopback server, with an empty cache directory."""
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for role in ("LANDMARKER_FILE", "DETECTOR_FILE"):
            (tmp_path / role).write_bytes(role.encode())
            url = f"http://127.0.0.1:{server.server_port}/{role}"
            monkeypatch.setattr(
                model_files,
                role,
                model_files.PretrainedModelFile(role, hashlib.sha256(role.encode()).hexdigest(), url),
            )
        monkeypatch.setattr(model_files, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.delenv("CANDYCHEST_MODELS")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.requested_paths = requested_paths
        yield server
        server.shutdown()


def test_pretrained_files_are_downloaded_once(model_server):
    model_files.find_models()
    model_files._download_missing_files.cache_clear()
    models = model_files.find_models()

    assert model_server.requested_paths == ["/LANDMARKER_FILE", "/DETECTOR_FILE"]
    assert models.detector_path.read_bytes() == b"DETECTOR_FILE"
    assert models.get_metadata()["note"] is None


def test_download_with_a_wrong_hash_is_discarded(model_server, tmp_path):
    (tmp_path / "LANDMARKER_FILE").write_text("Please log in to the guest network", encoding="utf-8")

    assert model_files.find_models().landmarker_path is None
    assert not any((tmp_path / "cache" / "models").iterdir())


def test_offline_analysis_uses_the_cascade_and_reports_it(model_server):
    model_server.shutdown()
    model_server.server_close()

    assert "built-in face finder is used" in model_files.find_models().get_metadata()["note"]


def test_configured_model_directory_disables_downloads(model_server, tmp_path, monkeypatch):
    monkeypatch.setenv("CANDYCHEST_MODELS", str(tmp_path / "empty"))

    assert model_files.find_models().detector_path is None
    assert model_server.requested_paths == []


def test_shipped_model_matches_its_description():
    assert replace(model_files.resolve_expression_model(), batch_size=1) == load_expression_model(
        DEFAULT_MODEL_PATH
    )


@pytest.mark.parametrize("tilt_deg", [0, 40])
def test_optimised_graphs_match_the_original_ones(models, draw_scene, tilt_deg):
    image = YuvImage.from_rgb(draw_scene(("004_happy", 240, 135, 110, tilt_deg)))
    optimised = mesh.FaceMesh(models.landmarker_path)
    fit = optimised.fit_face(image, RotatedSquare(240, 135, 110, np.radians(tilt_deg)))
    with zipfile.ZipFile(models.landmarker_path) as task:
        original_mesh = runtime.CompiledModel(
            task.read("face_landmarks_detector.tflite"), (1, 256, 256, 3), model_format="tflite"
        )
        original_blendshapes = runtime.CompiledModel(
            task.read("face_blendshapes.tflite"), (1, 146, 2), model_format="tflite"
        )

    points, presence, _ = original_mesh(image.crop_rgb(fit.crop, 256)[None] / 255)
    crop_points, blendshape_input = (
        points.reshape(-1, 3),
        points.reshape(1, -1, 3)[:, mesh.BLENDSHAPE_LANDMARKS, :2],
    )
    points_px = np.c_[crop_points[:, :2] - 0.5, np.ones(478)] @ fit.crop.get_affine_matrix(256).T + 0.5
    dx, dy = points_px[263] - points_px[33]
    derotation = np.array([[dx, -dy], [dy, dx]]) / np.hypot(dx, dy)
    aligned = points_px @ derotation
    centre_px = (aligned.min(axis=0) + aligned.max(axis=0)) / 2 @ derotation.T

    actual = optimised.compute_landmarks_px([fit, fit])
    assert presence > 0
    np.testing.assert_allclose(
        optimised._blendshape_model(blendshape_input)[0], original_blendshapes(blendshape_input)[0], atol=1e-5
    )
    assert actual[1] == pytest.approx(np.c_[points_px, crop_points[:, 2] * fit.crop.side_px / 256], abs=1e-3)
    assert fit.square == pytest.approx(
        (*centre_px, np.ptp(aligned, axis=0).max(), np.arctan2(dy, dx)), abs=1e-3
    )
    # Both graphs get the same landmarks. Those of the two meshes differ by float32 rounding, checked above,
    # which the blendshape model would amplify.
    dx, dy = actual[1, 263, :2] - actual[1, 33, :2]
    aligned = actual[1, :, :2] @ np.array([[dx, -dy], [dy, dx]]) / np.hypot(dx, dy)
    assert optimised.compute_blendshapes(actual)[1] == pytest.approx(
        original_blendshapes(aligned[None, mesh.BLENDSHAPE_LANDMARKS])[0], abs=1e-5
    )


def test_shipped_model_reproduces_its_fer_plus_figures(shared_data):
    test = ferplus.read_split(shared_data / "ferplus", "PublicTest").select_with_majority()
    card_figures = read_model_description().card["figures"]

    measured = test.compute_metrics(
        ExpressionNet(model_files.resolve_expression_model()).compute_logits(test.images)
    )

    assert card_figures["accuracy"] >= 0.88 and card_figures["mean_recall"] >= 0.75
    # Another processor rounds differently, which may change a few predictions.
    assert measured["accuracy"] == pytest.approx(card_figures["accuracy"], abs=0.003)
    assert measured["mean_recall"] == pytest.approx(card_figures["mean_recall"], abs=0.02)
