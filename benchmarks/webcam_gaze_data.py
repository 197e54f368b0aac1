"""The MPIIGaze people of `webcam_gaze.py`: their cached features, the test protocol, and the prior's fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from harness import CACHE_DIRECTORY, DATA_DIRECTORY

from candychest_analysis.face.engine import infer_images
from candychest_analysis.face.frame_extension import TrackedFrame
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.raw_outputs import RAW_OUTPUT_COLUMNS
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.webcam_gaze.eye_features import (
    FEATURE_COLUMNS,
    FEATURE_COUNT,
    EyeCrops,
    EyeFeatureExtension,
    compute_eye_features,
    crop_eyes,
)
from candychest_analysis.webcam_gaze.gaze_net import find_gaze_net
from candychest_analysis.webcam_gaze.prior import GazePrior
from candychest_analysis.webcam_gaze.regression import GazeRegression
from candychest_common.hashing import compute_digest

WEBCAM_DIRECTORY = DATA_DIRECTORY / "webcam"
CALIBRATION_POINTS = [(0.5, 0.5), (0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)]
CALIBRATION_POINTS += [(0.5, 0.1), (0.9, 0.5), (0.5, 0.9), (0.1, 0.5)]
CONDITIONS = ("9 points", "and 40 clicks", "a quarter of the clicks wrong")
TEST_INDICES, CLICK_INDICES = np.arange(21, 100, 2), np.arange(20, 100, 2)
# The ridge penalty of each group in the population regression. Head position is left out, since only the
# strip around the eyes is real.
POPULATION_PENALTIES = {"pose": 400, "gradients": 20, "slope": 5, "embedding": 20}
NET_GROUPS = ("slope", "embedding")
POPULATION_UNIT_MM = 30


@dataclass(frozen=True)
class MirroredExtension(EyeFeatureExtension):
    """Gives the features of the image and of its mirror image, which doubles the population's data."""

    @property
    def column_count(self) -> int:
        return 2 * FEATURE_COUNT

    def create_measurer(self) -> Callable[[TrackedFrame], np.ndarray]:
        return self.measure_frame

    def measure_frame(self, frame: TrackedFrame) -> np.ndarray:
        crops = crop_eyes(frame)
        mirrored = EyeCrops(
            crops.patches[::-1, :, ::-1].copy(),
            crops.net_crops[::-1, :, ::-1],
            crops.pose_deg * [-1, 1, -1],
            crops.image_width_px - crops.midpoint_px.conjugate(),
            crops.eye_line_px.conjugate(),
            crops.image_width_px,
        )
        return np.concatenate([compute_eye_features(each, self.gaze_net_path) for each in (crops, mirrored)])


class Person:
    """One person's 100 images, with `labels` sorted by `order`."""

    def __init__(self, labels: pd.DataFrame, outputs: np.ndarray) -> None:
        self.raw_outputs, self.features, mirrored_features = np.hsplit(
            outputs, [len(RAW_OUTPUT_COLUMNS), len(RAW_OUTPUT_COLUMNS) + FEATURE_COUNT]
        )
        self.positions = labels[["x", "y"]].to_numpy()
        self.targets_mm, self.eyes_mm = (
            labels.filter(regex=f"{name}_._mm").to_numpy() for name in ("target", "eyes")
        )
        self.affine = np.linalg.lstsq(np.c_[self.positions, np.ones(100)], self.targets_mm)[0]
        self.calibration_indices: list[int] = []
        for point in CALIBRATION_POINTS:
            distances = np.linalg.norm(self.positions[:20] - point, axis=1)
            distances[self.calibration_indices] = np.inf
            self.calibration_indices.append(int(distances.argmin()))
        # Centring within the person removes the offset, which each person's own calibration supplies.
        self.centred_features = np.vstack(
            [each - each.mean(axis=0, dtype=float) for each in (self.features, mirrored_features)]
        )
        offsets_mm = (self.positions - self.positions.mean(axis=0)) * np.linalg.norm(self.affine[:2], axis=1)
        self.centred_targets = np.vstack([offsets_mm, offsets_mm * [-1, 1]]) / POPULATION_UNIT_MM

    def select_targets(self, condition: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the image indices and the reported positions of the targets."""
        indices = np.r_[self.calibration_indices, CLICK_INDICES][: 9 if condition == CONDITIONS[0] else None]
        positions = self.positions[indices]
        if condition == CONDITIONS[2]:
            generator = np.random.default_rng([seed, *self.calibration_indices])
            positions[9:] += generator.normal(0, 0.03, (40, 2))
            positions[9 + generator.permutation(40)[:10]] = generator.random((10, 2))
        return indices, positions.clip(0, 1)

    def score_condition(self, condition: str, prior: GazePrior, seed: int = 0) -> tuple[float, float]:
        """Return the mean error in degrees, and the fraction on the correct half of the screen."""
        indices, positions = self.select_targets(condition, seed)
        regression = GazeRegression(self.features[indices], positions, indices >= 20, prior)
        predicted = regression.predict_positions(self.features[TEST_INDICES]).clip(0, 1)
        rays = np.array([np.c_[predicted, np.ones(40)] @ self.affine, self.targets_mm[TEST_INDICES]])
        rays -= self.eyes_mm[TEST_INDICES]
        cosines = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).prod(axis=0).sum(axis=1)
        is_correct_side = (predicted[:, 0] < 0.5) == (self.positions[TEST_INDICES, 0] < 0.5)
        return np.degrees(np.arccos(cosines.clip(-1, 1))).mean(), is_correct_side.mean()


def load_people() -> list[Person]:
    labels = pd.read_csv(WEBCAM_DIRECTORY / "gaze" / "labels.csv").sort_values(["person", "order"])
    extension = MirroredExtension(find_gaze_net())
    cache_path = CACHE_DIRECTORY / f"webcam_gaze_{compute_digest(extension.cache_key)[:8]}.npy"
    if not cache_path.exists():
        paths = [WEBCAM_DIRECTORY / "gaze" / name for name in labels["file"]]
        models = replace(find_models(), extension=extension)
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        np.save(cache_path, np.array(infer_images(paths, FaceSettings(follow="central"), models, workers=1)))
    rows = np.load(cache_path).reshape(-1, 100, len(RAW_OUTPUT_COLUMNS) + extension.column_count)
    return [
        Person(table, outputs) for (_, table), outputs in zip(labels.groupby("person"), rows, strict=True)
    ]


def fit_population(people: Sequence[Person], *, has_gaze_net: bool) -> np.ndarray:
    """Return the coefficients, 2 × FEATURE_COUNT, of one ridge regression over all `people`."""
    penalties = np.zeros(FEATURE_COUNT)
    for name, penalty in POPULATION_PENALTIES.items():
        penalties[FEATURE_COLUMNS[name]] = penalty * (has_gaze_net or name not in NET_GROUPS)
    is_used = penalties > 0
    features = np.vstack([person.centred_features[:, is_used] for person in people])
    targets = np.vstack([person.centred_targets for person in people])
    coefficients = np.zeros((FEATURE_COUNT, 2))
    coefficients[is_used] = np.linalg.solve(
        features.T @ features + np.diag(penalties[is_used]), features.T @ targets
    )
    return coefficients.T
