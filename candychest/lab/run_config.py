"""The configuration of one run, which is validated before any device is opened."""

import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path

from candychest.lab.experiment import Experiment, ExperimentSource
from candychest.lab.experiment_loader import get_experiment_source, load_experiment
from candychest.lab.settings import DEFAULT_SCRIPT, LabSettings
from candychest_capture.disk import REQUIRED_SESSION_SPACE_MB, get_free_space_mb, validate_storage_group
from candychest_common.errors import InputError
from candychest_common.files import create_directory
from candychest_common.markers import Marker
from candychest_common.options import validate_choice, validate_range, validate_seed
from candychest_recordings.header import Consent, Header, Participant
from candychest_recordings.identity import SessionIdentity, validate_identity
from candychest_recordings.paths import find_unused_session_path, get_part_path
from candychest_recordings.session import open_session
from candychest_recordings.summary import FINISHED
from candychest_recordings.video import open_video
from candychest_scenes.player.rates import PLAYER_KINDS
from candychest_scenes.player.strategies import STRATEGIES

MIN_FREE_SPACE_MB = 50


def generate_seed() -> int:
    return secrets.randbelow(1_000_000)


@dataclass(frozen=True)
class ResumeState:
    """The interrupted session that a run resumes."""

    last_part_path: Path
    header: Header
    markers: list[Marker]


