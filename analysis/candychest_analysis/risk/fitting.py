"""`risk fit`: fitting and validation of a model variant for each set of streams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.gaze import typical_distance
from candychest_analysis.risk import confounds
from candychest_analysis.risk.cohort import TrainingCohort, compute_truncated_mask, select_training_sessions
from candychest_analysis.risk.estimate import estimate_risk
from candychest_analysis.risk.gaze_source import keep_one_gaze_source
from candychest_analysis.risk.learner import Adjustment, ScoreLearner, ScoreModel, build_design
from candychest_analysis.risk.metrics import build_calibrated_thresholds, describe_missed_targets
from candychest_analysis.risk.model_file import (
    CalibratedThresholds,
    FitTargets,
    RiskModel,
    RiskModelVariant,
    ScoreTerm,
)
from candychest_analysis.risk.pipeline import (
    CrossValidationResult,
    fit_and_validate,
)
from candychest_analysis.risk.predictors import select_predictors
from candychest_analysis.risk.streams import (
    QUESTIONNAIRE_STREAM,
    format_stream_names,
    get_stream_features,
    list_stream_sets,
)
from candychest_analysis.risk.thresholds import compute_min_group_size
from candychest_analysis.risk.typical_gaze import (
    add_training_distances,
    get_gaze_paths,
    is_distance_requested,
)
from candychest_analysis.statistics.cross_validation import MIN_PERMUTATIONS, Dataset
from candychest_analysis.statistics.metrics import compute_auc
from candychest_analysis.tables.columns import (
    find_id_column,
    find_site_column,
    normalise_cell,
)
from candychest_analysis.tables.participants import (
    MIN_GROUP_SIZE,
    build_dataset,
    compute_participant_keys,
    find_first_rows,
    select_labelled_rows,
    select_two_groups,
    validate_group_sizes,
)
from candychest_common.errors import InputError, format_list
from candychest_common.options import validate_range, validate_seed
from candychest_common.progress import track_progress
from candychest_common.tables.reader import find_column

SIGNIFICANCE_LEVEL = 0.05
MAX_PERMUTATIONS = 99_999
DEFAULT_PREVALENCE = 0.03
FAILED_FIT_HINT = (
    "Record more children, and fit again. Until then, risk norms can be made from 20 or more typical "
    "children alone. Do not try other features or seeds until one passes: by luck alone, about one try in "
    "twenty does."
)
CONTROL_GROUP_LABELS = {
    "td",
    "tdc",
    "nt",
    "hc",
    "typical",
    "neurotypical",
    "control",
    "controls",
    "comparison",
}


@dataclass(frozen=True)
class FitResult:
    model: RiskModel
    warnings: list[str]  # these may name children, so they are never stored
    training_index: pd.Index  # the rows of the input table that the model was fitted on
    validation: CrossValidationResult | None = None  # of the variant with all streams


def fit_risk_model(
    table: pd.DataFrame,
    *,
    label: str,
    positive: object,
    negative: object | None = None,
    participant: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    questionnaire: Sequence[str] = (),
    higher: Sequence[str] = (),
    lower: Sequence[str] = (),
    site: str | None = None,
    sensitivity: float = 0.9,
    specificity: float = 0.9,
    prevalence: float | None = None,
    permutations: int = MIN_PERMUTATIONS,
    seed: int = 0,
) -> FitResult:
    """Fit and validate a model on `table`, which has a row for each session."""
    validate_fit_settings(sensitivity, specificity, prevalence, permutations, seed)
    label, id_column = find_column(table, label), find_id_column(table, participant)
    if label == id_column:  # the model's card stores the labels
        raise InputError(f"`label` cannot be the ID column '{label}'; name the column of groups.")
    table, warnings = select_training_sessions(table, id_column)
    table, label_warnings = select_labelled_rows(table, label, id_column)
    all_labels = table[label]
    table, is_positive = select_two_groups(table, label, positive=positive, negative=negative)
    if len(table) < len(all_labels):
        warnings.append(f"Left out, in neither group: {format_list(all_labels.drop(table.index).unique())}.")
    negative_labels = table[label][~is_positive].groupby(table[label].map(normalise_cell)).first()
    if negative is None and len(negative_labels) > 1:
        warnings.append(
            f"These all count as not '{positive}': {format_list(negative_labels)}. To select one, "
            "pass `negative`."
        )
    targets = FitTargets(
        label=label,
        positive=str(positive),
        negative=format_list(negative_labels),
        sensitivity=sensitivity,
        specificity=specificity,
        prevalence=prevalence or DEFAULT_PREVALENCE,
        prevalence_stated=prevalence is not None,
        permutations=permutations,
        seed=seed,
    )
    group_names = [targets.positive, targets.negative]
    table, source_cautions = keep_one_gaze_source(table)
    keys, typical_gaze = compute_participant_keys(table, id_column), None
    first_index = find_first_rows(keys)
    validate_group_sizes(is_positive.loc[first_index].to_numpy(), group_names)
    if is_distance_requested(features or ()):
        table, typical_gaze = add_training_distances(table, keys, ~is_positive)

    site_column = find_column(table, site) if site else find_site_column(table.drop(columns=[label]))
    site_column = None if site_column == id_column else site_column
    selection = select_predictors(
        table,
        is_positive[first_index],
        label=label,
        reserved=[label, id_column, site_column if site else None],
        features=features,
        exclude=exclude,
        questionnaire=questionnaire,
    )
    cohort = TrainingCohort(
        table, selection.values, selection.streams, id_column, selection.own_scale_features, site_column
    )
    directions = {name: feature.direction for name, feature in FEATURES.items()}
    fitter = _VariantFitter(cohort, is_positive, directions | parse_directions(table, higher, lower), targets)
    stream_sets = list_stream_sets(cohort.streams)
    validate_group_sizes(
        is_positive.loc[find_first_rows(cohort.select_keys_with_streams(stream_sets[0]))].to_numpy(),
        group_names,
    )
    variants, validations = zip(
        *map(fitter.fit, track_progress(stream_sets, "Fitting", len(stream_sets))), strict=True
    )
    cautions = list(selection.cautions)
    if CONTROL_GROUP_LABELS.intersection(map(normalise_cell, targets.positive.split(","))):
        cautions.append(
            f"A high level means 'like the group {positive}', but reports word it as 'like the autistic "
            "children'. Fit again with the autistic group as the positive one."
        )
    cautions += _build_sample_size_warnings(validations[0].positive, targets)
    cautions += _build_separation_warnings(cohort.features.loc[first_index], is_positive[first_index])
    model = cohort.build_model(
        "fitted",
        _propagate_problems(variants),
        typical=~is_positive,
        cautions=[*cautions, *source_cautions],
        left_out=selection.exclusion_reasons,
        targets=targets,
        typical_gaze=typical_gaze,
    )
    model = _add_no_level_counts(fitter.add_confound_checks(model), cohort, is_positive.loc[first_index])
    return FitResult(model, [*warnings, *label_warnings], table.index, validations[0])


def validate_fit_settings(
    sensitivity: float, specificity: float, prevalence: float | None, permutations: int, seed: int
) -> None:
    for name, value in {"sensitivity": sensitivity, "specificity": specificity}.items():
        if not 0.5 <= value < 1:
            raise InputError(f"`{name}` must be at least 0.5 and below 1, such as 0.9, not {value:g}.")
    validate_prevalence(prevalence)
    validate_range("permutations", permutations, MIN_PERMUTATIONS, MAX_PERMUTATIONS)
    validate_seed(seed)


def validate_prevalence(prevalence: float | None) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"`prevalence` must be between 0 and 1, such as 0.03, not {prevalence:g}.")


def parse_directions(table: pd.DataFrame, higher: Sequence[str], lower: Sequence[str]) -> dict[str, int]:
    """Return +1 for each column in `higher`, and −1 for each in `lower`."""
    higher_columns, lower_columns = (
        [find_column(table, name) for name in names] for names in (higher, lower)
    )
    if conflicts := set(higher_columns) & set(lower_columns):
        raise InputError(f"'{conflicts.pop()}' is in both `higher` and `lower`.")
    return dict.fromkeys(higher_columns, 1) | dict.fromkeys(lower_columns, -1)


@dataclass(frozen=True)
class _VariantFitter:
    cohort: TrainingCohort
    is_positive: pd.Series
    directions: Mapping[str, int]
    targets: FitTargets

    def fit(self, streams: Sequence[str]) -> tuple[RiskModelVariant, CrossValidationResult]:
        learner, dataset, rows = self._build_problem(streams)
        pipeline, validation = fit_and_validate(
            learner, dataset, self.targets, blocks=self.cohort.get_permutation_blocks(rows)
        )
        thresholds = build_calibrated_thresholds(
            pipeline, validation, self.cohort.build_subgroups(self.is_positive[rows]), self.targets.prevalence
        )
        terms = _build_terms(pipeline.score_model, self._get_fixed_features(streams))
        problem = _find_unusable_reason(
            thresholds, self.targets, [*self.cohort.covariate_basis.names, *self.cohort.strata]
        )
        variant = RiskModelVariant(
            streams=list(streams), n=len(rows), problem=problem, terms=terms, screen=thresholds
        )
        return variant, validation

    def add_confound_checks(self, model: RiskModel) -> RiskModel:
        """Return `model` with baselines, held-out sites and recording quality on its card."""
        cohort, full_variant = self.cohort, model.variants[0]
        game_streams = [stream for stream in full_variant.streams if stream != QUESTIONNAIRE_STREAM]
        names = self._get_fixed_features(game_streams)
        comparisons = [(game_streams, confounds.build_confound_predictors(cohort))]
        if scores := cohort.streams.get(QUESTIONNAIRE_STREAM):
            comparisons.append((full_variant.streams, {QUESTIONNAIRE_STREAM: cohort.features[scores]}))
        baselines = [
            baseline
            for streams, predictors in comparisons
            for baseline in confounds.evaluate_baselines(
                cohort.features[names],
                self._get_directions(names),
                predictors,
                self.is_positive,
                cohort.select_keys_with_streams(streams),
                paths=self._get_paths(streams),
                seed=self.targets.seed,
            )
        ]
        sites, site_note = [], confounds.SINGLE_SITE_NOTE
        if "site" in cohort.strata:
            learner, dataset, rows = self._build_problem(full_variant.streams)
            site_names = cohort.strata.loc[rows, "site"].to_numpy(str)
            sites = confounds.validate_across_sites(learner, dataset, site_names, self.targets)
            site_note = confounds.SMALL_SITES_NOTE
        adjusted_names = [*cohort.strata, *(["age_and_sex"] if model.covariates else [])]
        cautions = [*model.card.cautions, *confounds.build_baseline_cautions(baselines, adjusted_names)]
        subgroups = full_variant.screen.figures.subgroups if full_variant.screen else []
        for context, groups in {"in some subgroups": subgroups, "at sites that were left out": sites}.items():
            misses = describe_missed_targets(
                groups, sensitivity=self.targets.sensitivity, specificity=self.targets.specificity
            )
            if misses and model.usable:
                cautions.append(f"The cut-offs missed their targets {context} ({'; '.join(misses)}).")
        findings = {
            "cautions": cautions,
            "strata": list(cohort.strata),
            "baselines": baselines,
            "age_and_sex_auc": next((each.auc for each in baselines if each.name == "age_and_sex"), None),
            "held_out_sites": sites,
            "site_note": None if sites else site_note,
            "quality": confounds.summarise_quality(cohort, self.is_positive[find_first_rows(cohort.keys)]),
        }
        return model.model_copy(update={"card": model.card.model_copy(update=findings)})

    def _get_fixed_features(self, streams: Sequence[str]) -> list[str]:
        """Return the features of `streams`, without the one that each fold must compute for itself."""
        names = get_stream_features(streams, self.cohort.streams)
        return [name for name in names if name != typical_distance.FEATURE_NAME]

    def _get_paths(self, streams: Sequence[str]) -> np.ndarray | None:
        """Return each child's gaze path, or None if `streams` lack the distance from typical gaze."""
        if typical_distance.FEATURE_NAME not in get_stream_features(streams, self.cohort.streams):
            return None
        rows = find_first_rows(self.cohort.select_keys_with_streams(streams))
        return typical_distance.stack_paths(get_gaze_paths(self.cohort.table.loc[rows]))[0]

    def _get_directions(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.directions.get(name, 0) for name in names], dtype=float)

    def _build_problem(self, streams: Sequence[str]) -> tuple[ScoreLearner, Dataset, pd.Index]:
        """Return the learner for `streams`, its design matrix, and the first row of each child in that."""
        cohort = self.cohort
        keys, names = cohort.select_keys_with_streams(streams), self._get_fixed_features(streams)
        rows, paths = find_first_rows(keys), self._get_paths(streams)
        dataset = build_design(
            build_dataset(cohort.features[names], self.is_positive, keys),
            build_dataset(cohort.covariates, self.is_positive, keys),
            cohort.get_stratum_indices(rows),
            paths=paths,
        )
        anchor_count = len(cohort.streams[QUESTIONNAIRE_STREAM]) if QUESTIONNAIRE_STREAM in streams else 0
        path_bin_count = 0 if paths is None else paths.shape[1]
        return ScoreLearner(self._get_directions(names), anchor_count, path_bin_count), dataset, rows


