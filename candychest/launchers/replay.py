"""`candychest.replay`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from candychest.launchers.qt import require_qt
from candychest.ui.replay.export import ReplayExportResult, export_video
from candychest.ui.replay.theme import OVERLAY_COLOURS
from candychest_common.errors import InputError, format_suggestion
from candychest_common.normalisation import normalise_name
from candychest_recordings.coding_scheme import read_coding_scheme
from candychest_recordings.session import open_session


class ReplayWindowResult(TypedDict):
    session: str
    export: None
    annotations: int


def replay(
    session: str | Path,
    *,
    export: str | Path | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    face: bool = True,
    audio: bool | None = None,
    overlays: str | Iterable[str] = "gaze,mouse",
    scheme: str | Path | None = None,
    coder: str | None = None,
    blind: bool = False,
    overwrite: bool = False,
) -> ReplayWindowResult | ReplayExportResult:
    """Open the replay window at `start_s` and return when it is closed, or write the MP4 `export`.

    `overlays` are among gaze, fixations, mouse, areas and landmarks, or "all" or "none". `audio` is whether
    the MP4 has the microphone's audio; by default it follows `face`. `scheme` is a table of codes and their
    keys. `coder` is stored with each new annotation. `blind` hides outcomes, emotions and other coders.
    """
    coder = (coder or "").strip()
    if export is not None and (scheme or coder or blind):
        raise InputError("`scheme`, `coder` and `blind` apply to the window, and not to `export`.")
    if (scheme or blind) and not coder:
        raise InputError("`scheme` and `blind` need `coder`, the ID of the person who codes.")
    codes = read_coding_scheme(Path(scheme)) if scheme else []
    overlay_names = _parse_overlays(overlays)
    with open_session(session) as opened_session:
        clamped_end_s = opened_session.duration_s if end_s is None else min(end_s, opened_session.duration_s)
        if not 0 <= start_s <= opened_session.duration_s:
            raise InputError(
                f"`start_s` of {start_s:g} is outside the session, "
                f"which lasts {opened_session.duration_s:.1f} s."
            )
        if end_s is not None and not end_s > start_s:
            raise InputError(f"`end_s` must be after `start_s`, but {end_s:g} is not after {start_s:g}.")
        if export is not None:
            return export_video(
                opened_session,
                Path(export),
                start_s,
                clamped_end_s,
                face=face,
                audio=audio,
                overlays=overlay_names,
                overwrite=overwrite,
            )

        require_qt()
        from candychest.ui.replay.controller import ReplayController
        from candychest.ui.replay.window import run_window

        enabled_layers = [*overlay_names, "sound", *["face"] * face]
        controller = ReplayController(opened_session, enabled_layers, codes=codes, coder=coder, blind=blind)
        recovered_starts_s = [span.start_s for span in controller.recovered_spans]
        controller.playhead.seek(start_s or min(recovered_starts_s, default=0.0))
        controller.playhead.selection_s = None if end_s is None else (start_s, clamped_end_s)
        run_window(controller)
        return {
            "session": str(opened_session.path),
            "export": None,
            "annotations": len(controller.store.annotations),
        }


def _parse_overlays(overlays: str | Iterable[str]) -> list[str]:
    tokens = re.split(r"[,;\s]+", overlays) if isinstance(overlays, str) else overlays
    names = {normalise_name(token) for token in tokens} - {"", "none"}
    for name in sorted(names - {"all", *OVERLAY_COLOURS}):
        raise InputError(f"There is no overlay '{name}'; {format_suggestion(name, OVERLAY_COLOURS)}")
    return [name for name in OVERLAY_COLOURS if {name, "all"} & names]
