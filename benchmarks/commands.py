"""Time and memory of every command and its Python function, on a small, a typical and a tenfold input.

Each measurement is of a whole process on generated input, and the function is timed inside that process.
Growth is the ratio of the tenfold input's cost to the typical one's, so above 10 the cost is superlinear.
Inputs marked * are shorter than a lab's unless --full is given, which takes hours.
"""

import argparse
import os
import re
import shlex
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import click
import faces_peers
import inputs
import peers
from harness import CANDYCHEST, TIMED_COMMAND, ResourceUsage, measure_commands, print_table
from inputs import BenchmarkInput

import candychest
from candychest.cli.main import root

# A command faster than this is repeated, and its median is reported.
FAST_COMMAND_S, FAST_COMMAND_RUN_COUNT = 0.6, 5
SIMULATION_OPTIONS = "--participant P --out out --player typical --seed 1 --speed 1000 --headless"
SCREEN_OPTIONS = "--screen-px 1920x1080 --screen-mm 531x299 --distance-mm 720"
GROUP_OPTIONS = "--labels groups.csv --out out"
COLUMN_NAMES = ["command", "input", "command, s", "function, s", "MB", "growth: time, memory", "peer, s"]
READ_SESSION_SCRIPT = """
import time, candychest
open_session, start_s = candychest.open_session, time.perf_counter()
with open_session("P.h5") as session:
    session.gaze, session.mouse, session.markers, session.frame_at(session.duration_s / 2)
print(f"function_s={time.perf_counter() - start_s}")
"""
FIND_FACES_SCRIPT = """
import time, candychest
find_faces, start_s = candychest.find_faces, time.perf_counter()
find_faces("P.h5", time_s=1)
print(f"function_s={time.perf_counter() - start_s}")
"""


class Peer(NamedTuple):
    name: str
    build_command: Callable[[int], list[object] | None]  # of the input size; None if not installed
    size_indices: tuple[int, ...] = (0, 1, 2)  # the input sizes that it runs on


class BenchmarkRow(NamedTuple):
    name: str
    arguments: str  # the arguments of `candychest`; {size} is the input size
    input: BenchmarkInput
    peer: Peer | None = None

    @property
    def function(self) -> str | None:
        command = self.name.split(",")[0]
        return {"--help": None, "import": "import_session"}.get(
            command, command.replace(" ", "_").replace("-", "_")
        )

    def build_command(self, size: int) -> list[object]:
        arguments = shlex.split(self.arguments.format(size=size))
        if self.function == "open_session":
            return [sys.executable, "-c", READ_SESSION_SCRIPT]
        if self.function == "find_faces":
            return [sys.executable, "-c", FIND_FACES_SCRIPT]
        if self.function is None:
            return [*CANDYCHEST, *arguments]
        return [*TIMED_COMMAND, self.function, *arguments]


def create_peer(
    name: str, function: Callable[..., object], *arguments: str, size_indices: tuple[int, ...] = (0, 1, 2)
) -> Peer:
    return Peer(name, lambda _: peers.build_command(function, *arguments), size_indices)


def build_mediapipe_command(length_s: int) -> list[object]:
    return [*faces_peers.get_peer_command("mediapipe"), "face.mp4", 0, length_s * inputs.RATE_HZ]


def create_export_row(
    export_format: str, source: BenchmarkInput, baseline: Peer | None = None
) -> BenchmarkRow:
    return BenchmarkRow(
        f"export, {export_format}", f"export P.h5 --format {export_format} --out out", source, baseline
    )


def copy_version_1_model(directory: Path, _: int) -> None:
    shutil.copy(Path(__file__).parents[1] / "tests/stored/0.3.1/fitted.json", directory / "m.json")


