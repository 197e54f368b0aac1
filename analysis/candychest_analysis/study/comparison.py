"""Group comparison on a table with one row per participant and one column per measure."""

from dataclasses import dataclass, field

import pandas as pd

from candychest_analysis.statistics.anova import INTERACTION_SEPARATOR, compute_mixed_anova
from candychest_analysis.statistics.post_hoc import (
    MIN_GROUP_SIZE,
    add_corrected_p_values_by_effect,
    compare_group_pairs,
    compare_level_pairs,
)
from candychest_analysis.study.result_types import MainEffects
from candychest_analysis.tables.row_filter import RowFilter
from candychest_common.errors import InputError, format_list
from candychest_common.serialisation import convert_to_json_types

ALPHA = 0.05
MAX_GROUPS = 12
MAX_CELLS = 200


@dataclass(frozen=True)
class DesignOptions:
    """The model's columns as the user named them. Without `group`, the default column is used."""

    group: str | None = None
    between: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    filters: tuple[RowFilter, ...] = ()  # the conditions that a participant or recording must meet
    requires_group: bool = True  # if False, `group` may be "none", and the labels may lack a group column


@dataclass(frozen=True)
class StudyDesign:
    """The columns of the participant table that enter the model."""

    group: str  # empty for a study without groups
    between: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [*filter(None, [self.group]), *self.between, *self.covariates]


@dataclass
class GroupComparison:
    design: StudyDesign
    within: list[str]
    values: pd.DataFrame  # one column per cell, with flattened names
    groups: pd.Series
    anova: pd.DataFrame
    post_hoc: pd.DataFrame
    level_pairs: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    def get_main_effects(self) -> MainEffects:
        """Return the group, first within-factor and interaction effects. An absent one is None."""
        names = {"group": self.design.group}
        if self.within:
            names |= {
                "within": self.within[0],
                "interaction": self.design.group + INTERACTION_SEPARATOR + self.within[0],
            }
        rows = self.anova.to_dict("index")
        return convert_to_json_types({key: rows.get(names.get(key)) for key in MainEffects.__annotations__})


def compare_levels(values: pd.DataFrame, participants: pd.DataFrame, design: StudyDesign) -> GroupComparison:
    """Run the mixed ANOVA and its post-hoc tests. The level names of the columns are the within factors.

    As in SPSS, the ANOVA uses listwise deletion; the notes name the deleted participants.
    """
    notes = []
    columns = (
        values.columns
        if isinstance(values.columns, pd.MultiIndex)
        else pd.MultiIndex.from_arrays([values.columns])
    )
    levels = {str(name): columns.unique(name) for name in columns.names}
    within = {name: len(factor_levels) for name, factor_levels in levels.items() if len(factor_levels) > 1}
    if pd.Series(within, dtype=float).prod() > MAX_CELLS:
        raise InputError(
            f"The levels of {format_list(within)} make more than the limit of {MAX_CELLS} cells."
        )
    values = values.set_axis(columns, axis="columns").reindex(
        columns=pd.MultiIndex.from_product(list(levels.values()))
    )
    values.columns = pd.Index([", ".join(map(str, cell)) for cell in values.columns])
    if len(empty_cells := values.columns[values.isna().all()]):
        raise InputError(
            f"No participant has a value for {format_list(empty_cells)}, so the design has an empty cell."
        )
    participants = participants.loc[values.index]
    is_complete = values.notna().all(axis="columns")
    if not is_complete.any():
        raise InputError(
            f"No participant has a value at every level of {format_list(within)} "
            f"({format_list(values.columns)})."
        )
    if not is_complete.all():
        notes.append(
            "The ANOVA leaves out those who lack a value for some level: "
            f"{format_list(values.index[~is_complete])}."
        )
    validate_groups(participants[is_complete], design)
    if values[is_complete].stack().nunique() == 1:
        raise InputError(
            f"Every value of {format_list(values.columns)} is {values[is_complete].iloc[0, 0]:g}"
            ": it is constant, so there is nothing to compare."
        )
    anova = _compute_anova(values[is_complete], participants[is_complete], design, within)
    if len(untested := anova.index[anova["f"].isna()]):
        hint = (
            " This occurs when each participant's values have the same sum, as proportions do."
            if within
            else ""
        )
        notes.append(
            f"There is no test of {format_list(untested)}, since nothing varies within the groups.{hint}"
        )
    groups = participants[design.group]
    post_hoc = compare_group_pairs(values, groups, participants[list(design.covariates)])
    pairs = compare_level_pairs(values) if len(within) == 1 else pd.DataFrame()
    return GroupComparison(
        design,
        list(within),
        values,
        groups,
        anova,
        post_hoc,
        pairs,
        notes + _describe_constant_measures(values),
    )


