"""`candychest.study_timecourse`."""

from pathlib import Path

from candychest.api.paths import PathInput, flatten_paths
from candychest_analysis.gaze.aoi_file import read_aoi_file
from candychest_analysis.report.study_files import StudyReportWriter
from candychest_analysis.report.study_timecourse import build_timecourse_sections
from candychest_analysis.statistics.growth_curves import TERM_NAMES
from candychest_analysis.study.input_dispatch import read_group_labels
from candychest_analysis.study.timecourse.inputs import TimecourseOptions, load_sessions, load_table
from candychest_analysis.study.timecourse.results import StudyTimecourseResult, build_timecourse_results
from candychest_analysis.tables.labels import read_label_table
from candychest_analysis.tables.row_filter import RowFilterInput, parse_row_filters
from candychest_common.errors import InputError
from candychest_common.options import validate_range, validate_seed
from candychest_common.tables.missing_values import MissingValuesInput, parse_missing_values
from candychest_common.tables.suffixes import is_table_file
from candychest_recordings.discovery import find_sessions

PERMUTATION_RANGE = (99, 1_000_000)


def study_timecourse(
    *inputs: PathInput,
    out: str | Path,
    value: str,
    event: str | None = None,
    time: str | None = None,
    trial: str | None = None,
    labels: str | Path | None = None,
    subject: str | None = None,
    group: str | None = None,
    within: str | None = None,
    where: RowFilterInput = None,
    aois: str | Path | None = None,
    bin_s: float = 0.1,
    start_s: float | None = None,
    end_s: float | None = None,
    max_track_loss: float | None = None,
    baseline_s: float | None = None,
    pupil: bool = False,
    chance: float | None = None,
    degree: int = 3,
    permutations: int = 9999,
    seed: int = 0,
    missing_values: MissingValuesInput = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> StudyTimecourseResult:
    """Compare time courses between conditions and groups, by cluster permutation tests and growth curves.

    For sessions, `value` is an AOI, "pupil" or a face measure, and time counts from each marker of the kind
    `event`. For one table of samples, `value`, `time` (in seconds) and `trial` are its columns.
    """
    paths = flatten_paths(inputs, "table, session or directory of sessions")
    validate_range("degree", degree, 0, len(TERM_NAMES) - 1)
    validate_range("permutations", permutations, *PERMUTATION_RANGE)
    validate_range("chance", chance or 0, -1e9, 1e9)
    validate_seed(seed)

    options = TimecourseOptions(
        value, bin_s, start_s, end_s, baseline_s, max_track_loss, within, group, parse_row_filters(where)
    )
    label_table = read_group_labels(labels, subject=subject, group=group, missing_values=missing_values)
    with StudyReportWriter(out, "timecourse", overwrite=overwrite) as writer:
        if any(map(is_table_file, paths)):
            if len(paths) > 1 or not time or event or aois:
                raise InputError(
                    "Pass one table with its `time` column, or sessions with `event` and any `aois`."
                )
            table = read_label_table(
                paths[0], subject=subject, missing_values=parse_missing_values(missing_values)
            )
            data = load_table(table, label_table, options, time=time, trial=trial, is_pupil=pupil)
        elif not event or time or trial or pupil:
            raise InputError(
                "Sessions need `event`, the kind of marker or the imported message that is time 0. "
                "`time`, `trial` and `pupil` are for a table."
            )
        else:
            data = load_sessions(
                find_sessions(paths),
                label_table,
                options,
                event=event,
                aoi_file=read_aoi_file(aois),
                workers=workers,
                scheduler=scheduler,
            )
        results = build_timecourse_results(
            data, chance=chance, degree=degree, permutations=permutations, seed=seed
        )
        files = writer.write(results, build_timecourse_sections(data, results, chance=chance))
        return {**files, **results.fields}
