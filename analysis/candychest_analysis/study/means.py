"""The values for `study compare`, with one row per participant, from recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from candychest_analysis.face.columns import MEASURES
from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.features.conditions import find_available_measures
from candychest_analysis.parallel import map_files
from candychest_analysis.study import input_files
from candychest_analysis.study.comparison import DesignOptions
from candychest_analysis.study.input_files import RecordingMetadata
from candychest_analysis.study.participants import ParticipantTable, build_participant_table
from candychest_analysis.tables.labels import LabelTable
from candychest_analysis.tables.spelling import unify_spelling
from candychest_analysis.timeline import compute_span_mask
from candychest_common.errors import (
    CandyChestError,
    InputError,
    format_list,
    format_suggestion,
    reraise_as_input_error,
)
from candychest_common.normalisation import normalise_name
from candychest_common.options import validate_range
from candychest_common.tables.suffixes import is_table_file
from candychest_recordings.session import open_session


@dataclass
class StudyValues:
    participant_table: ParticipantTable
    values: pd.DataFrame  # indexed by participant; for repeated measures the column levels are named
    repeated: bool
    value_label: str  # the axis label of the values
    method_description: str = ""
    subsets: dict[str, pd.DataFrame] = field(default_factory=dict)


class RecordingMeans(NamedTuple):
    metadata: RecordingMetadata
    overall: pd.Series
    by_scene: dict[str, pd.Series]


def compute_recording_means(
    path: Path, *, columns: Sequence[str], action_units: bool, by_scene: bool
) -> RecordingMeans:
    """Return the mean of each measure over the frames with a face, overall and optionally per scene."""
    if columns:
        recording = input_files.load_recording(path, columns)
        names = find_available_measures(recording.faces, columns)
    else:
        recording, names = input_files.load_intensities(path, action_units=action_units)
    faces, scene_means = recording.faces, {}
    if by_scene and recording.timeline:
        times_s = faces["time_s"].to_numpy()
        for name in dict.fromkeys(scene.name for scene in recording.timeline.scenes):
            spans = [
                (scene.start_s, scene.end_s) for scene in recording.timeline.scenes if scene.name == name
            ]
            scene_means[name] = faces.loc[compute_span_mask(times_s, spans), names].mean()
    elif by_scene and not recording.metadata.get("excluded"):
        scene_table = (
            input_files.load_recording(path, [*names, "scene"]).faces if is_table_file(path) else faces
        )
        if "scene" not in scene_table:
            raise InputError(f"{path} has no column 'scene', so it cannot be split by scene.")
        scene_means = dict(
            scene_table.groupby(unify_spelling(scene_table["scene"]), sort=False)[names].mean().iterrows()
        )
    return RecordingMeans(recording.metadata, faces[names].mean().astype(float), scene_means)


def build_values_from_recordings(
    paths: Sequence[Path],
    labels: LabelTable,
    design: DesignOptions,
    *,
    features: Sequence[str],
    action_units: bool,
    excluded_levels: Sequence[str],
    split_by: str | None,
    min_face_fraction: float,
    workers: int | None,
) -> StudyValues:
    """Build the mean emotions or action units, or the means of the face-table columns in `features`."""
    if split_by and normalise_name(split_by) != "scene":
        raise InputError(f"Recordings can be split only with `by='scene'`, not by '{split_by}'.")
    for name in features:
        if name not in MEASURES:
            reason = (
                "requires sessions, and cannot be mixed with face columns"
                if name in FEATURES
                else "is not known"
            )
            raise InputError(
                f"The feature '{name}' {reason}; "
                f"{format_suggestion(name, [*MEASURES, *(() if name in FEATURES else FEATURES)])}"
            )
    task = partial(
        compute_recording_means, columns=features, action_units=action_units, by_scene=bool(split_by)
    )
    results = map_files(task, paths, "Reading faces", workers=input_files.select_worker_count(paths, workers))
    participant_table = build_participant_table(
        input_files.build_participant_entries(paths, results), labels, design
    )
    if (
        participant_table.rows["excluded"].eq(input_files.NO_VIDEO_REASON).any()
        and participant_table.included.empty
    ):
        raise InputError(
            "These sessions have no video, so no emotions; `features='all'` compares gaze and play."
        )
    means = {row: result for row, result in enumerate(results) if isinstance(result, RecordingMeans)}
    values = build_participant_means(
        participant_table,
        {row: result.overall for row, result in means.items()},
        min_face_fraction,
        common_only=not features,
    )
    if missing := [name for name in features if name not in values]:
        participant_table.notes.append(f"No recording has {format_list(missing)}.")
    values = drop_levels(values, excluded_levels)
    subsets = {}
    for scene in dict.fromkeys(scene for row in participant_table.included for scene in means[row].by_scene):
        table = pd.DataFrame.from_dict(
            {row: result.by_scene[scene] for row, result in means.items() if scene in result.by_scene},
            orient="index",
        )
        subsets[scene] = participant_table.index_by_participant(table).reindex(columns=values.columns)
    method_description = (
        "Each measure was averaged over a recording's frames with a face; failed frames counted as missing. "
        f"Recordings with a face in under {min_face_fraction:.0%} of frames were excluded."
    )
    return StudyValues(
        participant_table,
        values,
        not features,
        "mean" if features else "mean intensity",
        method_description,
        subsets,
    )


def build_participant_means(
    participant_table: ParticipantTable,
    means: Mapping[int, pd.Series],
    min_face_fraction: float,
    *,
    common_only: bool = True,
) -> pd.DataFrame:
    """Return one row of `means` per participant, after excluding recordings below `min_face_fraction`.

    With `common_only`, keep only the measures that every participant has.
    """
    exclude_low_face_coverage(participant_table, min_face_fraction)
    table = pd.DataFrame([row.to_dict() for row in means.values()], index=list(means), dtype=float).reindex(
        participant_table.rows.index
    )
    table = table[[name for name in MEASURES if name in table]]
    if common_only:
        is_common = (
            table.loc[participant_table.included].count()
            >= table.loc[participant_table.included].count().max() / 2
        )
        table = table.loc[:, is_common]
    participant_table.exclude(table.isna().all(axis="columns"), "it has none of the measures")
    participant_table.exclude_duplicate_recordings()
    participant_table.validate_not_empty()
    table = participant_table.index_by_participant(table)
    if common_only and len(incomplete_columns := table.columns[table.isna().any()]):
        incomplete_participants = table.index[table.isna().any(axis="columns")]
        participant_table.notes.append(
            f"Not analysed, being absent from {format_list(incomplete_participants)}: "
            f"{format_list(incomplete_columns)}."
        )
        table = table.drop(columns=incomplete_columns)
        if table.empty:
            raise InputError(f"The recordings have no measure in common. {participant_table.notes[-1]}")
    return table.rename_axis(columns="action_unit" if table.columns[0].startswith("au") else "emotion")


def exclude_low_face_coverage(participant_table: ParticipantTable, min_face_fraction: float) -> None:
    validate_range("least_found", min_face_fraction, 0, 1)
    if "face_found_share" in participant_table.attributes:
        participant_table.exclude(
            participant_table.attributes["face_found_share"] < min_face_fraction,
            f"a face in under {min_face_fraction:.0%} of frames",
        )


def build_values_from_features(
    paths: Sequence[Path],
    labels: LabelTable,
    design: DesignOptions,
    *,
    features: Sequence[str],
    workers: int | None,
) -> StudyValues:
    """Build the values of the catalogue's `features` for the sessions at `paths`."""
    from candychest_analysis.features.cohort import compute_feature_table

    # Read first, so that the sources predate the features, and an amendment in between is detected.
    session_metadata = list(map(_read_session_metadata, paths))
    table = compute_feature_table(paths, workers=workers)
    table = table.set_axis([Path(path).resolve() for path in table["session"]])
    table = table.reindex([path.resolve() for path in paths]).reset_index(drop=True)  # adds excluded sessions
    entries: list[RecordingMetadata] = []
    for path, metadata, row in zip(paths, session_metadata, table.itertuples(), strict=True):
        if pd.notna(row.error):
            metadata = {"error": row.error, "sources": metadata["sources"]}
        entries.append(
            {"recording": str(path), "models": row.face_model, "gaze_source": row.gaze_source, **metadata}
        )
    participant_table = build_participant_table(entries, labels, design)
    values = table[list(features)]
    participant_table.exclude(
        values.index[values.isna().all(axis="columns")], "too little data for any of the features"
    )
    participant_table.exclude_duplicate_recordings()
    return StudyValues(
        participant_table,
        participant_table.index_by_participant(values),
        repeated=False,
        value_label=features[0] if len(features) == 1 else "value",
    )


def _read_session_metadata(path: Path) -> RecordingMetadata:
    try:
        with reraise_as_input_error(path), open_session(path) as session:
            metadata = input_files.build_session_metadata(session, needs_video=False)
            return {**metadata, "frames": len(session.draw_lists.flip_times_s)}
    except (CandyChestError, OSError) as error:
        return {"error": str(error), "sources": [input_files.create_error_source(path)]}


def drop_levels(values: pd.DataFrame, levels: Sequence[str]) -> pd.DataFrame:
    """Return `values` without the columns whose first factor is at one of `levels`."""
    names = values.columns.get_level_values(0)
    for level in levels:
        if normalise_name(level) not in map(normalise_name, names):
            raise InputError(
                f"`without` names the unknown level '{level}'; {format_suggestion(level, names.unique())}"
            )
    remaining = values.loc[:, ~names.map(normalise_name).isin([normalise_name(level) for level in levels])]
    if remaining.columns.empty:
        raise InputError(f"`without` excludes every level ({format_list(levels)}); keep at least one.")
    return remaining
