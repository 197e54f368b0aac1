"""`candychest.elan_export` and `candychest.elan_import`."""

from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from candychest_common.errors import InputError
from candychest_recordings.annotations import save_annotation, validate_spans_ended
from candychest_recordings.consent import ConsentCheck
from candychest_recordings.elan import format_eaf, get_span_ms, read_eaf
from candychest_recordings.notes import NOTE_CODE
from candychest_recordings.outputs.transaction import OutputTransaction
from candychest_recordings.session import open_session

END_TOLERANCE_S = 0.1  # an exported video ends on a whole frame


class ElanResult(TypedDict):
    session: str
    file: str
    annotations: int


def elan_export(session: str | Path, *, out: str | Path, overwrite: bool = False) -> ElanResult:
    """Write the annotations that have a code to the ELAN file `out`, without their notes."""
    path = Path(out)
    if path.suffix.lower() != ".eaf":
        raise InputError(f"`out` needs a name that ends in .eaf, not '{path}'.")
    with open_session(session) as opened:
        ConsentCheck([opened.path]).validate(opened, with_face=False)
        validate_spans_ended(opened.path)
        annotations = [each for each in opened.annotations if each.code not in ("", NOTE_CODE)]
        with OutputTransaction(path.parent, "ELAN file", overwrite=overwrite, is_export=True) as outputs:
            outputs.create_file(path.name, [opened.source]).write_text(
                format_eaf(annotations), encoding="utf-8"
            )
        return {"session": str(opened.path), "file": str(path), "annotations": len(annotations)}


def elan_import(session: str | Path, file: str | Path, *, coder: str | None = None) -> ElanResult:
    """Add the annotations of an ELAN file that the session lacks. `coder` replaces each tier's annotator."""
    annotations = [replace(each, coder=(coder or each.coder).strip()) for each in read_eaf(Path(file))]
    with open_session(session) as opened:
        for each in annotations:
            if each.start_s < 0 or each.end_s > opened.duration_s + END_TOLERANCE_S:
                raise InputError(
                    f"{file} has an annotation from {each.start_s:g} to {each.end_s:g} s, but the session "
                    f"lasts {opened.duration_s:.1f} s. Nothing was imported."
                )
        stored = {(get_span_ms(each), each.code, each.tier, each.coder) for each in opened.annotations}
        new = [
            each
            for each in annotations
            if (get_span_ms(each), each.code, each.tier, each.coder) not in stored
        ]
        if new:
            save_annotation(opened.path, *new)
        return {"session": str(opened.path), "file": str(file), "annotations": len(new)}
