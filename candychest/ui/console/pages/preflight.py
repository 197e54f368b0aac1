"""Step 2 of a session: seating the child. The devices run, and nothing is recorded yet."""

from dataclasses import replace
from functools import partial
from typing import override

from candychest.lab.run_config import RunConfig
from candychest.lab.settings import LabSettings
from candychest.ui.console.pages.base import Page, PageStack
from candychest.ui.console.pages.play import PlayPage, format_session_title
from candychest.ui.console.screens import has_child_display
from candychest.ui.console.views.device_preview import DevicePreview, TestSoundButton
from candychest.ui.console.views.status import create_group
from candychest.ui.widgets import create_button, create_column, create_label, create_row
from candychest_common.errors import CandyChestError

DEVICE_LABELS = {"camera": "camera", "microphone": "microphone", "tracker": "eye tracker"}  # by lab key


class PreflightPage(Page):
    def __init__(self, stack: PageStack, config: RunConfig) -> None:
        super().__init__(stack, format_session_title(config), "Step 2 of 4: get ready")
        self._config = config
        self._preview = DevicePreview(self, self.context)
        self._preview.refreshed.connect(self._refresh)
        self._sound_button = TestSoundButton()
        self._sound_button.clicked.connect(lambda: self._sound_button.play_sound(self._config))
        self._disable_buttons = {
            key: create_button(f"Without the {label}", partial(self._disable_device, key))
            for key, label in DEVICE_LABELS.items()
        }
        self._retry_button = create_button("Try a&gain", self._retry, "primary")
        self._start_button = create_button("&Start", self._start_session, "primary", is_default=True)
        self._preview.image_layout.addWidget(create_label("Nothing is recorded until you start.", "muted"))
        checklist = create_column(
            self._preview.finding_list,
            None,
            create_row(
                self._sound_button,
                (create_label("The voice should be clear, and not loud, at the child's seat.", "muted"), 1),
            ),
        )
        checklist.setSpacing(14)
        self.set_content(
            create_row(
                (create_group("Camera", self._preview.image_layout), 6),
                (create_group("Before you start", checklist), 5),
            ),
            create_button("&Back", self._go_back),
            None,
            *self._disable_buttons.values(),
            self._retry_button,
            self._start_button,
        )

    @override
    def activate(self) -> None:
        self._sound_button.setFocus()
        self._open_devices(self._config.lab)

    @override
    def deactivate(self) -> None:
        self._preview.stop()
        self._sound_button.stop_sound()

    def _open_devices(self, lab: LabSettings) -> None:
        self._config = replace(self._config, lab=lab)
        try:
            self._preview.start(self._config)
        except (CandyChestError, OSError) as error:
            self._show_failure(error)

    def _show_failure(self, error: BaseException) -> None:
        self._preview.stop()
        self._preview.error = error
        self.context.close_devices()
        self._refresh()

    def _disable_device(self, key: str) -> None:
        disabled = getattr(LabSettings.model_validate({key: "none"}), key)
        self._open_devices(self._config.lab.model_copy(update={key: disabled}))

    def _retry(self) -> None:
        try:  # the error may have asked for a change in the lab file
            is_practice = self.context.is_practice(self._config.output_directory)
            self._open_devices(self._config.lab if is_practice else self.context.reload_lab())
        except CandyChestError as error:
            self._show_failure(error)

    def _go_back(self) -> None:
        self.context.close_devices()
        self.stack.pop_page()

    def _start_session(self) -> None:
        assert self._preview.supervisor
        # A resumed session starts at another time than 0. Its face is selected on the result page.
        child_face = None if self._config.resume_state else self._preview.camera_view.get_face_choice(0.0)
        page = PlayPage(self.stack, self._preview.supervisor, child_face)
        self.stack.push_page(page, keep_count=self.stack.count() - 1)

    def _refresh(self) -> None:
        preview, config = self._preview, self._config
        for key, button in self._disable_buttons.items():
            button.setVisible(key in preview.failed_devices)
        self._retry_button.setVisible(bool(preview.error))
        self._start_button.setVisible(not preview.error)
        has_display = has_child_display(config.lab)
        self._start_button.setEnabled(
            has_display and preview.is_open and not (preview.failed_devices or preview.error)
        )
        if preview.error:
            self.banner.show_error(preview.error)
        elif not has_display:
            self.banner.show_error(
                f"The child's display ({config.lab.screen.display}) is not connected. "
                "Connect it, or select another in the settings."
            )
        elif preview.failed_devices:
            self.banner.show_message("Fix the device that is marked ✗, or continue without it.", "warning")
        elif preview.is_open:
            start = "The game resumes at its last scene" if config.resume_state else "The game begins"
            self.banner.show_message(
                f"{start}{', with a calibration' * config.has_calibration}. The pointer will be the child's. "
                "Ctrl+Shift+P pauses. Ctrl+Shift+C pauses and returns the pointer to this window."
            )
        else:
            self.banner.show_message("Loading…")
