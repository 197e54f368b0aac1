"""The result fields and output tables of a time-course study."""

from dataclasses import replace
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy import special

from candychest_analysis.statistics.clusters import ALPHA
from candychest_analysis.statistics.growth_curves import TERM_NAMES, build_polynomial_basis, fit_growth_curves
from candychest_analysis.study.result_text import format_p_value
from candychest_analysis.study.result_types import ExclusionFields, ReportFiles, SummaryFields
from candychest_analysis.study.results import StudyResults
from candychest_analysis.study.timecourse.contrasts import TimecourseTests, build_contrasts, run_tests
from candychest_analysis.study.timecourse.inputs import ALL_LEVEL, MAX_LEVELS, TimecourseData
from candychest_analysis.study.timecourse.methods import BOUNDS_CAUTION, format_methods
from candychest_common.errors import InputError
from candychest_common.serialisation import convert_to_json_types


class ClusterFields(TypedDict):
    effect: str
    contrast: str
    start_s: float
    end_s: float
    sum_statistic: float
    p: float
    p_uncorrected: float  # for the number of contrasts; both allow for the number of bins


class GrowthTermFields(TypedDict):
    effect: str
    contrast: str
    term: str
    n: int
    estimate: float
    ci_low: float | None
    ci_high: float | None
    t: float | None
    df: float | None
    p_uncorrected: float | None
    p: float | None


class TimecourseFields(SummaryFields, ExclusionFields):
    n: int
    clusters: list[ClusterFields]
    growth_curves: list[GrowthTermFields]
    methods: str


class StudyTimecourseResult(ReportFiles, TimecourseFields):
    pass


def build_timecourse_results(
    data: TimecourseData, *, chance: float | None, degree: int, permutations: int, seed: int
) -> StudyResults[TimecourseFields]:
    participant_table = data.participant_table
    data, edges_s = _trim_empty_bins(data)
    groups = _get_groups(data)
    is_slope = groups is not None and pd.api.types.is_numeric_dtype(groups)
    degree = min(degree, len(edges_s) - 2)
    basis = build_polynomial_basis(len(edges_s) - 1, degree)
    tests = run_tests(
        build_contrasts(data.curves, groups, chance), edges_s, basis, permutations=permutations, seed=seed
    )
    tables, notes = (
        replace(participant_table, design=None) if is_slope else participant_table
    ).build_summary_tables()
    notes = ["The groups differ in age, which these tests do not allow for."] * len(notes)
    if len(edges_s) < len(data.rules.edges_s):
        notes.append(f"Only the bins from {edges_s[0]:g} to {edges_s[-1]:g} s have data and are analysed.")
    if data.options.within and len(data.curves) == 1:
        notes.append(
            f"'{data.options.within}' has data in only one condition, so conditions are not compared."
        )
    if groups is not None and groups.nunique() == 1:
        notes.append(f"Only the group {groups.iloc[0]} has data, so groups are not compared.")
    if groups is None:
        groups = pd.Series(ALL_LEVEL, next(iter(data.curves.values())).index)
    elif is_slope:  # only the plot and the descriptive tables split it
        median = groups.median()
        groups = groups.gt(median).map(
            {False: f"{groups.name} ≤ {median:g}", True: f"{groups.name} > {median:g}"}
        )
    tables |= _build_curve_tables(data, groups, edges_s, basis)
    tables |= {
        "trials": data.trials,
        "bin_tests": tests.bins,
        "clusters": tests.clusters,
        "growth_curves": tests.growth_curves,
    }
    fields = {
        "summary": _summarise(data, tests),
        "warnings": participant_table.collect_warnings([*notes, *tests.notes]),
        **participant_table.build_exclusion_fields(),
        "n": len(participant_table.included),
        "clusters": tests.clusters.to_dict("records"),
        "growth_curves": tests.growth_curves.to_dict("records"),
        "methods": format_methods(
            data, tests, chance=chance, degree=degree, permutations=permutations, seed=seed, is_slope=is_slope
        ),
    }
    return StudyResults(convert_to_json_types(fields), tables, participant_table.sources)


def _trim_empty_bins(data: TimecourseData) -> tuple[TimecourseData, np.ndarray]:
    """Drop the empty bins at both ends, into which growth curves would extrapolate. Return the edges too."""
    first, last = np.flatnonzero(pd.concat(data.curves.values()).count())[[0, -1]]
    curves = {
        condition: table.iloc[:, first : last + 1].set_axis(range(last + 1 - first), axis="columns")
        for condition, table in data.curves.items()
    }
    return replace(data, curves=curves), data.rules.edges_s[first : last + 2]


def _get_groups(data: TimecourseData) -> pd.Series | None:
    """Return each participant's group, as numbers if the column is numeric with over `MAX_LEVELS` values."""
    if (design := data.participant_table.design) is None:
        return None
    groups = data.participant_table.get_participants()[design.group].sort_index()
    if groups.nunique() <= MAX_LEVELS:
        return groups.astype(str)
    numbers = pd.to_numeric(groups.astype(str).str.replace(",", "."), errors="coerce")
    if numbers.isna().any():
        raise InputError(
            f"`group` needs at most {MAX_LEVELS} levels, or numbers, but '{design.group}' has "
            f"{groups.nunique()}."
        )
    return numbers


def _build_curve_tables(
    data: TimecourseData, groups: pd.Series, edges_s: np.ndarray, basis: np.ndarray
) -> dict[str, pd.DataFrame]:
    values, means, coefficients = [], [], []
    for condition, all_curves in data.curves.items():
        for group, curves in all_curves.dropna(how="all").groupby(groups):
            keys = {"group": group, "condition": condition}
            samples = (
                curves.set_axis(edges_s[:-1], axis="columns").rename_axis(columns="start_s").stack().dropna()
            )
            values.append(samples.rename("value").reset_index().assign(**keys))
            fitted = pd.DataFrame(
                fit_growth_curves(curves.to_numpy(), basis), curves.index, TERM_NAMES[: basis.shape[1]]
            ).dropna()
            coefficients.append(fitted.reset_index().assign(**keys))
            mean, margin = curves.mean(), special.stdtrit(curves.count() - 1, 0.975) * curves.sem()
            columns = {"start_s": edges_s[:-1], "end_s": edges_s[1:], "n": curves.count(), "mean": mean}
            columns |= {
                "ci_low": mean - margin,
                "ci_high": mean + margin,
                "growth_curve": basis @ fitted.mean().to_numpy(),
            }
            means.append(pd.DataFrame(keys | columns))
    tables = {"values": values, "means": means, "polynomials": coefficients}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}


def _summarise(data: TimecourseData, tests: TimecourseTests) -> list[str]:
    lines = [f"Time course of {data.options.value} in {len(data.participant_table.included)} participants."]
    significant = tests.clusters[tests.clusters["p"] < ALPHA]
    for contrast in tests.bins["contrast"].unique():
        descriptions = [
            f"{row.start_s:g} to {row.end_s:g} s (sum of t {row.sum_statistic:.2f}, p "
            f"{'= ' * (row.p >= 0.001)}{format_p_value(row.p)})"
            for row in significant[significant["contrast"] == contrast].itertuples()
        ]
        lines.append(
            f"{contrast}: "
            f"{'clusters at ' + '; '.join(descriptions) if descriptions else 'no cluster has p < .05'}."
        )
    return lines + ["Nothing was tested."] * tests.bins.empty + [BOUNDS_CAUTION] * (not tests.clusters.empty)
