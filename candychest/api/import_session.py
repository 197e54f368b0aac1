"""`candychest.import_session`."""

import logging
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

from candychest.api.amend import amend
from candychest.api.sessions import SessionInfo, read_session_info
from candychest.importers.directory import plan_directory_import
from candychest.importers.file_names import NameParser, convert_name_to_id, remove_suffixes
from candychest.importers.sources import MAX_START_OFFSET_S, ImportSources, read_import_sources
from candychest_analysis.gaze.formats.options import GazeFileOptions, GazeReadOptions
from candychest_common.errors import InputError, format_list
from candychest_common.files import create_directory, validate_input_file
from candychest_common.options import validate_range
from candychest_common.screen import Screen
from candychest_recordings.face_choice import normalise_face_choice
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.identity import SessionIdentity, validate_identity
from candychest_recordings.paths import find_unused_session_path
from candychest_recordings.summary import FINISHED
from candychest_recordings.writer import SessionWriter

SOURCE_DAMAGED = "source_damaged"  # the `ending` of a session from a truncated or damaged file


class ImportedFile(SessionInfo):
    source: str


class SkippedFile(TypedDict):
    source: str
    reason: str


class FailedFile(TypedDict):
    source: str
    error: str


class DirectoryImportResult(TypedDict):
    sessions: list[ImportedFile]
    skipped: list[SkippedFile]
    failed: list[FailedFile]


def import_session(
    source: str | Path,
    out: str | Path,
    *,
    participant: str | None = None,
    age_months: int | None = None,
    sex: str | None = None,
    visit: int = 1,
    consent_form: str | None = None,
    assent: bool | None = None,
    allow_video: bool | None = None,
    allow_audio: bool | None = None,
    allow_sharing: bool | None = None,
    allow_training: bool | None = None,
    gaze: str | Path | None = None,
    video: str | Path | None = None,
    video_start_s: float = 0.0,
    child_face: str | None = None,
    recording: str | None = None,
    name_pattern: str | None = None,
    labels: str | Path | None = None,
    subject: str | None = None,
    workers: int | None = None,
    **file_options: Unpack[GazeFileOptions],
) -> SessionInfo | DirectoryImportResult:
    """Create a session in the directory `out` from an eye tracker's file, an XDF file or a video.

    Returns what `info` says of it. Time zero is the file's first sample, or the zero of a table's times. The
    video begins at `video_start_s`. `recording` names one of several in a file. `file_options` are those of
    `gaze`; what neither they nor the file give of the screen is 1920x1080 px and 531x299 mm at 720 mm.

    If `source` is a directory, each gaze file under it becomes a session, unless `out` already holds that
    visit. The ID is the file's name, or its part in a `name_pattern` such as "{participant}_v{visit}". With
    the table `labels`, it is the listed ID that starts the name, and the table also gives age and sex.
    """
    options = GazeReadOptions.from_file_options(file_options, Screen())
    consent = Consent(consent_form, assent, allow_video, allow_sharing, allow_training, allow_audio)
    if assent is False:
        raise InputError(
            "`assent=False` records that the child did not agree to take part, so nothing is imported."
        )
    if Path(source).is_dir():
        single_file_options = {"participant": participant, "age_months": age_months, "sex": sex, "gaze": gaze}
        single_file_options |= {"video": video, "child_face": child_face, "recording": recording}
        if names := [f"`{name}`" for name, value in single_file_options.items() if value is not None]:
            raise InputError(f"{source} is a directory, so leave out {format_list(names)}.")
        parser = NameParser(name_pattern, labels=labels, subject=subject, default_visit=visit)
        return _import_directory(Path(source), Path(out), options, consent, parser, workers)
    source = validate_input_file(source)
    if name_pattern or labels:
        parameter = "name_pattern" if name_pattern else "labels"
        raise InputError(f"`{parameter}` is for a directory, but {source} is a file; give `participant`.")
    participant_record = Participant(
        participant or convert_name_to_id(remove_suffixes(source).name), age_months, sex, visit
    )
    validate_range("video_start_s", video_start_s, -MAX_START_OFFSET_S)
    child_face = child_face and normalise_face_choice(child_face)
    sources = read_import_sources(
        source, options, gaze=gaze, recording=recording, video=video, video_start_s=video_start_s
    )
    if not participant and any(len(file.recordings) > 1 for file in sources.files):
        raise InputError(
            f"{gaze or source} holds several recordings, so say whose this is with `participant`."
        )
    if sources.video and allow_video is False:
        raise InputError(
            "`allow_video=False` records that the family refused video, so no video is imported."
        )
    header = _build_header(sources, options, participant_record, consent)
    path = find_unused_session_path(create_directory(out), participant_record)
    identity = SessionIdentity(path, header, participant_record, consent)
    warnings = [header.devices.get("video_warning"), *sources.warnings]
    for warning in filter(None, [*warnings, *validate_identity(identity, allow_repeated_visit=True)]):
        logging.getLogger(__name__).warning(warning)
    path = _write_session(path, header, sources)
    if child_face:
        amend(path, child_face=child_face)
    return read_session_info(path)


