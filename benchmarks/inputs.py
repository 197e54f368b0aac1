"""The generated inputs of commands.py. Each writer fills a directory with an input of a given size."""

import json
import math
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import pandas as pd
import recognition
import risk
import study
from faces_videos import SEATED, SIZE_PX, add_noise, iter_frames
from harness import CANDYCHEST, DATA_DIRECTORY, measure_commands

import candychest
from candychest.simulation.session import simulate_session
from candychest_analysis.face.columns import EMOTIONS
from candychest_analysis.training import ferplus
from candychest_common.markers import Marker
from candychest_recordings import layout
from candychest_recordings.annotations import Annotation, save_annotation
from candychest_recordings.header import Consent, Participant
from candychest_recordings.session import Session
from candychest_recordings.video_encoder import VideoEncoder
from candychest_recordings.writer import SessionWriter, VideoPacket

RATE_HZ = 30
FULL_GAME_MINUTES = 15
PARTICIPANT = Participant("P", 54)


class BenchmarkInput(NamedTuple):
    make: Callable[[Path, int], object]
    unit: str = ""
    sizes: tuple[int, ...] = (1,)  # small (omitted if typical is small), typical, and 10 × typical
    reduction_factor: int = 1  # the ratio of a lab's real input size to the typical size here
    base: BenchmarkInput | None = None  # its files are copied into the directory before `make` runs

    def derive(self, make: Callable[[Path, int], object], unit: str | None = None) -> BenchmarkInput:
        return self._replace(make=make, unit=unit or self.unit, base=self)

    def get_directory(self, size: int, cache_directory: Path) -> Path:
        """Return the directory that holds the input of `size`, generating it on first use."""
        directory = cache_directory / f"{self.make.__name__}_{size}_{self.unit}".replace(" ", "_")
        if not (directory / ".made").exists():
            shutil.rmtree(directory, ignore_errors=True)
            if self.base:
                copy_as_hard_links(self.base.get_directory(size, cache_directory), directory)
            directory.mkdir(parents=True, exist_ok=True)
            self.make(directory, size)
            (directory / ".made").touch()
        return directory


def copy_as_hard_links(source: Path, target: Path) -> None:
    """Copy a directory tree as hard links, which is safe since no command modifies a file in place."""
    shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns(".made"))


def write_lab_config(directory: Path, _: int) -> None:
    (directory / "lab.yaml").write_text("camera: none\n", encoding="utf-8")


def write_script(directory: Path, scenes: list[dict[str, object]]) -> str:
    (directory / "script.yaml").write_text(json.dumps({"scenes": scenes}), encoding="utf-8")
    return str(directory / "script.yaml")


def write_preferences_script(directory: Path, length_s: int) -> str:
    """Write a script of preferences scenes that lasts `length_s`, and return its path."""
    write_lab_config(directory, length_s)
    scene_count = math.ceil(length_s / 300)
    return write_script(
        directory, [{"type": "preferences", "duration_s": length_s / scene_count}] * scene_count
    )


def write_session(directory: Path, minutes: int) -> None:
    """Write a session of `minutes`. The shipped games last about 4 and 15; longer ones repeat the second."""
    if minutes <= FULL_GAME_MINUTES:
        script = "full" if minutes == FULL_GAME_MINUTES else "demo"
        simulate_session(directory / "P.h5", script=script, seed=minutes, participant=PARTICIPANT)
        return
    with open_full_game(directory) as game, SessionWriter(directory / "P.h5", game.header) as writer:
        add_games(writer, game, game.duration_s * minutes / FULL_GAME_MINUTES)


def open_full_game(directory: Path) -> Session:
    return candychest.open_session(SESSION.get_directory(FULL_GAME_MINUTES, directory.parent) / "P.h5")


def add_games(writer: SessionWriter, game: Session, length_s: float) -> None:
    """Append `game` repeatedly up to `length_s`, with unique trial numbers so that none is a duplicate."""
    (part,) = game.parts
    writer.add_assets(game.assets)
    writer.append_rows(layout.DRAW_NAMES, part.read(layout.DRAW_NAMES))
    for repetition, start_s in enumerate(np.arange(0, length_s, game.duration_s + 1 / 60).tolist()):
        for name in (layout.DRAW_FRAMES, layout.get_samples_key("gaze"), layout.get_samples_key("mouse")):
            rows = part.read(name)
            rows["time_s"] += start_s
            counter, counted_array = (
                ("first_change", layout.DRAW_CHANGES) if "draw" in name else ("sequence", name)
            )
            rows[counter] += writer.get_row_count(counted_array)
            writer.append_rows(name, rows[rows["time_s"] < length_s])
        writer.append_rows(layout.DRAW_CHANGES, part.read(layout.DRAW_CHANGES))
        markers = []
        for time_s, kind, fields in game.marker_list:
            trial_field = {"trial": fields["trial"] + 100 * repetition} if fields.get("trial") else {}
            markers.append(Marker(time_s + start_s, kind, fields | trial_field))
        writer.add_markers([marker for marker in markers if marker.time_s < length_s])


