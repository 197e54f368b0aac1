"""A session's sound at any time: the game's, from its `sound` markers and assets, and the microphone's."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pygame

from candychest_common.errors import InputError
from candychest_common.markers import Marker
from candychest_game.sound_player import MIXER_CHANNEL_COUNT, MIXER_RATE_HZ, open_mixer
from candychest_recordings.session import Session
from candychest_recordings.session_audio import SessionAudio
from candychest_scenes.audio import MAX_DURATION_S, decode_audio, read_header_duration_s

MAX_START_DELAY_S = 0.05  # a sound that is started later than this skips what has been missed
MICROPHONE_CHUNK_SAMPLE_COUNT = MIXER_RATE_HZ // 2
MAX_DRIFT_S = 0.025  # of the microphone against the playhead; just above the mixer's buffer


class Cue(NamedTuple):
    """A segment of an asset, from `offset_s` into it. A pause or a skip ends it early, at `stop_s`."""

    start_s: float
    asset: str
    volume: float
    offset_s: float = 0.0
    stop_s: float = math.inf


def extract_cues(markers: Sequence[Marker], part_starts_s: Sequence[float] = ()) -> list[Cue]:
    """Return the cues that the game played for these markers."""
    finished: list[Cue] = []
    active_cues: list[Cue] = []
    paused: list[Cue] = []
    suspended: list[Cue] = []  # the sounds of the scene under an interlude
    is_paused = False

    def truncate_cues(time_s: float) -> list[Cue]:
        finished.extend(cue._replace(stop_s=time_s) for cue in active_cues)
        remainders = [cue._replace(offset_s=cue.offset_s + time_s - cue.start_s) for cue in active_cues]
        active_cues.clear()
        return [cue for cue in remainders if cue.offset_s < MAX_DURATION_S]

    restarts = [Marker(start_s, "restart", {}) for start_s in part_starts_s[1:]]
    for time_s, kind, fields in sorted([*restarts, *markers], key=lambda marker: marker.time_s):
        if kind == "sound" and isinstance(volume := fields.get("volume"), int | float):
            active_cues.append(Cue(time_s, str(fields.get("asset")), min(1.0, max(0.0, volume))))
        elif kind == "pause":
            paused, is_paused = paused + truncate_cues(time_s), True
        elif kind == "resume":
            is_paused = False
        elif kind == "scene_start" and fields.get("interlude"):
            suspended, paused = paused + truncate_cues(time_s), []
        elif kind == "scene_end" and (fields.get("interlude") or fields.get("skipped")):
            truncate_cues(time_s)
            suspended, paused = [], suspended
        elif kind == "restart":
            truncate_cues(time_s)
            suspended, paused, is_paused = [], [], False
        if not is_paused:
            active_cues += [cue._replace(start_s=time_s) for cue in paused]
            paused = []
    return sorted(finished + active_cues)


class Soundtrack:
    """Mono, at `MIXER_RATE_HZ`.

    It needs no audio device. An asset that is missing, damaged or huge is silent.
    """

    def __init__(
        self, cues: list[Cue], assets: Mapping[str, bytes], microphone: SessionAudio | None = None
    ) -> None:
        self._cues, self._assets, self.microphone = cues, assets, microphone
        self._starts_s = np.array([cue.start_s for cue in cues])
        self._get_duration_s = lru_cache(maxsize=None)(
            lambda asset: read_header_duration_s(assets.get(asset, b""))
        )
        self._decode_cached = lru_cache(maxsize=MIXER_CHANNEL_COUNT)(self._decode_asset)

    @classmethod
    def from_session(cls, session: Session, *, with_microphone: bool = True) -> Self:
        cues = extract_cues(session.marker_list, session.part_starts_s)
        return cls(cues, session.assets, session.audio if with_microphone else None)

    def read_microphone(self, first_sample: int, sample_count: int) -> np.ndarray:
        """Return the microphone's part of `mix_samples`, with zeros where nothing was recorded."""
        if not self.microphone:
            return np.zeros(sample_count, np.float32)
        start_s, end_s = first_sample / MIXER_RATE_HZ, (first_sample + sample_count) / MIXER_RATE_HZ
        return np.nan_to_num(self.microphone.read(start_s, end_s, MIXER_RATE_HZ))

    def find_overlapping_cues(self, start_s: float, end_s: float) -> list[Cue]:
        """Return the cues that overlap the interval."""
        first, stop = self._starts_s.searchsorted([start_s - MAX_DURATION_S, end_s], side="right")
        return [
            cue
            for cue in self._cues[first:stop]
            if min(cue.stop_s, cue.start_s - cue.offset_s + self._get_duration_s(cue.asset)) > start_s
        ][:MIXER_CHANNEL_COUNT]

    def get_cue_samples(self, cue: Cue) -> np.ndarray:
        duration_s = min(cue.stop_s - cue.start_s, MAX_DURATION_S)
        first = round(cue.offset_s * MIXER_RATE_HZ)
        return self._decode_cached(cue.asset)[first : first + round(duration_s * MIXER_RATE_HZ)] * np.float32(
            cue.volume
        )

    def mix_samples(self, first_sample: int, sample_count: int) -> np.ndarray:
        """Return `sample_count` samples, from the session's sample index `first_sample`."""
        mixed = self.read_microphone(first_sample, sample_count)
        for cue in self.find_overlapping_cues(
            first_sample / MIXER_RATE_HZ, (first_sample + sample_count) / MIXER_RATE_HZ
        ):
            offset = round(cue.start_s * MIXER_RATE_HZ) - first_sample
            target = mixed[max(0, offset) :]
            samples = self.get_cue_samples(cue)[max(0, -offset) :][: len(target)]
            target[: len(samples)] += samples
        return mixed.clip(-1, 1)

    def _decode_asset(self, asset: str) -> np.ndarray:
        try:
            return decode_audio(asset, self._assets.get(asset, b""), MIXER_RATE_HZ)
        except InputError:
            return np.zeros(0, np.float32)


