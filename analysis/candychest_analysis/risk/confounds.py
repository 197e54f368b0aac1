"""What else could explain a model's result: age and sex, site, equipment, and the quality of recording."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.risk.cohort import TrainingCohort
from candychest_analysis.risk.learner import ScoreLearner, build_design
from candychest_analysis.risk.metrics import build_subgroup_metrics, has_both_groups
from candychest_analysis.risk.model_file import BaselineMetrics, FitTargets, GroupQuality, SubgroupMetrics
from candychest_analysis.risk.pipeline import fit_predict_levels
from candychest_analysis.risk.streams import compute_stream_presence, format_stream_names
from candychest_analysis.statistics.cross_validation import (
    FOLD_COUNT,
    REPEAT_COUNT,
    Dataset,
    estimate_training_noise,
    predict_repeatedly,
)
from candychest_analysis.statistics.metrics import estimate_auc, estimate_auc_difference
from candychest_analysis.tables.columns import parse_finite_column
from candychest_analysis.tables.participants import MIN_GROUP_SIZE, build_dataset, find_first_rows

# Above this many children, the assignment to folds hardly changes an AUC, and two repeats suffice.
LARGE_COHORT_SIZE = 300
ONE_SIDED_MARGIN = 1.645 / 1.96  # of a two-sided 95% interval
SINGLE_SITE_NOTE = (
    "The children come from one site, as far as the table says, so the model is untested elsewhere."
)
SMALL_SITES_NOTE = (
    "No site could be left out with enough children of both groups at the others, so the model is untested "
    "elsewhere."
)
_QUALITY_PATTERN = re.compile("lost|noise|found|accuracy|precision|error|quality")


def get_quality_measures(cohort: TrainingCohort) -> pd.DataFrame:
    names = [
        name
        for name in cohort.table
        if name in FEATURES and not FEATURES[name].is_predictor and _QUALITY_PATTERN.search(name)
    ]
    measures = {name: parse_finite_column(cohort.table, name) for name in names}
    return pd.DataFrame(measures, index=cohort.table.index).dropna(axis="columns", how="all")


def build_confound_predictors(cohort: TrainingCohort) -> dict[str, pd.DataFrame]:
    """Return the columns of each confound, by its name on the card."""
    return {
        "age_and_sex": pd.get_dummies(cohort.sexes, dtype=float, prefix="sex").assign(age=cohort.ages),
        **{str(name): pd.get_dummies(cells, dtype=float) for name, cells in cohort.strata.items()},
        "recording_quality": get_quality_measures(cohort),
    }


def evaluate_baselines(
    features: pd.DataFrame,
    directions: np.ndarray,
    baselines: Mapping[str, pd.DataFrame],
    is_positive: pd.Series,
    keys: pd.Series,
    *,
    paths: np.ndarray | None,
    seed: int,
) -> list[BaselineMetrics]:
    """Cross-validate each of `baselines` alone and with `features`, on the sessions in `keys`.

    Nothing is adjusted for, and all use the same folds. A baseline that never varies is left out.
    `paths` are the gaze paths of `build_design`, if the distance from typical gaze is among the features.
    """
    first_index = find_first_rows(keys)
    positive = is_positive[first_index].to_numpy()
    repeat_count = REPEAT_COUNT if len(positive) <= LARGE_COHORT_SIZE else 2
    path_bin_count = 0 if paths is None else paths.shape[1]

    def predict(columns: pd.DataFrame, learner: ScoreLearner) -> np.ndarray:
        dataset = build_design(
            build_dataset(columns, is_positive, keys), paths=paths if learner.path_bin_count else None
        )
        return predict_repeatedly(learner, dataset, np.random.default_rng(seed), repeat_count)[:, :, 0].T

    varying = {name: each.loc[:, each.loc[first_index].nunique() > 1] for name, each in baselines.items()}
    varying = {name: columns for name, columns in varying.items() if len(columns.columns)}
    if not varying:
        return []
    features_auc, _ = estimate_auc(predict(features, ScoreLearner(directions, 0, path_bin_count)), positive)
    results = []
    for name, columns in varying.items():
        no_directions = np.zeros(len(columns.columns))
        alone = predict(columns, ScoreLearner(no_directions))
        combined = predict(
            pd.concat([features, columns], axis="columns", ignore_index=True),
            ScoreLearner(np.append(directions, no_directions), len(no_directions), path_bin_count),
        )
        auc, auc_ci = estimate_auc(alone, positive, training_noise=estimate_training_noise(alone.T))
        gain, gain_ci = estimate_auc_difference(
            combined, alone, positive, training_noise=estimate_training_noise(combined.T)
        )
        results.append(
            BaselineMetrics(
                name=name,
                n=len(positive),
                auc=auc,
                auc_ci=auc_ci,
                features_auc=features_auc,
                combined_auc=auc + gain,
                gain=gain,
                gain_ci=gain_ci,
            )
        )
    return results


def build_baseline_cautions(baselines: list[BaselineMetrics], adjusted_names: list[str]) -> list[str]:
    """Return a caution for each of `baselines` that separates the groups."""
    cautions = []
    for baseline in baselines:
        if baseline.name == "questionnaire":
            cautions.append(
                "If the questionnaire helped to refer or to diagnose these children, it looks better here "
                "than it will be in screening, and the game seems to add less."
            )
        elif baseline.auc - 0.5 > ONE_SIDED_MARGIN * (baseline.auc - baseline.auc_ci[0]):
            subject = baseline.name.replace("_and_", " or ").replace("_", " ")
            consequence = (
                "The model is adjusted for that, but matched groups are safer."
                if baseline.name in adjusted_names
                else "The features add to that."
                if baseline.gain_ci[0] > 0
                else "The features add nothing measurable to that, so the model may have learnt only this."
            )
            cautions.append(
                f"The groups differ in {subject}, which alone gives an AUC of {baseline.auc:.2f}. "
                f"{consequence}"
            )
    return cautions


def validate_across_sites(
    learner: ScoreLearner, dataset: Dataset, sites: np.ndarray, targets: FitTargets
) -> list[SubgroupMetrics]:
    """Return each site's figures from a pipeline that was fitted on the other sites.

    More than FOLD_COUNT sites are left out in that many sets. A site is skipped if too few children remain.
    """
    names, site_indices = np.unique(sites, return_inverse=True)
    positive, order = dataset.outcomes[:, 0], np.random.default_rng(targets.seed).permutation(len(dataset))
    results = []
    for fold in range(min(len(names), FOLD_COUNT)):
        is_held_out = site_indices % FOLD_COUNT == fold
        if min((group & ~is_held_out).sum() for group in (positive, ~positive)) < MIN_GROUP_SIZE:
            continue
        training_set = dataset.select_rows(order[~is_held_out[order]])
        levels, scores = fit_predict_levels(learner, targets, training_set, dataset.first_session_features).T
        for name in names[fold::FOLD_COUNT]:
            members = sites == name
            auc = (
                estimate_auc(scores[members], positive[members])
                if has_both_groups(positive[members])
                else None
            )
            results.append(
                build_subgroup_metrics(str(name), levels[members].astype(int), positive[members], auc)
            )
    return sorted(results, key=lambda site: site.name)


def summarise_quality(cohort: TrainingCohort, is_positive: pd.Series) -> list[GroupQuality]:
    """Return the recording quality and the missing streams of each group, for the rows in `is_positive`."""
    absent = ~compute_stream_presence(cohort.features, cohort.streams)
    absent = absent.rename(
        columns=lambda stream: f"proportion with too little {format_stream_names([stream])} data"
    )
    summary = pd.concat(
        [
            get_quality_measures(cohort).groupby(is_positive).median().add_prefix("median "),
            absent.loc[:, absent.any()].groupby(is_positive).mean(),
        ],
        axis="columns",
    ).astype(object)
    summary = summary.where(summary.notna(), None)
    return [
        GroupQuality(name=str(name), positive=each[True], negative=each[False])
        for name, each in summary.items()
    ]
