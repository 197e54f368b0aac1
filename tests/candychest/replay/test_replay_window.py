import json
import os
import subprocess
import sys

import av
import h5py
import numpy as np
import pygame
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog

import candychest
from candychest import InputError
from candychest.ui.replay import theme
from candychest.ui.replay.overlay_data import FaceData
from candychest.ui.replay.timeline import LABEL_WIDTH_PX
from candychest.ui.replay.tracks import Viewport, render_emotions
from candychest_recordings import layout
from candychest_recordings.annotations import Annotation, read_annotations, save_annotation
from candychest_recordings.coding_scheme import Code
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import AudioBlock, SessionWriter

CODES = [
    Code("face", "smile", "S", is_span=True),
    Code("face", "frown", "F", is_span=True),
    Code("hand", "point", "P", is_span=False),
]


def get_colours(widget):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    return {
        tuple(pixel[:3])
        for pixel in np.unique(np.frombuffer(image.bits(), np.uint32)).view(np.uint8).reshape(-1, 4).tolist()
    }


def get_timeline_point(driver, time_s, track_name=None):
    timeline = driver.window.timeline
    y_px = next((rect.center().y() for track, rect in timeline.tracks if track.name == track_name), 5)
    return QPoint(LABEL_WIDTH_PX + timeline.view.convert_to_px(time_s), y_px)


def get_dialog(driver, dialog_type=QDialog):
    return next((each for each in driver.window.findChildren(dialog_type) if each.isVisible()), None)


def parse_rgb(colour):
    return tuple(pygame.Color(colour)[:3])


def test_keys_step_and_jump(make_session, open_window):
    driver = open_window(make_session())
    for shortcut, time_s in [
        *[("right", 0.02), (".", 0.1), ("left", 0.08), ("shift+right", 1.08), ("pgdown", 2.0)],
        *[("down", 2.2), ("e", 2.5), ("down", 3.2), ("e", 3.2), ("end", 4.0), ("shift+e", 2.5), ("home", 0)],
    ]:
        driver.press(shortcut)
        assert driver.playhead.time_s == pytest.approx(time_s), shortcut
    assert driver.controller.timeline_items.format_caption(2.6) == "Second  ·  Trial 1: wrong (open)"


def test_play_follows_the_clock_at_each_speed_and_stops_at_the_end(make_session, open_window):
    driver = open_window(make_session())
    for shortcuts, wait_s, time_s in [
        (["space"], 1, 1),
        (["["] * 3, 2, 1.5),
        (["]"] * 6, 0.125, 2.5),
        (["j"], 0.5, 2),
        (["l", "l"], 5, 4),
    ]:
        driver.press(*shortcuts)
        driver.wait(wait_s)
        assert driver.playhead.time_s == pytest.approx(time_s), shortcuts
    assert driver.playhead.direction == 0


def test_the_pointer_scrubs_selects_and_zooms(make_session, open_window):
    driver = open_window(make_session())
    timeline = driver.window.timeline
    QTest.mouseClick(timeline, Qt.MouseButton.LeftButton, pos=get_timeline_point(driver, 1.5))
    assert driver.playhead.time_s == pytest.approx(1.5, abs=0.02)
    QTest.mousePress(timeline, Qt.MouseButton.RightButton, pos=get_timeline_point(driver, 1))
    QTest.mouseMove(timeline, get_timeline_point(driver, 2))
    QTest.mouseRelease(timeline, Qt.MouseButton.RightButton, pos=get_timeline_point(driver, 2))
    assert driver.playhead.selection_s == pytest.approx((1, 2), abs=0.02)
    QTest.mouseDClick(timeline, Qt.MouseButton.LeftButton, pos=get_timeline_point(driver, 3, "Scenes"))
    assert driver.playhead.selection_s == (2, 4)
    driver.press("z")
    assert timeline.view.span_s == pytest.approx(2.2)


