"""Identity in the training-set check, and what the model file and its private file hold."""

import json
import pickle
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import candychest
from candychest_analysis.risk.estimate import estimate_risk
from candychest_analysis.risk.model_file import DEMO_MODEL_PATH, is_in_training_set, load_risk_model
from candychest_analysis.risk.training_set import TrainingSet, read_private_file, write_private_file
from candychest_common.errors import InputError

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
TRAINING_IDS = ["P09", "A-1", "A_1", "007", "12", "=x", *(f"kid{number}" for number in range(18))]
NOT_CHECKED = "was not checked"


def write_feature_table(path, ids, kind="fit"):
    is_positive = np.arange(len(ids)) % 2 == 0
    values = np.random.default_rng(0).normal(size=len(ids)) + 4 * is_positive
    table = pd.DataFrame({"participant": ids, "group": np.where(is_positive, "ASD", "TD"), "x": values})
    table.drop(columns=["group"] if kind == "norms" else []).to_csv(path, index=False)
    return path


def fit_norms_file(directory, ids=TRAINING_IDS, **options):
    table_path = write_feature_table(directory / "training.csv", ids, "norms")
    return candychest.risk_norms(table_path, higher="x", out=directory / "model.json", **options)


@pytest.fixture
def model_path(tmp_path):
    return Path(fit_norms_file(tmp_path)["model"])


def apply_to_ids(model_path, ids, **options):
    return candychest.risk_apply(
        model_path, write_feature_table(model_path.with_name("new.csv"), ids), **options
    )


@pytest.mark.parametrize("kind", ["fit", "norms"])
def test_model_and_report_hold_nothing_about_participants(tmp_path, kind):
    """Other IDs in the same order give the same bytes, so no ID can be derived from them."""
    options = {"fit": {"label": "group", "positive": "ASD"}, "norms": {"higher": "x"}}[kind]
    contents = []
    for prefix in ("kid", "P"):
        table_path = write_feature_table(
            tmp_path / "t.csv", [f"{prefix}{number:02}" for number in range(24)], kind
        )
        result = getattr(candychest, f"risk_{kind}")(table_path, out=tmp_path / f"{prefix}.json", **options)
        contents.append([Path(result[key]).read_text(encoding="utf-8") for key in ("model", "report")])

    assert contents[0] == contents[1]
    stored = json.loads(contents[0][0])
    assert (stored["format_version"], {"salt", "children"} & set(stored["scope"])) == (2, set())


def test_risk_fit_rejects_the_id_column_as_label(tmp_path):
    table_path = write_feature_table(tmp_path / "t.csv", TRAINING_IDS)

    with pytest.raises(InputError, match="cannot be the ID column"):
        candychest.risk_fit(table_path, label="participant", positive="P09", out=tmp_path / "model.json")


@pytest.mark.parametrize("kind", ["fit", "norms"])
def test_fitting_counts_near_matches_as_different_participants_and_warns(tmp_path, kind):
    options = {"fit": {"label": "group", "positive": "ASD"}, "norms": {"higher": "x"}}[kind]
    table_path = write_feature_table(tmp_path / "t.csv", [*TRAINING_IDS, "P9", "7"], kind)

    result = getattr(candychest, f"risk_{kind}")(table_path, out=tmp_path / "model.json", **options)

    assert result["n"] == len(TRAINING_IDS) + 2
    assert all(ids in " ".join(result["warnings"]) for ids in ("A-1, A_1", "P09, P9", "007, 7"))


def test_private_file_is_owner_only_and_is_loaded_but_never_serialised(model_path):
    model = pickle.loads(pickle.dumps(load_risk_model(model_path)))

    assert sorted(model.training_set.ids) == sorted(TRAINING_IDS)
    assert "kid" not in f"{model.model_dump()} {model.model_dump_json()} {model!r}"
    assert (is_in_training_set(model_path, "KID7"), is_in_training_set(model_path, "kid77")) == (True, False)
    if sys.platform != "win32":
        assert stat.S_IMODE(model_path.with_name("model.private.csv").stat().st_mode) == 0o600


def test_private_file_round_trips_ids_that_tables_treat_specially(model_path):
    training_set = TrainingSet(("-1", "007", "NA", "Zoë", "total"), from_table=False)

    write_private_file(training_set, model_path.with_name("model.private.csv"), model_path=model_path)

    assert read_private_file(model_path) == training_set


def test_risk_apply_refuses_exact_ids_and_rates_near_matches_with_a_saved_note(model_path, tmp_path):
    result = apply_to_ids(model_path, ["p09", "P9", "a_1", "A1", "new"], out=tmp_path / "levels.csv")

    assert [level is None for level in result["levels"]] == [True, False, True, False, False]
    notes = pd.read_csv(tmp_path / "levels.csv")["notes"].fillna("").tolist()
    assert ["similar to an ID" in note for note in notes] == [False, True, False, True, False]
    assert "P09" not in notes[1] and "A-1" not in notes[3]
    assert any("P9, p09 are similar" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("ids", "expected_refusals", "expected_warning"),
    [
        (["7"], [True], "7 = 007"),
        (["7.0"], [True], "7.0 = 007"),
        (["012"], [True], "012 = 12"),
        (["07"], [False], "007, 07 are similar"),
        (["7", "007"], [False, True], "007, 7 are similar"),
    ],
)
def test_risk_apply_matches_a_plain_number_only_if_unambiguous(
    model_path, ids, expected_refusals, expected_warning
):
    result = apply_to_ids(model_path, ids)

    assert [level is None for level in result["levels"]] == expected_refusals
    assert expected_warning in " ".join(result["warnings"])


