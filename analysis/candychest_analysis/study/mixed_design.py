"""The data and terms of the model of `study mixed`, and the checks that it can be estimated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from candychest_analysis.statistics.design_matrix import (
    Term,
    build_design_matrix,
    has_full_rank,
    list_factorial_terms,
)
from candychest_analysis.study.rows import StudyRows, find_optional_column
from candychest_analysis.tables.columns import is_text_column, is_true, normalise_cell
from candychest_analysis.tables.spelling import unify_spelling
from candychest_analysis.tables.trials import CORRECTNESS_VALUES, parse_correctness_column
from candychest_common.errors import InputError, format_list
from candychest_common.normalisation import normalise_name

type ModelFamily = Literal["linear", "logistic"]

MIN_PARTICIPANTS = 6
MIN_PARTICIPANTS_PER_CELL = 3
MAX_COEFFICIENTS = 100
MAX_RANDOM_EFFECTS = 10


@dataclass(frozen=True)
class MixedOptions:
    value: str
    between: Sequence[str]
    within: Sequence[str]
    predictors: Sequence[str]
    covariates: Sequence[str]
    slopes: Sequence[str]  # empty for all that the design supports
    family: ModelFamily | None
    log: bool


@dataclass(frozen=True)
class MixedDesign:
    outcome: pd.Series
    data: pd.DataFrame  # the model's variables; factors are categorical
    participants: pd.Series
    family: ModelFamily
    between: list[str]  # the group first
    within: list[str]
    predictors: list[str]
    covariates: list[str]
    fixed_terms: list[Term]
    random_terms: list[Term]

    @property
    def factors(self) -> list[str]:
        return [*self.between, *self.within]

    @property
    def formula(self) -> str:
        """The model in lme4's syntax."""
        crossed = " * ".join(map(_quote_name, [*self.factors, *self.predictors]))
        fixed = " + ".join(filter(None, [crossed, *map(_quote_name, self.covariates)]))
        random = " + ".join(":".join(map(_quote_name, term)) or "1" for term in self.random_terms)
        return f"{self.outcome.name} ~ {fixed or 1} + ({random} | participant)"


def build_mixed_design(rows: StudyRows, options: MixedOptions) -> MixedDesign:
    outcome = _parse_outcome(rows, options.value)
    between = [*([] if rows.groups is None else [rows.groups])]
    between += [unify_spelling(rows.get_column(name, parameter="between")) for name in options.between]
    roles = [
        between,
        [unify_spelling(rows.get_column(name, parameter="within")) for name in options.within],
        [rows.get_numeric_column(name, parameter="predictor") for name in options.predictors],
        list(map(rows.get_covariate, options.covariates)),
    ]
    data = pd.concat([outcome, *(column for columns in roles for column in columns)], axis="columns")
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        raise InputError(f"The column '{name}' is used more than once in the model; give it one role.")
    for name in data.columns:
        if missing_count := data[name].isna().sum():
            rows.participant_table.add_selection_notes(
                [f"{missing_count} rows have no '{name}' and are left out."]
            )
            rows.keep_rows(data[name].notna(), f"no value for '{name}'")
            data = data.loc[rows.table.index]
    _note_repeated_exposures(rows)
    _validate_single_aoi(rows, data.columns)
    outcome = data.pop(outcome.name)
    family = _select_family(outcome, options)
    between_names, within, predictors, covariates = (
        [str(each.name) for each in columns] for columns in roles
    )
    if rows.groups is not None and rows.groups.nunique() == 1:
        rows.participant_table.notes.append(
            f"All are in the group '{rows.groups.iloc[0]}', so the model has none."
        )
        data = data.drop(columns=between_names.pop(0))
    data = data.apply(_convert_factor) if len(data.columns) else data
    participants = rows.participants
    _validate_variables(data, participants, between_names, within)
    fixed_terms = list_factorial_terms([*between_names, *within, *predictors]) + [
        (name,) for name in covariates
    ]
    _validate_fixed_terms(data, participants, fixed_terms, [*between_names, *within])
    if family == "logistic":
        _validate_outcome_varies(outcome, data[[*between_names, *within]])
    random_terms = _select_random_terms(rows, data, [*within, *predictors], options.slopes)
    name = _quote_name(str(outcome.name))
    outcome = np.log(outcome).rename(f"log({name})") if options.log else outcome.rename(name)
    return MixedDesign(
        outcome,
        data,
        participants,
        family,
        between_names,
        within,
        predictors,
        covariates,
        fixed_terms,
        random_terms,
    )


