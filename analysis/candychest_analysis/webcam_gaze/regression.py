"""Bayesian ridge regression from eye features to screen position, with rejection of wrong targets.

It is solved in the dual form, as a Gaussian process with a linear kernel, which gives the leave-one-out
residuals in closed form (Rasmussen and Williams 2006, section 5.4.2). Variances are relative to the noise of
a calibration target.

Nine targets cannot determine a thousand coefficients, so the prior favours multiples of those that fit a
population. The multiple is free on each axis, since it depends on the screen's size and distance.
"""

from collections.abc import Sequence

import numpy as np

from candychest_analysis.webcam_gaze.eye_features import FEATURE_COLUMNS, FEATURE_COUNT
from candychest_analysis.webcam_gaze.prior import GazePrior

INTERCEPT_VARIANCE = 1e4
# The noise of a calibration target, as a fraction of the screen, before the data refine it.
INITIAL_NOISE_SD, MIN_NOISE_SD, MAX_NOISE_SD = 0.016, 0.012, 0.024
# A click lies anywhere on the object that is looked at. The marginal likelihood selects its variance.
CLICK_VARIANCES, INITIAL_CLICK_VARIANCE = (1, 2, 4, 8, 16), 4
# The prior probability that a target was not looked at, in which case gaze is uniform on the screen.
WRONG_CALIBRATION_PROBABILITY, WRONG_CLICK_PROBABILITY = 0.05, 0.25
MIN_TARGET_COUNT = 5
REFINEMENT_ITERATIONS = 3


class GazeRegression:
    """One person's fit to `positions`, n × 2, from `features`, n × `FEATURE_COUNT`.

    `is_used` marks the accepted targets. `residuals` holds each target's error in a fit without it.
    """

    def __init__(
        self, features: np.ndarray, positions: np.ndarray, is_click: np.ndarray, prior: GazePrior
    ) -> None:
        self._mean = features.mean(axis=0, dtype=float)
        variances = np.zeros((2, FEATURE_COUNT))
        for name, columns in FEATURE_COLUMNS.items():
            variances[:, columns] = prior.variances.get(name, 0)
        variances[:, FEATURE_COLUMNS["slope"]] *= np.eye(2)  # each axis uses only its own component
        centred, population = (features - self._mean).T, prior.population_coefficients[..., None]
        self._basis = variances[..., None] * centred
        self._basis += prior.variances["population"] * population * (population.mT @ centred)
        self._kernels = self._compute_kernels(features)
        self._offsets, self._is_click = positions.T[..., None] - 0.5, is_click
        self.is_used = np.ones(len(features), bool)
        self._reject_wrong_targets()

    def predict_positions(self, features: np.ndarray, excluded_indices: Sequence[int] = ()) -> np.ndarray:
        """Return x and y for each row of `features`, from a fit without the targets `excluded_indices`."""
        coefficients = self._coefficients
        if indices := [index for index in excluded_indices if self.is_used[index]]:
            columns = self._precision[:, :, indices]
            coefficients = coefficients - columns @ np.linalg.solve(
                columns[:, indices], coefficients[:, indices]
            )
        return 0.5 + (self._compute_kernels(features) @ coefficients)[..., 0].T

    def _compute_kernels(self, features: np.ndarray) -> np.ndarray:
        return (features - self._mean) @ self._basis + INTERCEPT_VARIANCE

    def _reject_wrong_targets(self) -> None:
        """Remove the least probable targets in turn, then reclassify all with the estimated noise."""
        self._solve(INITIAL_CLICK_VARIANCE)
        while self.is_used.sum() > MIN_TARGET_COUNT:
            log_odds = np.where(self.is_used, self._compute_log_odds(INITIAL_NOISE_SD), np.inf)
            worst_indices = np.argsort(log_odds)[: 1 + self.is_used.sum() // 50]
            if not log_odds[worst_indices[0]] < 0:
                break
            self.is_used[worst_indices[log_odds[worst_indices] < 0]] = False
            self._solve(INITIAL_CLICK_VARIANCE)
        for _ in range(REFINEMENT_ITERATIONS):
            self._solve(min(CLICK_VARIANCES, key=self._solve))
            is_probable = self._compute_log_odds(np.clip(self._noise_sd, MIN_NOISE_SD, MAX_NOISE_SD)) > 0
            if (is_probable == self.is_used).all() or is_probable.sum() < MIN_TARGET_COUNT:
                return
            self.is_used = is_probable
        self._solve(min(CLICK_VARIANCES, key=self._solve))

    def _solve(self, click_variance: float) -> float:
        """Fit the used targets, and return the negative log marginal likelihood up to a constant."""
        covariance = self._kernels + np.diag(np.where(self._is_click, click_variance, 1.0))
        used_block = np.ix_(range(2), self.is_used, self.is_used)
        self._precision = np.zeros_like(covariance)
        self._precision[used_block] = np.linalg.inv(covariance[used_block])
        self._coefficients = self._precision @ self._offsets
        used, unused = self.is_used, ~self.is_used
        residuals, variances = np.empty((2, 2, len(used)))
        variances[:, used] = 1 / self._precision.diagonal(0, 1, 2)[:, used]
        residuals[:, used] = self._coefficients[:, used, 0] * variances[:, used]
        cross = self._kernels[:, unused]
        residuals[:, unused] = (self._offsets[:, unused] - cross @ self._coefficients)[..., 0]
        variances[:, unused] = covariance.diagonal(0, 1, 2)[:, unused] - (
            cross @ self._precision * cross
        ).sum(2)
        self.residuals, self._variances = residuals.T, variances.T
        value_count = 2 * used.sum()
        self._noise_sd = np.sqrt(max((self._offsets * self._coefficients).sum() / value_count, 1e-12))
        log_determinant = np.linalg.slogdet(covariance[used_block]).logabsdet.sum()
        return float(value_count * np.log(self._noise_sd) + log_determinant / 2)

    def _compute_log_odds(self, noise_sd: float) -> np.ndarray:
        """Return the log odds that each target was looked at, given all the other used targets."""
        variances = self._variances * noise_sd**2
        log_density = -(self.residuals**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1) / 2
        wrong_probability = np.where(self._is_click, WRONG_CLICK_PROBABILITY, WRONG_CALIBRATION_PROBABILITY)
        return log_density + np.log(1 / wrong_probability - 1)
