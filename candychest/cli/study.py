"""`candychest study`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from click import argument

import candychest
from candychest.cli.coding import agreement
from candychest.cli.command import (
    CommandResult,
    OrderedGroup,
    combine_options,
    command,
    flag,
    option,
    overwrite_option,
    workers_option,
)
from candychest.cli.export import aois_option
from candychest.cli.risk import missing_values_option

inputs_argument = partial(argument, "inputs", type=Path, nargs=-1, required=True)
# Accepts a comma-separated list, and may be repeated.
name_list_option = partial(
    option, multiple=True, callback=lambda _context, _option, values: ",".join(values) or None
)
output_and_group_options = combine_options(
    option("--out", type=Path, required=True, help="The directory for the report and its CSV files."),
    option("--labels", type=Path, help="A table with each participant's ID and group: CSV, xlsx or SPSS."),
    option("--subject", help="The ID column, if it has a non-standard name."),
    option("--group", help="The group column, if it is not 'group' or 'diagnosis'."),
    missing_values_option,
)
between_option = name_list_option("--between", help="A further factor between subjects, such as sex.")
covariate_option = name_list_option("--covariate", help="A numeric column to adjust for, such as age.")
where_option = option(
    "--where",
    multiple=True,
    callback=lambda _context, _option, conditions: conditions or None,
    help="Keep only the rows that meet a condition: task=deception, group=ASD,TD, 'age<60'. May be repeated.",
)
scheduler_option = option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the files."
)
row_study_options = combine_options(where_option, workers_option, scheduler_option, overwrite_option)
features_option = name_list_option("--features", help="The features or columns, as A,B. [default: all]")
action_units_option = flag("--action-units", help="Use the action units in place of the emotions.")
least_found_option = option(
    "--least-found", default=0.25, help="Exclude a recording with a face in a smaller fraction of frames."
)


def _format_study(result: CommandResult) -> Iterator[str]:
    yield from result["summary"]
    yield from (f"Note: {warning}" for warning in result["warnings"])
    yield f"Report: {result['report']}"


@command(_format_study)
@inputs_argument(
    help="Sessions or videos to analyse; or two or more runs, each a face table or a directory of them."
)
@output_and_group_options
@covariate_option
@action_units_option
@option(
    "--changed-s",
    default=20.0,
    help="Seconds of each video to re-encode, rescale, dim and thin out. 0 skips that.",
)
@least_found_option
@workers_option
@overwrite_option
def retest(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Test whether face analysis gives the same results twice.

    Example: candychest study retest sessions --out retest

    Example: candychest study retest run1 run2 run3 --labels groups.csv --out retest
    """
    return candychest.study_retest(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions, face tables, videos or directories; or one table of values.")
@output_and_group_options
@name_list_option("--within", help="In a table: the column of each repeated factor.")
@name_list_option("--value", help="In a table: the column or columns to compare.")
@between_option
@covariate_option
@option("--by", help="Also analyse each part: 'scene', or a column of the table.")
@option("--features", help="Features or face columns to compare, as A,B; or 'all'.")
@name_list_option("--without", help="Emotions or levels to leave out, as A,B.")
@where_option
@action_units_option
@least_found_option
@workers_option
@overwrite_option
def compare(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Compare groups by a mixed ANOVA, with post-hoc tests and effect sizes.

    Example: candychest study compare sessions --labels groups.csv --covariate age --out results

    Example: candychest study compare scores.csv --subject id --within time --value score --out results
    """
    return candychest.study_compare(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions, face tables or directories.")
@output_and_group_options
@between_option
@covariate_option
@option("--condition", help="The tables' column of conditions, or 'filename' for files like P01_happy.csv.")
@name_list_option("--conditions", help="Use only these conditions, as A,B.")
@least_found_option
@option("--seed", default=0, help="The seed of the permutations.")
@workers_option
@overwrite_option
def ambiguity(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Measure how ambiguous and how distinct each child's expressions are.

    Sessions take their conditions from the game's events.

    Example: candychest study ambiguity sessions --labels groups.csv --out results
    """
    return candychest.study_ambiguity(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions or directories of them; or one table with a row for each sample.")
@option(
    "--value", required=True, help="An AOI such as '*_face', 'pupil', or a face measure; or a table's column."
)
@option("--event", help="In sessions: the kind of marker, or the imported message, that is time 0.")
@option("--time", help="In a table: the column of time, in seconds.")
@option("--trial", help="In a table: the column of trials, for track loss and baselines.")
@output_and_group_options
@option("--within", help="The column, or the marker's or trial's field, that holds the condition.")
@where_option
@aois_option
@option("--bin-s", default=0.1, help="The width of a time bin.")
@option("--start-s", type=float, help="The window's start. [default: -0.5, or a table's first time]")
@option("--end-s", type=float, help="The window's end. [default: 3, or a table's last time]")
@option("--max-track-loss", type=float, help="Exclude a trial that loses more than this. [default: 0.5]")
@option(
    "--baseline-s", type=float, help="Subtract the mean of this long before time 0. [default: 0.5 for pupil]"
)
@flag("--pupil", help="In a table: the values are pupil sizes, so interpolate blinks.")
@option("--chance", type=float, help="Also test each condition against this value.")
@option("--degree", default=3, help="The degree of the growth curves.")
@option("--permutations", default=9999, help="The number of permutations.")
@option("--seed", default=0, help="The seed of the permutations.")
@workers_option
@scheduler_option
@overwrite_option
def timecourse(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Compare looking, expression or pupil size over time, by cluster permutation tests and growth curves.

    Example: candychest study timecourse sessions --event question --value "*_face" --within task --out out

    Example: candychest study timecourse gaze.csv --subject id --time t --value target --within word --out out
    """
    return candychest.study_timecourse(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions or directories of them; or one table with a row for each trial.")
@option("--value", required=True, help="The outcome's column, such as correct or dwell_proportion.")
@output_and_group_options
@name_list_option("--within", help="Factors that vary within a child, such as task,visitor.")
@between_option
@name_list_option("--predictor", help="A numeric column to cross with the factors, such as trial.")
@name_list_option("--covariate", help="A column to adjust for, such as age.")
@name_list_option(
    "--slopes", help="The random slopes, as A,B; or 'none'. [default: all effects within a child]"
)
@aois_option
@option("--family", metavar="linear|logistic", help="The model. [default: logistic for values of 0 and 1]")
@flag("--log", help="Model the logarithm of the value, as is usual for response times.")
@row_study_options
def mixed(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Fit a linear or logistic mixed-effects model to single trials.

    Example: candychest study mixed sessions --labels groups.csv --value correct --within task --out results
    """
    return candychest.study_mixed(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions or directories of them; or one table of features.")
@name_list_option("--score", required=True, help="The columns of scores, such as ados,scq.")
@output_and_group_options
@features_option
@name_list_option("--covariate", help="A column to partial out, such as age or sex.")
@option("--method", default="spearman", metavar="spearman|pearson", help="The coefficient.")
@row_study_options
def correlate(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Correlate features with scores such as ADOS, SCQ or IQ, within groups.

    Example: candychest study correlate sessions --labels groups.csv --score ados --covariate age --out out
    """
    return candychest.study_correlate(*inputs, **options)


@command(_format_study)
@inputs_argument(help="Sessions or directories of them; or one table with a row for each visit or trial.")
@output_and_group_options
@features_option
@option("--visit", help="In a table: the column of visits, if it is not 'visit'.")
@row_study_options
def reliability(inputs: tuple[Path, ...], **options: Any) -> CommandResult:
    """Estimate each feature's reliability between visits and between split halves.

    Example: candychest study reliability sessions --out results
    """
    return candychest.study_reliability(*inputs, **options)


study = OrderedGroup(
    "study",
    [retest, compare, mixed, correlate, reliability, agreement, ambiguity, timecourse],
    help="Run a study's statistics.",
)
