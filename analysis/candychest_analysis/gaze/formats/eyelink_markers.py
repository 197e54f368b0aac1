"""The interest areas and calibration validations in an EyeLink file's messages, as markers."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from statistics import fmean
from typing import Any

from candychest_analysis.gaze.formats.recording import AOI_KIND, GazeFile, Message, Trial
from candychest_common.errors import InputError
from candychest_common.files import read_text
from candychest_common.markers import Marker, MarkerKind

MAX_AOI_SHAPES = 1000  # distinct ones; the hit test takes time and memory for each
MAX_AOI_MARKERS = 100_000
MAX_IAS_BYTES = 100_000
_NUMBER = r"-?\d{1,5}(?:\.\d{1,20})?"
_AREA_PATTERN = re.compile(r"!V\s+IAREA\s+(FILE\s+)?(.*)", re.DOTALL)
_BOX_PATTERN = re.compile(rf"(RECTANGLE|ELLIPSE)\s+(\d+)((?:\s+{_NUMBER}){{4}})(\s.*)?", re.ASCII)
_POLYGON_PATTERN = re.compile(
    rf"(FREEHAND)\s+(\d+)((?:\s+{_NUMBER}, ?{_NUMBER}){{3,200}})(\s[^,]*)?", re.ASCII
)
_VALIDATION_PATTERN = re.compile(
    rf"!CAL VALIDATION \S+ \S+ (?:LEFT|RIGHT)\s+(GOOD|FAIR|POOR)\s+ERROR\s+({_NUMBER}) avg", re.ASCII
)


def build_validation_markers(messages: Sequence[Message]) -> list[Marker]:
    """Return a marker for each validation, with the mean error of the eyes. The grade POOR fails it."""
    eyes_by_time: dict[float, list[tuple[str, float]]] = defaultdict(list)
    for time_s, text in messages:
        if match := _VALIDATION_PATTERN.match(text):
            eyes_by_time[time_s].append((match[1], float(match[2])))
    return [
        Marker(
            time_s,
            MarkerKind.CALIBRATION,
            {
                "phase": "validation",
                "accuracy_deg": round(fmean(error_deg for _, error_deg in eyes), 3),
                "passed": all(grade != "POOR" for grade, _ in eyes),
            },
        )
        for time_s, eyes in eyes_by_time.items()
    ]


def build_aoi_markers(
    file: GazeFile, messages: Sequence[Message], trials: Sequence[Trial], origin_px: tuple[float, float]
) -> list[Marker]:
    """Return a marker for each static `!V IAREA`. As in Data Viewer, it applies to its whole trial."""
    read_definitions = cache(partial(_read_ias_file, file.path.parent))
    markers: list[Marker] = []
    shapes, unread_count = set(), 0
    for time_s, text in messages:
        if not (match := _AREA_PATTERN.match(text.strip())):
            continue
        index = bisect_right(trials, time_s, key=lambda trial: trial.start_s) - 1
        for definition in read_definitions(match[2]) if match[1] else [match[2]]:
            if index < 0 or not (fields := _parse_shape(definition, origin_px)):
                unread_count += 1
                continue
            start_s, end_s = trials[index][:2]
            shapes.add(str(fields))
            markers.append(Marker(start_s, AOI_KIND, fields | {"duration_s": round(end_s - start_s, 6)}))
        if len(shapes) > MAX_AOI_SHAPES or len(markers) + unread_count > MAX_AOI_MARKERS:
            file.add_warning(
                f"{file.path} has over {MAX_AOI_SHAPES:,} different interest areas, or over "
                f"{MAX_AOI_MARKERS:,} in all, so none is imported."
            )
            return []
    if unread_count:
        file.add_warning(
            f"{file.path} has interest areas that are not imported: they are dynamic, malformed, before any "
            "TRIALID, or in a missing .ias file."
        )
    return markers


def _read_ias_file(directory: Path, name: str) -> list[str]:
    """Return the definitions in the interest area set `name`, or one empty one if it cannot be read."""
    relative_path = PureWindowsPath(name)
    path = directory.joinpath(*relative_path.parts)
    # An absolute path is that of another computer, and may name a network share.
    if not relative_path.anchor and path.suffix.lower() == ".ias":
        with suppress(InputError, OSError, ValueError):
            lines = map(str.strip, read_text(path, max_bytes=MAX_IAS_BYTES).splitlines())
            return [line for line in lines if line and not line.startswith("#")]
    return [""]


def _parse_shape(definition: str, origin_px: tuple[float, float]) -> dict[str, Any] | None:
    """Return the name and the shape under the keys of an AOI file, or None if `definition` is invalid."""
    if not (match := _BOX_PATTERN.fullmatch(definition) or _POLYGON_PATTERN.fullmatch(definition)):
        return None
    name = ((match[4] or "").strip() or match[2])[:100]
    coordinates = [
        float(text) - origin_px[index % 2] for index, text in enumerate(re.findall(_NUMBER, match[3]))
    ]
    x_px, y_px = coordinates[::2], coordinates[1::2]
    if min(x_px) == max(x_px) or min(y_px) == max(y_px):
        return None
    if match[1] == "FREEHAND":
        return {"name": name, "polygon": list(map(list, zip(x_px, y_px, strict=True)))}
    return {"name": name, match[1].lower(): [min(x_px), min(y_px), max(x_px), max(y_px)]}
