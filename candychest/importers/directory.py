"""The files of a directory import, sorted into those to import, to skip and to refuse."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from candychest.importers.file_names import NameParser
from candychest.importers.gaze_files import is_gaze_file
from candychest.lab.withdrawal import RECEIPTS_DIRECTORY_NAME
from candychest_analysis.gaze.formats.detection import KNOWN_FORMATS
from candychest_analysis.gaze.formats.options import GazeReadOptions
from candychest_analysis.gaze.formats.text import read_head
from candychest_common.errors import InputError, format_list
from candychest_common.participant_ids import get_id_key, warn_of_near_matches
from candychest_recordings.discovery import find_files
from candychest_recordings.header import Participant
from candychest_recordings.identity import read_identities

_EYELINK_SUFFIXES = (".asc", ".edf")  # in order of preference: ASC needs no proprietary library
_DATE_PATTERN = re.compile(rb"DATE: ([^\r\n]*\d{4})")


@dataclass
class DirectoryPlan:
    # Each job's paths are one recording in several formats, of which the first that can be read is imported.
    jobs: list[tuple[Participant, list[Path]]] = field(default_factory=list)
    skip_reasons: dict[Path, str] = field(default_factory=dict)
    errors: dict[Path, str] = field(default_factory=dict)


def plan_directory_import(
    directory: Path, out: Path, options: GazeReadOptions, parser: NameParser
) -> DirectoryPlan:
    """Sort the files under `directory` into those to import into `out`, to skip, and to refuse."""
    plan = DirectoryPlan()
    jobs: dict[tuple[str, int], list[tuple[Participant, Path]]] = defaultdict(list)
    for path in find_files(directory):
        if out.resolve() != directory.resolve() and path.resolve().is_relative_to(out.resolve()):
            continue
        try:
            if not is_gaze_file(path, options):
                plan.skip_reasons[path] = "It is not a gaze file of a known format."
            elif participant := parser.parse_participant(path):
                jobs[get_id_key(participant.id), participant.visit].append((participant, path))
            else:
                plan.skip_reasons[path] = "Its name does not match `name_pattern`."
        except InputError as error:
            plan.errors[path] = str(error)
        except OSError as error:
            plan.errors[path] = f"{path} cannot be read: {error.strerror}."
    if not (jobs or plan.errors):
        condition = " whose name matches `name_pattern`" if parser.name_pattern else ""
        raise InputError(f"Directory {directory} holds no gaze file{condition}; known are {KNOWN_FORMATS}.")
    existing = [identity.participant for identity in read_identities(out)]
    existing_keys = {(get_id_key(participant.id), participant.visit) for participant in existing}
    withdrawn_id_keys = _find_withdrawn_id_keys(out)
    for key, files in jobs.items():
        participant, paths = files[0][0], [path for _, path in files]
        name = f"visit {participant.visit} of {participant.id}"
        if key[0] in withdrawn_id_keys:
            plan.skip_reasons |= dict.fromkeys(paths, f"{participant.id} has a receipt of withdrawal.")
        elif len(paths) > 1 and not _is_one_eyelink_recording(paths):
            for path in paths:
                others = format_list((str(other) for other in paths if other != path), 3)
                plan.errors[path] = (
                    f"{path} would be {name}, and so would {others}; tell them apart with `name_pattern`, or "
                    "rename them."
                )
        elif key in existing_keys:
            plan.skip_reasons |= dict.fromkeys(paths, "`out` already holds that visit of that participant.")
        else:
            plan.jobs.append((participant, sorted(paths, key=lambda path: path.suffix.lower())))
    warn_of_near_matches(participant.id for participant in [*existing, *(job[0] for job in plan.jobs)])
    return plan


def _find_withdrawn_id_keys(out: Path) -> set[str]:
    """Return the IDs in the names of receipts. Their source files must not be imported again."""
    directories = (parent / RECEIPTS_DIRECTORY_NAME for parent in (out.resolve(), *out.resolve().parents))
    paths = (path for directory in directories for path in directory.glob("*_*_*.txt"))
    return {get_id_key(path.stem.rsplit("_", 2)[0]) for path in paths}


def _is_one_eyelink_recording(paths: list[Path]) -> bool:
    """Return whether `paths` are an EDF file and the ASC file that `edf2asc` wrote beside it."""
    if tuple(sorted(path.suffix.lower() for path in paths)) != _EYELINK_SUFFIXES:
        return False
    dates = {match[1] for path in paths if (match := _DATE_PATTERN.search(read_head(path), 0, 1000))}
    return len(dates) <= 1 and len({(path.parent, path.stem.casefold()) for path in paths}) == 1
