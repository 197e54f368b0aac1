import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import logit

import candychest
from candychest_analysis.risk import model_file
from candychest_analysis.risk.estimate import estimate_risk
from candychest_analysis.risk.fitting import fit_risk_model
from candychest_analysis.risk.model_file import load_risk_model, save_risk_model
from candychest_analysis.risk.norms import fit_norms
from candychest_analysis.risk.prediction import apply_risk_model
from candychest_common.errors import InputError

# The face features carry no signal.
SHIFTS = {
    "pinwheel_share": 1.5,
    "face_share": -1.5,
    "lies_minus_lockings": -2,
    "happy_mean": 0,
    "sad_mean": 0,
}
SESSION_METADATA = {"script": "full", "script_sha256": "abc", "face_model": "net 1", "simulated": False}
TYPICAL_ROW = dict.fromkeys(SHIFTS, 0.0) | SESSION_METADATA | {"participant": "new", "age_months": 50}
AUTISTIC_ROW = TYPICAL_ROW | {name: 1.5 * shift for name, shift in SHIFTS.items()}
LABEL_OPTIONS = {"label": "group", "positive": "ASD"}


def create_cohort(seed=0, size=60, positive_count=None, shifts=SHIFTS):
    rng = np.random.default_rng(seed)
    positive = np.arange(size) < (size // 2 if positive_count is None else positive_count)
    return pd.DataFrame(
        {
            "participant": [f"kid-{seed}-{number}" for number in range(size)],
            "group": np.where(positive, "ASD", "TD"),
            "age_months": 40 + np.arange(size) * 7 % 30,
            "sex": np.where(np.arange(size) % 3, "m", "F"),
            **SESSION_METADATA,
            **{name: rng.normal(size=size) + shift * positive for name, shift in shifts.items()},
        }
    )


@pytest.fixture(scope="module")
def model():
    return fit_risk_model(
        create_cohort().assign(gaze_lost_share=np.linspace(0, 1, 60)), **LABEL_OPTIONS
    ).model


def test_estimate_risk_gives_a_level_a_probability_and_contributions(model):
    low, high = (
        estimate_risk(model, TYPICAL_ROW | {"lies_minus_lockings": 1}),
        estimate_risk(model, AUTISTIC_ROW),
    )

    assert (low.level, high.level, high.reason, high.simulated) == ("low", "high", None, False)
    assert high.probability_interval[0] < high.probability < high.probability_interval[1]
    assert low.probability < 0.03 < high.probability
    assert high.contributions[0].feature == "lies_minus_lockings"


def test_fit_risk_model_uses_only_predictors(model):
    assert sorted(model.features) == sorted(SHIFTS)


def test_fit_risk_model_approximates_its_targets_on_new_participants(model):
    new_cohort = create_cohort(1, size=600)
    levels = pd.Series([estimate_risk(model, row).level for row in new_cohort.to_dict("records")])

    assert (levels[:300] != "low").mean() > 0.8
    assert (levels[300:] != "high").mean() > 0.8
    assert (levels[:300] == "high").mean() > 0.5


def test_prevalence_shifts_the_odds_but_not_the_level(model):
    targets = model.card.targets.model_copy(update={"prevalence": 0.5})
    clinic_model = model.model_copy(update={"card": model.card.model_copy(update={"targets": targets})})

    clinic_estimate, population_estimate = (
        estimate_risk(clinic_model, AUTISTIC_ROW),
        estimate_risk(model, AUTISTIC_ROW),
    )

    assert logit(population_estimate.probability) - logit(clinic_estimate.probability) == pytest.approx(
        logit(0.03)
    )
    assert clinic_estimate.level == population_estimate.level


def test_estimate_risk_uses_the_variant_without_gaze_if_gaze_is_missing(model):
    estimate = estimate_risk(model, AUTISTIC_ROW | {"pinwheel_share": None, "face_share": np.nan})

    assert (estimate.level, estimate.streams) == ("high", ("face", "mouse"))
    assert estimate.card["auc"] < estimate_risk(model, AUTISTIC_ROW).card["auc"]
    assert "too little gaze data" in estimate.notes[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"age_months": 90}, "age of 90 months is outside"),
        ({"participant": "KID-0-7"}, "training set"),
        ({"script": "short", "script_sha256": "def"}, "script 'short'"),
        ({"script_sha256": "def"}, "another version of the script"),
        ({"face_model": "net 2"}, "another face model"),
        ({"error": "The file is damaged."}, "The file is damaged."),
        (dict.fromkeys(["pinwheel_share", "face_share", "lies_minus_lockings"]), "too little gaze and play"),
        (dict.fromkeys(SHIFTS), "too little face, gaze and play"),
    ],
)
def test_estimate_risk_gives_a_reason_when_it_gives_no_level(model, change, reason):
    estimate = estimate_risk(model, TYPICAL_ROW | change)

    assert (estimate.level, estimate.probability) == (None, None)
    assert reason in estimate.reason


