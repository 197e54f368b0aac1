"""The methods paragraph of a time-course study."""

from candychest_analysis.gaze.aoi_hits import STEP_S
from candychest_analysis.gaze.pupil import BLINK_MARGIN_S, MAX_INTERPOLATED_GAP_S
from candychest_analysis.statistics.clusters import MIN_BIN_PARTICIPANTS
from candychest_analysis.study.result_text import format_software_versions
from candychest_analysis.study.timecourse.contrasts import TimecourseTests
from candychest_analysis.study.timecourse.inputs import TimecourseData
from candychest_common.errors import format_list

BOUNDS_CAUTION = (
    "A cluster's bounds are no onsets or offsets: its p value says that the time courses differ, and not "
    "when (Sassenhagen & Draschkow, 2019)."
)
GAZE_DESCRIPTIONS = {
    "tracker": "An eye tracker's fixations were identified by a noise-adaptive velocity threshold (I-VT)",
    "webcam": "Webcam gaze was estimated from the video, without fixation detection",
}


def format_methods(
    data: TimecourseData,
    tests: TimecourseTests,
    *,
    chance: float | None,
    degree: int,
    permutations: int,
    seed: int,
    is_slope: bool,
) -> str:
    sentences = _describe_data(data)
    effects = set(tests.bins["effect"])
    if effects:
        between_test = (
            "the t of a linear regression on the predictor" if is_slope else "Welch's t between groups"
        )
        bin_tests = {
            "chance": f"a one-sample t against chance ({chance or 0:g})",
            "within": "a paired t between conditions",
            "group": between_test + " (on the mean of the conditions)" * (len(data.curves) > 1),
            "interaction": f"{between_test} on the difference between conditions",
        }
        schemes = ["random sign flips of each participant's differences"] * bool(
            effects & {"chance", "within"}
        )
        schemes += ["permutations of the participants"] * bool(effects & {"group", "interaction"})
        thresholds = format_list(f"{threshold:.4f}" for threshold in tests.bins["threshold"].unique())
        sentences += [
            "Cluster-based permutation tests (Maris & Oostenveld, 2007) used, in each bin with data of at "
            "least "
            f"{MIN_BIN_PARTICIPANTS} participants{' per group' * ('group' in effects and not is_slope)}, "
            f"{'; '.join(text for effect, text in bin_tests.items() if effect in effects)}.",
            "Adjacent bins of one sign past the two-sided 5% threshold for the contrast's participants "
            f"(|t| > {thresholds}) formed a cluster. Its sum of t was compared with the largest absolute "
            f"sum in "
            f"each of {permutations:,} {' or '.join(schemes)} (seed {seed}).",
        ]
        if tests.bins.groupby("effect")["contrast"].nunique().max() > 1:
            sentences.append("Cluster p values were Bonferroni-corrected for the contrasts of each effect.")
        sentences.append(BOUNDS_CAUTION)
    if len(tests.growth_curves):
        sentences.append(
            f"For growth curve analysis, orthogonal polynomials up to degree {degree} were fitted by "
            f"least squares "
            "to the time course of each participant with two thirds of the bins, and the coefficients "
            "were given "
            "the same t tests (a two-stage analysis), with Holm's correction within each effect."
        )
    return " ".join([*sentences, format_software_versions(data.participant_table.model_names)])


def _describe_data(data: TimecourseData) -> list[str]:
    rules, options, trials = data.rules, data.options, data.trials
    measure = {
        "looking": f"The proportion of fixation and saccade time on '{options.value}', while it was shown,",
        "pupil": "Pupil size",
        "face": f"The face measure '{options.value}', estimated in each video frame,",
    }
    origin = f" around each '{data.event}' marker" if data.event else ""
    sentences = [
        f"{measure.get(data.kind or '', f'The measure {options.value!r}')} was analysed from "
        f"{rules.start_s:.6g} to "
        f"{rules.end_s:.6g} s{origin}, in {len(data.participant_table.included)} participants."
    ]
    participants = data.participant_table.rows.loc[data.participant_table.included]
    sentences += [
        f"{description}, and assigned to areas of interest every {1000 * STEP_S:g} ms."
        for source, description in GAZE_DESCRIPTIONS.items()
        if participants["gaze_source"].eq(source).any()
    ]
    if data.kind == "face":
        sentences.append("Frames without a measurable face counted as track loss.")
    if options.filters:
        sentences.append(f"Only data with {' and '.join(map(str, options.filters))} were used.")
    if data.kind == "pupil":
        sentences += ["The eyes were averaged where both were recorded."] * bool(data.event)
        sentences.append(
            f"Samples within {1000 * BLINK_MARGIN_S:g} ms of a blink were removed, and gaps of up to "
            f"{1000 * MAX_INTERPOLATED_GAP_S:g} ms were interpolated linearly; interpolated samples counted "
            "as track loss."
        )
    if rules.baseline_s:
        sentences.append(
            f"Each trial's mean in the {rules.baseline_s:g} s before time 0 was subtracted as its baseline."
        )
    if len(trials):
        counts = trials["excluded"].value_counts()
        reasons = f" ({format_list(f'{reason}: {count}' for reason, count in counts.items())})" * bool(
            len(counts)
        )
        sentences.append(
            f"A trial could have at most {100 * rules.max_track_loss:g}% track loss in that window; "
            f"{counts.sum()} of {len(trials)} trials were excluded{reasons}."
        )
    cell = f" and level of '{options.within}'" if options.within else ""
    return [
        *sentences,
        f"Samples were averaged for each participant{cell} in bins of {1000 * rules.bin_s:g} ms.",
    ]
