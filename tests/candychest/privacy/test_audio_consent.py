import wave
from contextlib import closing

import av
import numpy as np
import pygame
import pytest

import candychest
from candychest.ui.replay.soundtrack import Soundtrack, SoundtrackPlayer
from candychest_common.errors import InputError
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import AudioBlock, SessionWriter

RATE_HZ = 16_000
TONE = (16_000 * np.sin(np.arange(RATE_HZ // 4) * 0.2)).astype(np.int16)  # from 0.5 s to 0.75 s


def write_session(directory, *, sharing=True):
    header = Header(Participant("P01"), consent=Consent(video=True, audio=True, sharing=sharing))
    with SessionWriter(directory / "P01_visit1.h5", header) as writer:
        encoder, frame = VideoEncoder(64, 48, 10), av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
        writer.add_video([encoder.encode(time_s, frame) for time_s in (0.0, 1.0)])
        writer.add_samples("video", [(0.0,), (1.0,)])
        writer.add_audio([AudioBlock(0.5, TONE, RATE_HZ)])
    return writer.path


def find_onset_s(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    loud_indices = np.flatnonzero(np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames])) > 0.2)
    return frames[0].time + loud_indices[0] / frames[0].rate if len(loud_indices) else None


def test_exported_wav_has_the_samples_at_their_session_time(tmp_path):
    (wav_path,) = candychest.export(write_session(tmp_path), format="audio", out=tmp_path / "out")["files"]

    with wave.open(wav_path) as file:
        rate_hz, samples = file.getframerate(), np.frombuffer(file.readframes(10**6), np.int16)

    assert rate_hz == RATE_HZ
    assert samples.tolist() == [0] * 8000 + TONE.tolist() + [0] * 4000


@pytest.mark.parametrize(
    ("options", "has_audio"),
    [({}, True), ({"face": False}, False), ({"face": False, "audio": True}, True), ({"audio": False}, False)],
)
def test_replay_video_has_audio_with_the_face_or_on_request(tmp_path, options, has_audio):
    result = candychest.replay(write_session(tmp_path), export=tmp_path / "a.mp4", start_s=0.2, **options)

    assert result["audio"] is has_audio
    assert find_onset_s(tmp_path / "a.mp4") == (pytest.approx(0.3, abs=0.003) if has_audio else None)


def test_loudspeaker_plays_the_microphone_from_the_playhead(tmp_path):
    with (
        candychest.open_session(write_session(tmp_path)) as session,
        closing(SoundtrackPlayer(Soundtrack.from_session(session))) as sound_player,
    ):
        sound_player.synchronise(0.4)
        samples = pygame.sndarray.array(pygame.mixer.Channel(0).get_sound())
        sound_player.stop()

        assert np.flatnonzero(samples)[0] / 44100 == pytest.approx(0.1, abs=0.001)
        assert not pygame.mixer.get_busy()


def test_audio_is_not_exported_without_a_recorded_yes_to_sharing(tmp_path):
    path = write_session(tmp_path, sharing=None)

    with pytest.raises(InputError, match="no consent to share its audio"):
        candychest.export(path, format="audio", out=tmp_path / "out")
    with pytest.raises(InputError, match="`audio=False` leaves the audio out"):
        candychest.replay(path, export=tmp_path / "a.mp4", face=False, audio=True)


def test_later_refusal_withholds_audio_and_deletes_only_outputs_with_it(tmp_path):
    path, out = write_session(tmp_path), tmp_path / "out"
    candychest.export(path, format="audio", out=out)
    candychest.replay(path, export=out / "voice.mp4")
    candychest.replay(path, export=out / "no_voice.mp4", audio=False)

    result = candychest.amend(path, allow_audio=False)

    assert [each.name for each in out.iterdir()] == ["no_voice.mp4"]
    assert "audio_only=True" in result["warnings"][0]
    assert not candychest.replay(path, export=out / "later.mp4")["audio"]
    with candychest.open_session(path) as session:
        assert (session.audio, session.metadata["consent_audio"]) == (None, False)
    with pytest.raises(InputError, match="the consent forbids audio"):
        candychest.export(path, format="audio", out=out)


@pytest.mark.parametrize("option", ["video_only", "audio_only"])
def test_partial_withdrawal_erases_audio_and_revokes_its_consent(tmp_path, option):
    path, out = write_session(tmp_path), tmp_path / "out"
    candychest.amend(path, allow_audio=False)
    candychest.amend(path, allow_audio=True)
    for export_format in ("audio", "video"):
        candychest.export(path, format=export_format, out=out)

    result = candychest.withdraw("P01", tmp_path, yes=True, **{option: True})

    keeps_video = option == "audio_only"
    assert result["complete"]
    assert [each.name for each in out.iterdir()] == ["P01_visit1_face.mp4"] * keeps_video
    with candychest.open_session(path) as session:
        assert not [name for name in session.parts[0].arrays if "audio" in name]
        assert (session.header.consent.audio, session.consent.audio) == (False, False)
        assert (session.video is not None, session.consent.video) == (keeps_video, keeps_video)


def test_withdrawal_erases_exported_audio(tmp_path):
    candychest.export(write_session(tmp_path), format="audio", out=tmp_path / "out")

    assert candychest.withdraw("P01", tmp_path, yes=True)["complete"]
    assert not [*tmp_path.rglob("*.wav"), *tmp_path.rglob("*.h5")]
