"""The progress of an interrupted session, reconstructed from its markers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from candychest_common.markers import Marker, MarkerKind


@dataclass
class PlayHistory:
    """Trials are keyed by (scene name, trial number)."""

    completed_scenes: set[str] = field(default_factory=set)
    exposure_counts: Counter[tuple[str, int]] = field(default_factory=Counter)
    completed_trials: set[tuple[str, int]] = field(default_factory=set)
    fixed_outcome_scenes: set[str] = field(default_factory=set)
    candies_won: int = 0
    asked_probes: set[tuple[str, str]] = field(default_factory=set)  # (scene name, topic)
    played_s: float = 0.0  # excluding pauses and calibrations
    pointing: bool = False


def read_play_history(markers: Iterable[Marker]) -> PlayHistory:
    history = PlayHistory()
    stopped = paused = calibrating = False
    previous_s = None
    for time_s, kind, fields in markers:
        history.played_s += 0.0 if paused or calibrating or previous_s is None else time_s - previous_s
        previous_s = time_s
        paused = kind == MarkerKind.PAUSE or (
            paused and kind not in (MarkerKind.RESUME, MarkerKind.SCENE_START)
        )
        if kind in (MarkerKind.SCENE_START, MarkerKind.SCENE_END):
            calibrating = kind == MarkerKind.SCENE_START and fields.get("type") == "calibration"
        if kind in (MarkerKind.STOP, MarkerKind.SCENE_START):
            stopped = kind == MarkerKind.STOP
        elif kind == MarkerKind.SCENE_END and not stopped and not fields.get("interlude"):
            history.completed_scenes.add(fields["scene"])
        elif kind == MarkerKind.EXPOSURE_START:
            history.exposure_counts[fields["scene"], fields["trial"]] += 1
        elif kind == MarkerKind.OUTCOME and fields["correct"] is not False:
            history.completed_trials.add((fields["scene"], fields["trial"]))
            history.candies_won += bool(fields["correct"])
        elif kind == MarkerKind.FIXED_OUTCOME:
            history.fixed_outcome_scenes.add(fields["scene"])
            history.candies_won += fields["result"] == "win"
        elif kind == MarkerKind.PROBE:
            history.asked_probes.add((fields["scene"], fields["topic"]))
        elif kind == MarkerKind.INPUT_MODE:
            history.pointing = fields["mode"] == "pointing"
    return history
