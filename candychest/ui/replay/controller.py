"""The replay window's state, and the operations that its actions call."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from candychest.ui.replay.annotation_store import AnnotationStore
from candychest.ui.replay.background_jobs import BackgroundJobs
from candychest.ui.replay.playhead import Playhead
from candychest.ui.replay.timeline_items import TimelineItems
from candychest_common.errors import InputError
from candychest_recordings.annotations import Annotation
from candychest_recordings.coding_scheme import Code
from candychest_recordings.session import Session

MESSAGE_TIMEOUT_S, ERROR_TIMEOUT_S = 4.0, 8.0
STEP_WITHOUT_FRAMES_S = 0.02


class ReplayController:
    def __init__(
        self,
        session: Session,
        enabled_layers: Collection[str],
        clock: Callable[[], float] = time.perf_counter,
        *,
        codes: Sequence[Code] = (),
        coder: str = "",
        blind: bool = False,
    ) -> None:
        self.session, self._clock = session, clock
        self.enabled_layers = set(enabled_layers)  # overlays, "face" and "sound"
        self.timeline_items = TimelineItems(session, blind=blind)
        self.codes, self.coder, self.blind = codes, coder, blind
        self.playhead = Playhead(session.duration_s, clock)
        self.store = AnnotationStore(session.path, coder, blind=blind)
        self.recovered_spans = self.store.open_spans  # left open by an earlier window
        self.background_jobs = BackgroundJobs(session.path)
        # The game's frames and audio reveal each trial's outcome.
        self.has_game = not blind and len(session.draw_lists.flip_times_s) > 0
        self.is_face_primary = bool(codes) or not self.has_game
        self._status_message = ("", False, 0.0)

    @property
    def status_message(self) -> tuple[str, bool] | None:
        """The status bar's text and whether it is an error, or None after its timeout."""
        text, is_error, expiry_s = self._status_message
        return (text, is_error) if self._clock() < expiry_s else None

    def show_status_message(self, text: str, *, is_error: bool = False) -> None:
        self._status_message = (
            text,
            is_error,
            self._clock() + (ERROR_TIMEOUT_S if is_error else MESSAGE_TIMEOUT_S),
        )

    def toggle_layer(self, name: str) -> None:
        self.enabled_layers ^= {name}

    def swap_views(self) -> None:
        self.is_face_primary = not self.is_face_primary

    def seek_relative(self, offset_s: float) -> None:
        self.playhead.seek(self.playhead.time_s + offset_s)

    def step_frame(self, direction: int, *, camera: bool = False) -> None:
        video = self.session.video
        if video is not None and (camera or not self.has_game):
            self.playhead.step_frame(video.times_s, direction)
        elif self.has_game:
            self.playhead.step_frame(self.session.draw_lists.flip_times_s, direction)
        else:
            self.playhead.pause()
            self.seek_relative(direction * STEP_WITHOUT_FRAMES_S)

    def seek_to_item(self, kind: str, direction: int) -> None:
        """Seek to the start of the next or previous "scene", "trial", "error" or "annotation"."""
        items = self.store.annotations if kind == "annotation" else getattr(self.timeline_items, f"{kind}s")
        starts_s = np.array([item.start_s for item in items])
        if not self.playhead.seek_to_adjacent(starts_s, direction):
            self.show_status_message(f"There is no {'later' if direction > 0 else 'earlier'} {kind}.")
        elif kind == "annotation":
            self.store.selected = items[np.abs(starts_s - self.playhead.time_s).argmin()]

    def toggle_loop(self) -> None:
        playhead = self.playhead
        playhead.is_looping = not playhead.is_looping and bool(self._get_selection_s())
        if playhead.is_looping:
            playhead.play()

    def clear_selection(self) -> None:
        self.playhead.selection_s, self.playhead.is_looping, self.store.selected = None, False, None

    def create_annotation(self) -> Annotation:
        """Return an unsaved annotation of the selection if it contains the playhead, else of that time."""
        time_s = self.playhead.time_s
        start_s, end_s = self.playhead.selection_s or (time_s, time_s)
        return Annotation(start_s, end_s) if start_s <= time_s <= end_s else Annotation(time_s, time_s)

    def find_open_span(self, code: Code) -> Annotation | None:
        spans = self.store.open_spans
        return next((span for span in spans if (span.tier, span.code) == (code.tier, code.name)), None)

    def toggle_code(self, code: Code) -> None:
        """Save a point event at the playhead, or the start or end of a span."""
        if span := self.find_open_span(code):
            self._end_span(span)
        else:
            time_s = self.playhead.time_s
            self.store.save(Annotation(time_s, time_s, code.name, tier=code.tier, is_open=code.is_span))

    def _end_span(self, span: Annotation) -> None:
        start_s, end_s = sorted((span.start_s, self.playhead.time_s))
        if start_s < end_s:
            self.store.save(replace(span, start_s=start_s, end_s=end_s, is_open=False))
        else:
            self.store.remove(span)
            self.show_status_message(f"The span '{span.code}' had no duration, and is removed.")

    def exclude_selection(self) -> None:
        self.store.save(Annotation(*self._get_selection_s(), leave_out=True))
        self.playhead.selection_s = None
        self.show_status_message(
            "Saved: analysis leaves this span out. Enter adds a reason, and Ctrl+Z undoes it."
        )

    def remove_selected_annotation(self) -> None:
        self.store.remove(self.get_selected_annotation())
        self.show_status_message("The annotation is removed. Ctrl+Z restores it.")

    def undo(self) -> None:
        self.show_status_message("Undone." if self.store.undo() else "There is nothing to undo.")

    def redo(self) -> None:
        self.show_status_message("Redone." if self.store.redo() else "There is nothing to redo.")

    def _get_selection_s(self) -> tuple[float, float]:
        if self.playhead.selection_s is None:
            raise InputError("Select a span first: press I and O, or drag on the timeline with Shift.")
        return self.playhead.selection_s

    def get_selected_annotation(self) -> Annotation:
        if self.store.selected is None:
            raise InputError("Click on an annotation first.")
        return self.store.selected
