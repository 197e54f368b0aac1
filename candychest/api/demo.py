"""`candychest.demo`: the whole pipeline, with a simulated child."""

from pathlib import Path
from tempfile import TemporaryDirectory

from candychest.api.analysis_result import AnalysisResult
from candychest.api.play import play
from candychest.lab.run_config import RunConfig
from candychest.lab.settings import LabSettings
from candychest.simulation.player_video import write_player_video
from candychest_recordings.header import Participant

SCRIPT = "demo"
AGE_MONTHS = 54
MAX_SPEED = 1000.0


def demo(
    out: str | Path = "candychest-demo",
    *,
    video: str | Path | None = None,
    seed: int = 1,
    player: str = "typical",
) -> AnalysisResult:
    """Record a simulated child playing all twelve scenes without a display, and analyse the session."""
    with TemporaryDirectory() as temporary_directory:
        session_info = play(
            "demo",
            out,
            age_months=AGE_MONTHS,
            lab=LabSettings(),
            script=SCRIPT,
            video=video or _write_reacting_face(Path(temporary_directory), player, seed),
            player=player,
            seed=seed,
            speed=MAX_SPEED,
            headless=True,
            # The portrait is in the public domain. Nothing is known of the person in another video.
            allow_video=None if video else True,
            allow_sharing=None if video else True,
        )
    from candychest.api.analyse import analyse

    return analyse(session_info["session"], model="demo")


def _write_reacting_face(directory: Path, player: str, seed: int) -> Path:
    config = RunConfig(
        Participant("demo", AGE_MONTHS), directory, script_source=SCRIPT, seed=seed, player=player
    )
    return write_player_video(directory, config)
