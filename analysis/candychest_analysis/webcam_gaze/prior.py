"""The prior of each person's regression, fitted by `benchmarks/webcam_gaze.py --write-prior`."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

PRIOR_PATH = Path(__file__).with_name("prior.json")


class GazePrior(NamedTuple):
    population_coefficients: np.ndarray  # 2 × FEATURE_COUNT; one unit of their prediction is about 3.7°
    variances: Mapping[str, float]  # of each feature group's coefficients, and of the `population` multiple


@cache
def load_prior(*, has_gaze_net: bool) -> GazePrior:
    content = json.loads(PRIOR_PATH.read_text("utf-8"))["with_net" if has_gaze_net else "without_net"]
    return GazePrior(np.array(content["population_coefficients"]), content["variances"])
