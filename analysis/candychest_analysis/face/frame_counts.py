"""Counts of a face table's frames, and the warnings that follow from them."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from candychest_analysis.face.columns import DOUBT_REASONS, OK, FailureReason

if TYPE_CHECKING:
    import pandas as pd

    from candychest_analysis.face.scoring import FaceTableChunk

MIN_ROTATED_ROLL_DEG = 65
RULE_NAMES = "left, right, largest, smallest, central"
DOUBT_MESSAGES = {
    FailureReason.CHILD_NOT_CHOSEN: "the video starts with several faces, and none was chosen as the child's",
    FailureReason.CHOSEN_FACE_MISSING: "there is no face at the position that was chosen as the child's",
    FailureReason.FIRST_FACE_LEFT: "the first face is seen far less than another one",
}


def format_doubt_warning(doubt: FailureReason, choice_parameter: str) -> str:
    """Return why no frame of a video was measured. `choice_parameter` is the one that chooses a face."""
    return (
        f"No face was measured, because {DOUBT_MESSAGES[doubt]}. "
        f"Choose it with `{choice_parameter}`: {RULE_NAMES}, or X,Y,TIME_S."
    )


def format_image_doubt_warning(image_count: int, choice_parameter: str) -> str:
    return (
        f"No face was measured in {image_count:,} of the images, because they show several faces. "
        f"Choose one with `{choice_parameter}`: {RULE_NAMES}."
    )


class FaceFrameCounts:
    def __init__(self) -> None:
        self.total = self.measured = self._with_other_faces = self._rotated = 0
        self._reasons: Counter[str] = Counter()

    def update(self, chunk: FaceTableChunk | pd.DataFrame) -> None:
        self.total += len(chunk["status"])
        self.measured += int(np.count_nonzero(chunk["status"] == OK))
        self._with_other_faces += int(np.count_nonzero(chunk["other_faces"] > 0))
        self._rotated += int(np.count_nonzero(np.abs(chunk["roll_deg"]) > MIN_ROTATED_ROLL_DEG))
        self._reasons.update(chunk["reason"].tolist())

    @property
    def doubt(self) -> FailureReason | None:
        return next((reason for reason in DOUBT_REASONS if self._reasons[reason]), None)

    def format_warnings(self, choice_parameter: str, *, is_video: bool = True) -> list[str]:
        """Return the warnings. `choice_parameter` is the caller's parameter that chooses a face."""
        if self.doubt:
            return [
                format_doubt_warning(self.doubt, choice_parameter)
                if is_video
                else format_image_doubt_warning(self._reasons[self.doubt], choice_parameter)
            ]
        warnings = []
        if self._with_other_faces:
            warnings.append(
                f"Another face is in view in {self._format_count(self._with_other_faces)}. "
                f"If the wrong one was measured, choose it with `{choice_parameter}`."
            )
        if count := self._reasons[FailureReason.OTHER_PERSON]:
            warnings.append(
                f"Only another person's face is seen in {self._format_count(count)}, which are left out."
            )
        if 2 * self._rotated > self.measured:
            warnings.append(
                "The face is sideways or upside down. It was measured upright, "
                "but its position and roll refer to the image as it is stored."
            )
        return warnings

    def _format_count(self, count: int) -> str:
        return f"{count:,} of {self.total:,} frames ({count / self.total:.0%})"
