import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import candychest
from candychest_recordings import layout
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.writer import AudioBlock, SessionWriter

RATE_HZ, BLOCK_SIZE = 8000, 160
NOISE = np.random.default_rng(0).integers(-20_000, 20_000, 10 * RATE_HZ).astype(np.int16)


def write_session(path, block_indices=range(500), *, drift=0.0, **header_fields):
    header = Header(Participant("P01"), consent=Consent(audio=True), start_s=100.0, **header_fields)
    with SessionWriter(path, header) as writer:
        writer.add_samples("mouse", [(110.0, 0, 0, 0)])
        blocks = NOISE.reshape(-1, BLOCK_SIZE)
        writer.add_audio(
            [AudioBlock(100 + index * 0.02 * (1 + drift), blocks[index], RATE_HZ) for index in block_indices]
        )
    return path


@pytest.mark.parametrize("drift", [0, 300e-6, -300e-6])
def test_samples_are_read_at_their_session_times_despite_drift(tmp_path, drift):
    with candychest.open_session(write_session(tmp_path / "P01.h5", drift=drift)) as session:
        amplitudes = session.audio.read(0.5, 9.9)

    times_s = 0.5 + np.arange(len(amplitudes)) / RATE_HZ
    expected = np.interp(times_s, np.arange(len(NOISE)) / RATE_HZ * (1 + drift), NOISE / 32768)
    np.testing.assert_allclose(amplitudes, expected, atol=1e-5)


def test_missing_audio_is_nan_and_is_summarised(tmp_path):
    path = write_session(tmp_path / "P01.h5", [*range(100), *range(200, 300), *range(302, 500)])

    with candychest.open_session(path) as session:
        is_missing = np.isnan(session.audio.read(0.0001, 11.0001, 100))
        waveform, detail = (
            session.audio.compute_waveform(0, 10, 10),
            session.audio.compute_waveform(0, 0.01, 1),
        )
        summary, stream_names = session.summary["streams"]["audio"], session.stream_names

    assert np.flatnonzero(is_missing).tolist() == [*range(200, 400), *range(600, 604), *range(1000, 1100)]
    assert np.isnan(waveform[:, 0]).tolist() == [False] * 2 + [True] * 2 + [False] * 6
    assert waveform[0] * 32768 == pytest.approx([NOISE[:RATE_HZ].min(), NOISE[:RATE_HZ].max()])
    assert detail[0] * 32768 == pytest.approx([NOISE[:80].min(), NOISE[:80].max()], abs=0.1)
    assert (summary["samples"], summary["missed_by_device"]) == (398 * BLOCK_SIZE, 2 * BLOCK_SIZE)
    assert summary["gaps_s"] == [pytest.approx([1.98, 4.0])]
    assert "audio" not in stream_names


def test_damaged_chunk_is_nan_not_silence(tmp_path):
    path = write_session(tmp_path / "P01.h5")
    with h5py.File(path) as file:
        byte_offset = file[layout.AUDIO_SAMPLES].id.get_chunk_info(1).byte_offset
    with path.open("r+b") as file:
        file.seek(byte_offset + 100)
        file.write(b"damage")

    with candychest.open_session(path) as session:
        assert np.isnan(session.audio.read(4.1, 8.1)).all()
        assert not np.isnan(session.audio.read(0, 4)).any()
        assert session.damaged == [layout.AUDIO_SAMPLES]


def test_second_part_follows_the_first(tmp_path):
    path = write_session(tmp_path / "P01.h5", session_id="a")
    write_session(tmp_path / "P01.part2.h5", session_id="a", part=2)

    with candychest.open_session(path) as session:
        np.testing.assert_allclose(session.audio.read(11, 12), NOISE[:RATE_HZ] / 32768, atol=1e-5)
        assert np.isnan(session.audio.read(10.1, 10.9)).all()


def test_invalid_index_rows_are_ignored(tmp_path):
    header = Header(Participant("P01"), consent=Consent(audio=True))
    rows = [
        (0, 2**63, 160, 8000),
        (0, 0, 160, 0),
        (np.inf, 0, 160, 8000),
        (0, 0, 160, 2**31),
        (0, 0, 0, 8000),
    ]
    with SessionWriter(tmp_path / "P01.h5", header) as writer:
        writer.append_rows(layout.AUDIO_SAMPLES, np.zeros(160, layout.AUDIO_SAMPLE_DTYPE))
        writer.append_rows(
            layout.AUDIO_INDEX, np.array([(*row, 0, 0, 0) for row in rows], layout.AUDIO_INDEX_DTYPE)
        )

    with candychest.open_session(writer.path) as session:
        assert (session.audio, session.summary["streams"]["audio"]["samples"]) == (None, 0)


@pytest.mark.parametrize(("audio", "expected_version"), [(None, 1), (False, 2), (True, 2)])
def test_format_version_rises_only_with_recorded_audio_consent(tmp_path, audio, expected_version):
    path = SessionWriter(
        tmp_path / "P01.h5", Header(Participant("P01"), consent=Consent(audio=audio))
    ).finish()

    with h5py.File(path) as file:
        stored = json.loads(file["header"][:].tobytes())

    format_1_keys = ["form_version", "child_assent", "video", "sharing", "training"]
    assert stored["format_version"] == expected_version
    assert list(stored["consent"]) == format_1_keys + ["audio"] * (expected_version == 2)
    assert candychest.info(path)["consent"]["audio"] is audio


@given(st.sets(st.integers(0, 19), min_size=1), st.floats(0, 0.999), st.booleans())
def test_damaged_journal_gives_recorded_samples_or_nan(tmp_path_factory, block_indices, fraction, truncate):
    header = Header(Participant("P01"), consent=Consent(audio=True), start_s=100.0)
    writer, blocks = (
        SessionWriter(tmp_path_factory.mktemp("audio") / "P01.h5", header),
        NOISE.reshape(-1, 160),
    )
    header_size = writer.journal_path.stat().st_size
    for index in sorted(block_indices):
        writer.add_audio([AudioBlock(100 + index * 0.02, blocks[index], RATE_HZ)])
    writer.abort()
    content = bytearray(writer.journal_path.read_bytes())
    offset = header_size + int(fraction * (len(content) - header_size))
    content[offset] ^= 0xFF
    writer.journal_path.write_bytes(content[:offset] if truncate else content)

    with candychest.open_session(writer.journal_path) as session:
        # Sample 80 of each block.
        amplitudes = session.audio.read(0.01, 0.41, 50) if session.audio else np.full(20, np.nan)

    read_indices = np.flatnonzero(~np.isnan(amplitudes)).tolist()
    assert amplitudes[read_indices] * 32768 == pytest.approx(blocks[read_indices, 80], abs=0.1)
    assert set(read_indices) <= block_indices
    if truncate:
        assert read_indices == sorted(block_indices)[: len(read_indices)]
        assert len(read_indices) >= fraction * len(block_indices) - 2
    else:
        assert len(read_indices) == len(block_indices) - 1
