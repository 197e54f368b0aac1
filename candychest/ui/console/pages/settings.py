"""The settings page, which writes the lab file. On the first run it is a wizard."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, override

from PySide6.QtWidgets import QLayout, QMessageBox, QTabWidget

from candychest.lab.devices import DeviceList, enumerate_devices
from candychest.lab.settings import DEFAULT_SCRIPT, LabSettings, resolve_lab_settings
from candychest.ui.console.background.operations import ApiResponse, call_api, show_test_image
from candychest.ui.console.desktop_launcher import create_desktop_launcher
from candychest.ui.console.dialogs.operation import TextDialog
from candychest.ui.console.lab_file import LabValues, read_lab_values, validate_lab_values, write_lab_values
from candychest.ui.console.pages.base import Page, PageStack, create_scroll_area
from candychest.ui.console.screens import leave_child_display
from candychest.ui.console.views import settings_sections
from candychest.ui.console.views.device_preview import DevicePreview, TestSoundButton
from candychest.ui.console.views.fields import YAML_FILTER, add_form_rows, select_path
from candychest.ui.console.views.script_field import create_script_field
from candychest.ui.errors import format_message
from candychest.ui.jobs import yield_return_value
from candychest.ui.tasks import BackgroundTask, run_with_progress
from candychest.ui.widgets import LayoutItem, create_button, create_column, create_label, create_row
from candychest_common.errors import InputError
from candychest_recordings.header import Consent, Participant

if TYPE_CHECKING:
    from candychest.lab.run_config import RunConfig

MAX_FORM_WIDTH_PX = 900
DEVICE_TAB_INDEX = 2
DELAY_INSTRUCTIONS = (
    "The screen will flash for 14 s, so send children and photosensitive people out. Point the camera at the "
    "screen, or hold a mirror in front of a built-in camera."
)


class SettingsPage(Page):
    def __init__(self, stack: PageStack, *, is_wizard: bool = False) -> None:
        super().__init__(stack, "Set up your lab" if is_wizard else "Settings")
        self._is_wizard = is_wizard
        self._file_values: LabValues = {}
        self._saved_state: object = None
        self._storage, self._screen = (
            settings_sections.create_storage_section(),
            settings_sections.ScreenSection(),
        )
        self._devices, self._sound = (
            settings_sections.DeviceSection(),
            settings_sections.create_sound_section(),
        )
        self._script = create_script_field(self.context.script)
        add_form_rows(self._sound.form, {"Script": self._script})
        self._preview, self._sound_button = DevicePreview(self, self.context), TestSoundButton()
        self._preview.refreshed.connect(self._show_preview_error)
        self._sound_button.clicked.connect(self.report_errors(self._play_test_sound))
        self._device_task: BackgroundTask | None = None
        self._microphone_error: str | None = None
        self._devices.fields["microphone.device"].changed.connect(self._show_microphone_error)
        self._file_label = create_label(role="muted")
        self._tabs = QTabWidget()
        self._tabs.setAccessibleName("Settings")
        self._tabs.tabBar().setAccessibleName("Settings")
        for title, layout in self._create_tab_layouts().items():
            self._tabs.addTab(create_scroll_area(layout), title)
        self._tabs.currentChanged.connect(self._handle_tab_change)
        self._back_button = create_button("&Back", partial(self._move_to_tab, -1))
        self._next_button = create_button("&Next", partial(self._move_to_tab, 1), "primary", is_default=True)
        self._save_button = create_button("&Save", self.report_errors(self._save_and_leave), "primary")
        self.set_content(
            create_column(self._tabs),
            create_button("S&kip the set-up" if is_wizard else "&Cancel", stack.pop_page),
            *(None, self._back_button, self._next_button, self._save_button),
        )
        self._handle_tab_change()

    @override
    def activate(self) -> None:
        self._tabs.setFocus()
        self.report_errors(self._load_file)()

    @override
    def deactivate(self) -> None:
        self._stop_preview()
        self._sound_button.stop_sound()

    @override
    def confirm_close(self) -> bool:
        if self._saved_state in (None, self._get_state()):
            return True
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.question(
            self, "Settings", "Discard the unsaved changes?", buttons.Discard | buttons.Cancel
        )
        return answer == buttons.Discard

    def _create_tab_layouts(self) -> dict[str, QLayout]:
        def create_tab(advice: str, *items: LayoutItem) -> QLayout:
            column = create_column(create_label(advice), *items, None)
            column.setSpacing(14)
            return column

        for section in (self._storage, self._screen, self._sound):
            section.setMaximumWidth(MAX_FORM_WIDTH_PX)
        other_file_button = create_button(
            "Use another settings &file…", self.report_errors(self._select_file)
        )
        image_button = create_button("Show a test &image", self.report_errors(self._show_test_image))
        preview_button = create_button(
            "&Preview the devices", self.report_errors(self._start_preview), "primary"
        )
        check_button = create_button("Save, and check &everything", self.report_errors(self._check_lab))
        delay_button = create_button("&Measure delay…", self.report_errors(self._measure_delay))
        launcher_button = create_button(
            "Save, and create a desktop &launcher", self.report_errors(self._create_launcher)
        )
        self._preview.camera_view.show_placeholder("Nothing is recorded by the preview.")
        device_column = create_tab(
            "Select a camera by its name, or type a network camera's address. The microphone records only a "
            "child whose family allows it.",
            self._devices,
            create_row(preview_button, None),
        )
        preview_column = create_column((self._preview.image_layout, 1), self._preview.finding_list)
        return {
            "Storage": create_tab(
                "Sessions hold children's faces. Use an encrypted disk that only your team can read.",
                self._storage,
                self._file_label,
                create_row(other_file_button, None),
            ),
            "Screen": create_tab(
                "Measure the width of the image and the child's viewing distance, since every visual angle "
                "depends on both.",
                self._screen,
                create_row(image_button, None),
            ),
            "Devices": create_row((device_column, 1), (preview_column, 1)),
            "Sound and script": create_tab(
                "The instructions are spoken. Browse selects a language or a script of the lab's own.",
                self._sound,
                create_row(self._sound_button, None),
            ),
            "Finish": create_tab(
                "The check tries each device, the disk and the face models. The launcher opens this lab "
                "without a terminal. Afterwards, Practice run plays the game without devices.",
                create_row(check_button, launcher_button, None, delay_button),
            ),
        }

    @property
    def _sections(self) -> tuple[settings_sections.SettingsSection, ...]:
        return self._storage, self._screen, self._devices, self._sound

    def _move_to_tab(self, step: int) -> None:
        self._tabs.setCurrentIndex(self._tabs.currentIndex() + step)

    def _handle_tab_change(self) -> None:
        index, count = self._tabs.currentIndex(), self._tabs.count()
        self.subtitle_label.setText(f"Step {index + 1} of {count}" if self._is_wizard else "")
        self._back_button.setVisible(self._is_wizard and index > 0)
        self._next_button.setVisible(self._is_wizard and index < count - 1)
        self._save_button.setVisible(not self._is_wizard or index == count - 1)
        self._stop_preview()
        if index == DEVICE_TAB_INDEX and not (self._device_task and self._device_task.is_running):
            self._device_task = BackgroundTask(self, yield_return_value, enumerate_devices)
            self._device_task.yielded.connect(self._add_devices)
            self._device_task.failed.connect(self.banner.show_error)

    def _add_devices(self, devices: DeviceList) -> None:
        self._devices.add_devices(devices)
        self._microphone_error = devices["microphone_error"]
        self._show_microphone_error()

    def _show_microphone_error(self) -> None:
        """Show why no microphone is listed, but only while one is selected."""
        if self._microphone_error:
            message = format_message(self._microphone_error)
            if self._devices.fields["microphone.device"].get_value() != "none":
                self.banner.show_message(message, "warning")
            elif self.banner.text() == message:
                self.banner.show_message()

    def _load_file(self) -> None:
        path = self.context.lab_file
        self._file_label.setText(f"These settings are stored in {path}")
        self._file_values = {}
        try:
            self._file_values = read_lab_values(path)
        except InputError as error:
            raise InputError(
                f"{error} Save replaces the file with the settings here, and keeps a backup."
            ) from None
        finally:
            for section in self._sections:
                section.load_values(self._file_values)
            if self._is_wizard and not self._file_values:
                self._screen.suggest_values()
            self._script.set_value(self._file_values.get("script") or self.context.script)
            self._saved_state = self._get_state()

    def _select_file(self) -> None:
        if path := select_path(self, "Settings file", "save", YAML_FILTER):
            if not path.exists():
                write_lab_values(path, self._get_values())
            self.context.select_lab_file(path)
            self._load_file()

    def _get_values(self) -> LabValues:
        values = deepcopy(self._file_values)
        for section in self._sections:
            section.update_values(values)
        return values | {"script": self._script.get_value() or DEFAULT_SCRIPT}

    def _get_state(self) -> object:
        try:
            return self._get_values()
        except InputError as error:
            return str(error)

    def _get_lab(self) -> LabSettings:
        return resolve_lab_settings(validate_lab_values(self._get_values()), self.context.lab_file)

    def _create_preview_config(self) -> RunConfig:
        from candychest.lab.run_config import RunConfig

        lab, directory, consent = self._get_lab(), self.context.practice_directory, Consent(audio=True)
        return RunConfig(
            Participant("preview"),
            directory,
            lab,
            consent,
            lab.script or DEFAULT_SCRIPT,
            preview_enabled=True,
        )

    def _start_preview(self) -> None:
        self._preview.start(self._create_preview_config())

    def _show_preview_error(self) -> None:
        if self._preview.error:
            self.banner.show_error(self._preview.error)

    def _stop_preview(self) -> None:
        if self._preview.supervisor:
            self._preview.stop()
            self._preview.camera_view.show_placeholder("The preview is stopped.")
            self._preview.finding_list.set_findings([])
            self.context.close_devices()

    def _play_test_sound(self) -> None:
        self._sound_button.play_sound(self._create_preview_config())

    def _show_test_image(self) -> None:
        title = "Test image on the child's display"
        run_with_progress(self, title, partial(show_test_image, self._get_lab()), lambda _: None)

    def _save(self) -> Path:
        config, context = self._create_preview_config(), self.context
        config.create_experiment()  # validates the script and the language
        write_lab_values(context.lab_file, self._get_values())
        context.reload_lab()
        self._saved_state = self._get_state()
        return context.lab_file

    def _save_and_leave(self) -> None:
        self._save()
        leave_child_display(self.window(), self.context.lab)
        self.stack.pop_page()

    def _create_launcher(self) -> None:
        self.banner.show_message(f"The launcher is {create_desktop_launcher(self._save())}", "success")

    def _measure_delay(self) -> None:
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.warning(
            self, "Measure delay", DELAY_INSTRUCTIONS, buttons.Ok | buttons.Cancel, buttons.Cancel
        )
        if answer == buttons.Ok:
            self._check_lab(measure_delay=True)

    def _check_lab(self, *, measure_delay: bool = False) -> None:
        def show_checks(response: ApiResponse) -> None:
            lines = (
                f"{check['name'].capitalize().replace('Lsl', 'LSL')} ({check['status']}): "
                f"{format_message(check['detail'])}"
                for check in response.result["checks"]
            )
            TextDialog(
                self, "Check passed" if response.result["ok"] else "Check failed", "\n\n".join(lines), {}
            ).open()

        function = partial(call_api, "check", self._save(), measure_delay=measure_delay)
        run_with_progress(self, "Checking the lab", function, show_checks)
