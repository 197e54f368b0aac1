"""The sources of audio blocks: a PortAudio device with automatic reconnection, and a looped file."""

import queue
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from candychest_capture.microphone.devices import find_microphone, load_sounddevice
from candychest_capture.microphone.settings import DEFAULT_DEVICE, MicrophoneSettings
from candychest_capture.microphone.timestamps import CapturedBlock
from candychest_common.errors import InputError
from candychest_common.files import validate_input_file

BLOCK_DURATION_S = 0.02
FIRST_BLOCK_TIMEOUT_S = 5.0
STALL_TIMEOUT_S = 1.0  # without a block for this long, the device is opened again
MAX_ADC_AGE_S = 0.5  # some host APIs report ADC times of zero, from another origin, or in the future
FILE_RATE_HZ = 48_000
MAX_FILE_DURATION_S = 3600


class _CallbackTimes(Protocol):
    currentTime: float  # noqa: N815
    inputBufferAdcTime: float  # noqa: N815


class _CallbackFlags(Protocol):
    input_overflow: bool


class Microphone:
    def __init__(self, settings: MicrophoneSettings, clock: Callable[[], float]) -> None:
        self.name, self.rate_hz = settings.device or DEFAULT_DEVICE, 0
        self._settings, self._clock = settings, clock
        self._sounddevice = load_sounddevice()
        self._blocks: queue.SimpleQueue[CapturedBlock] = queue.SimpleQueue()
        self._stream: Any = None
        self._is_new_stream = True
        self._open_stream()
        if not self.read(FIRST_BLOCK_TIMEOUT_S, reconnect=False):
            self.close()
            raise self._create_error("delivers no samples")

    def read(self, timeout_s: float, *, reconnect: bool = True) -> CapturedBlock | None:
        """Return the next block, or None after `timeout_s`. With `reconnect`, reopen a stalled device."""
        with suppress(queue.Empty):
            block = self._blocks.get(timeout=timeout_s)
            self._reopen_at_s = self._clock() + STALL_TIMEOUT_S
            return block
        if reconnect and self._clock() >= self._reopen_at_s:
            self.close()
            self._reopen_at_s = self._clock() + STALL_TIMEOUT_S
            with suppress(InputError):
                self._open_stream()
        return None

    def close(self) -> None:
        if self._stream:
            self._stream.close(ignore_errors=True)
            self._stream = None

    def _open_stream(self) -> None:
        device = find_microphone(self.name)
        # The name is pinned, since after a disconnection the system's default is another microphone.
        self.name, self.rate_hz = device.name, self._settings.rate_hz or device.default_rate_hz
        self._is_new_stream = True
        try:
            self._stream = self._sounddevice.InputStream(
                samplerate=self.rate_hz,
                blocksize=round(BLOCK_DURATION_S * self.rate_hz),
                device=device.portaudio_index,
                channels=1,
                dtype="int16",
                extra_settings=self._sounddevice.WasapiSettings(auto_convert=True)
                if device.is_wasapi
                else None,
                callback=self._queue_block,
            )
            self._stream.start()
        except self._sounddevice.PortAudioError as error:
            self.close()
            raise self._create_error(f"cannot be opened at {self.rate_hz} Hz ({error})") from None
        self._reopen_at_s = self._clock() + FIRST_BLOCK_TIMEOUT_S

    def _queue_block(
        self, samples: np.ndarray, sample_count: int, times: _CallbackTimes, status: _CallbackFlags
    ) -> None:
        """PortAudio's callback, which runs in its thread and reuses the memory of `samples`."""
        now_s, age_s = self._clock(), times.currentTime - times.inputBufferAdcTime
        duration_s = sample_count / self.rate_hz
        if not (times.inputBufferAdcTime and duration_s <= age_s < MAX_ADC_AGE_S):
            age_s = duration_s
        follows_loss, self._is_new_stream = self._is_new_stream or status.input_overflow, False
        self._blocks.put(CapturedBlock(now_s - age_s, samples[:, 0].copy(), self.rate_hz, follows_loss))

    def _create_error(self, problem: str) -> InputError:
        return InputError(
            f"The microphone '{self.name}' {problem}; close programs that use it, and allow it in the "
            "system's privacy settings, or change 'microphone' in lab.yaml."
        )


class FileMicrophone:
    """Delivers an audio file in real time and in a loop."""

    def __init__(self, path: Path, rate_hz: int | None, clock: Callable[[], float]) -> None:
        self.name, self.rate_hz = path.name, rate_hz or FILE_RATE_HZ
        self._samples, self._clock = _decode_file(path, self.rate_hz), clock
        self.restart(clock())

    def restart(self, start_s: float) -> None:
        """Deliver the file from its beginning again, with its first sample at `start_s`."""
        self._start_s, self._sample_index = start_s, 0

    def read(self, timeout_s: float) -> CapturedBlock | None:
        block_size = round(BLOCK_DURATION_S * self.rate_hz)
        indices = self._sample_index + np.arange(block_size)
        wait_s = self._start_s + (self._sample_index + block_size) / self.rate_hz - self._clock()
        time.sleep(min(max(0.0, wait_s), timeout_s))
        if wait_s > timeout_s:
            return None
        self._sample_index += block_size
        observed_s = self._clock() - block_size / self.rate_hz
        return CapturedBlock(
            observed_s, self._samples[indices % len(self._samples)], self.rate_hz, follows_loss=False
        )

    def close(self) -> None:
        pass


def open_microphone(settings: MicrophoneSettings, clock: Callable[[], float]) -> Microphone | FileMicrophone:
    return (
        FileMicrophone(settings.file, settings.rate_hz, clock)
        if settings.file
        else Microphone(settings, clock)
    )


def _decode_file(path: Path, rate_hz: int) -> np.ndarray:
    """Return up to `MAX_FILE_DURATION_S` of the file as mono int16 samples."""
    import av

    resampler, fifo = av.AudioResampler("s16", "mono", rate_hz), av.AudioFifo()
    with (
        suppress(av.FFmpegError, IndexError),
        validate_input_file(path).open("rb") as file,
        av.open(file, "r", options={"format_whitelist": "wav,flac,ogg,mp3"}) as container,
    ):
        for frame in container.decode(audio=0):
            for resampled in resampler.resample(frame):
                resampled.pts = None
                fifo.write(resampled)
            if fifo.samples > MAX_FILE_DURATION_S * rate_hz:
                break
    if not (decoded := fifo.read()):
        raise InputError(f"{path} ('microphone: file' in lab.yaml) is not a WAV, FLAC, Ogg or MP3 recording.")
    return decoded.to_ndarray()[0]
