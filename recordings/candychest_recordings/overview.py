"""What a list of sessions shows of each, read without opening its streams."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from candychest_common.errors import InputError
from candychest_recordings import layout
from candychest_recordings.amendments import AmendedState, read_amended_state
from candychest_recordings.hdf5 import Hdf5TextStore
from candychest_recordings.header import Header
from candychest_recordings.paths import HDF5_SUFFIX, find_part_file, get_part_path
from candychest_recordings.session import Session, open_session
from candychest_recordings.summary import SessionSummary, join_summaries, read_stored_summary


@dataclass(frozen=True)
class SessionOverview:
    part_paths: list[Path]
    header: Header  # of the first part
    summary: SessionSummary
    amendments: AmendedState
    simulated: bool

    @classmethod
    def from_session(cls, session: Session) -> Self:
        part_paths = [part.path for part in session.parts]
        return cls(part_paths, session.header, session.summary, session.amendments, session.simulated)


def read_session_overview(path: Path) -> SessionOverview:
    """Return the overview of the session whose first part is `path`.

    Of one intact HDF5 file only the header and the summary are read. A journal, a resumed or damaged session
    and a summary from before version 0.4.0 need `open_session`, which also raises the errors.
    """
    if path.suffix == HDF5_SUFFIX and not find_part_file(get_part_path(path, 2)):
        with suppress(InputError, LookupError, TypeError, ValueError, AttributeError, OverflowError):
            part = Hdf5TextStore(path, (layout.HEADER, layout.SUMMARY))
            header, stored = part.header, read_stored_summary(part)
            if header.part == 1 and stored and "checks" in stored:
                amendments = read_amended_state(path, [header])
                return SessionOverview([path], header, join_summaries([stored]), amendments, header.simulated)
    with open_session(path) as session:
        return SessionOverview.from_session(session)