VERSION_1_MODEL = BenchmarkInput(copy_version_1_model)
PYTHON = Peer("Python's start", lambda _: [sys.executable, "-c", "pass"])
H5PY = create_peer("h5py reads the summary", peers.read_summary_with_h5py, "P.h5")
SHA256 = create_peer("SHA-256 of the file", peers.compute_file_checksum, "P.h5")
TABLES = create_peer("h5py to pandas", peers.read_tables_with_h5py, "P.h5")
TO_CSV = create_peer("pandas writes the samples", peers.read_tables_with_h5py, "P.h5", "out")
COPY = create_peer("copying the file", peers.copy_file, "P.h5")
COPY_JOURNAL = create_peer("copying the file", peers.copy_file, "P.journal")
PYXDF = create_peer("pyxdf only reads", peers.load_with_pyxdf, "P_visit1.xdf")
FFMPEG = create_peer("FFmpeg re-encodes the face", peers.transcode_with_ffmpeg, "face.mp4")
I2MC = create_peer(
    "I2MC", peers.detect_i2mc_fixations, "gaze.csv", "[1920, 1080, 531, 299, 720]", size_indices=(0,)
)
SKLEARN = create_peer(
    "scikit-learn, a fifth of the test", peers.run_sklearn_permutations, "features.csv", size_indices=(1,)
)
PINGOUIN = create_peer("pingouin", peers.run_pingouin_comparison, "means.csv")
TAM = Peer("TAM", lambda _: peers.build_tam_command("answers.csv"), size_indices=(1,))

