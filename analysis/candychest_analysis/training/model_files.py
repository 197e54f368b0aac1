"""An editable expression model, and its serialisation as one ONNX file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import onnx

from candychest_analysis.face.inference.expression_model import (
    METADATA_KEY,
    ModelDescription,
    load_expression_model,
    load_trusted_net,
    read_model_description,
)
from candychest_analysis.face.inference.expression_net import DEFAULT_MODEL_PATH, ExpressionNet, FaceInput
from candychest_analysis.training import graphs
from candychest_common.files import write_atomically
from candychest_common.serialisation import convert_to_json_types

# Analysis runs the 8-bit default net; fitting and compression start from its float weights.
SHIPPED_FLOAT_MODEL = DEFAULT_MODEL_PATH.with_name("expression_float.onnx")


@dataclass(frozen=True)
class EditableModel:
    graph: onnx.ModelProto
    description: ModelDescription

    @classmethod
    def read(cls, path: str | Path | None) -> Self:
        validated = load_expression_model(path) if path else load_trusted_net(SHIPPED_FLOAT_MODEL).model
        description = read_model_description(validated.path).model_copy(update={"name": validated.name})
        return cls(onnx.load_from_string(validated.path.read_bytes()), description)

    @property
    def input(self) -> FaceInput:
        return FaceInput(**self.description.input.model_dump())

    def compute_sha256(self) -> str:
        return hashlib.sha256(self.graph.SerializeToString()).hexdigest()

    def derive_model(self, graph: onnx.ModelProto, *, name: str, **card: object) -> EditableModel:
        """Return a model of `graph` with this model's description, updated with `name` and `card`."""
        update = {"name": name, "card": self.description.card | convert_to_json_types(card)}
        return EditableModel(graph, self.description.model_copy(update=update))

    def save(self, path: Path) -> ExpressionNet:
        """Write the model to `path` and load it as analysis does, so that metrics describe the file."""
        graph = graphs.copy_graph(self.graph)
        onnx.helper.set_model_props(graph, {METADATA_KEY: self.description.model_dump_json()})
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(graph.SerializeToString())
        return load_trusted_net(path)
