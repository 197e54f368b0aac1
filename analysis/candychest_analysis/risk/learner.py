"""The risk score: a linear model of features that are adjusted for age and sex, and learnt within strata.

The learner reads a design matrix, whose columns are the features, any gaze path, the covariates and the
stratum's index. So cross-validation splits them together, and every adjustment, and the typical group's mean
gaze, is estimated within the training fold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from candychest_analysis.gaze.typical_distance import TypicalGaze
from candychest_analysis.statistics.cross_validation import Dataset
from candychest_analysis.statistics.linear import CANDIDATE_NAMES, FeatureScaler, tune_weights

# In participants. It keeps a regression finite when a covariate is constant in a fold.
RIDGE_PENALTY = 0.5


@dataclass(frozen=True)
class Adjustment:
    """The standardisation of columns, and their regression on the covariates."""

    scaler: FeatureScaler
    covariate_slopes: np.ndarray  # covariates × columns, in z-scores

    @classmethod
    def fit(cls, values: np.ndarray, covariates: np.ndarray, strata: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the adjustment, and the residuals of `values` within `strata`."""
        scaler, valid = FeatureScaler.fit(values), ~np.isnan(values)
        residuals, slopes = _regress_out(
            _centre_within_strata(scaler(values), strata, valid), covariates, valid
        )
        return cls(scaler, slopes), residuals

    def __call__(self, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Return the residuals. A missing value is imputed as the mean for the child's age and sex."""
        return np.where(np.isnan(values), 0.0, self.scaler(values) - covariates @ self.covariate_slopes)


@dataclass(frozen=True)
class DistanceModel:
    """The term of the distance from typical gaze. Each outcome has its own typical group, and so a column."""

    typical_gaze: TypicalGaze
    adjustment: Adjustment
    weights: np.ndarray  # one for each outcome


@dataclass(frozen=True)
class ScoreModel:
    learner: ScoreLearner
    adjustment: Adjustment
    weights: np.ndarray  # features × outcomes
    candidate_name: str  # of the first outcome
    distance: DistanceModel | None

    def __call__(self, design: np.ndarray) -> np.ndarray:
        covariates = self.learner.get_covariates(design)
        scores = self.adjustment(design[:, : len(self.weights)], covariates) @ self.weights
        if self.distance:
            distances = self.distance.typical_gaze.compute_distances(self.learner.get_paths(design))
            scores += self.distance.adjustment(distances, covariates) * self.distance.weights
        return scores


@dataclass(frozen=True)
class ScoreLearner:
    """A `FitPredict` for design matrices.

    The last `anchor_count` features, such as a questionnaire's score, are combined with the score of the
    others in a second step, so that a penalty for a hundred weak features does not shrink them. So is the
    distance from the negatives' mean gaze, if the design has `path_bin_count` bins of a gaze path.
    """

    directions: np.ndarray  # of each feature: +1 or −1 if it is fixed in advance, else 0
    anchor_count: int = 0
    path_bin_count: int = 0

    def get_paths(self, design: np.ndarray) -> np.ndarray:
        start = len(self.directions)
        return np.ascontiguousarray(design[:, start : start + 2 * self.path_bin_count]).view(complex)

    def get_covariates(self, design: np.ndarray) -> np.ndarray:
        return design[:, len(self.directions) + 2 * self.path_bin_count : -1]

    def fit(self, dataset: Dataset) -> ScoreModel:
        """Fit on `dataset`, whose rows must be shuffled."""
        design = dataset.mean_features
        strata = encode_strata(design[:, -1])
        covariates = _centre_within_strata(self.get_covariates(design), strata)
        adjustment, residuals = Adjustment.fit(design[:, : len(self.directions)], covariates, strata)
        outcomes = _centre_within_strata(dataset.outcomes.astype(float), strata)
        outcomes -= covariates @ _solve_ridge(covariates, outcomes)
        tuned_count = len(self.directions) - self.anchor_count
        weights, scores = np.zeros((0, outcomes.shape[1])), np.zeros(outcomes.shape)
        candidate_name = "linear regression"
        if tuned_count:
            tuned = tune_weights(residuals[:, :tuned_count], outcomes, self.directions[:tuned_count])
            weights, scores = tuned.weights, tuned.held_out_scores
            candidate_name = CANDIDATE_NAMES[tuned.candidate_indices[0]]
        anchors = residuals[None, :, tuned_count:]
        if not self.path_bin_count:
            weights = _stack(weights, scores, anchors, outcomes) if self.anchor_count else weights
            return ScoreModel(self, adjustment, weights, candidate_name, None)

        paths, is_typical = self.get_paths(design), ~dataset.outcomes
        typical_gaze = TypicalGaze.fit(paths, is_typical)
        distance_adjustment, distances = Adjustment.fit(
            typical_gaze.compute_leave_one_out_distances(paths, is_typical), covariates, strata
        )
        anchors = np.dstack([anchors.repeat(outcomes.shape[1], axis=0), distances.T])
        weights = _stack(weights, scores, anchors, outcomes)
        distance = DistanceModel(typical_gaze, distance_adjustment, weights[-1])
        return ScoreModel(self, adjustment, weights[:-1], candidate_name, distance)

    def __call__(self, dataset: Dataset, design: np.ndarray) -> np.ndarray:
        return self.fit(dataset)(design)


def build_design(
    features: Dataset,
    covariates: Dataset | None = None,
    strata: np.ndarray | None = None,
    *,
    paths: np.ndarray | None = None,
) -> Dataset:
    """Return `features` with the columns of `paths`, `covariates` and `strata` appended.

    `paths` is of each child's first session, since a mean over visits would be nearer to the typical path.
    """
    stratum_column = np.zeros(len(features)) if strata is None else strata
    parts = [features]
    if paths is not None:
        coordinates = np.ascontiguousarray(paths).view(float)
        parts.append(Dataset(coordinates, coordinates, features.outcomes))
    parts += [] if covariates is None else [covariates]
    return Dataset(
        np.column_stack([*(part.mean_features for part in parts), stratum_column]),
        np.column_stack([*(part.first_session_features for part in parts), stratum_column]),
        features.outcomes,
    )


def encode_strata(strata: np.ndarray) -> np.ndarray:
    """Return the one-hot encoding of `strata`, with the shape rows × strata."""
    return (strata[:, None] == np.unique(strata)).astype(float)


def _centre_within_strata(
    values: np.ndarray, strata: np.ndarray, valid: np.ndarray | None = None
) -> np.ndarray:
    """Subtract each stratum's mean. The values that are not `valid` must be 0, and stay so."""
    if valid is None:
        return values - strata @ (strata.T @ values / strata.sum(axis=0)[:, None])
    return (values - strata @ (strata.T @ values / np.maximum(strata.T @ valid, 1))) * valid


def _solve_ridge(predictors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    gram = predictors.mT @ predictors + RIDGE_PENALTY * np.eye(predictors.shape[-1])
    return np.linalg.solve(gram, predictors.mT @ targets)


def _regress_out(
    values: np.ndarray, covariates: np.ndarray, valid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the residuals and slopes of each column's regression on `covariates`, over its `valid` rows."""
    row_count, covariate_count = covariates.shape
    if covariate_count == 0:
        return values, np.zeros((0, values.shape[1]))
    products = (covariates[:, :, None] * covariates[:, None, :]).reshape(row_count, -1)
    grams = (valid.T @ products).reshape(-1, covariate_count, covariate_count)
    grams += RIDGE_PENALTY * np.eye(covariate_count)
    slopes = np.linalg.solve(grams, (values.T @ covariates)[:, :, None])[:, :, 0].T
    return (values - covariates @ slopes) * valid, slopes


def _stack(
    weights: np.ndarray, held_out_scores: np.ndarray, anchors: np.ndarray, outcomes: np.ndarray
) -> np.ndarray:
    """Return the weights of a regression of each outcome on the `anchors` and on its held-out score.

    `anchors` is outcomes (or 1) × rows × columns. The score's coefficient is not negative, and the combined
    score has unit variance.
    """

    def regress(targets: np.ndarray) -> np.ndarray:
        return _solve_ridge(anchors, targets.T[:, :, None])[:, :, 0].T

    def predict(slopes: np.ndarray) -> np.ndarray:
        return (anchors @ slopes.T[:, :, None])[:, :, 0].T

    scores = held_out_scores - held_out_scores.mean(axis=0)
    score_slopes = regress(scores)
    residuals = scores - predict(score_slopes)
    coefficients = ((residuals * outcomes).sum(axis=0) / ((residuals**2).sum(axis=0) + RIDGE_PENALTY)).clip(0)
    anchor_weights = regress(outcomes) - score_slopes * coefficients
    score_sd = (scores * coefficients + predict(anchor_weights)).std(axis=0)
    return np.vstack([weights * coefficients, anchor_weights]) / np.where(score_sd > 0, score_sd, np.inf)
