"""`study mixed`, `study correlate` and `study reliability`.

The mixed models' reference values are those of lme4 1.1-31 and lmerTest 3.1-3, with the optimiser bobyqa.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.formula.api import ols

import candychest
from candychest import InputError
from candychest.simulation.session import simulate_session
from candychest_analysis.features.extraction import SessionAnalysis
from candychest_analysis.features.split_halves import compute_half_features
from candychest_analysis.statistics import mixed_models
from candychest_recordings.header import Participant


def simulate_trials():
    """Return 40 children's trials of two tasks, with random intercepts and slopes, and a tenth missing."""
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        [
            (child, task, trial)
            for child in range(40)
            for task in ("sabotage", "deception")
            for trial in range(12)
        ],
        columns=["participant", "task", "trial"],
    )
    child, is_sabotage = table["participant"].to_numpy(), table["task"] == "sabotage"
    intercepts, slopes, ages = rng.normal(0, 1, 40), rng.normal(0, 1, 40), rng.integers(36, 72, 40)
    latent = intercepts[child] + (0.6 + slopes[child]) * is_sabotage - 0.9 * (child < 18) * ~is_sabotage
    latent += 0.03 * (ages[child] - 54) + 0.04 * table["trial"]
    table = table.assign(
        group=np.where(child < 18, "ASD", "TD"),
        age_months=ages[child],
        correct=(rng.random(len(table)) < expit(latent)).astype(int),
        rt_s=np.exp(1 - 0.2 * latent + rng.normal(0, 0.3, len(table))).round(3),
    )
    return table[rng.random(len(table)) > 0.1]


@pytest.fixture
def run_study(tmp_path):
    def run(command, table, **options):
        if isinstance(table, pd.DataFrame):
            table.to_csv(tmp_path / "table.csv", index=False)
            table = tmp_path / "table.csv"
        return getattr(candychest, f"study_{command}")(table, out=tmp_path / "out", overwrite=True, **options)

    return run


def get_column(rows, name):
    return [row[name] for row in rows.values()]


def test_logistic_model_matches_lme4(run_study):
    result = run_study("mixed", simulate_trials(), value="correct", within="task", covariate="age")

    assert result["formula"] == "correct ~ group * task + age_months + (1 + task | participant)"
    assert result["log_likelihood"] == pytest.approx(-518.3482, abs=0.01)
    assert get_column(result["coefficients"], "estimate") == pytest.approx(
        [-3.8163, 0.60347, 1.5663, -0.5994, 0.053064], rel=0.01
    )
    assert get_column(result["coefficients"], "standard_error") == pytest.approx(
        [0.87894, 0.32203, 0.36679, 0.49177, 0.015297], rel=0.01
    )
    assert list(result["random_sd"].values()) == pytest.approx([0.72811, 1.1513], rel=0.01)
    assert get_column(result["effects"], "statistic") == pytest.approx(
        [0.95767, 20.684, 1.4287, 10.666], rel=0.01
    )
    assert {Path(file).name for file in result["files"]} >= {"mixed_means.pdf", "mixed_effects.csv"}


def test_linear_model_matches_lmertest(run_study):
    result = run_study("mixed", simulate_trials(), value="rt_s", within="task", covariate="trial", log=True)

    assert result["formula"] == "log(rt_s) ~ group * task + trial + (1 + task | participant)"
    assert result["log_likelihood"] == pytest.approx(-228.4858, abs=0.01)
    assert get_column(result["coefficients"], "estimate") == pytest.approx(
        [1.2033, -0.11992, -0.21075, 0.086297, -0.0075742], rel=0.001
    )
    assert get_column(result["coefficients"], "standard_error") == pytest.approx(
        [0.050564, 0.064737, 0.054982, 0.074284, 0.0028732], rel=0.001
    )
    assert [*result["random_sd"].values(), result["residual_sd"]] == pytest.approx(
        [0.18366, 0.19701, 0.29062], rel=0.001
    )
    assert get_column(result["effects"], "statistic") == pytest.approx(
        [1.2973, 20.364, 1.3496, 6.9493], rel=0.001
    )
    assert get_column(result["effects"], "df2") == pytest.approx([40.029, 39.554, 39.556, 782.84], rel=0.001)
    contrast, coefficient = result["contrasts"][0], result["coefficients"]["group [TD]"]
    assert (contrast["first"], contrast["second"], contrast["at"]) == ("ASD", "TD", "deception")
    assert contrast["statistic"] == pytest.approx(-coefficient["statistic"])


