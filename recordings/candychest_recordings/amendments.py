"""Corrections to a session's participant, consent and choice of face, and its exclusion from analysis."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from candychest_common.errors import InputError
from candychest_recordings.face_choice import AUTOMATIC_CHOICE, normalise_face_choice
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.sidecars import DamagedLine, append_log_entry, find_logs, read_log_entries

type AmendedValues = dict[str, str | int | bool | None]

# The keys of an amendment that change consent, and the field of `Consent` that each one sets.
CONSENT_FIELDS = {
    "consent_form": "form_version",
    "allow_video": "video",
    "allow_audio": "audio",
    "allow_sharing": "sharing",
    "allow_training": "training",
}
_ENTRY_TYPES = {"at": str, "before": dict, "after": dict, "reason": str}


class Amendment(TypedDict):
    session_id: NotRequired[str]
    at: str
    before: AmendedValues
    after: AmendedValues
    reason: str


@dataclass(frozen=True)
class AmendedState:
    """A session's identity after all amendments.

    A damaged line may have been an exclusion, so it excludes the session until a later amendment decides.
    `damaged_line` is that line while no amendment has.
    """

    participant: Participant
    consent: Consent
    excluded: bool
    damaged_line: DamagedLine | None
    history: list[Amendment]
    child_face: str | None = None  # see `face_choice`; None is the only face at the start

    def get_values(self) -> AmendedValues:
        """Return every value that an amendment can change, by its key in the log."""
        consent = {key: getattr(self.consent, field) for key, field in CONSENT_FIELDS.items()}
        return asdict(self.participant) | {"excluded": self.excluded, "child_face": self.child_face} | consent


def add_amendment(
    session_path: Path, header: Header, *, before: AmendedValues, after: AmendedValues, reason: str
) -> None:
    append_log_entry(session_path, header, "amendments", {"before": before, "after": after, "reason": reason})


def read_amended_state(session_path: Path, headers: Sequence[Header]) -> AmendedState:
    """Apply the session's amendments to the `headers` of its parts."""
    return apply_amendments(headers, find_logs(session_path, headers[0], "amendments"))


def apply_amendments(headers: Sequence[Header], logs: Iterable[Path]) -> AmendedState:
    logs = list(logs)
    changes: AmendedValues = {}
    history, damaged_line = [], None
    for entry in read_log_entries(logs):
        if isinstance(entry, DamagedLine):
            changes["excluded"], damaged_line = True, entry
            continue
        has_valid_types = all(isinstance(entry.get(key), kind) for key, kind in _ENTRY_TYPES.items())
        if not has_valid_types or entry["after"].get("excluded", False) not in (True, False):
            raise InputError(f"{logs[0]} has a line that is not an amendment as Candy Chest writes them.")
        changes |= entry["after"]
        damaged_line = None if "excluded" in entry["after"] else damaged_line
        history.append(cast("Amendment", entry))
    try:
        participant, consent = apply_changes(headers[0].participant, _merge_consent(headers), changes)
        child_face = normalise_face_choice(str(changes.get("child_face") or AUTOMATIC_CHOICE))
    except (InputError, TypeError) as error:
        raise InputError(f"An amendment in {logs[0]} cannot be applied. {error}") from None
    return AmendedState(
        participant, consent, bool(changes.get("excluded")), damaged_line, history, child_face
    )


def apply_changes(
    participant: Participant, consent: Consent, changes: Mapping[str, object]
) -> tuple[Participant, Consent]:
    """Return `participant` and `consent` with the values of an amendment, which are validated."""
    identity = {
        key: value for key, value in changes.items() if key not in ("excluded", "child_face", *CONSENT_FIELDS)
    }
    permissions = {field: changes[key] for key, field in CONSENT_FIELDS.items() if key in changes}
    return replace(participant, **identity), replace(consent, **permissions)  # type: ignore[arg-type]


def _merge_consent(headers: Sequence[Header]) -> Consent:
    """Return the consent of the first part, with every refusal of a later part."""
    refusals = {
        field: False
        for header in headers
        for field, value in asdict(header.consent).items()
        if value is False
    }
    return replace(headers[0].consent, **refusals)  # type: ignore[arg-type]
