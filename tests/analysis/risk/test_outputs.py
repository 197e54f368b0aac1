"""What a withdrawal does with the files of the risk commands, and their consent columns."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import candychest
from candychest_common.errors import InputError
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.metadata import CONSENT_COLUMNS
from candychest_recordings.writer import SessionWriter

IDS = [f"P{number:02}" for number in range(1, 23)]
# These sessions are empty, so the visit number stands in for a feature.
NORMS_OPTIONS = {"higher": "visit", "overwrite": True}


def write_session(directory, participant_id, consent=None):
    header = Header(Participant(participant_id, 50, "female"), consent=consent or Consent())
    return SessionWriter(directory / f"{participant_id}_visit1.h5", header).finish()


@pytest.fixture(scope="module")
def analysed_study(tmp_path_factory):
    study = tmp_path_factory.mktemp("study")
    for participant_id in IDS:
        write_session(study / "sessions", participant_id, Consent(sharing=participant_id != "P02"))
    (study / "sessions" / "P30_visit1.h5").write_bytes(b"damaged")
    candychest.analyse(study / "sessions", workers=1)
    return study.rename(study.with_name("moved_study"))


@pytest.fixture
def sessions(analysed_study, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    return shutil.copytree(analysed_study, tmp_path / "study") / "sessions"


def read_ids(path):
    return pd.read_csv(path)["participant"].dropna().tolist()


def read_receipt(result):
    return Path(result["receipt"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("source_name", [".", "cohort/features.csv"])
def test_withdraw_removes_rows_and_lists_the_model_until_it_is_refitted(sessions, tmp_path, source_name):
    source, model_path, levels_path = sessions / source_name, tmp_path / "m.json", tmp_path / "levels.csv"
    norms = candychest.risk_norms(source, out=model_path, **NORMS_OPTIONS)
    candychest.risk_apply(model_path, source, out=levels_path)

    for count, participant_id in enumerate(IDS[:2], start=1):
        result = candychest.withdraw(participant_id, sessions, yes=True)

        assert read_ids(levels_path) == read_ids(norms["private_file"]) == IDS[count:]
        assert result["models"] == [{"path": str(model_path), "exists": True, "fitted_on_child": True}]
        assert [(copy["path"], copy["reason"]) for copy in result["copies"]] == [
            (norms["report"], "statistics")
        ]
        assert "NOT COMPLETE" in read_receipt(result)
        assert candychest.risk_apply(model_path, source)["levels"] == [None] * (len(IDS) + 1 - count)

        candychest.risk_norms(source, out=model_path, **NORMS_OPTIONS)

        assert "Carried out" in read_receipt(candychest.withdraw(participant_id, sessions, yes=True))


@pytest.mark.parametrize("source_name", [".", "cohort/features.csv"])
def test_level_table_carries_session_and_consent_and_loses_an_unreadable_session(
    sessions, tmp_path, source_name
):
    norms = candychest.risk_norms(sessions / source_name, out=tmp_path / "m.json", **NORMS_OPTIONS)
    candychest.risk_apply(norms["model"], sessions / source_name, out=tmp_path / "levels.csv")

    levels = pd.read_csv(tmp_path / "levels.csv", dtype=str, keep_default_na=False)

    assert list(levels)[-5:] == ["session", *CONSENT_COLUMNS]
    assert levels["consent_sharing"].tolist() == ["True", "False", *["True"] * 20, ""]
    assert [Path(path).name for path in levels["session"]] == [f"{each}_visit1.h5" for each in (*IDS, "P30")]

    candychest.withdraw("P30", sessions, yes=True)

    assert "P30" not in (tmp_path / "levels.csv").read_text(encoding="utf-8")


def test_only_the_sessions_that_a_model_learnt_from_are_its_sources(sessions, tmp_path, caplog):
    labels = "".join(f"{each},{'ASD' if each == 'P01' else 'TD'}\n" for each in (*IDS[:21], "P30"))
    (tmp_path / "labels.csv").write_text(f"participant,group\n{labels}Total,22\n", encoding="utf-8")

    norms = candychest.risk_norms(
        sessions,
        labels=tmp_path / "labels.csv",
        label="group",
        typical="TD",
        out=tmp_path / "m.json",
        **NORMS_OPTIONS,
    )

    previews = [candychest.withdraw(each, sessions, dry_run=True) for each in ("P01", "P02", "P30")]
    assert [len(preview["models"]) for preview in previews] == [0, 1, 0]
    assert (norms["n"], [Path(each["session"]).name for each in norms["unreadable"]]) == (
        20,
        ["P30_visit1.h5"],
    )
    assert caplog.text.count("'Total'") == 1


def test_withdraw_handles_a_fit_on_the_labs_own_table(tmp_path):
    write_session(tmp_path, "P01")
    is_positive = np.arange(len(IDS)) % 2 == 0
    table = pd.DataFrame(
        {"ID": IDS, "group": is_positive, "x": np.linspace(0, 1, len(IDS)) + 4 * is_positive}
    )
    table.to_csv(tmp_path / "own.csv", index=False)
    options = {"label": "group", "positive": "True", "out": tmp_path / "m.json", "overwrite": True}
    fit = candychest.risk_fit(tmp_path / "own.csv", **options)
    candychest.risk_apply(fit["model"], tmp_path / "own.csv", out=tmp_path / "levels.csv")

    result = candychest.withdraw("p01", tmp_path, yes=True)

    assert read_ids(tmp_path / "levels.csv") == read_ids(fit["private_file"]) == IDS[1:]
    assert ([model["path"] for model in result["models"]], result["complete"]) == ([fit["model"]], False)

    table[1:].to_csv(tmp_path / "own.csv", index=False)
    candychest.risk_fit(tmp_path / "own.csv", **options)

    assert "Carried out" in read_receipt(candychest.withdraw("P01", tmp_path, yes=True))


def test_risk_norms_writes_nothing_if_a_child_is_withdrawn_during_the_fit(sessions, tmp_path, monkeypatch):
    from candychest.api import risk

    def withdraw_and_fit(table, fit_norms=risk.fit_norms, **options):
        candychest.withdraw("P01", sessions, yes=True)
        return fit_norms(table, **options)

    monkeypatch.setattr(risk, "fit_norms", withdraw_and_fit)

    with pytest.raises(InputError, match="withdrawn"):
        candychest.risk_norms(sessions, out=tmp_path / "out" / "m.json", **NORMS_OPTIONS)
    assert list((tmp_path / "out").iterdir()) == []


def test_withdraw_lists_a_stripped_model(tmp_path):
    write_session(tmp_path, "T00")
    model_path = Path(shutil.copy(Path(__file__).parents[2] / "stored/0.3.1/fitted.json", tmp_path))
    candychest.risk_strip(model_path)

    result = candychest.withdraw("T00", tmp_path, yes=True)

    assert [model["path"] for model in result["models"]] == [str(model_path)]


def test_analyse_uses_the_private_file_and_reports_its_absence(tmp_path):
    table = pd.DataFrame({"participant": IDS, "age_months": 50, "visit": 1})
    table.to_csv(tmp_path / "t.csv", index=False)
    norms = candychest.risk_norms(tmp_path / "t.csv", out=tmp_path / "m.json", **NORMS_OPTIONS)
    paths = [write_session(tmp_path / "sessions", each) for each in ("P09", "P9")]

    member, similar = candychest.analyse(paths, model=norms["model"], workers=1)["sessions"]

    assert (member["level"], "training set" in member["reason"]) == (None, True)
    assert (similar["level"], "P09" in similar["notes"][0]) == ("low", False)
    report = Path(similar["report"]).read_text(encoding="utf-8")
    assert "similar to an ID" in report and "similar to P09" not in report

    shared_path = shutil.copy(norms["model"], tmp_path / "shared.json")
    (unchecked,) = candychest.analyse(paths[0], model=shared_path, out=tmp_path / "out")["sessions"]

    assert (unchecked["level"], "was not checked" in unchecked["notes"][0]) == ("low", True)
    assert "was not checked" in Path(unchecked["report"]).read_text(encoding="utf-8")


def test_consent_columns_are_never_features(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant": IDS, "group": ["a", "b"] * 11, "x": rng.normal(size=len(IDS))})
    table.assign(**{name: rng.integers(0, 2, len(IDS)) for name in CONSENT_COLUMNS}).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = {"label": "group", "positive": "a", "out": tmp_path / "m.json", "overwrite": True}

    fit = candychest.risk_fit(tmp_path / "t.csv", **options)

    assert (fit["features"], list(fit["left_out"])) == (["x"], list(CONSENT_COLUMNS))
    with pytest.raises(InputError, match="'consent_video' records consent"):
        candychest.risk_fit(tmp_path / "t.csv", features="x,Consent Video", **options)
    pd.read_csv(tmp_path / "t.csv").drop(columns="group").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="'consent_video' records consent"):
        candychest.risk_norms(tmp_path / "t.csv", higher="consent_video", out=tmp_path / "norms.json")


def test_analyse_takes_a_questionnaire_score_and_withdraw_deletes_the_parent_page(tmp_path):
    table = pd.DataFrame({"participant": range(20), "group": ["ASD", "TD"] * 10, "visit": [2, 1] * 10})
    table = table.assign(visit=table["visit"] + table.index % 3, mchat=[8, 1, 6, 3] * 5)
    table.to_csv(tmp_path / "t.csv", index=False)
    options = {"label": "group", "positive": "ASD", "features": "visit", "questionnaire": "mchat"}
    model = candychest.risk_fit(tmp_path / "t.csv", out=tmp_path / "m.json", **options)["model"]
    path = write_session(tmp_path / "sessions", "P1")

    low, high = (candychest.analyse(path, model=model, scores=score)["sessions"][0] for score in (0, 12))
    (entry,) = candychest.risk_handout(model, [path], scores=12, next_steps="Call.", out=tmp_path / "p")[
        "pages"
    ]
    candychest.withdraw("P1", path.parent, yes=True)

    assert (low["level"], high["level"], high["skipped"], entry["level"]) == ("low", "high", False, "high")
    assert not Path(entry["page"]).exists()
