import math

import numpy as np

import candychest
from candychest.lab.gaze_targets import WEBCAM_POINTS
from candychest.simulation.face_behaviour import SWAY_PERIOD_S
from candychest.simulation.player_video import WEBCAM_SIZE_PX
from candychest.simulation.portrait import FaceState, render_face


def find_best_matching_point(frame, time_s):
    def compute_error(point):
        state = FaceState(sway_phase_rad=math.tau * time_s / SWAY_PERIOD_S, gaze=point)
        return np.square(render_face(state, WEBCAM_SIZE_PX) - frame.astype(int)).sum()

    return min(WEBCAM_POINTS[:9], key=compute_error)


def test_webcam_session_has_no_gaze_stream_and_its_eyes_follow_the_targets(tmp_path):
    (tmp_path / "lab.yaml").write_text("tracker: webcam\ncamera: {rate_hz: 15}", encoding="utf-8")
    (tmp_path / "s.yaml").write_text("scenes: [{type: preferences, duration_s: 4}]", encoding="utf-8")

    result = candychest.play(
        "P01", tmp_path, lab=tmp_path / "lab.yaml", script=tmp_path / "s.yaml",
        player="typical", seed=1, headless=True, speed=1000,
    )  # fmt: skip

    assert (result["complete"], result["streams"]["gaze"]["samples"]) == (True, 0)
    with candychest.open_session(result["session"]) as session:
        assert session.header.devices["lab"]["tracker"]["driver"] == "webcam"
        targets = [marker for marker in session.marker_list if marker.kind == "gaze_target"]
        assert [target.fields["phase"] for target in targets] == ["calibration"] * 13 + ["drift"] * 3
        frames = list(session.video.frames())
        indices = [round(15 * (target.time_s - 0.3)) for target in targets[:9]]
        points = [
            find_best_matching_point(frames[index].to_ndarray(format="rgb24"), index / 15)
            for index in indices
        ]
    # The simulated child blinks and looks away.
    assert sum(point == expected for point, expected in zip(points, WEBCAM_POINTS, strict=False)) >= 7
