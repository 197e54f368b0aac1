"""Coding schemes, inter-rater agreement and ELAN files."""

import gzip
import json
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import candychest
from candychest import InputError
from candychest.cli.main import root
from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.study.agreement import compute_kappa
from candychest_recordings.annotations import Annotation, assign_rows, read_annotations, save_annotation
from candychest_recordings.coding_scheme import Code, read_coding_scheme
from candychest_recordings.elan import format_eaf, read_eaf
from candychest_recordings.header import Consent


def save_events(path, coder, *events):
    for start_s, end_s, code in events:
        save_annotation(path, Annotation(start_s, end_s, code, tier="face", coder=coder))


def get_fields(annotations):
    return sorted((each.start_s, each.end_s, each.code, each.tier, each.coder) for each in annotations)


def test_a_scheme_is_read_as_a_spreadsheet_saves_it(tmp_path):
    (path := tmp_path / "s.csv").write_text(
        "\ufeffTier;Code;Key;Type\r\nface; smile ;s;Span\r\nFace;none;1;point\r\n", "utf-8"
    )

    assert read_coding_scheme(path) == [
        Code("face", "smile", "S", is_span=True),
        Code("face", "none", "1", is_span=False),
    ]


@pytest.mark.parametrize(
    ("row", "expected"), [("a,c,S,span", "repeats"), ("a,c,ab,span", "one letter"), ("a,c,c,state", "'type'")]
)
def test_an_invalid_scheme_names_its_line(tmp_path, row, expected):
    (path := tmp_path / "s.csv").write_text(f"tier,code,key,type\na,b,s,span\n{row}\n")
    with pytest.raises(InputError, match=f"line 3.*{expected}"):
        read_coding_scheme(path)


def test_kappa_matches_scikit_learn():
    first, second = np.random.default_rng(0).integers(0, 4, (2, 200))
    second[:90] = first[:90]

    assert compute_kappa(Counter(zip(first, second, strict=True)))[0] == pytest.approx(
        cohen_kappa_score(first, second)
    )
    assert compute_kappa(Counter({("a", "a"): 5})) == (None, 1)


def test_agreement_by_time_and_by_event(make_session, tmp_path):
    save_events(path := make_session(), "AB", (0, 1, "smile"), (2, 2, "blink"), (3.5, 3.5, "blink"))
    save_events(path, "CD", (0.5, 1.5, "smile"), (2.2, 2.2, "blink"))
    result = CliRunner().invoke(
        root, ["study", "agreement", str(path), "--coders", "AB,CD", "--out", str(tmp_path / "out"), "--json"]
    )
    by_time, by_event = json.loads(result.stdout)["kappas"]

    assert (by_time["count"], by_time["kappa"]) == (40, pytest.approx(1 / 3))
    assert by_event["kappa"] == pytest.approx(cohen_kappa_score(list("sbb"), list("sb-")))
    assert len(pd.read_csv(tmp_path / "out/agreement.csv")) == 2
    with pytest.raises(InputError, match="No session is coded by both"):
        candychest.study_agreement(path, coders="AB,EF")


def test_agreement_with_the_model_skips_frames_without_a_face(make_session, monkeypatch):
    probabilities = np.repeat([np.eye(8)[1], np.eye(8)[0], np.full(8, np.nan), np.eye(8)[0]], 10, axis=0)
    table = pd.DataFrame(probabilities, columns=EMOTIONS).assign(time_s=np.arange(40) / 10)
    monkeypatch.setattr(
        "candychest_analysis.face.session_cache.analyse_session_faces", lambda _: SimpleNamespace(table=table)
    )
    save_events(path := make_session(), "AB", (0, 1, "Happy"), (2.2, 2.8, "Happy"))
    by_time, by_event = candychest.study_agreement(path, coders="model,AB")["kappas"]

    assert (by_time["kappa"], by_time["count"], by_event["agreement"], by_event["count"]) == (1, 30, 1, 1)


NAMES = st.text("ab<&\"'#@é中1", max_size=4)
SCHEME_NAMES = st.text('ab,;"é中01', min_size=1, max_size=4) | st.sampled_from(["NA", "none", "-", "007"])


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.tuples(st.integers(0, 50), st.just(0) | st.integers(2, 50), NAMES, NAMES, NAMES), max_size=8)
)
def test_annotations_survive_an_eaf_round_trip(tmp_path_factory, rows):
    annotations = [
        Annotation(start / 1000, (start + length) / 1000, code, tier=tier, coder=coder)
        for start, length, code, tier, coder in rows
    ]
    (path := tmp_path_factory.getbasetemp() / "a.eaf").write_text(format_eaf(annotations), "utf-8")

    assert get_fields(read_eaf(path)) == get_fields(annotations)


@pytest.mark.parametrize(
    "text", ['<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT/>', "<html/>", "", "<ANNOTATION_DOCUMENT>"]
)
def test_an_invalid_eaf_is_refused(tmp_path, text):
    (path := tmp_path / "a.eaf").write_text(text)
    with pytest.raises(InputError, match="cannot be read as an ELAN file"):
        read_eaf(path)


