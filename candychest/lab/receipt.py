"""The result of a withdrawal, and its receipt for a family or an ethics board."""

from collections.abc import Iterator
from typing import TypedDict


class RemainingCopy(TypedDict):
    kind: str
    path: str
    exists: bool
    reason: str  # a key of COPY_HEADINGS


class RemainingModel(TypedDict):
    path: str
    exists: bool
    fitted_on_child: bool | None


class FailedErasure(TypedDict):
    path: str
    error: str


class WithdrawalResult(TypedDict):
    participant: str
    folder: str
    video_only: bool
    audio_only: bool
    dry_run: bool
    at: str
    receipt: str | None
    complete: bool  # nothing of the child is known to be left
    sessions: list[str]
    erased: list[str]
    rows_removed: list[str]
    video_removed: list[str]  # and any audio with it
    audio_removed: list[str]  # by `audio_only`
    failed: list[FailedErasure]
    copies: list[RemainingCopy]
    models: list[RemainingModel]
    reassigned: list[str]
    unreadable: list[str]
    near_matches: list[str]


COPY_HEADINGS = {
    "statistics": "Not erased: statistics that include this child. Compute them again, or delete them",
    "edited": "Not erased: changed since Candy Chest wrote them. Remove the child by hand, or delete them",
    "unrecorded": "Not erased: written by version 0.3.1 or earlier, with no hash. Delete them",
    "named": "Not erased: named after this child, but in no record. Delete them if they are the child's",
    "linked": "Not erased: the targets of links. Delete them",
    "absent": "Not erased: their drive or directory is absent. Connect it, or confirm that they were deleted",
    "unconfirmed": "Not erased: they hold this ID, but may be another study's. Check them",
    "deleted": "Gone already. If they were moved and not deleted, delete them there",
}


def format_receipt(result: WithdrawalResult) -> Iterator[str]:
    """Yield the lines of the receipt, or for a dry run those of the preview."""
    is_preview = result["dry_run"]
    state = "Carried out" if result["complete"] else "NOT COMPLETE; begun"
    medium = "the video of " * result["video_only"] + "the audio of " * result["audio_only"]
    yield f"Withdrawal of {medium}participant {result['participant']}"
    yield (
        f"Preview for {result['folder']}; nothing has been changed"
        if is_preview
        else f"{state} at {result['at']} in {result['folder']}"
    )
    sections = {
        "To be erased" if is_preview else "Erased": result["erased"],
        f"Tables kept, with the child's rows {'to be ' * is_preview}removed": result["rows_removed"],
        f"Kept, with the video and any audio {'to be ' * is_preview}removed": result["video_removed"],
        f"Kept, with any audio {'to be ' * is_preview}removed": result["audio_removed"],
        "Could not be erased; correct the cause": [failure["error"] for failure in result["failed"]],
        **{
            heading: [
                f"{copy['kind']}: {_format_path(copy)}"
                for copy in result["copies"]
                if copy["reason"] == reason
            ]
            for reason, heading in COPY_HEADINGS.items()
        },
        "Not erased: models that were fitted on this child. Fit them again, or delete them": [
            _format_path(model) for model in result["models"]
        ],
        "Kept: recorded under this ID, but amended to another child's": result["reassigned"],
        "Kept: similar IDs, which count as other children. If one is this child, withdraw it too": result[
            "near_matches"
        ],
        "Could not be read, so whose they are is unknown": result["unreadable"],
    }
    for heading, lines in sections.items():
        if lines:
            yield from ("", f"{heading}:", *(f"  {line}" for line in lines))
    if not (result["complete"] or is_preview):
        yield ""
        yield "Remove the child from the group table first, or recomputed statistics will list the ID."
        yield "Deal with what is listed above, then withdraw this child again for a final receipt."
    yield ""
    yield (
        "Backups, copies made by hand, and the originals of imported recordings are not known to Candy Chest."
    )
    yield "They must be erased too, as must any copy that was passed on."
    yield "Also remove the child from the lab's own tables, such as diagnoses and the list of names."


def _format_path(entry: RemainingCopy | RemainingModel) -> str:
    return entry["path"] + ("" if entry["exists"] else " (no longer there)")
