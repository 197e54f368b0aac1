"""The timeline widget. Its tracks are cached in a pixmap, and repainted only when they change."""

import html
from collections.abc import Callable, Hashable, Iterator
from typing import override

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from candychest.ui.replay import theme
from candychest.ui.replay.annotation_store import format_title
from candychest.ui.replay.controller import ReplayController
from candychest.ui.replay.overlay_data import list_traced_streams
from candychest.ui.replay.timeline_items import TimelineItem
from candychest.ui.replay.tracks import (
    HIT_TOLERANCE_PX,
    TICKS_S,
    Track,
    Viewport,
    compute_trace_extrema,
    render_emotions,
)
from candychest_recordings.annotations import assign_rows

LABEL_WIDTH_PX, RULER_HEIGHT_PX, SPACING_PX = 130, 20, 2
WHEEL_ZOOM = 1.3
MICROPHONE_TRACK = "Microphone"


class Timeline(QWidget):
    edit_requested = Signal()

    def __init__(self, controller: ReplayController) -> None:
        super().__init__()
        self._controller, self._playhead = controller, controller.playhead
        self._traced_streams = list_traced_streams(controller.session)
        self.view = Viewport(controller.session.duration_s)
        self.tracks: list[tuple[Track, QRect]] = []
        self._content_key: Hashable = None
        self._pixmap_key: Hashable = None
        self._pixmap = QPixmap()
        self._waveform: tuple[Hashable, np.ndarray] = (None, np.empty((0, 2)))
        self._on_drag: Callable[[float], None] | None = None
        self._resume_direction, self._previous_time_s = 0, 0.0
        self.setAccessibleName("Timeline")
        self.setMouseTracking(True)

    def zoom(self, factor: float) -> None:
        view, time_s = self.view, self._playhead.time_s
        view.zoom(factor, time_s if view.contains(time_s) else view.start_s + view.span_s / 2)

    def zoom_to_selection(self) -> None:
        """Show the selection, or the whole session if the selection is already shown."""
        start_s, end_s = self._playhead.selection_s or (0.0, self.view.duration_s)
        before = self.view.start_s, self.view.span_s
        self.view.set_range(start_s - (end_s - start_s) / 20, 1.1 * (end_s - start_s))
        if (self.view.start_s, self.view.span_s) == before:
            self.view.set_range(0.0, self.view.duration_s)

    def refresh(self) -> None:
        self._follow_playhead()
        self.view.width_px = max(1, self.width() - LABEL_WIDTH_PX)
        key = (
            tuple(self._controller.store.annotations),
            self._controller.background_jobs.revision,
            self.width(),
        )
        if key != self._content_key:
            self._content_key, self.tracks, top_px = key, [], RULER_HEIGHT_PX
            for track in self._create_tracks():
                self.tracks.append((track, QRect(0, top_px, self.view.width_px, int(track.height))))
                top_px += int(track.height) + SPACING_PX
            self.setFixedHeight(top_px)
        self.update()

    def _create_tracks(self) -> list[Track]:
        """With a coding scheme the annotations come first, so that a small screen shows them unscrolled."""
        recorded, annotated = list(self._create_session_tracks()), list(self._create_annotation_tracks())
        if not self._controller.codes:
            return recorded + annotated
        return annotated + sorted(recorded, key=lambda track: track.name != MICROPHONE_TRACK)

    def _create_session_tracks(self) -> Iterator[Track]:
        controller, timeline_items, overlay_data = (
            self._controller,
            self._controller.timeline_items,
            self._controller.background_jobs.data,
        )
        for name in ("scenes", "trials", "speech", "clicks", "events"):
            if items := getattr(timeline_items, name):
                yield Track(name.capitalize(), 18, items)
        if controller.session.audio is not None:
            yield Track(MICROPHONE_TRACK, 32)
        if controller.session.video is not None and not controller.blind:
            yield Track("Emotions", 32, faces=overlay_data.faces)
        yield from (Track(name, 26, trace=overlay_data.traces.get(name)) for name in self._traced_streams)
        lost = [
            TimelineItem(start_s, end_s, "Gaze lost", theme.UNANSWERED)
            for start_s, end_s in overlay_data.lost_gaze.T
        ]
        yield Track("Gaps", 18, [*timeline_items.gaps, *lost])

    def _create_annotation_tracks(self) -> Iterator[Track]:
        controller = self._controller
        groups = {(each.tier, each.coder) for each in controller.store.annotations}
        groups |= {(code.tier, controller.coder) for code in controller.codes}
        for tier, coder in sorted(groups) or [("", "")]:
            members = [
                each for each in controller.store.annotations if (each.tier, each.coder) == (tier, coder)
            ]
            items = [
                TimelineItem(
                    each.start_s,
                    each.end_s,
                    format_title(each),
                    theme.ERROR if each.leave_out else theme.ANNOTATION,
                )
                for each in members
            ]
            name = " · ".join(filter(None, (tier or "Annotations", coder)))
            for row in assign_rows([(item.start_s, item.end_s) for item in items]):
                yield Track(name, 18, [items[i] for i in row], annotations=[members[i] for i in row])

    def _follow_playhead(self) -> None:
        """Scroll when the playhead leaves the view, unless the user scrolled away from it."""
        view, playhead, time_s = self.view, self._playhead, self._playhead.time_s
        has_jumped = abs(time_s - self._previous_time_s) > (playhead.speed if playhead.direction else 0)
        was_following = view.contains(self._previous_time_s) and playhead.direction
        if not self._on_drag and not view.contains(time_s) and (has_jumped or was_following):
            view.set_range(
                time_s - {1: 0.05, 0: 0.5, -1: 0.95}[playhead.direction] * view.span_s, view.span_s
            )
        self._previous_time_s = time_s

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        view, time_s, store = self.view, self._playhead.time_s, self._controller.store
        key = self._content_key, view.start_s, view.span_s, self.devicePixelRatio()
        if key != self._pixmap_key:
            self._pixmap_key, self._pixmap = key, self._render_tracks()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._pixmap)
            painter.translate(LABEL_WIDTH_PX, 0)
            column = QRect(0, 0, view.width_px, self.height())
            painter.setClipRect(column)
            spans = [(sorted((span.start_s, time_s)), "#40F2CB4E") for span in store.open_spans]
            spans += [([a.start_s, a.end_s], "#40F0554C") for a in store.annotations if a.leave_out]
            if self._playhead.selection_s:
                spans.append((list(self._playhead.selection_s), "#504CC3CF"))
            for (start_s, end_s), colour in spans:
                painter.fillRect(self._get_span_rect(start_s, end_s, column), QColor(colour))
            painter.setPen(theme.PLAYHEAD)
            for track, rect in self.tracks:
                if (selected := store.selected) and selected in track.annotations:
                    painter.drawRect(self._get_span_rect(selected.start_s, selected.end_s, rect))
            painter.fillRect(view.convert_to_px(time_s) - 1, 0, 2, self.height(), theme.PLAYHEAD)

    def _get_span_rect(self, start_s: float, end_s: float, row: QRect) -> QRect:
        left_px = self.view.convert_to_px(start_s)
        return QRect(left_px, row.top(), max(2, self.view.convert_to_px(end_s) - left_px - 1), row.height())

    def _render_tracks(self) -> QPixmap:
        view, pixmap = self.view, QPixmap(self.size() * self.devicePixelRatio())
        pixmap.setDevicePixelRatio(self.devicePixelRatio())
        pixmap.fill(theme.BACKGROUND)
        with QPainter(pixmap) as painter:
            font = self.font()
            font.setPixelSize(12)
            painter.setFont(font)
            painter.setPen(theme.TEXT)
            for track, rect in self.tracks:
                _draw_text(painter, QRect(0, rect.top(), LABEL_WIDTH_PX, rect.height()), track.name)
            painter.translate(LABEL_WIDTH_PX, 0)
            painter.setClipRect(0, 0, view.width_px, self.height())
            min_step_s = 75 * view.span_s / view.width_px
            step_s = next((step_s for step_s in TICKS_S if step_s >= min_step_s), min_step_s)
            for index in range(int(view.start_s / step_s), int((view.start_s + view.span_s) / step_s) + 1):
                x_px = view.convert_to_px(index * step_s)
                painter.fillRect(x_px, 4, 1, RULER_HEIGHT_PX - 4, theme.MUTED)
                painter.drawText(x_px + 4, 14, theme.format_time(index * step_s)[: -4 if step_s >= 1 else -1])
            for track, rect in self.tracks:
                self._draw_track(painter, track, rect)
        return pixmap

    def _draw_track(self, painter: QPainter, track: Track, rect: QRect) -> None:
        view, view_end_s = self.view, self.view.start_s + self.view.span_s
        painter.fillRect(rect, theme.PANEL)
        if track.faces is not None:
            pixels = render_emotions(view, track.faces, rect.height()).tobytes()
            image_format = QImage.Format.Format_RGB888
            painter.drawImage(
                rect, QImage(pixels, rect.width(), rect.height(), 3 * rect.width(), image_format)
            )
        if track.trace is not None:
            _draw_extrema(painter, rect, compute_trace_extrema(view, track.trace))
        elif track.name == MICROPHONE_TRACK and not track.items and (audio := self._controller.session.audio):
            if self._waveform[0] != (key := (view.start_s, view_end_s, view.width_px)):
                self._waveform = key, audio.compute_waveform(*key)
            _draw_extrema(painter, rect, self._waveform[1])
        visible = [item for item in track.items if item.end_s >= view.start_s and item.start_s <= view_end_s]
        for item in sorted(visible, key=lambda item: item.start_s - item.end_s):  # short items on top
            box = self._get_span_rect(item.start_s, item.end_s, rect) & rect
            painter.fillRect(box, item.colour)
            if box.width() > 40:
                painter.setPen(
                    theme.FRAME_BACKGROUND if QColor(item.colour).lightness() > 140 else theme.TEXT
                )
                _draw_text(painter, box, item.label)

    def _find_item(self, position: QPointF) -> tuple[Track, int] | None:
        for track, rect in self.tracks:
            if rect.top() <= position.y() <= rect.bottom():
                index = track.find_item_index(self.view, int(position.x()) - LABEL_WIDTH_PX)
                return None if index is None else (track, index)
        return None

    def _get_time_s(self, position: QPointF) -> float:
        return self.view.convert_to_time_s(position.x() - LABEL_WIDTH_PX)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        view, playhead, position = self.view, self._playhead, event.position()
        if position.x() < LABEL_WIDTH_PX:
            return
        pressed_s, hit = self._get_time_s(position), self._find_item(position)
        edges_s, tolerance_s = playhead.selection_s or (), HIT_TOLERANCE_PX * view.span_s / view.width_px
        anchors_s = [
            b for a, b in zip(edges_s, edges_s[::-1], strict=True) if abs(a - pressed_s) <= tolerance_s
        ]
        if event.button() == Qt.MouseButton.MiddleButton:
            self._on_drag = lambda time_s: view.set_range(view.start_s + pressed_s - time_s, view.span_s)
        elif event.button() == Qt.MouseButton.RightButton or _has_shift(event):
            self._start_selection(pressed_s)
        elif anchors_s and position.y() < RULER_HEIGHT_PX:
            self._start_selection(anchors_s[0])
        elif hit and hit[0].annotations:
            self._controller.store.selected = annotation = hit[0].annotations[hit[1]]
            playhead.seek(annotation.start_s)
        else:
            self._resume_direction, self._on_drag = playhead.direction, playhead.seek
            playhead.pause()
            playhead.seek(pressed_s)

    def _start_selection(self, anchor_s: float) -> None:
        def extend_selection(time_s: float) -> None:
            self._playhead.select(anchor_s, time_s)
            self._playhead.seek(time_s)

        self._playhead.pause()
        self._on_drag = extend_selection

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        time_s = self._get_time_s(event.position())
        if self._on_drag:
            self._on_drag(time_s)
        elif hit := self._find_item(event.position()):
            start_s, end_s, label, _ = hit[0].items[hit[1]]
            self.setToolTip(
                f"<p>{theme.format_time(start_s)}, {end_s - start_s:.1f} s: {html.escape(label)}</p>"
            )
        else:
            self.setToolTip(theme.format_time(time_s))

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._resume_direction and self._playhead.time_s < self._playhead.duration_s:
            self._playhead.play(self._resume_direction)
        self._on_drag, self._resume_direction = None, 0

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if hit := self._find_item(event.position()):
            track, index = hit
            self._playhead.seek(track.items[index].start_s)
            if track.annotations:
                self._controller.store.selected = track.annotations[index]
                self.edit_requested.emit()
            else:
                self._playhead.select(track.items[index].start_s, track.items[index].end_s)

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        view, x_steps, y_steps = self.view, event.angleDelta().x() / 120, event.angleDelta().y() / 120
        if _has_shift(event) or abs(x_steps) > abs(y_steps):
            view.set_range(view.start_s - (x_steps + y_steps) * view.span_s / 10, view.span_s)
        else:
            view.zoom(WHEEL_ZOOM**y_steps, self._get_time_s(event.position()))


def _has_shift(event: QMouseEvent | QWheelEvent) -> bool:
    return Qt.KeyboardModifier.ShiftModifier in event.modifiers()


def _draw_text(painter: QPainter, rect: QRect, text: str) -> None:
    elided = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, rect.width() - 8)
    painter.drawText(rect.adjusted(4, 0, -4, 0), Qt.AlignmentFlag.AlignVCenter, elided)


def _draw_extrema(painter: QPainter, rect: QRect, extrema: np.ndarray) -> None:
    """Draw a line from each pixel column's minimum to its maximum, both in [-1, 1] or NaN."""
    y_px = (rect.top() + (1 - extrema.clip(-1, 1)) / 2 * (rect.height() - 2)).tolist()
    painter.setPen(theme.ACCENT)
    painter.drawLines(
        [QLineF(x, top, x, bottom + 1) for x, (bottom, top) in enumerate(y_px) if top <= bottom]
    )
