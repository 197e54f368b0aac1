"""Selection of the risk model for a session, and the reason if there is none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from candychest_analysis.gaze.typical_distance import FEATURE_NAME, EncodedPath, compute_distance, decode_path
from candychest_analysis.risk.estimate import RiskEstimate, estimate_risk
from candychest_analysis.risk.model_file import Interval, RiskModel, load_risk_model
from candychest_common.markers import RECOGNITION_SCRIPT_NAME

NO_MODEL_REASON = (
    "No risk model was given, and none has been validated for this game. A lab makes its own: risk norms "
    "from 20 or more typically developing children, or a fit on children whose diagnosis is known."
)
RECOGNITION_TEST_REASON = "This session is a test of emotion recognition, which is no screen for autism."
SIMULATED_MODEL_WARNING = (
    "SIMULATED: the model comes from simulated children, so its level says nothing about a real child."
)
SIMULATED_SESSION_WARNING = (
    "SIMULATED: the player or the video in this session is a stand-in, not a real child."
)


class RiskSummary(TypedDict):
    level: str | None
    reason: str | None
    simulated: bool
    stamp: str | None
    model_kind: str | None
    probability: float | None
    probability_interval: Interval | None
    p_value: float | None
    notes: list[str]


@dataclass(frozen=True)
class RiskAssessment:
    level: str | None
    reason: str | None
    simulation_warnings: tuple[str, ...]  # non-empty if the session or the model is simulated
    model: RiskModel | None = None
    estimate: RiskEstimate | None = None

    @property
    def simulated(self) -> bool:
        return bool(self.simulation_warnings)

    def to_summary(self) -> RiskSummary:
        """Return the fields of the JSON result and the cohort table."""
        risk_estimate = self.estimate
        return {
            "level": self.level,
            "reason": self.reason,
            "simulated": self.simulated,
            "stamp": " ".join(self.simulation_warnings) or None,
            "model_kind": risk_estimate.kind if risk_estimate else None,
            "probability": risk_estimate.probability if risk_estimate else None,
            "probability_interval": risk_estimate.probability_interval if risk_estimate else None,
            "p_value": risk_estimate.p_value if risk_estimate else None,
            "notes": risk_estimate.notes if risk_estimate else [],
        }


def assess_risk(
    row: Mapping[str, Any], model: RiskModel | None, gaze_path: EncodedPath | None = None
) -> RiskAssessment:
    """Return the assessment of the feature `row`. Without `model`, only a simulated session gets a level.

    That level comes from the demo model. `gaze_path` is for a model with the distance from typical gaze.
    """
    if model is None and row["script"] == RECOGNITION_SCRIPT_NAME:
        return RiskAssessment(
            None, RECOGNITION_TEST_REASON, (SIMULATED_SESSION_WARNING,) if row["simulated"] else ()
        )
    if model is None and row["simulated"]:
        model = load_risk_model("demo")
    if model is None:
        return RiskAssessment(None, NO_MODEL_REASON, ())
    warning_flags = {SIMULATED_SESSION_WARNING: row["simulated"], SIMULATED_MODEL_WARNING: model.simulated}
    if model.typical_gaze is not None:
        distance = compute_distance(decode_path(gaze_path or {}), decode_path(model.typical_gaze))
        row = {**row, FEATURE_NAME: distance}
    risk_estimate = estimate_risk(model, row)
    return RiskAssessment(
        risk_estimate.level,
        risk_estimate.reason,
        tuple(warning for warning in warning_flags if warning_flags[warning]),
        model,
        risk_estimate,
    )