def _parse_outcome(rows: StudyRows, name: str) -> pd.Series:
    column = rows.get_column(name, parameter="value")
    if is_text_column(column) and column.dropna().map(normalise_cell).isin(CORRECTNESS_VALUES).mean() > 0.5:
        return parse_correctness_column(column.to_frame(), str(column.name))
    return rows.get_numeric_column(name, parameter="value")


def _note_repeated_exposures(rows: StudyRows) -> None:
    column = find_optional_column(rows.table, "first_exposure")
    if column and not all(map(is_true, rows.table[column].unique())):
        rows.participant_table.notes.append(
            "The rows include repeats of trials, which follow wrong answers only. "
            "`where='first_exposure=1'` leaves them out."
        )


def _validate_single_aoi(rows: StudyRows, model_columns: pd.Index) -> None:
    """Refuse a `trial_aois` table in which a trial would count once for each of its AOIs."""
    if {"trial_index", "aoi"} <= set(rows.table) and "aoi" not in model_columns:
        names = sorted(map(str, rows.table["aoi"].dropna().unique()))
        if len(names) > 1:
            raise InputError(
                f"Each trial has a row for each AOI ({format_list(names)}). Select one, as with "
                f"`where='aoi={names[-1]}'`, or add 'aoi' to `within`."
            )


def _select_family(outcome: pd.Series, options: MixedOptions) -> ModelFamily:
    if outcome.nunique() == 1:
        raise InputError(f"'{outcome.name}' is constant ({outcome.iloc[0]:g}), so there is nothing to model.")
    is_binary = outcome.isin([0, 1])
    # A few other values among 0 and 1 are typing errors or codes, not a continuous outcome.
    is_mostly_binary = is_binary.mean() > 0.95 and outcome[is_binary].nunique() == 2
    family = options.family or ("logistic" if is_mostly_binary else "linear")
    if family == "logistic" and not is_binary.all():
        raise InputError(
            f"Line {is_binary.idxmin()}: {outcome[is_binary.idxmin()]:g} in '{outcome.name}' is neither 0 "
            "nor 1, as a logistic model needs. Correct it, or pass `family='linear'`."
        )
    if options.log and (outcome <= 0).any():
        raise InputError(f"`log` needs positive values, but '{outcome.name}' has {outcome.min():g}.")
    return family