def test_estimate_risk_takes_a_session_id_literally(model_path, caplog):
    model = load_risk_model(model_path)

    unpadded, padded = (estimate_risk(model, {"participant": each, "x": 0}) for each in ("7", "012"))

    assert (unpadded.level, "007" in unpadded.notes[0]) == ("low", False)
    assert "007" in caplog.text
    assert (padded.level, "matched as a number with an ID" in padded.notes[0]) == (None, True)


@pytest.mark.parametrize(
    ("old", "new", "message"), [(",,,", ",,,0", "belongs to another model"), ("salt", "x", "the columns")]
)
def test_invalid_private_file_is_refused(model_path, old, new, message):
    private_path = model_path.with_name("model.private.csv")
    private_path.write_text(private_path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    with pytest.raises(InputError, match=message):
        apply_to_ids(model_path, ["P09"])


def test_norms_of_several_groups_are_refused(tmp_path):
    table_path = write_feature_table(tmp_path / "training.csv", TRAINING_IDS)

    with pytest.raises(InputError, match="typical children only, but 'group' holds ASD, TD"):
        candychest.risk_norms(table_path, higher="x", out=tmp_path / "model.json")


def test_private_file_saved_by_a_spreadsheet_is_read(model_path):
    private_path, expected = model_path.with_name("model.private.csv"), read_private_file(model_path)
    text = private_path.read_text(encoding="utf-8").replace(",", ";").replace("True", "TRUE")
    private_path.write_text(f"{text};;;;\n", encoding="utf-8-sig", newline="\r\n")

    assert read_private_file(model_path) == expected


@pytest.mark.parametrize("state", ["absent", "empty"])
def test_results_say_that_overlap_was_not_checked_without_a_private_file(model_path, state):
    private_path = model_path.with_name("model.private.csv")
    header, *_ = private_path.read_text(encoding="utf-8").splitlines()
    private_path.unlink()
    if state == "empty":
        private_path.write_text(header, encoding="utf-8")

    result = apply_to_ids(model_path, ["P09"])

    assert result["levels"][0] is not None
    assert NOT_CHECKED in result["rows"][0]["notes"] and NOT_CHECKED in result["warnings"][0]
    assert apply_to_ids(model_path, ["P09"], new_children=True)["rows"][0]["notes"] is None


def test_risk_apply_says_that_rows_without_ids_were_not_checked(model_path, tmp_path):
    (tmp_path / "anonymous.csv").write_text("x,y\n1,2\n", encoding="utf-8")

    result = candychest.risk_apply(model_path, tmp_path / "anonymous.csv", out=tmp_path / "levels.csv")

    assert NOT_CHECKED in result["rows"][0]["notes"] and NOT_CHECKED in result["warnings"][0]


def test_refit_without_ids_deletes_the_previous_private_file(model_path, tmp_path):
    pd.read_csv(tmp_path / "training.csv")[["x"]].to_csv(tmp_path / "anonymous.csv", index=False)

    result = candychest.risk_norms(tmp_path / "anonymous.csv", higher="x", out=model_path, overwrite=True)

    assert (result["private_file"], model_path.with_name("model.private.csv").exists()) == (None, False)


@pytest.mark.parametrize("version", ["0.1.0", "0.3.1"])
@pytest.mark.parametrize("name", ["fitted.json", "norms.json"])
def test_risk_strip_moves_hashes_to_the_private_file_and_keeps_levels(tmp_path, version, name):
    path = Path(shutil.copy(STORED_DIRECTORY / version / name, tmp_path))
    scope = json.loads(path.read_text(encoding="utf-8"))["scope"]
    candidate_ids = [
        f"{prefix}{number:0{width}}" for prefix in "PTCS" for number in range(4) for width in (1, 2)
    ]
    training_set = load_risk_model(path).training_set
    member_id = next(each for each in candidate_ids if training_set.check_session_overlap(each).is_member)
    table = pd.read_csv(STORED_DIRECTORY / version / "children.csv")
    pd.concat([table, table[:1].assign(participant=member_id)]).to_csv(tmp_path / "t.csv", index=False)
    expected = candychest.risk_apply(path, tmp_path / "t.csv")

    result = candychest.risk_strip(path)

    assert "training set" in expected["rows"][-1]["reason"] and any(expected["levels"])
    assert candychest.risk_apply(path, tmp_path / "t.csv") == expected
    assert (is_in_training_set(path, member_id), is_in_training_set(path, "other")) == (True, False)
    text, private_text = (Path(result[key]).read_text(encoding="utf-8") for key in ("model", "private_file"))
    assert all(each in private_text and each not in text for each in (scope["salt"], *scope["children"]))
    assert json.loads(text)["format_version"] == 2
    assert candychest.risk_strip(path) == {"model": str(path), "stripped": False, "private_file": None}
    assert path.read_text(encoding="utf-8") == text


def test_risk_strip_replaces_a_private_file_only_with_overwrite(tmp_path):
    path = Path(shutil.copy(STORED_DIRECTORY / "0.3.1" / "fitted.json", tmp_path))
    (tmp_path / "fitted.private.csv").write_text("the user's own", encoding="utf-8")

    with pytest.raises(InputError, match="overwrite"):
        candychest.risk_strip(path)

    assert load_risk_model(path).scope.children
    assert candychest.risk_strip(path, overwrite=True)["stripped"]


def test_demo_model_is_stripped_and_needs_no_overlap_check():
    stored = json.loads(DEMO_MODEL_PATH.read_text(encoding="utf-8"))
    model = load_risk_model("demo")

    estimate = estimate_risk(
        model, dict.fromkeys(model.features, 0.5) | {"participant": "P", "sex": "female", "age_months": 50}
    )

    assert (stored["format_version"], {"salt", "children"} & set(stored["scope"])) == (2, set())
    assert (estimate.level is not None, estimate.notes) == (True, [])
