"""The accuracy and the cost of webcam gaze; see docs/webcam-gaze.md.

python benchmarks/webcam_gaze.py [accuracy | failures | clip | --write-prior]

Features are cached, so that only the first run measures the 1,000 images.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table
from webcam_gaze_data import (
    CONDITIONS,
    NET_GROUPS,
    TEST_INDICES,
    WEBCAM_DIRECTORY,
    Person,
    fit_population,
    load_people,
)

import candychest
from candychest_analysis.face.engine import infer_video
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.webcam_gaze.estimation import estimate_images
from candychest_analysis.webcam_gaze.eye_features import add_eye_features
from candychest_analysis.webcam_gaze.prior import PRIOR_PATH, GazePrior, load_prior
from candychest_analysis.webcam_gaze.targets import Target
from candychest_recordings.video import open_video

SEED_COUNT = 10
VARIANCE_NAMES = ("population", "gradients", "embedding", "slope", "pose", "position")
CLIP_PATH = WEBCAM_DIRECTORY / "video" / "webcam_12_targets.mp4"


@cache
def fit_people(people: frozenset[Person], has_gaze_net: bool) -> np.ndarray:
    return fit_population(list(people), has_gaze_net=has_gaze_net)


def fit_prior(people: Sequence[Person], has_gaze_net: bool) -> GazePrior:
    """Fit the population, and tune the variances by coordinate descent with each person left out of it."""
    names = [name for name in VARIANCE_NAMES if has_gaze_net or name not in NET_GROUPS]

    @cache
    def compute_loss(values: tuple[float, ...]) -> float:
        errors_deg = []
        for person in people:
            coefficients = fit_people(frozenset(people) - {person}, has_gaze_net)
            prior = GazePrior(coefficients, dict(zip(names, values, strict=True)))
            errors_deg.append([person.score_condition(name, prior)[0] for name in CONDITIONS[:2]])
        return np.log(np.mean(errors_deg, axis=0)).sum()

    variances = dict.fromkeys(names, 1.0)
    for factor in (8, 3):
        for name in names:
            candidates = [variances | {name: variances[name] * step} for step in (1, factor, 1 / factor)]
            variances = min(candidates, key=lambda candidate: compute_loss(tuple(candidate.values())))
    return GazePrior(fit_people(frozenset(people), has_gaze_net), variances)


def write_prior(people: list[Person]) -> None:
    content: dict[str, object] = {"data": "MPIIGaze, 10 adults", "licence": "CC BY-NC-SA 4.0; see NOTICE"}
    for key, has_gaze_net in (("with_net", True), ("without_net", False)):
        coefficients, variances = fit_prior(people, has_gaze_net)
        content[key] = {"variances": variances, "population_coefficients": coefficients.round(5).tolist()}
    PRIOR_PATH.write_text(json.dumps(content) + "\n", "utf-8")


def iter_accuracy_rows(people: list[Person]) -> Iterator[list[str]]:
    """Score each person with a prior that was fitted and tuned on the other nine."""
    prior_lists = [
        [fit_prior([other for other in people if other is not person], has_gaze_net) for person in people]
        for has_gaze_net in (True, False)
    ]
    for condition in CONDITIONS:
        cells = [condition]
        for priors in prior_lists:
            scores = [
                person.score_condition(condition, prior, seed)
                for person, prior in zip(people, priors, strict=True)
                for seed in range(SEED_COUNT if condition == CONDITIONS[2] else 1)
            ]
            cells.append("{:.2f}°, {:.1%}".format(*np.mean(scores, axis=0)))
        yield cells


def iter_status_rows(people: list[Person]) -> Iterator[list[object]]:
    """Count failed calibrations and lost test images, also with the targets' positions shuffled."""
    generator = np.random.default_rng(0)
    for condition in CONDITIONS:
        for is_shuffled in (False, True):
            estimates = []
            for person in people * (SEED_COUNT if is_shuffled else 1):
                indices, positions = person.select_targets(condition)
                positions = generator.permutation(positions) if is_shuffled else positions
                targets = [
                    Target(index, index >= 20, position, np.array([index]), np.array([], int))
                    for index, position in zip(indices, positions, strict=True)
                ]
                coefficients = fit_people(frozenset(people) - {person}, True)
                prior = GazePrior(coefficients, load_prior(has_gaze_net=True).variances)
                estimates.append(estimate_images(person.raw_outputs, person.features, targets, prior))
            yield [
                condition + ", shuffled" * is_shuffled,
                f"{sum(bool(estimate.failure) for estimate in estimates)} of {len(estimates)}",
                f"{np.mean([estimate.statuses[TEST_INDICES] != 'ok' for estimate in estimates]):.1%}",
            ]


def measure_clip() -> list[object]:
    """Calibrate on the first 9 targets, and score each frame of the last 3 from 0.8 s on."""
    targets = pd.DataFrame(json.loads(CLIP_PATH.with_suffix(".json").read_text("utf-8")))
    targets = targets.rename(columns={"start": "start_s", "end": "end_s"}).assign(kind="calibration")
    with tempfile.TemporaryDirectory() as directory:
        targets[:9].to_csv(targets_path := Path(directory, "targets.csv"), index=False)
        table = pd.read_csv(
            candychest.estimate_gaze(CLIP_PATH, targets_path, Path(directory, "gaze.csv"))["out"]
        )
    errors = pd.concat(
        table[table["time_s"].between(target.start_s + 0.8, target.end_s)][["x", "y"]] - [target.x, target.y]
        for target in targets[9:].itertuples()
    )
    return [*errors.abs().mean().map("{:.1%}".format), table.index[table["status"] != "ok"].tolist()]


def measure_cost() -> list[str]:
    """Return the least CPU time of three passes over the clip, without and with the eye features."""
    video, models = open_video(CLIP_PATH), find_models()
    durations_s = []
    for each in (models, add_eye_features(models)) * 3:
        start_s = time.process_time()
        infer_video(video, FaceSettings(), each, workers=1)
        durations_s.append(time.process_time() - start_s)
    face_s, total_s = min(durations_s[::2]), min(durations_s[1::2])
    return [f"{face_s:.2f} s", f"{total_s:.2f} s", f"{total_s / face_s - 1:.0%}"]


if __name__ == "__main__":
    parts = sys.argv[1:] or ["accuracy", "failures", "clip"]
    if "--write-prior" in parts:
        write_prior(load_people())
    if "accuracy" in parts:
        print_table(["calibration", "with the net", "without it"], iter_accuracy_rows(load_people()))
    if "failures" in parts:
        print_table(["calibration", "failed", "test images lost"], iter_status_rows(load_people()))
    if "clip" in parts:
        print_table(["clip: error in x", "error in y", "lost frames"], [measure_clip()])
        print_table(["CPU time: face", "with gaze", "added"], [measure_cost()])
