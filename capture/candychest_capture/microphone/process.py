"""The microphone process. It sends audio to the recorder through a pipe, and has no LSL outlet."""

import math
from multiprocessing.connection import Connection

import numpy as np

from candychest_capture.channel import MessageChannel
from candychest_capture.encryption import StreamContext
from candychest_capture.messages import AudioBlocks, MicrophoneLevel, MicrophoneReady
from candychest_capture.microphone.inputs import FileMicrophone, open_microphone
from candychest_capture.microphone.levels import compute_levels_dbfs
from candychest_capture.microphone.settings import MicrophoneSettings
from candychest_capture.microphone.timestamps import BlockTimestamper
from candychest_capture.source import StreamSource
from candychest_recordings.layout import AUDIO_STREAM
from candychest_recordings.writer import AudioBlock

READ_TIMEOUT_S = 0.25
LEVEL_INTERVAL_S = 0.1
MUTE_TIMEOUT_S = 5.0  # of digital silence, which a muted device or a denied permission delivers


class _MicrophoneSource(StreamSource):
    def __init__(self, control: MessageChannel, recorder: Connection, context: StreamContext) -> None:
        super().__init__(control, recorder, context, [])
        self.piped_counts[AUDIO_STREAM] = 0
        self._unreported_samples: list[np.ndarray] = []
        self._next_level_s = self._digital_silence_s = 0.0

    def send_blocks(self, blocks: list[AudioBlock]) -> None:
        """Send the `blocks` that end after the session's start."""
        start_s = self.clock.start_s if self.clock else math.inf
        if blocks := [
            block for block in blocks if block.time_s + len(block.samples) / block.rate_hz > start_s
        ]:
            self.recorder.send(AudioBlocks(blocks))
            self.piped_counts[AUDIO_STREAM] += sum(len(block.samples) for block in blocks)

    def send_level(self, samples: np.ndarray, rate_hz: int) -> None:
        self._unreported_samples.append(samples)
        self._digital_silence_s = 0.0 if samples.any() else self._digital_silence_s + len(samples) / rate_hz
        if (now_s := self.local_clock()) >= self._next_level_s:
            rms_dbfs, peak_dbfs = compute_levels_dbfs(np.concatenate(self._unreported_samples))
            is_muted = self._digital_silence_s >= MUTE_TIMEOUT_S
            self.control.try_send(MicrophoneLevel(rms_dbfs, peak_dbfs, is_muted))
            self._next_level_s, self._unreported_samples = now_s + LEVEL_INTERVAL_S, []

    def send_missing_level(self) -> None:
        self.control.try_send(MicrophoneLevel(None, None, self._digital_silence_s >= MUTE_TIMEOUT_S))


def record_microphone(
    control: MessageChannel, recorder: Connection, context: StreamContext, settings: MicrophoneSettings
) -> None:
    source = _MicrophoneSource(control, recorder, context)
    microphone = open_microphone(settings, source.local_clock)
    timestamper = BlockTimestamper(0.0 if settings.file else settings.delay_s)
    control.send(MicrophoneReady({"name": microphone.name, "rate_hz": microphone.rate_hz}))
    if isinstance(microphone, FileMicrophone):
        # The file feeds the level meter until the session starts, and is recorded from its beginning.
        while not (source.clock or source.stopping):
            if block := microphone.read(READ_TIMEOUT_S):
                source.send_level(block.samples, block.rate_hz)
            source.exchange_messages()
        if source.clock:
            microphone.restart(source.clock.start_s)
    while not source.stopping:
        block = microphone.read(READ_TIMEOUT_S)
        source.exchange_messages()
        if block:
            source.send_blocks(timestamper.add_block(block))
            source.send_level(block.samples, block.rate_hz)
        else:
            source.send_blocks(timestamper.flush())
            source.send_missing_level()
    source.send_blocks(timestamper.flush())
    source.end_streams()
    microphone.close()
