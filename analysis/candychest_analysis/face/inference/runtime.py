"""The only module that imports OpenVINO, and the wrapper through which every model runs."""

import hashlib
import io
import platform
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
from platformdirs import user_cache_path

from candychest_common.errors import InputError
from candychest_common.files import write_atomically

# OpenVINO is imported lazily, so its objects are untyped here.
type Core = Any
type Model = Any
type Node = Any
type NodeOutput = Any
type GraphPasses = Sequence[Callable[[Model], Model]]

# One thread and full precision: workers give the parallelism, and the numbers never depend on the load.
CPU_SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "NUM_STREAMS": 1,
    "INFERENCE_PRECISION_HINT": "f32",
    "ENABLE_CPU_PINNING": False,
}
# Held while a model is created and for its first inference. OpenVINO's bindings release the GIL while they
# initialise C++ statics, and a second thread that waits for one of those with the GIL held deadlocks.
_INITIALISATION_LOCK = threading.RLock()
_NO_LOCK = nullcontext()


@cache
def import_openvino() -> ModuleType:
    """Import OpenVINO without its telemetry.

    `import openvino` imports its model converter, which reports the import through `openvino_telemetry`.
    None in `sys.modules` makes an import fail, and OpenVINO continues without either package.
    """
    converter = "openvino.tools.ovc"
    for name in ("openvino_telemetry", converter):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    import openvino

    if sys.modules[converter] is None:
        del sys.modules[converter]
    return openvino


@cache
def _get_core() -> Core:
    return import_openvino().Core()


class CompiledModel:
    """A model with one input, compiled for the CPU. It is not thread-safe.

    `shape` fixes the input's shape, with -1 for a dynamic dimension. `graph_passes` transform the graph
    before compilation. With `use_cache`, the compiled model is stored in the user's cache directory, from
    which it loads four times as fast. Invalid `content` raises RuntimeError.
    """

    def __init__(
        self,
        content: bytes,
        shape: Sequence[int],
        *,
        model_format: Literal["onnx", "tflite"] = "onnx",
        graph_passes: GraphPasses = (),
        use_cache: bool = False,
    ) -> None:
        with _INITIALISATION_LOCK:
            _get_core()
            cache_path = _get_cache_path(content, shape, graph_passes)
            compiled = _load_cached_model(cache_path) if use_cache else None
            if compiled is None:
                compiled = _compile_model(content, shape, model_format, graph_passes)
                if use_cache:
                    _save_cached_model(compiled, cache_path)
            self._request = compiled.create_infer_request()
            self._input = self._request.get_input_tensor()
        self._call_lock: AbstractContextManager[object] = _INITIALISATION_LOCK

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the model's outputs, in order."""
        with self._call_lock:
            # Filling the request's own tensor saves OpenVINO's argument dispatch, which rivals a small model.
            self._input.shape = values.shape
            self._input.data[...] = values
            outputs = list(self._request.infer().to_tuple())
        self._call_lock = _NO_LOCK
        return outputs

    def has_static_graph(self) -> bool:
        """Return whether every input runs the same operations on tensors of the same shapes.

        Call it before the first inference, after which the graph reports the latest shapes.
        """
        graph = self._request.get_compiled_model().get_runtime_model()
        return not graph.is_dynamic() and all(
            node.get_rt_info()["layerType"].astype(str) not in ("If", "TensorIterator")
            for node in graph.get_ops()
        )


class MultiInputModel:
    """An OpenVINO IR model with named inputs of fixed shapes, compiled for the CPU. It is not thread-safe.

    The outputs of the layers `extra_outputs` follow the model's own.
    """

    def __init__(self, xml_path: Path, extra_outputs: Sequence[str] = ()) -> None:
        with _INITIALISATION_LOCK:
            model = _get_core().read_model(xml_path, config={"ENABLE_MMAP": False})
            model.add_outputs([(name, 0) for name in extra_outputs])
            self._request = _get_core().compile_model(model, "CPU", CPU_SETTINGS).create_infer_request()
        self._call_lock: AbstractContextManager[object] = _INITIALISATION_LOCK

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        with self._call_lock:
            for name, values in inputs.items():
                self._request.get_tensor(name).data[...] = values
            outputs = list(self._request.infer().to_tuple())
        self._call_lock = _NO_LOCK
        return outputs


def _compile_model(
    content: bytes, shape: Sequence[int], model_format: str, graph_passes: GraphPasses
) -> Model:
    # The TFLite reader takes only files.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        path = Path(directory) / f"net.{model_format}"
        path.write_bytes(content)
        model = _get_core().read_model(path, config={"ENABLE_MMAP": False})
        model.reshape(list(shape))
        for graph_pass in graph_passes:
            model = graph_pass(model)
        return _get_core().compile_model(model, "CPU", CPU_SETTINGS)


def _get_cache_path(content: bytes, shape: Sequence[int], graph_passes: GraphPasses) -> Path:
    transformations = [list(shape), [graph_pass.__name__ for graph_pass in graph_passes]]
    # The machine's name is in the key because a home directory may be shared between different processors.
    key_fields = (transformations, CPU_SETTINGS, import_openvino().__version__, platform.node())
    key = hashlib.sha256(content + repr(key_fields).encode()).hexdigest()
    return user_cache_path("candychest") / "nets" / f"{key[:32]}.blob"


def _compute_checksum(blob: bytes) -> bytes:
    return zlib.crc32(blob).to_bytes(4)


def _load_cached_model(path: Path) -> Model | None:
    with suppress(OSError, RuntimeError):
        content = path.read_bytes()
        if content[:4] == _compute_checksum(content[4:]):
            return _get_core().import_model(io.BytesIO(content[4:]), "CPU", CPU_SETTINGS)
    return None


def _save_cached_model(compiled: Model, path: Path) -> None:
    blob = compiled.export_model().getvalue()
    # A read-only home directory only makes the next start slower.
    with suppress(OSError, InputError), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_compute_checksum(blob) + blob)