def compare_measures(
    values: pd.DataFrame, participants: pd.DataFrame, design: StudyDesign
) -> GroupComparison:
    """Run one ANOVA per measure, since their scales differ, and correct each effect over the measures."""
    participants = participants.loc[values.index]
    validate_groups(participants, design)
    tables, failures = {}, []
    for measure in values.columns:
        has_value = values[measure].notna()
        try:
            validate_groups(participants[has_value], design)
            tables[measure] = _compute_anova(
                values.loc[has_value, [measure]], participants[has_value], design, {}
            )
        except InputError as error:
            failures.append((measure, error))
    if not tables:
        raise InputError(f"{failures[0][0]} cannot be compared. {failures[0][1]}")
    notes = _describe_constant_measures(values)
    if failures:
        notes.append(
            f"Too few participants have a value for an ANOVA of {format_list(name for name, _ in failures)}."
        )
    if (values[list(tables)].nunique() == 1).all():
        raise InputError(" ".join(["There is nothing to compare.", *notes]))
    if untested := [
        name for name, table in tables.items() if table["f"].isna().all() and values[name].nunique() > 1
    ]:
        notes.append(f"Constant within each group, and so tested only by ranks: {format_list(untested)}.")
    if len(values.columns) == 1:
        (anova,) = tables.values()
    else:
        anova = pd.concat(
            [table.rename(lambda effect, name=name: f"{name}: {effect}") for name, table in tables.items()]
        )
        anova = add_corrected_p_values_by_effect(anova, anova.index)
    groups = participants[design.group]
    post_hoc = compare_group_pairs(values, groups, participants[list(design.covariates)])
    return GroupComparison(design, [], values, groups, anova, post_hoc, pd.DataFrame(), notes)


def validate_groups(participants: pd.DataFrame, design: StudyDesign) -> None:
    """Raise InputError if a factor of `design` has too few or too many groups, or too small a group."""
    for factor in (design.group, *design.between):
        sizes = participants[factor].value_counts()
        if len(sizes) < 2:
            detail = f"all {len(participants)} have '{sizes.index[0]}'" if len(sizes) else "none has a value"
            raise InputError(
                f"Comparing needs two groups in '{factor}', but of those with usable data {detail}."
            )
        if len(sizes) > MAX_GROUPS:
            raise InputError(
                f"'{factor}' has {len(sizes)} different values, more than the limit of {MAX_GROUPS} groups."
            )
        if sizes.min() < MIN_GROUP_SIZE:
            members = participants.index[participants[factor] == sizes.idxmin()]
            raise InputError(
                f"Too few participants: the group '{sizes.idxmin()}' in '{factor}' has usable data only from "
                f"{format_list(members)}, and each group needs at least {MIN_GROUP_SIZE}."
            )


def _compute_anova(
    values: pd.DataFrame, participants: pd.DataFrame, design: StudyDesign, within: dict[str, int]
) -> pd.DataFrame:
    return compute_mixed_anova(
        values.to_numpy(float),
        between={name: participants[name] for name in (design.group, *design.between)},
        within=within,
        covariates={name: participants[name] for name in design.covariates},
    )


def _describe_constant_measures(values: pd.DataFrame) -> list[str]:
    constant = values.columns[(values.nunique() == 1) & (values.count() > 1)]
    return (
        [f"Constant for everyone, and so not tested between groups: {format_list(constant)}."]
        if len(constant)
        else []
    )