def test_annotations_are_saved_at_once_and_can_be_undone(make_session, open_window):
    driver = open_window(path := make_session())
    driver.press("i", "shift+right", "o", "x")
    (annotation,) = read_annotations(path)
    assert (annotation.start_s, annotation.end_s, annotation.leave_out) == (0, 1, True)
    for shortcut, expected_count in (("del", 0), ("ctrl+z", 1), ("ctrl+z", 0), ("ctrl+shift+z", 1)):
        driver.press(shortcut)
        assert len(read_annotations(path)) == expected_count, shortcut


def test_closing_the_dialog_saves_the_typed_text(make_session, open_window):
    driver = open_window(path := make_session())
    driver.press("n")
    QTest.keyClicks(get_dialog(driver).code_field, "yawn")
    get_dialog(driver).close()

    assert [each.code for each in read_annotations(path)] == ["yawn"]


def test_a_read_only_directory_gives_an_error_dialog(make_session, open_window, monkeypatch):
    path = make_session()
    monkeypatch.setattr("os.access", lambda _, mode: mode != os.W_OK)
    driver = open_window(path)
    driver.press("n")

    assert "cannot be saved" in get_dialog(driver).text and driver.window.isVisible()


def test_an_annotation_that_cannot_be_written_stays_in_its_dialog(make_session, open_window, tmp_path):
    driver = open_window(make_session())
    driver.press("n")
    (tmp_path / "P01_visit1.annotations.jsonl").mkdir()
    get_dialog(driver).accept()

    assert get_dialog(driver).error_label.text()


def test_keys_code_points_and_overlapping_spans_during_playback(make_session, open_window):
    driver = open_window(path := make_session(), codes=CODES, coder="AB")
    driver.press("space")
    for key in "sfspf":  # F is also the default key that swaps the views
        driver.wait(0.5)
        driver.press(key)
    driver.press("s", "ctrl+z")

    assert [(a.code, a.start_s, a.end_s, a.tier, a.coder) for a in read_annotations(path)] == [
        ("smile", 0.5, 1.5, "face", "AB"),
        ("frown", 1.0, 2.5, "face", "AB"),
        ("point", 2.0, 2.0, "hand", "AB"),
    ]
    assert [len(track.items) for track, _ in driver.window.timeline.tracks if track.name == "face · AB"] == [
        1,
        1,
    ]
    assert (
        driver.playhead.direction == 1
        and driver.controller.is_face_primary
        and not driver.controller.store.open_spans
    )


def test_an_open_span_is_stored_at_once_and_is_ended_in_a_later_window(make_session, open_window, tmp_path):
    first = open_window(path := make_session(), codes=CODES, coder="AB")
    first.press("shift+right", "s")
    assert [each.start_s for each in read_annotations(path, include_open=True)] == [1]
    first.press("shift+right", "ctrl+q")

    assert read_annotations(path) == []
    with pytest.raises(InputError, match=r"'AB' started the span 'smile' at 1\.0 s"):
        candychest.elan_export(path, out=tmp_path / "a.eaf")
    with pytest.raises(InputError, match="has not ended it"):
        candychest.study_agreement(path, coders="AB,CD")
    driver = open_window(path, codes=CODES, coder="AB", blind=True)
    assert "'smile' is open from 0:01.000" in driver.window.header_label.text()
    driver.press("end", "s")
    assert [(each.start_s, each.end_s, each.code) for each in read_annotations(path)] == [(1, 4, "smile")]


def test_undo_reverts_key_presses_in_reverse_order(make_session, open_window):
    driver = open_window(path := make_session(), codes=CODES, coder="AB")
    driver.press("s", "shift+right", "p", "s")
    for shortcut, expected in [
        ("ctrl+z", [("smile", 0, True), ("point", 1, False)]),
        ("ctrl+z", [("smile", 0, True)]),
        ("ctrl+z", []),
        ("ctrl+shift+z", [("smile", 0, True)]),
    ]:
        driver.press(shortcut)
        assert [(a.code, a.end_s, a.is_open) for a in read_annotations(path, include_open=True)] == expected