def test_logistic_model_of_real_trials_matches_lme4(shared_data, run_study):
    result = run_study("mixed", shared_data / "stats" / "wang_emotion_confidence.csv", value="correct")

    group_effect = result["coefficients"]["group [CONTROL]"]
    assert (result["n"], result["observations"]) == (22, 4650)
    assert [group_effect["estimate"], group_effect["standard_error"], result["random_sd"]["intercept"]] == (
        pytest.approx([0.391694, 0.191044, 0.396123], rel=0.01)
    )


@pytest.mark.parametrize(
    ("modify_table", "options", "message"),
    [
        (lambda table: table.query("15 < participant < 21"), {}, "Too few participants"),
        (
            lambda table: table.query("group == 'TD' or task == 'sabotage'"),
            {},
            "group = ASD, task = deception is empty",
        ),
        (
            lambda table: table.assign(correct=table["correct"] | (table["group"] == "TD")),
            {},
            "1 in every trial",
        ),
        (
            lambda table: table.assign(correct=table["trial"] > 5),
            {"covariate": "trial"},
            "odds ratio is infinite",
        ),
        (lambda table: table.assign(correct=[2, *table["correct"][1:]]), {}, "Line 2: 2 in 'correct'"),
        (
            lambda table: table.assign(copy=table["trial"] * 2),
            {"covariate": "trial,copy"},
            "cannot be separated",
        ),
        (lambda table: table.assign(correct=table["participant"] * 1.5), {}, "no residual variance"),
        (lambda table: table, {"within": "age_months"}, "never varies within"),
        (lambda table: table, {"slopes": "group"}, "`slopes` must be 'none'"),
    ],
)
def test_model_that_cannot_be_estimated_raises_input_error(run_study, modify_table, options, message):
    with pytest.raises(InputError, match=message):
        run_study(
            "mixed", modify_table(simulate_trials()), **{"value": "correct", "within": "task", **options}
        )


def test_unconverged_fit_writes_no_result(run_study, monkeypatch, tmp_path):
    minimize = mixed_models.optimize.minimize
    monkeypatch.setattr(
        mixed_models.optimize,
        "minimize",
        lambda *arguments, **options: minimize(*arguments, **options | {"options": {"maxiter": 1}}),
    )

    with pytest.raises(InputError, match="did not converge"):
        run_study("mixed", simulate_trials(), value="correct", within="task")
    assert not list((tmp_path / "out").glob("*.csv"))


@pytest.fixture
def features():
    """The groups differ in `looking` and `scq`, which are unrelated within a group. Only ASD has `ados`."""
    rng, is_asd = np.random.default_rng(1), np.arange(60) < 30
    table = pd.DataFrame({"participant": range(60), "group": np.where(is_asd, "ASD", "TD")})
    table = table.assign(
        age=rng.normal(5, 1, 60), sex=["f", "m"] * 30, looking=rng.normal(-4 * is_asd), constant=1
    )
    ados = 7 - table["looking"] + table["age"] + rng.normal(0, 0.5, 60)
    return table.assign(scq=rng.normal(10 + 4 * is_asd), ados=ados.where(is_asd))


def test_correlations_are_within_groups_and_corrected(run_study, features):
    result = run_study("correlate", features, score="ados,scq")

    tests = {(test["score"], test["group"]): test for test in result["correlations"]}
    expected = stats.spearmanr(features["looking"][:30], features["ados"][:30])
    assert set(tests) == {("ados", "ASD"), ("scq", "ASD"), ("scq", "TD"), ("scq", "all, adjusted for group")}
    assert [tests["ados", "ASD"][name] for name in ("r", "p", "p_holm")] == pytest.approx(
        [expected.statistic, expected.pvalue, 4 * expected.pvalue], rel=1e-6, abs=0
    )
    assert tests["scq", "all, adjusted for group"]["p"] > 0.05
    assert any("ados (TD)" in warning and "fewer than 10" in warning for warning in result["warnings"])


