"""`study reliability`: agreement of each feature between visits and between split halves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.features.split_halves import BLOCK_DURATION_S, is_splittable
from candychest_analysis.statistics.agreement import (
    ABSOLUTE_AGREEMENT_FORM,
    compute_intraclass_correlations,
    compute_measurement_errors,
)
from candychest_analysis.statistics.metrics import Z_95
from candychest_analysis.study.model_result_types import (
    HalfReliability,
    ReliabilityFields,
    VisitReliability,
)
from candychest_analysis.study.result_text import (
    describe_omissions,
    format_column_with_ci,
    format_significant,
    format_software_versions,
)
from candychest_analysis.study.results import StudyResults
from candychest_analysis.study.rows import ALL_PARTICIPANTS, StudyRows, find_optional_column
from candychest_analysis.study.session_rows import HALF_COLUMN, WHOLE_SESSION, select_study_features
from candychest_analysis.study.visits import parse_visit_column
from candychest_common.errors import InputError, format_list
from candychest_common.serialisation import convert_to_json_types

MIN_PARTICIPANTS = 5
MIN_GOOD_RELIABILITY = 0.75  # Koo and Li (2016), doi:10.1016/j.jcm.2016.02.012
MAX_SUMMARISED_FEATURES = 5
HALF_LABELS = ["odd", "even"]


@dataclass(frozen=True)
class ReliabilityStudy:
    """In `visit_values` and `half_values`, the rows are participants, and the columns feature × occasion."""

    rows: StudyRows
    visit_values: pd.DataFrame
    half_values: pd.DataFrame
    visits: pd.DataFrame
    halves: pd.DataFrame
    notes: list[str]


def run_reliability_study(
    rows: StudyRows, *, features: str | Sequence[str] | None, visit: str | None
) -> ReliabilityStudy:
    visits = pd.Series("1", rows.table.index, name="visit")
    if visit or find_optional_column(rows.table, "visit"):
        visits = rows.get_column(visit or "visit", parameter="visit")
    rows.keep_rows(visits.notna(), f"no value for '{visits.name}'")
    visits, participants = parse_visit_column(visits.dropna()), rows.participants
    values = select_study_features(rows, features, reserved=[str(visits.name)])
    is_first_visit = visits.cat.codes == visits.cat.codes.groupby(participants).transform("min")
    if rows.is_from_sessions:
        is_whole = rows.table[HALF_COLUMN] == WHOLE_SESSION
        halves = rows.table[HALF_COLUMN][is_first_visit & ~is_whole] - 1
    else:
        is_whole = pd.Series(data=True, index=values.index)
        halves = participants[is_first_visit].groupby(participants).cumcount() % 2
    half_labels = pd.Series(pd.Categorical.from_codes(halves.astype(int), HALF_LABELS), halves.index)
    unsplittable = [
        name
        for name in values
        if rows.is_from_sessions and name in FEATURES and not is_splittable(FEATURES[name])
    ]
    half_values = _pivot_means(values.drop(columns=unsplittable), participants, half_labels)
    visit_values, notes = _select_visits(_pivot_means(values, participants, visits[is_whole]))
    if visit_values.empty and half_values.empty and not rows.is_from_sessions:
        raise InputError(
            "Reliability needs a second visit or several trials of each participant, but the table has one "
            "row each. Name the column of visits with `visit`, or pass the sessions to split them in halves."
        )
    if half_values.empty and not visit_values.empty:
        has_visits = visit_values.notna().T.groupby("occasion").any().all()
        rows.keep_rows(participants.map(has_visits).eq(other=True), "lacks one of the visits")
    samples = {ALL_PARTICIPANTS: participants.unique()}
    if len(groups := rows.split_by_group()) > 1:
        samples |= {group: participants[index].unique() for group, index in groups.items()}
    visit_table = _build_table(visit_values, samples, between_halves=False)
    half_table = _build_table(half_values, samples, between_halves=True)
    if visit_values.empty:
        notes.append("No participant has two visits, so there is no test–retest reliability.")
    if unsplittable:
        notes.append(
            f"Single events and measures of the whole session have no halves: {format_list(unsplittable)}."
        )
    elif half_values.empty:
        notes.append("Split halves need sessions, or a table with a row for each trial.")
    for name, table in (("between visits", visit_table), ("between halves", half_table)):
        notes += describe_omissions(table, f"No ICC {name} (" + table["group"].astype("str") + ")")
    if visit_table["icc"].isna().all() and half_table["icc"].isna().all():
        raise InputError(" ".join(["No reliability can be computed.", *notes]))
    visit_table, half_table = (
        table.dropna(subset="icc").drop(columns="reason") for table in (visit_table, half_table)
    )
    return ReliabilityStudy(rows, visit_values, half_values, visit_table, half_table, notes)


def build_reliability_results(study: ReliabilityStudy) -> StudyResults[ReliabilityFields]:
    participant_table = study.rows.participant_table
    tables, _ = participant_table.build_summary_tables()
    occasions = {"visits": study.visit_values, "halves": study.half_values}
    values = {
        name: table.stack("occasion").dropna(how="all")
        for name, table in occasions.items()
        if not table.empty
    }
    tables["values"] = pd.concat(values, names=["comparison"]).copy().reset_index(allow_duplicates=True)
    tables |= {"visits": study.visits, "halves": study.halves}
    fields: ReliabilityFields = {
        "summary": [
            *_summarise_table(study.visits, "Between visits", "icc", ABSOLUTE_AGREEMENT_FORM),
            *_summarise_table(study.halves, "Between halves", "spearman_brown", "Spearman–Brown reliability"),
        ],
        "warnings": participant_table.collect_warnings(study.notes),
        "n": study.rows.participants.nunique(),
        "visits": convert_to_json_types(study.visits.to_dict("records")),
        "halves": convert_to_json_types(study.halves.to_dict("records")),
        "methods": _format_methods(study),
        **participant_table.build_exclusion_fields(),
    }
    return StudyResults(fields, tables, participant_table.sources)


def _pivot_means(values: pd.DataFrame, participants: pd.Series, occasions: pd.Series) -> pd.DataFrame:
    """Return participants × (feature, occasion), or an empty table if no participant has two occasions."""
    if values.empty or not occasions.groupby(participants[occasions.index]).nunique().gt(1).any():
        return pd.DataFrame()
    keys = [participants[occasions.index], occasions.rename("occasion")]
    return (
        values.loc[occasions.index]
        .groupby(keys)
        .mean()
        .unstack("occasion")
        .sort_index(axis="columns", level="occasion", sort_remaining=False)
    )


def _select_visits(values: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Keep the first two visits, and the following ones that all participants with those two attended."""
    if values.empty:
        return values, []
    attended = values.notna().T.groupby("occasion").any().T
    has_both = attended.iloc[:, :2].all(axis="columns")
    visit_count = max(2, int(attended[has_both].all().cummin().sum()))
    notes = []
    if not has_both.all():
        notes.append(
            f"Not in the comparison of visits, for lack of visit {' or '.join(attended.columns[:2])}: "
            f"{format_list(attended.index[~has_both])}."
        )
    if len(later_visits := attended.columns[visit_count:]):
        notes.append(f"Visits that only some attended are not compared: {format_list(later_visits)}.")
    return values.loc[:, ~values.columns.get_level_values("occasion").isin(later_visits)], notes


