"""`candychest analyse`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.child_face import child_face_option
from candychest.cli.command import CommandResult, command, flag, option, overwrite_option, workers_option
from candychest.cli.risk import scores_option


def format_analysis(result: CommandResult) -> Iterator[str]:
    entries = [entry for entry in result["sessions"] if not entry["error"]]
    shared_reason = entries[0]["reason"] if len(entries) > 1 else None
    if any(entry["reason"] != shared_reason for entry in entries):
        shared_reason = None
    for entry in entries:
        reason = "" if shared_reason else entry["reason"] or ""
        level = f"level {entry['level']}" if entry["level"] else "no level"
        simulated_suffix = " (simulated)" if entry["simulated"] else ""
        yield f"{Path(entry['session']).name}: {level}{simulated_suffix}. {reason}".strip()
        yield from (f"  {warning}" for warning in entry["warnings"])
        if entry["report"]:
            yield f"  Report{' (up to date)' if entry['skipped'] else ''}: {entry['report']}"
    yield from filter(None, [shared_reason])
    yield from dict.fromkeys(entry["stamp"] for entry in entries if entry["stamp"])
    yield from filter(None, {entry["models"]["note"] for entry in entries if entry["models"]})
    if any(entry["level"] for entry in entries):
        yield "A level is not a diagnosis, and 'low' rules nothing out."
    if result["table"]:
        yield f"Cohort report: {result['report']}"
        yield f"Feature table: {result['table']}"


@command(format_analysis)
@argument("sessions", type=Path, nargs=-1, required=True, help="Sessions, or directories that hold them.")
@option("--model", metavar="FILE|demo", help="A model from `risk fit` or `risk norms`.")
@scores_option
@option("--out", type=Path, help="A directory for the reports; else beside the sessions.")
@option("--labels", type=Path, help="A table of IDs and groups, for the cohort's report.")
@option("--label", help="Its group column, if that is not 'group' or 'diagnosis'.")
@option("--subject", help="Its ID column, if that has a non-standard name.")
@option("--typical", help="The group from whose gaze each child's distance is measured, such as TD.")
@option("--expression-model", type=Path, help="Your own expression model.")
@workers_option
@option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the files.")
@child_face_option
@flag("--show-face", help="Put an image of the child in the report.")
@overwrite_option
def analyse(sessions: tuple[Path, ...], **options: Any) -> CommandResult:
    """Measure face, gaze and mouse, estimate the risk level, and write a report.

    Example: candychest analyse sessions --model norms.json --out reports
    """
    return candychest.analyse(*sessions, **options)