ROWS = [
    BenchmarkRow("--help", "--help", inputs.LAB, PYTHON),
    BenchmarkRow("--help, of a command", "recognition play --help", inputs.LAB, PYTHON),
    BenchmarkRow("console, first frame", "", inputs.LAB),
    BenchmarkRow("check", "check", inputs.LAB),
    BenchmarkRow("demo", "demo", inputs.LAB),
    BenchmarkRow("play, simulated", f"play --script script.yaml {SIMULATION_OPTIONS}", inputs.SCRIPT),
    BenchmarkRow("info", "info P.h5", inputs.SESSION_WITH_VIDEO, H5PY),
    BenchmarkRow("info, no video", "info P.h5", inputs.SESSION, H5PY),
    BenchmarkRow("info, --verify", "info P.h5 --verify", inputs.SESSION_WITH_VIDEO, SHA256),
    BenchmarkRow("find_faces", "", inputs.CLIP),
    BenchmarkRow("open_session, all streams", "", inputs.SESSION_WITH_VIDEO, TABLES),
    BenchmarkRow("recover", "recover P.journal", inputs.CRASHED, COPY_JOURNAL),
    BenchmarkRow("amend", "amend P.h5 --age-months 51", inputs.SESSION_WITH_VIDEO, H5PY),
    BenchmarkRow("withdraw", "withdraw P . --yes", inputs.ANALYSED),
    BenchmarkRow("withdraw, --video-only", "withdraw P . --yes --video-only", inputs.SESSION_WITH_VIDEO),
    BenchmarkRow("analyse", "analyse P.h5", inputs.SESSION),
    BenchmarkRow("analyse, again", "analyse P.h5", inputs.ANALYSED),
    BenchmarkRow("analyse, with video", "analyse P.h5", inputs.CLIP),
    BenchmarkRow("analyse, a directory", "analyse sessions", inputs.COHORT),
    BenchmarkRow(
        "faces",
        "faces face.mp4 --out faces.csv",
        inputs.CLIP,
        Peer("MediaPipe's mesh", build_mediapipe_command, size_indices=(0, 1)),  # faces.py has the rest
    ),
    BenchmarkRow("gaze", f"gaze gaze.csv {SCREEN_OPTIONS} --out events.csv", inputs.EXPORTED, I2MC),
    BenchmarkRow(
        "estimate-gaze",
        "estimate-gaze face.mp4 --targets targets.csv --out gaze.csv",
        inputs.CLIP_WITH_TARGETS,
    ),
    BenchmarkRow("replay, first frame", "replay P.h5", inputs.SESSION_WITH_VIDEO),
    BenchmarkRow("replay, --export", "replay P.h5 --export replay.mp4", inputs.ANALYSED_CLIP, FFMPEG),
    create_export_row("csv", inputs.ANALYSED, TO_CSV),
    create_export_row("spss", inputs.ANALYSED),
    create_export_row("bids", inputs.ANALYSED),
    create_export_row("xdf", inputs.ANALYSED),
    create_export_row("facereader", inputs.ANALYSED_CLIP),
    create_export_row("video", inputs.SESSION_WITH_VIDEO, COPY),
    BenchmarkRow("import, XDF", "import P_visit1.xdf --out out", inputs.EXPORTED, PYXDF),
    BenchmarkRow("import, a directory", f"import files {SCREEN_OPTIONS} --out out", inputs.GAZE_TABLES),
    BenchmarkRow("import, video", "import face.mp4 --out out", inputs.CLIP, FFMPEG),
    BenchmarkRow(
        "risk fit",
        "risk fit features.csv --label group --positive case --out m.json",
        inputs.FEATURES,
        SKLEARN,
    ),
    BenchmarkRow(
        "risk norms",
        "risk norms typical.csv --higher value_0,value_1,value_2 --out m.json",
        inputs.TYPICAL_FEATURES,
    ),
    BenchmarkRow(
        "risk apply", "risk apply m.json features.csv --new-children --out levels.csv", inputs.MODEL
    ),
    BenchmarkRow(
        "risk validate",
        "risk validate m.json features.csv --label group --positive case --new-children --out out",
        inputs.MODEL,
    ),
    BenchmarkRow(
        "risk handout",
        "risk handout m.json features.csv --new-children --next-steps Call --out out",
        inputs.MODEL,
    ),
    BenchmarkRow("risk plan", "risk plan", inputs.LAB),
    BenchmarkRow("risk strip", "risk strip m.json", VERSION_1_MODEL),
    BenchmarkRow("study retest", f"study retest run1 run2 {GROUP_OPTIONS}", inputs.FACE_TABLES),
    BenchmarkRow("study compare", f"study compare run1 {GROUP_OPTIONS}", inputs.FACE_TABLES),
    BenchmarkRow(
        "study compare, a table",
        "study compare means.csv --subject child --within emotion --value value --out out",
        inputs.MEANS,
        PINGOUIN,
    ),
    BenchmarkRow(
        "study timecourse",
        "study timecourse sessions --event question --value *_face --within visitor --out out",
        inputs.COHORT,
    ),
    BenchmarkRow("study mixed", "study mixed trials.csv --value correct --out out", inputs.TRIALS),
    BenchmarkRow(
        "study correlate",
        "study correlate trials.csv --score confidence --where item=0 --out out",
        inputs.TRIALS,
    ),
    BenchmarkRow("study reliability", "study reliability trials.csv --out out", inputs.TRIALS),
    BenchmarkRow("study agreement", "study agreement P.h5 --coders AB,CD --out out", inputs.CODED),
    BenchmarkRow("elan export", "elan export P.h5 --out out.eaf", inputs.CODED),
    BenchmarkRow("elan import", "elan import P.h5 P.eaf --coder EF", inputs.CODED),
    BenchmarkRow("study ambiguity", f"study ambiguity labelled {GROUP_OPTIONS}", inputs.FACE_TABLES),
    BenchmarkRow(
        "recognition play, simulated", f"recognition play --items {{size}} {SIMULATION_OPTIONS}", inputs.ITEMS
    ),
    BenchmarkRow(
        "recognition calibrate",
        "recognition calibrate answers.csv --keep-misfits --out fit.json",
        inputs.RESPONSES,
        TAM,
    ),
    BenchmarkRow(
        "recognition simulate",
        "recognition simulate bank.json --people {size} --out out",
        inputs.SIMULATED_PEOPLE,
    ),
    BenchmarkRow(
        "recognition predict", "recognition predict trials.csv --label group --positive case", inputs.TRIALS
    ),
    BenchmarkRow("train evaluate", "train evaluate pictures --cropped --out out", inputs.CROPS),
    BenchmarkRow("train fit", "train fit pictures --cropped --out out", inputs.CROPS),
    BenchmarkRow(
        "train compress, quantising",
        "train compress pictures --cropped --methods quantise --out out",
        inputs.CROPS,
    ),
]


def find_commands_without_row() -> list[str]:
    commands = {
        f"{name} {subcommand_name}".strip()
        for name, command in root.commands.items()
        for subcommand_name in (command.commands if isinstance(command, click.Group) else [""])
    }
    functions = {name for name in candychest.__all__ if name.islower()} - {row.function for row in ROWS}
    return sorted(functions | commands - {row.name.split(",")[0] for row in ROWS})


