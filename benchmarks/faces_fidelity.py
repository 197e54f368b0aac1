"""Agreement of the default face analysis with `thorough`, and of the movement features across recordings."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from faces_quality import print_titled_table
from faces_videos import (
    CACHE_DIRECTORY,
    CLIPS_DIRECTORY,
    add_noise,
    create_720p_clips,
    create_session,
    encode_video,
    iter_frames,
)
from harness import DATA_DIRECTORY
from scipy.interpolate import CubicSpline

from candychest.simulation.portrait import FaceState, render_face
from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS, LANDMARK_DISTANCES, OK, POSE
from candychest_analysis.face.engine import infer_video, score_video
from candychest_analysis.face.inference.mesh import OUTER_EYE_CORNERS
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.inference.model_pool import LoadedModels
from candychest_analysis.face.raw_outputs import select_columns
from candychest_analysis.face.settings import FaceSettings
from candychest_analysis.face.signals import find_true_runs
from candychest_analysis.face.yuv_image import YuvImage, read_rgb_image
from candychest_analysis.features.expression import measure_face
from candychest_analysis.timeline import SessionTimeline
from candychest_recordings.video import open_video

MIN_CORRELATION, MAX_SCORE_DIFFERENCE = 0.98, 0.005
MOVEMENT_FEATURES = (
    "head_speed_deg_s",
    "head_acceleration_deg_s2",
    "head_entropy",
    "eyebrow_entropy",
    "mouth_entropy",
    "blinks_per_min",
)
CLIP_FRAMES = 600
WEBCAM_CLIP = DATA_DIRECTORY / "webcam" / "video" / "webcam_12_targets.mp4"


@cache
def compute_table(path: Path, *, thorough: bool = False) -> pd.DataFrame:
    video, settings = open_video(path), FaceSettings(thorough=thorough)
    raw_outputs = infer_video(video, settings, find_models(), workers=None)
    table = score_video(raw_outputs, video, "", settings, None)
    return table.assign(is_fitted=select_columns(raw_outputs, ["fitted"])[:, 0])


def compare_with_thorough(name: str, path: Path) -> dict[str, object]:
    fast, reference = compute_table(path), compute_table(path, thorough=True)
    scores = [*EMOTIONS, *ACTION_UNITS]
    correlations = fast[[*scores, *POSE, *LANDMARK_DISTANCES]].corrwith(reference)
    differences = (fast[scores] - reference[scores]).abs().mean()
    is_unfaithful = (correlations[scores] < MIN_CORRELATION) & (differences > MAX_SCORE_DIFFERENCE)
    blinks = [fast.blink[start:stop].any() for start, stop in find_true_runs(reference.blink.to_numpy() == 1)]
    return {
        "video": name,
        "frames fitted": f"{fast.is_fitted[fast.status == OK].mean():.0%}",
        "blinks kept": f"{sum(blinks)} of {len(blinks)}",
        "unfaithful scores": ", ".join(
            f"{score} ({correlations[score]:.3f}, {differences[score]:.3f})"
            for score in differences.index[is_unfaithful]
        )
        or "none",
        "lowest r of the pose": f"{correlations[list(POSE)].min():.3f}",
        "largest mean difference": f"{(fast[list(POSE)] - reference[list(POSE)]).abs().mean().max():.2f}°",
    }


def benchmark_fidelity() -> None:
    videos = create_720p_clips() | {"session": create_session(1)[1], "webcam": WEBCAM_CLIP}
    videos |= {name: CLIPS_DIRECTORY / f"{name}.mp4" for name in ("dim_disgust", "dim_contempt")}
    print_titled_table("Against `thorough`", [compare_with_thorough(*item) for item in videos.items()])


def iter_planted_frames(still_name: str, amplitude: float) -> Iterator[np.ndarray]:
    """Yield a photo whose head roll, eyebrows and mouth follow three irregular signals times `amplitude`."""
    rgb = read_rgb_image(DATA_DIRECTORY / "faces" / "stills" / f"{still_name}.jpg")
    image, models = YuvImage.from_rgb(rgb), LoadedModels(find_models())
    fits = models.fit_faces(image, models.detector.detect_faces(image, 0.2))
    points_px = models.mesh.compute_landmarks_px(fits)[0, :, :2]
    unit_px = np.linalg.norm(np.diff(points_px[list(OUTER_EYE_CORNERS)], axis=0))
    grid_px = np.dstack(np.indices(rgb.shape[:2])[::-1]).astype(np.float32)

    def compute_displacement(landmark_index: int, sigmas: tuple[float, float], shift: tuple[float, float]):
        distances = (grid_px - points_px[landmark_index]) / unit_px / sigmas
        return (np.exp(-np.square(distances).sum(axis=2, keepdims=True) / 2) * shift * unit_px).astype("f4")

    brows = sum(compute_displacement(index, (0.22, 0.1), (0, -0.025)) for index in (66, 296))
    mouth = sum(
        compute_displacement(index, (0.2, 0.2), (side * 0.03, -0.03)) for index, side in ((61, -1), (291, 1))
    )
    knots_s = np.arange(0, CLIP_FRAMES / 30 + 1, 0.7)
    knots = amplitude * np.random.default_rng(0).uniform(-1, 1, (len(knots_s), 3))
    for roll, brow, smile in CubicSpline(knots_s, knots)(np.arange(CLIP_FRAMES) / 30).tolist():
        warped = cv2.remap(rgb, grid_px - brow * brows - smile * mouth, None, cv2.INTER_LINEAR)
        matrix = cv2.getRotationMatrix2D(points_px[152].tolist(), 4 * roll, 1)
        yield cv2.warpAffine(warped, matrix, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)[:448, :448]


def iter_portrait_frames() -> Iterator[np.ndarray]:
    for time_s in (np.arange(CLIP_FRAMES) / 30).tolist():
        smile = max(0, np.sin(1.3 * time_s) * np.sin(0.4 * time_s))
        turn = 0.5 * np.sin(0.9 * time_s) * np.cos(0.3 * time_s)
        yield render_face(FaceState(smile, time_s % 4 > 3.85, turn, 1.5 * time_s), (400, 400))


def create_variants(name: str, frames: Iterable[np.ndarray]) -> list[Path]:
    """Encode `frames` at 30 Hz, and then with a lower rate, a smaller face and sensor noise."""
    paths = [CACHE_DIRECTORY / f"movement_{name}_{index}.mp4" for index in range(4)]
    if not paths[-1].exists():
        cv2.setRNGSeed(0)
        images = list(frames)
        halved = (cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for image in images)
        variants = [(images, 30), (images[::2], 15), (halved, 30), (map(add_noise, images), 30)]
        for path, (variant, rate_hz) in zip(paths, variants, strict=True):
            encode_video(variant, path, rate_hz)
    return paths


def compute_movement_features(faces: pd.DataFrame) -> pd.Series:
    measurements = measure_face(faces, SessionTimeline([], [], faces.time_s.max()), pd.DataFrame())
    return pd.Series({name: measurements[name].value for name in MOVEMENT_FEATURES})


def benchmark_movement() -> None:
    webcam_frames = islice(open_video(WEBCAM_CLIP).frames(), CLIP_FRAMES)
    sources = {
        "crying": iter_frames("sad_then_happy"),
        "webcam": (frame.to_ndarray(format="rgb24") for frame in webcam_frames),
        "portrait": iter_portrait_frames(),
    } | {f"planted{amplitude}": iter_planted_frames("004_neutral", amplitude) for amplitude in (0, 1, 2)}
    rows = []
    for name, frames in sources.items():
        paths = create_variants(name, frames)
        expected = compute_movement_features(compute_table(paths[0], thorough=True))
        rows.append({"video": name, "run": "thorough", **expected.map("{:.3g}".format)})
        for variant, path in zip(("default", "15 Hz", "half size", "noise"), paths, strict=True):
            changes = (compute_movement_features(compute_table(path)) - expected) / expected.clip(lower=1e-9)
            rows.append({"video": "", "run": variant, **changes.map("{:+.0%}".format)})
    print_titled_table("Movement features: `thorough`, and the default run's difference from it", rows)
