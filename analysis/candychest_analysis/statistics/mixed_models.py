"""Linear and logistic mixed models by maximum likelihood, with correlated random effects of subjects.

No library fits these under a compatible licence: statsmodels' logistic mixed model is Bayesian, GPBoost 1.8
has no correlated slopes, glmm and lme-python are LGPL or GPL, and mixedlm 1.3 did not converge with slopes on
a real table of 94 people × 64 trials.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, stats

from candychest_analysis.statistics.mixed_likelihood import LinearLikelihood, LogisticLikelihood, build_factor
from candychest_common.errors import InputError

DIFFERENCE_STEP = 1e-5
MAX_REMAINING_LOG_LIKELIHOOD = 1e-4  # the gain that one more Newton step may promise
MIN_CURVATURE = 1e-5
MAX_NEGATIVE_CURVATURE = 1e-2
MAX_RESTARTS = 3
MAX_SINGULAR_SD = 1e-3  # of the smallest principal component of the standardised random effects
MIN_RELATIVE_RESIDUAL_SD = 1e-5

type LossFunction = Callable[[np.ndarray], tuple[float, np.ndarray]]


class ModelFitError(InputError):
    """The model has no finite maximum-likelihood estimate, or the optimiser did not find it."""


@dataclass(frozen=True)
class MixedFit:
    coefficients: np.ndarray
    covariance: np.ndarray  # of `coefficients`
    random_covariance: np.ndarray
    log_likelihood: float
    parameter_count: int
    is_singular: bool  # a variance is 0, or a correlation is ±1
    residual_sd: float | None = None  # None for a logistic model
    # The derivatives of `covariance` along uncorrelated, unit-variance directions of the variance parameters.
    covariance_derivatives: np.ndarray | None = None

    def test_contrasts(self, contrasts: np.ndarray) -> pd.DataFrame:
        """Test each row of `contrasts`: by t with Satterthwaite's df if linear, else by z (infinite df)."""
        estimates, variances = (
            contrasts @ self.coefficients,
            np.vecdot(contrasts @ self.covariance, contrasts),
        )
        errors, df = np.sqrt(variances), np.full(len(contrasts), np.inf)
        if self.covariance_derivatives is not None:
            gradients = np.vecdot(contrasts @ self.covariance_derivatives, contrasts)
            df = 2 * variances**2 / (gradients**2).sum(axis=0)
        margins = stats.t.ppf(0.975, df) * errors
        return pd.DataFrame(
            {
                "estimate": estimates,
                "standard_error": errors,
                "estimate_low": estimates - margins,
                "estimate_high": estimates + margins,
                "statistic": estimates / errors,
                "df": df,
                "p": 2 * stats.t.sf(np.abs(estimates / errors), df),
            }
        )

    def test_jointly(self, contrasts: np.ndarray) -> dict[str, float]:
        """Return a linear model's F test that all `contrasts` are 0, with Fai and Cornelius's (1996) df."""
        _, directions = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)
        tests = self.test_contrasts(directions.T @ contrasts)
        f, df = (tests["statistic"] ** 2).mean(), tests["df"].to_numpy()
        df2 = df.min() if df.min() <= 2 else 2 + len(df) / (1 / (df - 2)).sum()
        return {"statistic": f, "df1": len(df), "df2": df2, "p": stats.f.sf(f, len(df), df2)}


def fit_linear_mixed_model(
    outcome: np.ndarray, fixed: np.ndarray, random: np.ndarray, subjects: np.ndarray
) -> MixedFit:
    """Fit as lme4's `lmer(REML = FALSE)` does. Raise ModelFitError if the fit does not converge.

    `fixed` and `random` are design matrices of full column rank, and `subjects` holds each row's label.
    """
    fixed_transform, random_transform = map(_compute_whitening_transform, (fixed, random))
    fixed, size = fixed @ fixed_transform, random.shape[1]
    least_squares = fixed.T @ outcome / len(outcome)
    residuals = outcome - fixed @ least_squares
    scale = np.sqrt(np.mean(residuals**2))
    no_residual_error = ModelFitError("The model cannot be fitted, because it leaves no residual variance.")
    if scale <= 1e-12 * np.abs(outcome).max():
        raise no_residual_error
    likelihood = LinearLikelihood(
        residuals / scale, fixed, random @ random_transform, pd.factorize(subjects)[0]
    )

    def compute_loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        profile = likelihood.compute_profile(theta)
        if profile.residual_sd < MIN_RELATIVE_RESIDUAL_SD:
            raise no_residual_error
        return profile.loss, profile.gradient[:-1]

    def compute_derivatives(parameters: np.ndarray) -> np.ndarray:
        profile = likelihood.compute_profile(parameters[:-1], np.exp(parameters[-1]))
        return np.append(profile.gradient, profile.covariance)

    theta, _ = _minimise_loss(compute_loss, _build_initial_theta(size))
    profile, factor = likelihood.compute_profile(theta), build_factor(theta, size)
    jacobian = _compute_jacobian(compute_derivatives, np.append(theta, np.log(profile.residual_sd)))
    hessian, derivatives = np.split(jacobian, [len(jacobian)], axis=1)
    derivatives = (_compute_inverse_root(hessian).T @ derivatives).reshape(-1, *profile.covariance.shape)
    transform, random_root = scale * fixed_transform, scale * profile.residual_sd * random_transform @ factor
    return MixedFit(
        coefficients=fixed_transform @ least_squares + transform @ profile.coefficients,
        covariance=transform @ profile.covariance @ transform.T,
        random_covariance=random_root @ random_root.T,
        log_likelihood=-profile.loss - len(outcome) * np.log(scale),
        parameter_count=fixed.shape[1] + len(theta) + 1,
        is_singular=_is_singular(factor),
        residual_sd=scale * profile.residual_sd,
        covariance_derivatives=transform @ derivatives @ transform.T,
    )


