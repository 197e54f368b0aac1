"""Opening the parts of a session. A session gets one more part each time it is resumed."""

import logging
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from candychest_common.errors import InputError, format_list
from candychest_common.files import validate_input_file
from candychest_recordings import layout
from candychest_recordings.journal import JournalStore
from candychest_recordings.paths import JOURNAL_SUFFIX, find_part_file, get_part_path
from candychest_recordings.store import Store


def open_part(path: Path, *, header_only: bool = False) -> Store:
    from candychest_recordings.hdf5 import (
        Hdf5Store,
        Hdf5TextStore,
    )  # commands on plain videos and tables do not load h5py

    is_journal = path.suffix.lower() == JOURNAL_SUFFIX
    part: Store
    if header_only and not is_journal:
        with suppress(InputError):
            part = Hdf5TextStore(path, [layout.HEADER])
            _ = part.header
            return part
    part = JournalStore(path) if is_journal else Hdf5Store(path, header_only=header_only)
    try:
        _ = part.header
    except InputError:
        part.close()
        raise
    if part.damaged - part.arrays.keys():
        logging.getLogger(__name__).warning(
            "%s: %s cannot be read, and is left out.",
            path,
            format_list(sorted(part.damaged - part.arrays.keys())),
        )
    return part


def open_parts(path: str | Path) -> list[Store]:
    """Open every part of the session that the file at `path` belongs to, in order."""
    path = Path(path)
    parts = []
    with ExitStack() as stack:  # closes them on an error: Windows cannot rename an open file
        requested = stack.enter_context(open_part(validate_input_file(find_part_file(path) or path)))
        for part_number in count(1):
            part_file = find_part_file(get_part_path(requested.path, part_number))
            if part_number == requested.header.part:
                parts.append(requested)
            elif part_file and part_file != requested.path:
                parts.append(stack.enter_context(open_part(validate_input_file(part_file))))
            elif part_number > requested.header.part:
                break
            else:
                missing_name = get_part_path(path, part_number).name
                raise InputError(
                    f"{path} goes on from {missing_name}, which is not beside it. "
                    "Put all parts in one directory."
                )
            if parts[-1].header.session_id != requested.header.session_id:
                raise InputError(
                    f"{parts[-1].path} and {path} are named as parts of one session, but are not."
                )
        stack.pop_all()
    return parts
