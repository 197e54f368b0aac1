"""`candychest risk`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.command import (
    CommandResult,
    OrderedGroup,
    combine_options,
    command,
    flag,
    option,
    overwrite_option,
)

SIMULATED_NOTICE = "SIMULATED: this comes from simulated children, and says nothing about a real one."
PRIVATE_FILE_NOTICE = "(identifies the children: keep it beside the model, and never share it)"
SOURCE_HELP = "A table of features (CSV, xlsx, sav), or a directory of sessions."

source_argument = argument("source", type=Path, metavar="TABLE|DIR", help=SOURCE_HELP)
model_output_option = option(
    "--out",
    type=Path,
    required=True,
    help="The model file to write. Its report and private file go beside it.",
)
labels_option = option("--labels", type=Path, help="A table with an ID column and the label column.")
participant_option = option("--participant", help="The ID column, if its name is not an obvious one.")
negative_option = option("--negative", help="The comparison group's label. By default, everybody else.")
column_options = combine_options(
    option("--features", metavar="A,B", help="Use only these columns."),
    option("--exclude", metavar="A,B", help="Leave these columns out."),
)
missing_values_option = option(
    "--missing-values",
    metavar="-999,…",
    help="Codes that mean a missing value; 'none' if there are no codes.",
)
direction_options = combine_options(
    option("--higher", metavar="A,B", help="Your own features that are expected to be higher in autism."),
    option("--lower", metavar="A,B", help="Those expected to be lower."),
)
group_options = combine_options(
    option("--label", required=True, help="The column that holds each child's group."),
    option("--positive", required=True, help="The label of the autistic group."),
)
new_children_option = flag(
    "--new-children", help="IDs that the model was fitted on mean other children here."
)
scores_option = option(
    "--scores",
    metavar="FILE|NUMBER",
    help="Questionnaire scores by ID, or one child's score, if the model takes them.",
)
seed_option = option("--seed", default=0, help="Seeds the folds and the permutations.")


def _format_thresholds(result: CommandResult) -> Iterator[str]:
    for cutoff in result["thresholds"]:
        yield (
            f"Cut-off      {cutoff['name']}: sensitivity {cutoff['sensitivity']:.0%}, "
            f"specificity {cutoff['specificity']:.0%}"
        )


def _format_fit(result: CommandResult) -> Iterator[str]:
    low, high = result["auc_ci"]
    yield f"Children     {result['n']}"
    yield (
        f"AUC          {result['auc']:.2f} (95% interval {low:.2f} to {high:.2f}), "
        f"p = {result['p_value']:.3f}"
    )
    if result["usable"]:
        yield from _format_thresholds(result)
        level_proportions = (
            f"{level} withheld (too few children)" if band["withheld"] else f"{level} {band['share']:.0%}"
            for level, band in result["bands"].items()
        )
        yield f"Levels       {', '.join(level_proportions)}"
    else:
        yield result["reason"]
    if result["adjusted_for"]:
        yield f"Adjusted for {', '.join(result['adjusted_for'])}"
    for baseline in result["baseline_comparisons"]:
        yield (
            f"Baseline     {baseline['name'].replace('_', ' ')} alone: AUC {baseline['auc']:.2f}; "
            f"with the features: {baseline['combined_auc']:.2f}"
        )
    if result["site_note"]:
        yield result["site_note"]
    yield from _format_model(result)


def _format_norms(result: CommandResult) -> Iterator[str]:
    yield f"Children     {result['n']}"
    yield "A level from norms means 'unlike these children'. Its sensitivity to autism is unknown."
    yield from _format_model(result)


def _format_model(model: CommandResult) -> Iterator[str]:
    features = model["features"]
    yield f"Features     {', '.join(features) if len(features) <= 8 else len(features)}"
    if model["left_out"]:
        yield f"Left out     {len(model['left_out'])} columns, which the report lists"
    yield f"Model        {model['model']}"
    yield f"Report       {model['report']}"
    if model["private_file"]:
        yield f"Private      {model['private_file']} {PRIVATE_FILE_NOTICE}"
    yield from model["warnings"]
    if model["simulated"]:
        yield SIMULATED_NOTICE


def _format_levels(result: CommandResult) -> Iterator[str]:
    for row_number, row in enumerate(result["rows"], start=1):
        probability_text = f"probability {row['probability']:.1%}" if row["probability"] is not None else None
        details = "  ".join(
            filter(None, [row["level"] or "no level", probability_text, row["reason"], row["notes"]])
        )
        yield f"{row['participant'] or f'row {row_number}':12} {details}"
    yield from result["warnings"]
    if result["kind"] == "norms":
        yield "These levels mean 'unlike the reference group'. Their sensitivity to autism is unknown."
    elif any(result["levels"]):
        yield f"The probabilities assume a prevalence of {result['prevalence']:.1%}."
    if result["simulated"]:
        yield SIMULATED_NOTICE
    yield "A level is no diagnosis, and 'low' rules nothing out. A worried parent should seek an assessment."


def _format_validation(result: CommandResult) -> Iterator[str]:
    yield f"Children     {result['n_positive']} positives, {result['n_negative']} others"
    yield "AUC          {:.2f} (95% interval {:.2f} to {:.2f})".format(result["auc"], *result["auc_ci"])
    yield from _format_thresholds(result)
    for group in result["flow"]:
        counts = (
            f"{group[level]} {level.replace('_', ' ')}" for level in ("low", "medium", "high", "no_level")
        )
        yield f"{group['name']:12} {', '.join(counts)}"
    yield f"Report       {result['report']}"
    yield from result["warnings"]
    if result["simulated"]:
        yield SIMULATED_NOTICE


def _format_plan(result: CommandResult) -> Iterator[str]:
    yield f"To fit       {result['children_per_group']} children in each group"
    yield f"Power        {result['power']:.0%} of such studies pass the test"
    yield f"Model's AUC  {result['model_auc']:.2f} ± {result['precision']:.2f}, best {result['auc']:.2f}"
    yield f"To validate  {result['validation_children_per_group']} more in each group, for the same precision"
    yield "Simulated, for matched groups with complete data. Recruit more: some children get no level."


def _format_handout(result: CommandResult) -> Iterator[str]:
    for entry in result["pages"]:
        yield "  ".join(
            filter(None, [entry["page"], entry["level"] or "no level", entry["reason"], *entry["notes"]])
        )
    yield from result["warnings"]


def _format_strip(result: CommandResult) -> Iterator[str]:
    if not result["stripped"]:
        yield f"{result['model']} holds no hashes of IDs, and is unchanged."
        return
    yield f"Model        {result['model']}"
    yield f"Private      {result['private_file']} {PRIVATE_FILE_NOTICE}"
    yield "Earlier copies of the model still hold the hashes; replace them."


@command(_format_fit)
@source_argument
@group_options
@model_output_option
@negative_option
@labels_option
@participant_option
@column_options
@option("--questionnaire", metavar="A,B", help="Columns of questionnaire scores, in the table or the labels.")
@direction_options
@option("--site", help="The site column, if its name is not an obvious one.")
@option("--sensitivity", default=0.9, help="The proportion of positives to keep out of 'low'.")
@option("--specificity", default=0.9, help="The proportion of the others to keep out of 'high'.")
@option(
    "--prevalence",
    type=float,
    help="The proportion of positives where the model is used. [default: 0.03, assumed]",
)
@option("--permutations", default=199, help="How many times the test shuffles the labels.")
@seed_option
@missing_values_option
@overwrite_option
def fit(**options: Any) -> CommandResult:
    """Fit a risk model on labelled children, and validate it by nested cross-validation.

    With sessions, --features can name streams and typical_gaze_distance, as in gaze,typical_gaze_distance.

    Example: candychest risk fit sessions --labels groups.xlsx --label group --positive ASD --out model.json
    """
    return candychest.risk_fit(**options)


@command(_format_norms)
@source_argument
@model_output_option
@direction_options
@labels_option
@option("--label", help="The group column, if not all children are typical.")
@option("--typical", help="The label of the typical children.")
@participant_option
@missing_values_option
@overwrite_option
def norms(**options: Any) -> CommandResult:
    """Fit norms on 20 or more typical children. Their levels mean "unlike this group".

    Example: candychest risk norms typical_sessions --out norms.json
    """
    return candychest.risk_norms(**options)


@command(_format_levels)
@argument("model", help="A model file, or 'demo'.")
@argument("table", type=Path, metavar="TABLE|DIR", help=SOURCE_HELP)
@option("--out", type=Path, help="Also write the levels to this CSV file.")
@participant_option
@new_children_option
@scores_option
@missing_values_option
@overwrite_option
def apply(**options: Any) -> CommandResult:
    """Give a level for each row of a table, or the reason why there is none.

    Example: candychest risk apply model.json features.csv --out levels.csv
    """
    return candychest.risk_apply(**options)


@command(_format_validation)
@argument("model", help="A model file. It is not changed.")
@source_argument
@group_options
@option("--out", type=Path, required=True, help="The directory for the report, the metrics and the levels.")
@negative_option
@labels_option
@participant_option
@option("--subgroups", metavar="A,B", help="Columns to report by, besides age, sex and site.")
@option(
    "--prevalence", type=float, help="For predictive values and the decision curve. [default: the model's]"
)
@new_children_option
@missing_values_option
@overwrite_option
def validate(**options: Any) -> CommandResult:
    """Validate a frozen model on a new labelled cohort.

    Example: candychest risk validate model.json cohort.csv --label group --positive ASD --out validation
    """
    return candychest.risk_validate(**options)


@command(_format_plan)
@option("--auc", type=float, help="The AUC of the best possible score. [default: 0.8]")
@option("--effect-size", type=float, help="The same as Cohen's d, in place of --auc.")
@option("--precision", default=0.1, help="The half-width of the AUC's 95% interval.")
@option("--power", default=0.8, help="The probability that the model passes its test.")
@option("--features", default=6, help="How many features the fit gets.")
@option("--informative", type=int, help="How many of them differ between the groups. [default: up to 6]")
@flag("--directions", help="The directions of those are fixed in advance.")
@option("--seed", default=0, help="Seeds the simulation.")
def plan(**options: Any) -> CommandResult:
    """Find the sample size that a study needs, by simulation.

    Example: candychest risk plan --auc 0.8 --precision 0.08
    """
    return candychest.risk_plan(**options)


@command(_format_handout)
@argument("model", help="A model file, made from real children.")
@source_argument
@option("--out", type=Path, required=True, help="The directory for the pages.")
@option("--next-steps", metavar="TEXT", help="What your lab offers next, unless parent_page.yaml says it.")
@option("--prevalence", type=float, help="The proportion of autistic children among those that you screen.")
@option("--language", metavar="DIR", help="A directory with parent_page.yaml. [default: that of lab.yaml]")
@scores_option
@participant_option
@new_children_option
@missing_values_option
@overwrite_option
def handout(**options: Any) -> CommandResult:
    """Write a printable page for each child's parent.

    Example: candychest risk handout model.json P07_visit1.h5 --next-steps "We will call you." --out pages
    """
    return candychest.risk_handout(**options)


@command(_format_strip)
@argument("model", type=Path, help="A model file of version 0.3.1 or earlier. It is rewritten in place.")
@flag("--overwrite", help="Replace a private file that exists.")
def strip(**options: Any) -> CommandResult:
    """Move the hashes of the children's IDs from a model to its private file. Its levels stay the same.

    Example: candychest risk strip model.json
    """
    return candychest.risk_strip(**options)


risk = OrderedGroup(
    "risk",
    [plan, fit, norms, validate, apply, handout, strip],
    help="Plan, fit, validate and apply risk models.",
)