def _build_terms(score_model: ScoreModel, names: Sequence[str]) -> list[ScoreTerm]:
    def build_term(name: str, adjustment: Adjustment, index: int, weight: float) -> ScoreTerm:
        return ScoreTerm(
            feature=name,
            centre=adjustment.scaler.mean[index],
            spread=adjustment.scaler.scale[index],
            weight=weight,
            covariate_slopes=adjustment.covariate_slopes[:, index].tolist(),
        )

    terms = [
        build_term(name, score_model.adjustment, index, score_model.weights[index, 0])
        for index, name in enumerate(names)
    ]
    if distance := score_model.distance:
        terms.append(build_term(typical_distance.FEATURE_NAME, distance.adjustment, 0, distance.weights[0]))
    return [term for term in terms if term.weight]


def _propagate_problems(variants: Sequence[RiskModelVariant]) -> list[RiskModelVariant]:
    """Return `variants`, of which none is usable unless the fullest is, or noise would pass too often.

    A questionnaire passes on its own merit, so the variants without it depend on the fullest of those too.
    """
    game_problem = next(each.problem for each in variants if QUESTIONNAIRE_STREAM not in each.streams)
    return [
        variant.model_copy(
            update={
                "problem": variants[0].problem
                or (None if QUESTIONNAIRE_STREAM in variant.streams else game_problem)
                or variant.problem
            }
        )
        for variant in variants
    ]


