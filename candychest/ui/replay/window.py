"""The replay window."""

import html
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import override

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QKeySequence
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QMainWindow,
    QMessageBox,
    QScrollArea,
    QScrollBar,
    QSplitter,
    QToolBar,
    QWidget,
)

from candychest.ui.application import create_application, run_event_loop
from candychest.ui.errors import ErrorDialog, show_error
from candychest.ui.replay.actions import MOUSE_HELP, TOGGLE_KEYS, ActionSpec, create_action_specs
from candychest.ui.replay.annotation_store import format_title
from candychest.ui.replay.controller import ReplayController
from candychest.ui.replay.dialogs import AnnotationDialog, ExportDialog
from candychest.ui.replay.frame_views import CameraView, GameView
from candychest.ui.replay.soundtrack import Soundtrack, SoundtrackPlayer
from candychest.ui.replay.theme import format_time
from candychest.ui.replay.timeline import Timeline
from candychest.ui.replay.timeline_items import find_item_at
from candychest.ui.replay.tracks import get_emotion_probabilities
from candychest.ui.widgets import create_button, create_column, create_label, create_row
from candychest_analysis.face.columns import EMOTIONS
from candychest_common.errors import CandyChestError, InputError
from candychest_recordings.annotations import Annotation

REFRESH_INTERVAL_MS = 16
TOOLBAR_ACTIONS = (
    *("Play or pause", "Slower", "Faster", "Previous trial", "Next trial", "Previous error", "Next error"),
    *(name.capitalize() for name in TOGGLE_KEYS),
    "Annotate…",
)


