"""Audio playback, driven by a game's markers."""

import io
import os
from collections.abc import Mapping

import pygame

from candychest_common.errors import InputError
from candychest_common.markers import Marker, MarkerKind

SOUND_SUFFIXES = (".ogg", ".wav", ".flac", ".mp3")
MIXER_CHANNEL_COUNT = 16
MIXER_RATE_HZ = 44100


def open_mixer() -> None:
    """Open the default audio device in mono at `MIXER_RATE_HZ`."""
    try:
        # A 23 ms buffer. A shorter one underruns, as pygame's audio thread takes the GIL when a sound ends.
        pygame.mixer.init(frequency=MIXER_RATE_HZ, size=-16, channels=1, buffer=1024, allowedchanges=0)
    except pygame.error as error:
        raise InputError(
            f"No audio device could be opened ({error}). The instructions are spoken, so connect a "
            "loudspeaker, or set SDL_AUDIODRIVER=dummy to test without sound."
        ) from None
    pygame.mixer.set_num_channels(MIXER_CHANNEL_COUNT)


def open_mixer_or_dummy() -> None:
    """Open the default audio device, or SDL's silent dummy driver if there is none."""
    try:
        open_mixer()
    except InputError:
        os.environ["SDL_AUDIODRIVER"] = "dummy"
        open_mixer()


class SoundPlayer:
    """Plays the sounds in `assets`, all decoded in advance, on the default audio device."""

    def __init__(self, assets: Mapping[str, bytes], *, volume: float = 1.0) -> None:
        open_mixer()
        self._volume = volume
        self._paused = False
        self._channels = [pygame.mixer.Channel(index) for index in range(MIXER_CHANNEL_COUNT)]
        self._suspended_channels: list[pygame.mixer.Channel] = []  # paused during an interlude
        self._sounds = {
            name: _decode_sound(name, data)
            for name, data in assets.items()
            if name.lower().endswith(SOUND_SUFFIXES)
        }

    def handle_marker(self, marker: Marker) -> None:
        """Start, pause, resume or stop sounds as `marker` requires."""
        interlude = marker.fields.get("interlude")
        match marker.kind:
            case MarkerKind.SOUND:
                sound = self._sounds[marker.fields["asset"]]
                sound.set_volume(self._volume * marker.fields["volume"])
                sound.play()
            case MarkerKind.PAUSE:
                pygame.mixer.pause()
            case MarkerKind.RESUME:
                for channel in self._get_active_channels():
                    channel.unpause()
            case MarkerKind.SCENE_START if interlude:
                self._suspended_channels = [channel for channel in self._channels if channel.get_busy()]
                pygame.mixer.pause()
            case MarkerKind.SCENE_END if interlude or marker.fields["skipped"]:
                for channel in self._get_active_channels():
                    channel.stop()
                self._suspended_channels = []
                # After a skip during a pause, the later `resume` marker unpauses the channels.
                if not self._paused:
                    pygame.mixer.unpause()
        self._paused = marker.kind == MarkerKind.PAUSE or (self._paused and marker.kind != MarkerKind.RESUME)

    def close(self) -> None:
        self._sounds.clear()
        pygame.mixer.quit()

    def _get_active_channels(self) -> list[pygame.mixer.Channel]:
        return [channel for channel in self._channels if channel not in self._suspended_channels]


def _decode_sound(name: str, data: bytes) -> pygame.mixer.Sound:
    try:
        return pygame.mixer.Sound(file=io.BytesIO(data))
    except pygame.error:
        raise InputError(f"Sound {name} cannot be played; save it as Ogg Vorbis or WAV.") from None
