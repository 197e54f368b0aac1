"""The figures of a model's card, from the results of its cross-validation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from candychest_analysis.risk.model_file import (
    CalibratedThresholds,
    Interval,
    LevelMetrics,
    SubgroupMetrics,
    ValidationMetrics,
    compute_threshold_metrics,
)
from candychest_analysis.risk.pipeline import CrossValidationResult, RiskPipeline
from candychest_analysis.risk.thresholds import (
    RISK_LEVELS,
    build_calibration_design,
    compute_level_indices,
    fit_platt_scaling,
)
from candychest_analysis.statistics.metrics import compute_wilson_ci

LOW_INDEX, MEDIUM_INDEX, HIGH_INDEX = range(len(RISK_LEVELS))
MERGE_ALPHA = 0.05


def build_calibrated_thresholds(
    pipeline: RiskPipeline,
    validation: CrossValidationResult,
    subgroups: Mapping[str, np.ndarray],
    prevalence: float,
) -> CalibratedThresholds:
    """Return the stored form of `pipeline`, with the metrics of `validation` and of the `subgroups` masks."""
    merged = find_reversed_levels(validation.levels, validation.positive)
    validation = replace(
        validation, levels=np.where(np.isin(validation.levels, merged), MEDIUM_INDEX, validation.levels)
    )
    positive, levels = validation.positive, validation.levels
    withheld = [pipeline.low_below is None, False, pipeline.high_above is None]
    probabilities = _compute_level_probabilities(pipeline, merged, prevalence)
    counts = count_levels(levels, positive)
    bands = {
        level: LevelMetrics(
            withheld=withheld[index] or index in merged,
            merged=index in merged,
            n_positive=counts[0, index],
            n_negative=counts[1, index],
            share=np.mean(levels == index),
            population_share=[prevalence, 1 - prevalence] @ (counts[:, index] / counts.sum(axis=1)),
            probability=probabilities[index],
        )
        for index, level in enumerate(RISK_LEVELS)
    }
    low_cutoff, high_cutoff = compute_threshold_metrics(*counts.tolist())
    auc, auc_ci = validation.estimate_auc()
    log_odds = scipy.special.logit(validation.probabilities.clip(1e-9, 1 - 1e-9))
    metrics = ValidationMetrics(
        n_positive=positive.sum(),
        n_negative=(~positive).sum(),
        auc=auc,
        auc_ci=auc_ci,
        p_value=validation.permutation_test.p_value,
        sensitivity=low_cutoff.sensitivity,
        sensitivity_ci=low_cutoff.sensitivity_ci,
        specificity=high_cutoff.specificity,
        specificity_ci=high_cutoff.specificity_ci,
        ppv=bands["high"].probability,
        npv=None if bands["low"].probability is None else 1 - bands["low"].probability,
        brier=np.mean((validation.probabilities - positive) ** 2),
        calibration_slope=fit_platt_scaling(log_odds, positive)[0][1],
        bands=bands,
        subgroups=[
            build_subgroup_metrics(
                name,
                levels[members],
                positive[members],
                validation.estimate_auc(members) if has_both_groups(positive[members]) else None,
            )
            for name, members in subgroups.items()
        ],
    )
    return CalibratedThresholds(
        learner=pipeline.score_model.candidate_name,
        low_below=pipeline.low_below,
        high_above=pipeline.high_above,
        curves=pipeline.curves,
        line=pipeline.coefficients.tolist(),
        line_covariance=pipeline.covariance.tolist(),
        knot=pipeline.knot,
        figures=metrics,
    )


def has_both_groups(positive: np.ndarray) -> bool:
    return bool(positive.any() and not positive.all())


def count_levels(levels: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return the count at each level's index, in a row for the positives and a row for the others."""
    return np.array(
        [np.bincount(levels[group], minlength=len(RISK_LEVELS)) for group in (positive, ~positive)]
    )


def find_reversed_levels(levels: np.ndarray, positive: np.ndarray) -> list[int]:
    """Return the index of low if it holds significantly more positives than medium, and of high if fewer."""
    counts = count_levels(levels, positive)
    pairs = {LOW_INDEX: [LOW_INDEX, MEDIUM_INDEX], HIGH_INDEX: [MEDIUM_INDEX, HIGH_INDEX]}
    return [
        index
        for index, pair in pairs.items()
        if scipy.stats.fisher_exact(counts[:, pair], alternative="greater").pvalue < MERGE_ALPHA
    ]


def build_subgroup_metrics(
    name: str, levels: np.ndarray, positive: np.ndarray, auc_estimate: tuple[float, Interval] | None
) -> SubgroupMetrics:
    thresholds = compute_threshold_metrics(*count_levels(levels, positive).tolist())
    auc, auc_ci = auc_estimate or (None, None)
    return SubgroupMetrics(
        name=name,
        n_positive=positive.sum(),
        n_negative=(~positive).sum(),
        auc=auc,
        auc_ci=auc_ci,
        sensitivity=thresholds[0].sensitivity,
        specificity=thresholds[1].specificity,
        thresholds=thresholds,
    )


def describe_missed_targets(
    subgroups: list[SubgroupMetrics], *, sensitivity: float, specificity: float
) -> list[str]:
    """Return a phrase for each subgroup that misses a target by more than sampling error.

    The one-sided 2.5% level is divided among all comparisons.
    """
    z, phrases = scipy.special.ndtri(1 - 0.025 / max(2 * len(subgroups), 1)), []
    for group in subgroups:
        low_cutoff, high_cutoff = group.thresholds
        errors = {
            "positives were rated low": (
                group.n_positive - low_cutoff.true_positives,
                group.n_positive,
                sensitivity,
            ),
            "others were rated high": (high_cutoff.false_positives, group.n_negative, specificity),
        }
        phrases += [
            f"{group.name}: {count} of {total} {description}"
            for description, (count, total, target) in errors.items()
            if count > 2 and compute_wilson_ci(count, total, z=z)[0] > 1 - target
        ]
    return phrases


def _compute_level_probabilities(
    pipeline: RiskPipeline, merged: list[int], prevalence: float
) -> list[float | None]:
    """Return each level's mean of the children's own probabilities, in a population with `prevalence`.

    Level and probability both rise with the score, so these are ordered. A falling curve gives None.
    """
    scores, positive = pipeline.training_scores, pipeline.training_positive
    log_likelihood_ratios = build_calibration_design(scores, pipeline.knot) @ pipeline.coefficients
    levels = compute_level_indices(scores, pipeline.low_below, pipeline.high_above)
    levels[np.isin(levels, merged)] = MEDIUM_INDEX
    probabilities = scipy.special.expit(log_likelihood_ratios + scipy.special.logit(prevalence))
    weights = np.where(positive, prevalence / positive.sum(), (1 - prevalence) / (~positive).sum())
    return [
        float(np.average(probabilities[members], weights=weights[members]))
        if pipeline.coefficients[1] > 0 and members.any()
        else None
        for members in (levels == index for index in range(len(RISK_LEVELS)))
    ]
