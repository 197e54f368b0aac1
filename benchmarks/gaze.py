"""Agreement of gaze event detection with human coders, and its speed, compared with I2MC.

Requires the labelled gaze in CANDYCHEST_TEST_DATA.
`--tune` searches the settings on the even-numbered infant trials; the results use the held-out trials.
Kappa is over the valid samples, against the majority of twelve coders for infants, and against coder MN for
adults, with pursuit counted as fixation. I2MC has its example's settings, without scales too coarse for the
rate.
"""

import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from harness import DATA_DIRECTORY, measure_commands, print_table

from candychest_analysis.gaze.events import FIXATION, GazeEventSettings, detect_events
from candychest_common.screen import Screen

INFANT_SCREEN = (1920, 1080, 509.0, 286.0, 650.0)
LUND_SCREEN = (1024, 768, 380.0, 300.0, 670.0)
TUNING_RANGES = {
    "speed_window_s": (0.006, 0.02),
    "noise_window_s": (0.2, 1.2),
    "min_speed_deg_s": (3.0, 30.0),
    "noise_factor": (1.0, 3.0),
    "max_gap_s": (0.035, 0.07),
    "gap_margin_s": (0.0, 0.03),
    "merge_interval_s": (0.02, 0.07),
    "merge_distance_deg": (0.3, 1.2),
    "min_fixation_s": (0.05, 0.12),
}


def read_infant_trials(offset: int, stride: int) -> list[pd.DataFrame]:
    paths = sorted((DATA_DIRECTORY / "gaze" / "hooge2018").glob("infant_*.csv.gz"))[offset::2]
    return [pd.read_csv(path)[::stride].eval("truth = majority == 1") for path in paths]


def read_lund_trials() -> list[pd.DataFrame]:
    """Read the Lund trials. Smooth pursuit counts as fixation, since both foveate one target."""
    trials = [pd.read_csv(path) for path in sorted((DATA_DIRECTORY / "gaze" / "lund2013").glob("*_*.csv.gz"))]
    return [trial.assign(truth=trial.label_MN.isin([1, 4])) for trial in trials]


def read_conditions() -> dict[str, tuple[list[pd.DataFrame], tuple]]:
    infants = {
        f"Infants, {300 // stride} Hz": (read_infant_trials(1, stride), INFANT_SCREEN)
        for stride in (1, 5, 10)
    }
    return {**infants, "Adults (Lund), 200 and 500 Hz": (read_lund_trials(), LUND_SCREEN)}


def compute_kappa(trials: list[pd.DataFrame], masks: list[np.ndarray]) -> float:
    """Return Cohen's kappa for fixation against non-fixation, pooled over the valid samples."""
    valid = np.concatenate([trial.x_px.notna() for trial in trials])
    truth, detected = np.concatenate([trial.truth for trial in trials])[valid], np.concatenate(masks)[valid]
    chance = truth.mean() * detected.mean() + (1 - truth.mean()) * (1 - detected.mean())
    return float(((truth == detected).mean() - chance) / (1 - chance))


def detect_fixations(trials: list[pd.DataFrame], screen: tuple, **settings: float) -> list[np.ndarray]:
    event_settings = GazeEventSettings(**settings)
    return [
        detect_events(trial.time_ms / 1000, trial.x_px, trial.y_px, Screen(*screen), event_settings).codes
        == FIXATION
        for trial in trials
    ]


def run_i2mc(trials: list[pd.DataFrame], screen: tuple) -> tuple[list[np.ndarray], float]:
    """Return I2MC's fixation mask for each trial, and its CPU time."""
    with tempfile.TemporaryDirectory() as directory:
        table = pd.concat(dict(enumerate(trials)), names=["trial", "sample"]).eval("time_s = time_ms / 1000")
        table.to_csv(path := Path(directory, "trials.csv"))
        stdout = measure_commands(peers.build_command(peers.detect_i2mc_fixations, path, list(screen))).stdout
    result, masks = json.loads(stdout.splitlines()[-1]), []
    for trial, spans_ms in zip(trials, result["spans_ms"], strict=True):
        starts_ms, ends_ms = np.reshape(spans_ms, (-1, 2)).T
        times_ms = trial.time_ms.to_numpy()[:, None]
        masks.append(((times_ms >= starts_ms - 1e-6) & (times_ms <= ends_ms + 1e-6)).any(axis=1))
    return masks, result["cpu_s"]


def compare_with_i2mc(trials: list[pd.DataFrame], screen: tuple) -> list[str]:
    detect_fixations(trials[:1], screen)
    start_s = time.process_time()
    masks = detect_fixations(trials, screen)
    cpu_s = time.process_time() - start_s
    i2mc_masks, i2mc_cpu_s = run_i2mc(trials, screen)
    return [
        f"{compute_kappa(trials, masks):.3f}",
        f"{compute_kappa(trials, i2mc_masks):.3f}",
        f"{cpu_s:.3f}",
        f"{i2mc_cpu_s:.2f}",
    ]


def tune_settings() -> None:
    trial_sets = [read_infant_trials(0, stride) for stride in (1, 5, 10)]
    rng = np.random.default_rng(0)
    best, best_score = dataclasses.asdict(GazeEventSettings()), -1.0
    for iteration in range(250):
        candidate = {
            name: float(f"{np.clip(best[name] + rng.normal(0, (high - low) / 5), low, high):.2g}")
            if iteration and rng.random() < 0.35
            else best[name]
            for name, (low, high) in TUNING_RANGES.items()
        }
        kappas = [
            compute_kappa(trials, detect_fixations(trials, INFANT_SCREEN, **candidate))
            for trials in trial_sets
        ]
        if (score := np.average(kappas, weights=[2, 2, 1])) > best_score:
            best, best_score = candidate, score
            print(np.round(kappas, 3), best)


def benchmark_long_recordings() -> None:
    print("| 1,200 Hz, the infant trials end to end | Samples | CPU s |\n|---|---|---|")
    all_samples = pd.concat(read_infant_trials(1, 1))
    for minutes in (2.5, 25):
        sample_count = int(minutes * 60 * 1200)
        gaze = {
            name: np.resize(np.repeat(all_samples[name].to_numpy(), 4), sample_count)
            for name in ("x_px", "y_px")
        }
        trial = pd.DataFrame({"time_ms": np.arange(sample_count) / 1.2, **gaze})
        start_s = time.process_time()
        detect_fixations([trial], INFANT_SCREEN)
        print(f"| {minutes} minutes | {sample_count:,} | {time.process_time() - start_s:.2f} |")


def main() -> None:
    rows = ([name, *compare_with_i2mc(*condition)] for name, condition in read_conditions().items())
    print_table(["Data", "Our kappa", "I2MC's kappa", "Our CPU s", "I2MC's CPU s"], rows)
    benchmark_long_recordings()


if __name__ == "__main__":
    (tune_settings if "--tune" in sys.argv else main)()