def test_partial_correlation_matches_regression_on_first_visits(run_study, features, tmp_path):
    features.drop(columns="looking").to_csv(tmp_path / "labels.csv", index=False)
    visits = pd.concat([features.assign(visit=2, looking=0), features.assign(visit=1)])

    result = run_study(
        "correlate",
        visits[["participant", "visit", "looking"]],
        labels=tmp_path / "labels.csv",
        score="ados",
        covariate="age,sex",
        method="pearson",
    )

    (test,), regression = result["correlations"], ols("ados ~ looking + age + sex", features).fit()
    t = regression.tvalues["looking"]
    assert (test["df"], test["r"]) == pytest.approx((26, t / np.sqrt(t**2 + 26)))


def test_label_with_a_final_period_is_the_same_group(run_study, features):
    features.loc[features.index[-1], "group"] += "."

    result = run_study("correlate", features, score="scq")

    assert not any(row["group"].endswith(".") for row in result["correlations"])


def test_correlation_refuses_repeated_rows_and_small_samples(run_study, features):
    with pytest.raises(InputError, match="one row per participant"):
        run_study("correlate", pd.concat([features, features]), score="ados")
    with pytest.raises(InputError, match="fewer than 10"):
        run_study("correlate", features.head(9), score="ados")


def test_visit_reliability_matches_shrout_and_fleiss(shared_data, run_study):
    ratings = pd.read_csv(shared_data / "stats" / "shrout_fleiss.csv").melt("target", var_name="judge")

    (row,) = run_study("reliability", ratings, subject="target", visit="judge")["visits"]

    assert [row[name] for name in ("icc", "icc_low", "icc_high", "icc_consistency")] == pytest.approx(
        [0.28976, 0.0188, 0.7611, 0.71484], abs=1e-4
    )
    assert row["sem"] ** 2 == pytest.approx(6.26, abs=0.005)  # the paper's mean square within targets


def test_reliability_recovers_simulated_variances(run_study):
    """The SDs are 1 between children, 0.5 between visits and 2 between the 16 trials of a visit."""
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (600, 1, 1)) + rng.normal(0, 0.5, (600, 2, 1)) + rng.normal(0, 2, (600, 2, 16))
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["participant", "visit", "trial"])

    result = run_study("reliability", pd.DataFrame({"rt": values.ravel()}, index).reset_index())

    (visits,), (halves,) = result["visits"], result["halves"]
    assert [visits["icc"], visits["sem"]] == pytest.approx([1 / 1.5, 0.5**0.5], rel=0.08)
    assert [halves["spearman_brown"], halves["sem"]] == pytest.approx([1.25 / 1.5, 0.5], rel=0.08)


def test_reliability_refuses_single_rows_and_small_samples(run_study, features):
    with pytest.raises(InputError, match="needs a second visit"):
        run_study("reliability", features)
    with pytest.raises(InputError, match="fewer than 5"):
        run_study("reliability", simulate_trials().query("participant < 4"))


def test_halves_of_a_session_partition_its_trials(tmp_path):
    path = simulate_session(
        tmp_path / "P.h5", player="autistic", participant=Participant("P"), frame_rate_hz=20
    )

    with candychest.open_session(path) as session:
        analysis = SessionAnalysis(session)
        odd, even = compute_half_features(analysis)

        assert (odd["score"] + even["score"]) / 2 == analysis.features["score"] > 0
        analysis.timeline.left_out_spans = [(0, session.duration_s + 1)]
        unaffected = [name for name, value in compute_half_features(analysis)[0].items() if value is not None]
    assert unaffected == []  # such a feature would have a reliability of 1
    assert odd["response_time_s"] != even["response_time_s"]
    assert odd["last_right_answer_share"] is None


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("mixed", {"value": "rt_s"}),
        ("correlate", {"score": "rt_s", "where": ["trial=0", "task=sabotage"]}),
        ("reliability", {}),
    ],
)
def test_withdraw_removes_rows_of_a_participant(run_study, tmp_path, command, options):
    trials = simulate_trials()
    run_study(command, trials.assign(participant="P" + trials["participant"].astype(str)), **options)
    paths = [tmp_path / "out" / f"{command}_{name}.csv" for name in ("participants", "values")]
    assert all("P7" in set(pd.read_csv(path)["participant"]) for path in paths)

    candychest.withdraw("P7", tmp_path, yes=True)

    for path in paths:
        assert set(pd.read_csv(path)["participant"]) & {"P7", "P8"} == {"P8"}
