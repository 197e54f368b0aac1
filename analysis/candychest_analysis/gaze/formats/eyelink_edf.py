"""EyeLink EDF, read through SR Research's own library, which the extra `edf` installs."""

import importlib.util
import io
import subprocess
import sys
from pathlib import Path

import numpy as np

from candychest_analysis.gaze.formats.eyelink import add_eyelink_recording
from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    MAX_SAMPLES,
    GazeFile,
    Message,
    validate_counts,
)
from candychest_common.errors import InputError
from candychest_common.progress import show_progress

BASE_TIMEOUT_S = 60
TIMEOUT_S_PER_MB = 10
EYE_FLAGS = (0x8000, 0x4000)  # left, right
GAZE_FLAG = 0x0400
HALF_MILLISECOND_FLAG = 0x0002


def read_eyelink_edf(file: GazeFile) -> None:
    path = file.path
    if importlib.util.find_spec("eyelinkio") is None:
        raise InputError(
            f"{path} is an EyeLink EDF file, which needs SR Research's library; convert it to ASC, or "
            "install the extra 'edf': run uv tool install --python 3.14 \".[edf]\" in Candy Chest's checkout."
        )
    # The library prints to stdout, and can crash or hang on a damaged file, so it gets a process of its own.
    worker = Path(__file__).with_name("eyelink_edf_worker.py")
    try:
        with show_progress("Reading gaze", None):
            process = subprocess.run(
                [sys.executable, "-P", worker, path.resolve(), str(MAX_SAMPLES + 1)],
                capture_output=True,
                check=True,
                timeout=BASE_TIMEOUT_S + TIMEOUT_S_PER_MB * path.stat().st_size / 1e6,
            )
    except subprocess.SubprocessError:
        raise InputError(
            f"{path} is a damaged EyeLink EDF file, or SR Research's library does not run on this computer; "
            "try converting it to ASC with `edf2asc -failsafe`."
        ) from None
    stream = io.BytesIO(process.stdout)
    rows, message_times_ms, message_bytes, block_edges = (np.load(stream) for _ in range(4))
    del process, stream
    validate_counts(path, sample_count=len(rows), message_count=len(message_times_ms))
    samples = {"time_s": (rows["time"] + 0.5 * (rows["flags"] & HALF_MILLISECOND_FLAG > 0)) / 1000}
    for index, (prefix, eye_flag) in enumerate(zip(EYE_PREFIXES, EYE_FLAGS, strict=True)):
        has_gaze = rows["flags"] & (eye_flag | GAZE_FLAG) == eye_flag | GAZE_FLAG
        for name, source in {"x_px": "gx", "y_px": "gy", "pupil_au": "pa"}.items() if has_gaze.any() else ():
            samples[prefix + name] = np.where(has_gaze, rows[source][:, index], np.nan)
    if len(samples) == 1:
        raise InputError(f"{path} is an EyeLink EDF file without gaze samples.")
    if len(block_edges) and block_edges[-1, 1]:
        file.report_damage(f"{path} ends during a recording, so it was cut short.")
    texts = message_bytes.tobytes().decode(errors="replace").split("\0")
    messages = [
        Message(time_ms / 1000, text.strip())
        for time_ms, text in zip(message_times_ms.tolist(), texts, strict=False)
    ]
    block_starts_s = [time_ms / 1000 for time_ms, is_start in block_edges.tolist() if is_start]
    add_eyelink_recording(file, samples, messages, block_starts_s)
