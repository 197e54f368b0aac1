"""`risk validate`: a frozen model's performance in a new cohort. Nothing is fitted again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from candychest_analysis.risk.cohort import TrainingCohort, build_category_masks, select_training_sessions
from candychest_analysis.risk.estimate import RiskEstimate
from candychest_analysis.risk.metrics import (
    build_subgroup_metrics,
    count_levels,
    describe_missed_targets,
    find_reversed_levels,
    has_both_groups,
)
from candychest_analysis.risk.model_file import Interval, RiskModel, SubgroupMetrics, ThresholdMetrics
from candychest_analysis.risk.prediction import apply_risk_model
from candychest_analysis.risk.thresholds import RISK_LEVELS, fit_platt_scaling
from candychest_analysis.risk.training_set import UNCHECKED_OVERLAP
from candychest_analysis.statistics.metrics import Z_95, estimate_auc
from candychest_analysis.stored_json import StoredModel
from candychest_analysis.tables.columns import find_id_column, find_site_column
from candychest_analysis.tables.participants import (
    MIN_GROUP_SIZE,
    compute_participant_keys,
    find_first_rows,
    select_labelled_rows,
    select_two_groups,
)
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.errors import InputError
from candychest_common.tables.reader import find_column

MAX_CATEGORY_COUNT = 20
DECISION_THRESHOLD_COUNT = 50
RECOMMENDED_GROUP_SIZE = 100  # the usual minimum of events and of non-events for an external validation


class GroupFlow(StoredModel):
    """The children of one label, by the level that they got."""

    name: str
    n: int
    no_level: int
    low: int
    medium: int
    high: int


class Calibration(StoredModel):
    """Of the probabilities at the cohort's own prevalence. Ideally the slope is 1, and the intercept 0."""

    slope: float
    slope_ci: Interval
    intercept: float
    brier: float


class NetBenefit(StoredModel):
    """True referrals for each child screened, less the false ones weighted by the odds of `threshold`."""

    threshold: float
    probability: float | None  # of referring the children whose probability reaches `threshold`
    medium_or_high: float
    high: float
    everybody: float


class ExternalMetrics(StoredModel):
    n_positive: int
    n_negative: int
    auc: float
    auc_ci: Interval
    thresholds: list[ThresholdMetrics]
    prevalence: float  # that the predictive values and the decision curve assume
    ppv: float | None
    npv: float | None
    calibration: Calibration | None  # None for norms
    decision_curve: list[NetBenefit]
    flow: list[GroupFlow]
    comparison_groups: list[SubgroupMetrics]  # the positives against each other label
    subgroups: list[SubgroupMetrics]
    simulated: bool
    cautions: list[str]


@dataclass(frozen=True)
class ExternalValidation:
    metrics: ExternalMetrics
    labels: pd.Series  # of each child's first session, with the index of the input table
    ids: list[str | None]
    estimates: list[RiskEstimate]
    scores: np.ndarray  # this and the next two cover the rated children of the two groups
    positive: np.ndarray
    probabilities: np.ndarray | None
    warnings: list[str]  # these may name children, so they are never stored


