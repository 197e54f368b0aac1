import av
import numpy as np
import pandas as pd
import pytest

from candychest_analysis.face import engine
from candychest_analysis.face.columns import COLUMNS
from candychest_analysis.face.formats.tables import read_face_table
from candychest_analysis.face.session_cache import analyse_session_faces, has_cached_faces
from candychest_analysis.face.settings import FaceSettings
from candychest_recordings.header import Header, Participant
from candychest_recordings.session import open_session
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter

TIMES_S = 0.5 + np.arange(60) / 20


@pytest.fixture
def session(draw_scene, tmp_path, short_segments):
    encoder = VideoEncoder(480, 270, 20)
    with SessionWriter(tmp_path / "P01.h5", Header(Participant("P01"))) as writer:
        for step, time_s in enumerate(TIMES_S):
            image = av.VideoFrame.from_ndarray(draw_scene(("001_happy", 200 + step, 135, 110)), "rgb24")
            writer.add_video([encoder.encode(time_s, image)])
            writer.add_samples("video", [(time_s,)])
    with open_session(tmp_path / "P01.h5") as opened:
        yield opened


@pytest.fixture
def segment_starts(monkeypatch):
    """Record the first frame of each inferred segment. `interrupt_at` raises KeyboardInterrupt there."""
    infer_segment = engine.infer_segment

    class SegmentStarts(list):
        interrupt_at = None

    starts = SegmentStarts()

    def record_start(video, frame_range, *arguments, **options):
        if frame_range.start == starts.interrupt_at:
            raise KeyboardInterrupt
        starts.append(frame_range.start)
        return infer_segment(video, frame_range, *arguments, **options)

    monkeypatch.setattr(engine, "infer_segment", record_start)
    return starts


def test_interrupted_run_resumes_with_identical_results(session, segment_starts):
    segment_starts.interrupt_at = 40
    with pytest.raises(KeyboardInterrupt):
        analyse_session_faces(session, workers=1)
    assert not has_cached_faces(session)
    segment_starts.interrupt_at = None

    resumed = analyse_session_faces(session, workers=1).table
    cached = read_face_table(session.path)

    assert segment_starts == [0, 20, 40]
    assert has_cached_faces(session)
    assert resumed.time_s.to_numpy() == pytest.approx(TIMES_S)
    uncached = engine.analyse_video(session.video, workers=1, source="P01.h5").table
    for table in (resumed, cached):
        pd.testing.assert_frame_equal(table, uncached, check_exact=True)


def test_cache_serves_another_smoothing_but_not_another_step_or_when_damaged(session, segment_starts):
    analyse_session_faces(session, workers=1, settings=FaceSettings(frame_step=10))
    analyse_session_faces(session, workers=1, settings=FaceSettings(frame_step=10, smoothing_s=1))
    assert len(segment_starts) == 3

    (file,) = session.results.directory.glob("*.npz")
    content = bytearray(file.read_bytes())
    content[400] ^= 1
    file.write_bytes(content)
    analyse_session_faces(session, workers=1, settings=FaceSettings(frame_step=10))
    assert len(segment_starts) == 6

    assert len(analyse_session_faces(session, workers=1, settings=FaceSettings(frame_step=20)).table) == 3


def test_session_without_video_has_no_rows(tmp_path):
    with SessionWriter(tmp_path / "P01.h5", Header(Participant("P01"))):
        pass

    with open_session(tmp_path / "P01.h5") as session:
        table = analyse_session_faces(session).table

    assert table.empty and list(table) == list(COLUMNS)
