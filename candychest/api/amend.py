"""`candychest.amend`."""

from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from candychest_common.errors import InputError
from candychest_recordings.amendments import (
    AmendedValues,
    Amendment,
    add_amendment,
    apply_changes,
    read_amended_state,
)
from candychest_recordings.face_choice import normalise_face_choice
from candychest_recordings.identity import SessionIdentity, validate_identity
from candychest_recordings.layout import AUDIO_SAMPLES
from candychest_recordings.session import open_session


class AmendResult(TypedDict):
    session: str
    participant: str
    age_months: int | None
    sex: str | None
    visit: int
    excluded: bool
    child_face: str | None
    consent_form: str | None
    allow_video: bool | None
    allow_audio: bool | None
    allow_sharing: bool | None
    allow_training: bool | None
    changed: AmendedValues
    log: list[Amendment]
    removed_from: list[str]  # the exports that a refusal removed the child from
    warnings: list[str]


def amend(
    session: str | Path,
    *,
    participant: str | None = None,
    age_months: int | None = None,
    sex: str | None = None,
    visit: int | None = None,
    exclude: bool | None = None,
    consent_form: str | None = None,
    allow_video: bool | None = None,
    allow_audio: bool | None = None,
    allow_sharing: bool | None = None,
    allow_training: bool | None = None,
    child_face: str | None = None,
    same_child: bool = False,
    reason: str = "",
) -> AmendResult:
    """Correct a session's ID, age, sex, visit or consent, or exclude it from analysis, or include it again.

    The change goes into a log beside the session. Only a refusal of consent is also stored in the session's
    file, so that a copy of that file alone keeps it. `same_child` confirms that another session with the new
    ID and visit is this child's too. A refusal of sharing, video or audio also removes the child from the
    exports that it forbids. `child_face` chooses the child's face among several: a rule such as "left", a
    value from `find_faces`, or "auto" for the only face at the start.
    """
    with open_session(session) as opened_session:
        path, state = opened_session.path, opened_session.amendments
        headers = [part.header for part in opened_session.parts]
        stores_audio = any(AUDIO_SAMPLES in part.arrays for part in opened_session.parts)
    requested = {
        "id": participant,
        "age_months": age_months,
        "sex": sex,
        "visit": visit,
        "consent_form": consent_form,
        "allow_video": allow_video,
        "allow_audio": allow_audio,
        "allow_sharing": allow_sharing,
        "allow_training": allow_training,
    }
    changes = {key: value for key, value in requested.items() if value is not None}
    new_participant, new_consent = apply_changes(state.participant, state.consent, changes)
    is_excluded = state.excluded if exclude is None else exclude
    before = state.get_values()
    after = replace(
        state,
        participant=new_participant,
        consent=new_consent,
        excluded=is_excluded,
        child_face=state.child_face if child_face is None else normalise_face_choice(child_face),
    ).get_values()
    changed = {key: value for key, value in after.items() if value != before[key]}
    if exclude and state.damaged_line:
        changed["excluded"] = True  # confirms the exclusion that the damaged line caused
    if changed.get("excluded") and not reason.strip():
        raise InputError("Give the `reason` for excluding this session, for the log.")
    warnings, removed_paths = list[str](), list[Path]()
    if "id" in changed or "visit" in changed:
        identity = SessionIdentity(path, headers[0], new_participant, new_consent)
        warnings += validate_identity(identity, allow_repeated_visit=same_child)
    if changed:
        add_amendment(
            path,
            headers[0],
            before={key: before[key] for key in changed},
            after=changed,
            reason=reason.strip(),
        )
    if False in (allow_sharing, allow_video, allow_audio, allow_training):
        from candychest.lab.refusal import store_session_refusals

        warnings += store_session_refusals(path)
    if allow_sharing is False or allow_video is False or allow_audio is False:
        from candychest.lab.refusal import apply_refusal

        removed_paths, refusal_warnings = apply_refusal(
            path,
            new_participant.id,
            sharing=allow_sharing is False,
            video=allow_video is False,
            audio=allow_audio is False,
        )
        warnings += refusal_warnings
    stored_media = {"video": allow_video is False, "audio": allow_audio is False and stores_audio}
    warnings += [
        f"The {medium} is no longer used, but is still stored. "
        f"`withdraw({new_participant.id}, {medium}_only=True)` erases it."
        for medium, is_refused in stored_media.items()
        if is_refused
    ]
    return {
        "session": str(path),
        "participant": new_participant.id,
        "age_months": new_participant.age_months,
        "sex": new_participant.sex,
        "visit": new_participant.visit,
        "excluded": is_excluded,
        "child_face": cast("str | None", after["child_face"]),
        "consent_form": new_consent.form_version,
        "allow_video": new_consent.video,
        "allow_audio": new_consent.audio,
        "allow_sharing": new_consent.sharing,
        "allow_training": new_consent.training,
        "changed": changed,
        "log": read_amended_state(path, headers).history,
        "removed_from": list(map(str, removed_paths)),
        "warnings": warnings,
    }


def format_amendment(entry: Amendment) -> str:
    """Return `entry` as one line of text."""
    changes = [
        ("excluded" if value else "included again")
        if key == "excluded"
        else f"{key} from {_format_value(entry['before'].get(key))} to {_format_value(value)}"
        for key, value in entry["after"].items()
    ]
    return f"{entry['at'][:10]}: {', '.join(changes)}" + (f" ({entry['reason']})" if entry["reason"] else "")


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else str(value)
