"""The participant table of a study: each recording with its participant, group and exclusion reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
from scipy import stats

from candychest_analysis.statistics.post_hoc import compare_group_pairs
from candychest_analysis.study.comparison import ALPHA, DesignOptions, StudyDesign, validate_groups
from candychest_analysis.study.input_files import RecordingMetadata
from candychest_analysis.study.result_types import ExclusionFields
from candychest_analysis.study.sources import StudySource, identify_source
from candychest_analysis.tables.columns import (
    find_age_column,
    find_group_column,
    find_sex_column,
    parse_finite_column,
)
from candychest_analysis.tables.labels import (
    LabelTable,
    find_ids_in_filenames,
    is_consent_column,
    parse_visit_from_filename,
    validate_not_consent,
)
from candychest_analysis.tables.participants import match_participant_ids
from candychest_analysis.tables.spelling import unify_spelling
from candychest_common.errors import InputError, format_list
from candychest_common.markers import RECOGNITION_SCRIPT_NAME
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import describe_near_matches, get_id_key
from candychest_common.serialisation import convert_to_json_types
from candychest_common.tables.reader import find_column
from candychest_common.tables.source import set_table_source
from candychest_recordings.metadata import CONSENT_COLUMNS

NO_GROUP = "no group"
PARTICIPANT_TABLE_NAMES = ("participants", "flow", "characteristics", "sex")
AGE_WARNING = "The groups differ in age; pass `covariate='age'` to allow for that."
MAX_REPORTED_ERRORS = 3  # in warnings; the result's `left_out` lists all
METADATA_COLUMNS = [
    *("recording", "participant", "visit", "simulated", "script", "script_sha256"),
    *("models", "gaze_source", "frames", "excluded", "error"),
    *("session", *CONSENT_COLUMNS),
]
ATTRIBUTE_COLUMNS = ["age_months", "sex", "score", "face_found_share"]


@dataclass
class ParticipantTable:
    """`rows` and `attributes` have one row per entry, in order, and then one per listed ID without data."""

    rows: pd.DataFrame
    attributes: pd.DataFrame  # participant characteristics, including the design's columns
    design: StudyDesign | None
    sources: list[StudySource]
    notes: list[str] = field(default_factory=list)
    selection_description: str = ""  # the methods paragraph's sentences on the rows that were selected

    @property
    def included(self) -> pd.Index:
        return self.rows.index[self.rows["excluded"].isna()]

    @property
    def group_column(self) -> str | None:
        return (self.design and self.design.group) or None

    @property
    def groups(self) -> pd.Series:
        return (
            self.attributes[self.group_column].fillna(NO_GROUP)
            if self.group_column
            else pd.Series(NO_GROUP, self.rows.index)
        )

    @property
    def model_names(self) -> list[str]:
        return list(self.rows["models"].dropna().unique())

    def exclude(self, rows: pd.Index | pd.Series | list[int], reason: str) -> None:
        """Exclude those of `rows`, given as index labels or a mask, that are still included."""
        self.rows.loc[self.rows.loc[rows].index.intersection(self.included), "excluded"] = reason

    def add_selection_notes(self, notes: Sequence[str]) -> None:
        """Add sentences on the selection of rows to the warnings and to the methods paragraph."""
        self.notes += notes
        self.selection_description = " ".join([self.selection_description, *notes]).strip()

    def exclude_duplicate_recordings(self, *, per_visit: bool = False) -> None:
        """Keep one recording per participant: the game first, then the earliest visit, then the longest."""
        scripts = self.rows.loc[self.included, "script"].dropna()
        if scripts.ne(RECOGNITION_SCRIPT_NAME).any():
            self.exclude(
                scripts.index[scripts.eq(RECOGNITION_SCRIPT_NAME)],
                "a test of emotion recognition, not the game",
            )
        ranked = self.rows.loc[self.included].sort_values(
            ["visit", "frames"], ascending=[True, False], kind="stable"
        )
        is_duplicate = ranked.duplicated(["participant", "visit"] if per_visit else "participant")
        self.exclude(ranked.index[is_duplicate], "another recording of this child is used")

    def index_by_participant(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the included rows of `table`, which is indexed like `rows`, indexed by participant ID."""
        participant_ids = self.rows.loc[self.included, "participant"].drop_duplicates()
        return table.reindex(participant_ids.index).set_axis(pd.Index(participant_ids, name="participant"))

    def validate_not_empty(self) -> None:
        if self.included.empty:
            raise InputError(f"No participant is left to analyse. {' '.join(self.describe_exclusions())}")

    def get_participants(self) -> pd.DataFrame:
        self.validate_not_empty()
        return self.index_by_participant(self.attributes)

    def validate_groups(self) -> None:
        """Validate the group sizes. The error lists the exclusions, the usual cause of a small group."""
        assert self.design
        participants = self.get_participants()
        try:
            validate_groups(participants, self.design)
        except InputError as error:
            raise InputError(" ".join([str(error), *self.describe_exclusions()])) from None

    def describe_exclusions(self) -> list[str]:
        """Return one message per exclusion reason, which names its recordings, and the first errors."""
        names = self.rows["recording"].map(lambda path: Path(path).name, na_action="ignore")
        names = names.astype(object).fillna(self.rows["participant"])
        errors = self.rows["error"].dropna()
        return [
            f"Left out ({reason}): {format_list(excluded_names)}."
            for reason, excluded_names in names.groupby(self.rows["excluded"], sort=False)
        ] + list(errors[:MAX_REPORTED_ERRORS])

    def collect_warnings(self, extra_notes: Sequence[str] = ()) -> list[str]:
        """Return the notes, the exclusions, and warnings about simulated or heterogeneous recordings."""
        readable = self.rows[self.rows["error"].isna()]
        notes = [*self.notes, *extra_notes, *self.describe_exclusions()]
        if simulated_count := readable["simulated"].eq(other=True).sum():
            notes.insert(
                0, f"SIMULATED: {simulated_count} of the recordings are of simulated children, not real ones."
            )
        if readable["models"].nunique() > 1:
            notes.append(
                "The faces were analysed with different models, which may differ more than the children do."
            )
        if self.rows.loc[self.included, "gaze_source"].nunique() > 1:
            notes.append("Gaze from an eye tracker and from the webcam is mixed, and their measures differ.")
        if self.rows.loc[self.included, "script_sha256"].nunique() > 1:
            notes.append("The sessions were played with different scripts.")
        return notes

    def build_exclusion_fields(self) -> ExclusionFields:
        excluded = self.rows.loc[
            self.rows["excluded"].notna(), ["participant", "recording", "excluded", "error"]
        ]
        return {
            "simulated": bool(self.rows["simulated"].eq(other=True).any()),
            "left_out": convert_to_json_types(
                excluded.rename(columns={"excluded": "reason"}).to_dict("records")
            ),
        }

    def build_flow_table(self) -> pd.DataFrame:
        """Return the counts per group of recordings entered, excluded for each reason, and analysed."""
        steps = ("Left out: " + self.rows["excluded"].astype("str")).where(
            self.rows["excluded"].notna(), "Analysed"
        )
        counts = pd.crosstab(steps, self.groups).sort_index(ascending=False)
        counts = pd.concat([counts.sum().to_frame("Entered").T, counts])
        counts = counts.drop(columns=NO_GROUP) if not self.group_column else counts
        counts["total"] = [len(steps), *steps.value_counts().sort_index(ascending=False)]
        return counts.rename_axis(index="step", columns=None).reset_index()

    def to_dataframe(self) -> pd.DataFrame:
        """Return the table without empty columns. Sessions add their consent columns, even if empty."""
        metadata = self.rows[["participant", "recording", "visit", "simulated", "frames", "excluded"]]
        consent = self.rows[list(CONSENT_COLUMNS) if self.rows["session"].notna().any() else []]
        attributes = self.attributes.drop(columns=[*metadata.columns, *consent.columns], errors="ignore")
        table = pd.concat([metadata.iloc[:, :2], attributes, metadata.iloc[:, 2:]], axis="columns")
        return table.dropna(axis=1, how="all").join(consent)

    def build_summary_tables(self) -> tuple[dict[str, pd.DataFrame], list[str]]:
        """Return the tables in `PARTICIPANT_TABLE_NAMES`, and a warning if the groups differ in age."""
        tables = {"participants": self.to_dataframe(), "flow": self.build_flow_table()}
        if not self.design or self.groups[self.included].nunique() < 2:
            return tables, []
        tests, tables["sex"] = self._compare_characteristics()
        tables["characteristics"] = tests
        age = find_age_column(self.get_participants().select_dtypes("number").dropna(axis=1, how="all"))
        is_confounded = (
            age
            and age not in self.design.covariates
            and (tests["welch_p"][tests["measure"] == age] < ALPHA).any()
        )
        return tables, [AGE_WARNING] if is_confounded else []

    def _compare_characteristics(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the tests of how well the groups are matched on each numeric attribute and on sex."""
        assert self.design
        participants = self.get_participants()
        groups = participants[self.design.group]
        numeric = participants.select_dtypes("number").dropna(axis="columns", how="all")
        tests = (
            compare_group_pairs(numeric, groups, participants[[]]) if len(numeric.columns) else pd.DataFrame()
        )
        sex = find_sex_column(participants)
        if not sex or sex == self.design.group:
            return tests, pd.DataFrame()
        counts = pd.crosstab(groups, participants[sex])
        if len(counts) < 2:  # the sex is known in at most one group
            return tests, pd.DataFrame()
        test = stats.fisher_exact if counts.shape == (2, 2) else stats.chi2_contingency
        return tests, counts.assign(p=test(counts.to_numpy()).pvalue).reset_index()


def build_participant_table(
    entries: Sequence[RecordingMetadata],
    labels: LabelTable | None,
    options: DesignOptions,
    *,
    descriptive_columns: Sequence[str] | None = None,
) -> ParticipantTable:
    """Join `entries` to `labels`. An entry without a participant is matched by its file name.

    `descriptive_columns` are the label columns to keep in addition to those of the design; by default, all
    numeric ones. The age and sex in `labels` take precedence over a session's.
    """
    metadata = pd.DataFrame(list(entries)).reindex(columns=[*METADATA_COLUMNS, *ATTRIBUTE_COLUMNS])
    metadata = metadata.astype(
        dict.fromkeys(
            ["recording", "participant", "models", "gaze_source", "excluded", "error", "sex"], object
        )
    )
    metadata.loc[metadata["error"].notna(), "excluded"] = "cannot be used"
    stems = metadata["recording"].map(lambda path: Path(path).stem, na_action="ignore")
    names = unify_spelling(metadata["participant"].fillna(stems), normalise=get_id_key)
    metadata["visit"] = metadata["visit"].fillna(
        stems.map(parse_visit_from_filename, na_action="ignore").astype(float)
    )
    if labels is None:
        if options.group not in (None, "none") or options.between or options.covariates:
            raise InputError(
                "`group`, `between` and `covariate` name columns of a table; pass it as `labels`."
            )
        return ParticipantTable(
            metadata[METADATA_COLUMNS].assign(participant=names),
            metadata[ATTRIBUTE_COLUMNS].dropna(axis=1, how="all"),
            None,
            _build_sources(entries, names, own_ids=metadata["participant"].dropna(), listed_ids=pd.Series()),
            describe_near_matches(names),
        )

    ids = labels.ids
    unidentified = stems[metadata["participant"].isna()]
    filename_ids = pd.Series(find_ids_in_filenames(unidentified, ids), unidentified.index, dtype=object)
    entry_ids = metadata["participant"].fillna(filename_ids).dropna()
    has_sessions = metadata["session"].notna().any()
    matches = match_participant_ids(entry_ids, ids, ids_from_table=not has_sessions)
    if not matches.keys:
        message = (
            f"No ID in {labels.path} ({format_list(ids, 3)}) matches one in the data "
            f"({format_list(names, 3)})."
        )
        raise InputError(" ".join([message, *matches.warnings]))
    keys = entry_ids.map(get_id_key).map(matches.keys).reindex(metadata.index)
    keys_without_data = ids.index.difference(keys.dropna(), sort=False)
    keys = pd.Series([*keys, *keys_without_data], dtype=object)
    metadata = metadata.reindex(keys.index).assign(participant=keys.map(ids).astype(object).fillna(names))
    attributes, design = _build_attributes(
        metadata[ATTRIBUTE_COLUMNS], keys, labels, options, descriptive_columns
    )
    sources = _build_sources(
        entries, metadata["participant"], own_ids=entry_ids, listed_ids=keys.map(ids).dropna()
    )
    sources += [
        StudySource(labels.source.with_participant(listed_id), {"participant": listed_id})
        for listed_id in ids[keys_without_data]
    ]
    participant_table = ParticipantTable(
        metadata[METADATA_COLUMNS].copy(), attributes, design, sources, matches.warnings
    )
    participant_table.exclude(keys.isin(keys_without_data), f"listed in {labels.path.name}, but without data")
    participant_table.exclude(~keys.isin(ids.index), f"no matching ID in {labels.path.name}")
    for column in design.columns:
        participant_table.exclude(attributes[column].isna(), f"no value for '{column}'")
    for row_filter in options.filters:
        if row_filter.has_column_in(labels.rows):
            is_selected = keys.isin(labels.keys[row_filter.compute_mask(labels.rows)])
        else:
            recorded = metadata[["visit", "script", *ATTRIBUTE_COLUMNS]].dropna(axis="columns", how="all")
            candidates = recorded.reindex(columns=recorded.columns.union(labels.rows.columns, sort=False))
            is_selected = row_filter.compute_mask(candidates)
        participant_table.exclude(~is_selected, f"does not meet '{row_filter}'")
        participant_table.selection_description += f"Only participants with {row_filter} were analysed. "
    participant_table.selection_description = participant_table.selection_description.strip()
    return participant_table


def _build_sources(
    entries: Sequence[RecordingMetadata],
    participants: pd.Series,
    *,
    own_ids: pd.Series,
    listed_ids: pd.Series,
) -> list[StudySource]:
    """Return the sources of `entries`. Each series is indexed by the position in `entries`."""
    sources = []
    for row, entry in enumerate(entries):
        row_keys = {"participant": participants[row]}
        if "recording" in entry:
            row_keys["recording"] = Path(entry["recording"]).stem
        sources += [
            StudySource(
                identify_source(source, own_id=own_ids.get(row), listed_id=listed_ids.get(row)), row_keys
            )
            for source in entry["sources"]
        ]
    return sources


def _build_attributes(
    from_sessions: pd.DataFrame,
    keys: pd.Series,
    labels: LabelTable,
    options: DesignOptions,
    descriptive_columns: Sequence[str] | None,
) -> tuple[pd.DataFrame, StudyDesign]:
    from_sessions = from_sessions.dropna(axis="columns", how="all")
    from_labels = labels.rows.drop(columns=labels.id_column)
    for find_named_column in (find_age_column, find_sex_column):
        if find_named_column(from_labels) and (column := find_named_column(from_sessions)):
            from_sessions = from_sessions.drop(columns=column)
    from_sessions = from_sessions.drop(
        columns=[name for name in from_sessions if name in map(normalise_name, from_labels.columns)]
    )
    all_columns = pd.DataFrame(columns=[*from_labels.columns, *from_sessions.columns])
    set_table_source(all_columns, labels.path)

    def resolve_column(name: str) -> str:
        find_named_column = {"age": find_age_column, "sex": find_sex_column}.get(normalise_name(name))
        return (find_named_column and find_named_column(all_columns)) or find_column(all_columns, name)

    validate_not_consent("covariate", options.covariates)
    if not options.requires_group and (
        options.group == "none" or not (options.group or find_group_column(from_labels))
    ):
        group = ""
    else:
        group = resolve_column(options.group) if options.group else labels.find_group_column()
    design = StudyDesign(
        group,
        tuple(map(resolve_column, options.between)),
        tuple(map(resolve_column, options.covariates)),
    )
    if len(set(design.columns)) < len(design.columns):
        raise InputError(
            f"A column is used more than once in the model ({format_list(design.columns)}); give it one role."
        )
    attributes = {}
    descriptive_columns = (
        [name for name in from_labels.select_dtypes("number") if not is_consent_column(name)]
        if descriptive_columns is None
        else descriptive_columns
    )
    for column in [*design.columns, *descriptive_columns, *filter(None, [find_sex_column(from_labels)])]:
        if column in from_labels and column not in attributes:
            if column in design.covariates:
                parsed_rows = labels.rows.assign(**{column: parse_finite_column(labels.rows, column)})
                labels = replace(labels, rows=parsed_rows)
            if column in design.columns:
                attributes[column] = keys.map(labels.get_participant_values(column))
            elif (from_labels[column].groupby(labels.keys).nunique() <= 1).all():
                attributes[column] = keys.map(from_labels[column].groupby(labels.keys).first())
    table = pd.concat([pd.DataFrame(attributes, index=keys.index), from_sessions], axis="columns")
    for factor in {design.group, *design.between, find_sex_column(table)} - {None, "", *design.covariates}:
        table[factor] = unify_spelling(table[factor])
    for covariate in design.covariates:
        table[covariate] = parse_finite_column(table, covariate)
    return table, design
