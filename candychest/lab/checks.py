"""Checks of a lab's devices and files. Each returns a `CheckResult`, or raises an error with the remedy."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from candychest.lab.settings import LabSettings, format_screen
from candychest.lab.webcam_gaze_needs import WEBCAM_GAZE_ADVICE, find_model_warning
from candychest_capture.camera.devices import list_cameras
from candychest_capture.camera.settings import MIN_CAMERA_RATE_HZ
from candychest_capture.camera.webcam import Webcam
from candychest_capture.disk import REQUIRED_SESSION_SPACE_MB, get_free_space_mb, validate_storage_group
from candychest_capture.encryption import StreamContext
from candychest_capture.inlets import EncryptedInlet, ExternalInlet
from candychest_capture.microphone.inputs import FileMicrophone, open_microphone
from candychest_capture.microphone.levels import compute_levels_dbfs
from candychest_capture.microphone.timestamps import CapturedBlock
from candychest_capture.outlet import Outlet
from candychest_common.errors import CandyChestError, InputError
from candychest_common.files import create_directory
from candychest_common.lsl import load_lsl
from candychest_common.samples import GazeSample
from candychest_recordings import layout
from candychest_recordings.header import Header, Participant
from candychest_recordings.writer import SessionWriter
from candychest_scenes.story.scripts import find_language_errors, load_script
from candychest_tracker_drivers.registry import open_tracker

SAMPLING_DURATION_S = 2.0
SAMPLE_TIMEOUT_S = 5.0
MIN_PEAK_DBFS = -50.0
CLIPPING_PEAK_DBFS = -0.1
MIN_DISK_MB_PER_S = 2.0


class CheckResult(NamedTuple):
    detail: str
    warning: bool = False


def iter_checks(
    lab: LabSettings, script: str, output_directory: Path, bank_directory: Path | None = None
) -> Iterator[tuple[str, Callable[[], CheckResult]]]:
    yield "script", lambda: check_script(lab, script)
    if bank_directory:
        yield "bank", lambda: check_bank(lab, bank_directory)
    yield "screen", lambda: check_screen(lab)
    yield "sound", check_sound
    yield "lsl", lambda: check_lsl(lab)
    yield "camera", lambda: check_camera(lab)
    if lab.microphone.is_enabled:
        yield "microphone", lambda: check_microphone(lab)
    yield "tracker", lambda: check_tracker(lab)
    if lab.tracker_name != "none" and lab.camera.device is not None:
        yield "webcam gaze", lambda: check_webcam_gaze(lab)
    yield "disk", lambda: check_disk(lab, output_directory)
    yield "models", check_models


def check_script(lab: LabSettings, script: str) -> CheckResult:
    if errors := find_language_errors(script, lab.language):
        raise InputError(" ".join(errors))
    loaded_script = load_script(script, lab.language)
    stimuli_detail = ""
    if loaded_script.stimuli:
        loaded_script.stimuli.build_assets()
        stimuli_detail = f" Stimulus files that decode: {len(loaded_script.stimuli.digests)}."
    return CheckResult(
        f"'{loaded_script.name}' has all of its {len(loaded_script.lines)} recordings in "
        f"'{loaded_script.language_name}'.{stimuli_detail}"
    )


def check_bank(lab: LabSettings, bank_directory: Path) -> CheckResult:
    """Decode the items of every form, and then build the default test for children."""
    from candychest.lab.recognition import RecognitionExperiment
    from candychest.lab.stimuli import load_stimuli
    from candychest_analysis.irt.bank import load_bank
    from candychest_scenes.recognition.settings import RecognitionSettings

    items = load_bank(bank_directory).items
    load_stimuli(items, retain_assets=False)
    experiment = RecognitionExperiment(RecognitionSettings(bank=bank_directory.resolve()), lab.language, None)
    experiment.collect_assets()
    return CheckResult(
        " ".join([f"All {len(items)} items can be shown.", *experiment.notices]),
        warning=bool(experiment.notices),
    )


def check_screen(lab: LabSettings) -> CheckResult:
    from candychest_game.window import get_display_sizes_px

    sizes_px, settings = get_display_sizes_px(), lab.screen
    if settings.display >= len(sizes_px):
        raise InputError(
            f"Display {settings.display} does not exist; set 'screen: display' below {len(sizes_px)}."
        )
    screen = settings.to_screen(settings.window_px or sizes_px[settings.display])
    detail = f"{format_screen(screen)}."
    if "width_mm" not in settings.model_fields_set:
        return CheckResult(
            f"{detail} That width is the default: measure it, and set 'screen: width_mm'.", warning=True
        )
    return CheckResult(detail)


def check_sound() -> CheckResult:
    from candychest_game.sound_player import SoundPlayer

    SoundPlayer({}).close()
    return CheckResult("The audio device opens. Use the console's test sound to confirm that it is audible.")


def check_lsl(lab: LabSettings) -> CheckResult:
    """Send a sample end to end, from an outlet to a session file, and resolve the external streams."""
    context = StreamContext(peers=lab.lsl.peers)
    outlet, inlet = Outlet("mouse", context), EncryptedInlet("mouse", context)
    outlet.push_sample((0.0, 0, 0, 0))
    outlet.flush(force=True)
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        SessionWriter(Path(temporary_directory, "check.h5"), Header(Participant("check"))) as writer,
    ):
        deadline_s = time.monotonic() + SAMPLE_TIMEOUT_S
        while not inlet.received_count and time.monotonic() < deadline_s:
            time.sleep(0.01)
            inlet.record_samples(writer)
    if not inlet.received_count:
        raise CandyChestError(
            "A sample sent through LSL did not arrive; allow Python to connect to 127.0.0.1 in the firewall."
        )
    external_streams = [ExternalInlet(name, context).metadata for name in lab.lsl.record]
    detail = "".join(
        f" '{stream['name']}' has {len(stream['channels'])} channels at {stream['rate_hz']:g} Hz."
        for stream in external_streams
    )
    return CheckResult(f"Encrypted samples reach the recorder.{detail}")


def check_camera(lab: LabSettings) -> CheckResult:
    from candychest_analysis.face.inference.model_files import find_models
    from candychest_analysis.face.single_image import preview_face

    if lab.camera.device is None:
        return CheckResult("No camera is configured, so no face is recorded.")
    clock = load_lsl(lab.lsl.peers).local_clock
    webcam, times_s, image = Webcam(lab.camera, clock), [], None
    end_s = clock() + SAMPLING_DURATION_S
    while clock() < end_s:
        if timed_frame := webcam.read(timeout_s=0.1):
            times_s.append(timed_frame[0])
            image = timed_frame[1]
    webcam.close()
    if image is None or len(times_s) < 4:
        raise InputError("The camera opens but delivers no frames; close other programs that use it.")
    rate_hz = 1 / np.diff(times_s[len(times_s) // 3 :]).mean()
    detail = f"{webcam.width_px}×{webcam.height_px} at {rate_hz:.0f} frames a second"
    if rate_hz < MIN_CAMERA_RATE_HZ:
        raise InputError(
            f"The camera delivers only {detail}; add light, use another USB port, "
            "or lower 'camera: width_px'."
        )
    face_preview = preview_face(np.ascontiguousarray(image[..., ::-1]), find_models(download=False))
    warning_conditions = {
        "No face was detected; sit in front of the camera to test it.": face_preview.face is None,
        f"The image is too {face_preview.lighting}; light the face evenly from the front.": (
            face_preview.lighting != "good"
        ),
        "Its delay is unknown; `measure_delay=True` measures it.": not lab.camera.delay_s,
    }
    if lab.camera.delay_s:
        detail += f", with a delay of {lab.camera.delay_s * 1000:.0f} ms"
    if isinstance(lab.camera.device, int) and (cameras := list_cameras()):
        names = ", ".join(f"{camera.opencv_index} is '{camera.name}'" for camera in cameras)
        detail += f". Indices can change, so set 'camera: device' to a name: {names}"
    return CheckResult(
        " ".join([f"{detail}.", *compress(warning_conditions, warning_conditions.values())]),
        warning=any(warning_conditions.values()),
    )


def check_microphone(lab: LabSettings) -> CheckResult:
    """Measure the level for `SAMPLING_DURATION_S`. The samples are not stored."""
    clock = load_lsl(lab.lsl.peers).local_clock
    blocks: list[CapturedBlock] = []
    with closing(open_microphone(lab.microphone, clock)) as microphone:
        start_s = clock()
        if isinstance(microphone, FileMicrophone):
            microphone.restart(start_s)
        while clock() < start_s + SAMPLING_DURATION_S or not blocks:
            if not (block := microphone.read(SAMPLING_DURATION_S / 2)):
                raise InputError(
                    f"The microphone '{microphone.name}' stopped delivering samples; check its cable."
                )
            blocks.append(block)
    samples = np.concatenate([block.samples for block in blocks])
    if not samples.any():
        raise InputError(
            f"The microphone '{microphone.name}' delivers only zeros; unmute it, allow it in the system's "
            "privacy settings, and speak during the check."
        )
    _, peak_dbfs = compute_levels_dbfs(samples)
    warning_conditions = {
        "That is very quiet; speak during the check, or raise the input volume.": peak_dbfs < MIN_PEAK_DBFS,
        "It clips; lower the input volume.": peak_dbfs > CLIPPING_PEAK_DBFS,
        "Samples were lost; close other programs.": any(block.follows_loss for block in blocks),
        "It is a file, so sessions with audio count as simulated.": lab.microphone.file is not None,
    }
    detail = f"'{microphone.name}' at {microphone.rate_hz} Hz, with a peak of {peak_dbfs:.0f} dBFS."
    return CheckResult(
        " ".join([detail, *compress(warning_conditions, warning_conditions.values())]),
        warning=any(warning_conditions.values()),
    )


def check_tracker(lab: LabSettings) -> CheckResult:
    if lab.tracker_name == "webcam":
        return CheckResult("The webcam is the gaze source. 'tracker: none' turns its calibration off.")
    if not lab.has_tracker:
        return CheckResult("No tracker is configured, so no gaze is recorded.")
    clock = load_lsl(lab.lsl.peers).local_clock
    tracker = open_tracker(lab.tracker, screen=lab.screen.to_screen(), clock=clock)
    samples: list[GazeSample] = []
    end_s = clock() + SAMPLE_TIMEOUT_S
    while clock() < end_s and not (
        samples and samples[-1].time_s - samples[0].time_s > SAMPLING_DURATION_S / 2
    ):
        samples += tracker.read(0.05)
    error_message, rate_hz = tracker.error_message, tracker.rate_hz
    tracker.close()
    if error_message or not samples:
        raise InputError(
            error_message or "The eye tracker sends no samples; check its cable and its software."
        )
    valid_fraction = float(np.mean([not np.isnan(sample.x_px) for sample in samples]))
    detail = f"{lab.tracker.driver} sends {rate_hz:.0f} samples a second, {valid_fraction:.0%} of them valid."
    return (
        CheckResult(detail)
        if valid_fraction > 0.5
        else CheckResult(f"{detail} Sit in front of it to test it.", warning=True)
    )


def check_webcam_gaze(lab: LabSettings) -> CheckResult:
    """With an eye tracker, webcam gaze serves only to measure the agreement of the two."""
    from candychest_analysis.webcam_gaze.gaze_net import GAZE_NET_FILES

    model_warning = find_model_warning(download=True)
    net_names = " and ".join(file.name for file in GAZE_NET_FILES)
    sentences = [WEBCAM_GAZE_ADVICE, model_warning or f"Intel's gaze net is intact: {net_names}."]
    if is_distance_unset := "distance_mm" not in lab.screen.model_fields_set and not lab.has_tracker:
        sentences.append(
            f"Its accuracy in degrees assumes a distance of {lab.screen.distance_mm:g} mm: measure it, "
            "and set 'screen: distance_mm'."
        )
    return CheckResult(" ".join(sentences), warning=bool(model_warning) or is_distance_unset)


def check_disk(lab: LabSettings, output_directory: Path) -> CheckResult:
    validate_storage_group(lab.storage.group, create_directory(output_directory))
    available_mb = get_free_space_mb(output_directory) - lab.storage.keep_free_mb
    if available_mb < REQUIRED_SESSION_SPACE_MB:
        raise InputError(
            f"{output_directory} has {max(0, available_mb):.0f} MB of free space; "
            f"free up disk space, since a session needs {REQUIRED_SESSION_SPACE_MB} MB."
        )
    probe_size_mb, start_s = 4, time.perf_counter()
    with (
        tempfile.TemporaryDirectory(dir=output_directory, prefix=".") as temporary_directory,
        SessionWriter(Path(temporary_directory, "check.h5"), Header(Participant("check"))) as writer,
    ):
        writer.append_rows(layout.VIDEO_PACKETS, np.zeros(probe_size_mb * 1_000_000, layout.BYTE_DTYPE))
    is_slow = 2 * probe_size_mb / (time.perf_counter() - start_s) < MIN_DISK_MB_PER_S
    detail = (
        f"{output_directory} has {available_mb / 1000:.0f} GB of free space, "
        "and a test session was written and verified there."
    )
    return CheckResult(f"{detail} It is slow: a local disk is safer." if is_slow else detail, warning=is_slow)


def check_models() -> CheckResult:
    from candychest_analysis.face.inference import model_files

    states = model_files.check_models()
    if damaged := [state["detail"] for state in states if state["state"] == "damaged"]:
        raise InputError(" ".join(damaged))
    if missing := [state["detail"] for state in states if state["state"] == "missing"]:
        return CheckResult(
            f"The built-in face detector will be used, with no action units or pose. {' '.join(missing)}",
            warning=True,
        )
    return CheckResult(", ".join(state["name"] for state in states) + " are intact.")