def measure_command(command: list[object], input_directory: Path) -> ResourceUsage:
    """Measure `command` in a fresh copy of `input_directory`."""

    def measure_once() -> ResourceUsage:
        with tempfile.TemporaryDirectory(dir=input_directory.parent) as temporary_directory:
            inputs.copy_as_hard_links(input_directory, Path(temporary_directory, "input"))
            return measure_commands(command, directory=Path(temporary_directory, "input"))

    runs = [measure_once()]
    if runs[0].wall_s < FAST_COMMAND_S:
        runs += [measure_once() for _ in range(FAST_COMMAND_RUN_COUNT - 1)]
    return statistics.median_low(runs)


def measure_row(row: BenchmarkRow, cache_directory: Path, options: argparse.Namespace) -> list[str]:
    scale, has_multiple_sizes = row.input.reduction_factor if options.full else 1, len(row.input.sizes) > 1
    sizes = [*row.input.sizes[:-2], *(scale * size for size in row.input.sizes[-2:])]
    directories = [row.input.get_directory(size, cache_directory) for size in sizes]
    usages = [
        measure_command(row.build_command(size), directory)
        for size, directory in zip(sizes, directories, strict=True)
    ]
    print(f"{row.name}: CPU s", *(f"{usage.cpu_s:.2f}" for usage in usages), file=sys.stderr)
    function_durations_s = [
        float(match) for usage in usages for match in re.findall(r"function_s=(\S+)", usage.stdout)
    ]
    peer_durations_s = []
    for index, (size, directory) in enumerate(zip(sizes, directories, strict=True)):
        command = (
            row.peer and options.peers and index in row.peer.size_indices and row.peer.build_command(size)
        )
        peer_durations_s.append(measure_command(command, directory).wall_s if command else None)
    input_cell = growth_cell = ""
    if has_multiple_sizes:
        shortened_marker = "*" if row.input.reduction_factor > 1 and not options.full else ""
        input_cell = f"{' / '.join(f'{size:,}' for size in sizes)} {row.input.unit}{shortened_marker}"
        time_growth = function_durations_s[-1] / function_durations_s[-2]
        growth_cell = f"{time_growth:.1f}, {usages[-1].peak_mb / usages[-2].peak_mb:.1f}"
    return [
        row.name,
        input_cell,
        format_durations([usage.wall_s for usage in usages]),
        format_durations(function_durations_s),
        " / ".join(f"{usage.peak_mb:,.0f}" for usage in usages),
        growth_cell,
        f"{row.peer.name}: {format_durations(peer_durations_s)}" if row.peer else "",
    ]


def format_durations(durations_s: list[float | None]) -> str:
    return " / ".join("–" if each is None else f"{each:.{2 if each < 1 else 1}f}" for each in durations_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these rows, such as info or 'export*'")
    parser.add_argument("--full", action="store_true", help="give every input a lab's real size")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here between runs")
    options = parser.parse_args()
    if missing_names := find_commands_without_row():
        raise SystemExit(f"These have no row: {', '.join(missing_names)}")
    rows_by_name = {name: [row for row in ROWS if fnmatch(row.name, name)] for name in options.names}
    if unknown_names := [name for name, rows in rows_by_name.items() if not rows]:
        raise SystemExit(f"No row is named {unknown_names}.")
    os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
    failed_names = []

    def measure_rows(cache_directory: Path) -> Iterator[list[str]]:
        for row in [row for rows in rows_by_name.values() for row in rows] or ROWS:
            try:
                yield measure_row(row, cache_directory, options)
            except (RuntimeError, candychest.CandyChestError) as error:
                print(error, file=sys.stderr)
                failed_names.append(row.name)

    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["CANDYCHEST_STATE"] = str(Path(temporary_directory, "state"))  # not the user's own record
        print_table(COLUMN_NAMES, measure_rows((options.keep or Path(temporary_directory)).resolve()))
    if failed_names:
        raise SystemExit(f"These failed: {'; '.join(failed_names)}")


if __name__ == "__main__":
    main()
