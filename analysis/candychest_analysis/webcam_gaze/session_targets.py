"""The targets of a session: its calibration and drift targets, and the child's own clicks."""

import numpy as np

from candychest_analysis.timeline import compute_span_mask
from candychest_analysis.webcam_gaze.targets import MAX_TARGET_COUNT, Target, build_video_target
from candychest_common.markers import Marker, MarkerKind
from candychest_recordings.session import Session

CLICK_WINDOW_S = 0.35  # the eyes are on the clicked object for this long before the click


def find_session_targets(session: Session, times_s: np.ndarray) -> list[Target]:
    """Return the targets in time order, numbered from 1. `times_s` holds the times of the video's frames.

    A span that a researcher left out gives none. Of more than `MAX_TARGET_COUNT`, an even subset is taken.
    """
    screen, targets = session.header.screen, []
    left_out_spans = [(each.start_s, each.end_s) for each in session.annotations if each.leave_out]
    markers = [marker for marker in session.marker_list if _is_target(marker)]
    is_left_out = compute_span_mask(np.array([marker.time_s for marker in markers]), left_out_spans)
    markers = [marker for marker, is_skipped in zip(markers, is_left_out, strict=True) if not is_skipped]
    calibration_positions = set[tuple[float, float]]()  # one calibration shows each position once
    for number, (time_s, kind, fields) in enumerate(
        markers[:: len(markers) // (MAX_TARGET_COUNT + 1) + 1], 1
    ):
        is_click = kind == MarkerKind.CLICK
        position = (fields["x_px"] / screen.width_px, fields["y_px"] / screen.height_px)
        span_s = (time_s - (CLICK_WINDOW_S if is_click else fields["duration_s"]), time_s)
        if not all(0 <= coordinate <= 1 for coordinate in position):
            continue
        target = build_video_target(number, position, span_s, times_s, is_click=is_click)
        if not is_click and fields.get("phase") == "calibration":
            if position in calibration_positions:
                target = target._replace(starts_recalibration=True)
                calibration_positions.clear()
            calibration_positions.add(position)
        targets.append(target)
    return targets


def _is_target(marker: Marker) -> bool:
    """Check the fields too, since an imported session may have markers of these kinds without them."""
    fields = marker.fields
    if marker.kind == MarkerKind.CLICK:
        # Version 0.3.1 wrote no `by`; its experimenter answered by key, which is no click.
        is_looked_at = fields.get("accepted") is True and fields.get("by") != "experimenter"
    else:
        is_looked_at = marker.kind == MarkerKind.GAZE_TARGET and isinstance(
            fields.get("duration_s"), int | float
        )
    return is_looked_at and all(isinstance(fields.get(name), int | float) for name in ("x_px", "y_px"))
