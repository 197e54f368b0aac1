"""The HTML model card of `risk fit` and `risk norms`. It names no participant."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from candychest_analysis.features.catalogue import FEATURES
from candychest_analysis.gaze import typical_distance
from candychest_analysis.report.page import COLOURS, create_figure, format_number, format_percent, write_page
from candychest_analysis.report.risk_plots import plot_calibration, plot_roc
from candychest_analysis.report.risk_tables import (
    build_subgroup_table,
    build_threshold_table,
    format_pair,
    format_value_with_ci,
)
from candychest_analysis.risk.fitting import FAILED_FIT_HINT
from candychest_analysis.risk.model_file import BaselineMetrics, RiskModel, ValidationMetrics
from candychest_analysis.risk.pipeline import CrossValidationResult
from candychest_analysis.risk.streams import format_stream_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_DISPLAYED_WEIGHTS = 15


def write_risk_model_report(path: Path, model: RiskModel, validation: CrossValidationResult | None) -> None:
    thresholds = model.variants[0].screen
    exclusion_reasons = pd.Series(model.card.left_out, dtype=object)
    fit_context = {}
    if thresholds and validation:
        fit_context = {
            "failed_fit_hint": FAILED_FIT_HINT,
            "thresholds": thresholds,
            "metrics": thresholds.figures,
            "plots": _plot_validation(validation),
            "level_table": _build_level_table(thresholds.figures),
            "threshold_table": build_threshold_table(thresholds.figures.thresholds),
            "subgroup_table": build_subgroup_table(thresholds.figures.subgroups),
            "site_table": build_subgroup_table(model.card.held_out_sites),
            "baseline_table": _build_baseline_table(model.card.baselines),
            "quality_table": pd.DataFrame(
                {"Measure": each.name, "Positives": each.positive, "Others": each.negative}
                for each in model.card.quality
            ),
        }
    write_page(
        path,
        "risk_fit.html" if fit_context else "risk_norms.html",
        title=("Risk model" if fit_context else "Norms") + (" (simulated)" if model.simulated else ""),
        model=model,
        card=model.card,
        variant_table=_build_variant_table(model),
        weight_table=_build_weight_table(model),
        exclusion_table=pd.DataFrame(
            [
                (", ".join(names), reason)
                for reason, names in exclusion_reasons.groupby(exclusion_reasons).groups.items()
            ],
            columns=["Columns", "Why"],
        ),
        format_with_ci=format_value_with_ci,
        **fit_context,
    )


def _plot_validation(validation: CrossValidationResult) -> Figure:
    figure = create_figure(10, 3.3)
    roc_axes, permutation_axes, calibration_axes = figure.subplots(1, 3)
    plot_roc(roc_axes, validation.permutation_test.scores, validation.positive, "ROC, a line for each repeat")

    permutation_axes.hist(
        validation.permutation_test.null_distribution,
        bins=np.linspace(0, 1, 51),
        color="#aaaaaa",
        label="shuffled labels",
    )
    permutation_axes.axvline(validation.permutation_test.statistic, color=COLOURS[3], label="real labels")
    permutation_axes.set(title="Permutation test", xlabel="Cross-validated AUC", yticks=[], xlim=(0, 1))
    permutation_axes.margins(y=0.3)
    permutation_axes.legend(frameon=False, fontsize="small", loc="upper left")

    plot_calibration(calibration_axes, validation.probabilities, validation.positive)
    return figure


def _build_level_table(metrics: ValidationMetrics) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Level": f"{level} (merged into medium)"
            if band.merged
            else f"{level} (withheld: too few children)"
            if band.withheld
            else level,
            "Positives": band.n_positive,
            "Others": band.n_negative,
            "Share of this sample": format_percent(band.share),
            "Share of the population": format_percent(band.population_share),
            "Chance of being positive": format_percent(band.probability, 1),
        }
        for level, band in metrics.bands.items()
    )


def _build_baseline_table(baselines: list[BaselineMetrics]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Baseline": baseline.name.replace("_", " "),
            "Children": baseline.n,
            "AUC alone (95% interval)": format_value_with_ci(baseline.auc, baseline.auc_ci),
            "Features alone": baseline.features_auc,
            "Both": baseline.combined_auc,
            "The features add (95% interval)": format_value_with_ci(baseline.gain, baseline.gain_ci),
        }
        for baseline in baselines
    )


def _build_variant_table(model: RiskModel) -> pd.DataFrame:
    rows = []
    full_thresholds = model.variants[0].screen
    for variant in model.variants:
        row: dict[str, object] = {"Data": format_stream_names(variant.streams), "Children": variant.n}
        if variant.screen and full_thresholds:
            metrics = variant.screen.figures
            row["AUC (95% interval)"] = format_value_with_ci(metrics.auc, metrics.auc_ci)
            row["Against all"] = (
                f"{metrics.auc - full_thresholds.figures.auc:+.2f}"
                if variant.screen is not full_thresholds
                else ""
            )
            row["p"] = format_number(metrics.p_value, 3)
            row |= {
                f"{cutoff.name.capitalize()}: sensitivity / specificity": format_pair(cutoff)
                for cutoff in metrics.thresholds
                if not variant.problem
            }
        rows.append(row | {"Gives levels": "no" if variant.problem else "yes"})
    table = pd.DataFrame(rows)
    return table[[*table.columns.drop("Gives levels"), "Gives levels"]]


def _build_weight_table(model: RiskModel) -> pd.DataFrame:
    terms = sorted(model.variants[0].terms, key=lambda term: -abs(term.weight))[:MAX_DISPLAYED_WEIGHTS]
    descriptions = {name: feature.description for name, feature in FEATURES.items()}
    descriptions[typical_distance.FEATURE_NAME] = typical_distance.DESCRIPTION
    table = pd.DataFrame(
        {
            "Feature": term.feature,
            "Meaning": descriptions.get(term.feature),
            "Raises the level when": "higher" if term.weight > 0 else "lower",
            "Weight for one SD": abs(term.weight) if model.kind == "fitted" else None,
            "Typical median": model.reference.get(term.feature, {}).get("p50"),
        }
        for term in terms
    )
    return table.dropna(axis="columns", how="all")
