"""Recognition of a gaze file's format by its content, and dispatch to its reader."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from candychest_analysis.gaze.formats.eyelink_asc import read_eyelink_asc
from candychest_analysis.gaze.formats.eyelink_edf import read_eyelink_edf
from candychest_analysis.gaze.formats.gazepoint import read_gazepoint_export
from candychest_analysis.gaze.formats.recording import GazeFile
from candychest_analysis.gaze.formats.smi import read_smi_export
from candychest_analysis.gaze.formats.text import HEAD_ROWS, decode_head, normalise_header
from candychest_analysis.gaze.formats.tobii import read_tobii_export

KNOWN_FORMATS = (
    "Tobii Pro Lab and Studio, Titta HDF5, PsychoPy ioHub, EyeLink ASC and EDF, SMI IDF Converter and "
    "BeGaze, Gazepoint, XDF, and a table with time_s, x_px and y_px or with `time_column`, `x_column` "
    "and `y_column`"
)
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_PICKLE_PATTERN = re.compile(rb"\x80[\x02-\x05]")
_ASC_PATTERN = re.compile(
    r"^(\*\* (CONVERTED FROM|TYPE: EDF_FILE)|SAMPLES\s+(GAZE|HREF|PUPIL)\s)", re.MULTILINE
)

# A header has the format if each pattern matches the start of one of its cells, after `normalise_header`.
_TABLE_FORMATS: list[tuple[str, list[str], Callable[..., None]]] = [
    (
        "Tobii Studio",
        ["(recording)?timestamp", r"gazepoint\w*\(adcspx\)|gazepointx(left|right)"],
        read_tobii_export,
    ),
    ("Tobii Pro Lab", ["recordingtimestamp", "gazepoint"], read_tobii_export),
    ("SMI IDF Converter", ["time$", "type$", r"[lrb](por|raw)x\[px\]"], read_smi_export),
    ("SMI BeGaze", [r"recordingtime\[ms\]"], read_smi_export),
    ("Gazepoint", [r"time($|\()", "[blr]pogx$"], read_gazepoint_export),
]


class MakerFormat(NamedTuple):
    name: str
    read: Callable[[GazeFile], None]  # fills the file


def is_pickle(head: bytes) -> bool:
    return bool(_PICKLE_PATTERN.match(head))


def detect_maker_format(path: Path, head: bytes) -> MakerFormat | None:
    """Return the format of the file whose content begins with `head`, or None if it is no maker's."""
    if head.startswith(_HDF5_MAGIC):
        from candychest_analysis.gaze.formats.hdf5 import detect_hdf5_format, read_hdf5_file

        hdf5_format = detect_hdf5_format(path)
        return MakerFormat(hdf5_format, read_hdf5_file) if hdf5_format else None
    if head.startswith(b"SR_RESEARCH"):
        return MakerFormat("EyeLink EDF", read_eyelink_edf)
    text = decode_head(head)
    if _ASC_PATTERN.search(text):
        return MakerFormat("EyeLink ASC", read_eyelink_asc)
    for index, line in enumerate(text.split("\n", HEAD_ROWS)[:HEAD_ROWS]):
        if "time" not in line.lower():
            continue
        cells = re.sub("[\t;,]", "\n", normalise_header(line))
        for name, patterns, read_format in _TABLE_FORMATS:
            if all(re.search(f"^({pattern})", cells, re.MULTILINE) for pattern in patterns):
                return MakerFormat(
                    "SMI BeGaze" if text.startswith("## [BeGaze]") else name,
                    partial(read_format, head=text, header_index=index),
                )
    return None
