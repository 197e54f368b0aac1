"""The distance from typical gaze as a predictor, on simulated children."""

import json

import numpy as np
import pandas as pd
import pytest

import candychest
from candychest import InputError
from candychest_analysis.gaze.typical_distance import FEATURE_NAME, compute_cohort_distances
from candychest_analysis.risk.learner import ScoreLearner, build_design
from candychest_analysis.risk.pipeline import run_adjusted_permutation_test
from candychest_analysis.statistics.cross_validation import Dataset
from candychest_common.markers import Marker
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter

BIN_COUNT = 100


def simulate_paths(rng, spreads):
    """Return paths that scatter around one target's by `spreads`, with a fifth of the bins missing."""
    target = 0.5 + 0.28j + 0.1 * np.exp(1j * np.arange(BIN_COUNT) / 5)
    paths = target + spreads[:, None] * (rng.normal(size=(len(spreads), BIN_COUNT, 2)) @ [1, 1j])
    return np.where(rng.random(paths.shape) < 0.2, np.nan, paths)


def build_problem(paths, outcomes):
    no_features = np.zeros((len(paths), 0))
    dataset = build_design(Dataset(no_features, no_features, outcomes), paths=paths)
    return ScoreLearner(np.zeros(0), path_bin_count=BIN_COUNT), dataset


def write_cohort(directory, seed, size):
    """Write sessions of one film, whose gaze scatters twice as much in the autistic group, and labels."""
    directory.mkdir()
    is_positive, ids = np.arange(size) % 2 == 0, [f"{directory.name}{number:02}" for number in range(size)]
    paths = simulate_paths(np.random.default_rng(seed), np.where(is_positive, 0.08, 0.04))
    markers = [Marker(0, "span_start", {"name": "film", "duration_s": 20}), Marker(20, "span_end", {})]
    for participant_id, path in zip(ids, paths, strict=True):
        samples = [
            (index / 60, point.real, point.imag, *[np.nan] * 7)
            for index, point in enumerate(1920 * path.repeat(12))
        ]
        with SessionWriter(directory / f"{participant_id}.h5", Header(Participant(participant_id))) as writer:
            writer.add_markers(markers)
            writer.add_samples("gaze", samples)
    labels = pd.DataFrame({"participant": ids, "group": np.where(is_positive, "ASD", "TD")})
    labels.to_csv(directory / "labels.csv", index=False)
    return {"labels": directory / "labels.csv", "label": "group"}


def test_each_permutation_has_its_own_leave_one_out_reference():
    rng = np.random.default_rng(0)
    paths, outcomes = simulate_paths(rng, rng.uniform(0.03, 0.1, 24)), rng.random((24, 3)) < 0.5
    learner, dataset = build_problem(paths, outcomes)

    typical_gaze = learner.fit(dataset.select_rows(np.arange(20))).distance.typical_gaze
    distances = np.vstack(
        [
            typical_gaze.compute_leave_one_out_distances(paths[:20], ~outcomes[:20]),
            typical_gaze.compute_distances(paths[20:]),
        ]
    )

    for column, is_positive in enumerate(outcomes.T):
        is_reference = ~is_positive & (np.arange(24) < 20)
        expected, _ = compute_cohort_distances([{"film": path} for path in paths], range(24), is_reference)
        assert distances[:, column] == pytest.approx(expected)


def test_noise_stays_at_chance_though_a_reference_of_all_children_separates_it():
    aucs, leaked_aucs = [], []
    for seed in range(8):
        rng, is_positive = np.random.default_rng(seed), np.arange(30) % 2 == 0
        paths = simulate_paths(rng, np.full(30, 0.05))
        test, _ = run_adjusted_permutation_test(
            *build_problem(paths, is_positive[:, None]), rng, permutations=19
        )
        aucs += [test.statistic, *test.null_distribution]
        leaked = np.nanmean(np.abs(paths - np.nanmean(paths[~is_positive], axis=0)) ** 2, axis=1)
        leaked_aucs.append(np.mean(leaked[is_positive][:, None] > leaked[~is_positive]))

    assert np.mean(aucs) < 0.53
    assert np.mean(leaked_aucs) > 0.75


def test_planted_difference_is_found_and_every_command_scores_new_sessions_alike(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    training, new, model = tmp_path / "T", tmp_path / "N", tmp_path / "model.json"
    training_labels, new_labels = write_cohort(training, 1, 24), write_cohort(new, 2, 10)

    fit = candychest.risk_fit(training, **training_labels, positive="ASD", features=FEATURE_NAME, out=model)
    validation = candychest.risk_validate(model, new, **new_labels, positive="ASD", out=tmp_path / "report")
    rows = candychest.risk_apply(model, new)["rows"]
    (session,) = candychest.analyse(new / "N00.h5", model=model)["sessions"]

    assert fit["usable"]
    assert fit["auc"] > 0.95
    assert validation["auc"] == 1
    assert session["probability"] == pytest.approx(rows[0]["probability"])
    assert rows[0]["drivers"][0]["value"] == pytest.approx(0.08 * 2**0.5, rel=0.2)
    (stored_path,) = json.loads(model.read_text())["typical_gaze"].values()
    coordinates = np.array(list(filter(None, stored_path)))
    assert np.array_equal(coordinates, coordinates.round(2))

    table = pd.read_csv(training / "labels.csv").assign(**{FEATURE_NAME: np.linspace(0.1, 0.2, 24)})
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match="Pass the sessions instead"):
        candychest.risk_apply(model, tmp_path / "table.csv")
    with pytest.raises(InputError, match="Pass the sessions instead"):
        candychest.risk_fit(
            tmp_path / "table.csv",
            label="group",
            positive="ASD",
            features=FEATURE_NAME,
            out=tmp_path / "b.json",
        )

    candychest.risk_norms(training, higher=FEATURE_NAME, out=tmp_path / "norms.json")
    p_values = [row["p_value"] for row in candychest.risk_apply(tmp_path / "norms.json", new)["rows"]]
    assert max(p_values[::2]) < min(p_values[1::2])
