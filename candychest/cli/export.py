"""`candychest export` and `candychest import`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.child_face import child_face_option
from candychest.cli.command import CommandResult, command, flag, option, overwrite_option, workers_option
from candychest.cli.consent import assent_option, consent_options
from candychest.cli.gaze import gaze_file_options
from candychest_common.errors import format_list

aois_option = option("--aois", type=Path, help="A YAML file of areas of interest, in place of imported ones.")


def _format_export(result: CommandResult) -> Iterator[str]:
    yield from (
        f"Left out {entry['session']}: {entry['left_out']}."
        for entry in result["sessions"]
        if entry["left_out"]
    )
    files, exported_count = result["files"], sum(bool(entry["name"]) for entry in result["sessions"])
    yield f"Exported {exported_count} of {len(result['sessions'])} sessions:"
    yield from (f"  {file}" for file in files[-8:])
    if len(files) > 8:
        yield f"  and {len(files) - 8} more files"
    yield from (f"Note: {warning}" for warning in result["warnings"])


def _format_directory_import(result: CommandResult) -> Iterator[str]:
    sessions, sources_by_note = result["sessions"], defaultdict(list)
    for entry in result["skipped"]:
        sources_by_note[f"Skipped {{}}. {entry['reason']}"].append(entry["source"])
    for entry in sessions:
        for warning in entry["warnings"]:
            sources_by_note[f"Note on {{}}: {warning}"].append(entry["source"])
    for note, sources in sources_by_note.items():
        yield note.replace("{}", format_list(sources, 3), 1)
    participant_ids = list(dict.fromkeys(entry["participant"] for entry in sessions))
    yield (
        f"Imported {len(sessions):,}, skipped {len(result['skipped']):,} and failed on "
        f"{len(result['failed']):,} files. IDs: {format_list(sorted(participant_ids), 30) or 'none'}"
    )


def _format_import(result: CommandResult) -> Iterator[str]:
    if "sessions" in result:
        yield from _format_directory_import(result)
        return
    yield f"Imported {result['session']}"
    yield from (
        f"  {name}: {stream['samples']:,} samples"
        for name, stream in result["streams"].items()
        if stream["samples"]
    )


@command(_format_export)
@argument("sessions", type=Path, nargs=-1, required=True, help="Sessions, or directories of them.")
@option("--format", required=True, help="csv, spss, bids, xdf, facereader, video or audio.")
@option("--out", type=Path, required=True, help="The directory to write to.")
@option("--labels", type=Path, help="A table of IDs and diagnoses, to join to the tables.")
@option("--label", help="Its columns to join, as A,B. [default: the group or diagnosis]")
@option("--subject", help="Its ID column, if that has a non-standard name.")
@aois_option
@flag("--notes", help="Include notes and annotation codes, which may name people.")
@flag("--dates", help="Include each session's date in the tables.")
@overwrite_option
def export(sessions: tuple[Path, ...], **options: Any) -> CommandResult:
    """Write sessions in another tool's format. Only "video" has the face, and only "audio" the voice.

    Example: candychest export sessions --format spss --out for-spss
    """
    return candychest.export(*sessions, **options)


@command(_format_import, name="import")
@argument("source", type=Path, help="A tracker's file, an XDF file, a gaze table, a video, or a directory.")
@option("--out", type=Path, required=True, help="The directory for the session. Nothing in it is replaced.")
@option("--participant", metavar="ID", help="[default: the file's name]")
@option("--name-pattern", help="How a directory's files are named, such as {participant}_v{visit}.")
@option("--labels", type=Path, help="A table of the IDs that start the files' names, with age and sex.")
@option("--subject", help="Its ID column, if that has a non-standard name.")
@option("--age-months", type=int, help="The child's age.")
@option("--sex", help="female, male or other.")
@option("--visit", default=1, help="The number of the visit.")
@consent_options
@assent_option
@option("--gaze", type=Path, help="A tracker's file or a gaze table, to go with a video or an XDF file.")
@option("--recording", metavar="NAME", help="Which one, if the file holds several.")
@option("--video", type=Path, help="A face video to go with the source.")
@option("--video-start-s", default=0.0, help="When the video began, in the other data's time.")
@gaze_file_options
@child_face_option
@workers_option
def import_session(**options: Any) -> CommandResult:
    """Make a session from an eye tracker's file, an XDF file or a video.

    Each gaze file under a directory becomes a session, with the file's name as its ID. P01_v2 is visit 2.
    Where neither the file nor an option says, the screen is 1920x1080 px and 531x299 mm, at 720 mm.

    Example: candychest import face.mp4 --gaze eyes.csv --participant P01 --out sessions

    Example: candychest import eyelink --labels ids.xlsx --screen-mm 531x299 --distance-mm 650 --out sessions
    """
    return candychest.import_session(**options)
