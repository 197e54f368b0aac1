import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import candychest
from candychest_analysis.risk.fitting import fit_risk_model
from candychest_common.errors import InputError

LABEL_OPTIONS = {"label": "group", "positive": "ASD"}


def save_table(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fit(simulate_cohort, tmp_path_factory):
    """A fit on the game and a questionnaire, which comes from the sheet of labels."""
    directory, table = tmp_path_factory.mktemp("fit"), simulate_cohort(0, 80)
    scores = np.random.default_rng(1).normal(6, 2, 80).round() + 3 * (table["group"] == "ASD")
    return candychest.risk_fit(
        save_table(table.drop(columns="group"), directory / "features.csv"),
        labels=save_table(table[["participant", "group"]].assign(mchat=scores), directory / "labels.csv"),
        questionnaire="mchat",
        out=directory / "model.json",
        **LABEL_OPTIONS,
    )


@pytest.fixture
def child_path(tmp_path):
    return save_table(
        pd.DataFrame([{"participant": "<N/1>", "face_share": 0.3, "gaze_dwell_s": 3}]), tmp_path / "n.csv"
    )


def test_fit_compares_questionnaire_game_and_both(fit):
    (comparison,) = fit["baseline_comparisons"]

    assert (
        comparison["combined_auc"] > max(fit["baselines"]["questionnaire"], comparison["features_auc"]) > 0.75
    )
    assert [each["streams"] for each in fit["stream_sets"]] == [["gaze", "questionnaire"], ["gaze"]]
    assert "helped to refer or to diagnose" in Path(fit["report"]).read_text(encoding="utf-8")


def test_a_questionnaire_does_not_license_a_game_of_noise(simulate_cohort):
    table = simulate_cohort(3, 40, effect=0).assign(mchat=np.tile([9, 2, 7, 4], 10))

    model = fit_risk_model(table, questionnaire=["mchat"], **LABEL_OPTIONS).model

    assert [variant.problem is None for variant in model.variants] == [True, False]


def test_apply_takes_scores_from_a_number_or_a_sheet(fit, child_path, tmp_path):
    sheet = save_table(pd.DataFrame({"ID": ["other", "<n/1>"], "MCHAT": [1, 12]}), tmp_path / "scores.csv")

    low, high, from_sheet, without = (
        candychest.risk_apply(fit["model"], child_path, scores=scores)["rows"][0]
        for scores in (1, "12", sheet, None)
    )

    assert low["probability"] < high["probability"] == from_sheet["probability"]
    assert (without["streams"], "questionnaire" in without["notes"]) == ("gaze", True)


@pytest.mark.parametrize(
    ("values", "expected_reason"),
    [
        ({"face_share": 25}, "face_share is 25, above its maximum of 1"),
        ({"face_share": -99}, "below its minimum of 0"),
        ({"gaze_dwell_s": 3100}, "another unit"),
        ({"gaze_dwell_s": -99}, "code for a missing value"),
        ({"face_share": 0, "gaze_dwell_s": 20}, None),
    ],
)
def test_apply_saves_the_reason_for_an_impossible_value_but_rates_an_extreme_child(
    fit, child_path, values, expected_reason
):
    save_table(pd.read_csv(child_path).assign(**values), child_path)

    candychest.risk_apply(fit["model"], child_path, out=child_path.with_name("levels.csv"))

    row = pd.read_csv(child_path.with_name("levels.csv"), keep_default_na=False).iloc[0]
    assert row["level"] == ("" if expected_reason else "high")
    assert (expected_reason or "") in row["reason"]


def test_apply_gives_no_levels_for_a_column_in_a_smaller_unit(fit, simulate_cohort, tmp_path):
    table = simulate_cohort(4, 8, prefix="N").eval("gaze_dwell_s = gaze_dwell_s / 60")

    rows = candychest.risk_apply(fit["model"], save_table(table, tmp_path / "t.csv"))["rows"]

    assert all(row["level"] is None and "another unit" in row["reason"] for row in rows)


def test_fit_refuses_codes_unless_declared_and_masks_other_impossible_values(simulate_cohort, tmp_path):
    table = simulate_cohort(5, 30, effect=3)
    table.loc[2, "gaze_dwell_s"], table.loc[3, "face_share"] = -999, 55
    path, options = save_table(table, tmp_path / "t.csv"), {"out": tmp_path / "m.json", **LABEL_OPTIONS}

    with pytest.raises(InputError, match="-999 in line 4, column 'gaze_dwell_s'"):
        candychest.risk_fit(path, **options)
    result = candychest.risk_fit(path, missing_values=-999, **options)

    assert result["auc"] > 0.9
    assert any("treated as missing: 1 of face_share" in warning for warning in result["warnings"])


def test_validate_agrees_with_apply_and_gives_other_groups_their_own_row(fit, simulate_cohort, tmp_path):
    table = simulate_cohort(6, 90, prefix="N").assign(ethnicity=np.tile(["<a>", "b", None], 30))
    table.loc[80:, "group"], table.loc[0, "participant"] = "DELAY", "C0001"  # a child of the training set
    path = save_table(table, tmp_path / "t.csv")
    rows = pd.DataFrame(candychest.risk_apply(fit["model"], path)["rows"])[1:80]
    positive = table["group"][1:80] == "ASD"

    result = candychest.risk_validate(
        fit["model"], path, negative="TD", subgroups="ethnicity", out=tmp_path / "v", **LABEL_OPTIONS
    )

    json.dumps(result, allow_nan=False)
    assert result["auc"] == pytest.approx(roc_auc_score(positive, rows["probability"]))
    for cutoff, levels in zip(result["thresholds"], (["medium", "high"], ["high"]), strict=True):
        referred = rows["level"].isin(levels)
        assert (cutoff["sensitivity"], cutoff["specificity"]) == pytest.approx(
            (referred[positive].mean(), 1 - referred[~positive].mean())
        )
    assert [(each["name"], each["n"], each["no_level"]) for each in result["flow"]] == [
        ("ASD", 40, 1),
        ("DELAY", 10, 0),
        ("TD", 40, 0),
    ]
    assert [(each["name"], each["n_negative"]) for each in result["comparison_groups"]] == [
        ("DELAY", 10),
        ("TD", 40),
    ]
    assert len(result["subgroups"]) == 3
    at_prevalence = next(point for point in result["decision_curve"] if point["threshold"] == 0.03)
    assert at_prevalence["everybody"] == pytest.approx(0)
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert ("ethnicity: &lt;a&gt;" in page, "N00" in page) == (True, False)


def test_validate_refuses_the_training_cohort(fit, simulate_cohort, tmp_path):
    with pytest.raises(InputError, match="training set"):
        candychest.risk_validate(
            fit["model"],
            save_table(simulate_cohort(0, 80), tmp_path / "t.csv"),
            out=tmp_path / "v",
            **LABEL_OPTIONS,
        )


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_handout_gives_a_range_only_at_a_stated_prevalence(fit, child_path, tmp_path, prevalence):
    (entry,) = candychest.risk_handout(
        fit["model"], child_path, out=tmp_path / "p", next_steps="Call <us>.", prevalence=prevalence
    )["pages"]

    page = Path(entry["page"]).read_text(encoding="utf-8")
    assert Path(entry["page"]).parent == tmp_path / "p"
    assert all(
        text in page
        for text in ("High: more signs of autism", "not a diagnosis", "rules out", "Call &lt;us&gt;.")
    )
    assert ("AUC" in page, "Of 100 children" in page) == (False, prevalence is not None)


def test_handout_reads_the_text_from_the_language_directory(fit, child_path, tmp_path):
    text_path, options = tmp_path / "parent_page.yaml", {"out": tmp_path / "p", "language": tmp_path}
    text = "title: Ergebnis für Ihr Kind\nnext_steps:\n  all: Nichts.\n  high: Wir rufen an.\n"
    text_path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="lacks language, child"):
        candychest.risk_handout(fit["model"], child_path, **options)
    text_path.write_text(f"based_on: en\n{text}", encoding="utf-8")

    (entry,) = candychest.risk_handout(fit["model"], child_path, **options)["pages"]

    page = Path(entry["page"]).read_text(encoding="utf-8")
    assert ("für Ihr Kind" in page, "Wir rufen an." in page, "Nichts." in page) == (True, True, False)


