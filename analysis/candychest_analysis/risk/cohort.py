"""The training cohort, and the parts of a model file that fitted models and norms share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Literal

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.gaze.typical_distance import FEATURE_NAME, EncodedPath
from candychest_analysis.risk.covariates import (
    CovariateBasis,
    build_age_bands,
    fit_covariate_basis,
    get_sexes,
)
from candychest_analysis.risk.measurement_conditions import get_condition_values, select_effective_conditions
from candychest_analysis.risk.model_file import (
    QUANTILES,
    FitTargets,
    RiskModel,
    RiskModelCard,
    RiskModelScope,
    RiskModelVariant,
)
from candychest_analysis.risk.streams import compute_stream_presence, is_truncated_game
from candychest_analysis.risk.training_set import TrainingSet
from candychest_analysis.tables.columns import (
    compute_simulated_mask,
    find_age_column,
    find_matching_column,
    is_in_months,
    parse_finite_column,
)
from candychest_analysis.tables.participants import (
    compute_participant_keys,
    find_first_rows,
    get_id_spellings,
    sort_by_visit,
)
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.errors import InputError, format_list
from candychest_common.markers import RECOGNITION_SCRIPT_NAME
from candychest_common.participant_ids import describe_near_matches

# A sample's age range underestimates its population's, so it is widened by this fraction at each end.
AGE_MARGIN_FRACTION = 0.05
MIN_AGE_BLOCK_SIZE, MAX_AGE_BLOCK_COUNT = 15, 5


def select_training_sessions(table: pd.DataFrame, id_column: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the usable rows of `table`, sorted by visit with truncated games last, and warnings."""
    warnings = []
    table = table if table.index.is_unique else table.reset_index(drop=True)
    if "error" in table and not pd.api.types.is_numeric_dtype(table["error"]):
        warnings += [f"Left out: {error}" for error in table["error"].dropna()]
        table = table[table["error"].isna()]
        if table.empty:
            raise InputError(f"No session can be read. {format_list(warnings, 1)}")
    if "script" in table and 0 < (
        is_recognition := table["script"].isin([RECOGNITION_SCRIPT_NAME])
    ).sum() < len(table):
        warnings.append(
            f"Left out: the tests of emotion recognition ({is_recognition.sum()}), which are not the game."
        )
        table = table[~is_recognition]
    if id_column is None:
        warnings.append(
            "The table has no ID column, so each row counts as another child, and the model cannot "
            "recognise a child of its training set. Name the column with `participant`."
        )
    elif (is_duplicate := compute_participant_keys(table, id_column).duplicated()).any():
        warnings.append(
            "More than one row, counted as one child each: "
            f"{format_list(table[id_column][is_duplicate].unique())}."
        )
    if id_column:
        warnings += describe_near_matches(table[id_column].unique())
    table = sort_by_visit(table)
    if (is_truncated := compute_truncated_mask(table)).any():
        participant_list = (
            format_list(table[id_column][is_truncated].unique())
            if id_column
            else f"lines {format_list(table.index[is_truncated])}"
        )
        warnings.append(
            "Not used for training, since it ended before the child could show a lie: "
            f"a game of {participant_list}."
        )
    return pd.concat([table[~is_truncated], table[is_truncated]]), warnings


def build_category_masks(name: str, cells: pd.Series) -> dict[str, np.ndarray]:
    return {f"{name}: {value}": (cells == value).to_numpy() for value in sorted(cells.dropna().unique())}


def compute_truncated_mask(table: pd.DataFrame) -> pd.Series:
    """Return the mask of the rows for which `is_truncated_game` holds."""
    columns = table.filter(["lies_minus_lockings", "complete"]).assign(row=0)
    return pd.Series(map(is_truncated_game, columns.to_dict("records")), index=table.index, dtype=bool)