@dataclass(frozen=True)
class RunConfig:
    participant: Participant
    output_directory: Path
    lab: LabSettings = field(default_factory=LabSettings)
    consent: Consent = field(default_factory=Consent)
    script_source: ExperimentSource = DEFAULT_SCRIPT
    seed: int = field(default_factory=generate_seed)
    video: Path | None = None
    player: str | None = None
    speed: float = 1.0
    headless: bool = False
    preview_enabled: bool = False  # send camera previews and draw lists to a console
    requires_sound: bool = True  # False plays silently if no audio output can be opened
    resume_state: ResumeState | None = None

    @property
    def records_video(self) -> bool:
        """A camera runs in real time, so a faster simulation omits it, unless it is the gaze source."""
        uses_camera = self.lab.camera.device is not None and (
            self.speed == 1 or self.lab.tracker.driver == "webcam"
        )
        return self.consent.video is not False and (self.video is not None or uses_camera)

    @property
    def records_audio(self) -> bool:
        """Unlike video, audio needs a recorded yes."""
        return self.consent.audio is True and self.lab.microphone.is_enabled

    @property
    def loops_audio_file(self) -> bool:
        return self.records_audio and self.lab.microphone.file is not None

    @property
    def uses_tracker(self) -> bool:
        return self.lab.has_tracker and not self.player

    @property
    def uses_webcam_gaze(self) -> bool:
        """Whether the video is the gaze source. With `player` or `video`, the lab file must request it."""
        name = self.lab.tracker.driver if self.player or self.video else self.lab.tracker_name
        return name == "webcam" and self.records_video

    @property
    def has_calibration(self) -> bool:
        return self.uses_tracker or self.uses_webcam_gaze

    @property
    def simulates_tracker(self) -> bool:
        return self.player is not None and self.lab.tracker.driver != "webcam"

    def create_experiment(self) -> Experiment:
        return load_experiment(self.script_source, language=self.lab.language, sex=self.participant.sex)

    def get_output_path(self) -> Path:
        if self.resume_state:
            return get_part_path(self.resume_state.last_part_path, self.resume_state.header.part + 1)
        return find_unused_session_path(self.output_directory, self.participant)

    def resume_from(self, path: str | Path) -> RunConfig:
        """Return a copy that resumes `path`, with its participant, consent, script, seed and directory."""
        with open_session(path) as session:
            if session.summary["ending"] == FINISHED:
                state = "is complete" if session.complete else "was played to its end"
                raise InputError(f"{session.path} {state}, so it cannot be resumed.")
            last_part = session.parts[-1]
            if last_part.header.player and not self.player:
                raise InputError(f"{session.path} is simulated; pass `player` to resume it.")
            return replace(
                self,
                participant=session.participant,
                output_directory=session.path.parent,
                consent=session.consent,
                script_source=get_experiment_source(last_part.header),
                seed=last_part.header.seed,
                resume_state=ResumeState(last_part.path, last_part.header, session.marker_list),
            )

    def validate(self) -> list[str]:
        """Raise InputError if the run cannot work. Return the warnings for the experimenter."""
        self._validate_simulation()
        if self.consent.child_assent is False:
            raise InputError("The child has not agreed to play, so no session is recorded.")
        experiment = self.create_experiment()
        if self.resume_state:
            if experiment.text != self.resume_state.header.script_text:
                raise InputError(f"The script {experiment.name} has changed since this session began.")
            if bool(self.player or self.video) and not self.resume_state.header.simulated:
                raise InputError("A real participant's session cannot be resumed with `player` or `video`.")
            if self.loops_audio_file and not self.resume_state.header.simulated:
                raise InputError(
                    "A real participant's session cannot be resumed with 'microphone: file' in lab.yaml."
                )
        if self.video:
            open_video(self.video)
        validate_storage_group(self.lab.storage.group, create_directory(self.output_directory))
        identity = SessionIdentity(
            self.get_output_path(), Header(self.participant), self.participant, self.consent
        )
        notices = [] if self.resume_state else validate_identity(identity, allow_repeated_visit=True)
        if self.lab.microphone.is_enabled and self.consent.audio is None:
            remedy = "`amend(SESSION, allow_audio=True)`" if self.resume_state else "`allow_audio=True`"
            notices.append(
                f"No consent to audio is recorded, so the microphone stays off; {remedy} records a yes."
            )
        if self.lab.tracker.driver == "webcam" and not self.records_video:
            notices.append("No video is recorded, so this session has no webcam gaze.")
        available_mb = get_free_space_mb(self.output_directory) - self.lab.storage.keep_free_mb
        if available_mb < MIN_FREE_SPACE_MB:
            raise InputError(
                f"The disk of {self.output_directory} is full; free up {REQUIRED_SESSION_SPACE_MB} MB."
            )
        if available_mb < REQUIRED_SESSION_SPACE_MB:
            notices.append(
                f"The disk has {available_mb:.0f} MB of free space, "
                f"and a full session can need {REQUIRED_SESSION_SPACE_MB} MB. "
                "If it fills up, the game stops and the recording so far is kept."
            )
        return [*experiment.notices, *notices]

    def validate_player(self) -> None:
        if self.player is not None:
            strategies = STRATEGIES if isinstance(self.script_source, str) else ()
            validate_choice("player", self.player, (*PLAYER_KINDS, *strategies))
        validate_seed(self.seed)

    def _validate_simulation(self) -> None:
        self.validate_player()
        validate_range("speed", self.speed, 1)
        if self.headless and not self.player:
            raise InputError("`headless=True` opens no window, so it needs a simulated `player`.")
        if self.speed > 1 and not self.player:
            raise InputError(f"`speed={self.speed:g}` needs a simulated player; pass `player`.")
        if self.speed > 1 and self.records_video and not self.video:
            raise InputError(
                f"`speed={self.speed:g}` cannot use the camera for 'tracker: webcam'; "
                "pass `video` or `headless=True`."
            )
        if self.speed > 1 and self.records_audio:
            raise InputError(
                f"`speed={self.speed:g}` cannot record audio, which runs in real time; "
                "leave out `allow_audio`, or set 'microphone: none' in lab.yaml."
            )
        if self.speed > 1 and (self.lab.lsl.record or self.lab.lsl.share):
            raise InputError(
                f"`speed={self.speed:g}` cannot record or share LSL streams, which run in real time; "
                "remove 'lsl: record' and 'lsl: share' from lab.yaml."
            )