def test_estimate_risk_gives_no_level_for_a_video_without_a_game():
    norms = fit_norms(
        create_cohort(size=20, positive_count=0, shifts={"expressive_share": 0, "lies_minus_lockings": 0})
    ).model
    video_row = {"expressive_share": -5, "age_months": 50, "complete": True}

    assert estimate_risk(norms, video_row | {"script": "full"}).level == "high"
    assert "holds no game" in estimate_risk(norms, video_row | {"script": None}).reason


def test_estimate_risk_checks_age_months_against_a_differently_named_age_column():
    norms = fit_norms(
        create_cohort(size=20, positive_count=0).rename(columns={"age_months": "Age (months)"})
    ).model

    assert estimate_risk(norms, AUTISTIC_ROW).level == "high"
    assert "90 months is outside" in estimate_risk(norms, AUTISTIC_ROW | {"age_months": 90}).reason


@pytest.mark.parametrize(
    ("metadata", "warning"),
    [({"complete": False}, "ended before the child"), ({"script": "recognition"}, "emotion recognition")],
)
def test_fitting_excludes_truncated_games_and_recognition_tests(metadata, warning):
    games = create_cohort(size=20, shifts={"face_share": -3, "lies_minus_lockings": -3}).assign(complete=True)
    earlier_sessions = games[::3].assign(face_share=9.0, lies_minus_lockings=np.nan, **metadata)

    for fit in (
        lambda table: fit_norms(table.drop(columns="group")),
        lambda table: fit_risk_model(table, **LABEL_OPTIONS),
    ):
        mixed_fit = fit(pd.concat([earlier_sessions, games]))

        assert mixed_fit.model.variants == fit(games).model.variants
        assert any(warning in message for message in mixed_fit.warnings)


def test_fit_risk_model_warns_if_the_positive_group_is_typical():
    model = fit_risk_model(create_cohort(size=24, shifts={"a": 2}), label="group", positive="td").model

    assert "autistic group as the positive one" in model.card.cautions[0]


def test_apply_risk_model_warns_of_a_column_in_other_units(model):
    new_cohort = create_cohort(1, size=6)

    assert apply_risk_model(model, new_cohort)[2] == []
    assert "values of face_share lie over" in apply_risk_model(model, new_cohort.assign(face_share=55))[2][0]


def test_estimate_risk_gives_no_level_without_the_dominant_feature():
    model = fit_risk_model(create_cohort(shifts={"a": 3, "b": 0, "c": 0}), **LABEL_OPTIONS).model

    assert "rests on: a" in estimate_risk(model, {"b": 0, "c": 0}).reason


def test_fit_risk_model_on_noise_is_unusable_despite_duplicate_sessions():
    noise = create_cohort(size=40, shifts={f"x{number}": 0 for number in range(40)})

    model = fit_risk_model(pd.concat([noise] * 3), **LABEL_OPTIONS).model

    assert (model.card.n, model.card.sessions, model.usable) == (40, 120, False)
    assert "better than chance" in estimate_risk(model, noise.iloc[0].drop("participant").to_dict()).reason