class ReplayWindow(QMainWindow):
    def __init__(self, controller: ReplayController) -> None:
        super().__init__()
        self.controller, session = controller, controller.session
        # File names and participant IDs often encode the group.
        self.setWindowTitle(
            f"Candy Chest replay: {'blind coding' if controller.blind else session.path.name}"
        )
        soundtrack = Soundtrack.from_session(session, with_microphone=True)
        self.sound_player = SoundtrackPlayer(soundtrack, with_game=not controller.blind)
        self.game_view, self.camera_view = GameView(controller), CameraView(controller)
        self.timeline = Timeline(controller)
        self.timeline.edit_requested.connect(partial(self._run_action, self.edit_annotation))
        self.header_label, self.caption_label = create_label(), create_label(wrap=False)
        self.emotion_label = create_label(role="muted")
        self.faces_button = create_button("Analyse the face", self._toggle_face_analysis)
        self.export_button = create_button("", partial(controller.background_jobs.cancel, "export"))
        self.annotation_list = QListWidget()
        self.annotation_list.setAccessibleName("Annotations")
        self.annotation_list.itemClicked.connect(self._select_annotation)
        self.annotation_list.itemDoubleClicked.connect(self.timeline.edit_requested)
        self._scroll_bar = QScrollBar(Qt.Orientation.Horizontal)
        self._scroll_bar.setAccessibleName("Timeline position")
        self._scroll_bar.actionTriggered.connect(self._scroll_timeline)
        self.menu_actions: dict[str, QAction] = {}
        self._code_actions: list[QAction] = []
        self._primary_slot, self._secondary_slot = QHBoxLayout(), QHBoxLayout()
        self._create_layout(self._create_actions())
        self._state: Hashable = None
        self._listed_annotations: list[Annotation] = []
        self._is_face_primary: bool | None = None
        self._last_status_message: tuple[str, bool] | None = None
        self._seek_count = 0
        self._timer = QTimer(self, interval=REFRESH_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self.refresh)
        self._timer.start()
        self.resize(self.screen().availableSize() * 0.92)
        self.refresh()
        QTimer.singleShot(0, self, controller.background_jobs.read_overlay_data)

    def _create_actions(self) -> list[QToolBar]:
        controller, code_bar, play_bar = self.controller, QToolBar("Codes"), QToolBar("Playback")
        code_keys = {code.key for code in controller.codes}
        for title, specs in create_action_specs(self).items():
            menu = self.menuBar().addMenu(title)
            for spec in specs:
                keys = " ".join(key for key in spec.keys.split() if key not in code_keys)
                self.menu_actions[spec.label] = self._create_action(spec._replace(keys=keys))
                menu.addAction(self.menu_actions[spec.label])
        for name in TOGGLE_KEYS:
            self.menu_actions[name.capitalize()].setCheckable(True)
        self.menu_actions["Export video…"].setEnabled(not controller.blind)
        play_bar.addActions([self.menu_actions[label] for label in TOOLBAR_ACTIONS])
        for code in controller.codes:
            label = f"{code.key}: {code.name}".replace("&", "&&")
            action = self._create_action(ActionSpec(label, code.key, partial(controller.toggle_code, code)))
            action.setCheckable(code.is_span)
            code_bar.addAction(action)
            self._code_actions.append(action)
        return [play_bar, code_bar] if controller.codes else [play_bar]

    def _create_action(self, spec: ActionSpec) -> QAction:
        action = QAction(spec.label, self)
        action.setShortcuts([QKeySequence(key) for key in spec.keys.split()])
        action.setAutoRepeat(spec.auto_repeat)
        action.setToolTip(f"<p>{html.escape(spec.label)} ({spec.keys})</p>")
        action.triggered.connect(lambda: self._run_action(spec.run))
        self.addAction(action)
        return action

    def _create_layout(self, toolbars: list[QToolBar]) -> None:
        side = create_column(
            (self._secondary_slot, 2), self.emotion_label, self.faces_button, (self.annotation_list, 1)
        )
        upper, splitter = QWidget(), QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        header = create_row((self.header_label, 1), self.export_button)
        frame_row = create_row((self._primary_slot, 3), (side, 2))
        upper.setLayout(create_column(header, (frame_row, 1), self.caption_label, *toolbars))
        self.caption_label.setMinimumWidth(1)  # a long caption must not widen the window
        self._timeline_area = QScrollArea(widgetResizable=True)
        self._timeline_area.setAccessibleName("Timeline tracks")
        self._timeline_area.setWidget(self.timeline)
        splitter.addWidget(upper)
        splitter.addWidget(self._timeline_area)
        splitter.setStretchFactor(0, 1)
        central, column = QWidget(), create_column((splitter, 1), self._scroll_bar)
        column.setContentsMargins(0, 0, 0, 0)
        central.setLayout(column)
        self.setCentralWidget(central)
        self.statusBar()

    def _run_action(self, run: Callable[[], object]) -> None:
        self.controller.playhead.advance()  # a code gets the time of its key press, not of the last frame
        try:
            run()
        except (CandyChestError, OSError) as error:
            show_error(self, error)
        self._state = None
        if self._timer.isActive():  # else the action closed the window
            self.refresh()

    def refresh(self) -> None:
        """Advance the playhead, receive background results, and update the widgets if anything changed."""
        controller, playhead, view = self.controller, self.controller.playhead, self.timeline.view
        for text, is_error in controller.background_jobs.receive_messages():
            if is_error:
                show_error(self, text)
            else:
                controller.show_status_message(text)
        playhead.advance()
        self._update_sound()
        if (status_message := controller.status_message) != self._last_status_message:
            self._last_status_message = status_message
            self.statusBar().showMessage(status_message[0] if status_message else "")
            if status_message and status_message[1]:
                show_error(self, status_message[0])
        state = (
            (playhead.time_s, playhead.direction, playhead.selection_s, view.start_s, view.span_s),
            (controller.background_jobs.revision, controller.store.selected, self.timeline.width()),
            (self.camera_view.message, len(self.game_view.frame_source.damaged_assets)),
            tuple(
                (name, job.progress.fraction_done) for name, job in controller.background_jobs.running.items()
            ),
        )
        if state != self._state or self.camera_view.message.startswith("Loading"):
            self._state = state
            self._update_views()
            self._update_labels()

    def _update_sound(self) -> None:
        playhead, player = self.controller.playhead, self.sound_player
        is_audible = playhead.direction * playhead.speed == 1 and "sound" in self.controller.enabled_layers
        if not is_audible or playhead.seek_count != self._seek_count:
            player.stop()
        self._seek_count = playhead.seek_count
        if is_audible and not player.is_device_missing:
            player.synchronise(playhead.time_s)
            if player.is_device_missing:
                self.controller.show_status_message(
                    "This computer has no audio device, so the replay is silent."
                )

    def _update_views(self) -> None:
        controller, store, view = self.controller, self.controller.store, self.timeline.view
        shows_face = "face" in controller.enabled_layers and controller.session.video is not None
        if (is_face_primary := shows_face and controller.is_face_primary) != self._is_face_primary:
            self._is_face_primary = is_face_primary
            self._primary_slot.addWidget(self.camera_view if is_face_primary else self.game_view)
            self._secondary_slot.addWidget(self.game_view if is_face_primary else self.camera_view)
        self.camera_view.setVisible(shows_face)
        if shows_face:
            self.camera_view.prefetch_frame()
        self.game_view.prepare_frame()
        self.game_view.update()
        self.camera_view.update()
        self.timeline.refresh()
        self._timeline_area.setMinimumHeight(min(self.timeline.height() + 2, self.height() // 3))
        self._scroll_bar.setRange(0, round(1000 * (view.duration_s - view.span_s)))
        self._scroll_bar.setPageStep(round(1000 * view.span_s))
        self._scroll_bar.setSingleStep(round(100 * view.span_s))
        self._scroll_bar.setValue(round(1000 * view.start_s))
        for name in TOGGLE_KEYS:
            self.menu_actions[name.capitalize()].setChecked(name in controller.enabled_layers)
        for code, action in zip(controller.codes, self._code_actions, strict=True):
            action.setChecked(controller.find_open_span(code) is not None)
        if store.annotations != self._listed_annotations:
            self._listed_annotations = store.annotations
            self.annotation_list.clear()
            self.annotation_list.addItems([_format_annotation(each) for each in self._listed_annotations])
        self.annotation_list.setCurrentRow(
            self._listed_annotations.index(store.selected)
            if store.selected in self._listed_annotations
            else -1
        )

    def _update_labels(self) -> None:
        controller, playhead, timeline_items = (
            self.controller,
            self.controller.playhead,
            self.controller.timeline_items,
        )
        jobs, faces, time_s = (
            controller.background_jobs.running,
            controller.background_jobs.data.faces,
            playhead.time_s,
        )
        self.header_label.setText("  ·  ".join(self._list_header_fields()))
        speech = find_item_at(timeline_items.speech, time_s)
        caption = timeline_items.format_caption(time_s)
        if not timeline_items.scenes:  # an imported session has only events
            caption = next(
                (each.label for each in reversed(timeline_items.events) if each.start_s <= time_s), ""
            )
        speed = f"{'−' * (playhead.direction < 0)}{playhead.speed:g}×"
        fields = format_time(time_s), speed, caption, speech.label if speech else ""
        self.caption_label.setText("  ·  ".join(filter(None, fields)))
        has_emotions = controller.session.video is not None and not controller.blind
        self.emotion_label.setVisible(has_emotions and faces is not None)
        if has_emotions and faces is not None:
            probabilities = get_emotion_probabilities(faces, time_s)
            ranked = (
                []
                if probabilities is None
                else [f"{EMOTIONS[i]} {probabilities[i]:.0%}" for i in probabilities.argsort()[::-1]]
            )
            self.emotion_label.setText(", ".join(ranked[:3]) or "No face")
        self.faces_button.setVisible(has_emotions and faces is None and "overlay_data" not in jobs)
        job = jobs.get("faces")
        self.faces_button.setText(
            f"Stop analysing ({job.progress.fraction_done:.0%})" if job else "Analyse the face"
        )
        job = jobs.get("export")
        self.export_button.setVisible(job is not None)
        self.export_button.setText(f"Cancel the export ({job.progress.fraction_done if job else 0:.0%})")

    def _list_header_fields(self) -> Iterator[str]:
        controller, session, participant = (
            self.controller,
            self.controller.session,
            self.controller.session.participant,
        )
        if controller.blind:
            yield "Blind mode"
        else:
            age = f"{participant.age_months} months" if participant.age_months else ""
            yield from filter(None, (participant.id, f"visit {participant.visit}", age, participant.sex))
        damaged = [*session.damaged, *sorted(self.game_view.frame_source.damaged_assets)]
        flags = {
            f"Coder {controller.coder}": controller.coder,
            "Simulated": session.simulated,
            "Incomplete": not session.complete,
            "Excluded": session.excluded,
            f"Read-only. {controller.store.write_error}": controller.store.write_error,
            f"Damaged: {', '.join(damaged)}": damaged,
        }
        yield from (text for text, applies in flags.items() if applies)
        for span in controller.store.open_spans:
            if span in controller.recovered_spans:
                yield f"'{span.code}' is open from {format_time(span.start_s)}: press its key at its end"

    def _scroll_timeline(self) -> None:
        self.timeline.view.set_range(self._scroll_bar.sliderPosition() / 1000, self.timeline.view.span_s)

    def _select_annotation(self) -> None:
        self.controller.store.selected = annotation = self._listed_annotations[
            self.annotation_list.currentRow()
        ]
        self.controller.playhead.seek(annotation.start_s)

    def _toggle_face_analysis(self) -> None:
        if "faces" in self.controller.background_jobs.running:
            self.controller.background_jobs.cancel("faces")
        else:
            self.controller.background_jobs.compute_faces()

    def edit_annotation(self) -> None:
        self.open_annotation_dialog(self.controller.get_selected_annotation())

    def open_annotation_dialog(self, annotation: Annotation) -> None:
        if self.controller.store.write_error:
            raise InputError(self.controller.store.write_error)
        self.controller.playhead.pause()
        AnnotationDialog(self, self.controller, annotation).open()

    def open_export_dialog(self) -> None:
        if "export" in self.controller.background_jobs.running:
            raise InputError("A video is being written already.")
        self.controller.playhead.pause()
        ExportDialog(self, self.controller).open()

    def show_keys(self) -> None:
        lines = [
            f"{label}: {' or '.join(key.toString() for key in action.shortcuts()) or 'in the menu'}"
            for label, action in self.menu_actions.items()
        ]
        ErrorDialog(self, "\n".join([*lines, MOUSE_HELP]), "Keys and mouse").open()

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        question = "A video is still being written. Cancel it and close?"
        if "export" in self.controller.background_jobs.running and (
            QMessageBox.question(self, "Close", question) != QMessageBox.StandardButton.Yes
        ):
            event.ignore()
            return
        self._timer.stop()
        self.controller.background_jobs.close()
        self.camera_view.wait_for_prefetch()
        self.sound_player.close()


def _format_annotation(annotation: Annotation) -> str:
    duration_s = annotation.end_s - annotation.start_s
    fields = (
        format_time(annotation.start_s),
        f"{duration_s:.1f} s" * (duration_s > 0),
        format_title(annotation),
    )
    return "   ".join(filter(None, (*fields, annotation.coder)))


def run_window(controller: ReplayController) -> None:
    """Show the window, and return when it is closed."""
    create_application()
    run_event_loop(ReplayWindow(controller))