def _convert_factor(column: pd.Series) -> pd.Series:
    """Order the levels of a column of labels as R does: by number, or else alphabetically."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    levels = pd.Series(column.unique(), dtype=object)
    numbers = pd.to_numeric(levels, errors="coerce")
    keys = numbers if numbers.notna().all() else levels.str.casefold()
    return column.astype(pd.CategoricalDtype(list(levels[keys.argsort()])))


def _validate_variables(
    data: pd.DataFrame, participants: pd.Series, between: list[str], within: list[str]
) -> None:
    if participants.nunique() < MIN_PARTICIPANTS:
        raise InputError(
            f"Too few participants: a mixed model needs {MIN_PARTICIPANTS}, but only "
            f"{format_list(participants.unique())} have usable data."
        )
    if participants.is_unique:
        raise InputError(
            "A mixed model needs several rows per participant; for one each, use `study_compare()`."
        )
    for name, column in data.items():
        if column.nunique() == 1:
            raise InputError(
                f"'{name}' is {column.iloc[0]} in every usable row, so it has no effect to estimate."
            )
        varies = column.groupby(participants).nunique() > 1
        if name in within and not varies.any():
            raise InputError(
                f"'{name}' never varies within a participant, so pass it as `between`, not `within`."
            )
        if name in between and varies.any():
            raise InputError(
                f"'{name}' differs between the rows of {format_list(varies.index[varies], 4)}; "
                "correct that, or pass it as `within`."
            )


def _count_columns(data: pd.DataFrame, terms: Sequence[Term]) -> int:
    widths = {
        name: column.nunique() - 1 if column.dtype == "category" else 1 for name, column in data.items()
    }
    return sum(math.prod(widths[name] for name in term) for term in terms)


def _validate_fixed_terms(
    data: pd.DataFrame, participants: pd.Series, terms: list[Term], factors: list[str]
) -> None:
    if (column_count := _count_columns(data, terms)) > MAX_COEFFICIENTS:
        raise InputError(
            f"The model has {column_count} coefficients, more than the limit of {MAX_COEFFICIENTS}. "
            "Use fewer factors, or pass a numeric one as `predictor`."
        )
    if factors:
        counts = participants.groupby([data[name] for name in factors], observed=False).nunique()
        if counts.min() < MIN_PARTICIPANTS_PER_CELL:
            cause = f"has data from only {counts.min()} participant(s)" if counts.min() else "is empty"
            raise InputError(
                f"The condition {_format_cell(factors, counts.idxmin())} {cause}, and each needs "
                f"{MIN_PARTICIPANTS_PER_CELL} participants. Omit a factor, or select levels with `where`."
            )
    if not has_full_rank(build_design_matrix(data, terms, centred=True)):
        raise InputError(
            f"The effects of {format_list(data.columns)} cannot be separated, because some determine another."
        )


def _validate_outcome_varies(outcome: pd.Series, factors: pd.DataFrame) -> None:
    if len(factors.columns):
        means = outcome.groupby([column for _, column in factors.items()]).mean()
        if len(constant := means[means.isin([0, 1])]):
            raise InputError(
                f"'{outcome.name}' is {constant.iloc[0]:g} in every trial of the condition "
                f"{_format_cell(factors.columns, constant.index[0])}, so its odds are not finite and the "
                "logistic model cannot converge. Omit a factor, or select other levels with `where`."
            )


def _select_random_terms(
    rows: StudyRows, data: pd.DataFrame, crossed: list[str], slopes: Sequence[str]
) -> list[Term]:
    """Return the terms of `slopes`, or else the maximal random effects of Barr et al. (2013)."""
    participants = rows.participants
    varying = data.loc[:, (data.groupby(participants).nunique() > 1).any()]
    if list(map(normalise_name, slopes)) == ["none"]:
        return [()]
    terms = list_factorial_terms([] if slopes else [name for name in crossed if name in varying])
    for name in slopes:
        if not (column := find_optional_column(varying, name)):
            raise InputError(
                f"`slopes` must be 'none', or name variables of the model that vary within participants "
                f"({format_list(varying.columns) or 'there are none'}); not '{name}'."
            )
        terms += [] if (column,) in terms else [(column,)]
    while len(terms) > 1 and _count_columns(data, terms) * participants.nunique() >= len(data):
        if slopes:
            raise InputError(f"There are too few rows per participant for `slopes` of {format_list(slopes)}.")
        order = len(terms[-1])
        omitted = format_list(":".join(term) for term in terms if len(term) == order)
        rows.participant_table.notes.append(
            f"There are too few rows per participant for random slopes of {omitted}."
        )
        terms = [term for term in terms if len(term) < order]
    if (column_count := _count_columns(data, terms)) > MAX_RANDOM_EFFECTS:
        raise InputError(
            f"The model has {column_count} random effects per participant, more than the limit of "
            f"{MAX_RANDOM_EFFECTS}. Name fewer in `slopes`, or pass `slopes='none'`."
        )
    return terms


def _format_cell(factors: Sequence[str], levels: object) -> str:
    pairs = zip(factors, levels if isinstance(levels, tuple) else (levels,), strict=True)
    return ", ".join(f"{name} = {level}" for name, level in pairs)


def _quote_name(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
