"""The pipeline from features to levels, and its nested cross-validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from candychest_analysis.risk.covariates import (
    CutoffCurve,
    evaluate_cutoff_curves,
    fit_cutoff_curves,
    standardise_scores,
)
from candychest_analysis.risk.learner import ScoreLearner, ScoreModel, encode_strata
from candychest_analysis.risk.model_file import FitTargets, Interval
from candychest_analysis.risk.thresholds import (
    build_calibration_design,
    compute_level_indices,
    compute_thresholds,
    fit_calibration,
)
from candychest_analysis.statistics.adjusted_auc import ScoreAdjuster
from candychest_analysis.statistics.cross_validation import (
    FOLD_COUNT,
    Dataset,
    PermutationTestResult,
    create_folds,
    estimate_training_noise,
    predict_out_of_fold,
    run_permutation_test,
)
from candychest_analysis.statistics.metrics import estimate_auc


@dataclass(frozen=True)
class RiskPipeline:
    score_model: ScoreModel
    low_below: float | None
    high_above: float | None
    curves: list[CutoffCurve]  # one for each cut-off that is not None; empty without covariates
    coefficients: np.ndarray  # of the log likelihood ratio on the standardised score
    covariance: np.ndarray
    knot: float | None
    training_scores: np.ndarray  # out of fold, and standardised
    training_positive: np.ndarray

    def predict(self, design: np.ndarray) -> np.ndarray:
        """Return the level's index and the log likelihood ratio of each row, as two columns."""
        covariates = self.score_model.learner.get_covariates(design)
        cutoffs = [cutoff for cutoff in (self.low_below, self.high_above) if cutoff is not None]
        scores = standardise_scores(self.score_model(design)[:, 0], covariates, self.curves, cutoffs)
        levels = compute_level_indices(scores, self.low_below, self.high_above)
        return np.column_stack([levels, build_calibration_design(scores, self.knot) @ self.coefficients])


@dataclass(frozen=True)
class CrossValidationResult:
    """The out-of-fold results of each participant. They are plotted, and never stored."""

    permutation_test: PermutationTestResult  # of the AUC, with scores that are adjusted like it
    positive: np.ndarray
    levels: np.ndarray
    probabilities: np.ndarray  # at the sample's own prevalence
    unexplained_fraction: float  # of the labels' variance, by the covariates and strata

    def estimate_auc(self, members: np.ndarray | slice = slice(None)) -> tuple[float, Interval]:
        scores = self.permutation_test.scores[:, members].T
        return estimate_auc(
            scores,
            self.positive[members],
            inflation=1 / self.unexplained_fraction,
            training_noise=estimate_training_noise(self.permutation_test.scores),
        )


def fit_pipeline(learner: ScoreLearner, dataset: Dataset, targets: FitTargets) -> RiskPipeline:
    """Fit the score, and derive its cut-offs and calibration from out-of-fold scores.

    Tuning is repeated within each fold. The rows of `dataset` must be shuffled.
    """
    positive, covariates = dataset.outcomes[:, 0], learner.get_covariates(dataset.first_session_features)
    scores = predict_out_of_fold(learner, dataset, create_folds(np.arange(len(dataset)), FOLD_COUNT))[:, 0]
    rates = {"sensitivity": targets.sensitivity, "specificity": targets.specificity}
    low, high = compute_thresholds(scores, positive, **rates)
    curves = []
    if covariates.size and (low, high) != (None, None):
        low_curve, high_curve = fit_cutoff_curves(scores, positive, covariates, **rates)
        curves = [curve for curve in (low_curve, high_curve) if curve]
        cutoffs = evaluate_cutoff_curves(curves, covariates).mean(axis=1).tolist()
        low, high = cutoffs[0] if low_curve else None, cutoffs[-1] if high_curve else None
        scores = standardise_scores(scores, covariates, curves, cutoffs)
    coefficients, covariance, knot = fit_calibration(scores, positive)
    coefficients[0] -= np.log(max(positive.sum(), 0.5) / max((~positive).sum(), 0.5))
    return RiskPipeline(
        learner.fit(dataset), low, high, curves, coefficients, covariance, knot, scores, positive
    )


def fit_predict_levels(
    learner: ScoreLearner, targets: FitTargets, dataset: Dataset, design: np.ndarray
) -> np.ndarray:
    return fit_pipeline(learner, dataset, targets).predict(design)


def fit_and_validate(
    learner: ScoreLearner, dataset: Dataset, targets: FitTargets, *, blocks: np.ndarray
) -> tuple[RiskPipeline, CrossValidationResult]:
    """Fit the pipeline, and cross-validate it. The test shuffles the labels within `blocks`."""
    rng = np.random.default_rng(targets.seed)
    pipeline = fit_pipeline(learner, dataset.select_rows(rng.permutation(len(dataset))), targets)
    folds = create_folds(rng.permutation(len(dataset)), FOLD_COUNT)
    levels, log_likelihood_ratios = predict_out_of_fold(
        partial(fit_predict_levels, learner, targets), dataset, folds
    ).T
    test, unexplained = run_adjusted_permutation_test(
        learner, dataset, rng, permutations=targets.permutations, blocks=blocks
    )
    positive = dataset.outcomes[:, 0]
    probabilities = scipy.special.expit(log_likelihood_ratios + scipy.special.logit(positive.mean()))
    return pipeline, CrossValidationResult(test, positive, levels.astype(int), probabilities, unexplained)


def run_adjusted_permutation_test(
    learner: ScoreLearner,
    dataset: Dataset,
    rng: np.random.Generator,
    *,
    permutations: int,
    blocks: np.ndarray | None = None,
) -> tuple[PermutationTestResult, float]:
    """Return the test of the AUC at equal covariates and stratum, and the labels' variance that is left."""
    design = dataset.first_session_features
    adjuster = ScoreAdjuster.create(np.hstack([encode_strata(design[:, -1]), learner.get_covariates(design)]))
    test = run_permutation_test(
        learner, dataset, rng, permutations=permutations, blocks=blocks, metric=adjuster.compute_pivotal_auc
    )
    unexplained = max(float(adjuster.compute_unexplained_fraction(dataset.outcomes)[0]), 1e-6)
    return PermutationTestResult(
        statistic=0.5 + test.statistic / unexplained**0.5,
        p_value=test.p_value,
        null_distribution=0.5 + test.null_distribution / unexplained**0.5,
        scores=adjuster.adjust(test.scores.T, dataset.outcomes).T,
    ), unexplained
