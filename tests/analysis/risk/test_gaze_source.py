import numpy as np
import pytest

from candychest_analysis.risk.estimate import estimate_risk
from candychest_analysis.risk.fitting import fit_risk_model
from candychest_analysis.risk.gaze_source import select_comparable_reference
from candychest_analysis.risk.norms import fit_norms


@pytest.fixture
def cohort(simulate_cohort):
    table = simulate_cohort(0, 60).drop(columns="gaze_dwell_s")
    return table.assign(expressive_share=np.random.default_rng(1).uniform(0.2, 0.4, 60))


@pytest.mark.parametrize(
    ("training_source", "source", "uses_gaze"),
    [
        (None, "tracker", True),
        (None, "webcam", False),
        ("webcam", "webcam", True),
        ("webcam", "tracker", False),
        ("webcam", None, False),
    ],
)
def test_gaze_from_another_source_is_not_used(cohort, training_source, source, uses_gaze):
    model = fit_norms(cohort.assign(gaze_source=training_source, group="TD").dropna(axis="columns")).model

    estimate = estimate_risk(model, {"face_share": 0.1, "expressive_share": 0.3, "gaze_source": source})

    assert ("gaze" in estimate.streams) == uses_gaze
    assert any("its gaze was not used" in note for note in estimate.notes) != uses_gaze
    reference = select_comparable_reference(model.reference, model.scope.conditions, source or "tracker")
    assert set(reference) == {"expressive_share", *["face_share"] * uses_gaze}


def test_a_mixed_cohort_trains_on_its_most_frequent_source_and_reports_each_groups_quality(cohort):
    is_webcam, is_positive = cohort.index >= 10, cohort["group"] == "ASD"
    table = cohort.assign(
        gaze_source=np.where(is_webcam, "webcam", "tracker"),
        face_share=cohort["face_share"].where(is_webcam, 0.99),
        webcam_error_deg=np.where(is_positive, 3.0, 2.0),
    )

    model = fit_risk_model(table, label="group", positive="ASD", permutations=199).model

    assert model.scope.conditions["gaze_source"] == ["webcam"]
    assert model.reference["face_share"]["p95"] < 0.9
    assert (
        "The model uses webcam gaze, so 10 sessions with tracker gaze count as having none."
        in model.card.cautions
    )
    quality = {each.name: (each.positive, each.negative) for each in model.card.quality}
    assert quality["median webcam_error_deg"] == (3, 2)
    assert quality["proportion with too little gaze data"] == pytest.approx((1 / 6, 1 / 6))
