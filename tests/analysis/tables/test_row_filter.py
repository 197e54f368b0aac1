"""Properties of `where`. Named cases are with the tests of `study compare`."""

import operator
from contextlib import suppress

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from candychest_analysis.tables.row_filter import parse_row_filters, select_rows
from candychest_common.errors import InputError

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
NUMBERS = st.sampled_from([-10, -1.5, -1, -0.5, 0, 0.00001, 0.5, 1, 1.5, 10, 15])
PADDING = st.sampled_from(["", " "])


@given(st.lists(NUMBERS, min_size=1), st.sampled_from(["{:g}", "{:.5f}", "{:+}"]), PADDING)
def test_numbers_are_compared_by_value_and_an_empty_cell_meets_no_condition(values, number_format, padding):
    values = [*values, -values[0]]
    table = pd.DataFrame({"Onset s": [*values, None]}, dtype=float)

    for symbol, compare in COMPARISONS.items():
        (row_filter,) = parse_row_filters(padding.join(["onset_s", symbol, number_format.format(values[0])]))

        expected = [*(compare(value, values[0]) for value in values), False]
        assert row_filter.compute_mask(table).tolist() == expected


@given(st.lists(st.sampled_from(["ASD", "TD", "ASD+ADHD", "sibling, older", "é"]), min_size=1), PADDING)
def test_every_label_can_be_selected_in_any_letter_case(labels, padding):
    (row_filter,) = parse_row_filters(padding.join(["GROUP", "=", labels[0].swapcase()]))

    mask = row_filter.compute_mask(pd.DataFrame({"group": labels}))

    assert mask.tolist() == [label == labels[0] for label in labels]


@given(st.lists(st.sampled_from([*"xg<>=!, '1-.", "nan", "1e999"]), max_size=6).map("".join))
def test_any_condition_selects_rows_or_raises_input_error(condition):
    table = pd.DataFrame({"x": [1.0, None, -1.0], "g": ["x", "g", None]})

    for prefix in ("", "x", "x<", "g=", "g>"):
        with suppress(InputError):
            selected, notes = select_rows(table, parse_row_filters(prefix + condition))

            assert 0 < len(selected) < len(table)
            assert len(notes) == 1
