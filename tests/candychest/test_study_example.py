"""examples/study.py, run as it is published."""

import runpy
from pathlib import Path

import matplotlib

from candychest.simulation.session import simulate_session
from candychest_recordings.header import Participant

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "study.py"


def test_study_example_writes_its_figures_for_eight_participants(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    sessions = tmp_path / "example_study" / "sessions"
    sessions.mkdir(parents=True)
    # The example records only the sessions that are missing, and `simulate_session` is faster.
    for seed, participant in enumerate(["A1", "A2", "A3", "T0", "T1", "T2", "T3"], 1):
        simulate_session(
            sessions / f"{participant}_visit1.h5",
            player="autistic" if participant.startswith("A") else "typical",
            seed=seed,
            participant=Participant(participant, 54),
            frame_rate_hz=20,
        )

    names = runpy.run_path(str(EXAMPLE_PATH))

    assert len(names["features"]) == 8 and names["features"]["face_share"].notna().all()
    assert list(names["group_means_s"].columns) == ["autistic", "typical"]
    assert (tmp_path / "example_study" / "dwell_time.pdf").exists()
    assert list((tmp_path / "example_study" / "time_course").glob("*.pdf"))
