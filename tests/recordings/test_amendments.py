import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from candychest_common.errors import InputError
from candychest_recordings.amendments import add_amendment, read_amended_state
from candychest_recordings.face_choice import FACE_RULES, FacePosition, normalise_face_choice
from candychest_recordings.header import Header, Participant

HEADER = Header(Participant("P01", 50))
POSITIONS = st.builds(FacePosition, st.floats(0, 1), st.floats(0, 1), st.floats(0, 1e5))
FACE_CHOICES = st.sampled_from([*FACE_RULES, "auto"]) | st.lists(POSITIONS, min_size=1, max_size=3).map(
    lambda positions: ";".join(map(str, positions))
)
CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "child_face": FACE_CHOICES.map(normalise_face_choice),
        "age_months": st.integers(12, 99),
        "excluded": st.booleans(),
        "allow_sharing": st.booleans(),
    },
)


@given(st.lists(CHANGES, max_size=4), st.text(st.characters(codec="utf-8"), max_size=5))
def test_latest_amendment_of_each_value_applies(tmp_path_factory, amendments, reason):
    path = tmp_path_factory.mktemp("session") / "P01.h5"
    expected = read_amended_state(path, [HEADER]).get_values()
    for changes in amendments:
        add_amendment(path, HEADER, before={}, after=changes, reason=reason)
        expected |= changes

    assert read_amended_state(path, [HEADER]).get_values() == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"after": {"allow_sharing": "no"}},
        {"after": {"excluded": "false"}},
        {"after": {"visit": "2"}},
        {"after": {"child_face": "2,2"}},
        {"after": {"name": "x"}},
        {"at": None},
        {"reason": []},
    ],
    ids=str,
)
def test_amendment_with_a_mistyped_value_is_refused(tmp_path, changes):
    entry = {"at": "2026-12-01T10:00:00+00:00", "before": {}, "after": {}, "reason": ""} | changes
    (tmp_path / "P01.amendments.jsonl").write_text(json.dumps(entry), encoding="utf-8")

    with pytest.raises(InputError, match=r"P01\.amendments\.jsonl"):
        read_amended_state(tmp_path / "P01.h5", [HEADER])
