"""The emotion, person and groups of each image, from a table or from one directory per emotion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from candychest_analysis.face.columns import EMOTION_ALIASES, EMOTIONS
from candychest_analysis.face.yuv_image import IMAGE_SUFFIXES
from candychest_analysis.tables.columns import find_age_column, find_matching_column, is_in_months, is_true
from candychest_analysis.tables.spelling import unify_spelling
from candychest_analysis.training.splits import TEST, TRAIN, VALIDATION, validate_disjoint_splits
from candychest_common.errors import InputError, format_list, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_common.tables.reader import (
    find_column,
    parse_float_column,
    read_table,
)
from candychest_common.tables.suffixes import TABLE_SUFFIXES
from candychest_recordings.discovery import find_files

# Without ".txt", because image sets often include a README.txt or LICENSE.txt.
LABEL_TABLE_SUFFIXES = TABLE_SUFFIXES - {".txt"}
COLUMN_ALIASES = {
    "file": ("file", "filename", "file_name", "path", "picture", "image"),
    "emotion": ("emotion", "label", "expression"),
    "person": ("person", "participant", "subject", "person_id", "participant_id", "subject_id", "child_id"),
    "split": ("split",),
}
EMOTIONS_BY_NAME = {emotion: emotion for emotion in EMOTIONS} | EMOTION_ALIASES
SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "val", "valid"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
PREDICTION_COLUMNS = ("predicted", "right", *EMOTIONS)  # of predictions.csv, which is valid input
AGE_BANDS = {0: "0–2", 3: "3–4", 5: "5–6", 7: "7–12", 13: "13–17", 18: "18–29", 30: "30–44", 45: "45+"}
ADULT_AGE_YEARS = 18
MAX_GROUPS = 20


@dataclass(frozen=True)
class ImageLabels:
    images: pd.DataFrame  # file, emotion, person, split (may be empty), then the user's other columns
    warnings: list[str]


def read_image_labels(source: str | Path, groups: Sequence[str] = ()) -> ImageLabels:
    source = Path(source)
    images, warnings = (
        _read_labels_from_directory(source) if source.is_dir() else (_read_labels_from_table(source), [])
    )
    is_anonymous = images["person"].isna()
    if is_anonymous.any():
        warnings.append(
            f"{is_anonymous.sum()} of {len(images)} images name no person, so each counts as a different "
            "person. If people repeat, the metrics are inflated: add a 'person' column, or one directory per "
            "person."
        )
    images["person"] = images["person"].astype("str").where(~is_anonymous, images["file"])
    validate_disjoint_splits(images)
    build_group_columns(images, groups)  # validates `groups` before the images are read
    return ImageLabels(images.reset_index(drop=True), warnings)


def drop_training_refusals(labels: ImageLabels) -> ImageLabels:
    """Return `labels` without each person who has a row whose `consent_training` is filled but not true."""
    images = labels.images
    if not (column := find_matching_column(images, ["consent_training"])):
        return labels
    answers = images[column].dropna()
    refusing_people = images["person"][answers.index[~answers.map(is_true).astype(bool)]].unique()
    images = images[~images["person"].isin(refusing_people)].reset_index(drop=True)
    if images.empty:
        raise InputError(f"No person may be trained on: '{column}' must be yes, true, 1 or empty.")
    warning = f"{len(refusing_people)} people are left out, because their '{column}' is not yes."
    return ImageLabels(images, [*labels.warnings, warning]) if len(refusing_people) else labels


def build_group_columns(images: pd.DataFrame, requested: Sequence[str] = ()) -> pd.DataFrame:
    """Return the `requested` columns, or else all with at most `MAX_GROUPS` levels. Ages are binned."""
    candidates = images.drop(columns=[*COLUMN_ALIASES, *PREDICTION_COLUMNS], errors="ignore")
    columns = [find_column(candidates, name) for name in requested] or candidates.columns
    groups = pd.DataFrame(index=images.index)
    for column in columns:
        cells = images[column]
        # Ages entered as bands, such as "3-4", are not binned again.
        if (
            find_age_column(images[[column]])
            and 2 * pd.to_numeric(cells, errors="coerce").count() > cells.count()
        ):
            bands = [f"{band} years" for band in AGE_BANDS.values()]
            cells = pd.cut(_parse_age_years(images, column), [*AGE_BANDS, np.inf], right=False, labels=bands)
        elif pd.api.types.is_numeric_dtype(cells):
            cells = cells.astype("category").cat.rename_categories("{:.12g}".format)
        else:
            cells = unify_spelling(cells)
        if requested or 0 < cells.nunique() <= MAX_GROUPS:
            groups[column] = cells
    return groups


def match_age_group(images: pd.DataFrame, age_group: str) -> pd.Series:
    """Return the mask of images of `age_group`, "children" or "adults", by their age group or age."""
    if column := find_matching_column(images, ["age_group"]):
        aliases = {"child": "children", "children": "children", "adult": "adults", "adults": "adults"}
        return _resolve_aliases(images[column], aliases, "The table's age_group") == age_group
    if column := find_age_column(images):
        years = _parse_age_years(images, column)
        return years >= ADULT_AGE_YEARS if age_group == "adults" else years < ADULT_AGE_YEARS
    raise InputError(
        f"`train_on='{age_group}'` requires a table with a column 'age', 'age_months' or 'age_group'."
    )


def _parse_age_years(images: pd.DataFrame, column: str) -> pd.Series:
    return parse_float_column(images, column) / (12 if is_in_months(column) else 1)


def _read_labels_from_table(path: Path) -> pd.DataFrame:
    table = read_table(path, text_columns=[name for names in COLUMN_ALIASES.values() for name in names])
    for column, names in COLUMN_ALIASES.items():
        if alias := next((name for name in names if name in table), None):
            table = table.rename(columns={alias: column})
        elif column in ("person", "split"):
            table[column] = None
    for column in ("file", "emotion"):
        if len(empty_rows := table.index[table[find_column(table, column)].isna()]):
            raise InputError(f"{path}, line {empty_rows[0]}: the {column} is missing.")
    table["emotion"] = _resolve_aliases(table["emotion"], EMOTIONS_BY_NAME, f"{path}: the emotion")
    table["split"] = _resolve_aliases(table["split"], SPLIT_ALIASES, f"{path}: the split")
    table["person"] = unify_spelling(table["person"])
    directory = path.resolve().parent
    table["file"] = [str(directory / name.replace("\\", "/")) for name in table["file"]]
    return table[[*COLUMN_ALIASES, *table.columns.difference(COLUMN_ALIASES, sort=False)]]


def _read_labels_from_directory(directory: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return the labels from [split/]emotion/[person/] paths, or else from the directory's only table."""
    directory = directory.resolve()
    rows, unlabelled = [], set()
    for file in find_files(directory, IMAGE_SUFFIXES):
        parents = list(file.relative_to(directory).parent.parts)
        if "__MACOSX" in parents:  # resource forks from a ZIP archive
            continue
        split = SPLIT_ALIASES.get(normalise_name(parents[0])) if parents else None
        if split:
            del parents[0]
        if parents and (emotion := EMOTIONS_BY_NAME.get(normalise_name(parents[0]))):
            rows.append((str(file), emotion, parents[1] if parents[1:] else None, split))
        else:
            unlabelled.add(parents[0] if parents else file.name)
    tables = [file for file in directory.glob("[!.~]*") if file.suffix.lower() in LABEL_TABLE_SUFFIXES]
    if rows:
        images = pd.DataFrame(rows, columns=list(COLUMN_ALIASES))
        images["person"] = unify_spelling(images["person"])
        unlabelled_warning = (
            "Skipped, because they are not in a directory named after an emotion: "
            f"{format_list(sorted(unlabelled))}."
        )
        table_warnings = [
            f"{table.name} is ignored, because the directories define the labels. Pass its path to use it."
            for table in tables
        ]
        return images, [unlabelled_warning, *table_warnings] if unlabelled else table_warnings
    if len(tables) > 1:
        raise InputError(
            f"{directory} holds several tables ({format_list(sorted(file.name for file in tables))}); "
            "pass the path of one."
        )
    if not tables:
        raise InputError(
            f"{directory} holds no table, and no images in directories named {format_list(EMOTIONS)}."
        )
    return _read_labels_from_table(tables[0]), []


def _resolve_aliases(cells: pd.Series, aliases: Mapping[str, str], description: str) -> pd.Series:
    for cell in cells.dropna().unique():
        if normalise_name(cell) not in aliases:
            raise InputError(
                f"{description} '{cell}' is unknown; "
                f"{format_suggestion(normalise_name(cell), dict.fromkeys(aliases.values()))}"
            )
    return cells.map(lambda cell: aliases[normalise_name(cell)], na_action="ignore")