def test_handout_refuses_a_simulated_model_and_missing_next_steps(fit, child_path, tmp_path):
    with pytest.raises(InputError, match="simulated"):
        candychest.risk_handout("demo", child_path, out=tmp_path / "p", next_steps="Call us.")
    with pytest.raises(InputError, match="`next_steps`"):
        candychest.risk_handout(fit["model"], child_path, out=tmp_path / "p", language="en")


def test_plan_approximates_the_analytic_size_for_one_feature():
    plan = candychest.risk_plan(auc=0.8, precision=0.1, features=1)

    assert 33 <= plan["children_per_group"] <= 50  # Hanley and McNeil's variance gives 39
    assert plan["power"] >= 0.8 and plan["precision"] <= 0.1


def test_validate_names_the_label_table_for_its_invalid_cell(fit, simulate_cohort, tmp_path):
    table = simulate_cohort(1, 20)
    labels = save_table(table[["participant", "group"]].assign(mchat="about 5"), tmp_path / "labels.csv")
    source = save_table(table.drop(columns="group"), tmp_path / "features.csv")

    with pytest.raises(InputError, match=r"labels\.csv: 'about 5' in column 'mchat'"):
        candychest.risk_validate(fit["model"], source, labels=labels, out=tmp_path / "out", **LABEL_OPTIONS)
