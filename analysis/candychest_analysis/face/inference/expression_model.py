"""Expression model files: one ONNX net, with its description inside it or in a YAML file beside it."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from candychest_analysis.face.columns import EMOTIONS, parse_emotion
from candychest_analysis.face.inference import protobuf
from candychest_analysis.face.inference.expression_net import (
    DEFAULT_MODEL_PATH,
    ExpressionModel,
    ExpressionNet,
    FaceInput,
)
from candychest_common.errors import InputError, format_suggestion
from candychest_common.files import validate_input_file
from candychest_common.isolation import ResourceLimitError, ResourceLimits, call_with_limits
from candychest_common.yaml_files import YamlModel, read_yaml

METADATA_KEY = "candychest"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 500_000_000
# For loading a model and running it on one face. Large weights add to both limits.
BASE_CPU_LIMIT_S, CPU_LIMIT_S_PER_MB = 5, 0.1
BASE_MEMORY_LIMIT_BYTES, MEMORY_LIMIT_PER_FILE_BYTE = 1e9, 10
ONNX_GRAPH_FIELD, ONNX_METADATA_FIELD = 7, 14


class InputDescription(YamlModel):
    size_px: int = Field(ge=16, le=1024)
    colour: Literal["gray", "rgb"]
    mean: tuple[float, ...] = (0.0,)
    std: tuple[Annotated[float, Field(gt=0)], ...] = (1.0,)
    crop_scale: float = Field(1.0, ge=0.5, le=3)

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _wrap_scalar(cls, raw_value: object) -> object:
        return raw_value if isinstance(raw_value, list | tuple) else [raw_value]

    @model_validator(mode="after")
    def _validate_channels(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, 3 if self.colour == "rgb" else 1}:
            raise ValueError("'mean' and 'std' take one number, or three if the colour is rgb")
        return self


class ModelDescription(YamlModel):
    format_version: int = FORMAT_VERSION
    name: str | None = None
    input: InputDescription
    classes: tuple[str, ...] = Field(min_length=2)
    card: dict[str, Any] = Field(default_factory=dict)

    @field_validator("format_version")
    @classmethod
    def _validate_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"format {version} is newer than this version of Candy Chest reads; update it")
        return version

    @field_validator("classes")
    @classmethod
    def _validate_classes(cls, raw_classes: tuple[str, ...]) -> tuple[str, ...]:
        classes: list[str] = []
        for label in raw_classes:
            if (emotion := parse_emotion(label)) is None:
                raise ValueError(
                    f"'{label}' is not one of the eight emotions; {format_suggestion(label, EMOTIONS)}"
                )
            if emotion in classes:
                raise ValueError(f"'{emotion}' is named twice in 'classes'")
            classes.append(emotion)
        return tuple(classes)


def load_expression_model(path: str | Path) -> ExpressionModel:
    """Return the untrusted model at `path` after validating it in a process with resource limits."""
    file = validate_input_file(path, max_bytes=MAX_MODEL_BYTES)
    size_bytes = file.stat().st_size
    limits = ResourceLimits(
        BASE_CPU_LIMIT_S + CPU_LIMIT_S_PER_MB * size_bytes / 1e6,
        BASE_MEMORY_LIMIT_BYTES + MEMORY_LIMIT_PER_FILE_BYTE * size_bytes,
    )
    try:
        return call_with_limits(partial(_validate_model, file.absolute()), limits)[0]
    except ResourceLimitError as error:
        raise InputError(f"{file} is refused: running it on one face {error}.") from None


def load_trusted_net(file: Path) -> ExpressionNet:
    """Validate and compile, in this process, a model that is shipped or derived from a validated one."""
    content = file.read_bytes()
    description = _extract_description(file, content)
    model = ExpressionModel(
        path=file.resolve(),
        sha256=hashlib.sha256(content).hexdigest(),
        name=description.name or file.stem,
        input=FaceInput(**description.input.model_dump()),
        classes=description.classes,
    )
    _validate_graph(file, content, model.input)
    return ExpressionNet(model)


def read_model_description(path: str | Path | None = None) -> ModelDescription:
    """Return the description of the model at `path`, by default the shipped one, with its card."""
    file = validate_input_file(path or DEFAULT_MODEL_PATH, max_bytes=MAX_MODEL_BYTES)
    return _extract_description(file, file.read_bytes())


def _validate_model(file: Path) -> ExpressionModel:
    return load_trusted_net(file).model


def _extract_description(path: Path, content: bytes) -> ModelDescription:
    try:
        model_fields = list(protobuf.iter_fields(content))
        entries = [
            dict(protobuf.iter_fields(value))
            for field_number, value in model_fields
            if field_number == ONNX_METADATA_FIELD
        ]
    except ValueError:
        raise _create_invalid_model_error(path) from None
    if all(field_number != ONNX_GRAPH_FIELD for field_number, _ in model_fields):
        raise _create_invalid_model_error(path)
    for entry in entries:
        if entry.get(1) == METADATA_KEY.encode():
            return _parse_embedded_description(path, entry.get(2, b""))
    for sidecar_path in (path.with_suffix(".yaml"), path.with_suffix(".yml"), Path(f"{path}.yaml")):
        if sidecar_path.is_file():
            return read_yaml(sidecar_path, ModelDescription)
    raise InputError(
        f"{path} does not say what it takes and gives; describe it in {path.with_suffix('.yaml').name} "
        "beside it, such as: {input: {size_px: 48, colour: gray}, classes: [neutral, happy, sad]}."
    )


def _parse_embedded_description(path: Path, text: bytes) -> ModelDescription:
    try:
        values = json.loads(text)
        # A newer format may have keys that this one would refuse, so its version is checked first.
        if isinstance(values, dict) and "format_version" in values:
            ModelDescription._validate_version(int(values["format_version"]))
        return ModelDescription.model_validate(values)
    except ValidationError as error:
        message = error.errors()[0]["msg"].removeprefix("Value error, ")
    except (ValueError, TypeError, RecursionError) as error:
        message = str(error)
    raise InputError(f"The description inside {path} cannot be used: {message.rstrip('.')}.")


def _validate_graph(path: Path, content: bytes, face_input: FaceInput) -> None:
    import onnx
    from google.protobuf.message import DecodeError, Message

    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise _create_invalid_model_error(path) from None
    # Many models run at a size that they were not trained for, with meaningless output.
    for graph_input in model.graph.input[:1]:
        dimensions = [dimension.dim_value for dimension in graph_input.type.tensor_type.shape.dim[1:]]
        if any(
            dimension not in (0, expected)
            for dimension, expected in zip(dimensions, face_input.shape, strict=False)
        ):
            actual_shape, expected_shape = (
                " × ".join(map(str, shape)) for shape in (dimensions, face_input.shape)
            )
            raise InputError(
                f"{path} takes faces of {actual_shape}, but is described as taking {expected_shape}."
            )
    # ONNX lets any tensor name another file as its content, which an untrusted model must not do.
    stack: list[Any] = [model]
    while stack:
        message = stack.pop()
        if isinstance(message, onnx.TensorProto):
            if message.external_data or message.data_location == onnx.TensorProto.EXTERNAL:
                raise InputError(f"{path} keeps its weights in another file; save it as one ONNX file.")
            continue
        if isinstance(message, onnx.NodeProto) and message.op_type in ("Loop", "Scan"):
            raise InputError(f"{path} has a loop, which no expression net needs and which may never end.")
        for field, value in message.ListFields():
            if field.message_type:
                stack.extend([value] if isinstance(value, Message) else value)


def _create_invalid_model_error(path: Path) -> InputError:
    return InputError(f"{path} is not an ONNX model, or is damaged.")
