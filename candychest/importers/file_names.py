"""The participant and visit of an imported file, from its name and a table of IDs."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from candychest_analysis.tables.columns import find_age_column, find_sex_column, is_in_months, normalise_cell
from candychest_analysis.tables.labels import LabelTable, find_ids_in_filenames, read_label_table
from candychest_common.errors import InputError
from candychest_common.participant_ids import get_id_key
from candychest_recordings.header import Participant

MAX_ID_CHARACTERS = 40
MAX_PATTERN_FIELDS = 5  # a mismatch takes time that is exponential in their number
_FIELD_PATTERNS = {"{participant}": "([^/]+?)", "{visit}": r"(?P<visit>[0-9]{1,9})", "*": "[^/]*"}
_VISIT_PATTERN = re.compile(r"[\W_](?:v|visit|ses|session)[\W_]?([0-9]{1,3})(?![^\W_])", re.IGNORECASE)


def convert_name_to_id(name: str) -> str:
    return "_".join(name.replace(".", " ").split())[:MAX_ID_CHARACTERS]


def remove_suffixes(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix("")


class NameParser:
    def __init__(
        self, name_pattern: str | None, *, labels: str | Path | None, subject: str | None, default_visit: int
    ) -> None:
        self.name_pattern, self._default_visit = name_pattern, default_visit
        self._pattern = _compile_name_pattern(name_pattern or "{participant}")
        self._labels = read_label_table(labels, subject=subject) if labels else None
        self._listed_ids: dict[str, str] = dict(self._labels.ids) if self._labels else {}

    def parse_participant(self, path: Path) -> Participant | None:
        """Return None if `path` does not match `name_pattern`. Raise InputError if it has no valid ID."""
        if not (match := self._pattern.search(remove_suffixes(path.absolute()).as_posix())):
            return None
        visit_index = match.re.groupindex.get("visit")
        name = "_".join(text for index, text in enumerate(match.groups(), 1) if index != visit_index)
        visit = int(match[visit_index]) if visit_index else self._default_visit
        suffix = None if self.name_pattern else _VISIT_PATTERN.search(name)
        # Without a table, text after the visit may tell two children apart. A listed ID may hold "_v2".
        is_listed = get_id_key(name) in self._listed_ids
        if suffix and not is_listed and (self._labels or suffix.end() == len(name)):
            name, visit = name[: suffix.start()].rstrip("_- "), int(suffix[1])
        try:
            if self._labels is None:
                return Participant(convert_name_to_id(name), visit=visit)
            participant_id, key = self._find_listed_id(name)
            return _add_demographics(Participant(participant_id, visit=visit), self._labels, key)
        except InputError as error:
            hint = "list its ID" if self._labels else "give `name_pattern` or `labels`"
            raise InputError(f"{path}: {error} Rename the file, or {hint}.") from None

    def _find_listed_id(self, name: str) -> tuple[str, str]:
        """Return the ID that starts `name`, and its key in the table, which may have lost leading zeros."""
        prefix = find_ids_in_filenames([name], self._listed_ids.values())[0] or ""
        if (key := get_id_key(prefix)) in self._listed_ids:
            return convert_name_to_id(self._listed_ids[key]), key
        if prefix.isdigit() and (key := normalise_cell(prefix)) in self._listed_ids:
            return prefix, key
        raise InputError("No ID in `labels` starts its name.")


def _add_demographics(participant: Participant, labels: LabelTable, key: str) -> Participant:
    """Add the sex, and to a first visit the age in months, where the table has one valid value."""
    rows = labels.rows[labels.keys == key]
    with suppress(InputError, ValueError):
        if column := find_sex_column(rows):
            (sex,) = rows[column].dropna().unique()
            participant = replace(participant, sex=str(sex))
    with suppress(InputError, ValueError, OverflowError):
        if participant.visit == 1 and (column := find_age_column(rows)) and is_in_months(column):
            (age_months,) = rows[column].dropna().unique()
            participant = replace(participant, age_months=int(float(age_months)))
    return participant


def _compile_name_pattern(name_pattern: str) -> re.Pattern[str]:
    """Return an expression for the end of a POSIX path without its suffix."""
    parts = re.split(r"(\{[^{}]*\}|\*)", name_pattern.replace("\\", "/"))
    fields = parts[1::2]
    if (
        "{participant}" not in fields
        or not _FIELD_PATTERNS.keys() >= set(fields)
        or fields.count("{visit}") > 1
        or len(fields) > MAX_PATTERN_FIELDS
    ):
        raise InputError(
            f"`name_pattern` must hold {{participant}}, and may hold {{visit}} and *, {MAX_PATTERN_FIELDS} "
            f"in all, as in '{{participant}}_v{{visit}}', but is '{name_pattern}'."
        )
    parts[-1] = re.sub(
        r"\.(asc|edf|xdf|csv|tsv|txt|xlsx|h5|hdf5)(\.gz)?$", "", parts[-1], flags=re.IGNORECASE
    )
    expression = "".join(_FIELD_PATTERNS.get(part) or re.escape(part) for part in parts)
    return re.compile(f"/{expression}$", re.IGNORECASE)
