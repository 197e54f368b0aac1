"""Time each gaze reader on a generated recording at 1,000 Hz, beside pandas, pyxdf or pymovements.

    python benchmarks/gaze_readers.py [--hours 0.1] [--no-peers] [--pymovements] [FORMAT ...]

Blinks take 5% of the recording. The times are those of reading alone, without imports. Ours include
validation and the conversion to pixels. pandas reads only the columns that we do, and converts nothing.
"""

import argparse
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import polars as pl
from harness import DATA_DIRECTORY, get_peer_python, measure_commands, print_table

from candychest_analysis.gaze.formats.xdf_chunks import encode_chunk, encode_length

BLOCK_SAMPLES = 360_000
EYES = ("left", "right")
# `os.times` includes child processes, such as the EDF reader's.
TIMER = """import os, sys, time
path = sys.argv[1]
{}
start_s, cpu_start_s = time.perf_counter(), sum(os.times()[:4])
{}
print(time.perf_counter() - start_s, sum(os.times()[:4]) - cpu_start_s)"""
OUR_READER = (
    "from candychest.importers.gaze_files import GazeReadOptions, read_gaze_file\n"
    "from candychest_common.screen import Screen\nimport candychest.importers.xdf_gaze, h5py, pyxdf",
    "read_gaze_file(path, GazeReadOptions(default_screen=Screen()))",
)

type Block = tuple[np.ndarray, np.ndarray, np.ndarray]  # time in ms, x and y in px, NaN in a blink