def analyse_session(directory: Path, _: int) -> None:
    measure_commands([*CANDYCHEST, "analyse", "P.h5"], directory=directory)


def code_session(directory: Path, minutes: int) -> None:
    for start_s in range(0, 55 * minutes, 10):  # a game is a little shorter than `minutes`
        for coder, delay_s in (("AB", 0), ("CD", 0.5)):
            annotation = Annotation(start_s + delay_s, start_s + 2, "smile", tier="face", coder=coder)
            save_annotation(directory / "P.h5", annotation)
    candychest.elan_export(directory / "P.h5", out=directory / "P.eaf")


def export_session(directory: Path, _: int) -> None:
    candychest.export(directory / "P.h5", format="xdf", out=directory)
    with candychest.open_session(directory / "P.h5") as session:
        session.gaze[["time_s", "x_px", "y_px"]].round(4).to_csv(directory / "gaze.csv", index=False)


def copy_gaze_table(directory: Path, file_count: int) -> None:
    (directory / "files").mkdir()
    table_path = EXPORTED.get_directory(FULL_GAME_MINUTES, directory.parent) / "gaze.csv"
    for index in range(file_count):
        shutil.copy(table_path, directory / "files" / f"P{index}.csv")


def copy_session(source: Session, path: Path, participant: Participant = PARTICIPANT) -> SessionWriter:
    """Return an open writer that holds all the data of `source`."""
    (part,) = source.parts
    consent = Consent(video=True, sharing=True)
    header = replace(source.header, participant=participant, session_id=path.stem, consent=consent)
    writer = SessionWriter(path, header)
    for name in part.arrays.keys() - {layout.HEADER, layout.BACKUP_HEADER, layout.SUMMARY, layout.ENDING}:
        writer.append_rows(name, part.read(name))
    return writer


@cache
def encode_face_video() -> list[VideoPacket]:
    """Encode 10 s of a real face at 720p with sensor noise, as the camera process would."""
    encoder = VideoEncoder(*SIZE_PX, RATE_HZ)
    frames = (av.VideoFrame.from_ndarray(add_noise(frame), "rgb24") for frame in iter_frames(SEATED))
    return [encoder.encode(0, frame) for frame in islice(frames, 10 * RATE_HZ)]


def add_looped_video(writer: SessionWriter, loop_packets: list[VideoPacket], length_s: float) -> None:
    frame_count = int(length_s * RATE_HZ)
    for first_frame in range(0, frame_count, len(loop_packets)):
        packets = [
            packet._replace(time_s=(first_frame + offset) / RATE_HZ)
            for offset, packet in enumerate(loop_packets[: frame_count - first_frame])
        ]
        writer.add_video(packets)
        writer.add_samples("video", [(packet.time_s,) for packet in packets])


def write_crashed_session(directory: Path, _: int) -> None:
    """Add video to the whole session, and leave it as a journal, as a crash would."""
    with candychest.open_session((directory / "P.h5").rename(directory / "game.h5")) as game:
        writer = copy_session(game, directory / "P.h5")
        add_looped_video(writer, encode_face_video(), game.duration_s)
        writer.abort()
    (directory / "game.h5").unlink()


def recover_session(directory: Path, _: int) -> None:
    candychest.recover(directory)


def write_clip(directory: Path, length_s: int) -> None:
    """Write the preferences scene with video, as a session and as an MP4 file."""
    simulate_session(
        directory / "P.h5",
        script=write_preferences_script(directory, length_s),
        seed=length_s,
        participant=PARTICIPANT,
    )
    write_crashed_session(directory, length_s)
    recover_session(directory, length_s)
    candychest.export(directory / "P.h5", format="video", out=directory)
    next(directory.rglob("*.mp4")).rename(directory / "face.mp4")


def write_gaze_targets(directory: Path, length_s: int) -> None:
    """Write nine calibration targets. The clip's face does not follow them, so this is for timing only."""
    rows = [
        f"calibration,{index % 3 / 2},{index // 3 / 2},{index * length_s / 10},{(index + 1) * length_s / 10}"
        for index in range(9)
    ]
    (directory / "targets.csv").write_text("\n".join(["kind,x,y,start_s,end_s", *rows]), "utf-8")