def _find_unusable_reason(
    thresholds: CalibratedThresholds, targets: FitTargets, adjusted_for: Sequence[str]
) -> str | None:
    metrics = thresholds.figures
    if metrics.p_value > SIGNIFICANCE_LEVEL or thresholds.line[1] <= 0:
        context = f", at equal {format_stream_names(adjusted_for)}," if adjusted_for else ""
        return (
            f"it did not tell the groups apart{context} reliably better than chance "
            f"(AUC {metrics.auc:.2f}, permutation test p = {metrics.p_value:.3f})"
        )
    if thresholds.low_below is None and thresholds.high_above is None:
        return (
            "it was fitted on too few children: "
            f"a low level needs {compute_min_group_size(targets.sensitivity)} "
            f"positives, and a high one {compute_min_group_size(targets.specificity)} others"
        )
    if all(metrics.bands[level].withheld for level in ("low", "high")):
        return "its levels were not ordered in cross-validation"
    return None


def _build_sample_size_warnings(positive: np.ndarray, targets: FitTargets) -> list[str]:
    groups = {"low": (positive.sum(), targets.sensitivity), "high": ((~positive).sum(), targets.specificity)}
    return [
        f"There are barely enough children for a {level} level. Folds with fewer withheld it, so its "
        "cross-validated figures look better than they will be."
        for level, (size, target) in groups.items()
        if compute_min_group_size(target) <= size < compute_min_group_size(target) + 2
    ]