def generate_blocks(sample_count: int) -> Iterator[Block]:
    generator = np.random.default_rng(0)
    for start in range(0, sample_count, BLOCK_SAMPLES):
        time_ms = 1_000_000 + np.arange(start, min(start + BLOCK_SAMPLES, sample_count))
        targets_px = generator.uniform(100, 1000, (2, BLOCK_SAMPLES // 300)).repeat(300, axis=1)
        x_px, y_px = (targets_px + generator.normal(0, 3, targets_px.shape))[:, : len(time_ms)].round(1)
        is_lost = time_ms % 3000 < 150
        yield time_ms, np.where(is_lost, np.nan, x_px), np.where(is_lost, np.nan, y_px)


def build_columns(name: str, block: Block) -> dict[str, object]:
    time_ms, x_px, y_px = block

    def for_each_eye(columns: dict[str, object], eyes: tuple[str, ...] = EYES) -> dict[str, object]:
        return {key.format(eye): value for eye in eyes for key, value in columns.items()}

    is_valid = pl.Series(~np.isnan(x_px))
    if name in ("smi", "gazepoint"):  # these write zeros for a lost eye
        x_px, y_px = np.nan_to_num(x_px), np.nan_to_num(y_px)
    pupil_mm = (x_px / 250).round(2)
    return {
        "table": {"time_s": time_ms / 1000, "x_px": x_px, "y_px": y_px},
        "tobii": {"Recording timestamp": time_ms * 1000, "Sensor": "Eye Tracker", "Participant name": "P01"}
        | for_each_eye(
            {
                "Gaze point {} X": x_px,
                "Gaze point {} Y": y_px,
                "Pupil diameter {}": pupil_mm,
                "Validity {}": pl.Series(["Invalid", "Valid"]).gather(is_valid.cast(pl.UInt32)),
            }
        ),
        "smi": {"Time": time_ms * 1000, "Type": "SMP", "Trial": 1}
        | for_each_eye(
            {"{} POR X [px]": x_px, "{} POR Y [px]": y_px, "{} Mapped Diameter [mm]": pupil_mm}, ("L", "R")
        ),
        "gazepoint": {
            "MEDIA_ID": 0,
            "TIME": time_ms / 1000,
            "BPOGX": (x_px / 1920).round(5),
            "BPOGY": (y_px / 1080).round(5),
            "BPOGV": is_valid.cast(pl.UInt8),
        }
        | for_each_eye({"{}PMM": pupil_mm, "{}PMMV": is_valid.cast(pl.UInt8)}, ("L", "R")),
        "asc": {"time": time_ms}
        | for_each_eye({"{}x": x_px, "{}y": y_px, "{}p": np.nan_to_num(x_px)})
        | {"flags": "....."},
        "titta": {"system_time_stamp": time_ms * 1000}
        | for_each_eye(
            {"{}_gaze_point_on_display_area_x": x_px / 1920, "{}_gaze_point_on_display_area_y": y_px / 1080}
        ),
        "iohub": {"session_id": 1, "time": time_ms / 1000, "status": 0}
        | for_each_eye({"{}_gaze_x": x_px - 960, "{}_gaze_y": 540 - y_px}),
    }[name]


def write_text(name: str, path: Path, sample_count: int) -> None:
    lost_cell = "   ." if name == "asc" else ""
    with path.open("wb") as file:
        if name == "asc":
            file.write(b"** CONVERTED FROM a.edf\nMSG\t1000000 RECCFG CR 1000 2 1 LR\n")
            file.write(b"START\t1000000 \tLEFT\tRIGHT\tSAMPLES\tEVENTS\n")
            file.write(b"SAMPLES\tGAZE\tLEFT\tRIGHT\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2\n")
        for index, block in enumerate(generate_blocks(sample_count)):
            pl.DataFrame(build_columns(name, block), nan_to_null=True).write_csv(
                file, separator="\t", include_header=index == 0 and name != "asc", null_value=lost_cell
            )
        if name == "asc":
            file.write(b"END\t%d \tSAMPLES\tEVENTS\tRES\t 47.75\t 45.92\n" % (1_000_000 + sample_count))


def write_hdf5(name: str, path: Path, sample_count: int) -> None:
    table = pl.concat(pl.DataFrame(build_columns(name, block)) for block in generate_blocks(sample_count))
    table = table.with_columns(pl.col("^.*gaze.*$").cast(pl.Float32))
    with h5py.File(path, "w") as root:
        if name == "iohub":
            root["data_collection/events/eyetracker/BinocularEyeSampleEvent"] = table.to_numpy(
                structured=True
            )
            return
        root["gaze/axis0"] = np.array(table.columns, "S")
        for index, columns in enumerate([table.columns[:1], table.columns[1:]]):
            root[f"gaze/block{index}_items"] = np.array(columns, "S")
            root[f"gaze/block{index}_values"] = table[columns].to_numpy()


def write_xdf(path: Path, sample_count: int) -> None:
    stream_id = struct.pack("<I", 1)
    labels = [f"{eye}_{name}" for eye in EYES for name in ("x", "y", "pupil")]
    channels = "".join(f"<channel><label>{label}</label></channel>" for label in labels)
    header = "<name>Tobii</name><type>Gaze</type><channel_count>6</channel_count>"
    header += "<nominal_srate>1000</nominal_srate><channel_format>float32</channel_format>"
    with path.open("wb") as file:
        file.write(
            b"XDF:"
            + encode_chunk(
                2, stream_id + f"<info>{header}<desc><channels>{channels}</channels></desc></info>".encode()
            )
        )
        for time_ms, x_px, y_px in generate_blocks(sample_count):
            rows = np.zeros(len(time_ms), [("stamp_size", "u1"), ("time_s", "<f8"), ("values", "<f4", 6)])
            rows["stamp_size"], rows["time_s"] = 8, time_ms / 1000
            rows["values"] = np.column_stack([x_px / 1920, y_px / 1080, x_px / 250] * 2)
            for chunk in np.array_split(rows, len(rows) // 500 or 1):
                file.write(encode_chunk(3, stream_id + encode_length(len(chunk)) + chunk.tobytes()))


PANDAS = ("pandas", "import pandas as pd", "pd.read_csv(path, sep='\\t')")
PYMOVEMENTS = ("pymovements", "import pymovements as pm", "pm.gaze.from_asc(path)")
H5PY_IMPORTS = "import h5py, pandas as pd"
FORMATS: dict[str, tuple[Callable[[Path, int], None] | None, tuple[str, str, str]]] = {
    **{name: (partial(write_text, name), PANDAS) for name in ("table", "tobii", "smi", "gazepoint")},
    "asc": (
        partial(write_text, "asc"),
        (
            "pandas",
            PANDAS[1],
            "pd.read_csv(path, sep='\\t', skiprows=4, header=None, usecols=range(7), comment='E', "
            "na_values='   .')",
        ),
    ),
    "xdf": (write_xdf, ("pyxdf", "import pyxdf", "pyxdf.load_xdf(path, dejitter_timestamps=False)")),
    "titta": (
        partial(write_hdf5, "titta"),
        ("h5py", H5PY_IMPORTS, "[pd.DataFrame(h5py.File(path)[f'gaze/block{i}_values'][:]) for i in (0, 1)]"),
    ),
    "iohub": (
        partial(write_hdf5, "iohub"),
        (
            "h5py",
            H5PY_IMPORTS,
            "pd.DataFrame(h5py.File(path)['data_collection/events/eyetracker/BinocularEyeSampleEvent'][:])",
        ),
    ),
    "edf": (None, ("eyelinkio", "import eyelinkio", "eyelinkio.read_edf(path)")),  # nothing writes EDF
}


def measure_reader(python: object, imports: str, call: str, path: Path) -> list[str]:
    usage = measure_commands([python, "-c", TIMER.format(imports, call), path])
    return [*(f"{float(text):.2f}" for text in usage.stdout.split()[-2:]), f"{usage.peak_mb:.0f}"]


def measure_format(name: str, arguments: argparse.Namespace) -> list[object]:
    write_file, peer = FORMATS[name]
    python: object = sys.executable
    if name == "asc" and arguments.pymovements:
        python, peer = get_peer_python("pymovements", ["pymovements"]), PYMOVEMENTS
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / name if write_file else DATA_DIRECTORY / "trackers" / "eyelink.edf"
        if write_file:
            write_file(path, round(arguments.hours * 3_600_000))
        row = [name, f"{path.stat().st_size / 1e6:.0f}", *measure_reader(sys.executable, *OUR_READER, path)]
        return row + ([""] * 4 if arguments.no_peers else [peer[0], *measure_reader(python, *peer[1:], path)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", choices=FORMATS)
    parser.add_argument("--hours", type=float, default=0.1)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--pymovements", action="store_true", help="the peer for ASC, in place of pandas")
    options = parser.parse_args()
    print_table(
        [
            "format",
            "file, MB",
            "our s",
            "our CPU s",
            "our peak MB",
            "peer",
            "its s",
            "its CPU s",
            "its peak MB",
        ],
        (measure_format(name, options) for name in options.formats or FORMATS),
    )
