"""The widgets that show the game and the camera. pygame renders their frames off screen."""

from typing import override

import pygame
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from candychest.ui.replay import theme
from candychest.ui.replay.controller import ReplayController
from candychest.ui.replay.frame_sources import CameraFrameSource, GameFrameSource
from candychest.ui.replay.overlays import ScreenOverlays
from candychest_common.errors import InputError


class FrameView(QWidget):
    def __init__(self, controller: ReplayController, name: str) -> None:
        super().__init__()
        self.controller, self.message = controller, ""
        self.setAccessibleName(name)
        self.setMinimumSize(240, 135)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def render_frame(self) -> pygame.Surface | None:
        """Return the frame at the playhead, and set `message` to the text drawn over it."""
        raise NotImplementedError

    def compute_size_px(self, width_px: int, height_px: int) -> tuple[int, int]:
        """Return the largest size of this aspect ratio that fits the widget, in device pixels."""
        scale = self.devicePixelRatio() * min(self.width() / width_px, self.height() / height_px)
        return max(2, int(width_px * scale)), max(2, int(height_px * scale))

    def create_surface(self, width_px: int, height_px: int) -> pygame.Surface:
        return pygame.Surface(self.compute_size_px(width_px, height_px), 0, 32)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        surface = self.render_frame()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.FRAME_BACKGROUND)
            if surface:
                pixels = memoryview(surface.get_buffer())
                image = QImage(pixels, *surface.size, surface.get_pitch(), QImage.Format.Format_RGB32)
                image.setDevicePixelRatio(self.devicePixelRatio())
                target = QRect(self.rect().topLeft(), image.deviceIndependentSize().toSize())
                target.moveCenter(self.rect().center())
                painter.drawImage(target.topLeft(), image)
            painter.setPen(theme.MUTED)
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.message)


class GameView(FrameView):
    def __init__(self, controller: ReplayController) -> None:
        super().__init__(controller, "The child's screen")
        self.frame_source = GameFrameSource(controller.session)

    def prepare_frame(self) -> None:
        """Render the game now, so that this overlaps with the decoding of the camera's frame."""
        controller, screen = self.controller, self.controller.session.header.screen
        if controller.has_game and self.isVisible():
            size_px = self.compute_size_px(screen.width_px, screen.height_px)
            self.frame_source.render_frame(controller.playhead.time_s, size_px)

    @override
    def render_frame(self) -> pygame.Surface:
        controller, screen = self.controller, self.controller.session.header.screen
        surface, time_s = self.create_surface(screen.width_px, screen.height_px), controller.playhead.time_s
        if controller.has_game:
            surface.blit(self.frame_source.render_frame(time_s, surface.size))
        else:
            surface.fill(theme.PANEL)
            self.message = "The game is hidden in blind mode" if controller.blind else "No game was recorded"
        if not controller.blind:
            overlays = ScreenOverlays(surface, surface.get_rect(), screen)
            overlays.draw(
                controller.enabled_layers, time_s, self.frame_source.sprites, controller.background_jobs.data
            )
        return surface


class CameraView(FrameView):
    def __init__(self, controller: ReplayController) -> None:
        super().__init__(controller, "Face video")
        self._camera = (
            None if controller.session.video is None else CameraFrameSource(controller.session.video)
        )

    def prefetch_frame(self) -> None:
        time_s = self.controller.playhead.time_s
        if self._camera and (index := self._camera.find_frame_index(time_s)) is not None:
            self._camera.prefetch_frame(index)

    def wait_for_prefetch(self) -> None:
        if self._camera:
            self._camera.wait_for_prefetch()

    @override
    def render_frame(self) -> pygame.Surface | None:
        controller, camera = self.controller, self._camera
        if camera is None or (index := camera.find_frame_index(controller.playhead.time_s)) is None:
            self.message = "No camera frame at this time"
            return None
        surface = self.create_surface(camera.video.width_px, camera.video.height_px)
        if (image := camera.render_frame(index, surface.size)) is None:
            self.message = "This camera frame is damaged"
            return None
        surface.blit(image)
        self.message = ""
        if "landmarks" in controller.enabled_layers and (frame := camera.decode_frame(index)):
            try:
                if landmarks := controller.background_jobs.get_landmarks():
                    landmarks.draw(
                        surface, surface.get_rect(), index, frame, controller.background_jobs.data.faces
                    )
                else:
                    self.message = "Loading landmarks…"
            except InputError as error:
                controller.toggle_layer("landmarks")
                controller.show_status_message(str(error), is_error=True)
        return surface
