"""The participants that a risk model was fitted on, and the private file that lists them.

The model file may be shared. The private file, `NAME.private.csv`, stays in the lab.
"""

import csv
import hashlib
import io
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from candychest_analysis.tables.columns import is_true, normalise_cell
from candychest_analysis.tables.participants import get_id_spellings, match_participant_ids
from candychest_common.errors import InputError, format_list
from candychest_common.files import read_text
from candychest_common.hashing import compute_file_sha256
from candychest_common.normalisation import normalise_name
from candychest_common.participant_ids import get_id_key, get_near_match_key
from candychest_common.tables.csv_writer import FORMULA_PREFIX_PATTERN
from candychest_common.tables.delimited_text import detect_delimiter
from candychest_common.tables.reader import write_table

PRIVATE_FILE_SUFFIX = ".private.csv"
PRIVATE_FILE_COLUMNS = ["participant", "from_table", "id_hash", "salt", "model_sha256"]
MAX_PRIVATE_FILE_BYTES = 100_000_000


@dataclass(frozen=True)
class Overlap:
    """The result of the training-set check for one participant."""

    is_member: bool = False
    note: str | None = None  # saved, so it names no training ID, which would outlive a withdrawal


UNCHECKED_OVERLAP = Overlap(note="Overlap with the model's training set was not checked.")


@dataclass(frozen=True)
class TrainingSet:
    """The participants' IDs, or only their salted hashes if the model was fitted in format version 1."""

    ids: tuple[str, ...] = ()
    from_table: bool = True  # False if `ids` were read from sessions
    id_hashes: frozenset[str] = frozenset()
    salt: str = ""

    def check_overlap(
        self, ids: Iterable[object], *, from_table: bool
    ) -> tuple[dict[str, Overlap], list[str]]:
        """Return the overlap of each of `ids` by its `get_id_key`, and warnings about inexact matches."""
        spellings = get_id_spellings(ids)
        # The warnings must name no training participant who has nothing to do with `ids`.
        candidate_ids = _select_similar_ids(self.ids, spellings)
        matches = match_participant_ids(
            spellings.values(), candidate_ids, ids_from_table=from_table, other_ids_from_table=self.from_table
        )
        near_match_keys = set(map(get_near_match_key, candidate_ids))
        overlaps = {}
        for key, spelling in spellings.items():
            training_key, note = matches.keys.get(key), None
            if training_key is not None and training_key != key:
                note = f"The ID {spelling} was matched as a number with an ID in the model's training set."
            elif training_key is None and get_near_match_key(spelling) in near_match_keys:
                note = (
                    f"The ID {spelling} is similar to an ID in the model's training set. "
                    "If they are one child, this level is invalid."
                )
            is_member = training_key is not None or self._compute_id_hash(spelling) in self.id_hashes
            overlaps[key] = Overlap(is_member, note)
        return overlaps, matches.warnings

    def check_session_overlap(self, participant_id: object) -> Overlap:
        overlaps, _ = self.check_overlap([participant_id], from_table=False)
        return overlaps[get_id_key(participant_id)]

    def _compute_id_hash(self, participant_id: str) -> str:
        """Return the hash of format version 1, which ignores separators and a number's leading zeros."""
        return hashlib.sha256(f"{self.salt}:{normalise_cell(participant_id)}".encode()).hexdigest()[:24]


def _select_similar_ids(candidate_ids: Iterable[str], ids: Collection[str]) -> list[str]:
    """Return the `candidate_ids` that equal one of `ids`, resemble it, or are the same number."""
    near_match_keys, cell_keys = set(map(get_near_match_key, ids)), set(map(normalise_cell, ids))
    return [
        each
        for each in candidate_ids
        if get_near_match_key(each) in near_match_keys or normalise_cell(each) in cell_keys
    ]


def get_private_file_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.stem}{PRIVATE_FILE_SUFFIX}")


def write_private_file(training_set: TrainingSet, path: Path, *, model_path: Path) -> None:
    """Write a row for each participant, bound by a hash to the content of the file `model_path`."""
    rows = [
        *({"participant": each, "from_table": training_set.from_table} for each in sorted(training_set.ids)),
        *({"id_hash": each, "salt": training_set.salt} for each in sorted(training_set.id_hashes)),
    ]
    table = pd.DataFrame(rows, columns=PRIVATE_FILE_COLUMNS)
    write_table(table.assign(model_sha256=compute_file_sha256(model_path)), path)


def read_private_file(model_path: Path) -> TrainingSet | None:
    """Return the training set of the model in `model_path`, or None if it has no private file."""
    path = get_private_file_path(model_path)
    if not path.exists():
        return None
    try:
        rows = _read_rows(path)
        if not rows:  # every participant was withdrawn
            return None
        if {row["model_sha256"] for row in rows} != {compute_file_sha256(model_path)}:
            raise InputError(f"{path} belongs to another model, or one of the two files was edited.")
    except InputError as error:
        raise InputError(
            f"{error} Restore it, or remove it to give levels without checking for children of the training "
            "set."
        ) from None
    return TrainingSet(
        ids=tuple(row["participant"] for row in rows if row["participant"]),
        from_table=any(is_true(row["from_table"]) for row in rows),
        id_hashes=frozenset(row["id_hash"] for row in rows if row["id_hash"]),
        salt=rows[0]["salt"],
    )


def _read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows verbatim. `read_table` would drop IDs such as NA or Total."""
    content = read_text(path, max_bytes=MAX_PRIVATE_FILE_BYTES)
    delimiter, _ = detect_delimiter(content, path, line_count=1)  # a spreadsheet may have saved it again
    try:
        lines = [list(map(str.strip, line)) for line in csv.reader(io.StringIO(content), delimiter=delimiter)]
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV file ({error}).") from None
    header, *body = [line for line in lines if any(line)] or [[]]
    rows = [dict(zip(map(normalise_name, header), line, strict=False)) for line in body]
    if not all(set(PRIVATE_FILE_COLUMNS) <= set(names) for names in (map(normalise_name, header), *rows)):
        raise InputError(f"{path} does not have the columns {format_list(PRIVATE_FILE_COLUMNS)}.")
    return [
        row | {"participant": re.sub(f"^'(?={FORMULA_PREFIX_PATTERN})", "", row["participant"])}
        for row in rows
    ]