def validate_risk_model(
    model: RiskModel,
    table: pd.DataFrame,
    *,
    label: str,
    positive: object,
    negative: object | None,
    participant: str | None,
    subgroups: Sequence[str],
    prevalence: float,
    new_children: bool,
    ids_from_table: bool,
) -> ExternalValidation:
    """Rate the first session of each labelled child in `table`, and compare the levels with the labels."""
    label, id_column = find_column(table, label), find_id_column(table, participant)
    if id_column in (label, *(find_column(table, name) for name in subgroups)):
        raise InputError(f"The ID column '{id_column}' cannot be `label` or one of `subgroups`.")
    table, warnings = select_training_sessions(table, id_column)
    table, label_warnings = select_labelled_rows(table, label, id_column)
    table = table.loc[find_first_rows(compute_participant_keys(table, id_column))].sort_index()
    compared_rows, is_positive = select_two_groups(table, label, positive=positive, negative=negative)
    ids, estimates, apply_warnings = apply_risk_model(
        model,
        table.drop(columns=label),
        participant=id_column,
        new_children=new_children,
        ids_from_table=ids_from_table,
    )
    rated = _RatedCohort(
        levels=np.array([RISK_LEVELS.index(each.level) if each.level else -1 for each in estimates]),
        scores=np.array([each.score for each in estimates], dtype=float),
        positive=is_positive.reindex(table.index, fill_value=False).to_numpy(bool),
    )
    compared = table.index.isin(compared_rows.index) & (rated.levels >= 0)
    reasons = Counter(each.reason for each in estimates if each.reason)
    counts = count_levels(rated.levels[compared], rated.positive[compared])
    if counts.sum(axis=1).min() < MIN_GROUP_SIZE:
        cause = f" The most common reason for no level: {reasons.most_common(1)[0][0]}" if reasons else ""
        raise InputError(
            f"Only {counts[0].sum()} positives and {counts[1].sum()} others get a level, and "
            f"{MIN_GROUP_SIZE} of each are needed.{cause}"
        )
    labels = unify_spelling(table[label])
    overall = rated.evaluate("all children", compared)
    subgroup_masks = _build_subgroup_masks(table, label, subgroups, rated.positive, compared)
    subgroup_metrics = [rated.evaluate(name, mask) for name, mask in subgroup_masks.items() if mask.any()]
    scores, outcomes = rated.scores[compared], rated.positive[compared]
    log_odds = scores + scipy.special.logit(outcomes.mean()) if model.kind == "fitted" else None
    # Half a child is added to each count, so that a count of zero claims no certainty.
    joint = (counts + 0.5) / (counts.sum(axis=1, keepdims=True) + 1) * [[prevalence], [1 - prevalence]]
    metrics = ExternalMetrics(
        **overall.model_dump(include={"n_positive", "n_negative", "auc", "auc_ci", "thresholds"}),
        prevalence=prevalence,
        ppv=joint[0, -1] / joint[:, -1].sum() if counts[:, -1].any() else None,
        npv=joint[1, 0] / joint[:, 0].sum() if counts[:, 0].any() else None,
        calibration=None if log_odds is None else _evaluate_calibration(log_odds, outcomes),
        decision_curve=_compute_decision_curve(
            rated.levels[compared], scores if model.kind == "fitted" else None, outcomes, prevalence
        ),
        flow=[
            GroupFlow(
                name=name,
                n=len(levels),
                no_level=(levels < 0).sum(),
                **{level: (levels == index).sum() for index, level in enumerate(RISK_LEVELS)},
            )
            for name, levels in pd.Series(rated.levels).groupby(labels.to_numpy())
        ],
        comparison_groups=[
            rated.evaluate(name, (rated.positive | (labels == name).to_numpy()) & (rated.levels >= 0))
            for name in sorted(labels[~rated.positive].unique())
        ],
        subgroups=subgroup_metrics,
        simulated=any(each.simulated for each in estimates),
        cautions=_build_cautions(
            model, [overall, *subgroup_metrics], estimates, rated.levels[compared], outcomes
        ),
    )
    warnings += [f"No level for {count}: {reason}" for reason, count in reasons.most_common(3)]
    probabilities = None if log_odds is None else scipy.special.expit(log_odds)
    return ExternalValidation(
        metrics,
        labels,
        ids,
        estimates,
        scores,
        outcomes,
        probabilities,
        [*warnings, *label_warnings, *apply_warnings],
    )


@dataclass(frozen=True)
class _RatedCohort:
    levels: np.ndarray  # −1 for no level
    scores: np.ndarray
    positive: np.ndarray

    def evaluate(self, name: str, members: np.ndarray) -> SubgroupMetrics:
        positive = self.positive[members]
        auc = estimate_auc(self.scores[members], positive) if has_both_groups(positive) else None
        return build_subgroup_metrics(name, self.levels[members], positive, auc)


