"""The contrasts of a time-course design, with their cluster tests and their growth-curve tests."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from candychest_analysis.statistics import clusters
from candychest_analysis.statistics.growth_curves import TERM_NAMES, fit_growth_curves

# With fewer, no permutation can give p < .05.
MIN_PARTICIPANTS, MIN_GROUP_SIZE = 6, 4
CLUSTER_COLUMNS = ["effect", "contrast", "start_s", "end_s", "sum_statistic", "p", "p_uncorrected"]
GROWTH_COLUMNS = [
    "effect",
    "contrast",
    "term",
    "n",
    "estimate",
    "ci_low",
    "ci_high",
    "t",
    "df",
    "p_uncorrected",
    "p",
]


@dataclass(frozen=True)
class Contrast:
    """`values` is participants × bins. Without `predictor`, its mean is tested against zero."""

    effect: str  # chance, within, group or interaction
    name: str
    values: np.ndarray
    predictor: np.ndarray | None = None  # boolean for the first of two groups, else numeric

    def select_complete(self) -> Contrast:
        """Return the contrast without the participants who have no value."""
        mask = np.isfinite(self.values).any(axis=1)
        return Contrast(
            self.effect,
            self.name,
            self.values[mask],
            None if self.predictor is None else self.predictor[mask],
        )

    def compute_min_p(self) -> float:
        """Return the smallest two-sided p value that the distinct permutations allow."""
        count = len(self.values)
        if self.predictor is None:
            return 0.5 ** (count - 1)
        if self.predictor.dtype != bool:
            return 0.0
        first_count = int(self.predictor.sum())
        return (2 if 2 * first_count == count else 1) / math.comb(count, first_count)

    def find_size_problem(self) -> str | None:
        if self.predictor is not None and self.predictor.dtype == bool:
            size = min(self.predictor.sum(), (~self.predictor).sum())
            return (
                f"a group has data of {size} participants, and each needs {MIN_GROUP_SIZE}"
                if size < MIN_GROUP_SIZE
                else None
            )
        if len(self.values) < MIN_PARTICIPANTS:
            return f"{len(self.values)} participants have data for it, and {MIN_PARTICIPANTS} are needed"
        return (
            "its predictor is constant" if self.predictor is not None and not np.ptp(self.predictor) else None
        )


@dataclass(frozen=True)
class TimecourseTests:
    bins: pd.DataFrame
    clusters: pd.DataFrame
    growth_curves: pd.DataFrame
    notes: list[str]


def build_contrasts(
    curves: dict[str, pd.DataFrame], groups: pd.Series | None, chance: float | None
) -> list[Contrast]:
    """Return every pairwise contrast. `groups` is text, or a numeric predictor, indexed like the curves."""
    arrays = {condition: table.to_numpy(float) for condition, table in curves.items()}
    differences = {
        f"{first} − {second}": arrays[first] - arrays[second] for first, second in combinations(arrays, 2)
    }
    contrasts = [Contrast("within", name, values) for name, values in differences.items()]
    if chance is not None:
        contrasts += _build_chance_contrasts(arrays, groups, chance)
    for name, mask, predictor in _iterate_predictors(groups) if groups is not None else ():
        contrasts.append(Contrast("group", name, np.mean(list(arrays.values()), axis=0)[mask], predictor))
        contrasts += [
            Contrast("interaction", f"({name}) × ({pair})", values[mask], predictor)
            for pair, values in differences.items()
        ]
    return [contrast.select_complete() for contrast in contrasts]


def _build_chance_contrasts(
    arrays: dict[str, np.ndarray], groups: pd.Series | None, chance: float
) -> Iterator[Contrast]:
    """Yield a contrast for each group and condition, since a pooled test would hide a group at chance."""
    masks: dict[str | None, np.ndarray | slice] = {None: slice(None)}
    if groups is not None and not pd.api.types.is_numeric_dtype(groups):
        masks = {group: groups.eq(group).to_numpy() for group in sorted(groups.unique())}
    for (group, mask), (condition, values) in product(masks.items(), arrays.items()):
        name = ", ".join(filter(None, [group, condition if len(arrays) > 1 else None])) or "mean"
        yield Contrast("chance", f"{name} − chance", values[mask] - chance)


def _iterate_predictors(groups: pd.Series) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if pd.api.types.is_numeric_dtype(groups):
        yield f"slope on {groups.name}", np.ones(len(groups), dtype=bool), groups.to_numpy(float)
        return
    for first, second in combinations(sorted(groups.unique()), 2):
        mask = groups.isin([first, second]).to_numpy()
        yield f"{first} − {second}", mask, groups[mask].eq(first).to_numpy()


def run_tests(
    contrasts: list[Contrast], edges_s: np.ndarray, basis: np.ndarray, *, permutations: int, seed: int
) -> TimecourseTests:
    notes, bin_tables, cluster_rows, growth_rows = [], [], [], []
    for contrast in contrasts:
        if problem := contrast.find_size_problem():
            notes.append(f"'{contrast.name}' is not tested: {problem}.")
            continue
        test = _run_cluster_test(contrast, permutations, np.random.default_rng(seed))
        if np.isnan(test.t).all():
            notes.append(f"'{contrast.name}' is not tested: no time bin has enough participants.")
            continue
        keys = {"effect": contrast.effect, "contrast": contrast.name}
        counts = np.isfinite(contrast.values).sum(axis=0)
        bin_tables.append(
            pd.DataFrame(
                {
                    **keys,
                    "start_s": edges_s[:-1],
                    "end_s": edges_s[1:],
                    "n": counts,
                    "t": test.t,
                    "threshold": test.threshold,
                }
            )
        )
        cluster_rows += [
            {
                **keys,
                "start_s": edges_s[start],
                "end_s": edges_s[stop],
                "sum_statistic": total,
                "p_uncorrected": p,
            }
            for start, stop, total, p in test.clusters
        ]
        coefficients = Contrast(
            contrast.effect, contrast.name, fit_growth_curves(contrast.values, basis), contrast.predictor
        ).select_complete()
        if problem := coefficients.find_size_problem():
            notes.append(
                f"The growth curves of '{contrast.name}' are not tested: {problem}. A curve needs two "
                f"thirds of the bins."
            )
        else:
            growth_rows += [keys | row for row in _test_coefficients(coefficients)]
    bins = (
        pd.concat(bin_tables, ignore_index=True)
        if bin_tables
        else pd.DataFrame(columns=["effect", "contrast"])
    )
    cluster_table, growth = (
        pd.DataFrame(cluster_rows, columns=CLUSTER_COLUMNS),
        pd.DataFrame(growth_rows, columns=GROWTH_COLUMNS),
    )
    contrast_counts = bins.groupby("effect")["contrast"].nunique()
    for contrast in contrasts:
        min_p = contrast.compute_min_p() * contrast_counts.get(contrast.effect, 0)
        if min_p >= clusters.ALPHA and not contrast.find_size_problem():
            notes.append(
                f"'{contrast.name}' cannot reach p < .05: with {len(contrast.values)} participants, the "
                f"smallest corrected p is about {min(min_p, 1):.2f}."
            )
    cluster_table["p"] = (
        (cluster_table["p_uncorrected"] * cluster_table["effect"].map(contrast_counts))
        .astype(float)
        .clip(upper=1)
    )
    for _, p_values in growth["p_uncorrected"].dropna().groupby(growth["effect"]):
        growth.loc[p_values.index, "p"] = multipletests(p_values, method="holm")[1]
    return TimecourseTests(bins, cluster_table, growth, notes)


def _run_cluster_test(
    contrast: Contrast, permutations: int, rng: np.random.Generator
) -> clusters.ClusterTest:
    if contrast.predictor is None:
        return clusters.run_sign_flip_test(contrast.values, permutations=permutations, rng=rng)
    run_test = clusters.run_group_test if contrast.predictor.dtype == bool else clusters.run_slope_test
    return run_test(contrast.values, contrast.predictor, permutations=permutations, rng=rng)


def _test_coefficients(contrast: Contrast) -> Iterator[dict[str, object]]:
    predictor, count = contrast.predictor, len(contrast.values)
    for term, values in zip(TERM_NAMES, contrast.values.T, strict=False):
        if predictor is None:
            estimate, error, df = values.mean(), values.std(ddof=1) / np.sqrt(count), count - 1.0
        elif predictor.dtype == bool:
            groups = values[predictor], values[~predictor]
            variances, sizes = np.array([(group.var(ddof=1) / len(group), len(group)) for group in groups]).T
            estimate, error = groups[0].mean() - groups[1].mean(), np.sqrt(variances.sum())
            df = error**4 / (variances**2 / (sizes - 1)).sum() if error else np.nan
        else:
            fit = stats.linregress(predictor, values)
            estimate, error, df = fit.slope, fit.stderr, count - 2.0
        row: dict[str, object] = {"term": term, "n": count, "estimate": estimate}
        if np.ptp(values) > clusters.ROUNDING_TOLERANCE * np.abs(contrast.values).max() and error > 0:
            margin, t = stats.t.ppf(0.975, df) * error, estimate / error
            row |= {
                "ci_low": estimate - margin,
                "ci_high": estimate + margin,
                "t": t,
                "df": df,
                "p_uncorrected": 2 * stats.t.sf(abs(t), df),
            }
        yield row