class SoundtrackPlayer:
    """Plays a soundtrack in step with a playhead. Each cue is started by that clock, so nothing drifts."""

    def __init__(self, soundtrack: Soundtrack, *, with_game: bool = True) -> None:
        self._soundtrack, self._with_game = soundtrack, with_game
        self._started: set[Cue] = set()
        self._microphone_channel: pygame.mixer.Channel | None = None  # None while stopped
        self._next_microphone_sample = 0
        self._queued_start_s: float | None = None  # of the chunk that waits in the channel's queue
        self._previous_time_s = 0.0
        self.is_device_missing = False  # set by the first call of `synchronise`

    def synchronise(self, time_s: float) -> None:
        """Start the audio that is due at `time_s`. Call it on every frame of playback at 1×."""
        if self._initialise_mixer():
            if self._soundtrack.microphone:
                self._queue_microphone(time_s)
            active_cues = self._soundtrack.find_overlapping_cues(time_s, time_s) if self._with_game else []
            for cue in (cue for cue in active_cues if cue not in self._started):
                delay_s = time_s - cue.start_s
                samples = self._soundtrack.get_cue_samples(cue)[
                    round(delay_s * MIXER_RATE_HZ) * (delay_s > MAX_START_DELAY_S) :
                ]
                if len(samples):
                    _create_sound(samples).play()
            self._started = set(active_cues)

    def stop(self) -> None:
        if self._started or self._microphone_channel:
            pygame.mixer.stop()
            self._started, self._microphone_channel = set(), None

    def close(self) -> None:
        pygame.mixer.quit()

    def _queue_microphone(self, time_s: float) -> None:
        """Keep one chunk playing and one queued, and restart at `time_s` after an underrun."""
        # A channel is idle between two chunks too, while pygame's audio thread waits for the GIL.
        if not (
            self._microphone_channel
            and (self._microphone_channel.get_queue() or self._microphone_channel.get_busy())
        ):
            pygame.mixer.set_reserved(1)
            self._microphone_channel = pygame.mixer.Channel(0)
            self._next_microphone_sample, self._queued_start_s = round(time_s * MIXER_RATE_HZ), None
        if not self._microphone_channel.get_queue():
            if (start_s := self._queued_start_s) is not None:
                # That chunk began between the previous call and this one. A device's dropouts and clock error
                # would accumulate, so the next chunk skips or repeats the difference.
                drift_s = min(max(start_s, self._previous_time_s), time_s) - start_s
                if abs(drift_s) > MAX_DRIFT_S:
                    self._next_microphone_sample += round(drift_s * MIXER_RATE_HZ)
            if self._microphone_channel.get_busy():
                self._queued_start_s = self._next_microphone_sample / MIXER_RATE_HZ
            samples = self._soundtrack.read_microphone(
                self._next_microphone_sample, MICROPHONE_CHUNK_SAMPLE_COUNT
            )
            self._microphone_channel.queue(_create_sound(samples))  # an idle channel plays it at once
            self._next_microphone_sample += MICROPHONE_CHUNK_SAMPLE_COUNT
        self._previous_time_s = time_s

    def _initialise_mixer(self) -> bool:
        if not self.is_device_missing and not pygame.mixer.get_init():
            try:
                open_mixer()
            except InputError:
                self.is_device_missing = True
        return not self.is_device_missing


def _create_sound(samples: np.ndarray) -> pygame.mixer.Sound:
    return pygame.mixer.Sound(buffer=(samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