def _build_subgroup_masks(
    table: pd.DataFrame, label: str, columns: Sequence[str], positive: np.ndarray, compared: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the masks of the `compared` children by sex, age band, site and each of `columns`."""
    rows = table[compared]
    cohort = TrainingCohort(rows, rows[[]], {}, None, site_column=find_site_column(rows.drop(columns=label)))
    masks = cohort.build_subgroups(pd.Series(positive[compared], index=rows.index))
    for name in (find_column(table, each) for each in columns):
        cells = rows[name]
        if cells.nunique() > MAX_CATEGORY_COUNT:
            if not pd.api.types.is_numeric_dtype(cells):
                raise InputError(f"'{name}' in `subgroups` has more than {MAX_CATEGORY_COUNT} categories.")
            cells = pd.qcut(cells, 3, duplicates="drop")
        masks |= build_category_masks(name, unify_spelling(cells.astype(object)).fillna("not given"))
    # A requested column may also be the site, whose subgroups are named in lower case.
    names = {name.casefold(): name for name in masks}.values()
    return {name: table.index.isin(rows.index[masks[name]]) for name in names}


def _evaluate_calibration(log_odds: np.ndarray, positive: np.ndarray) -> Calibration:
    (_, slope), covariance = fit_platt_scaling(log_odds, positive)
    margin, limit = Z_95 * max(covariance[1, 1], 0) ** 0.5, np.abs(log_odds).max() + 50
    return Calibration(
        slope=slope,
        slope_ci=(slope - margin, slope + margin),
        intercept=scipy.optimize.brentq(
            lambda offset: scipy.special.expit(log_odds + offset).mean() - positive.mean(), -limit, limit
        ),
        brier=np.mean((scipy.special.expit(log_odds) - positive) ** 2),
    )


def _compute_decision_curve(
    levels: np.ndarray, log_likelihood_ratios: np.ndarray | None, positive: np.ndarray, prevalence: float
) -> list[NetBenefit]:
    """Return the net benefit (Vickers and Elkin, 2006), with the groups weighted to `prevalence`."""

    def compute_net_benefit(referred: np.ndarray, threshold: float) -> float:
        false_referrals = (1 - prevalence) * referred[~positive].mean()
        return prevalence * referred[positive].mean() - false_referrals * threshold / (1 - threshold)

    max_threshold = min(max(0.25, 3 * prevalence), 0.95)
    return [
        NetBenefit(
            threshold=threshold,
            probability=None
            if log_likelihood_ratios is None
            else compute_net_benefit(
                scipy.special.expit(log_likelihood_ratios + scipy.special.logit(prevalence)) >= threshold,
                threshold,
            ),
            medium_or_high=compute_net_benefit(levels >= 1, threshold),
            high=compute_net_benefit(levels == 2, threshold),
            everybody=compute_net_benefit(levels >= 0, threshold),
        )
        for threshold in np.linspace(0, max_threshold, DECISION_THRESHOLD_COUNT + 1)[1:].round(6)
    ]


def _build_cautions(
    model: RiskModel,
    groups: list[SubgroupMetrics],
    estimates: list[RiskEstimate],
    levels: np.ndarray,
    positive: np.ndarray,
) -> list[str]:
    """Return the cautions of the report. The first of `groups` is the whole cohort."""
    cautions, targets = [], model.card.targets
    if groups[0].auc_ci and groups[0].auc_ci[0] <= 0.5:
        cautions.append("The model was not shown to tell the groups apart better than chance in this cohort.")
    if targets:
        rates = {"sensitivity": targets.sensitivity, "specificity": targets.specificity}
        misses = describe_missed_targets(groups[:1], **rates) + describe_missed_targets(groups[1:], **rates)
        cautions += [f"The cut-offs missed their targets ({'; '.join(misses)})."] if misses else []
    if find_reversed_levels(levels, positive):
        cautions.append(
            "The levels are not ordered in this cohort: a lower one holds more positives than a higher."
        )
    if min(groups[0].n_positive, groups[0].n_negative) < RECOMMENDED_GROUP_SIZE:
        cautions.append(
            f"With under {RECOMMENDED_GROUP_SIZE} children in a group, these figures are imprecise."
        )
    if any(UNCHECKED_OVERLAP.note in each.notes for each in estimates):
        cautions.append(
            "Overlap with the training set was not checked. Any overlap makes these figures too good."
        )
    return cautions
