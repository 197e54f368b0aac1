import math
from types import SimpleNamespace

import numpy as np
import pygame
import pytest

from candychest.ui.replay.soundtrack import Cue, Soundtrack, SoundtrackPlayer, extract_cues
from candychest_common.markers import Marker
from candychest_game.sound_player import MIXER_RATE_HZ

VOICE = Marker(1.0, "sound", {"asset": "voice", "volume": 1.0})
INTERLUDE = {"interlude": True}


@pytest.mark.parametrize(
    ("later", "remainder"),
    [
        ([(3, "pause", {}), (10, "resume", {})], [Cue(10, "voice", 1, 2)]),
        ([(3, "scene_end", {"skipped": True})], []),
        ([(3, "pause", {}), (4, "scene_end", {"skipped": True}), (10, "resume", {})], []),
        ([(3, "scene_start", INTERLUDE), (8, "scene_end", INTERLUDE)], [Cue(8, "voice", 1, 2)]),
    ],
    ids=["pause", "skip", "skip in a pause", "interlude"],
)
def test_sounds_pause_and_resume_as_in_the_session(later, remainder):
    assert extract_cues([VOICE, *(Marker(*marker) for marker in later)]) == [
        Cue(1, "voice", 1, 0, 3),
        *remainder,
    ]


def test_no_sound_reaches_into_a_resumed_part():
    assert extract_cues([VOICE], [0.0, 2.0]) == [Cue(1, "voice", 1, 0, 2)]


def test_a_mix_is_the_same_wherever_it_begins_and_bad_assets_are_silent(tone):
    cues = [
        Cue(0.5, "missing", 1),
        Cue(0.6, "junk", 1),
        Cue(1, "tone", 0.5, 0, 1.5),
        Cue(2, "tone", 0.5, 0.5),
    ]
    soundtrack = Soundtrack(cues, {"tone": tone, "junk": b"#EXTM3U\n#EXTINF:1,\nother.wav\n"})
    complete = soundtrack.mix_samples(0, 3 * MIXER_RATE_HZ)

    assert np.abs(complete).reshape(6, -1).max(axis=1) == pytest.approx([0, 0, 0.25, 0, 0.5, 0], abs=0.01)
    assert np.array_equal(soundtrack.mix_samples(50_000, 50_000), complete[50_000:100_000])


@pytest.fixture
def played_s(monkeypatch):
    """Record the length of each sound that reaches the audio device."""
    lengths_s = []

    class RecordingSound(pygame.mixer.Sound):
        def play(self):
            lengths_s.append(self.get_length())

    monkeypatch.setattr(pygame.mixer, "Sound", RecordingSound)
    return lengths_s


def test_playing_from_inside_a_sound_plays_its_rest_once_and_only_at_normal_speed(
    make_session, open_window, played_s
):
    driver = open_window(make_session())
    driver.playhead.seek(1.25)
    driver.press("space")
    driver.wait(0.1)
    driver.playhead.seek(1.5)
    driver.wait(0)
    driver.press("]", "home")
    driver.wait(0.6)

    assert played_s == pytest.approx([0.75, 0.5], abs=0.005)


@pytest.fixture
def microphone_player(monkeypatch):
    """A player, its fake channel, the chunks in that channel, and the start time of each chunk read."""
    chunks, starts_s = [], []
    channel = SimpleNamespace(get_busy=lambda: chunks, get_queue=lambda: chunks[1:], queue=chunks.append)
    monkeypatch.setattr(pygame.mixer, "Channel", lambda _: channel)
    microphone = SimpleNamespace(read=lambda start_s, *_: starts_s.append(start_s) or np.zeros(10))
    player = SoundtrackPlayer(Soundtrack([], {}, microphone))
    yield player, channel, chunks, starts_s
    player.close()


@pytest.mark.parametrize(
    ("poll_times_s", "expected_s"),
    [((0.49, 0.51), 1.0), ((0.3, 0.8), 1.0), ((0.6, 0.62), 1.1), ((0.38, 0.4), 0.9)],
    ids=["on time", "slow window", "device behind", "device ahead"],
)
def test_the_microphone_is_resynchronised_with_the_playhead(microphone_player, poll_times_s, expected_s):
    """The second chunk, due at 0.5 s, begins between `poll_times_s`."""
    player, _, chunks, starts_s = microphone_player
    for time_s in (0.0, 0.02, poll_times_s[0]):
        player.synchronise(time_s)
    del chunks[0]
    player.synchronise(poll_times_s[1])

    assert starts_s == pytest.approx([0, 0.5, expected_s])


def test_the_pause_between_two_chunks_is_no_underrun(microphone_player):
    player, channel, chunks, starts_s = microphone_player
    player.synchronise(0.0)
    player.synchronise(0.02)
    channel.get_busy = lambda: False
    player.synchronise(0.5)
    channel.get_busy, chunks[:1] = lambda: True, []
    player.synchronise(0.52)

    assert starts_s == pytest.approx([0, 0.5, 1])


def test_a_computer_with_no_audio_device_replays_and_says_so(make_session, open_window, monkeypatch):
    pygame.mixer.quit()
    monkeypatch.setenv("SDL_AUDIODRIVER", "none_at_all")
    driver = open_window(make_session())
    driver.press("space")
    driver.wait(1.5)

    assert math.isclose(driver.playhead.time_s, 1.5)
    assert "no audio device" in driver.controller.status_message[0]
