"""Search of the output records for the files that hold one participant, and their present state."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from candychest_common.hashing import compute_file_sha256
from candychest_common.participant_ids import get_id_key
from candychest_recordings.outputs.record import Content, OutputEntry, OutputSource
from candychest_recordings.outputs.transaction import STAGING_NAME_PATTERN
from candychest_recordings.results_owner import read_results_owner
from candychest_recordings.session_search import DirectoryScan
from candychest_recordings.user_state import get_state_directory

_TEXT_SUFFIXES = (".csv", ".tsv")


class State(Enum):
    UNCHANGED = auto()  # the file has the recorded hash
    EDITED = auto()
    UNHASHED = auto()  # made by version 0.3.1 or earlier, which recorded no hashes
    DELETED = auto()  # the file is gone, but its directory is there
    ABSENT = auto()  # its directory is gone too, as on a drive that is not connected
    UNCONFIRMED = auto()  # it has the ID, but was made from a table that cannot be traced to these sessions


@dataclass(frozen=True)
class OutputMatch:
    path: Path
    state: State
    entry: OutputEntry
    sources: tuple[OutputSource, ...]  # the participant's


class OutputSearch:
    """The recorded outputs of `participant_id`, whose sessions `scan` found under `directory`."""

    def __init__(
        self,
        directory: Path,
        participant_id: str,
        scan: DirectoryScan,
        records: Mapping[Path, Sequence[OutputEntry]],
    ) -> None:
        self._directory, self._participant_id, self._records = directory, participant_id, records
        self._sessions = {files.session_id: files for files in scan.sessions if files.session_id}
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        for path in scan.other_paths:
            self._paths_by_name[path.name].append(path)
        self._entries_by_hash: dict[str | None, list[OutputEntry]] = defaultdict(list)
        # Where the directory that was each entry's origin is now.
        self._moves: dict[str, dict[Path, None]] = defaultdict(dict)
        for record_path, entries in records.items():
            for entry in entries:
                self._entries_by_hash[entry.sha256].append(entry)
                self._moves[entry.origin] |= dict.fromkeys(self._find_origins(record_path, entry))
        self._compute_sha256 = cache(_compute_sha256)
        self._resolve = cache(self._compute_locations)  # thousands of sources may share an input file
        self.sources: dict[OutputEntry, tuple[OutputSource, ...]] = {}
        self._unconfirmed: dict[OutputEntry, tuple[OutputSource, ...]] = {}
        self._select_sources()

    def find_matches(self) -> list[OutputMatch]:
        """Return the state of each output. An entry whose file a later output replaced has no match."""
        matches = [match for entry, sources in self.sources.items() for match in self._locate(entry, sources)]
        matches += [
            replace(match, state=State.UNCONFIRMED)
            for entry, sources in self._unconfirmed.items()
            for match in self._locate(entry, sources)
            if match.state in (State.UNCHANGED, State.EDITED)
        ]
        unchanged = {match.path for match in matches if match.state is State.UNCHANGED}
        return [match for match in matches if match.state is State.UNCHANGED or match.path not in unchanged]

    def is_recorded(self, path: Path) -> bool:
        sha256 = self._compute_sha256(path)
        return sha256 is not None and sha256 in self._entries_by_hash

    def get_entries(self, sha256: str | None) -> list[OutputEntry]:
        return self._entries_by_hash.get(sha256, [])

    def get_other_row_keys(self, entry: OutputEntry) -> set[str | None]:
        """Return the row keys that other participants have in the file of `entry`."""
        return {
            source.row_key
            for other in self._entries_by_hash[entry.sha256]
            if other.path == entry.path
            for source in other.sources
            if source not in self.sources.get(other, ())
        }

    def _find_origins(self, record_path: Path, entry: OutputEntry) -> list[Path]:
        if record_path.parent != get_state_directory():
            return [record_path.parent]
        sessions = (self._sessions.get(source.session_id or "") for source in entry.sources)
        return [path.parent for files in sessions if files for path in files.paths]

    def _select_sources(self) -> None:
        """Fill `sources`. An output made from a file holds the participant if that file does."""
        derived = []
        for record_path, entries in self._records.items():
            is_local = record_path.parent != get_state_directory()
            for entry in entries:
                if sources := tuple(
                    each for each in entry.sources if self._is_own_session(each, is_local=is_local)
                ):
                    self.sources[entry] = sources
                if any(source.input_path for source in entry.sources):
                    derived.append(entry)
        previous_count = -1
        while derived and previous_count != (previous_count := sum(map(len, self.sources.values()))):
            parents: dict[str | Path | None, list[OutputEntry]] = defaultdict(list)
            for entry in self.sources:
                for key in (entry.sha256, *self._get_candidates(entry)):
                    parents[key].append(entry)
            for entry in derived:
                inherited = [each for each in entry.sources if self._is_own_input(entry, each, parents)]
                if sources := tuple(dict.fromkeys([*self.sources.get(entry, ()), *inherited])):
                    self.sources[entry] = sources
        own_files = {(entry.path, entry.sha256) for entry in self.sources}
        for entry in derived:
            untraced = tuple(
                source
                for source in entry.sources
                if source.input_path
                and self._has_id(source)
                and source.input_sha256 not in self._entries_by_hash
            )
            if untraced and (entry.path, entry.sha256) in own_files:  # one output takes one ID for one child
                self.sources[entry] = tuple(dict.fromkeys([*self.sources.get(entry, ()), *untraced]))
            elif untraced:
                self._unconfirmed[entry] = untraced

    def _is_own_session(self, source: OutputSource, *, is_local: bool) -> bool:
        files = self._sessions.get(source.session_id or "")
        if files and files.participant_id:
            return get_id_key(files.participant_id) == get_id_key(self._participant_id)
        # The user's record also serves other studies, whose IDs may be the same.
        return bool(source.session_id) and is_local and self._has_id(source)

    def _is_own_input(
        self, entry: OutputEntry, source: OutputSource, parents: Mapping[str | Path | None, list[OutputEntry]]
    ) -> bool:
        if not source.input_path:
            return False
        input_paths = self._resolve(source.input_path, entry.origin)
        is_recorded = source.input_sha256 is not None and source.input_sha256 in self._entries_by_hash
        for key in [source.input_sha256] if is_recorded else input_paths:
            for parent in parents.get(key, ()):
                if len(parent.sources) == 1 and parent.content is Content.ERASABLE:
                    if is_recorded:
                        return True
                elif entry.content is parent.content is Content.MODEL and not source.participant:
                    return True  # a model that was adapted from one that was fitted on the participant
                elif source.participant and any(
                    get_id_key(each.participant) == get_id_key(source.participant)
                    for each in self.sources[parent]
                ):
                    return True
        if is_recorded or not self._has_id(source):
            return False
        return any(
            path.is_relative_to(self._directory) and path.exists()
            for path in (*input_paths, *self._get_candidates(entry))
        )

    def _has_id(self, source: OutputSource) -> bool:
        return source.participant is not None and get_id_key(source.participant) == get_id_key(
            self._participant_id
        )

    def _get_candidates(self, entry: OutputEntry) -> list[Path]:
        return self._resolve(entry.path, entry.origin)

    def _compute_locations(self, path: str, origin: str) -> list[Path]:
        """Return where `path` may be now: moved with `origin`, or where it was.

        An entry whose origin is not known to have moved may have moved with any other origin.
        """
        moves = {origin: self._moves[origin]} if self._moves.get(origin) else self._moves
        candidates = []
        for old_directory, new_directories in moves.items():
            with suppress(ValueError):  # on Windows, two drives have no relative path
                relative_path = os.path.relpath(path, old_directory)
                candidates += [Path(os.path.normpath(new / relative_path)) for new in new_directories]
        return list(dict.fromkeys([*candidates, Path(path)]))

    def _locate(self, entry: OutputEntry, sources: tuple[OutputSource, ...]) -> list[OutputMatch]:
        candidates = self._get_candidates(entry)
        copies = self._paths_by_name.get(Path(entry.path).name, [])
        if entry.content is Content.ERASABLE and any(
            other not in self.sources and Path(other.path).name == Path(entry.path).name
            for other in self.get_entries(entry.sha256)
        ):
            copies = []  # another child has an identical file
        unchanged = [
            path for path in dict.fromkeys([*candidates, *copies]) if self._is_unchanged(path, entry)
        ]
        states = dict.fromkeys(unchanged, State.UNCHANGED)
        existing = [path for path in candidates if path.exists()]
        if entry.content in (Content.STAGING, Content.RESULTS):
            if not (unchanged or _is_connected(candidates, entry) or self._has_sibling_outputs(entry)):
                states[candidates[0].parent] = State.ABSENT
        elif existing and not set(existing) & set(unchanged):
            state = State.EDITED if entry.sha256 else State.UNHASHED
            states |= {
                path: state
                for path in existing
                if not self.is_recorded(path) and _may_hold(path, entry, sources, self._participant_id)
            }
        elif not unchanged:
            is_connected = _is_connected(candidates, entry)
            states[candidates[0]] = State.DELETED if is_connected else State.ABSENT
        return [OutputMatch(path, state, entry, sources) for path, state in states.items()]

    def _is_unchanged(self, path: Path, entry: OutputEntry) -> bool:
        """Return whether `path` is what `entry` recorded.

        A record may be untrusted, so names do not suffice.
        """
        if entry.content is Content.STAGING:
            return bool(STAGING_NAME_PATTERN.fullmatch(path.name)) and path.is_dir()
        if entry.content is Content.RESULTS:
            owner = read_results_owner(path)
            return owner is not None and owner.session_id in {source.session_id for source in entry.sources}
        return entry.sha256 is not None and self._compute_sha256(path) == entry.sha256

    def _has_sibling_outputs(self, entry: OutputEntry) -> bool:
        directory = Path(entry.path).parent
        return any(other.sha256 and Path(other.path).is_relative_to(directory) for other in self.sources)


def _compute_sha256(path: Path) -> str | None:
    with suppress(OSError):
        return compute_file_sha256(path) if path.is_file() else None
    return None


def _is_connected(candidates: Iterable[Path], entry: OutputEntry) -> bool:
    """Return whether the directory of a missing file is there. An unmounted drive leaves an empty one."""
    is_mounted = not entry.mount_point or os.path.ismount(entry.mount_point)
    return any(path.parent.is_dir() and (is_mounted or path != Path(entry.path)) for path in candidates)


def _may_hold(path: Path, entry: OutputEntry, sources: Iterable[OutputSource], participant_id: str) -> bool:
    """Return False for an edited text table that no longer names the participant."""
    if entry.content is not Content.ROWS or path.suffix.lower() not in _TEXT_SUFFIXES:
        return True
    names = {participant_id, *(name for each in sources for name in (each.participant, each.row_key) if name)}
    with suppress(OSError, UnicodeError):
        text = path.read_text(encoding="utf-8")
        # A spreadsheet may have dropped an ID's leading zeros.
        pattern = "|".join(rf"0*{re.escape(name.lstrip('0'))}" for name in names)
        return bool(re.search(rf"(?<![^\W_])({pattern})(?![^\W_])", text, re.IGNORECASE)) or "\0" in text
    return True
