"""Peer tools for the commands' tasks, and minimal baselines where none exists. MediaPipe is in faces_peers.

Each runs this file as a process: `peers.py FUNCTION ARGUMENT...`. I2MC and pingouin, which is GPL, get
environments of their own. TAM runs if RSCRIPT names an Rscript that has it: from conda-forge, r-tam with
r-mass and r-sfsmisc.
"""

from __future__ import annotations  # the peers' environments have Python 3.11

import json
import os
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.pipeline import Pipeline

PEER_REQUIREMENTS = {"i2mc": ["I2MC==2.2.8"], "pingouin": ["pingouin==0.7.0"]}
# TAM's own advice for more than three dimensions is quasi-Monte Carlo nodes; 2,000 is at its low end.
TAM_SCRIPT = """
answers <- read.csv(commandArgs(TRUE)[1])
emotion <- sub("_.*", "", names(answers))
Q <- sapply(unique(emotion), function(each) as.numeric(emotion == each))
fit <- TAM::tam.mml(answers, Q = Q, control = list(snodes = 2000, progress = FALSE, maxiter = 1000))
cat(fit$xsi$xsi, fit$variance, fill = 1)
"""


def build_command(function: Callable[..., object], *arguments: object) -> list[object]:
    """Return the command line that runs `function`, which prints its result as a last line of JSON."""
    from harness import get_peer_python

    tool = next((word for word in function.__name__.split("_") if word in PEER_REQUIREMENTS), None)
    python = get_peer_python(tool, PEER_REQUIREMENTS[tool]) if tool else sys.executable
    return [python, __file__, function.__name__, *arguments]


def build_tam_command(answers: str | Path) -> list[object] | None:
    """Return the command line that prints TAM's difficulties and covariances, or None without RSCRIPT."""
    rscript = os.environ.get("RSCRIPT")
    return [rscript, "-e", "; ".join(TAM_SCRIPT.strip().splitlines()), answers] if rscript else None


def measure_min_time_s(task: Callable[[], object], repeat_count: int = 5) -> float:
    def time_call_s() -> float:
        start_s = time.perf_counter()
        task()
        return time.perf_counter() - start_s

    return min(time_call_s() for _ in range(repeat_count))


def detect_i2mc_fixations(table: str, screen: str) -> dict[str, Any]:
    """Detect fixations with I2MC's example settings, omitting the coarser scales at low sampling rates.

    `table` is a CSV file with `time_s`, `x_px`, `y_px` and optionally `trial`. `screen` is a JSON list of the
    five fields of a `Screen`.
    """
    import I2MC
    import numpy as np
    import pandas as pd

    width_px, height_px, width_mm, height_mm, distance_mm = json.loads(screen)
    samples, spans_ms, start_s = pd.read_csv(table), [], time.process_time()
    for _, trial in samples.groupby("trial") if "trial" in samples else [(0, samples)]:
        rate_hz = round(1 / trial.time_s.diff().median() / 10) * 10
        options = {
            "xres": width_px, "yres": height_px, "missingx": np.nan, "missingy": np.nan, "freq": rate_hz,
            "scrSz": [width_mm / 10, height_mm / 10], "disttoscreen": distance_mm / 10,
            "downsampFilter": False, "downsamples": {30: [2], 60: [2, 3]}.get(rate_hz, [2, 5, 10]),
        }  # fmt: skip
        gaze = pd.DataFrame({"time": 1000 * trial.time_s, "average_X": trial.x_px, "average_Y": trial.y_px})
        fixations = I2MC.I2MC(gaze.reset_index(drop=True), options, logging=False)[0]
        spans_ms.append(np.transpose([fixations["startT"], fixations["endT"]]).tolist() if fixations else [])
    return {"spans_ms": spans_ms, "cpu_s": time.process_time() - start_s}