def wrap_tier(annotations):
    slots = '<TIME_SLOT TIME_SLOT_ID="t" TIME_VALUE="5"/>'
    return f'<ANNOTATION_DOCUMENT>{slots}<TIER TIER_ID="a">{annotations}</TIER></ANNOTATION_DOCUMENT>'


ALIGNED = '<ANNOTATION><A ANNOTATION_ID="a" TIME_SLOT_REF1="t" TIME_SLOT_REF2="t">{}</A></ANNOTATION>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(" " * 20_000_001, "limit of 20 MB", id="size"),
        pytest.param("<a>" * 21, "nested 20 deep", id="depth"),
        pytest.param(wrap_tier("<a/>" * 300_000), "300,000 elements", id="elements"),
        pytest.param(wrap_tier(ALIGNED.format("") * 50_001), "50,000 annotations", id="annotations"),
        pytest.param(
            wrap_tier(ALIGNED.format(f"<ANNOTATION_VALUE>{'a' * 5_000_000}</ANNOTATION_VALUE>")),
            "characters",
            id="text",
        ),
        pytest.param(
            wrap_tier('<ANNOTATION><R ANNOTATION_ID="r" ANNOTATION_REF="r"/></ANNOTATION>'),
            "cycle",
            id="cycle",
        ),
    ],
)
def test_an_eaf_past_a_limit_is_refused(tmp_path, text, expected):
    (path := tmp_path / "a.eaf").write_text(text)
    with pytest.raises(InputError, match=expected):
        read_eaf(path)


@pytest.mark.parametrize(
    ("read_file", "text"),
    [
        (
            read_eaf,
            format_eaf([Annotation(0, 1.5, "smile", tier="face", coder="AB"), Annotation(1, 1, "nod")]),
        ),
        (read_coding_scheme, "tier,code,key,type\nface,smile,S,span\nhand,point,1,point\n"),
    ],
    ids=["eaf", "scheme"],
)
def test_a_mutated_file_is_read_or_refused(tmp_path, read_file, text):
    rng, path, read_count = np.random.default_rng(0), tmp_path / "a.txt", 0
    for _ in range(60):
        content, index = bytearray(text.encode()), rng.integers(len(text))
        content[index : index + rng.integers(3)] = rng.choice(
            list(b'"<&,;\n\0\xff-9a'), rng.integers(3)
        ).tolist()
        path.write_bytes(content)
        with suppress(InputError):
            read_file(path)
            read_count += 1

    assert 0 < read_count < 60


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(
        st.builds(Code, SCHEME_NAMES, SCHEME_NAMES, st.sampled_from("ANÄ01"), st.booleans()),
        min_size=1,
        unique_by=(lambda code: code.key, lambda code: code.name),
    ),
    st.sampled_from(",;\t"),
)
def test_a_scheme_survives_a_round_trip(tmp_path_factory, codes, delimiter):
    rows = [(code.tier, code.name, code.key.lower(), "span" if code.is_span else "point") for code in codes]
    path = tmp_path_factory.getbasetemp() / "scheme.csv"
    pd.DataFrame(rows, columns=["tier", "code", "key", "type"]).to_csv(path, sep=delimiter, index=False)

    assert read_coding_scheme(path) == codes


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,b,c,span\n" * 101, "100 codes"),
        (f"a,{'b' * 101},c,span", "100 characters"),
        ("a" * 1_000_000, "1 MB"),
    ],
    ids=["codes", "cell", "decompressed size"],
)
def test_a_scheme_past_a_limit_is_refused(tmp_path, rows, expected):
    (path := tmp_path / "s.csv").write_bytes(gzip.compress(f"tier,code,key,type\n{rows}".encode()))
    with pytest.raises(InputError, match=expected):
        read_coding_scheme(path)


def test_overlapping_spans_and_simultaneous_points_get_their_own_rows():
    assert assign_rows([(0, 3), (1, 2), (2, 2), (2, 2), (3, 4)]) == [[0, 4], [1, 2], [3]]


def test_elan_import_adds_only_new_annotations_and_withdraw_erases_the_export(make_session, tmp_path):
    save_events(path := make_session(), "AB", (0.12345, 2, "smile"), (1, 3, "frown"))
    candychest.elan_export(path, out=(eaf_path := tmp_path / "out/a.eaf"))

    assert eaf_path.read_text().count("<TIER ") == 2
    assert candychest.elan_import(path, eaf_path)["annotations"] == 0
    assert (
        CliRunner().invoke(root, ["elan", "import", str(path), str(eaf_path), "--coder", "CD"]).exit_code == 0
    )
    assert Counter(each.coder for each in read_annotations(path)) == {"AB": 2, "CD": 2}
    candychest.study_agreement(path, coders="AB,CD", out=tmp_path / "out")
    candychest.withdraw("P01", tmp_path, yes=True)
    assert not eaf_path.exists() and not (tmp_path / "out/agreement.csv").exists()


def test_elan_export_needs_consent(make_session, tmp_path):
    with pytest.raises(InputError, match="forbids sharing"):
        candychest.elan_export(make_session(consent=Consent(sharing=False)), out=tmp_path / "a.eaf")
