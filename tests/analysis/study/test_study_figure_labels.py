from types import SimpleNamespace

import pandas as pd
import pytest

from candychest_analysis.report.study_plots import plot_effect_sizes
from candychest_analysis.report.study_timecourse import _format_value_label


@pytest.mark.parametrize(
    ("second_groups", "expected_labels", "expected_axis_label"),
    [
        (["B", "B"], ["x", "y"], "Cohen's d of A − B, with its 95% interval"),
        (["B", "C"], ["x: A − B", "y: A − C"], "Cohen's d, with its 95% interval"),
    ],
)
def test_a_single_pair_of_groups_is_named_once(second_groups, expected_labels, expected_axis_label):
    tests = pd.DataFrame(
        {"measure": ["x", "y"], "first": "A", "second": second_groups, "d": [2, 1], "d_low": 0, "d_high": 3}
    )

    (axes,) = plot_effect_sizes(tests).axes

    assert [label.get_text() for label in axes.get_yticklabels()] == expected_labels
    assert axes.get_xlabel() == expected_axis_label


@pytest.mark.parametrize(("value", "expected"), [("*_face", "any face"), ("chest*", "any chest")])
def test_an_aoi_pattern_is_named_in_words(value, expected):
    options, rules = SimpleNamespace(value=value), SimpleNamespace(baseline_s=None)
    data = SimpleNamespace(options=options, rules=rules, event="question", kind="looking")

    assert _format_value_label(data) == f"Proportion of looking at {expected}"