def test_fit_risk_model_is_independent_of_row_order():
    table = create_cohort(size=24, shifts={"a": 2, "b": 1})

    forward_model, reversed_model = (
        fit_risk_model(rows, **LABEL_OPTIONS).model for rows in (table, table[::-1])
    )

    assert forward_model.variants == reversed_model.variants


def test_fit_risk_model_withholds_a_level_for_a_small_group():
    model = fit_risk_model(create_cohort(size=37, positive_count=7, shifts={"a": 3}), **LABEL_OPTIONS).model

    estimate = estimate_risk(model, {"a": -5, "age_months": 50, "sex": "f"})

    assert estimate.card["bands"]["low"]["withheld"]
    assert (estimate.level, len(estimate.notes)) == ("medium", 1)


def test_fit_risk_model_claims_no_certainty_for_a_small_separable_sample():
    model = fit_risk_model(create_cohort(size=20, shifts={"a": 8}), **LABEL_OPTIONS).model

    metrics = model.variants[0].screen.figures

    assert (metrics.bands["high"].n_negative, metrics.ppv < 0.5, metrics.npv < 1) == (0, True, True)
    assert "barely enough children for a low level" in model.card.cautions[0]


def test_fit_risk_model_rejects_a_group_below_the_minimum_size():
    with pytest.raises(InputError, match="'ASD' has 3 with enough data"):
        fit_risk_model(create_cohort(positive_count=3), **LABEL_OPTIONS)


def test_save_risk_model_round_trips_and_names_no_participant(model, tmp_path):
    path = tmp_path / "model.json"
    save_risk_model(model, path)

    assert load_risk_model(path) == model.with_training_set(None)
    assert "kid" not in path.read_text(encoding="utf-8")


def test_demo_model_is_simulated_and_accepts_any_shipped_script_and_face_model(model, tmp_path, monkeypatch):
    save_risk_model(model, tmp_path / "demo.json")
    monkeypatch.setattr(model_file, "DEMO_MODEL_PATH", tmp_path / "demo.json")

    estimate = estimate_risk(
        load_risk_model("demo"), AUTISTIC_ROW | {"script": "short", "script_sha256": "x", "face_model": "y"}
    )

    assert (estimate.level, estimate.simulated) == ("high", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "not a risk model"),
        ("[" * 100_000, "not a risk model"),
        ('{"format": "candychest risk model", "format_version": 3}', "newer format 3"),
        ('{"format": "candychest risk model", "format_version": 1}', "damaged"),
    ],
    ids=["table", "deeply_nested", "newer", "truncated"],
)
def test_load_risk_model_rejects_invalid_files(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text, encoding="utf-8")

    with pytest.raises(InputError, match=message):
        load_risk_model(tmp_path / "model.json")


@given(st.randoms(), st.sampled_from([None, [], {}, "x", -1, 0, 1e308]))
def test_load_risk_model_rejects_a_mutated_file_or_gives_valid_estimates(
    model, tmp_path_factory, random, value
):
    stored = parent = json.loads(model.model_dump_json())
    while True:
        key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key]) or random.random() < 0.2:
            break
        parent = parent[key]
    parent[key] = value
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps(stored), encoding="utf-8")

    try:
        estimate = estimate_risk(load_risk_model(path), AUTISTIC_ROW)
    except InputError:
        return
    assert (estimate.level is None) != (estimate.reason is None)
    assert estimate.level is None or (0 <= estimate.probability <= 1 and len(estimate.card["bands"]) == 3)


def test_risk_model_validation_stops_at_the_first_error(model):
    stored = json.loads(model.model_dump_json()) | {"variants": [{}] * 1000}

    with pytest.raises(ValidationError) as raised:
        model_file.RiskModel.model_validate(stored)

    assert {error["loc"][1] for error in raised.value.errors()} == {0}


