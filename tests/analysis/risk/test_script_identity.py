import pytest

from candychest_analysis.features.script_identity import compute_script_identity
from candychest_analysis.risk.measurement_conditions import find_condition_mismatch
from candychest_recordings.header import Header, Participant

SCRIPT = "timing: {after_line_s: 1, reaction_s: 2}\nscenes:\n  - type: practice\n"


def build_row(script_text=SCRIPT, language="en", script_name="study.yaml"):
    header = Header(Participant("P1"), script_text=script_text, language=language)
    return {"script": script_name, "script_sha256": header.script_sha256, **compute_script_identity(header)}


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"script_text": f"# Second term\r\n{SCRIPT}language: en"}, None),
        ({"script_text": "Scenes: [{type: Practice}]\ntiming:\n reaction_s: 2.0\n after line s: 1"}, None),
        ({"script_name": "copy.yaml", "language": "C:\\lab\\EN"}, None),
        ({"script_text": SCRIPT.replace("2", "3")}, "another script"),
        ({"script_text": "scenes: ["}, "another version of the script"),
        ({"language": "/lab/hungarian"}, "in the language 'hungarian', but the model is for en"),
    ],
)
def test_model_is_restricted_to_parsed_script_and_language(changes, expected_reason):
    training_values = {name: [value] for name, value in build_row().items()}
    row = {name: value for name, value in build_row(**changes).items() if value is not None}
    reason = find_condition_mismatch(training_values, row, ["mouse"])

    assert reason is None if expected_reason is None else expected_reason in reason


def test_model_without_a_recorded_language_accepts_only_english():
    training_values = {"script_sha256": [build_row()["script_sha256"]]}

    assert find_condition_mismatch(training_values, build_row(), ["mouse"]) is None
    assert "fit it again" in find_condition_mismatch(training_values, build_row(language="hu"), ["mouse"])
    assert not find_condition_mismatch(
        training_values | {"game_language": ["hu"]}, build_row(language="hu"), ["mouse"]
    )
