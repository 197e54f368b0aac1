"""Tracking of one face through consecutive frames.

The mesh costs more than all else together, so it runs only on keyframes: the last frame of each short window,
and as many others as interpolation needs.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

import numpy as np

from candychest_analysis.face.inference.mesh import RECENTRE_THRESHOLD, LandmarkFit
from candychest_analysis.face.inference.model_pool import LoadedModels
from candychest_analysis.face.inference.shape_measures import ShapeMeasurer
from candychest_analysis.face.raw_outputs import FrameState
from candychest_analysis.face.tracking import keyframe_interpolation, motion
from candychest_analysis.face.tracking.face_search import FaceSearcher
from candychest_analysis.face.yuv_image import RotatedSquare

MAX_WINDOW_S = 0.31
MAX_WINDOW_FRAMES = 16
MAX_FIT_DEVIATION = 0.25
# The mesh's output jitters with every jump of its crop. So the crop follows the patch tracker, and is
# corrected towards the last fit by only this fraction per window.
CROP_CORRECTION_GAIN = 0.4


class FaceTracker:
    def __init__(
        self, models: LoadedModels, searcher: FaceSearcher, frame_interval_s: float, *, thorough: bool
    ) -> None:
        self.shape_measurer = ShapeMeasurer(models.mesh) if models.mesh else None
        self._models = models
        self._searcher = searcher
        self._thorough = thorough
        self._frame_interval_s = frame_interval_s

    def track_face(self, frames: Iterable[FrameState]) -> Iterator[FrameState]:
        """Yield `frames` in order, each with the participant's face or the reason why there is none."""
        remaining_frames = iter(frames)
        previous = None
        while window := list(self._iter_next_window(remaining_frames, previous)):
            if previous is None:
                self._search_frame(window[0])
            elif not self._track_with_keyframes([previous, *window]):
                self._track_each_frame([previous, *window])
            self._verify_identity(window[-1], len(window) * self._frame_interval_s)
            yield from window
            previous = window[-1]

    def _iter_next_window(
        self, remaining_frames: Iterator[FrameState], previous: FrameState | None
    ) -> Iterator[FrameState]:
        face = previous.square if previous else None
        window_s = MAX_WINDOW_S if face and self._models.mesh else self._models.detector.SEARCH_INTERVAL_S
        frame_count = (
            min(MAX_WINDOW_FRAMES, max(1, int(window_s / self._frame_interval_s))) if previous else 1
        )
        for frame in islice(remaining_frames, frame_count):
            if face:
                frame.image.extend_pyramid(face, motion.PATCH_SIZE_PX)
            yield frame

    def _track_with_keyframes(self, frames: list[FrameState]) -> bool:
        """Fit the keyframes after the already fitted first frame. Return False if the face is lost."""
        first, last = frames[0], frames[-1]
        if not (first.square and self.shape_measurer):
            return False
        patch_tracker = motion.LucasKanadeTracker(
            first.image, first.crop_target or first.square, first.velocity_px
        )
        for frame in frames[1:]:
            patch_tracker.track_frame(frame.image)
        trajectory = np.array(patch_tracker.trajectory)
        selector = keyframe_interpolation.KeyframeSelector(
            patch_tracker.get_aligned_patches(), self._frame_interval_s
        )
        if self._thorough:
            selector.select_all_frames()
        else:
            selector.select_uncertain_frames()
        ramp = np.linspace(0, 1, len(frames))[:, None]
        trajectory += (
            ramp * CROP_CORRECTION_GAIN * motion.subtract_squares(np.array(first.square), trajectory[0])
        )
        crop_target = RotatedSquare(*trajectory[-1].tolist())
        if not (self._fit_frame(last, crop_target) and last.square):
            return False
        last.velocity_px = patch_tracker.velocity_px
        if last.square.get_deviation_from(crop_target) < RECENTRE_THRESHOLD:
            last.crop_target = crop_target
        else:
            trajectory += ramp * motion.subtract_squares(np.array(last.square), trajectory[-1])
        return self._interpolate_frames(frames, trajectory, selector)

    def _interpolate_frames(
        self,
        frames: list[FrameState],
        trajectory: np.ndarray,
        selector: keyframe_interpolation.KeyframeSelector,
    ) -> bool:
        """Fit the inner keyframes of `selector` and interpolate the rest. Return False if a fit fails."""
        indices = selector.keyframes[2:]
        while True:
            if not all(
                self._fit_frame(frames[index], RotatedSquare(*trajectory[index].tolist()))
                for index in indices
            ):
                return False
            if not (
                indices := selector.select_blink_peak([frames[index].eye_gap for index in selector.keyframes])
            ):
                break
        fit_indices = [
            fit_index for index in selector.keyframes for fit_index in frames[index].fit_weights or ()
        ]
        residuals = [
            motion.subtract_squares(np.array(frames[index].square), trajectory[index])
            for index in selector.keyframes
        ]
        interpolated_indices, weights = selector.get_interpolation_weights()
        squares = trajectory[interpolated_indices] + weights @ residuals
        for index, square, frame_weights in zip(
            interpolated_indices, squares.tolist(), weights.tolist(), strict=True
        ):
            frames[index].square, frames[index].fit_weights = (
                RotatedSquare(*square),
                dict(zip(fit_indices, frame_weights, strict=True)),
            )
        return True

    def _track_each_frame(self, frames: list[FrameState]) -> None:
        """Fit every frame. A lost face is detected again at the window's end, and tracked backward."""
        skipped_frames: list[FrameState] = []
        for previous, frame in pairwise(frames):
            if previous.square:
                if not (
                    frame.square or self._fit_frame(frame, previous.square.shift_centre(previous.velocity_px))
                ):
                    self._searcher.handle_track_loss(previous, previous.square)
                    self._search_frame(frame)
                elif frame.square:
                    frame.velocity_px = frame.square.get_displacement_from(previous.square)
            elif frame.square or frame is frames[-1]:
                if not frame.square:
                    self._search_frame(frame)
                self._track_backward(
                    frame, skipped_frames, fit_failed=frames[0].fit_failed and frame.fit_failed
                )
                skipped_frames = []
            else:
                skipped_frames.append(frame)

    def _track_backward(
        self, next_frame: FrameState, skipped_frames: list[FrameState], *, fit_failed: bool
    ) -> None:
        for frame in reversed(skipped_frames):
            if (
                next_frame.square
                and self._fit_frame(frame, next_frame.square.shift_centre(next_frame.velocity_px, -1))
                and frame.square
            ):
                frame.velocity_px = next_frame.velocity_px = next_frame.square.get_displacement_from(
                    frame.square
                )
            elif self._thorough:
                self._search_frame(frame, all_sizes=True)
            else:
                frame.fit_failed = fit_failed
            next_frame = frame

    def _fit_frame(self, frame: FrameState, expected: RotatedSquare) -> bool:
        """Return False if the fit fails or is far from `expected`, where it may be another person's."""
        fit = self._models.fit_face(frame.image, expected)
        if fit is None or fit.square.get_deviation_from(expected) > MAX_FIT_DEVIATION:
            return False
        self._store_fit(frame, fit)
        return True

    def _store_fit(self, frame: FrameState, fit: LandmarkFit) -> None:
        frame.square, frame.eye_gap, frame.is_fitted = fit.square, fit.eye_gap, True
        if self.shape_measurer:
            frame.fit_weights = {self.shape_measurer.add_fit(fit): 1}

    def _search_frame(self, frame: FrameState, *, all_sizes: bool = False) -> None:
        fit, frame.fit_failed = self._searcher.find_participant(frame, all_sizes=all_sizes)
        if fit:
            self._store_fit(frame, fit)

    def _verify_identity(self, frame: FrameState, elapsed_s: float) -> None:
        """Reject a track that has jumped to a face passing in front of the participant's."""
        if frame.square and not self._searcher.verify_identity(frame, frame.square, elapsed_s):
            frame.square = frame.crop_target = frame.fit_weights = None
            frame.is_fitted, frame.velocity_px = False, (0, 0)
            self._search_frame(frame)
