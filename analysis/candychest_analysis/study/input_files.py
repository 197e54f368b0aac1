"""Discovery and loading of a study's inputs: sessions, videos, and face tables from any supported tool."""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypedDict

import pandas as pd

from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS, FIND_FAILED, FIT_FAILED, OK
from candychest_analysis.face.formats.tables import read_face_table
from candychest_analysis.face.frame_counts import DOUBT_MESSAGES, FaceFrameCounts
from candychest_analysis.features.conditions import find_available_measures
from candychest_analysis.parallel import validate_workers
from candychest_analysis.tables.columns import compute_simulated_mask
from candychest_analysis.tables.labels import LabelTable
from candychest_analysis.timeline import SessionTimeline
from candychest_common.errors import InputError
from candychest_common.tables.suffixes import TABLE_SUFFIXES, is_table_file
from candychest_recordings.discovery import find_files, find_sessions, is_session_file
from candychest_recordings.outputs.sources import DataSource
from candychest_recordings.paths import SESSION_SUFFIXES
from candychest_recordings.session import Session, open_session
from candychest_recordings.video import VIDEO_SUFFIXES, open_video

if TYPE_CHECKING:
    from candychest_analysis.face.engine import FaceResult

# FaceReader and OpenFace write these files, which hold no intensities, with their per-frame tables.
AUXILIARY_FILE_SUFFIXES = ("_state.txt", "_of_details.txt")
STUDY_REPORT_FILENAMES = (
    "retest.html",
    "compare.html",
    "ambiguity.html",
    "mixed.html",
    "correlate.html",
    "reliability.html",
    "timecourse.html",
)
MIN_PARALLEL_BYTES = 60_000_000  # smaller inputs are read in less time than workers take to start
NO_VIDEO_REASON = "no video"


class FrameCounts(TypedDict):
    frames: int
    find_failed: int
    fit_failed: int
    face_found_share: float


class RecordingMetadata(TypedDict, total=False):
    """A session provides all of `SessionMetadata`; a table or video only what its frames and name hold."""

    recording: str
    session: str
    participant: str
    age_months: int | None
    sex: str | None
    visit: int
    simulated: bool | None
    complete: bool
    script: str | None
    script_sha256: str | None
    consent_video: bool | None
    consent_audio: bool | None
    consent_sharing: bool | None
    consent_training: bool | None
    score: float | None
    models: str
    gaze_source: str | None
    frames: int
    find_failed: int
    fit_failed: int
    face_found_share: float
    excluded: str | None  # the reason
    error: str
    sources: list[DataSource]


class RecordingResult(Protocol):
    @property
    def metadata(self) -> RecordingMetadata: ...


@dataclass
class FaceRecording:
    faces: pd.DataFrame
    metadata: RecordingMetadata
    timeline: SessionTimeline | None = None
    markers: pd.DataFrame | None = None


def find_recordings(
    paths: Iterable[str | Path], *, labels: LabelTable | None, videos_first: bool = False
) -> list[Path]:
    """Return the files in `paths`, and from each directory its sessions, else face tables, else videos.

    `videos_first` prefers videos to face tables. The file of `labels` is skipped in directories.
    """
    matches: list[Path] = []
    fallback_suffixes = (VIDEO_SUFFIXES, TABLE_SUFFIXES) if videos_first else (TABLE_SUFFIXES, VIDEO_SUFFIXES)
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        files = (
            _scan_directory(path, labels.path.resolve() if labels else None, fallback_suffixes)
            if path.is_dir()
            else [path]
        )
        matches += find_sessions(files) if is_session_file(files[0]) else files
    return list({path.resolve(): path for path in matches}.values())


def _scan_directory(
    directory: Path, labels_path: Path | None, fallback_suffixes: Sequence[Collection[str]]
) -> list[Path]:
    files = find_files(directory)
    # The tables of an earlier study are named after its page, as compare_values.csv is after compare.html.
    pages = {file for file in files if file.name in STUDY_REPORT_FILENAMES}
    files = [
        file
        for file in files
        if not ("_" in file.name and file.with_name(f"{file.name.partition('_')[0]}.html") in pages)
        and not file.name.lower().endswith(AUXILIARY_FILE_SUFFIXES)
        and file.resolve() != labels_path
    ]
    for suffixes in (SESSION_SUFFIXES, *fallback_suffixes):
        if matches := [file for file in files if file.suffix.lower() in suffixes]:
            return matches
    raise InputError(f"Directory {directory} holds no session, face table or video.")