def fit_logistic_mixed_model(
    outcome: np.ndarray, fixed: np.ndarray, random: np.ndarray, subjects: np.ndarray
) -> MixedFit:
    """Fit an `outcome` of 0 and 1 as lme4's `glmer` does. The rest is as in `fit_linear_mixed_model`."""
    fixed_transform, random_transform = map(_compute_whitening_transform, (fixed, random))
    fixed, size = fixed @ fixed_transform, random.shape[1]
    if fixed.shape[1] and _has_separation(outcome, fixed):
        raise ModelFitError(
            "The model cannot be fitted, because the predictors separate the outcomes 0 and 1 completely "
            "in part of the data, so an odds ratio is infinite."
        )
    likelihood = LogisticLikelihood(outcome, fixed, random @ random_transform, pd.factorize(subjects)[0])
    theta = _build_initial_theta(size)
    initial = np.append(theta, 4 * fixed.T @ (outcome - 0.5) / len(outcome))
    parameters, hessian = _minimise_loss(likelihood.compute_loss, initial)
    factor = build_factor(parameters[: len(theta)], size)
    root = fixed_transform @ _compute_inverse_root(hessian)[len(theta) :]
    return MixedFit(
        coefficients=fixed_transform @ parameters[len(theta) :],
        covariance=root @ root.T,
        random_covariance=random_transform @ factor @ factor.T @ random_transform.T,
        log_likelihood=-likelihood.compute_loss(parameters)[0],
        parameter_count=len(parameters),
        is_singular=_is_singular(factor),
    )


def _compute_whitening_transform(design: np.ndarray) -> np.ndarray:
    """Return the matrix that makes the columns orthogonal with mean square 1, so that units do not matter."""
    return np.linalg.inv(np.linalg.qr(design / np.sqrt(len(design)), mode="r"))


def _build_initial_theta(size: int) -> np.ndarray:
    return 0.5 * np.eye(size)[np.tril_indices(size)]


def _is_singular(factor: np.ndarray) -> bool:
    return bool(np.linalg.svdvals(factor).min() < MAX_SINGULAR_SD)


def _has_separation(outcome: np.ndarray, fixed: np.ndarray) -> bool:
    """Return whether the coefficients diverge, by Konis's (2007) linear programme."""
    signed_rows = np.unique((fixed * (2 * outcome - 1)[:, None]).round(10), axis=0)
    result = optimize.linprog(
        -signed_rows.sum(axis=0), A_ub=-signed_rows, b_ub=np.zeros(len(signed_rows)), bounds=(-1, 1)
    )
    return bool(result.success and result.fun < -1e-4)


def _minimise_loss(compute_loss: LossFunction, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a verified local minimum and its Hessian. A zero variance can be a saddle point, so restart."""
    for _ in range(MAX_RESTARTS):
        result = optimize.minimize(compute_loss, parameters, jac=True, method="BFGS", options={"gtol": 1e-5})
        hessian = _compute_jacobian(lambda point: compute_loss(point)[1], result.x)
        if not np.isfinite(hessian).all():
            break
        curvatures, directions = np.linalg.eigh(hessian)
        remaining_gain = ((result.jac @ directions) ** 2 / np.maximum(curvatures, MIN_CURVATURE)).sum() / 2
        if curvatures[0] > -MAX_NEGATIVE_CURVATURE and remaining_gain < MAX_REMAINING_LOG_LIKELIHOOD:
            return result.x, hessian
        parameters = result.x + 0.1 * directions[:, 0]
    raise ModelFitError("The model did not converge, so it has no estimates.")


def _compute_jacobian(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Return central differences, with one row per element of `point`."""
    steps = DIFFERENCE_STEP * np.maximum(1, np.abs(point))
    differences = [function(point + step) - function(point - step) for step in np.diag(steps)]
    return np.array(differences) / (2 * steps[:, None])


def _compute_inverse_root(hessian: np.ndarray) -> np.ndarray:
    """Return `root`, where `root @ root.T` inverts `hessian` without a singular fit's flat directions."""
    curvatures, directions = np.linalg.eigh(hessian)
    is_curved = curvatures > min(MIN_CURVATURE, 1e-9 * curvatures[-1])
    return directions[:, is_curved] / np.sqrt(curvatures[is_curved])
