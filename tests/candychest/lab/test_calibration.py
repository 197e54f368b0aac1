from unittest.mock import Mock

import pytest

from candychest.lab.calibration import CalibrationScene, Calibrator
from candychest.lab.gaze_targets import MAX_TARGET_SIZE
from candychest.lab.settings import CalibrationSettings
from candychest_capture.messages import StartCalibration
from candychest_common.screen import STAGE_HEIGHT, STAGE_WIDTH, Screen
from candychest_game.scene import Stage


@pytest.mark.parametrize("size_px", [(1920, 1080), (1280, 1024), (5120, 1440)])
def test_calibration_targets_fit_on_stage_at_any_aspect_ratio(size_px):
    screen, calibrator = Screen(*size_px), Calibrator(CalibrationSettings(), Mock(), can_calibrate=True)
    next(CalibrationScene(calibrator, "calibration").play(Stage("calibration", screen)))
    messages = [call.args[0] for call in calibrator.supervisor_channel.send.call_args_list]
    (points,) = (message.points for message in messages if isinstance(message, StartCalibration))

    assert len(points) == 5
    for x, y in (screen.px_to_stage(x * size_px[0], y * size_px[1]) for x, y in points):
        assert min(x, y, STAGE_WIDTH - x, STAGE_HEIGHT - y) > MAX_TARGET_SIZE / 2


def test_redo_point_recalibrates_only_near_failed_validation_points():
    screen, calibrator = Screen(), Calibrator(CalibrationSettings(), Mock(), can_calibrate=True)
    scene = CalibrationScene(calibrator, "calibration")
    scene._failed_points_px = [(0.75 * screen.width_px, 0.7 * screen.height_px)]
    calibrator.awaiting_decision = True
    calibrator.handle_command(Mock(), "redo_point")
    next(steps := scene.play(Stage("calibration", screen)))
    message = calibrator.supervisor_channel.send.call_args.args[0]
    steps.close()

    assert [message.points[index] for index in message.redo_indices] == [pytest.approx((0.85, 0.85))]
