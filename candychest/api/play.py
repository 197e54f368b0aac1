"""Running and recording a session."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from candychest.api.sessions import SessionInfo, info
from candychest.lab.experiment import ExperimentSource
from candychest.lab.run_config import RunConfig, generate_seed
from candychest.lab.settings import DEFAULT_SCRIPT, LabSettings, load_lab_settings
from candychest.lab.shortcuts import SHORTCUTS
from candychest.lab.supervisor import SessionSupervisor
from candychest_common.errors import CandyChestError, InputError
from candychest_common.progress import show_progress
from candychest_recordings.header import Consent, Participant
from candychest_recordings.summary import DISK_FULL


def play(
    participant: str | None = None,
    out: str | Path | None = None,
    *,
    age_months: int | None = None,
    sex: str | None = None,
    visit: int = 1,
    lab: str | Path | LabSettings | None = None,
    script: Path | ExperimentSource | None = None,
    video: str | Path | None = None,
    player: str | None = None,
    seed: int | None = None,
    speed: float = 1.0,
    headless: bool = False,
    resume: str | Path | None = None,
    consent_form: str | None = None,
    assent: bool | None = None,
    allow_video: bool | None = None,
    allow_audio: bool | None = None,
    allow_sharing: bool | None = None,
    allow_training: bool | None = None,
) -> SessionInfo:
    """Run and record a session in the directory `out`, or resume the interrupted session `resume`.

    `script` defaults to the lab file's, and then to "standard". Return the result of `info` for the session.
    """
    if resume is None and (participant is None or out is None):
        raise InputError("Pass `participant` and `out`, or `resume` with an interrupted session.")
    settings = lab if isinstance(lab, LabSettings) else load_lab_settings(lab)
    if script is None:
        script = settings.script or DEFAULT_SCRIPT
    config = RunConfig(
        participant=Participant(str(participant), age_months, sex, visit),
        output_directory=Path(out or "."),
        lab=settings,
        consent=Consent(consent_form, assent, allow_video, allow_sharing, allow_training, allow_audio),
        script_source=str(script) if isinstance(script, Path) else script,
        seed=generate_seed() if seed is None else seed,
        video=Path(video) if video else None,
        player=player,
        speed=speed,
        headless=headless,
    )
    if resume is not None:
        config = config.resume_from(resume)
        if participant not in (None, config.participant.id):
            raise InputError(
                f"`participant` is '{participant}', but {resume} belongs to '{config.participant.id}'."
            )
    with _add_player_video(config) as run_config, SessionSupervisor(run_config) as supervisor:
        supervisor.open()
        if not config.player:
            print(
                *(f"Ctrl+Shift+{key.upper()}  {shortcut.description}" for key, shortcut in SHORTCUTS.items()),
                sep="\n",
                file=sys.stderr,
            )
        supervisor.start()
        _monitor_session(supervisor)
    session_info = cast("SessionInfo", info(str(supervisor.path)))
    if supervisor.error or session_info["ending"] == DISK_FULL:
        cause = supervisor.error or "The disk is nearly full, so the game was stopped."
        raise CandyChestError(
            f"{cause} The recording so far is in {session_info['session']}; pass it as `resume` to continue."
        )
    return session_info


@contextmanager
def _add_player_video(config: RunConfig) -> Iterator[RunConfig]:
    """Yield `config`, with a simulated face as its video if a headless player needs one for webcam gaze."""
    if not (config.player and config.headless and config.uses_webcam_gaze) or config.video:
        yield config
        return
    from candychest.simulation.player_video import write_player_video

    with TemporaryDirectory() as temporary_directory:
        yield replace(config, video=write_player_video(Path(temporary_directory), config))


def _monitor_session(supervisor: SessionSupervisor) -> None:
    """Show progress and notices until the session ends. Ctrl+C stops it cleanly."""
    with show_progress("Playing", 100) as advance:
        displayed_percent, ended = 0.0, False
        while not ended:
            try:
                ended = supervisor.wait(0.2)
            except KeyboardInterrupt:
                supervisor.send_command("stop")
            while supervisor.notices:
                logging.getLogger(__name__).warning(supervisor.notices.popleft())
            if supervisor.game and 100 * supervisor.game.progress.fraction_done > displayed_percent:
                advance(100 * supervisor.game.progress.fraction_done - displayed_percent)
                displayed_percent = 100 * supervisor.game.progress.fraction_done
