"""The trials of an `image` or `video` scene, as written in a script."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from candychest_common.yaml_files import YamlModel

BACKGROUND_ASSET = "art/stimulus_background.svg"
MAX_TRIAL_S = 60  # the limit of a sound in a session

Position = Literal["full", "left", "right"]
FileName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=500)]
TrialSeconds = Annotated[float, Field(ge=0, le=MAX_TRIAL_S)]


def _validate_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # macOS decomposes the accents of file names
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise ValueError(f"name '{name}' must be 1 to 60 letters, digits, _ or -, with no spaces")
    return name


def _validate_rectangle(values: list[float]) -> list[float]:
    if len(values) != 4 or not (0 <= values[0] < values[2] <= 1 and 0 <= values[1] < values[3] <= 1):
        raise ValueError(
            f"rectangle must be [left, top, right, bottom] in fractions of the picture, 0 to 1, not {values}"
        )
    return values


Name = Annotated[str, AfterValidator(_validate_name)]
Rectangle = Annotated[list[float], AfterValidator(_validate_rectangle)]


class Keyframe(YamlModel):
    time_s: TrialSeconds
    rectangle: Rectangle


class AoiSettings(YamlModel):
    name: Name
    rectangle: Rectangle | None = None
    keyframes: list[Keyframe] = []  # noqa: RUF012
    start_s: TrialSeconds = 0
    end_s: TrialSeconds = MAX_TRIAL_S

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if bool(self.rectangle) == bool(self.keyframes):
            raise ValueError(f"AOI '{self.name}' needs exactly one of rectangle and keyframes")
        if any(first.time_s >= second.time_s for first, second in pairwise(self.keyframes)):
            raise ValueError(f"the time_s of the keyframes of AOI '{self.name}' must increase")
        if self.start_s >= self.end_s:
            raise ValueError(f"start_s ({self.start_s:g}) must be less than end_s ({self.end_s:g})")
        return self


class MediumSettings(YamlModel):
    file: FileName
    name: Name | None = None
    muted: bool = False
    aois: list[AoiSettings] = Field([], max_length=30)

    @model_validator(mode="before")
    @classmethod
    def _expand_file_name(cls, raw: object) -> object:
        return {"file": raw} if isinstance(raw, str) else raw

    @property
    def aoi_name(self) -> str:
        """The name of the AOI that covers the whole picture."""
        return (
            self.name
            or re.sub(r"\W", "_", unicodedata.normalize("NFC", PureWindowsPath(self.file).stem))[:60]
        )


class StimulusTrial(YamlModel):
    name: Name | None = None
    full: MediumSettings | None = None
    left: MediumSettings | None = None
    right: MediumSettings | None = None
    sound: FileName | None = None
    duration_s: float | None = Field(None, ge=0.1, le=MAX_TRIAL_S)
    content: Literal["social", "non_social", "mixed"] = "mixed"

    @model_validator(mode="after")
    def _validate_layout(self) -> Self:
        if bool(self.full) == bool(self.left or self.right):
            raise ValueError("a trial needs either full, or left and/or right")
        names = Counter(
            name
            for medium in self.media.values()
            for name in (medium.aoi_name, *(aoi.name for aoi in medium.aois))
        )
        if duplicates := [name for name, count in names.items() if count > 1]:
            raise ValueError(
                f"two AOIs or pictures of one trial are named '{duplicates[0]}'; set another name"
            )
        return self

    @property
    def media(self) -> dict[Position, MediumSettings]:
        media: dict[Position, MediumSettings | None] = {
            "full": self.full,
            "left": self.left,
            "right": self.right,
        }
        return {position: medium for position, medium in media.items() if medium}

    @property
    def stimulus_name(self) -> str:
        return self.name or "-".join(medium.aoi_name for medium in self.media.values())