def test_blind_mode_hides_outcomes_emotions_and_other_coders(
    make_session, open_window, find_unnamed_controls
):
    save_annotation(path := make_session(), Annotation(1, 2, "smile", tier="face", coder="CD"))
    driver = open_window(path, codes=CODES, coder="AB", blind=True)
    driver.press("e")

    assert [track.name for track, _ in driver.window.timeline.tracks] == [
        "face · AB",
        "hand · AB",
        "Scenes",
        "Gaps",
    ]
    assert driver.playhead.time_s == 0 and driver.window.annotation_list.count() == 0
    assert (0, 0, 255) not in get_colours(driver.window.game_view)
    assert "P01" not in driver.window.windowTitle() + driver.window.header_label.text()
    assert not find_unnamed_controls(driver.window)


def test_a_coder_cannot_remove_another_coders_annotation(make_session, open_window):
    save_annotation(path := make_session(), Annotation(1, 2, "smile", coder="CD"))
    driver = open_window(path, coder="AB")
    driver.press("a", "del")

    assert "Only the coder 'CD'" in get_dialog(driver).text and len(read_annotations(path)) == 1


def test_a_corrupt_annotation_is_reported_and_the_session_still_replays(make_session, open_window, tmp_path):
    path = make_session()
    (tmp_path / "P01_visit1.annotations.jsonl").write_text('{"id": "a", "start_s": "soon"}', encoding="utf-8")

    assert "not an annotation" in open_window(path).controller.store.write_error


@pytest.mark.parametrize(
    "kind",
    [{"crashed": True}, {"without": ["game", "gaze"]}, {"without": ["game", "gaze", "video"]}],
    ids=["journal", "only video", "nothing"],
)
def test_every_key_works_whatever_a_session_lacks(make_session, open_window, kind):
    driver = open_window(make_session(**kind))
    driver.controller.background_jobs.get_landmarks = lambda: None
    for label, action in driver.window.menu_actions.items():
        if label != "Close":
            driver.press(action.shortcut().toString())
        if dialog := get_dialog(driver):
            dialog.reject()

    assert driver.window.isVisible() and 0 <= driver.playhead.time_s <= driver.session.duration_s


def test_damaged_chunks_are_named_and_the_game_still_shows(make_session, open_window):
    path = make_session()
    with h5py.File(path) as file:
        offset = file[layout.VIDEO_PACKETS].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 50)
        file.write(b"spoilt")
    driver = open_window(path)

    assert driver.session.damaged == [layout.VIDEO_PACKETS]
    assert (0, 0, 255) in get_colours(driver.window.game_view)


def test_overlays_arrive_from_the_background_and_switch_off(make_session, open_window, wait_until):
    driver = open_window(make_session(without=["video"]), overlay_data=True)
    driver.playhead.seek(1.0)
    wait_until(lambda: driver.wait(0) or driver.controller.background_jobs.data.fixations.size)

    for key, name in enumerate(("gaze", "fixations", "mouse", "areas"), 1):
        colour = parse_rgb(theme.OVERLAY_COLOURS[name])
        assert colour in get_colours(driver.window.game_view), name
        driver.press(str(key))
        assert colour not in get_colours(driver.window.game_view), name
    assert parse_rgb(theme.UNANSWERED) in get_colours(driver.window.timeline)


def test_a_session_of_only_outside_streams_shows_their_traces(tmp_path, open_window, wait_until):
    streams = {"eeg": {"type": "EEG", "rate_hz": 100, "channels": ["cz"]}}
    with SessionWriter(tmp_path / "a.h5", Header(Participant("P01"), outside_streams=streams)) as writer:
        times_s = np.arange(500) / 100
        writer.add_channels("eeg", times_s, np.sin(times_s)[:, None], layout.build_sample_dtype(["cz"]))
    driver = open_window(tmp_path / "a.h5", overlay_data=True)
    wait_until(lambda: driver.wait(0) or driver.controller.background_jobs.data.traces)

    assert parse_rgb(theme.ACCENT) in get_colours(driver.window.timeline)


