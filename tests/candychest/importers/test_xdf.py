"""XDF's chunks, damaged and intact, and the streams' way through import and export."""

import gzip
import struct

import numpy as np
import pytest
import pyxdf

import candychest
from candychest_analysis.gaze.formats import xdf_chunks
from candychest_analysis.gaze.formats.recording import GazeFile
from candychest_analysis.gaze.formats.xdf_chunks import encode_chunk, encode_length, read_xdf_streams
from candychest_tracker_drivers.drivers.lsl_maps import PRESET_MAPS

CHUNK_SAMPLES = 25
TIMES_S = 100 + np.arange(200) / 250
VALUES = np.stack([np.arange(200) + 500.25, np.arange(200) + 300.25], axis=1)


def encode_stream(number, times_s, values, *, name="EEG", kind="EEG", channels=(), stamp_every=1):
    stream_id, is_text = struct.pack("<I", number), isinstance(values, list)
    header = f"<name>{name}</name><type>{kind}</type><channel_count>{len(values[0])}</channel_count>"
    header += "<nominal_srate>250</nominal_srate>"
    header += f"<channel_format>{'string' if is_text else 'double64'}</channel_format>"
    elements = "".join(f"<channel>{channel}</channel>" for channel in channels)
    header += f"<desc><channels>{elements}</channels></desc>"
    samples = [
        (struct.pack("<Bd", 8, time_s) if index % stamp_every == 0 else b"\0")
        + (encode_length(len(row[0])) + row[0].encode() if is_text else row.tobytes())
        for index, (time_s, row) in enumerate(zip(times_s, values, strict=True))
    ]
    chunks = [encode_chunk(2, stream_id + f"<info>{header}</info>".encode())]
    for start in range(0, len(samples), CHUNK_SAMPLES):
        block = samples[start : start + CHUNK_SAMPLES]
        chunks.append(encode_chunk(3, stream_id + encode_length(len(block)) + b"".join(block)))
    chunks.append(encode_chunk(4, stream_id + struct.pack("<dd", 100, 0)))
    footer = f"<info><sample_count>{len(samples)}</sample_count></info>"
    return b"".join([*chunks, encode_chunk(6, stream_id + footer.encode())])


@pytest.fixture
def write_xdf(tmp_path):
    def write(*streams):
        (tmp_path / "a.xdf").write_bytes(b"XDF:" + b"".join(streams))
        return tmp_path / "a.xdf"

    return write


@pytest.mark.parametrize("stamp_every", [1, 7, 60])
def test_intact_streams_equal_pyxdfs(write_xdf, stamp_every):
    texts = [[f"text {index}"] for index in range(200)]
    path = write_xdf(
        *(
            encode_stream(n, TIMES_S, values, stamp_every=stamp_every)
            for n, values in enumerate([VALUES, texts])
        )
    )

    streams = read_xdf_streams(file := GazeFile(path, ""))

    assert file.is_complete
    for stream, expected in zip(streams, pyxdf.load_xdf(path, dejitter_timestamps=False)[0], strict=True):
        np.testing.assert_allclose(stream.times_s, expected["time_stamps"], rtol=0, atol=1e-9)
        np.testing.assert_array_equal(stream.values, expected["time_series"])


@pytest.mark.parametrize("stamp_every", [1, 7])
@pytest.mark.parametrize("damage", ["zeros", "cut", "cut_then_zeros"])
def test_damage_at_any_offset_invents_no_sample_and_keeps_the_earlier_ones(write_xdf, damage, stamp_every):
    data = encode_stream(1, TIMES_S, VALUES, stamp_every=stamp_every)
    for offset in range(900, len(data) - 900, 53):
        tails = {"zeros": bytes(700) + data[offset + 700 :], "cut": b"", "cut_then_zeros": bytes(5000)}

        (stream,) = read_xdf_streams(file := GazeFile(write_xdf(data[:offset], tails[damage]), ""))

        rows = np.rint((stream.times_s - 100) * 250).astype(int)
        np.testing.assert_array_equal(stream.values, VALUES[rows])
        assert not file.is_complete
        assert len(rows) >= (200 - 3 * CHUNK_SAMPLES if damage == "zeros" else (offset - 400) // 26)


def test_reading_stops_after_the_limit_of_broken_chunks(write_xdf):
    broken_chunk = encode_chunk(3, struct.pack("<I", 1) + encode_length(4 * 10**9))
    path = write_xdf(encode_stream(1, TIMES_S, VALUES), broken_chunk * 2 * xdf_chunks.MAX_BROKEN_CHUNKS)

    (stream,) = read_xdf_streams(file := GazeFile(path, ""))

    assert len(stream.times_s) == 200
    assert "too damaged to read past byte" in file.warnings[0]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_CHUNKS", "1 chunks"),
        ("MAX_TOTAL_SAMPLES", "1 samples in all streams"),
        ("MAX_TEXT_CELLS", "1 text cells"),
        ("MAX_CLOCK_OFFSETS", "1 clock offsets"),
    ],
)
def test_limits_hold_after_a_broken_chunk(write_xdf, monkeypatch, limit, message):
    monkeypatch.setattr(xdf_chunks, limit, 1)
    path = write_xdf(
        b"\xff", encode_stream(1, TIMES_S, VALUES), encode_stream(2, TIMES_S[:2], [["a"], ["b"]])
    )

    with pytest.raises(candychest.InputError, match=f"more than the limit of {message}"):
        read_xdf_streams(GazeFile(path, ""))