def _build_table(
    values: pd.DataFrame, samples: dict[str, np.ndarray], *, between_halves: bool
) -> pd.DataFrame:
    results = []
    masks = {group: values.index.isin(members) for group, members in samples.items()}
    for feature in values.columns.unique(0):
        ratings = values[feature].to_numpy(float)
        is_complete = ~np.isnan(ratings).any(axis=1)
        results += [
            {"feature": feature, "group": group}
            | _compute_reliability(ratings[is_member & is_complete], between_halves=between_halves)
            for group, is_member in masks.items()
        ]
    columns = (HalfReliability if between_halves else VisitReliability).__annotations__
    return pd.DataFrame(results, columns=[*columns, "reason"])


def _compute_reliability(ratings: np.ndarray, *, between_halves: bool) -> dict[str, float | str]:
    if len(ratings) < MIN_PARTICIPANTS:
        return {"n": len(ratings), "reason": f"fewer than {MIN_PARTICIPANTS} participants have every value"}
    if np.ptp(ratings.mean(axis=1)) <= 1e-12 * np.abs(ratings).max():
        return {"n": len(ratings), "reason": "the participants do not differ"}
    forms = compute_intraclass_correlations(ratings)
    agreement_error, consistency_error = compute_measurement_errors(ratings)
    result = {"n": len(ratings), "mean": ratings.mean(), **forms.loc[ABSOLUTE_AGREEMENT_FORM]}
    if between_halves:
        coefficients = forms.loc["ICC(3,k)"].rename(lambda name: name.replace("icc", "spearman_brown"))
        return {**result, **coefficients, "sem": consistency_error / np.sqrt(2)}
    return result | {
        "icc_consistency": forms.loc["ICC(3,1)", "icc"],
        "mean_change": (ratings[:, -1] - ratings[:, 0]).mean(),
        "sem": agreement_error,
        "minimal_detectable_change": Z_95 * np.sqrt(2) * agreement_error,
    }