def run_pingouin_comparison(table: str | pd.DataFrame) -> dict[str, Any]:
    """Run a mixed ANOVA and post-hoc tests on a table with `child`, `group`, `emotion` and `value`."""
    import pandas as pd
    import pingouin as pg

    long_table = pd.read_csv(table) if isinstance(table, str) else table
    design = {"data": long_table, "dv": "value", "within": "emotion", "between": "group", "subject": "child"}
    anova = pg.mixed_anova(**design, correction=True)
    welch = pg.pairwise_tests(**design, correction=True, padjust="holm", effsize="cohen")
    ranks = pg.pairwise_tests(**design, parametric=False, padjust="holm")
    welch, ranks = (tests[tests["Contrast"].str.contains("*", regex=False)] for tests in (welch, ranks))
    return dict(zip(["group F", "emotion F", "interaction F"], anova["F"], strict=True)) | {
        "epsilon": anova["eps"][1],
        "Mauchly's W": anova["W_spher"][1],
        "Welch's p": list(welch["p_unc"]),
        "Mann-Whitney p": list(ranks["p_unc"]),
        "Cohen's d": list(welch["cohen"]),
    }


def time_pingouin_calls(table: str) -> dict[str, Any]:
    """Return pingouin's statistics and their run times, excluding imports and file reading."""
    import pandas as pd
    import pingouin as pg

    long_table = pd.read_csv(table)

    def compute_iccs() -> list[float]:
        return list(pg.intraclass_corr(long_table, targets="child", raters="emotion", ratings="value")["ICC"])

    return {
        "values": run_pingouin_comparison(long_table) | {"six ICCs": compute_iccs()},
        "version": pg.__version__,
        "compare_s": measure_min_time_s(lambda: run_pingouin_comparison(long_table)),
        "icc_s": measure_min_time_s(compute_iccs),
    }


def build_ridge_pipeline() -> Pipeline:
    import numpy as np
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(), StandardScaler(), RidgeClassifierCV(np.logspace(1, 4, 5)))


def run_sklearn_permutations(table: str) -> float:
    """Run only the permutation test, for ridge only, on one of Candy Chest's five repeats of ten folds."""
    import pandas as pd
    from sklearn.model_selection import permutation_test_score

    rows = pd.read_csv(table, index_col="participant")
    values, positive = rows.drop(columns="group").to_numpy(), rows["group"] == "case"
    options = {"cv": 10, "n_permutations": 199, "scoring": "roc_auc", "n_jobs": -1}
    return permutation_test_score(build_ridge_pipeline(), values, positive, **options)[2]


def load_with_pyxdf(path: str) -> int:
    import pyxdf

    return len(pyxdf.load_xdf(path)[0])


def read_summary_with_h5py(path: str) -> int:
    import h5py

    with h5py.File(path) as file:
        return len(file["summary"][:])


def read_tables_with_h5py(path: str, output_prefix: str | None = None) -> None:
    """Load gaze and mouse as DataFrames. With `output_prefix`, also write them as CSV with pandas."""
    import h5py
    import pandas as pd

    with h5py.File(path) as file:
        for stream in ("gaze", "mouse"):
            table = pd.DataFrame(file[f"streams/{stream}/samples"][:])
            if output_prefix:
                table.to_csv(f"{output_prefix}_{stream}.csv", index=False)


def compute_file_checksum(path: str) -> str:
    import hashlib

    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_file(path: str) -> None:
    """Copy `path` and sync the copy to disk, as Candy Chest does with every output."""
    import shutil

    with Path(shutil.copyfile(path, "copy")).open("r+b") as copy:
        os.fsync(copy.fileno())


def transcode_with_ffmpeg(path: str) -> None:
    """Decode a video and encode it again with x264's fastest preset, on all cores."""
    import av

    with av.open(path) as source, av.open("copy.mp4", "w") as target:
        source_stream = source.streams.video[0]
        stream = target.add_stream("libx264", 30, options={"preset": "ultrafast"})
        stream.width, stream.height = source_stream.width, source_stream.height
        source_stream.thread_type = stream.thread_type = "AUTO"
        for index, frame in enumerate(source.decode(source_stream)):
            frame.pts, frame.time_base = index, Fraction(1, 30)
            target.mux(stream.encode(frame))
        target.mux(stream.encode())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
