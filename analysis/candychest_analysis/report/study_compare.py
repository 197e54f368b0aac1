"""The page of `study compare`."""

from candychest_analysis.report import study_groups
from candychest_analysis.report import study_plots as plots
from candychest_analysis.report.study_page import ReportSection
from candychest_analysis.study.group_study import GroupStudy
from candychest_analysis.study.result_types import ComparisonFields
from candychest_analysis.study.results import StudyResults

ANOVA_TEXT = "Sums of squares are of type III."
HOLM_CORRECTION_TEXT = " Holm's correction covers one effect in all measures."
SPHERICITY_CORRECTION_TEXT = (
    " Degrees of freedom and p have the Greenhouse–Geisser correction, by the factor ε."
)


def build_comparison_sections(
    study: GroupStudy, results: StudyResults[ComparisonFields], *, split_by: str | None
) -> list[ReportSection]:
    study_values, overall, tables = study.study_values, study.overall, results.tables
    sections = study_groups.build_participant_sections(tables)
    if study_values.repeated or len(overall.values.columns) == 1:
        text = "Each dot is a participant. The bars are 95% intervals of the groups' means."
        sections.append(
            ReportSection(
                "Means",
                text,
                figure=plots.plot_group_means(overall.values, overall.groups, study_values.value_label),
                figure_name="means",
            )
        )
    else:
        figure = plots.plot_effect_sizes(overall.post_hoc)
        sections.append(ReportSection("Effect sizes", figure=figure, figure_name="effect_sizes"))
    sections.append(
        ReportSection(
            "Analysis of variance",
            ANOVA_TEXT
            + HOLM_CORRECTION_TEXT * ("p_holm" in overall.anova)
            + SPHERICITY_CORRECTION_TEXT * bool(overall.within),
            [study_groups.format_anova_table(overall.anova)],
        )
    )
    if study.without_neutral:
        text = (
            "Neutral is what the other emotions leave over, so it hides a difference in how much the "
            "groups show at all."
        )
        figure = plots.plot_group_means(
            study.without_neutral.values, overall.groups, study_values.value_label
        )
        sections.append(
            ReportSection(
                "Without neutral",
                text,
                [study_groups.format_anova_table(study.without_neutral.anova)],
                figure,
                is_subsection=True,
            )
        )
    text = "A difference is the first group minus the second. Holm's correction covers the rows of one table."
    sections.append(ReportSection("Follow-ups", text, study_groups.format_post_hoc_tables(overall.post_hoc)))
    if not overall.level_pairs.empty:
        sections.append(
            ReportSection(
                "Between the levels, over all groups",
                tables=[study_groups.format_level_pair_table(overall.level_pairs)],
                is_subsection=True,
            )
        )
    if study.subsets:
        text = f"The same analysis for each {split_by}. Holm's correction covers all of them."
        formatted_tables = [
            study_groups.format_anova_table(tables["part_anova"].set_index("effect")),
            *study_groups.format_post_hoc_tables(tables["part_follow_ups"]),
        ]
        labelled_tests = tables["part_follow_ups"].assign(
            measure=lambda rows: rows["part"] + ", " + rows["measure"]
        )
        sections.append(
            ReportSection(f"By {split_by}", text, formatted_tables, plots.plot_effect_sizes(labelled_tests))
        )
    return [*sections, ReportSection("Methods", results.fields["methods"])]