def test_fit_norms_uses_catalogue_directions_and_gives_no_probability():
    model = fit_norms(create_cohort(size=20, positive_count=0)).model
    opposite_row = TYPICAL_ROW | {name: -3 * shift for name, shift in SHIFTS.items()}

    estimate = estimate_risk(model, AUTISTIC_ROW)

    assert sorted(model.features) == ["face_share", "lies_minus_lockings", "pinwheel_share"]
    assert (estimate.level, estimate.p_value, estimate.probability) == ("high", 1 / 21, None)
    assert estimate_risk(model, opposite_row).level == "low"


def test_fit_norms_adjusts_for_age():
    table = create_cohort(size=30, positive_count=0, shifts={"words": 0})
    model = fit_norms(table.assign(words=table["words"] + table["age_months"]), lower=["words"]).model

    levels = [estimate_risk(model, {"words": 45, "age_months": age}).level for age in (42, 60, None)]

    assert levels == ["low", "high", None]


def test_fit_norms_rates_any_deviation_from_a_constant_feature_high():
    model = fit_norms(create_cohort(size=20, positive_count=0).assign(lies=6), lower=["lies"]).model

    assert [estimate_risk(model, TYPICAL_ROW | {"lies": lies}).level for lies in (6, 0)] == ["low", "high"]


@pytest.mark.parametrize(
    ("size", "higher", "message"),
    [
        (19, ["x0"], "at least 20"),
        (20, [], "known direction"),
        (20, [f"x{size}" for size in range(9)], "at most 8"),
    ],
)
def test_fit_norms_rejects_invalid_cohorts_and_directions(size, higher, message):
    with pytest.raises(InputError, match=message):
        fit_norms(
            create_cohort(size=size, positive_count=0, shifts={f"x{number}": 0 for number in range(9)}),
            higher=higher,
        )


def test_risk_fit_and_risk_apply_work_on_files(tmp_path):
    table = create_cohort(size=30, shifts={"<b>a</b>": 3}).assign(simulated=True)
    table.drop(columns="group").to_csv(tmp_path / "features.csv", index=False, sep=";", decimal=",")
    table[["participant", "group"]].to_excel(tmp_path / "labels.xlsx", index=False)
    (tmp_path / "new.csv").write_text("ID,<B>A</B>\n=x,9\nkid-0-1,9\ny,\nz,-3\n", encoding="utf-8")
    options = {"labels": tmp_path / "labels.xlsx", "out": tmp_path / "model.json", **LABEL_OPTIONS}

    fit = candychest.risk_fit(tmp_path / "features.csv", **options)
    applied = candychest.risk_apply(fit["model"], tmp_path / "new.csv", out=tmp_path / "levels.csv")

    json.dumps([fit, applied], allow_nan=False)
    assert (fit["n"], fit["usable"], list(fit["bands"])) == (30, True, ["low", "medium", "high"])
    assert (applied["levels"], applied["simulated"]) == (["high", None, None, "low"], True)
    assert candychest.risk_apply(fit["model"], tmp_path / "new.csv", new_children=True)["levels"][1] == "high"
    assert "\n'=x,high" in (tmp_path / "levels.csv").read_text(encoding="utf-8")
    page = (tmp_path / "model_report.html").read_text(encoding="utf-8")
    assert ("Simulated." in page, "<b>a</b>" in page, "kid-0" in page) == (True, False, False)
    with pytest.raises(InputError, match="overwrite"):
        candychest.risk_fit(tmp_path / "features.csv", **options)


def test_risk_fit_reproduces_the_geopref_auc_and_rejects_its_leak(shared_data, tmp_path):
    path = shared_data / "stats" / "geopref_toddlers.csv"
    options = {"negative": "TD", "out": tmp_path / "model.json", "overwrite": True, **LABEL_OPTIONS}

    fit = candychest.risk_fit(path, exclude="total_fixation_s", **options)

    assert (fit["n"], fit["features"]) == (133, ["geometric_pct"])
    assert fit["auc"] == pytest.approx(0.714, abs=0.02)
    assert "missingness gives the label away" in fit["left_out"]["ados_total"]
    assert any("differ in age" in warning for warning in fit["warnings"])
    with pytest.raises(InputError, match="'ados_total' is refused"):
        candychest.risk_fit(path, features="geometric_pct,ados_total", **options)
