"""The face engine's speed beside MediaPipe's face mesh, and then its fidelity, accuracy and robustness.

python benchmarks/faces.py [speed videos stages repeat memory fidelity movement accuracy robustness]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import faces_fidelity
import faces_peers
import faces_quality
import numpy as np
from faces_quality import print_titled_table
from faces_videos import (
    CACHE_DIRECTORY,
    SEATED,
    create_720p_clips,
    create_session,
    encode_video,
    iter_frames,
    repeat_video,
)
from harness import CANDYCHEST, DATA_DIRECTORY, measure_commands

from candychest_analysis.face.inference.mesh import CROP_SCALE, INPUT_SIZE_PX
from candychest_analysis.face.inference.model_files import find_models
from candychest_analysis.face.inference.model_pool import LoadedModels
from candychest_analysis.face.inference.shape_measures import FIT_BATCH_SIZE, compute_shape_measures
from candychest_analysis.face.tracking import motion
from candychest_analysis.face.yuv_image import YuvImage
from candychest_recordings.video import open_video

CLIP_FRAMES = 120
SESSION_REPEAT_COUNT = 64
SESSION_FRAMES = 11 * 60 * 30
WARMUP_IMAGE = DATA_DIRECTORY / "faces" / "stills" / "001_happy.jpg"
OUTPUT_PATH = CACHE_DIRECTORY / "faces.csv"


def build_faces_command(source: Path, *options: str) -> list[object]:
    return [*CANDYCHEST, "faces", source, "--out", OUTPUT_PATH, "--overwrite", *options]


def measure_speed(name: str, source: Path, video: Path, run_count: int = 1) -> dict[str, object]:
    """Compare `faces` on `source` with MediaPipe on `video`, a file of the same packets."""
    frame_count = len(open_video(video))
    peer = [*faces_peers.get_peer_command("mediapipe"), video, 0]
    measure_commands([*peer, 1], build_faces_command(WARMUP_IMAGE))  # fills the caches
    runs = []
    for _ in range(run_count):
        if source != video:
            shutil.rmtree(source.with_suffix(".results"), ignore_errors=True)
        runs.append(
            [measure_commands(command)[:3] for command in (build_faces_command(source), [*peer, frame_count])]
        )
    (wall_s, cpu_s, peak_mb), (peer_wall_s, peer_cpu_s, _) = np.median(runs, axis=0)
    return {
        "input": name,
        "frames": frame_count,
        "wall time, s": f"{wall_s:.1f}",
        "MediaPipe, s": f"{peer_wall_s:.1f}",
        "ratio": f"{peer_wall_s / wall_s:.2f}",
        "ratio of CPU time": f"{peer_cpu_s / cpu_s:.2f}",
        "memory, MB": f"{peak_mb:.0f}",
    }


def benchmark_speed() -> None:
    clip = encode_video(islice(iter_frames(SEATED), CLIP_FRAMES), CACHE_DIRECTORY / "clip.mp4", 30)
    rows = [
        measure_speed("clip, 4 s", clip, clip, run_count=5),
        measure_speed("session, 11 min", *create_session(SESSION_REPEAT_COUNT)),
    ]
    print_titled_table("Speed at 720p", rows)


def benchmark_other_videos() -> None:
    videos = {
        name: repeat_video(clip, round(SESSION_FRAMES / len(open_video(clip))))
        for name, clip in create_720p_clips().items()
    }
    print_titled_table(
        "Speed on other videos", [measure_speed(name, path, path) for name, path in videos.items()]
    )


def benchmark_memory() -> None:
    """Measure peak memory on tiny blank videos: a row's size does not depend on the frame."""
    minute = encode_video([np.zeros((16, 16, 3), np.uint8)] * 1800, CACHE_DIRECTORY / "blank.mp4", 30)
    rows = []
    for hours in (1, 10):
        duration_s, _, peak_mb = measure_commands(build_faces_command(repeat_video(minute, 60 * hours)))[:3]
        rows.append({"hours at 30 fps": hours, "seconds": f"{duration_s:.0f}", "MB": f"{peak_mb:.0f}"})
    print_titled_table("Memory, with any worker processes", rows)


def benchmark_stages() -> None:
    def measure_ms(work: Callable[[], object], item_count: int = 1) -> str:
        return f"{np.median([_measure_duration_s(work) for _ in range(15)]) / item_count * 1e3:.2f}"

    models, video = LoadedModels(find_models()), open_video(create_720p_clips()["seated"])
    frame = next(video.frames())
    image = YuvImage.from_frame(frame)
    (fit,) = models.fit_faces(image, models.detector.detect_faces(image, 0.08))
    crops = np.array([image.crop_gray(fit.square, 48)] * 64)
    patch_tracker = motion.LucasKanadeTracker(image, fit.square, (0, 0))
    rows = [
        ("decode", "every frame", measure_ms(lambda: sum(1 for _ in islice(video.frames(), 100)), 100)),
        (
            "follow the motion",
            "every frame",
            measure_ms(lambda: patch_tracker.track_frame(YuvImage.from_frame(frame))),
        ),
        (
            "crop for the expression net",
            "10 Hz and fitted frames",
            measure_ms(partial(image.crop_gray, fit.square, 48)),
        ),
        (
            "expression net",
            "10 Hz and fitted frames",
            measure_ms(partial(models.expression.predict_emotions, crops), 64),
        ),
        (
            "crop for the mesh",
            "fitted frames",
            measure_ms(partial(image.crop_rgb, fit.square.scale_side(CROP_SCALE), INPUT_SIZE_PX)),
        ),
        ("mesh, with that crop", "fitted frames", measure_ms(partial(models.fit_face, image, fit.square))),
        (
            "blendshapes and pose",
            "fitted frames",
            measure_ms(
                lambda: compute_shape_measures(
                    models.mesh.compute_landmarks_px([fit] * FIT_BATCH_SIZE), models.mesh
                ),
                FIT_BATCH_SIZE,
            ),
        ),
        ("find faces", "searches", measure_ms(partial(models.detector.detect_faces, image, 0.08))),
    ]
    print_titled_table(
        "Stages, on one core", [dict(zip(("stage", "runs on", "ms"), row, strict=True)) for row in rows]
    )


def benchmark_repeatability() -> None:
    """Compare ten runs on one to four workers, half of them beside a busy process."""
    video, digests = repeat_video(create_720p_clips()["seated"], 2), []
    for run in range(10):
        with subprocess.Popen([sys.executable, "-c", "while True: pass" if run % 2 else "pass"]) as load:
            try:
                measure_commands(build_faces_command(video, "--workers", str(1 + run // 2 % 4)))
            finally:
                load.kill()
        digests.append(hashlib.sha256(OUTPUT_PATH.read_bytes()).digest())
    print_titled_table("Repeatability", [{"runs": len(digests), "different files": len(set(digests))}])


def _measure_duration_s(work: Callable[[], object]) -> float:
    started_s = time.perf_counter()
    work()
    return time.perf_counter() - started_s


def main() -> None:
    os.environ.setdefault("CANDYCHEST_MODELS", str(DATA_DIRECTORY / "models"))
    sections = {
        "speed": benchmark_speed,
        "videos": benchmark_other_videos,
        "stages": benchmark_stages,
        "memory": benchmark_memory,
        "repeat": benchmark_repeatability,
        "fidelity": faces_fidelity.benchmark_fidelity,
        "movement": faces_fidelity.benchmark_movement,
        "accuracy": faces_quality.benchmark_accuracy,
        "robustness": faces_quality.benchmark_robustness,
    }
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
