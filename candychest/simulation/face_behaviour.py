"""How a simulated child's face reacts to the game. THE RATES ARE ASSUMPTIONS, not measurements of children.

Their directions follow the sources in `features.catalogue`: rarer and shorter smiles, and rarer and later
turns to the name, in autism. The two kinds overlap widely.
"""

import math
from collections.abc import Sequence

import numpy as np

from candychest.simulation.portrait import FaceState
from candychest_common.markers import Marker, MarkerKind
from candychest_common.samples import GazeSample
from candychest_common.screen import Screen

RATE_HZ, SIZE_PX = 10, (320, 320)
# The medians of typical and of autistic children. Each child's value varies by a log-normal factor.
SMILE_ODDS, SMILE_DURATION_S, TURN_ODDS, TURN_LATENCY_S = (2.0, 1.0), (2.4, 2.0), (3.0, 0.6), (1.0, 1.6)
ODDS_SPREAD, DURATION_SPREAD = 0.8, 0.2
SMILE_LATENCY_S, TURN_DURATION_S, RAMP_S = 0.4, 1.5, 0.4
BLINK_INTERVAL_S, BLINK_DURATION_S = (2.5, 8.0), 0.2
SWAY_PERIOD_S = 12


def simulate_face_states(
    markers: Sequence[Marker], *, player: str, seed: int, rate_hz: int = RATE_HZ
) -> list[FaceState]:
    """Return the face at `rate_hz`: it smiles at wins and visitors, turns to its name, and blinks."""
    rng, kind = np.random.default_rng([seed % 2**32, 1]), int(player == "autistic")
    smile_odds, turn_odds = (odds[kind] * rng.lognormal(0, ODDS_SPREAD) for odds in (SMILE_ODDS, TURN_ODDS))
    smile_s, turn_latency_s = (
        median_s[kind] * rng.lognormal(0, DURATION_SPREAD) for median_s in (SMILE_DURATION_S, TURN_LATENCY_S)
    )
    # The video must outlast the game, or it would start again.
    times_s = np.arange(0, markers[-1].time_s + 5, 1 / rate_hz)
    smile, turn = np.zeros((2, len(times_s)))

    def create_pulse(start_s: float, duration_s: float) -> np.ndarray:
        edges_s = start_s + np.array([0, RAMP_S, RAMP_S + duration_s, 2 * RAMP_S + duration_s])
        return np.interp(times_s, edges_s, [0, 1, 1, 0])

    for marker in markers:
        if _is_pleasant(marker) and rng.random() < smile_odds / (1 + smile_odds):
            smile = np.maximum(
                smile, rng.uniform(0.5, 0.9) * create_pulse(marker.time_s + SMILE_LATENCY_S, smile_s)
            )
        elif marker.kind == MarkerKind.NAME_CALL and rng.random() < turn_odds / (1 + turn_odds):
            turn = np.minimum(turn, -create_pulse(marker.time_s + turn_latency_s, TURN_DURATION_S))
    blink_starts = np.cumsum(rng.uniform(*BLINK_INTERVAL_S, len(times_s)) * rate_hz).astype(int)
    is_blinking = np.isin(
        np.arange(len(times_s)), blink_starts[:, None] + np.arange(round(BLINK_DURATION_S * rate_hz))
    )
    period = SWAY_PERIOD_S * rate_hz  # in frames, so that states recur exactly
    phases_rad = np.arange(len(times_s)) % period * math.tau / period
    return list(
        map(FaceState, smile.tolist(), is_blinking.tolist(), turn.tolist(), phases_rad.tolist(), strict=True)
    )


def apply_gaze(
    states: Sequence[FaceState], samples: Sequence[GazeSample], screen: Screen, rate_hz: int
) -> list[FaceState]:
    """Return `states` with eyes that follow `samples`. They are closed exactly while gaze is lost."""
    indices = np.searchsorted([sample.time_s for sample in samples], np.arange(len(states)) / rate_hz)
    return [
        state._replace(is_blinking=True)
        if math.isnan((sample := samples[index]).x_px)
        else state._replace(
            is_blinking=False, gaze=(sample.x_px / screen.width_px, sample.y_px / screen.height_px)
        )
        for state, index in zip(states, indices.clip(max=len(samples) - 1).tolist(), strict=True)
    ]


def _is_pleasant(marker: Marker) -> bool:
    return (
        marker.kind == MarkerKind.VISITOR_DUE
        or (marker.kind == MarkerKind.OUTCOME and marker.fields.get("correct") is True)
        or (marker.kind == MarkerKind.FIXED_OUTCOME and marker.fields.get("result") == "win")
    )
