"""Inference with an expression model. Workers import only this; `expression_model` validates the file."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.face.inference.runtime import CompiledModel
from candychest_analysis.face.yuv_image import RotatedSquare, YuvImage
from candychest_common.errors import InputError

DEFAULT_MODEL_PATH = Path(__file__).parents[1] / "weights" / "expression.onnx"
DEFAULT_MODEL_NAME = "candychest-ferplus"


@dataclass(frozen=True)
class FaceInput:
    """An expression model's input: the face's square times `crop_scale`, as (v / 255 − mean) / std."""

    size_px: int = 48
    colour: str = "gray"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop_scale: float = 1.0

    @property
    def shape(self) -> tuple[int, int, int]:
        return (1 if self.colour == "gray" else 3, self.size_px, self.size_px)

    @cached_property
    def _mean_and_std(self) -> list[np.ndarray]:
        return [np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std)]

    def crop_face(self, image: YuvImage, face: RotatedSquare) -> np.ndarray:
        """Return the crop of `face` as uint8 [S, S] or [S, S, 3]."""
        crop_image = image.crop_gray if self.colour == "gray" else image.crop_rgb
        return crop_image(face.scale_side(self.crop_scale), self.size_px)

    def resize_crop(self, rgb: np.ndarray) -> np.ndarray:
        """Convert an already cropped face to the model's size and colour channels."""
        pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if self.colour == "gray" else rgb
        interpolation = cv2.INTER_AREA if len(pixels) > self.size_px else cv2.INTER_LINEAR
        return cv2.resize(pixels, (self.size_px, self.size_px), interpolation=interpolation)

    def to_tensor(self, crops: np.ndarray) -> np.ndarray:
        """Convert uint8 `crops`, [N, S, S] or [N, S, S, 3], to the model's float32 input [N, C, S, S]."""
        channels_first = crops[:, None] if self.colour == "gray" else crops.transpose(0, 3, 1, 2)
        mean, std = self._mean_and_std
        return (channels_first.astype(np.float32, order="C") / 255 - mean) / std


@dataclass(frozen=True)
class ExpressionModel:
    """A validated model file. It is small and picklable; `ExpressionNet` runs it."""

    path: Path
    sha256: str
    name: str
    input: FaceInput
    classes: tuple[str, ...]
    batch_size: int = 1  # a lab's model may have a fixed batch size of 1


class ExpressionNet:
    """A compiled expression model, for one thread."""

    def __init__(self, model: ExpressionModel, *, use_cache: bool = False) -> None:
        content = model.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != model.sha256:
            raise InputError(f"{model.path} was changed while it was in use; run the command again.")
        self.model = model
        self._class_columns = [EMOTIONS.index(name) for name in model.classes]
        shape = (model.batch_size, *model.input.shape)
        try:
            self._compiled_model = CompiledModel(content, shape, use_cache=use_cache)
            # Otherwise one run within the resource limits would not bound the cost of other inputs.
            if not (use_cache or self._compiled_model.has_static_graph()):
                raise InputError(
                    f"{model.path} has branches or tensor shapes that depend on the pixel values, so its "
                    "memory use has no bound; export it with a static graph."
                )
            score_count = self._compiled_model(np.zeros(shape, np.float32))[0].size // model.batch_size
        except RuntimeError:
            raise InputError(
                f"{model.path} cannot be run on faces of {' × '.join(map(str, model.input.shape))}: "
                "it is damaged, its tensors exceed the memory, or its description is wrong."
            ) from None
        if score_count < len(model.classes):
            raise InputError(
                f"{model.path} gives {score_count} scores, but {len(model.classes)} classes are named."
            )

    def compute_logits(self, crops: np.ndarray) -> np.ndarray:
        """Return [N, classes] in the model's own order. Further outputs, such as valence, are dropped."""
        batch_size = self.model.batch_size
        logits = np.empty((len(crops), len(self._class_columns)), np.float32)
        for start in range(0, len(crops), batch_size):
            rows, batch = logits[start : start + batch_size], crops[start : start + batch_size]
            if len(batch) < batch_size:  # pad the last batch by repetition
                batch = np.resize(batch, (batch_size, *crops.shape[1:]))
            scores = self._compiled_model(self.model.input.to_tensor(batch))[0].reshape(batch_size, -1)
            rows[:] = scores[: len(rows), : rows.shape[1]]
        return logits

    def predict_emotions(self, crops: np.ndarray) -> np.ndarray:
        """Return probabilities [N, 8] in the order of `EMOTIONS`, NaN for a class that the model lacks."""
        logits = self.compute_logits(crops)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        emotions = np.full((len(crops), len(EMOTIONS)), np.nan, np.float32)
        emotions[:, self._class_columns] = exponentials / exponentials.sum(axis=1, keepdims=True)
        return emotions
