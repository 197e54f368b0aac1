"""Export of a replay to an MP4, subject to consent. The window and `candychest.replay` both call it."""

from pathlib import Path
from typing import TypedDict

from candychest_common.errors import InputError
from candychest_recordings.consent import ConsentCheck
from candychest_recordings.outputs.transaction import OutputTransaction
from candychest_recordings.session import Session


class ReplayExportResult(TypedDict):
    session: str
    export: str
    start_s: float
    end_s: float
    frames: int
    face: bool
    audio: bool  # from the microphone
    overlays: list[str]


def export_video(
    session: Session,
    path: Path,
    start_s: float,
    end_s: float,
    *,
    face: bool,
    overlays: list[str],
    overwrite: bool,
    audio: bool | None = None,
) -> ReplayExportResult:
    """`audio` defaults to `face`, since a voice identifies a child as the face does."""
    from candychest.ui.replay.video_writer import write_video

    audio = (face if audio is None else audio) and session.audio is not None
    face = face and session.video is not None
    consent_check = ConsentCheck([session.path])
    consent_check.validate(session, with_face=False)
    if reason := consent_check.find_refusal(session, with_face=face):
        raise InputError(f"{session.path} is not exported, since {reason}; `face=False` leaves the face out.")
    if reason := consent_check.find_refusal(session, with_face=False, with_audio=audio):
        raise InputError(
            f"{session.path} is not exported, since {reason}; `audio=False` leaves the audio out."
        )
    if path.suffix.lower() != ".mp4":
        raise InputError(f"`export` needs a name that ends in .mp4, not '{path}'.")
    overlays = [name for name in overlays if face or name != "landmarks"]
    with OutputTransaction(
        path.parent, "replay video", overwrite=overwrite, is_export=True, shows_face=face, has_audio=audio
    ) as outputs:
        staged_path = outputs.create_file(path.name, [session.source])
        frame_count = write_video(
            session, staged_path, start_s, end_s, face=face, audio=audio, overlays=overlays
        )
    return {
        "session": str(session.path),
        "export": str(path),
        "start_s": start_s,
        "end_s": end_s,
        "frames": frame_count,
        "face": face,
        "audio": audio,
        "overlays": overlays,
    }
