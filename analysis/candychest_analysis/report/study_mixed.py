"""The page of `study mixed`."""

import pandas as pd

from candychest_analysis.report import study_plots as plots
from candychest_analysis.report.study_groups import build_participant_sections
from candychest_analysis.report.study_page import ReportSection, format_table
from candychest_analysis.study.mixed import MixedStudy
from candychest_analysis.study.mixed_results import format_term_test
from candychest_analysis.study.model_result_types import MixedFields
from candychest_analysis.study.result_text import format_column_with_ci, format_p_value, format_significant
from candychest_analysis.study.results import StudyResults


def build_mixed_sections(study: MixedStudy, results: StudyResults[MixedFields]) -> list[ReportSection]:
    fields, design = results.fields, study.design
    sections = build_participant_sections(results.tables)
    if design.factors:
        sections.append(_build_means_section(study))
    effects = pd.DataFrame(
        {
            "Effect": study.effects.index,
            "Test": [format_term_test(test) for _, test in study.effects.iterrows()],
            "p": [format_p_value(p) for p in study.effects["p"]],
        }
    )
    slopes = study.coefficients[1:]
    unit = "log odds" if design.family == "logistic" else design.outcome.name
    random_text = (
        f"Log-likelihood {fields['log_likelihood']:.2f}, AIC {fields['aic']:.1f}, BIC {fields['bic']:.1f}."
    )
    if fields["residual_sd"]:
        random_text += f" The residual SD is {format_significant(fields['residual_sd'])}."
    sections += [
        ReportSection("Fixed effects", "Each test averages over the other factors (type III).", [effects]),
        ReportSection(
            "Coefficients",
            "Each is a difference from a factor's first level, with other factors at their first level and "
            "numbers at 0.",
            [_format_estimates(study.coefficients, {"Term": study.coefficients["term"]})],
            plots.plot_intervals(
                slopes, slopes["term"], "estimate", f"Estimate ({unit}), with its 95% interval"
            )
            if len(slopes)
            else None,
            is_subsection=True,
            figure_name="coefficients",
        ),
        ReportSection("Random effects of participants", random_text, [format_table(study.random_effects)]),
    ]
    if len(contrasts := study.contrasts):
        labels = {"Contrast": contrasts["first"] + " − " + contrasts["second"]}
        labels |= {"At": contrasts["at"]} if len(design.factors) > 1 else {}
        text = "Holm's correction covers the contrasts of one factor."
        sections.append(ReportSection("Pairwise contrasts", text, [_format_estimates(contrasts, labels)]))
    return [*sections, ReportSection("Methods", fields["methods"])]


def _build_means_section(study: MixedStudy) -> ReportSection:
    design, cells = study.design, study.means.index.to_frame()

    def join_levels(table: pd.DataFrame, factors: list[str]) -> pd.Series:
        return pd.Series([", ".join(levels) for levels in table[factors].to_numpy()], table.index)

    conditions, groups = join_levels(design.data, design.within), join_levels(design.data, design.between)
    cell_keys = [join_levels(cells, design.between), join_levels(cells, design.within)]
    values = design.outcome.groupby([design.participants, conditions]).mean().unstack()[cell_keys[1].unique()]
    label = str(design.outcome.name).replace("_", " ")
    label = f"{label.removesuffix(' s')} (s)" if label.endswith(" s") else label
    label = f"proportion {label}" if design.family == "logistic" else label
    figure = plots.plot_group_means(
        values,
        groups.groupby(design.participants).first(),
        label[:1].upper() + label[1:],
        estimates=study.means.set_axis(pd.MultiIndex.from_arrays(cell_keys)),
    )
    table = cells.reset_index(drop=True).assign(
        **{"Mean [95%]": format_column_with_ci(study.means, "estimate")}
    )
    text = (
        "Each dot is a participant's mean. The bars are the model's 95% intervals for an average participant."
    )
    return ReportSection("Estimated marginal means", text, [table], figure, figure_name="means")


def _format_estimates(tests: pd.DataFrame, labels: dict[str, pd.Series]) -> pd.DataFrame:
    columns = labels | {
        "Estimate [95%]": format_column_with_ci(tests, "estimate"),
        "SE": tests["standard_error"].map(format_significant),
    }
    if "odds_ratio" in tests:
        columns["Odds ratio [95%]"] = format_column_with_ci(tests, "odds_ratio")
    columns["Test"] = [
        f"{'z' if pd.isna(df) else f't({df:.1f})'} = {format_significant(statistic)}"
        for statistic, df in tests[["statistic", "df"]].to_numpy()
    ]
    headings = {"p": "p", "p_holm": "Holm p"}
    return pd.DataFrame(
        columns | {headings[name]: tests[name].map(format_p_value) for name in headings if name in tests}
    )
