"""The HDF5 files of Titta and of PsychoPy's ioHub. Pickled columns are never loaded."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from candychest_analysis.gaze.formats.normalisation import average_eyes, find_gap_indices, mask_values
from candychest_analysis.gaze.formats.recording import (
    EYE_PREFIXES,
    GazeFile,
    GazeRecording,
    Message,
    Samples,
    ScreenGeometry,
    validate_counts,
)
from candychest_analysis.gaze.formats.rows import MAX_RECORDINGS, compute_median_distance_mm
from candychest_common.errors import InputError

TITTA, IOHUB = "Titta", "PsychoPy ioHub"
BLOCK_BYTES = 2_000_000
MAX_ROW_BYTES = 10_000
MAX_COMPRESSION_RATIO = 1100  # the most that deflate achieves
MAX_SIDECAR_BYTES = 1_000_000
MAX_MESSAGE_BYTES = 200_000_000
MIN_PAUSE_S = 0.5

_IOHUB_EVENTS = "data_collection/events"
_IOHUB_TABLES = ("BinocularEyeSampleEvent", "GazepointSampleEvent", "MonocularEyeSampleEvent")
_IOHUB_PUPIL_DIAMETER_MM = 77
_IOHUB_EYE_CODES = {"left_": 21, "right_": 22}
_IOHUB_LOST_STATUSES = {"left_": (20, 22), "right_": (2, 22), "": (2, 20, 22)}


def detect_hdf5_format(path: Path) -> str | None:
    with _open_file(path) as root:
        if _get_dataset(root, "gaze/axis0") is not None:
            return TITTA
        return None if _get_member(root, _IOHUB_EVENTS) is None else IOHUB


def read_hdf5_file(file: GazeFile) -> None:
    with _open_file(file.path) as root, np.errstate(invalid="ignore", over="ignore"):
        (_read_titta if file.format == TITTA else _read_iohub)(file, root)
    for recording in file.recordings:
        # These programs store a row for a lost eye too, so a gap means that the script stopped recording.
        time_s = recording.samples["time_s"]
        recording.break_times_s = time_s[find_gap_indices(time_s, MIN_PAUSE_S)].tolist()
        if recording.break_times_s:
            file.add_warning(f"{file.path}: gaps of over {MIN_PAUSE_S} s count as pauses, not as lost gaze.")


@contextmanager
def _open_file(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as root:
            yield root
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is a damaged HDF5 file, or lacks a gaze column ({error}).") from None


def _get_member(root: h5py.File, name: str) -> h5py.HLObject | None:
    """Return the member `name`, unless it is absent or a link leads to it, which could leave the file."""
    member = root
    for part in name.split("/"):
        if not isinstance(member, h5py.Group) or not isinstance(
            member.get(part, getlink=True), h5py.HardLink
        ):
            return None
        member = member[part]
    return member


def _get_dataset(root: h5py.File, name: str) -> h5py.Dataset | None:
    """Return the array `name`, unless it is pickled, stored elsewhere, or larger than the file can hold."""
    dataset = _get_member(root, name)
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual or not dataset.shape:
        return None
    validate_counts(Path(root.filename), sample_count=len(dataset))
    max_bytes = min(MAX_ROW_BYTES * len(dataset), MAX_COMPRESSION_RATIO * root.id.get_filesize())
    if dataset.dtype.hasobject or dataset.nbytes > max_bytes:
        return None
    _validate_field_sizes(dataset)
    return dataset


def _validate_field_sizes(dataset: h5py.Dataset) -> None:
    """h5py widens a float whose stored type is damaged. Its fields then overlap, and reading them crashes."""
    stored_type = dataset.id.get_type()
    for index, name in enumerate(dataset.dtype.names or ()):
        if dataset.dtype[name].itemsize != stored_type.get_member_type(index).get_size():
            raise ValueError(f"the type of '{name}' is not valid")


def _read_columns(dataset: h5py.Dataset, keys: dict[str, int | str]) -> Samples:
    """Return the columns at `keys`, which are indices of a matrix or names of a record's fields."""
    # A block is whole chunks, since each is decompressed whole, and small enough for the processor's cache.
    chunk_rows = dataset.chunks[0] if dataset.chunks else 1
    row_count = (BLOCK_BYTES * len(dataset) // max(dataset.nbytes, 1) // chunk_rows + 1) * chunk_rows
    columns = {}
    for start in range(0, len(dataset), row_count):
        block = dataset[start : start + row_count]
        for name, key in keys.items():
            values = block[key] if isinstance(key, str) else block[:, key]
            if name not in columns:
                columns[name] = np.empty(len(dataset), values.dtype)
            columns[name][start : start + len(block)] = values
    return columns


def _read_pandas_columns(root: h5py.File, key: str, names: list[str]) -> Samples:
    """Return those `names` that a DataFrame in pandas' fixed layout has as plain numbers."""
    columns: Samples = {}
    for number in range(100):
        if (items := _get_dataset(root, f"{key}/block{number}_items")) is None:
            break
        values = _get_dataset(root, f"{key}/block{number}_values")
        labels = [label.decode(errors="replace") for label in items[:1000]]
        keys: dict[str, int | str] = {
            name: labels.index(name) for name in names if name in labels and name not in columns
        }
        # pandas stores a placeholder with `value_type` for an empty block.
        if keys and values is not None and "value_type" not in values.attrs:
            columns |= _read_columns(values, keys)
    return columns


def _read_titta(file: GazeFile, root: h5py.File) -> None:
    sources = {
        "x_px": ("gaze_point_on_display_area_x", "gaze_point"),
        "y_px": ("gaze_point_on_display_area_y", "gaze_point"),
        "pupil_mm": ("pupil_diameter", "pupil"),
        "distance_mm": ("gaze_origin_in_user_coordinates_z", "gaze_origin"),
    }
    names = [
        name for value, flag in sources.values() for name in (value, f"{flag}_valid", f"{flag}_validity")
    ]
    columns = _read_pandas_columns(
        root, "gaze", ["system_time_stamp", *(prefix + name for prefix in EYE_PREFIXES for name in names)]
    )
    samples: Samples = {"time_s": columns.pop("system_time_stamp") / 1e6}
    for prefix in EYE_PREFIXES:
        for name, (source, flag) in sources.items():
            if name.endswith("_px") or prefix + source in columns:
                flags = columns.get(f"{prefix}{flag}_valid", columns.get(f"{prefix}{flag}_validity"))
                values = columns.pop(prefix + source).astype(np.float32, copy=False)
                samples[prefix + name] = values if flags is None else mask_values(values, flags == 0)
    if eyes := [samples.pop(name) for name in ("left_distance_mm", "right_distance_mm") if name in samples]:
        samples["distance_mm"] = average_eyes(eyes)
    message_times_us = _read_pandas_columns(root, "msg", ["system_time_stamp"]).get(
        "system_time_stamp", np.zeros(0)
    )
    validate_counts(file.path, message_count=len(message_times_us))
    if len(message_times_us):
        file.add_warning(
            f"{file.path}: the texts of its {len(message_times_us):,} messages are pickled, and unpickling "
            "can run code, so only their times are read."
        )
    file.recordings.append(
        GazeRecording(
            samples,
            units="fraction",
            geometry=ScreenGeometry(
                None, _read_titta_size_mm(file.path), compute_median_distance_mm(samples)
            ),
            messages=[Message(float(time_us) / 1e6, "") for time_us in message_times_us],
        )
    )


def _read_titta_size_mm(path: Path) -> tuple[float, float] | None:
    """Return the screen's size from the JSON file that Titta saves beside the data."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError, OverflowError):
        with path.with_suffix(".json").open("rb") as sidecar:
            area = json.loads(sidecar.read(MAX_SIDECAR_BYTES))["display_area"]
        return round(float(area["width"]), 1), round(float(area["height"]), 1)
    return None


def _read_iohub(file: GazeFile, root: h5py.File) -> None:
    tables = (_get_dataset(root, f"{_IOHUB_EVENTS}/eyetracker/{name}") for name in _IOHUB_TABLES)
    table = max((table for table in tables if table is not None), key=len, default=None)
    if table is None or not len(table):
        raise InputError(f"{file.path} is an ioHub file without eye samples; enable saving them in PsychoPy.")
    prefixes = EYE_PREFIXES if "left_gaze_x" in table.dtype.names else ("",)
    fields = ("gaze_x", "gaze_y", "pupil_measure1", "pupil_measure1_type")
    names = [
        "time",
        "session_id",
        "status",
        "eye",
        *(prefix + name for prefix in prefixes for name in fields),
    ]
    columns = _read_columns(table, {name: name for name in names if name in table.dtype.names})
    samples = {"time_s": columns["time"]}
    for prefix in prefixes:
        is_lost = np.any([columns["status"] == status for status in _IOHUB_LOST_STATUSES[prefix]], axis=0)
        values = {f"{axis}_px": columns.pop(f"{prefix}gaze_{axis}") for axis in "xy"}
        if f"{prefix}pupil_measure1" in columns:
            is_mm = (columns[f"{prefix}pupil_measure1_type"] == _IOHUB_PUPIL_DIAMETER_MM).any()
            values["pupil_mm" if is_mm else "pupil_au"] = columns.pop(f"{prefix}pupil_measure1")
        for name, column in values.items():
            masked = mask_values(column, is_lost)
            if prefix or name.endswith("_px"):
                samples[prefix + name] = masked
            for eye, code in _IOHUB_EYE_CODES.items() if not prefix and "eye" in columns else ():
                if (is_eye := columns["eye"] == code).any():
                    samples[eye + name] = np.where(is_eye, masked, np.nan)
    messages = _read_iohub_messages(file, root)
    owners = columns["session_id"]
    session_ids = np.unique(np.append(owners[:1], owners[1:][owners[1:] != owners[:-1]])).tolist()
    if len(session_ids) > MAX_RECORDINGS:
        raise InputError(f"{file.path} has more than the limit of {MAX_RECORDINGS:,} recordings.")
    selections: list[slice | np.ndarray] = [slice(None)]
    if len(session_ids) > 1:
        order = np.argsort(owners, kind="stable")
        selections = list(np.split(order, owners[order].searchsorted(session_ids[1:])))
    for session_id, rows in zip(session_ids, selections, strict=True):
        file.recordings.append(
            GazeRecording(
                {name: values[rows] for name, values in samples.items()},
                str(session_id) if len(session_ids) > 1 else "",
                units=None,  # those of the experiment's window, which the file does not name
                origin="centre",
                messages=messages[session_id],
            )
        )


def _read_iohub_messages(file: GazeFile, root: h5py.File) -> defaultdict[int, list[Message]]:
    """Return the messages of each session ID."""
    messages = defaultdict(list)
    table = _get_dataset(root, f"{_IOHUB_EVENTS}/experiment/MessageEvent")
    if table is not None:
        validate_counts(file.path, message_count=len(table))
        if table.nbytes > MAX_MESSAGE_BYTES:
            raise InputError(
                f"{file.path} has more than the limit of {MAX_MESSAGE_BYTES / 1e6:g} MB of messages."
            )
        for session_id, time_s, text in table[:][["session_id", "time", "text"]].tolist():
            messages[session_id].append(Message(time_s, text.decode(errors="replace")))
    return messages
