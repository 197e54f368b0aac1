"""Benchmarks of the study commands on cohorts of sessions, and of their false-positive rates.

    python benchmarks/study_models.py [errors] [distance] [size] [cohort]

With no argument it runs the first three. `size` has 20 sessions; `cohort` has 200, which take minutes to
write and to analyse. All data are simulated, except for 10 s of a real face that each session repeats.
"""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
from faces_videos import CLIPS_DIRECTORY, SEATED
from harness import CACHE_DIRECTORY, CANDYCHEST, measure_commands, print_table
from inputs import PARTICIPANT, RATE_HZ, add_looped_video, copy_session
from scipy import special, stats

import candychest
from candychest.simulation.session import simulate_session
from candychest_analysis.face.engine import infer_extended_video, select_extended_frames
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.segments import SegmentResult, save_segment
from candychest_analysis.face.session_cache import _get_cache_path, _get_extension_path
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.gaze.typical_distance import TypicalGaze
from candychest_analysis.irt.dif import compute_dif_by_sex
from candychest_analysis.irt.item_fit import compute_item_fit, find_misfits
from candychest_analysis.irt.rasch import fit_rasch
from candychest_analysis.risk.learner import ScoreLearner, build_design
from candychest_analysis.risk.pipeline import run_adjusted_permutation_test
from candychest_analysis.statistics.cross_validation import Dataset
from candychest_analysis.statistics.metrics import compute_auc
from candychest_analysis.statistics.mixed_models import fit_linear_mixed_model, fit_logistic_mixed_model
from candychest_analysis.webcam_gaze.eye_features import add_eye_features
from candychest_recordings.video import open_video
from candychest_recordings.video_encoder import VideoEncoder

RUN_COUNT = 200
GAME_COUNT = 4
COHORT_COMMANDS = (
    "analyse",  # measures the features, and writes each child's report
    "analyse --typical TD",  # only writes the cohort's report again
    "study mixed --value correct --within task,visit",
    "study correlate --score scq",
    "study reliability",
    "study timecourse --event question --value *_face --within visitor",
    "study timecourse --event fixed_outcome --value happy --within result",
)


def compute_null_p_values(rng: np.random.Generator, participant_count: int) -> tuple[float, float]:
    """Return the linear and the logistic p of a group × task effect that is absent, with 24 trials each."""
    children, task = np.repeat(np.arange(participant_count), 24), np.tile([-1, 1], 12 * participant_count)
    group = 2 * (children % 2) - 1
    fixed = np.column_stack([np.ones(len(task)), task, group, group * task])
    latent = 0.8 + np.vecdot(rng.normal(0, [0.8, 0.4], (participant_count, 2))[children], fixed[:, :2])
    linear = fit_linear_mixed_model(rng.normal(latent), fixed, fixed[:, :2], children)
    correct = rng.binomial(1, special.expit(latent)).astype(float)
    full, reduced = (
        fit_logistic_mixed_model(correct, fixed[:, :end], fixed[:, :2], children) for end in (4, 3)
    )
    return linear.test_jointly(np.eye(4)[3:])["p"], stats.chi2.sf(
        2 * (full.log_likelihood - reduced.log_likelihood), 1
    )


def find_calibration_errors(rng: np.random.Generator, participant_count: int) -> tuple[bool, bool]:
    """Return whether any of 48 items that fit is removed, and whether any is split by sex."""
    logits = rng.normal(0, 1.2, (participant_count, 1)) - np.linspace(-3.5, 2.5, 48)
    scores = rng.binomial(1, special.expit(logits)).astype(float)
    scores = scores[:, scores.std(axis=0) > 0]
    dimensions, sexes = np.zeros(scores.shape[1], int), np.resize(["female", "male"], participant_count)
    fit = fit_rasch(scores, dimensions)
    has_dif = compute_dif_by_sex(scores, dimensions, fit, sexes)["has_dif"].any()
    return bool(find_misfits(compute_item_fit(scores, fit), fit)), has_dif


def benchmark_errors() -> None:
    rng, rows = np.random.default_rng(0), []
    rates = np.mean([np.less(compute_null_p_values(rng, 24), 0.05) for _ in range(RUN_COUNT)], axis=0)
    rows.append(["Mixed model: linear, logistic", 24, f"{rates[0]:.1%}, {rates[1]:.1%}"])
    for count in (40, 200):
        rates = np.mean([find_calibration_errors(rng, count) for _ in range(RUN_COUNT)], axis=0)
        rows.append(["Calibration: misfit, DIF", count, f"{rates[0]:.1%}, {rates[1]:.1%}"])
    print_table(["Test", "Participants", f"False positives in {RUN_COUNT} runs"], rows)


