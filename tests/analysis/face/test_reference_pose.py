import numpy as np
import pytest

from candychest_analysis.face.reference_pose import estimate_reference_pose, find_reference_windows
from candychest_common.markers import Marker

TIMES_S = np.arange(1000) / 10
CLICKS = [Marker(time_s, "click", {"accepted": True}) for time_s in (2.0, 5.0, 8.0)]
CALIBRATION = [
    Marker(1.0, "scene_start", {"type": "calibration"}),
    Marker(9.0, "scene_end", {"type": "calibration"}),
]


def compute_facing(markers, camera_pitch_deg):
    """The child faces the screen for the first tenth of the session, and looks aside for the rest."""
    yaw_deg, pitch_deg = np.where(TIMES_S < 10, 5.0, 45.0), np.full(len(TIMES_S), camera_pitch_deg)
    reference = estimate_reference_pose(TIMES_S, yaw_deg, pitch_deg, find_reference_windows(markers, 100))
    return reference.compute_facing(yaw_deg, pitch_deg)


@pytest.mark.parametrize("markers", [CLICKS, CALIBRATION], ids=["clicks", "calibration"])
@pytest.mark.parametrize("camera_pitch_deg", [-25.0, 30.0], ids=["camera above", "camera below"])
def test_facing_is_relative_to_the_reference_and_not_to_the_usual_pose(markers, camera_pitch_deg):
    assert (compute_facing(markers, camera_pitch_deg) == (TIMES_S < 10)).all()


@pytest.mark.parametrize(
    "markers",
    [
        [],
        CLICKS[:2],
        [click._replace(fields={"accepted": False}) for click in CLICKS],
        [click._replace(fields={"accepted": True, "by": "experimenter"}) for click in CLICKS],
        CALIBRATION[:1],
    ],
    ids=["none", "two clicks", "rejected clicks", "experimenter's clicks", "interrupted calibration"],
)
def test_facing_is_missing_without_a_reference(markers):
    assert np.isnan(compute_facing(markers, 0.0)).all()
