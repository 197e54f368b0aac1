"""The JSON format of a risk model: its parameters, scope and card. Loading one runs no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, computed_field, model_validator

from candychest_analysis.risk.covariates import CovariateBasis, CutoffCurve
from candychest_analysis.risk.streams import CROSS_STREAM
from candychest_analysis.risk.thresholds import RISK_LEVELS, RiskLevel
from candychest_analysis.risk.training_set import TrainingSet, read_private_file
from candychest_analysis.statistics.metrics import compute_wilson_ci
from candychest_analysis.stored_json import (
    BoundedFloat,
    FailFastDict,
    FailFastList,
    StoredFile,
    StoredModel,
    load_stored_file,
)
from candychest_common.files import write_text

FORMAT_VERSION = 2
MAX_FILE_BYTES = 20_000_000
DEMO_MODEL_PATH = Path(__file__).with_name("demo_model.json")
SHIPPED_SCRIPTS = ["standard", "full", "short", "demo"]
QUANTILES = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}
# The spread of a feature that is constant in the reference group, so that any other value gets MAX_Z_SCORE.
MIN_SPREAD = 1e-6

Interval = tuple[float, float]
ReferenceStatistic = Literal["n", "p05", "p25", "p50", "p75", "p95"]
Proportion = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=0, le=10**9)]


class ScoreTerm(StoredModel):
    """One feature's term in a score: weight × (z − covariate_slopes · covariates).

    z is (value − centre − age_slope × age) / spread, limited to ±MAX_Z_SCORE. Only norms have an age_slope.
    """

    feature: str
    centre: float
    spread: float = Field(gt=0)
    weight: BoundedFloat
    age_slope: float = 0.0
    covariate_slopes: FailFastList[BoundedFloat] = Field(default_factory=list)


class ThresholdMetrics(StoredModel):
    """The figures of one cut-off. A child counts as screen-positive at the levels in `name`."""

    name: Literal["medium or high", "high"]
    sensitivity: float | None
    sensitivity_ci: Interval | None
    specificity: float | None
    specificity_ci: Interval | None
    true_positives: int
    false_positives: int


def compute_threshold_metrics(
    positive_counts: Sequence[int], negative_counts: Sequence[int]
) -> list[ThresholdMetrics]:
    """Return the figures of both cut-offs, from each group's count at each of RISK_LEVELS."""
    positive_count, negative_count, metrics = sum(positive_counts), sum(negative_counts), []
    for index, name in enumerate(("medium or high", "high"), start=1):
        true_positives, true_negatives = sum(positive_counts[index:]), sum(negative_counts[:index])
        metrics.append(
            ThresholdMetrics(
                name=name,
                sensitivity=true_positives / positive_count if positive_count else None,
                sensitivity_ci=compute_wilson_ci(true_positives, positive_count) if positive_count else None,
                specificity=true_negatives / negative_count if negative_count else None,
                specificity_ci=compute_wilson_ci(true_negatives, negative_count) if negative_count else None,
                true_positives=true_positives,
                false_positives=negative_count - true_negatives,
            )
        )
    return metrics


class LevelMetrics(StoredModel):
    """The cross-validated counts of one level. `population_share` and `probability` assume the prevalence."""

    withheld: bool
    merged: bool = False  # withheld because it was not ordered with medium, and not for too few children
    n_positive: Count
    n_negative: Count
    share: float
    population_share: float
    probability: float | None


class SubgroupMetrics(StoredModel):
    name: str
    n_positive: int
    n_negative: int
    auc: float | None
    auc_ci: Interval | None
    sensitivity: float | None
    specificity: float | None
    thresholds: FailFastList[ThresholdMetrics] = Field(default_factory=list)


class BaselineMetrics(StoredModel):
    """The cross-validated AUC of a simpler predictor, and of that together with the features."""

    name: str
    n: int
    auc: float
    auc_ci: Interval
    features_auc: float  # of the features alone in the same children, without adjustment
    combined_auc: float
    gain: float
    gain_ci: Interval


class GroupQuality(StoredModel):
    """The median of a measure of recording quality, or the proportion without a stream, in each group."""

    name: str
    positive: float | None
    negative: float | None