def load_recording(path: Path, columns: Sequence[str], *, workers: int | None = 1) -> FaceRecording:
    """Load the `columns` of a recording's frames. For a session, pauses and calibration are omitted."""
    if is_table_file(path):
        faces = read_face_table(path, columns=[*columns, "simulated"])
        return _add_completeness(
            FaceRecording(faces, {"simulated": True} if compute_simulated_mask(faces).any() else {})
        )
    if not is_session_file(path):
        from candychest_analysis.face.engine import analyse_video
        from candychest_analysis.face.settings import FaceSettings

        result = analyse_video(open_video(path), FaceSettings(), workers=workers)
        counts = FaceFrameCounts()
        counts.update(result.table)
        if counts.doubt:
            raise InputError(
                f"{path} was not measured, because {DOUBT_MESSAGES[counts.doubt]}. "
                "Import it as a session and choose the face: `import_session(child_face=left)`."
            )
        return _add_completeness(FaceRecording(result.table, {"models": format_model_names(result)}))
    from candychest_analysis.face.session_cache import analyse_session_faces

    with open_session(path) as session:
        metadata = build_session_metadata(session)
        if metadata["excluded"]:
            return FaceRecording(pd.DataFrame({"time_s": [], "status": []}), metadata)
        result = analyse_session_faces(session, workers=workers)
        timeline = SessionTimeline(
            session.marker_list, session.left_out_spans, session.duration_s, source=session.path
        )
        faces = result.table[timeline.compute_included_mask(result.table["time_s"].to_numpy())]
        return _add_completeness(
            FaceRecording(faces, metadata | {"models": format_model_names(result)}, timeline, session.markers)
        )


def build_session_metadata(session: Session, *, needs_video: bool = True) -> RecordingMetadata:
    no_video_reason = NO_VIDEO_REASON if needs_video and session.video is None else None
    return {
        **session.metadata,
        "sources": [session.source],
        "score": session.summary["score"],
        "excluded": "excluded by an amendment" if session.excluded else no_video_reason,
    }


def format_model_names(result: FaceResult) -> str:
    models = [model for model in result.models.values() if isinstance(model, dict)]
    return ", ".join(
        model["name"] + (f" ({model['sha256'][:12]})" if model["sha256"] else "") for model in models
    )


def compute_completeness(faces: pd.DataFrame) -> FrameCounts:
    counts = faces["status"].value_counts()
    return {
        "frames": len(faces),
        "find_failed": int(counts.get(FIND_FAILED, 0)),
        "fit_failed": int(counts.get(FIT_FAILED, 0)),
        "face_found_share": counts.get(OK, 0) / len(faces) if len(faces) else 0.0,
    }


def load_intensities(
    path: Path, *, action_units: bool, workers: int | None = 1
) -> tuple[FaceRecording, list[str]]:
    """Return a recording and the names of its emotions.

    Action units are used instead if `action_units` is set, or if a table has no emotions, as OpenFace's.
    """
    for family in (ACTION_UNITS,) if action_units else (EMOTIONS, ACTION_UNITS):
        recording = load_recording(path, family, workers=workers)
        if (measures := find_available_measures(recording.faces, family)) or not is_table_file(path):
            break
    return recording, measures


def _add_completeness(recording: FaceRecording) -> FaceRecording:
    recording.metadata = {**recording.metadata, **compute_completeness(recording.faces)}
    return recording


def select_worker_count(paths: Iterable[Path], workers: int | None) -> int | None:
    """Return the number of recordings to read in parallel. None means one per core."""
    total_bytes = sum(path.stat().st_size if is_table_file(path) else MIN_PARALLEL_BYTES for path in paths)
    return validate_workers(workers) or (1 if total_bytes < MIN_PARALLEL_BYTES else None)


def build_participant_entries(
    paths: Iterable[Path | Sequence[Path]], results: Iterable[RecordingResult | InputError]
) -> list[RecordingMetadata]:
    """Return each recording's metadata, or its error, as an entry for `build_participant_table`.

    An item of `paths` is one recording's file, or its file in each run.
    """
    with ThreadPoolExecutor() as executor:  # hashing releases the GIL
        return list(executor.map(_build_participant_entry, paths, results))


def _build_participant_entry(
    paths: Path | Sequence[Path], result: RecordingResult | InputError
) -> RecordingMetadata:
    paths = [paths] if isinstance(paths, Path) else paths
    if isinstance(result, InputError):
        return {
            "recording": str(paths[0]),
            "error": str(result),
            "sources": list(map(create_error_source, paths)),
        }
    try:
        sources = result.metadata.get("sources") or list(map(DataSource.from_file, paths))
    except FileNotFoundError as error:
        raise InputError(
            f"{error.filename} was withdrawn or moved after it was read, so nothing was written. Run the "
            "command again."
        ) from None
    return {"recording": str(paths[0]), **result.metadata, "sources": sources}


def create_error_source(path: Path) -> DataSource:
    """Return the source for a recording that could not be analysed, which the outputs still name."""
    if not is_session_file(path) and path.is_file():
        with suppress(OSError):
            return DataSource.from_file(path)
    return DataSource.from_unreadable_session(path)
