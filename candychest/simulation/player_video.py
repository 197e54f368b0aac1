"""The video of a simulated player's face. The game is deterministic, so a dry run gives its timing."""

from pathlib import Path

from candychest.lab.gaze_targets import build_webcam_scenes
from candychest.lab.run_config import RunConfig
from candychest.simulation import face_behaviour
from candychest.simulation.portrait import write_face_video
from candychest.simulation.session import simulate_game
from candychest_common.progress import track_progress

WEBCAM_SIZE_PX = (400, 480)  # large enough for the irises


def write_player_video(directory: Path, config: RunConfig) -> Path:
    """Write the face of `config.player` in a headless run of `config` into `directory`, and return its path.

    If the run uses webcam gaze, the eyes follow the player's gaze, and the frame rate is the camera's.
    """
    config.validate_player()
    assert config.player
    experiment, screen = config.create_experiment(), config.lab.screen.to_screen()
    game = experiment.create_game(
        seed=config.seed,
        screen=screen,
        previous_markers=config.resume_state.markers if config.resume_state else (),
        extra_scenes=build_webcam_scenes() if config.uses_webcam_gaze else None,
    )
    player = experiment.create_player(
        config.player, config.seed, screen, age_months=config.participant.age_months
    )
    events = simulate_game(game, player)
    rate_hz, size_px = face_behaviour.RATE_HZ, face_behaviour.SIZE_PX
    if config.uses_webcam_gaze:
        rate_hz, size_px = int(config.lab.camera.rate_hz), WEBCAM_SIZE_PX
    states = face_behaviour.simulate_face_states(
        events.markers, player=config.player, seed=config.seed, rate_hz=rate_hz
    )
    if config.uses_webcam_gaze:
        states = face_behaviour.apply_gaze(states, events.gaze_samples, screen, rate_hz)
    return write_face_video(
        directory / "face.mp4",
        track_progress(states, "Drawing the face", len(states)),
        rate_hz=rate_hz,
        size_px=size_px,
    )