class ValidationMetrics(StoredModel):
    """The results of nested cross-validation. Sensitivity is of "not low", and specificity of "not high"."""

    n_positive: int
    n_negative: int
    auc: float
    auc_ci: Interval
    p_value: float
    sensitivity: float
    sensitivity_ci: Interval
    specificity: float
    specificity_ci: Interval
    ppv: float | None
    npv: float | None
    brier: float
    calibration_slope: float
    bands: FailFastDict[RiskLevel, LevelMetrics] = Field(min_length=len(RISK_LEVELS))
    subgroups: FailFastList[SubgroupMetrics]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def thresholds(self) -> list[ThresholdMetrics]:
        bands = [self.bands[level] for level in RISK_LEVELS]
        return compute_threshold_metrics(
            [band.n_positive for band in bands], [band.n_negative for band in bands]
        )


class CalibratedThresholds(StoredModel):
    """A fitted score's cut-offs and calibration. `line` maps the score to the log likelihood ratio."""

    learner: str
    low_below: float | None
    high_above: float | None
    line: FailFastList[BoundedFloat]  # the coefficients of `build_calibration_design`
    line_covariance: FailFastList[FailFastList[BoundedFloat]]
    knot: BoundedFloat | None = None
    figures: ValidationMetrics
    # Each child's own cut-offs. The score is mapped so that they become `cutoffs`, which `line` assumes.
    curves: FailFastList[CutoffCurve] = Field(default_factory=list, max_length=2)

    @model_validator(mode="after")
    def _validate_line(self) -> Self:
        lengths = {len(self.line), len(self.line_covariance), *map(len, self.line_covariance)}
        if lengths != {2 if self.knot is None else 3}:
            raise ValueError("'line' and 'line_covariance' do not match 'knot'")
        return self

    @property
    def cutoffs(self) -> list[float]:
        return [cutoff for cutoff in (self.low_below, self.high_above) if cutoff is not None]


class RiskModelVariant(StoredModel):
    """The model for sessions that have exactly `streams`."""

    streams: FailFastList[str] = Field(min_length=1)
    n: int
    problem: str | None  # the reason why it gives no levels
    terms: FailFastList[ScoreTerm] = Field(default_factory=list)
    screen: CalibratedThresholds | None = None  # fitted models only
    reference_scores: FailFastList[float] = Field(default_factory=list)  # norms only: leave-one-out scores


class RiskModelScope(StoredModel):
    """The sessions that the model applies to. An empty list sets no limit."""

    age_column: str | None
    age_range: Interval | None
    scripts: FailFastList[str]
    script_sha256: FailFastList[str]
    face_models: FailFastList[str]
    id_column: str | None
    # The training values of the other MEASUREMENT_CONDITIONS, by column.
    other_conditions: FailFastDict[str, FailFastList[str]] = Field(default_factory=dict)
    own_scale_features: FailFastList[str] = Field(default_factory=list)  # not in the catalogue's range
    # Only format version 1 has these: salted hashes of the training IDs, from which short IDs can be guessed.
    salt: str | None = Field(None, exclude_if=lambda value: value is None)
    children: FailFastList[str] | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def conditions(self) -> dict[str, list[str]]:
        """The training values of each measurement condition that limits the model, by column."""
        values = {"script": self.scripts, "script_sha256": self.script_sha256, "face_model": self.face_models}
        return {column: each for column, each in (values | self.other_conditions).items() if each}


class FitTargets(StoredModel):
    label: str
    positive: str
    negative: str
    sensitivity: Proportion
    specificity: Proportion
    prevalence: Proportion
    prevalence_stated: bool = False  # False if `prevalence` is the default assumption
    permutations: int
    seed: int


class RiskModelCard(StoredModel):
    """The model's provenance. It names no participant."""

    software: str
    n: int
    sessions: int
    left_out: FailFastDict[str, str]
    cautions: FailFastList[str]
    targets: FitTargets | None = None
    age_and_sex_auc: float | None = None
    no_level: FailFastDict[str, int] = Field(default_factory=dict)
    strata: FailFastList[str] = Field(default_factory=list)  # the columns within which labels were shuffled
    baselines: FailFastList[BaselineMetrics] = Field(default_factory=list)
    held_out_sites: FailFastList[SubgroupMetrics] = Field(default_factory=list)
    site_note: str | None = None  # why no site could be left out
    quality: FailFastList[GroupQuality] = Field(default_factory=list)


