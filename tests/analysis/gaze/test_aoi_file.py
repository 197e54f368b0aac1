"""Properties of the AOI file. Named cases are with the tests of the AOI tables."""

from contextlib import suppress

import numpy as np
import pandas as pd
import yaml
from hypothesis import given
from hypothesis import strategies as st

from candychest_analysis.gaze.aoi_file import AoiFile
from candychest_analysis.gaze.aoi_layout import AoiLayout
from candychest_analysis.tables.trial_spans import TrialSpan
from candychest_common.errors import InputError
from candychest_common.screen import Screen
from candychest_common.yaml_files import parse_yaml

SCREEN = Screen(width_px=1280, height_px=1024)
TRIALS = [TrialSpan(0.0, 2.0, {"stimulus": "dog"}), TrialSpan(2.0, 4.0, {"stimulus": "cat"})]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 2000) | st.floats() | st.sampled_from(["", "dog", "1,5"]),
    lambda values: st.lists(values, max_size=4) | st.dictionaries(st.just("stimulus"), values),
    max_leaves=8,
)


def compute_hits(content, time_s, x_px, y_px):
    aoi_file = parse_yaml(yaml.safe_dump(content), AoiFile, source="aois.yaml")
    layout = AoiLayout(pd.DataFrame({"area": []}), SCREEN, aoi_file.build_polygons(SCREEN, TRIALS))
    return layout.test_points(time_s, *SCREEN.px_to_stage(x_px, y_px)).aoi_indices == 0


@given(
    st.tuples(*[st.integers(0, 500)] * 2, *[st.integers(100, 500)] * 2),
    st.sampled_from(["rectangle", "ellipse", "polygon"]),
    st.sampled_from(["px", "fraction"]),
    st.sampled_from([0, 0.5]),
)
def test_points_hit_a_shape_where_and_when_the_file_says(box, shape, units, start_s):
    left, top, width, height = box
    corners = np.array([[left, top], [left + width, top + height]]) / ((1280, 1024) if units != "px" else 1)
    triangle = [corners[0], [corners[1, 0], corners[0, 1]], corners[1]]
    coordinates = np.array(triangle) if shape == "polygon" else corners.ravel()
    aoi = {"name": "a", shape: coordinates.tolist(), "trials": {"stimulus": "cat"}, "start_s": start_s}
    rng = np.random.default_rng(0)
    time_s, (u, v) = rng.uniform(0, 5, 200), rng.uniform(-1.5, 1.5, (2, 200))  # ±1 are the box's edges

    hits = compute_hits(
        {"units": units, "aois": [aoi]}, time_s, left + width * (u + 1) / 2, top + height * (v + 1) / 2
    )

    is_inside = {"rectangle": True, "ellipse": u**2 + v**2 < 1, "polygon": v < u}[shape]
    is_shown = (time_s >= 2 + start_s) & (time_s < 4)
    assert hits.tolist() == (is_inside & is_shown & (np.maximum(abs(u), abs(v)) < 1)).tolist()


@given(st.sampled_from(["name", "rectangle", "ellipse", "polygon", "trials", "start_s", "end_s"]), VALUES)
def test_any_value_gives_hits_or_input_error(key, value):
    shape = {} if key in ("ellipse", "polygon") else {"rectangle": [0, 0, 100, 100]}

    with suppress(InputError):
        hits = compute_hits({"aois": [{"name": "a", **shape, key: value}]}, *np.array([[1.0], [-50], [-50]]))

        assert not hits.any()
