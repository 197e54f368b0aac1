import av
import numpy as np
import pytest

import candychest


def write_video(path, keyframe_interval=1000, *, has_audio=False):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", 2, options={"g": str(keyframe_interval), "sc_threshold": "0"}
        )
        stream.codec_context.width, stream.codec_context.height = 64, 48
        if has_audio:
            audio = container.add_stream("aac", 8000, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            frame.sample_rate = 8000
            container.mux(audio.encode(frame) + audio.encode())
        for index in range(100):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 2 * index, np.uint8)))
            )
        container.mux(stream.encode())


@pytest.mark.parametrize("keyframe_interval", [7, 1000])
def test_import_video_keeps_every_frame_and_timestamp_across_chunks(tmp_path, keyframe_interval):
    write_video(tmp_path / "face.mp4", keyframe_interval)

    imported = candychest.import_session(tmp_path / "face.mp4", tmp_path)

    with candychest.open_session(imported["session"]) as session:
        grey_levels = [frame.to_ndarray(format="rgb24").mean() for frame in session.video.frames()]
        assert grey_levels == pytest.approx(2 * np.arange(100), abs=4)
        assert (
            session.video.times_s.tolist()
            == session.frames.time_s.tolist()
            == [index / 2 for index in range(100)]
        )


@pytest.mark.parametrize("has_audio", [True, False])
def test_import_video_stores_a_warning_if_it_omits_a_sound_track(tmp_path, has_audio):
    write_video(tmp_path / "face.mp4", has_audio=has_audio)

    session = candychest.import_session(tmp_path / "face.mp4", tmp_path)["session"]

    assert ["sound track" in warning for warning in candychest.info(session)["warnings"]] == [
        True
    ] * has_audio


def test_import_session_rejects_second_video(tmp_path):
    write_video(tmp_path / "face.mp4")

    with pytest.raises(candychest.InputError, match="need a tracker's or an XDF file"):
        candychest.import_session(tmp_path / "face.mp4", tmp_path, video="other.mp4")
