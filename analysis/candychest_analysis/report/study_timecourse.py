"""The sections and figures of the time-course page."""

from typing import TYPE_CHECKING

import pandas as pd

from candychest_analysis.face.columns import ACTION_UNITS, EMOTIONS
from candychest_analysis.report.page import COLOURS, create_figure
from candychest_analysis.report.study_page import ReportSection, format_table
from candychest_analysis.report.study_plots import escape_labels
from candychest_analysis.statistics.clusters import ALPHA
from candychest_analysis.study.results import StudyResults
from candychest_analysis.study.timecourse.inputs import ALL_LEVEL, TimecourseData
from candychest_analysis.study.timecourse.methods import BOUNDS_CAUTION
from candychest_analysis.study.timecourse.results import TimecourseFields
from candychest_analysis.study.timecourse.session_signals import ARBITRARY_PUPIL_NAME
from candychest_common.normalisation import normalise_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_CONTRASTS = 12
TABLE_HEADINGS = {
    **{name: name.capitalize() for name in ("effect", "contrast", "term", "estimate")},
    **{"start s": "Start (s)", "end s": "End (s)", "sum statistic": "Sum of t"},
    **{"ci low": "95% CI from", "ci high": "to"},
}


def build_timecourse_sections(
    data: TimecourseData, results: StudyResults[TimecourseFields], *, chance: float | None
) -> list[ReportSection]:
    tables, label = results.tables, _format_value_label(data)
    event_name = escape_labels([data.event])[0].replace("_", " ").strip("* ")
    event_name = event_name.lower() if event_name.isupper() else event_name
    time_label = f"Time from {event_name} (s)" if data.event else "Time (s)"
    means = tables["means"].copy()
    if data.kind == "looking" and not data.rules.baseline_s:  # a t interval can exceed a proportion's range
        means[["ci_low", "ci_high"]] = means[["ci_low", "ci_high"]].clip(0, 1)
    sections = [
        ReportSection(
            "Time course",
            "Means of the participants, with their 95% confidence intervals."
            + " The dashed line is chance." * (chance is not None),
            figure=_plot_curves(means, label, time_label, chance, show_fit=False),
            figure_name="means",
        )
    ]
    if len(tables["bin_tests"]):
        sections.append(
            ReportSection(
                "Cluster permutation tests",
                f"Dashed lines are the threshold, and shaded clusters have p < .05. {BOUNDS_CAUTION}",
                [
                    format_table(tables["clusters"].astype({"start_s": str, "end_s": str}))
                    .drop(columns="p uncorrected")
                    .rename(columns=TABLE_HEADINGS)
                ],
                _plot_statistics(tables["bin_tests"], tables["clusters"], time_label),
                figure_name="clusters",
            )
        )
    if tables["means"]["growth_curve"].notna().any():
        sections.append(
            ReportSection(
                "Growth curves",
                "Points are the means of the bins, and lines the mean of the participants' polynomials.",
                [
                    format_table(tables["growth_curves"].infer_objects()).rename(
                        columns=TABLE_HEADINGS | {"p": "Holm p", "p uncorrected": "p"}
                    )
                ],
                _plot_curves(means, label, time_label, chance, show_fit=True),
                figure_name="growth_curves",
            )
        )
    return [
        *sections,
        ReportSection("Participants", tables=[tables["flow"]]),
        ReportSection("Methods", results.fields["methods"]),
    ]


def _format_value_label(data: TimecourseData) -> str:
    value = data.options.value
    pattern = f"*{value.strip('*')}" if value.endswith("*") and "," not in value else value
    name, aoi_name = normalise_name(value), " ".join(pattern.replace("*", "any_").replace("_", " ").split())
    pupil_unit = "arbitrary units" if name == ARBITRARY_PUPIL_NAME else "mm"
    label = {
        "looking": f"Proportion of looking at {aoi_name}",
        "pupil": f"Pupil size ({pupil_unit})" if data.event else "Pupil size",
        "face": f"{name.upper() if name in ACTION_UNITS else name.capitalize()} intensity"
        if name in (*ACTION_UNITS, *EMOTIONS)
        else name.replace("_", " ").capitalize(),
    }.get(data.kind or "", value)
    return escape_labels([label])[0] + ",\nchange from baseline" * bool(data.rules.baseline_s)


def _plot_curves(
    means: pd.DataFrame, label: str, time_label: str, chance: float | None, *, show_fit: bool
) -> Figure:
    """Plot a line for each condition in a panel for each group, or the groups in one panel."""
    line_key, panel_key = (
        ("condition", "group") if means["condition"].nunique() > 1 else ("group", "condition")
    )
    panels, line_names = list(means.groupby(panel_key)), sorted(means[line_key].unique())
    column_count = min(len(panels), 3)
    row_count = -(-len(panels) // column_count)
    figure = create_figure(4.5 + 1.8 * column_count, 0.8 + 2.8 * row_count)
    grid = figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).ravel()
    handles = {}
    for axes, (title, panel) in zip(grid, panels, strict=False):
        for name, curve in panel.groupby(line_key):
            colour, time_s = (
                COLOURS[line_names.index(name) % len(COLOURS)],
                (curve["start_s"] + curve["end_s"]) / 2,
            )
            if show_fit:
                axes.plot(time_s, curve["mean"], ".", color=colour, alpha=0.5, ms=4)
            else:
                axes.fill_between(time_s, curve["ci_low"], curve["ci_high"], color=colour, alpha=0.2, lw=0)
            handles[name] = axes.plot(time_s, curve["growth_curve" if show_fit else "mean"], color=colour)[0]
        if chance is not None:
            axes.axhline(chance, color="grey", ls="--", lw=0.8)
        if panel["start_s"].min() < 0 < panel["end_s"].max():
            axes.axvline(0, color="grey", lw=0.8)
        axes.set_title("" if title == ALL_LEVEL else escape_labels([title])[0], fontsize=11)
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.supxlabel(time_label, fontsize=10)
    figure.supylabel(label, fontsize=10, ha="left", multialignment="center")
    if line_names != [ALL_LEVEL]:
        figure.legend(
            handles.values(), escape_labels(handles), loc="outside upper center", ncols=4, frameon=False
        )
    return figure


def _plot_statistics(bins: pd.DataFrame, clusters: pd.DataFrame, time_label: str) -> Figure:
    contrasts = list(bins.groupby("contrast", sort=False))[:MAX_PLOTTED_CONTRASTS]
    figure = create_figure(6.3, 0.6 + 1.7 * len(contrasts))
    grid = figure.subplots(len(contrasts), sharex=True, squeeze=False).ravel()
    for axes, (name, rows) in zip(grid, contrasts, strict=True):
        axes.plot((rows["start_s"] + rows["end_s"]) / 2, rows["t"], color="black")
        for sign in (-1, 1):
            axes.axhline(sign * rows["threshold"].iloc[0], color="grey", ls="--", lw=0.8)
        for cluster in clusters[clusters["contrast"].eq(name) & clusters["p"].lt(ALPHA)].itertuples():
            axes.axvspan(cluster.start_s, cluster.end_s, color=COLOURS[0], alpha=0.2, lw=0)
        axes.set_title(str(name)[:80], fontsize=10, loc="left", parse_math=False)
        axes.set_ylabel("t", style="italic")
    grid[-1].set_xlabel(time_label)
    return figure
