"""Storage of a refusal of consent in the session file, so that a copy without its amendments keeps it."""

from dataclasses import asdict, replace
from pathlib import Path

from candychest_recordings.amendments import read_amended_state
from candychest_recordings.hdf5 import replace_header
from candychest_recordings.locations import read_part_header


def store_refusals(hdf5_path: Path) -> None:
    """Add the amendments' refusals to the header of the part at `hdf5_path`. Hold its `lock_part`.

    A later amendment that gives consent overrides the header, but is not stored there.
    """
    header = read_part_header(hdf5_path)
    amended_consent = read_amended_state(hdf5_path, [header]).consent
    refusals = {name: False for name, value in asdict(amended_consent).items() if value is False}
    if header.consent.audio is None:  # the part has no audio, and stays in format 1
        refusals.pop("audio", None)
    consent = replace(header.consent, **refusals)  # type: ignore[arg-type]
    if consent != header.consent:
        replace_header(hdf5_path, replace(header, consent=consent))
