"""`candychest faces`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.command import CommandResult, command, flag, option, overwrite_option, workers_option


def _format_faces(result: CommandResult) -> Iterator[str]:
    yield f"A face in {result['found']:,} of {result['frames']:,} frames, at {result['fps']:.0f} fps."
    if not (result["found"] or result["warnings"]):
        yield "If there is a face, try --rotation-deg or a lower --smallest-face."
    yield from result["warnings"]
    if note := result["models"]["note"]:
        yield note
    yield from (f"Left out {entry['source']}: {entry['reason']}." for entry in result["left_out"])
    yield f"Wrote {result['out']}"


@command(_format_faces)
@argument("source", type=Path, help="A video, an image, a session, or a directory of them.")
@option("--out", type=Path, required=True, help="The table to write, with a row for each frame.")
@workers_option
@option("--expression-model", type=Path, help="A lab's own ONNX expression model.")
@option("--calibration", help="To the person: none, continuous or neutral.")
@option("--neutral", type=Path, help="An image or video of the resting face.")
@option("--smoothing-s", default=0.2, help="The width of the smoothing window; 0 for none.")
@option("--rotation-deg", default=0, help="Rotate the image anticlockwise: 90, 180 or 270.")
@option("--smallest-face", default=0.08, help="As a fraction of the image's shorter side.")
@option("--frame-step", default=1, help="Analyse only every n-th frame.")
@option(
    "--follow",
    help="Which face: central, left, right, largest, smallest, or X,Y,TIME_S. By default a session's child, "
    "or else the only face at the start.",
)
@flag("--thorough", help="Run every model on every frame.")
@option("--format", default="csv", help="csv, or facereader for a FaceReader detailed log.")
@overwrite_option
def faces(**options: Any) -> CommandResult:
    """Measure emotions, action units, head pose and blinks in every frame.

    Example: candychest faces child.mp4 --out child.csv
    """
    return candychest.faces(**options)