def test_the_emotion_track_is_empty_where_no_face_was_read():
    emotions = np.repeat([np.eye(8)[1], np.full(8, np.nan), np.eye(8)[2]], 10, axis=0)
    pixels = render_emotions(Viewport(5.0, width_px=50), FaceData(np.arange(30) / 10, emotions, None), 8)

    expected = [
        theme.EMOTION_COLOURS[1],
        theme.PANEL,
        theme.EMOTION_COLOURS[2],
        theme.PANEL,
    ]
    assert [tuple(pixels[4, x_px]) for x_px in (5, 15, 25, 45)] == list(map(parse_rgb, expected))


@given(st.floats(0, 100_000), st.text(max_size=8))
def test_a_shown_time_can_be_typed_and_other_text_is_a_time_or_a_clear_error(time_s, text):
    assert theme.parse_time_s(theme.format_time(time_s)) == pytest.approx(time_s, abs=0.00051)
    try:
        assert theme.parse_time_s(text) >= 0
    except InputError as error:
        assert "is not a time" in str(error)


def test_the_first_frame_needs_no_heavy_library_and_no_installed_art_or_script(make_session):
    program = f"""
import sys, candychest
from candychest.ui.replay.background_jobs import BackgroundJobs
forbidden = {{"pandas", "scipy", "cv2", "candychest_scenes.story.builder", "candychest_scenes.story.scripts"}}
BackgroundJobs.read_overlay_data = lambda _: sys.exit(str(sorted(forbidden & set(sys.modules))))
candychest.replay({str(make_session())!r})
"""
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert stderr.splitlines()[-1] == "[]"


def test_the_command_opens_a_real_window_that_takes_keys(make_session, qt_display, wait_until):
    path = make_session(without=["video"])
    command = [sys.executable, "-m", "candychest", "replay", path, "--start-s", "1", "--end-s", "2", "--json"]

    def press(keys):
        focus = ["search", "--sync", "--onlyvisible", "--name", "Candy Chest replay", "windowfocus", "--sync"]
        subprocess.run(["xdotool", *focus], env=qt_display, check=True, timeout=60)
        subprocess.run(["xdotool", "key", keys], env=qt_display, check=True)

    with subprocess.Popen(command, env=qt_display, stdout=subprocess.PIPE) as replay:
        try:
            press("x")  # only once: a second X has no selection, and opens a modal error dialog
            wait_until(lambda: read_annotations(path))
            press("ctrl+q")
            assert json.loads(replay.communicate(timeout=60)[0])["annotations"] == 1
        finally:
            replay.kill()
    with candychest.open_session(path) as session:
        assert session.left_out_spans == [(1, 2)]


def test_the_window_exports_its_selection_without_the_face(make_session, open_window, wait_until):
    driver = open_window(make_session())
    driver.press("1", "2", "3", "i", ".", "o", "ctrl+e")
    get_dialog(driver).accept()
    wait_until(lambda: driver.wait(0) or not driver.controller.background_jobs.running)

    (video_path,) = driver.session.results.directory.glob("*.mp4")
    assert driver.controller.status_message == (f"Wrote {video_path.resolve()}", False)
    with av.open(video_path) as opened:
        assert [frame.width for frame in opened.decode(video=0)] == [1280] * 3


def test_cancelling_an_export_leaves_no_partial_file(make_session, open_window, wait_until, tmp_path):
    jobs = open_window(make_session()).controller.background_jobs
    jobs.start_export(tmp_path / "[a].mp4", start_s=0, end_s=4, face=False, overlays=[], overwrite=False)
    wait_until(lambda: list(tmp_path.glob(".*/.*mp4")))
    jobs.cancel("export")

    assert list(tmp_path.rglob("*mp4")) == []


def test_the_microphone_has_a_waveform_track(tmp_path, open_window):
    with SessionWriter(tmp_path / "a.h5", Header(Participant("P01"))) as writer:
        writer.add_samples("mouse", [(0.0, 0, 0, 0), (2.0, 0, 0, 0)])
        writer.add_audio([AudioBlock(0.5, (9000 * np.sin(np.arange(16000))).astype(np.int16), 16000)])
    timeline = open_window(tmp_path / "a.h5").window.timeline

    assert timeline.tracks[0][0].name == "Microphone" and parse_rgb(theme.ACCENT) in get_colours(timeline)