def _import_directory(
    directory: Path,
    out: Path,
    options: GazeReadOptions,
    consent: Consent,
    parser: NameParser,
    workers: int | None,
) -> DirectoryImportResult:
    from candychest_analysis.parallel import map_parallel, validate_workers

    validate_workers(workers)
    plan = plan_directory_import(directory, out, options, parser)
    import_files = partial(_import_first_readable, create_directory(out), options, consent)
    results = map_parallel(import_files, plan.jobs, "Importing", workers=workers)
    sessions: list[ImportedFile] = []
    for (_, paths), (source, result) in zip(plan.jobs, results, strict=True):
        if isinstance(result, InputError):
            plan.errors[source] = str(result)
        else:
            sessions.append(ImportedFile(source=str(source), **result))
        plan.skip_reasons |= {
            path: "Its recording is also there in EyeLink's other format." for path in paths if path != source
        }
    return {
        "sessions": sessions,
        "skipped": [
            {"source": str(path), "reason": text} for path, text in sorted(plan.skip_reasons.items())
        ],
        "failed": [{"source": str(path), "error": text} for path, text in sorted(plan.errors.items())],
    }


def _import_first_readable(
    out: Path, options: GazeReadOptions, consent: Consent, job: tuple[Participant, list[Path]]
) -> tuple[Path, SessionInfo | InputError]:
    """Return the file that was imported and its session, or the last file and its error."""
    from candychest_analysis.parallel import map_files

    participant, paths = job

    def import_file(path: Path) -> SessionInfo:
        sources = read_import_sources(path, options, gaze=None, recording=None, video=None, video_start_s=0)
        if sources.video:
            raise InputError(f"{path} is a video; import it by itself.")
        header = _build_header(sources, options, participant, consent)
        return read_session_info(_write_session(find_unused_session_path(out, participant), header, sources))

    for path in paths:
        (result,) = map_files(import_file, [path], "Importing", workers=1)
        if not isinstance(result, InputError):
            break
    return path, result


def _build_header(
    sources: ImportSources, options: GazeReadOptions, participant: Participant, consent: Consent
) -> Header:
    video_warning = sources.video.truncation_warning if sources.video else None
    return Header(
        participant,
        screen=sources.get_screen(options.geometry),
        consent=consent,
        start_s=sources.start_s,
        devices={"imported": sources.format, "import_warnings": sources.warnings}
        | ({"video_warning": video_warning} if video_warning else {}),
        outside_streams=sources.external_stream_metadata,
    )


def _write_session(path: Path, header: Header, sources: ImportSources) -> Path:
    with SessionWriter(path, header) as writer:
        sources.write(writer)
        writer.finish(FINISHED if sources.is_complete else SOURCE_DAMAGED)
    return writer.path