def _summarise_table(table: pd.DataFrame, title: str, column: str, label: str) -> list[str]:
    table = table[table["group"] == ALL_PARTICIPANTS]
    if len(table) > MAX_SUMMARISED_FEATURES:
        return [
            f"{title}, the median {label} of {len(table)} features is "
            f"{format_significant(table[column].median())}; "
            f"{(table[column] >= MIN_GOOD_RELIABILITY).sum()} reach {MIN_GOOD_RELIABILITY}."
        ]
    return [
        f"{title}, {row.feature} (n = {row.n}): {label} = {interval}, SEM = {format_significant(row.sem)}."
        for row, interval in zip(table.itertuples(), format_column_with_ci(table, column), strict=True)
    ]


def _format_methods(study: ReliabilityStudy) -> str:
    participant_table = study.rows.participant_table
    sentences = [participant_table.selection_description]
    if len(study.visits):
        if not study.rows.is_from_sessions and not study.half_values.empty:
            sentences.append("The rows of one participant's visit were averaged.")
        sentences.append(
            f"Test–retest reliability over visits "
            f"{format_list(study.visit_values.columns.unique('occasion'))} "
            f"(up to {study.visits['n'].max()} participants) was the two-way random-effects, "
            "absolute-agreement, single-measure intraclass correlation, ICC(2,1) of Shrout and Fleiss. The "
            "standard error of measurement (SEM) was the root of the summed visit and error variances, and "
            "the minimal detectable change 1.96 × √2 × SEM."
        )
    if len(study.halves):
        blocks = (
            f"blocks (a trial with its repeats, or about {BLOCK_DURATION_S:g} s of a scene without trials)"
            if study.rows.is_from_sessions
            else "rows, in the table's order,"
        )
        sentences.append(
            f"For split-half reliability (up to {study.halves['n'].max()} participants), each feature was "
            f"computed on the odd and the even {blocks} of each participant's earliest visit. The halves' "
            "consistency, ICC(3,1), was stepped up to the full length by the Spearman–Brown formula, and the "
            "standard error of measurement was that of the mean of both halves."
        )
    has_groups = pd.concat([study.visits["group"], study.halves["group"]]).nunique() > 1
    sentences += [
        "Each feature used the participants who had all of its values"
        + ", pooled and within each group" * has_groups
        + ". The 95% intervals came from the F distribution.",
        format_software_versions(participant_table.model_names),
    ]
    return " ".join(filter(None, sentences))