@dataclass(frozen=True)
class TrainingCohort:
    """The sessions that a model is fitted on. `table`, `features` and `keys` share one index."""

    table: pd.DataFrame
    features: pd.DataFrame
    streams: dict[str, list[str]]
    id_column: str | None
    own_scale_features: Sequence[str] = ()
    site_column: str | None = None

    @cached_property
    def keys(self) -> pd.Series:
        return compute_participant_keys(self.table, self.id_column)

    @cached_property
    def ages(self) -> pd.Series:
        column = find_age_column(self.table)
        return (
            parse_finite_column(self.table, column) if column else pd.Series(np.nan, index=self.table.index)
        )

    @cached_property
    def sexes(self) -> pd.Series:
        return get_sexes(self.table)

    @cached_property
    def covariate_basis(self) -> CovariateBasis:
        first_index = find_first_rows(self.keys)
        return fit_covariate_basis(self.ages[first_index], self.sexes[first_index])

    @cached_property
    def covariates(self) -> pd.DataFrame:
        encoded = self.covariate_basis.encode(self.ages.to_numpy(), self.sexes.to_numpy())
        return pd.DataFrame(encoded, index=self.table.index)

    @cached_property
    def strata(self) -> pd.DataFrame:
        """The site, the tracker and the measurement conditions, as far as they vary."""
        values = get_condition_values(self.table)
        columns = {each.column: values[each.column] for each in select_effective_conditions(values.columns)}
        if "script_content_sha256" in columns:
            columns["script"] = columns.pop("script_content_sha256")
        if tracker_column := find_matching_column(self.table, ["(eye_?)?tracker(_model|_name)?", "device"]):
            columns["tracker"] = unify_spelling(self.table[tracker_column])
        # A session without a stream has no value for its condition, and needs no stratum of its own.
        columns = {
            name: cells.fillna(cells.mode()[0]) for name, cells in columns.items() if cells.nunique() > 1
        }
        if (
            "script" in columns
            and columns["script"].nunique() == values.get("script_sha256", columns["script"]).nunique()
        ):
            columns.pop("script_sha256", None)
        if (
            self.site_column
            and (sites := unify_spelling(self.table[self.site_column]).fillna("unknown")).nunique() > 1
        ):
            columns = {"site": sites} | columns
        return pd.DataFrame(columns, index=self.table.index)

    def get_stratum_indices(self, rows: pd.Index) -> np.ndarray:
        strata = self.strata.loc[rows]
        return (
            strata.groupby(list(strata)).ngroup().to_numpy() if len(strata.columns) else np.zeros(len(rows))
        )

    def get_permutation_blocks(self, rows: pd.Index) -> np.ndarray:
        """Return the block of each of `rows`: its stratum, and in a larger cohort its age group."""
        age_group_count = min(len(rows) // MIN_AGE_BLOCK_SIZE, MAX_AGE_BLOCK_COUNT)
        age_groups = np.ceil(self.ages[rows].rank(pct=True).fillna(0).to_numpy() * age_group_count)
        return self.get_stratum_indices(rows) * (MAX_AGE_BLOCK_COUNT + 1) + age_groups

    def build_subgroups(self, is_positive: pd.Series) -> dict[str, np.ndarray]:
        """Return the mask of each sex, age band and stratum, over the rows in `is_positive`."""
        rows = is_positive.index
        in_months = is_in_months(find_age_column(self.table))
        return (
            build_category_masks("sex", self.sexes[rows])
            | build_age_bands(self.ages[rows], is_positive.to_numpy(), in_months=in_months)
            | {
                name: members
                for column, cells in self.strata.loc[rows].items()
                for name, members in build_category_masks(str(column), cells).items()
            }
        )

    def select_keys_with_streams(self, streams: Sequence[str]) -> pd.Series:
        """Return the participant keys of the sessions that have all of `streams` and are not truncated."""
        present = compute_stream_presence(self.features, self.streams)[list(streams)].all(axis="columns")
        return self.keys[present & ~compute_truncated_mask(self.table)]

    @cached_property
    def condition_values(self) -> dict[str, list[str]]:
        """The distinct values of each measurement condition, by column."""
        return {
            str(name): sorted(set(cells.dropna())) for name, cells in get_condition_values(self.table).items()
        }

    def build_model(
        self,
        kind: Literal["fitted", "norms"],
        variants: list[RiskModelVariant],
        *,
        typical: pd.Series,
        cautions: list[str],
        left_out: dict[str, str],
        targets: FitTargets | None = None,
        typical_gaze: EncodedPath | None = None,
    ) -> RiskModel:
        """Return a model of `variants`, with its card, its scope and the quantiles of the `typical` rows."""
        simulated = set(compute_simulated_mask(self.table))
        cautions = [
            *cautions,
            *(
                f"The training sessions differ in their {condition.description}."
                for condition in select_effective_conditions(self.condition_values)
                if len(self.condition_values[condition.column]) > 1
            ),
        ]
        if len(simulated) > 1:
            cautions.append("Simulated and real sessions are mixed, so the model counts as simulated.")
        feature_names = [name for name in self.table if name in self.features or name in FEATURES]
        rows = self.table.loc[find_first_rows(self.keys[typical])]
        reference = pd.DataFrame(
            {
                name: self.features.loc[rows.index, name]
                if name in self.features
                else parse_finite_column(rows, name)
                for name in feature_names
            }
        ).dropna(axis=1, how="all")
        quantiles = reference.quantile(list(QUANTILES.values())).set_axis(list(QUANTILES))
        quantiles.loc["n"] = reference.count()
        model = RiskModel(
            kind=kind,
            simulated=True in simulated,
            card=RiskModelCard(
                software=f"candychest {version('candychest')}",
                n=self.keys.nunique(),
                sessions=len(self.table),
                cautions=cautions,
                left_out=left_out,
                targets=targets,
            ),
            scope=self._build_scope(),
            streams=self.streams,
            variants=variants,
            reference=quantiles.to_dict(),
            covariates=self.covariate_basis if kind == "fitted" and self.covariate_basis.names else None,
            typical_gaze=typical_gaze if FEATURE_NAME in self.features else None,
        )
        if self.id_column is None:
            return model
        ids = get_id_spellings(self.table[self.id_column]).values()
        return model.with_training_set(TrainingSet(tuple(sorted(ids))))

    def _build_scope(self) -> RiskModelScope:
        ages = self.ages.dropna()
        margin = AGE_MARGIN_FRACTION * (ages.max() - ages.min())
        conditions = dict(self.condition_values)
        return RiskModelScope(
            age_column=find_age_column(self.table) if len(ages) else None,
            age_range=(np.floor(ages.min() - margin), np.ceil(ages.max() + margin)) if len(ages) else None,
            scripts=conditions.pop("script", []),
            script_sha256=conditions.pop("script_sha256", []),
            face_models=conditions.pop("face_model", []),
            other_conditions=conditions,
            own_scale_features=list(self.own_scale_features),
            id_column=self.id_column,
        )