class RiskModel(StoredFile):
    format: Literal["candychest risk model"] = "candychest risk model"
    format_version: int = FORMAT_VERSION
    kind: Literal["fitted", "norms"]
    simulated: bool
    card: RiskModelCard
    scope: RiskModelScope
    streams: FailFastDict[str, Annotated[FailFastList[str], Field(min_length=1)]] = Field(min_length=1)
    variants: FailFastList[RiskModelVariant] = Field(min_length=1)  # that with all streams is first
    reference: FailFastDict[str, FailFastDict[ReferenceStatistic, float]]
    covariates: CovariateBasis | None = None
    # The typical children's mean gaze path, if the distance from it is a feature.
    typical_gaze: FailFastDict[str, FailFastList[tuple[BoundedFloat, BoundedFloat] | None]] | None = Field(
        None, exclude_if=lambda value: value is None
    )
    _training_set: TrainingSet | None = PrivateAttr(None)  # never serialised

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if list(self.streams) == [CROSS_STREAM]:
            raise ValueError("'streams' holds only cross-stream features")
        features = set(self.features)
        for variant in self.variants:
            decision_rule = (
                variant.screen and self.card.targets if self.kind == "fitted" else variant.reference_scores
            )
            if variant.problem is None and not (variant.terms and decision_rule):
                raise ValueError("a usable variant lacks its terms, thresholds or reference scores")
            if not all(term.weight and term.feature in features for term in variant.terms):
                raise ValueError("a term has a zero weight, or a feature that is not in 'streams'")
            curves = variant.screen.curves if variant.screen else []
            slopes = [term.covariate_slopes for term in variant.terms]
            slopes += [each for curve in curves for each in (curve.slopes, curve.spread_slopes)]
            if any(len(each) != len(self.covariates.means if self.covariates else ()) for each in slopes):
                raise ValueError("the slopes do not match 'covariates'")
            if curves and variant.screen and len(curves) != len(variant.screen.cutoffs):
                raise ValueError("'curves' needs one curve for each cut-off")
        return self

    @property
    def features(self) -> list[str]:
        return [name for names in self.streams.values() for name in names]

    @property
    def terms_by_feature(self) -> dict[str, ScoreTerm | None]:
        """Each feature's term in the first variant that has one."""
        terms = {term.feature: term for variant in reversed(self.variants) for term in variant.terms}
        return {name: terms.get(name) for name in self.features}

    @property
    def usable(self) -> bool:
        return self.variants[0].problem is None

    @property
    def training_set(self) -> TrainingSet | None:
        """The participants that the model was fitted on, or None if they are unknown."""
        if self.scope.children:
            return TrainingSet(id_hashes=frozenset(self.scope.children), salt=self.scope.salt or "")
        return self._training_set

    def with_training_set(self, training_set: TrainingSet | None) -> Self:
        model = self.model_copy()
        model._training_set = training_set
        return model

    def with_prevalence(self, prevalence: float) -> Self:
        """Return the model with probabilities at the stated `prevalence`. The card's figures stay."""
        targets = self.card.targets
        targets = targets and targets.model_copy(update={"prevalence": prevalence, "prevalence_stated": True})
        return self.model_copy(update={"card": self.card.model_copy(update={"targets": targets})})

    def without_id_hashes(self) -> Self:
        """Return the model in the current format, with any hashes moved from `scope` to `training_set`."""
        scope = self.scope.model_copy(update={"salt": None, "children": None})
        model = self.model_copy(update={"format_version": FORMAT_VERSION, "scope": scope})
        return model.with_training_set(self.training_set)


def save_risk_model(model: RiskModel, path: Path) -> None:
    write_text(path, model.model_dump_json(indent=1) + "\n")


def load_risk_model(path: str | Path) -> RiskModel:
    """Load the model in `path`, with the training set of its private file if that exists.

    "demo" is the shipped model, which is fitted on simulated children.
    """
    if str(path) == "demo":
        demo = load_risk_model(DEMO_MODEL_PATH)
        # It is only an illustration, so it accepts any shipped script, face model and participant.
        scope = demo.scope.model_copy(
            update={
                "scripts": SHIPPED_SCRIPTS,
                "script_sha256": [],
                "face_models": [],
                "other_conditions": {},
            }
        )
        return demo.model_copy(update={"simulated": True, "scope": scope}).with_training_set(TrainingSet())
    creating_command = "`candychest risk fit` or `risk norms`"
    model = load_stored_file(
        path, RiskModel, description="risk model", creating_command=creating_command, max_bytes=MAX_FILE_BYTES
    )
    return model if model.scope.children else model.with_training_set(read_private_file(Path(path).resolve()))


def is_in_training_set(path: str | Path, participant: str) -> bool:
    """Return whether the model in `path` is known to have been fitted on `participant`."""
    training_set = load_risk_model(path).training_set
    return training_set is not None and training_set.check_session_overlap(participant).is_member