def _build_separation_warnings(values: pd.DataFrame, is_positive: pd.Series) -> list[str]:
    aucs = compute_auc(values.fillna(values.mean()).to_numpy(), is_positive.to_numpy()[:, None])
    separating_columns = values.columns[np.abs(aucs - 0.5) > 0.49]
    if separating_columns.empty or min(is_positive.sum(), (~is_positive).sum()) < 2 * MIN_GROUP_SIZE:
        return []
    return [
        "Alone, each of these separates the groups almost perfectly; rule out a leak: "
        f"{format_list(separating_columns)}."
    ]


def _add_no_level_counts(model: RiskModel, cohort: TrainingCohort, is_positive: pd.Series) -> RiskModel:
    """Return `model` with the count, in each group, of the children who would get no level if new."""
    ages = {model.scope.age_column: cohort.ages} if model.scope.age_column else {}
    rows = cohort.features.assign(**ages).loc[is_positive.index]
    # Only the pattern of missing values decides, unless the age is unknown.
    patterns = [
        (mask.tobytes(), index if is_age_unknown else None)
        for index, (mask, is_age_unknown) in enumerate(
            zip(rows.isna().to_numpy(), rows[list(ages)].isna().any(axis="columns"), strict=True)
        )
    ]
    levels = {
        pattern: estimate_risk(model, row).level
        for pattern, row in dict(zip(patterns, rows.to_dict("records"), strict=True)).items()
    }
    has_no_level = compute_truncated_mask(cohort.table)[is_positive.index] | np.array(
        [levels[pattern] is None for pattern in patterns]
    )
    counts: dict[str, int] = {}
    for group, members in {"positive": is_positive, "negative": ~is_positive}.items():
        counts |= {group: int(has_no_level[members].sum()), f"of_{group}": int(members.sum())}
    return model.model_copy(update={"card": model.card.model_copy(update={"no_level": counts})})
