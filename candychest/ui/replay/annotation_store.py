"""A session's annotations while the window is open. Each change is on disk at once, and can be undone."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from candychest_common.errors import InputError
from candychest_recordings.annotations import Annotation, read_annotations, remove_annotation, save_annotation
from candychest_recordings.paths import get_sidecar_path

Change = tuple[Annotation | None, Annotation | None]  # before and after


class AnnotationStore:
    def __init__(self, session_path: Path, coder: str = "", *, blind: bool = False) -> None:
        self._path, self._coder, self._blind = session_path, coder, blind
        self._undo_stack: list[Change] = []
        self._redo_stack: list[Change] = []
        self.annotations: list[Annotation] = []
        self.selected: Annotation | None = None
        self.write_error: str | None = None  # why nothing can be saved
        log_path = get_sidecar_path(session_path, "annotations.jsonl")
        if not os.access(log_path if log_path.exists() else log_path.parent, os.W_OK):
            self.write_error = (
                "Annotations cannot be saved: the session's directory or annotation log is read-only."
            )
        try:
            self.annotations = self._read_visible()
        except InputError as error:
            self.write_error = f"Annotations cannot be shown or saved: {error}"

    @property
    def open_spans(self) -> list[Annotation]:
        """The spans that this window's coder has started and not ended, in this window or an earlier one."""
        return [each for each in self.annotations if each.is_open and each.coder == self._coder]

    def list_frequent_codes(self, max_count: int) -> list[str]:
        """Return the codes in use, by descending frequency."""
        return [
            code for code, _ in Counter(n.code for n in self.annotations if n.code).most_common(max_count)
        ]

    def save(self, annotation: Annotation) -> None:
        """Save `annotation`. A new one gets this window's coder ID."""
        old = next((old for old in self.annotations if old.id == annotation.id), None)
        self._apply_change(old, annotation if old else replace(annotation, coder=self._coder))

    def remove(self, annotation: Annotation) -> None:
        self._apply_change(annotation, None)

    def undo(self) -> bool:
        return self._revert_change(self._undo_stack, self._redo_stack)

    def redo(self) -> bool:
        return self._revert_change(self._redo_stack, self._undo_stack)

    def _apply_change(self, before: Annotation | None, after: Annotation | None) -> None:
        if before and before.coder not in ("", self._coder):
            raise InputError(f"Only the coder '{before.coder}' can change this annotation.")
        self._write_change(before, after)
        self._undo_stack.append((before, after))
        self._redo_stack.clear()

    def _read_visible(self) -> list[Annotation]:
        annotations = read_annotations(self._path, include_open=True)
        return [each for each in annotations if each.coder == self._coder or not self._blind]

    def _revert_change(self, source: list[Change], target: list[Change]) -> bool:
        if not source:
            return False
        before, after = source[-1]
        self._write_change(after, before)
        source.pop()
        target.append((after, before))
        return True

    def _write_change(self, before: Annotation | None, after: Annotation | None) -> None:
        if self.write_error:
            raise InputError(self.write_error)
        if after:
            save_annotation(self._path, after)
        elif before:
            remove_annotation(self._path, before)
        # Read again, since a second window may be open on the same session.
        self.annotations, self.selected = self._read_visible(), after


def format_title(annotation: Annotation) -> str:
    fields = [
        "Left out" * annotation.leave_out,
        annotation.code,
        "open" * annotation.is_open,
        annotation.note,
    ]
    return " · ".join(filter(None, fields)) or "(no text)"
