"""`candychest.study_agreement`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from candychest.api.paths import PathInput, flatten_paths
from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.study.agreement import (
    AgreementRow,
    CodedSession,
    compare_with_model,
    compute_agreement,
    compute_coverage,
)
from candychest_analysis.tables.columns import parse_name_list
from candychest_common.errors import InputError
from candychest_common.tables.reader import write_table
from candychest_recordings.annotations import Annotation, validate_spans_ended
from candychest_recordings.discovery import find_sessions
from candychest_recordings.outputs.transaction import OutputTransaction
from candychest_recordings.session import Session, open_session

MODEL_CODER = "model"
MIN_BIN_S = 0.01


class StudyAgreementResult(TypedDict):
    coders: list[str]
    sessions: int
    skipped: list[str]  # excluded, or not coded by both
    kappas: list[AgreementRow]
    files: list[str]


def study_agreement(
    *inputs: PathInput,
    coders: str | Sequence[str],
    out: str | Path | None = None,
    bin_s: float = 0.1,
    tolerance_s: float = 1.0,
    overwrite: bool = False,
) -> StudyAgreementResult:
    """Compute Cohen's kappa between two `coders`, one of which may be "model", the face model."""
    names = sorted(parse_name_list(coders), key=lambda name: name == MODEL_CODER)
    if len(names) != 2 or names[0] == names[1]:
        raise InputError(f"`coders` needs two different IDs, such as AB,CD or AB,{MODEL_CODER}.")
    if not (MIN_BIN_S <= bin_s < math.inf and 0 <= tolerance_s < math.inf):
        raise InputError(f"`bin_s` must be at least {MIN_BIN_S}, and `tolerance_s` at least 0.")
    has_model = names[1] == MODEL_CODER
    coded: dict[Path, CodedSession] = {}
    sources, skipped = [], []
    for path in find_sessions(flatten_paths(inputs, "session")):
        with open_session(path) as session:
            if not session.excluded:
                validate_spans_ended(session.path, names)
            pair = _read_coded_session(session, names, bin_s)
            if pair and not session.excluded:
                coded[path] = pair
                sources.append(session.source)
            else:
                skipped.append(str(path))
    if not coded:
        hint = f" The model needs a video, and codes among: {', '.join(EMOTIONS)}." * has_model
        raise InputError(f"No session is coded by both '{names[0]}' and '{names[1]}'.{hint}")
    if has_model:
        from candychest_analysis.face.session_cache import analyse_session_faces

        codes = sorted({(event.tier, event.code) for pair in coded.values() for event in pair.first})
        for path, pair in coded.items():
            with open_session(path) as session:
                faces = analyse_session_faces(session).table
                pair_with_model = compare_with_model(pair.first, faces, pair.times_s, codes)
                coded[path] = pair_with_model._replace(second=_drop_left_out(session, pair_with_model.second))
    rows, files = list(compute_agreement(list(coded.values()), tolerance_s)), []
    if out is not None:
        settings = {
            "coders": " ".join(names),
            "sessions": len(coded),
            "bin_s": bin_s,
            "tolerance_s": tolerance_s,
        }
        with OutputTransaction(Path(out), "study agreement", overwrite=overwrite) as outputs:
            write_table(
                pd.DataFrame([{**row, **settings} for row in rows]),
                outputs.create_file("agreement.csv", sources),
            )
        files = [str(Path(out, "agreement.csv"))]
    return {"coders": names, "sessions": len(coded), "skipped": skipped, "kappas": rows, "files": files}


def _read_coded_session(session: Session, coders: Sequence[str], bin_s: float) -> CodedSession | None:
    """Return None unless both `coders` have coded `session`. The model's events are added later."""
    annotations = session.annotations
    first, second = (
        [a for a in annotations if a.coder == coder and a.code and not a.leave_out] for coder in coders
    )
    if coders[1] == MODEL_CODER:
        first = [replace(a, code=a.code.lower()) for a in first if a.code.lower() in EMOTIONS]
    if not first or not (session.video is not None if coders[1] == MODEL_CODER else second):
        return None
    times_s = np.arange(bin_s / 2, session.duration_s, bin_s)
    is_left_out = compute_coverage((a for a in annotations if a.leave_out), times_s)
    return CodedSession(
        _drop_left_out(session, first), _drop_left_out(session, second), times_s[~is_left_out]
    )


def _drop_left_out(session: Session, events: Sequence[Annotation]) -> list[Annotation]:
    spans = session.left_out_spans
    return [
        e for e in events if not any(start_s <= e.start_s and e.end_s <= end_s for start_s, end_s in spans)
    ]
