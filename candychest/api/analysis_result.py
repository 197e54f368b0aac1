"""The result of `analyse` and `demo`."""

from typing import Any, TypedDict


class AnalysisEntry(TypedDict):
    """One session. Every entry has every key, with None where an error or an exclusion left no value."""

    session: str
    participant: str | None
    age_months: int | None
    sex: str | None
    visit: int | None
    simulated: bool  # the session or the model
    complete: bool | None
    script: str | None
    script_sha256: str | None
    script_content_sha256: str | None
    game_language: str | None
    face_model: str | None
    gaze_source: str | None  # "tracker" or "webcam"
    gaze_limits: str | None  # the features that webcam gaze cannot support, with the reasons
    gaze_method: str | None
    tracker: str | None
    error: str | None
    consent_video: bool | None
    consent_audio: bool | None
    consent_sharing: bool | None
    consent_training: bool | None
    report: str | None
    models: dict[str, Any] | None  # the face models by role
    simulated_session: bool | None
    level: str | None
    reason: str | None
    stamp: str | None
    model_kind: str | None
    probability: float | None
    probability_interval: list[float] | None
    p_value: float | None
    notes: list[str]
    warnings: list[str]  # about the face features and webcam gaze
    excluded: bool
    skipped: bool  # the report was up to date
    features: dict[str, float | None]


class AnalysisResult(TypedDict):
    sessions: list[AnalysisEntry]
    report: str | None
    table: str | None
