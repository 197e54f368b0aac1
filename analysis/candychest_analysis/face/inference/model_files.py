"""The pretrained model files: their location, download, verification and metadata."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, TypedDict

from platformdirs import user_cache_path

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.face.frame_extension import FrameExtension
from candychest_analysis.face.inference.expression_net import (
    DEFAULT_MODEL_NAME,
    DEFAULT_MODEL_PATH,
    ExpressionModel,
    FaceInput,
)
from candychest_common.errors import InputError, format_list
from candychest_common.files import validate_input_file
from candychest_common.hashing import compute_digest, compute_file_sha256

MODEL_DIRECTORY_VARIABLE = "CANDYCHEST_MODELS"
DOWNLOAD_TIMEOUT_S = 3


class PretrainedModelFile(NamedTuple):
    name: str
    sha256: str
    url: str


LANDMARKER_FILE = PretrainedModelFile(
    "face_landmarker.task",
    "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task",
)
DETECTOR_FILE = PretrainedModelFile(
    "yunet_n_640_640.onnx",
    "25a606a145a5b6d7271ae138fbd00eba91dad8b83222ae3f2c7ecd0f4a7b0e31",
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/0047ac2/onnx/yunet_n_640_640.onnx",
)
CASCADE_FILE_NAME = "lbpcascade_frontalface_opencv.xml"
READOUT_PATH = DEFAULT_MODEL_PATH.with_name("readout.json")


class ModelFileMetadata(TypedDict):
    name: str
    sha256: str | None


class FaceModelMetadata(TypedDict):
    expression: ModelFileMetadata
    finder: ModelFileMetadata
    landmarks: ModelFileMetadata | None
    readout: ModelFileMetadata
    tracker: NotRequired[ModelFileMetadata]
    note: str | None  # for the user, if a file is missing


class ModelCheck(TypedDict):
    name: str
    state: Literal["ok", "missing", "damaged"]
    detail: str


@dataclass(frozen=True)
class FaceModels:
    """The models of one analysis. A path is None if its file is unavailable."""

    expression: ExpressionModel
    detector_path: Path | None
    landmarker_path: Path | None
    extension: FrameExtension | None = None

    def get_metadata(self) -> FaceModelMetadata:
        """Return the metadata that every result records."""
        cascade: ModelFileMetadata = {"name": CASCADE_FILE_NAME, "sha256": None}
        # Risk models store a digest of this value, so it must change exactly when the source of the outputs
        # does.
        # Without the landmarker the cascade tracks YuNet's detections, so it is listed then too.
        metadata: FaceModelMetadata = {
            "expression": {"name": self.expression.name, "sha256": self.expression.sha256},
            "finder": _get_file_metadata(DETECTOR_FILE) if self.detector_path else cascade,
            "landmarks": _get_file_metadata(LANDMARKER_FILE) if self.landmarker_path else None,
            "readout": {"name": READOUT_PATH.name, "sha256": compute_digest(READOUT_PATH.read_text("utf-8"))},
            "note": self._format_missing_note(),
        }
        if self.detector_path and not self.landmarker_path:
            metadata["tracker"] = cascade
        return metadata

    def _format_missing_note(self) -> str | None:
        missing = [
            file.name
            for file, path in ((LANDMARKER_FILE, self.landmarker_path), (DETECTOR_FILE, self.detector_path))
            if not path
        ]
        if not missing:
            return None
        effects = ["the built-in face finder is used"] * (not self.detector_path)
        effects += ["action units, head pose and blinks stay empty"] * (not self.landmarker_path)
        hint = (
            "put the files there"
            if _get_configured_directory()
            else f"go online once, or set {MODEL_DIRECTORY_VARIABLE}"
        )
        return f"{get_model_directory()} lacks {format_list(missing)}, so {' and '.join(effects)}; {hint}."


def resolve_expression_model(path: str | Path | None = None) -> ExpressionModel:
    """Return the model at `path`, or by default the shipped one, which skips validation's slow imports."""
    if path:
        from candychest_analysis.face.inference.expression_model import load_expression_model

        return load_expression_model(path)
    file = validate_input_file(DEFAULT_MODEL_PATH).resolve()
    sha256 = compute_file_sha256(file)
    return ExpressionModel(file, sha256, DEFAULT_MODEL_NAME, FaceInput(), EMOTIONS, batch_size=8)


def find_models(expression_model: str | Path | None = None, *, download: bool = True) -> FaceModels:
    """Return the available models, downloading missing ones unless `CANDYCHEST_MODELS` is set."""
    expression = resolve_expression_model(expression_model)
    if download and not _get_configured_directory():
        _download_missing_files((LANDMARKER_FILE, DETECTOR_FILE), get_model_directory())
    return FaceModels(expression, _find_verified_file(DETECTOR_FILE), _find_verified_file(LANDMARKER_FILE))


def check_models(expression_model: str | Path | None = None, *, download: bool = True) -> list[ModelCheck]:
    """Return the state of each model file."""
    checks: list[tuple[str, Literal["ok", "missing", "damaged"], str]] = []
    try:
        model = resolve_expression_model(expression_model or DEFAULT_MODEL_PATH)
        checks.append((model.name, "ok", f"{model.path} runs."))
    except InputError as error:
        checks.append(("expression model", "damaged", str(error)))
    if download and not _get_configured_directory():
        _download_missing_files((LANDMARKER_FILE, DETECTOR_FILE), get_model_directory())
    for file in (LANDMARKER_FILE, DETECTOR_FILE):
        try:
            if path := _find_verified_file(file):
                checks.append((file.name, "ok", f"{path} has the pinned hash."))
            else:
                checks.append((file.name, "missing", f"Put {file.url} into {get_model_directory()}."))
        except InputError as error:
            checks.append((file.name, "damaged", str(error)))
    return [{"name": name, "state": state, "detail": detail} for name, state, detail in checks]


def fetch_model_files(files: tuple[PretrainedModelFile, ...], *, download: bool = True) -> list[Path | None]:
    """Return each file's verified path or None, downloading it unless `CANDYCHEST_MODELS` is set."""
    if download and not _get_configured_directory():
        _download_missing_files(files, get_model_directory())
    return [_find_verified_file(file) for file in files]


def get_model_directory() -> Path:
    return _get_configured_directory() or user_cache_path("candychest") / "models"


def _get_configured_directory() -> Path | None:
    raw_path = os.environ.get(MODEL_DIRECTORY_VARIABLE)
    return Path(raw_path).expanduser().resolve() if raw_path else None


def _get_file_metadata(file: PretrainedModelFile) -> ModelFileMetadata:
    return {"name": file.name, "sha256": file.sha256}


def _find_verified_file(file: PretrainedModelFile) -> Path | None:
    path = get_model_directory() / file.name
    if not path.is_file():
        return None
    if compute_file_sha256(path) != file.sha256:
        raise InputError(f"The model {path} is damaged, or another version; replace it with {file.url}")
    return path


@cache
def _download_missing_files(files: tuple[PretrainedModelFile, ...], directory: Path) -> None:
    """Download until the first failure. Cached, so that a machine with no network times out only once."""
    for file in files:
        if not (directory / file.name).exists():
            import pooch

            pooch.get_logger().setLevel("ERROR")
            downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_S)
            try:
                pooch.retrieve(file.url, f"sha256:{file.sha256}", file.name, directory, downloader=downloader)
            except OSError, ValueError:  # no network; or a wrong hash, as behind a captive portal
                return
