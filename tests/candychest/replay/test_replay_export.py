import av
import numpy as np
import pytest

import candychest
from candychest import InputError
from candychest.ui.replay.video_writer import write_video
from candychest_recordings.header import Consent
from candychest_recordings.outputs.record import Content, read_record, select_record_path


def decode_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]


def test_a_span_has_game_face_overlay_and_sound_in_step(make_session, tmp_path, run_cli):
    path, video_path = make_session(), tmp_path / "a clip.mp4"
    status, result, _ = run_cli(
        "replay", path, "--export", video_path, "--start-s", 0.8, "--end-s", 1.5, "--overlays", "Gaze"
    )

    assert (status, result["frames"], result["face"], result["overlays"]) == (0, 21, True, ["gaze"])
    frames = decode_frames(video_path)
    at_1_3_s = frames[15]
    assert len(frames) == 21
    assert np.flatnonzero(at_1_3_s[400, :960, 0] > 128).mean() == pytest.approx((160 + 400 * 1.3) / 2, abs=2)
    assert at_1_3_s[270, 1300] == pytest.approx([5 * 13 + 20] * 3, abs=4)
    assert at_1_3_s[135, 240 + 12, 0] > 200 and at_1_3_s[150, 750, 1] < 30  # gaze, and no mouse
    with av.open(video_path) as opened:
        sound = np.hstack([frame.to_ndarray()[0] for frame in opened.decode(audio=0)])
    tenths = np.abs(sound[: 7 * 4410]).reshape(7, -1).max(axis=1)
    assert tenths == pytest.approx([0, 0, 0.05, 0.1, 0.15, 0.2, 0.25], abs=0.01)
    entries = read_record(select_record_path(path.parent))
    assert [entry.path for entry in entries if entry.content is not Content.STAGING] == [
        str(video_path.resolve())
    ]


def test_without_the_face_no_camera_frame_is_even_read(make_session, tmp_path, monkeypatch):
    path = make_session(consent=Consent(video=False))
    monkeypatch.setattr("candychest_recordings.session_video.SessionVideo.read_packets", None)
    result = candychest.replay(path, export=tmp_path / "a.mp4", end_s=0.1, face=False, overlays="all")

    assert not result["face"] and "landmarks" not in result["overlays"]
    assert decode_frames(tmp_path / "a.mp4")[0].shape[1] == 1280


@pytest.mark.parametrize(
    ("consent", "face", "message"),
    [
        (Consent(sharing=True), True, "its video .*`face=False`"),
        (Consent(sharing=False), True, r"forbids sharing\.$"),
        (Consent(sharing=False), False, "forbids sharing"),
    ],
)
def test_what_the_consent_forbids_is_refused(make_session, tmp_path, consent, face, message):
    with pytest.raises(InputError, match=message):
        candychest.replay(make_session(consent=consent), export=tmp_path / "a.mp4", face=face)
    assert not list(tmp_path.glob("*mp4"))


def test_a_file_is_replaced_only_when_asked(make_session, tmp_path):
    path, video_path = make_session(), tmp_path / "a.mp4"
    video_path.write_bytes(b"mine")
    with pytest.raises(InputError, match="`overwrite=True`"):
        candychest.replay(path, export=video_path)
    assert video_path.read_bytes() == b"mine"

    candychest.replay(path, export=video_path, start_s=3.9, end_s=99, overlays="none", overwrite=True)
    assert len(decode_frames(video_path)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_s": 5}, "outside the session"),
        ({"start_s": float("nan")}, "outside the session"),
        ({"start_s": 2, "end_s": 1}, "must be after"),
        ({"overlays": "gaze, fixation"}, "did you mean 'fixations'"),
        ({"export": "P01_visit1.h5", "overwrite": True}, "ends in .mp4"),
    ],
)
def test_bad_options_are_named(make_session, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        candychest.replay(make_session(), **{"export": "a.mp4"} | options)


@pytest.mark.parametrize("without", [["video"], ["game", "gaze"], ["game", "gaze", "video"]], ids=" ".join)
def test_a_journal_that_lacks_streams_is_exported(make_session, tmp_path, without):
    path = make_session(without=without, crashed=True)
    result = candychest.replay(path, export=tmp_path / "a.mp4", end_s=0.1)

    assert len(decode_frames(tmp_path / "a.mp4")) == result["frames"] > 0


def test_a_session_past_the_duration_limit_is_not_exported(make_session, tmp_path):
    with candychest.open_session(make_session()) as session, pytest.raises(InputError, match="24 hours"):
        write_video(session, tmp_path / "long.mp4", 0, 1e9, face=False, audio=False, overlays=())