def write_cohort(directory: Path, participant_count: int) -> None:
    with open_full_game(directory) as game:
        for index in range(participant_count):
            copy_session(
                game, directory / "sessions" / f"P{index}.h5", replace(PARTICIPANT, id=f"P{index}")
            ).finish()


def write_features(directory: Path, participant_count: int) -> None:
    values, is_positive = risk.simulate_features(
        np.random.default_rng(participant_count), participant_count, shifted=24, shift_sd=0.8
    )
    table = pd.DataFrame(values).add_prefix("value_").assign(group=np.where(is_positive, "case", "control"))
    table.rename("P{}".format).to_csv(directory / "features.csv", index_label="participant")


def drop_group_column(directory: Path, _: int) -> None:
    pd.read_csv(directory / "features.csv").drop(columns="group").to_csv(
        directory / "typical.csv", index=False
    )


def fit_model(directory: Path, _: int) -> None:
    """Fit a risk model on 60 other participants."""
    (directory / "others").mkdir()
    write_features(directory / "others", 60)
    candychest.risk_fit(
        directory / "others/features.csv", label="group", positive="case", out=directory / "m.json"
    )


def write_emotion_means(directory: Path, participant_count: int) -> None:
    study.generate_emotion_means(
        np.random.default_rng(participant_count), (participant_count // 2,) * 2
    ).to_csv(directory / "means.csv")


def write_face_tables(directory: Path, participant_count: int) -> None:
    study.write_study(directory, participant_count, frame_count=2 * 60 * RATE_HZ)


def write_responses(directory: Path, participant_count: int) -> None:
    bank = recognition.generate_bank(participant_count, 0.5)
    (directory / "bank.json").write_text(bank.model_dump_json(), encoding="utf-8")
    recognition.write_responses(bank, participant_count, directory / "answers.csv")


def write_trials(directory: Path, participant_count: int) -> None:
    risk.simulate_item_trials(np.random.default_rng(participant_count), participant_count).to_csv(
        directory / "trials.csv", index=False
    )


def write_face_crops(directory: Path, image_count: int) -> None:
    faces = ferplus.read_split(DATA_DIRECTORY / "ferplus", "PublicTest").select_with_majority()
    for index in np.random.default_rng(image_count).permutation(len(faces))[:image_count]:
        label_directory = directory / "pictures" / EMOTIONS[faces.majority_labels[index]]
        label_directory.mkdir(parents=True, exist_ok=True)
        cv2.imencode(".png", faces.images[index])[1].tofile(label_directory / f"{index}.png")


LAB = BenchmarkInput(write_lab_config)
ITEMS = BenchmarkInput(write_lab_config, "items", (2, 12, 120))
SCRIPT = BenchmarkInput(write_preferences_script, "s of play", (6, 60, 600), reduction_factor=15)
SESSION = BenchmarkInput(write_session, "min", (4, FULL_GAME_MINUTES, 10 * FULL_GAME_MINUTES))
ANALYSED = SESSION.derive(analyse_session)
CODED = SESSION.derive(code_session)
EXPORTED = SESSION.derive(export_session)
GAZE_TABLES = BenchmarkInput(copy_gaze_table, "files", (4, 40), reduction_factor=10)
CRASHED = SESSION.derive(write_crashed_session, "min with video")
SESSION_WITH_VIDEO = CRASHED.derive(recover_session)
# The largest is as long as the standard game; --full makes it ten games.
CLIP = BenchmarkInput(write_clip, "s of video", (6, 66, 660), reduction_factor=10)
CLIP_WITH_TARGETS = CLIP.derive(write_gaze_targets)
ANALYSED_CLIP = CLIP.derive(analyse_session)
COHORT = BenchmarkInput(write_cohort, "sessions", (4, 40), reduction_factor=10)
FEATURES = BenchmarkInput(write_features, "children", (30, 60, 600))
MODEL = FEATURES.derive(fit_model)
TYPICAL_FEATURES = FEATURES.derive(drop_group_column)
MEANS = BenchmarkInput(write_emotion_means, "children", (10, 60, 600))
FACE_TABLES = BenchmarkInput(write_face_tables, "face tables of 2 min", (6, 60), reduction_factor=10)
RESPONSES = BenchmarkInput(write_responses, "people", (100, 400, 4000))
SIMULATED_PEOPLE = BenchmarkInput(write_responses, "people", (100, 1000), reduction_factor=5)
TRIALS = BenchmarkInput(write_trials, "people", (40, 400), reduction_factor=10)
CROPS = BenchmarkInput(write_face_crops, "pictures", (150, 1500))