def run_distance_test(rng: np.random.Generator, effect_size: float) -> tuple[float, bool, float]:
    """Return a fit's AUC, whether it is significant, and the AUC with a reference that holds the test rows.

    Each of 20 + 20 children scatters around one path of 80 s. The logarithm of that scatter differs between
    the groups by `effect_size` standard deviations.
    """
    is_positive, no_features = np.arange(40) % 2 == 0, np.zeros((40, 0))
    spreads = 0.1 * np.exp(0.05 * (rng.normal(size=40) + effect_size * is_positive))
    paths = spreads[:, None] * (rng.normal(size=(40, 400, 2)) @ [1, 1j])
    paths[rng.random(paths.shape) < 0.2] = np.nan
    dataset = build_design(Dataset(no_features, no_features, is_positive[:, None]), paths=paths)
    learner = ScoreLearner(np.zeros(0), path_bin_count=400)
    test, _ = run_adjusted_permutation_test(learner, dataset, rng, permutations=19)
    leaked = TypicalGaze.fit(paths, ~dataset.outcomes).compute_distances(paths)
    return test.statistic, test.p_value <= 0.05, compute_auc(leaked, dataset.outcomes).item()


def benchmark_distance() -> None:
    rng, rows = np.random.default_rng(0), []
    for effect_size, run_count in ((0, 100), (1.5, 20)):
        means = np.mean([run_distance_test(rng, effect_size) for _ in range(run_count)], axis=0)
        rows.append([effect_size, run_count, f"{means[0]:.2f}", f"{means[1]:.0%}", f"{means[2]:.2f}"])
    print_table(["Planted d", "Cohorts", "AUC", "Significant", "AUC with a leaked reference"], rows)


def write_cohort(directory: Path, session_count: int) -> None:
    """Write two visits of each child, which are copies of `GAME_COUNT` standard games, and `labels.csv`.

    The videos are blank. Their faces count as analysed: the face cache repeats the outputs for a real clip.
    """
    games = [CACHE_DIRECTORY / "standard_games" / f"game{seed}.h5" for seed in range(GAME_COUNT)]
    for seed, path in enumerate(games):
        if not path.exists():
            player = ("autistic", "typical")[seed % 2]
            simulate_session(path, script="standard", player=player, seed=seed, participant=PARTICIPANT)
    settings, models, rng = FaceSettings(), add_eye_features(find_models()), np.random.default_rng(0)
    outputs = infer_extended_video(open_video(CLIPS_DIRECTORY / f"{SEATED}.mp4"), settings, models, workers=1)
    clip_outputs = outputs.raw_outputs[: 10 * RATE_HZ]
    encoder, blank_frame = VideoEncoder(16, 16, RATE_HZ), np.zeros((16, 16, 3), np.uint8)
    packets = [encoder.encode(0, av.VideoFrame.from_ndarray(blank_frame)) for _ in range(10 * RATE_HZ)]
    ids = [f"P{number:03}" for number in range(session_count // 2)]
    for participant in (replace(PARTICIPANT, id=each, visit=visit) for each in ids for visit in (1, 2)):
        path = directory / "sessions" / f"{participant.id}_visit{participant.visit}.h5"
        with (
            candychest.open_session(games[rng.integers(GAME_COUNT)]) as game,
            copy_session(game, path, participant) as writer,
        ):
            add_looped_video(writer, packets, game.duration_s)
        with candychest.open_session(path) as session, session.results.lock_for_writing():
            indices = (rng.integers(len(clip_outputs)) + np.arange(len(session.video))) % len(clip_outputs)
            cache_path = _get_cache_path(session, settings, models)
            save_segment(SegmentResult(clip_outputs[indices], []), cache_path)
            shape = (select_extended_frames(session.video, 1, models).sum(), models.extension.column_count)
            eye_features = outputs.extension_outputs[np.isfinite(outputs.extension_outputs[:, 0])]
            np.savez(_get_extension_path(cache_path, models), values=np.resize(eye_features, shape))
    labels = {"participant": ids, "group": np.resize(["ASD", "TD"], len(ids))}
    pd.DataFrame(labels | {"scq": rng.integers(0, 30, len(ids))}).to_csv(
        directory / "labels.csv", index=False
    )


def measure_cohort_commands(directory: Path, commands: Iterable[str]) -> Iterator[list[str]]:
    for arguments in commands:
        options = ["--labels", "labels.csv", "--out", arguments.split()[0], "--overwrite"]
        usage = measure_commands([*CANDYCHEST, *arguments.split(), "sessions", *options], directory=directory)
        yield [arguments, f"{usage.wall_s:.0f}", f"{usage.cpu_s:.0f}", f"{usage.peak_mb:.0f}"]


def benchmark_size(session_count: int) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_cohort(Path(temporary_directory), session_count)
        print_table(
            ["Command", "Seconds", "CPU seconds", "Memory, MB"],
            measure_cohort_commands(Path(temporary_directory), COHORT_COMMANDS),
        )


if __name__ == "__main__":
    benchmarks = {
        "errors": benchmark_errors,
        "distance": benchmark_distance,
        "size": partial(benchmark_size, 20),
        "cohort": partial(benchmark_size, 200),
    }
    for name in sys.argv[1:] or ("errors", "distance", "size"):
        benchmarks[name]()
