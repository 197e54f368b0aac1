"""`risk plan`: the sample size of a study, by simulating the fit and its test."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import scipy

from candychest_analysis.risk.fitting import SIGNIFICANCE_LEVEL
from candychest_analysis.risk.learner import ScoreLearner, build_design
from candychest_analysis.risk.thresholds import compute_min_group_size
from candychest_analysis.statistics.cross_validation import (
    Dataset,
    estimate_training_noise,
    predict_repeatedly,
)
from candychest_analysis.statistics.metrics import compute_auc, compute_auc_ci, estimate_auc
from candychest_analysis.tables.participants import MIN_GROUP_SIZE
from candychest_common.progress import track_progress

BATCH_SIZE = 30  # studies that share their features, and are fitted in one vectorised pass
SMALL_GROUP_SIZE = 60  # up to this size, the features and the folds matter, and more of them are drawn
MAX_GROUP_SIZE, MAX_FEATURE_COUNT = 3000, 200
# The candidates grow by about a tenth, which is within the simulation's error.
GROUP_SIZES = sorted(
    {round(size) for size in np.geomspace(compute_min_group_size(0.9) + 2, MAX_GROUP_SIZE, 60)}
)


@dataclass(frozen=True)
class SimulatedPopulation:
    """Independent normal features with unit variance, whose means are `effects` higher in the positives."""

    effects: np.ndarray

    def sample(self, positive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(len(positive), len(self.effects))) + np.outer(positive - 0.5, self.effects)

    def sample_labels(self, values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` columns of labels from their posterior given `values`, each with equal groups.

        This is Pareto sampling (Rosén, 1997), which approximates the conditional distribution closely.
        """
        keys = (values @ self.effects)[:, None] + rng.logistic(size=(len(values), count))
        return keys > np.median(keys, axis=0)

    def compute_auc(self, weights: np.ndarray) -> np.ndarray:
        """Return the AUC on new children of each column of `weights`."""
        norms = np.maximum(np.linalg.norm(weights, axis=0), 1e-12)
        return scipy.special.ndtr(self.effects @ weights / norms / math.sqrt(2))


@dataclass(frozen=True)
class SimulatedStudies:
    passed: np.ndarray
    auc_ci: np.ndarray  # studies × 2
    true_auc: np.ndarray  # of each study's model, on new children


@dataclass(frozen=True)
class PlanPoint:
    children_per_group: int
    power: float
    precision: float  # the median half-width of the AUC's 95% interval
    model_auc: float  # the mean AUC of the fitted models on new children


def simulate_studies(
    population: SimulatedPopulation,
    learner: ScoreLearner,
    group_size: int,
    *,
    batch_count: int,
    seed: int,
    test: bool = True,
    repeat_count: int = 5,
) -> SimulatedStudies:
    """Fit and cross-validate BATCH_SIZE × `batch_count` studies. With `test`, all share their shuffles."""
    rng, aucs, null_aucs, intervals, true_aucs = np.random.default_rng([seed, group_size]), [], [], [], []
    for _ in range(batch_count):
        values = population.sample(rng.permutation(2 * group_size) < group_size, rng)
        labels = population.sample_labels(values, BATCH_SIZE, rng)
        outcomes = np.hstack([labels, rng.permuted(labels, axis=0)]) if test else labels
        dataset = build_design(Dataset(values, values, outcomes))
        scores = predict_repeatedly(learner, dataset, rng, repeat_count)
        batch_aucs = np.mean([compute_auc(repeat, outcomes) for repeat in scores], axis=0)
        aucs.append(batch_aucs[:BATCH_SIZE])
        null_aucs.append(batch_aucs[BATCH_SIZE:])
        for index, positive in enumerate(labels.T):
            noise = estimate_training_noise(scores[:, :, index])
            intervals.append(estimate_auc(scores[:, :, index].T, positive, training_noise=noise)[1])
        model = learner.fit(dataset)
        true_aucs.append(
            population.compute_auc(model.weights[:, :BATCH_SIZE] / model.adjustment.scaler.scale[:, None])
        )
    critical_auc = np.quantile(np.concatenate(null_aucs), 1 - SIGNIFICANCE_LEVEL) if test else np.inf
    return SimulatedStudies(
        np.concatenate(aucs) > critical_auc, np.array(intervals), np.concatenate(true_aucs)
    )


def compute_validation_size(auc: float, precision: float) -> int:
    """Return the group size at which the 95% interval of a frozen model's `auc` is ±`precision`."""

    def is_precise(group_size: int) -> bool:
        lower, upper = compute_auc_ci(auc, group_size, group_size)
        return upper - lower <= 2 * precision

    return bisect_left(range(10**6), 1, lo=MIN_GROUP_SIZE, key=is_precise)


def plan_study(
    *,
    effect_size: float,
    feature_count: int,
    informative_count: int,
    directions: bool,
    power: float,
    precision: float,
    seed: int,
) -> tuple[PlanPoint | None, list[PlanPoint]]:
    """Return the smallest size with `power` and `precision`, or None, and every size that was simulated.

    `effect_size` is Cohen's d of the best score, and `informative_count` features contribute equally to it.
    """
    is_informative = np.arange(feature_count) < informative_count
    population = SimulatedPopulation(is_informative * effect_size / math.sqrt(informative_count))
    learner = ScoreLearner(is_informative * float(directions))
    points, lower, upper = {}, 0, len(GROUP_SIZES)
    step_count = upper.bit_length()
    for _ in track_progress(range(step_count), "Simulating", step_count):
        if lower == upper:
            continue
        index = (lower + upper) // 2
        size = GROUP_SIZES[index]
        batch_count, repeat_count = (10, 3) if size <= SMALL_GROUP_SIZE else (4, 2)
        studies = simulate_studies(
            population,
            learner,
            size,
            batch_count=batch_count,
            seed=seed,
            repeat_count=repeat_count,
        )
        half_width = float(np.median(np.diff(studies.auc_ci)) / 2)
        points[index] = point = PlanPoint(
            size, float(studies.passed.mean()), half_width, float(studies.true_auc.mean())
        )
        is_sufficient = point.power >= power and point.precision <= precision
        lower, upper = (lower, index) if is_sufficient else (index + 1, upper)
    return points.get(upper), [points[index] for index in sorted(points)]
