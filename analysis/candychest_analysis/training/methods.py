"""The interface and input data of the training methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.face.inference.expression_net import FaceInput
from candychest_analysis.training.faces import FaceDataset
from candychest_analysis.training.model_files import EditableModel
from candychest_analysis.training.results import TrainingMetadata
from candychest_analysis.training.splits import TRAIN, VALIDATION
from candychest_recordings.outputs.sources import DataSource


@dataclass(frozen=True)
class TrainingData:
    """The input of a `TrainingMethod`, which excludes the test split."""

    training: FaceDataset
    validation: FaceDataset
    seed: int
    checkpoint_path: Path
    sources: Sequence[DataSource] = ()  # the people, for the output record of the checkpoint

    @classmethod
    def from_faces(
        cls, faces: FaceDataset, *, seed: int, checkpoint_path: Path, sources: Sequence[DataSource] = ()
    ) -> TrainingData:
        return cls(faces.get_split(TRAIN), faces.get_split(VALIDATION), seed, checkpoint_path, sources)

    @property
    def emotions(self) -> list[str]:
        present = set(self.training.table["emotion"])
        return [emotion for emotion in EMOTIONS if emotion in present]

    def encode_targets(self, faces: FaceDataset) -> np.ndarray:
        """Return the index in `emotions` of each face's label."""
        return faces.table["emotion"].map(self.emotions.index).to_numpy(np.int64)

    def compute_class_weights(self) -> np.ndarray:
        """Return inverse square root frequency weights, normalised to a mean of 1 over the faces."""
        targets = self.encode_targets(self.training)
        weights = np.bincount(targets) ** -0.5
        return (weights / weights[targets].mean()).astype(np.float32)


class TrainingMethod(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def input(self) -> FaceInput: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """The emotions that the method can learn."""

    def fit(self, training_data: TrainingData) -> tuple[EditableModel, TrainingMetadata]:
        """Return the trained model and the metadata of its selection."""