def test_decompression_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(xdf_chunks, "MAX_UNCOMPRESSED_BYTES", 10**6)
    (tmp_path / "a.xdfz").write_bytes(gzip.compress(b"XDF:" + bytes(2 * 10**6)))

    with pytest.raises(candychest.InputError, match="decompresses to more than the limit"):
        candychest.import_session(tmp_path / "a.xdfz", tmp_path)


def test_a_stream_and_its_channels_can_be_chosen_by_number(write_xdf, run_gaze):
    path = write_xdf(*(encode_stream(n, TIMES_S, VALUES + n, name="Eyes", kind="Gaze") for n in (1, 2)))
    with pytest.raises(candychest.InputError, match=r"`gaze_stream`, by name or number: 1 \('Eyes'\), 2"):
        run_gaze(path, x_column="2", y_column="1")

    _, table = run_gaze(path, gaze_stream="2", x_column="2", y_column="1")

    assert (table.x_px[0], table.y_px[0]) == (302.25, 502.25)


def test_eyelink_is_timed_by_its_own_clock_as_in_the_live_driver(write_xdf, run_import):
    channel_map, sampled_s = PRESET_MAPS["eyelink"], np.repeat(100 + np.arange(1000) / 250, 2)  # sent twice
    arrival_s = np.ceil(sampled_s / 0.02 - 1e-6) * 0.02 + 0.002  # in bursts
    labels = [
        channel_map.left_x,
        channel_map.left_y,
        channel_map.right_x,
        channel_map.right_y,
        channel_map.time,
    ]
    values = np.column_stack([np.full((2000, 4), 500.0), (sampled_s + 7000) / channel_map.time_unit_s])
    channels = [f"<label>{label}</label>" for label in labels]

    _, session = run_import(
        write_xdf(encode_stream(1, arrival_s, values, kind="Gaze", channels=channels)), gaze_map="eyelink"
    )

    np.testing.assert_allclose(session.gaze.time_s, np.arange(1000) / 250, atol=1e-5)


def test_export_keeps_an_external_streams_rate_units_and_times_across_a_gap(write_xdf, run_import, tmp_path):
    times_s = TIMES_S + 0.3 * (np.arange(200) >= 100)
    channels = [f"<label>{label}</label><unit>microvolts</unit><type>EEG</type>" for label in ("Cz", "Pz")]
    info, _ = run_import(write_xdf(encode_stream(1, times_s, VALUES, channels=channels)), allow_sharing=True)

    candychest.export(info["session"], format="xdf", out=tmp_path / "out")

    (stream,), _ = pyxdf.load_xdf(next((tmp_path / "out").glob("*.xdf")))
    assert float(stream["info"]["nominal_srate"][0]) == 250
    assert stream["info"]["desc"][0]["channels"][0]["channel"][1] == {
        "label": ["Pz"],
        "unit": ["microvolts"],
        "type": ["EEG"],
    }
    np.testing.assert_allclose(stream["time_stamps"], times_s - 100, atol=1e-9)


def test_a_damaged_file_is_read_or_refused(assert_survives_damage):
    streams = [
        encode_stream(1, TIMES_S, VALUES, kind="Gaze", stamp_every=3),
        encode_stream(2, TIMES_S, [["a"]] * 200),
    ]

    assert_survives_damage(b"XDF:" + b"".join(streams), count=200, x_column="1", y_column="2")
